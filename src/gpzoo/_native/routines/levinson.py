"""The inverse of a symmetric Toeplitz matrix, in O(m²)."""

from collections.abc import Iterator

from gpzoo._native.routines.code import Buffer, Number
from gpzoo._native.routines.frame import Handler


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
            forward[i], backward[i] = one + reflection * other, (updated := other + reflection * one)
            overlap.add(updated * ahead[i])
            if y is not None:
                error.add(updated * y[i])
        variance.set(variance * (1.0 - reflection) * (1.0 + reflection))
        yield k, backward, variance, error


def toeplitz(code: Handler) -> None:
    """(column, m, sorted cells) -> (first, last, log det, rows) for the inverse P of the m × m Toeplitz matrix.

    `first` is P's first column, by Durbin's recursion, and `last` its last one shifted down. `rows` are P's rows at
    those cells that lie below m, by Trench's recursion. Everything is padded with zeros. The scratch is two columns.
    """
    column, m, cells = code.argument(0), code.argument(1)[0].integer(), code.argument(2)
    (first, last, log_det, rows), moving = map(code.result, range(4)), code.scratch()
    size, count = code.length(0), code.length(2)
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


def innovations(code: Handler) -> None:
    """(column, m, y, cells) -> (s, L⁻¹y, L⁻¹'s columns at the cells, the last predictor), where T = L diag(s) Lᵀ.

    Row k of the unit triangle L⁻¹ is the filter that gives the error in predicting cell k from those before it, and
    s is that error's variance. Beyond m, s is 1 and the rest is 0. The scratch is two columns.
    """
    y, cells = code.argument(2), code.argument(3)
    (variances, errors, units, forward), size, count = map(code.result, range(4)), code.length(0), code.length(3)
    code.clear(units, count * size)
    for i in code.range(size):
        errors[i], variances[i] = 0.0, 1.0
    for k, backward, variance, error in _durbin(code, forward, y):
        variances[k], errors[k] = variance, error
        for gap in code.range(count):
            with code.when(cell := cells[gap].integer(), "<=", k):
                units[gap * size + k] = backward[cell]
