"""Mean functions. A number (0 included) or a prior is a constant mean, and needs nothing from here."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import Parameter, Parametric, Registry, near, parameter, require_function
from gpzoo._data.inputs import Columns, Encoder, as_columns, column_spread
from gpzoo.kernels._base import shape_of

__all__ = ["Function", "Linear"]


class _Mean(Parametric):
    columns: Columns = field(default=None, kw_only=True)
    _positions: tuple[int, ...] = derived(init=False, role="static")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("columns", as_columns(self.columns))

    def _select(self, encoder: Encoder) -> tuple[int, ...]:
        return encoder.select(as_columns(self.columns), False, f"means.{type(self).__name__}")

    def _bind(self, encoder: Encoder, registry: Registry, centre: float, spread: float) -> "_Mean":
        raise NotImplementedError

    def _at(self, x: Array) -> Array:
        raise NotImplementedError


class Linear(_Mean):
    """intercept + slopeᵀ(x − origin), with one slope for each column.

    Where x lies far from zero, as dates do, an `origin` near the data makes the intercept easier to learn and to read.
    """

    intercept: Parameter = parameter("real")
    slope: Parameter = parameter("real", vector=True)
    origin: Parameter = parameter("real", vector=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.origin, float | np.ndarray | None):
            raise InputError("The origin of a linear mean is a number, or one for each column. It cannot be learned.")

    def _bind(self, encoder: Encoder, registry: Registry, centre: float, spread: float) -> _Mean:
        positions = self._select(encoder)
        for name in ("slope", "origin"):
            if shape_of(getattr(self, name)) not in ((), (len(positions),)):
                raise InputError(
                    f"mean.{name} has shape {shape_of(getattr(self, name))}, for {len(positions)} columns."
                )
        origin = np.asarray(0.0 if self.origin is None else self.origin)
        x = encoder.matrix(positions) - origin
        slope_sd = 2.5 * spread / column_spread(x)
        intercept_sd = np.hypot(2.5 * spread, np.linalg.norm(slope_sd * x.mean(0)))
        slope_prior = near(0.0, slope_sd if len(positions) > 1 else slope_sd[0])
        slope = self.slope
        if isinstance(slope, dist.Distribution) and not slope.shape() and len(positions) > 1:
            slope = slope.expand((len(positions),))
        return self._evolve(
            intercept=registry.add("mean.intercept", self.intercept, "real", near(centre, intercept_sd)),
            slope=registry.add("mean.slope", slope, "real", slope_prior, encoder.names(positions)),
            origin=origin,
            _positions=positions,
        )

    def _at(self, x: Array) -> Array:
        offsets = x[:, np.array(self._positions)] - self.origin
        return jnp.asarray(self.intercept + (offsets * jnp.asarray(self.slope)).sum(1))


class Function(_Mean):
    """The user's mean. `f` maps rows (n, d) to (n,) with `jax.numpy`, and gets `parameters` by keyword."""

    f: Callable[..., Any]
    parameters: Parameter = parameter("real", vector=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_function(self.f, self.parameters, "The mean's f")

    def _bind(self, encoder: Encoder, registry: Registry, centre: float, spread: float) -> _Mean:
        parameters = registry.add("mean.", self.parameters or {}, "real", near(0.0, 1.0))
        return self._evolve(parameters=parameters, _positions=self._select(encoder))

    def _at(self, x: Array) -> Array:
        values = jnp.asarray(self.f(x[:, np.array(self._positions)], **self.parameters), float)
        if values.shape not in ((), (len(x),), (len(x), 1)):
            raise InputError(f"The mean's f must give one value for each of {len(x)} rows, but gave {values.shape}.")
        return jnp.broadcast_to(values.ravel(), (len(x),))


class _Constant(_Mean):
    value: Parameter = parameter("real", vector=True)

    def _at(self, x: Array) -> Array:
        return jnp.full(len(x), self.value)
