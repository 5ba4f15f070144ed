"""What a model does, as data to hash: a change of meaning changes it, and a change of comments does not."""

import dataclasses
import sysconfig
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Walk a model down to its numbers, and a user's functions down to their code and the values that they read."""
    if value is None or isinstance(value, str | bytes | int | float | complex):
        return repr(value)
    if id(value) in within:
        return "itself"

    def each(*parts: Any) -> list[Any]:
        return [fingerprint(part, (*within, id(value))) for part in parts]

    if isinstance(value, tuple | list):
        return each(*value)
    if isinstance(value, set | frozenset):
        return sorted(map(str, each(*value)))
    if isinstance(value, dict):
        return each(*value.items())
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_csv()
    if isinstance(value, CodeType):
        return each(value.co_code, value.co_consts, value.co_names)
    if isinstance(value, ModuleType):
        file = getattr(value, "__file__", None)
        return value.__name__ if _is_library(value.__name__, file) else each(Path(str(file)).read_bytes())
    if isinstance(value, FunctionType):
        if _is_library(value.__module__, value.__code__.co_filename):
            return [value.__qualname__, *each(getattr(value, "__wrapped__", None))]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        read = [value.__globals__[name] for name in sorted(_names(value.__code__)) if name in value.__globals__]
        return each(value.__code__, value.__defaults__, value.__kwdefaults__, cells, read)
    if isinstance(value, type):
        own = [cls for cls in value.__mro__ if not cls.__module__.startswith(("gpzoo.", "numpyro.", "builtins"))]
        members = [item for cls in own for name, item in vars(cls).items() if name == "__call__" or name[:2] != "__"]
        return [value.__qualname__, *each(*(m for m in members if isinstance(m, FunctionType | int | float | str)))]
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if dataclasses.is_dataclass(value):
        return each(type(value), *(getattr(value, item.name) for item in dataclasses.fields(value)))
    if isinstance(value, Distribution):
        # NumPyro flattens a distribution in the order of a set, which differs from process to process.
        names = sorted({*value.gather_pytree_data_fields(), *value.gather_pytree_aux_fields()})
        return each(type(value), [(name, vars(value).get(name)) for name in names])
    if hasattr(value, "tree_flatten"):  # A NumPyro transform or constraint.
        return each(type(value), value.tree_flatten())
    parts = [getattr(value, name, None) for name in ("__name__", "__wrapped__", "func", "args", "keywords")]
    return each(type(value).__qualname__, parts, None if parts[1] else getattr(value, "__dict__", None))


def _is_library(module: str | None, file: str | None) -> bool:
    return file is None or file.startswith(_LIBRARIES) or str(module).partition(".")[0] == "gpzoo"


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
