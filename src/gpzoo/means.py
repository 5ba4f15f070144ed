"""Mean functions. A number (0 included) or a prior is a constant mean, and needs nothing from here."""

from collections.abc import Callable
from dataclasses import field

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import (
    Parameter,
    Parametric,
    Registry,
    near,
    optional_parameter,
    parameter,
    require_function,
    shape_of,
)
from gpzoo._data.inputs import Columns, Encoder, as_columns, column_spread

__all__ = ["Function", "Linear"]


class _Mean(Parametric):
    """The base of the mean functions."""

    columns: Columns = field(default=None, kw_only=True)
    _positions: tuple[int, ...] = derived(init=False, role="static")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("columns", as_columns(self.columns))

    def _select(self, encoder: Encoder) -> tuple[int, ...]:
        return encoder.select(as_columns(self.columns), False, f"means.{type(self).__name__}")

    def _bind(self, encoder: Encoder, registry: Registry, centre: float, spread: float, doubt: float | None) -> "_Mean":
        """This mean with its columns chosen and slots for its learned parameters.

        f is expected within `spread` of `centre`, which is itself uncertain by `doubt`. That is None if the likelihood
        sets the level, so that no intercept is needed.
        """
        raise NotImplementedError

    def _at(self, x: Array) -> Array:
        """The mean at each row of the whole encoded matrix."""
        raise NotImplementedError


class Linear(_Mean):
    """A mean that is linear in x, so that far from the data predictions follow a line and not a constant.

    m(x) = intercept + slopeᵀ(x − origin).

    Args:
        intercept: The mean at the origin, in the units of f (those of y for a Gaussian likelihood). A number fixes it,
            a distribution is its prior, and by default it is learned under a prior scaled to the data.
        slope: The change in f for one unit of each column. Likewise. A single number or prior applies to every column,
            and under a prior each column learns a slope of its own. Give a vector or a list to tell them apart.
        origin: A number, or one for each column, in the units of x; 0 by default. Where x lies far from zero, as dates
            do, an origin near the data makes the intercept easier to learn and to read.
        columns: The names or positions of the columns to use. By default they are all the numeric and date columns.

    Example:
        >>> import gpzoo as gz
        >>> line = gz.means.Linear(intercept=1.0, slope=2.0)
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Gaussian(1.0), mean=line)
        >>> gz.fit(model, [0.0, 1.0], [1.0, 3.0]).predict([10.0]).mean.round(3).tolist()
        [21.0]
    """

    intercept: Parameter = parameter("real")
    slope: Parameter = parameter("real", vector=True)
    origin: Parameter = parameter("real", vector=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.origin, float | np.ndarray | None):
            raise InputError("The origin of a linear mean is a number, or one for each column. It cannot be learned.")

    def _bind(self, encoder: Encoder, registry: Registry, centre: float, spread: float, doubt: float | None) -> _Mean:
        positions = self._select(encoder)
        for name in ("slope", "origin"):
            if shape_of(getattr(self, name)) not in ((), (len(positions),)):
                raise InputError(
                    f"mean.{name} has shape {shape_of(getattr(self, name))}, for {len(positions)} columns."
                )
        origin = np.asarray(0.0 if self.origin is None else self.origin)
        x = encoder.matrix(positions) - origin
        slope_sd = 2.5 * spread / column_spread(x)
        intercept_sd = np.linalg.norm([2.5 * spread, doubt or 0.0, *slope_sd * x.mean(0)])
        intercept = 0.0 if self.intercept is None and doubt is None else self.intercept
        slope_prior = near(0.0, slope_sd if len(positions) > 1 else slope_sd[0])
        slope = self.slope
        if isinstance(slope, dist.Distribution) and not slope.shape() and len(positions) > 1:
            slope = slope.expand((len(positions),))
        return self._evolve(
            intercept=registry.add("mean.intercept", intercept, "real", near(centre, intercept_sd)),
            slope=registry.add("mean.slope", slope, "real", slope_prior, encoder.names(positions)),
            origin=origin,
            _positions=positions,
        )

    def _at(self, x: Array) -> Array:
        offsets = x[:, np.array(self._positions)] - self.origin
        return jnp.asarray(self.intercept + (offsets * jnp.asarray(self.slope)).sum(1))


class Function(_Mean):
    """A mean given by your own function, such as a physical law whose errors the kernel then models.

    m(x) = f(x, **parameters).

    Args:
        f: A function from inputs of shape (n, d) to values of shape (n,), in the units of the GP's function. Write it
            with `jax.numpy`, and let each value depend on its own row alone.
        parameters: A dict from names to numbers or priors, which `f` gets by keyword. Those with a prior are learned,
            as "mean.<name>". By default there are none.
        columns: The names or positions of the columns that `f` gets. By default they are all the numeric and date
            columns.

    Example:
        >>> import gpzoo as gz
        >>> fall = gz.means.Function(lambda x, g: g * x[:, 0] ** 2 / 2, parameters={"g": 10.0})
        >>> model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Gaussian(1.0), mean=fall)
        >>> gz.fit(model, [0.0, 1.0], [0.0, 5.0]).predict([3.0]).mean.round(3).tolist()
        [45.0]
    """

    f: Callable[..., Array]
    parameters: Parameter = optional_parameter()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_function(self.f, self.parameters, "The mean's f")

    def _bind(self, encoder: Encoder, registry: Registry, centre: float, spread: float, doubt: float | None) -> _Mean:
        parameters = registry.add("mean.", self.parameters or {}, "real", near(0.0, 1.0))
        return self._evolve(parameters=parameters, _positions=self._select(encoder))

    def _at(self, x: Array) -> Array:
        values = jnp.asarray(self.f(x[:, np.array(self._positions)], **self.parameters), float)
        if values.shape not in ((), (len(x),), (len(x), 1)):
            raise InputError(f"The mean's f must give one value for each of {len(x)} rows, but gave {values.shape}.")
        return jnp.broadcast_to(values.ravel(), (len(x),))


class _Constant(_Mean):
    """What a number or a prior given as `mean=` becomes when the model is bound to data."""

    value: Parameter = parameter("real", vector=True)

    def _at(self, x: Array) -> Array:
        return jnp.full(len(x), self.value)


class _ByLevel(_Constant):
    """A constant for each level of one column: the default mean of several outputs."""

    def _at(self, x: Array) -> Array:
        return jnp.asarray(self.value)[x[:, self._positions[0]].astype(int)]
