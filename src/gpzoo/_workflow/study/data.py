"""The data sets of a study: loaded, subsampled and cut into folds."""

import hashlib
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gpzoo import zoo
from gpzoo._core.errors import InputError, listing, unknown
from gpzoo._workflow.calibration import simulate
from gpzoo._workflow.metrics import Array
from gpzoo._workflow.study import splits
from gpzoo._workflow.study.config import Config, DataEntry
from gpzoo._workflow.study.copies import Copies
from gpzoo._workflow.study.naive import Timeline
from gpzoo._workflow.study.splits import Fold
from gpzoo._workflow.tables import load_xy, read_table

# Each use of the seed has its own stream, so that changing one leaves the others as they were.
_SUBSAMPLE, _FOLDS, _LIMIT, _SIMULATE, FITS = range(5)
_MOST_SIMULATED_VALUES = 100_000_000
_LEAST_SERIES_ROWS = 5
_DEALT = ("kfold", "stratified", "grouped", "random")
"""The kinds of split whose folds are drawn at random. In the others, the data or the user fix each row's side."""


@dataclass(frozen=True, eq=False)
class Data:
    name: str
    x: pd.DataFrame
    y: pd.Series
    folds: list[Fold]
    about: dict[str, Any]
    time: pd.Series | None = None
    groups: pd.Series | None = None
    train_rows: int | None = None
    season: int | None = None
    """The steps in a season, if the config gives them."""
    series: list[str] | None = None
    """Each fold's name, where each fold is one series of a long table. `groups` then has each row's series."""
    whole: Fold | None = None
    """The rows for the fit to all of them, if there can be one."""

    @cached_property
    def forecast(self) -> bool:
        """Whether every fold is tested after the end of its training rows."""
        time = self.time
        return time is not None and all(time.iloc[f.train].max() < time.iloc[f.test].min() for f in self.folds)

    @cached_property
    def most_rows(self) -> int:
        """The most rows that one fit could have."""
        return max(len(fold.train) for fold in self.folds) if self.series else len(self.y)

    @cached_property
    def timeline(self) -> Timeline | None:
        """Each row's series and its place in the season, if this is a forecast of numbers."""
        if not (self.forecast and pd.api.types.is_numeric_dtype(self.y)):
            return None
        return Timeline.of(self.x, self.time, self.folds, self.season, self.groups if self.series else None)

    def layout(self) -> dict[str, Any]:
        """What the comparison and the figures need to know about the rows."""
        axis = self.time if self.time is not None else sole_input(self.x)
        line = self.timeline
        return {
            **({"series": self.series} if self.series else {}),
            "season": line and line.season,
            "scales": line and [line.forecast(self.y.to_numpy(float), f, True).scale.tolist() for f in self.folds],
            "y": self.y.tolist() if pd.api.types.is_numeric_dtype(self.y) else None,
            "axis": None if axis is None else axis_record(axis),
            "steps": None if self.time is None else _steps(self.time).tolist(),
            "groups": None if self.groups is None else pd.factorize(self.groups)[0].tolist(),
            "tests": [fold.test.tolist() for fold in self.folds],
        }


def _is_date(column: pd.Series) -> bool:
    return bool(pd.api.types.is_datetime64_any_dtype(column))


def _is_ordered(column: pd.Series) -> bool:
    return _is_date(column) or bool(pd.api.types.is_numeric_dtype(column))


def sole_input(x: pd.DataFrame) -> pd.Series | None:
    """The only column, if there is only one and a curve can be drawn against it."""
    return x.iloc[:, 0] if x.shape[1] == 1 and _is_ordered(x.iloc[:, 0]) else None


def axis_record(column: pd.Series) -> dict[str, Any]:
    """A column as JSON data for the figures. Dates are as their own zone's clock shows them."""
    dates, values = _is_date(column), column
    if dates:
        values = np.datetime_as_string(column.dt.tz_localize(None).to_numpy("datetime64[us]"), unit="auto")
    return {"name": str(column.name), "dates": dates, "values": values.tolist()}


def digest(*tables: pd.DataFrame | pd.Series) -> str:
    """A SHA-256 of the names and the values, at full precision."""
    text = "\n".join(table.to_csv(index=False, lineterminator="\n") for table in tables)
    return hashlib.sha256(text.encode()).hexdigest()


