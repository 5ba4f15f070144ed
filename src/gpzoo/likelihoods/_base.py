"""What every likelihood is."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from gpzoo._core.checks import Check
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, Parameter, Parametric, Registry, Slot, about, near
from gpzoo._core.types import AnyArray, Labels, Targets
from gpzoo._data.inputs import Encoder, refuse_rows
from gpzoo._data.levels import LevelScales
from gpzoo._data.targets import find_classes
from gpzoo.kernels import Kernel
from gpzoo.likelihoods._outcomes import Outcome
from gpzoo.likelihoods._quadrature import derivative, general_edges, integrate, log_concave_edges, normal_average
from gpzoo.likelihoods._tails import continuous_tail, count_tail
from gpzoo.means import _Constant

Known: TypeAlias = dict[str, AnyArray]
"""What is known of each row beside y, by the name of the argument that gives it: "exposure", "trials" or "known_sd".

For a likelihood that reads the inputs, "x" holds those too, encoded.
"""


def at_rows(known: Known, index: object) -> Known:
    """Return each known quantity at this index."""
    return {name: values[index] for name, values in known.items()}


class Conditional(NamedTuple):
    """The distribution of y given f, in NumPy. SciPy's own distributions cost a millisecond each to make."""

    cdf: Callable[[Floats], Floats]
    rvs: Callable[[tuple[int, ...], np.random.Generator], AnyArray]
    """Draws of y, given their shape and a generator."""


