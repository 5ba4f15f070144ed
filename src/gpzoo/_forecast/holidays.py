"""Holidays as columns of inputs, from a country's calendar or from the user's table."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.wording import fold, fold_name, quoted
from gpzoo._data.frames import as_pandas
from gpzoo._data.inputs import kind_of
from gpzoo._forecast.calendars import find_calendar
from gpzoo._forecast.columns import as_times

MOST_NAMES = 100
_DAY = pd.Timedelta(days=1)

_Marks = dict[str, dict[str, Any]]
"""Columns by name, in groups whose effects are of like size."""


class Holidays(NamedTuple):
    """The holidays of a country, or those of the user.

    Attributes:
        days: A table of `day` and `name`. `own` says whether it is the holiday's own date and `off` whether it is
            given off. They differ where a holiday is observed on another day.
        weekends: The dates on which people rest anyway, if those are not simply the Saturdays and Sundays.
    """

    days: pd.DataFrame
    weekends: pd.DatetimeIndex | None = None


def read_holidays(given: Any, times: pd.Series) -> Holidays:
    """The holidays over these times. `given` is a country's code, a table or dict of dates and names, or dates."""
    if kind_of(times) != "date":
        raise InputError(f"Holidays need dates, and {quoted(str(times.name))} holds none. Leave out --holidays.")
    if isinstance(given, str):
        return _of_country(given, range(times.min().year - 1, times.max().year + 2))
    given = as_pandas(given)
    if isinstance(given, Mapping):
        given = pd.DataFrame(list(given.items()), columns=["date", "name"])
    table = given
    if not isinstance(given, pd.DataFrame):
        table = pd.DataFrame({"date": list(given) if np.iterable(given) else [given]})
    if table.empty:
        raise InputError("The table of holidays is empty. Give it a row for each holiday, or leave it out.")
    names = sorted(table, key=lambda name: fold_name(str(name)) not in ("date", "day", "ds", str(times.name)))
    names.sort(key=lambda name: table[name].dtype.kind != "M")
    if len(names) > 2 or kind_of(days := as_times(table[names[0]], "the holidays")) != "date" or days.isna().any():
        raise InputError("A table of holidays has a date in every row, and at most one other column, of their names.")
    labels = table[names[1]].fillna("holiday").astype(str).to_numpy() if len(names) > 1 else "holiday"
    found = pd.DataFrame({"day": days.dt.tz_localize(None).dt.normalize(), "name": labels})
    if found["name"].nunique() > MOST_NAMES:
        raise InputError(
            f"The holidays have {found['name'].nunique():,} names, and the limit is {MOST_NAMES}. "
            "Give a holiday the same name in every year."
        )
    return Holidays(found.assign(own=True, off=True))


def _of_country(code: str, years: range) -> Holidays:
    import holidays  # It takes a fifth of a second, which other forecasts need not wait for.

    country, _, region = code.strip().partition("-")
    if country.upper() not in holidays.list_supported_countries():
        raise InputError(
            f"No holidays are known for {quoted(code)}. Give a country's ISO code, such as US or DE, with or without "
            "a region, as in GB-ENG; or give a table of dates and names."
        )
    whole = holidays.country_holidays(country.upper())
    regions = {fold(name): name for name in (*whole.subdivisions_aliases, *whole.subdivisions)}
    if region and fold(region) not in regions:
        raise unknown(f"region of {country.upper()}", region, regions.values())
    listed = {}
    for column, observed in (("own", False), ("off", True)):
        calendar = holidays.country_holidays(
            country.upper(), regions.get(fold(region)), years, observed=observed, language="en_US"
        )
        # A holiday that is moved to a working day keeps its name, without the "(observed)".
        listed[column] = {(day, re.sub(r" \(.*\)$", "", name)) for day in calendar for name in calendar.get_list(day)}
    rows = [(*row, row in listed["own"], row in listed["off"]) for row in sorted(listed["own"] | listed["off"])]
    table = pd.DataFrame(rows, columns=["day", "name", "own", "off"]).astype({"own": bool, "off": bool})
    dates = pd.date_range(pd.Timestamp(years[0], 1, 1), pd.Timestamp(years[-1], 12, 31))
    # Some countries make up for a long holiday with a working Saturday.
    rests = [calendar.is_weekend(day) and day not in calendar.weekend_workdays for day in dates.date]
    return Holidays(table.assign(day=pd.to_datetime(table["day"])), dates[rests])


