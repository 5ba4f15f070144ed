"""A lower bound on the evidence under Student-t noise, as a scale mixture of normals (Tipping and Lawrence 2005).

It guides the exact sampler, and gives point methods something to optimise. No prediction is made from it.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._inference.latent.base import Inference, Method, Sites
from gpzoo.likelihoods._real import StudentT, log_normal


class ScaleMixture(Method):
    title = "a variational bound"
    cost = 10.0
    is_bound = True

    @classmethod
    def serves(cls, latent: str, likelihood: Any) -> bool:
        return isinstance(likelihood, StudentT)

    def _expected_square(self, sites: Sites) -> Array:
        """E (y − f)² under the sites."""
        factor, d = self.covariance.factor(sites.variance), jnp.where(self.rows.real, sites.variance, 0.0)
        return (d * factor.solve(sites.mean - self.mean)) ** 2 + jnp.maximum(d * (1 - d * factor.inverse_diagonal()), 0)

    def _tangent(self, square: Array) -> Sites:
        df, noise = self.likelihood.df, self.likelihood.noise
        return self.padded(Sites(self.rows.y, (df * noise**2 + square) / (df + 1)))

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        fixed = self.frozen()

        def step(state: tuple[Sites, Array, Array, int]) -> tuple[Sites, Array, Array, int]:
            square = fixed._expected_square(state[0])
            sites = fixed._tangent(square)
            return sites, square, jnp.abs(jnp.log(sites.variance / state[0].variance)).max(), state[3] + 1

        first = (self.padded(start), jnp.zeros_like(self.mean), jnp.full((), jnp.inf), 0)
        sites, square, change, _ = jax.lax.while_loop(lambda s: (s[2] > 100 * tolerance) & (s[3] < 500), step, first)
        # The log likelihood is convex in the squared residual, so its tangent there lies below it.
        log_evidence, error = self.site_density(sites)
        residual = jnp.sqrt(square)
        log_evidence += self.log_likelihood(self.rows.y - residual) - self.total(
            log_normal(residual, 0.0, sites.variance)
        )
        return Inference(log_evidence, sites, change <= 100 * tolerance, error)
