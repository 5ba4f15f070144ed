"""A square root of a Gaussian's posterior covariance, from one of its prior's and the variances of the observations.

With a prior root L and the variances on the diagonal of D, the root is L U⁻ᵀ, where UUᵀ = I + Lᵀ D⁻¹ L. Taking U upper
triangular makes that the posterior's own Cholesky factor, which changes least as the prior does. No difference is
taken, so the variances may be tiny or huge.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._native.calls import Routine, Trial
from gpzoo._native.cholesky import PANEL, by_address, lapack, lower_cholesky, solve_lower
from gpzoo._native.code import Buffer, Number
from gpzoo._native.frame import Handler

_STRIP = 64
"""The rows of L that are solved together, each strip only as far as its diagonal."""


def posterior_root(prior: Array, scales: Array) -> tuple[Array, Array]:
    """The root, and the diagonal of U, for an L of any shape. `scales` is the diagonal of the square root of D⁻¹."""
    flipped = prior[:, ::-1]
    scaled = flipped * scales[:, None]
    inner = lower_cholesky(scaled.T @ scaled + jnp.eye(prior.shape[1]))
    return solve_lower(inner, flipped.T)[::-1].T, jnp.diag(inner)[::-1]


def _turn_round(code: Handler, matrix: Buffer, size: Number) -> None:
    """Reverse the order of a matrix's rows and of its columns."""
    for i in code.range(size / 2):
        matrix[i], matrix[size - 1 - i] = matrix[size - 1 - i], matrix[i]


def _write(code: Handler) -> None:
    """LAPACK reads by columns, so it sees Lᵀ and leaves U⁻¹Lᵀ in its place. The scratch is n × n."""
    n, root, inner = code.length(0), code.result(0), code.scratch()
    lower, upper, left, plain, size, status = by_address(code, *b"LULN", n, 0)
    for i in code.range(n):
        scale = code.argument(1)[i]
        for j in code.range(n):
            inner[i * n + j] = scale * root[i * n + j]
    code.call(lapack("dlauum"), upper, size, inner, size, status)
    for i in code.range(n):
        inner[i * (n + 1)] += 1.0
    _turn_round(code, inner, n * n)
    code.call(lapack("dpotrf"), lower, size, inner, size, status)
    with code.when(status[0], "!=", 0):
        inner[n * n - 1] = np.nan
    _turn_round(code, inner, n * n)
    one = code.local(1)
    one[0] = 1.0
    for strip in code.range((n + _STRIP - 1) / _STRIP):
        start = strip * _STRIP
        end = (start + _STRIP).at_most(n)
        shape = by_address(code, end, end - start)
        code.call(lapack("dtrsm"), left, upper, plain, plain, *shape, one, inner, size, root.after(start * n), size)
    for i in code.range(n):
        code.result(1)[i] = inner[i * (n + 1)]


def _trial() -> Trial:
    n, rng = _STRIP + 3, np.random.default_rng(0)
    prior, variance = np.tril(rng.normal(size=(n, n)), -1) / n + np.eye(n), rng.uniform(1, 2, n)
    root = np.linalg.cholesky(np.linalg.inv(np.linalg.inv(prior @ prior.T) + np.diag(1 / variance)))
    return (prior, variance**-0.5), (root, 1 / np.diag(root))


routine = Routine("posterior_root", _write, posterior_root, _trial, lambda prior, _: prior.size, in_place={0: 0})


def triangular_posterior_root(prior: Array, scales: Array) -> tuple[Array, ...]:
    """The same for a lower triangular L, whose zeros save over two thirds of the arithmetic."""
    return (routine if len(prior) <= PANEL else posterior_root)(prior, scales)
