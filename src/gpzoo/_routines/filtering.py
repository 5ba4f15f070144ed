"""The Kalman filter with its gradient."""

import math
from collections.abc import Iterator

from gpzoo._routines.code import Number
from gpzoo._routines.frame import Handler
from gpzoo._routines.memory import ask_for_huge_pages
from gpzoo._routines.transitions import Transition


def kalman(code: Handler, *blocks: tuple[int, ...]) -> None:
    """The filter of `state_space.py` and its reverse pass, for one shape of the state, so that the loops unroll.

    (Δ, the rates, h, g, d, r) -> (the innovations' variances, the quadratic form, the log density's gradient in each
    argument but Δ). For a state of length p, the scratch is p + 2 states for each row.
    """
    p, count = sum(map(math.prod, blocks)), sum(map(len, blocks))
    n, (steps, rates, h, g, d, r) = code.length(0), map(code.argument, range(6))
    s, quadratic, rates_bar, h_bar, g_bar, d_bar, r_bar = map(code.result, range(7))
    kept = code.result(7, p + 2, p)
    ask_for_huge_pages(code, kept, n * (p + 2) * p)
    state, other, cross_bar, pulled = (code.local(p) for _ in range(4))
    explained, product = code.local(p, p), code.local(p, p)

    def pairs() -> Iterator[tuple[Number, Number]]:
        return ((i, j) for i in code.range(p) for j in code.range(p))

    # Forwards. `moved` is A × explained. Until the reverse pass overwrites it, r_bar holds the innovations.
    for buffer, length in ((state, p), (explained, p * p), (quadratic, 1)):
        code.clear(buffer, length)
    for t in code.range(n):
        a = Transition(code, blocks, rates, steps[t])
        moved, earlier, cross = kept.after(t), kept.after(t, p), kept.after(t, p + 1)
        for i, value in a.apply(lambda k: state[k]):
            earlier[i], other[i] = state[i], value
        for j in code.range(p):
            for i, value in a.apply(lambda k: explained[j, k]):
                moved[i, j] = value
        for i in code.range(p):
            for j, value in a.apply(lambda k: moved[i, k]):
                explained[i, j] = value
        for i in code.range(p):
            cross[i] = g[i] - code.sum(p, lambda j: explained[i, j] * h[j])
        s[t] = variance = d[t] + code.sum(p, lambda i: h[i] * cross[i])
        r_bar[t] = innovation = r[t] - code.sum(p, lambda i: h[i] * other[i])
        quadratic[0] += innovation * innovation / variance
        for i in code.range(p):
            gain = cross[i] / variance
            state[i] = other[i] + gain * innovation
            for j in code.range(p):
                explained[i, j] += gain * cross[j]

    # Backwards. `state` and `explained` now hold the derivatives in them.
    for buffer, length in ((state, p), (explained, p * p), (rates_bar, count), (h_bar, p), (g_bar, p)):
        code.clear(buffer, length)
    for from_end in code.range(n):
        t = n - 1 - from_end
        a = Transition(code, blocks, rates, steps[t])
        moved, earlier, cross = kept.after(t), kept.after(t, p), kept.after(t, p + 1)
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
        for j, value in a.apply(lambda k: cross_bar[k], transposed=True):
            pulled[j] = value
        for j, value in a.apply(lambda k: other[k], transposed=True):
            state[j] = value
        for i, j in pairs():
            explained[i, j] -= 0.5 * (cross_bar[i] * h[j] + h[i] * cross_bar[j])
        for i, value in a.apply(lambda k: earlier[k]):
            h_bar[i] += d_bar[t] * cross[i] - (r_bar[t] * value + code.sum(p, lambda j: moved[i, j] * pulled[j]))
        for i, j in a.entries():
            product[i, j] = 2.0 * code.sum(p, lambda k: explained[i, k] * moved[k, j]) + other[i] * earlier[j]
        a.pull_back(product, rates_bar)
        for i in code.range(p):
            for j, value in a.apply(lambda k: explained[i, k], transposed=True):
                product[i, j] = value
        for j in code.range(p):
            for i, value in a.apply(lambda k: product[k, j], transposed=True):
                explained[i, j] = value
