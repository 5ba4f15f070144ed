"""The horizontal axis of a plot: which column runs along it, and the rows at which curves are evaluated."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from numpy.typing import NDArray

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Inputs
from gpzoo._core.wording import Option, listing
from gpzoo._data.frames import holds_text
from gpzoo._data.inputs import label
from gpzoo._fit.result import Fit
from gpzoo._runtime.figures import BLUE, ORANGE, label_axis, line, positions


def axes(ax: Axes | None) -> Axes:
    """Return the caller's axes, or else those of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It picks a backend, which a caller with axes of their own may not want.

    return pyplot.subplots(layout="constrained")[1]


def plain(text: object) -> str:
    """Return a user's name for something, escaped so that Matplotlib does not typeset it as mathematics."""
    return str(text).replace("$", r"\$")


@dataclass(frozen=True)
class Sweep:
    """Rows in order along one column. Levels and strings are `discrete`, and keep the order in which they came."""

    rows: pd.DataFrame
    column: str
    discrete: bool

    @classmethod
    def through(cls, rows: pd.DataFrame, column: str, discrete: bool = False) -> "Sweep":
        discrete = discrete or holds_text(rows[column])
        return cls(rows if discrete else rows.sort_values(column, kind="stable"), column, discrete)

    @cached_property
    def x(self) -> NDArray[np.generic]:
        """Where the sweep's own rows lie along the axis."""
        return self.positions(self.rows)

    def positions(self, rows: pd.DataFrame) -> NDArray[np.generic]:
        values = rows[self.column]
        return np.array([plain(label(value)) for value in values]) if self.discrete else positions(values)

    def label(self, axis: Axis) -> None:
        values = self.rows[self.column]
        label_axis(axis, values.astype(object) if self.discrete else values, plain(self.column))

    def labelled(self, ax: Axes, name: str) -> Axes:
        """Return the axes, with the column named along the bottom and `name` up the side."""
        self.label(ax.xaxis)
        ax.set_ylabel(plain(name))
        return ax

    def mark(self, ax: Axes, rows: pd.DataFrame, y: Floats, name: str = "data") -> None:
        """Mark training rows, with smaller dots the more of them there are."""
        size = np.clip(30 / np.sqrt(len(y)), 1.2, 4)
        ax.plot(self.positions(rows), y, "o", color="black", markersize=size, zorder=3, label=name)

    def curve(self, ax: Axes, values: Floats, name: str, draws: Iterable[Floats] = ()) -> None:
        """Draw a plot's main curve, above any joint draws of it."""
        line(ax, self.x, values, color=BLUE, label=name, zorder=2.5)
        for index, draw in enumerate(draws):
            line(ax, self.x, draw, color=ORANGE, linewidth=0.7, label="_draws" if index else "draws")


def choose_column(rows: pd.DataFrame, names: list[str], column: str | int | None) -> str:
    """Return the column asked for, or else the only one of `names` that varies."""
    if isinstance(column, int) and -rows.shape[1] <= column < rows.shape[1]:
        return str(rows.columns[column])
    if column is not None:
        if column not in rows.columns:
            raise unknown("column", column, rows.columns)
        return str(column)
    varying = [name for name in names if rows[name].nunique() > 1] or names[:1]
    if len(varying) != 1:
        raise InputError(
            f"A curve runs along one column, and x has {listing(varying)}. Choose one with {Option('column')}."
        )
    return varying[0]


def inputs_of(fit: Fit) -> list[str]:
    """Return the columns that the function depends on."""
    return list(dict.fromkeys(feature.name for feature in fit._setup.encoder.features)) or list(fit.x)


def read_as(fit: Fit, *, levels: bool) -> list[str]:
    """Return the columns that some part of the model reads as levels, or else those that it reads as numbers."""
    return [feature.name for feature in fit._setup.encoder.features if feature.coded == levels]


def typical_row(fit: Fit) -> dict[str, object]:
    """Return the value at which each column is held while another varies."""
    row = {}
    levels = read_as(fit, levels=True)
    for name, values in fit.x.items():
        if values.isna().all():
            row[name] = values.iloc[0]
        elif name in levels or holds_text(values):
            row[name] = values.mode().iloc[0]
        else:  # A median that is one of the values keeps a number of trials whole.
            row[name] = values.quantile(0.5, interpolation="lower")
    return row


def sweep(fit: Fit, x: Inputs, column: str | int | None, most: int = 1200) -> Sweep:
    """Return a sweep through the rows x, or else through a grid of about `most` points across the training rows."""
    rows = fit.x if x is None else fit._setup.encoder.align(x)
    name = choose_column(rows, inputs_of(fit), column)
    is_levels = name in read_as(fit, levels=True) and name not in read_as(fit, levels=False)
    if x is None:
        values = rows[name].dropna().drop_duplicates()
        if not is_levels and not holds_text(values):
            steps = np.linspace(0, 1, min(most, max(300, 2 * len(values))))
            grid = pd.Series(values.min() + (values.max() - values.min()) * steps)
            # With few rows the band pinches at each, which a grid that missed them would not show.
            values = pd.concat([values, grid]).drop_duplicates() if len(values) <= 100 else grid
        rows = pd.DataFrame({**typical_row(fit), name: values.array})
    return Sweep.through(rows, name, is_levels)
