"""Expectation propagation, with all sites updated in parallel and damped (Rasmussen and Williams 2006, section 3.6)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._inference.latent.base import Inference, Method, Sites
from gpzoo.likelihoods._real import log_normal

_MOST_SWEEPS = 200


class _Sweep(NamedTuple):
    sites: Sites
    next_sites: Sites
    cavities: tuple[Array, Array]
    mismatch: Array
    damping: Array
    sweeps: int


class ExpectationPropagation(Method):
    title = "EP"
    cost = 8.0
    seconds_a_row = 2e-6

    @classmethod
    def serves(cls, latent: str, likelihood: Any) -> bool:
        return latent in ("ep", "mcmc")

    def update(self, sites: Sites) -> Sites:
        return self.match_moments(*self.cavities(sites))

    def _sweep(self, last: _Sweep) -> _Sweep:
        old, (mean, variance) = last.next_sites, self.cavities(last.next_sites)
        new = self.match_moments(mean, variance)
        # How far each marginal is from its target: the mean in standard deviations, and the variance as a ratio.
        (m0, v0), (m1, v1) = (
            ((s.mean - mean) / (1 + s.variance / variance), 1 / variance + 1 / s.variance) for s in (old, new)
        )
        mismatch = jnp.where(self.rows.real, jnp.abs(m1 - m0) * jnp.sqrt(v1) + jnp.abs(v1 / v0 - 1), 0.0).max()
        damping = jnp.where(
            mismatch > last.mismatch, jnp.maximum(0.7 * last.damping, 0.1), jnp.minimum(1.05 * last.damping, 0.9)
        )
        precision = (1 - damping) / old.variance + damping / new.variance
        shift = (1 - damping) * old.mean / old.variance + damping * new.mean / new.variance
        return _Sweep(
            old, Sites(shift / precision, 1 / precision), (mean, variance), mismatch, damping, last.sweeps + 1
        )

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        start, tolerance = self.padded(start), 10 * tolerance
        first = _Sweep(start, start, (start.mean, start.variance), jnp.full((), jnp.inf), jnp.full((), 0.8), 0)
        last = jax.lax.while_loop(
            lambda now: (now.mismatch > tolerance) & (now.sweeps < _MOST_SWEEPS), self.frozen()._sweep, first
        )
        # The evidence is stationary in the sites, so its gradient is taken with them and the cavities held fixed.
        sites, (mean, variance) = last.sites, last.cavities
        log_evidence, error = self.site_density(sites)
        tilted = self.likelihood._tilt(self.rows.y, mean, variance, self.rows.extra)[0]
        log_evidence += self.total(tilted - log_normal(sites.mean, mean, variance + sites.variance))
        return Inference(log_evidence, sites, last.mismatch <= tolerance, error)
