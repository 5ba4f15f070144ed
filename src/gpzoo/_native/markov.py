"""Matérn kernels and damped waves as linear systems, for the state-space solver and its native routine.

The kernel of order p, with ν = p − ½, has the state (f, f'/λ, …) of length p. Its drift is λ(N − I) with N nilpotent,
so over a step Δ the state moves by exp(−s) Σ sʲ Nʲ / j!, where s = λΔ and j < p.

A wave has the state (f, (f' + λf)/ω) and the drift ωJ − λI, where J = [[0, 1], [∓1, 0]]. So it moves by exp(−λΔ) times
I cos ωΔ + J sin ωΔ if it turns, and by the same with cosh and sinh if it is overdamped.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from gpzoo._core.types import AnyArray

Orders = tuple[tuple[int, ...], ...]
"""The orders of the kernels in each block of the state."""
WAVE = 0
"""What stands for a wave among the orders. It takes three places among the rates: λ, ω, and 1 if it turns or else 0."""

_NILPOTENT: dict[int, list[list[float]]] = {
    1: [[0.0]],
    2: [[1.0, 1], [-1, -1]],
    3: [[1.0, 1, 0], [0, 1, 1], [-1, -3, -2]],
}
STATIONARY = {1: np.eye(1), 2: np.eye(2), 3: np.array([[1, 0, -1 / 3], [0, 1 / 3, 0], [-1 / 3, 0, 1]])}
"""By order, the state's prior covariance at unit amplitude."""


_POLYNOMIALS = {1: [1.0], 2: [1.0, 1.0], 3: [1.0, 1.0, 1 / 3]}
"""By order, the coefficients of the polynomial in s that multiplies exp(−s) in the kernel."""


def feature_products(a: Array, b: Array) -> Array:
    """Return the features of a product of two kernels: at each row, every feature of a times every feature of b."""
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)


class Cycle(NamedTuple):
    """The correlation exp(sharpness (cos θ − 1)), where θ is 2π times a difference in `time` over a fixed period."""

    time: Array
    period: Array
    sharpness: Array
    is_fixed: bool
    """Whether the sharpness is fixed too."""


def state_size(orders: Sequence[int]) -> int:
    """Return the length of the state of a product of kernels with these orders."""
    return math.prod(2 if order == WAVE else order for order in orders)


def rate_count(orders: Orders) -> int:
    return sum(3 if order == WAVE else 1 for block in orders for order in block)


class Wave(NamedTuple):
    """The correlation exp(−λΔ) (cos ωΔ + λ/ω sin ωΔ), with cosh and sinh unless it `turns`, which is 1 or 0."""

    decay: AnyArray
    frequency: AnyArray
    turns: AnyArray
    features: Array | None = None
    """The cosine and the sine at each row, if it never decays."""

    def swings(self, step: AnyArray, xp: ModuleType = jnp) -> tuple[AnyArray, AnyArray]:
        """Return the multiples of I and of J in its transition. No exponent is positive, so nothing overflows."""
        spread, angle = (1 - self.turns) * self.frequency, self.turns * self.frequency * step
        slow, fast = xp.exp((spread - self.decay) * step), xp.exp(-(spread + self.decay) * step)
        return (slow + fast) / 2 * xp.cos(angle), (slow - fast) / 2 + slow * xp.sin(angle)

    def turn(self) -> Array:
        """Return J."""
        return jnp.array([[0.0, 1.0], [1 - 2 * self.turns, 0.0]])

    def stationary(self) -> Array:
        """Return the state's prior covariance at unit amplitude."""
        ratio = self.decay / self.frequency
        return jnp.array([[1.0, ratio], [ratio, 2 * self.turns - 1 + 2 * ratio**2]])


class Block(NamedTuple):
    """A product of Matérn kernels and waves, whose state moves by itself. A constant has order 1 and rate 0.

    It may also be multiplied by the inner product of some features, and by cycles.
    """

    orders: tuple[int, ...]
    rates: tuple[Array | float, ...]
    variance: Array | float
    columns: tuple[int, ...] = ()
    """The columns of x that its Matérn kernels read."""
    features: Array | None = None
    cycles: tuple[Cycle, ...] = ()
    waves: tuple[Wave, ...] = ()

    def times(self, other: "Block") -> "Block":
        a, b = self.features, other.features
        return Block(
            self.orders + other.orders,
            self.rates + other.rates,
            self.variance * other.variance,
            self.columns + other.columns,
            b if a is None else a if b is None else feature_products(a, b),
            self.cycles + other.cycles,
            self.waves + other.waves,
        )

    @property
    def factors(self) -> tuple[int, ...]:
        """The orders of its Matérn kernels, and then of its waves."""
        return self.orders + (WAVE,) * len(self.waves)

    def with_waves_as_features(self) -> "Block":
        """Return the same block without its waves, none of which may decay."""
        cosines = (Block((), (), 1.0, features=wave.features) for wave in self.waves)
        return functools.reduce(Block.times, cosines, self._replace(waves=()))

    def polynomial(self) -> list[Array | float]:
        """The cₖ with which the product of its Matérn kernels is exp(−Δ Σ rates) Σ cₖ Δᵏ/k!."""
        product: list[Array | float] = [1.0]
        for order, rate in zip(self.orders, self.rates, strict=True):
            earlier = product
            product = [0.0] * (len(earlier) + order - 1)
            for (i, a), (j, b) in itertools.product(enumerate(earlier), enumerate(_POLYNOMIALS[order])):
                product[i + j] += a * b * rate**j
        return [coefficient * math.factorial(k) for k, coefficient in enumerate(product)]

    def scaled(self, factor: Array | float) -> "Block":
        return self._replace(variance=factor * self.variance)


def series(order: int) -> NDArray[np.float64]:
    """The matrices Nʲ / j!."""
    return np.stack([np.linalg.matrix_power(_NILPOTENT[order], j) / math.factorial(j) for j in range(order)])


def drift(order: int) -> NDArray[np.float64]:
    """N − I, the drift at unit rate."""
    return np.asarray(_NILPOTENT[order] - np.eye(order))


def next_wave(rates: Iterator[AnyArray]) -> Wave:
    return Wave(next(rates), next(rates), jax.lax.stop_gradient(next(rates)))


def transitions(orders: Orders, rates: Array, steps: Array) -> Array:
    """The matrix that moves the state over each step."""
    rate = iter(rates)

    def factor(order: int) -> Array:
        # As a sum of broadcast terms, the gradient of these series would cost more than the filter's.
        if order == WAVE:
            wave = next_wave(rate)
            return jnp.tensordot(jnp.stack(wave.swings(steps)), jnp.stack([jnp.eye(2), wave.turn()]), (0, 0))
        s = next(rate) * steps
        return jnp.tensordot(jnp.stack([jnp.exp(-s) * s**j for j in range(order)]), series(order), (0, 0))

    blocks = [functools.reduce(jax.vmap(jnp.kron), map(factor, block)) for block in orders]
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
