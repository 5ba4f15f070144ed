"""The ways to hold out rows. Folds depend on the seed and the data alone, so every method sees the same ones."""

import warnings
from dataclasses import replace
from typing import Annotated, ClassVar, TypeAlias

import numpy as np
import pandas as pd
from numpy.random import Generator
from pydantic import Field

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.wording import listing
from gpzoo._data.frames import holds_dates, holds_numbers
from gpzoo._study.data import Data, is_ordered, sole_input
from gpzoo._study.folds import Fold, latest_first, shuffled, steps_of, strata
from gpzoo._study.metrics import Array
from gpzoo._study.toml import Fault, Section, one_of
from gpzoo._tables import read_table

_MOST_FOLDS = 10_000
_MOST_LEVELS = 100
_LEAST_SERIES_ROWS = 5

Count: TypeAlias = Annotated[int, Field(ge=1)]
_Season: TypeAlias = Annotated[int, Field(ge=1, le=1_000_000)]


class Split(Section):
    """A config's `split`. Each subclass has the keys of one kind, and its rule for making folds."""

    kind: ClassVar[str]
    is_random: ClassVar[bool] = False
    """Whether the folds are drawn at random. Otherwise the data or the user fix each row's side."""
    counts_rows: ClassVar[bool] = False
    """Whether it names rows by their number in the data's file."""

    def columns(self) -> list[str]:
        """Return the columns that it names, which are read even if they are no inputs."""
        return []

    def deciding(self, data: Data) -> pd.Series | None:
        """Return the column that decides each row's side, if there is one."""
        return None

    def hidden(self, data: Data, inputs: list[str] | None) -> list[str]:
        """Return the columns that the models do not see, given the `inputs` that the config lists."""
        return []

    def subsample_order(self, data: Data, rng: Generator) -> Array:
        """Return the rows in the order in which a subsample keeps them."""
        # Where the user has fixed the folds, the classes of the held-out rows must not choose the training rows.
        return shuffled(data.y, rng) if self.is_random else rng.permutation(len(data.y))

    def applied_to(self, data: Data, rng: Generator) -> Data:
        """Return the data with its folds, and with the time that its standard errors should allow for."""
        everything = Fold(np.arange(len(data.y)), np.arange(0))
        return replace(data, time=self._time(data), folds=self._folds(data, rng), whole=everything)

    def _time(self, data: Data) -> pd.Series | None:
        return _find_time(data, but=self.deciding(data))

    def _folds(self, data: Data, rng: Generator) -> list[Fold]:
        raise NotImplementedError


class _Dealt(Split):
    """A split with a given number of folds, which are drawn at random."""

    is_random = True
    folds: int = Field(default=5, ge=2, le=_MOST_FOLDS)

    def _require(self, have: int, what: str) -> None:
        if have < self.folds:
            raise InputError(
                f"{self.folds} folds need at least {self.folds} {what}, and there are {have}. Ask for fewer folds."
            )


class _ByColumn(Split):
    """A split by the labels in a column, which is no input unless the config lists it as one."""

    column: str

    def columns(self) -> list[str]:
        return [self.column]

    def deciding(self, data: Data) -> pd.Series:
        return _column(data.x, self.column)

    def hidden(self, data: Data, inputs: list[str] | None) -> list[str]:
        return [] if self.column in (inputs or []) else [self.deciding(data).name]


class KFold(_Dealt):
    """Random rows."""

    kind = "kfold"

    def _folds(self, data: Data, rng: Generator) -> list[Fold]:
        self._require(len(data.y), "rows")
        return _by_label(rng.permutation(len(data.y)) % self.folds, self.folds)


class Stratified(_Dealt):
    """The rows of each class, or of each decile of y, are dealt round the folds in turn."""

    kind = "stratified"

    def _folds(self, data: Data, rng: Generator) -> list[Fold]:
        self._require(len(data.y), "rows")
        order = rng.permutation(len(data.y))
        labels = np.empty(len(order), dtype=int)
        labels[order[np.argsort(strata(data.y)[order], kind="stable")]] = np.arange(len(order)) % self.folds
        return _by_label(labels, self.folds)


class Grouped(_ByColumn, _Dealt):
    """Whole groups: the largest goes first, each into the fold with the fewest rows so far."""

    kind = "grouped"
    is_random = True

    def applied_to(self, data: Data, rng: Generator) -> Data:
        return replace(super().applied_to(data, rng), groups=self.deciding(data))

    def _folds(self, data: Data, rng: Generator) -> list[Fold]:
        groups = self.deciding(data)
        codes = pd.factorize(groups)[0]
        sizes = np.bincount(codes)
        self._require(len(sizes), f'groups in "{groups.name}"')
        order = rng.permutation(len(sizes))
        home, filled = np.empty(len(sizes), dtype=int), np.zeros(self.folds, dtype=int)
        for group in order[np.argsort(-sizes[order], kind="stable")]:
            home[group] = filled.argmin()
            filled[home[group]] += sizes[group]
        return _by_label(home[codes], self.folds)