def holiday_columns(holidays: Holidays, times: pd.Series) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """A column for each holiday that these times meet, and the columns' names in groups of like effects."""
    days = times.dt.tz_localize(None).dt.normalize().reset_index(drop=True)
    groups = _by_day(holidays, days) if days.diff().median() < 2 * _DAY else _by_step(holidays, days)
    columns = {name: marks for group in groups.values() for name, marks in group.items() if marks.any()}
    names = {group: [name for name in members if name in columns] for group, members in groups.items()}
    return pd.DataFrame(columns, index=days.index), names


def _by_day(holidays: Holidays, days: pd.Series) -> _Marks:
    """A holiday has one effect on a working day and one at a weekend, and a day observed in its place may differ.

    The columns that all holidays share speak for a new one, and for one that first meets a weekend.
    """
    weekday, listed = days.dt.day_of_week, holidays.days
    rests = weekday >= 5 if holidays.weekends is None else days.isin(holidays.weekends)
    is_ordinary = ~rests & ~days.isin(listed["day"])
    marks: _Marks = {"any": {}, "on": {}, "beside": {}}
    for name, rows in [("any", listed), *listed.groupby("name")]:
        own, off = days.isin(rows["day"][rows["own"]]), days.isin(rows["day"][rows["off"]])
        group = marks["any" if rows is listed else "on"]
        group[f"holiday: {name}"] = off & ~rests
        group[f"holiday at a weekend: {name}"] = own & rests
        group[f"observed holiday: {name}"] = off & ~own
        marks["beside"][f"before holiday: {name}"] = days.isin(rows["day"] - _DAY) & is_ordinary
        marks["beside"][f"after holiday: {name}"] = days.isin(rows["day"] + _DAY) & is_ordinary
    if rests.groupby(weekday).nunique().max() > 1:  # No weekly season can follow a weekend that moves.
        marks["any"]["holiday: weekend"] = rests
    return marks


def _by_step(holidays: Holidays, days: pd.Series) -> _Marks:
    """How many days of each holiday lie in the span of each row, for each span that its date could stand for."""
    listed = holidays.days
    marks: _Marks = {}
    names = listed["name"].where(listed["own"], listed["name"] + " (observed)")
    for (group, word), (starts, ends) in _spans(days).items():
        for name, dates in listed["day"].groupby(names):
            before_end, before_start = (np.searchsorted(np.unique(dates), edge) for edge in (ends, starts))
            marks.setdefault(group, {})[f"{word}: {name}"] = before_end - before_start
    return marks


def _spans(days: pd.Series) -> dict[tuple[str, str], tuple[pd.Series, pd.Series]]:
    """The first day of each row's span and the day after its last, by the group and the word for its columns.

    A date may be its period's first day or its last, and a month may stand for the calendar's quarter or year that
    holds it. Each reading that the dates allow has its own columns, so that the fit finds the one that y follows.
    """
    calendar, _ = find_calendar(days)
    if not (months := calendar.months):
        step = days.diff().median().floor("D")
        following = days.shift(-1).fillna(calendar.after(days.iloc[-1], 1)[0])
        # Steps may differ a little, as half months do. A much longer one has skipped a row.
        ends = following.where(following - days < 1.5 * step, days + step)
        starts = days.shift(1).where(days.diff() < 1.5 * step, days - step) + _DAY
        if step >= 28 * _DAY:
            return {("on", "holiday"): (days, ends), ("ending", "after holiday"): (starts, days + _DAY)}
        return {
            ("on", "holiday"): (days, ends),
            ("on", "after holiday"): (starts, days + _DAY),
            ("beside", "before holiday"): (ends, ends + step),
            ("beside", "well after holiday"): (starts - step, starts),
        }
    length, firsts = pd.DateOffset(months=months), days.dt.to_period("M").dt.start_time
    moves = days.dt.day.nunique() > 1  # as the first and last business days do
    if days.dt.is_month_end.all() or (moves and days.dt.day.min() > 20):
        ends = firsts + pd.DateOffset(months=1)
        return {("on", "holiday"): (ends - length, ends)}
    is_first = days.dt.day.max() <= (7 if moves else 1)
    starts = firsts if is_first else days
    spans = {("on", "holiday"): (starts, starts + length)}
    if not is_first:
        spans["ending", "after holiday"] = days - length + _DAY, days + _DAY
    whole = days.dt.to_period({3: "Q", 12: "Y"}.get(months, "M")).dt.start_time
    if (whole != starts).any():
        spans["calendar", "holiday in the calendar period"] = whole, whole + length
    return spans
