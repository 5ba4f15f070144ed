"""Daily and weekly cycles that follow the local clock.

Where dates have a time zone, kernels see elapsed time. That runs evenly through a change of the clocks, with no hour
repeated or skipped, and so suits trends and short departures. Habits keep to the clock instead, so a periodic kernel
whose period is a day, a week or the like sees elapsed time plus the zone's offset from UTC.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats, Learned, Slot, draw
from gpzoo._data.inputs import Encoder
from gpzoo._data.time import SECONDS
from gpzoo._native.markov import Block
from gpzoo.kernels import Kernel
from gpzoo.kernels._base import _Wrapper

_CYCLE_HOURS = np.array([6, 8, 12, 24, 7 * 24, 14 * 24])
_TOLERANCE = 0.01
"""How near a period must be to one of those. It takes 1/52 year for a week, but not the tide for half a day."""


class OnLocalClock(_Wrapper):
    """A bound kernel that sees some of its columns of time moved by the zone's offset."""

    shifts: tuple[tuple[int, int], ...]
    """The position in x of each such column, and that of its offsets."""

    stationary: ClassVar[bool] = True

    def _local(self, x: Array) -> Array:
        moves = np.zeros((x.shape[1], x.shape[1]))
        for time, offset in self.shifts:
            moves[offset, time] = 1.0
        return x + x @ moves

    def _combine(self, values: list[Array]) -> Array:
        return values[0]

    def _gram(self, x1: Array, x2: Array) -> Array:
        return self.kernel._gram(self._local(x1), self._local(x2))

    def _diagonal(self, x: Array) -> Array:
        return self.kernel._diagonal(self._local(x))

    def _features(self, x: Array) -> Array | None:
        return self.kernel._features(self._local(x))

    def _markov(self, x: Array) -> list[Block] | None:
        return self.kernel._blocks(self._local(x))


def _median(parameter: Learned) -> Floats:
    return np.asarray(np.median(draw(parameter.prior, np.random.default_rng(0), 4095), axis=0))


def follow_local_clocks(kernel: Kernel, encoder: Encoder, learned: Sequence[Learned]) -> Kernel:
    """The bound kernel with its daily and weekly cycles on the local clock. The encoder gains the offsets they need."""
    if not any(map(encoder.has_local_clock, range(len(encoder.features)))):
        return kernel
    if kernel._period is None:
        return kernel._map(lambda part: follow_local_clocks(part, encoder, learned))
    entries = kernel._period if isinstance(kernel._period, tuple) else (kernel._period,)
    periods = np.hstack([_median(learned[entry.index]) if isinstance(entry, Slot) else entry for entry in entries])
    hours = np.broadcast_to(periods, len(kernel._positions)) * SECONDS[encoder.time_unit] / 3600
    shifts = tuple(
        (position, encoder.select_offsets(position))
        for position, length in zip(kernel._positions, hours, strict=True)
        if encoder.has_local_clock(position) and np.isclose(length, _CYCLE_HOURS, rtol=_TOLERANCE).any()
    )
    if not shifts:
        return kernel
    # Offsets that are zero in every training row do not count as a column, so the grid solver still applies.
    varying = tuple(offset for _, offset in shifts if encoder.matrix()[:, offset].any())
    return OnLocalClock(kernel, shifts)._evolve(_positions=varying)
