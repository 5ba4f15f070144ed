"""The parts of the page. Each figure is one small panel, so that the page can set them in as many columns as fit."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from PIL import Image

from gpzoo._runtime.figures import BLUE, GREEN, GREY, INK, ORANGE, PINK, SKY, YELLOW, label_axis, positions, short
from gpzoo._study.metrics import LEVEL, Array
from gpzoo._study.results import DatasetResults, Entrant
from gpzoo._study.store import Record

MARKERS = "osD^vPX*<>hp"
WIDTH = 4.6


@dataclass(frozen=True)
class Picture:
    png: bytes
    description: str


@dataclass(frozen=True, eq=False)
class Block:
    """A caption over pictures or a table, which may open a part of the page with a heading."""

    caption: str
    pictures: Sequence[Picture] = ()
    table: pd.DataFrame | None = None
    heading: str = ""
    small: bool = False


def panel(height: float = 3.0, width: float = WIDTH) -> Axes:
    return Figure(figsize=(width, height)).add_subplot()


def panels(count: int, height: float, width: float = WIDTH, **options: Any) -> list[Axes]:
    """Return the axes of a new figure, one above another. The options are those of `Figure.subplots`."""
    return list(Figure(figsize=(width, height)).subplots(count, squeeze=False, **options)[:, 0])


def picture(axes: Axes, description: str) -> Picture:
    """Return the whole figure of these axes as a PNG with a palette, which is a third of the size."""
    raw, small = io.BytesIO(), io.BytesIO()
    axes.figure.figure.savefig(raw, format="png", dpi=180, pil_kwargs={"compress_level": 0})
    Image.open(raw).convert("RGB").quantize(256, method=Image.Quantize.MAXCOVERAGE).save(small, format="png")
    return Picture(small.getvalue(), description)


def colours(data: DatasetResults) -> dict[Entrant, str]:
    """Give point estimates warm colours and full Bayes cool ones, as far as the palette goes."""
    warm = [ORANGE, YELLOW, PINK]
    cool = [BLUE, GREEN, SKY]
    chosen = {}
    for entrant in data.entrants:
        left = (cool or warm) if entrant.is_full_bayes else (warm or cool)
        chosen[entrant] = left.pop(0) if left else INK
    return chosen


def with_unit(name: str, unit: str) -> str:
    return short(f"{name} ({unit})" if unit else name, 44)


def y_label(data: DatasetResults) -> str:
    return with_unit(data.about["y"], data.unit())


def column_of(axis: Record) -> pd.Series:
    """Return a column that the results hold for an axis."""
    return pd.Series(np.asarray(axis["values"], "datetime64[us]" if axis["dates"] else float))


def along(axes: Axes, axis: Record, unit: str) -> Array:
    """Label the horizontal axis for a stored column, and return where its values lie."""
    if "levels" in axis:
        axes.set_xlabel(short(axis["name"]))
        axes.tick_params(axis="x", labelrotation=90, labelsize=7)
        # Matplotlib would merge labels that shortening has made equal.
        places = np.arange(len(axis["levels"])).astype(str)
        axes.xaxis.update_units(places)
        axes.set_xticks(places, [short(level, 20) for level in axis["levels"]])
        return places
    column = column_of(axis)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))  # Labels such as 1952.5 would collide.
    label_axis(axes.xaxis, column, with_unit(axis["name"], "" if axis["dates"] else unit), minticks=3, maxticks=7)
    return positions(column)


def log_axis(axes: Axes, low: float, high: float) -> None:
    """Make the horizontal axis logarithmic, with few enough ticks for a small panel that spans this range."""
    decades = np.log10(high / low)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1,) if decades > 2 else (1, 3) if decades > 1.3 else (1, 2, 5), numticks=5)
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def for_gains(axes: Axes, **labels: str) -> None:
    """Ready a panel for the gains of one method over another, with a line where they are level."""
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(**labels)


def for_coverage(axes: Axes) -> None:
    """Ready a panel for the percentage of rows within their intervals, with a line where it should be."""
    axes.axhline(100 * LEVEL, color=GREY, linewidth=0.8)
    axes.set(title="Coverage of the 95% intervals", ylabel="Rows within (%)")
