"""The random numbers of simulated paths, which move together between series as their past errors did.

Each past time has a standard normal for each path, the same in every series. A series weighs those by its own errors at
those times. Two series' sums then have the correlation of their errors, with no matrix of correlations to estimate or
to hold: this is a multiplier bootstrap.
"""

import functools
import zlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from gpzoo._core.parameters import Floats

_LATEST = 120
"""The number of past errors that count."""


def fingerprint(y: Floats) -> int:
    """Return a number that depends on a series' values alone."""
    return zlib.crc32(np.ascontiguousarray(y, float).tobytes())


def future_errors(times: pd.Series, errors: Floats, steps: int, paths: int, seed: int) -> Floats:
    """Return standard normals, shaped (step, path), given a series' past errors. Paths come in mirrored pairs."""
    half = -(-paths // 2)
    moments = times.to_numpy(float).round(9) if times.dtype.kind in "iuf" else times.dt.as_unit("us").array.asi8
    keys, errors = moments.view(np.uint64)[-_LATEST:], np.nan_to_num(errors[-_LATEST:])
    weighed = errors @ np.array([_of_time(int(key), half, seed) for key in keys]).reshape(-1, half)
    if not weighed.any():
        weighed = np.random.default_rng([seed, fingerprint(errors)]).standard_normal(half)
    # Evenly spaced quantiles in the same order have less Monte Carlo error.
    normals = np.empty(half)
    normals[weighed.argsort()] = special.ndtri((np.arange(half) + 0.5) / half)
    shuffled = normals[_orders(steps, half, seed)]
    return np.stack([shuffled, -shuffled], axis=2).reshape(steps, -1)[:, :paths]


@functools.lru_cache(4 * _LATEST)
def _of_time(key: int, count: int, seed: int) -> NDArray[np.float32]:
    return np.random.default_rng([seed, key]).standard_normal(count, np.float32)


@functools.lru_cache(1)
def _orders(steps: int, count: int, seed: int) -> NDArray[np.int32]:
    """A shuffle for each step, which makes the steps independent."""
    return np.random.default_rng(seed).permuted(np.tile(np.arange(count, dtype=np.int32), (steps, 1)), axis=1)


def driven_by(paths: Floats, errors: Floats) -> Floats:
    """Rearrange joint draws to follow these errors, and keep their rank correlations (Iman and Conover 1982)."""
    scores = special.ndtri((paths.argsort(1).argsort(1) + 0.5) / paths.shape[1])
    template = np.linalg.cholesky(scores @ scores.T / paths.shape[1] + 1e-9 * np.eye(len(paths))) @ errors
    return np.take_along_axis(np.sort(paths, axis=1), template.argsort(1).argsort(1), axis=1)
