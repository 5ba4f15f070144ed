"""A long table, checked and cut into series, each with the rows that it is to be forecast at."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option, counted, fold_name, listing, quoted
from gpzoo._data.inputs import kind_of, label
from gpzoo._data.time import in_zone
from gpzoo._forecast import columns
from gpzoo._forecast.ahead import next_rows
from gpzoo._forecast.columns import as_input, as_table, as_times, find_column, series_name, show_time
from gpzoo._tables.new_rows import in_spelling_of, load_future
from gpzoo._tables.periods import date_parts

_SERIES = "\0series"
"""The column that numbers the series. No table of a user's has this name."""
_MOST_ROWS = 20_000_000


@dataclass(frozen=True)
class OneSeries:
    """A series' complete rows in order of time, and the inputs at the steps to come."""

    x: pd.DataFrame
    y: pd.Series
    ahead: pd.DataFrame
    name: str = ""


@dataclass
class Panel:
    """The series of a table.

    Attributes:
        time: The name of the time.
        labels: A row for each series, with the table's own columns that tell them apart.
        rows: The time, the inputs and y, with the number of each row's series.
        ahead: The same, without y, for the steps to come.
        notes: What to tell the user.
        added_over: The columns of the labels that the series are added over, if any are.
    """

    time: str
    y: str
    labels: pd.DataFrame
    rows: pd.DataFrame
    ahead: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[str] = field(default_factory=list)
    added_over: list[Any] = field(default_factory=list)

    def name(self, number: int) -> str:
        return series_name(self.labels.iloc[number].tolist())

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def sums(self) -> bool:
        return bool(self.added_over)

    @cached_property
    def groups(self) -> list[list[int]]:
        """Each series alone, or those of each sum, in an order that the order of the table's rows does not change."""
        if not self.sums:
            return [[number] for number in range(len(self))]
        groups, order = defaultdict(list), self.labels.astype(object).map(label).to_numpy().tolist()
        for number, key in enumerate(self.labels.drop(columns=self.added_over).to_numpy().tolist()):
            groups[tuple(key)].append(number)
        return [sorted(group, key=order.__getitem__) for group in groups.values()]

    @cached_property
    def group_of(self) -> NDArray[np.intp]:
        """The position of each series' group."""
        return np.repeat(np.arange(len(self.groups)), list(map(len, self.groups)))[
            np.argsort(np.concatenate(self.groups))
        ]

    @cached_property
    def _parts(self) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, NDArray[np.intp]]:
        """The complete rows' inputs and y, the inputs ahead, and where each series' complete rows start."""
        known = self.rows.dropna()
        starts = np.searchsorted(known[_SERIES], np.arange(len(self) + 1))
        return known.drop(columns=[_SERIES, self.y]), known[self.y], self.ahead.drop(columns=_SERIES), starts

    def values(self, number: int) -> Floats:
        _, y, _, starts = self._parts
        return np.asarray(y)[starts[number] : starts[number + 1]]

    def __getitem__(self, number: int) -> OneSeries:
        x, y, ahead, starts = self._parts
        past, steps = slice(*starts[number : number + 2]), len(ahead) // len(self)
        x, y, ahead = x.iloc[past], y.iloc[past], ahead.iloc[number * steps : (number + 1) * steps]
        return OneSeries(
            x.reset_index(drop=True), y.reset_index(drop=True), ahead.reset_index(drop=True), self.name(number)
        )

    def keys(self, total: int = 1) -> pd.DataFrame:
        """The columns that say which series and time each row of the forecast is for, with totals of so many steps."""
        steps = len(self.ahead) // len(self)
        rows = self.ahead.iloc[
            np.add.outer([group[0] * steps for group in self.groups], range(0, steps, total)).ravel()
        ]
        return self.named(rows[_SERIES], rows[self.time])

    def named(self, numbers: pd.Series, times: pd.Series, name: str | None = None) -> pd.DataFrame:
        """The labels of these series, or of their sums, and these times under the time's name or another."""
        times = times.astype(self.rows[self.time].dtype).reset_index(drop=True)
        if kind_of(times) == "number" and (times % 1 == 0).all() and (times.abs() < 2**53).all():
            times = times.astype("int64")
        labels = self.labels.drop(columns=self.added_over).iloc[numbers.astype(int)].reset_index(drop=True)
        return labels.assign(**{name or self.time: times})

    def check_within(self, lower: float, upper: float) -> None:
        if (outside := (self.rows[self.y] < lower) | (self.rows[self.y] > upper)).any():
            value, time, number = (self.rows[name][outside.idxmax()] for name in (self.y, self.time, _SERIES))
            raise InputError(
                f"{quoted(self.y)} is {label(value)} at {show_time(time)} in {self.name(number)}, which is outside the "
                "bounds. Widen them, or mark it as missing."
            )


