"""The columns of a long table: which they are, and what they hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, tell, unknown
from gpzoo._core.wording import fold_name, quoted
from gpzoo._data.frames import as_pandas
from gpzoo._data.inputs import as_frame, kind_of, label
from gpzoo._defaults.columns import is_named_like_time
from gpzoo._tables.periods import coded_dates, joined_dates
from gpzoo._tables.table import Source

RESULTS = ("mean", "median", "sd", "lower", "upper", "trusted")
COMPONENT = "component_"
"""The prefix of the columns that hold the parts of a forecast."""
MOST_PANELS = 12
"""The series that a picture shows, and so those whose shocks a forecast lists."""


def as_table(table: Any, what: str) -> pd.DataFrame:
    """The table with its rows numbered, and with a named index or an index of dates among its columns."""
    table = as_pandas(table)
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"{what.capitalize()} must be a table of pandas, polars or Arrow, not a {type(table).__name__}."
        )
    if table.empty:
        raise InputError(f"{what.capitalize()} has no rows.")
    if not table.columns.is_unique:
        raise InputError(f"{what.capitalize()} has two columns of one name. Rename or drop one.")
    if isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex) and table.index.name is None:
        table = table.rename_axis("date")
    is_data = all(name is not None and name not in table for name in table.index.names)
    return table.reset_index(drop=not is_data)


def find_column(table: pd.DataFrame, name: Any, what: str) -> Any:
    """The column of this name, or else the only one that has it in another letter case."""
    if isinstance(name, str | int) and name in table:
        return name
    alike = [column for column in table if fold_name(str(column)) == fold_name(str(name))]
    if len(alike) != 1:
        raise unknown(what, name, table)
    return alike[0]


def find_time(table: pd.DataFrame, free: Sequence[Any]) -> Any:
    """The only column of dates, or else the only one that is named like time, or else the only one there is.

    If the time is in parts, such as a year and a week, the table gains it as the column "date".
    """
    dates = [name for name in free if table[name].dtype.kind in "Mm" or isinstance(table[name].dtype, pd.PeriodDtype)]
    if not dates and "date" not in table and (joined := joined_date(table[list(free)])[0]) is not None:
        table["date"] = joined
        return "date"
    coded = (
        name for name in free if table[name].dtype.kind in "iuf" and _coded(table[name], "the table")[0] is not None
    )
    options = dates or list(coded) or [name for name in free if is_named_like_time(str(name))] or list(free)
    if not options:
        raise InputError("The table has no column for the time. Add one, of dates or of step numbers.")
    if len(options) > 1:
        raise InputError(f"The time could be {' or '.join(quoted(str(name)) for name in options[:8])}. Give --time.")
    return options[0]


def joined_date(frame: pd.DataFrame, what: str = "the table", like: pd.Series | None = None) -> tuple[Any, list[Any]]:
    """The dates that columns such as a year and a week hold between them, or None, and those columns."""
    source = Source(what.capitalize(), range(1, len(frame) + 1))
    joined = joined_dates(
        frame, source, like if like is not None and kind_of(like) == "date" else None, like is not None
    )
    tell(*source.notes)
    return joined


def _coded(column: pd.Series, what: str, like: pd.Series | None = None) -> tuple[pd.Series | None, list[str]]:
    source = Source(what.capitalize(), range(1, len(column) + 1))
    return coded_dates(column, source, like), source.notes


def as_input(column: pd.Series) -> pd.Series:
    """A column as floats, dates, durations or text."""
    return as_frame(column.to_frame()).iloc[:, 0]


def as_times(column: pd.Series, what: str, like: pd.Series | None = None) -> pd.Series:
    """A column as dates, durations or numbers. Codes such as 202103 become dates, of the same kind as those `like`.

    Text must hold dates in ISO 8601, which can be read in only one way.
    """
    times = as_input(column)
    if kind_of(times) == "text":
        try:
            return pd.to_datetime(times, format="ISO8601")
        except ValueError:
            raise InputError(
                f"{quoted(str(column.name))} in {what} holds text that is not dates such as 2021-03-04 in one time "
                "zone. Convert it with pd.to_datetime, or read the file with gz.read_table."
            ) from None
    if kind_of(times) == "number" and np.isinf(times).any():
        raise InputError(f"{quoted(str(column.name))} in {what} holds an infinite time. Drop that row.")
    if kind_of(times) == "number" and (like is None or kind_of(like) == "date"):
        dates, notes = _coded(times, what, like)
        tell(*notes)
        return times if dates is None else dates
    return times


def as_observations(column: pd.Series) -> pd.Series:
    values = as_input(column)
    if kind_of(values) != "number":
        raise InputError(f"{quoted(str(column.name))} does not hold numbers, so it cannot be forecast. Name another.")
    return values


def series_name(labels: Sequence[Any]) -> str:
    """How a message names the series that has these labels."""
    return f"series {', '.join(quoted(label(value)) for value in labels)}" if len(labels) else "the series"


def show_time(time: Any) -> str:
    return str(time.date()) if isinstance(time, pd.Timestamp) and time == time.normalize() else label(time)
