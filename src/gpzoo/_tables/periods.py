"""Dates that are written as numbers: 20210304, 202103, or a year beside a month, a week or a quarter."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from gpzoo._core.wording import Option, fold_name, quoted
from gpzoo._data.frames import holds_dates, holds_numbers
from gpzoo._tables.dates import MONTH_NUMBERS
from gpzoo._tables.table import Source


@dataclass(frozen=True)
class Unit:
    """A period that is coded as 100 × year + its number in the year, or for days as yyyymmdd.

    Attributes:
        noun: What a message calls such periods.
        hint: The words in a column's name that suggest such codes.
        part: The name of a column that holds the period's number, beside a column for the year.
        decode: The function from codes to the first days of their periods, with NaT where there is none.
    """

    noun: str
    hint: str
    part: str
    decode: Callable[[pd.Series], pd.Series]


def _days(codes: pd.Series) -> pd.Series:
    digits = codes.where(codes.between(1e7, 1e8 - 1)).astype("Int64").astype(str)
    return pd.to_datetime(digits, format="%Y%m%d", errors="coerce").dt.as_unit("us")


def _months(codes: pd.Series) -> pd.Series:
    return _days(100 * codes + 1)


def _quarters(codes: pd.Series) -> pd.Series:
    quarter = codes % 100
    return _months(codes - quarter + 3 * quarter.where(quarter < 5) - 2)


def _weeks(codes: pd.Series, first_day: int) -> pd.Series:
    """Weeks start on `first_day`, which is 0 for Monday. A year's first week is the one that holds 4 January."""
    year, week = codes // 100, codes % 100
    fourth = _days(10_000 * year + 104)
    dates = fourth + pd.to_timedelta(7 * (week - 1) - (fourth.dt.day_of_week - first_day) % 7, unit="D")
    return dates.where((dates + pd.Timedelta(days=3)).dt.year == year).dt.as_unit("us")


_WEEK_NAMES = r"\w*week|wk|yyyyww", r"(iso|epi|mmwr)? ?(week|wk|ww)( ?(no|nr|num|number|of ?year))?"
DAYS = Unit("days", r"date|datum|day|month|period|week|time|ymd|yyyymmdd", r"day|dy|dd", _days)
MONTHS = Unit("months", r"date|datum|period|time|\w*month|ym|yyyymm", r"month|mon|mn|mo|mm", _months)
QUARTERS = Unit("quarters", r"\w*quarter|qtr", r"quarter|qtr", _quarters)
ISO_WEEKS = Unit("ISO weeks, which start on Monday", *_WEEK_NAMES, partial(_weeks, first_day=0))
CDC_WEEKS = Unit("the CDC's weeks, which start on Sunday", *_WEEK_NAMES, partial(_weeks, first_day=6))
_YEAR_NAME = r"(iso|epi|mmwr)? ?(year|yr|yyyy)"
_DATE_NAME = re.compile(r"(?<!\bto )\b(date|datum)\b")  # "Sales to date" are no dates.


def coded_dates(column: pd.Series, source: Source, like: pd.Series | None = None) -> pd.Series | None:
    """Return the dates that a column of numbers stands for, if its steps show that it does, or else its name hints so.

    `like` holds the column's dates in the training rows, which are a better hint than its name.
    """
    name = fold_name(str(column.name))
    distinct = pd.Series(column.dropna().unique(), dtype=float)
    readings, units = _possible_dates(distinct, name, like)
    if not units and readings and (like is not None or distinct.max() > 2200):
        units = [unit for unit in _hinted(name, like) if unit in readings and not readings[unit].hasnans]
    if units:
        dates = readings[units[0]].set_axis(distinct).reindex(column.astype(float)).set_axis(column.index)
        return _checked(dates, units[0].noun, column.to_frame(), source, say=units[0] is not DAYS)
    if len(distinct) and distinct.between(10_000, 80_000).all() and _DATE_NAME.search(name):
        dates = (pd.Timestamp("1899-12-30") + pd.to_timedelta(column, unit="D").dt.round("s")).dt.as_unit("us")
        return _checked(dates, "a spreadsheet's day numbers", column.to_frame(), source, say=True)
    return None


def are_coded_dates(column: pd.Series) -> bool:
    """Return whether the steps of these numbers show that they stand for dates, as those of 201512 and 201601 do."""
    return column.dtype.kind in "if" and bool(_possible_dates(pd.Series(column.unique(), dtype=float), "", None)[1])