def read_panel(
    table: Any,
    y: Any,
    time: Any,
    series: Any,
    horizon: int,
    freq: Any,
    future: Any,
    reading: Mapping[str, Any] | None = None,
    sum_over: Any = None,
) -> Panel:
    """Check the table, and find each series' next `horizon` times and its inputs at them."""
    table = as_table(table, "the table")
    y = find_column(table, y, "column to forecast")
    by = [find_column(table, name, "column of series") for name in _as_list(series)]
    if sum_over is not None and not by:
        raise InputError(f"A sum needs series to add. Name the columns that tell them apart with {Option('series')}.")
    added_over = [find_column(table[by], name, "column of series, to sum over,") for name in _as_list(sum_over)]
    free = [name for name in table if name != y and name not in by]
    time, parts = time_of(table, time, by, free)
    free = [name for name in free if name not in parts]
    _check_roles([*by, time], y)
    table = as_table(table.dropna(how="all", subset=[*by, time, y]).reset_index(drop=True), "the table")
    if unlabelled := [name for name in by if table[name].isna().any()]:
        raise InputError(
            f"{quoted(str(unlabelled[0]))} is missing in some rows, whose series is then unknown. Drop those rows, or "
            "if a label such as NA was taken for missing, give --keep NA."
        )
    numbers = table.groupby(by, sort=False, observed=True).ngroup() if by else pd.Series(0, table.index)
    rows = {_SERIES: numbers, str(time): as_times(table[time], "the table"), str(y): columns.as_observations(table[y])}
    panel = Panel(str(time), str(y), table.loc[~numbers.duplicated(), by].reset_index(drop=True), pd.DataFrame(rows))
    panel.added_over = list(dict.fromkeys(added_over))

    if isinstance(future, str | os.PathLike):
        like = table[[*by, *free]].assign(**{str(time): panel.rows[str(time)]})
        future, notes = load_future(future, like, **reading or {})
        panel.notes += notes
    future = None if future is None else _with_time(as_table(future, "the future"), panel)
    inputs = {} if future is None else _inputs(table, future, [*by, time, *parts, y])
    panel.rows = panel.rows.assign(**{str(name): as_input(table[name]) for name in inputs})
    if unused := [quoted(str(name)) for name in free if name != time and name not in inputs]:
        panel.notes.append(f"Not used: {listing(unused)}. An input is used if --future gives its values to come.")
    _check_rows(panel, other_columns=bool(unused) and not by)
    _look_ahead(panel, horizon, freq)
    if future is not None:
        _join_future(panel, future, inputs)
    return panel


def _as_list(names: Any) -> list[Any]:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


