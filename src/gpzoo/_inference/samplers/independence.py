"""Chains from independent, weighted proposals.

Since no proposal depends on where a chain is, all of them can be evaluated at once: in batches, in threads or on a
GPU. They are then dealt to the chains. A chain visits its own in turn, stays at each for a time in proportion to its
weight, and is read at equal intervals. Whatever the proposal, this process has the posterior as its stationary
distribution (Malefaki and Iliopoulos 2008). Metropolis–Hastings would stay for a random time of the same mean, and so
need about twice the proposals. The chains share nothing, and a heavy point shows in one as a run of equal draws, so
R-hat and ESS keep their meaning. The mean of all the weights is an unbiased estimate of the evidence.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.density import Density, Request, Run, Values
from gpzoo._inference.samplers.proposal import effective_size, log_sum, normalised

_SPARE = 8
"""Each chain gets proposals for this many more draws than it takes, so that even a very short one has a choice."""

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
    """The proposals for each draw."""
    proposals: _Proposals
    rng: np.random.Generator
    learnt: Any
    """Whatever the sampler made its proposal from."""


def tries_for(efficiency: float, variance: float, most: int) -> int:
    """How many proposals of this efficiency have a mean weight of this relative variance."""
    return int(np.clip(math.ceil((1 / max(efficiency, 1e-9) - 1) / variance), 1, most))


def _weighed(density: Density, propose: Propose, count: int) -> _Proposals:
    v, log_proposal = propose(count)
    values = density.values(v, careful=True)
    return _Proposals(v, values, values.log_posterior - log_proposal)


def run_chains(
    density: Density, request: Request, propose: Propose, tries: int, rng: np.random.Generator, learnt: Any
) -> Run:
    """Draw and evaluate all the proposals that the chains need, and run the chains through them."""
    proposals = _weighed(density, propose, request.chains * (request.draws + _SPARE) * tries)
    return _as_run(State(propose, tries, proposals, rng, learnt), request)


def lengthened(density: Density, request: Request, run: Run, even: float) -> tuple[Run, str] | None:
    """The chains at twice their length, if groups of `tries` proposals have an effective share of `even` or more."""
    state, length = run.state, run.draws["v"].shape[1]
    heights = log_sum(state.proposals.log_weights.reshape(-1, state.tries).T)
    if effective_size(heights) < even * len(heights) or length >= 4 * request.draws:
        return None
    more = _weighed(density, state.propose, request.chains * length * state.tries)
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), state.proposals, more)
    return _as_run(state._replace(proposals=joined), request), f"each chain was run to {2 * length} draws"


def _as_run(state: State, request: Request) -> Run:
    """Run the chains through the proposals, which are dealt to them in turn."""
    _, tries, proposals, rng, _ = state
    dealt = np.arange(len(proposals.v)).reshape(-1, request.chains).T
    length = dealt.shape[1] // tries - _SPARE
    stays, kept = np.empty(dealt.size), np.empty((request.chains, length), int)
    for chain, rows in enumerate(dealt):
        stays[rows] = length * normalised(np.maximum(proposals.log_weights[rows], -1e300))
        readings = np.arange(length) + rng.random()
        kept[chain] = rows[np.searchsorted(stays[rows].cumsum()[:-1], readings, side="right")]
    draws = {
        "v": proposals.v[kept],
        "lp": proposals.values.log_posterior[kept],
        "acceptance_rate": 1 / np.maximum(stays[kept], 1),  # The share of the readings at a point that precede a move.
    }
    details = {name: part[kept] for name, part in proposals.values.details.items()}
    return Run(draws, state, proposals.log_weights, details)


def log_evidence(log_weights: Floats) -> tuple[float, float]:
    """The log of the mean weight, and its Monte Carlo standard error."""
    spread = np.sqrt(max((normalised(log_weights) ** 2).sum() - 1 / len(log_weights), 0.0))
    return float(log_sum(log_weights) - np.log(len(log_weights))), float(spread)
