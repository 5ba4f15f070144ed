"""Anderson's acceleration of an iteration x ← x + step(x).

It moves to the combination of the last few points whose steps most nearly cancel. That converges more quickly than
damping alone, and also where the steps overshoot so far that the damped iteration would oscillate.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._native.cholesky import lower_cholesky, solve_factored

_DEPTH = 4


class History(NamedTuple):
    """The last points and their steps, the newest first. Only the first `known` of them are to be used."""

    points: Array
    steps: Array
    known: Array
    size: Array
    """The length of the last step."""
    damping: Array
    least: Array
    """The length of the shortest step so far."""
    stalled: Array
    """The number of steps since that one."""

    @classmethod
    def empty(cls, like: Array) -> "History":
        blank, none, endless = jnp.zeros((_DEPTH, *like.shape)), jnp.zeros((), int), jnp.full((), jnp.inf)
        return cls(blank, blank, none, endless, jnp.full((), 0.9), endless, none)

    def extended(self, x: Array, step: Array, effect: Callable[[Array], Array]) -> tuple["History", Array, Array]:
        """The history with this step, the point after the damped step, and the extrapolated point.

        `effect` is linear, and puts a step in units in which the iteration is about linear over a distance of 1.
        """
        residual = effect(step).ravel()
        size = jnp.linalg.norm(residual)
        damping = jnp.where(
            size > self.size, jnp.maximum(0.7 * self.damping, 0.1), jnp.minimum(1.1 * self.damping, 0.9)
        )
        known = jnp.where((jnp.abs(residual).max() > 1) | (size > 2 * self.size), 0, self.known)
        changes = jax.vmap(effect)(step - self.steps).reshape(_DEPTH, -1)
        changes = jnp.where((jnp.arange(_DEPTH) < known)[:, None], changes, 0.0)
        gram = changes @ changes.T
        weights = solve_factored(lower_cholesky(gram + jnp.diag(1e-8 * jnp.diag(gram) + 1e-300)), changes @ residual)
        damped = x + damping * step
        extrapolated = damped - jnp.tensordot(weights, damped - self.points - damping * self.steps, 1)
        points, steps = (jnp.concatenate([new[None], old[:-1]]) for new, old in ((x, self.points), (step, self.steps)))
        least, stalled = jnp.minimum(size, self.least), jnp.where(size < self.least, 0, self.stalled + 1)
        return History(points, steps, known + 1, size, damping, least, stalled), damped, extrapolated


def solve_linear(linear: Callable[[Array], Array], offset: Array) -> Array:
    """The x for which x = offset + linear(x)."""
    unit = 100 * jnp.abs(offset).max() + 1e-300  # Extrapolation is sound at any distance here.

    def refine(state: tuple[Array, History, int]) -> tuple[Array, History, int]:
        x, history, steps = state
        history, _, x = history.extended(x, offset + linear(x) - x, lambda step: step / unit)
        return x, history, steps + 1

    first = (offset, History.empty(offset), 0)
    return jax.lax.while_loop(lambda state: (state[1].size * unit > 1e-7) & (state[2] < 100), refine, first)[0]
