"""Expectation propagation, with all sites updated in parallel (Rasmussen and Williams 2006, section 3.6).

Parallel updates overshoot where many rows say the same thing, so they are damped, and extrapolated from the last few.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._inference.latent.acceleration import History
from gpzoo._inference.latent.base import Inference, Method, Sites, Tilted
from gpzoo._inference.solvers.base import with_gradient
from gpzoo.likelihoods._quadrature import integrate, integrate_near, log_concave_edges
from gpzoo.likelihoods._real import log_normal

_MOST_SWEEPS = 200
_NARROW = 1.0
"""On the scale of a log or a logit, a marginal with a smaller sd than this is smooth enough for Gauss–Hermite."""


class _Sweep(NamedTuple):
    sites: Sites
    cavities: tuple[Array, Array]
    log_integrals: Array
    mismatch: Array
    next_sites: Sites
    history: History
    sweeps: int

    def has_converged(self, tolerance: Array) -> Array:
        # With counts in the billions, the rounding of the log likelihood leaves a mismatch that no sweep removes.
        return self.mismatch <= jnp.where(self.history.stalled < 8, 10 * tolerance, 0.01)


def _natural(sites: Sites) -> Array:
    """Each site's precision, and its precision times its mean."""
    return jnp.stack([1 / sites.variance, sites.mean / sites.variance])


class ExpectationPropagation(Method):
    title = "EP"
    cost = 8.0
    seconds_a_row = 2e-6

    @classmethod
    def serves(cls, latent: str, likelihood: Any) -> bool:
        return latent in ("ep", "mcmc")

    @property
    def _explains_all(self) -> bool:
        return isinstance(self.covariance.unexplained, float)

    def log_factor(self, f: Array) -> Array:
        """The log of what each site stands for.

        With inducing points that is the log likelihood averaged over the part of f that they leave out, as in Titsias's
        bound. Two points take the average, exactly for Gaussian noise and to first order in that variance otherwise.
        """
        y, extra = self.rows.y, self.rows.extra
        if self._explains_all:
            return jnp.asarray(self.likelihood._log_prob(y, f, extra))
        sd = jnp.sqrt(self.covariance.unexplained + 1e-12 * self.covariance.diagonal + 1e-300)
        return (
            jnp.asarray(self.likelihood._log_prob(y, f - sd, extra) + self.likelihood._log_prob(y, f + sd, extra)) / 2
        )

    def tilt(self, mean: Array, variance: Array) -> Tilted:
        if self._explains_all:
            return super().tilt(mean, variance)
        sd, bends = jnp.sqrt(variance), self.likelihood._bends(self.rows.y, self.rows.extra)
        return integrate(self.log_factor, mean, sd, log_concave_edges(self.log_factor, mean, sd, bends))

    def tilt_near(self, cavities: tuple[Array, Array], centre: Array, width: Array) -> Tilted:
        """`tilt`, by a quicker rule if every product proves to be narrow and close to the present marginal."""
        if self.likelihood._tilts_in_closed_form and self._explains_all:
            return self.tilt(*cavities)
        quick = _, mean, variance = integrate_near(self.log_factor, cavities[0], jnp.sqrt(cavities[1]), centre, width)
        close = (width < _NARROW) & (jnp.abs(mean - centre) < width) & (jnp.abs(variance / width**2 - 1) < 0.5)
        tilted: Tilted = jax.lax.cond((close | ~self.rows.real).all(), lambda: quick, lambda: self.tilt(*cavities))
        return tilted

    def update(self, sites: Sites) -> Sites:
        cavities = self.site_cavities(sites)
        return self.match_moments(*cavities, *self.tilt(*cavities)[1:])

    def _sweep(self, last: _Sweep) -> _Sweep:
        sites = last.next_sites
        cavities = mean, variance = self.site_cavities(sites)
        spread = 1 / (1 / variance + 1 / sites.variance)
        centre, width = spread * (mean / variance + sites.mean / sites.variance), jnp.sqrt(spread)
        log_integrals, *moments = self.tilt_near(cavities, centre, width)
        now = _natural(sites)
        step = _natural(self.match_moments(*cavities, *moments)) - now

        def effect(step: Array) -> Array:
            """What a step does to each marginal: to its variance as a ratio, and to its mean in standard deviations."""
            return jnp.stack([step[0] * spread, (step[1] - step[0] * centre) * width])

        history, damped, extrapolated = last.history.extended(now, step, effect)
        # Extrapolation knows nothing of a precision's having to stay positive.
        precision, shift = jnp.where(extrapolated[0] > 0.3 * damped[0], extrapolated, damped)
        mismatch, next_sites = jnp.abs(effect(step)).sum(0).max(), Sites(shift / precision, 1 / precision)
        return _Sweep(sites, cavities, log_integrals, mismatch, next_sites, history, last.sweeps + 1)

    def _sweeps(self, start: Sites, tolerance: Array) -> _Sweep:
        first = _Sweep(start, (*start,), start.mean, jnp.full((), jnp.inf), start, History.empty(_natural(start)), 0)

        def goes_on(last: _Sweep) -> Array:
            return ~(last.has_converged(tolerance) | jnp.isnan(last.mismatch)) & (last.sweeps < _MOST_SWEEPS)

        return jax.lax.while_loop(goes_on, self._sweep, first)

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        last = self.frozen()._sweeps(self.padded(start), tolerance)
        # The evidence is stationary in the sites, so its gradient is taken with them and the cavities held fixed.
        sites, (mean, variance) = last.sites, last.cavities
        log_evidence, error = self.site_density(sites)
        log_evidence += with_gradient(self.total(last.log_integrals), self.total(self.tilt(mean, variance)[0]))
        log_evidence -= self.total(log_normal(sites.mean, mean, variance + sites.variance))
        if not self._explains_all:  # The sites' density has paid for what is left out, but so has `log_factor`.
            log_evidence += self.total(self.covariance.unexplained / (sites.variance + self.covariance.nugget)) / 2
        return Inference(log_evidence, sites, last.has_converged(tolerance), error)
