"""The global search over a learned period.

The marginal likelihood has a narrow peak wherever the rows nearly repeat: at the true period, at its multiples, at its
harmonics and at its aliases. Between them it is flat. So descents start from the peaks of a periodogram, and from the
fractions and multiples of the best period so far, until neither gives anything better.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats, draw, support
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.optimise import SAME_VALUE, Optimiser, Optimum
from gpzoo._inference.periodogram import likely_periods
from gpzoo._inference.probes import own_slots
from gpzoo._inference.problem import TIGHT, Problem
from gpzoo._inference.setup import Setup
from gpzoo._runtime.compiling import compiled
from gpzoo._runtime.threads import in_threads

_RATIOS = (1 / 5, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 2, 2, 3)
_REACHES = (2, 4, 8)
"""Peaks are taken from each of these ranges of the prior, in standard deviations of the log period."""
_SAME_PEAK = 0.2
"""Periods that differ by less than this many cycles, over the span of the rows, lie on one peak."""
_WORTH_A_DESCENT = 8.0
"""In nats below the best optimum. A start is not at its own peak's top, and a sampler needs the lesser peaks too."""
_MOST_DESCENTS = 8
_MOST_ROUNDS = 4
_MOST_ALIASES = 8


class Period(NamedTuple):
    """One learned period, along one column."""

    entry: int
    """Its place in θ."""
    x: Floats
    centre: float
    spread: float
    """The mean and the standard deviation of its logarithm under the prior."""
    low: float
    high: float
    """The ends of the prior's support."""

    def ranges(self) -> list[tuple[float, float]]:
        ends = np.exp(self.centre + self.spread * np.outer(_REACHES, [-1, 1]))
        return [(low, high) for low, high in ends.clip(self.low, self.high)]

    def is_new(self, length: float, known: list[float]) -> bool:
        return bool((np.ptp(self.x) * np.abs(1 / length - 1 / np.array(known)) > _SAME_PEAK).all())

    def set(self, theta: Floats, length: float) -> Floats:
        return np.where(np.arange(theta.size) == self.entry, length, theta)

    def aliases(self, length: float) -> Floats:
        """This period and those that evenly spaced rows cannot tell from it, in order of the mass on their peaks."""
        gaps = np.diff(np.unique(self.x))
        steps = np.rint(gaps / gaps.min())
        if np.abs(gaps / gaps.min() - steps).max() > 1e-3:
            return np.array([length])
        rate = steps.sum() / gaps.sum()
        multiples = rate * (np.rint(np.exp(-self.centre) / rate) + np.arange(-_MOST_ALIASES, _MOST_ALIASES + 1))
        lengths = 1 / np.abs(multiples + 1 / length % rate).clip(1e-300)
        lengths = np.append(length, lengths[(lengths > self.low) & (lengths < self.high)])
        log_masses = np.log(lengths) - ((np.log(lengths) - self.centre) / self.spread) ** 2 / 2
        return np.asarray(lengths[np.argsort(-log_masses)[: (log_masses > log_masses.max() - _WORTH_A_DESCENT).sum()]])


def learned_periods(setup: Setup) -> Iterator[Period]:
    """Each free parameter that a kernel calls its `period`."""
    for part in setup.bound.kernel._walk():
        for name, slot in own_slots(part):
            if name != "period" or not part._positions or setup.learned[slot.index].is_derived:
                continue
            prior, given = setup.learned[slot.index].prior, vars(part)["period"]
            columns = [part._positions[given.index(slot)]] if isinstance(given, tuple) else part._positions
            logs = np.log(np.abs(draw(prior, np.random.default_rng(0), 1000))).reshape(1000, -1)
            about = np.broadcast_arrays(logs.mean(0), logs.std(0), *(support(prior) or (0, np.inf)))
            for place, x in enumerate(setup.encoder.matrix(columns).T):
                own = min(place, logs.shape[1] - 1)
                if np.ptp(x) > 0:
                    yield Period(setup.layout.blocks[slot.index].start + own, x, *(entry[own] for entry in about))


