"""Laplace's approximation: a Gaussian at the mode (Rasmussen and Williams 2006, sections 3.4 and 5.5.1)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._inference.latent.base import Inference, Method, Sites
from gpzoo._inference.solvers.base import constant, with_gradient
from gpzoo.likelihoods import Likelihood
from gpzoo.likelihoods._quadrature import derivative

_MOST_STEPS = 100


class _Iterate(NamedTuple):
    f: Array
    alpha: Array
    """K⁻¹(f − mean), carried along so that K is never inverted."""
    sites: Sites
    decrement: Array
    steps: int


class Laplace(Method):
    title = "Laplace's approximation"
    cost = 3.0

    @classmethod
    def serves(cls, likelihood: Likelihood) -> bool:
        return likelihood._is_log_concave

    def precision(self, f: Array) -> Array:
        """The likelihood's curvature W, kept where 1/W leaves digits for K beside it.

        As K vanishes the floor stops rising, or a site would be too narrow to keep the likelihood's slope.
        """
        prior = (self.covariance.diagonal + self.covariance.nugget).mean()
        floor = 1e-9 / constant(prior + 1e-4 * self.likelihood._unit() ** 2)
        return jnp.maximum(self.likelihood._curvature(self.rows.y, f, self.rows.known), floor)

    def linearise(self, f: Array) -> Sites:
        """The sites that match the log likelihood to second order at f."""
        variance = 1 / self.precision(f)
        return self.padded(Sites(f + variance * self.likelihood._slope(self.rows.y, f, self.rows.known), variance))

    def solve(self, sites: Sites) -> tuple[Array, Array]:
        """α and the posterior mean under these sites: one Newton step."""
        alpha, fitted = self.covariance.smooth(self.covariance.factor(sites.variance), sites.mean - self.mean)
        return alpha, self.mean + fitted

    def update(self, sites: Sites) -> Sites:
        return self.linearise(self.solve(sites)[1])

    def objective(self, f: Array, alpha: Array) -> Array:
        return self.log_likelihood(f) - 0.5 * (alpha * (f - self.mean)).sum()

    def find_mode(self, start: Sites, tolerance: Array) -> tuple[_Iterate, Array]:
        """Newton's method, with each step halved until it climbs."""

        def step(now: _Iterate) -> _Iterate:
            alpha, f = self.solve(now.sites)
            move, alpha_move = f - now.f, alpha - now.alpha
            height = self.objective(now.f, now.alpha)

            def falls(size: Array) -> Array:
                reached = self.objective(now.f + size * move, now.alpha + size * alpha_move)
                return ~(reached >= height - 1e-11 * (1 + jnp.abs(height))) & (size > 1e-12)

            size = jax.lax.while_loop(falls, lambda size: size / 2, jnp.ones(()))
            decrement = (move * alpha_move).sum() + (move.T**2 / now.sites.variance).sum()
            f, alpha = now.f + size * move, now.alpha + size * alpha_move
            # The first step comes from the starting sites, not from Newton, so its length proves nothing.
            return _Iterate(f, alpha, self.linearise(f), jnp.where(now.steps, decrement, jnp.inf), now.steps + 1)

        first = _Iterate(self.mean, jnp.zeros_like(self.mean), self.padded(start), jnp.full((), jnp.inf), 0)
        last = jax.lax.while_loop(lambda now: (now.decrement > tolerance / 10) & (now.steps < _MOST_STEPS), step, first)
        return last, last.decrement <= tolerance / 10

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        fixed = self.frozen()
        (f, alpha, sites, *_), converged = fixed.find_mode(start, tolerance)
        d, factor, unexplained = sites.variance, fixed.covariance.factor(sites.variance), fixed.covariance.unexplained
        price = (unexplained / (d + fixed.covariance.nugget)).sum()
        value = fixed.objective(f, alpha) - 0.5 * (factor.log_det - jnp.log(d).sum() + price)

        # The evidence depends on the parameters directly, through W, and through the mode, on which only W depends.
        variance = jnp.where(self.rows.real, d * (1 - d * factor.inverse_diagonal()) + unexplained, 0.0)
        pull, pulled = fixed.covariance.smooth(factor, -0.5 * d * variance * derivative(fixed.precision)(f))
        direct, error = self.site_density(sites)
        slope = self.likelihood._slope(self.rows.y, f, self.rows.known)
        through_mode = pull @ self.mean + self.covariance.between(pull, alpha, d) + self.total(pulled * slope)
        surrogate = direct + self.log_likelihood(f) - 0.5 * variance @ self.precision(f) + through_mode
        return Inference(with_gradient(value, surrogate), sites, converged, error)
