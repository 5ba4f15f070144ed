"""The calendar that a series keeps, found from its times, and the times that come next on it.

A calendar of dates is a regular grid, less the slots that the data leave empty again and again: nights, weekends,
winters, or all days of the month but two. The grid has a fixed step, or a step of whole months and a rule for the day.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset
from scipy.special import entr

from gpzoo._core.errors import InputError
from gpzoo._core.wording import Option
from gpzoo._data.frames import holds_dates, holds_durations, holds_numbers
from gpzoo._data.time import localised
from gpzoo._tables.periods import DAYS, ISO_WEEKS, MONTHS, Unit

_HOUR, _DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
_LARGEST_GRID = 5_000_000
LAST_YEAR = 9999

_Dates = TypeVar("_Dates", pd.Timestamp, pd.DatetimeIndex)
Time: TypeAlias = pd.Timestamp | pd.Timedelta | float
Frequency: TypeAlias = str | float | pd.Timedelta | pd.offsets.BaseOffset
"""A step that the user gives: a pandas offset for dates or durations, and a number for numbers."""


class Calendar(ABC):
    """The times at which a series is observed."""

    months: int = 0
    """The number of months from one time to the next, or 0 if the calendar does not step by whole months."""

    @abstractmethod
    def after(self, last: Time, steps: int) -> pd.Index:
        """Return the first `steps` times that follow `last`."""


def find_calendar(times: pd.Series) -> tuple[Calendar, bool]:
    """Return the calendar of two or more distinct dates, durations or numbers, and whether they clearly keep to it.

    Where they keep to none, the calendar steps by their median gap.
    """
    ordered = pd.Index(times.unique()).sort_values()
    if not isinstance(ordered, pd.DatetimeIndex):
        return _coded(ordered) or _even_steps(ordered)
    for grid, least_filled in _grids(ordered):
        calendar, filled = _without_empty_slots(grid, ordered)
        if filled >= least_filled:
            return calendar, True
    gap = _gaps(ordered).quantile(0.5, interpolation="lower")
    return _Grid(ordered[-1], step=gap, on_clock=gap >= _DAY), False


def given_calendar(freq: Frequency, times: pd.Series) -> Calendar:
    """Return the calendar that the user asks for."""
    wanted = "a number"
    with suppress(TypeError, ValueError, OverflowError):
        if holds_dates(times):
            wanted = "a pandas offset such as h, D, B, W-MON, MS or QE"
            if to_offset(freq).n > 0:
                return _Offset(to_offset(freq))
        elif holds_durations(times):
            wanted = "a length of time such as 15min"
            if to_offset(freq).nanos > 0:
                return _Steps(pd.Timedelta(to_offset(freq).nanos))
        elif 0 < float(freq) < np.inf:
            return _Steps(float(freq))
    raise InputError(f'{Option("freq", str(freq))} is not a step forward in "{times.name}". Give {wanted}.')


@dataclass(frozen=True)
class _Steps(Calendar):
    """Numbers or durations at a fixed step."""

    step: pd.Timedelta | float

    def after(self, last: Time, steps: int) -> pd.Index:
        return last + self.step * pd.Index(np.arange(1, steps + 1))


def _even_steps(values: pd.Index) -> tuple[Calendar, bool]:
    gaps = _gaps(values)
    step = gaps.quantile(0.5, interpolation="lower")
    # Rounded decimal years step by 0.083 or 0.084: the whole span gives the step more exactly than any one gap.
    cells = (gaps / step).round()
    is_even = (gaps / step - cells).abs() < 0.15
    return _Steps(gaps.sum() / cells.sum() if is_even.all() else step), bool(is_even.mean() >= 0.9)


@dataclass(frozen=True)
class _Coded(Calendar):
    """Dates that are written as whole numbers, such as 202103. `form` writes them, and `unit` reads them."""

    calendar: Calendar
    unit: Unit
    form: str

    def after(self, last: Time, steps: int) -> pd.Index:
        return self.calendar.after(self.unit.decode(pd.Series([last]))[0], steps).strftime(self.form).astype(float)


def _coded(values: pd.Index) -> tuple[Calendar, bool] | None:
    """Return the calendar of numbers that leap, as from 201512 to 201601, where their dates keep to one."""
    codes = pd.Series(values)
    if not holds_numbers(codes) or len(codes) < 5 or (codes % 1).any() or _gaps(values).nunique() == 1:
        return None
    for unit, form, per_year in ((MONTHS, "%Y%m", 100), (ISO_WEEKS, "%G%V", 100), (DAYS, "%Y%m%d", 10_000)):
        if 1700 <= values[0] // per_year < values[-1] // per_year < 2200 and not unit.decode(codes).hasnans:
            calendar, is_clear = find_calendar(unit.decode(codes))
            if is_clear:
                return _Coded(calendar, unit, form), True
    return None


@dataclass(frozen=True)
class _Offset(Calendar):
    """Dates by a pandas offset."""

    offset: pd.offsets.BaseOffset

    def after(self, last: pd.Timestamp, steps: int) -> pd.Index:
        if isinstance(self.offset, pd.offsets.Tick) and not isinstance(self.offset, pd.offsets.Day):
            return pd.date_range(last, periods=steps + 1, freq=self.offset)[1:]
        if (_clock(last) + steps * self.offset).year > LAST_YEAR:
            raise OverflowError
        dates = _in_zone(pd.date_range(_clock(last), periods=steps + 2, freq=self.offset), last.tz)
        return dates[dates > last][:steps]


def _gaps(times: pd.Index) -> pd.Series:
    return pd.Series(times[1:] - times[:-1])


def _clock(times: _Dates) -> _Dates:
    """Return what the local clock shows at these times."""
    return times.tz_localize(None)


def _in_zone(clock: pd.DatetimeIndex, zone: tzinfo | None) -> pd.DatetimeIndex:
    return localised(clock, zone).unique()


def _minute_of_day(times: pd.DatetimeIndex) -> pd.Index:
    return 60 * times.hour + times.minute


# Each gives the slot of a time within a cycle, and the days that the data must span before an empty slot counts.
_Slot = Callable[[pd.DatetimeIndex], pd.Index]
_CYCLES: tuple[tuple[_Slot, int], ...] = (
    (_minute_of_day, 1),
    (lambda times: times.day_of_week, 10),
    (lambda times: 1440 * times.day_of_week + _minute_of_day(times), 18),
    (lambda times: times.day, 40),
    (lambda times: times.day.where(~times.is_month_end, 31), 40),
    (lambda times: times.month, 400),
)


@dataclass(frozen=True)
class _Grid(Calendar):
    """Dates on a grid through `origin`.

    Attributes:
        step: The time between two dates, if it is fixed.
        on_clock: Whether that step is on the local clock, where a day may last 23 or 25 hours.
        months: Otherwise, the number of months between two dates.
        day_in: The rule that leads from the first day of a month to its date.
        slots: For each cycle in which the data leave slots empty, the slots that they fill.
    """

    origin: pd.Timestamp
    step: pd.Timedelta = _DAY
    on_clock: bool = True
    months: int = 0
    day_in: Callable[[pd.DatetimeIndex], pd.DatetimeIndex] | None = None
    slots: tuple[tuple[_Slot, pd.Index], ...] = ()

    def cell_of(self, time: pd.Timestamp) -> int:
        """Return the number of steps from the origin to this time, rounded down."""
        if self.months:
            return int(_month_number(time) - _month_number(self.origin)) // self.months
        return int((_clock(time) - _clock(self.origin) if self.on_clock else time - self.origin) // self.step)

    def dates(self, first: int, last: int) -> pd.DatetimeIndex:
        """Return the dates from so many steps after the origin to so many, less those in empty slots."""
        cells = np.arange(first, last + 1)
        start = _clock(self.origin)
        if start.year + last * (self.months / 12 or self.step / _DAY / 366) > 2 * LAST_YEAR:
            raise OverflowError  # NumPy's dates would wrap round in silence.
        if self.day_in is not None:
            firsts = pd.DatetimeIndex((np.datetime64(start, "M") + self.months * cells).astype("datetime64[us]"))
            dates = _in_zone(self.day_in(firsts) + (start - start.normalize()), self.origin.tz)
        else:
            start = start if self.on_clock else self.origin
            dates = pd.date_range(start + first * self.step, periods=len(cells), freq=self.step, unit=start.unit)
            dates = _in_zone(dates, self.origin.tz) if self.on_clock else dates
        for slot, filled in self.slots:
            dates = dates[slot(dates).isin(filled)]
        return dates

    def after(self, last: pd.Timestamp, steps: int) -> pd.Index:
        # Half a step is allowed for a last reading that came a little early, as on the eve of a holiday.
        cell = self.cell_of(last if self.months or self.slots else last + self.step / 2)
        is_plain = not self.slots and not self.months
        if is_plain and last != self.origin and abs(last - self.dates(cell, cell)[0]) > self.step / 4:
            return replace(self, origin=last).after(last, steps)  # The series has a phase of its own.
        count = steps
        while True:  # Any number of the cells may lie in empty slots.
            dates = self.dates(cell + 1, cell + count)
            if len(dates) >= steps or count >= 4 * _LARGEST_GRID:
                return dates[:steps]
            count *= 2


def _month_number(times: pd.Timestamp | pd.DatetimeIndex) -> pd.Index:
    return 12 * times.year + times.month


def _grids(dates: pd.DatetimeIndex) -> Iterator[tuple[_Grid, float]]:
    """Yield the grids that nearly all the dates lie on, the simplest first, each with the share that they must fill."""
    clock = _clock(dates)
    gaps, months = _gaps(clock), _gaps(_month_number(clock))
    usual = gaps.mode().iloc[0]
    day_in = _day_rule(clock) if months.min() >= 1 else None
    if day_in is not None:
        stride = int(months.mode().iloc[0])
        yield _Grid(dates[-1], months=stride if (months % stride == 0).mean() >= 0.9 else 1, day_in=day_in), 0.5
    # Hourly readings go on through a change of the clocks. Daily ones keep their hour, unless they are kept in UTC.
    options = [(usual, True, 0.5)] if usual > _HOUR else []
    options.append((_gaps(dates).mode().iloc[0], False, 0.5))
    finest = pd.Timedelta(np.gcd.reduce(gaps.to_numpy().view(np.int64)), unit=clock.unit)
    if finest > pd.Timedelta(0):
        options.append((finest, True, 0.75))
    for step, on_clock, least_filled in options:
        times = clock if on_clock else dates
        phases = pd.Series((times - times[0]) % step)
        on_grid = (phases == phases.mode().iloc[0]).to_numpy()
        if on_grid.mean() >= 0.9 and (dates[-1] - dates[0]) / step < _LARGEST_GRID:
            yield _Grid(dates[on_grid][-1], step, on_clock), least_filled


def _day_rule(clock: pd.DatetimeIndex) -> Callable[[pd.DatetimeIndex], pd.DatetimeIndex] | None:
    """Return the rule that gives the day of dates which fall in different months, if they have one."""

    def on_day(day: int) -> Callable[[pd.DatetimeIndex], pd.DatetimeIndex]:
        return lambda firsts: firsts + pd.to_timedelta(np.minimum(day, firsts.days_in_month) - 1, unit="D")

    def by_offset(offset: pd.offsets.BaseOffset) -> Callable[[pd.DatetimeIndex], pd.DatetimeIndex]:
        return lambda firsts: pd.DatetimeIndex([offset.rollforward(first) for first in firsts])

    days = clock.normalize()
    firsts = days - pd.to_timedelta(days.day - 1, unit="D")
    for rule in (on_day(31), on_day(int(days.day.max()))):
        if (rule(firsts) == days).all():
            return rule
    if _gaps(clock).nunique() == 1:
        return None  # Every 28 days is not monthly.
    day, weekday = (int(pd.Series(part).mode().iloc[0]) for part in (days.day, days.day_of_week))
    offsets = [pd.offsets.BMonthEnd(), pd.offsets.BMonthBegin(), pd.offsets.LastWeekOfMonth(weekday=weekday)]
    offsets += [pd.offsets.WeekOfMonth(week=week, weekday=weekday) for week in range(4)]
    rules = [on_day(31), on_day(day), *map(by_offset, offsets)]
    shares = [(rule(firsts) == days).mean() for rule in rules]
    # Holidays move a quarter of the business months' first days.
    if max(shares) >= 0.7:
        return rules[int(np.argmax(shares))]
    return on_day(days[-1].day) if np.ptp(days.day) <= 4 else None


def _without_empty_slots(grid: _Grid, dates: pd.DatetimeIndex) -> tuple[_Grid, float]:
    """Return the grid less the slots that the dates leave empty too often for chance, and the share that they fill."""
    offered = grid.dates(grid.cell_of(dates[0]), grid.cell_of(dates[-1]))
    seen = _month_number(offered).isin(_month_number(dates)) if grid.months else offered.isin(dates)
    cycles = [slot for slot, days in _CYCLES[-1 if grid.months else 0 :] if dates[-1] - dates[0] > days * _DAY]
    while cycles and not seen.all():
        gain, slot, filled = max((_filled_slots(slot, offered, seen) for slot in cycles), key=lambda found: found[0])
        if gain <= 0:
            break
        kept = slot(offered).isin(filled)
        grid = replace(grid, slots=(*grid.slots, (slot, filled)))
        offered, seen = offered[kept], seen[kept]
    return grid, float(seen.mean())


def _filled_slots(slot: _Slot, offered: pd.DatetimeIndex, seen: NDArray[np.bool_]) -> tuple[float, _Slot, pd.Index]:
    """Return the evidence in nats that some slots are closed, and not missed by chance, and the slots that are filled.

    The evidence is what it saves, in describing which dates are present, to name the slots: the fall in entropy, less
    the cost of naming each place where a run of filled slots starts.
    """
    slots = slot(offered)
    share = pd.Series(seen).groupby(slots.to_numpy()).mean()
    is_filled = (share > share.max() / 10).to_numpy()
    inside = slots.isin(share.index[is_filled])
    runs = (is_filled & ~np.roll(is_filled, 1)).sum()
    saved = _entropy(seen) - _entropy(seen[inside]) - _entropy(seen[~inside])
    return float(saved - runs * 1.7 * np.log(len(share))), slot, share.index[is_filled]


def _entropy(seen: NDArray[np.bool_]) -> float:
    share = seen.mean() if len(seen) else 0.0
    return float(len(seen) * (entr(share) + entr(1 - share)))
