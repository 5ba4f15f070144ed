"""A time column as the kernels will see it, with the seasons that it could have and the sizes of its changes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.parameters import Floats
from gpzoo._core.wording import fold_name
from gpzoo._data.frames import holds_dates, holds_numbers
from gpzoo._data.time import SECONDS, TimeReading
from gpzoo._defaults.periods import Period, Series, find_periods, most_harmonics

CLEAR_ODDS = 3.0
"""A scale whose rough log evidence is this far behind the other's is not fitted. It would weigh about 5%."""
_CALENDAR = {"year": "yearly", "week": "weekly", "day": "daily"}
_LEAST_CYCLES = 1.49
"""With under one and a half cycles, a season cannot be told from the trend."""
_LONG = 200
"""From this many times on, a cycle of unknown length is sought even where the calendar offers a season."""


class Season(NamedTuple):
    """A cycle of known length, in units of time. `word` is the calendar's name for it, if it has one."""

    length: float
    word: str = ""


@dataclass(frozen=True)
class Timeline:
    """The time of a series.

    Attributes:
        name: The column.
        unit: The unit that dates and durations are read in.
        time: Each row's time, as a number.
        series: y along that time.
        offered: The seasons that the calendar or the user offers, longest first.
        seasons: Those of them that the series is long enough to show. The fit weighs each.
        cycles: The cycle of another length that y shows, if there is one.
    """

    name: str
    unit: str | None
    time: Floats
    series: Series
    offered: list[Season]
    seasons: list[Season]
    cycles: list[Period]

    @property
    def has_each_time_once(self) -> bool:
        """Whether the rows are one series, and not several, or repeated measurements."""
        return len(self.series.y) == len(self.time)

    @cached_property
    def step(self) -> float:
        """The length of a step. If the longest season is nearly a whole number of steps, it is made exactly so."""
        step = _exact_step(self.time, self.series.step)
        for season in self.offered[:1]:
            if abs((count := season.length / step) - round(count)) < 0.03 < count:
                return season.length / max(round(count), 1)
        return step

    def in_steps(self, time: Floats) -> Floats:
        """Return times in steps. Series on one calendar give a time the same number, and so the same phase."""
        cells = (time - time[0]) / self.step
        is_even = np.abs(cells - cells.round()).max() < 0.15
        return np.asarray(np.floor(time[0] / self.step + 0.2) + cells.round() if is_even else time / self.step)

    def waves(self, most: int = 6) -> list[Period]:
        """The seasons and cycles as regressors, each with no more harmonics than `most`."""
        counts = [min(most, most_harmonics(self.series, season.length)) for season in self.seasons]
        return [Period(season.length, True, n) for season, n in zip(self.seasons, counts, strict=True)] + self.cycles

    def spread_and_change(self, y: Floats) -> tuple[float, float]:
        """The standard deviation of y, and that of its change over one step once the seasons are taken out."""
        series = Series(self.time, y)
        change = np.diff(series.y)
        design = np.column_stack([np.ones(len(change)), np.diff(series.waves(self.waves()), axis=0)])
        design = design[:, : max(1, 2 * len(change) // 3)]
        coefficients, _, rank, _ = np.linalg.lstsq(design, change, rcond=1e-3)
        variance = ((change - design @ coefficients) ** 2).sum() / max(len(change) - int(rank), 1)
        return float(series.y.std()), float(np.sqrt(variance))

    def log_odds_of_log(self, y: Floats) -> float:
        """Roughly the log of the evidence for a model of log y over that for a model of y, which must be positive.

        Each is reckoned from the BIC of a regression on a trend, the seasons and the last value. On monthly series
        that comes within about 2 of the models' own evidence.
        """
        options = [[], self.waves(2), self.waves()]
        plain, logged = (min(Series(self.time, v).bic(waves, lags=1) for waves in options) for v in (y, np.log(y)))
        odds = (plain - logged) / 2 - (len(self.series.y) - 1) * np.log(y).mean() if np.isfinite(plain) else 0.0
        return float(odds)


def read_timeline(x: pd.DataFrame, name: str, y: Floats, period: Sequence[float] | None = None) -> Timeline:
    """Read the column `name`. `period` holds the seasons' lengths in steps, in place of those of the calendar."""
    return timeline_of(name, *clock_numbers(x[name]), y, period)


def clock_numbers(column: pd.Series) -> tuple[Floats, str | None]:
    """Return times as numbers, and their unit if they have one."""
    if holds_numbers(column):
        return column.to_numpy(float), None
    unit = _unit(column)
    if not holds_dates(column):
        return column.dt.total_seconds().to_numpy() / SECONDS[unit], unit
    # Daily and weekly seasons follow the local clock, so that is where they are sought.
    clock = column.dt.tz_localize(None)
    return TimeReading.of(clock).numbers(clock, unit), unit


def timeline_of(name: str, time: Floats, unit: str | None, y: Floats, period: Sequence[float] | None) -> Timeline:
    """Find the seasons and cycles of y along times that are numbers."""
    series = Series(time, y)
    if period is not None:
        offered = [Season(steps * _exact_step(time, series.step)) for steps in sorted(set(period), reverse=True)]
    elif unit is not None:
        offered = [Season(SECONDS[length] / SECONDS[unit], word) for length, word in _CALENDAR.items()]
    else:
        in_years = re.search(r"\b(year|yr|date|time|t)\b", fold_name(name)) and time.min() > 1000 and time.max() < 3000
        offered = [Season(1.0, "yearly")] if in_years else []
    longest = (series.span + series.step) / _LEAST_CYCLES
    offered = [season for season in offered if season.length > 1.9 * series.step]
    seasons = [season for season in offered if season.length <= longest]
    cycles = []
    if period is None and (not seasons or len(series.y) >= _LONG):
        found = find_periods(series, [season.length for season in seasons])
        cycles = [cycle for cycle in found if not cycle.is_calendar and not _is_harmonic(cycle, seasons)]
    return Timeline(name, unit, time, series, offered, seasons, cycles)


def _exact_step(time: Floats, step: float) -> float:
    """Rounded decimal years step by 0.083 or 0.084, and the whole span gives the step more exactly than one gap."""
    cells = np.diff(np.unique(time)) / step
    return float(np.ptp(time) / cells.round().sum()) if np.abs(cells - cells.round()).max() < 0.15 else step


def _is_harmonic(cycle: Period, seasons: Sequence[Season]) -> bool:
    ratios = [season.length / cycle.length for season in seasons]
    return any(0.5 < ratio < 12 and abs(ratio - round(ratio)) < 0.05 for ratio in ratios)


def _unit(column: pd.Series) -> str:
    """A unit in which the lengthscales are easy to read. Monthly dates are a regular grid only in years."""
    steps = column.drop_duplicates().sort_values().diff().dt.total_seconds()
    if steps.median() >= 28 * SECONDS["day"]:
        return "year"
    return next((unit for unit in ("day", "hour", "minute") if steps.sum() >= 3 * SECONDS[unit]), "second")
