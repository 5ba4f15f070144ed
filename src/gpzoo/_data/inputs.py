"""From the user's x (arrays, Series, DataFrames of numbers, dates and text) to one matrix of floats."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpzoo._core.errors import FitWarning, InputError, listing, unknown
from gpzoo._core.parameters import Floats
from gpzoo._data.frames import as_pandas
from gpzoo._data.time import SECONDS as SECONDS
from gpzoo._data.time import TimeReading, in_zone, parse_dates

Columns: TypeAlias = str | int | Sequence[str | int] | None
FILL = "fill_missing"
"""The key, in a table's `attrs` and in a fit's choices, which says that missing inputs are to be filled."""
_MOST_LEVELS = 500


def as_columns(columns: Columns) -> tuple[str | int, ...] | None:
    """The argument `columns=` as a tuple of names and positions, or None if it was left out."""
    if columns is None:
        return None
    chosen = list(columns) if np.ndim(columns) else [columns]  # type: ignore[arg-type]
    if not chosen or not all(isinstance(column, str | int | np.integer) for column in chosen):
        raise InputError(f"columns= takes names or positions of columns, not {columns!r}.")
    return tuple(str(column) if isinstance(column, str) else int(column) for column in chosen)  # type: ignore[arg-type]


def _default_names(width: int) -> list[str]:
    return ["x"] if width == 1 else [f"x{i}" for i in range(width)]


def as_array(values: Any) -> Any:
    """The user's array or list as a NumPy array. Any mask is kept, and pandas then reads what it hides as missing."""
    if not isinstance(values, list | tuple):
        return values if np.ma.isMaskedArray(values) else np.asarray(values)
    if any(map(np.ma.isMaskedArray, values)):
        return np.ma.array(values, dtype=object)
    return np.array(values, dtype=object)  # Among words, NumPy would otherwise turn a missing value into "nan".


def as_frame(x: Any, *, several_zones: bool = False) -> pd.DataFrame:
    """A copy of x whose columns have text names and hold floats, dates, durations or text.

    A column of dates in several time zones is refused, or with `several_zones` is turned into ISO 8601 text.
    """
    x = as_pandas(x)
    if isinstance(x, pd.Series | pd.Index):
        x = pd.Series(x).to_frame("x" if x.name is None else x.name)
    elif not isinstance(x, pd.DataFrame):
        if hasattr(x, "toarray"):
            raise InputError("x is a sparse matrix. Pass x.toarray().")
        array = as_array(x)
        if array.ndim > 2:
            raise InputError(f"x has shape {array.shape}. Give one row for each observation: (n,) or (n, columns).")
        array = array.reshape(-1, 1) if array.ndim < 2 else array
        x = pd.DataFrame(array, columns=_default_names(array.shape[1]))
    names = [str(name) for name in x.columns]
    if len(set(names)) < len(names):
        raise InputError(f"x has columns with the same name: {listing([n for n in set(names) if names.count(n) > 1])}.")
    if 0 in x.shape:
        raise InputError(f"x is empty: it has {x.shape[0]} rows and {x.shape[1]} columns.")
    columns = {name: _normalised(x.iloc[:, i], name, several_zones).array for i, name in enumerate(names)}
    frame = pd.DataFrame(columns, index=x.index, copy=True)
    frame.attrs = {FILL: True} if x.attrs.get(FILL) else {}
    return frame


def _normalised(column: pd.Series, name: str, several_zones: bool) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).map(label, na_action="ignore").astype(object)
    held = pd.api.types.infer_dtype(column.dropna() if column.dtype == object else column)
    if held in ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"):
        return pd.Series(column.to_numpy(dtype=float, na_value=np.nan))
    if held in ("datetime64", "datetime", "date"):
        try:
            return pd.to_datetime(column)
        except ValueError as error:
            if several_zones:
                return column.map(str, na_action="ignore").astype(object)
            raise InputError(
                f'Column "{name}" of x cannot be read as dates in one time zone ({error}). '
                'Convert it, as in pd.to_datetime(column, utc=True).dt.tz_convert("Europe/Paris").'
            ) from None
    if held in ("timedelta64", "timedelta"):
        return pd.to_timedelta(column)
    if held == "complex" or (held != "string" and not column.map(pd.api.types.is_scalar).all()):
        raise InputError(f'Column "{name}" of x must hold one real number, date or string in each row.')
    return column.map(label, na_action="ignore").astype(object)


