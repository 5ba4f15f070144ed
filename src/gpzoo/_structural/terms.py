"""The terms of the default model of a forecast, and their priors.

No term is switched on or off beforehand. The priors of the amplitudes reach far towards zero, so one posterior weighs
each term against its absence. They are set by the series' span, its spread, and its change over one step. Their
multiples were chosen to forecast the last steps of the training parts of the sets in benchmarks/cases/panels.py.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from gpzoo._core.parameters import Floats
from gpzoo._defaults.terms import names_for
from gpzoo._defaults.timeline import Timeline
from gpzoo._structural.model import LONG, Prior, SeriesModel, Term
from gpzoo._structural.scale import Scale

_MOST_HARMONICS, _MOST_WITH_SHORTER = 30, 48
_MOST_FOR_A_CYCLE, _MOST_PASSING = 6, 12
_FINE_STEPS = 14
_JUMP, _PEAK = 4, 4
"""In multiples of the usual change."""
_MOST_PEAKS = 12
_MANY_CYCLES = 15
"""With more cycles, a season's passing changes can be told from its lasting ones."""


class Effects(NamedTuple):
    """Known columns whose effects share a prior, at the rows and then at the steps ahead.

    Attributes:
        name: The term's name.
        component: The part of the forecast that it belongs to.
        columns: Marks, or a number in units of its own spread.
        are_few: Whether they are too few to tell the size of their prior, which is then broad.
    """

    name: str
    component: str
    columns: Floats
    are_few: bool = False


class _Sizes(NamedTuple):
    span: float
    spread: float
    change: float
    spike: float
    """The greatest change that was undone at the next step."""
    jump: float
    """The greatest that was not."""

    @property
    def middling(self) -> float:
        """A size for the parts of y between its trend and its noise."""
        return float(np.sqrt(self.spread * self.change))


def without_effects(w: Floats, effects: Sequence[Effects]) -> Floats:
    """Return values less the effects that their changes from row to row show, which would blur their own course."""
    if not effects:
        return w
    columns = np.hstack([group.columns[: len(w)] for group in effects])
    changes = np.diff(columns, axis=0)
    return np.asarray(
        w - columns @ np.linalg.solve(changes.T @ changes + 0.1 * np.eye(len(changes.T)), changes.T @ np.diff(w))
    )


def series_model(
    y: Floats, own: Floats, scale: Scale, line: Timeline, time: Floats, effects: Sequence[Effects]
) -> SeriesModel:
    """Return the model of y, given y on the working scale without its effects, and its times and then those ahead."""
    steps, w = line.in_steps(time), scale.forward(y, 0.5)
    periods = [in_steps(season.length, line.step) for season in line.seasons]
    sizes = _sizes(
        own,
        (y <= scale.lower) & (scale.zeros(y) > 0),
        scale,
        periods,
        steps[len(y) - 1] - steps[0] + 1,
    )
    terms = [*_trend(steps, sizes, 3 * max(np.quantile(np.abs(w), 0.9), sizes.spread), len(y) >= LONG)]
    numbered = names_for("season", [f"{period:.4g}" for period in periods])
    names = [season.word or name for season, name in zip(line.seasons, numbered, strict=True)]
    seasons = dict(zip(["season"] if len(names) == 1 else names, periods, strict=True))
    for name, period in seasons.items():
        terms += _season(name, period, periods, steps, sizes)
    terms += _peaks(seasons, steps, own, sizes)
    for cycle in line.cycles:
        name, period = "swing" if periods else "season", cycle.length / line.step
        memory = Prior(4 * sizes.span if cycle.keeps_phase else 3 * period, 1.2)
        size = Prior(sizes.spread / 2, 1.5)
        terms.append(wave(name, name, steps, period, harmonics_of(period, _MOST_FOR_A_CYCLE), size, memory))
    terms += _short(steps, sizes, len(y) >= LONG)
    for group in effects:
        size = Prior(np.ptp(w) / 2) if group.are_few else Prior(0.3 * w.std(), 1.5)
        terms.append(Term(group.name, group.component, group.columns, size))
    others = _others(y, scale, sizes)
    # From elsewhere, a search may settle on two shifts in place of one outlier.
    hints = {"outlier.amplitude": max(sizes.spike, others["outlier.amplitude"].median)}
    return SeriesModel(y, steps, scale, tuple(terms), others, hints)


