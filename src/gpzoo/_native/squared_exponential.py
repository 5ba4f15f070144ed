"""All that the dense log density and its gradient need, for a squared exponential kernel."""

import math
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._native.calls import Routine, Trial
from gpzoo._native.cholesky import cholesky, factor_and_solve, invert, invert_factor
from gpzoo._native.code import Number
from gpzoo._native.frame import Handler
from gpzoo._native.memory import ask_for_huge_pages


def _later_rows(code: Handler, width: int, i: Number) -> Iterator[tuple[Number, list[Number]]]:
    """A loop over j, with the squared differences between rows i and i + 1 + j in each column."""
    n = code.length(0, axis=1)
    columns = [code.argument(0).after(k * n + i) for k in range(width)]
    point = [column[0] for column in columns]
    for j in code.range(n - 1 - i):
        differences = [value - column[j + 1] for value, column in zip(point, columns, strict=True)]
        yield j, [difference * difference for difference in differences]


def _factorise(code: Handler, width: int, keep_copy: bool) -> None:
    """Build K's upper triangle in the scratch, factorise K + D there, and leave α in the first result."""
    n, variance, alpha, matrix = code.length(0, axis=1), code.argument(2)[0], code.result(0), code.scratch()
    rates = [code.argument(1)[k] * -math.log2(math.e) for k in range(width)]
    ask_for_huge_pages(code, matrix, n * n)
    for i in code.range(n):
        row, copy = matrix.after(i * (n + 1) + 1), matrix.after((n - 1 - i) * n)
        matrix[i * (n + 1)], alpha[i] = variance, code.argument(4)[i]
        for j, squares in _later_rows(code, width, i):
            row[j] = sum((rate * square for rate, square in zip(rates, squares, strict=True)), -0.0)
        for j in code.range(n - 1 - i):
            row[j] = value = variance * row[j].exp2()
            if keep_copy:
                copy[j] = value
    factor_and_solve(code, n, matrix, code.argument(3), alpha)


def _write_value(code: Handler, width: int) -> None:
    """The first two results of `_write`, which need no inverse."""
    _factorise(code, width, keep_copy=False)
    n = code.length(0, axis=1)
    for i in code.range(n):
        code.result(1)[i] = code.scratch()[i * (n + 1)]


def _write(code: Handler, width: int) -> None:
    """(Xᵀ, w, v, d, r) -> (α, the pivots, diag P, ΣG, ΣG(xᵢ − xⱼ)² for each column). The scratch is n × n.

    Kᵢⱼ = v exp(−Σ w (xᵢ − xⱼ)²), P = (K + D)⁻¹, α = Pr and G = ½(ααᵀ − P) ∘ K.

    LAPACK works in the upper triangle alone, so the lower keeps a copy of K for G. Row i has as many entries to the
    right of the diagonal as row n − 1 − i has to its left, which lets every loop run along a row.
    """
    n, variance, matrix = code.length(0, axis=1), code.argument(2)[0], code.scratch()
    alpha, pivots, diagonal, total, spreads = map(code.result, range(5))
    _factorise(code, width, keep_copy=True)
    invert_factor(code, n, matrix, pivots)

    whole, sums = code.variable(0.0), [code.variable(0.0) for _ in range(width)]
    for i in code.range(n):
        row, copy = matrix.after(i * (n + 1) + 1), matrix.after((n - 1 - i) * n)
        diagonal[i], own = matrix[i * (n + 1)], alpha[i]
        whole.add(0.5 * variance * (own * own - diagonal[i]))
        for j, squares in _later_rows(code, width, i):
            weight = (own * alpha[i + 1 + j] - row[j]) * copy[j]
            whole.add(weight)
            for spread, square in zip(sums, squares, strict=True):
                spread.add(weight * square)
    total[0] = whole
    for k, spread in enumerate(sums):
        spreads[k] = spread


def _twin(columns: Array, rates: Array, variance: Array, d: Array, r: Array) -> tuple[Array, ...]:
    squares = [(x[:, None] - x) ** 2 for x in columns]
    matrix = variance * jnp.exp(-sum(rate * square for rate, square in zip(rates, squares, strict=True)))
    upper, alpha = cholesky.twin(matrix, d, r)
    inverse, pivots = invert.twin(upper)
    weights = 0.5 * (alpha[:, None] * alpha - inverse) * matrix
    return alpha, pivots, jnp.diag(inverse), weights.sum(), jnp.stack([(weights * square).sum() for square in squares])


def _trial(width: int, results: int) -> Trial:
    rng = np.random.default_rng(0)
    x, rates, (d, r) = rng.normal(size=(width, 45)), rng.uniform(0, 1 / width, width), rng.uniform(1, 2, (2, 45))
    squares = (x[:, :, None] - x[:, None]) ** 2
    gram = 1.5 * np.exp(-np.tensordot(rates, squares, 1))
    pivots, inverse = np.diag(np.linalg.cholesky(gram + np.diag(d))), np.linalg.inv(gram + np.diag(d))
    weights = 0.5 * (np.outer(inverse @ r, inverse @ r) - inverse) * gram
    expected = inverse @ r, pivots, np.diag(inverse), weights.sum(), (weights * squares).sum((1, 2))
    return (x, rates, 1.5, d, r), expected[:results]


def squared_exponential(
    x: Array, rates: Array, variance: Array, d: Array, r: Array, gradient: bool = True
) -> tuple[Array, ...]:
    """The parts of a log density and its gradient that `_write` describes, or without `gradient` the first two."""
    width = len(rates)
    write, results = (_write, 5) if gradient else (_write_value, 2)
    return Routine(
        f"squared_exponential_{width}_{results}",
        lambda code: write(code, width),
        lambda *args: _twin(*args)[:results],
        lambda: _trial(width, results),
        scratch=lambda *args: len(args[-1]) ** 2,
    )(x.T, rates, variance, d, r)