class Repeated(_Dealt):
    """`test_rows` rows, by default a tenth, drawn afresh for each fold, with each class in about its share."""

    kind = "random"
    test_rows: Count | None = None

    def _folds(self, data: Data, rng: Generator) -> list[Fold]:
        rows = len(data.y)
        test_rows = self.test_rows or max(1, round(rows / 10))
        if rows - test_rows < 2:
            raise InputError(f"test_rows = {test_rows} leaves fewer than 2 of the {rows} rows to train on. Lower it.")
        orders = (shuffled(data.y, rng) for _ in range(self.folds))
        return [Fold(np.sort(order[:-test_rows]), np.sort(order[-test_rows:])) for order in orders]


class Forward(Split):
    """From each of `folds` origins, the next `horizon` distinct times are forecast from all the earlier ones.

    The origins are `step` times apart, by default one horizon, and the last forecast ends with the data.
    """

    kind = "forward"
    folds: int = Field(default=5, ge=1, le=_MOST_FOLDS)
    horizon: Count | None = None
    step: Count | None = None
    season: _Season | None = None
    column: str | None = None

    def columns(self) -> list[str]:
        return [self.column] if self.column else []

    def deciding(self, data: Data) -> pd.Series:
        time = _column(data.x, self.column) if self.column else _find_time(data)
        if time is None or not is_ordered(time):
            raise InputError('a forward split needs a column of dates or numbers. Name it with column = "NAME".')
        return time

    def hidden(self, data: Data, inputs: list[str] | None) -> list[str]:
        return [self.deciding(data).name] if inputs and self.column and self.column not in inputs else []

    def subsample_order(self, data: Data, rng: Generator) -> Array:
        return latest_first(self.deciding(data))

    def applied_to(self, data: Data, rng: Generator) -> Data:
        return replace(super().applied_to(data, rng), season=self.season)

    def _time(self, data: Data) -> pd.Series:
        return self.deciding(data)

    def _folds(self, data: Data, rng: Generator) -> list[Fold]:
        return self.from_steps(steps_of(self.deciding(data)))

    def from_steps(self, steps: Array) -> list[Fold]:
        """Return the folds of rows whose distinct times are numbered from 0. Rows with one time stay on one side."""
        count = int(steps.max()) + 1
        horizon = self.horizon or max(1, count // (2 * self.folds))
        step = self.step or horizon
        span = (self.folds - 1) * step + horizon
        if count < span + 2:
            raise InputError(
                f"{self.folds} folds with a horizon of {horizon} and a step of {step} need at least {span + 2} "
                f"distinct times, and there are {count}. Ask for fewer folds, a shorter horizon or a shorter step."
            )
        return [
            Fold(np.flatnonzero(steps < origin), np.flatnonzero((origin <= steps) & (steps < origin + horizon)))
            for origin in range(count - span, count - horizon + 1, step)
        ]


class Given(_ByColumn):
    """One fold for each value of the column, in sorted order. Rows marked "train" are never held out."""

    kind = "column"

    def _folds(self, data: Data, rng: Generator) -> list[Fold]:
        column = self.deciding(data)
        if not holds_numbers(column):
            column = column.astype(str).str.strip().str.lower()
        values = sorted(set(column))
        if not 2 <= len(values) <= _MOST_LEVELS:
            raise InputError(
                f'Column "{column.name}" holds {listing(values)}. It should hold "train" and "test", or the labels of '
                f'2 to {_MOST_LEVELS} folds. To keep groups of rows together, use kind = "grouped".'
            )
        held_out = [value for value in values if value != "train"]
        return _by_label(pd.Index(held_out).get_indexer(column), len(held_out))


class Listed(Split):
    """A file has a line for each held-out row: the label of its fold in `column`, and its number from 0 in `row`."""

    kind = "file"
    counts_rows = True
    path: str
    column: str = "split"
    row: str = "test_row"
    where: dict[str, str] = Field(default_factory=dict)

    def _folds(self, data: Data, rng: Generator) -> list[Fold]:
        with warnings.catch_warnings(action="ignore"):
            table = read_table(self.locate(self.path), text=list(self.where))
        for column, value in self.where.items():
            matches = _column(table, column) == value
            if not matches.any():
                raise unknown(f'value of "{column}"', value, _column(table, column).unique())
            table = table[matches]
        labels, held_out = _column(table, self.column), _column(table, self.row)
        numbers, rows = pd.to_numeric(held_out, errors="coerce"), data.about["rows_available"]
        wrong = held_out[~numbers.isin(range(rows))].tolist()
        if wrong:
            raise InputError(
                f'Column "{held_out.name}" holds {listing(wrong)}. '
                f"It should count the data's rows from 0 to {rows - 1}."
            )
        if labels.isna().any():
            raise InputError(f'Column "{labels.name}" has empty cells. Give each line the label of its split.')
        folds = []
        for label, numbered in numbers.groupby(labels):
            is_test = data.y.index.isin(numbered)
            if not 0 < is_test.sum() <= len(data.y) - 2:
                raise InputError(f"Split {label} holds out {is_test.sum()} of the study's {len(data.y)} rows.")
            folds.append(Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test)))
        return folds


