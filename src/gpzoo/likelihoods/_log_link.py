"""Counts and positive values, with the mean exposure × exp(f)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from scipy import special

from gpzoo._core.parameters import Floats, Parameter, parameter
from gpzoo._core.types import AnyArray
from gpzoo._data.inputs import refuse_rows
from gpzoo.likelihoods._base import Conditional, Known, Likelihood, safe_exp
from gpzoo.likelihoods._outcomes import COUNT, POSITIVE, Outcome


class _LogLink(Likelihood):
    def _dispersion(self) -> AnyArray:
        """Return c, where the variance of y given f is μ + cμ² for counts and cμ² otherwise."""
        return 0.0

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        log = y.__array_namespace__().log
        return (log((y + 0.5) / self._size(known)), 1 / (y + 0.5)) if self._outcome.counts else (log(y), 0 * y + 1)

    def _latent_scale(self) -> object:
        return "log of the mean", self._sources().get("exposure", 1.0)

    def _check_known(self, known: Known) -> None:
        refuse_rows(
            ~np.atleast_1d(self._size(known) > 0), "The exposure is not above zero", "Drop rows with no exposure."
        )

    def _size(self, known: Known) -> AnyArray:
        return known.get("exposure", 1.0)

    def _response(self, f: Floats, known: Known) -> Floats:
        return np.asarray(self._size(known) * np.exp(f))

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        rate = self._size(known) * jnp.exp(mean + variance / 2)
        spread = rate**2 * (jnp.expm1(variance) + self._dispersion() * jnp.exp(variance))
        return rate, spread + rate if self._outcome.counts else spread


class Poisson(_LogLink):
    """Counts of independent events: y ~ Poisson(μ), with the mean and variance μ = exposure × exp(f).

    If the counts vary more than that, use `NegativeBinomial`.

    Args:
        exposure: The time or size over which a row was counted: a number, or the name of a column of x. By default it
            is 1. Then exp(f) is the rate for each unit of exposure.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Poisson(exposure=3), mean=0)
        >>> fit = gz.fit(model, [0.0], [3])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [3.12]
    """

    exposure: str | float | None = None

    _outcome: ClassVar[Outcome] = COUNT
    _known_defaults: ClassVar[dict[str, float]] = {"exposure": 1.0}

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        # Measured from the count itself, the terms that depend on f stay small, and keep their digits in the billions.
        count = jnp.maximum(y, 1)
        excess = f - jnp.log(count / known["exposure"])
        return y * excess - count * jnp.expm1(excess) + (y * jnp.log(count) - count - gammaln(y + 1))

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        rate = known["exposure"] * safe_exp(f)
        return Conditional(
            lambda y: (y >= 0) * special.pdtr(np.maximum(y, 0), rate), lambda size, rng: rng.poisson(rate, size)
        )


class NegativeBinomial(_LogLink):
    """Counts that vary more than Poisson counts do: the mean is μ = exposure × exp(f), and the variance μ + μ²/r.

    Args:
        concentration: The number r, which has no unit; the larger it is, the nearer the counts are to Poisson. A number
            fixes it, a distribution is its prior, and by default it is learned under the prior `about(3, 1.5)`.
        exposure: The time or size over which a row was counted: a number, or the name of a column of x. By default it
            is 1. Then exp(f) is the rate for each unit of exposure.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.NegativeBinomial(concentration=1.0), mean=0)
        >>> fit = gz.fit(model, [0.0], [1])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [1.42]
    """

    concentration: Parameter = parameter("positive")
    exposure: str | float | None = None

    _outcome: ClassVar[Outcome] = COUNT
    _known_defaults: ClassVar[dict[str, float]] = {"exposure": 1.0}

    def _dispersion(self) -> AnyArray:
        return 1 / self.concentration

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        r = self.concentration
        odds = f + jnp.log(known["exposure"] / r)
        return jnp.asarray(gammaln(y + r) - gammaln(r) - gammaln(y + 1) + y * odds - (y + r) * jax.nn.softplus(odds))

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        r = self.concentration
        p = r / (r + known["exposure"] * safe_exp(f))
        return Conditional(
            lambda y: (y >= 0) * special.betainc(r, np.floor(np.maximum(y, 0)) + 1, p),
            lambda size, rng: rng.negative_binomial(r, p, size),
        )


class Exponential(_LogLink):
    """Positive values such as waiting times: p(y | f) = exp(−y/μ)/μ, with the mean μ = exp(f).

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Exponential(), mean=0)
        >>> fit = gz.fit(model, [0.0], [1.0])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [1.45]
    """

    _outcome: ClassVar[Outcome] = POSITIVE

    def _dispersion(self) -> AnyArray:
        return 1.0

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        shape, log_ratio = 1 / self._dispersion(), jnp.log(y) - f
        return jnp.asarray(shape * (jnp.log(shape) + log_ratio - jnp.exp(log_ratio)) - jnp.log(y) - gammaln(shape))

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        shape, scale = 1 / self._dispersion(), safe_exp(f) * self._dispersion()
        return Conditional(
            lambda y: special.gammainc(shape, np.maximum(y, 0) / scale), lambda size, rng: rng.gamma(shape, scale, size)
        )


class Gamma(Exponential):
    """Positive values whose spread grows with their size: a gamma with the mean μ = exp(f) and the variance μ²/shape.

    Args:
        shape: The gamma's shape, which has no unit; 1 gives `Exponential`. A number fixes it, a distribution is its
            prior, and by default it is learned under the prior `about(3, 1.5)`.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Gamma(shape=3.0), mean=0)
        >>> fit = gz.fit(model, [0.0], [1.0])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [1.25]
    """

    shape: Parameter = parameter("positive")

    def _dispersion(self) -> AnyArray:
        return 1 / self.shape