def _possible_dates(values: pd.Series, name: str, like: pd.Series | None) -> tuple[dict[Unit, pd.Series], list[Unit]]:
    """Return the dates of distinct numbers under each unit that may code them, and the units that their steps show."""
    if not 1700 <= values.min() <= values.max() < 2200_00_00:
        return {}, []
    codes = (values * (100 if values.max() < 2200 else 1)).round(6)  # 2021.03
    if codes.max() < 1e5:  # 20213
        codes = 100 * (codes // 10) + codes % 10
        units = [QUARTERS]
    elif codes.max() > 1e7:
        units = [DAYS]
    else:  # January to April of each year step just as quarters do.
        units = [MONTHS, ISO_WEEKS] if "month" in name else [MONTHS, QUARTERS, ISO_WEEKS]
    if (codes % 1).any() or not (codes // (10_000 if DAYS in units else 100)).between(1700, 2199).all():
        return {}, []
    units = [_kind_of_week(codes, name, like) if unit is ISO_WEEKS else unit for unit in units]
    readings = {unit: unit.decode(codes) for unit in units}
    return readings, [
        u for u, dates in readings.items() if dates.count() >= 0.9 * len(codes) and _runs_on(codes, dates)
    ]


def _kind_of_week(codes: pd.Series, name: str, like: pd.Series | None) -> Unit:
    """Return the weeks of the training rows, or else those that fit better, as a week 53 may show, or are named."""
    if like is not None:
        return CDC_WEEKS if (like.dt.day_of_week == 6).all() else ISO_WEEKS

    def misfit(unit: Unit) -> tuple[int, int]:
        dates = unit.decode(codes)
        return dates.isna().sum(), (_gaps(dates) > 7).sum()

    return min([CDC_WEEKS, ISO_WEEKS] if re.search("epi|mmwr|cdc", name) else [ISO_WEEKS, CDC_WEEKS], key=misfit)


def _gaps(dates: pd.Series) -> pd.Series:
    return dates.dropna().drop_duplicates().sort_values().diff().dt.days


def _runs_on(codes: pd.Series, dates: pd.Series) -> bool:
    """Return whether the codes leap somewhere, as from 201512 to 201601, while their dates take an ordinary step."""
    gaps = _gaps(dates)
    leaps = (codes[gaps.index] // 100).diff() > 0
    return len(gaps) > 3 and gaps.median() < 300 and bool((gaps[leaps] <= gaps.median() + 4).any())


def _hinted(name: str, like: pd.Series | None) -> list[Unit]:
    """Return the units that a column's dates in the training rows suggest, or else its name."""
    if like is None:
        return [
            unit for unit in (DAYS, MONTHS, QUARTERS, ISO_WEEKS, CDC_WEEKS) if re.search(rf"\b({unit.hint})\b", name)
        ]
    if (like.dt.day > 1).any():
        return [DAYS, ISO_WEEKS, CDC_WEEKS] if like.dt.day_of_week.nunique() == 1 else [DAYS]
    return [DAYS, QUARTERS, MONTHS] if like.dt.month.nunique() < 5 else [DAYS, MONTHS]


def _checked(dates: pd.Series, noun: str, parts: pd.DataFrame, source: Source, say: bool) -> pd.Series:
    """Return the dates that these columns were read as, once each row is known to have one. `say` adds a note."""
    names = [str(name) for name in parts]
    if (bad := dates.isna() & parts.notna().all(axis=1)).any():
        values = (str(value).removesuffix(".0") for value in parts.iloc[bad.argmax()])
        cells = ", ".join(f"{name} {quoted(value)}" for name, value in zip(names, values, strict=True))
        remedy = f"Mend or drop that row. For plain numbers, give {Option('number', names[-1])}."
        raise source.error(f"{cells} is not a date, though the others are {noun}. {remedy}", source.lines[bad.argmax()])
    if say:
        other = ' For the CDC\'s, which start on Sunday, name the column "MMWR week".' * (noun == ISO_WEEKS.noun)
        span = f"from {dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}"
        source.note(f"read {' and '.join(map(quoted, names))} as {noun}, {span}.{other}")
    return dates


def date_parts(names: Iterable[Hashable]) -> dict[Unit | None, Hashable]:
    """Return by unit the columns named as the year (None) and as the month, perhaps with the day, week or quarter."""
    forms = {None: _YEAR_NAME} | {unit: unit.part for unit in (MONTHS, DAYS, ISO_WEEKS, QUARTERS)}
    found = {unit: name for name in names for unit, form in forms.items() if re.fullmatch(form, fold_name(str(name)))}
    for units in ([MONTHS, DAYS], [ISO_WEEKS], [QUARTERS]):
        if None in found and units[0] in found:
            return {unit: found[unit] for unit in [None, *units] if unit in found}
    return {}


def _whole_numbers(column: pd.Series) -> pd.Series:
    """Return the whole numbers in a column, which may write them as Mar, W03 or Q3. NaN stands for any other value."""
    if not holds_numbers(column):
        words = column.astype(str).str.lower().str.rstrip(".")
        column = words.map(MONTH_NUMBERS).fillna(pd.to_numeric(words.str.lstrip("qw"), errors="coerce"))
    return column.astype(float).where(lambda numbers: numbers % 1 == 0)


def joined_dates(
    frame: pd.DataFrame, source: Source, like: pd.Series | None = None, asked: bool = False
) -> tuple[pd.Series | None, list[Hashable]]:
    """Return the dates that some columns hold between them, and those columns. There are none in year 2 of a trial.

    `like` holds the training rows' dates. Unless the dates are `asked` for, weeks and quarters must look like a series.
    """
    found = date_parts(frame)
    if DAYS in found and not _whole_numbers(frame[found[DAYS]]).any():
        del found[DAYS]  # It is the day of the week.
    unit = next(reversed(found), None)
    if unit is None:
        return None, []
    parts = frame[list(found.values())]
    year, *others = (_whole_numbers(column) for _, column in parts.items())
    codes = year.where(year.between(1000, 9998))
    for number in others:
        codes = 100 * codes + number.where(number.between(0, 99))
    if unit is ISO_WEEKS:
        unit = _kind_of_week(codes, " ".join(parts).lower(), like)
    dates = unit.decode(codes)
    share = dates.count() / max(1, len(parts.dropna()))
    is_plain = unit in (MONTHS, DAYS)
    if not (asked or is_plain):
        # The week of a pregnancy may stand beside a year too. Those of a series run on, or each has as many rows.
        is_series = share >= 0.9 and (_runs_on(codes, dates) or dates.value_counts().nunique() == 1)
        if not is_series or any(holds_dates(column) for _, column in frame.items()):
            return None, []
    return (_checked(dates, unit.noun, parts, source, say=not is_plain), list(parts)) if share >= 0.5 else (None, [])
