"""A cycle as a Fourier series (Solin and Särkkä 2014), with a bound on the variance that a truncation leaves out.

exp(z (cos θ − 1)) = q₀ + Σ 2qⱼ cos jθ, where qⱼ = exp(−z) Iⱼ(z) and I is the modified Bessel function. The ratios
qⱼ₊₁/qⱼ fall as j grows, so all that follows a harmonic is at most a geometric series.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ive

_ROUNDING = 1e-11
"""How far, in cycles, a row may be from one of the evenly spaced phases and still count as on it."""


class Series(NamedTuple):
    """The part of a cycle's series that is fixed before any parameter is seen."""

    most: int
    """The highest harmonic that can be used."""
    phases: int
    """The evenly spaced phases that the rows fall on, or 0. There, harmonics above half of it repeat lower ones."""

    def shares(self, sharpness: Array) -> tuple[Array, Array]:
        """For each harmonic from 0 to `most`, its share of the variance, and a bound on that of all the higher ones."""

        def lower(ratio: Array, j: Array) -> tuple[Array, Array]:
            ratio = sharpness / (2 * j + sharpness * ratio)
            return ratio, ratio

        # The ratios keep their digits far into the tail, where a Fourier transform would give only rounding.
        top, orders = self.most + 40, np.arange(self.most + 1)
        start = sharpness / (top + 1 + jnp.hypot(top + 1, sharpness))
        ratios = jax.lax.scan(lower, start, jnp.arange(1.0, top + 1), reverse=True)[1][: self.most + 1]
        first = jax.scipy.special.i0e(sharpness)
        later = first * jax.lax.scan(lambda q, ratio: (q * ratio, q * ratio), jnp.ones(()), ratios)[1]
        tails = jax.lax.stop_gradient(jnp.minimum(2 * later / jnp.maximum(1 - ratios, 1e-300), 1.0))
        if not self.phases:
            return jnp.append(first, 2 * later[:-1]), tails
        angles = 2 * np.pi * np.arange(self.phases) / self.phases
        copies = np.where((orders == 0) | (2 * orders == self.phases), 1, 2) / self.phases
        folded = np.cos(orders[:, None] * angles)
        return copies * (folded @ jnp.exp(-2 * sharpness * np.sin(angles / 2) ** 2)), tails.at[-1].set(0.0)


def needed(sharpness: float, tail: float) -> int:
    """The harmonics after which at most this share of the variance is left, or 1,000 if that takes more."""
    return int((np.cumsum(2 * ive(np.arange(1000, 0, -1), min(sharpness, 1e8))) > tail).sum())


def on_phases(turns: Array, phases: int) -> Array:
    """Whether all these numbers of cycles are whole multiples of 1/phases."""
    return (abs(turns * phases - (turns * phases).round()) <= _ROUNDING * phases).all()


def count_phases(turns: Array, most: int) -> int:
    """The fewest evenly spaced phases, starting at 0, on which all the rows fall, or 0 if that takes over `most`."""
    candidates, some = np.arange(1, most + 1), turns[:: max(len(turns) // 32, 1)]
    misses = np.abs(candidates[:, None] * some - (candidates[:, None] * some).round()).max(1)
    return next((int(count) for count in candidates[misses <= _ROUNDING * candidates] if on_phases(turns, count)), 0)
