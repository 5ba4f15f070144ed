"""Kernels that depend on x − x' alone."""

import math
from dataclasses import field
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, Parameter, about, parameter
from gpzoo.kernels._base import Kernel, shape_of
from gpzoo.kernels._distance import power, squared_distance


class Level(Kernel):
    """A kernel whose variance is amplitude² everywhere."""

    amplitude: Parameter = parameter("amplitude")

    def variance(self, x: Array) -> Array:
        return jnp.full(len(x), self.amplitude**2)


class _Scaled(Level):
    lengthscale: Parameter = parameter("lengthscale")
    ard: bool = field(default=False, kw_only=True)

    stationary: ClassVar[bool] = True

    def _check_width(self, width: int) -> None:
        for argument in ("lengthscale", "period"):
            shape = shape_of(getattr(self, argument, None))
            if shape not in ((), (width,)):
                raise InputError(f"{self.name}.{argument} has shape {shape}, but the kernel acts on {width} columns.")


class Radial(_Scaled):
    """a² g(r²), with r the distance over the lengthscale. A subclass writes g, with g(0) = 1, as `profile`."""

    def profile(self, r2: Array) -> Array:
        raise InputError(f"{type(self).__name__} must define profile(self, r2).")

    def covariance(self, x1: Array, x2: Array) -> Array:
        return jnp.asarray(self.amplitude**2 * self.profile(squared_distance(x1, x2, self.lengthscale)))


class SquaredExponential(Radial):
    """a² exp(−r²/2)."""

    def profile(self, r2: Array) -> Array:
        return jnp.exp(-0.5 * r2)


class Matern(Radial):
    """The Matérn kernel of smoothness ν = 0.5, 1.5 or 2.5, in the Euclidean distance."""

    nu: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.nu, float | np.floating) or self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"Matern's nu must be 0.5, 1.5 or 2.5, not {self.nu!r}. It cannot be learned.")

    def profile(self, r2: Array) -> Array:
        s = math.sqrt(2 * self.nu) * power(r2, 0.5)
        return (1.0 if self.nu == 0.5 else 1 + s if self.nu == 1.5 else 1 + s + s**2 / 3) * jnp.exp(-s)


class GammaExponential(Radial):
    """a² exp(−r^γ), for 0 < γ ≤ 2."""

    gamma: Parameter = parameter("exponent")

    def profile(self, r2: Array) -> Array:
        return jnp.exp(-power(r2, self.gamma / 2))


class RationalQuadratic(Radial):
    """a² (1 + r²/(2α))^−α: squared exponentials of many lengthscales, mixed."""

    alpha: Parameter = parameter("positive")

    def profile(self, r2: Array) -> Array:
        return jnp.exp(-self.alpha * jnp.log1p(r2 / (2 * self.alpha)))


class Periodic(_Scaled):
    """a² exp(−2 Σ_d sin²(π(x_d − x'_d)/period) / lengthscale²). This lengthscale has no unit."""

    period: Parameter = parameter("lengthscale")

    def __post_init__(self) -> None:
        if self.period is None:
            raise InputError("Periodic needs period=: a number in the units of x, or a prior.")
        super().__post_init__()

    def covariance(self, x1: Array, x2: Array) -> Array:
        # A squared exponential on the circle: n + m sines, not n × m.
        def circle(x: Array) -> Array:
            angle = 2 * jnp.pi * (x - x1[0]) / jnp.asarray(self.period)
            return jnp.hstack([wave(angle) / jnp.asarray(self.lengthscale) for wave in (jnp.cos, jnp.sin)])

        return jnp.asarray(self.amplitude**2 * jnp.exp(-0.5 * squared_distance(circle(x1), circle(x2), 1.0)))

    def _default_prior(self, argument: str, kind: str, x: Floats) -> dist.Distribution:
        if argument == "lengthscale":
            return about(np.ones(x.shape[1]) if self.ard or shape_of(self.lengthscale) else 1.0)
        return super()._default_prior(argument, kind, x)


class Constant(Level):
    """a²: an unknown offset."""

    stationary: ClassVar[bool] = True
    _reads: ClassVar[str | None] = None

    def covariance(self, x1: Array, x2: Array) -> Array:
        return jnp.full((len(x1), len(x2)), self.amplitude**2)

    def features(self, x: Array) -> Array:
        return jnp.full((len(x), 1), self.amplitude)


class White(Level):
    """a² between an observation and itself. Predictions count it as noise."""

    stationary: ClassVar[bool] = True
    _reads: ClassVar[str | None] = None

    def covariance(self, x1: Array, x2: Array) -> Array:
        return jnp.zeros((len(x1), len(x2)))

    def variance(self, x: Array) -> Array:
        return jnp.zeros(len(x))

    def features(self, x: Array) -> Array:
        return jnp.zeros((len(x), 0))

    def _nugget(self, x: Array) -> Array:
        return super().variance(x)