def search_periods(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """These optima, and the ends of further descents over each learned period in turn."""
    periods = list(learned_periods(optimiser.setup))
    best = optima[0]
    ends = list(optima)
    tried: list[list[float]] = [[] for _ in periods]
    for _ in range(_MOST_ROUNDS):
        before = best.value
        for period, own in zip(periods, tried, strict=True):
            ends += _descents(optimiser, period, periods, best, own)
            best = min(ends, key=lambda end: end.value)
        if best.value > before - SAME_VALUE:
            break
    if not optimiser.space.jacobian_weight:
        for period in periods:
            ends = [_unaliased(optimiser, period, end) for end in ends]
    return ends


def _unaliased(optimiser: Optimiser, period: Period, end: Optimum) -> Optimum:
    """Return the optimum at the heaviest alias of this one's period. An estimate would otherwise take any of them."""
    theta = optimiser.space.constrain(end.v)[0]
    length = period.aliases(theta[period.entry])[0]
    if not period.is_new(length, [theta[period.entry]]):
        return end
    return replace(_descend(optimiser, period, period.set(theta, length)), restarts=end.restarts)


def _descend(optimiser: Optimiser, period: Period, theta: Floats) -> Optimum:
    """The optimum below θ, by steps in the period that are short enough to stay on its peak."""
    length = theta[period.entry]
    v = optimiser.space.unconstrain(theta)
    beside = optimiser.space.unconstrain(period.set(theta, length / (1 + _SAME_PEAK * length / np.ptp(period.x))))
    step = np.fmin(abs(beside - v)[period.entry], 1)
    return optimiser.descend(v[None], np.diag(period.set(np.ones(v.size), step)))


def _descents(
    optimiser: Optimiser, period: Period, periods: list[Period], best: Optimum, tried: list[float]
) -> list[Optimum]:
    """The optima below the most promising candidates. `tried` gains the periods that they began and ended at."""
    setup, space = optimiser.setup, optimiser.space
    theta = space.constrain(best.v)[0]
    lengths: list[float] = []
    for length in _candidates(setup, period, theta, best.inference.sites):
        length = length if space.jacobian_weight else period.aliases(length)[0]
        if period.is_new(length, lengths + tried):
            lengths.append(length)

    def ranked(others: Floats) -> list[tuple[float, Floats]]:
        starts = [period.set(others, length) for length in lengths]
        points = in_threads(lambda one: optimiser.evaluate(space.unconstrain(one), setup.start), starts, setup.threads)
        return sorted(zip((point.value for point in points), starts, strict=True), key=lambda pair: pair[0])

    starts = [start for value, start in ranked(theta)[:_MOST_DESCENTS] if value < best.value + _WORTH_A_DESCENT]
    if not tried:  # At a wrong period the other parameters make the cycle vanish, so they also start afresh.
        is_period = np.isin(np.arange(theta.size), [other.entry for other in periods])
        afresh = np.asarray(np.where(is_period, theta, space.inside), float)
        starts += [start for _, start in ranked(afresh)[:2]]
    by_length = {start[period.entry]: start for start in starts}
    ends = in_threads(lambda start: _descend(optimiser, period, start), by_length.values(), setup.threads)
    tried += [*by_length, *(space.constrain(end.v)[0][period.entry] for end in ends)]
    return ends


def _candidates(setup: Setup, period: Period, theta: Floats, sites: Sites) -> list[float]:
    """The peaks of the data's periodogram and of the residuals', and the relatives of the period in θ."""
    found = [theta[period.entry] * ratio for ratio in _RATIOS] + period.aliases(theta[period.entry]).tolist()
    for values in (setup.start.mean, compiled(_residuals, setup.problem)(theta, sites)):
        columns = np.nan_to_num(setup.in_row_order(values)).reshape(setup.n, -1)
        found += likely_periods(period.x, columns, period.ranges(), 4 if setup.is_small else 2)
    low, high = period.ranges()[-1]
    return [length for length in found if low < length < high]


def _residuals(problem: Problem, theta: Array, start: Sites) -> Array:
    """What the fit leaves unexplained in each row: the slope of the log marginal likelihood in that row's mean."""

    def log_evidence(shift: Array) -> Array:
        method = problem.at(problem.layout.values(theta))
        method.mean = method.mean + shift
        return jnp.asarray(method.infer(start, jnp.asarray(TIGHT)).log_evidence)

    return jnp.asarray(jax.grad(log_evidence)(jnp.zeros_like(start.mean)))
