"""The look of the figures. Each is one small panel, so that the page can set them in as many columns as fit."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from PIL import Image

from gpzoo._workflow.metrics import Array
from gpzoo._workflow.study.results import DatasetResults, Entrant

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
ORANGE, BLUE = "#D55E00", "#0072B2"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK, GREY = "#222222", "#8a8a8a"
MARKERS = "osD^vPX"
WIDTH = 4.6

_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.3,
    "figure.constrained_layout.use": True,
    # A dollar sign in a user's name is a dollar sign.
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Picture:
    png: bytes
    description: str

    @property
    def uri(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@contextmanager
def house_style() -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        mpl.rcdefaults()
        mpl.rcParams.update(_SETTINGS)
        yield


def panel(height: float = 3.0, width: float = WIDTH) -> Axes:
    return Figure(figsize=(width, height)).add_subplot()


def picture(drawn: Any, description: str) -> Picture:
    """The figure of these axes, or this figure, as a PNG with a palette, which is a third of the size."""
    raw, small = io.BytesIO(), io.BytesIO()
    drawn.figure.savefig(raw, format="png", dpi=180, pil_kwargs={"compress_level": 0})
    Image.open(raw).convert("RGB").quantize(256, method=Image.Quantize.MAXCOVERAGE).save(small, format="png")
    return Picture(small.getvalue(), description)


def colours(data: DatasetResults) -> dict[Entrant, str]:
    """Warm for a point estimate and cool for full Bayes, as far as the palette goes."""
    warm, cool = [ORANGE, PALETTE[4], PALETTE[3]], [BLUE, PALETTE[2], PALETTE[5]]
    chosen = {}
    for entrant in data.entrants:
        left = (cool or warm) if entrant.hyper == "bayes" else (warm or cool)
        chosen[entrant] = left.pop(0) if left else INK
    return chosen


def short(text: str, most: int = 64) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"


def with_unit(name: str, unit: str) -> str:
    return short(f"{name} ({unit})" if unit else name, 44)


def along(axes: Axes, axis: dict[str, Any], unit: str) -> Array:
    """Label the horizontal axis for a saved column, and return its values."""
    axes.set_xlabel(with_unit(axis["name"], "" if axis["dates"] else unit))
    if not axis["dates"]:
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))  # Labels such as 1952.5 would collide.
        return np.asarray(axis["values"], dtype=float)
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return np.asarray(axis["values"], dtype="datetime64[us]")


def log_axis(axes: Axes, low: float, high: float) -> None:
    axes.set_xscale("log")
    decades = np.log10(high / low)
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1,) if decades > 2 else (1, 3) if decades > 1.3 else (1, 2, 5), numticks=5)
    )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
