"""Find the periods of a series.

A period is accepted where its harmonics lower the BIC of a regression that already has a cubic trend and the last few
values. Without those lags, any series that wanders would seem to have a long period. But the lags can themselves
predict a season of only a few steps, such as that of quarterly data, so a short calendar season has a test of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from gpzoo._core.parameters import Floats

_LAGS = 3
_MOST_LAGS = 10
_HARMONICS = 6
_MARGIN = 6.0  # "strong" evidence, in the words of Kass and Raftery (1995)
_MOST_POINTS = 20_000


class Period(NamedTuple):
    """A cycle: its length in units of time, whether the calendar fixes that, and how many sine waves describe it."""

    length: float
    is_calendar: bool
    harmonics: int
    keeps_phase: bool = True


class Series:
    """The mean of y at each distinct time."""

    def __init__(self, time: Floats, y: Floats) -> None:
        distinct, which = np.unique(time, return_inverse=True)
        means = np.bincount(which, y) / np.bincount(which)
        self.span = float(np.ptp(distinct))
        self.step = float(np.median(np.diff(distinct)))
        self.time, self.y = (distinct - distinct[-1])[-_MOST_POINTS:], means[-_MOST_POINTS:] - means.mean()
        # The lags alone predict a wave that has no noise at all, which would leave its period nothing to explain.
        self.y = self.y + 1e-3 * (self.y.std() or 1.0) * np.random.default_rng(0).normal(size=len(self.y))
        self.trend = np.polynomial.legendre.legvander(1 - 2 * self.time / self.time[0], 3 if len(self.y) > 30 else 1)

    def waves(self, periods: Sequence[Period]) -> Floats:
        """A cosine and a sine for each harmonic of each period, as columns."""
        angles = [2 * np.pi * k * self.time / p.length for p in periods for k in range(1, p.harmonics + 1)]
        columns = [wave(angle) for angle in angles for wave in (np.cos, np.sin)]
        return np.column_stack(columns) if columns else np.zeros((len(self.y), 0))

    def residual(self, periods: Sequence[Period], lags: int = 0) -> Floats:
        """What is left after a regression on the trend, these periods and the last `lags` values."""
        n = len(self.y)
        past = [self.y[lags - lag : n - lag, None] / self.y.std() for lag in range(1, lags + 1)]
        design = np.hstack([self.trend[lags:], self.waves(periods)[lags:], *past])
        return np.asarray(self.y[lags:] - design @ np.linalg.lstsq(design, self.y[lags:], rcond=1e-8)[0])

    def bic(self, periods: Sequence[Period], lags: int = _LAGS) -> float:
        """The Bayesian information criterion of that regression, corrected for small samples. Lower is better."""
        n = len(self.y) - lags
        size = 2 * sum(period.harmonics for period in periods)
        spare = n - size - self.trend.shape[1] - lags
        if spare < 3:
            return np.inf
        # A period that was searched for pays for the search, over about n frequencies.
        searches = sum(not period.is_calendar for period in periods)
        variance = (self.residual(periods, lags) ** 2).sum() / spare
        return float(n * np.log(variance) + size * (np.log(n) - 1 + size / spare) + searches * 2 * np.log(n))


def find_periods(series: Series, calendar: Sequence[float]) -> list[Period]:
    """The periods that the series shows, longest first: some of the `calendar`, or one of any length, or none."""
    if len(series.y) < 12:
        return []
    span = -series.time[0]
    seasons = [length for length in calendar if 2.5 * series.step < length < (span + series.step) / 1.9]
    short = [Period(length, True, most_harmonics(series, length)) for length in seasons]
    found = [period for period in short if period.length < (_MOST_LAGS + 1) * series.step and _is_plain(series, period)]
    candidates = [(length, True) for length in seasons if length not in [period.length for period in found]]
    # A peak may be a harmonic, so its multiples are tried too.
    multiples = sorted({peak * multiple for peak in _peaks(series) for multiple in (1, 2, 3)})
    free = [_refined(series, length) for length in multiples if length < span / 2.8]
    free = [length for length in free if all(abs(span / length - span / known) > 0.5 for known in seasons)]
    # A season that changes leaves traces at its harmonics and small multiples, which are not cycles of their own.
    free = [length for length in free if all(length > 3.5 * period.length for period in found)]
    # Any smooth series has a few swings of about one length.
    candidates += [(length, False) for length in free if length < span / 8 or _leftover(series, length) < 0.3]
    while candidates:
        options = [
            Period(length, is_calendar, count)
            for length, is_calendar in candidates
            for count in range(1, most_harmonics(series, length) + 1)
        ]
        score, best = min((series.bic([*found, option]), option) for option in options)
        if not score < series.bic(found) - _MARGIN:
            break
        if not (best.is_calendar or _repeats(series, best, found)):
            candidates.remove((best.length, False))
            continue
        # Three lags do not whiten a series that is smooth and noisy, so a weak period must also beat a longer memory.
        lags = int(np.clip(len(series.y) // 20, _LAGS, _MOST_LAGS))
        if _leftover(series, best.length) > 0.1 and series.bic([*found, best], lags) > series.bic(found, lags):
            break
        found.append(best)
        # What one period leaves behind is mostly its own side bands, so only the calendar may add another.
        candidates = [(length, True) for length, exact in candidates if exact and abs(length / best.length - 1) > 0.2]
    return sorted(found, reverse=True) or [_as_season(series, cycle, seasons) for cycle in _loose_cycle(series)]


def _is_plain(series: Series, period: Period) -> bool:
    """Whether a period explains much of the change from each value to the next, which no trend or wandering does."""
    change = np.diff(series.y)
    design = np.column_stack([np.ones(len(change)), np.diff(series.waves([period]), axis=0)])
    coefficients, _, rank, _ = np.linalg.lstsq(design, change, rcond=1e-3)
    gain = (len(change) - rank) * np.log(change.var() / (change - design @ coefficients).var())
    # Differencing white noise doubles its power at the shortest periods, so the bar is twice the usual one.
    return bool(gain > 2 * ((rank - 1) * np.log(len(change)) / 2 + _MARGIN))


def _repeats(series: Series, period: Period, found: Sequence[Period]) -> bool:
    """Whether the wave that any two thirds of the rows show is in the other third, at half to twice the size.

    At uneven times most rows may lie within one period, and its harmonics can then follow any curve at all. At even
    times the lags guard against that, and a cycle is free to change its shape or its phase.
    """
    if np.isclose(np.diff(series.time), series.step, rtol=0.02).mean() > 0.6:
        return True
    third = np.arange(len(series.y)) * 3 // len(series.y)
    trends = [(third == part)[:, None] * series.trend[:, :2] for part in range(3)]
    known, both = np.hstack([series.trend, series.waves(found), *trends]), np.c_[series.y, series.waves([period])]
    both = both - known @ np.linalg.lstsq(known, both, rcond=1e-8)[0]
    y, waves = both[:, 0], both[:, 1:]
    for held in (third == part for part in range(3)):
        expected = waves[held] @ np.linalg.lstsq(waves[~held], y[~held], rcond=1e-3)[0]
        if not 0.5 * expected @ expected < expected @ y[held] < 2 * expected @ expected:
            return False
    # Where the rows come in a few clusters that are shorter than the period, the lines have absorbed the wave.
    return bool(waves[:, :2].var() > 0.05)


def _as_season(series: Series, cycle: Period, seasons: Sequence[float]) -> Period:
    """A loose cycle that is about as long as a season of the calendar is that season, with a shape that changes."""
    length = next((length for length in seasons if abs(cycle.length / length - 1) < 0.05), None)
    return cycle if length is None else Period(length, True, most_harmonics(series, length), keeps_phase=False)


def _leftover(series: Series, length: float) -> float:
    """The share of the variance about the trend that this period does not explain."""
    period = Period(length, False, most_harmonics(series, length))
    return float(series.residual([period]).var() / series.residual([]).var())


def _loose_cycle(series: Series) -> list[Period]:
    """A cycle that loses its phase, as the sunspots' does: the autocorrelation falls well below zero and recovers."""
    cells, step = _cells(series)
    values = np.bincount(cells, series.residual([]))
    power = np.abs(np.fft.rfft(values, 2 * len(values))) ** 2
    correlation = np.fft.irfft(power)[: len(values) // 8 + 2] / (values @ values)
    for lag in _summits(correlation)[:1]:
        if lag > 2 and correlation[:lag].min() < -0.3 and correlation[lag] > max(0.45, 3.5 / np.sqrt(len(series.y))):
            before, peak, after = correlation[lag - 1 : lag + 2]
            vertex = lag + (after - before) / (2 * (2 * peak - before - after))
            return [Period(float(vertex * step), False, 1, keeps_phase=False)]
    return []


def _summits(heights: NDArray[np.float64]) -> NDArray[np.intp]:
    """The places of the local maxima. Importing scipy.signal for this would add a tenth to a first forecast."""
    return 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))


