"""Settings inside kernels and models, under scikit-learn's names for them, such as `kernel__lengthscale`.

Kernels and models are immutable, so changing a setting inside one builds it again, with its usual checks. The parts
of a sum or a product are named by their position: `kernel__parts__0__lengthscale`.
"""

import dataclasses
from collections import defaultdict
from typing import Any, TypeAlias

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.nodes import Node
from gpzoo._model.declaration import Declaration

Options: TypeAlias = dict[str, Any]
"""The arguments of a constructor, by name."""


def _members(value: object) -> Options:
    if isinstance(value, Node | Declaration):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}  # type: ignore[arg-type]
    if isinstance(value, tuple) and all(isinstance(part, Node) for part in value):
        return {str(position): part for position, part in enumerate(value)}
    return {}


def with_nested(settings: Options) -> Options:
    """Return these settings together with every setting inside them."""
    return settings | {
        f"{name}__{inner}": item
        for name, value in settings.items()
        for inner, item in with_nested(_members(value)).items()
    }


def changed(settings: Options, changes: Options, prefix: str = "") -> Options:
    """Return the settings after these changes. A whole kernel is replaced before any setting inside it is changed."""
    settings = dict(settings)
    inner: defaultdict[str, Options] = defaultdict(dict)
    for key, value in changes.items():
        name, nested, rest = key.partition("__")
        if name not in settings:
            raise unknown("setting", prefix + name, [prefix + known for known in settings])
        if nested:
            inner[name][rest] = value
        else:
            settings[name] = value
    for name, within in inner.items():
        old = settings[name]
        members = _members(old)
        if not members:
            raise InputError(
                f"{prefix}{name} is {old!r}, which has no setting {next(iter(within))}. Give {prefix}{name} a value "
                "that has it, such as kernel=kernels.Matern()."
            )
        new = changed(members, within, f"{prefix}{name}__")
        settings[name] = tuple(new.values()) if isinstance(old, tuple) else type(old)(**new)
    return settings
