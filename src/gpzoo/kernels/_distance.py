"""Squared distances without an n × m × d array, in the value or in the gradient."""

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._native.distances import distances

UNROLLED = 16


@jax.custom_jvp
def _between(a: Array, b: Array) -> Array:
    if a.shape[1] <= UNROLLED:
        return distances(a, b)
    size = (a**2).sum(1)[:, None] + (b**2).sum(1)
    square = size - 2 * a @ b.T
    # Below its own rounding a distance is zero; a rough kernel would magnify what is left.
    return jnp.where(square > 1e-14 * size, square, 0.0)


@_between.defjvp
def _between_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (a, b), (da, db) = primals, tangents

    def half(u: Array, du: Array, v: Array) -> tuple[Array, Array]:
        return jnp.column_stack([-du, (u * du).sum(1)]), jnp.column_stack([v, jnp.ones(len(v))])

    (left_a, right_a), (left_b, right_b) = half(a, da, b), half(b, db, a)
    return _between(a, b), (2 * left_a) @ right_a.T + right_b @ (2 * left_b).T


def squared_distance(x1: Array, x2: Array, lengthscale: Array | float) -> Array:
    """Σ_d (x1_d − x2_d)² / lengthscale_d² for each pair of rows."""
    lengthscale = jnp.asarray(lengthscale)
    if x1.shape[1] == 1:
        return ((x1 - x2.T) / lengthscale) ** 2
    # Centring on a data point is exact for a large offset, and keeps the matrix products accurate.
    centre = jax.lax.stop_gradient(x1[0])
    if lengthscale.ndim == 0:
        return _between(x1 - centre, x2 - centre) / lengthscale**2
    return _between((x1 - centre) / lengthscale, (x2 - centre) / lengthscale)


def power(square: Array, exponent: Array | float) -> Array:
    """square ** exponent, with a gradient of zero, not NaN, between equal inputs."""
    apart = ~(square <= 1e-30)  # NaN must not pass for zero.
    safe = jnp.where(apart, square, 1.0)
    return jnp.where(apart, jnp.sqrt(safe) if isinstance(exponent, float) and exponent == 0.5 else safe**exponent, 0.0)


def weighted_gaps(a: Array, b: Array, weights: Array) -> Array:
    """Σ_d weights_d min(|a_d − b_d|, 1) for each pair of rows. Two codes of labels are thus 1 apart if they differ."""

    @jax.checkpoint
    def add(total: Array, column: tuple[Array, Array, Array]) -> tuple[Array, None]:
        weight, left, right = column
        return total + weight * jnp.minimum(jnp.abs(left[:, None] - right), 1.0), None

    return jax.lax.scan(add, jnp.zeros((len(a), len(b))), (weights, a.T, b.T), unroll=8)[0]
