"""The beta likelihood of shares."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import gammaln
from scipy import special

from gpzoo._core.parameters import Floats, Parameter, about, parameter
from gpzoo._core.types import AnyArray
from gpzoo._data.inputs import refuse_rows
from gpzoo.likelihoods._base import Conditional, Known, Likelihood
from gpzoo.likelihoods._outcomes import POSITIVE, Outcome


class Beta(Likelihood):
    """Shares strictly between 0 and 1, with the mean μ = logistic(f) and the variance μ(1 − μ)/(1 + concentration).

    For a share of a known number of trials, use `Binomial`.

    Args:
        concentration: How closely the shares lie around their mean. It has no unit. A number fixes it, a distribution
            is its prior, and by default it is learned under the prior `about(20, 1.5)`.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Beta(10.0), mean=0)
        >>> gz.fit(model, [0.0, 1.0], [0.3, 0.7]).predict([0.0]).mean.round(2).tolist()
        [0.5]
    """

    concentration: Parameter = parameter("positive")

    methods: ClassVar[tuple[str, ...]] = ("ep", "mcmc")
    _outcome: ClassVar[Outcome] = POSITIVE
    _is_log_concave: ClassVar[bool] = False

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        return about(20.0, 1.5)

    def _allows(self, y: Floats, known: Known) -> AnyArray:
        return (y > 0) & (y < 1)

    def _check_support(self, y: Floats, known: Known) -> None:
        remedy = "Beta needs shares inside that range. Divide percentages by 100, or for counts of trials use Binomial."
        refuse_rows(~self._allows(y, known), "y is not strictly between 0 and 1", remedy)

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        return special.logit(np.clip(y, 1e-3, 1 - 1e-3)), np.ones(len(y))

    def _latent_scale(self) -> object:
        return "logit of the mean"

    def _to_line(self, y: Array) -> Array:
        return jnp.log(y) - jnp.log1p(-y)

    def _log_prob_on_line(self, t: Array, f: Array, known: Known) -> Array:
        a, b = self.concentration * jax.nn.sigmoid(f), self.concentration * jax.nn.sigmoid(-f)
        constant = gammaln(self.concentration) - gammaln(a) - gammaln(b)
        return jnp.asarray(constant + a * jax.nn.log_sigmoid(t) + b * jax.nn.log_sigmoid(-t))

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        return self._log_prob_on_line(self._to_line(y), f, known) - jnp.log(y) - jnp.log1p(-y)

    def _response(self, f: Floats, known: Known) -> Floats:
        return np.asarray(special.expit(f))

    def _moments_given(self, f: Array, known: Known) -> tuple[Array, Array]:
        return jax.nn.sigmoid(f), jax.nn.sigmoid(f) * jax.nn.sigmoid(-f) / (1 + self.concentration)

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        a, b = (self.concentration * special.expit(np.clip(side, -300, 300)) for side in (f, -f))
        return Conditional(
            lambda y: special.betainc(a, b, np.clip(y, 0, 1)),
            lambda size, rng: rng.beta(a, b, size).clip(1e-300, np.nextafter(1, 0)),  # Rounding could reach an end.
        )
