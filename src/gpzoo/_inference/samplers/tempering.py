"""Learning a proposal for a posterior from its values alone, by tempered population Monte Carlo.

Each round draws a population from the present proposal, and weighs every point seen so far against the mixture of all
the proposals so far (Cornuet, Marin, Mira and Robert 2012). The weights aim at reference^(1 − β) × posterior^β, with β
as near 1 as leaves enough effective points, and the next proposal is fitted to them. From the prior as the reference,
the population closes in on all the modes together, so each keeps its share.

Nothing here needs to be exact: a poor proposal makes the chains that use it slow, and their checks then fail.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.proposal import Mixture, blend, effective_size, fit_mixture, log_sum

Evaluate = Callable[[Floats], tuple[Floats, Floats]]
"""From points, as rows, to the log densities of the reference and of the unnormalised posterior."""

_MOST_ROUNDS = 40
_MOST_FINAL_ROUNDS = 5
_GOOD_ENOUGH = 0.55
"""The effective share of a population at which its proposal is left as it is."""
_FLATTER = 0.5
"""The power of the density that the proposal's outer parts are fitted to, so that they reach into its tails."""
_MOST_PATCHES = 8
_UNCOVERED = 6.0
"""A point where the posterior exceeds the proposal by this factor gets a part of its own."""


class Pool(NamedTuple):
    """Every point evaluated so far. Those that came from no listed proposal came from the reference."""

    v: Floats
    log_reference: Floats
    log_posterior: Floats
    log_sources: Floats
    """The log of the sum, over the rounds, of the round's size times its proposal's density."""
    proposals: tuple[tuple[int, Mixture], ...]

    def log_weights(self, power: float, flatter: float = 1.0) -> Floats:
        with np.errstate(invalid="ignore"):
            logs = flatter * (self.log_reference + power * (self.log_posterior - self.log_reference)) - self.log_sources
        return np.where(np.isfinite(logs), logs, -np.inf)

    def joined(self, proposal: Mixture, v: Floats, log_reference: Floats, log_posterior: Floats) -> "Pool":
        """The pool with one more population, which was drawn from `proposal`."""
        proposals = (*self.proposals, (len(v), proposal))
        listed = sum(count for count, _ in proposals)
        old = np.logaddexp(self.log_sources, np.log(len(v)) + proposal.log_density(self.v))
        new = np.logaddexp(
            np.log(len(self.v) + len(v) - listed) + log_reference, np.log(listed) + blend(proposals).log_density(v)
        )
        pairs = zip(self[:3], (v, log_reference, log_posterior), strict=True)
        v, log_reference, log_posterior = map(np.concatenate, pairs)
        return Pool(v, log_reference, log_posterior, np.concatenate([old, new]), proposals)


class Learnt(NamedTuple):
    proposal: Mixture
    efficiency: float
    """The effective share of the last population."""
    pool: Pool
    evaluate: Evaluate
    modes: Mixture
    start: Mixture | None = None
    """The reference, unless that was the prior."""


def population_size(dimensions: int) -> int:
    return 256 * min(max(2, round(0.4 * dimensions)), 12)


def learn_proposal(evaluate: Evaluate, first: Floats, modes: Mixture, rng: np.random.Generator) -> Learnt:
    """A proposal for the posterior, from `first`, a population drawn from the reference.

    `modes` are places that are known to matter. They keep a small share, in case the population passes them by.
    """
    log_reference, log_posterior = evaluate(first)
    pool, power = Pool(first, log_reference, log_posterior, np.log(len(first)) + log_reference, ()), 0.0
    for _ in range(_MOST_ROUNDS):
        power = _next_power(pool, power)
        if power == 1:
            break
        proposal = fitted(pool, power, modes, rng)
        v = proposal.draw(rng, len(first))
        pool = pool.joined(proposal, v, *evaluate(v))
    return refine(evaluate, pool, modes, rng)