def quick_digest(*tables: pd.DataFrame | pd.Series) -> str:
    """The same purpose, for each of many folds: floats are hashed as they lie, because writing them out is slow."""
    parts = []
    for table in tables:
        for name, column in pd.DataFrame(table).items():
            is_float = column.dtype == np.float64
            found = hashlib.sha256(column.to_numpy("<f8").tobytes()).hexdigest() if is_float else digest(column)
            parts.append((str(name), found))
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def load(entry: DataEntry, config: Config) -> list[Data]:
    """The entry's data set, or one for each of its `train_rows`."""
    if entry.origin == "simulate":
        # Threaded BLAS can round differently, which would change the data's hash and compute every cell again.
        with entry.node.blamed(), threadpool_limits(1, user_api="blas"):
            data = _simulated(entry, config)
    else:
        with entry.node.blamed():
            x, y, about = _from_zoo(entry) if entry.origin == "zoo" else _from_file(entry, config)
            for column in entry.units:
                if column not in [*x, y.name]:
                    raise unknown("column in units", column, [*x, y.name])
        with entry.split.node.blamed():
            data = _split(entry, x, y, about, config)
    data.about["units"] = {**data.about.get("units", {}), **entry.units}
    if not entry.train_rows:
        return [data]
    with entry.node.blamed():
        return [_limited(data, rows, entry.fewer_folds.get(rows), config.seed) for rows in entry.train_rows]


def _inputs_and_split_column(entry: DataEntry) -> list[str] | None:
    named = [column for column in (entry.split.column, entry.split.time) if column]
    return entry.x and list(dict.fromkeys([*entry.x, *named]))


def _from_zoo(entry: DataEntry) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    found = zoo.dataset(entry.source)
    columns = _inputs_and_split_column(entry) or list(found.x)
    for column in columns:
        if column not in found.x:
            raise unknown("column", column, found.x)
    about = {key: getattr(found, key) for key in ("title", "source", "credit", "licence", "units")}
    return found.x[columns], found.y, about


def _from_file(entry: DataEntry, config: Config) -> tuple[pd.DataFrame, pd.Series, dict[str, Any]]:
    assert entry.y is not None
    x, y, notes = load_xy(config.path(entry.source), entry.y, _inputs_and_split_column(entry), **entry.options)
    return x, y, {"source": entry.source, "notes": list(notes)}


def _simulated(entry: DataEntry, config: Config) -> Data:
    """Each fold is a data set of its own: new inputs, hyperparameters, function and noise, all from the prior."""
    assert entry.rows is not None
    assert entry.inputs is not None
    if entry.split.kind != "kfold" or entry.split.folds is None or not entry.train_rows:
        raise InputError('simulated data needs "train_rows", and a "kfold" split whose folds count the data sets.')
    model = zoo.model(config.model_source(entry.source))
    rows, train = entry.rows, max(entry.train_rows)
    if train >= rows:
        raise InputError(f"rows = {rows} leaves no row to test beside {train} training rows. Raise it.")
    if (values := entry.split.folds * rows * entry.inputs) > _MOST_SIMULATED_VALUES:
        raise InputError(
            f"folds × rows × inputs is {values:,}, over the limit of {_MOST_SIMULATED_VALUES:,}. Lower one of them."
        )
    xs, ys, folds = [], [], []
    for j in range(entry.split.folds):
        rng = np.random.default_rng([config.seed, _SIMULATE, j])
        xs.append(
            pd.DataFrame(rng.uniform(size=(rows, entry.inputs)), columns=[f"x{i + 1}" for i in range(entry.inputs)])
        )
        ys.append(pd.Series(simulate(model, xs[-1], int(rng.integers(2**31))), name="y"))
        folds.append(Fold(j * rows + np.arange(train), j * rows + np.arange(train, rows)))
    about = {"source": f"drawn from the prior of {entry.source}"}
    return Data(entry.name, pd.concat(xs, ignore_index=True), pd.concat(ys, ignore_index=True), folds, about)


def _steps(time: pd.Series) -> Array:
    return np.asarray(pd.factorize(time, sort=True)[0])


def _classes(y: pd.Series) -> Array | None:
    return splits.strata(y) if y.nunique() == 2 or not pd.api.types.is_numeric_dtype(y) else None


def _column(x: pd.DataFrame, name: str) -> pd.Series:
    for column in x:
        if str(column).strip().casefold() == name.strip().casefold():
            return x[name] if name in x else x[column]
    raise unknown("column", name, x)


