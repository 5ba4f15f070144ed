"""A user's own exponential family."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats, require_function
from gpzoo._core.types import AnyArray
from gpzoo._data.inputs import refuse_rows
from gpzoo._runtime.compiling import compiled
from gpzoo.likelihoods._base import Conditional, Known, Likelihood
from gpzoo.likelihoods._outcomes import COUNT, POSITIVE, REAL, Outcome
from gpzoo.likelihoods._quadrature import derivative

_PROBE = np.linspace(-20, 20, 801)
_CELLS = 512
_SUPPORTS = {outcome.kind: outcome for outcome in (REAL, POSITIVE, COUNT)}


class ExponentialFamily(Likelihood):
    """A likelihood of your own, from any exponential family whose natural parameter is the function f.

    p(y | f) = h(y) exp(y f − A(f)), so that y has the mean A′(f) and the variance A″(f). Both functions below act entry
    by entry, and are written with `jax.numpy`.

    Args:
        log_partition: The function A. It must be convex, and finite for every real f.
        log_base: The function log h. It may narrow the support by returning −∞.
        support: The values of y: "real" (the default), "positive" or "count".

    Example:
        >>> import jax.numpy as jnp
        >>> from jax.scipy.special import gammaln
        >>> from gpzoo import likelihoods as lk
        >>> poisson = lk.ExponentialFamily(jnp.exp, lambda y: -gammaln(y + 1), support="count")
        >>> poisson.kind
        'count'
    """

    log_partition: Callable[[Array], Array]
    log_base: Callable[[Array], Array]
    support: str = "real"

    def __post_init__(self) -> None:
        require_function(self.log_partition, None, "log_partition")
        require_function(self.log_base, None, "log_base")
        if self.support not in list(_SUPPORTS):
            raise unknown("support", self.support, _SUPPORTS)
        value, _, curvature = compiled(_cumulants, self)(_PROBE)
        if not np.isfinite(value).all():
            raise InputError(
                f"log_partition is not finite at f = {_PROBE[~np.isfinite(value)][0]:g}. It must be finite for every "
                "real f, since a Gaussian process takes every value. Gamma and Exponential use a log link for this."
            )
        if np.any(curvature < -1e-6):
            raise InputError(f"log_partition is not convex at f = {_PROBE[curvature < -1e-6][0]:g}, so it is not one.")

    @property
    def _outcome(self) -> Outcome:  # type: ignore[override]
        return _SUPPORTS[self.support]

    def _check_support(self, y: Floats, known: Known) -> None:
        super()._check_support(y, known)
        refuse_rows(~np.isfinite(compiled(_log_base, self)(y)), "y is outside the support", "log_base is not finite.")

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        # The f whose mean is y, pulled a little towards f = 0 so that it is finite at the edge of the support.
        _, mean, curvature = compiled(_cumulants, self)(_PROBE)
        target = y + (0.25 * np.sign(mean[len(mean) // 2] - y) if self._outcome.counts else 0)
        guess = np.interp(target, np.maximum.accumulate(mean), _PROBE)
        return guess, 1 / np.maximum(np.interp(guess, _PROBE, curvature), 1e-3)

    def _bends(self, y: Array, known: Known) -> Array:
        return jnp.array([[-6.0], [0.0], [6.0]])

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        return self.log_base(y) + y * f - self.log_partition(f)

    def _moments_given(self, f: Array, known: Known) -> tuple[Array, Array]:
        return _cumulants(self, f)[1:]

    def _response(self, f: Floats, known: Known) -> Floats:
        return np.asarray(compiled(_cumulants, self)(f)[1])

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        f = f if self._outcome.real else f.clip(-300, 300)
        return Conditional(
            lambda y: _summed(self, f, y, inverse=False),
            lambda size, rng: _summed(self, f, rng.random(size), inverse=True),
        )


def _cumulants(family: ExponentialFamily, f: Array) -> tuple[Array, Array, Array]:
    """A(f) and its first two derivatives, which are the mean and the variance of y."""
    mean = derivative(family.log_partition)
    return family.log_partition(f), mean(f), derivative(mean)(f)


def _log_base(family: ExponentialFamily, y: Array) -> Array:
    return family.log_base(y) + 0 * y


def _look_up(family: ExponentialFamily, f: Array, value: Array, inverse: Array) -> tuple[Array, Array]:
    """The distribution function of y given f at `value`, or with `inverse` its quantile, by summing the density.

    It also returns each sum's total, which is 1 if the user's functions describe a distribution.
    """
    counts = family._outcome.counts

    def one(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        _, mean, variance = _cumulants(family, pair[0])
        reach = 12 * jnp.sqrt(variance) + 8 * counts
        low = mean - reach if family._outcome.real else jnp.maximum(mean - reach, 0.0)
        step = (mean + reach - low) / _CELLS
        if counts:  # Cells of an odd number of counts, centred on a count.
            low, step = jnp.floor(low) - 0.5, 2 * jnp.floor(jnp.ceil(step) / 2) + 1
        edges = low + step * jnp.arange(_CELLS + 1)
        density = jnp.nan_to_num(jnp.exp(family._log_prob(edges[1:] - step / 2, pair[0], {})))
        mass = jnp.concatenate([jnp.zeros(1), jnp.cumsum(step * density)])
        below = jnp.interp(jnp.floor(pair[1]) + 0.5 if counts else pair[1], edges, mass / mass[-1])
        quantile = jnp.interp(pair[1], mass / mass[-1], edges)
        return jnp.where(inverse, jnp.round(quantile) if counts else quantile, below), mass[-1]

    found, mass = jax.lax.map(one, (f, value), batch_size=64)
    return found, mass


def _summed(family: ExponentialFamily, f: Floats, value: Floats, inverse: bool) -> Floats:
    """Return `_look_up` for arrays of any shape, or refuse functions that do not describe a distribution."""
    f, value = np.broadcast_arrays(f, np.asarray(value, float))
    look_up, blocks = compiled(_look_up, family), equal_blocks(f.size, 1024)
    found, mass = np.concatenate([look_up(f.flat[at], value.flat[at], inverse) for at in blocks], axis=1)
    if not np.allclose(mass, 1, atol=0.02):
        raise InputError(
            f'The density has the mass {mass[np.argmax(np.abs(mass - 1))]:.3g}, not 1, over support="'
            f'{family.support}". Check log_base, log_partition and support.'
        )
    return np.asarray(found[: f.size].reshape(f.shape))
