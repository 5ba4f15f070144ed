"""Squared distances by exact differences."""

from gpzoo._native.routines.frame import Handler


def distances(code: Handler, width: int) -> None:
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
