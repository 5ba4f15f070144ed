"""Likelihoods for real y."""

from dataclasses import field
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from scipy import special

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import Floats, Parameter, Registry, about, bind, checked, parameter
from gpzoo._data.inputs import Encoder, refuse_rows
from gpzoo._data.levels import LevelScales, add_for_levels, checked_for_levels
from gpzoo.likelihoods._base import Conditional, Likelihood

_NOISE_SHARE, _NOISE_DOUBT = 0.2, 1.25
"""The default prior of the noise: its median as a share of the spread of y, and the sd of its logarithm."""


def log_normal(y: Array, mean: Array | float, variance: Array) -> Array:
    return -0.5 * ((y - mean) ** 2 / variance + jnp.log(2 * jnp.pi * variance))


class _Real(Likelihood):
    _kind: ClassVar[str] = "real"

    def _scales(self, y: Floats, extra: Floats) -> tuple[float, float]:
        return float(y.mean()), float(y.std() if np.ptp(y) > 0 else abs(y[0]) or 1.0)

    def _latent_scale(self) -> object:
        return "y"

    def _guess(self, y: Any, extra: Any) -> tuple[Any, Any]:
        variance = (y - y[0]).var()
        return y, 0 * y + variance + (variance == 0)

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        return about(_NOISE_SHARE * spread, _NOISE_DOUBT)


