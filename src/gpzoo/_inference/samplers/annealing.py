"""Sequential Monte Carlo (Del Moral, Doucet and Jasra 2006), for a density whose gradient costs next to nothing."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.proposal import Mixture, effective_size, log_sum, normalised

Differentiable: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""From points, as rows, to a log density and its gradient."""

_KEPT = 0.8
"""The share of the particles that stays effective from one temperature to the next."""
_MOST_TEMPERATURES = 40
_SURPLUS = 12
"""The first particles are picked from this many times as many draws, which together cost as much as one move."""
_LEAPS = 10
_LAST_MOVES = 3
_ACCEPTANCE = 0.7


class Annealed(NamedTuple):
    v: Floats
    """The particles. Those with a common ancestor lie side by side, so any likeness shows as autocorrelation."""
    log_density: Floats
    """At each particle, less the log of an estimate of the density's integral."""


def anneal(start: Mixture, target: Differentiable, count: int, rng: np.random.Generator) -> Annealed:
    """Carry draws from a mixture to the target, through the densities start^(1 − β) × target^β."""
    v, power, log_mass, step = start.draw(rng, _SURPLUS * count), 0.0, 0.0, 0.3
    root = np.linalg.cholesky(np.einsum("k,kij,klj->il", start.shares, start.roots, start.roots))

    def tempered(v: Floats) -> tuple[Floats, Floats]:
        (first, first_slope), (last, last_slope) = start.with_gradient(v), target(v)
        return first + power * (last - first), first_slope + power * (last_slope - first_slope)

    for left in range(_MOST_TEMPERATURES, 0, -1):
        ratios = np.nan_to_num(target(v)[0] - start.log_density(v), nan=-1e300, neginf=-1e300)
        rise = 1 - power
        while left > 1 and rise > 1e-6 and effective_size(rise * ratios) < max(_KEPT * count, 0.25 * len(v)):
            rise *= 0.8
        log_mass += float(log_sum(rise * ratios) - np.log(len(v)))
        v = v[np.searchsorted(normalised(rise * ratios).cumsum()[:-1], (np.arange(count) + rng.random()) / count)]
        if rise == 1 - power:
            break
        power += rise
        v, step = _moved(tempered, v, root, step, rng)
    for _ in range(_LAST_MOVES):
        v, step = _moved(target, v, root, step, rng)
    return Annealed(v, target(v)[0] - log_mass)


def _moved(
    density: Differentiable, v: Floats, root: Floats, step: float, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Every particle after one move of Hamiltonian Monte Carlo, and a step size for the next.

    Each particle's step is drawn afresh, so that some suit a narrow ridge and some a long tail.
    """
    sizes, momentum = step * np.exp(rng.uniform(-1, 1, (len(v), 1))), rng.standard_normal(v.shape)
    (value, gradient), moved = density(v), v
    before = value - (momentum**2).sum(1) / 2
    with np.errstate(all="ignore"):
        for _ in range(_LEAPS):
            momentum = momentum + sizes / 2 * (gradient @ root)
            moved = moved + sizes * (momentum @ root.T)
            value, gradient = density(moved)
            momentum += sizes / 2 * (gradient @ root)
        accepted = value - (momentum**2).sum(1) / 2 - before > -rng.exponential(size=len(v))
    return np.where(accepted[:, None], moved, v), step * np.exp(1.5 * (accepted.mean() - _ACCEPTANCE))
