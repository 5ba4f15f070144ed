"""The likelihood of several classes, which has a function for each."""

import functools
from typing import ClassVar, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import logsumexp
from scipy.special import ndtri, softmax

from gpzoo._core.computed import Computed
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, Parameter, Registry, near
from gpzoo._core.types import AnyArray, Labels
from gpzoo.likelihoods._base import Conditional, Known, Likelihood
from gpzoo.likelihoods._outcomes import CLASSES, Outcome
from gpzoo.means import _Constant


@functools.cache
def normal_points(log2_count: int, classes: int) -> Floats:
    """Return fixed quasi-random standard normal points, for integrals over the classes' functions."""
    from scipy.stats import qmc

    return np.asarray(ndtri(qmc.Sobol(classes, rng=np.random.default_rng(0)).random_base2(log2_count)))


class Softmax(Likelihood):
    """Two or more classes, each with its own function: class c has the probability exp(f_c) / Σₖ exp(fₖ).

    The functions are independent draws from the same kernel. y may hold any labels that can be sorted. For n rows and C
    classes, the time of a fit grows as Cn³.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Softmax(), mean=0)
        >>> fit = gz.fit(model, [0.0, 1.0, 2.0], ["a", "b", "c"])
        >>> fit.predict([0.0]).probabilities.round(2).tolist()
        [[0.33, 0.33, 0.33]]
    """

    _outcome: ClassVar[Outcome] = CLASSES

    def _functions(self, classes: Labels) -> int:
        return len(classes)

    def _identified(self, f: AnyArray, axis: int = -1) -> AnyArray:
        # A shift of all the classes together changes no probability, so the functions are taken about their mean.
        return f - f.mean(axis, keepdims=True)

    def _identified_count(self, functions: int) -> int:
        return functions - 1

    def _check_mean(self, mean: object) -> None:
        if isinstance(mean, Computed) or not (mean in (None, 0) or isinstance(mean, dist.Distribution)):
            raise InputError("A mean shared by all classes has no effect under Softmax. Give 0, a prior, or nothing.")

    def _constant_mean(
        self, given: Parameter, registry: Registry, centre: float, spread: float, classes: Labels
    ) -> _Constant:
        if not classes:
            return super()._constant_mean(given, registry, centre, spread, classes)
        others = np.zeros(len(classes) - 1)
        if given is not None:
            given = given.expand(others.shape) if isinstance(given, dist.Distribution) else others
        value = registry.add("mean", given, "real", near(others, spread), list(map(str, classes[1:])))
        return _ClassLevels(0.0)._evolve(value=value)

    def _scales(self, y: Floats, known: Known) -> tuple[float, float]:
        return 0.0, 2.0

    def _latent_scale(self) -> object:
        return "softmax"

    def _response(self, f: Floats, known: Known) -> Floats:
        return np.asarray(softmax(f, axis=-1))

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        return (jax.nn.one_hot(y.astype(int), f.shape[-1]) * jax.nn.log_softmax(f)).sum(-1)

    def _log_average(self, y: Array, mean: Array, root: Array) -> Array:
        """Return log E p(y | f) for each row, where f = mean + root z and z is standard normal."""
        z = normal_points(9, mean.shape[1])
        f = mean + jnp.einsum("icd,sd->sic", root, z)
        return jnp.asarray(logsumexp(self._log_prob(y, f, {}), axis=0) - np.log(len(z)))

    def _log_rare_average(self, y: Array, mean: Array, root: Array) -> Array:
        """Return `_log_average` with a small relative error even for a class that hardly any z makes likely.

        It is importance sampling, with the points centred near the mode of p(y | f) N(z | 0, I).
        """
        chosen = jax.nn.one_hot(y.astype(int), mean.shape[1])

        def climb(centre: Array, _: None) -> tuple[Array, None]:
            f = mean + jnp.einsum("icd,id->ic", root, centre)
            slope = jnp.einsum("icd,ic->id", root, chosen - jax.nn.softmax(f)) - centre
            # A step that cannot overshoot by much: far from a tie, a logistic curves by no more than 1/(2 |log odds|).
            odds = (chosen * f).sum(1) - logsumexp(jnp.where(chosen > 0, -jnp.inf, f), axis=1)
            square, spread = (slope**2).sum(1), jnp.ptp(jnp.einsum("icd,id->ic", root, slope), axis=1)
            return centre + slope * (square / (square + spread**2 / jnp.hypot(4, 2 * odds) + 1e-30))[:, None], None

        centre = jax.lax.scan(climb, jnp.zeros_like(mean), length=20)[0]
        z = normal_points(9, mean.shape[1])
        f = mean + jnp.einsum("icd,sid->sic", root, centre + z[:, None])
        logs = self._log_prob(y, f, {}) - z @ centre.T - (centre**2).sum(1) / 2
        return jnp.minimum(logsumexp(logs, axis=0) - np.log(len(z)), 0.0)

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        return Conditional(unordered, lambda size, rng: (f + rng.gumbel(size=size)).argmax(-1))


def unordered(*_: object) -> NoReturn:
    raise InputError("Classes have no order, and so no quantiles or distribution function. Use .probabilities.")


class _ClassLevels(_Constant):
    """A constant mean for each class. Only differences matter, so `value` is measured from the first class."""

    def _at(self, x: Array) -> Array:
        levels = jnp.concatenate([jnp.zeros(1), self.value])
        return jnp.tile(levels - levels.mean(), (len(x), 1))
