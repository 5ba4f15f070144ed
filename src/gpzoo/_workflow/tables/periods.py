"""Dates that are written as numbers: 20210304, 202103, or a year beside a month, a week or a quarter."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from gpzoo._workflow.tables.dates import MONTHS
from gpzoo._workflow.tables.options import Table, fold_name, quoted

_ISO, _CDC = "ISO weeks, which start on Monday", "the CDC's weeks, which start on Sunday"
# Each unit, with the words in a column's name that hint at it.
_UNITS = {
    "days": r"date|datum|day|month|period|week|time|ymd|yyyymmdd",
    "months": r"date|datum|period|time|\w*month|ym|yyyymm",
    "quarters": r"\w*quarter|qtr",
    _ISO: r"\w*week|wk|yyyyww",
    _CDC: r"\w*week|wk|yyyyww",
}
_SERIAL = re.compile(r"(?<!\bto )\b(date|datum)\b")  # "Sales to date" are no dates.
_PARTS = {
    "year": r"(iso|epi|mmwr)? ?(year|yr|yyyy)",
    "months": r"month|mon|mn|mo|mm",
    _ISO: r"(iso|epi|mmwr)? ?(week|wk|ww)( ?(no|nr|num|number|of ?year))?",
    "quarters": r"quarter|qtr",
    "days": r"day|dy|dd",
}


def _dates(codes: pd.Series, unit: str) -> pd.Series:
    """The first day of each period, which is coded as 100 × year + count, or as yyyymmdd. NaT where there is none."""
    year, count = codes // 100, codes % 100
    if unit in (_ISO, _CDC):  # In both, the first week is the one that holds 4 January.
        fourth = _dates(10_000 * year + 104, "days")
        dates = fourth + pd.to_timedelta(7 * (count - 1) - (fourth.dt.day_of_week + (unit == _CDC)) % 7, unit="D")
        return dates.where((dates + pd.Timedelta(days=3)).dt.year == year).dt.as_unit("us")
    if unit != "days":
        codes = 10_000 * year + 100 * (count if unit == "months" else 3 * count.where(count < 5) - 2) + 1
    digits = codes.where(codes.between(1e7, 1e8 - 1)).astype("Int64").astype(str)
    return pd.to_datetime(digits, format="%Y%m%d", errors="coerce").dt.as_unit("us")


def _readings(codes: pd.Series, units: list[str], name: str, like: pd.Series | None) -> dict[str, pd.Series]:
    """The dates under each unit. Of the two kinds of week it keeps the one that fits better, as week 53 may show."""
    readings = {unit: _dates(codes, unit) for unit in units}
    if _ISO in units:
        readings[_CDC] = _dates(codes, _CDC)
        hinted = re.search("epi|mmwr|cdc", name.lower()) if like is None else (like.dt.day_of_week == 6).all()
        weeks = [_CDC, _ISO] if hinted else [_ISO, _CDC]
        if like is None:
            weeks.sort(key=lambda unit: (readings[unit].isna().sum(), (_gaps(readings[unit]) > 7).sum()))
        del readings[weeks[1]]
    return readings


def _gaps(dates: pd.Series) -> pd.Series:
    return dates.dropna().drop_duplicates().sort_values().diff().dt.days


def _runs_on(codes: pd.Series, dates: pd.Series) -> bool:
    """Whether the codes leap somewhere, as from 201512 to 201601, while their dates take an ordinary step."""
    gaps = _gaps(dates)
    leaps = (codes[gaps.index] // 100).diff() > 0
    return len(gaps) > 3 and gaps.median() < 300 and bool((gaps[leaps] <= gaps.median() + 4).any())


def _checked(table: Table, dates: pd.Series, unit: str, parts: pd.DataFrame) -> pd.Series:
    """The dates that these columns were read as, once each row is known to have one."""
    if (bad := dates.isna() & parts.notna().all(axis=1)).any():
        cells = ", ".join(f"{name} {quoted(str(table.columns[name][bad.argmax()]))}" for name in parts)
        remedy = f"Mend or drop that row. For plain numbers, give --number {quoted(parts.columns[-1])}."
        raise table.error(f"{cells} is not a date, though the others are {unit}. {remedy}", table.lines[bad.argmax()])
    if unit != "days" and (unit != "months" or parts.shape[1] == 1):
        other = ' For the CDC\'s, which start on Sunday, name the column "MMWR week".' * (unit == _ISO)
        span = f"from {dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}"
        table.note(f"read {' and '.join(map(quoted, parts))} as {unit}, {span}.{other}")
    return dates


def dates_in_numbers(table: Table, name: str, values: pd.Series) -> pd.Series | None:
    """The dates that a column of numbers stands for, if its steps show that it does, or else its name hints at it."""
    distinct = pd.Series(values.dropna().unique(), dtype=float)
    if not 1700 <= distinct.min() <= distinct.max() < 2200_00_00:
        return None
    codes, units = (distinct * (100 if distinct.max() < 2200 else 1)).round(6), ["months", "quarters", _ISO]  # 2021.03
    if codes.max() < 1e5:  # 20213
        codes, units = 100 * (codes // 10) + codes % 10, ["quarters"]
    elif codes.max() > 1e7:
        units = ["days"]
    elif "month" in fold_name(name):
        units.remove("quarters")  # January to April of each year step just as quarters do.
    years = codes // (10_000 if units == ["days"] else 100)
    if (codes % 1 == 0).all() and years.between(1700, 2199).all():
        readings = _readings(codes, units, name, table.like.get(name))
        shown = [u for u, dates in readings.items() if dates.count() >= 0.9 * len(codes) and _runs_on(codes, dates)]
        hinted = [u for u in _hinted(name, table.like.get(name)) if u in readings and not readings[u].hasnans]
        if units := shown or (hinted if name in table.like or distinct.max() > 2200 else []):
            dates = readings[units[0]].set_axis(distinct).reindex(values.astype(float)).set_axis(values.index)
            return _checked(table, dates, units[0], values.to_frame(name))
    if distinct.between(10_000, 80_000).all() and _SERIAL.search(fold_name(name)):
        dates = (pd.Timestamp("1899-12-30") + pd.to_timedelta(values, unit="D").dt.round("s")).dt.as_unit("us")
        return _checked(table, dates, "a spreadsheet's day numbers", values.to_frame(name))
    return None


def _hinted(name: str, like: pd.Series | None) -> list[str]:
    """The units that a column's name suggests, or better, its dates in the training rows."""
    if like is None:
        return [unit for unit, words in _UNITS.items() if re.search(rf"\b({words})\b", fold_name(name))]
    if (like.dt.day > 1).any():
        return ["days", _ISO, _CDC] if like.dt.day_of_week.nunique() == 1 else ["days"]
    return ["days", "quarters", "months"] if like.dt.month.nunique() < 5 else ["days", "months"]


