"""EP and Laplace's approximation for C classes, in O(Cn³).

Both give a row's C values a Gaussian site with the precision W = diag(p) − ppᵀ/Σp. That is what independent sites of
precision p_c on f_c − s amount to, once a shift s with a flat prior is integrated out. The algebra of such sites is
that of Rasmussen and Williams (2006), section 3.5.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import erfcx

from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option
from gpzoo._inference.latent.base import Inference, Method, Sites
from gpzoo._inference.latent.ep import ExpectationPropagation
from gpzoo._inference.latent.laplace import Laplace
from gpzoo._inference.latent.whitening import prior_root
from gpzoo._inference.solvers.base import IGNORED, LOG_2PI, Predictor, prior, with_gradient
from gpzoo._inference.solvers.dense import Cholesky
from gpzoo._native.cholesky import lower_cholesky
from gpzoo.kernels import Kernel
from gpzoo.likelihoods import Softmax
from gpzoo.likelihoods._base import Known, Likelihood
from gpzoo.likelihoods._quadrature import Tilted, integrate, log_concave_edges

_KAPPA = 0.055
"""See `SoftmaxEP`. This value makes EP's error smallest for known f, over rows of 2 to 10 classes."""
_LOG_CERTAIN = float(np.log(np.sqrt(np.pi / _KAPPA) / 2 * erfcx(0.5 / np.sqrt(_KAPPA))))
"""log ∫ exp(h − eʰ − κe²ʰ) dh, which is what a row's factors give when its class is certain."""


def _hessians(p: Array) -> Array:
    """Each row's block of W."""
    return p[:, :, None] * (jnp.eye(p.shape[1]) - (p / p.sum(1, keepdims=True))[:, None])


def _roots(covariances: Array) -> Array:
    ridge = (1e-10 * covariances[:, :1, :1] + 1e-30) * jnp.eye(covariances.shape[1])
    return jax.vmap(lower_cholesky)(covariances + ridge)


class _Curvature:
    """(K + W⁻¹)⁻¹ = E − E R (Σ_c E_c)⁻¹ Rᵀ E, where E_c = (K + diag(1/p_c))⁻¹ and R stacks identities."""

    def __init__(self, matrix: Array, precisions: Array, real: Array, differentiable: bool) -> None:
        def invert(variances: Array) -> tuple[Array, Array]:
            factor = Cholesky(matrix, variances, differentiable)
            return factor.inverse(), factor.log_det

        self.precisions = jnp.maximum(precisions * real[:, None], 1 / IGNORED)
        blocks, log_dets = jax.lax.map(invert, 1 / self.precisions.T)
        self.blocks: Array = blocks
        self.shared = Cholesky(self.blocks.sum(0), 1.0 - real, differentiable)
        self.log_det = log_dets.sum() + self.shared.log_det - np.log(IGNORED) * len(self.blocks) * (~real).sum()
        """log |Σ_c E_c| − Σ_c log |E_c|, over the real rows."""

    def solve(self, v: Array) -> Array:
        each = jnp.einsum("cij,jc->ic", self.blocks, v)
        return each - (self.blocks @ self.shared.solve(each.sum(1))).T

    def diagonal(self) -> Array:
        """That of (K + W⁻¹)⁻¹, as (n, C)."""
        shared = jax.lax.map(lambda block: (self.shared.half_solve(block.T) ** 2).sum(0), self.blocks)
        return jnp.asarray(jnp.diagonal(self.blocks, 0, 1, 2) - shared).T

    def summed_over_classes(self) -> Array:
        """The sum of the C diagonal blocks of (K + W⁻¹)⁻¹."""
        halves = self.shared.half_solve(self.blocks.reshape(-1, self.blocks.shape[1]).T)
        halves = halves.reshape(len(halves), len(self.blocks), -1)
        return self.blocks.sum(0) - jnp.einsum("kci,kcj->ij", halves, halves)

    def remaining(self, cross: Array, before: Array, joint: bool) -> Array:
        """The posterior covariance: (m, C, C), or (m, C, m, C) if joint."""
        each, identity = self.blocks @ cross, jnp.eye(len(self.blocks))
        shared = jax.lax.map(self.shared.half_solve, each)
        if joint:
            own = jnp.einsum("cab,cd->acbd", before - cross.T @ each, identity)
            return own + jnp.einsum("cia,dib->acbd", shared, shared)
        return (before - (cross * each).sum(1)).T[:, :, None] * identity + jnp.einsum("cia,dia->acd", shared, shared)


