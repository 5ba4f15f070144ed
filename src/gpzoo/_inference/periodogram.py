"""The periods at which a series' periodogram stands out, at even or uneven inputs."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d

from gpzoo._core.parameters import Floats

_CELLS_A_CYCLE = 5
_PADDING = 12
"""The frequencies that are tried across the width of one peak."""
_MOST_CELLS = 2**20
_HARMONICS = 4


class Periodogram(NamedTuple):
    """A series' power at evenly spaced frequencies: `power[k]` is that at the period `longest / k`."""

    power: Floats
    longest: float

    def peaks(self, low: float, high: float, count: int) -> list[float]:
        """Return the periods of the `count` highest peaks between two periods, the highest first."""
        peaks = np.flatnonzero(self.power == maximum_filter1d(self.power, _PADDING // 2 + 1))
        peaks = peaks[(peaks > self.longest / high) & (peaks < self.longest / low)]
        return [float(self.longest / peak) for peak in peaks[np.argsort(-self.power[peaks])[:count]]]

    def over_background(self) -> "Periodogram":
        """Divide the power by its median in the same octave, so that a trend does not make every long period a peak."""
        edges = np.append(0, 2 ** np.arange(np.log2(8 * _PADDING), np.log2(len(self.power)) - 0.5)).astype(int)
        octaves = np.split(self.power, edges[1:])
        middles = [start + len(octave) / 2 for start, octave in zip(edges, octaves, strict=True)]
        levels = np.log([np.median(octave) + 1e-12 * self.power.max() + 1e-300 for octave in octaves])
        return self._replace(power=self.power / np.exp(np.interp(np.arange(len(self.power)), middles, levels)))

    def with_harmonics(self) -> "Periodogram":
        """Add to the power at each period that of its first few harmonics."""
        total = np.zeros(len(self.power))
        for order in range(1, _HARMONICS + 1):
            total[: len(self.power[::order])] += self.power[::order]
        return self._replace(power=total)


def periodogram(x: Floats, values: Floats, step: float) -> Periodogram:
    """Return the periodogram of values at the inputs x, each of which is moved to a grid of this step.

    `values` has a row for each x. If it has several columns, their powers are added.
    """
    cells = np.rint((x - x.min()) / step).astype(int)
    size = _PADDING * scipy.fft.next_fast_len(int(cells.max()))
    binned = [np.bincount(cells, column - column.mean()) for column in values.reshape(len(x), -1).T]
    return Periodogram((np.abs(scipy.fft.rfft(binned, size)) ** 2).sum(0), size * step)


def likely_periods(x: Floats, values: Floats, ranges: list[tuple[float, float]], count: int) -> list[float]:
    """Return the `count` highest peaks within each range of periods, and as many with their harmonics counted in."""
    span = float(np.ptp(x))
    # A prior may reach much further than any rows could resolve.
    cells = min(_CELLS_A_CYCLE * span / min(low for low, _ in ranges), max(2**14, 20 * len(x)), _MOST_CELLS)
    plain = periodogram(x, values, span / scipy.fft.next_fast_len(int(cells) + 64)).over_background()
    spectra = plain, plain.with_harmonics()
    return [period for spectrum in spectra for low, high in ranges for period in spectrum.peaks(low, high, count)]
