"""One transition of NUTS (Hoffman and Gelman 2014), with a unit metric and steps that split where they must.

A GP's posterior is smooth in its bulk and has thin ridges in its tails, where one term stands in for another. A step
that suits the bulk diverges there. So, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025), a step over which the
energy changes too much is taken again as 2, 4, … leapfrog steps. If the way back would be split differently, the
trajectory ends there, which keeps the transition reversible.

The potential is called from one place, so it is compiled once.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.types import AnyArray

MAX_TREE_DEPTH = 10
UNIFORMS = 2**MAX_TREE_DEPTH + 2 * MAX_TREE_DEPTH
"""The uniform random numbers that a transition needs. NumPy makes them, which saves compiling a generator."""

_T = TypeVar("_T")
Potential: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""From a position to the value and the gradient."""

_SPLIT_ABOVE = 1.5
"""The range of the energy, in nats, that one step may cover."""
_MOST_SPLITS = 6
_DIVERGED_ABOVE = 1000.0


class Phase(NamedTuple):
    position: Array
    momentum: Array
    value: Array
    gradient: Array

    def energy(self) -> Array:
        return self.value + (self.momentum**2).sum() / 2


class Statistics(NamedTuple):
    acceptance: AnyArray
    """The mean over the steps. One that was split counts as refused, so the step size adapts to make that rare."""
    diverging: AnyArray
    depth: AnyArray
    gradients: AnyArray


def _pick(condition: Array, yes: _T, no: _T) -> _T:
    picked: _T = jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
    return picked


def _integrate(potential: Potential, start: Phase, length: Array, splits: Array) -> tuple[Phase, Array, Array]:
    """2^splits leapfrog steps: their end, whether the energy kept within its range, and the gradients spent."""
    count = 1 << splits
    limit = jnp.where(splits < _MOST_SPLITS, _SPLIT_ABOVE, _DIVERGED_ABOVE)
    size = length / count

    def leapfrog(state: tuple[Phase, Array, Array, Array]) -> tuple[Phase, Array, Array, Array]:
        here, low, high, done = state
        momentum = here.momentum - size / 2 * here.gradient
        position = here.position + size * momentum
        value, gradient = potential(position)
        there = Phase(position, momentum - size / 2 * gradient, value, gradient)
        energy = jnp.where(jnp.isfinite(there.energy()), there.energy(), jnp.inf)
        return there, jnp.minimum(low, energy), jnp.maximum(high, energy), done + 1

    end, low, high, done = jax.lax.while_loop(
        lambda state: (state[3] < count) & (state[2] - state[1] <= limit),
        leapfrog,
        (start, start.energy(), start.energy(), jnp.zeros((), int)),
    )
    return end, high - low <= limit, done


class _Step(NamedTuple):
    end: Phase
    arrived: AnyArray = False
    splits: AnyArray = 0
    """Of the next attempt. They rise until one arrives, and then fall, as each coarser way back is ruled out."""
    reversible: AnyArray = True
    gradients: AnyArray = 0


def _step(potential: Potential, start: Phase, length: Array) -> _Step:
    def attempt(step: _Step) -> _Step:
        back = step.arrived
        end, kept, spent = _integrate(potential, step.end, jnp.where(back, -length, length), step.splits)
        splits = step.splits + jnp.where(back | kept, -1, 1)
        return _Step(_pick(kept & ~back, end, step.end), back | kept, splits, ~(back & kept), step.gradients + spent)

    def unsettled(step: _Step) -> Array:
        return jnp.logical_and(step.reversible, (step.splits >= 0) & (step.splits <= _MOST_SPLITS))

    return jax.lax.while_loop(unsettled, attempt, _Step(start))


class _Tree(NamedTuple):
    """A trajectory that grows at `tip`. Its present doubling is a candidate until it is complete without a U-turn."""

    tip: Phase
    other_end: Phase
    draw: Phase
    candidate: Phase
    openings: Array
    """The position and momentum that began the doubling's present block of 2, 4, … steps."""
    direction: AnyArray = 1.0
    log_weight: AnyArray = 0.0
    candidate_log_weight: AnyArray = -np.inf
    steps: AnyArray = 0
    growing: AnyArray = True
    totals: Statistics = Statistics(0.0, False, 0, 0)


def transition(potential: Potential, start: Phase, size: Array, uniforms: Array) -> tuple[Phase, Statistics]:
    """The next draw, picked from the trajectory by weight, with a bias towards the last doubling (Betancourt 2017)."""
    blocks = 2 ** np.arange(1, MAX_TREE_DEPTH)
    for_turns, for_doublings, for_steps = jnp.split(uniforms, [MAX_TREE_DEPTH, 2 * MAX_TREE_DEPTH])

    def turned(opening: Array, tip: Phase, direction: Array) -> Array:
        span = direction * (tip.position - opening[..., 0, :])
        return jnp.minimum((span * opening[..., 1, :]).sum(-1), (span * tip.momentum).sum(-1)) < 0

    def grow(tree: _Tree) -> _Tree:
        depth = tree.totals.depth
        index = tree.steps + 1 - (1 << depth)
        flip = (index == 0) & (for_turns[depth] < 0.5)
        tip, other_end = _pick(flip, (tree.other_end, tree.tip), (tree.tip, tree.other_end))
        direction = jnp.where(flip, -tree.direction, tree.direction)
        step = _step(potential, tip, direction * size)
        tip = step.end
        gain = start.energy() - tip.energy()

        weight = jnp.logaddexp(jnp.where(index == 0, -jnp.inf, tree.candidate_log_weight), gain)
        candidate = _pick(for_steps[tree.steps] < jnp.exp(gain - weight), tip, tree.candidate)
        openings = jnp.where((index % blocks == 0)[:, None, None], jnp.stack(tip[:2]), tree.openings)
        sound = step.arrived & step.reversible & ~(((index + 1) % blocks == 0) & turned(openings, tip, direction)).any()
        joins = sound & (index + 1 == 1 << depth)
        finished = joins & (turned(jnp.stack(other_end[:2]), tip, direction) | (depth + 1 == MAX_TREE_DEPTH))
        acceptance = jnp.where(step.arrived & (step.gradients == 1), jnp.exp(jnp.minimum(gain, 0.0)), 0.0)
        return _Tree(
            tip,
            other_end,
            _pick(joins & (for_doublings[depth] < jnp.exp(weight - tree.log_weight)), candidate, tree.draw),
            candidate,
            openings,
            direction,
            jnp.where(joins, jnp.logaddexp(tree.log_weight, weight), tree.log_weight),
            weight,
            tree.steps + 1,
            sound & ~finished,
            Statistics(
                tree.totals.acceptance + acceptance,
                ~step.arrived,
                depth + joins,
                tree.totals.gradients + step.gradients,
            ),
        )

    seed = _Tree(start, start, start, start, jnp.zeros((len(blocks), 2, start.position.size)))
    tree = jax.lax.while_loop(lambda tree: tree.growing, grow, seed)
    return tree.draw, tree.totals._replace(acceptance=tree.totals.acceptance / tree.steps)
