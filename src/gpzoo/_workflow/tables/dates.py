"""Dates as people write them. A column is read under one order of day, month and year, or refused."""

# pandas and dateutil settle the order cell by cell, which reads 03/04 as March and 13/04 as April in one column.
# So the cells are rewritten here in ISO 8601, which pandas then checks and parses.
import datetime
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._workflow.tables.options import Table, fold_name, quoted
from gpzoo._workflow.tables.zones import with_offsets

_NAMES = "january february march april may june july august september october november december"
MONTHS = {form: number for number, name in enumerate(_NAMES.split(), 1) for form in (name, name[:3])} | {"sept": 9}

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)?")
_CLOCK = re.compile(
    r"(?:t|,? +)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? *(am|pm)? *(z|utc|gmt|(?:utc|gmt)? ?[+-]\d\d(?::?\d\d)?)?$",
    re.ASCII,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")
_PERIOD = re.compile(r"(\d{4})[ -]?([qmw])(\d\d?)|(q)(\d)[ /-]?(\d{4})", re.ASCII)
_DATE_NAME = re.compile(r"\b(date|datum|day|month|period|week|time|yyyymm(dd)?)\b")
_ORDERS = ("dmy", "mdy", "ymd")


class _Written(NamedTuple):
    """A cell as (year, month, day) under each order that its form allows, and its time of day."""

    readings: dict[str, tuple[str, int, int]]
    clock: str
    zone: str


def _parse(cell: str) -> _Written | None:
    if not 5 < len(cell) < 60:
        return None
    text, clock, zone = _WEEKDAY.sub("", " ".join(cell.lower().split())), "", ""
    if time := _CLOCK.search(text):
        if time[4] and int(time[1]) > 12:
            return None
        hour = int(time[1]) % 12 + 12 * (time[4] == "pm") if time[4] else int(time[1])
        clock = f"T{hour:02}:{time[2]}:{(time[3] or '00').replace(',', '.')}"
        zone = (time[5].lstrip("zutcgm ") or "Z") if time[5] else ""
        text = text[: time.start()]
    readings = _readings(text)
    return _Written(readings, clock, zone) if readings else None


def _readings(text: str) -> dict[str, tuple[str, int, int]]:
    if period := _PERIOD.fullmatch(text):
        year, kind, count = period.group(1, 2, 3) if period[1] else period.group(6, 4, 5)
        if kind != "w":
            return dict.fromkeys(_ORDERS, (year, 3 * int(count) - 2 if kind == "q" else int(count), 1))
        try:
            monday = datetime.date.fromisocalendar(int(year), int(count), 1)
        except ValueError:
            return {}
        return dict.fromkeys(_ORDERS, (f"{monday.year:04}", monday.month, monday.day))
    parts = re.split(r"[-/., ]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text).rstrip("."))
    shape = "".join(
        "M" if part in MONTHS else {1: "n", 2: "n", 4: "Y"}.get(len(part), "?") if re.fullmatch("[0-9]+", part) else "?"
        for part in parts
    )
    if "M" not in shape and not re.fullmatch(r"\d+[-/]\d+|\d+([-/]|\. ?)\d+\1\d+\.?", text):
        return {}
    fixed = {"Ynn": "ymd", "YMn": "ymd", "nMY": "dmy", "MnY": "mdy", "Mnn": "mdy", "Yn": "ym", "YM": "ym"}
    fixed |= {"nY": "my", "MY": "my", "Mn": "my"}
    open_ = {"nnY": ("dmy", "mdy"), "nnn": _ORDERS, "nMn": ("dmy", "ymd")}
    orders = (
        dict.fromkeys(_ORDERS, fixed[shape]) if shape in fixed else {order: order for order in open_.get(shape, ())}
    )
    readings = {}
    for order, places in orders.items():
        part = dict(zip(places, parts, strict=True))
        if len(part["y"]) > 1:
            readings[order] = (part["y"], MONTHS.get(part["m"]) or int(part["m"]), int(part.get("d", 1)))
    return readings


def is_date(cell: str) -> bool:
    """Whether a cell has the form of a date."""
    return _parse(cell) is not None


def read_dates(table: Table, name: str, cells: list[str]) -> pd.DatetimeIndex | None:
    """The dates of a column's distinct cells, or None if it is not a column of dates."""
    if all(map(_ISO.fullmatch, cells)) and not (dates := _from_iso(cells)).hasnans:
        return dates
    parsed = [_parse(cell) for cell in cells]
    written = [date for date in parsed if date]
    if 2 * len(written) <= len(cells):
        return None
    candidates = {order: _under(order, parsed) for order in _orders(table, cells, written)}
    valid = {order: dates for order, dates in candidates.items() if not dates.hasnans}
    if not valid:
        order = min(candidates, key=lambda order: candidates[order].isna().sum())
        bad = cells[candidates[order].isna().argmax()]
        if 2 * candidates[order].isna().sum() > len(cells) and not table.options.date_order:
            return None  # codes such as 1234-56
        raise table.bad_cell(
            name,
            bad,
            f"which is not a date like the others. Mend it, mark missing values with --missing {quoted(bad)}, "
            "or give the order with --date-order.",
        )
    dates, *others = valid.values()
    if rival := [other for other in others if not other.equals(dates)]:
        row = (rival[0] != dates).argmax()
        ways = " or ".join(f"{valid[order][row]:%d %B %Y} (--date-order {order})" for order in valid)
        raise table.bad_cell(
            name, cells[row], f"which may be {ways}, and no other row tells. Give the option that fits."
        )
    if any(date.zone for date in written):
        if local := [cell for cell, date in zip(cells, written, strict=True) if not date.zone]:
            raise table.bad_cell(
                name, local[0], "which has no time zone, although other rows have. Give all or none one."
            )
        dates = with_offsets(table, name, dates, [date.zone for date in written])
    if any(len(date.readings[next(iter(valid))][0]) == 2 for date in written):
        table.note(f'read the two-digit years in column "{name}" as {dates.min().year} to {dates.max().year}.')
    return dates


def _orders(table: Table, cells: list[str], written: list[_Written]) -> tuple[str, ...]:
    if table.options.date_order:
        return (table.options.date_order,)
    if all(len(set(date.readings.values())) == 1 and "dmy" in date.readings for date in written):
        return ("dmy",)
    # Nobody writes the month first with points, or a short year first with slashes or the month's name.
    if all(re.match(r"\d\d?(\.|[ -][A-Za-z])", cell) for cell in cells):
        return ("dmy",)
    return ("dmy", "mdy") if all("/" in cell for cell in cells) else _ORDERS


def _from_iso(texts: list[str]) -> pd.DatetimeIndex:
    return pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).tz_localize(None).as_unit("us")


def _under(order: str, parsed: list[_Written | None]) -> pd.DatetimeIndex:
    readings = [date.readings.get(order) if date else None for date in parsed]
    years = _centuries({reading[0] for reading in readings if reading and len(reading[0]) == 2})
    return _from_iso(
        [
            f"{years.get(ymd[0], ymd[0])}-{ymd[1]:02}-{ymd[2]:02}{date.clock}{date.zone}" if date and ymd else ""
            for date, ymd in zip(parsed, readings, strict=True)
        ]
    )


def _centuries(short: set[str]) -> dict[str, int]:
    """Two-digit years as the shortest span that ends within ten years from now: 58 to 01 is 1958 to 2001."""
    if not short:
        return {}
    years = sorted(map(int, short))
    last = years[np.diff(years, append=years[0] + 100).argmax()]
    horizon = datetime.date.today().year + 10
    end = horizon - (horizon - last) % 100
    return {year: end - (last - int(year)) % 100 for year in short}


def dates_in_numbers(table: Table, name: str, values: pd.Series) -> pd.Series | None:
    """The dates that a column of numbers stands for, if it does: 20210304, 202103 or a spreadsheet's day count."""
    present = values.dropna()
    if present.empty or not _DATE_NAME.search(fold_name(name)):
        return None
    if present.between(10_000, 80_000).all() and re.search(r"\b(date|datum)\b", fold_name(name)):
        dates = (pd.Timestamp("1899-12-30") + pd.to_timedelta(values, unit="D").dt.round("s")).dt.as_unit("us")
        span = f"{dates.min():%Y-%m-%d} to {dates.max():%Y-%m-%d}"
        table.note(f'read column "{name}" as a spreadsheet\'s day numbers, {span}.')
        return dates
    for scale in (1, 100):
        if (present % 1 == 0).all() and (present * scale).between(1700_00_00, 2200_00_00).all():
            compact = values * scale + (scale > 1)
            dates = from_parts(compact // 10_000, compact // 100 % 100, compact % 100)
            if dates.count() == len(present):
                return dates
    return None


def from_parts(year: pd.Series, month: pd.Series, day: pd.Series) -> pd.Series:
    """Dates from three columns of numbers, with NaT where they make none."""
    texts = [
        f"{y:04.0f}-{m:02.0f}-{d:02.0f}" if y % 1 == m % 1 == d % 1 == 0 and y >= 1000 else ""
        for y, m, d in zip(year, month, day, strict=True)
    ]
    return pd.Series(_from_iso(texts))
