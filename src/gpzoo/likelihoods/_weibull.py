"""The Weibull likelihood of survival times."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from scipy import special

from gpzoo._core.parameters import Floats, Parameter, about, parameter
from gpzoo._core.types import AnyArray
from gpzoo.likelihoods._base import Conditional, Known, Likelihood, safe_exp
from gpzoo.likelihoods._outcomes import POSITIVE, Outcome
from gpzoo.likelihoods._tails import log_complement

_GUMBEL_SD = np.pi / np.sqrt(6)


class Weibull(Likelihood):
    """Survival times with proportional hazards: the chance of lasting beyond y is exp(−exp(f) y^shape).

    So f is the log of the hazard's multiplier, and a larger f means a shorter time. For times that are only known to
    exceed y, wrap it in `Censored`.

    Args:
        shape: How the hazard changes with time: it falls below 1, and rises above. It has no unit. A number fixes it, a
            distribution is its prior, and by default it is learned under the prior `about(1.5)`.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(0.0), gz.likelihoods.Weibull(shape=2.0), mean=0)
        >>> gz.fit(model, [0.0], [1.0]).predict([0.0]).cdf(1.0).round(3).tolist()
        [0.632]
    """

    shape: Parameter = parameter("positive")

    _outcome: ClassVar[Outcome] = POSITIVE

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        return about(1.5)

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        is_fixed = isinstance(self.shape, float | np.ndarray)
        shape = self.shape if is_fixed else _GUMBEL_SD / (np.log(y).std() if np.ptp(y) > 0 else _GUMBEL_SD)
        return -shape * np.log(y) - np.euler_gamma, np.full(len(y), _GUMBEL_SD**2)

    def _doubt_of_level(self, centre: float) -> float:
        # The level is about −shape × log y, and the shape may be several times what the spread of y suggests.
        return 0.0 if isinstance(self.shape, float) else 4 * abs(centre)

    def _bends(self, y: Array, known: Known) -> Array:
        return jnp.asarray(np.array([-6.0, 0.0, 3.0])[:, None] - self.shape * jnp.log(y))

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        log_hazard = f + self.shape * jnp.log(y)
        return jnp.asarray(log_hazard - jnp.exp(log_hazard) + jnp.log(self.shape / y))

    def _log_tail(self, y: Array, f: Array, known: Known, upper: bool) -> Array:
        log_survival = -jnp.exp(f + self.shape * jnp.log(y))
        return log_survival if upper else log_complement(log_survival)

    def _response(self, f: Floats, known: Known) -> Floats:
        return np.asarray(special.gamma(1 + 1 / self.shape) * safe_exp(-f / self.shape))

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        first, second = (gammaln(1 + p) - p * mean + p**2 * variance / 2 for p in (1 / self.shape, 2 / self.shape))
        return jnp.exp(first), jnp.exp(2 * first) * jnp.expm1(second - 2 * first)

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        return Conditional(
            lambda y: np.where(y > 0, -np.expm1(-safe_exp(f + self.shape * np.log(np.maximum(y, 1e-300)))), 0.0),
            lambda size, rng: safe_exp((np.log(rng.standard_exponential(size)) - f) / self.shape),
        )
