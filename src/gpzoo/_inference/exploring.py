"""The search for optima beyond those that the restarts reach, along the parameters that are known to have many."""

from collections.abc import Iterable

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.optimise import SAME_VALUE, Optimiser, Optimum
from gpzoo._inference.periods import search_periods
from gpzoo._inference.probes import fine_probes, swaps

_WORTH_A_SWAP = 8.0
"""In nats below the best optimum. Each term has yet to adapt to its new scale, and a sampler needs lesser modes too."""


def explore(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """These optima, with any others at other periods, at finer scales, or with two terms exchanged."""
    for search in (search_periods, _look_closer, _swap_terms):
        with optimiser.threading():
            ends = search(optimiser, optima)
        optima = optimiser.distinct(ends)
    return optima


def _starts(optimiser: Optimiser, thetas: Iterable[Floats]) -> list[Floats]:
    return [v for v in map(optimiser.space.unconstrain, thetas) if np.isfinite(v).all()]


def _look_closer(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """These optima, and a better one with a short lengthscale if a probe shows that there is one."""
    setup, best, bar = optimiser.setup, optima[0], optima[0].value - SAME_VALUE
    is_noise = np.array(setup.entry_names()) == "noise"

    def promise(v: Floats) -> float:
        """Its value once the noise has given up what it explains. The information on log noise is at most 2n."""
        probe = optimiser.evaluate(v, setup.start)
        return np.inf if probe.failures else probe.value - max(probe.gradient[is_noise].sum(), 0) ** 2 / 4 / setup.n

    promises = [(promise(v), v) for v in _starts(optimiser, fine_probes(setup, optimiser.space.constrain(best.v)[0]))]
    value, v = min(promises, key=lambda pair: pair[0], default=(np.inf, best.v))
    return [*optima, found] if value < bar and (found := optimiser.descend(v[None])).value < bar else optima


def _swap_terms(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """These optima, and those near the best in which two terms have changed places."""
    setup, space, best, further = optimiser.setup, optimiser.space, optima[0], []
    for v in _starts(optimiser, swaps(setup, space.constrain(best.v)[0])):
        start = optimiser.evaluate(v, setup.start)
        if not space.jacobian_weight and abs(start.value - best.value) < 1e-6:
            # The terms are interchangeable, so an estimate gives each the scale that is nearer its prior's median.
            best = optimiser.descend(v[None]) if v @ v < best.v @ best.v - 1e-6 else best
        elif start.value < best.value + _WORTH_A_SWAP:
            further.append(optimiser.descend(v[None]))
    return [best, *optima[1:], *further]
