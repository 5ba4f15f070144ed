"""Kernels that depend on x − x' alone."""

import functools
import math
from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import Floats, Kind, Parameter, Registry, about, parameter, shape_of
from gpzoo._data.globe import in_space, longitude_first
from gpzoo._data.inputs import Columns, Encoder
from gpzoo._native.markov import Block, Cycle
from gpzoo.kernels._base import Level
from gpzoo.kernels._distance import UNROLLED, power, squared_distance

_MOST_HARMONICS = 16
_FLAT = ("stationary", "_series", "_gaussian_form")
"""The shortcuts that do not hold on the sphere."""


def _lone(value: Parameter) -> Parameter:
    """The value of a parameter for a kernel's only column."""
    return value[0] if shape_of(value) else value


class _Scaled(Level):
    lengthscale: Parameter = parameter("lengthscale")
    ard: bool = field(default=False, kw_only=True)

    stationary: ClassVar[bool] = True

    def _check_width(self, width: int) -> None:
        for argument in ("lengthscale", "period"):
            shape = shape_of(getattr(self, argument, None))
            if shape not in ((), (width,)):
                raise InputError(f"{self.name}.{argument} has shape {shape}, but the kernel acts on {width} columns.")

    def _is_by_column(self, argument: str) -> bool:
        return self.ard or super()._is_by_column(argument)

    def _slot(self, argument: str, kind: Kind, encoder: Encoder, registry: Registry) -> Parameter:
        prior = self.lengthscale
        if argument == "lengthscale" and self.ard and isinstance(prior, dist.Distribution) and not prior.shape():
            with jax.enable_x64(True):
                for_each_column = self._evolve(lengthscale=prior.expand((len(self._positions),)))
            return for_each_column._slot(argument, kind, encoder, registry)
        return super()._slot(argument, kind, encoder, registry)


class Radial(_Scaled):
    """The base of kernels that depend on distance alone. A subclass writes only `profile`.

    k(x, x') = amplitude² profile(r²), where r is the distance from x to x' in lengthscales.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        lengthscale: The distance over which the function changes, in the units of x: one value, or a list with one for
            each column. It is fixed or learned likewise, by default under a prior scaled to x.
        ard: Whether a learned lengthscale is separate for each column (automatic relevance determination). False by
            default.
        sphere: Whether the kernel's two columns are longitude and latitude, in degrees. The distance is then the chord
            between two places on the Earth, and the lengthscale is in km. False by default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> class Cauchy(k.Radial):
        ...     def profile(self, r2):
        ...         return 1 / (1 + r2)
        >>> Cauchy(2.0, 1.0)([0.0], [1.0]).tolist()
        [[2.0]]
    """

    sphere: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.sphere, bool | np.bool_):
            raise InputError(f"sphere= must be True or False, not {self.sphere!r}. Name the columns with columns=.")
        if self.sphere and (self.ard or shape_of(self.lengthscale)):
            raise InputError(
                "With sphere=True there is one lengthscale, in km, so it cannot be a list or use ard=True."
            )

    def profile(self, r2: Array) -> Array:
        """Return the correlation at each squared distance. It should be 1 at distance 0.

        Args:
            r2: An array of squared distances, in lengthscales.
        """
        raise InputError(f"{type(self).__name__} must define profile(self, r2).")

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        square = squared_distance(self._placed(x1), self._placed(x2), self.lengthscale)
        return jnp.asarray(self.amplitude**2 * self.profile(square))

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        return jnp.full(len(x), self.amplitude**2 * self.profile(jnp.zeros((1, 1)))[0])

    def _placed(self, x: Array) -> Array:
        """The points whose straight distances the kernel measures, for rows of its own columns."""
        return in_space(x, jnp) if self.sphere else x

    def _of_differences(self, differences: list[Array]) -> Array:
        """The covariance of pairs of rows, from the difference in each of their `_placed` coordinates."""
        rates = jnp.broadcast_to(1 / jnp.asarray(self.lengthscale) ** 2, (len(differences),))
        if shape_of(self.lengthscale):
            square = sum(rates[i] * difference**2 for i, difference in enumerate(differences))
        else:
            square = rates[0] * sum(difference**2 for difference in differences)
        return jnp.asarray(self.amplitude**2 * self.profile(jnp.asarray(square)))

    @property
    def _globe(self) -> tuple[int, ...] | None:
        """The positions of longitude and latitude, if it measures distance on the sphere."""
        return self._positions if self.sphere else None

    def _shortcut(self, name: str) -> Any:
        return None if self.sphere and name in _FLAT else super()._shortcut(name)

    def _select(self, encoder: Encoder, columns: Columns) -> tuple[int, ...]:
        positions = super()._select(encoder, columns)
        if not self.sphere:
            return positions
        return tuple(positions[i] for i in longitude_first(encoder.frame[encoder.names(positions)], str(self.name)))

    def _default_prior(self, argument: str, kind: Kind, x: Floats) -> dist.Distribution:
        return super()._default_prior(argument, kind, in_space(x, np) if self.sphere else x)

    def _cutoff(self, half_width: Array, m: int) -> Array:
        """For each column, the frequency at unit lengthscale beyond which m sines hold nothing."""
        return (m + 0.5) * jnp.pi / 2 * jnp.asarray(self.lengthscale) / half_width

    def _sines(self, x: Array, half_width: Array, m: int, log_spectrum: Callable[[Array, int], Array]) -> Array:
        """The Laplacian's eigenfunctions on a box, weighted by the root of the spectral density.

        `log_spectrum` takes the squared frequency at unit lengthscale and the number of columns. It is in logs because
        the root has no gradient once the density underflows.
        """
        from numpyro.contrib.hsgp.laplacian import eigenfunctions, sqrt_eigenvalues

        d, scale = x.shape[1], jnp.asarray(self.lengthscale) / half_width
        square = ((sqrt_eigenvalues(1.0, m, d).T * scale) ** 2).sum(1)
        weights = self.amplitude * jnp.exp((log_spectrum(square, d) + jnp.log(scale).sum()) / 2)
        return jnp.asarray(eigenfunctions(x / half_width, 1.0, m) * weights)


