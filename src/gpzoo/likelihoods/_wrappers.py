"""Likelihoods that change another: by censoring some rows, or by adding zeros."""

from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.nodes import traced
from gpzoo._core.parameters import DOMAINS, Floats, Parameter, Registry, parameter
from gpzoo._core.types import AnyArray
from gpzoo._data.inputs import Encoder, refuse_rows
from gpzoo._data.levels import LevelScales
from gpzoo.likelihoods._base import Conditional, Known, Likelihood, at_rows
from gpzoo.likelihoods._outcomes import Outcome
from gpzoo.likelihoods._real import Gaussian
from gpzoo.likelihoods._tails import MOST_COUNT


class _Wrapper(Likelihood):
    """It answers as the likelihood within it does, except where a subclass says otherwise."""

    likelihood: Likelihood = traced()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.likelihood, Likelihood):
            raise InputError(f"{type(self).__name__} takes a likelihood first, not {self.likelihood!r}.")

    @property
    def _outcome(self) -> Outcome:  # type: ignore[override]
        return self.likelihood._outcome

    def _bind(self, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None) -> Self:
        inner = self.likelihood._bind(encoder, registry, spread, levels)
        return super()._bind(encoder, registry, spread, levels)._evolve(likelihood=inner)

    def _sources(self) -> dict[str, str | float]:
        return self.likelihood._sources()

    def _check_known(self, known: Known) -> None:
        self.likelihood._check_known(known)

    def _size(self, known: Known) -> AnyArray:
        return self.likelihood._size(known)

    def _allows(self, y: Floats, known: Known) -> AnyArray:
        return self.likelihood._allows(y, known)

    def _check_support(self, y: Floats, known: Known) -> None:
        self.likelihood._check_support(y, known)

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        return self.likelihood._guess(y, known)

    def _scales(self, y: Floats, known: Known) -> tuple[float, float]:
        return self.likelihood._scales(y, known)

    def _doubt_of_level(self, centre: float) -> float:
        return self.likelihood._doubt_of_level(centre)

    def _unit(self) -> AnyArray:
        return self.likelihood._unit()

    def _bends(self, y: Array, known: Known) -> Array:
        return self.likelihood._bends(y, known)


