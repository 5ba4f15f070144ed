"""Dates as numbers. A fit decides once, from its training rows, how each date column is read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpzoo._core.parameters import Floats

_YEAR = 365.2425 * 86400
SECONDS = {"year": _YEAR, "month": _YEAR / 12, "week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True)
class TimeReading:
    """How a column of dates becomes numbers.

    Attributes:
        local: Whether dates with a zone are read from the local clock, and not in UTC.
        day: The day that monthly dates share (31 for the month's end), or None if they are not monthly.
    """

    local: bool
    day: int | None

    @classmethod
    def of(cls, dates: pd.Series) -> "TimeReading":
        """The reading that suits these training dates."""
        clock = dates.dt.tz_localize(None)
        if not (clock == clock.dt.normalize()).all():
            return cls(False, None)
        day = int(clock.dt.day.max())
        is_monthly = (clock.dt.day == np.minimum(day, clock.dt.days_in_month)).all() and clock.nunique() > 1
        return cls(True, day if is_monthly else None)

    def numbers(self, dates: pd.Series, unit: str) -> Floats:
        """Decimal years or months, or other units since 1970. Monthly dates fall on year + (month − ½)/12."""
        if dates.dt.tz is not None:
            dates = dates.dt.tz_localize(None) if self.local else dates.dt.tz_convert(None)
        if self.day is not None and unit in ("year", "month"):
            length, time_of_day = dates.dt.days_in_month, (dates - dates.dt.normalize()).dt.total_seconds() / 86400
            elapsed = dates.dt.day - np.minimum(self.day, length) + time_of_day
            months = 12.0 * dates.dt.year + dates.dt.month - 0.5 + elapsed / length
            return np.asarray(months / (12 if unit == "year" else 1), float)
        seconds = np.asarray((dates - pd.Timestamp(0).as_unit("s")).dt.total_seconds(), float)
        return np.asarray(seconds / SECONDS[unit] + {"year": 1970, "month": 1970 * 12}.get(unit, 0))