class _Coupled(Method):
    """What the two methods share: all that follows from W and from α = K⁻¹(posterior mean − prior mean)."""

    likelihood: Softmax

    @classmethod
    def serves(cls, likelihood: Likelihood) -> bool:
        return likelihood._outcome.multiclass

    def _precisions(self, sites: Sites) -> Array:
        """p, as (n, C)."""
        raise NotImplementedError

    def _alpha(self, sites: Sites, curvature: _Curvature) -> Array:
        raise NotImplementedError

    def _matrix(self) -> Array:
        return self.kernel._gram(self.rows.x, self.rows.x) + jnp.diag(self.covariance.nugget)

    def _curvature(self, sites: Sites) -> _Curvature:
        return _Curvature(self._matrix(), self._precisions(sites), self.rows.real, self.covariance.differentiable)

    def _centre(self, sites: Sites, alpha: Array) -> Array:
        """The posterior mean."""
        return self.mean + self._matrix() @ alpha

    def diagonal_sites(self, sites: Sites) -> Sites:
        """Sites with the same posterior mean, that give every contrast between classes the average curvature."""
        p, alpha = self._precisions(sites), self._alpha(sites, self._curvature(sites))
        trace = (p * (1 - p / p.sum(1, keepdims=True))).sum(1)
        variance = jnp.minimum((p.shape[1] - 1) / jnp.maximum(trace, 1e-8), 1e6)
        mean = self._centre(sites, alpha) + variance[:, None] * alpha
        return self.padded(Sites(self.likelihood._identified(mean), variance))

    def outline(self, sites: Sites) -> tuple[Array, Array]:
        return self.diagonal_sites(sites)

    def from_outline(self, mean: Array, variance: Array) -> Sites:
        return Sites(mean, variance)

    def cavities(self, sites: Sites, factor: object = None) -> tuple[Array, Array]:
        matrix, curvature = self._matrix(), self._curvature(sites)
        alpha, marginal = self._alpha(sites, curvature), curvature.remaining(matrix, jnp.diag(matrix), False)
        systems = jnp.stack([jnp.eye(alpha.shape[1]) - marginal @ _hessians(curvature.precisions), marginal], 1)
        cavity = jax.lax.map(lambda system: jnp.linalg.solve(*system), systems)  # A batch could hang LAPACK.
        return self._centre(sites, alpha) - jnp.einsum("icd,id->ic", cavity, alpha), cavity

    def predictor(self, sites: Sites) -> Predictor:
        curvature = self._curvature(sites)
        alpha = self._alpha(sites, curvature)

        def predict(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            cross = kernel._gram(self.rows.x, new)
            return cross.T @ alpha, curvature.remaining(cross, prior(kernel, new, joint), joint)

        return predict


class SoftmaxEP(_Coupled, ExpectationPropagation):
    """EP with a site for each row and class, on h_c = f_c − s.

    Softmax is exactly ∫ Π_c exp(y_c h_c − exp h_c) ds, where y_c is 1 for the row's class and 0 for the others. So the
    classes are Poisson counts with an unknown exposure for each row, and every tilted moment is an integral in one
    dimension. The nested EP of Riihimäki, Jylänki and Vehtari (2013) treats the multinomial probit in a like way.

    Given f, s has a Gumbel distribution, whose skew EP misses when several classes share it. That would lose about
    (1 − Σπ²)/12 nats in a row with the probabilities π, and so favour confident functions. A term −κ exp 2h_c in each
    factor gives the same amount back, to within 0.01 nats.
    """

    cost = 20.0

    @classmethod
    def first_sites(cls, likelihood: Likelihood, y: Floats, known: Known, functions: int) -> Sites:
        chosen = y[:, None] == np.arange(functions)
        return Sites(np.where(chosen, -0.5, -3.0), np.where(chosen, 1.25, 5.0 * functions))

    def _precisions(self, sites: Sites) -> Array:
        return jnp.asarray(1 / sites.variance)

    def _alpha(self, sites: Sites, curvature: _Curvature) -> Array:
        return curvature.solve(sites.mean - self.mean)

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        # Sweeps are dear here. A sampler's values, unlike its gradients, err only by the square of the mismatch.
        return super().infer(start, tolerance if self.gradient else 10 * tolerance)

    def site_cavities(self, sites: Sites, factor: object = None) -> tuple[Array, Array]:
        curvature = self._curvature(sites)
        # Where one class is certain the others say nothing of s, and rounding can leave this at or below zero.
        precision = jnp.maximum(curvature.diagonal(), 1e-10 / (self.covariance.diagonal[:, None] + sites.variance))
        precision = self.where_real(precision, 1.0)
        mean, variance = sites.mean - self._alpha(sites, curvature) / precision, 1 / precision - sites.variance
        return self.where_real(mean, 0.0), self.where_real(jnp.maximum(variance, 1e-15 * sites.variance), 1.0)

    def tilt(self, mean: Array, variance: Array) -> Tilted:
        chosen = jax.nn.one_hot(self.rows.y.astype(int), mean.shape[1]).ravel()

        def log_factor(h: Array) -> Array:
            rate = jnp.exp(h)
            return chosen * (h - _LOG_CERTAIN) - rate * (1 + _KAPPA * rate)

        centre, sd = mean.ravel(), jnp.sqrt(variance).ravel()
        edges = log_concave_edges(log_factor, centre, sd, jnp.array([[-9.0], [-3.0], [0.0]]))
        tilted: Tilted = jax.tree.map(lambda part: part.reshape(mean.shape), integrate(log_factor, centre, sd, edges))
        return tilted

    def tilt_near(self, mean: Array, variance: Array, centre: Array, width: Array) -> Tilted:
        return self.tilt(mean, variance)  # s alone makes a marginal too wide for the quicker rule.

    def match_moments(self, mean: Array, variance: Array, tilted_mean: Array, tilted_variance: Array) -> Sites:
        return Method.match_moments(self, mean, variance, tilted_mean, tilted_variance)  # Nor is a cavity ever a point.

    def site_density(self, sites: Sites) -> tuple[Array, Array | float]:
        fixed = self.frozen()
        curvature = fixed._curvature(sites)
        alpha = fixed._alpha(sites, curvature)
        contrasts = self.rows.real.sum() * (alpha.shape[1] - 1)
        value = -0.5 * (fixed.total(alpha * (sites.mean - fixed.mean)) + curvature.log_det + contrasts * LOG_2PI)
        weights = 0.5 * (alpha @ alpha.T - curvature.summed_over_classes())
        return with_gradient(value, (weights * self._matrix()).sum() + (alpha * self.mean).sum()), 0.0

    def integrate(self, mean: Array, variance: Array) -> Array:
        return jnp.asarray(self.likelihood._log_rare_average(self.rows.y, mean, _roots(variance)))

    def log_weights(self, sites: Sites) -> Callable[[Array], Array]:
        """From standard normals (2, n, C) to the importance weight of the draw that they make from EP's posterior."""
        curvature, matrix, log_density = self._curvature(sites), self._matrix(), self.site_density(sites)[0]
        root, p = prior_root(self.kernel, self.rows.x, self.rows.real)[0], curvature.precisions
        total = p.sum(1, keepdims=True)
        normaliser = self.total(jnp.log(p) - LOG_2PI) - self.total(jnp.log(total) - LOG_2PI)

        def weight(z: Array) -> Array:
            f = self.mean + root @ z[0]  # A draw from the prior, which Matheron's rule moves to the posterior.
            f += matrix @ curvature.solve(self.where_real(sites.mean - f - z[1] / jnp.sqrt(p), 0.0))
            misses = sites.mean - f
            misses -= (p * misses).sum(1, keepdims=True) / total
            return log_density + self.log_likelihood(f) + (self.total(p * misses**2) - normaliser) / 2

        return weight


class SoftmaxLaplace(_Coupled, Laplace):
    """p is the softmax of the mode. `Sites.mean` holds the point of linearisation itself, of shape (n, C)."""

    caveat = f"Laplace gives cautious probabilities for well separated classes, unlike {Option('latent', 'ep')}."

    @classmethod
    def first_sites(cls, likelihood: Likelihood, y: Floats, known: Known, functions: int) -> Sites:
        return Sites(np.zeros((len(y), functions)), np.ones(len(y)))

    def _precisions(self, sites: Sites) -> Array:
        return jax.nn.softmax(sites.mean)

    def _alpha(self, sites: Sites, curvature: _Curvature) -> Array:
        return self._slope(sites.mean)

    def _centre(self, sites: Sites, alpha: Array) -> Array:
        return jnp.asarray(sites.mean)

    def integrate(self, mean: Array, variance: Array) -> Array:
        return jnp.asarray(self.likelihood._log_average(self.rows.y, mean, _roots(variance)))

    def _slope(self, f: Array) -> Array:
        return jnp.asarray(jax.grad(self.log_likelihood)(f))

    def linearise(self, f: Array) -> Sites:
        return self.padded(Sites(f, jnp.full(len(f), 2.0)))  # W is at most ½, which serves the test of convergence.

    def solve(self, sites: Sites) -> tuple[Array, Array]:
        f, matrix = sites.mean, self._matrix()
        curvature = self._curvature(sites)
        p, offset = curvature.precisions, f - self.mean
        b = p * (offset - (p * offset).sum(1, keepdims=True)) + self._slope(f)
        alpha = b - curvature.solve(matrix @ b)
        return alpha, self.mean + matrix @ alpha

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        fixed = self.frozen()
        (f, alpha, sites, *_), converged = fixed.find_mode(start, tolerance)
        matrix, curvature = fixed._matrix(), fixed._curvature(Sites(f, None))
        marginal = curvature.remaining(matrix, jnp.diag(matrix), False)

        def half_trace(f: Array) -> Array:
            return -0.5 * fixed.total((marginal * _hessians(jax.nn.softmax(f))).sum((1, 2)))

        # As for one function: the evidence depends on K directly, and through the mode, on which only W depends.
        pull = jax.grad(half_trace)(f)
        pull -= curvature.solve(matrix @ pull)
        weights = (0.5 * alpha + pull) @ alpha.T - 0.5 * curvature.summed_over_classes()
        surrogate = (weights * self._matrix()).sum() + ((alpha + pull) * self.mean).sum()
        log_det = curvature.log_det + fixed.total(jnp.log(curvature.precisions))
        return Inference(with_gradient(fixed.objective(f, alpha) - 0.5 * log_det, surrogate), sites, converged)