class SquaredExponential(Radial):
    """A prior over very smooth functions, also called the RBF or Gaussian kernel.

    k(x, x') = amplitude² exp(−r²/2), where r is the distance from x to x' in lengthscales.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        lengthscale: The distance over which the function changes, in the units of x: one value, or a list with one for
            each column. It is fixed or learned likewise, by default under a prior scaled to x.
        ard: Whether a learned lengthscale is separate for each column (automatic relevance determination). False by
            default.
        sphere: Whether the kernel's two columns are longitude and latitude, in degrees. The distance is then the chord
            between two places on the Earth, and the lengthscale is in km. False by default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.SquaredExponential(amplitude=2.0, lengthscale=1.0)([0.0], [0.0, 1.0]).round(3).tolist()
        [[4.0, 2.426]]
    """

    def profile(self, r2: Array) -> Array:
        """Return the correlation at each squared distance r2, in lengthscales."""
        return jnp.exp(-0.5 * r2)

    def _series(self, x: Array, half_width: Array, m: int) -> Array:
        return self._sines(x, half_width, m, lambda square, d: (d * math.log(2 * math.pi) - square) / 2)

    def _series_tail(self, half_width: Array, m: int) -> Array:
        return jnp.asarray(jax.scipy.special.erfc(self._cutoff(half_width, m) / math.sqrt(2)).sum())

    def _gaussian_form(self, x: Array) -> tuple[Array, Array, Array] | None:
        if not 0 < len(self._positions) <= UNROLLED:
            return None
        rates = jnp.broadcast_to(0.5 / jnp.asarray(self.lengthscale, float) ** 2, (len(self._positions),))
        return self._own(x), rates, jnp.asarray(self.amplitude, float) ** 2


def _matern_and_slope(nu: float, r2: Array) -> tuple[Array, Array]:
    """For ν of 1.5 or 2.5, the correlation and its derivative in r²."""
    s = math.sqrt(2 * nu) * power(r2, 0.5)
    decay = jnp.exp(-s)
    rougher = (1 + s) * decay
    return (rougher, -1.5 * decay) if nu == 1.5 else (rougher + s**2 / 3 * decay, -5 / 6 * rougher)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def smooth_matern(nu: float, r2: Array) -> Array:
    """Its derivative is written out, because the chain rule through r fails at zero, where a slope needs it."""
    return _matern_and_slope(nu, r2)[0]


