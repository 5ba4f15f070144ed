"""What the latent methods share."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from gpzoo._core.parameters import Floats
from gpzoo._core.types import AnyArray
from gpzoo._inference.latent.acceleration import solve_linear
from gpzoo._inference.solvers.base import (
    IGNORED,
    Covariance,
    Factor,
    Predictor,
    Solver,
    by_row,
    constant,
    with_gradient,
)
from gpzoo.kernels import Kernel
from gpzoo.likelihoods._base import Known, Likelihood


class Sites(NamedTuple):
    """Made-up Gaussian observations of f that stand in for the real ones."""

    mean: AnyArray
    variance: AnyArray


class Inference(NamedTuple):
    log_evidence: AnyArray
    sites: Sites
    converged: AnyArray = True
    error: AnyArray = 0.0


class Rows(NamedTuple):
    """The training data as compiled code sees it. `real` is false for padding."""

    x: AnyArray
    y: AnyArray
    known: Known
    real: AnyArray


@dataclass
class Method:
    """A model with values for all its parameters, and a way to infer its function. It lives inside one trace."""

    kernel: Kernel
    mean: Array
    likelihood: Likelihood
    rows: Rows
    solver: Solver
    jitter: Array
    differentiable: bool = False
    """Whether JAX must be able to differentiate through the factorisations, as cross-validation needs."""
    gradient: bool = True
    """Whether the log evidence must have a gradient. Without one it is several times cheaper."""

    title: ClassVar[str]
    """Its name within a sentence."""
    iterates: ClassVar[bool] = True
    """Whether the sites take iterations to find, so that they are worth keeping."""
    cost: ClassVar[float] = 1.0
    """Roughly how many of the solver's gradients one inference costs, for each function."""
    seconds_a_row: ClassVar[float] = 2e-7
    """Roughly what the likelihood adds to each of those, for each row."""
    has_exact_gradient: ClassVar[bool] = True
    """Whether its gradient is that of its value. Otherwise they agree only nearly, and the gradient sets an optimum."""
    caveat: ClassVar[str] = ""
    """A note for the fits that predict from it."""

    @classmethod
    def serves(cls, likelihood: Likelihood) -> bool:
        """Say whether it can work with this likelihood."""
        return True

    @classmethod
    def first_sites(cls, likelihood: Likelihood, y: Floats, known: Known, functions: int) -> Sites:
        """Where the iterations start."""
        return Sites(*likelihood._guess(y, known))

    def __post_init__(self) -> None:
        self.covariance: Covariance = self.solver.covariance(self.kernel, self.rows.x, self.jitter, self.differentiable)

    def frozen(self) -> Self:
        """A copy that no gradient passes through, for the iterations."""
        kernel, mean, likelihood, solver = constant((self.kernel, self.mean, self.likelihood, self.solver))
        rows = self.rows._replace(x=constant(self.rows.x), y=constant(self.rows.y))
        return type(self)(kernel, mean, likelihood, rows, solver, self.jitter)

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        """The sites, and the log marginal likelihood with its gradient."""
        raise NotImplementedError

    def update(self, sites: Sites) -> Sites:
        """One undamped iteration, of which the inferred sites are the fixed point."""
        raise NotImplementedError

    def given(self, sites: Sites) -> Sites:
        """The sites to predict from, given those kept for this draw."""
        return sites

    def diagonal_sites(self, sites: Sites) -> Sites:
        """Independent Gaussian sites that stand for the inferred ones, for whitening the function."""
        return sites

    def outline(self, sites: Sites) -> tuple[Array, Array]:
        """A mean and a variance for each row that change slowly with the parameters, and determine the sites."""
        return self.cavities(sites)

    def from_outline(self, mean: Array, variance: Array) -> Sites:
        """Diagonal sites from an outline, which may have been extrapolated from other parameters."""
        _, *moments = self.likelihood._tilt(self.rows.y, mean, variance, self.rows.known)
        return self.match_moments(mean, variance, *moments)

    def match_moments(self, mean: Array, variance: Array, tilted_mean: Array, tilted_variance: Array) -> Sites:
        """The sites that give each cavity the mean and variance that it has under the true likelihood."""
        site_variance = variance / self.admissible(variance / tilted_variance - 1)
        return self.padded(Sites(mean + (tilted_mean - mean) * (1 + site_variance / variance), site_variance))

    def admissible(self, precision: Array) -> Array:
        """A site's precision, as a multiple of its cavity's, made positive."""
        return jnp.maximum(precision, 1e-8)

    def where_real(self, values: Array, padding: float) -> Array:
        return jnp.where(by_row(self.rows.real, values), values, padding)

    def total(self, values: Array) -> Array:
        return self.where_real(values, 0.0).sum()

    def log_likelihood(self, f: Array) -> Array:
        return self.total(self.likelihood._log_prob(self.rows.y, f, self.rows.known))

    def padded(self, sites: Sites) -> Sites:
        return Sites(self.where_real(sites.mean, 0.0), self.where_real(sites.variance, IGNORED))

    def site_density(self, sites: Sites) -> tuple[Array, Array | float]:
        """The log marginal likelihood of the real rows' sites, and the solver's error."""
        density = self.covariance.log_density if self.gradient else self.covariance.log_value
        value, error = density(sites.mean - self.mean, sites.variance)
        return value + 0.5 * jnp.log(2 * jnp.pi * IGNORED) * (~self.rows.real).sum(), error

    def cavities(self, sites: Sites, factor: Factor | None = None) -> tuple[Array, Array]:
        """The mean and variance of each f given all the other sites."""
        mean, variance = self.site_cavities(sites, factor)
        return mean, variance + self.covariance.unexplained

    def site_cavities(self, sites: Sites, factor: Factor | None = None) -> tuple[Array, Array]:
        """The same for what each site observes, which under inducing points is only the part of f that they explain."""
        covariance, real = self.covariance, self.rows.real
        factor = factor or covariance.factor(sites.variance)
        alpha, fitted, precision = covariance.smooth_with_precision(factor, sites.mean - self.mean)
        variance = jnp.where(real, jnp.maximum(1 / precision - sites.variance, 1e-15 * sites.variance), 1.0)
        # Two forms of one number: each cancels badly where the other is sound.
        mean = jnp.where(
            variance > sites.variance, sites.mean - alpha / precision, self.mean + fitted - variance * alpha
        )
        return jnp.where(real, mean, 0.0), variance

    def leave_one_out(self, sites: Sites) -> Array:
        """log p(yᵢ | the other rows)."""
        return self.integrate(*self.cavities(sites))

    def integrate(self, mean: Array, variance: Array) -> Array:
        """The log of each row's likelihood, averaged over its cavity."""
        return jnp.asarray(self.likelihood._tilt(self.rows.y, mean, variance, self.rows.known)[0])

    def cross_validation(self, sites: Sites) -> Array:
        """The sum of `leave_one_out`, with a gradient that follows the fixed point as the parameters move."""
        sites, fixed = constant(sites), self.frozen()
        fixed.covariance.differentiable = True
        value, direct = jax.value_and_grad(lambda s: fixed.total(fixed.leave_one_out(s)))(sites)
        _, pull_back = jax.vjp(fixed.update, sites)
        units, as_sites = ravel_pytree(jax.tree.map(lambda part: jnp.minimum(jnp.abs(part) + 1, 1e6), sites))

        def flat(weights: Sites) -> Array:
            return jnp.asarray(ravel_pytree(weights)[0] * units)

        weights = solve_linear(lambda w: flat(pull_back(as_sites(w / units))[0]), flat(direct)) / units
        through_sites = weights @ ravel_pytree(self.update(sites))[0]
        return with_gradient(value, self.total(self.leave_one_out(sites)) + through_sites)

    def predictor(self, sites: Sites) -> Predictor:
        return self.covariance.predictor(sites.mean - self.mean, sites.variance)
