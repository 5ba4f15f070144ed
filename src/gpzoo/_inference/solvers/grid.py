"""A stationary kernel on a regular grid of m cells with u gaps: exact, in O(m² + u²m) time and O(um) memory.

T is the Toeplitz covariance of the whole grid, noise included, and P its inverse. With the gaps at u,
K⁻¹ = P − P[:, u] P[u, u]⁻¹ P[u, :] and log|K| = log|T| + log|P[u, u]|. Durbin's recursion gives P's first column,
and from it the Gohberg–Semencul formula applies P by FFT. Terms with M features, such as regressors, are added by
Woodbury's identity, and cost about as much as M more gaps.
"""

import functools
import math
from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.nodes import traced
from gpzoo._core.parameters import Floats
from gpzoo._core.types import AnyArray, Indices, PyTree
from gpzoo._inference.solvers import dense
from gpzoo._inference.solvers.base import (
    IGNORED,
    Covariance,
    Density,
    Factor,
    Moments,
    Plan,
    Predictor,
    Refusal,
    Request,
    Solver,
    constant,
    gaussian,
    guarded,
    inner,
    with_gradient,
)
from gpzoo._inference.solvers.features import feature_count, own_features
from gpzoo._native import toeplitz
from gpzoo._native.cholesky import lower_cholesky, solve_factored, solve_lower
from gpzoo.kernels import Kernel
from gpzoo.kernels._base import has_white

_ROUNDING = 10 * np.finfo(float).eps
_MOST_FOR_FORECASTS = 512
"""With more gaps and features than this, a convolution for each costs more than solving for each new point."""
_MOST_TO_PREDICT_DENSELY = 192
"""Up to this many rows, Cholesky's factorisation predicts sooner than FFTs do, and compiles far sooner."""
_MOST_FOR_FALLBACK = 2048
"""Up to this many cells and without features, an evaluation that loses accuracy is redone densely. Else it is NaN."""


def find_grid(x: Floats) -> tuple[Indices, float, str] | None:
    """Each point's cell, the step, and a remark, if the points are distinct and lie on a regular grid."""
    ordered = np.sort(x)
    gaps = np.diff(ordered)
    if len(x) < 2 or gaps.min() <= 1e-7 * (ordered[-1] - ordered[0]):
        return None
    step = (ordered[-1] - ordered[0]) / np.round(gaps / gaps.min()).sum()
    cells = np.round((x - ordered[0]) / step)
    rounding = min(4 * np.spacing(np.abs(x).max()) + 1e-14 * np.ptp(x), 1e-7 * step)
    if np.abs(x - ordered[0] - step * cells).max() <= rounding:
        return cells.astype(int), float(step), ""
    decimals = next((places for places in range(3, 10) if np.array_equal(np.round(x, places), x)), None)
    for phase in (0.5, 0.0) if decimals else ():
        months = np.round(12 * x - phase)
        moved = np.abs((months + phase) / 12 - x).max()
        if moved <= 0.5001 * 10.0 ** -(decimals or 0) and len(np.unique(months)) == len(x):
            return (months - months.min()).astype(int), 1 / 12, f" (rounded months, moved by at most {moved:.1g})"
    return None