def learn_from(
    start: Mixture, log_posterior: Callable[[Floats], Floats], modes: Mixture, rng: np.random.Generator
) -> Learnt:
    """A proposal for the posterior, from one that is already near it."""
    first = start.draw(rng, population_size(start.centres.shape[1]))
    return learn_proposal(lambda v: (start.log_density(v), log_posterior(v)), first, modes, rng)._replace(start=start)


def refine(evaluate: Evaluate, pool: Pool, modes: Mixture, rng: np.random.Generator) -> Learnt:
    """Fit the proposal to the posterior itself, round after round, until it is good or has stopped improving."""
    count, best = population_size(pool.v.shape[1]), 0.0
    for _ in range(_MOST_FINAL_ROUNDS):
        proposal = fitted(pool, 1.0, modes, rng)
        v = proposal.draw(rng, count)
        log_reference, log_posterior = evaluate(v)
        pool = pool.joined(proposal, v, log_reference, log_posterior)
        efficiency = effective_size(log_posterior - proposal.log_density(v)) / count
        if efficiency > _GOOD_ENOUGH or max(0.1, best / 1.2) < efficiency < 1.1 * best:
            break
        best = max(best, efficiency)
    return Learnt(fitted(pool, 1.0, modes, rng), efficiency, pool, evaluate, modes)


def _enough(pool: Pool) -> float:
    """The effective number of points that a proposal is fitted to, at the least."""
    return float(40 + 10 * pool.v.shape[1])


def _greatest(low: float, holds: Callable[[float], bool]) -> float:
    """The greatest number from `low` to 1 at which a condition holds, by bisection on a log scale."""
    if holds(1.0):
        return 1.0
    low, high = max(low, 1e-12), 1.0
    while high > 1.05 * low:
        middle = float(np.sqrt(low * high))
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def _next_power(pool: Pool, power: float) -> float:
    least = min(_enough(pool), 0.7 * effective_size(pool.log_weights(power)))
    return _greatest(power, lambda higher: effective_size(pool.log_weights(higher)) >= least)


def fitted(pool: Pool, power: float, modes: Mixture, rng: np.random.Generator) -> Mixture:
    """A proposal for the pool's tempered posterior: parts for its bulk, wider parts for its tails, and the modes."""

    def fit(log_weights: Floats) -> Mixture:
        # The heaviest points are clipped to one weight, since a few alone could not determine a covariance.
        ceiling = np.sort(log_weights)[-min(2 * pool.v.shape[1] + 10, np.isfinite(log_weights).sum())]
        return fit_mixture(pool.v, np.minimum(log_weights, ceiling), rng)

    bulk, tails = fit(pool.log_weights(power)), fit(pool.log_weights(power, _FLATTER))
    proposal = blend([(0.65, bulk), (0.3, tails), (0.05, modes.levelled())])
    return _patched(proposal, pool) if power == 1 else proposal


def _patched(proposal: Mixture, pool: Pool) -> Mixture:
    """The proposal with small parts at the points that it covers worst.

    A GP's posterior has thin arms, in which one term of the kernel stands in for another. They hold too little mass to
    draw a fitted part, but a chain that lands in one would stick there.
    """
    near = pool.log_posterior > pool.log_posterior.max() - 15 - 2 * pool.v.shape[1]
    v, wanted = pool.v[near], pool.log_posterior[near] - log_sum(pool.log_weights(1.0))
    covered, patches, share = proposal.log_density(v), [], 0.025
    for _ in range(_MOST_PATCHES):
        worst = [int((wanted - covered).argmax())]
        if (wanted - covered)[worst] < np.log(_UNCOVERED):
            break
        nearest = (proposal.log_heights() - proposal.squares(v[worst])[:, 0] / 2).argmax()
        patches.append((share, Mixture(np.ones(1), v[worst], 0.5 * proposal.roots[[nearest]])))
        covered = np.logaddexp(covered, np.log(share) + patches[-1][1].log_density(v))
    return blend([(1.0, proposal), *patches])
