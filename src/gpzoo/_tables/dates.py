"""Dates as people write them. A column is read under one order of day, month and year, or refused."""

# pandas and dateutil settle the order cell by cell, which reads 03/04 as March and 13/04 as April in one column.
# So the cells are rewritten here in ISO 8601, which pandas then checks and parses.
import datetime
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.wording import Option
from gpzoo._tables.options import DATE_ORDERS
from gpzoo._tables.table import Table, as_missing
from gpzoo._tables.zones import with_offsets

_NAMES = "january february march april may june july august september october november december"
MONTH_NUMBERS = {form: n for n, name in enumerate(_NAMES.split(), 1) for form in (name, name[:3])} | {"sept": 9}

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)?")
_CLOCK = re.compile(
    r"(?:t|,? +)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? *(am|pm)? *(z|utc|gmt|(?:utc|gmt)? ?[+-]\d\d(?::?\d\d)?)?$",
    re.ASCII,
)
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +|(?<=\d)(?:st|nd|rd|th)\b")
_PERIOD = re.compile(r"(\d{4})[ -]?([qmw])(\d\d?)|(q)(\d)[ /-]?(\d{4})", re.ASCII)
# The orders that each shape of date can have. Y is a year of four digits, M a month's name, and n a short number.
_FIXED = {"Ynn": "ymd", "YMn": "ymd", "nMY": "dmy", "MnY": "mdy", "Mnn": "mdy"}
_FIXED |= {"Yn": "ym", "YM": "ym", "nY": "my", "MY": "my", "Mn": "my"}
_AMBIGUOUS = {"nnY": ("dmy", "mdy"), "nnn": DATE_ORDERS, "nMn": ("dmy", "ymd")}


class _Written(NamedTuple):
    """A cell as (year, month, day) under each order that its form allows, and its time of day."""

    readings: dict[str, tuple[str, int, int]]
    clock: str = ""
    zone: str = ""


def _parse(cell: str) -> _Written:
    text = _FILLER.sub("", " ".join(cell.lower().split())) if 5 < len(cell) < 60 else ""
    time = _CLOCK.search(text)
    if not time or (time[4] and int(time[1]) > 12):
        return _Written(_readings(text))
    hour = int(time[1]) % 12 + 12 * (time[4] == "pm") if time[4] else int(time[1])
    clock = f"T{hour:02}:{time[2]}:{(time[3] or '00').replace(',', '.')}"
    return _Written(_readings(text[: time.start()]), clock, (time[5].lstrip("zutcgm ") or "Z") if time[5] else "")


def _readings(text: str) -> dict[str, tuple[str, int, int]]:
    """Return (year, month, day) under each order that the user may ask for and the date's form allows."""
    if period := _PERIOD.fullmatch(text):
        year, letter, count = period.group(1, 2, 3) if period[1] else period.group(6, 4, 5)
        if letter != "w":
            return dict.fromkeys(DATE_ORDERS, (year, 3 * int(count) - 2 if letter == "q" else int(count), 1))
        try:
            monday = datetime.date.fromisocalendar(int(year), int(count), 1)
        except ValueError:
            return {}
        return dict.fromkeys(DATE_ORDERS, (f"{monday.year:04}", monday.month, monday.day))
    parts = re.split(r"[-/., ]+", text.rstrip("."))
    shape = "".join(map(_shape, parts))
    if "M" not in shape and not re.fullmatch(r"\d+[-/]\d+|\d+([-/]|\. ?)\d+\1\d+\.?", text):
        return {}
    readings = {}
    for order in DATE_ORDERS if shape in _FIXED else _AMBIGUOUS.get(shape, ()):
        date = dict(zip(_FIXED.get(shape, order), parts, strict=True))
        if len(date["y"]) > 1:
            readings[order] = date["y"], MONTH_NUMBERS.get(date["m"]) or int(date["m"]), int(date.get("d", 1))
    return readings


def _shape(part: str) -> str:
    if part.isascii() and part.isdigit():
        return {1: "n", 2: "n", 4: "Y"}.get(len(part), "?")
    return "M" if part in MONTH_NUMBERS else "?"


def is_date(cell: str) -> bool:
    """Return whether a cell has the form of a date."""
    return bool(_parse(cell).readings)


def read_dates(table: Table, name: str, cells: list[str]) -> pd.DatetimeIndex | None:
    """Return the dates of a column's distinct cells, or None if it is not a column of dates."""
    if all(map(_ISO.fullmatch, cells)):  # Most large files are like this, and need none of what follows.
        dates = _from_iso(cells)
        if not dates.hasnans:
            return dates
    written = [_parse(cell) for cell in cells]
    if 2 * sum(bool(date.readings) for date in written) <= len(cells):
        return None
    candidates = {order: _under(order, written) for order in _orders(table, cells)}
    best = min(candidates, key=lambda order: candidates[order].isna().sum())
    dates = candidates[best]
    if dates.hasnans:
        if dates.isna().mean() > 0.5 and not table.options.date_order:
            return None  # codes such as 1234-56
        bad = cells[dates.isna().argmax()]
        remedy = f"Mend it, mark missing values with {as_missing(bad)}, or give the order with {Option('date_order')}."
        raise table.bad_cell(name, bad, f"which is not a date like the others. {remedy}")
    valid = {order: other for order, other in candidates.items() if not other.hasnans}
    if rows := [(other != dates).argmax() for other in valid.values() if not other.equals(dates)]:
        row = rows[0]
        ways = " or ".join(f"{valid[order][row]:%d %B %Y} ({Option('date_order', order)})" for order in valid)
        raise table.bad_cell(name, cells[row], f"which may be {ways}, and no other row tells. Give the one that fits.")
    zones = [date.zone for date in written]
    if any(zones):
        if "" in zones:
            cause = "which has no time zone, although other rows have. Give all or none one."
            raise table.bad_cell(name, cells[zones.index("")], cause)
        dates = with_offsets(table, name, dates, zones)
    if any(len(date.readings[best][0]) == 2 for date in written):
        table.note(f'read the two-digit years in column "{name}" as {dates.min().year} to {dates.max().year}.')
    return dates


def _orders(table: Table, cells: list[str]) -> tuple[str, ...]:
    """Nobody writes the month first with points, or a short year first with slashes or the month's name."""
    if table.options.date_order or all(re.match(r"\d\d?(\.|[ -][A-Za-z])", cell) for cell in cells):
        return (table.options.date_order or "dmy",)
    return ("dmy", "mdy") if all("/" in cell for cell in cells) else DATE_ORDERS


def _from_iso(texts: list[str]) -> pd.DatetimeIndex:
    return pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).tz_localize(None).as_unit("us")


def _under(order: str, written: list[_Written]) -> pd.DatetimeIndex:
    rows = [(*date.readings.get(order, ("0000", 0, 0)), date.clock + date.zone) for date in written]
    years = _centuries({year for year, *_ in rows if len(year) == 2})
    return _from_iso([f"{years.get(year, year)}-{month:02}-{day:02}{time}" for year, month, day, time in rows])


def _centuries(short: set[str]) -> dict[str, int]:
    """Return two-digit years as the shortest span that ends within ten years from now: 58 to 01 is 1958 to 2001."""
    years = sorted(map(int, short)) or [0]
    horizon = datetime.date.today().year + 10
    last = years[np.diff(years, append=years[0] + 100).argmax()]
    return {year: horizon - (horizon - last) % 100 - (last - int(year)) % 100 for year in short}
