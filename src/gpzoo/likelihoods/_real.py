"""Likelihoods for real y."""

from dataclasses import field
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from scipy import special

from gpzoo._core.parameters import Floats, Parameter, Registry, about, parameter
from gpzoo._data.inputs import refuse_rows
from gpzoo.likelihoods._base import Conditional, Likelihood


def log_normal(y: Array, mean: Array | float, variance: Array) -> Array:
    return -0.5 * ((y - mean) ** 2 / variance + jnp.log(2 * jnp.pi * variance))


class _Real(Likelihood):
    _kind: ClassVar[str] = "real"

    def _scales(self, y: Floats, extra: Floats) -> tuple[float, float]:
        return float(y.mean()), float(y.std() if np.ptp(y) > 0 else abs(y[0]) or 1.0)

    def _latent_scale(self) -> object:
        return "y"

    def _guess(self, y: Any, extra: Any) -> tuple[Any, Any]:
        return y, 0 * y + (y - y[0]).var() + 1e-30

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        return about(0.2 * spread, 1.25)


class Gaussian(_Real):
    """Ordinary regression: y = f + ε, where ε is normal with the variance noise² + known_sd².

    It is the default likelihood, and the only one under which the function is integrated out exactly.

    Args:
        noise: The noise's standard deviation, in the units of y. A number fixes it, a distribution is its prior, and
            by default it is learned under a prior scaled to y. With 0 the function passes through the data.
        known_sd: A further, known standard deviation, such as a stated measurement error, in the units of y: a number,
            or the name of the column of x that holds it for each row. By default there is none.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Gaussian(noise=1.0), mean=0)
        >>> fit = gz.fit(model, [0.0], [3.0])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [1.5]
    """

    noise: Parameter = parameter("amplitude")
    known_sd: str | float | None = field(default=None)

    methods: ClassVar[tuple[str, ...]] = ("exact", "laplace", "ep", "mcmc")
    _extra: ClassVar[tuple[str, float] | None] = ("known_sd", 0.0)

    def _check_extra(self, extra: Floats) -> None:
        refuse_rows(~(extra >= 0), "known_sd is negative", "It is a standard deviation.")

    def _constant_mean(
        self, given: Any, registry: Registry, centre: float, spread: float, classes: tuple[Any, ...]
    ) -> Any:
        return super()._constant_mean(centre if given is None else given, registry, centre, spread, classes)

    def _noise_variance(self, extra: Array) -> Array:
        return jnp.asarray(self.noise**2 + extra**2)

    def _log_prob(self, y: Array, f: Array, extra: Array) -> Array:
        return log_normal(y, f, self._noise_variance(extra))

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
        return jnp.clip(jnp.concatenate([peak, bell]), low, high)

    def _moments(self, mean: Array, variance: Array, extra: Array) -> tuple[Array, Array]:
        return mean, variance + jnp.where(self.df > 2, self.noise**2 * self.df / (self.df - 2), jnp.inf)

    def _distribution(self, f: Floats, extra: Floats) -> Any:
        return Conditional(
            lambda y: special.stdtr(self.df, (y - f) / self.noise),
            lambda size, rng: f + self.noise * rng.standard_t(self.df, size),
        )
