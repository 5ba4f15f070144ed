"""The inverse of a symmetric Toeplitz matrix, and the prediction errors under it, in O(m²)."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from gpzoo._native.calls import Routine, Trial
from gpzoo._native.code import Buffer, Number
from gpzoo._native.frame import Handler


def _durbin(code: Handler, forward: Buffer, y: Buffer | None = None) -> Iterator[tuple[Number, Buffer, Number, Number]]:
    """Run Durbin's recursion on the first two arguments, a covariance by lag and its length m.

    For each cell k it gives k, the filter over cells 0 to k that leaves the error in predicting cell k, that error's
    variance, and the filter applied to y. `forward` is left holding the last filter, reversed.
    """
    column, m, moving = code.argument(0), code.argument(1)[0].integer(), code.scratch()
    # The filter shifts at every step, so it is kept in a window that slides left through `moving`.
    code.clear(forward, code.length(0))
    code.clear(moving, 2 * m)
    forward[0], variance, overlap = 1.0, code.variable(column[0]), code.variable(0.0)
    moving[m] = 1.0
    for k in code.range(m):
        backward, reflection, error = moving.after(m - k), -1.0 * overlap / variance, code.variable(0.0)
        # The next step's sum is taken in the same loop. The last step needs none, and must not read past the column.
        ahead = column.after((m - 1 - k).at_most(1))
        overlap.set(0.0)
        for i in code.range(k + 1):
            one, other = forward[i], backward[i]
            forward[i] = one + reflection * other
            backward[i] = updated = other + reflection * one
            overlap.add(updated * ahead[i])
            if y is not None:
                error.add(updated * y[i])
        variance.set(variance * (1.0 - reflection) * (1.0 + reflection))
        yield k, backward, variance, error


def _write_inverse(code: Handler) -> None:
    """(column, m, sorted cells) -> (first, last, log det, rows) for the inverse P of the m × m Toeplitz matrix.

    `first` is P's first column, by Durbin's recursion, and `last` its last one shifted down. `rows` are P's rows at
    those cells that lie below m, by Trench's recursion. Everything is padded with zeros. The scratch is two columns.
    """
    column, m, cells = code.argument(0), code.argument(1)[0].integer(), code.argument(2)
    first, last, log_det, rows = map(code.result, range(4))
    size, count, moving = code.length(0), code.length(2), code.scratch()
    for buffer, length in ((last, size), (rows, count * size), (log_det, 1)):
        code.clear(buffer, length)
    error = code.variable(column[0])
    for _, _, variance, _ in _durbin(code, first):
        log_det[0] += variance.log()
        error.set(variance)
    for i in code.range(m):
        first[i] /= error
    for i in code.range(m, start=1):
        last[i] = first[m - i]

    code.clear(moving, 2 * m)
    reached = code.variable(0)
    for gap in code.range(count):
        cell = cells[gap].integer()
        with code.when(cell, "<", m):
            for i in code.range(cell + 1, start=reached):
                row, a, b = moving.after(m - i), first[i] * error, last[i] * error
                for j in code.range(m):
                    row[j] += a * first[j] - b * last[j]
            reached.set(cell + 1)
            for j in code.range(m):
                rows[gap * size + j] = moving[m - cell + j]


def _write_innovations(code: Handler) -> None:
    """(column, m, y, cells) -> (s, L⁻¹y, L⁻¹'s columns at the cells, the last predictor), where T = L diag(s) Lᵀ.

    Row k of the unit triangle L⁻¹ is the filter that gives the error in predicting cell k from those before it, and
    s is that error's variance. Beyond m, s is 1 and the rest is 0. The scratch is two columns.
    """
    y, cells = code.argument(2), code.argument(3)
    variances, errors, units, forward = map(code.result, range(4))
    size, count = code.length(0), code.length(3)
    code.clear(units, count * size)
    for i in code.range(size):
        errors[i], variances[i] = 0.0, 1.0
    for k, backward, variance, error in _durbin(code, forward, y):
        variances[k], errors[k] = variance, error
        for gap in code.range(count):
            cell = cells[gap].integer()
            with code.when(cell, "<=", k):
                units[gap * size + k] = backward[cell]


def _shifted(v: Array) -> Array:
    return jnp.concatenate([jnp.zeros(1), v[:-1]])


def _durbin_twin(column: Array, m: Array, y: Array, cells: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The last filters and variance, then for each cell its variance, its error and its filter's entries at `cells`."""
    tail, unit, at = jnp.append(column[1:], 0.0), jnp.zeros_like(column).at[0].set(1.0), cells.astype(int)

    def step(carry: tuple[Array, ...], k: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        forward, backward, variance = carry
        moves = (k > 0) & (k < m)
        reflection = jnp.where(moves, -(backward * tail).sum() / variance, 0.0)
        backward = jnp.where(moves, _shifted(backward), backward)
        forward, backward = forward + reflection * backward, backward + reflection * forward
        variance *= (1 - reflection) * (1 + reflection)
        found = (variance, (backward * y).sum(), jnp.take(backward, at, mode="fill", fill_value=0.0))
        return (forward, backward, variance), tuple(map(jnp.where, [k < m] * 3, found, (1.0, 0.0, 0.0)))

    return jax.lax.scan(step, (unit, unit, column[0]), jnp.arange(len(column)))


def _inverse_twin(column: Array, m: Array, cells: Array) -> tuple[Array, Array, Array, Array]:
    (forward, backward, error), (variances, *_) = _durbin_twin(column, m, column, cells)
    log_det = jnp.log(variances).sum()
    inside = jnp.arange(len(column)) < m
    first, last = forward / error, inside * _shifted(backward) / error

    def trench(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        row = inside * _shifted(carry[0]) + error * (first[i] * first - last[i] * last)
        return row, carry[1].at[jnp.where((cells == i).any(), jnp.argmax(cells == i), len(cells))].set(row, mode="drop")

    blank = (jnp.zeros_like(column), jnp.zeros((len(cells), len(column))))
    return first, last, log_det, jax.lax.fori_loop(0, m.astype(int), trench, blank)[1]


def _innovations_twin(column: Array, m: Array, y: Array, cells: Array) -> tuple[Array, Array, Array, Array]:
    (forward, _, _), (variances, errors, units) = _durbin_twin(column, m, y, cells)
    return variances, errors, units.T, forward


def _trial(inverting: bool) -> Trial:
    m, lags, cells = 45, np.arange(48.0), [2, 40, 48]
    column, y = (np.exp(-((lags / 3) ** 2)) + (lags == 0)) * (lags < m), np.sin(lags)
    matrix = scipy.linalg.toeplitz(column[:m])
    inverse, lower = np.pad(np.linalg.inv(matrix), ((0, 4), (0, 3))), np.linalg.cholesky(matrix)
    if inverting:
        return (column, m, cells), (
            inverse[0],
            np.roll(inverse[m - 1], 1) * (lags < m),
            np.linalg.slogdet(matrix)[1],
            inverse[cells],
        )
    filters = np.pad(np.linalg.inv(lower / np.diag(lower)), ((0, 3), (0, 4)))
    variances = np.append(np.diag(lower) ** 2, np.ones(3))
    return (column, m, y, cells), (variances, filters[:, :-1] @ y, filters.T[cells], inverse[0] / inverse[0, 0])


def _two_columns(column: Array, *_: Array) -> int:
    return 2 * len(column)


inverse = Routine("toeplitz", _write_inverse, _inverse_twin, lambda: _trial(inverting=True), _two_columns)
innovations = Routine(
    "innovations", _write_innovations, _innovations_twin, lambda: _trial(inverting=False), _two_columns
)
