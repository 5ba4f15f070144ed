"""From the user's x (arrays, Series, DataFrames of numbers, dates and text) to one matrix of floats."""

import copy
import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gpzoo._core.errors import FitWarning, InputError, unknown
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Indices, Inputs
from gpzoo._core.wording import listing
from gpzoo._data.filling import NO_LABEL, low_median
from gpzoo._data.frames import as_pandas, contents, holds_dates, holds_durations, holds_numbers, holds_text
from gpzoo._data.time import SECONDS as SECONDS
from gpzoo._data.time import TimeReading, in_zone, parse_dates

Columns: TypeAlias = str | int | Sequence[str | int] | None
FILL = "fill_missing"
"""The key under which a fit's choices say how missing inputs are filled."""
_MOST_LEVELS = 500


def as_columns(columns: Columns) -> tuple[str | int, ...] | None:
    """Return the argument `columns=` as a tuple of names and positions, or None if it was left out."""
    if columns is None:
        return None
    chosen = list(columns) if np.ndim(columns) else [columns]  # type: ignore[arg-type]
    if not chosen or not all(isinstance(column, str | int | np.integer) for column in chosen):
        raise InputError(f"columns= takes names or positions of columns, not {columns!r}.")
    return tuple(str(column) if isinstance(column, str) else int(column) for column in chosen)  # type: ignore[arg-type]


def _default_names(width: int) -> list[str]:
    return ["x"] if width == 1 else [f"x{i}" for i in range(width)]


def as_array(values: Inputs) -> NDArray[np.generic]:
    """Return the user's array or list as a NumPy array. A mask is kept, and pandas reads what it hides as missing."""
    if not isinstance(values, list | tuple):
        return values if np.ma.isMaskedArray(values) else np.asarray(values)
    if any(map(np.ma.isMaskedArray, values)):
        return np.ma.array(values, dtype=object)
    return np.array(values, dtype=object)  # Among words, NumPy would otherwise turn a missing value into "nan".


