"""∫ p(y | f) N(f | m, v) df and its moments.

Gauss–Hermite nodes under the normal fail when the likelihood is far narrower than it (large counts) or is a step on its
scale (confident classifiers). So Gauss–Legendre panels are laid where the product has its mass.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_DROP = 28.0
"""The integral stops where the integrand has fallen by this much in logs."""

LogLikelihood = Callable[[Array], Array]


def derivative(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Return the derivative of a function that acts entry by entry."""
    return lambda f: jax.jvp(function, (f,), (jnp.ones_like(f),))[1]


def _bisect(below: Callable[[Array], Array], low: Array, high: Array, steps: int) -> Array:
    """Return the point from `low` to `high` at which `below` turns false, after `steps` halvings."""

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        go_up = below(middle)
        return jnp.where(go_up, middle, ends[0]), jnp.where(go_up, ends[1], middle)

    return jnp.asarray(jax.lax.fori_loop(0, steps, halve, (low, high))[1])


def log_concave_edges(log_likelihood: LogLikelihood, mean: Array, sd: Array, bends: Array) -> Array:
    """Return panel edges, in sds from the mean, for a log-concave likelihood that bends where f is in `bends`."""

    def height(z: Array) -> Array:
        return log_likelihood(mean + sd * z) - z**2 / 2

    limit = jnp.full_like(mean, 12.0)
    mode = jnp.sinh(_bisect(lambda t: derivative(height)(jnp.sinh(t)) > 0, -limit, limit, 28))
    floor, sides = height(mode) - _DROP, jnp.stack([-jnp.ones_like(mode), jnp.ones_like(mode)])
    # The product falls at least as fast as the normal, which drops by _DROP within e^2.1 of the mode.
    reach = _bisect(lambda t: height(mode + sides * jnp.exp(t)) > floor, 0 * sides - 14, 0 * sides + 2.1, 8)
    ends = sides * jnp.exp(reach)
    bends = jnp.clip((bends - mean) / sd, mode + ends[0], mode + ends[1])
    return jnp.concatenate([mode + ends, mode + ends / 3, mode[None], bends])


def integrate(log_likelihood: LogLikelihood, mean: Array, sd: Array, edges: Array) -> tuple[Array, Array, Array]:
    """Return the log of the integral, and the mean and variance of the normalised product."""
    edges = jnp.sort(jax.lax.stop_gradient(edges), axis=0)
    half = jnp.diff(edges, axis=0)[:, None] / 2
    z = (edges[:-1, None] + half * (1 + _NODES[:, None])).reshape(-1, len(mean))
    weights = (half * _WEIGHTS[:, None]).reshape(z.shape) / np.sqrt(2 * np.pi)
    heights = log_likelihood(mean + sd * z) - z**2 / 2
    log_integral = logsumexp(heights, axis=0, b=weights)
    mass = weights * jnp.exp(heights - log_integral)
    centre = (mass * z).sum(0)
    return log_integral, mean + sd * centre, sd**2 * (mass * (z - centre) ** 2).sum(0)