class EachSeries(_ByColumn):
    """Each series of a long table is a fold: its last `horizon` distinct times, forecast from its earlier rows."""

    kind = "series"
    horizon: Count
    season: _Season | None = None
    time: str | None = None

    def columns(self) -> list[str]:
        return [self.column, self.time] if self.time else [self.column]

    def hidden(self, data: Data, inputs: list[str] | None) -> list[str]:
        return [self.deciding(data).name]

    def subsample_order(self, data: Data, rng: Generator) -> Array:
        raise InputError('a "series" split forecasts whole series, so it takes no "rows".')

    def applied_to(self, data: Data, rng: Generator) -> Data:
        if not holds_numbers(data.y):
            raise InputError('a "series" split forecasts numbers, so it takes no classes.')
        labels, time = self.deciding(data), self._time(data)
        codes, names = pd.factorize(labels.astype(str))
        steps, values = steps_of(time), data.y.to_numpy(float)
        folds, unfit = {}, []
        for name, rows in zip(names, labels.groupby(codes).indices.values(), strict=True):
            is_test = steps[rows] >= np.unique(steps[rows])[-self.horizon :][0]
            train = rows[~is_test]
            if len(train) >= _LEAST_SERIES_ROWS and np.ptp(values[train]):
                folds[name] = Fold(train, rows[is_test])
            else:
                unfit.append(name)
        why = f"constant, or shorter than {_LEAST_SERIES_ROWS} rows, before the last {self.horizon} times"
        if not folds:
            raise InputError(f'every series in "{labels.name}" is {why}. Check the column, or shorten the horizon.')
        if unfit:
            data.note(f"Left out {len(unfit)} series that are {why}: {listing(unfit)}.")
        return replace(
            data, folds=list(folds.values()), series=list(folds), time=time, groups=labels, season=self.season
        )

    def _time(self, data: Data) -> pd.Series:
        others = replace(data, x=data.x.drop(columns=self.deciding(data).name))
        time = _column(others.x, self.time) if self.time else _find_time(others)
        if time is None or not is_ordered(time):
            raise InputError('a "series" split needs a column of dates or numbers. Name it with time = "NAME".')
        if time.isna().any():
            raise InputError(f'the time "{time.name}" has gaps. To drop those rows, name it in the options as time.')
        return time


_KINDS = {split.kind: split for split in (KFold, Stratified, Grouped, Forward, Given, Repeated, EachSeries, Listed)}


def split_from(table: object) -> Split:
    """Check a config's table against the split that its `kind` names."""
    if not isinstance(table, dict):
        return KFold.model_validate(table)
    keys = dict(table)
    kind = keys.pop("kind", KFold.kind)
    one_of("kind of split", kind, _KINDS, "kind")
    for key in keys:
        one_of(
            "key", key, dict.fromkeys(["kind", *(name for one in _KINDS.values() for name in one.model_fields)]), key
        )
        if key not in _KINDS[kind].model_fields:
            raise Fault(f'a "{kind}" split takes only {", ".join(_KINDS[kind].model_fields)}.', key)
    return _KINDS[kind].model_validate(keys)


def _by_label(labels: Array, folds: int) -> list[Fold]:
    return [Fold(np.flatnonzero(labels != j), np.flatnonzero(labels == j)) for j in range(folds)]


def _column(x: pd.DataFrame, name: str) -> pd.Series:
    for column in x:
        if str(column).strip().casefold() == name.strip().casefold():
            return x[name] if name in x else x[column]
    raise unknown("column", name, x)


def _find_time(data: Data, but: pd.Series | None = None) -> pd.Series | None:
    """Return the time that the reader was given, or the only column of dates, or else the only input beside `but`."""
    x, named = data.x, data.choices.get("time")
    times = [named] if named in x and is_ordered(x[named]) else [name for name in x if holds_dates(x[name])]
    if len(times) == 1:
        return x[times[0]]
    # A lone numeric input may well be time, and treating it so only makes the standard error more careful.
    return sole_input(x if but is None else x.drop(columns=but.name))
