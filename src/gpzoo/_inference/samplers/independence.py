"""The method that learns a proposal, freezes it, and runs chains through independent, weighted draws from it.

Since no proposal depends on where a chain is, all of them can be evaluated at once: in batches, in threads or on a
GPU. They are then dealt to the chains. A chain visits its own in turn, stays at each for a time in proportion to its
weight, and is read at equal intervals. Whatever the proposal, this process has the posterior as its stationary
distribution (Malefaki and Iliopoulos 2008). Metropolis–Hastings would stay for a random time of the same mean, and so
need about twice the proposals. The chains share nothing, and a heavy point shows in one as a run of equal draws, so
R-hat and ESS keep their meaning. The mean of all the weights is an unbiased estimate of the evidence.

A longer run keeps every proposal of the shorter one, and a corrected proposal learns from the heaviest, so trying again
does not lose a region that was hard to cover.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import jax
import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.base import LONGEST, Density, Request, Run, Sampler, Values
from gpzoo._inference.samplers.nuts import Nuts
from gpzoo._inference.samplers.profiles import with_arms
from gpzoo._inference.samplers.proposal import Mixture, effective_size, log_sum, normalised

_SPARE = 8
"""Each chain gets proposals for this many more draws than it takes, so that even a very short one has a choice."""
_UNEVEN = 0.25
"""With a smaller effective share of the proposals, a better proposal gains more than longer chains do."""
_MOST_FOR_PROFILES = 20
"""With more parameters their profiles would cost more gradients than all the rest of the learning."""
_DEAR = 3e-3
"""The seconds for one value beyond which a saving of a thousand is worth some effective draws."""


class Proposal(NamedTuple):
    draw: Callable[[int], tuple[Floats, Floats]]
    """From a count to that many independent points, and the log density that each one's weight divides by."""
    tries: float
    """The points to propose for each draw that is kept. It is below 1 where they are dear and nearly all effective."""
    corrected: "Callable[[Floats], Proposal] | None" = None
    """From the points proposed so far, the heaviest first, to a proposal that covers them better."""
    by_chain: bool = False
    """Whether the points that are dealt to one chain share an error in their weights. Otherwise all are independent."""


class _Weighed(NamedTuple):
    """Proposals that have been evaluated, in the order in which they were drawn."""

    v: Floats
    values: Values
    log_weights: Floats


class Independence(Sampler):
    """A subclass gives one way of learning the proposal."""

    gives_evidence = True
    fallback: ClassVar[Sampler | None] = Nuts()

    @abstractmethod
    def learn(self, density: Density, modes: Mixture, request: Request, rng: np.random.Generator) -> Proposal:
        """Return a proposal for the density. `modes` has a part at each place that is known to matter."""

    def runs(self, density: Density, request: Request) -> Iterator[Run]:
        rng = np.random.default_rng([request.seed, 2])
        modes = with_arms(density) if density.cost.parameters <= _MOST_FOR_PROFILES else density.modes
        yield from runs_from(self.learn(density, modes, request, rng), density, request, rng)


def runs_from(proposal: Proposal, density: Density, request: Request, rng: np.random.Generator) -> Iterator[Run]:
    """Yield the chains through draws from a proposal, and then longer ones, or those from a corrected proposal."""

    def weighed(draws: int) -> _Weighed:
        v, log_proposal = proposal.draw(request.chains * math.ceil(draws * proposal.tries))
        values = density.values(v, careful=True)
        return _Weighed(v, values, values.log_posterior - log_proposal)

    length = request.draws
    points = weighed(length + _SPARE)
    yield _chains_through(points, request.chains, length, rng)._replace(by_chain=proposal.by_chain)
    while True:
        is_longest = length >= LONGEST * request.draws
        if proposal.corrected and (is_longest or effective_size(points.log_weights) < _UNEVEN * len(points.v)):
            proposal = proposal.corrected(points.v[np.argsort(-points.log_weights)])
            points, remedy = weighed(length + _SPARE), "the chains were run again with a better proposal"
        elif not is_longest:
            points = jax.tree.map(lambda *parts: np.concatenate(parts), points, weighed(length))
            length *= 2
            remedy = f"each chain was run to {length} draws"
        else:
            return
        yield _chains_through(points, request.chains, length, rng)._replace(remedy=remedy, by_chain=proposal.by_chain)


def _chains_through(points: _Weighed, chains: int, length: int, rng: np.random.Generator) -> Run:
    """Run the chains through the proposals, which are dealt to them in turn."""
    stays = np.empty(len(points.v))
    kept = np.empty((chains, length), int)
    for chain in range(chains):
        rows = np.arange(chain, len(points.v), chains)
        stays[rows] = length * normalised(np.maximum(points.log_weights[rows], -1e300))
        readings = np.arange(length) + rng.random()
        kept[chain] = rows[np.searchsorted(stays[rows].cumsum()[:-1], readings, side="right")]
    draws = {
        "v": points.v[kept],
        "lp": points.values.log_posterior[kept],
        "acceptance_rate": 1 / np.maximum(stays[kept], 1),  # The share of the readings at a point that precede a move.
    }
    details = {name: part[kept] for name, part in points.values.details.items()}
    return Run(draws, log_weights=points.log_weights, details=details)


def tries_for(efficiency: float, variance: float, most: int) -> int:
    """Return how many proposals of this efficiency have a mean weight of this relative variance."""
    return int(np.clip(math.ceil((1 / max(efficiency, 1e-9) - 1) / variance), 1, most))


def least_tries(density: Density, request: Request) -> float:
    """Return the points for each draw that a very good proposal starts with. Half as many can pass every check."""
    return 0.5 if request.is_thrifty and density.cost.value_seconds > _DEAR else 1.0


def log_evidence(log_weights: Floats, groups: int = 1) -> tuple[float, float]:
    """Return the log of the mean weight, and its Monte Carlo standard error.

    The weights may have been dealt in turn to `groups` groups, within each of which they share an error.
    """
    weights = normalised(log_weights)
    variance = max((weights**2).sum() - 1 / len(weights), 0.0)
    if groups > 1:
        variance = max(variance, groups * weights.reshape(-1, groups).sum(0).var(ddof=1))
    return float(log_sum(log_weights) - np.log(len(weights))), float(np.sqrt(variance))
