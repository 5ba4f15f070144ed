"""A model as plain data, and back. Rebuilding one runs no stored code: only classes listed here are ever made."""

import dataclasses
import inspect
import json
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from numpyro.distributions import constraints, transforms

from gpzoo import bases, kernels, likelihoods, means
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import fields
from gpzoo._core.parameters import Parametric
from gpzoo._fit.gp import GP
from gpzoo._inference.solvers.base import Approximation
from gpzoo._model.model_file import numpyro_arguments

TAGS: dict[str, Any] = (
    {
        f"{module.__name__.removeprefix('gpzoo.')}.{name}": item
        for module in (kernels, likelihoods, means, bases)
        for name, item in vars(module).items()
        if name in module.__all__ and isinstance(item, type) and dataclasses.is_dataclass(item)
    }
    | {"GP": GP}
    | {item.__name__: item for item in Approximation.__subclasses__()}
)
"""The name under which a file stores each class: its public one, which therefore never changes."""
_NUMPYRO: dict[str, Any] = {
    f"numpyro.{name}": item
    for module, base in (
        (dist, dist.Distribution),
        (transforms, transforms.Transform),
        (constraints, constraints.Constraint),
    )
    for name, item in vars(module).items()
    if isinstance(item, type) and issubclass(item, base)
}
_NAMES = {item: name for name, item in (TAGS | _NUMPYRO).items()}
_REGIONS = {"real": constraints.real, "positive": constraints.positive}


class HoldsCode(InputError):
    """The description stands for a user's function or class, which it cannot hold."""


def describe(value: Any) -> Any:
    """JSON data. A user's function or class appears by name only, under "code"."""
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return np.asarray(value).tolist()
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: describe(item) for key, item in value.items()}}
    if isinstance(value, pd.DataFrame):
        return {"gram": value.to_numpy().tolist(), "ids": list(value.index)}
    if region := next((name for name, known in _REGIONS.items() if value is known), None):
        return {"region": region}
    name = _NAMES.get(type(value), "")
    if name in _NUMPYRO:
        return _describe_numpyro(value, name)
    if name or isinstance(value, Parametric | GP):
        given = {field.name: describe(getattr(value, field.name)) for field in fields(value) if field.init}
        return {"class": name, "arguments": given} if name else {"code": type(value).__qualname__, "arguments": given}
    return {"code": getattr(value, "__qualname__", type(value).__qualname__)}


def holds_code(description: Any) -> bool:
    """Whether a user's function or class appears anywhere in this description."""
    return '"code":' in json.dumps(description)


def _describe_numpyro(value: Any, name: str) -> Any:
    """NumPyro's objects keep their constructor's arguments as attributes, nearly always under the same names."""
    try:
        described = {"class": name, "arguments": {p: describe(item) for p, item in numpyro_arguments(value).items()}}
        if type(value) not in (dist.Normal, dist.LogNormal):
            rebuild(described)
    except (AttributeError, TypeError, ValueError, AssertionError):
        return {"code": type(value).__qualname__}
    return described


def rebuild(data: Any) -> Any:
    """The value that `describe` gave these data for. It raises `HoldsCode` where they stand for a user's code."""
    if isinstance(data, list):
        return [rebuild(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "code" in data:
        raise HoldsCode("program" if "program" in data.get("arguments", ()) else f'"{data["code"]}"')
    if "dict" in data:
        return {key: rebuild(item) for key, item in data["dict"].items()}
    if "gram" in data:
        return pd.DataFrame(data["gram"], index=data["ids"], columns=data["ids"])
    if "region" in data:
        return _REGIONS[data["region"]]
    given = {key: rebuild(item) for key, item in data["arguments"].items()}
    if data["class"] in TAGS:
        return _rebuild_own(TAGS[data["class"]], given)
    for key, item in given.items():
        if isinstance(item, list) and key != "transforms":
            given[key] = tuple(item) if key.endswith("shape") else np.array(item, float)
    if "validate_args" in inspect.signature(_NUMPYRO[data["class"]]).parameters:
        given["validate_args"] = False  # Validation would compile.
    with jax.enable_x64(True):
        return _NUMPYRO[data["class"]](**given)


def _rebuild_own(cls: type, given: dict[str, Any]) -> Any:
    # Format 1 let a prior with `to_event` reach outside its parameter's range, so such a prior is not checked again.
    wrapped = {
        key: item for key, item in given.items() if isinstance(item, dist.Independent) and len(item.shape()) == 1
    }
    part = cls(**given | {key: np.ones(item.shape()) for key, item in wrapped.items()})
    return part._evolve(**wrapped) if wrapped else part


def same_model(saved: Any, given: Any) -> bool:
    """Whether two descriptions agree, apart from the names of the user's functions and any arguments added since."""
    if isinstance(saved, dict) and isinstance(given, dict):
        return all(key in given and (key == "code" or same_model(item, given[key])) for key, item in saved.items())
    if isinstance(saved, list) and isinstance(given, list):
        return len(saved) == len(given) and all(map(same_model, saved, given))
    if isinstance(saved, float) and isinstance(given, float):
        return bool(np.isclose(saved, given, rtol=1e-6, atol=0))
    return bool(saved == given)
