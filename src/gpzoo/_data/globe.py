"""Longitude and latitude: which columns hold them, and where on the Earth they point."""

import re
from types import ModuleType
from typing import TypeVar

import jax
import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import listing
from gpzoo._data.frames import holds_numbers
from gpzoo._data.inputs import refuse_rows

EARTH_RADIUS = 6371.0088
"""The mean radius, in km."""
_LONGITUDE = {"lon", "long", "lng", "longitude"}
_LATITUDE = {"lat", "latitude"}
_Array = TypeVar("_Array", Floats, jax.Array)


def in_space(degrees: _Array, xp: ModuleType) -> _Array:
    """Return rows of longitude and latitude as points in three dimensions, in km. `xp` is NumPy or `jax.numpy`.

    Straight distances between such points are chords, under which every radial kernel that is valid in three
    dimensions stays valid. Distances along the surface do not have that property. A latitude beyond a pole gives NaN.
    """
    longitude, latitude = xp.radians(degrees[:, 0]), xp.radians(degrees[:, 1])
    radius = xp.where(abs(degrees[:, 1]) <= 90, EARTH_RADIUS, np.nan)
    across = radius * xp.cos(latitude)
    points: _Array = xp.stack([across * xp.cos(longitude), across * xp.sin(longitude), radius * xp.sin(latitude)], 1)
    return points


def _is_named(name: object, words: set[str]) -> bool:
    """Return whether a word of the name, as in "pickup_lat" or "decimalLatitude", is one of these."""
    return not words.isdisjoint(re.split(r"[^a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))


def longitude_first(columns: pd.DataFrame, user: str) -> tuple[int, int]:
    """Return the positions of the longitude and the latitude: as they are named, or else in that order."""
    names = list(columns.columns)
    if len(set(names)) != 2 or len(names) != 2 or not all(holds_numbers(columns[name]) for name in names):
        raise InputError(
            f"{user} has sphere=True, which needs two columns of degrees, but it acts on {listing(names)}. "
            'Choose them, as in columns=["lon", "lat"].'
        )
    lean = [_is_named(name, _LATITUDE) - _is_named(name, _LONGITUDE) for name in names]
    order = (1, 0) if lean[0] > lean[1] else (0, 1)
    remedy = "sphere=True takes degrees, with the longitude first unless the columns' names say otherwise."
    for index, role, limit in zip(order, ("longitude", "latitude"), (360, 90), strict=True):
        beyond = columns[names[index]].abs() > limit
        refuse_rows(beyond, f'The {role} in column "{names[index]}" lies beyond ±{limit}', remedy)
    return order


def globe_columns(frame: pd.DataFrame) -> tuple[str, str] | None:
    """Return the longitude and the latitude, if just one column is named as each and their values are degrees."""
    numeric = [name for name in frame.columns if holds_numbers(frame[name])]
    east, north = ([name for name in numeric if _is_named(name, words)] for words in (_LONGITUDE, _LATITUDE))
    if len(east) != 1 or len(north) != 1 or east == north:
        return None
    return (east[0], north[0]) if frame[east[0]].abs().max() <= 360 and frame[north[0]].abs().max() <= 90 else None


def plane_columns(frame: pd.DataFrame) -> tuple[str, str] | None:
    """Return two numeric columns that are named as coordinates on a plane, such as x and y, or easting and northing."""
    names = {re.sub("[^a-z]", "", str(name).lower()): name for name in frame if holds_numbers(frame[name])}
    for first, second in (("easting", "northing"), ("east", "north"), ("x", "y")):
        for form in ("{}", "{}loc", "{}coord", "{}pos", "{}m", "{}km", "utm{}", "coord{}", "pos{}"):
            if form.format(first) in names and form.format(second) in names:
                return names[form.format(first)], names[form.format(second)]
    return None


def degrees_east(longitude: float) -> float:
    """Return the same longitude, above −180 and at most 180."""
    return 180 - (180 - longitude) % 360
