"""Dates as numbers. A fit decides once, from its training rows, how each date column is read."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo._core.errors import InputError

Times = TypeVar("Times", pd.Series, pd.DatetimeIndex)
_YEAR = 365.2425 * 86400
SECONDS = {"year": _YEAR, "month": _YEAR / 12, "week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True)
class TimeReading:
    """How a column of dates becomes numbers.

    Attributes:
        local: Whether every kernel reads the local clock, as suits calendar days. Otherwise they read elapsed time.
        day: The day that monthly dates share (31 for the month's end), or None if they are not monthly.
        offset: The zone's offset from UTC at the earliest training row, in seconds, if daily and weekly cycles are to
            follow the local clock while the other kernels read elapsed time. Otherwise None.
    """

    local: bool
    day: int | None
    offset: float | None

    @classmethod
    def of(cls, dates: pd.Series) -> "TimeReading":
        """Return the reading that suits these training dates."""
        zone = dates.dt.tz
        local = _all_midnight(dates.dt.tz_localize(None))
        clock = dates.dt.tz_localize(None) if local or zone is None else dates.dt.tz_convert(None)
        day = int(clock.dt.day.max()) if _all_midnight(clock) and clock.nunique() > 1 else None
        if day and (clock.dt.day != np.minimum(day, clock.dt.days_in_month)).any():
            day = None
        clocks_change = zone is not None and zone.utcoffset(None) is None
        return cls(local, day, dates.min().utcoffset().total_seconds() if clocks_change and not local else None)

    def offsets(self, dates: pd.Series, unit: str) -> NDArray[np.float64]:
        """Return how far the clocks have been put forward since the earliest training row, in this unit."""
        return np.asarray((utc_offsets(dates) - (self.offset or 0.0)) / SECONDS[unit])

    def numbers(self, dates: pd.Series, unit: str) -> NDArray[np.float64]:
        """Return decimal years or months, or other units since 1970. Monthly dates fall on year + (month − ½)/12."""
        if dates.dt.tz is not None:
            dates = dates.dt.tz_localize(None) if self.local else dates.dt.tz_convert(None)
        if self.day is not None and unit in ("year", "month"):
            length = dates.dt.days_in_month
            time_of_day = (dates - dates.dt.normalize()).dt.total_seconds() / 86400
            elapsed = dates.dt.day - np.minimum(self.day, length) + time_of_day
            months = 12.0 * dates.dt.year + dates.dt.month - 0.5 + elapsed / length
            return np.asarray(months / (12 if unit == "year" else 1), float)
        seconds = np.asarray((dates - pd.Timestamp(0).as_unit("s")).dt.total_seconds(), float)
        return np.asarray(seconds / SECONDS[unit] + {"year": 1970, "month": 1970 * 12}.get(unit, 0))


def _all_midnight(clock: pd.Series) -> bool:
    return bool((clock == clock.dt.normalize()).all())


def utc_offsets(dates: pd.Series) -> NDArray[np.float64]:
    """Return how many seconds the local clock is ahead of UTC, for each of these dates with a zone."""
    return np.asarray((dates.dt.tz_localize(None) - dates.dt.tz_convert(None)).dt.total_seconds(), float)


def localised(clock: Times, zone: str | tzinfo | None) -> Times:
    """Give a zone to times that have none. One that the clocks repeat is the first, and one that they skip moves on."""
    times = clock.dt if isinstance(clock, pd.Series) else clock
    placed: Times = times.tz_localize(zone, ambiguous=np.ones(len(clock), bool), nonexistent="shift_forward")
    return placed


def count_doubtful(clock: pd.Series, zone: str | tzinfo) -> int:
    """Return how many of these times the zone's clocks repeat or skip."""
    return int(clock.count() - clock.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").count())


def in_zone(dates: pd.Series, zone: tzinfo | None, name: str, doubts: list[str]) -> pd.Series:
    """Return new dates in the zone of the training column `name`.

    If only one of the two has a zone, the new dates keep the time that their clock shows, and `doubts` is told.
    """
    if (dates.dt.tz is None) == (zone is None):
        return dates if zone is None else dates.dt.tz_convert(zone)
    if zone is None:
        message = f'Column "{name}" had no time zone in training, so its times are read as the clock shows them.'
        converted = dates.dt.tz_localize(None)
    else:
        message = f'Column "{name}" has no time zone, so it is read in that of the training data, {zone}.'
        converted = localised(dates, zone)
        if count_doubtful(dates, zone):
            message += " A time that the clocks repeat is taken as the first, and one that they skip is moved forward."
    if dates.notna().any():
        doubts.append(message)
    return converted


def parse_dates(text: pd.Series, zone: tzinfo | None, name: str, doubts: list[str]) -> pd.Series:
    """Read ISO 8601 text into the zone of the training column `name`. Each row may have its own offset."""
    text = text.reset_index(drop=True)
    offsets = text.str.strip().str.extract(r"[T ]\d.*?(Z|[+-][\d:]+)$")[0].fillna("")
    try:
        groups = [pd.to_datetime(rows, format="ISO8601") for _, rows in text.groupby(offsets)]
    except ValueError:
        raise InputError(f'Column "{name}" must hold dates. Write them as 2021-03-04.') from None
    return pd.concat([in_zone(dates, zone, name, doubts) for dates in groups]).sort_index()
