"""Matérn kernels as linear systems, for the state-space solver and its native routine.

The kernel of order p, with ν = p − ½, has the state (f, f'/λ, …) of length p. Its drift is λ(N − I) with N nilpotent,
so over a step Δ the state moves by exp(−s) Σ sʲ Nʲ / j!, where s = λΔ and j < p.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

Orders = tuple[tuple[int, ...], ...]
"""The orders of the kernels in each block of the state."""

_NILPOTENT: dict[int, list[list[float]]] = {
    1: [[0.0]],
    2: [[1.0, 1], [-1, -1]],
    3: [[1.0, 1, 0], [0, 1, 1], [-1, -3, -2]],
}
STATIONARY = {1: np.eye(1), 2: np.eye(2), 3: np.array([[1, 0, -1 / 3], [0, 1 / 3, 0], [-1 / 3, 0, 1]])}
"""By order, the state's prior covariance at unit amplitude."""


_POLYNOMIALS = {1: [1.0], 2: [1.0, 1.0], 3: [1.0, 1.0, 1 / 3]}
"""By order, the coefficients of the polynomial in s that multiplies exp(−s) in the kernel."""


class Cycle(NamedTuple):
    """The correlation exp(sharpness (cos θ − 1)), where θ is 2π times a difference in `time` over a fixed period."""

    time: Any
    period: Any
    sharpness: Any
    is_fixed: bool
    """Whether the sharpness is fixed too."""


class Block(NamedTuple):
    """A product of Matérn kernels, whose part of the state moves by itself. A constant has order 1 and rate 0.

    It may also be multiplied by the inner product of some features, and by cycles.
    """

    orders: tuple[int, ...]
    rates: tuple[Any, ...]
    variance: Any
    columns: tuple[int, ...] = ()
    """The columns of x that its Matérn kernels read."""
    features: Any = None
    cycles: tuple[Cycle, ...] = ()

    def times(self, other: "Block") -> "Block":
        a, b = self.features, other.features
        return Block(
            self.orders + other.orders,
            self.rates + other.rates,
            self.variance * other.variance,
            self.columns + other.columns,
            b if a is None else a if b is None else (a[:, :, None] * b[:, None]).reshape(len(a), -1),
            self.cycles + other.cycles,
        )

    def polynomial(self) -> list[Any]:
        """The cₖ with which the product of its Matérn kernels is exp(−Δ Σ rates) Σ cₖ Δᵏ/k!."""
        product: list[Any] = [1.0]
        for order, rate in zip(self.orders, self.rates, strict=True):
            earlier, product = product, [0.0] * (len(product) + order - 1)
            for (i, a), (j, b) in itertools.product(enumerate(earlier), enumerate(_POLYNOMIALS[order])):
                product[i + j] += a * b * rate**j
        return [coefficient * math.factorial(k) for k, coefficient in enumerate(product)]

    def scaled(self, factor: Any) -> "Block":
        return self._replace(variance=factor * self.variance)


def series(order: int) -> NDArray[np.float64]:
    """The matrices Nʲ / j!."""
    return np.stack([np.linalg.matrix_power(_NILPOTENT[order], j) / math.factorial(j) for j in range(order)])


def drift(order: int) -> NDArray[np.float64]:
    """N − I, the drift at unit rate."""
    return np.asarray(_NILPOTENT[order] - np.eye(order))


def transitions(orders: Orders, rates: Array, steps: Array) -> Array:
    """The matrix that moves the state over each step."""

    def matern(order: int, s: Array) -> Array:
        # As a sum of broadcast terms, the gradient of this series would cost more than the filter's.
        return jnp.tensordot(jnp.stack([jnp.exp(-s) * s**j for j in range(order)]), series(order), (0, 0))

    rate = iter(rates)
    factors = [[matern(order, next(rate) * steps) for order in block] for block in orders]
    blocks = [functools.reduce(jax.vmap(jnp.kron), each) for each in factors]
    return jnp.asarray(jax.vmap(jax.scipy.linalg.block_diag)(*blocks))


# Products of tiny matrices are written out, so that XLA fuses each step into one loop.
def apply(a: Array, v: Array) -> Array:
    return (a * v[..., None, :]).sum(-1)


def product(a: Array, b: Array) -> Array:
    return (a[:, :, None] * b).sum(1)


def sandwich(a: Array, middle: Array) -> Array:
    return (product(a, middle)[:, None] * a).sum(-1)


class Filter:
    """The Kalman filter, for noise of variance d. h reads f from the state, and g is the state's covariance with f."""

    explained: Array
    """For each row, how much of the state's prior covariance it and the earlier rows explain."""
    gains: Array
    variances: Array
    """The variance of each row's innovation: its error when predicted from the earlier rows."""

    def __init__(self, moves: Array, h: Array, g: Array, d: Array) -> None:
        self.transitions, self.h = moves, h

        def step(explained: Array, row: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array, Array]]:
            explained = sandwich(row[0], explained)
            cross = g - apply(explained, self.h)
            variance = (self.h * cross).sum() + row[1]
            explained += cross[:, None] * cross / variance
            return explained, (explained, cross / variance, variance)

        start = jnp.zeros((len(g), len(g)))
        _, (self.explained, self.gains, self.variances) = jax.lax.scan(step, start, (self.transitions, d))

    def filter(self, r: Array) -> tuple[Array, Array]:
        """The filtered states, and the innovations."""

        def step(state: Array, row: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            state = apply(row[0], state)
            innovation = row[2] - (self.h * state).sum()
            state += row[1] * innovation
            return state, (state, innovation)

        return jax.lax.scan(step, jnp.zeros_like(self.h), (self.transitions, self.gains, r))[1]
