"""Sums and products of Matérn kernels and waves on one sorted input: exact, in O(n), by Kalman filtering.

Such a kernel is k(x, x − Δ) = hᵀ A(Δ) g for Δ ≥ 0, with a small state. The filter tracks the covariance that the
data so far have explained. Solves and means come from the modified Bryson–Frazier smoother, which inverts nothing.
A kernel that also has cycles or features needs a far larger state, and is handed on to `seasonal`.
"""

import functools
from collections.abc import Iterator
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag

from gpzoo._core.types import AnyArray
from gpzoo._inference.solvers.base import (
    IGNORED,
    Covariance,
    Density,
    Factor,
    Plan,
    Predictor,
    Refusal,
    Request,
    Solver,
    constant,
    gaussian,
    with_gradient,
)
from gpzoo._inference.solvers.dense import log_determinant
from gpzoo._inference.solvers.seasonal import NOT_MARKOV, seasonal_plan
from gpzoo._native.kalman import kalman
from gpzoo._native.markov import (
    STATIONARY,
    WAVE,
    Block,
    Filter,
    Orders,
    apply,
    drift,
    next_wave,
    product,
    sandwich,
    state_size,
    transitions,
)
from gpzoo.kernels import Kernel

_ROUNDING = 4 * np.finfo(float).eps


def _joined(kernel: Kernel, x: Array) -> tuple[Orders, Array, Array, Array]:
    """Each block's orders, all their rates in one array, h, and the state's prior covariance."""
    blocks = kernel._blocks(x) or []
    rates, priors = [], []
    for block in blocks:
        rates += [*block.rates, *(rate for wave in block.waves for rate in wave[:3])]
        unit: AnyArray = np.ones((1, 1))
        for order in block.orders:
            unit = np.kron(unit, STATIONARY[order])
        for wave in block.waves:
            unit = jnp.kron(unit, wave.stationary())
        priors.append(block.variance * unit)
    h = np.concatenate([np.eye(len(prior))[0] for prior in priors])
    return tuple(block.factors for block in blocks), jnp.asarray(rates), jnp.asarray(h), block_diag(*priors)


def _solve_semidefinite(matrix: Array, right: Array, least: Array) -> Array:
    """matrix⁻¹ right by elimination. A pivot below `least` is rounding, and its unknown is set to zero."""
    size = len(matrix)
    index = jnp.arange(size)[:, None]

    def eliminate(rows: Array, k: Array) -> tuple[Array, None]:
        row = jnp.where(rows[k, k] > least[k], rows[k] / rows[k, k], 0.0)
        return jnp.where(index == k, row, rows - jnp.where(index > k, rows[:, k, None], 0.0) * row), None

    def substitute(rows: Array, k: Array) -> tuple[Array, None]:
        return rows - jnp.where(index < k, rows[:, k, None], 0.0) * rows[k], None

    rows = jax.lax.scan(eliminate, jnp.hstack([matrix, right]), index[:, 0])[0]
    return jax.lax.scan(substitute, rows, index[1:, 0], reverse=True)[0][:, size:]