def _time(entry: DataEntry, x: pd.DataFrame) -> pd.Series | None:
    # The reader's option `time` travels in `x.attrs`.
    named = x.attrs.get("time")
    times = [named] if named in x and _is_ordered(x[named]) else [column for column in x if _is_date(x[column])]
    if entry.split.kind != "forward":
        if len(times) == 1:
            return x[times[0]]
        # A lone numeric input may well be time, and treating it so only makes the standard error more careful.
        return sole_input(x.drop(columns=_column(x, entry.split.column).name) if entry.split.column else x)
    time = _column(x, entry.split.column) if entry.split.column else x[times[0]] if len(times) == 1 else sole_input(x)
    if time is None or not _is_ordered(time):
        raise InputError('a forward split needs a column of dates or numbers. Name it with column = "NAME".')
    return time


def _listed_folds(entry: DataEntry, config: Config, positions: Array, rows: int) -> list[Fold]:
    file = entry.split.listing
    assert file is not None
    with warnings.catch_warnings(action="ignore"):
        table = read_table(config.path(file.path), text=list(file.where))
        lines = len(read_table(config.path(entry.source), **entry.options)) if entry.origin == "path" else rows
    if lines != rows:
        raise InputError(
            f"{lines - rows} incomplete rows of {entry.source} were dropped, so it is not clear which rows "
            f"{file.path} counts. Complete or remove them, and number the rest."
        )
    for column, value in file.where.items():
        if not (matches := _column(table, column) == value).any():
            raise unknown(f'value of "{column}"', value, _column(table, column).unique())
        table = table[matches]
    return splits.listed(_column(table, file.column), _column(table, file.row), positions, rows)


def _many_series(entry: DataEntry, x: pd.DataFrame, y: pd.Series, about: dict[str, Any]) -> Data:
    """A long table in which each series is a fold, with a model of its own."""
    split = entry.split
    assert split.column is not None
    assert split.horizon is not None
    if entry.rows is not None or not pd.api.types.is_numeric_dtype(y):
        raise InputError('a "series" split forecasts numbers from whole series, so it takes no "rows" and no classes.')
    labels = _column(x, split.column)
    x = x.drop(columns=labels.name)
    dates = [x[column] for column in x if _is_date(x[column])]
    named = split.time or x.attrs.get("time")
    time = _column(x, named) if named else dates[0] if len(dates) == 1 else sole_input(x)
    if time is None or not _is_ordered(time):
        raise InputError('a "series" split needs a column of dates or numbers. Name it with time = "NAME".')
    if time.isna().any():
        raise InputError(f'the time "{time.name}" has gaps. To drop those rows, name it in the options as time.')
    codes, names = pd.factorize(labels.astype(str))
    folds = dict(zip(names, splits.by_series(codes, _steps(time), split.horizon), strict=True))
    values = y.to_numpy(float)
    unfit = [name for name, f in folds.items() if len(f.train) < _LEAST_SERIES_ROWS or not np.ptp(values[f.train])]
    why = f"constant, or shorter than {_LEAST_SERIES_ROWS} rows, before the last {split.horizon} times"
    if len(unfit) == len(folds):
        raise InputError(f'every series in "{labels.name}" is {why}. Check the column, or shorten the horizon.')
    if unfit:
        about["notes"] = [*about.get("notes", []), f"Left out {len(unfit)} series that are {why}: {listing(unfit)}."]
    for name in unfit:
        del folds[name]
    return Data(entry.name, x, y, list(folds.values()), about, time, labels, season=split.season, series=list(folds))


