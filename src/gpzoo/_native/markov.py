"""Matérn kernels as linear systems, for the state-space solver and its native routine.

The kernel of order p, with ν = p − ½, has the state (f, f'/λ, …) of length p. Its drift is λ(N − I) with N nilpotent,
so over a step Δ the state moves by exp(−s) Σ sʲ Nʲ / j!, where s = λΔ and j < p.
"""

import math

import numpy as np
from numpy.typing import NDArray

_NILPOTENT: dict[int, list[list[float]]] = {
    1: [[0.0]],
    2: [[1.0, 1], [-1, -1]],
    3: [[1.0, 1, 0], [0, 1, 1], [-1, -3, -2]],
}
WITH_F = {1: np.ones(1), 2: np.array([1.0, 0]), 3: np.array([1, 0, -1 / 3])}
"""By order, the state's covariance with f at unit amplitude."""


def series(order: int) -> NDArray[np.float64]:
    """The matrices Nʲ / j!."""
    return np.stack([np.linalg.matrix_power(_NILPOTENT[order], j) / math.factorial(j) for j in range(order)])


def drift(order: int) -> NDArray[np.float64]:
    """N − I, the drift at unit rate."""
    return np.asarray(_NILPOTENT[order] - np.eye(order))