def as_frame(x: Inputs, *, several_zones: bool = False) -> pd.DataFrame:
    """Return a copy of x whose columns have text names and hold floats, dates, durations or text.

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
    return pd.DataFrame(columns, index=x.index, copy=True)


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


def label(value: object) -> str:
    """Return a level as text, so that 3 and 3.0 are one level."""
    return str(int(value)) if isinstance(value, float | np.floating) and float(value).is_integer() else str(value)


def kind_of(column: pd.Series) -> str:
    """What a column from `as_frame` holds: "number", "date", "duration" or "text"."""
    return {"f": "number", "M": "date", "m": "duration"}.get(column.dtype.kind, "text")


def refuse_rows(bad: ArrayLike, problem: str, remedy: str) -> None:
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
    the offsets from UTC of any dates whose local clock the model follows, and last the indicators, which are 1 where a
    column of x was filled. All that is decided from the training rows, so a new row's numbers never depend on the rows
    beside it.

    Args:
        frame: The training rows, from `as_frame`.
        time_unit: The unit of dates and durations.
        hidden: Columns that kernels do not see unless they name them, such as a likelihood's exposure.
        readings: How to read date columns, by name, where that is not to be decided from these rows.
        outputs: The levels of columns for `select_levels`, by name, where they are not to be taken from these rows.
        fills: Whether a missing number becomes the training median, and a missing label a level. Dates are not filled.
        medians: What fills columns of numbers, by name, where that is not to be taken from these rows.

    Attributes:
        labels: Columns that name outputs or groups. Kernels take them for text, even if they hold numbers.
        flagged: The columns that have an indicator.
        optional: The hidden columns that new rows may lack.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        time_unit: str = "year",
        hidden: Sequence[str] = (),
        readings: Mapping[str, TimeReading] | None = None,
        outputs: Mapping[str, list[str]] | None = None,
        fills: bool = False,
        medians: Mapping[str, float] | None = None,
    ) -> None:
        self.frame = frame
        self.fills = fills
        self.medians = dict(medians or {})
        self.flagged: list[str] = []
        self.optional: list[str] = []
        self.labels: set[str] = set()
        self.outputs = dict(outputs or {})
        self.time_unit = time_unit
        self.hidden = tuple(hidden)
        self.readings = dict(readings or {})
        self.features: list[_Feature] = []
        self.levels: dict[int, list[str]] = {}
        self.values: list[Floats] = []
        self._clocks: list[str] = []

    def select(self, columns: Sequence[str | int] | None, coded: bool, user: str) -> tuple[int, ...]:
        """Return these columns' positions in the matrix. None means all numeric columns, or all text if coded."""
        return tuple(self._position(name, coded, user) for name in self.resolve(columns, coded, user))

    def resolve(self, columns: Sequence[str | int] | None, coded: bool, user: str) -> list[str]:
        """Return the names of the columns that `select` would take."""
        names = list(self.frame.columns)
        if columns is None:
            visible = [name for name in names if name not in self.hidden]
            columns = [name for name in visible if (holds_text(self.frame[name]) or name in self.labels) == coded]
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
        """Return the position of one coded column whose levels are sorted, and in which a new level is refused."""
        names = self.resolve(columns, True, user)
        if len(names) != 1:
            raise InputError(f"{user} acts on one column, not {listing(names)}. Choose it with columns=.")
        (name,) = names
        if name not in self.outputs:
            self.outputs[name] = list(map(label, sorted(self.frame[name].dropna().unique())))
        if (count := len(self.outputs[name])) > _MOST_LEVELS:
            raise InputError(
                f'{user} learns parameters for each level of "{name}", which has {count:,}; the limit is '
                f"{_MOST_LEVELS}. Name the column that says which output a row is of, or use Categorical."
            )
        self.labels.add(name)
        return self._position(name, True, user, closed=True)

    def _position(self, name: str, coded: bool, user: str, closed: bool = False) -> int:
        feature, column = _Feature(name, coded, closed), self.frame[name]
        if feature in self.features:
            return self.features.index(feature)
        if not coded and holds_text(column):
            raise InputError(f'{user} needs numbers or dates, but column "{name}" holds text. Use Categorical for it.')
        if holds_dates(column) and name not in self.readings and column.notna().any():
            self.readings[name] = TimeReading.of(column)
        self.features.append(feature)
        position = len(self.features) - 1
        if coded:
            self.levels[position] = list(self.outputs[name]) if closed else []
        self.values.append(self._encode(position, column, self.levels))
        return position

    def has_local_clock(self, position: int) -> bool:
        """Return whether this column of the matrix is elapsed time, from which the local clock can differ."""
        feature = self.features[position]
        return not feature.coded and feature.name in self.readings and self.readings[feature.name].offset is not None

    def select_offsets(self, position: int) -> int:
        """Return the position of the offsets that turn this column into local time. Select all columns first."""
        name = self.features[position].name
        if name not in self._clocks:
            self._clocks.append(name)
            self.values.append(self.readings[name].offsets(self.frame[name], self.time_unit))
        return len(self.features) + self._clocks.index(name)

    def flag(self, names: Sequence[str]) -> tuple[int, ...]:
        """Add an indicator for each of these columns, and return their positions. Nothing may be selected after it."""
        self.flagged = list(names)
        self.values += [self.frame[name].isna().to_numpy(float) for name in names]
        return tuple(range(len(self.values) - len(names), len(self.values)))

    def names(self, positions: Sequence[int]) -> list[str]:
        """Return the names of the columns at these positions of the matrix."""
        names = [*(one.name for one in self.features), *self._clocks, *(f"{name} is missing" for name in self.flagged)]
        return [names[position] for position in positions]

    def unused(self) -> list[str]:
        """Return the columns of x that no part of the model reads."""
        used = {feature.name for feature in self.features}
        return [name for name in self.frame.columns if name not in used and name not in self.hidden]

    def matrix(self, positions: Sequence[int] | None = None) -> Floats:
        """Return the training rows as numbers: all the columns, or those at these positions."""
        chosen = self.values if positions is None else [self.values[position] for position in positions]
        return np.column_stack(chosen) if chosen else np.zeros((len(self.frame), 0))

    def of_rows(self, rows: Indices) -> "Encoder":
        """Return a copy with only these training rows, which encodes every row as this one does."""
        fewer = copy.copy(self)
        fewer.frame, fewer.values = self.frame.iloc[rows], [column[rows] for column in self.values]
        return fewer

    def gaps(self, frame: pd.DataFrame) -> dict[str, int]:
        """Return, for each column that the model reads, how many of these rows lack it, if any do."""
        counts = {feature.name: int(frame[feature.name].isna().sum()) for feature in self.features}
        return {name: count for name, count in counts.items() if count}

    def describe(self, frame: pd.DataFrame) -> str:
        """Return what is filled in these rows, and with what. It is empty if nothing is."""
        filled = [
            f'{count:,} in "{name}" ({f"with {self.medians[name]:.6g}" if name in self.medians else "as a new label"})'
            for name, count in self.gaps(frame).items()
        ]
        return listing(filled)

    def align(self, x: Inputs, doubts: list[str] | None = None) -> pd.DataFrame:
        """Return new rows under the training names: a DataFrame's columns match by name, an array's by position.

        Dates are put into the time zone of the training rows. Where that takes a guess, or a gap is filled in a column
        that had none in training, it warns, and adds the warning to `doubts`.
        """
        frame = self._under_training_names(x)
        doubts = [] if doubts is None else doubts
        for name in dict.fromkeys(feature.name for feature in self.features):
            frame[name] = self._like_training(frame[name], name, doubts).array
        # A new label is predicted from the prior, so a missing one needs no warning.
        if unmarked := [f'"{name}"' for name in self.medians if name not in self.flagged and frame[name].hasnans]:
            doubts.append(
                f"The gaps in {listing(unmarked)} are filled with the training median. The model had no such gaps to "
                "learn from, so the intervals of those rows are too narrow."
            )
        doubts[:] = dict.fromkeys(doubts)
        for message in doubts:
            warnings.warn(message, FitWarning, stacklevel=4)
        return frame

    def _under_training_names(self, x: Inputs) -> pd.DataFrame:
        x = as_pandas(x)
        frame, trained = as_frame(x, several_zones=True), list(self.frame.columns)
        needed = [name for name in trained if name not in self.unused() + self.optional]
        if isinstance(x, pd.DataFrame | pd.Series) and set(needed) <= set(frame.columns):
            return frame
        if isinstance(x, pd.DataFrame) and trained != _default_names(len(trained)):
            absent = [name for name in needed if name not in frame.columns]
            raise InputError(f"x lacks the training columns {listing(absent)}. It has {listing(list(frame.columns))}.")
        if frame.shape[1] not in (len(trained), len(needed)):
            raise InputError(f"x has {frame.shape[1]} columns, and the training data had {len(trained)}.")
        return frame.set_axis(trained if frame.shape[1] == len(trained) else needed, axis=1)

    def _like_training(self, column: pd.Series, name: str, doubts: list[str]) -> pd.Series:
        """Return a new column in the form that it had in training, whatever type it came in."""
        trained = self.frame[name]
        if column.isna().all():
            return column
        if holds_dates(trained) and (holds_dates(column) or holds_text(column)):
            return (in_zone if holds_dates(column) else parse_dates)(column, trained.dt.tz, name, doubts)
        if contents(column) != contents(trained) and _Feature(name, coded=False) in self.features:
            raise InputError(f'Column "{name}" held {contents(trained)} in training, and holds {contents(column)}.')
        # Only levels can differ here. Booleans alone are read as numbers, and booleans in a column of text as words.
        if holds_numbers(trained) and holds_text(column):
            numbers = pd.to_numeric(column.replace({"False": "0", "True": "1"}), errors="coerce")
            return numbers.astype(float).map(label, na_action="ignore").astype(object).fillna(column)
        if holds_text(trained) and holds_numbers(column):
            known = set(trained)
            words = {float(code): word for code, word in enumerate(("False", "True")) if str(code) not in known}
            return column.astype(object).replace({code: word for code, word in words.items() if word in known})
        return column

    def encode(self, frame: pd.DataFrame) -> tuple[Floats, dict[int, list[str]]]:
        """Return the matrix of aligned new rows, and the levels that their codes point into."""
        levels = {position: list(known) for position, known in self.levels.items()}
        columns = [self._encode(i, frame[feature.name], levels) for i, feature in enumerate(self.features)]
        columns += [self.readings[name].offsets(frame[name], self.time_unit) for name in self._clocks]
        columns += [frame[name].isna().to_numpy(float) for name in self.flagged]
        return np.column_stack(columns) if columns else np.zeros((len(frame), 0)), levels

    def _encode(self, position: int, column: pd.Series, levels: dict[int, list[str]]) -> Floats:
        """Return one column of the matrix. Any new levels are added to `levels`."""
        feature = self.features[position]
        fillable = not feature.closed and (feature.coded or holds_numbers(self.frame[feature.name]))
        if fillable and self.fills:
            column = self._filled(feature, column)
        remedy = "Drop or fill them."
        if fillable and not self.fills:
            remedy += " gz.GP(..., fill_missing=True) fills missing numbers and labels from the training rows."
        bad = ~np.isfinite(column) if holds_numbers(column) else column.isna()
        refuse_rows(bad, f'Column "{feature.name}" of x is missing or infinite', remedy)
        if feature.coded:
            known, labels = levels[position], pd.Index([label(value) for value in column], dtype=object)
            levels[position] = list(dict.fromkeys([*known, *labels]))
            codes = pd.Index(levels[position], dtype=object).get_indexer(labels)
            if feature.closed:
                refuse_rows(
                    codes >= len(known),
                    f'Column "{feature.name}" holds {listing(levels[position][len(known) :])}, which training did not,',
                    f"The model has parameters only for {listing(known)}. Fit it afresh with rows of each.",
                )
            return np.asarray(codes, float)
        if holds_dates(column):
            return self.readings[feature.name].numbers(column, self.time_unit)
        if holds_durations(column):
            column = column.dt.total_seconds() / SECONDS[self.time_unit]
        return np.asarray(column, float)

    def _filled(self, feature: _Feature, column: pd.Series) -> pd.Series:
        if feature.coded:
            return column.astype(object).where(column.notna(), NO_LABEL)
        if feature.name not in self.medians:
            if column.isna().all():
                raise InputError(f'Column "{feature.name}" of x has no value to fill its gaps from. Leave it out.')
            self.medians[feature.name] = low_median(column)
        return column.astype(float).fillna(self.medians[feature.name])


def column_spread(x: Floats) -> Floats:
    """Return each column's standard deviation, with 1 for a constant column."""
    sd = (x - x[0]).std(axis=0)
    return np.where(sd > 0, sd, 1.0)
