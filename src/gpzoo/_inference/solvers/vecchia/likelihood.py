"""The density of the rows as a product of conditionals, each row given its neighbours among the earlier ones.

In a block of the neighbours and then the row, let C be the covariance with the noise and r the values. With b the
neighbours' weights in predicting the row, u = (−b, 1) gives the error e = uᵀr, of variance F = uᵀCu. The rows' joint
precision is Σ uuᵀ / F. With a = (the neighbours' C⁻¹r, 0), the gradient of a conditional's log density is
½(e²/F² − 1/F) uuᵀ + (e/F) uaᵀ in C, and −(e/F) u in r.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._inference.solvers.base import (
    LEAST_PIVOT,
    LOG_2PI,
    Covariance,
    Density,
    Factor,
    Predictor,
    constant,
    with_gradient,
)
from gpzoo._inference.solvers.vecchia.blocks import Blocks, take, with_blank
from gpzoo._inference.solvers.vecchia.kriging import local_predictor
from gpzoo._native.blocks import solve_blocks
from gpzoo.kernels import Kernel

_T = TypeVar("_T")


class Table(NamedTuple):
    """The blocks, in batches."""

    rows: Any
    """For each batch, as (m + 1, blocks): each block's neighbours and then its own row."""
    weights: Any
    """The rows that each block stands for: 1, more in a sketch, and 0 if it only fills its batch."""
    count: Any
    """The batches in use. It is data, so that a sketch shares the compiled code."""

    def fold(self, add: Callable[[_T, Array, Array], _T], start: _T) -> _T:
        """Pass a total through `add`, with the rows and the weights of each batch."""
        total: _T = jax.lax.fori_loop(0, self.count, lambda i, total: add(total, self.rows[i], self.weights[i]), start)
        return total


class _Batch(NamedTuple):
    """Those of one batch."""

    u: Array
    a: Array
    error: Array
    precision: Array
    """1/F."""

    def value(self, weights: Array) -> Array:
        """The weighted sum of their log densities."""
        return -0.5 * weights @ (self.error**2 * self.precision - jnp.log(self.precision) + LOG_2PI)


def _conditionals(below: Array, rows: Array, r: Array, variance: Array) -> _Batch:
    m, values, diagonal = len(rows) - 1, take(r, rows), take(variance, rows)
    cross = below[-m:]
    b, a = solve_blocks(below[:-m], diagonal[:m], cross, values[:m])
    left = diagonal[m] - (b * cross).sum(0)
    precision = jnp.where(left >= LEAST_PIVOT * diagonal[m], 1 / left, jnp.nan)
    last = jnp.ones_like(b[:1])
    return _Batch(jnp.vstack([-b, last]), jnp.vstack([a, 0 * last]), values[m] - (a * cross).sum(0), precision)


class SparseFactor(Factor):
    """The precision that the conditionals imply. It computes them again for each use, so as to store nothing."""

    def __init__(self, covariance: "Conditionals", d: Array) -> None:
        self.covariance, self.d = covariance, d

    def _sum(self, r: Array, term: Any) -> Array:
        """For each row, the sum over the blocks that hold it of this function of their conditionals."""
        kernel, table = self.covariance.kernel, self.covariance.table
        x, r, variance = with_blank(self.covariance.x, r, self.covariance.diagonal + self.d)
        blocks = Blocks(kernel, x)

        def add(total: Array, rows: Array, _: Array) -> Array:
            return total.at[rows].add(term(_conditionals(blocks.below_diagonal(kernel, rows), rows, r, variance)))

        return table.fold(add, jnp.zeros_like(r))[:-1]

    def solve(self, v: Array) -> Array:
        if v.ndim > 1:
            return jnp.asarray(jax.lax.map(self.solve, v.T).T)
        return self._sum(v, lambda found: found.u * found.error * found.precision)

    def inverse_diagonal(self) -> Array:
        return self._sum(jnp.zeros_like(self.d), lambda found: found.u**2 * found.precision)


class Conditionals(Covariance):
    def __init__(self, kernel: Kernel, x: Array, jitter: Array | float, table: Table, in_prediction: int) -> None:
        super().__init__(kernel, x, jitter)
        self.table, self.in_prediction = table, in_prediction

    def _predictor(self, r: Array, d: Array) -> Predictor:
        return local_predictor(self, r, d, self.in_prediction)

    def _factor(self, d: Array) -> SparseFactor:
        return SparseFactor(self, d)

    def smooth(self, factor: Factor, r: Array) -> tuple[Array, Array]:
        assert isinstance(factor, SparseFactor)
        alpha = factor.solve(r)
        return alpha, r - (factor.d - self.nugget) * alpha

    def _log_value(self, r: Array, d: Array) -> Density:
        x, r, variance = with_blank(self.x, r, self.diagonal + d)
        blocks = Blocks(self.kernel, x)

        def add(total: Array, rows: Array, weights: Array) -> Array:
            return total + _conditionals(blocks.below_diagonal(self.kernel, rows), rows, r, variance).value(weights)

        return Density(self.table.fold(add, jnp.zeros(())))

    def _log_density(self, r: Array, d: Array) -> Density:
        """Each batch adds its part of the gradient as it goes, so that no reverse pass has anything to store."""
        x, r, variance = with_blank(self.x, r, self.diagonal + d)
        leaves, structure = jax.tree.flatten(self.kernel)
        live = {i: jnp.asarray(leaf) for i, leaf in enumerate(leaves) if jnp.result_type(leaf).kind == "f"}, r, variance
        (parameters, r, variance), blocks = constant(live), Blocks(constant(self.kernel), constant(x))
        later, earlier = (part.astype(np.int32) for part in np.tril_indices(self.table.rows.shape[1], -1))

        def add(totals: Any, rows: Array, weights: Array) -> Any:
            def entries(parameters: dict[int, Array]) -> Array:
                kernel = jax.tree.unflatten(structure, [parameters.get(i, leaf) for i, leaf in enumerate(leaves)])
                return blocks.below_diagonal(kernel, rows)

            value, by_kernel, by_r, by_variance = totals
            below, pull_back = jax.vjp(entries, parameters)
            u, a, error, precision = found = _conditionals(below, rows, r, variance)
            v = weights * precision * (0.5 * (error**2 * precision - 1) * u + error * a)
            (more,) = pull_back(take(u, later) * take(v, earlier) + take(v, later) * take(u, earlier))
            return (
                value + found.value(weights),
                jax.tree.map(jnp.add, by_kernel, more),
                by_r.at[rows].add(-weights * error * precision * u),
                by_variance.at[rows].add(u * v),
            )

        value, *gradient = self.table.fold(add, (jnp.zeros(()), *jax.tree.map(jnp.zeros_like, live)))
        surrogate = sum(map(jnp.vdot, jax.tree.leaves(gradient), jax.tree.leaves(live)))
        return Density(with_gradient(value, jnp.asarray(surrogate)))
