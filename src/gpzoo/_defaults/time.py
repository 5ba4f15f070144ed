"""The terms for a time column: a trend, seasons that may drift, and a level that wanders.

No term is switched on or off beforehand. The priors of the amplitudes reach far towards zero, so one posterior weighs
each term against its absence. Every term is stationary, which lets the fast exact solvers serve.

The priors are set by three sizes: the span of the times, the spread of y, and the change of y over one step. A long
series can tell more time scales apart, and gets a term for each. With too few, the one that should carry the trend
into the future would be drawn away to fit the changes from step to step.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo import kernels as k
from gpzoo._core.parameters import Floats, Parameter, about
from gpzoo._core.wording import Option, quoted
from gpzoo._data.inputs import Encoder
from gpzoo._defaults.periods import Period
from gpzoo._defaults.terms import Term, names_for, roughly, rounded
from gpzoo._defaults.timeline import Timeline
from gpzoo.likelihoods import Likelihood

_LINE_SPANS = 10
"""A smooth function with a lengthscale of this many spans is nearly a straight line over the data, and beyond."""
_LONG = 300
"""The number of times from which a series is long."""
_MANY_STEPS = 100
"""A season of more steps, such as a year of days, has both a broad shape and fine detail."""
_FINE_STEPS = 14
_MANY_CYCLES = 15
"""With more cycles, a season's passing changes can be told from its lasting ones."""


class Sizes(NamedTuple):
    """What the priors are set by."""

    column: str
    span: float
    step: float
    spread: float
    change: float
    is_long: bool
    is_fine: bool
    """Whether it is long, and has many steps even in the shortest of several seasons, as hourly data do."""

    @property
    def middling(self) -> float:
        """A size for the parts of y between its trend and its noise."""
        return float(np.sqrt(self.spread * self.change))

    def matern(self, name: str, nu: float, amplitude: Parameter, lengthscale: Parameter) -> k.Kernel:
        return k.Matern(amplitude, lengthscale, nu, columns=[self.column], name=name)

    def periodic(self, name: str, period: Parameter, lengthscale: Parameter = None) -> k.Kernel:
        return k.Periodic(1.0, lengthscale, period, columns=[self.column], name=name)


def sizes_of(line: Timeline, y: Floats, likelihood: Likelihood) -> Sizes:
    """Measure the sizes that set the priors. y is on the scale where effects add."""
    # Classes say little about the size of their function, but a link gives it a natural scale.
    spread, change = (1.0, 1.0) if likelihood._outcome.labels else line.spread_and_change(y)
    if likelihood._outcome.counts:
        spread = max(spread, 0.5)  # Counts that are mostly zero vary little, however much their rate does.
    series = line.series
    is_long = len(series.y) >= _LONG
    is_fine = is_long and len(line.seasons) > 1 and line.seasons[-1].length > _FINE_STEPS * series.step
    return Sizes(line.name, series.span + series.step, series.step, spread, change, is_long, is_fine)


def time_terms(line: Timeline, sizes: Sizes) -> Iterator[Term]:
    """Yield the trend, the seasons, any other cycle and the wandering level."""
    unit = f", in {line.unit}s" if line.unit else ""
    undo = "" if line.unit else f" If it is an ordinary input, give {Option('number', [line.name])}."
    slopes = "The trend has a slope that persists and one that fades; either may be zero."
    yield Term(_trend(sizes), f"The time is {quoted(line.name)}{unit}. {slopes}{undo}")
    lengths = [f"{season.length / sizes.step:.4g}" for season in line.seasons]
    for season, steps, numbered in zip(line.seasons, lengths, names_for("season", lengths), strict=True):
        name = "season" if len(line.seasons) == 1 else season.word or numbered
        which = f"A {season.word} season" if season.word else f"A season of {steps} steps"
        reason = f"{which} may drift in shape, and shrinks to nothing if the data show none."
        yield Term(_season(sizes, season.length, name, is_shortest=season == line.seasons[-1]), reason)
    for cycle in line.cycles:
        reason = f"The data show a cycle with a period near {cycle.length:.4g}, whose shape may drift."
        yield Term(_cycle(sizes, cycle, "swing" if line.seasons else "season"), reason)
    none = "" if line.seasons or line.cycles else "No season is modelled. "
    yield Term(_short(sizes), f"{none}The level may wander from the trend, and return.")


