"""The dense solver on rows that share their inputs, at the cube of the number of distinct inputs.

Rows with one input tell the function only their precision-weighted mean, whose precision is the sum of theirs. What is
left, their scatter about that mean, is pure noise (Binois, Gramacy and Ludkovski 2018). Nothing is approximated. The
smaller matrix also stays well conditioned as the noise vanishes, where the whole one becomes singular.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.nodes import traced
from gpzoo._core.types import AnyArray
from gpzoo._inference.solvers.base import (
    IGNORED,
    LEAST_PIVOT,
    Covariance,
    Density,
    Factor,
    Plan,
    Predictor,
    Request,
    by_row,
    gaussian,
)
from gpzoo._inference.solvers.dense import Cholesky, Dense, DenseCovariance
from gpzoo.kernels import Kernel

_LEAST_ROWS = 256
"""Up to this many rows, folds gain more by sharing compiled code than by a smaller matrix."""


class _Pool:
    """The rows' noise variances d, pooled over each group of rows with one input."""

    def __init__(self, solver: "Replicates", d: Array) -> None:
        self.solver, self.d = solver, d
        precision = solver.totals(1 / d)
        self.variance = 1 / jnp.where(precision > 0, precision, 1 / IGNORED)  # A group of padding has no rows.
        self.share = 1 / d / precision[solver.groups]
        self.others = 1 / d * (precision[solver.groups] - 1 / d) / precision[solver.groups]
        """(1 − share) / d, in a form that is exactly zero for a row on its own."""
        self.log_det = jnp.log(d).sum() - jnp.log(self.variance).sum()
        """What the whole matrix's log determinant has beyond the pooled one's."""

    def means(self, v: Array) -> Array:
        return self.solver.totals(by_row(self.share, v) * v)

    def scatter(self, v: Array) -> Array:
        rough = v - self.means(v)[self.solver.groups]
        return rough - self.means(rough)[self.solver.groups]  # A tiny d would magnify the first mean's rounding.


class _PooledFactor(Factor):
    def __init__(self, pool: _Pool, distinct: Factor, check: Array) -> None:
        self.pool, self.distinct, self.groups = pool, distinct, pool.solver.groups
        self.log_det = distinct.log_det + pool.log_det + check

    def solve(self, v: Array) -> Array:
        pool = self.pool
        solved = self.distinct.solve(pool.means(v))
        return pool.scatter(v) / by_row(pool.d, v) + by_row(pool.share, v) * solved[self.groups]

    def inverse_diagonal(self) -> Array:
        return self.pool.others + self.pool.share**2 * self.distinct.inverse_diagonal()[self.groups]


class _PooledCovariance(Covariance):
    def __init__(
        self, solver: "Replicates", kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool
    ) -> None:
        super().__init__(kernel, x, jitter, differentiable)
        self.solver, self.distinct = solver, DenseCovariance(kernel, x[solver.firsts], jitter, differentiable)

    def _check(self, d: Array) -> Array:
        """NaN if a repeated row's noise is lost beside the prior variance, since its predictions would be rounding."""
        is_first = self.solver.firsts[self.solver.groups] == jnp.arange(len(d))
        return jnp.where((is_first | (d >= LEAST_PIVOT * self.diagonal)).all(), 0.0, jnp.nan)

    def _times(self, v: Array) -> Array:
        return self.distinct._times(self.solver.totals(v))[self.solver.groups]

    def _factor(self, d: Array) -> Factor:
        pool = _Pool(self.solver, d)
        return _PooledFactor(pool, Cholesky(self.distinct.matrix, pool.variance, self.differentiable), self._check(d))

    def _with_scatter(self, of_means: Density, pool: _Pool, r: Array) -> Density:
        scatter = gaussian((pool.scatter(r) ** 2 / pool.d).sum(), pool.log_det, len(r) - len(pool.variance))
        return Density(of_means.value + scatter + self._check(pool.d))

    def _log_density(self, r: Array, d: Array) -> Density:
        pool = _Pool(self.solver, d)
        return self._with_scatter(self.distinct._log_density(pool.means(r), pool.variance), pool, r)

    def _log_value(self, r: Array, d: Array) -> Density:
        pool = _Pool(self.solver, d)
        return self._with_scatter(self.distinct._log_value(pool.means(r), pool.variance), pool, r)

    def _predictor(self, r: Array, d: Array) -> Predictor:
        pool = _Pool(self.solver, d)
        return self.distinct._predictor(pool.means(r), pool.variance)


class Replicates(Dense):
    firsts: AnyArray = traced()
    """For each group, one of its rows. The last is repeated as padding."""
    groups: AnyArray = traced()
    """For each row, its group."""

    def totals(self, v: Array) -> Array:
        return jax.ops.segment_sum(v, self.groups, len(self.firsts))

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        return _PooledCovariance(self, kernel, x, jitter, differentiable)


def pooled(plan: Plan, request: Request) -> Plan:
    """The dense solver's plan on the distinct inputs, if that is smaller."""
    if len(request.x) <= _LEAST_ROWS or request.needs.dense_only or request.needs.noise_free:
        return plan
    _, firsts, groups = np.unique(request.x, axis=0, return_index=True, return_inverse=True)
    smaller = Dense.offer(replace(request, x=request.x[firsts]))
    if len(firsts) == len(request.x) or len(smaller.rows) >= len(plan.rows):
        return plan
    solver = Replicates(firsts[smaller.rows], groups.ravel()[plan.rows])
    length = len(plan.rows)
    return replace(
        plan,
        solver=solver,
        reason=f"{plan.reason}; the rows are pooled at their {len(firsts):,} distinct inputs",
        memory=smaller.memory + 200.0 * length,
        seconds=smaller.seconds + 1e-7 * length,
        value_seconds=smaller.value_seconds + 3e-8 * length,
    )
