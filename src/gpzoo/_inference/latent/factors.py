"""The factors that EP's sites stand for, one for each row, and their moments under the cavities."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._inference.latent.base import Rows
from gpzoo.likelihoods import Likelihood
from gpzoo.likelihoods._quadrature import Tilted, general_edges, integrate, integrate_near, log_concave_edges

_BLOCK = 1024
"""Quadrature holds kilobytes for each row, so it takes at most this many at a time."""
_NARROW = 1.0
"""In the likelihood's own unit, a marginal with a smaller sd than this is smooth enough for Gauss–Hermite."""


class Factors(NamedTuple):
    """Each row's likelihood.

    With inducing points its logarithm is averaged over the part of f that they leave out, as in Titsias's bound. Two
    points take that average, exactly for Gaussian noise and to first order in the variance left out otherwise.
    """

    likelihood: Likelihood
    rows: Rows
    left_out_sd: Array | None

    def log(self, f: Array) -> Array:
        def at(f: Array) -> Array:
            return jnp.asarray(self.likelihood._log_prob(self.rows.y, f, self.rows.known))

        return at(f) if self.left_out_sd is None else (at(f - self.left_out_sd) + at(f + self.left_out_sd)) / 2

    def tilt(self, mean: Array, variance: Array) -> Tilted:
        """The log of the integral of each factor times N(mean, variance), and that product's mean and variance."""
        return self._in_blocks(Factors._tilt, mean, variance)

    def tilt_near(self, mean: Array, variance: Array, centre: Array, width: Array) -> Tilted:
        """`tilt`, by a quicker rule where the products prove to be narrow and close to N(centre, width²)."""
        if self.likelihood._tilts_in_closed_form:
            return self.tilt(mean, variance)
        return self._in_blocks(Factors._tilt_near, mean, variance, centre, width)

    def _tilt(self, mean: Array, variance: Array) -> Tilted:
        if self.left_out_sd is None:
            tilted: Tilted = self.likelihood._tilt(self.rows.y, mean, variance, self.rows.known)
            return tilted
        sd = jnp.sqrt(variance)
        if not self.likelihood._is_log_concave:
            return integrate(self.log, mean, sd, general_edges(self.log, mean, sd))
        bends = self.likelihood._bends(self.rows.y, self.rows.known)
        return integrate(self.log, mean, sd, log_concave_edges(self.log, mean, sd, bends))

    def _tilt_near(self, mean: Array, variance: Array, centre: Array, width: Array) -> Tilted:
        quick = integrate_near(self.log, mean, jnp.sqrt(variance), centre, width)
        is_narrow = width < _NARROW * self.likelihood._unit()
        close = is_narrow & (jnp.abs(quick[1] - centre) < width) & (jnp.abs(quick[2] / width**2 - 1) < 0.5)
        tilted: Tilted = jax.lax.cond(
            (close | ~self.rows.real).all(), lambda: quick, lambda: self._tilt(mean, variance)
        )
        return tilted

    def _in_blocks(self, tilt: Callable[..., Tilted], *arrays: Array) -> Tilted:
        n = len(self.rows.y)
        if n <= _BLOCK:
            return tilt(self, *arrays)
        count = -(-n // _BLOCK)
        index = jnp.arange(count * -(-n // count)).reshape(count, -1) % n
        blocks = jax.tree.map(lambda array: jnp.asarray(array)[index], (self.rows, self.left_out_sd, arrays))
        one = jax.checkpoint(lambda block: tilt(Factors(self.likelihood, *block[:2]), *block[2]), prevent_cse=False)
        tilted: Tilted = jax.tree.map(lambda part: part.ravel()[:n], jax.lax.map(one, blocks))
        return tilted