def _others(y: Floats, scale: Scale, sizes: _Sizes) -> dict[str, Prior]:
    """The priors of the noise, the shocks and the scale.

    A long series has no more lasting changes of level than a short one, so it has fewer for each row. The more of a
    series is zero, the more its other values stand out by nature, and the less they are shocks or call for logs.
    """
    rarity, zeros = min(1.0, 100 / sizes.span), scale.zeros(y)
    return {
        "noise": Prior(0.55 * sizes.change, 0.7 if len(y) < LONG else 1.0),
        "walk": Prior(0.12 * sizes.change * rarity**0.5, 0.85),
        "drift": Prior(0.6 * sizes.spread / sizes.span, 1.0),
        "adaptation": Prior(0.085 * (1 - zeros), 1.1),
        "outlier.amplitude": Prior(max((5.5 - 4 * zeros) * sizes.change, sizes.spike / 10), 1.0 - zeros / 2),
        "shift.amplitude": Prior(max((3.5 - 2 * zeros) * sizes.change, sizes.jump / 10), 1.0 - zeros / 2),
        "outlier.rate": Prior(0.045 * (1 - zeros), 1.2),
        "shift.rate": Prior(0.002 * rarity * (1 - zeros), 1.3),
        "power": Prior(1.0) if scale.origin is None else Prior(1.8 * 10**zeros, 2.0 - zeros),
        "zero.rate": Prior(zeros, 1.5 * (zeros > 0)),
        # Zeros may be low values of the process or say nothing of it, so they leave its size in doubt.
        "size": Prior(0.35**zeros, 0.8 * zeros**0.5),
    }


def in_steps(length: float, step: float) -> float:
    """Return a season's length in steps. Months are not quite even, but a year of them is 12."""
    period = length / step
    return float(round(period) if abs(period - round(period)) < 0.03 else period)


def _sizes(w: Floats, is_zero: NDArray[np.bool_], scale: Scale, periods: Sequence[float], span: float) -> _Sizes:
    """Measure the sizes on the working scale, in ways that a few shocks hardly move."""

    def size(changes: Floats) -> float:
        away = np.abs(changes - np.median(changes))
        return float(np.sqrt(np.mean(np.minimum(away, 1.5 * np.sort(away)[int(0.9 * (len(away) - 1))]) ** 2)))

    changes = np.diff(w)
    lags = [round(period) for period in periods if period + 6 < len(w)]
    change = min([size(changes), *(size(changes[lag:] - changes[:-lag]) / np.sqrt(2) for lag in lags)])
    if is_zero.any():  # Values that are mostly zero change little, however much the process below them does.
        change = max(change, is_zero.mean() * (w[~is_zero].mean() - w[is_zero].mean()))
    # A jump that dwarfs the others is a shock, and no part of the spread.
    steady = np.cumsum(np.where(np.abs(changes - np.median(changes)) > _JUMP * size(changes), 0.0, changes))
    spread = min(np.clip(w, *np.quantile(w, [0.03, 0.97])).std(), np.inf if is_zero.any() else steady.std())
    change = max(change, 1e-3 * (spread or w.std()), 1e-9 * abs(scale.typical), 0.3 * scale.resolution)
    despiked = ndimage.median_filter(w, 3, mode="mirror")
    spike, jump = np.abs(w - despiked).max(), np.abs(np.diff(despiked)).max()
    return _Sizes(span, max(spread, 0.7 * change), change, spike, jump)


def _trend(steps: Floats, sizes: _Sizes, level: float, is_long: bool) -> Iterator[Term]:
    """A level, a slope that persists and one that fades. In a long history, the slope has less often been news."""
    ones, years = np.ones((len(steps), 1)), np.clip(sizes.span / 45, 0.3, 3)
    yield Term("level", "trend", ones, Prior(level))
    yield Term("line", "trend", steps[:, None] - steps[0] - sizes.span / 2, Prior(1.1 * sizes.spread / sizes.span))
    size, reach = Prior(0.36 * sizes.middling / years**0.75, 0.85), Prior(2.2 * np.sqrt(sizes.span), 0.85)
    yield Term("bend", "trend", ones, size, Prior(0.15 * sizes.span, 0.85) if is_long else reach, is_smooth=True)