@smooth_matern.defjvp
def _smooth_matern_jvp(nu: float, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value, slope = _matern_and_slope(nu, *primals)
    return value, slope * tangents[0]


class Matern(Radial):
    """A prior over functions of a chosen roughness, and a sound default for measured data.

    With s = √(2ν) r, where r is the distance from x to x' in lengthscales, k(x, x') is amplitude² exp(−s) times 1 for ν
    = 0.5, times 1 + s for ν = 1.5, and times 1 + s + s²/3 for ν = 2.5. On one column, sums and products of these
    kernels are solved exactly in time proportional to the number of rows.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        lengthscale: The distance over which the function changes, in the units of x: one value, or a list with one for
            each column. It is fixed or learned likewise, by default under a prior scaled to x.
        nu: The smoothness ν: 0.5, 1.5 or the default 2.5, for functions with no, one or two derivatives. It cannot be
            learned.
        ard: Whether a learned lengthscale is separate for each column (automatic relevance determination). False by
            default.
        sphere: Whether the kernel's two columns are longitude and latitude, in degrees. The distance is then the chord
            between two places on the Earth, and the lengthscale is in km. False by default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Matern(amplitude=1.0, lengthscale=2.0, nu=0.5)([0.0], [2.0]).round(3).tolist()
        [[0.368]]
    """

    nu: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.nu, float | np.floating) or self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"Matern's nu must be 0.5, 1.5 or 2.5, not {self.nu!r}. It cannot be learned.")

    def profile(self, r2: Array) -> Array:
        """Return the correlation at each squared distance r2, in lengthscales."""
        return smooth_matern(self.nu, r2) if self.nu > 1 else jnp.exp(-power(r2, 0.5))

    def _series(self, x: Array, half_width: Array, m: int) -> Array:
        def log_spectrum(square: Array, d: int) -> Array:
            nu = self.nu
            normaliser = d / 2 * math.log(2 * math.pi / nu) + math.lgamma(nu + d / 2) - math.lgamma(nu)
            return normaliser - (nu + d / 2) * jnp.log1p(square / (2 * nu))

        return self._sines(x, half_width, m, log_spectrum)

    def _series_tail(self, half_width: Array, m: int) -> Array:
        # Along each column the spectrum is Student's t with 2ν degrees of freedom, whose tails have a closed form.
        angle = jnp.arctan(math.sqrt(2 * self.nu) / self._cutoff(half_width, m))
        series = 0.0 if self.nu == 0.5 else 1.0 if self.nu == 1.5 else 1 + 2 / 3 * jnp.sin(angle) ** 2
        return 2 / jnp.pi * (angle - series * jnp.sin(2 * angle) / 2).sum()

    def _markov(self, x: Array) -> list[Block] | None:
        if len(self._positions) != 1:
            return None
        rate = math.sqrt(2 * self.nu) / _lone(self.lengthscale)
        return [Block((math.ceil(self.nu),), (rate,), self.amplitude**2, self._positions)]


class GammaExponential(Radial):
    """A prior over rough functions whose roughness can be learned.

    k(x, x') = amplitude² exp(−r^gamma), where r is the distance from x to x' in lengthscales.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        lengthscale: The distance over which the function changes, in the units of x: one value, or a list with one for
            each column. It is fixed or learned likewise, by default under a prior scaled to x.
        gamma: The exponent, above 0 and at most 2. Only at 2 is the function smooth. It has no unit, and is learned by
            default.
        ard: Whether a learned lengthscale is separate for each column (automatic relevance determination). False by
            default.
        sphere: Whether the kernel's two columns are longitude and latitude, in degrees. The distance is then the chord
            between two places on the Earth, and the lengthscale is in km. False by default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.GammaExponential(1.0, 1.0, gamma=0.5)([0.0], [4.0]).round(3).tolist()
        [[0.135]]
    """

    gamma: Parameter = parameter("exponent")

    def profile(self, r2: Array) -> Array:
        """Return the correlation at each squared distance r2, in lengthscales."""
        return jnp.exp(-power(r2, self.gamma / 2))


class RationalQuadratic(Radial):
    """A prior over smooth functions that vary on many lengthscales at once.

    k(x, x') = amplitude² (1 + r²/(2 alpha))^−alpha, where r is the distance from x to x' in lengthscales. It is a
    mixture of squared exponentials.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        lengthscale: The distance over which the function changes, in the units of x: one value, or a list with one for
            each column. It is fixed or learned likewise, by default under a prior scaled to x.
        alpha: How alike the mixed lengthscales are: as it grows, the kernel becomes a squared exponential. It is
            positive, has no unit, and is learned by default.
        ard: Whether a learned lengthscale is separate for each column (automatic relevance determination). False by
            default.
        sphere: Whether the kernel's two columns are longitude and latitude, in degrees. The distance is then the chord
            between two places on the Earth, and the lengthscale is in km. False by default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.RationalQuadratic(1.0, 1.0, alpha=1.0)([0.0], [2.0]).round(3).tolist()
        [[0.333]]
    """

    alpha: Parameter = parameter("positive")

    def profile(self, r2: Array) -> Array:
        """Return the correlation at each squared distance r2, in lengthscales."""
        return jnp.exp(-self.alpha * jnp.log1p(r2 / (2 * self.alpha)))


