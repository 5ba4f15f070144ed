"""Give a column of cells its type, and find columns by name."""

import re
import unicodedata
from collections import Counter

import pandas as pd

from gpzoo._core.errors import listing, unknown
from gpzoo._workflow.tables.dates import MONTHS, dates_in_numbers, from_parts, read_dates
from gpzoo._workflow.tables.missing import NEVER_LABELS, SELDOM_LABELS, is_missing, mask_sentinels
from gpzoo._workflow.tables.numbers import numbers_among, read_numbers, strip_flags
from gpzoo._workflow.tables.options import Table, counted, fold, fold_name, quoted
from gpzoo._workflow.tables.zones import on_local_clock

_DURATION = re.compile(r"([0-9]{1,4} days? )?[0-9]{1,4}:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?")
_PARTS = [("year", "yr", "yyyy"), ("month", "mon", "mn", "mo", "mm"), ("day", "dy", "dd")]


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
        return pd.Series([None if cell in ("", *options.missing) else str(cell) for cell in table.columns[name]])
    strip_flags(table, name)
    cells = pd.Series(table.columns[name], dtype=object)
    distinct = [cell for cell in dict.fromkeys(table.columns[name]) if not is_missing(cell, options)]
    if not distinct:
        return pd.Series(float("nan"), index=cells.index)

    def spread(values: object) -> pd.Series:
        by_cell = pd.Series(values, index=pd.Index(distinct, dtype=object))
        return by_cell.reindex(pd.Index(cells, dtype=object)).reset_index(drop=True)

    if all(cell.lower() in ("true", "false") for cell in distinct):
        return spread([cell.lower() == "true" for cell in distinct])
    is_number = fold_name(name) in map(fold_name, options.number)
    if is_number and all(map(_DURATION.fullmatch, distinct)):
        return spread(pd.to_timedelta(distinct).total_seconds().to_numpy())
    if (numbers := read_numbers(table, name, distinct)) is not None:
        missing, keep = numbers_among(options.missing), numbers_among(options.keep)
        values = mask_sentinels(table, name, spread(numbers), missing, keep)
        return values if is_number or (coded := dates_in_numbers(table, name, values)) is None else coded
    if (dates := read_dates(table, name, distinct)) is not None:
        return spread(dates)
    labels = _labels(table, name)
    return pd.Series([labels.get(cell) for cell in cells])


def in_given_zone(table: Table, name: str, column: pd.Series) -> pd.Series:
    """The column, with the zone that the user gave if it holds times without one."""
    if table.options.timezone and column.dtype.kind == "M" and column.dt.tz is None:
        return on_local_clock(table, name, column, table.options.timezone)
    return column


def _labels(table: Table, name: str) -> dict[str, str]:
    """The label for each cell that is not missing: the commonest of its spellings."""
    options = table.options
    counts = Counter(table.columns[name])
    for cell in [cell for cell in counts if cell.lower() in NEVER_LABELS or cell in options.missing]:
        if cell not in options.keep:
            del counts[cell]
    others = [cell for cell in counts if cell.lower() not in SELDOM_LABELS]
    varied = len(others) > 20 or (len(others) > 1 and len(others) > 0.7 * sum(counts[cell] for cell in others))
    if (varied or "seq" in fold(name) or "peptide" in fold(name)) and all(c.isalpha() and c.isupper() for c in others):
        return {cell: cell for cell in counts}
    for cell in [cell for cell in counts if cell.lower() in SELDOM_LABELS and cell not in options.keep]:
        rows = counted(counts.pop(cell), "row")
        table.note(f'took "{cell}" for "missing" in {rows} of column "{name}". If it is a label, give --keep {cell}')
    if total := next((cell for cell in counts if fold(cell) in ("total", "subtotal", "grand total")), None):
        rows = counted(counts[total], "row")
        table.note(f'column "{name}" holds "{total}" in {rows}. If those are sums, drop them with --missing "{total}"')
    usual: dict[str, str] = {}
    for cell, _ in counts.most_common():
        usual.setdefault(fold(cell), unicodedata.normalize("NFC", " ".join(cell.split())))
    labels = {cell: usual[fold(cell)] for cell in counts}
    if merged := [cell for cell, label in labels.items() if cell.split() != label.split() and cell.isascii()]:
        table.note(
            f'read {quoted(merged[0])} as {quoted(labels[merged[0]])} in column "{name}". '
            f'If they differ, give --text "{name}".'
        )
    return labels


def date_parts(table: Table) -> list[str]:
    """The columns of the year, the month and perhaps the day, if the file has them."""
    names = {fold_name(name): name for name in table.columns if name not in table.verbatim}
    year, month, day = (next((names[form] for form in forms if form in names), None) for forms in _PARTS)
    if year is None or month is None:
        return []
    # "day" may as well hold the day of the week.
    numbered = day is not None and any(cell.isdigit() for cell in table.columns[day][:100])
    return [year, month, day] if day is not None and numbered else [year, month]


def join_date(table: Table, parts: list[str]) -> pd.Series | None:
    """One column of dates from the columns of their parts, or None if they are not that, as in year 2 of a trial."""
    columns = []
    for name in parts:
        column = read_column(table, name)
        if not pd.api.types.is_numeric_dtype(column):
            column = column.map(lambda cell: MONTHS.get(str(cell).lower().rstrip("."), 0), na_action="ignore")
        columns.append(column.astype(float))
    year, month, *day = columns
    dates = from_parts(year, month, day[0] if day else pd.Series(1.0, index=year.index))
    if (bad := dates.isna() & pd.concat(columns, axis=1).notna().all(axis=1)).any():
        if bad.mean() > 0.5:
            return None
        row = int(bad.argmax())
        cells = ", ".join(f"{name} {quoted(table.columns[name][row])}" for name in parts)
        raise table.error(f"{cells} is not a date.", table.lines[row])
    return dates
