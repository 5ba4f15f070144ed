"""Holidays as columns of inputs, from a country's calendar or from the user's table."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._data.inputs import kind_of
from gpzoo._workflow.forecast.columns import as_times
from gpzoo._workflow.tables.options import fold_name, quoted

MOST_NAMES = 100
_DAY = pd.Timedelta(days=1)


class Holidays(NamedTuple):
    """A table of `day` and `name`, and the days of the week on which people rest anyway, with Monday as 0."""

    days: pd.DataFrame
    weekend: frozenset[int] = frozenset({5, 6})


def read_holidays(given: Any, times: pd.Series) -> Holidays:
    """The holidays over these times. `given` is a country's code, a table or dict of dates and names, or dates."""
    if kind_of(times) != "date":
        raise InputError(f"Holidays need dates, and {quoted(str(times.name))} holds none. Leave out --holidays.")
    if isinstance(given, str):
        return _of_country(given, range(times.min().year - 1, times.max().year + 2))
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
    return Holidays(found)


def _of_country(code: str, years: range) -> Holidays:
    import holidays  # It takes a fifth of a second, which other forecasts need not wait for.

    country, _, region = code.upper().partition("-")
    try:
        calendar = holidays.country_holidays(country, subdiv=region or None, years=years, language="en_US")
    except (NotImplementedError, TypeError):
        raise InputError(
            f"No holidays are known for {quoted(code)}. Give a country's ISO code, such as US or DE, with or without "
            "a region, as in GB-ENG; or give a table of dates and names."
        ) from None
    # A holiday that is moved to a working day keeps its name, without the "(observed)".
    rows = [(day, re.sub(r" \(.*\)$", "", name)) for day in sorted(calendar) for name in calendar.get_list(day)]
    table = pd.DataFrame(rows, columns=["day", "name"])
    return Holidays(table.assign(day=pd.to_datetime(table["day"])), frozenset(calendar.weekend))


def holiday_columns(holidays: Holidays, times: pd.Series) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """A column for each holiday that these times meet, and the columns' names in groups of like effects."""
    clock = times.dt.tz_localize(None).reset_index(drop=True)
    step = clock.diff().median()
    on, beside = _by_day(holidays, clock.dt.normalize()) if step < 2 * _DAY else _by_step(holidays, clock, step)
    on, beside = ({name: marks for name, marks in group.items() if marks.any()} for group in (on, beside))
    return pd.DataFrame(on | beside, index=clock.index, dtype=float), {"on": list(on), "beside": list(beside)}


def _by_day(holidays: Holidays, days: pd.Series) -> tuple[dict[str, Any], dict[str, Any]]:
    """A holiday does less on a day of rest, so it has two columns. All share two more, which speak for a new one."""
    rests, on, beside = days.dt.day_of_week.isin(holidays.weekend), {}, {}
    is_holiday = days.isin(holidays.days["day"])
    for name, dates in [("any", holidays.days["day"]), *holidays.days.groupby("name")["day"]]:
        on[f"holiday: {name}"] = days.isin(dates) & ~rests
        on[f"holiday at a weekend: {name}"] = days.isin(dates) & rests
        beside[f"before holiday: {name}"] = days.isin(dates - _DAY) & ~is_holiday & ~rests
        beside[f"after holiday: {name}"] = days.isin(dates + _DAY) & ~is_holiday & ~rests
    return on, beside


def _by_step(holidays: Holidays, clock: pd.Series, step: pd.Timedelta) -> tuple[dict[str, Any], dict[str, Any]]:
    """The holidays within each step. A week's date may be its first day or its last, so both readings get a column."""
    months = round(step / _DAY / 30.4) if step >= 28 * _DAY else 0
    days, on, beside = clock.dt.normalize(), {}, {}
    if months:
        starts = days.dt.to_period({3: "Q", 12: "Y"}.get(months, "M")).dt.start_time
        ends = starts + pd.DateOffset(months=months)
    else:
        starts, ends = days, days + step
    for name, group in holidays.days.groupby("name")["day"]:
        dates = np.unique(group.to_numpy())
        on[f"holiday: {name}"] = np.searchsorted(dates, ends) - np.searchsorted(dates, starts)
        if not months:
            on[f"after holiday: {name}"] = np.searchsorted(dates, starts) - np.searchsorted(dates, starts - step)
            beside[f"before holiday: {name}"] = np.searchsorted(dates, ends + step) - np.searchsorted(dates, ends)
    return on, beside
