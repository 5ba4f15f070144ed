"""The Kalman filter with its gradient."""

import math
from collections.abc import Iterator, Sequence

from gpzoo._native.routines.code import Buffer, Number
from gpzoo._native.routines.frame import Handler
from gpzoo._native.routines.memory import ask_for_huge_pages
from gpzoo._native.routines.transitions import Transition


def _move(code: Handler, a: Transition, source: Buffer, state: Buffer, matrix: Buffer, transposed: bool) -> None:
    """`state` becomes A × source, and `matrix` becomes A × matrix × Aᵀ."""
    (p,) = matrix.row
    product = code.local(p, p)
    for i, value in a.apply(lambda k: source[k], transposed):
        state[i] = value
    for i in code.range(p):
        for j, value in a.apply(lambda k: matrix[i, k], transposed):
            product[j, i] = value
    for i in code.range(p):
        for j, value in a.apply(lambda k: product[i, k], transposed):
            matrix[i, j] = value


def _forward(code: Handler, blocks: Sequence[tuple[int, ...]]) -> Iterator[tuple[Number, Buffer, Buffer, Number]]:
    """Filter the rows, and give for each its index, predicted state, explained covariance and innovation."""
    p, (steps, rates, h, g, d, r) = sum(map(math.prod, blocks)), map(code.argument, range(6))
    s, quadratic = map(code.result, range(2))
    (state, cross, filtered), explained = (code.local(p) for _ in range(3)), code.local(p, p)
    for buffer, length in ((filtered, p), (explained, p * p), (quadratic, 1)):
        code.clear(buffer, length)
    for t in code.range(code.length(0)):
        _move(code, Transition(code, blocks, rates, steps[t]), filtered, state, explained, transposed=False)
        for i in code.range(p):
            cross[i] = g[i] - code.sum(p, lambda j: explained[i, j] * h[j])
        s[t] = variance = d[t] + code.sum(p, lambda i: h[i] * cross[i])
        innovation = r[t] - code.sum(p, lambda i: h[i] * state[i])
        yield t, state, explained, innovation
        quadratic[0] += innovation * innovation / variance
        for i in code.range(p):
            gain = cross[i] / variance
            filtered[i] = state[i] + gain * innovation
            for j in code.range(p):
                explained[i, j] += gain * cross[j]


def kalman_forward(code: Handler, *blocks: tuple[int, ...]) -> None:
    """(Δ, the rates, h, g, d, r) -> (the innovations' variances, the quadratic form)."""
    for _ in _forward(code, blocks):
        pass


def kalman(code: Handler, *blocks: tuple[int, ...]) -> None:
    """The filter of `state_space.py` and its reverse pass, for one shape of the state, so that the loops unroll.

    (Δ, the rates, h, g, d, r) -> (the innovations' variances, the quadratic form, the log density's gradient in each
    argument but Δ). The scratch holds each row's predicted state, and one triangle of its explained covariance.
    """
    p, count = sum(map(math.prod, blocks)), sum(map(len, blocks))
    n, (steps, rates, h, g) = code.length(0), map(code.argument, range(4))
    s, _, rates_bar, h_bar, g_bar, d_bar, r_bar = map(code.result, range(7))
    triangle = [(i, j) for i in range(p) for j in range(i + 1)]
    kept = code.scratch(p + len(triangle))
    ask_for_huge_pages(code, kept, n * (p + len(triangle)))
    for t, state, explained, innovation in _forward(code, blocks):
        r_bar[t] = innovation  # It stays here until the reverse pass overwrites it.
        for place, entry in enumerate(triangle, p):
            kept[t, place] = explained[entry]
        for i in code.range(p):
            kept[t, i] = state[i]

    state, cross, other, cross_bar = (code.local(p) for _ in range(4))
    explained, predicted = code.local(p, p), code.local(p, p)
    # Backwards. `state`, `other` and `explained` now hold derivatives.
    for buffer, length in ((state, p), (explained, p * p), (rates_bar, count), (h_bar, p), (g_bar, p)):
        code.clear(buffer, length)
    for from_end in code.range(n):
        t = n - 1 - from_end
        for place, entry in enumerate(triangle, p):
            predicted[entry] = predicted[entry[::-1]] = kept[t, place]
        for i in code.range(p):
            cross[i] = g[i] - code.sum(p, lambda j: predicted[i, j] * h[j])
        precision, innovation, curve = 1.0 / s[t], r_bar[t], code.variable(0.0)
        along = code.sum(p, lambda i: state[i] * cross[i])
        for i in code.range(p):
            total = code.sum(p, lambda j: explained[i, j] * cross[j])
            cross_bar[i] = (2.0 * total + state[i] * innovation) * precision
            curve.add(total * cross[i])
        r_bar[t] = (along - innovation) * precision
        d_bar[t] = (((0.5 * innovation - along) * innovation - curve) * precision - 0.5) * precision
        for i in code.range(p):
            cross_bar[i] += d_bar[t] * h[i]
            g_bar[i] += cross_bar[i]
            other[i] = state[i] - r_bar[t] * h[i]
        for i, j in code.pairs(p):
            explained[i, j] -= 0.5 * (cross_bar[i] * h[j] + h[i] * cross_bar[j])
        for i in code.range(p):
            through = r_bar[t] * kept[t, i] + code.sum(p, lambda j: predicted[i, j] * cross_bar[j])
            h_bar[i] += d_bar[t] * cross[i] - through
        a = Transition(code, blocks, rates, steps[t])
        a.pull_back(
            lambda i, j: 2.0 * code.sum(p, lambda k: explained[i, k] * predicted[j, k]) + other[i] * kept[t, j],
            rates_bar,
        )
        _move(code, a, other, state, explained, transposed=True)