def _grid_size(m: int) -> int:
    """A length whose double has small prime factors only."""
    base = 1 << max(m.bit_length() - 1, 4)
    return next(size for size in (base * k // 8 for k in (8, 9, 10, 12, 16)) if size >= m)


class Grid(Solver):
    position: int
    """The column of x that the kernel acts on."""
    cells: AnyArray = traced()
    """Each row's cell. A padding row's lies outside the grid."""
    gaps: AnyArray = traced()
    """The empty cells in order, padded in the same way."""
    m: AnyArray = traced()
    step: float = traced()
    size: int
    """The length of the arrays: at least m, and shared by grids of nearly the same length."""
    is_short: bool
    """Whether predictions are made as the dense solver makes them."""
    featured: tuple[int, ...] = ()
    """Which of the kernel's summands are not stationary on that column, and enter by their features."""

    name: ClassVar[str] = "grid"
    is_wide: ClassVar[bool] = True
    estimates_error: ClassVar[bool] = True

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        return _GridCovariance(self, kernel, x, jitter)

    @classmethod
    def offer(cls, request: Request) -> Plan | Refusal:
        needs, n = request.needs, len(request.x)
        summands = [replace(request, kernel=term) for term in request.kernel._summands()]
        featured = tuple(
            i for i, one in enumerate(summands) if not all(k._shortcut("stationary") for k in one.kernel._walk())
        )
        positions = sorted({p for i, one in enumerate(summands) if i not in featured for p in one.positions})
        # White noise within such a term would differ from row to row.
        counts = [0 if has_white(summands[i].kernel) else feature_count(summands[i]) for i in featured]
        if len(positions) != 1 or not all(counts):
            return Refusal("the kernel is not stationary on one column", request.overrides("stationary"))
        if needs.not_grid or needs.noise_free:
            return Refusal(needs.not_grid or "it needs noise above zero")
        time = request.x[:, positions[0]]
        found = find_grid(time)
        if found is None:
            distinct = np.unique(time)
            distinct = distinct[np.diff(distinct, prepend=-np.inf) > 1e-7 * np.ptp(time)]
            if len(distinct) < n and find_grid(distinct):
                return Refusal("some inputs are equal or nearly so", gives_way=True)
            return Refusal("the inputs are not on a regular grid")
        cells, step, remark = found
        m = int(cells.max()) + 1
        if m > 50 * n:
            return Refusal("the grid is nearly all gaps")
        size, gaps = _grid_size(max(m, request.room)), np.setdiff1d(np.arange(m), cells)
        length, u = size if request.pad else n, len(gaps)
        slots = 8 * -(-u // 8) or 1
        cells = np.pad(cells, (0, length - n), constant_values=size)
        features = sum(counts)
        remark += f", and {features} features" if features else ""
        rank = slots + features
        # Each feature takes several transforms, and then a value needs most of what a gradient does.
        transforms = bool(features) * (4e-5 + size * (1e-7 + features * (2e-8 + 1e-10 * rank)))
        gaps, is_short = np.pad(gaps, (0, slots - u), constant_values=size), len(cells) <= _MOST_TO_PREDICT_DENSELY
        return Plan(
            cls(positions[0], cells, gaps, m, step, size, is_short, featured),
            request.rows(length),
            f"a stationary kernel on a regular grid of {m} cells with {u} gaps{remark}",
            memory=8.0 * size * (4 * slots + 16 * features + 100),
            seconds=4e-5
            + 2.5e-10 * m**2
            + size * (1.5e-7 + 2e-8 * request.terms + slots * (2e-8 + 1e-10 * slots))
            + 1.5 * transforms,
            value_seconds=2e-6
            + 2e-10 * m**2
            + size * (1e-8 * request.terms + slots * (5e-9 + 8e-11 * slots))
            + transforms,
            operations=2e5 + 10.0 * m**2 + u * m * (2 * u + 50 * math.log2(m)) + 6e10 * transforms,
        )

    def spread(self, v: Array) -> Array:
        """From rows to cells, along the last axis."""
        n = len(self.cells)
        rows = jnp.full(self.size, n).at[self.cells].set(jnp.arange(n), mode="drop")
        return jnp.take(v, rows, axis=-1, mode="fill", fill_value=0.0)

    def gather(self, v: Array, fill: float = 0.0) -> Array:
        return jnp.take(v, self.cells, axis=-1, mode="fill", fill_value=fill)

    def fft(self, v: Array) -> Array:
        return jnp.fft.rfft(v, 2 * self.size)

    def spectrum(self, column: Array) -> Array:
        """The eigenvalues of the circulant matrix that holds the Toeplitz matrix with this first column."""
        return 2 * self.fft(column).real - column[0]

    def ifft(self, spectrum: Array) -> Array:
        return jnp.where(jnp.arange(self.size) < self.m, jnp.fft.irfft(spectrum)[..., : self.size], 0.0)


class _Inverse(Factor):
    """K⁻¹, acting on vectors over the cells that are zero in the gaps."""

    def __init__(self, grid: Grid, covariances: Array, noise: Array, features: Array) -> None:
        """`features` has a row over the cells for each."""
        column = covariances.at[0].add(noise)
        self.grid, self.column, self.noise = grid, column, noise
        self.first, self.last, log_det, rows = toeplitz.inverse(column, grid.m * 1.0, grid.gaps * 1.0)
        self.factors = grid.fft(jnp.stack([self.first, self.last]))
        self.spectrum = grid.spectrum(column)
        self.observed = grid.spread(jnp.ones(len(grid.cells)))
        corner = jnp.take(rows, grid.gaps, axis=1, mode="fill", fill_value=0.0) + jnp.diag(1.0 * (grid.gaps >= grid.m))
        lower = lower_cholesky(corner)
        # An FFT straight after a triangular solve trips a layout check in XLA's CPU backend, so multiply instead.
        self.low_rank = solve_lower(lower, jnp.eye(len(lower))) @ rows
        self.log_det = log_det + 2 * jnp.log(jnp.diag(lower)).sum()
        self.features, self.lost = features, jnp.zeros(())
        if len(features):
            self._add(features)

    def _add(self, features: Array) -> None:
        """Woodbury's identity takes one more row of `low_rank` from the inverse for each feature."""
        solved = self.apply(features)
        precision = solved @ features.T + jnp.eye(len(features))
        lower = lower_cholesky(precision)
        self.root = solve_lower(lower, jnp.eye(len(lower)))
        self.low_rank = jnp.vstack([self.low_rank, self.root @ solved])
        self.log_det += 2 * jnp.log(jnp.diag(lower)).sum()
        # The matrix is symmetric but for the error in `solved`, which shows in the determinant as it does here.
        scaled = self.root @ precision @ self.root.T
        self.lost = (
            jnp.abs(scaled - jnp.eye(len(lower))).sum() + _ROUNDING * (jnp.diag(precision) / jnp.diag(lower) ** 2).max()
        )

    def solved_features(self) -> Array:
        """K⁻¹ applied to each feature."""
        return jnp.asarray(self.root.T @ self.low_rank[-len(self.features) :])

    def apply(self, v: Array) -> Array:
        return self._apply(v, self.grid.fft(v), self.factors)

    def _apply(self, v: Array, spectrum: Array, factors: Array) -> Array:
        grid = self.grid
        halves = factors * grid.fft(grid.ifft(factors.conj() * spectrum[..., None, :]))
        whole = grid.ifft(halves[..., 0, :] - halves[..., 1, :]) / self.first[0]
        return jnp.asarray(self.observed * (whole - (v @ self.low_rank.T) @ self.low_rank))

    def residual(self, v: Array, solved: Array) -> Array:
        stationary = self.observed * self.grid.ifft(self.spectrum * self.grid.fft(solved))
        return jnp.asarray(v - stationary - (solved @ self.features.T) @ self.features)

    def solve(self, v: Array) -> Array:
        # The formula is not backward stable; a step of refinement restores the digits that predictions need.
        v = self.grid.spread(v.T)
        solved = self.apply(v)
        return self.grid.gather(solved + self.apply(self.residual(v, solved))).T

    def inverse_diagonal(self) -> Array:
        whole = jnp.cumsum(self.first**2 - self.last**2) / self.first[0]
        return self.grid.gather(whole - (self.low_rank**2).sum(0), fill=1 / IGNORED)

    def condition(self) -> Array:
        """A bound on K's condition number."""
        return (self.spectrum.max() + (self.features**2).sum()) / self.noise

    def forecast(self, by_lag: Array, alpha: Array, cells: Array, features: Array, joint: bool) -> tuple[Array, Array]:
        """The function's mean, and its variance or covariance, at these later cells, where it has these features.

        Every product with the covariances of a later cell is an entry of one convolution. From one cell to the next, a
        full grid's error variance grows by (a² − b²)/P₀₀, where a and b are such products with P's last and first
        columns. That follows from the Gohberg–Semencul formula. Covariances grow likewise along each diagonal.
        """
        grid, index = self.grid, jnp.arange(2 * self.grid.size)
        alpha, last = grid.spread(alpha), jnp.take(self.first, grid.m - 1 - index[: grid.size], mode="clip")
        rows = jnp.vstack([jnp.where(index[: grid.size] < grid.m, last, 0.0), self.first, alpha, self.low_rank])
        products = jnp.fft.irfft(grid.fft(rows) * grid.fft(by_lag))
        a, b = jnp.where(index == grid.m, 1.0, jnp.roll(products[0], 1)), products[1]
        if joint:
            earlier = cells - index[:, None]
            a, b = (jnp.where(earlier >= grid.m, part[earlier], 0.0) for part in (a, b))
            errors = (a.T @ a - b.T @ b) / self.first[0] - self.noise * (cells[:, None] == cells)
        else:
            errors = jnp.cumsum(jnp.where(index >= grid.m, a**2 - b**2, 0.0))[cells] / self.first[0] - self.noise
        gaps, through_features = jnp.split(products[3:, cells], [len(grid.gaps)])
        if len(features):
            through_features -= self.root @ features
        spread = errors + inner(gaps, gaps, joint) + inner(through_features, through_features, joint)
        return products[2, cells] + (self.features @ alpha) @ features, spread

    def density_parts(self, y: Array) -> tuple[Array, Array, Array]:
        """α = K⁻¹y, αᵀKα, and the derivative in each entry of T's first column.

        The last is the sums along the diagonals of ½(ααᵀ − K⁻¹). Transforms go together wherever they can, because XLA
        plans each call anew, which for a short series costs three times the transform.
        """
        grid = self.grid
        ends = jnp.stack([self.first, self.last])
        spectra = grid.fft(jnp.vstack([ends, (grid.m - jnp.arange(grid.size)) * ends, y]))
        alpha = self._apply(y, spectra[4], spectra[:2])

        def power(rows: Array) -> Array:
            transformed = grid.fft(rows)
            return transformed.real**2 + transformed.imag**2

        powers = power(jnp.vstack([alpha, self.low_rank[:8]]))
        weighted = (spectra[0].conj() * spectra[2] - spectra[1].conj() * spectra[3]) / self.first[0]
        total = functools.reduce(jnp.add, powers)
        if len(self.low_rank) > 8:
            others = jnp.pad(self.low_rank[8:], ((0, -len(self.low_rank) % 8), (0, 0))).reshape(-1, 8, grid.size)
            total = jax.lax.scan(lambda total, rows: (total + power(rows).sum(0), None), total, others)[0]
        own, gradient = grid.ifft(jnp.stack([powers[0], total - weighted])) * np.append(0.5, np.ones(grid.size - 1))
        return alpha, 2 * own @ self.column + ((self.features @ alpha) ** 2).sum(), gradient


class _GridCovariance(Covariance):
    def __init__(self, grid: Grid, kernel: Kernel, x: Array, jitter: Array | float) -> None:
        super().__init__(kernel, x, jitter)
        self.grid = grid
        self.column = jnp.where(jnp.arange(grid.size) < grid.m, self._by_lag(grid.size), 0.0)
        self.features = grid.spread(self._features(x))

    def _by_lag(self, count: int) -> Array:
        """The stationary terms' covariance at each of so many lags."""
        lags = jnp.zeros((count, self.x.shape[1])).at[:, self.grid.position].set(self.grid.step * jnp.arange(count))
        terms = [term for i, term in enumerate(self.kernel._summands()) if i not in self.grid.featured]
        return functools.reduce(jnp.add, [term._gram(lags[:1], lags)[0] for term in terms])

    def _features(self, x: Array) -> Array:
        """The other terms' features, as rows."""
        terms = self.kernel._summands()
        return jnp.vstack([jnp.zeros((0, len(x))), *(own_features(terms[i], x).T for i in self.grid.featured)])

    def _times(self, v: Array) -> Array:
        grid = self.grid
        v = grid.spread(v)
        return grid.gather(grid.ifft(grid.spectrum(self.column) * grid.fft(v)) + (self.features @ v) @ self.features)

    def _factor(self, d: Array) -> _Inverse:
        return _Inverse(self.grid, self.column, d[0], self.features)

    def smooth(self, factor: PyTree, r: Array) -> tuple[Array, Array]:
        # Not refined: leave-one-out divides α by the inverse's diagonal, which is not either.
        alpha = self.grid.gather(factor.apply(self.grid.spread(r)))
        return alpha, r - (factor.noise - self.nugget) * alpha

    def _predictor(self, r: Array, d: Array) -> Predictor:
        if self.grid.is_short:
            return dense.DenseCovariance(self.kernel, self.x, 0.0, False)._predictor(r, d)
        grid, inverse = self.grid, self._factor(d)
        alpha = inverse.solve(r)

        def cells_of(x: Array) -> Array:
            return jnp.asarray((x[:, grid.position] - self.x[0, grid.position]) / grid.step + grid.cells[0])

        def ahead(new: Array, joint: bool = False) -> tuple[Array, Moments]:
            places = cells_of(jnp.vstack([self.x, new]))
            cells = places[len(r) :].round().astype(int)
            serves = (jnp.abs(places - places.round()).max() < 1e-10) & (grid.m <= cells).all()
            serves &= (cells < 2 * grid.size - 1).all() & (inverse.condition() <= 1e8)
            lags = 2 * grid.size
            return serves, lambda: inverse.forecast(self._by_lag(lags), alpha, cells, self._features(new), joint)

        anywhere = self._through_cross_covariances(inverse, alpha)
        if len(inverse.low_rank) > _MOST_FOR_FORECASTS:
            return anywhere
        return self._with_forecasts(anywhere, ahead, functools.partial(ahead, joint=True))

    def _halves(self, factor: PyTree, cross: Array) -> tuple[Array, Array]:
        # With v ≈ K⁻¹k, the form 2kᵀv − vᵀKv is wrong only to second order in v's error.
        cells = self.grid.spread(cross.T)

        def refine(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            solved = state[0] + factor.apply(state[1])
            return solved, factor.residual(cells, solved)

        # Even the second order shows in a variance once K's condition number is large.
        steps = 1 + (factor.condition() > np.array([1e8, 1e10])).sum()
        solved, residual = jax.lax.fori_loop(0, steps, refine, (jnp.zeros_like(cells), cells))
        return solved.T, (cells + residual).T

    def _log_density(self, r: Array, d: Array) -> Density:
        grid, live = self.grid, self.column.at[0].add(d[0])
        column, residuals = constant((live, r))
        y, inverse = grid.spread(residuals), _Inverse(grid, *constant((self.column, d[0], self.features)))
        self.last_factor = inverse
        alpha, quadratic, gradient = inverse.density_parts(y)
        value, error = self._corrected(y @ alpha, quadratic, inverse)
        through_features = jnp.zeros(())
        if grid.featured:
            slopes = (inverse.features @ alpha)[:, None] * alpha - inverse.solved_features()
            through_features = (slopes * self.features).sum()
        found = value, grid.gather(alpha), gradient
        if grid.size <= _MOST_FOR_FALLBACK and not grid.featured:
            found = jax.lax.cond(error <= 1, lambda: found, lambda: self._densely(column, residuals))
        value, alpha, gradient = found
        return Density(with_gradient(value, gradient @ live + through_features - alpha @ r), error)

    def _corrected(self, fit: Array, quadratic: Array, inverse: _Inverse) -> Density:
        """The density from yᵀα and αᵀKα. They are equal if α is exact, and 2yᵀα − αᵀKα is right to second order."""
        return self._density(2 * fit - quadratic, inverse.log_det, jnp.abs(fit - quadratic) + inverse.lost)

    def _density(self, quadratic: Array, log_det: Array, doubt: Array) -> Density:
        cells = self.grid.cells
        value = gaussian(quadratic, log_det + (cells >= self.grid.m).sum() * np.log(IGNORED), len(cells))
        return guarded(value, doubt / (1e-5 + 1e-8 * jnp.abs(quadratic)))

    def _log_value(self, r: Array, d: Array) -> Density:
        grid, y = self.grid, self.grid.spread(r)
        if grid.featured:
            inverse = self._factor(d)
            alpha = inverse.apply(y)
            return self._corrected(y @ alpha, alpha @ (y - inverse.residual(y, alpha)), inverse)
        column = self.column + jnp.where(jnp.arange(grid.size) == 0, d[0], 0.0)
        variances, errors, units, predictor = toeplitz.innovations(column, grid.m * 1.0, y, grid.gaps * 1.0)
        log_det = jnp.log(variances).sum()
        if len(grid.gaps) > 1:  # A grid without gaps has one empty slot.
            # The missing values are integrated out, as the coefficients of a regression with a flat prior.
            weighted = units / variances
            corner = weighted @ units.T + jnp.diag(1.0 * (grid.gaps >= grid.m))
            lower = lower_cholesky(corner)
            errors -= solve_factored(lower, weighted @ errors) @ units
            log_det += 2 * jnp.log(jnp.diag(lower)).sum()
        quadratic = (errors**2 / variances).sum()
        # Each variance is what cancellation has left of the prior's, and the last is the least. The recursion's own
        # rounding grows with the size of its filter (Cybenko 1980).
        rounding = _ROUNDING * jnp.abs(predictor).sum() ** 2 * column[0] / variances[grid.m - 1]
        return self._density(quadratic, log_det, rounding * (quadratic + grid.m))

    def _densely(self, column: Array, r: Array) -> tuple[Array, Array, Array]:
        cells, rows = self.grid.cells, jnp.arange(len(r))
        real = cells < self.grid.m
        lags = jnp.where(real[:, None] & real, jnp.abs(cells[:, None] - cells), self.grid.size)
        matrix = jnp.take(column, lags, mode="fill", fill_value=0.0)
        value, alpha, inverse = dense.solve_all(matrix, column[0], r, jnp.where(real, 0.0, IGNORED))
        by_entry = dense.cotangent(alpha, inverse, rows, rows)
        return value, alpha, jnp.zeros_like(column).at[lags].add(by_entry, mode="drop")
