"""The periods at which a series' periodogram stands out, at even or uneven inputs."""

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d

from gpzoo._core.parameters import Floats

_CELLS_A_CYCLE = 5
_PADDING = 12
"""The frequencies that are tried across the width of one peak."""
_MOST_CELLS = 2**20
_HARMONICS = 4


def likely_periods(x: Floats, values: Floats, ranges: list[tuple[float, float]], count: int) -> list[float]:
    """The `count` highest peaks within each range of periods, and as many with their harmonics counted in.

    `values` has a row for each x, and a column for each series whose power is to be added.
    """
    span = float(np.ptp(x))
    # Frequencies are in cycles over the span. A prior may reach much further than any rows could resolve.
    cells = min(_CELLS_A_CYCLE * span / min(low for low, _ in ranges), max(2**14, 20 * len(x)), _MOST_CELLS)
    cells = scipy.fft.next_fast_len(int(cells) + 64)
    binned = [np.bincount(np.rint((x - x.min()) / span * cells).astype(int), v - v.mean()) for v in values.T]
    power = _over_background((np.abs(scipy.fft.rfft(binned, _PADDING * cells)) ** 2).sum(0))
    with_harmonics = np.zeros(len(power))
    for order in range(1, _HARMONICS + 1):
        with_harmonics[: len(power[::order])] += power[::order]
    found: list[float] = []
    for heights in (power, with_harmonics):
        peaks = np.flatnonzero(heights == maximum_filter1d(heights, _PADDING // 2 + 1))
        peaks = peaks[peaks > 0]
        periods = span * _PADDING / peaks[np.argsort(-heights[peaks])]
        for low, high in ranges:
            found += periods[(periods > low) & (periods < high)][:count].tolist()
    return found


def _over_background(power: Floats) -> Floats:
    """The power over its median in the same octave, so that a trend does not make every long period a peak."""
    edges = np.append(0, 2 ** np.arange(np.log2(8 * _PADDING), np.log2(len(power)) - 0.5)).astype(int)
    octaves = np.split(power, edges[1:])
    middles = [start + len(octave) / 2 for start, octave in zip(edges, octaves, strict=True)]
    levels = np.log([np.median(octave) + 1e-12 * power.max() + 1e-300 for octave in octaves])
    return np.asarray(power / np.exp(np.interp(np.arange(len(power)), middles, levels)))
