"""A data set of a study with its folds, and what the results keep of it."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gpzoo._data.frames import holds_dates, holds_numbers
from gpzoo._study.folds import Fold, steps_of
from gpzoo._study.metrics import Array
from gpzoo._study.naive import Timeline
from gpzoo._study.store import Record


@dataclass(frozen=True, eq=False)
class Data:
    """The rows of a data set, and their folds. The index counts the rows that were read, and folds hold positions.

    Attributes:
        about: What the manifest says of the data, such as its source, its units and any notes.
        time: Each row's time, if the rows have one.
        groups: Each row's group or series, if the split keeps those whole.
        train_rows: The rows to which each fold's training is limited, on a learning curve.
        season: The steps in a season, if the config gives them.
        series: Each fold's name, where each fold is one series of a long table.
        whole: The rows for the fit to all of them, if there can be one.
        choices: The `time`, `number` and `fill_missing` that the reader was given.
    """

    name: str
    x: pd.DataFrame
    y: pd.Series
    folds: list[Fold]
    about: Record
    time: pd.Series | None = None
    groups: pd.Series | None = None
    train_rows: int | None = None
    season: int | None = None
    series: list[str] | None = None
    whole: Fold | None = None
    choices: Record = field(default_factory=dict)

    def note(self, text: str) -> None:
        """Add a note for the report."""
        self.about["notes"] = [*self.about.get("notes", []), text]

    def with_rows(self, rows: Array) -> "Data":
        """Return the data at these positions, or under this mask, before it is split."""
        return replace(self, x=self.x.iloc[rows], y=self.y.iloc[rows])

    @property
    def fills(self) -> bool:
        """Whether missing inputs are to be filled from each fold's training rows."""
        return bool(self.choices.get("fill_missing"))

    @property
    def roles(self) -> Record:
        """The reader's `time` and `number` as arguments of `suggest`, for those columns that are inputs."""
        time, number = self.choices.get("time"), self.choices.get("number", [])
        return {"time": time if time in self.x else None, "number": [name for name in number if name in self.x]}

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
        if not (self.forecast and holds_numbers(self.y)):
            return None
        return Timeline.of(self.x, self.time, self.folds, self.season, self.groups if self.series else None)

    def layout(self) -> Record:
        """Return what the comparison and the figures need to know about the rows."""
        axis = self.time if self.time is not None else sole_input(self.x)
        line = self.timeline
        return {
            **({"series": self.series} if self.series else {}),
            "season": line and line.season,
            "scales": line and [line.forecast(self.y.to_numpy(float), f, True).scale.tolist() for f in self.folds],
            "y": self.y.tolist() if holds_numbers(self.y) else None,
            "axis": None if axis is None else axis_record(axis),
            "steps": None if self.time is None else steps_of(self.time).tolist(),
            "groups": None if self.groups is None else pd.factorize(self.groups)[0].tolist(),
            "tests": [fold.test.tolist() for fold in self.folds],
        }


def is_ordered(column: pd.Series) -> bool:
    """Return whether the column could be a time."""
    return holds_dates(column) or holds_numbers(column)


def sole_input(x: pd.DataFrame) -> pd.Series | None:
    """Return the only column, if there is only one and a curve can be drawn against it."""
    return x.iloc[:, 0] if x.shape[1] == 1 and is_ordered(x.iloc[:, 0]) else None


def axis_record(column: pd.Series) -> Record:
    """Return a column as JSON data for the figures. Dates are as their own zone's clock shows them."""
    values = column
    if holds_dates(column):
        values = np.datetime_as_string(column.dt.tz_localize(None).to_numpy("datetime64[us]"), unit="auto")
    return {"name": str(column.name), "dates": holds_dates(column), "values": values.tolist()}


def digest(*tables: pd.DataFrame | pd.Series) -> str:
    """Return a SHA-256 of the names and the values, at full precision."""
    text = "\n".join(table.to_csv(index=False, lineterminator="\n") for table in tables)
    return hashlib.sha256(text.encode()).hexdigest()


def quick_digest(*tables: pd.DataFrame | pd.Series) -> str:
    """Return a hash for each of many folds. Floats are hashed as they lie, because writing them out is slow."""
    parts = []
    for table in tables:
        for name, column in pd.DataFrame(table).items():
            is_float = column.dtype == np.float64
            found = hashlib.sha256(column.to_numpy("<f8").tobytes()).hexdigest() if is_float else digest(column)
            parts.append((str(name), found))
    return hashlib.sha256(repr(parts).encode()).hexdigest()
