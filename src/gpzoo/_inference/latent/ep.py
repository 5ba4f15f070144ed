"""Expectation propagation, with all sites updated in parallel (Rasmussen and Williams 2006, section 3.6).

Parallel updates overshoot where many rows say the same thing, so they are damped, and extrapolated from the last few.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._inference.latent.acceleration import History
from gpzoo._inference.latent.base import Inference, Method, Sites
from gpzoo._inference.latent.factors import Factors
from gpzoo._inference.solvers.base import with_gradient
from gpzoo.likelihoods import Likelihood
from gpzoo.likelihoods._quadrature import Tilted, derivative
from gpzoo.likelihoods._real import log_normal

_MOST_SWEEPS = 200
_POINT = 1e-6
_REFLECTION = 0.3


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
        return self.mismatch <= jnp.maximum(10 * tolerance, 1e-3 * (self.history.stalled >= 8))


def _natural(sites: Sites) -> Array:
    """Each site's precision, and its precision times its mean."""
    return jnp.stack([1 / sites.variance, sites.mean / sites.variance])


class ExpectationPropagation(Method):
    title = "EP"
    cost = 8.0
    seconds_a_row = 2e-6

    def _factors(self) -> Factors:
        left_out, least = self.covariance.unexplained, 1e-12 * self.covariance.diagonal + 1e-300
        return Factors(self.likelihood, self.rows, None if isinstance(left_out, float) else jnp.sqrt(left_out + least))

    def tilt(self, mean: Array, variance: Array) -> Tilted:
        """The log of the integral of each cavity times its factor, and that product's mean and variance."""
        return self._factors().tilt(mean, variance)

    def tilt_near(self, mean: Array, variance: Array, centre: Array, width: Array) -> Tilted:
        """`tilt`, given the mean and the sd of the present marginals."""
        return self._factors().tilt_near(mean, variance, centre, width)

    def match_moments(self, mean: Array, variance: Array, tilted_mean: Array, tilted_variance: Array) -> Sites:
        # The moments of a cavity that is nearly a point move by less than rounding, so there derivatives give the site.
        unit = self.likelihood._unit() ** 2
        slope, at = derivative(self._factors().log), jnp.where(variance < _POINT * unit, mean, 0.0)
        precision = jnp.maximum(-derivative(slope)(at), _POINT / 10 / unit)
        is_point = variance * jnp.maximum(precision, 1 / unit) < _POINT
        linearised = self.padded(Sites(at + slope(at) / precision, 1 / precision))
        matched = super().match_moments(mean, variance, tilted_mean, tilted_variance)
        return Sites(*(jnp.where(is_point, *pair) for pair in zip(linearised, matched, strict=True)))

    def update(self, sites: Sites) -> Sites:
        cavities = self.site_cavities(sites)
        return self.match_moments(*cavities, *self.tilt(*cavities)[1:])

    def _sweep(self, last: _Sweep) -> _Sweep:
        sites = last.next_sites
        cavities = mean, variance = self.site_cavities(sites)
        spread = 1 / (1 / variance + 1 / sites.variance)
        centre, width = spread * (mean / variance + sites.mean / sites.variance), jnp.sqrt(spread)
        log_integrals, *moments = self.tilt_near(*cavities, centre, width)
        now = _natural(sites)
        step = _natural(self.match_moments(*cavities, *moments)) - now
        # A site hardly moves a very narrow marginal, but the gradient in the prior mean still needs its slope.
        unit = jnp.maximum(width, 0.05 * jnp.sqrt(jnp.minimum(sites.variance, self.likelihood._unit() ** 2)))

        def effect(step: Array) -> Array:
            """What a step does to each marginal: to its variance as a ratio, and to its mean in standard deviations."""
            return jnp.stack([step[0] * spread, (step[1] - step[0] * centre) * unit])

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
        return self._evidence(self.frozen()._sweeps(self.padded(start), tolerance), tolerance)

    def _evidence(self, last: _Sweep, tolerance: Array) -> Inference:
        # The evidence is stationary in the sites, so its gradient is taken with them and the cavities held fixed.
        sites, (mean, variance) = last.sites, last.cavities
        log_evidence, error = self.site_density(sites)
        log_evidence += with_gradient(self.total(last.log_integrals), self.total(self.tilt(mean, variance)[0]))
        log_evidence -= self.total(log_normal(sites.mean, mean, variance + sites.variance))
        if self._factors().left_out_sd is not None:  # The sites' density has paid for that, but so have the factors.
            log_evidence += self.total(self.covariance.unexplained / (sites.variance + self.covariance.nugget)) / 2
        return Inference(log_evidence, sites, last.has_converged(tolerance), error)


class ClippedEP(ExpectationPropagation):
    """EP for a likelihood that is not log-concave, such as Student's t.

    An outlier asks for a site of negative precision, which no solver can take and which can make EP diverge. Such a
    site matches the mean alone, and adds nothing to the precision. What is clipped off is a few per cent of the total,
    and the evidence is stationary in it, so the evidence differs from that of full EP only in the second order.

    The usual gradient would be wrong in the first order. So EP runs again with a share of the clipped precision
    reflected above zero, and the two gradients are extrapolated to where all of it lies below.
    """

    cost = 12.0
    has_exact_gradient = False
    reflection = 0.0

    @classmethod
    def serves(cls, likelihood: Likelihood) -> bool:
        return not likelihood._is_log_concave

    def admissible(self, precision: Array) -> Array:
        return jnp.maximum(precision, 1e-4) + self.reflection * jnp.maximum(-precision, 0.0)

    def infer(self, start: Sites, tolerance: Array) -> Inference:
        found = super().infer(start, tolerance)
        if not self.gradient:
            return found
        reflecting = self.frozen()
        reflecting.reflection = _REFLECTION
        reflected = self._evidence(reflecting._sweeps(found.sites, tolerance), tolerance).log_evidence
        extrapolated = found.log_evidence + (found.log_evidence - reflected) / _REFLECTION
        return found._replace(log_evidence=with_gradient(found.log_evidence, extrapolated))