class _Kalman(Filter, Factor):
    def __init__(self, moves: Array, h: Array, g: Array, d: Array) -> None:
        super().__init__(moves, h, g, d)
        self.log_det = log_determinant(jnp.sqrt(self.variances), h @ g)

    def adjoint(self, innovations: Array) -> tuple[Array, Array]:
        """What each row and those after it say about its state, and α."""

        def step(later: Array, row: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            alpha = row[2] - (row[1] * later).sum()
            later += self.h * alpha
            return apply(row[0].T, later), (later, alpha)

        rows = (self.transitions, self.gains, innovations / self.variances)
        return jax.lax.scan(step, jnp.zeros_like(self.h), rows, reverse=True)[1]

    def solve(self, v: Array) -> Array:
        return self.adjoint(self.filter(v)[1])[1] if v.ndim == 1 else jax.vmap(self.solve, 1, 1)(v)

    def inverse_diagonal(self) -> Array:
        """The variance of α, from that of the adjoint."""

        def step(later: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            pulled = apply(later, row[1])
            diagonal = 1 / row[2] + (row[1] * pulled).sum()
            later += self.h[:, None] * (diagonal * self.h - pulled) - pulled[:, None] * self.h
            return sandwich(row[0].T, later), diagonal

        rows = (self.transitions, self.gains, self.variances)
        return jax.lax.scan(step, jnp.zeros_like(self.transitions[0]), rows, reverse=True)[1]


class _Smoother:
    """The state's covariances given all rows, by Rauch, Tung and Striebel's recursion.

    The adjoint's covariance would give them without a solve, but its rounding is multiplied by the prior variance
    twice over, which leaves no digit near the first rows once the amplitude is 10⁴ times the noise.
    """

    def __init__(self, run: _Kalman, prior: Array) -> None:
        self.least, self.filtered = _ROUNDING * jnp.diag(prior), prior - run.explained
        news = run.variances[:, None, None] * run.gains[:, :, None] * run.gains[:, None]
        self.predicted = self.filtered + news
        moved = jax.vmap(product)(run.transitions, jnp.roll(self.filtered, 1, axis=0))
        self.back = self.regress(self.predicted, moved).mT
        """For each row, the regression of the state at the row before on its own, given the rows before it."""

        def step(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            later += row[1]
            return sandwich(row[0], later), later

        self.revealed = jax.lax.scan(step, jnp.zeros_like(prior), (self.back, news), reverse=True)[1]
        """For each row, how much of its predicted covariance it and the later rows explain."""

    def regress(self, covariances: Array, crosses: Array) -> Array:
        return jax.vmap(_solve_semidefinite, (0, 0, None))(covariances, crosses, self.least)


class _StateCovariance(Covariance):
    def __init__(self, position: int, kernel: Kernel, x: Array, jitter: Array | float) -> None:
        super().__init__(kernel, x, jitter)
        self.position, self.time = position, x[:, position]
        self.steps = jnp.diff(self.time, prepend=self.time[:1])
        self.orders, self.rates, self.h, self.prior = _joined(kernel, x)
        self.g = self.prior @ self.h

    def _moves(self, steps: Array) -> Array:
        return transitions(self.orders, self.rates, steps)

    def _drift(self) -> Array:
        """F, for which a block that is smooth enough has the slope hᵀF times its state."""

        def joined(first: Array, second: Array) -> Array:
            return jnp.kron(first, jnp.eye(len(second))) + jnp.kron(jnp.eye(len(first)), second)

        def factor(order: int) -> Array:
            if order != WAVE:
                return next(rate) * drift(order)
            wave = next_wave(rate)
            return jnp.asarray(wave.frequency * wave.turn() - wave.decay * jnp.eye(2))

        rate: Iterator[Array] = iter(self.rates)
        return jnp.asarray(block_diag(*(functools.reduce(joined, map(factor, block)) for block in self.orders)))

    def _times(self, v: Array) -> Array:
        h, g = self.h, self.g

        def from_earlier(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            state = apply(row[0], state) + g * row[1]
            return state, (h * state).sum()

        def from_later(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            return apply(row[0].T, state + h * row[1]), (g * state).sum()

        start, rows = jnp.zeros_like(h), (self._moves(self.steps), v)
        return jax.lax.scan(from_earlier, start, rows)[1] + jax.lax.scan(from_later, start, rows, reverse=True)[1]

    def _factor(self, d: Array) -> _Kalman:
        return _Kalman(self._moves(self.steps), self.h, self.g, d)

    def _value(self, variances: Array, quadratic: Array) -> Array:
        return gaussian(quadratic, log_determinant(jnp.sqrt(variances), constant(self.h @ self.g)), len(variances))

    def _log_density(self, r: Array, d: Array) -> Density:
        arguments = constant((self.steps, self.rates, self.h, self.g, d, r))
        variances, quadratic, *gradients = kalman(self.orders, gradient=True)(*arguments)
        surrogate = sum(slope @ x for slope, x in zip(gradients, (self.rates, self.g, d, r), strict=True))
        return Density(with_gradient(self._value(variances, quadratic), surrogate))

    def _log_value(self, r: Array, d: Array) -> Density:
        return Density(self._value(*kalman(self.orders, gradient=False)(self.steps, self.rates, self.h, self.g, d, r)))

    def _predictor(self, r: Array, d: Array) -> Predictor:
        run, n, prior = self._factor(d), len(r), self.prior
        states, innovations = run.filter(r)
        adjoints, smoother = run.adjoint(innovations)[0], _Smoother(run, prior)

        def at(values: Array, rows: Array) -> Array:
            """Zero before the first row and after the last."""
            return jnp.take(values, jnp.where(rows < 0, n, rows), axis=0, mode="fill", fill_value=0.0)

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            # A component reads the blocks that it has not switched off.
            time, h = new[:, self.position], self.h * (jnp.diag(_joined(kernel, new)[3]) > 0)
            columns = kernel._slope_columns()
            if columns is not None:
                h = (self.position in columns) * h @ self._drift()
            after = jnp.searchsorted(self.time, time, side="right")
            into = self._moves(jnp.maximum(time - self.time[jnp.maximum(after - 1, 0)], 0))
            onward = self._moves(jnp.maximum(self.time[jnp.minimum(after, n - 1)] - time, 0))
            cross = apply(prior - jax.vmap(sandwich)(into, at(run.explained, after - 1)), h)
            pushed = apply(onward, cross)
            mean = apply(into, at(states, after - 1)) @ h + (pushed * at(adjoints, after)).sum(1)
            if joint:
                return mean, self._joint_covariance(d, time, h)
            weights = smoother.regress(at(smoother.predicted, after), pushed[..., None])[..., 0]
            return mean, cross @ h - (weights * apply(at(smoother.revealed, after), weights)).sum(1)

        return predict

    def _joint_covariance(self, d: Array, time: Array, h: Array) -> Array:
        """Smooth the rows together with the new times, which join them as rows that say nothing."""
        times = jnp.concatenate([self.time, time])
        order = jnp.argsort(times)
        moves = self._moves(jnp.diff(times[order], prepend=times.min()))
        smoother = _Smoother(
            _Kalman(moves, self.h, self.g, jnp.append(d, jnp.full(len(time), IGNORED))[order]), self.prior
        )
        is_new = order >= len(d)
        places = jnp.flatnonzero(is_new, size=len(time))

        def chain(bridge: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            """The regression of the state at the last new time on that at this row."""
            bridge = product(bridge, row[0])
            return jnp.where(row[1], jnp.eye(len(h)), bridge), bridge

        bridges = jax.lax.scan(chain, jnp.zeros_like(self.prior), (smoother.back, is_new))[1][places]
        crosses = apply((smoother.predicted - smoother.revealed)[places], h)

        def step(regressions: Array, j: Array) -> tuple[Array, Array]:
            """The regression of f at each new time up to j on the state at j, and so row j of the covariance."""
            regressions = apply(bridges[j].T, regressions).at[j].set(h)
            return regressions, apply(regressions, crosses[j])

        lower = jax.lax.scan(step, jnp.zeros_like(crosses), jnp.arange(len(time)))[1]
        rank = jnp.argsort(order[places])
        return (lower + jnp.tril(lower, -1).T)[rank][:, rank]


class StateSpace(Solver):
    position: int

    name: ClassVar[str] = "state_space"
    uses_blas: ClassVar[bool] = False

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        return _StateCovariance(self.position, kernel, x, jitter)

    @classmethod
    def offer(cls, request: Request) -> Plan | Refusal:
        offers = []
        with jax.enable_x64(True):  # Within this trace, NumPy's work is done and JAX's gives only shapes.
            jax.eval_shape(lambda: offers.append(cls._offer(request, request.kernel._blocks(request.x))))  # type: ignore[arg-type]
        return offers[0]

    @classmethod
    def _offer(cls, request: Request, blocks: list[Block] | None) -> Plan | Refusal:
        if not blocks:
            return Refusal(NOT_MARKOV)
        if len(request.positions) != 1 or any(block.cycles or block.features is not None for block in blocks):
            return seasonal_plan(request, blocks)
        (position,) = request.positions
        length, size = request.length, sum(state_size(block.factors) for block in blocks)
        rows = request.rows(length, np.argsort(request.x[:, position], kind="stable"))
        value = 1e-6 + length * (1.5e-8 + 3e-9 * size**2 + 1e-10 * size**3)
        memory, operations = 64.0 * length * (size + 1) ** 2, len(request.x) * (3000.0 + 50 * size**3)
        parts = "Matérn kernels and waves" if any(block.waves for block in blocks) else "Matérn kernels"
        return Plan(cls(position), rows, f"{parts} on one column", memory, 2.7 * value, value, operations)
