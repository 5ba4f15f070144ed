"""Parameters that have a value for each level of a column, such as each output's noise."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist

from gpzoo._core.computed import Computed
from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats, Registry, about
from gpzoo._data.inputs import label


class LevelScales(NamedTuple):
    """The function's expected level and size for each level of the column at `position` in the encoded matrix."""

    position: int
    centres: Floats
    spreads: Floats


def _is_single(value: object) -> bool:
    return value is None or isinstance(value, float) or (isinstance(value, dist.Distribution) and not value.shape())


def checked_for_levels(value: Any, where: str) -> Any:
    """Return a checked parameter that is one value or prior for all levels, or a dict, whose keys become text.

    A program may also sample a vector, whose entries the fit then labels with the levels.
    """
    if isinstance(value, dict) and all(map(_is_single, value.values())):
        return {label(level): item for level, item in value.items()}
    if not (_is_single(value) or isinstance(value, Computed)):
        raise InputError(
            f"{where} must be a single value or prior, or a dict from levels to those. A list would not say which "
            "level each entry is for."
        )
    return value


def add_for_levels(
    registry: Registry, name: str, given: object, levels: Sequence[str], medians: Floats, spread: float = 1.0
) -> Any:
    """Register a standard deviation for each level, whose default prior is `about(medians, spread)`.

    Once its slots are bound, `jnp.asarray` makes a vector of the result.
    """
    if isinstance(given, dict):
        for level in given:
            if level not in levels:
                raise unknown(f"level (in {name})", level, levels)
        return tuple(
            # A name in a netCDF file cannot hold a slash.
            registry.add(f"{name}.{level.replace('/', '_')}", given.get(level), "amplitude", about(median, spread))
            for level, median in zip(levels, medians, strict=True)
        )
    if isinstance(given, Computed):
        if not given.shape():
            return (registry.add(name, given, "amplitude", about(medians.mean(), spread)),) * len(levels)
        if given.shape() != (len(levels),):
            raise InputError(f"{name} has shape {given.shape()}, and these rows have {len(levels)} levels.")
    elif isinstance(given, dist.Distribution):
        with jax.enable_x64(True):
            given = given.expand((len(levels),))
    elif given is not None:
        given = np.full(len(levels), given)
    return registry.add(name, given, "amplitude", about(medians, spread), levels)