def shock_terms(times: pd.Series, line: Timeline, shocks: Sequence[tuple[int, str]], size: float) -> Iterator[Term]:
    """Yield a spike or a step at each of these rows, of any size up to about `size`."""
    if not shocks:
        return
    encoder = Encoder(times.to_frame(), line.unit or "year")
    time, step = encoder.matrix(encoder.select([line.name], False, "The time"))[:, 0], line.series.step
    for number, (row, kind) in enumerate(shocks, 1):
        name, sharp = f"{kind}_{number}", {"width": rounded(step / 50), "columns": [line.name]}
        inside: k.Kernel = k.Constant(rounded(size), name=f"{name}_size")
        if kind == "outlier":
            end, rest = rounded(time[row] + step / 2, 12), k.Constant(0.0, name=f"{name}_after")
            inside = k.ChangePoint(inside, rest, location=end, name=f"{name}_end", **sharp)  # type: ignore[arg-type]
        start, before = rounded(time[row] - step / 2, 12), k.Constant(0.0, name=f"{name}_before")
        kernel = k.ChangePoint(before, inside, location=start, name=name, **sharp)  # type: ignore[arg-type]
        yield Term(kernel, f"{'An outlier at' if kind == 'outlier' else 'A shift of level from'} {times.iloc[row]}.")


def _trend(sizes: Sizes) -> k.Kernel:
    straight = sizes.matern("line", 2.5, rounded(_LINE_SPANS * sizes.spread), rounded(_LINE_SPANS * sizes.span))
    reach = rounded(0.3 * sizes.span) if sizes.is_long else roughly(0.3 * sizes.span, 0.8)
    return k.Sum([straight, sizes.matern("bend", 1.5, roughly(0.6 * sizes.middling), reach)], name="trend")


def _short(sizes: Sizes) -> k.Kernel:
    """In a fine series the seasons' drift already moves the level as a random walk does, so this level is smooth."""
    size = roughly(0.45 * sizes.middling)
    memory = roughly(min(0.3 * sizes.span, 3 * np.sqrt(sizes.span * sizes.step)), 1.2)
    if not sizes.is_long:
        return sizes.matern("short", 0.5, size, memory)
    level = sizes.matern("level", 1.5 if sizes.is_fine else 0.5, size, memory)
    return k.Sum([level, sizes.matern("ripple", 1.5, roughly(sizes.change), roughly(3 * sizes.step))], name="short")


def _season(sizes: Sizes, length: float, name: str, is_shortest: bool) -> k.Kernel:
    period, size, slow = rounded(length, 15), roughly(0.2 * sizes.middling, 1.5), rounded(16 * sizes.span)
    if sizes.is_long and length > _MANY_STEPS * sizes.step:
        drift = roughly(4 * sizes.span, 1.5) if sizes.is_fine else rounded(4 * sizes.span)
        broad = sizes.matern(f"{name}_broad", 0.5, size, drift) * sizes.periodic(f"{name}_cycle", period, 0.7)
        fine = sizes.matern(f"{name}_fine", 0.5, size, slow) * sizes.periodic(f"{name}_detail", period, 0.06)
        return k.Sum([broad, fine], name=name)
    shape = sizes.periodic(_shape_name(name), period, about(0.7, 0.75))
    if sizes.is_long and is_shortest and sizes.span > _MANY_CYCLES * length:
        lasting = sizes.matern(f"{name}_lasting", 0.5, size, slow)
        passing = sizes.matern(f"{name}_passing", 0.5, roughly(0.1 * sizes.middling, 1.5), roughly(3 * length))
        return k.Sum([lasting, passing], name=name) * shape
    return sizes.matern(name, 0.5, size, roughly(4 * sizes.span)) * shape


def _cycle(sizes: Sizes, cycle: Period, name: str) -> k.Kernel:
    memory = roughly(4 * sizes.span if cycle.keeps_phase else 3 * cycle.length)
    # A series fixes a frequency to within a fraction of one cycle over its span.
    doubt = np.clip(cycle.length / sizes.span / 4, 1e-4, 0.1) if cycle.keeps_phase else 0.1
    shape = sizes.periodic(_shape_name(name), about(rounded(cycle.length, 6), rounded(doubt, 1)))
    return sizes.matern(name, 1.5, roughly(sizes.spread / 2, 1.5), memory) * shape


def _shape_name(name: str) -> str:
    return "cycle" if name == "season" else f"{name}_cycle"
