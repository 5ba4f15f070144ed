"""Give each column of a table its type, and join the parts of a date."""

import re

import numpy as np
import pandas as pd

from gpzoo._core.wording import fold_name
from gpzoo._data.frames import holds_durations
from gpzoo._tables.dates import read_dates
from gpzoo._tables.labels import read_labels
from gpzoo._tables.missing import is_missing, mask_codes
from gpzoo._tables.numbers import numbers_among, read_numbers
from gpzoo._tables.periods import coded_dates, date_parts, joined_dates
from gpzoo._tables.table import Table
from gpzoo._tables.zones import in_given_zone

_DURATION = re.compile(r"([0-9]{1,4} days? )?[0-9]{1,4}:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?")


def every_column(table: Table, but: str | None = None) -> dict[str, pd.Series]:
    """Return all the columns but one, with the parts of a date joined."""
    names = [name for name in table.columns if name != but]
    return named_columns(table, names, join="date" not in names)


def named_columns(table: Table, names: list[str], *, join: bool = True) -> dict[str, pd.Series]:
    """Return the columns under the given names. A date in parts is asked for as "date", or by its parts if `join`."""
    free = [name for name in table.columns if name not in table.verbatim and not table.has_plain_numbers(name)]
    parts = [str(name) for name in date_parts(free).values()]
    like, dates = table.training_dates("date"), None
    if "date" in names and "date" not in table.columns and parts:
        frame = pd.DataFrame({name: read_column(table, name) for name in parts})
        dates, _ = joined_dates(frame, table, like, asked=True)
        join = False
    columns = {name: dates if name == "date" and dates is not None else read_column(table, name) for name in names}
    if join and fold_name(table.options.time or "") not in map(fold_name, parts):
        frame = pd.DataFrame({name: column for name, column in columns.items() if table.find(name) in free})
        dates, used = joined_dates(frame, table, like)
        columns = dict(("date", dates) if name in used else (name, column) for name, column in columns.items())
    return {name: in_given_zone(table, name, column) for name, column in columns.items()}


def read_column(table: Table, name: str) -> pd.Series:
    """Return a column as numbers, dates, booleans or text, with NaN or NaT where a value is missing."""
    name, options = table.find(name), table.options
    if name in table.verbatim:
        cells = table.typed[name].convert_dtypes() if name in table.typed else table.columns[name]
        absent = ("", *options.missing)
        return pd.Series([None if pd.isna(cell) or str(cell) in absent else str(cell) for cell in cells])
    column = table.typed[name] if name in table.typed else _parsed(table, name)
    if holds_durations(column) and table.has_plain_numbers(name):
        return column.dt.total_seconds()
    if column.dtype.kind not in "iuf":
        return column
    column = mask_codes(table, name, column, numbers_among(options.missing), numbers_among(options.keep))
    if table.has_plain_numbers(name):
        return column
    dates = coded_dates(column.rename(name), table, table.training_dates(name))
    return column if dates is None else dates


def _parsed(table: Table, name: str) -> pd.Series:
    """Return the values of a column of text. Each distinct cell is read once."""
    cells = pd.Index(table.columns[name], dtype=object)
    distinct = [cell for cell in dict.fromkeys(table.columns[name]) if not is_missing(cell, table.options)]
    takes_durations = table.has_plain_numbers(name) or (name in table.like and holds_durations(table.like[name]))
    values: object
    if not distinct:
        values = None if cells.isin(table.options.keep).any() else np.empty(0)
    elif all(cell.lower() in ("true", "false") for cell in distinct):
        values = [cell.lower() == "true" for cell in distinct]
    elif takes_durations and all(map(_DURATION.fullmatch, distinct)):
        values = pd.to_timedelta(distinct)
    else:
        values = read_numbers(table, name, distinct) or read_dates(table, name, distinct)
    if values is None:
        return pd.Series([*map(read_labels(table, name).get, cells)])
    return pd.Series(values, pd.Index(distinct, dtype=object)).reindex(cells).reset_index(drop=True)
