"""Sums and products of Matérn kernels on one sorted input: exact, in O(n), by Kalman filtering.

Such a kernel is k(x, x − Δ) = hᵀ A(Δ) g for Δ ≥ 0, with a small state. The filter tracks the covariance that the
data so far have explained, and the modified Bryson–Frazier smoother runs back over it without inverting anything.
"""

import functools
import itertools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._inference.solvers.base import (
    Covariance,
    Density,
    Factor,
    Predictor,
    Solver,
    constant,
    gaussian,
    with_gradient,
)
from gpzoo._inference.solvers.dense import log_determinant
from gpzoo._native import calls as _native
from gpzoo._native.markov import WITH_F, series
from gpzoo.kernels import Constant, Kernel, Matern, Product, Scaled, Sum, White


def state_size(kernel: Kernel) -> int | None:
    """The length of the state, or None if the kernel has none."""
    if type(kernel) is Matern:
        return math.ceil(kernel.nu)
    if type(kernel) in (Constant, White):
        return int(type(kernel) is Constant)
    sizes = [size for part in kernel._children() if (size := state_size(part)) is not None]
    if not isinstance(kernel, Sum | Product | Scaled) or len(sizes) < len(kernel._children()):
        return None
    return math.prod(sizes) if isinstance(kernel, Product) else sum(sizes)


class _Block(NamedTuple):
    """A product of Matérn kernels, whose part of the state moves by itself. A constant has order 1 and rate 0."""

    orders: tuple[int, ...]
    rates: tuple[Any, ...]
    h: Array
    g: Array

    def times(self, other: "_Block") -> "_Block":
        return _Block(self.orders + other.orders, self.rates + other.rates, *map(jnp.kron, self[2:], other[2:]))


def _blocks(kernel: Any) -> list[_Block]:
    """The kernel multiplied out into a sum of products."""
    if isinstance(kernel, Matern):
        order, rate = math.ceil(kernel.nu), math.sqrt(2 * kernel.nu) / jnp.asarray(kernel.lengthscale).reshape(())
        return [_Block((order,), (rate,), kernel.amplitude * np.eye(order)[0], kernel.amplitude * WITH_F[order])]
    if isinstance(kernel, Constant):
        return [_Block((1,), (0.0,), *[jnp.full(1, kernel.amplitude)] * 2)]
    parts = [_blocks(part) for part in kernel._children()]
    if isinstance(kernel, Scaled):
        return [block._replace(g=kernel.factor * block.g) for block in parts[0]]
    if isinstance(kernel, Product):
        return [functools.reduce(_Block.times, factors) for factors in itertools.product(*parts)]
    if isinstance(kernel, White):
        return []
    weighted = zip(kernel._masked([1.0] * len(parts)), parts, strict=True)
    return [block._replace(h=on * block.h, g=on * block.g) for on, part in weighted for block in part]


_Orders = tuple[tuple[int, ...], ...]


def _joined(kernel: Kernel) -> tuple[_Orders, Array, Array, Array]:
    """Each block's orders, all their rates in one array, h and g."""
    orders, rates, hs, gs = zip(*_blocks(kernel), strict=True)
    return orders, jnp.asarray(sum(rates, ())), jnp.concatenate(hs), jnp.concatenate(gs)


def _transitions(orders: _Orders, rates: Array, steps: Array) -> Array:
    def matern(order: int, s: Array) -> Array:
        # As a sum of broadcast terms, the gradient of this series would cost more than the filter's.
        return jnp.tensordot(jnp.stack([jnp.exp(-s) * s**j for j in range(order)]), series(order), (0, 0))

    rate = iter(rates)
    factors = [[matern(order, next(rate) * steps) for order in block] for block in orders]
    blocks = [functools.reduce(jax.vmap(jnp.kron), each) for each in factors]
    return jnp.asarray(jax.vmap(jax.scipy.linalg.block_diag)(*blocks))


class _System(NamedTuple):
    transitions: Array
    h: Array
    g: Array


def _system(kernel: Kernel, steps: Array) -> _System:
    orders, rates, h, g = _joined(kernel)
    return _System(_transitions(orders, rates, steps), h, g)


# Products of tiny matrices are written out, so that XLA fuses each step into one loop.
def _apply(a: Array, v: Array) -> Array:
    return (a * v[..., None, :]).sum(-1)


def _product(a: Array, b: Array) -> Array:
    return (a[:, :, None] * b).sum(1)