def date_parts(names: Iterable[Any]) -> dict[str, Any]:
    """By unit, the columns named as the year and one of the month (perhaps with the day), the week and the quarter."""
    found = {unit: name for name in names for unit, form in _PARTS.items() if re.fullmatch(form, fold_name(str(name)))}
    wanted = next((units for units in (["months", "days"], [_ISO], ["quarters"]) if units[0] in found), [])
    return {unit: found[unit] for unit in ["year", *wanted] if unit in found} if wanted and "year" in found else {}


def _counts(column: pd.Series) -> pd.Series:
    """The whole numbers in a column, which may write them as Mar, W03 or Q3. NaN stands for any other value."""
    if not pd.api.types.is_numeric_dtype(column):
        words = column.astype(str).str.lower().str.rstrip(".")
        column = words.map(MONTHS).fillna(pd.to_numeric(words.str.lstrip("qw"), errors="coerce"))
    return column.astype(float).where(lambda numbers: numbers % 1 == 0)


def join_parts(table: Table, frame: pd.DataFrame, asked: bool = False) -> tuple[pd.Series | None, list[Any]]:
    """The dates that some columns hold between them, and those columns. There are none in year 2 of a trial."""
    found = date_parts(frame)
    if "days" in found and not _counts(frame[found["days"]]).any():
        del found["days"]  # It is the day of the week.
    if not found:
        return None, []
    parts, unit = frame[list(found.values())], list(found)[-1]
    year, *others = (_counts(column) for _, column in parts.items())
    codes = year.where(year.between(1000, 9998))
    for count in others:
        codes = 100 * codes + count.where(count.between(0, 99))
    ((unit, dates),) = _readings(codes, [unit], " ".join(parts), table.like.get("date")).items()
    share = dates.count() / max(1, len(parts.dropna()))
    if not (asked or unit in ("months", "days")):
        # The week of a pregnancy may stand beside a year too. Those of a series run on, or each has as many rows.
        is_series = share >= 0.9 and (_runs_on(codes, dates) or dates.value_counts().nunique() == 1)
        if not is_series or any(dtype.kind == "M" for dtype in frame.dtypes):
            return None, []
    if share < 0.5:
        return None, []
    return _checked(table, dates, unit, parts), list(parts)
