"""The Kalman filter with its gradient."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from gpzoo._native.calls import Routine, Trial
from gpzoo._native.code import Buffer, Number
from gpzoo._native.frame import Handler
from gpzoo._native.markov import WAVE, Filter, Orders, Wave, rate_count, series, state_size, transitions
from gpzoo._native.memory import ask_for_huge_pages
from gpzoo._native.transitions import Transition

_Complex = NDArray[np.float64] | NDArray[np.complex128]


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


def _forward(code: Handler, blocks: Orders) -> Iterator[tuple[Number, Buffer, Buffer, Number]]:
    """Filter the rows, and give for each its index, predicted state, explained covariance and innovation."""
    p = sum(map(state_size, blocks))
    steps, rates, h, g, d, r = map(code.argument, range(6))
    s, quadratic = map(code.result, range(2))
    state, cross, filtered, explained = code.local(p), code.local(p), code.local(p), code.local(p, p)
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


def _write_value(code: Handler, blocks: Orders) -> None:
    """(Δ, the rates, h, g, d, r) -> (the innovations' variances, the quadratic form)."""
    for _ in _forward(code, blocks):
        pass


def _write(code: Handler, blocks: Orders) -> None:
    """The filter and its reverse pass, for one shape of the state, so that the loops unroll.

    (Δ, the rates, h, g, d, r) -> (the innovations' variances, the quadratic form, the log density's gradient in each
    argument but Δ and h). The scratch holds each row's predicted state, and one triangle of its explained covariance.
    """
    p, count = sum(map(state_size, blocks)), rate_count(blocks)
    n = code.length(0)
    steps, rates, h, g = map(code.argument, range(4))
    s, _, rates_bar, g_bar, d_bar, r_bar = map(code.result, range(6))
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
    for buffer, length in ((state, p), (explained, p * p), (rates_bar, count), (g_bar, p)):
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
        a = Transition(code, blocks, rates, steps[t])
        a.pull_back(
            lambda i, j: 2.0 * code.sum(p, lambda k: explained[i, k] * predicted[j, k]) + other[i] * kept[t, j],
            rates_bar,
        )
        _move(code, a, other, state, explained, transposed=True)


def _value_twin(
    orders: Orders, steps: Array, rates: Array, h: Array, g: Array, d: Array, r: Array
) -> tuple[Array, Array]:
    run = Filter(transitions(orders, rates, steps), h, g, d)
    return run.variances, (run.filter(r)[1] ** 2 / run.variances).sum()


def _twin(orders: Orders, *args: Array) -> tuple[Array, ...]:
    def log_density(*args: Array) -> tuple[Array, tuple[Array, Array]]:
        variances, quadratic = _value_twin(orders, *args)
        return -0.5 * (quadratic + jnp.log(variances).sum()), (variances, quadratic)

    gradients, values = jax.grad(log_density, (1, 3, 4, 5), has_aux=True)(*args)
    return *values, *gradients


def _trial(orders: Orders, gradient: bool) -> Trial:
    times, (d, r) = np.array([0.0, 0.4, 1.1, 1.3]), np.random.default_rng(0).uniform(1, 2, (2, 4))
    h = np.concatenate([np.eye(state_size(block))[0] for block in orders])
    rates, g = np.linspace(1.5, 0.5, rate_count(orders)), h + 0.01
    lags = np.abs(times[:, None] - times).ravel()
    turning = np.cumsum([rate_count(((order,),)) for block in orders for order in block]) - 1
    turning = turning[[order == WAVE for block in orders for order in block]]
    rates[turning] = np.arange(len(turning)) % 2 == 0

    def first_row(order: int, rate: Iterator[complex]) -> _Complex:
        if order == WAVE:
            return np.column_stack(Wave(next(rate), next(rate), next(rate).real).swings(lags, np))
        s = next(rate) * lags[:, None]
        return np.asarray((np.exp(-s) * s ** np.arange(order)) @ series(order)[:, 0])

    def densely(rates: _Complex, g: _Complex, d: _Complex, r: _Complex) -> tuple[_Complex, _Complex]:
        """The Gram matrix is hᵀA(Δ)g, and the innovations' variances are ratios of its leading minors."""
        rate, readers = iter(rates.tolist()), []
        for block in orders:
            reader: _Complex = np.ones((len(lags), 1))
            for order in block:
                reader = (reader[:, :, None] * first_row(order, rate)[:, None]).reshape(len(lags), -1)
            readers.append(reader)
        matrix = (np.hstack(readers) @ g).reshape(4, 4) + np.diag(d)
        minors = np.array([np.linalg.det(matrix[:size, :size]) for size in range(5)])
        return minors[1:] / minors[:-1], r @ np.linalg.solve(matrix, r)

    def slope(which: int, direction: _Complex) -> float:
        """The log density's derivative, by a step along the imaginary axis, which suffers no cancellation."""
        variances, quadratic = densely(*(x + 1e-20j * direction if i == which else x for i, x in enumerate(live)))
        return float(-0.5e20 * (quadratic + np.log(variances).sum()).imag)

    live = (rates, g, d, r)
    slopes = [np.array([slope(i, e) for e in np.eye(len(x))]) for i, x in enumerate(live) if gradient]
    return (np.diff(times, prepend=0), rates, h, g, d, r), (*densely(*live), *slopes)


def kalman(orders: Orders, gradient: bool) -> Routine:
    """The routine that `_write` describes for this shape of the state, or without `gradient` its first two results."""
    write, twin = (_write, _twin) if gradient else (_write_value, _value_twin)
    p = sum(map(state_size, orders))
    return Routine(
        f"kalman_{orders}_{gradient}",
        lambda code: write(code, orders),
        functools.partial(twin, orders),
        lambda: _trial(orders, gradient),
        scratch=lambda steps, *_: gradient * len(steps) * p * (p + 3) // 2,
    )
