"""Which rows count as near. The kernel decides, so columns in different units are weighed as the model weighs them."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._data.globe import EARTH_RADIUS, in_space
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Kernel

_STEPS = 2.0 ** np.arange(-20, -0.9, 0.5)
"""The steps at which the kernel is tried along a column, as shares of the column's range."""
_PROBES = 16
_SAME_SHAPE = 1.4
"""Neighbourhoods whose proportions differ by less than this factor are about equally good."""


@dataclass(frozen=True)
class Metric:
    """A map from rows to points whose straight distances say how near the rows are."""

    axes: tuple[tuple[int, ...], ...]
    """Each is the position of a numeric column, or those of a longitude and a latitude."""
    levels: tuple[int, ...]
    """The positions of the columns that hold codes."""
    weights: Floats
    """For each axis, what its coordinates are multiplied by."""

    @classmethod
    def of(cls, kernel: Kernel, x: Floats, m: int, weights: Floats | None = None) -> "Metric":
        """The metric of a kernel whose parameters are numbers, unless the weights are known already."""
        parts = [part for part in kernel._walk() if part._reads]
        globes = {getattr(part, "_globe", None) or () for part in parts} - {()}
        read = {(position, part._is_coded(position)) for part in parts for position in part._positions}
        lone = {(position,) for position, coded in read if not coded and all(position not in g for g in globes)}
        axes = tuple(sorted(globes | lone))
        if not axes:
            raise InputError(
                "Vecchia needs a kernel on some numeric column, to find neighbours by. Use an exact solver."
            )
        levels = tuple(sorted(position for position, coded in read if coded))
        return cls(axes, levels, _weights(kernel, x, axes, m) if weights is None else weights)

    def points(self, x: Floats) -> Floats:
        columns = (in_space(x[:, axis], np) if len(axis) > 1 else x[:, axis] for axis in self.axes)
        return np.hstack([weight * column for weight, column in zip(self.weights, columns, strict=True)])

    def resembles(self, other: "Metric") -> bool:
        ratios = self.weights / other.weights
        return bool(ratios.max() <= _SAME_SHAPE * ratios.min())


def bulk(x: Floats) -> Floats:
    """The low and the high end of each column, without its outermost hundredths unless nothing else varies."""
    ends = np.quantile(x, [0.01, 0.99], axis=0, method="nearest")
    return np.where(ends[1] > ends[0], ends, [x.min(0), x.max(0)])


def variogram(kernel: Kernel, here: Array, there: Array) -> Array:
    """Half the variance of the function's change from each row of `here` to the same row of `there`."""
    between = jax.vmap(lambda a, b: kernel._gram(a[None], b[None])[0, 0])(here, there)
    return (kernel._diagonal(here) + kernel._diagonal(there)) / 2 - between


def _weights(kernel: Kernel, x: Floats, axes: tuple[tuple[int, ...], ...], m: int) -> Floats:
    """The reciprocal of a step along each axis, such that the function changes equally much over each step.

    Under a sum of kernels that depends on how much, so the steps are those that enclose about m rows.
    """
    if len(axes) == 1:
        return np.ones(1)
    low, high = bulk(x)
    probes = x[np.lexsort(x.T)[np.linspace(0, len(x) - 1, _PROBES).astype(int)]]
    here = np.broadcast_to(probes, (len(axes), len(_STEPS), *probes.shape))
    there, spans = here.copy(), np.ones(len(axes))
    for index, axis in enumerate(axes):
        column = axis[-1]  # On the sphere every direction is alike, and a degree of latitude has one length.
        if len(axis) > 1:
            spans[index] = np.ptp(bulk(in_space(x[:, axis], np)), axis=0).max() or 1.0
            span, middle = np.degrees(spans[index] / EARTH_RADIUS), 0.0
        else:
            spans[index] = span = high[column] - low[column] or 1.0
            middle = (low[column] + high[column]) / 2
        # Steps go inwards, since a kernel need not be defined beyond the rows.
        there[index, ..., column] += span * _STEPS[:, None] * np.where(probes[:, column] > middle, -1, 1)
    changes = compiled(variogram, kernel)(here.reshape(-1, x.shape[1]), there.reshape(-1, x.shape[1]))
    changes = np.nan_to_num(changes.reshape(here.shape[:3]).mean(2))
    logs = np.log(np.maximum.accumulate(np.maximum(changes, 1e-14 * changes.max() + 1e-300), axis=1))

    # Beyond the steps that were tried, the change is taken to grow in proportion.
    heights = np.linspace(logs.min(), logs.max(), 400)
    shares = np.array([np.interp(heights, row, np.log(_STEPS)) + np.maximum(heights - row[-1], 0) for row in logs])
    dimensions = np.array([len(axis) * np.ptp(x[:, axis], axis=0).any() for axis in axes])
    enclosed = dimensions @ np.minimum(shares + np.log(2), 0)
    chosen = shares[:, min(int(np.searchsorted(enclosed, np.log(min(m / len(x), 0.5)))), len(heights) - 1)]
    return np.asarray(np.exp(-np.minimum(chosen - chosen.min(), 12)) / spans)
