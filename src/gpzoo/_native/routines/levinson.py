"""The inverse of a symmetric Toeplitz matrix, in O(m²)."""

from gpzoo._native.routines.frame import Handler


def toeplitz(code: Handler) -> None:
    """(column, m, sorted cells) -> (first, last, log det, rows) for the inverse P of the m × m Toeplitz matrix.

    `first` is P's first column, by Durbin's recursion, and `last` its last one shifted down. `rows` are P's rows at
    those cells that lie below m, by Trench's recursion. Everything is padded with zeros. The scratch is two columns.
    """
    column, m, cells = code.argument(0), code.argument(1)[0].integer(), code.argument(2)
    (first, last, log_det, rows), moving = map(code.result, range(4)), code.scratch()
    size, count = code.length(0), code.length(2)
    # Both recursions shift a vector at every step, so it is kept in a window that slides left through `moving`.
    for buffer, length in ((first, size), (last, size), (rows, count * size), (moving, 2 * m)):
        code.clear(buffer, length)
    first[0], moving[m], error = 1.0, 1.0, code.variable(column[0])
    log_det[0] = error.log()
    overlap = code.variable(column[(size - 1).at_most(1)])
    for k in code.range(m, start=1):
        backward, reflection = moving.after(m - k), -1.0 * overlap / error
        # The next step's sum is taken in the same loop. The last step needs none, and must not read past the column.
        ahead = column.after((m - 1 - k).at_most(1))
        overlap.set(0.0)
        for i in code.range(k + 1):
            one, other = first[i], backward[i]
            first[i], backward[i] = one + reflection * other, (updated := other + reflection * one)
            overlap.add(updated * ahead[i])
        error.set(error * (1.0 - reflection) * (1.0 + reflection))
        log_det[0] += error.log()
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
    """(column, m, y, sorted cells) -> (s, L⁻¹y, L⁻¹ times the unit vector at each cell), where T = L diag(s) Lᵀ.

    Schur's algorithm makes the columns of the unit triangle L one by one, and each is used at once for the
    substitutions. With the rotation in this mixed form it is as stable as Cholesky's (Bojanczyk, Brent, de Hoog and
    Sweet 1995). The scratch is two columns.
    """
    column, m, y, cells = code.argument(0), code.argument(1)[0].integer(), code.argument(2), code.argument(3)
    (variances, errors, units), size, count = map(code.result, range(3)), code.length(0), code.length(3)
    u, v = code.scratch(), code.scratch().after(size)
    code.clear(units, count * size)
    for i in code.range(size):
        u[i] = v[i] = column[i]
        errors[i], variances[i] = y[i], 1.0
    reached = code.variable(0)
    for k in code.range(m):
        # u is now column k of L diag(s), from the diagonal down.
        variances[k] = variance = u[0]
        precision, left = 1.0 / variance, m - 1 - k
        with code.when(reached, "<", count), code.when(cells[reached].integer(), "==", k):
            units[reached * size + k] = 1.0
            reached.add(1)
        for gap in code.range(reached):
            row = units.after(gap * size + k)
            weight = row[0] * precision
            for i in code.range(left + 1, start=1):
                row[i] -= weight * u[i]
        with code.when(left, ">", 0):
            later, ahead = errors.after(k + 1), v.after(k + 1)
            reflection, weight = ahead[0] * precision, errors[k] * precision
            shrink = (1.0 - reflection) * (1.0 + reflection)
            for i in code.range(left):
                one, below, other, error = u[i], u[i + 1], ahead[i], later[i]
                ahead[i] = rotated = other - reflection * one
                u[i], later[i] = shrink * one - reflection * rotated, error - weight * below