def _split(entry: DataEntry, x: pd.DataFrame, y: pd.Series, about: dict[str, Any], config: Config) -> Data:
    split, seed = entry.split, config.seed
    x, y = x.reset_index(drop=True), y.reset_index(drop=True)
    about["rows_available"] = len(y)
    # A row whose time or group was filled in could be trained on together with the rows that it is held out from.
    deciding = _time(entry, x) if split.kind == "forward" else _column(x, split.column) if split.column else None
    if deciding is not None and (lacking := deciding.isna()).any():
        x, y = x[~lacking], y[~lacking]
        about.setdefault("notes", []).append(f'Rows without "{deciding.name}" are dropped: {lacking.sum():,} of them.')
    if entry.distinct:
        first = ~pd.concat([x, y], axis=1).duplicated()
        x, y = x[first], y[first]
    is_input = split.column in entry.x if entry.x else split.kind == "forward"
    hidden = [_column(x, split.column).name] if split.column and (split.kind == "series" or not is_input) else []
    repeats = pd.Series(1, y.index)
    if split.kind in _DEALT:  # Copies go before the rows are dealt, so that every distinct row is held out.
        places = Copies(x.drop(columns=hidden), y, entry, config).originals(np.arange(len(y)))
        kept, counts = np.unique(places, return_counts=True)
        about["copies"], x, y = len(y) - len(kept), x.iloc[kept], y.iloc[kept]
        repeats.iloc[kept] = counts
    if split.kind == "series":
        data = _many_series(entry, x.reset_index(drop=True), y.reset_index(drop=True), about)
        return _without_copies(data, repeats.to_numpy(), entry, config)
    if entry.rows is not None and entry.rows < len(y):
        if split.kind == "forward":
            order = np.argsort(_steps(_time(entry, x)), kind="stable")[::-1]
        else:
            # Where the user has fixed the folds, the classes of the held-out rows must not choose the training rows.
            classes = None if split.kind in ("column", "file") else _classes(y)
            order = splits.priority(len(y), classes, np.random.default_rng([seed, _SUBSAMPLE]))
        kept = np.sort(order[: entry.rows])
        x, y = x.iloc[kept], y.iloc[kept]
    positions, x, y = y.index.to_numpy(), x.reset_index(drop=True), y.reset_index(drop=True)
    time, rng, count = _time(entry, x), np.random.default_rng([seed, _FOLDS]), split.folds or 0
    column = _column(x, split.column) if split.column else None
    if split.kind == "forward":
        folds = splits.forward(_steps(time), count, split.horizon, split.step)
    elif split.kind == "stratified":
        folds = splits.stratified(y, count, rng)
    elif split.kind == "grouped":
        folds = splits.grouped(column, count, rng)
    elif split.kind == "column":
        folds = splits.given(column)
    elif split.kind == "file":
        folds = _listed_folds(entry, config, positions, about["rows_available"])
    elif split.kind == "random":
        folds = splits.repeated(len(y), count, split.test_rows, _classes(y), rng)
    else:
        folds = splits.kfold(len(y), count, rng)
    groups, whole = column if split.kind == "grouped" else None, Fold(np.arange(len(y)), np.arange(0))
    data = Data(entry.name, x.drop(columns=hidden), y, folds, about, time, groups, season=split.season, whole=whole)
    return _without_copies(data, repeats.loc[positions].to_numpy(), entry, config)


def _without_copies(data: Data, repeats: Array, entry: DataEntry, config: Config) -> Data:
    """The data with each row counted once in each fold, and with a note if that changes anything."""
    copies, about = Copies(data.x, data.y, entry, config), data.about
    folds, number = copies.once(data.folds, repeats)
    about["copies"] = about.get("copies", 0) + number
    kept = [j for j, fold in enumerate(folds) if len(fold.test)]
    if not kept:
        raise InputError(
            "every held-out row is an exact copy of a training row, so there is nothing to score. "
            'Hold out other rows, or let kind = "kfold" choose them.'
        )
    if about["copies"]:
        note = f"The data hold exact copies of rows ({about['copies']:,}). They count once, for the baselines too."
        note += " A held-out row that copies a training row is not scored." * bool(number)
        if empty := [j + 1 for j, fold in enumerate(folds) if not len(fold.test)]:
            note += f" Folds that held out no other are left out, and the rest numbered afresh: {listing(empty)}."
        about["notes"] = [*about.get("notes", []), note]
    whole = data.whole and copies.once([data.whole], repeats)[0][0]
    series = data.series and [data.series[j] for j in kept]
    return replace(data, folds=[folds[j] for j in kept], series=series, whole=whole)


def _limited(data: Data, rows: int, most_folds: int | None, seed: int) -> Data:
    """The same test rows with fewer training rows: the latest for a forecast, else a nested random choice."""
    folds, latest = [], data.forecast
    for j, fold in enumerate(data.folds[:most_folds]):
        if rows > len(fold.train):
            raise InputError(f"train_rows asks for {rows} rows, and fold {j + 1} has only {len(fold.train)}.")
        if latest:
            order = np.argsort(_steps(data.time)[fold.train], kind="stable")[::-1]
        else:
            rng = np.random.default_rng([seed, _LIMIT, j])
            order = splits.priority(len(fold.train), _classes(data.y.iloc[fold.train]), rng)
        kept = np.sort(order[:rows])
        folds.append(Fold(fold.train[kept], fold.test, None if fold.repeats is None else fold.repeats[kept]))
    series = data.series and data.series[:most_folds]
    return replace(data, name=f"{data.name} (n={rows})", folds=folds, train_rows=rows, series=series, whole=None)
