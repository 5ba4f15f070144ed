"""Any kernel, by Cholesky factorisation in O(n³).

The gradient of the log density in K is ½(ααᵀ − K⁻¹). That needs one inverse, far less than differentiating through
the factorisation.
"""

import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._inference.solvers.base import (
    LEAST_PIVOT,
    Covariance,
    Density,
    Factor,
    Plan,
    Request,
    Solver,
    constant,
    gaussian,
    with_gradient,
)
from gpzoo._native.cholesky import cholesky, invert, invert_triangle, solve_factored, solve_lower
from gpzoo._native.memory import blank
from gpzoo._native.squared_exponential import squared_exponential
from gpzoo.kernels import Kernel

_TILE = 128
"""The side of a block of the Gram matrix whose temporaries stay in the processor's cache."""


def log_determinant(pivots: Array, variance: Array) -> Array:
    return jnp.where((pivots**2 >= LEAST_PIVOT * variance).all(), 2 * jnp.log(pivots).sum(), jnp.nan)


class Cholesky(Factor):
    def __init__(self, matrix: Array, d: Array, differentiable: bool) -> None:
        self.differentiable = differentiable
        self.upper, _ = (cholesky.twin if differentiable else cholesky)(matrix, d, d)
        self.log_det = log_determinant(jnp.diag(self.upper), jnp.diag(matrix))

    def solve(self, v: Array) -> Array:
        return solve_factored(self.upper.T, v)

    def half_solve(self, v: Array) -> Array:
        return solve_lower(self.upper.T, v)

    def inverse(self) -> Array:
        upper = (invert.twin if self.differentiable else invert)(self.upper)[0]
        return jnp.triu(upper) + jnp.triu(upper, 1).T

    def inverse_diagonal(self) -> Array:
        (root,) = (invert_triangle.twin if self.differentiable else invert_triangle)(self.upper)
        return (jnp.triu(root) ** 2).sum(1)


def solve_all(matrix: Array, variance: Array, r: Array, d: Array) -> tuple[Array, Array, Array]:
    """The log density, α and the upper triangle of the inverse, all in the matrix's own memory."""
    upper, alpha = cholesky(*constant((matrix, d, r)))
    inverse, pivots = invert(upper)
    return gaussian(constant(r) @ alpha, log_determinant(pivots, constant(variance)), len(r)), alpha, inverse


def cotangent(alpha: Array, inverse: Array, rows: Array, columns: Array) -> Array:
    """A block of ½(ααᵀ − K⁻¹) with the lower triangle folded onto the upper, which a symmetric K allows."""
    weight = jnp.where(rows[:, None] == columns, 0.5, 1.0)
    return jnp.where(rows[:, None] <= columns, weight * (alpha[rows][:, None] * alpha[columns] - inverse), 0.0)


