"""The probability that y is at least, or at most, a bound, from a density alone. It keeps its digits far out."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

from gpzoo._core.parameters import Floats
from gpzoo.likelihoods._quadrature import derivative

MOST_COUNT = 64
"""The greatest count at which a tail can start."""
_STEPS = np.linspace(-3.0, 2.6, 33)
_DISTANCES = np.exp(np.pi / 2 * np.sinh(_STEPS))
_LOG_WEIGHTS = np.log(_DISTANCES * np.pi / 2 * np.cosh(_STEPS) * (_STEPS[1] - _STEPS[0]))


def _along_first_axis(values: Floats, like: Array) -> Array:
    return jnp.asarray(values).reshape(-1, *[1] * like.ndim)


def log_complement(log_probability: Array) -> Array:
    """Return log(1 − p) from log p."""
    return jnp.log(-jnp.expm1(jnp.minimum(log_probability, -1e-300)))


def continuous_tail(log_density: Callable[[Array], Array], start: Array, upper: bool, reach: float) -> Array:
    """Return the log of the mass beyond `start`, for a density on the real line with one mode.

    The side away from the mode is integrated, by the exp-sinh rule and no further than `reach`. The other side is its
    complement.
    """
    slope = derivative(log_density)
    rise, bend = jax.lax.stop_gradient((slope(start), derivative(slope)(start)))
    step = 1 / jnp.sqrt(rise**2 + jnp.abs(bend) + 1e-300)
    distances = step * _along_first_axis(_DISTANCES, start)
    heights = log_density(start + jnp.where(rise > 0, -1, 1) * jnp.minimum(distances, reach))
    heights = jnp.where(distances < reach, heights, -jnp.inf) + _along_first_axis(_LOG_WEIGHTS, start)
    away = logsumexp(heights, axis=0) + jnp.log(step)
    return jnp.where((rise > 0) != upper, away, log_complement(away))


def count_tail(log_mass: Callable[[Array], Array], start: Array, upper: bool) -> Array:
    """Return the log of the probability of the count `start`, which is at most `MOST_COUNT`, and of all beyond it."""
    counts = _along_first_axis(np.arange(2.0 * MOST_COUNT), start)
    each = log_mass(counts + 0 * start)

    def total(chosen: Array) -> Array:
        return jnp.asarray(logsumexp(jnp.where(chosen, jnp.maximum(each, -1e300), -1e300), axis=0))

    if not upper:
        return total(counts <= start)
    # Far in the tail the complement has no digits left, and the next terms hold nearly all of the mass.
    below = total(counts < start)
    return jnp.where(below < -1e-7, log_complement(jnp.minimum(below, -1e-7)), total(counts >= start))
