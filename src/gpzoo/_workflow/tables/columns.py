"""Give a column its type, and find columns by name."""

import re

import numpy as np
import pandas as pd

from gpzoo._core.errors import listing, unknown
from gpzoo._workflow.tables.dates import read_dates
from gpzoo._workflow.tables.labels import read_labels
from gpzoo._workflow.tables.missing import is_missing, mask_codes
from gpzoo._workflow.tables.numbers import numbers_among, read_numbers
from gpzoo._workflow.tables.options import Table, fold_name
from gpzoo._workflow.tables.periods import dates_in_numbers
from gpzoo._workflow.tables.zones import on_local_clock

_DURATION = re.compile(r"([0-9]{1,4} days? )?[0-9]{1,4}:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?")


def find(table: Table, name: str) -> str:
    """The file's spelling of a column's name."""
    if name in table.columns:
        return name
    found = [column for column in table.columns if fold_name(column) == fold_name(name)]
    if len(found) > 1:
        raise table.error(f'"{name}" may be any of the columns {listing(found)}. Give its exact spelling.')
    if not found:
        raise table.error(str(unknown("column", name, table.columns)))
    return found[0]


def read_column(table: Table, name: str) -> pd.Series:
    """A column as numbers, dates, booleans or text, with NaN or NaT where a value is missing."""
    options = table.options
    if name in table.verbatim:
        cells = table.stored[name].convert_dtypes() if name in table.stored else table.columns[name]
        return pd.Series(
            [None if pd.isna(cell) or str(cell) in ("", *options.missing) else str(cell) for cell in cells]
        )
    is_number = options.is_number(name)
    column = table.stored[name] if name in table.stored else _parsed(table, name, is_number)
    if column.dtype.kind in "iuf":
        column = mask_codes(table, name, column, numbers_among(options.missing), numbers_among(options.keep))
        return column if is_number or (dates := dates_in_numbers(table, name, column)) is None else dates
    return column.dt.total_seconds() if is_number and column.dtype.kind == "m" else column


def _parsed(table: Table, name: str, is_number: bool) -> pd.Series:
    """Each distinct cell is read once."""
    cells = pd.Series(table.columns[name], dtype=object)
    distinct = [cell for cell in dict.fromkeys(table.columns[name]) if not is_missing(cell, table.options)]
    values: object = None
    if not distinct:
        values = None if cells.isin(table.options.keep).any() else np.empty(0)
    elif all(cell.lower() in ("true", "false") for cell in distinct):
        values = [cell.lower() == "true" for cell in distinct]
    elif is_number and all(map(_DURATION.fullmatch, distinct)):
        values = pd.to_timedelta(distinct)
    elif (values := read_numbers(table, name, distinct)) is None:
        values = read_dates(table, name, distinct)
    if values is None:
        return pd.Series([*map(read_labels(table, name).get, cells)])
    return pd.Series(values, pd.Index(distinct, dtype=object)).reindex(pd.Index(cells)).reset_index(drop=True)


def in_given_zone(table: Table, name: str, column: pd.Series) -> pd.Series:
    """The column, in the zone that the user gave if it holds times."""
    if not (zone := table.options.timezone) or column.dtype.kind != "M":
        return column
    return on_local_clock(table, name, column, zone) if column.dt.tz is None else column.dt.tz_convert(zone)