def _cells(series: Series) -> tuple[NDArray[np.intp], float]:
    """The nearest cell of a regular grid to each time, and the grid's step."""
    step = max(series.step, -series.time[0] / (10 * len(series.y)))
    return np.round((series.time - series.time[0]) / step).astype(np.intp), step


def most_harmonics(series: Series, length: float) -> int:
    return int(np.clip(length / (2 * series.step) + 0.05, 1, _HARMONICS))


def _peaks(series: Series) -> list[float]:
    """The periods at the highest peaks of the periodograms of the series, and of what its lags leave."""
    span = -series.time[0]
    cells, step = _cells(series)
    size = 8 * 2 ** int(cells[-1]).bit_length()
    frequency = np.fft.rfftfreq(size, step)
    periods: list[float] = []
    for lags in (0, _LAGS):
        power = np.abs(np.fft.rfft(np.bincount(cells[lags:], series.residual([], lags)), size))
        peaks = _summits(power)
        peaks = peaks[(frequency[peaks] > 2.8 / span) & (frequency[peaks] < 1 / (2.2 * step))]
        periods += [float(1 / frequency[peak]) for peak in peaks[np.argsort(-power[peaks])[:2]]]
    return periods


def _refined(series: Series, length: float) -> float:
    """The period near `length` that leaves the least variance."""
    count = min(3, most_harmonics(series, length))
    width = 0.25 / -series.time[0]
    best = optimize.minimize_scalar(
        lambda shift: series.residual([Period(1 / (1 / length + shift * width), False, count)]).var(),
        bounds=(-1, 1),
        options={"xatol": 0.01},
    )
    return float(1 / (1 / length + best.x * width))