class Gaussian(_Real):
    """Ordinary regression: y = f + ε, where ε is normal with the variance noise² + known_sd².

    It is the default likelihood, and under it the function is integrated out exactly.

    Args:
        noise: The noise's standard deviation, in the units of y. A number fixes it, a distribution is its prior, and
            by default it is learned under a prior scaled to y. With 0 the function passes through the data.
        known_sd: A further, known standard deviation, such as a stated measurement error, in the units of y: a number,
            or the name of the column of x that holds it for each row. By default there is none.
        by: The name or position of a column of x that says which output or group a row is of. Each level then has its
            own noise, its own default mean, and default priors on the scale of its own y, so the units may differ.
            `noise` is then a number or a prior for every level, or a dict of those by level. By default there is none.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Gaussian(noise=1.0), mean=0)
        >>> fit = gz.fit(model, [0.0], [3.0])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [1.5]
    """

    noise: Parameter = parameter("amplitude", vector=True)
    known_sd: str | float | None = field(default=None)
    by: str | int | None = field(default=None, kw_only=True)
    _by_position: int | None = derived(init=False, role="static")

    methods: ClassVar[tuple[str, ...]] = ("exact", "laplace", "ep", "mcmc")
    _extra: ClassVar[tuple[str, float] | None] = ("known_sd", 0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        where = f"{type(self).__name__}'s noise"
        if self.by is None:
            if isinstance(self.noise, dict):
                raise InputError(f"{where} is a dict of levels, so it needs by=, the column that holds them.")
            checked(self.noise, "amplitude", where, vector=False)
        elif isinstance(self.by, bool) or not isinstance(self.by, str | int):
            raise InputError(f"by= takes the name or position of one column of x, not a {type(self.by).__name__}.")
        else:
            self._set("noise", checked_for_levels(self.noise, where))

    def _groups(self) -> str | int | None:
        return self.by

    def _bind(self, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None) -> Self:
        if levels is None:
            return super()._bind(encoder, registry, spread, levels)
        names, medians = encoder.levels[levels.position], _NOISE_SHARE * levels.spreads
        noise = add_for_levels(registry, "noise", self.noise, names, medians, _NOISE_DOUBT)
        return self._evolve(noise=noise, _by_position=levels.position)

    def _reads_inputs(self) -> bool:
        return self.by is not None

    def _check_extra(self, extra: Floats) -> None:
        refuse_rows(~(extra >= 0), "known_sd is negative", "It is a standard deviation.")

    def _constant_mean(
        self, given: Any, registry: Registry, centre: float, spread: float, classes: tuple[Any, ...]
    ) -> Any:
        return super()._constant_mean(centre if given is None else given, registry, centre, spread, classes)

    def _noise_sd(self, x: Any) -> Any:
        """Return the learned part of the noise at the encoded rows x."""
        if self._by_position is None:
            return self.noise
        return jnp.asarray(self.noise)[x[:, self._by_position].astype(int)]

    def _noise_variance(self, extra: Array) -> Array:
        if not self._reads_inputs():
            return jnp.asarray(self.noise**2 + extra**2)
        return jnp.asarray(self._noise_sd(extra[:, 1:]) ** 2 + extra[:, 0] ** 2)

    def _noise_variances(self, values: list[Floats], extra: Floats) -> Floats:
        """Return `_noise_variance` as (draws, rows), for these draws of each parameter. If none matter, it has one."""
        noise = bind(self.noise, values)
        if self._by_position is None:
            return np.asarray(np.reshape(noise, (-1, 1)) ** 2 + extra**2)
        table = np.stack(np.broadcast_arrays(*noise), axis=-1) if isinstance(noise, tuple) else noise
        return np.asarray(np.atleast_2d(table)[:, extra[:, 1 + self._by_position].astype(int)] ** 2 + extra[:, 0] ** 2)

    def _log_prob(self, y: Array, f: Array, extra: Array) -> Array:
        return log_normal(y, f, self._noise_variance(extra))

    @property
    def _tilts_in_closed_form(self) -> bool:
        return True

    def _tilt(self, y: Array, mean: Array, variance: Array, extra: Array) -> tuple[Array, Array, Array]:
        noise = self._noise_variance(extra)
        gain = variance / (variance + noise)
        return log_normal(y, mean, variance + noise), mean + gain * (y - mean), gain * noise

    def _distribution(self, f: Floats, extra: Floats) -> Any:
        sd = np.hypot(self.noise, extra)
        return Conditional(lambda y: special.ndtr((y - f) / sd), lambda size, rng: rng.normal(f, sd, size))


class StudentT(_Real):
    """Regression that resists outliers: y = f + noise × t, where t has Student's distribution.

    The posterior can have several modes, where Laplace and EP are unsound, so the function is always sampled.

    Args:
        noise: The noise's scale, in the units of y. A number fixes it, a distribution is its prior, and by default it
            is learned under a prior scaled to y.
        df: The degrees of freedom; fewer allow wilder outliers. Likewise, and the default prior is 2 + `about(3)`.

    Example:
        >>> import gpzoo as gz
        >>> gz.GP(gz.kernels.Matern(), gz.likelihoods.StudentT(df=4.0)).likelihood.methods
        ('mcmc',)
    """

    noise: Parameter = parameter("positive")
    df: Parameter = parameter("positive")

    methods: ClassVar[tuple[str, ...]] = ("mcmc",)

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        if argument == "df":  # Above 2, so that predictions have a variance.
            shift = dist.transforms.AffineTransform(2.0, 1.0, domain=dist.constraints.positive)
            return dist.TransformedDistribution(about(3.0), shift, validate_args=False)
        return super()._default_prior(argument, spread)

    def _log_prob(self, y: Array, f: Array, extra: Array) -> Array:
        df, width = self.df, self.df * self.noise**2
        normaliser = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * jnp.log(jnp.pi * width)
        return jnp.asarray(normaliser - (df + 1) / 2 * jnp.log1p((y - f) ** 2 / width))

    def _edges(self, y: Array, mean: Array, sd: Array, extra: Array) -> Array:
        # The product has mass under the normal, at y, or both; the t's tails need panels that widen steadily.
        steps = 3.0 ** np.arange(8)
        peak = (y - mean + self.noise * np.concatenate([-steps, [0], steps])[:, None]) / sd
        low, high = jnp.minimum(peak[8], 0) - 8, jnp.maximum(peak[8], 0) + 8
        bell = np.array([-8.0, -3, 0, 3, 8, 16, -16])[:, None] + 0 * mean
        return jnp.sort(jnp.clip(jnp.concatenate([peak, bell]), low, high), axis=0)

    def _moments(self, mean: Array, variance: Array, extra: Array) -> tuple[Array, Array]:
        return mean, variance + jnp.where(self.df > 2, self.noise**2 * self.df / (self.df - 2), jnp.inf)

    def _distribution(self, f: Floats, extra: Floats) -> Any:
        return Conditional(
            lambda y: special.stdtr(self.df, (y - f) / self.noise),
            lambda size, rng: f + self.noise * rng.standard_t(self.df, size),
        )
