"""Quantiles of mixtures, at many points at once. The search at one point never depends on the others."""

from collections.abc import Callable

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri

from gpzoo._core.parameters import Floats
from gpzoo._core.types import Indices

Cdf = Callable[[Floats, Indices], Floats]
"""A distribution function, called with values of y and the positions of the points that they belong to."""


def invert(cdf: Cdf, q: float, low: Floats, high: Floats, *, whole: bool = False) -> Floats:
    """Return the least y from `low` to `high` at which the cdf reaches q. With `whole`, y is a whole number."""
    if whole:
        low, high = np.ceil(low) - 1, np.floor(high)
        while True:
            open_ = np.flatnonzero(high - low > np.maximum(1, 1e-12 * high))
            if not open_.size:
                return np.asarray(high)
            middle = np.floor((low[open_] + high[open_]) / 2)
            reached = cdf(middle, open_) >= q
            high[open_[reached]], low[open_[~reached]] = middle[reached], middle[~reached]
    width = high - low
    points = np.flatnonzero(width > 0)
    share = np.zeros(len(low))
    if points.size:

        def gap(share: Floats, points: Indices) -> Floats:
            return cdf(low[points] + share * width[points], points) - q

        bracket = (np.full(points.size, -1e-6), np.full(points.size, 1 + 1e-6))
        found = find_root(gap, bracket, args=(points,), tolerances={"xatol": 1e-15, "xrtol": 1e-12})
        # Where rounding spoils the bracket, it is itself only as wide as rounding.
        share[points] = np.nan_to_num(found.x, nan=0.5).clip(0, 1)
    return np.asarray(low + share * width)


def bracket(cdf: Cdf, q: float, centre: Floats, width: Floats) -> list[Floats]:
    """Return values below and above the quantile, found by stepping ever further out from `centre`."""
    ends = []
    for side in (-1, 1):
        reach, open_ = width.copy(), np.arange(len(centre))
        for _ in range(200):
            open_ = open_[side * (cdf(centre[open_] + side * reach[open_], open_) - q) <= 0]
            if not open_.size:
                break
            reach[open_] *= 4
        ends.append(centre + side * reach)
    return ends


def normal_mixture_quantile(mean: Floats, sd: Floats, q: float) -> Floats:
    """Return the quantile of an equal mixture of normals, whose means and sds have the shape (draws, points).

    Newton's method runs on the normal score of the cdf, which is nearly linear in y, and so needs about four steps.
    Where a step would leave the bracket, or is not half the one before, the bracket is halved instead.
    """
    if q > 0.5:  # Small probabilities keep their digits in the lower tail.
        return -normal_mixture_quantile(-mean, sd, 1 - q)
    each = mean + ndtri(q) * sd
    low, high, y = each.min(0), each.max(0), each.mean(0)
    moved, tolerance = 2 * (high - low), 1e-12 * np.minimum(high - low, np.median(sd, axis=0))
    while True:
        at = np.flatnonzero(moved > tolerance + 4 * np.spacing(abs(y)))
        if not at.size:
            return np.asarray(y)
        with np.errstate(all="ignore"):
            z = (y[at] - mean[:, at]) / sd[:, at]
            score = ndtri(ndtr(z).mean(0))
            step = (ndtri(q) - score) * np.exp(-(score**2) / 2) / (np.exp(-(z**2) / 2) / sd[:, at]).mean(0)
        short = score < ndtri(q)
        low[at], high[at] = np.where(short, y[at], low[at]), np.where(short, high[at], y[at])
        useful = (abs(step) <= moved[at] / 2) & (low[at] <= y[at] + step) & (y[at] + step <= high[at])
        step = np.where(useful, step, (low[at] + high[at]) / 2 - y[at])
        y[at] += step
        moved[at] = abs(step)
