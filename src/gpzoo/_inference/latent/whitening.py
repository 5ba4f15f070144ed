"""The function as f = centre + A z, where N(centre, AAᵀ) is its posterior under Gaussian sites and z ~ N(0, I).

The true posterior is that Gaussian times exp(remainder), with the remainder the log likelihood less the log sites. The
exact sampler moves z under it, and the importance check weights by it.
"""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._inference.latent.base import Inference, Method, Rows, Sites
from gpzoo._inference.solvers.base import Predictor, by_row, constant
from gpzoo._inference.solvers.dense import log_determinant
from gpzoo._native.cholesky import lower_cholesky
from gpzoo._native.posterior_root import posterior_root, triangular_posterior_root
from gpzoo.kernels import Kernel
from gpzoo.kernels._base import has_white
from gpzoo.likelihoods import Likelihood, Softmax

_JITTERS = np.array([0.0, 1e-10, 1e-8, 1e-6])


def prior_root(kernel: Kernel, x: Array, real: Array, differentiable: bool = False) -> tuple[Array, Array]:
    """The Cholesky factor of K, and the least jitter, as a share of the variance, with which it exists."""
    variance = kernel._diagonal(x)
    matrix = jnp.where(real[:, None] & real, kernel._gram(x, x), 0.0)
    nugget = jnp.where(real, kernel._nugget(x) + 1e-150, variance + 1)

    def factor(level: Array, matrix: Array, variance: Array, nugget: Array) -> Array:
        added = nugget + jnp.asarray(_JITTERS)[level] * variance
        return lower_cholesky(matrix + jnp.diag(added))

    def failed(state: tuple[Array, Array]) -> Array:
        pivots = jnp.diag(state[1])
        return jnp.isnan(log_determinant(pivots, 100 * constant(variance))) & (state[0] < len(_JITTERS) - 1)

    fixed, start = constant((matrix, variance, nugget)), (jnp.full((), -1), jnp.full(matrix.shape, jnp.nan))
    level, lower = jax.lax.while_loop(failed, lambda state: (state[0] + 1, factor(state[0] + 1, *fixed)), start)
    return factor(level, matrix, variance, nugget) if differentiable else lower, jnp.asarray(_JITTERS)[level]


class Whitened(NamedTuple):
    centre: Array
    root: Array
    log_mass: Array
    """log ∫ prior × sites, the sites being exp(−(f − mean)² / (2 variance))."""
    sites: Sites
    jitter: Array

    def function(self, likelihood: Likelihood, z: Array) -> Array:
        return jnp.asarray(likelihood._identified(self.centre + self.root @ z))

    def remainder(self, likelihood: Likelihood, rows: Rows, z: Array) -> Array:
        f = self.function(likelihood, z)
        misfit = ((f - self.sites.mean) ** 2).reshape(len(f), -1).sum(1) / (2 * self.sites.variance)
        return jnp.where(rows.real, likelihood._log_prob(rows.y, f, rows.known) + misfit, 0.0).sum()


def whiten(method: Method, sites: Sites) -> Whitened:
    scales = 1 / jnp.sqrt(sites.variance)
    if method.covariance.root is not None and not has_white(method.kernel):
        (root, pivots), jitter = posterior_root(method.covariance.root, scales), jnp.zeros(())
    else:
        lower, jitter = prior_root(method.kernel, method.rows.x, method.rows.real)
        root, pivots = triangular_posterior_root(lower, scales)
    residual = sites.mean - method.mean
    weighted = residual / by_row(sites.variance, residual)
    shift = root.T @ weighted
    copies = 1 if residual.ndim == 1 else method.likelihood._identified_count(residual.shape[1])
    log_mass = 0.5 * ((shift**2).sum() - (weighted * residual).sum()) - copies * jnp.log(pivots).sum()
    return Whitened(method.mean + root @ shift, root, log_mass, sites, jitter)


class Conditioned(Method):
    """The process given one draw of its training values, kept as sites with the draw's jitter for a variance."""

    iterates = False

    def given(self, sites: Sites) -> Sites:
        return self.padded(Sites(sites.mean, sites.variance * self.covariance.diagonal + 1e-150))

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        return Inference(self.log_likelihood(start.mean), self.given(start))

    def cavities(self, sites: Sites, factor: object = None) -> tuple[Array, Array]:
        solver = self.covariance.factor(sites.variance)
        precision, real = solver.inverse_diagonal(), self.rows.real
        mean = sites.mean - solver.solve(sites.mean - self.mean) / by_row(precision, sites.mean)
        return jnp.where(by_row(real, mean), mean, 0.0), jnp.where(real, 1 / precision, 1.0)

    def integrate(self, mean: Array, variance: Array) -> Array:
        # fᵢ is integrated out given the other values: p(yᵢ | fᵢ) itself gives importance weights of huge variance.
        if mean.ndim == 1:
            return super().integrate(mean, variance)
        root = jnp.sqrt(variance)[:, None, None] * jnp.eye(mean.shape[1])
        return cast(Softmax, self.likelihood)._log_average(self.rows.y, mean, root)

    def predictor(self, sites: Sites) -> Predictor:
        each = super().predictor(sites)
        if sites.mean.ndim == 1:
            return each
        identity = jnp.eye(sites.mean.shape[1])

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            mean, spread = each(kernel, new, joint)
            return mean, jnp.einsum("ab,cd->acbd" if joint else "a,cd->acd", spread, identity)

        return predict