def label(value: Any) -> str:
    """A level as text, so that 3 and 3.0 are one level."""
    return str(int(value)) if isinstance(value, float | np.floating) and float(value).is_integer() else str(value)


def kind_of(column: pd.Series) -> str:
    """What a column from `as_frame` holds: "number", "date", "duration" or "text"."""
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
    closed: bool = False
    """Whether the model has parameters for each level, so that no new one can be predicted."""


class Encoder:
    """Turns the columns that a model asks for into a matrix, in the same way for training and for prediction.

    A column is either a number, or coded: an index into the list of its levels, training levels first. After them come
    the offsets from UTC of any dates whose local clock the model follows. All that is decided from the training rows,
    so a new row's numbers never depend on the rows beside it.

    Args:
        frame: The training rows, from `as_frame`.
        time_unit: The unit of dates and durations.
        hidden: Columns that kernels do not see unless they name them, such as a likelihood's exposure.
        readings: How to read date columns, by name, where that is not to be decided from these rows.
        outputs: The levels of columns for `select_levels`, by name, where they are not to be taken from these rows.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        time_unit: str = "year",
        hidden: Sequence[str] = (),
        readings: Mapping[str, TimeReading] | None = None,
        outputs: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.frame = frame
        self.labels: set[str] = set()
        """Columns that name outputs or groups. Kernels take them for text, even if they hold numbers."""
        self.outputs = dict(outputs or {})
        self.time_unit = time_unit
        self.hidden = tuple(hidden)
        self.readings = dict(readings or {})
        self.features: list[_Feature] = []
        self.levels: dict[int, list[str]] = {}
        self.values: list[Floats] = []
        self._clocks: list[str] = []

    def select(self, columns: Sequence[str | int] | None, coded: bool, user: str) -> tuple[int, ...]:
        """Positions in the matrix of these columns. None means all numeric columns, or all text columns if coded."""
        return tuple(self._position(name, coded, user) for name in self.resolve(columns, coded, user))

    def resolve(self, columns: Sequence[str | int] | None, coded: bool, user: str) -> list[str]:
        """The names of the columns that `select` would take."""
        names = list(self.frame.columns)
        if columns is None:
            visible = [name for name in names if name not in self.hidden]
            columns = [
                name for name in visible if (kind_of(self.frame[name]) == "text" or name in self.labels) == coded
            ]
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
        return [names[column] if isinstance(column, int) else column for column in columns]

    def select_levels(self, columns: Sequence[str | int] | None, user: str) -> int:
        """The position of one coded column whose levels are sorted, and in which a new level is refused."""
        names = self.resolve(columns, True, user)
        if len(names) != 1:
            raise InputError(f"{user} acts on one column, not {listing(names)}. Choose it with columns=.")
        column = self.frame[names[0]]
        levels = self.outputs.setdefault(names[0], list(map(label, sorted(column.dropna().unique()))))
        if len(levels) > _MOST_LEVELS:
            raise InputError(
                f'{user} learns parameters for each level of "{names[0]}", which has {len(levels):,}; the limit is '
                f"{_MOST_LEVELS}. Name the column that says which output a row is of, or use Categorical."
            )
        self.labels.add(names[0])
        return self._position(names[0], True, user, closed=True)

    def _position(self, name: str, coded: bool, user: str, closed: bool = False) -> int:
        feature, column = _Feature(name, coded, closed), self.frame[name]
        if feature in self.features:
            return self.features.index(feature)
        if not coded and kind_of(column) == "text":
            raise InputError(f'{user} needs numbers or dates, but column "{name}" holds text. Use Categorical for it.')
        if kind_of(column) == "date" and name not in self.readings and column.notna().any():
            self.readings[name] = TimeReading.of(column)
        self.features.append(feature)
        position = len(self.features) - 1
        if coded:
            self.levels[position] = list(self.outputs[name]) if closed else []
        self.values.append(self._encode(position, column, self.levels))
        return position

    def has_local_clock(self, position: int) -> bool:
        """Whether this column of the matrix is elapsed time, from which the local clock can differ."""
        feature = self.features[position]
        return not feature.coded and feature.name in self.readings and self.readings[feature.name].offset is not None

    def select_offsets(self, position: int) -> int:
        """The position of the offsets that turn this column into local time. Call it once all columns are selected."""
        name = self.features[position].name
        if name not in self._clocks:
            self._clocks.append(name)
            self.values.append(self.readings[name].offsets(self.frame[name], self.time_unit))
        return len(self.features) + self._clocks.index(name)

    def names(self, positions: Sequence[int]) -> list[str]:
        """The names of the columns at these positions of the matrix."""
        return [self.features[position].name for position in positions]

    def unused(self) -> list[str]:
        """The columns of x that no part of the model reads."""
        used = {feature.name for feature in self.features}
        return [name for name in self.frame.columns if name not in used and name not in self.hidden]

    def matrix(self, positions: Sequence[int] | None = None) -> Floats:
        """The training rows as numbers: all the columns, or those at these positions."""
        chosen = self.values if positions is None else [self.values[position] for position in positions]
        return np.column_stack(chosen) if chosen else np.zeros((len(self.frame), 0))

    def align(self, x: Any, doubts: list[str] | None = None) -> pd.DataFrame:
        """New rows under the training names: a DataFrame's columns match by name, an array's by position.

        Dates are put into the time zone of the training rows. Where that takes a guess it warns, and adds the warning
        to `doubts`.
        """
        x = as_pandas(x)
        frame, trained = as_frame(x, several_zones=True), list(self.frame.columns)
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
        doubts = [] if doubts is None else doubts
        for name in dict.fromkeys(feature.name for feature in self.features):
            frame[name] = self._like_training(frame[name], name, doubts).array
        doubts[:] = dict.fromkeys(doubts)
        for message in doubts:
            warnings.warn(message, FitWarning, stacklevel=4)
        return frame

    def _like_training(self, column: pd.Series, name: str, doubts: list[str]) -> pd.Series:
        """A new column in the form that it had in training, whatever type it came in."""
        trained = self.frame[name]
        expected, given = kind_of(trained), kind_of(column)
        if column.isna().all():
            return column
        if expected == "date" and given in ("date", "text"):
            return (in_zone if given == "date" else parse_dates)(column, trained.dt.tz, name, doubts)
        if given == expected:
            return column
        if _Feature(name, coded=False) in self.features:
            raise InputError(f'Column "{name}" was of kind {expected} in training, and is {given}.')
        # These are levels. A column of booleans is read as numbers, and booleans in a column of text as words.
        if (expected, given) == ("number", "text"):
            numbers = pd.to_numeric(column.replace({"False": "0", "True": "1"}), errors="coerce")
            return numbers.astype(float).map(label, na_action="ignore").astype(object).fillna(column)
        if (expected, given) == ("text", "number"):
            known = set(trained)
            words = {float(code): word for code, word in enumerate(("False", "True")) if str(code) not in known}
            return column.astype(object).replace({code: word for code, word in words.items() if word in known})
        return column

    def encode(self, frame: pd.DataFrame) -> tuple[Floats, dict[int, list[str]]]:
        """Aligned new rows, and the levels that their codes point into."""
        levels = {position: list(known) for position, known in self.levels.items()}
        columns = [self._encode(i, frame[feature.name], levels) for i, feature in enumerate(self.features)]
        columns += [self.readings[name].offsets(frame[name], self.time_unit) for name in self._clocks]
        return np.column_stack(columns) if columns else np.zeros((len(frame), 0)), levels

    def _encode(self, position: int, column: pd.Series, levels: dict[int, list[str]]) -> Floats:
        feature, kind = self.features[position], kind_of(column)
        bad = ~np.isfinite(column) if kind == "number" else column.isna()
        offer = " gz.GP(..., fill_missing=True) fills missing numbers and labels from the training rows."
        remedy = "Drop or fill them." + offer * (
            type(self) is Encoder and kind in ("number", "text") and not feature.closed
        )
        refuse_rows(bad, f'Column "{feature.name}" of x is missing or infinite', remedy)
        if feature.coded:
            codes = {level: code for code, level in enumerate(levels[position])}
            values = np.array([codes.setdefault(label(value), len(codes)) for value in column], float)
            if feature.closed and (new := list(codes)[len(levels[position]) :]):
                refuse_rows(
                    values >= len(levels[position]),
                    f'Column "{feature.name}" holds {listing(new)}, which training did not,',
                    f"The model has parameters only for {listing(levels[position])}. Fit it afresh with rows of each.",
                )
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