def time_of(table: pd.DataFrame, given: Any, by: Sequence[Any], free: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The time's column, which the table gains if it has it in parts such as a year and a week, and those parts."""
    had, parts = list(table), list(date_parts(free).values())
    if given is None:
        time = columns.find_time(table, free)
        return time, [] if time in had else parts
    is_part = date_parts(["year", given]) or date_parts([given, "month"])
    if "date" in had and is_part and not any(_same_name(given, name) for name in had):
        return "date", []  # The reader has joined the parts.
    # A year that comes again is no time without its week or month, nor they without it.
    names_part = any(_same_name(given, part) and table.duplicated([*by, part]).any() for part in parts)
    if "date" not in had and (given == "date" or names_part):
        dates, parts = columns.joined_date(table[parts])
        if dates is not None:
            table["date"] = dates
            return "date", parts
    return find_column(table, given, "column for the time"), []


def _with_time(future: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """The future with one column for its time, if it has that in parts."""
    if any(_same_name(name, panel.time) for name in future):
        return future
    dates, parts = columns.joined_date(future, "the future", panel.rows[panel.time])
    return future if dates is None else future.drop(columns=parts).assign(**{panel.time: dates})


def _check_roles(keys: Sequence[Any], y: Any) -> None:
    for name in keys:
        if [*keys, y].count(name) > 1:
            raise InputError(f"{quoted(str(name))} is given for two of y, the time and the series. Give it for one.")
        if name in columns.RESULTS or str(name).startswith(columns.COMPONENT):
            raise InputError(f"{quoted(str(name))} is also the name of a column of the forecast. Rename it.")


def _inputs(table: pd.DataFrame, future: pd.DataFrame, taken: Sequence[Any]) -> dict[Any, Any]:
    """For each input's name in the table, its name in the future."""
    names = {find_column(table, name, "column of the table, named in the future,"): name for name in future}
    if not (inputs := {name: theirs for name, theirs in names.items() if name not in taken}):
        raise InputError("The future holds no input besides the time and the series. Add one, or leave it out.")
    return inputs


def _check_rows(panel: Panel, other_columns: bool) -> None:
    """Refuse what cannot be forecast, drop rows without a time, and sort the rest."""
    rows, time = panel.rows, panel.time
    timeless = rows[time].isna()
    if len(lost := np.setdiff1d(rows[_SERIES], rows[_SERIES][~timeless])):
        raise InputError(f"{quoted(time)} is missing in every row of {panel.name(lost[0])}. Drop those rows.")
    if timeless.any():
        panel.notes.append(f"Dropped {counted(timeless.sum(), 'row')} without a time.")
    rows = panel.rows = rows[~timeless].sort_values([_SERIES, time]).reset_index(drop=True)
    if (repeated := rows.duplicated([_SERIES, time])).any():
        first = repeated.idxmax()
        way_out = "Name the column that tells series apart with --series" if other_columns else "Add up those rows"
        raise InputError(
            f"{quoted(time)} is {show_time(rows[time][first])} in more than one row of "
            f"{panel.name(rows[_SERIES][first])}. {way_out}, or keep one."
        )
    for name, column in rows.select_dtypes("float").items():
        if (infinite := np.isinf(column)).any():
            first = infinite.idxmax()
            where = f"at {show_time(rows[time][first])} in {panel.name(rows[_SERIES][first])}"
            raise InputError(f"{quoted(name)} is infinite {where}. Mark it as missing, or drop the row.")
    if incomplete := int(rows.isna().any(axis=1).sum()):
        panel.notes.append(f"A value is missing in {counted(incomplete, 'row')}. Each is taken as a gap.")


def _look_ahead(panel: Panel, horizon: int, freq: Any) -> None:
    """Each series goes on from its last observation, or its last row if it has none. A sum's go on from the latest."""
    rows, time = panel.rows, panel.time
    seen, group = rows[time].where(rows[panel.y].notna()), pd.Series(panel.group_of[rows[_SERIES]])
    last = seen.groupby(group).transform("max")
    times = pd.DataFrame({_SERIES: group, time: rows[time]})[~(rows[time] > last)]
    ahead, notes = next_rows(times.sort_values([_SERIES, time]), horizon, freq, [_SERIES], _MOST_ROWS)
    ahead = ahead.iloc[np.add.outer(panel.group_of * horizon, range(horizon)).ravel()].reset_index(drop=True)
    panel.ahead = ahead.assign(**{_SERIES: np.arange(len(panel)).repeat(horizon)})
    panel.notes += notes
    if not panel.sums:
        return
    ends = seen.groupby(rows[_SERIES]).transform("max")
    if ends.isna().any():
        raise InputError(
            f"There is no value in {panel.name(rows[_SERIES][ends.isna().idxmax()])}, so no sum can hold it. Drop it."
        )
    if early := rows[_SERIES][ends < last].nunique():
        panel.notes.append(
            f"In a sum, {early:,} series end before the others, and are taken to go on. Drop any that have stopped."
        )


def _join_future(panel: Panel, future: pd.DataFrame, inputs: dict[Any, Any]) -> None:
    """Give the steps to come their inputs. A future without the columns of the series serves them all."""
    time, past = panel.time, panel.rows[panel.time]
    times = as_times(future[find_column(future, time, "column for the time in the future")], "the future", past)
    if kind_of(times) != kind_of(past):
        raise InputError(f"{quoted(time)} holds {kind_of(past)}s in the table and {kind_of(times)}s in the future.")
    times = in_zone(times, past.dt.tz, time, panel.notes) if kind_of(past) == "date" else times
    shared = {name: theirs for name in panel.labels for theirs in future if _same_name(name, theirs)}
    labels = panel.labels.iloc[panel.ahead[_SERIES]]
    wanted = _index([labels[name] for name in shared], panel.ahead[time])
    offered = _index([_as_labels(panel, future[theirs], panel.labels[name]) for name, theirs in shared.items()], times)
    if offered.has_duplicates:
        *which, _ = offered[first := int(offered.duplicated().argmax())]
        raise InputError(f"The future has {show_time(times[first])} twice for {series_name(which)}. Keep one row.")
    places = offered.get_indexer(wanted)
    for name, theirs in inputs.items():
        known = panel.rows[str(name)]
        column = _as_labels(panel, future[theirs], known) if kind_of(known) == "text" else as_input(future[theirs])
        values = column.reindex(places).reset_index(drop=True)
        if (lacking := values.isna() | values.isin([np.inf, -np.inf])).any():
            first = lacking.idxmax()
            raise InputError(
                f"The future has no {quoted(str(name))} for {panel.name(panel.ahead[_SERIES][first])} at "
                f"{show_time(panel.ahead[time][first])}. Give every input at every step, or ask for fewer steps."
            )
        if kind_of(column) != kind_of(known) or kind_of(known) in ("date", "duration"):
            raise InputError(f"The input {quoted(str(name))} must hold numbers in both tables, or labels in both.")
        panel.ahead[str(name)] = values


def _as_labels(panel: Panel, column: pd.Series, history: pd.Series) -> pd.Series:
    """A column of the future as labels in the history's spelling, whatever type it came in."""
    known = history.drop_duplicates().dropna().astype(object).map(label)
    labels = column.astype(object).map(label, na_action="ignore").astype(object)
    if column.dtype.kind in "iuf":  # A number has lost the zeros that a code such as 01 starts with.
        plain = pd.to_numeric(known, errors="coerce").drop_duplicates(keep=False).dropna()
        labels = column.map(dict(zip(plain, known[plain.index], strict=True))).astype(object).fillna(labels)
    labels, notes = in_spelling_of(str(column.name), labels, known)
    panel.notes += [f"The future's {note}" for note in notes]
    return labels.astype(object)


def _same_name(first: Any, second: Any) -> bool:
    return fold_name(str(first)) == fold_name(str(second))


def _index(labels: Sequence[pd.Series], times: pd.Series) -> pd.MultiIndex:
    """Keys under which 3, 3.0 and "3" are one label, and 0.1 + 0.2 and 0.3 one time."""
    exact = times.map("{:.12g}".format) if kind_of(times) == "number" else times.dt.as_unit("us")
    return pd.MultiIndex.from_arrays([*(column.astype(object).map(label).to_numpy() for column in labels), exact])
