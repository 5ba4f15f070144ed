"""Whether a sampler has missed a mode, which R-hat cannot see, and how its draws are shared among the modes.

The posterior is weighed a second time, by importance sampling from a proposal that reaches beyond the chains. That has
parts fitted to the draws, a part at each known mode, parts that run right across the prior along each parameter, and a
stand-in for the prior. The mass that this route finds in each region is then set against the share of the draws there.
"""

from typing import NamedTuple

import numpy as np

from gpzoo._core.checks import Check, at_most
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Indices
from gpzoo._core.wording import Option
from gpzoo._inference.optimise import Optimiser, Optimum, laplace_mixture
from gpzoo._inference.periods import learned_periods
from gpzoo._inference.samplers.proposal import Mixture, around, blend, normalised
from gpzoo._inference.target import Target

MISSED = "posterior mass that the draws missed"
_MOST_MISSED = 0.05
_SURPRISE = 5.0
"""A point may lie on a mode of its own if it is this many nats higher than heavy tails around the known ones allow."""
_MOST_DESCENTS = 6
_SECONDS = 0.3
"""The work, as reckoned from sizes, that decides the number of points within its bounds."""


class Modes(NamedTuple):
    optima: list[Optimum]
    """All the modes that are now known, the highest first."""
    shares: Floats
    """The share of the draws that lie nearest to each."""
    check: Check


def weigh_modes(optimiser: Optimiser, optima: list[Optimum], target: Target, draws: Floats, seed: list[int]) -> Modes:
    """Look for modes beyond these optima, and compare every mode's mass with its share of the draws."""
    rng = np.random.default_rng(seed)
    periods = [period.entry for period in learned_periods(target.setup)]
    count = int(np.clip(_SECONDS / target.cost.value_seconds, 200, 800)) * (3 if periods else 1)
    wide = _across_the_prior(target, periods, rng)
    points = np.vstack([wide.draw(rng, count), rng.permutation(draws)[: count // 8]])
    heights = target.values(points).log_posterior
    optima = _with_further_modes(optimiser, optima, points, heights)

    modes = laplace_mixture(optima)
    near = blend([(1, modes.levelled()), (1, around(draws, modes, rng))])
    more = near.draw(rng, count // 2)
    points = np.vstack([points[:count], more])
    log_weights = np.append(heights[:count], target.values(more).log_posterior)
    log_weights -= blend([(count, wide), (len(more), near)]).log_density(points)

    # There is a region around each mode, and one more for everywhere else.
    regions = blend([(0.9, modes), (0.1, wide)])
    of_points, of_draws = (np.minimum(regions.likeliest(v), len(optima)) for v in (points, draws))
    visits = np.bincount(of_draws, minlength=len(optima) + 1) / len(draws)
    missed = np.maximum(_least_masses(log_weights, of_points, len(visits)) - 1.25 * visits, 0).sum()
    advice = (
        "A second estimate of the posterior puts that much more mass around some modes than the draws do; see "
        f"fit.optima. Narrow the priors to the mode that you mean, or try {Option('sampler', 'population')}."
    )
    shares = np.bincount(modes.likeliest(draws), minlength=len(optima)) / len(draws)
    return Modes(optima, shares, at_most(MISSED, missed, _MOST_MISSED, advice))


def _across_the_prior(target: Target, periods: list[int], rng: np.random.Generator) -> Mixture:
    """A stand-in for the prior, and for each parameter the heaviest mode with that one left to its prior."""
    low, middle, high = np.quantile(target.prior_draws(rng, 200), [0.16, 0.5, 0.84], axis=0)
    spread = np.maximum((high - low) / 2, 1e-9)
    size = len(middle)
    parts = [(size / 2, Mixture.at(middle, np.diag(spread)))]
    for entry, is_free in enumerate(np.eye(size, dtype=bool)):
        held = np.where(is_free[:, None], 0.0, target.modes.roots[0])
        root = np.linalg.cholesky(held @ held.T + np.diag(np.where(is_free, spread, 0.0) ** 2))
        centre = np.where(is_free, middle, target.modes.centres[0])
        parts.append((3 * size if entry in periods else 1, Mixture.at(centre, root)))
    return blend(parts)


def _with_further_modes(optimiser: Optimiser, optima: list[Optimum], points: Floats, heights: Floats) -> list[Optimum]:
    """The optima, with those above the points that they explain least, for as long as such points lead to new ones."""
    for _ in range(_MOST_DESCENTS):
        modes = laplace_mixture(optima)
        surprises = heights - modes.log_density(points) + optima[0].value + modes.log_density(optima[0].v[None])
        if not surprises.max() > _SURPRISE:
            break
        with optimiser.threading():
            end = optimiser.descend(points[[surprises.argmax()]], modes.roots[0])
        known = len(optima)
        optima = optimiser.distinct([*optima, end])
        if len(optima) == known:
            break
    return optima


def _least_masses(log_weights: Floats, places: Indices, regions: int) -> Floats:
    """For each region, a share of the posterior that it is unlikely to hold less than, given the Monte Carlo error."""
    weights = normalised(log_weights)
    totals, squares = (np.bincount(places, weights**power, regions) for power in (1, 2))
    own = np.maximum(totals - 2 * np.sqrt(squares), 0)
    return np.asarray(own / (own + 1 - totals + 2 * np.sqrt(squares.sum() - squares) + 1e-12))
