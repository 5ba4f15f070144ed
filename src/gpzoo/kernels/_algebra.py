"""The rules that build a valid kernel from valid kernels."""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived, traced
from gpzoo._core.parameters import Parameter, checked, parameter, require_function
from gpzoo.kernels._base import Kernel, shape_of
from gpzoo.kernels._inner_product import MOST_FEATURES
from gpzoo.kernels._stationary import Constant, White


class Composite(Kernel):
    """A function, entry by entry, of its children's values."""

    stationary: ClassVar[bool] = True
    _reads: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        for child in self._children():
            if not isinstance(child, Kernel):
                raise InputError(f"{type(self).__name__} takes kernels, not {child!r}.")
        super().__post_init__()

    def _combine(self, values: list[Array]) -> Array:
        raise NotImplementedError

    def _gram(self, x1: Array, x2: Array) -> Array:
        return self._combine([child._gram(x1, x2) for child in self._children()])

    def _diagonal(self, x: Array) -> Array:
        return self._combine([child._diagonal(x) for child in self._children()])

    def _nugget(self, x: Array) -> Array:
        if not has_white(self):
            return jnp.zeros(len(x))
        return self._combine([child._diagonal(x) + child._nugget(x) for child in self._children()]) - self._diagonal(x)

    def _features(self, x: Array) -> Array | None:
        return None


class _Several(Composite):
    parts: Sequence[Kernel] = traced()

    def __post_init__(self) -> None:
        if not isinstance(self.parts, list | tuple) or not self.parts:
            raise InputError(f"{type(self).__name__} takes a list of kernels.")
        self._set("parts", tuple(self.parts))
        super().__post_init__()

    def _children(self) -> tuple[Kernel, ...]:
        return tuple(self.parts)

    def _map(self, change: Callable[[Kernel], Kernel]) -> Self:
        return self._evolve(parts=tuple(map(change, self.parts)))

    def _all_features(self, x: Array) -> list[Array] | None:
        blocks = [block for part in self.parts if (block := part._features(x)) is not None]
        return blocks if len(blocks) == len(self.parts) else None


class Sum(_Several):
    """k₁ + k₂ + …, as `+` builds it. Written out, it can take `name=` and `columns=`."""

    _active: Any = derived(init=False)
    """1 or 0 for each part. It is data, so that every component is predicted by the same compiled code."""

    def _masked(self, values: list[Array]) -> list[Array]:
        return values if self._active is None else [self._active[i] * value for i, value in enumerate(values)]

    def _combine(self, values: list[Array]) -> Array:
        return functools.reduce(operator.add, self._masked(values))

    def _nugget(self, x: Array) -> Array:
        return self._combine([part._nugget(x) for part in self.parts])

    def _features(self, x: Array) -> Array | None:
        blocks = self._all_features(x)
        return None if blocks is None else jnp.hstack(self._masked(blocks))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts)) if _is_plain(self, Sum) else super().__repr__()


class Product(_Several):
    """k₁ k₂ …, as `*` builds it. Written out, it can take `name=` and `columns=`."""

    def _combine(self, values: list[Array]) -> Array:
        return functools.reduce(operator.mul, values)

    def _features(self, x: Array) -> Array | None:
        blocks = self._all_features(x)
        if blocks is None or math.prod(block.shape[1] for block in blocks) > MOST_FEATURES:
            return None
        return functools.reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(x), -1), blocks)

    def __repr__(self) -> str:
        if not _is_plain(self, Product):
            return super().__repr__()
        return " * ".join(f"({part!r})" if _is_plain(part, Sum) else repr(part) for part in self.parts)


class _Wrapper(Composite):
    kernel: Kernel = traced()

    def _children(self) -> tuple[Kernel, ...]:
        return (self.kernel,)

    def _map(self, change: Callable[[Kernel], Kernel]) -> Self:
        return self._evolve(kernel=change(self.kernel))


class Scaled(_Wrapper):
    """c k, as `c * kernel` builds it. The factor c multiplies the variance, and may be a prior."""

    factor: Parameter = parameter("weight")

    def _combine(self, values: list[Array]) -> Array:
        return jnp.asarray(self.factor * values[0])

    def _features(self, x: Array) -> Array | None:
        inner = self.kernel._features(x)
        return None if inner is None else jnp.sqrt(self.factor) * inner


class Exp(_Wrapper):
    """exp k."""

    def _combine(self, values: list[Array]) -> Array:
        return jnp.exp(values[0])


class PolynomialOf(_Wrapper):
    """Σ_j c_j k^j from j = 0. Each coefficient is a number, zero or more, or a prior."""

    coefficients: Parameter = parameter("weight", vector=True, required=True)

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
    """f(x) k(x, x') f(x'). `f` maps rows (..., d) to (...) with `jax.numpy`, and gets `parameters` by keyword."""

    f: Callable[..., Any]
    parameters: Parameter = parameter("real", vector=True, kw_only=True)

    stationary: ClassVar[bool] = False
    _reads: ClassVar[str | None] = "numbers"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_function(self.f, self.parameters, "Modulated's f")

    def _scale(self, x: Array) -> Array:
        scale = jnp.asarray(self.f(self._own(x), **(self.parameters or {})))
        if scale.shape not in ((len(x),), (len(x), 1)):
            raise InputError(f"Modulated's f must give one value for each of {len(x)} rows, but gave {scale.shape}.")
        return scale.reshape(len(x))

    def _gram(self, x1: Array, x2: Array) -> Array:
        return self._scale(x1)[:, None] * self.kernel._gram(x1, x2) * self._scale(x2)

    def _diagonal(self, x: Array) -> Array:
        return self._scale(x) ** 2 * self.kernel._diagonal(x)

    def _nugget(self, x: Array) -> Array:
        return self._scale(x) ** 2 * self.kernel._nugget(x)

    def _features(self, x: Array) -> Array | None:
        inner = self.kernel._features(x)
        return None if inner is None else self._scale(x)[:, None] * inner


def has_white(kernel: Kernel) -> bool:
    return any(isinstance(part, White) for part in kernel._walk())


def _is_plain(kernel: Kernel, rule: type[Kernel]) -> bool:
    return isinstance(kernel, rule) and kernel.name is None and kernel.columns is None


def _joined(rule: type[_Several], *kernels: Kernel) -> Kernel:
    return rule([part for kernel in kernels for part in (kernel._children() if _is_plain(kernel, rule) else [kernel])])


def add(kernel: Kernel, other: Any) -> Kernel:
    if isinstance(other, numbers.Real):
        constant = checked(other, "weight", "A number added to a kernel", vector=False)
        return _joined(Sum, kernel, Constant(float(np.sqrt(constant)))) if constant else kernel
    return _joined(Sum, kernel, other)


def multiply(kernel: Kernel, other: Any) -> Kernel:
    if isinstance(other, Kernel):
        return _joined(Product, kernel, other)
    if isinstance(other, numbers.Real) and not float(other) > 0:
        raise InputError(f"A kernel times {other} is not a kernel: the factor must be positive, as variances are.")
    return Scaled(kernel, other)
