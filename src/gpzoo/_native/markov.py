"""Matérn kernels as linear systems, for the state-space solver and its native routine.

The kernel of order p, with ν = p − ½, has the state (f, f'/λ, …) of length p. Its drift is λ(N − I) with N nilpotent,
so over a step Δ the state moves by exp(−s) Σ sʲ Nʲ / j!, where s = λΔ and j < p.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_NILPOTENT: dict[int, list[list[float]]] = {
    1: [[0.0]],
    2: [[1.0, 1], [-1, -1]],
    3: [[1.0, 1, 0], [0, 1, 1], [-1, -3, -2]],
}
STATIONARY = {1: np.eye(1), 2: np.eye(2), 3: np.array([[1, 0, -1 / 3], [0, 1 / 3, 0], [-1 / 3, 0, 1]])}
"""By order, the state's prior covariance at unit amplitude."""


class Block(NamedTuple):
    """A product of Matérn kernels, whose part of the state moves by itself. A constant has order 1 and rate 0."""

    orders: tuple[int, ...]
    rates: tuple[Any, ...]
    variance: Any

    def times(self, other: "Block") -> "Block":
        return Block(self.orders + other.orders, self.rates + other.rates, self.variance * other.variance)

    def scaled(self, factor: Any) -> "Block":
        return self._replace(variance=factor * self.variance)


def series(order: int) -> NDArray[np.float64]:
    """The matrices Nʲ / j!."""
    return np.stack([np.linalg.matrix_power(_NILPOTENT[order], j) / math.factorial(j) for j in range(order)])


def drift(order: int) -> NDArray[np.float64]:
    """N − I, the drift at unit rate."""
    return np.asarray(_NILPOTENT[order] - np.eye(order))
