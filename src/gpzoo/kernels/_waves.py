"""Kernels of one column that swing: a pure cosine, and a damped oscillator."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, Kind, Parameter, about, parameter, shape_of
from gpzoo._data.inputs import Encoder
from gpzoo._native.markov import Block, Wave
from gpzoo.kernels._base import Level

_NEARLY_CRITICAL = 1e-8
"""The least squared frequency, as a share of the undamped one. At exactly critical damping the state degenerates."""


class _Swinging(Level):
    period: Parameter = parameter("lengthscale")

    stationary: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if shape_of(self.period):
            raise InputError(f"{type(self).__name__} acts on one column, so its period is a single value or prior.")

    def _check_width(self, width: int) -> None:
        if width != 1:
            raise InputError(f"{type(self).__name__} acts on one column, not {width}. Choose it with columns=.")


class Cosine(_Swinging):
    """A prior over sine waves of one period, with any phase.

    k(x, x') = amplitude² cos(2π (x − x') / period). Times a `Matern` it is a cycle that slowly loses its phase, and is
    solved in time proportional to the number of rows. A sum of such products, or of products with a
    `SquaredExponential`, is a spectral mixture (Wilson and Adams 2013).

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        period: The length of a cycle, in the units of x. Likewise, by default under a prior scaled to x.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The one column of x that it acts on, by name or position. By default, the only numeric one.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Cosine(2.0, period=12.0)([0.0], [2.0, 6.0]).round(3).tolist()
        [[2.0, -4.0]]
    """

    def _unit_features(self, x: Array) -> Array:
        angle = 2 * jnp.pi * x / self.period
        return jnp.hstack([jnp.cos(angle), jnp.sin(angle)])

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        origin = jax.lax.stop_gradient(x1[0])
        first, second = self._unit_features(x1 - origin), self._unit_features(x2 - origin)
        return jnp.asarray(self.amplitude**2 * (first[:, :1] * second[:, 0] + first[:, 1:] * second[:, 1]))

    def features(self, x: Array) -> Array:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        return jnp.asarray(self.amplitude * self._unit_features(x))

    def _markov(self, x: Array) -> list[Block]:
        wave = Wave(0.0, 2 * jnp.pi / self.period, 1.0, self._unit_features(self._own(x)))
        return [Block((), (), self.amplitude**2, waves=(wave,))]

    def _name_features(self, encoder: Encoder) -> list[str]:
        return self._indexed(["cos", "sin"])


class Oscillator(_Swinging):
    """A prior over the motions of a damped oscillator that is driven by noise: a cycle of uneven length and size.

    With ω₀ = 2π/period, λ = ω₀/(2 quality) and ω² = ω₀² − λ², k(x, x') = amplitude² exp(−λΔ) (cos ωΔ + λ/ω sin ωΔ),
    where Δ = |x − x'| (Foreman-Mackey, Agol, Ambikasaran and Angus 2017). Below a quality of ½ it no longer swings, and
    cosh and sinh take the places of cos and sin. Sums and products of oscillators and `Matern` kernels on one column
    are solved in time proportional to the number of rows.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        period: The length of a cycle without damping, in the units of x. Likewise, by default under a prior scaled to
            x.
        quality: The quality factor, which has no unit. The cycle keeps its phase for about quality/π periods. Likewise,
            by default under the prior `about(3, 1.25)`.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The one column of x that it acts on, by name or position. By default, the only numeric one.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Oscillator(1.0, period=10.0, quality=5.0)([0.0], [5.0, 10.0]).round(2).tolist()
        [[-0.73, 0.53]]
    """

    quality: Parameter = parameter("positive")

    def _wave(self) -> Wave:
        undamped = 2 * jnp.pi / self.period
        share = 1 - 1 / (2 * jnp.asarray(self.quality)) ** 2
        # The value is moved off zero, and the derivative is left as it was.
        share += jax.lax.stop_gradient(jnp.where(jnp.abs(share) < _NEARLY_CRITICAL, _NEARLY_CRITICAL - share, 0.0))
        return Wave(undamped / (2 * self.quality), undamped * jnp.sqrt(jnp.abs(share)), jnp.where(share > 0, 1.0, 0.0))

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        wave = self._wave()
        along, across = wave.swings(jnp.abs(x1 - x2.T))
        return jnp.asarray(self.amplitude**2 * (along + wave.decay / wave.frequency * across))

    def _markov(self, x: Array) -> list[Block]:
        return [Block((), (), self.amplitude**2, waves=(self._wave(),))]

    def _default_prior(self, argument: str, kind: Kind, x: Floats) -> dist.Distribution:
        return about(3.0, 1.25) if argument == "quality" else super()._default_prior(argument, kind, x)