class Likelihood(Parametric):
    """The base of the likelihoods, which say how an observation y depends on the function's value f.

    To add a likelihood of your own, use `Distribution`.

    Example:
        >>> from gpzoo import likelihoods
        >>> likelihoods.Poisson().kind, likelihoods.Poisson().methods
        ('count', ('ep', 'laplace', 'mcmc'))
    """

    methods: ClassVar[tuple[str, ...]] = ("ep", "laplace", "mcmc")
    """The sound choices of `latent=`. The first is the default, unless it is "mcmc" and that would be too slow."""
    _outcome: ClassVar[Outcome]
    _amplitude_factor: ClassVar[float] = 1.0
    """The median of a default amplitude, over the spread that `_scales` gives."""
    _mean_factor: ClassVar[float] = 1.5
    """The sd of a constant mean's default prior, over the same spread."""
    _known_defaults: ClassVar[dict[str, float]] = {}
    """The arguments that give a known quantity for each row, with their values when left out."""
    _is_gaussian: ClassVar[bool] = False
    """Whether y is f plus normal noise, whose variance `_noise_variance` gives."""
    _is_additive: ClassVar[bool] = False
    """Whether y is f plus noise, so that f is in the units of y."""
    _is_log_concave: ClassVar[bool] = True
    """Whether log p(y | f) is concave in f, which Laplace's approximation and plain EP rely on."""
    _has_bounds: ClassVar[bool] = False
    """Whether a y may be only a bound on the true value. `_censoring` says which are."""
    _needs_intercept: ClassVar[bool] = True
    """Whether the function's level is left to the mean. Otherwise the likelihood's own parameters set it."""
    _caveat_of_point_estimates: ClassVar[str] = ""

    @property
    def kind(self) -> str:
        """What y holds: "real", "positive", "count", "binary", "classes" or "ordered"."""
        return self._outcome.kind

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self._known_defaults:
            source = self._sources()[name]
            if isinstance(source, bool) or not isinstance(source, str | int | float | np.number):
                raise InputError(
                    f"{name}= takes a number or the name of a column of x, so that it follows its rows "
                    f"through folds and prediction; not a {type(source).__name__}."
                )
            if not isinstance(source, str):
                self._check_known({name: np.array([source], float)})

    def _classes(self, given: Targets, y: pd.Series) -> Labels:
        """Return the labels of y in order. `given` is y as the user passed it."""
        return find_classes(y, self._outcome.binary)

    def _with_classes(self, classes: Labels) -> Self:
        """Return this likelihood ready to be bound to a y with these labels."""
        return self

    def _functions(self, classes: Labels) -> int:
        """Return how many functions an observation depends on. With more than one, f has a last axis for them."""
        return 1

    def _identified(self, f: AnyArray, axis: int = -1) -> AnyArray:
        """Return f without the directions, along the axis of its functions, that no observation can reveal."""
        return f

    def _identified_count(self, functions: int) -> int:
        """The number of directions that `_identified` keeps."""
        return functions

    def _check_mean(self, mean: object) -> None:
        """Refuse a model's `mean` that makes no sense under this likelihood."""

    def _constant_mean(
        self, given: Parameter, registry: Registry, centre: float, spread: float, classes: Labels
    ) -> _Constant:
        """The mean function for a model whose `mean` is a number or a prior, or is left out and so learned."""
        prior = near(centre, np.hypot(self._mean_factor * spread, self._doubt_of_level(centre)))
        given = given if given is not None or self._needs_intercept else 0.0
        return _Constant(0.0)._evolve(value=registry.add("mean", given, "real", prior))

    def _doubt_of_level(self, centre: float) -> float:
        """Return how far the function's level may lie from `centre` because the likelihood's parameters are unknown."""
        return 0.0

    def _groups(self) -> str | int | None:
        """Return the column, if any, each of whose levels has a scale of its own."""
        return None

    def _bind(self, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None) -> Self:
        """Return this likelihood with slots for its learned parameters. `levels` are the scales of its `_groups`."""
        slots = {
            name: registry.add(name, getattr(self, name), kind, self._default_prior(name, spread))
            for name, kind in self._kinds().items()
        }
        return self._evolve(**slots)

    def _settle(self, encoder: Encoder, registry: Registry, change: Callable[[Kernel], Kernel]) -> Self:
        """Finish binding, now that the model's columns are all chosen. `change` is for any kernel of its own."""
        return self

    def _reads_inputs(self) -> bool:
        return False

    def _weight_slot(self) -> Slot | None:
        """Return the slot of any weights of a function of its own, or None. They have a `_weight_precision`."""
        return None

    def _sources(self) -> dict[str, str | float]:
        """Return where each known quantity comes from: a number, or the name of a column."""
        given = {name: getattr(self, name) for name in self._known_defaults}
        return {name: self._known_defaults[name] if source is None else source for name, source in given.items()}

    def _columns(self) -> list[str]:
        """Return the columns of x that hold known quantities, which the kernels do not see."""
        return [source for source in self._sources().values() if isinstance(source, str)]

    def _optional_columns(self) -> list[str]:
        """Return those of them that new rows may lack."""
        return []

    def _censoring(self, known: Known) -> Floats | float:
        """Return for each row 1 if the true value is at least y, −1 if it is at most y, and 0 if it is y."""
        return 0.0

    def _known(self, frame: pd.DataFrame) -> Known:
        """Return the known quantities of these rows."""
        known = {name: self._read(frame, source) for name, source in self._sources().items()}
        self._check_known(known)
        return known

    def _read(self, frame: pd.DataFrame, source: str | float) -> Floats:
        if not isinstance(source, str):
            return np.full(len(frame), float(source))
        if source not in frame.columns or frame[source].dtype.kind != "f":
            raise InputError(f'{type(self).__name__} needs the numeric column "{source}" in x.')
        values = np.asarray(frame[source], float)
        refuse_rows(~np.isfinite(values), f'Column "{source}" is missing or infinite', "Drop or fill them.")
        return values

    def _check_known(self, known: Known) -> None:
        """Refuse known quantities that make no sense."""

    def _size(self, known: Known) -> AnyArray:
        """Return each row's trials or exposure, of which the mean of y is a multiple, or 1 if there are none."""
        return 1.0

    def _checks(self) -> list[Check]:
        """Return any checks on the likelihood's own approximations. Its parameters have their fitted values."""
        return []

    def _noise_variance(self, known: Known) -> Array:
        raise NotImplementedError

    def _noise_variances(self, values: list[Floats], known: Known) -> Floats:
        """Return `_noise_variance` as (draws, rows), for these draws of each parameter. If none matter, it has one."""
        raise NotImplementedError

    def _noise_can_vanish(self, is_learned: bool) -> bool:
        """Say whether y is a measurement whose scatter `is_learned`, with no known error to keep that from zero."""
        return is_learned and not self._outcome.discrete

    def _has_zero_noise(self) -> bool:
        """Say whether the noise of some rows is fixed at zero."""
        return False

    def _allows(self, y: Floats, known: Known) -> AnyArray:
        """Say of each y whether it could be observed."""
        if self._outcome.counts:
            return (y >= 0) & (y == np.round(y))
        return (y > 0) | (not self._outcome.positive)

    def _check_support(self, y: Floats, known: Known) -> None:
        impossible, name = ~Likelihood._allows(self, y, known), type(self).__name__
        if self._outcome.counts:
            refuse_rows(impossible, "y is not a count", f"{name} needs whole numbers from 0.")
        refuse_rows(impossible, "y is not above zero", f"{name} needs positive values.")

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        return about(3.0, 1.5)

    def _guess(self, y: AnyArray, known: Known) -> tuple[AnyArray, AnyArray]:
        """Return roughly where each observation puts f, and with what variance. It takes NumPy and JAX arrays alike."""
        raise NotImplementedError

    def _scales(self, y: Floats, known: Known) -> tuple[float, float]:
        """Return the centre and the spread of f that the data suggest, for the default priors."""
        guess = self._guess(y, known)[0]
        return float(guess.mean()), max(float(guess.std()), 0.5)

    def _log_prob(self, y: Array, f: Array, known: Known) -> Array:
        """Return log p(y | f), entry by entry."""
        raise NotImplementedError

    def _log_tail(self, y: Array, f: Array, known: Known, upper: bool) -> Array:
        """Return the log of the probability, given f, of y and all above it, or else of y and all below it."""
        if self._outcome.counts:
            return count_tail(lambda counts: self._log_prob(counts, f, known), y + 0 * f, upper)
        start, reach = self._to_line(y) + 0 * f, np.inf if self._outcome.real else 40.0
        return continuous_tail(lambda t: self._log_prob_on_line(t, f, known), start, upper, reach)

    def _to_line(self, y: Array) -> Array:
        """Return a measurement in a coordinate that covers the real line."""
        return y if self._outcome.real else jnp.log(y)

    def _log_prob_on_line(self, t: Array, f: Array, known: Known) -> Array:
        """Return the log density of that coordinate."""
        return self._log_prob(t, f, known) if self._outcome.real else self._log_prob(jnp.exp(t), f, known) + t

    def _unit(self) -> AnyArray:
        """Return the change in f over which the log likelihood is sure to be smooth: 1 on the scale of a link."""
        return 1.0

    def _slope(self, y: Array, f: Array, known: Known) -> Array:
        """Return the derivative of log p(y | f) in f."""
        return derivative(lambda f: self._log_prob(y, f, known))(f)

    def _curvature(self, y: Array, f: Array, known: Known) -> Array:
        """Return the second derivative of −log p(y | f) in f."""
        return -derivative(lambda f: self._slope(y, f, known))(f)

    def _tilt(self, y: Array, mean: Array, variance: Array, known: Known) -> tuple[Array, Array, Array]:
        """Return log ∫ p(y | f) N(f | mean, variance) df, and the mean and variance of f under that product."""
        sd = jnp.sqrt(jnp.maximum(variance, 1e-30))
        edges = type(self)._edges(*jax.lax.stop_gradient((self, y, mean, sd, known)))
        return integrate(lambda f: self._log_prob(y, f, known), mean, sd, edges)

    def _edges(self, y: Array, mean: Array, sd: Array, known: Known) -> Array:
        """Return the rising edges of the panels over which `_tilt` integrates, in standard deviations from the mean."""
        if not self._is_log_concave:
            return general_edges(lambda f: self._log_prob(y, f, known), mean, sd)
        return log_concave_edges(lambda f: self._log_prob(y, f, known), mean, sd, self._bends(y, known))

    def _bends(self, y: Array, known: Known) -> Array:
        """Return a few values of f for each row, as (values, rows), that span where the log likelihood curves."""
        return jnp.asarray(self._guess(y, known)[0] + np.array([-6.0, 0.0, 6.0])[:, None])

    @property
    def _tilts_in_closed_form(self) -> bool:
        """Whether EP should always call `_tilt`, because no quicker rule would gain or could be trusted."""
        return False

    def _latent_scale(self) -> object:
        """Return what f measures. Two likelihoods' functions can be averaged only if these are equal."""
        return self

    def _link(self, p: Floats) -> Floats:
        """Return the f at which the probability of success is p. Only a likelihood of successes has one."""
        raise NotImplementedError

    def _response(self, f: Floats, known: Known) -> Floats:
        """Return the mean of y given f."""
        return f

    def _moments(self, mean: Array, variance: Array, known: Known) -> tuple[Array, Array]:
        """Return the mean and variance of y when f is normal."""
        centre = normal_average(lambda f: self._moments_given(f, known)[0], mean, variance)

        def square(f: Array) -> Array:
            first, second = self._moments_given(f, known)
            return second + (first - centre) ** 2

        return centre, normal_average(square, mean, variance)

    def _moments_given(self, f: Array, known: Known) -> tuple[Array, Array]:
        """Return the mean and variance of y given f."""
        raise NotImplementedError

    def _distribution(self, f: Floats, known: Known) -> Conditional:
        """Return the distribution of y given f."""
        raise NotImplementedError


def safe_exp(f: Floats) -> Floats:
    """Return exp f, held within the range in which a product with it neither overflows nor vanishes."""
    return np.exp(np.clip(f, -300, 300))
