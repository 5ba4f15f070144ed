"""Immutable objects that JAX can take apart: the base of kernels, means, likelihoods and solvers."""

import dataclasses
from collections.abc import Hashable, Iterable
from typing import Any, Literal, Self, TypeAlias, dataclass_transform

import jax
import numpy as np
import numpyro.distributions as dist

from gpzoo._core.computed import Computed

Declaration: TypeAlias = Any
"""A dataclass field, which to a type checker must pass for a value of the attribute's own type."""


def traced(**options: Declaration) -> Declaration:
    """A field that compiled code receives as an argument. Other fields are part of the compiled structure."""
    return dataclasses.field(metadata={"role": "traced"}, **options)


def derived(*, init: Literal[False], role: str = "traced") -> Declaration:
    """A field that the library fills in when it binds a model to data. Type checkers need `init` spelled out."""
    return dataclasses.field(default=None, init=init, metadata={"role": role})


def untraced(**options: Declaration) -> Declaration:
    """A field that compiled code never sees."""
    return dataclasses.field(metadata={"role": "host"}, **options)


@dataclasses.dataclass(frozen=True, eq=False)
class _ByIdentity:
    """Stands for a value that `==` cannot compare, such as an array in a user's kernel, in the key of compiled code."""

    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def _comparable(value: object) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return _ByIdentity(value)
    return value


@dataclass_transform(
    frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field, traced, derived, untraced)
)
class Node:
    """An immutable object that compiled code can take. Each subclass becomes a frozen dataclass and a pytree."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        dynamic, static = names_with_role(cls, "traced"), names_with_role(cls, "static")

        def flatten(node: Node) -> tuple[list[object], tuple[object, ...]]:
            fixed = tuple(getattr(node, name) for name in static)
            if getattr(node, "_code_hash", None):
                fixed = tuple(map(_comparable, fixed))
            return [getattr(node, name) for name in dynamic], fixed

        def unflatten(fixed: tuple[object, ...], children: Iterable[object]) -> Node:
            node = object.__new__(cls)
            values = (value.value if isinstance(value, _ByIdentity) else value for value in fixed)
            node.__dict__.update(zip(dynamic + static, (*children, *values), strict=True))
            return node

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def _evolve(self, **changes: object) -> Self:
        """A copy with other field values, which are not validated: they may be tracers."""
        node = object.__new__(type(self))
        node.__dict__.update(self.__dict__, **changes)
        return node

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={show(value)}" for name, value in arguments(self).items())
        return f"{type(self).__name__}({shown})"


def fields(node: Any) -> tuple[dataclasses.Field[object], ...]:
    return dataclasses.fields(node)


def is_built_in(cls: type) -> bool:
    """Whether the class is one of gpzoo's own. A user's subclass of one is not."""
    return cls.__module__.partition(".")[0] == "gpzoo"


def names_with_role(cls: type, role: str) -> tuple[str, ...]:
    """The names of a node class's "traced" fields, or of its "static" ones."""
    return tuple(field.name for field in fields(cls) if field.metadata.get("role", "static") == role)


def arguments(node: object) -> dict[str, Any]:
    """The constructor's arguments that differ from their defaults."""
    given = {}
    for field in sorted(fields(node), key=lambda field: bool(field.kw_only)):
        value = getattr(node, field.name, None)
        is_default = value is field.default or (isinstance(value, str | int | float) and value == field.default)
        if field.init and not is_default:
            given[field.name] = value
    return given


def show(value: Any) -> str:
    """A value as it would be typed."""
    if type(value) is dist.LogNormal and not value.shape():
        spread = "" if value.scale == 1 else f", {float(value.scale):.12g}"
        return f"about({np.exp(float(value.loc)):.12g}{spread})"
    if isinstance(value, dist.Distribution) and not isinstance(value, Computed):
        shown = ", ".join(f"{name}={show(getattr(value, name, None))}" for name in value.arg_constraints)
        return f"{type(value).__name__}({shown})"
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return show(np.asarray(value).tolist()) if np.size(value) <= 64 else f"<array of shape {np.shape(value)}>"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {show(item)}" for key, item in value.items()) + "}"
    if isinstance(getattr(value, "shape", None), tuple):
        return f"<table of shape {value.shape}>"
    return str(value.__name__) if hasattr(value, "__name__") else repr(value)
