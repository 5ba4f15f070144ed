"""Squared distances by exact differences."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._native.calls import Routine, Trial
from gpzoo._native.frame import Handler


def _write(code: Handler, width: int) -> None:
    """(A, Bᵀ) -> the squared distance from each row of A to each row of B, for rows of this width."""
    a, b, squares, m = code.argument(0, width), code.argument(1), code.result(0), code.length(1, axis=1)
    for i in code.range(code.length(0)):
        point, row = [a[i, k] for k in range(width)], squares.after(i * m)
        for j in code.range(m):
            total = code.variable(0.0)
            for k in range(width):
                difference = point[k] - b[k * m + j]
                total.add(difference * difference)
            row[j] = total


def _twin(a: Array, transposed: Array) -> tuple[Array]:
    squares = [(left[:, None] - right) ** 2 for left, right in zip(a.T, transposed, strict=True)]
    return (sum(squares[1:], squares[0]),)


def _trial(width: int) -> Trial:
    a, b = np.split(np.random.default_rng(0).normal(size=(48, width)), [3])
    return (a, b.T), [((a[:, None] - b) ** 2).sum(-1)]


def distances(a: Array, b: Array) -> Array:
    """Squared distances between rows, by exact differences. XLA's own loop for them does not vectorise well."""
    width = a.shape[1]
    if not (a.dtype == b.dtype == jnp.float64 and width > 2 and min(len(a), len(b)) >= 64):
        return _twin(a, b.T)[0]
    routine = Routine(f"distances_{width}", lambda code: _write(code, width), _twin, lambda: _trial(width))
    return routine(a, b.T)[0]
