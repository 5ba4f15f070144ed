"""From a file to typed columns and complete rows: the steps that every way of reading shares."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import listing
from gpzoo._workflow.tables.columns import find, in_given_zone, read_column
from gpzoo._workflow.tables.options import Table, check_options, counted, fold_name
from gpzoo._workflow.tables.periods import date_parts, join_parts
from gpzoo._workflow.tables.sources import open_table


def open_with_options(path: str | os.PathLike[str], options: dict[str, Any], wanted: str | None = None) -> Table:
    """The cells of a file, once the options and the columns that they name have been checked."""
    table = open_table(Path(path), check_options(options), wanted)
    table.verbatim |= {find(table, name) for name in table.options.text}
    for name in table.options.number:
        find(table, name)
    return table


def every_column(table: Table, but: str | None = None) -> dict[str, pd.Series]:
    """All the columns but one, with the parts of a date joined."""
    names = [name for name in table.columns if name != but]
    return named_columns(table, names, join="date" not in names)


def named_columns(table: Table, names: list[str], *, join: bool = True) -> dict[str, pd.Series]:
    """The columns under the given names. A date in parts is asked for as "date", or by the names of its parts."""
    in_parts = "date" in names and "date" not in table.columns and len(date_parts(table.columns)) > 0
    columns = {name: read_column(table, find(table, name)) for name in names if not (in_parts and name == "date")}
    free = [name for name in table.columns if name not in table.verbatim and not table.options.is_number(name)]
    if in_parts:
        parts = pd.DataFrame({name: read_column(table, name) for name in date_parts(free).values()})
        dates = join_parts(table, parts, asked=True)[0]
        columns["date"] = read_column(table, find(table, "date")) if dates is None else dates
        columns = {name: columns[name] for name in names}
    elif join and fold_name(table.options.time or "") not in map(fold_name, date_parts(free).values()):
        dates, used = join_parts(table, pd.DataFrame({n: c for n, c in columns.items() if find(table, n) in free}))
        columns = {"date" if name in used else name: dates if name in used else c for name, c in columns.items()}
    return {name: in_given_zone(table, name, column) for name, column in columns.items()}


def fillable_columns(inputs: pd.DataFrame, time: str | None = None) -> list[str]:
    """The inputs whose gaps can be filled: not a time, and not a lone input, without which a row says nothing."""
    times = [name for name in inputs if inputs[name].dtype.kind in "Mm" or fold_name(name) == fold_name(time or "")]
    return [name for name in inputs if name not in times] if inputs.shape[1] > 1 else []


def complete_rows(table: Table, frame: pd.DataFrame, action: str, fillable: list[str], offer: str) -> pd.DataFrame:
    """The rows without a missing value. A note counts the others, and starts with the `action` taken on them.

    Under the option `fill_missing`, a row may lack the `fillable` columns. Otherwise the note ends with the `offer`, if
    that option would have kept some rows.
    """
    for name, column in frame.select_dtypes("float").items():
        if (infinite := np.isinf(column)).any():
            cell = table.columns[find(table, name)][infinite.argmax()]
            raise table.bad_cell(
                find(table, name), cell, f"which cannot be fitted. Drop such rows with --missing={cell}"
            )
    missing = frame.isna()
    hopeless = missing.drop(columns=fillable).any(axis=1).to_numpy()
    dropped = hopeless if table.options.fill_missing else missing.any(axis=1).to_numpy()
    if dropped.any():
        where = listing([f'{count:,} in "{name}"' for name, count in missing[dropped].sum().items() if count])
        offer = f" {offer}" * bool((dropped & ~hopeless).any())
        if dropped.all():
            raise table.error(f"every row has a missing value ({where}). Choose other columns with --x or --y.{offer}")
        lines = listing(np.asarray(table.lines)[dropped].tolist(), 5)
        table.note(
            f"{action} {dropped.sum():,} of {counted(len(frame), 'row')} for a missing value ({where}), "
            f"on line{'s' * int(dropped.sum() > 1)} {lines}.{offer}"
        )
    return frame[~dropped].infer_objects()
