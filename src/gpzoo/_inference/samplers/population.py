"""Learning a proposal from the posterior's values alone, by tempered population Monte Carlo.

This suits cheap values: a short series, or a small table. Each round draws a population from the present proposal, and
weighs every point seen so far against the mixture of all the proposals so far (Cornuet, Marin, Mira and Robert 2012).
The weights aim at reference^(1 − β) × posterior^β, with β as near 1 as leaves enough effective points, and the next
proposal is fitted to them. From the prior as the reference, the population closes in on all the modes together, so
each keeps its share.

Nothing here needs to be exact: a poor proposal makes the chains that use it slow, and their checks then fail.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.base import Cost, Density, Request
from gpzoo._inference.samplers.independence import Independence, Proposal, tries_for
from gpzoo._inference.samplers.proposal import Mixture, around, blend, effective_size, fit_mixture, log_sum

Evaluate: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]
"""From points, as rows, to the log densities of the reference and of the unnormalised posterior."""

_MOST_ROUNDS = 40
_MOST_FINAL_ROUNDS = 5
_GOOD_ENOUGH = 0.55
"""The effective share of a population at which its proposal is left as it is."""
_FLATTER = 0.5
"""The power of the density that the proposal's outer parts are fitted to, so that they reach into its tails."""
_MOST_PATCHES = 8
_PATCH_SHARE = 0.025
_UNCOVERED = 6.0
"""A point where the posterior exceeds the proposal by this factor gets a part of its own."""
_MOST_TRIES = 64


class Population(Independence):
    name = "population"
    description = "weighs thousands of independent proposals, which suits cheap evaluations"
    most_parameters = 22
    scoring_draws = 1250

    def seconds(self, cost: Cost) -> float:
        # On the zoo's models a proposal's efficiency falls by about an eighth with each parameter.
        values = 700 * cost.parameters + 13_000 * (1.14 ** min(cost.parameters, 200) - 1)
        return float(values * (cost.value_seconds + 5e-6))

    def learn(self, density: Density, modes: Mixture, request: Request, rng: np.random.Generator) -> Proposal:
        if request.warm_start is None:
            first = density.prior_draws(rng, _population_size(density.cost.parameters))
            learnt = _tempered(lambda v: density.values(v)[:2], first, modes, rng)
        else:
            start = around(request.warm_start, modes, rng)
            learnt = learn_from(start, lambda v: density.values(v).log_posterior, modes, rng)

        def draw(count: int) -> tuple[Floats, Floats]:
            v = learnt.mixture.draw(rng, count)
            return v, learnt.mixture.log_density(v)

        # More tries make better draws. More draws with fewer tries make more effective ones for the work.
        variance = min(0.3 * request.draws / 500, 1.0) if request.scored_only else 0.15
        return Proposal(draw, tries_for(learnt.efficiency, variance, _MOST_TRIES))


class Pool:
    """Every point evaluated so far. The first population came from the reference, and each other from a proposal."""

    def __init__(self, evaluate: Evaluate, first: Floats) -> None:
        self.v = first
        self.log_reference, self.log_posterior = evaluate(first)
        self._evaluate = evaluate
        self._size = len(first)
        self._proposals: list[Mixture] = []
        self._log_sources = self.log_reference
        """The log of the sum of the densities that the populations came from."""

    def log_weights(self, power: float = 1.0, flatter: float = 1.0) -> Floats:
        """Return the points' weights for the posterior tempered by β = `power`, and then raised to `flatter`."""
        with np.errstate(invalid="ignore"):
            tempered = self.log_reference + power * (self.log_posterior - self.log_reference)
            logs = flatter * tempered - self._log_sources - np.log(self._size)
        return np.where(np.isfinite(logs), logs, -np.inf)

    def grow(self, proposal: Mixture, rng: np.random.Generator) -> float:
        """Add a population from this proposal, and return the share of it that is effective for the posterior."""
        v = proposal.draw(rng, self._size)
        log_reference, log_posterior = self._evaluate(v)
        self._proposals.append(proposal)
        densities = np.array([log_reference, *(each.log_density(v) for each in self._proposals)])
        earlier = np.logaddexp(self._log_sources, proposal.log_density(self.v))
        self._log_sources = np.append(earlier, log_sum(densities))
        self.v = np.vstack([self.v, v])
        self.log_reference = np.append(self.log_reference, log_reference)
        self.log_posterior = np.append(self.log_posterior, log_posterior)
        return effective_size(log_posterior - densities[-1]) / self._size