def _short(steps: Floats, sizes: _Sizes, is_long: bool) -> Iterator[Term]:
    """Departures that return. A long series can tell a quick, smooth kind from the rest."""
    ones, memory = np.ones((len(steps), 1)), min(0.3 * sizes.span, 3 * np.sqrt(sizes.span))
    yield Term("short", "short", ones, Prior(0.35 * sizes.middling, 0.9), Prior(memory, 1.2))
    if is_long:
        yield Term("ripple", "short", ones, Prior(sizes.change, 1.0), Prior(3.0, 1.0), is_smooth=True)


def _season(name: str, period: float, periods: Sequence[float], steps: Floats, sizes: _Sizes) -> Iterator[Term]:
    """A shape that drifts slowly, and in a long series departures from it that pass within a few cycles."""
    shorter = [other for other in periods if other < period]
    # A week of hours must have the detail to give each day a shape of its own.
    is_fine = any(other > _FINE_STEPS and period % other == 0 for other in shorter)
    harmonics = harmonics_of(period, _MOST_WITH_SHORTER if is_fine else _MOST_HARMONICS)
    for other in shorter:
        harmonics = harmonics[(harmonics * other % period != 0) | (harmonics * other > _MOST_HARMONICS * period)]
    if sizes.span < LONG:
        yield wave(name, name, steps, period, harmonics, Prior(0.34 * sizes.middling, 1.3), Prior(6 * sizes.span, 1.0))
        return
    yield wave(name, name, steps, period, harmonics, Prior(0.6 * sizes.middling, 1.5), Prior(15 * sizes.span, 1.3))
    if is_fine or (not shorter and sizes.span > _MANY_CYCLES * period):
        few = harmonics[: _MOST_FOR_A_CYCLE if shorter else _MOST_PASSING]
        yield wave(
            f"{name}_passing", name, steps, period, few, Prior(0.2 * sizes.middling, 1.5), Prior(3 * period, 1.0)
        )


def _peaks(seasons: dict[str, float], steps: Floats, w: Floats, sizes: _Sizes) -> Iterator[Term]:
    """An effect for each place in a season that towers over its neighbours in most cycles, as December's sales may.

    Waves would need every harmonic for it, and would lose to taking each such row for an outlier.
    """
    away = w - ndimage.median_filter(w, 5, mode="mirror")
    usual = min(sizes.change, 1.5 * np.median(np.abs(np.diff(w))) or np.inf)
    for name, period in reversed(seasons.items()):
        places = np.floor(steps % period)
        each = pd.Series(away).groupby(places[: len(w)])
        # The middle value that is nearer to zero, so that one of two does not count.
        low, high = (each.quantile(0.5, interpolation=side) for side in ("lower", "higher"))
        heights = (low.clip(lower=0) + high.clip(upper=0))[each.size() > 1]
        heights = heights[heights.abs().nlargest(min(int(period / 5), _MOST_PEAKS)).index]
        heights = heights[heights.abs() > _PEAK * max(usual, np.quantile(np.abs(away), 0.7))]
        if len(heights):
            marks = np.equal.outer(places, heights.index.to_numpy()).astype(float)
            away = away - marks[: len(w)] @ heights.to_numpy()
            yield Term(f"{name}_peaks", name, marks, Prior(heights.abs().max(), 0.7), Prior(15 * sizes.span, 1.5))


def harmonics_of(period: float, most: int = _MOST_HARMONICS) -> Floats:
    """Return the harmonics of a period that its steps can show."""
    return np.arange(1.0, max(1, min(period // 2, most)) + 1)


def waves(steps: Floats, period: float, harmonics: Floats) -> tuple[Floats, Floats]:
    """Return the harmonics' cosines and sines as columns, and the harmonic of each. A wave of two steps has no sine."""
    angles, has_sine = 2 * np.pi * np.outer(steps % period, harmonics) / period, 2 * harmonics != period
    columns = np.c_[np.cos(angles) * np.where(has_sine, 1, np.sqrt(0.5)), np.sin(angles[:, has_sine])]
    return columns, np.r_[harmonics, harmonics[has_sine]]


def wave(
    name: str, component: str, steps: Floats, period: float, harmonics: Floats, size: Prior, memory: Prior
) -> Term:
    """Return a repeating shape, whose harmonics drift."""
    columns, each = waves(steps, period, harmonics)
    return Term(name, component, columns, size, memory, period=period, harmonics=each, falloff=Prior(1.3, 0.7))
