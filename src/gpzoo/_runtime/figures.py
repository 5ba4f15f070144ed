"""What the figures of plots, forecasts and reports share. Nothing here needs JAX."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import ArrayLike, NDArray

from gpzoo._core.wording import listing

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
"""Okabe and Ito's colours, which readers with any common colour blindness can tell apart."""
BLUE, ORANGE, GREEN, PINK, YELLOW, SKY = COLORS[:6]
INK = "#222222"
GREY = "#8a8a8a"

Look = dict[str, Any]
"""Matplotlib's keyword arguments for the look of what it draws."""

_SETTINGS: Look = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.3,
    "figure.constrained_layout.use": True,
    # A dollar sign in a user's name is a dollar sign.
    "text.parse_math": False,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw in gpzoo's own style, whatever the user's settings of Matplotlib."""
    with matplotlib.style.context(_SETTINGS, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def short(text: str, most: int = 64) -> str:
    """Return the text on one line of at most so many characters."""
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"


def positions(column: pd.Series) -> NDArray[np.generic]:
    """Return where a column's values lie along an axis. Dates keep their local clock, and durations are in hours."""
    if column.dtype.kind == "M":
        column = column.dt.tz_localize(None)
    elif column.dtype.kind == "m":
        column = column.dt.total_seconds() / 3600
    return np.asarray(column)


def label_axis(axis: Axis, column: pd.Series, name: str, **ticks: int) -> None:
    """Name the axis that holds a column's `positions`. Dates are written concisely, with `AutoDateLocator`'s ticks."""
    axis.set_label_text(f"{name} (hours)" if column.dtype.kind == "m" else name)
    if column.dtype.kind == "M":
        axis.set_major_locator(AutoDateLocator(None, **ticks))
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))


def line(axes: Axes, x: NDArray[np.generic], y: ArrayLike, **look: Any) -> None:
    """Draw a line, with a dot at each point if x holds labels or a lone value."""
    axes.plot(x, y, marker="o" if x.dtype.kind == "U" or len(x) == 1 else "", markersize=4, **look)


def band(
    axes: Axes, x: NDArray[np.generic], ends: Iterable[ArrayLike], color: str, alpha: float, label: str = ""
) -> None:
    """Shade between the lower and the upper ends, or draw bars if x holds labels or a lone value."""
    width = 8 if x.dtype.kind == "U" else 4 if len(x) == 1 else 0
    draw = axes.vlines if width else axes.fill_between
    lower, upper = ends
    draw(x, lower, upper, linewidth=width, color=color, alpha=alpha, label=label)


class Field(NamedTuple):
    """A prediction on a grid, as two maps. The first column runs along the last axis of `mean` and `sd`."""

    columns: tuple[str, str]
    grid: tuple[NDArray[np.float64], NDArray[np.float64]]
    mean: NDArray[np.float64]
    sd: NDArray[np.float64]
    titles: tuple[str, str]
    colours: tuple[Look, Look]
    """For each map, the arguments of `pcolormesh` that set its colours."""
    aspect: float | None
    """The length on the page of a unit of the second column, over that of the first, if the two can be compared."""
    wraps: bool
    """Whether the first column is a longitude that goes on past 180, because the rows lie across the date line."""
    rows: NDArray[np.float64]
    """Where the training rows are, unless they are so many that they would hide the map."""
    held: dict[str, str]
    """The value of each other input."""

    @property
    def held_values(self) -> str:
        return listing([f"{name} = {value}" for name, value in self.held.items()])

    def draw(self, mean_axes: Axes, sd_axes: Axes) -> None:
        """Draw both maps without their words, and mark the rows on the second."""
        for axes, grid, colours in zip((mean_axes, sd_axes), (self.mean, self.sd), self.colours, strict=True):
            values = np.array(grid, float)
            mesh = axes.pcolormesh(*self.grid, values, rasterized=True, **colours)
            is_clipped = np.ptp(values) > 1.01 * np.ptp(mesh.get_clim())
            axes.figure.colorbar(mesh, ax=axes, extend="both" if is_clipped else "neither")
            axes.set_aspect(self.aspect or "auto")
            axes.locator_params(nbins=5)
            if self.wraps:
                axes.xaxis.set_major_formatter(lambda east, _: f"{east - 360 if east > 180 else east:g}")
        sd_axes.plot(*np.reshape(self.rows, (-1, 2)).T, ".", color="white", markersize=2, scalex=False, scaley=False)
