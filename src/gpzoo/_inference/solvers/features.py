"""Weight space: K = ΦΦᵀ with M features, in O(nM² + M³). With A = I + ΦᵀD⁻¹Φ, the weights have covariance A⁻¹."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._inference.solvers.base import (
    Covariance,
    Density,
    Factor,
    Plan,
    Predictor,
    Refusal,
    Request,
    Solver,
    by_row,
    constant,
    gaussian,
    guarded,
    inner,
    prior,
    with_gradient,
)
from gpzoo._native.cholesky import lower_cholesky, solve_factored, solve_lower
from gpzoo.kernels import Kernel


class Woodbury(Factor):
    def __init__(self, phi: Array, d: Array) -> None:
        self.phi, self.d = phi, d
        scaled = phi / jnp.sqrt(d)[:, None]
        precision = scaled.T @ scaled + jnp.eye(phi.shape[1])
        self.lower = lower_cholesky(precision)
        pivots = jnp.diag(self.lower)
        self.log_det = jnp.log(d).sum() + 2 * jnp.log(pivots).sum()
        self.lost = (jnp.diag(precision) / pivots**2).max()
        """The factor by which cancellation has magnified rounding."""

    def weights(self, v: Array) -> Array:
        return solve_factored(self.lower, self.phi.T @ (v / by_row(self.d, v)))

    def density(self, r: Array) -> tuple[Density, Array, Array]:
        """The log density of r, the mean of the weights, and α."""
        weights = self.weights(r)
        alpha = (r - self.phi @ weights) / self.d
        value = gaussian(alpha**2 @ self.d + weights @ weights, self.log_det, len(r))
        return guarded(value, self.lost / 1e11), weights, alpha

    def root(self) -> Array:
        """R with RᵀR the covariance of the weights."""
        return solve_lower(self.lower, jnp.eye(len(self.lower)))

    def solve(self, v: Array) -> Array:
        return (v - self.phi @ self.weights(v)) / by_row(self.d, v)

    def inverse_diagonal(self) -> Array:
        return (1 - ((self.phi @ self.root().T) ** 2).sum(1) / self.d) / self.d


class FeatureCovariance(Covariance):
    def __init__(
        self, kernel: Kernel, x: Array, jitter: Array | float, basis: Callable[[Kernel, Array], Array], complete: bool
    ) -> None:
        super().__init__(kernel, x, jitter)
        self.basis = basis
        self.complete = complete
        """Whether the features span the kernel at new rows too."""
        self.phi = self.root = basis(kernel, x)

    def _times(self, v: Array) -> Array:
        return self.phi @ (self.phi.T @ v)

    def _factor(self, d: Array) -> Woodbury:
        return Woodbury(self.phi, d)

    def smooth(self, factor: Factor, r: Array) -> tuple[Array, Array]:
        # Φw directly: going through α would magnify its rounding by the largest eigenvalue of K.
        assert isinstance(factor, Woodbury)
        fitted = self.phi @ factor.weights(r)
        alpha = (r - fitted) / factor.d
        return alpha, fitted + self.nugget * alpha

    def _log_density(self, r: Array, d: Array) -> Density:
        phi, variance, residual = constant((self.phi, d, r))
        factor = Woodbury(phi, variance)
        (value, error), weights, alpha = factor.density(residual)
        root = factor.root()
        solved = phi @ (root.T @ root) / variance[:, None]  # (K + D)⁻¹Φ
        inverse_diagonal = (1 - (solved * phi).sum(1)) / variance
        through_features = ((alpha[:, None] * weights - solved) * self.phi).sum()
        surrogate = through_features + 0.5 * (alpha**2 - inverse_diagonal) @ d - alpha @ r
        return Density(with_gradient(value, surrogate), error)

    def _log_value(self, r: Array, d: Array) -> Density:
        return Woodbury(self.phi, d).density(r)[0]

    def _predictor(self, r: Array, d: Array) -> Predictor:
        factor = self._factor(d)
        weights, root = factor.weights(r), factor.root()

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            phi = self.basis(kernel, new).T
            spread = inner(root @ phi, root @ phi, joint)
            if not self.complete:
                spread = spread + prior(kernel, new, joint) - inner(phi, phi, joint)
            return weights @ phi, spread

        return predict


def own_features(kernel: Kernel, x: Array) -> Array:
    features = kernel._features(x)
    assert features is not None
    return features


def _features_of(kernel: Kernel, x: Array) -> Array | None:
    return kernel._features(x)


def feature_count(request: Request) -> int:
    """The number of the kernel's own features, or 0 if it has no finite set."""
    with jax.enable_x64(True):
        shape = jax.eval_shape(_features_of, request.kernel, request.x[:2])
    return 0 if shape is None else int(shape.shape[1])


def feature_plan(solver: Solver, request: Request, count: int, reason: str) -> Plan:
    """The plan of any solver that works on the weights of this many features."""
    n, size = len(request.x), request.length
    value = 4e-6 + size * count * (4e-9 + 1e-9 * request.terms + 9e-11 * count) + 1e-11 * count**3
    operations = float(n * count**2 + count**3)
    return Plan(solver, request.rows(size), reason, 48.0 * size * count, 2.3 * value, value, operations)


class FeatureSpace(Solver):
    name: ClassVar[str] = "features"
    estimates_error: ClassVar[bool] = True
    has_weights: ClassVar[bool] = True

    def for_moving_rows(self) -> Solver:
        return self

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        complete = all(part._features_span_new_rows for part in kernel._walk())
        return FeatureCovariance(kernel, x, jitter, own_features, complete)

    @classmethod
    def offer(cls, request: Request) -> Plan | Refusal:
        count = feature_count(request)
        if not count:
            return Refusal("the kernel has no finite set of features", request.overrides("features"))
        if request.needs.noise_free:
            return Refusal("it needs noise above zero")
        return feature_plan(cls(), request, count, f"the kernel has {count} features")
