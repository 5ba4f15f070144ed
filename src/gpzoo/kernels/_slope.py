"""The kernel of a function and its slope along one column (Rasmussen and Williams 2006, section 9.4).

A slope is a linear function of f, so it is predicted as a component is: the solver is handed another kernel. A row
with one extra column stands for the slope there, and any other row for the function. So a solver may pass training
rows and new rows in either order, and needs to know nothing of slopes.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from gpzoo._core.nodes import is_built_in, traced
from gpzoo._native.markov import Block
from gpzoo.kernels._base import Additive, Composite, Kernel, _Wrapper


def direction(x: Array, position: int | None) -> Array:
    """For each row, a unit step along this column. None is a column that x does not hold."""
    return jnp.zeros_like(x) if position is None else jnp.zeros_like(x).at[:, position].set(1.0)


def along(function: Callable[[Array], Array], x: Array, step: Array) -> Array:
    """The derivative of the function as all the rows of x move. Each of its values must depend on one row alone."""
    return jnp.asarray(jax.jvp(function, (x,), (step,))[1])


class _Passing(_Wrapper):
    def _combine(self, values: list[Array]) -> Array:
        return values[0]

    def _features(self, x: Array) -> Array | None:
        return self.kernel._features(x)

    def _blocks(self, x: Array) -> list[Block] | None:
        return self.kernel._blocks(x)


class _Flat(_Passing):
    """A part that is not differentiated. Its derivative could be NaN, which even a weight of zero would not remove."""

    def _gram(self, x1: Array, x2: Array) -> Array:
        return self.kernel._gram(*jax.lax.stop_gradient((x1, x2)))

    def _features(self, x: Array) -> Array | None:
        return self.kernel._features(jax.lax.stop_gradient(x))


class _Apart(_Passing):
    """A smooth formula whose automatic derivatives fail where two rows meet. It is evaluated a little to each side."""

    position: int
    gap: float = traced()

    def _gram(self, x1: Array, x2: Array) -> Array:
        first, second = (self.gap / 2 * direction(x, self.position) for x in (x1, x2))
        return (self.kernel._gram(x1 - first, x2 + second) + self.kernel._gram(x1 + first, x2 - second)) / 2


class Slope(_Passing):
    """Covariances among the values of a function and its slopes."""

    position: int | None
    """The column of x along which the slope is taken."""
    width: int
    """The number of columns of a row that stands for the function's value."""

    def marked(self, x: Array) -> Array:
        """The rows that stand for the slope at these points."""
        return jnp.pad(x, ((0, 0), (0, 1)))

    def at(self, function: Callable[[Array], Array], x: Array) -> Array:
        """The function of the rows x, or its slope if they are marked."""
        if x.shape[1] == self.width:
            return function(x)
        return along(function, x[:, :-1], direction(x[:, :-1], self.position))

    def _gram(self, x1: Array, x2: Array) -> Array:
        return self.at(lambda first: self.at(lambda second: self.kernel._gram(first, second), x2), x1)

    def _diagonal(self, x: Array) -> Array:
        return jax.vmap(lambda row: self._gram(row[None], row[None])[0, 0])(x)

    def _features(self, x: Array) -> Array:
        return self.at(self.kernel._features, x)  # type: ignore[arg-type]

    def _blocks(self, x: Array) -> list[Block] | None:
        return self.kernel._blocks(x[:, : self.width])

    def _slope_columns(self) -> tuple[int, ...]:
        return () if self.position is None else (self.position,)


def _is_formula(part: Kernel) -> bool:
    """Whether it is differentiated as one piece. The built-in rules are as smooth as the kernels that they combine."""
    return not (isinstance(part, Composite) and is_built_in(type(part)))


def formulas(kernel: Kernel, active: bool = True) -> Iterator[tuple[Kernel, bool]]:
    """Each formula of a kernel that `select` has masked, in order, and whether it is part of what was selected."""
    if _is_formula(kernel):
        yield kernel, active
        return
    weights = kernel._active if isinstance(kernel, Additive) and kernel._active is not None else itertools.repeat(1)
    for child, weight in zip(kernel._children(), weights, strict=False):
        yield from formulas(child, active and bool(weight))


@dataclasses.dataclass(frozen=True)
class Differentiation:
    """How a kernel is differentiated along one column.

    Attributes:
        position: The column's place in the encoded rows, or None if the model does not read it.
        gaps: For each of `formulas`, how far apart two rows are held: 0 where there is no need, and None where the
            formula takes no part in the slope.
    """

    position: int | None
    gaps: Sequence[float | None]

    def of(self, kernel: Kernel, width: int) -> Slope:
        gaps = iter(self.gaps)

        def treated(part: Kernel) -> Kernel:
            if not _is_formula(part):
                return part._map(treated)
            gap = next(gaps)
            if gap is None or self.position is None:
                return _Flat(part)
            return _Apart(part, self.position, gap) if gap else part

        return Slope(treated(kernel), self.position, width)
