"""Laplace's approximation for C classes, in O(Cn³) (Rasmussen and Williams 2006, section 3.5).

The likelihood's curvature couples the classes, so no diagonal sites exist: `Sites.mean` holds the point of
linearisation itself, of shape (n, C).
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._inference.latent.base import Inference, Sites
from gpzoo._inference.latent.laplace import Laplace
from gpzoo._inference.solvers.base import IGNORED, Predictor, prior, with_gradient
from gpzoo._inference.solvers.dense import Cholesky
from gpzoo._native.cholesky import lower_cholesky
from gpzoo.kernels import Kernel
from gpzoo.likelihoods import Softmax


def _hessians(p: Array) -> Array:
    """Each row's block of W: diag(π) − ππᵀ."""
    return p[:, :, None] * (jnp.eye(p.shape[1]) - p[:, None])


class _Curvature:
    """(K + W⁻¹)⁻¹ = E − E R (Σ_c E_c)⁻¹ Rᵀ E, where E_c = (K + diag(1/π_c))⁻¹ and R stacks identities."""

    def __init__(self, matrix: Array, f: Array, real: Array, differentiable: bool) -> None:
        self.probabilities = jax.nn.softmax(f) * real[:, None]
        variances = 1 / jnp.maximum(self.probabilities.T, 1 / IGNORED)
        factors = [Cholesky(matrix, d, differentiable) for d in variances]
        self.blocks = jnp.stack([factor.inverse() for factor in factors])
        self.shared = Cholesky(self.blocks.sum(0), 1.0 - real, differentiable)
        self.log_det = sum(factor.log_det for factor in factors) - jnp.log(variances).sum() + self.shared.log_det

    def solve(self, v: Array) -> Array:
        each = jnp.einsum("cij,jc->ic", self.blocks, v)
        return each - (self.blocks @ self.shared.solve(each.sum(1))).T

    def remaining(self, cross: Array, before: Array, joint: bool) -> Array:
        """The posterior covariance: (m, C, C), or (m, C, m, C) if joint."""
        each, identity = self.blocks @ cross, jnp.eye(len(self.blocks))
        shared = jnp.stack([self.shared.half_solve(block) for block in each])
        if joint:
            own = jnp.einsum("cab,cd->acbd", before - cross.T @ each, identity)
            return own + jnp.einsum("cia,dib->acbd", shared, shared)
        return (before - (cross * each).sum(1)).T[:, :, None] * identity + jnp.einsum("cia,dia->acd", shared, shared)


class SoftmaxLaplace(Laplace):
    title = "Laplace's approximation"
    caveat = 'Laplace gives cautious probabilities for well separated classes. latent="mcmc" is exact, and slower.'

    @classmethod
    def serves(cls, latent: str, likelihood: Any) -> bool:
        return isinstance(likelihood, Softmax)

    @classmethod
    def first_sites(cls, likelihood: Any, y: Any, extra: Any, functions: int) -> Sites:
        return Sites(np.zeros((len(y), functions)), np.ones(len(y)))

    def diagonal_sites(self, sites: Sites) -> Sites:
        """Sites at the mode that give every contrast between classes the average curvature."""
        mode = sites.mean
        p = jax.nn.softmax(mode)
        variance = jnp.minimum((mode.shape[1] - 1) / jnp.maximum((p * (1 - p)).sum(1), 1e-8), 1e6)
        return self.padded(Sites(self.likelihood._identified(mode + variance[:, None] * self._slope(mode)), variance))

    def outline(self, sites: Sites) -> tuple[Array, Array]:
        return self.diagonal_sites(sites)

    def from_outline(self, mean: Array, variance: Array) -> Sites:
        return Sites(mean, variance)

    def _matrix(self) -> Array:
        return self.kernel._gram(self.rows.x, self.rows.x) + jnp.diag(self.covariance.nugget)

    def _curvature(self, f: Array) -> _Curvature:
        return _Curvature(self._matrix(), f, self.rows.real, self.covariance.differentiable)

    def _slope(self, f: Array) -> Array:
        return jnp.asarray(jax.grad(self.log_likelihood)(f))

    def linearise(self, f: Array) -> Sites:
        return self.padded(Sites(f, jnp.full(len(f), 2.0)))  # W is at most ½, which serves the test of convergence.

    def solve(self, sites: Sites) -> tuple[Array, Array]:
        f, matrix = sites.mean, self._matrix()
        curvature = self._curvature(f)
        p, offset = curvature.probabilities, f - self.mean
        b = p * (offset - (p * offset).sum(1, keepdims=True)) + self._slope(f)
        alpha = b - curvature.solve(matrix @ b)
        return alpha, self.mean + matrix @ alpha

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        fixed = self.frozen()
        (f, alpha, sites, *_), converged = fixed.find_mode(start, tolerance)
        matrix, curvature = fixed._matrix(), fixed._curvature(f)
        marginal = curvature.remaining(matrix, jnp.diag(matrix), False)

        def half_trace(f: Array) -> Array:
            return -0.5 * fixed.total((marginal * _hessians(jax.nn.softmax(f))).sum((1, 2)))

        # As for one function: the evidence depends on K directly, and through the mode, on which only W depends.
        pull = jax.grad(half_trace)(f)
        pull -= curvature.solve(matrix @ pull)
        halves = jnp.concatenate([curvature.shared.half_solve(block) for block in curvature.blocks])
        weights = (0.5 * alpha + pull) @ alpha.T - 0.5 * (curvature.blocks.sum(0) - halves.T @ halves)
        surrogate = (weights * self._matrix()).sum() + ((alpha + pull) * self.mean).sum()
        return Inference(
            with_gradient(fixed.objective(f, alpha) - 0.5 * curvature.log_det, surrogate), sites, converged
        )

    def cavities(self, sites: Sites, factor: object = None) -> tuple[Array, Array]:
        f, matrix = sites.mean, self._matrix()
        curvature = self._curvature(f)
        marginal = curvature.remaining(matrix, jnp.diag(matrix), False)
        systems = jnp.stack([jnp.eye(f.shape[1]) - marginal @ _hessians(curvature.probabilities), marginal], 1)
        cavity = jax.lax.map(lambda system: jnp.linalg.solve(*system), systems)  # A batch could hang LAPACK.
        return f - jnp.einsum("icd,id->ic", cavity, self._slope(f)), cavity

    def integrate(self, mean: Array, variance: Array) -> Array:
        ridge = 1e-10 * variance[:, :1, :1] * jnp.eye(mean.shape[1]) + 1e-30 * jnp.eye(mean.shape[1])
        return jnp.asarray(self.likelihood._log_average(self.rows.y, mean, jax.vmap(lower_cholesky)(variance + ridge)))

    def predictor(self, sites: Sites) -> Predictor:
        curvature, slope = self._curvature(sites.mean), self._slope(sites.mean)

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            cross = kernel._gram(self.rows.x, new)
            return cross.T @ slope, curvature.remaining(cross, prior(kernel, new, joint), joint)

        return predict