def _sandwich(a: Array, middle: Array) -> Array:
    return (_product(a, middle)[:, None] * a).sum(-1)


def _semiseparable(left: Array, moves: Array, right: Array) -> Array:
    """The symmetric matrix whose entry (j, i ≤ j) is left[j] · moves[j] ⋯ moves[i + 1] · right[i]."""

    def step(carried: Array, j: Array) -> tuple[Array, Array]:
        carried = _apply(moves[j], carried).at[j].set(right[j])
        return carried, _apply(carried, left[j])

    lower = jax.lax.scan(step, jnp.zeros_like(right), jnp.arange(len(right)))[1]
    return lower + jnp.tril(lower, -1).T


class _Kalman(Factor):
    explained: Array
    gains: Array
    variances: Array

    def __init__(self, system: _System, d: Array) -> None:
        self.transitions, self.h, g = system

        def step(explained: Array, row: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array, Array]]:
            explained = _sandwich(row[0], explained)
            cross = g - _apply(explained, self.h)
            variance = (self.h * cross).sum() + row[1]
            explained += cross[:, None] * cross / variance
            return explained, (explained, cross / variance, variance)

        start = jnp.zeros((len(g), len(g)))
        _, (self.explained, self.gains, self.variances) = jax.lax.scan(step, start, (self.transitions, d))
        self.log_det = log_determinant(jnp.sqrt(self.variances), self.h @ g)

    def filter(self, r: Array) -> tuple[Array, Array]:
        """The filtered states, and the innovations."""

        def step(state: Array, row: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            state = _apply(row[0], state)
            innovation = row[2] - (self.h * state).sum()
            state += row[1] * innovation
            return state, (state, innovation)

        return jax.lax.scan(step, jnp.zeros_like(self.h), (self.transitions, self.gains, r))[1]

    def adjoint(self, innovations: Array) -> tuple[Array, Array]:
        """What each row and those after it say about its state, and α."""

        def step(later: Array, row: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            alpha = row[2] - (row[1] * later).sum()
            later += self.h * alpha
            return _apply(row[0].T, later), (later, alpha)

        rows = (self.transitions, self.gains, innovations / self.variances)
        return jax.lax.scan(step, jnp.zeros_like(self.h), rows, reverse=True)[1]

    def information(self) -> tuple[Array, Array]:
        """The covariance of the adjoint, and that of α, which is the diagonal of the inverse."""

        def step(later: Array, row: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            pulled = _apply(later, row[1])
            diagonal = 1 / row[2] + (row[1] * pulled).sum()
            later += self.h[:, None] * (diagonal * self.h - pulled) - pulled[:, None] * self.h
            return _sandwich(row[0].T, later), (later, diagonal)

        rows = (self.transitions, self.gains, self.variances)
        return jax.lax.scan(step, jnp.zeros_like(self.transitions[0]), rows, reverse=True)[1]

    def bridges(self, starts: Array) -> Array:
        """For each row, how the filter's error after it depends on its error at the latest of the rows `starts`."""
        identity = jnp.eye(len(self.h))

        def step(bridge: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            bridge = jnp.where(row[2], identity, _product(row[0], bridge))
            bridge -= row[1][:, None] * _apply(bridge.T, self.h)
            return bridge, bridge

        is_start = jnp.zeros(len(self.gains), bool).at[starts].set(True, mode="drop")
        return jax.lax.scan(step, identity, (self.transitions, self.gains, is_start))[1]

    def solve(self, v: Array) -> Array:
        return self.adjoint(self.filter(v)[1])[1] if v.ndim == 1 else jax.vmap(self.solve, 1, 1)(v)

    def inverse_diagonal(self) -> Array:
        return self.information()[1]


def _filter(orders: _Orders, steps: Array, *args: Array) -> tuple[Array, Array]:
    """The pure JAX twin of `routines.kalman_forward`."""
    kalman = _Kalman(_System(_transitions(orders, args[0], steps), *args[1:3]), args[3])
    return kalman.variances, (kalman.filter(args[4])[1] ** 2 / kalman.variances).sum()


def _filter_with_gradient(orders: _Orders, steps: Array, *args: Array) -> tuple[Array, ...]:
    """The pure JAX twin of `routines.kalman`."""

    def log_density(args: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        variances, quadratic = _filter(orders, steps, *args)
        return -0.5 * (quadratic + jnp.log(variances).sum()), (variances, quadratic)

    gradients, values = jax.grad(log_density, has_aux=True)(args)
    return *values, *gradients


class _StateCovariance(Covariance):
    def __init__(self, position: int, kernel: Kernel, x: Array, jitter: Array | float) -> None:
        super().__init__(kernel, x, jitter)
        self.position, self.time = position, x[:, position]
        self.steps = jnp.diff(self.time, prepend=self.time[:1])
        self.system = _system(kernel, self.steps)

    def _times(self, v: Array) -> Array:
        transitions, h, g = self.system

        def from_earlier(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            state = _apply(row[0], state) + g * row[1]
            return state, (h * state).sum()

        def from_later(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            return _apply(row[0].T, state + h * row[1]), (g * state).sum()

        start, rows = jnp.zeros_like(h), (transitions, v)
        return jax.lax.scan(from_earlier, start, rows)[1] + jax.lax.scan(from_later, start, rows, reverse=True)[1]

    def _factor(self, d: Array) -> _Kalman:
        return _Kalman(self.system, d)

    def _log_density(self, r: Array, d: Array) -> Density:
        orders, rates, h, g = _joined(self.kernel)
        live, portable = (rates, h, g, d, r), functools.partial(_filter_with_gradient, orders)
        scratch = len(r) * len(h) * (len(h) + 3) // 2
        variances, quadratic, *gradients = _native.call(
            "kalman", portable, constant((self.steps, *live)), {}, *orders, scratch=scratch
        )
        value = gaussian(quadratic, log_determinant(jnp.sqrt(variances), constant(h @ g)), len(r))
        return Density(with_gradient(value, sum((g * x).sum() for g, x in zip(gradients, live, strict=True))))

    def _log_value(self, r: Array, d: Array) -> Density:
        orders, rates, h, g = _joined(self.kernel)
        arguments, portable = (self.steps, rates, h, g, d, r), functools.partial(_filter, orders)
        variances, quadratic = _native.call("kalman_forward", portable, arguments, {}, *orders)
        return Density(gaussian(quadratic, log_determinant(jnp.sqrt(variances), h @ g), len(r)))

    def _predictor(self, r: Array, d: Array) -> Predictor:
        kalman, n = self._factor(d), len(r)
        states, innovations = kalman.filter(r)
        adjoints, informations = kalman.adjoint(innovations)[0], kalman.information()[0]

        def at(values: Array, rows: Array) -> Array:
            """Zero before the first row and after the last."""
            return jnp.take(values, jnp.where(rows < 0, n, rows), axis=0, mode="fill", fill_value=0.0)

        def in_order(kernel: Kernel, time: Array, joint: bool) -> tuple[Array, Array]:
            """Only the joint covariance needs the times to be sorted."""
            after = jnp.searchsorted(self.time, time, side="right")
            into, h, g = _system(kernel, jnp.maximum(time - self.time[jnp.maximum(after - 1, 0)], 0))
            onward = _system(kernel, jnp.maximum(self.time[jnp.minimum(after, n - 1)] - time, 0)).transitions
            cross = g - _apply(jax.vmap(_sandwich)(into, at(kalman.explained, after - 1)), h)
            pushed = _apply(onward, cross)
            pulled = _apply(at(informations, after), pushed)
            mean = _apply(into, at(states, after - 1)) @ h + (pushed * at(adjoints, after)).sum(1)
            if not joint:
                return mean, cross @ h - (pushed * pulled).sum(1)
            # From each new point to the next: straight there, or through the filter at the rows that lie between them.
            straight = _system(kernel, jnp.diff(time, prepend=time[:1])).transitions
            through = into @ at(kalman.bridges(after), after - 1) @ jnp.roll(onward, 1, axis=0)
            moves = jnp.where((jnp.diff(after, prepend=after[:1]) > 0)[:, None, None], through, straight)
            return mean, _semiseparable(h - _apply(onward.mT, pulled), moves, cross)

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            time = new[:, self.position]
            if not joint:
                return in_order(kernel, time, joint)
            order = jnp.argsort(time)
            (mean, covariance), back = in_order(kernel, time[order], joint), jnp.argsort(order)
            return mean[back], covariance[back][:, back]

        return predict


class StateSpace(Solver):
    position: int

    name: ClassVar[str] = "state_space"
    uses_blas: ClassVar[bool] = False

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        return _StateCovariance(self.position, kernel, x, jitter)
