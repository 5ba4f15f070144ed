"""Values that a NumPyro program has sampled or computed, and then given to a model as its parameters."""

import functools
import types
from collections.abc import Callable, Mapping
from typing import Self, TypeAlias

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpy.typing import NDArray
from numpyro import primitives
from numpyro.distributions import constraints

from gpzoo._core.types import PyTree

_Builder: TypeAlias = Callable[[Mapping[str, Array]], PyTree]


class Computed(dist.Distribution):  # type: ignore[misc]
    """Stands for such a value. It passes for a prior, so that a model's parts treat it as learned.

    Attributes:
        value: The JAX array itself, for as long as the program is running.
        place: Its position among the values of a program that is a whole model. Inside a larger model it is None.
        draws: Values that it takes under the program's priors, along the first axis. They show its usual size.
    """

    support = constraints.real

    def __init__(self, shape: tuple[int, ...], value: Array | None = None) -> None:
        super().__init__(batch_shape=shape, validate_args=False)
        self.value, self.name = value, ""
        self.place: int | None = None
        self.draws: NDArray[np.float64] = np.full((1, *shape), 0.5)

    def expand(self, batch_shape: tuple[int, ...]) -> Self:
        """Return this very value. Where a prior would give each column its own, one value ties them."""
        return self

    def __repr__(self) -> str:
        return f"<{self.name or 'computed'}>"


class ProgramTracer(primitives.Messenger):  # type: ignore[misc]
    """The base of the handler under which a program that is a whole model is traced."""


def is_in_larger_model() -> bool:
    """Say whether NumPyro is running a model of the user's, of which a GP is a part."""
    handlers = primitives._PYRO_STACK
    return bool(handlers) and not any(isinstance(handler, ProgramTracer) for handler in handlers)


def is_computed(value: object) -> bool:
    """Say whether a program made this value. NumPyro also runs models without tracing, on ordinary JAX arrays."""
    return isinstance(value, jax.core.Tracer) or (isinstance(value, Array) and is_in_larger_model())


def opened(function: Callable[..., PyTree]) -> tuple[Callable[..., PyTree], dict[str, Array]]:
    """Return a function that takes by keyword the computed values that this one closes over, and those values.

    `lambda x: slope * x` would otherwise hold on to the one value of `slope` that it was made with.
    """
    found: dict[str, Array] = {}
    build = _builder(function, found, frozenset())
    if build is None:
        return function, found
    names = tuple(found)

    def with_values(*arguments: Array, **keywords: Array) -> PyTree:
        given = {name: keywords.pop(name) for name in names}
        return build(given)(*arguments, **keywords)

    return with_values, found


def _builder(value: PyTree, found: dict[str, Array], within: frozenset[int]) -> _Builder | None:
    """Return a function that makes this value again from its computed parts, or None if it has none."""
    if is_computed(value):
        name = f"closure_{len(found)}"
        found[name] = value
        return lambda given: given[name]
    if id(value) in within:
        return None
    parts, join = _taken_apart(value)
    builders = [_builder(part, found, within | {id(value)}) for part in parts]
    if not any(builders):
        return None
    pairs = [(build, None if build else part) for build, part in zip(builders, parts, strict=True)]
    return lambda given: join([build(given) if build else part for build, part in pairs])


def _taken_apart(value: PyTree) -> tuple[list[PyTree], Callable[[list[PyTree]], PyTree]]:
    """Return what a function or a container holds, and the means to put it together again."""
    if isinstance(value, types.FunctionType):
        cells = value.__closure__ or ()
        blank = types.FunctionType(value.__code__, value.__globals__, closure=tuple(types.CellType() for _ in cells))
        contents = [None if cell == types.CellType() else cell.cell_contents for cell in cells]
        return [value.__defaults__, value.__kwdefaults__, *contents], functools.partial(_filled, blank)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords], lambda parts: functools.partial(
            parts[0], *parts[1], **parts[2]
        )
    leaves, structure = jax.tree.flatten(value) if isinstance(value, list | tuple | dict) else ([], None)
    return leaves, functools.partial(jax.tree.unflatten, structure)


def _filled(blank: types.FunctionType, parts: list[PyTree]) -> types.FunctionType:
    function = types.FunctionType(blank.__code__, blank.__globals__, closure=tuple(map(types.CellType, parts[2:])))
    function.__defaults__, function.__kwdefaults__ = parts[:2]
    return function