class Periodic(_Scaled):
    """A prior over smooth functions that repeat exactly. Multiply it by another kernel to let the cycle drift.

    k(x, x') = amplitude² exp(−2 Σ sin²(π (x − x') / period) / lengthscale²), where the sum is over the columns. On one
    column and with a fixed period, alone or times a `Matern`, it is solved in time proportional to the number of rows.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        lengthscale: How smooth one cycle is. It has no unit: above 1 the cycle is nearly a sine, and well below 1 it
            has fine detail. Give one value or one for each column. By default it is learned, under a prior with median
            1.
        period: The length of a cycle, in the units of x: a number, a prior, or one for each column. It is required.
        ard: Whether a learned lengthscale is separate for each column (automatic relevance determination). False by
            default.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Periodic(1.0, 1.0, period=12.0)([0.0], [6.0, 12.0]).round(3).tolist()
        [[0.135, 1.0]]
    """

    period: Parameter = parameter("lengthscale")
    _fixed: tuple[str, ...] = derived(init=False, role="static")
    """The parameters that were given as numbers."""

    def __post_init__(self) -> None:
        if self.period is None:
            raise InputError("Periodic needs period=: a number in the units of x, or a prior.")
        super().__post_init__()
        numbers = [name for name in ("period", "lengthscale") if isinstance(getattr(self, name), float | np.ndarray)]
        self._set("_fixed", tuple(numbers))

    @property
    def _period(self) -> Parameter:
        return self.period

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""

        # A squared exponential on the circle: n + m sines, not n × m.
        def circle(x: Array) -> Array:
            angle = 2 * jnp.pi * (x - x1[0]) / jnp.asarray(self.period)
            return jnp.hstack([wave(angle) / jnp.asarray(self.lengthscale) for wave in (jnp.cos, jnp.sin)])

        return jnp.asarray(self.amplitude**2 * jnp.exp(-0.5 * squared_distance(circle(x1), circle(x2), 1.0)))

    def _series(self, x: Array, half_width: Array, m: int) -> Array:
        """The first terms of the Fourier series, for one column. It needs no box."""
        orders, turns = np.arange(min(m, _MOST_HARMONICS) + 1), np.arange(256)[:, None] / 256
        shape = self._evolve(amplitude=1.0, period=1.0).covariance(jnp.zeros((1, 1)), jnp.asarray(turns))[0]
        coefficients = shape @ np.cos(2 * np.pi * turns * orders) * np.where(orders, 2, 1) / len(turns)
        weights = self.amplitude * jnp.sqrt(jnp.maximum(coefficients, 1e-15))
        angles = 2 * jnp.pi * x / jnp.asarray(self.period) * orders
        return jnp.hstack([weights * jnp.cos(angles), (weights * jnp.sin(angles))[:, 1:]])

    def _series_tail(self, half_width: Array, m: int) -> Array:
        return 1 - (self._evolve(amplitude=1.0)._series(jnp.zeros((1, 1)), half_width, m) ** 2).sum()

    def _markov(self, x: Array) -> list[Block] | None:
        if len(self._positions) != 1 or "period" not in self._fixed:
            return None
        sharpness = 1 / _lone(self.lengthscale) ** 2
        cycle = Cycle(self._own(x)[:, 0], _lone(self.period), sharpness, "lengthscale" in self._fixed)
        return [Block((), (), self.amplitude**2, cycles=(cycle,))]

    def _default_prior(self, argument: str, kind: Kind, x: Floats) -> dist.Distribution:
        if argument == "lengthscale":
            return about(np.ones(x.shape[1]) if self._is_by_column(argument) else 1.0)
        return super()._default_prior(argument, kind, x)


class White(Level):
    """Independent noise on each observation. Predictions count it as noise, not as part of the function.

    k is amplitude² between an observation and itself, and 0 between two observations, even at the same x. Times another
    kernel, it gives noise whose size changes with x.

    Args:
        amplitude: The noise's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior that suits the size of y.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: Accepted as for any kernel, and unused, since this one does not depend on x.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.White(2.0)([1.0, 1.0]).round(3).tolist()
        [[4.0, 0.0], [0.0, 4.0]]
    """

    stationary: ClassVar[bool] = True
    _reads: ClassVar[bool] = False
    _is_white: ClassVar[bool] = True

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        return jnp.zeros((len(x1), len(x2)))

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        return jnp.zeros(len(x))

    def features(self, x: Array) -> Array:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        return jnp.zeros((len(x), 0))

    def _nugget(self, x: Array) -> Array:
        return super().variance(x)

    def _markov(self, x: Array) -> list[Block]:
        return []
