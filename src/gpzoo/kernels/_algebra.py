"""The rules, besides sums and products, that build a valid kernel from a valid kernel."""

from collections.abc import Callable
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Parameter, optional_parameter, parameter, require_function, shape_of
from gpzoo._data.inputs import Encoder
from gpzoo._native.markov import Block
from gpzoo.kernels._base import Kernel, _Wrapper


class Exp(_Wrapper):
    """The exponential of a kernel, which holds interactions of every order.

    k(x, x') = exp(kernel(x, x')).

    Args:
        kernel: The kernel in the exponent. Its values have no unit.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x, by name or position, for the kernels within it that choose none. By default each
            takes all that suit it.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Exp(k.Linear())([1.0], [1.0]).round(3).tolist()
        [[2.718]]
    """

    _distributes: ClassVar[bool] = False

    def _combine(self, values: list[Array]) -> Array:
        return jnp.exp(values[0])


class PolynomialOf(_Wrapper):
    """A polynomial in a kernel, which holds interactions up to its degree.

    k(x, x') = Σⱼ coefficients[j] × kernel(x, x')ʲ, from j = 0.

    Args:
        kernel: The kernel to raise to powers. Its values have no unit.
        coefficients: A list from the constant term up, in the units of y squared. Each is a number, zero or more, or a
            prior. It is required.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x, by name or position, for the kernels within it that choose none. By default each
            takes all that suit it.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.PolynomialOf(k.Linear(), [1.0, 0.0, 2.0])([1.0], [3.0]).round(3).tolist()
        [[19.0]]
    """

    coefficients: Parameter = parameter("weight", vector=True, required=True)

    _distributes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = shape_of(self.coefficients)
        if len(shape) != 1 or not shape[0]:
            raise InputError("PolynomialOf takes a list of coefficients, from the constant term up.")

    def _combine(self, values: list[Array]) -> Array:
        total = jnp.zeros_like(values[0])
        for coefficient in jnp.asarray(self.coefficients)[::-1]:
            total = total * values[0] + coefficient
        return total


class Modulated(_Wrapper):
    """The kernel of a random function times a known one, such as a cycle that grows with time.

    k(x, x') = f(x) kernel(x, x') f(x').

    Args:
        kernel: The kernel of the random function.
        f: A function from rows of shape (n, d) to n values, written with `jax.numpy`.
        parameters: A dict of numbers or priors, which `f` gets by keyword. By default there are none.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that `f` gets, by name or position, and that `kernel` acts on unless it chooses its
            own. By default, all the numeric ones.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Modulated(k.Constant(1.0), lambda x: x[:, 0] ** 2)([2.0], [3.0]).round(3).tolist()
        [[36.0]]
    """

    f: Callable[..., Array]
    parameters: Parameter = optional_parameter(kw_only=True)

    stationary: ClassVar[bool] = False
    _reads: ClassVar[bool] = True
    _distributes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_function(self.f, self.parameters, "Modulated's f")

    def _scale(self, x: Array) -> Array:
        scale = jnp.asarray(self.f(Kernel._own(self, x), **(self.parameters or {})))
        if scale.shape not in ((len(x),), (len(x), 1)):
            raise InputError(f"Modulated's f must give one value for each of {len(x)} rows, but gave {scale.shape}.")
        return scale.reshape(len(x))

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        return self._scale(x1)[:, None] * self.kernel._gram(x1, x2) * self._scale(x2)

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        return self._scale(x) ** 2 * self.kernel._diagonal(x)

    def _nugget(self, x: Array) -> Array:
        return self._scale(x) ** 2 * self.kernel._nugget(x)

    def features(self, x: Array) -> Array | None:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        inner = self.kernel._features(x)
        return None if inner is None else self._scale(x)[:, None] * inner

    def _markov(self, x: Array) -> list[Block] | None:
        inner = self.kernel._blocks(x)
        if inner is None:
            return None
        scale = Block((), (), 1.0, features=self._scale(jnp.asarray(x))[:, None])
        return [block.times(scale) for block in inner]

    def _name_features(self, encoder: Encoder) -> list[str]:
        return [f"{self.name} * {name}" for name in self.kernel._feature_names(encoder)]
