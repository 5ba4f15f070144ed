"""What every likelihood is."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import fields
from gpzoo._core.parameters import Floats, Parametric, Registry, about, near
from gpzoo._data.inputs import Encoder, refuse_rows
from gpzoo._data.levels import LevelScales
from gpzoo.kernels import Kernel
from gpzoo.likelihoods._quadrature import derivative, integrate, log_concave_edges
from gpzoo.means import _Constant


class Conditional(NamedTuple):
    """The distribution of y given f, in NumPy. SciPy's own distributions cost a millisecond each to make."""

    cdf: Callable[[Floats], Floats]
    rvs: Callable[[Any, np.random.Generator], Any]
    """Draws of y, given their shape and a generator."""


class Likelihood(Parametric):
    """The base of the likelihoods, which say how an observation y depends on the function's value f.

    To add a likelihood of your own, use `ExponentialFamily`.

    Example:
        >>> from gpzoo import likelihoods
        >>> likelihoods.Poisson().kind, likelihoods.Poisson().methods
        ('count', ('ep', 'laplace', 'mcmc'))
    """

    methods: ClassVar[tuple[str, ...]] = ("ep", "laplace", "mcmc")
    """The sound choices of `latent=`, with the default first."""
    _kind: ClassVar[str]
    _amplitude_factor: ClassVar[float] = 1.0
    """The median of a default amplitude, over the spread that `_scales` gives."""
    _mean_factor: ClassVar[float] = 1.5
    """The sd of a constant mean's default prior, over the same spread."""
    _extra: ClassVar[tuple[str, float] | None] = None
    """The name of the argument that gives `extra`, and its value when left out.

    In the methods below, `extra` is a known quantity for each row: its known sd, its trials or its exposure. A bound
    likelihood that reads the inputs gets a matrix instead, in which the encoded x follows that quantity.
    """

    @property
    def kind(self) -> str:
        """What y holds: "real", "positive", "count", "binary" or "classes"."""
        return self._kind

    def __post_init__(self) -> None:
        super().__post_init__()
        source = self._source()
        if self._extra and not isinstance(source, str):
            if isinstance(source, bool) or not isinstance(source, int | float | np.number):
                raise InputError(
                    f"{self._extra[0]}= takes a number or the name of a column of x, so that it follows its rows "
                    f"through folds and prediction; not a {type(source).__name__}."
                )
            self._check_extra(np.array([source], float))

    def _functions(self, classes: tuple[Any, ...]) -> int:
        """Return how many functions an observation depends on. With more than one, f has a last axis for them."""
        return 1

    def _identified(self, f: Any, axis: int = -1) -> Any:
        """Return f without the directions, along the axis of its functions, that no observation can reveal."""
        return f

    def _identified_count(self, functions: int) -> int:
        """The number of directions that `_identified` keeps."""
        return functions

    def _check_mean(self, mean: Any) -> None:
        """Refuse a model's `mean` that makes no sense under this likelihood."""

    def _constant_mean(
        self, given: Any, registry: Registry, centre: float, spread: float, classes: tuple[Any, ...]
    ) -> _Constant:
        """The mean function for a model whose `mean` is a number or a prior, or is left out and so learned."""
        prior = near(centre, self._mean_factor * spread)
        return _Constant(0.0)._evolve(value=registry.add("mean", given, "real", prior))

    def _groups(self) -> str | int | None:
        """Return the column, if any, each of whose levels has a scale of its own."""
        return None

    def _bind(self, encoder: Encoder, registry: Registry, spread: float, levels: LevelScales | None) -> Self:
        """Return this likelihood with slots for its learned parameters. `levels` are the scales of its `_groups`."""
        kinds = {field.name: field.metadata["kind"] for field in fields(self) if "kind" in field.metadata}
        return self._evolve(
            **{
                name: registry.add(name, getattr(self, name), kind, self._default_prior(name, spread))
                for name, kind in kinds.items()
            }
        )

    def _settle(self, encoder: Encoder, registry: Registry, change: Callable[[Kernel], Kernel]) -> Self:
        """Finish binding, now that the model's columns are all chosen. `change` is for any kernel of its own."""
        return self

    def _reads_inputs(self) -> bool:
        return False

    def _weight_slot(self) -> Any:
        """Return the slot of any weights of a function of its own, or None. They have a `_weight_precision`."""
        return None

    def _source(self) -> Any:
        """Return where `extra` comes from: a number, or the name of a column."""
        given = getattr(self, self._extra[0]) if self._extra else 1.0
        return self._extra[1] if given is None and self._extra else given

    def _extras(self, frame: pd.DataFrame) -> Floats:
        """Return `extra` for each row."""
        source = self._source()
        if not isinstance(source, str):
            return np.full(len(frame), float(source))
        if source not in frame.columns or frame[source].dtype.kind != "f":
            raise InputError(f'{type(self).__name__} needs the numeric column "{source}" in x.')
        values = np.asarray(frame[source], float)
        refuse_rows(~np.isfinite(values), f'Column "{source}" is missing or infinite', "Drop or fill them.")
        self._check_extra(values)
        return values

    def _check_extra(self, extra: Floats) -> None:
        refuse_rows(~(extra > 0), "The exposure is not above zero", "Drop rows with no exposure.")

    def _allows(self, y: Floats, extra: Floats) -> Any:
        """Say of each y whether it could be observed."""
        if self.kind == "count":
            return (y >= 0) & (y == np.round(y))
        return (y > 0) | (self.kind != "positive")

    def _check_support(self, y: Floats, extra: Floats) -> None:
        impossible, name = ~Likelihood._allows(self, y, extra), type(self).__name__
        if self.kind == "count":
            refuse_rows(impossible, "y is not a count", f"{name} needs whole numbers from 0.")
        refuse_rows(impossible, "y is not above zero", f"{name} needs positive values.")

    def _default_prior(self, argument: str, spread: float) -> dist.Distribution:
        return about(3.0, 1.5)

    def _guess(self, y: Any, extra: Any) -> tuple[Any, Any]:
        """Return roughly where each observation puts f, and with what variance. It takes NumPy and JAX arrays alike."""
        raise NotImplementedError

    def _scales(self, y: Floats, extra: Floats) -> tuple[float, float]:
        """Return the centre and the spread of f that the data suggest, for the default priors."""
        guess = self._guess(y, extra)[0]
        return float(guess.mean()), max(float(guess.std()), 0.5)

    def _log_prob(self, y: Array, f: Array, extra: Array) -> Array:
        """Return log p(y | f), entry by entry."""
        raise NotImplementedError

    def _slope(self, y: Array, f: Array, extra: Array) -> Array:
        """Return the derivative of log p(y | f) in f."""
        return derivative(lambda f: self._log_prob(y, f, extra))(f)

    def _curvature(self, y: Array, f: Array, extra: Array) -> Array:
        """Return the second derivative of −log p(y | f) in f."""
        return -derivative(lambda f: self._slope(y, f, extra))(f)

    def _tilt(self, y: Array, mean: Array, variance: Array, extra: Array) -> tuple[Array, Array, Array]:
        """Return log ∫ p(y | f) N(f | mean, variance) df, and the mean and variance of f under that product."""
        sd = jnp.sqrt(jnp.maximum(variance, 1e-30))
        fixed, *rest = jax.lax.stop_gradient((self, y, mean, sd, extra))
        return integrate(lambda f: self._log_prob(y, f, extra), mean, sd, fixed._edges(*rest))

    def _edges(self, y: Array, mean: Array, sd: Array, extra: Array) -> Array:
        """Return the rising edges of the panels over which `_tilt` integrates, in standard deviations from the mean."""
        return log_concave_edges(lambda f: self._log_prob(y, f, extra), mean, sd, self._bends(y, extra))

    def _bends(self, y: Array, extra: Array) -> Array:
        """Return a few values of f for each row, as (values, rows), that span where the log likelihood curves."""
        return jnp.asarray(self._guess(y, extra)[0] + np.array([-6.0, 0.0, 6.0])[:, None])

    @property
    def _tilts_in_closed_form(self) -> bool:
        return False

    def _latent_scale(self) -> object:
        """Return what f measures. Two likelihoods' functions can be averaged only if these are equal."""
        return self

    def _response(self, f: Floats) -> Floats:
        """Return the mean of y given f, for one trial or unit of exposure."""
        return f

    def _moments(self, mean: Array, variance: Array, extra: Array) -> tuple[Array, Array]:
        """Return the mean and variance of y when f is normal."""
        raise NotImplementedError

    def _distribution(self, f: Floats, extra: Floats) -> Any:
        """Return the distribution of y given f, as an object with the members of `Conditional`."""
        raise NotImplementedError