class DenseCovariance(Covariance):
    def __init__(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> None:
        super().__init__(kernel, x, jitter, differentiable)
        self.matrix = kernel._gram(x, x)  # XLA drops this where nothing reads it.
        form = kernel._shortcut("_gaussian_form")
        self.gaussian_form: tuple[Array, ...] = (form and form(x)) or ()
        """If the kernel has one, a single native routine builds the matrix, factorises it and takes the gradient."""
        self.tiled = len(x) > 2 * _TILE and not any(part._looks_up for part in kernel._walk())

    def _times(self, v: Array) -> Array:
        return self.matrix @ v

    def _factor(self, d: Array) -> Cholesky:
        return Cholesky(self.matrix, d, self.differentiable)

    def _halves(self, factor: Cholesky, cross: Array) -> tuple[Array, Array]:
        half = factor.half_solve(cross)
        return half, half

    def _log_density(self, r: Array, d: Array) -> Density:
        value, alpha, precisions, through_kernel = (self._fused if self.gaussian_form else self._general)(r, d)
        return Density(with_gradient(value, through_kernel + 0.5 * (alpha**2 - precisions) @ d - alpha @ r))

    def _log_value(self, r: Array, d: Array) -> Density:
        if self.gaussian_form:
            x, rates, variance = self.gaussian_form
            alpha, pivots = squared_exponential(x, rates, variance, d, r, gradient=False)
        else:
            upper, alpha = cholesky(_Tiles(self.x).upper_gram(self.kernel) if self.tiled else self.matrix, d, r)
            pivots = jnp.diag(upper)
        return Density(gaussian(r @ alpha, log_determinant(pivots, self.diagonal), len(r)))

    def _general(self, r: Array, d: Array) -> tuple[Array, Array, Array, Array]:
        """The log density, α, the inverse's diagonal, and a surrogate for the gradient through K."""
        n = len(r)
        if self.tiled:
            tiles = _Tiles(self.x)
            value, alpha, inverse = solve_all(tiles.upper_gram(constant(self.kernel)), self.diagonal, r, d)
            through_kernel = tiles.contract(self.kernel, alpha, inverse)
        else:
            value, alpha, inverse = solve_all(self.matrix, self.diagonal, r, d)
            through_kernel = (cotangent(alpha, inverse, jnp.arange(n), jnp.arange(n)) * self.matrix).sum()
        return value, alpha, jnp.diag(inverse), through_kernel

    def _fused(self, r: Array, d: Array) -> tuple[Array, Array, Array, Array]:
        """The same in one native routine, for a lone squared exponential: the default for a table of numbers."""
        x, rates, variance = self.gaussian_form
        alpha, pivots, precisions, total, spreads = squared_exponential(*constant((x, rates, variance, d, r)))
        value = gaussian(constant(r) @ alpha, log_determinant(pivots, constant(variance)), len(r))
        return value, alpha, precisions, total * jnp.log(jnp.where(variance > 0, variance, 1.0)) - spreads @ rates


class _Tiles:
    """The upper triangle of the Gram matrix, block by block: half the work, and one n × n array for any kernel."""

    def __init__(self, x: Array) -> None:
        self.x, self.n = x, len(x)
        count = -(-self.n // _TILE)
        self.side = 8 * -(-self.n // (8 * count))
        self.corners = jnp.asarray(self.side * np.column_stack(np.triu_indices(-(-self.n // self.side))))

    def _block(self, kernel: Kernel, corner: Array) -> Array:
        # At the matrix's edge JAX moves a slice inwards, so the last block overlaps the one before.
        first, second = (jax.lax.dynamic_slice_in_dim(self.x, corner[axis], self.side) for axis in (0, 1))
        return kernel._gram(first, second)

    def upper_gram(self, kernel: Kernel) -> Array:
        def fill(matrix: Array, corner: Array) -> tuple[Array, None]:
            return jax.lax.dynamic_update_slice(matrix, self._block(kernel, corner), tuple(corner)), None

        return jnp.asarray(jax.lax.scan(fill, blank(constant(self.x[:, 0]))[0], self.corners)[0])

    def contract(self, kernel: Kernel, alpha: Array, inverse: Array) -> Array:
        """Σ cotangent × K. Its reverse pass computes each block of K again instead of storing it."""

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def add(total: Array, corner: Array) -> tuple[Array, None]:
            rows, columns = (jnp.minimum(corner[axis], self.n - self.side) + jnp.arange(self.side) for axis in (0, 1))
            block = jax.lax.dynamic_slice(inverse, tuple(corner), (self.side, self.side))
            fresh = (rows >= corner[0])[:, None] & (columns >= corner[1])
            weights = jnp.where(fresh, cotangent(alpha, block, rows, columns), 0.0)
            return total + (weights * self._block(kernel, corner)).sum(), None

        return jax.lax.scan(add, jnp.zeros(()), self.corners)[0]


class Dense(Solver):
    name: ClassVar[str] = "dense"
    is_wide: ClassVar[bool] = True

    def for_moving_rows(self) -> "Dense":
        return _Moving()

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        return DenseCovariance(kernel, x, jitter, differentiable)

    @classmethod
    def offer(cls, request: Request) -> Plan:
        n = len(request.x)
        size = request.length if n <= 1536 else n  # Beyond that, padding costs more than compiling.
        entry = 3.5e-9 * request.terms + 5e-10 * len(request.positions)
        share = 0.1 if request.kernel._shortcut("_gaussian_form") else 0.6 if size > 2 * _TILE else 1.0
        value = 3e-6 + (2e-9 + share * entry) * size**2 + 9e-12 * size**3
        memory = 8.0 * request.needs.matrices * size**2
        return Plan(cls(), request.rows(size), "asked for", memory, 3 * value, value, float(n) ** 3)


class _Moving(Dense):
    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        covariance = DenseCovariance(kernel, x, jitter, differentiable)
        covariance.gaussian_form = ()  # That routine has no gradient in x.
        return covariance
