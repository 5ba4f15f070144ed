"""Likelihoods for classes, and for successes out of trials."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, log_ndtr
from scipy import special

from gpzoo._core.errors import unknown
from gpzoo._core.parameters import Floats
from gpzoo._core.types import AnyArray
from gpzoo._data.inputs import refuse_rows
from gpzoo.likelihoods._base import Conditional, Known, Likelihood
from gpzoo.likelihoods._outcomes import BINARY, COUNT, Outcome
from gpzoo.likelihoods._quadrature import derivative


class _Linked(Likelihood):
    """The base of the likelihoods in which a link turns f into a probability of success."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (link := getattr(self, "link", None)) not in ("logit", "probit"):
            raise unknown("link", link, ["logit", "probit"])

    @property
    def _is_probit(self) -> bool:
        return getattr(self, "link", None) == "probit"

    def _log_success(self, f: Array) -> Array:
        return jnp.asarray(log_ndtr(f) if self._is_probit else jax.nn.log_sigmoid(f))

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        hits, misses = y + 0.5, self._size(known) - y + 0.5
        unit = 0.6 if self._is_probit else 1.0
        return unit * y.__array_namespace__().log(hits / misses), unit**2 * (1 / hits + 1 / misses)

    def _scales(self, y: Floats, known: Known) -> tuple[float, float]:
        return 0.0, 1.5 if self._is_probit else 2.5

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        trials = np.asarray(self._size(known))

        def cdf(y: Floats) -> Floats:
            k = np.clip(np.floor(y), 0, trials - 1)
            return np.where(y >= trials, 1.0, (y >= 0) * special.betainc(trials - k, k + 1, self._chance(-f)))

        return Conditional(cdf, lambda size, rng: rng.binomial(trials.astype(int), self._chance(f), size))

    def _latent_scale(self) -> object:
        return "probit" if self._is_probit else "logit"

    def _link(self, p: Floats) -> Floats:
        """Return the f at which the probability of success is p."""
        return np.asarray(special.ndtri(p) if self._is_probit else special.logit(p))

    def _response(self, f: Floats, known: Known) -> Floats:
        return np.asarray(self._size(known) * self._chance(f))

    def _chance(self, f: Floats) -> Floats:
        return np.asarray(special.ndtr(f) if self._is_probit else special.expit(f))


class Bernoulli(_Linked):
    """Two classes, for yes-or-no outcomes. The label that sorts last has the probability p, which rises with f.

    y may hold 0 and 1, ±1, booleans or any two labels.

    Args:
        link: "logit", the default, for p = 1/(1 + exp(−f)), or "probit" for p = Φ(f), the normal distribution function.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Bernoulli("probit"), mean=0)
        >>> fit = gz.fit(model, [0.0, 1.0, 2.0], ["no", "yes", "yes"])
        >>> fit.predict([0.0]).probabilities.round(2).tolist()
        [[0.4, 0.6]]
    """

    link: str = "logit"

    _outcome: ClassVar[Outcome] = BINARY
    _amplitude_factor: ClassVar[float] = 2.0  # Chosen by experiments/class_priors/choose_defaults.py.
    _mean_factor: ClassVar[float] = 6.0  # Chosen by experiments/class_priors/choose_defaults.py.

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        return self._log_success((2 * y - 1) * f)

    @property
    def _tilts_in_closed_form(self) -> bool:
        return self._is_probit

    def _tilt(self, y: Array, mean: Array, variance: Array, known: Known) -> tuple[Array, Array, Array]:
        if not self._is_probit:
            return super()._tilt(y, mean, variance, known)
        # Rasmussen and Williams (2006), equation 3.58.
        scale = (2 * y - 1) / jnp.sqrt(1 + variance)
        z = scale * mean
        ratio = derivative(log_ndtr)(z)
        return log_ndtr(z), mean + variance * scale * ratio, variance - (variance * scale) ** 2 * ratio * (z + ratio)

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        # The rarer class is the one integrated, so that rounding cannot push a probability above 1.
        rare = jnp.exp(self._tilt(1.0 * (mean < 0), mean, variance, known)[0])
        return jnp.where(mean < 0, rare, 1 - rare), rare * (1 - rare)


class Binomial(_Linked):
    """Successes out of a known number of trials: y ~ Binomial(trials, p), where p rises with f.

    Args:
        trials: The number of trials, 1 by default, or the name of the column of x that holds it for each row.
        link: "logit", the default, for p = 1/(1 + exp(−f)), or "probit" for p = Φ(f), the normal distribution function.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Binomial(trials=10), mean=0)
        >>> fit = gz.fit(model, [0.0], [5])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [5.0]
    """

    trials: str | int = 1
    link: str = "logit"

    _outcome: ClassVar[Outcome] = COUNT
    _known_defaults: ClassVar[dict[str, float]] = {"trials": 1.0}

    def _check_known(self, known: Known) -> None:
        trials = known["trials"]
        refuse_rows(~(trials >= 1) | (trials % 1 != 0), "The trials are not a whole number from 1", "Mend them.")

    def _size(self, known: Known) -> AnyArray:
        return known["trials"]

    def _allows(self, y: Floats, known: Known) -> AnyArray:
        return super()._allows(y, known) & (y <= known["trials"])

    def _check_support(self, y: Floats, known: Known) -> None:
        super()._check_support(y, known)
        remedy = "Set Binomial's trials= to a number or a column of x."
        refuse_rows(y > known["trials"], "y is more than the trials", remedy)

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        misses = known["trials"] - y
        ways = gammaln(known["trials"] + 1) - gammaln(y + 1) - gammaln(misses + 1)
        return jnp.asarray(ways + y * self._log_success(f) + misses * self._log_success(-f))

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        def power(k: float) -> Array:
            """Return E pᵏ, where p is the chance of the rarer outcome: the chance of k out of k."""
            return jnp.exp(self._tilt(0 * mean + k, -jnp.abs(mean), variance, {"trials": 0 * mean + k})[0])

        rare, square, trials = power(1), power(2), known["trials"]
        spread = trials * (rare - square) + trials**2 * jnp.maximum(square - rare**2, 0)
        return trials * jnp.where(mean < 0, rare, 1 - rare), spread
