"""Exact Markov chains from independent, weighted proposals.

Since no proposal depends on where a chain is, all of them can be evaluated at once: in batches, in threads or on a
GPU. They are then dealt into groups. From each group one is picked by weight, and the chain moves there with a chance
of the group's mean weight over that of the group it last moved to. This is the independence sampler with multiple
tries (Andrieu, Doucet and Holenstein 2010, section 4.2), and it leaves the posterior unchanged whatever the proposal.
The mean of all the weights is an unbiased estimate of the evidence.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.density import Density, Request, Run, Values
from gpzoo._inference.samplers.proposal import effective_size, log_sum, normalised

_BURN_IN = 8
"""The groups that each chain passes through before it keeps a draw, so that it forgets the proposal it began at."""

Propose = Callable[[int], tuple[Floats, Floats]]
"""From a count to that many independent points, and the log density that each one's weight divides by."""


class _Proposals(NamedTuple):
    """Proposals that have been evaluated, in the order in which they were drawn."""

    v: Floats
    values: Values
    log_weights: Floats


class State(NamedTuple):
    propose: Propose
    tries: int
    """The proposals in a group."""
    proposals: _Proposals
    rng: np.random.Generator
    learnt: Any
    """Whatever the sampler made its proposal from."""


def tries_for(efficiency: float, variance: float, most: int) -> int:
    """The size of a group at which its mean weight has this relative variance, for a proposal of this efficiency."""
    return int(np.clip(math.ceil((1 / max(efficiency, 1e-9) - 1) / variance), 1, most))


def _weighed(density: Density, propose: Propose, count: int) -> _Proposals:
    v, log_proposal = propose(count)
    values = density.values(v, careful=True)
    return _Proposals(v, values, values.log_posterior - log_proposal)


def run_chains(
    density: Density, request: Request, propose: Propose, tries: int, rng: np.random.Generator, learnt: Any
) -> Run:
    """Draw and evaluate all the proposals that the chains need, and run the chains through them."""
    proposals = _weighed(density, propose, request.chains * (request.draws + _BURN_IN) * tries)
    return _as_run(State(propose, tries, proposals, rng, learnt), request)


def lengthened(density: Density, request: Request, run: Run, even: float) -> tuple[Run, str] | None:
    """The chains at twice their length, if the effective share of their groups is at least `even`."""
    state, length = run.state, run.draws["v"].shape[1]
    heights = log_sum(state.proposals.log_weights.reshape(-1, state.tries).T)
    if effective_size(heights) < even * len(heights) or length >= 4 * request.draws:
        return None
    more = _weighed(density, state.propose, request.chains * length * state.tries)
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), state.proposals, more)
    return _as_run(state._replace(proposals=joined), request), f"each chain was run to {2 * length} draws"


def pick(log_weights: Floats, rng: np.random.Generator) -> tuple[Any, Floats]:
    """From each row of groups, the column of one member drawn by weight, and the log of the row's mean weight."""
    chosen = (log_weights + rng.gumbel(size=log_weights.shape)).argmax(1)
    return chosen, log_sum(log_weights.T) - np.log(log_weights.shape[1])


def _as_run(state: State, request: Request) -> Run:
    """Run the chains through the proposals, which are dealt to them in turn."""
    _, tries, proposals, rng, _ = state
    chosen, heights = pick(proposals.log_weights.reshape(-1, tries), rng)
    rows = (tries * np.arange(len(chosen)) + chosen).reshape(-1, request.chains).T
    heights = np.maximum(heights, -1e300).reshape(-1, request.chains).T
    places, chances = np.zeros(heights.shape, int), np.ones(heights.shape)
    for chain, (height, luck) in enumerate(zip(heights.tolist(), rng.random(heights.shape).tolist(), strict=True)):
        here = 0
        for step in range(1, len(height)):
            chances[chain, step] = chance = math.exp(min(height[step] - height[here], 0.0))
            places[chain, step] = here = step if luck[step] < chance else here
    kept = np.take_along_axis(rows, places, 1)[:, _BURN_IN:]
    draws = {
        "v": proposals.v[kept],
        "lp": proposals.values.log_posterior[kept],
        "acceptance_rate": chances[:, _BURN_IN:],
    }
    details = {name: part[kept] for name, part in proposals.values.details.items()}
    return Run(draws, state, proposals.log_weights, details)


def log_evidence(log_weights: Floats) -> tuple[float, float]:
    """The log of the mean weight, and its Monte Carlo standard error."""
    spread = np.sqrt(max((normalised(log_weights) ** 2).sum() - 1 / len(log_weights), 0.0))
    return float(log_sum(log_weights) - np.log(len(log_weights))), float(spread)
