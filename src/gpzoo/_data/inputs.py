"""From the user's x (arrays, Series, DataFrames of numbers, dates and text) to one matrix of floats."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, listing, unknown
from gpzoo._core.parameters import Floats
from gpzoo._data.time import SECONDS as SECONDS
from gpzoo._data.time import TimeReading

Columns: TypeAlias = str | int | Sequence[str | int] | None


def as_columns(columns: Columns) -> tuple[str | int, ...] | None:
    if columns is None:
        return None
    chosen = list(columns) if np.ndim(columns) else [columns]  # type: ignore[arg-type]
    if not chosen or not all(isinstance(column, str | int | np.integer) for column in chosen):
        raise InputError(f"columns= takes names or positions of columns, not {columns!r}.")
    return tuple(str(column) if isinstance(column, str) else int(column) for column in chosen)  # type: ignore[arg-type]


def _default_names(width: int) -> list[str]:
    return ["x"] if width == 1 else [f"x{i}" for i in range(width)]


def as_frame(x: Any) -> pd.DataFrame:
    """A copy of x whose columns have text names and hold floats, dates, durations or text."""
    if isinstance(x, pd.Series | pd.Index):
        x = pd.Series(x).to_frame("x" if x.name is None else x.name)
    elif not isinstance(x, pd.DataFrame):
        if hasattr(x, "toarray"):
            raise InputError("x is a sparse matrix. Pass x.toarray().")
        array = np.array(x, dtype=object) if isinstance(x, list | tuple) else np.asarray(x)
        if array.ndim > 2:
            raise InputError(f"x has shape {array.shape}. Give one row for each observation: (n,) or (n, columns).")
        array = array.reshape(-1, 1) if array.ndim < 2 else array
        x = pd.DataFrame(array, columns=_default_names(array.shape[1]))
    names = [str(name) for name in x.columns]
    if len(set(names)) < len(names):
        raise InputError(f"x has columns with the same name: {listing([n for n in set(names) if names.count(n) > 1])}.")
    if 0 in x.shape:
        raise InputError(f"x is empty: it has {x.shape[0]} rows and {x.shape[1]} columns.")
    columns = {name: _normalised(x.iloc[:, i], name).array for i, name in enumerate(names)}
    return pd.DataFrame(columns, index=x.index, copy=True)


def _normalised(column: pd.Series, name: str) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).map(label, na_action="ignore").astype(object)
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held in ("floating", "integer", "mixed-integer-float", "boolean", "decimal"):
        return pd.Series(column.to_numpy(dtype=float, na_value=np.nan))
    if held in ("datetime64", "datetime", "date"):
        return pd.to_datetime(column)
    if held in ("timedelta64", "timedelta"):
        return pd.to_timedelta(column)
    if held == "complex" or (held != "string" and not column.map(pd.api.types.is_scalar).all()):
        raise InputError(f'Column "{name}" of x must hold one real number, date or string in each row.')
    return column.map(label, na_action="ignore").astype(object)


def label(value: Any) -> str:
    """A level as text, so that 3 and 3.0 are one level."""
    return str(int(value)) if isinstance(value, float | np.floating) and float(value).is_integer() else str(value)


def kind_of(column: pd.Series) -> str:
    return {"f": "number", "M": "date", "m": "duration"}.get(column.dtype.kind, "text")


def refuse_rows(bad: Any, problem: str, remedy: str) -> None:
    """Raise if any row is marked, naming the rows by position."""
    if np.any(bad):
        rows = np.flatnonzero(bad).tolist()
        raise InputError(f"{problem} in row{'s' * (len(rows) > 1)} {listing(rows)} (counted from 0). {remedy}")


@dataclasses.dataclass(frozen=True)
class _Feature:
    name: str
    coded: bool


class Encoder:
    """Turns the columns that a model asks for into a matrix, in the same way for training and for prediction.

    A column is either a number, or coded: an index into the list of its levels, training levels first.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        time_unit: str = "year",
        hidden: Sequence[str] = (),
        readings: Mapping[str, TimeReading] | None = None,
    ) -> None:
        self.frame = frame
        self.time_unit = time_unit
        self.hidden = tuple(hidden)
        self.readings = dict(readings or {})
        self.features: list[_Feature] = []
        self.levels: dict[int, list[str]] = {}
        self.values: list[Floats] = []

    def select(self, columns: Sequence[str | int] | None, coded: bool, user: str) -> tuple[int, ...]:
        """Positions in the matrix of these columns. None means all numeric columns, or all text columns if coded."""
        names = list(self.frame.columns)
        if columns is None:
            visible = [name for name in names if name not in self.hidden]
            columns = [name for name in visible if (kind_of(self.frame[name]) == "text") == coded]
            if not columns and coded and len(visible) == 1:
                columns = visible
            if not columns:
                raise InputError(
                    f"{user} needs a {'text' if coded else 'numeric or date'} column, and x has none among "
                    f"{listing(visible) or 'its columns'}. Convert a column, or name one with columns=."
                )
        for column in columns:
            if isinstance(column, int) and not -len(names) <= column < len(names):
                raise InputError(f"{user} asks for the column at position {column}, but x has {len(names)} columns.")
            if isinstance(column, str) and column not in names:
                raise unknown(f"column (for {user})", column, names)
        return tuple(self._position(names[c] if isinstance(c, int) else c, coded, user) for c in columns)

    def _position(self, name: str, coded: bool, user: str) -> int:
        for position, feature in enumerate(self.features):
            if (feature.name, feature.coded) == (name, coded):
                return position
        column = self.frame[name]
        if not coded and kind_of(column) == "text":
            raise InputError(f'{user} needs numbers or dates, but column "{name}" holds text. Use Categorical for it.')
        if kind_of(column) == "date" and name not in self.readings:
            self.readings[name] = TimeReading.of(column)
        self.features.append(_Feature(name, coded))
        position = len(self.features) - 1
        if coded:
            self.levels[position] = []
        self.values.append(self._encode(position, column, self.levels))
        return position

    def names(self, positions: Sequence[int]) -> list[str]:
        return [self.features[position].name for position in positions]

    def unused(self) -> list[str]:
        used = {feature.name for feature in self.features}
        return [name for name in self.frame.columns if name not in used and name not in self.hidden]

    def matrix(self, positions: Sequence[int] | None = None) -> Floats:
        """The training rows."""
        chosen = self.values if positions is None else [self.values[position] for position in positions]
        return np.column_stack(chosen) if chosen else np.zeros((len(self.frame), 0))

    def align(self, x: Any) -> pd.DataFrame:
        """New rows under the training names: a DataFrame's columns match by name, an array's by position."""
        frame, trained = as_frame(x), list(self.frame.columns)
        needed = [name for name in trained if name not in self.unused()]
        by_name = isinstance(x, pd.DataFrame) and trained != _default_names(len(trained))
        if isinstance(x, pd.DataFrame | pd.Series) and set(needed) <= set(frame.columns):
            pass
        elif by_name:
            absent = [name for name in needed if name not in frame.columns]
            raise InputError(f"x lacks the training columns {listing(absent)}. It has {listing(list(frame.columns))}.")
        elif frame.shape[1] in (len(trained), len(needed)):
            frame.columns = trained if frame.shape[1] == len(trained) else needed
        else:
            raise InputError(f"x has {frame.shape[1]} columns, and the training data had {len(trained)}.")
        for name in {feature.name for feature in self.features if not feature.coded}:
            frame[name] = self._like_training(frame[name], name)
        return frame

    def _like_training(self, column: pd.Series, name: str) -> pd.Series:
        expected = self.frame[name]
        if kind_of(expected) == "date" and kind_of(column) == "text":
            try:
                column = pd.to_datetime(column, format="ISO8601")
            except ValueError:
                raise InputError(f'Column "{name}" must hold dates. Write them as 2021-03-04.') from None
        if kind_of(column) != kind_of(expected):
            raise InputError(f'Column "{name}" was of kind {kind_of(expected)} in training, and is {kind_of(column)}.')
        if kind_of(column) == "date" and column.dt.tz is None and expected.dt.tz is not None:
            raise InputError(f'Column "{name}" had a time zone in training, and has none. Use dt.tz_localize.')
        return column

    def encode(self, frame: pd.DataFrame) -> tuple[Floats, dict[int, list[str]]]:
        """Aligned new rows, and the levels that their codes point into."""
        levels = {position: list(known) for position, known in self.levels.items()}
        columns = [self._encode(i, frame[feature.name], levels) for i, feature in enumerate(self.features)]
        return np.column_stack(columns) if columns else np.zeros((len(frame), 0)), levels

    def _encode(self, position: int, column: pd.Series, levels: dict[int, list[str]]) -> Floats:
        feature, kind = self.features[position], kind_of(column)
        bad = ~np.isfinite(column) if kind == "number" else column.isna()
        refuse_rows(bad, f'Column "{feature.name}" of x is missing or infinite', "Drop or fill them.")
        if feature.coded:
            codes = {level: code for code, level in enumerate(levels[position])}
            values = np.array([codes.setdefault(label(value), len(codes)) for value in column], float)
            levels[position] = list(codes)
            return values
        if kind == "date":
            return self.readings[feature.name].numbers(column, self.time_unit)
        if kind == "duration":
            return np.asarray(np.asarray(column.dt.total_seconds(), float) / SECONDS[self.time_unit])
        return np.asarray(column, float)


def column_spread(x: Floats) -> Floats:
    """Each column's standard deviation, with 1 for a constant column."""
    sd = (x - x[0]).std(axis=0)
    return np.where(sd > 0, sd, 1.0)