class Learnt(NamedTuple):
    mixture: Mixture
    efficiency: float
    """The effective share of the last population."""
    pool: Pool


def learn_from(
    start: Mixture, log_posterior: Callable[[Floats], Floats], modes: Mixture, rng: np.random.Generator
) -> Learnt:
    """Return a mixture that fits the posterior, with one that is already near it as the reference."""
    first = start.draw(rng, _population_size(start.centres.shape[1]))
    return _tempered(lambda v: (start.log_density(v), log_posterior(v)), first, modes, rng)


def _population_size(dimensions: int) -> int:
    return 256 * min(max(2, round(0.4 * dimensions)), 12)


def _tempered(evaluate: Evaluate, first: Floats, modes: Mixture, rng: np.random.Generator) -> Learnt:
    """Return a mixture that fits the posterior, from `first`, a population drawn from the reference.

    `modes` keep a small share, in case the population passes them by.
    """
    pool = Pool(evaluate, first)
    power = 0.0
    for _ in range(_MOST_ROUNDS):
        power = _next_power(pool, power)
        if power == 1:
            break
        pool.grow(_fitted(pool, power, modes, rng), rng)
    best = 0.0
    for _ in range(_MOST_FINAL_ROUNDS):
        efficiency = pool.grow(_fitted(pool, 1.0, modes, rng), rng)
        has_stalled = max(0.1, best / 1.2) < efficiency < 1.1 * best
        if efficiency > _GOOD_ENOUGH or has_stalled:
            break
        best = max(best, efficiency)
    return Learnt(_fitted(pool, 1.0, modes, rng), efficiency, pool)


def _next_power(pool: Pool, power: float) -> float:
    """Return the greatest β up to 1 that leaves enough effective points to fit, by bisection on a log scale."""
    least = min(40 + 10 * pool.v.shape[1], 0.7 * effective_size(pool.log_weights(power)))
    if effective_size(pool.log_weights()) >= least:
        return 1.0
    low, high = max(power, 1e-12), 1.0
    while high > 1.05 * low:
        middle = float(np.sqrt(low * high))
        low, high = (middle, high) if effective_size(pool.log_weights(middle)) >= least else (low, middle)
    return low


def _fitted(pool: Pool, power: float, modes: Mixture, rng: np.random.Generator) -> Mixture:
    """Return a proposal for the tempered posterior: parts for its bulk, wider parts for its tails, and the modes."""

    def fit(log_weights: Floats) -> Mixture:
        # The heaviest points are clipped to one weight, since a few alone could not determine a covariance.
        ceiling = np.sort(log_weights)[-min(2 * pool.v.shape[1] + 10, np.isfinite(log_weights).sum())]
        return fit_mixture(pool.v, np.minimum(log_weights, ceiling), rng)

    bulk, tails = fit(pool.log_weights(power)), fit(pool.log_weights(power, _FLATTER))
    proposal = blend([(0.65, bulk), (0.3, tails), (0.05, modes.levelled())])
    return _patched(proposal, pool) if power == 1 else proposal


def _patched(proposal: Mixture, pool: Pool) -> Mixture:
    """Return the proposal with small parts at the points that it covers worst.

    A GP's posterior has thin arms, in which one term of the kernel stands in for another. They hold too little mass to
    draw a fitted part, but a chain that lands in one would stick there.
    """
    near = pool.log_posterior > pool.log_posterior.max() - 15 - 2 * pool.v.shape[1]
    v = pool.v[near]
    wanted = pool.log_posterior[near] - log_sum(pool.log_weights())
    covered = proposal.log_density(v)
    parts = [(1.0, proposal)]
    for _ in range(_MOST_PATCHES):
        worst = (wanted - covered).argmax()
        if wanted[worst] - covered[worst] < np.log(_UNCOVERED):
            break
        nearest = proposal.log_normals(v[[worst]]).argmax()
        patch = Mixture.at(v[worst], 0.5 * proposal.roots[nearest])
        parts.append((_PATCH_SHARE, patch))
        covered = np.logaddexp(covered, np.log(_PATCH_SHARE) + patch.log_density(v))
    return blend(parts)