class Censored(_Wrapper):
    """Observations of which some are only bounds, such as survival times that outlasted a study.

    A censored row counts with the probability of y and of all values beyond it. Predictions are of the true, uncensored
    value, so new rows need no column `observed`. If they have one, `log_density` scores their censored rows as bounds.

    Args:
        likelihood: The likelihood of the true values, which are measurements or counts. Their density must have one
            mode, and a censored count may be at most 64.
        observed: The name of the column of x that is 1 where y is exact, and 0 where it is a bound. The kernels do not
            see it.
        side: "right", the default, if the true value of a censored row is at least y, or "left" if it is at most y.

    Example:
        >>> import gpzoo as gz, pandas as pd
        >>> likelihood = gz.likelihoods.Censored(gz.likelihoods.Gaussian(1.0), observed="died")
        >>> x = pd.DataFrame({"age": [50.0], "died": [0]})
        >>> fit = gz.fit(gz.GP(gz.kernels.Constant(1.0), likelihood, mean=0), x, [0.0])
        >>> fit.predict(pd.DataFrame({"age": [50.0]})).mean.round(3).tolist()
        [0.564]
    """

    observed: str
    side: str = "right"

    _has_bounds: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        inner = self.likelihood
        if not isinstance(self.observed, str):
            raise InputError(f"observed= takes the name of a column of x, not a {type(self.observed).__name__}.")
        if self.side not in ("right", "left"):
            raise unknown("side", self.side, ["right", "left"])
        if inner._outcome.labels or inner._reads_inputs() or inner._has_bounds or inner._has_zero_noise():
            raise InputError(
                f"Censored cannot wrap {inner!r}. It takes a likelihood of measurements or counts, with some noise, "
                "and without by=, changing noise or censoring of its own."
            )

    @property
    def methods(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("ep", "laplace", "mcmc") if "laplace" in self.likelihood.methods else ("ep", "mcmc")

    @property
    def _is_log_concave(self) -> bool:  # type: ignore[override]
        return self.likelihood._is_log_concave

    @property
    def _is_additive(self) -> bool:  # type: ignore[override]
        return self.likelihood._is_additive

    def _sources(self) -> dict[str, str | float]:
        return self.likelihood._sources() | {"observed": self.observed}

    def _optional_columns(self) -> list[str]:
        return [self.observed]

    def _read(self, frame: pd.DataFrame, source: str | float) -> Floats:
        return np.ones(len(frame)) if source == self.observed and source not in frame else super()._read(frame, source)

    def _check_known(self, known: Known) -> None:
        super()._check_known(known)
        remedy = "It must be 1 where y is exact, and 0 where y is a bound."
        refuse_rows(~np.isin(known["observed"], (0, 1)), f'Column "{self.observed}" is neither 0 nor 1', remedy)

    def _censoring(self, known: Known) -> Floats:
        return np.asarray((1 - known["observed"]) * (1 if self.side == "right" else -1))

    def _check_support(self, y: Floats, known: Known) -> None:
        super()._check_support(y, known)
        if self._outcome.counts:
            too_large = (known["observed"] == 0) & (y > MOST_COUNT)
            refuse_rows(too_large, f"A censored count is over {MOST_COUNT}", "Treat such counts as measurements.")

    def _unit(self) -> AnyArray:
        inner = self.likelihood
        return jnp.maximum(inner.noise, 1e-150) if isinstance(inner, Gaussian) else inner._unit()

    def _noise_can_vanish(self, is_learned: bool) -> bool:
        return False  # Rows that are censored at one bound agree without being copies.

    def _latent_scale(self) -> object:
        return self.likelihood._latent_scale()

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        tail = self.likelihood._log_tail(y, f, known, upper=self.side == "right")
        return jnp.where(known["observed"] > 0, self.likelihood._log_prob(y, f, known), tail)

    def _response(self, f: Floats, known: Known) -> Floats:
        return self.likelihood._response(f, known)

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        return self.likelihood._moments(mean, variance, known)

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        return self.likelihood._distribution(f, known)


class ZeroInflated(_Wrapper):
    """Counts with extra zeros: each y is zero with some probability, and otherwise comes from another likelihood.

    Args:
        likelihood: The likelihood of the other counts, such as `Poisson()` or `NegativeBinomial()`.
        probability: The chance of an extra zero, which is the same in every row. A number fixes it, a distribution is
            its prior, and by default it is learned under a uniform prior.

    Example:
        >>> import gpzoo as gz
        >>> likelihood = gz.likelihoods.ZeroInflated(gz.likelihoods.Poisson(), probability=0.25)
        >>> fit = gz.fit(gz.GP(gz.kernels.Constant(0.0), likelihood, mean=0), [0.0], [1])
        >>> fit.predict([0.0]).mean.round(2).tolist()
        [0.75]
    """

    probability: Parameter = parameter("fraction")

    methods: ClassVar[tuple[str, ...]] = ("ep", "mcmc")
    _is_log_concave: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._outcome.counts or self.likelihood._has_bounds:
            raise InputError(
                f"ZeroInflated takes a likelihood of counts, such as Poisson(), not {self.likelihood!r}. To censor "
                "such counts, put Censored outside."
            )
        if isinstance(self.probability, float) and self.probability == 1:
            raise InputError("ZeroInflated's probability must be below 1, or every count would be zero.")

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        return DOMAINS["fraction"].unitless_prior()

    def _scales(self, y: Floats, known: Known) -> tuple[float, float]:
        # The function describes the other counts, and the zeros may be no part of those.
        rows = y > 0 if np.count_nonzero(y) > 1 else slice(None)
        return self.likelihood._scales(y[rows], at_rows(known, rows))[0], self.likelihood._scales(y, known)[1]

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        mean, variance = self.likelihood._guess(y, known)
        return mean, np.where(y > 0, variance, 100 * variance)

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        other = jnp.log1p(-self.probability) + self.likelihood._log_prob(y, f, known)
        return jnp.where(y == 0, jnp.logaddexp(jnp.log(self.probability), other), other)

    def _tilt(self, y: Array, mean: Array, variance: Array, known: Known) -> tuple[Array, Array, Array]:
        # An extra zero says nothing of f, so the product is a mixture of the normal itself and the other product.
        other, centre, spread = self.likelihood._tilt(y, mean, variance, known)
        other += jnp.log1p(-self.probability)
        total = jnp.where(y == 0, jnp.logaddexp(jnp.log(self.probability), other), other)
        share, shift = jnp.exp(other - total), centre - mean
        return total, mean + share * shift, share * spread + (1 - share) * (variance + share * shift**2)

    def _response(self, f: Floats, known: Known) -> Floats:
        return np.asarray((1 - self.probability) * self.likelihood._response(f, known))

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        first, second = self.likelihood._moments(mean, variance, known)
        return (1 - self.probability) * first, (1 - self.probability) * (second + self.probability * first**2)

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        other, p = self.likelihood._distribution(f, known), self.probability
        return Conditional(
            lambda y: p * (y >= 0) + (1 - p) * other.cdf(y),
            lambda size, rng: other.rvs(size, rng) * (rng.random(size) > p),
        )
