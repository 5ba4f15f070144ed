"""Read tables as people save them: the same result as from the clean file, or an error that names the cause."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import listing
from gpzoo._workflow.tables.columns import date_parts, find, join_date, read_column
from gpzoo._workflow.tables.options import Table, check_options, counted, fold, fold_name, quoted
from gpzoo._workflow.tables.sources import open_table

__all__ = ["check_options", "load_like", "load_xy", "read_table"]


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a CSV, TSV, whitespace, xlsx, Parquet or FASTA file.

    Columns become numbers, dates, booleans or text. Missing values become NaN, and their rows are kept. Columns of
    the year, the month and the day become one column, `date`. Whatever is skipped or reinterpreted is reported in a
    `UserWarning`. Messages spell the options as the command line does: `--date-order dmy` is `date_order="dmy"`.

    Options, each needed only where the file does not tell:
        separator: one character, "tab" or "space" (any run of white space).
        decimal: "." or ",".
        date_order: "dmy", "mdy" or "ymd".
        encoding: a Python codec, for text that is not UTF-8, UTF-16 or Windows-1252.
        sheet: the name of a workbook's sheet.
        header: the line that names the columns, counted from 1.
        names: the columns' names, for a file that has none.
        missing: more words or numbers that mean "missing".
        keep: words or numbers, such as "NA" or -999, that do not mean "missing" in this file.
        text: columns to take letter for letter, whatever they look like.
    """
    table = _open(path, options)
    frame = pd.DataFrame(_every_column(table))
    for note in table.notes:
        warnings.warn(note, stacklevel=2)
    return frame


def load_xy(
    path: str | os.PathLike[str], y: str, x: str | Sequence[str] | None = None, **options: Any
) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """The complete rows of the columns `x` (by default all but `y`) and `y`, and notes to show to the user.

    Names match in any letter case, and the result has the caller's spelling. Other columns are not parsed.
    """
    table = _open(path, options, y)
    target = find(table, y)
    if x is None:
        inputs = _every_column(table, but=target)
        for name in [name for name, column in inputs.items() if column.isna().all()]:
            table.note(f'left out column "{name}", which has no values.')
            del inputs[name]
    else:
        inputs = _named_columns(table, [x] if isinstance(x, str) else list(x))
    if y in inputs or any(find(table, name) == target for name in inputs if name != "date"):
        raise table.error(f'column "{y}" is the one to predict, so it cannot also be an input.')
    if not inputs:
        raise table.error(f'there is no column besides "{y}" to predict it from. Add one, such as the time.')
    frame = _complete_rows(table, pd.DataFrame({**inputs, y: read_column(table, target)}))
    return frame.drop(columns=y), frame[y], table.notes


def load_like(path: str | os.PathLike[str], like: pd.DataFrame, **options: Any) -> tuple[pd.DataFrame, list[str]]:
    """The complete rows of the columns that `like` has, with its labels spelled its way, and notes for the user."""
    names = [str(name) for name in like.columns]
    table = _open(path, options, names[0])
    labels = {str(name): set(column) for name, column in like.items() if _kind(column) == "text"}
    # A few rows cannot tell that "NA" or "007" is a label, but the training data can.
    table.verbatim |= {find(table, name) for name in labels}
    columns = _named_columns(table, names, join=False)
    for name, known in labels.items():
        spelling = {fold(label): label for label in sorted(known)} | {label: label for label in known}
        columns[name] = columns[name].map(lambda c, s=spelling: s.get(c, s.get(fold(c), c)), na_action="ignore")
        if 2 * len(known) <= len(like) and (new := sorted(set(columns[name].dropna()) - known)):
            table.note(f'column "{name}" has labels that the fit has not seen: {listing([*map(quoted, new)])}.')
    frame = _complete_rows(table, pd.DataFrame(columns))
    for name, (_, column) in zip(names, like.items(), strict=True):
        if _kind(frame[name]) != _kind(column):
            raise table.error(f'column "{name}" holds {_kind(frame[name])}, but the fit had {_kind(column)} there.')
    return frame.set_axis(like.columns, axis=1), table.notes


def _open(path: str | os.PathLike[str], options: dict[str, Any], wanted: str | None = None) -> Table:
    table = open_table(Path(path), check_options(options), wanted)
    table.verbatim |= {find(table, name) for name in table.options.text}
    return table


def _kind(column: pd.Series) -> str:
    if pd.api.types.is_datetime64_any_dtype(column):
        return "dates"
    return "numbers" if pd.api.types.is_numeric_dtype(column) else "text"


def _every_column(table: Table, but: str | None = None) -> dict[str, pd.Series]:
    names = [name for name in table.columns if name != but]
    return _named_columns(table, names, join="date" not in names)


def _named_columns(table: Table, names: list[str], *, join: bool = True) -> dict[str, pd.Series]:
    """The columns under the given names. A date in parts is asked for as "date", or by its year and month."""
    parts = date_parts(table)
    folded = [fold_name(name) for name in names]
    asked = [part for part in parts if fold_name(part) in folded]
    dates = join_date(table, asked) if join and parts and asked[:2] == parts[:2] else None
    columns = {}
    for name in names:
        if dates is not None and fold_name(name) in map(fold_name, asked):
            columns["date"] = dates
        elif name == "date" and name not in table.columns and parts and (whole := join_date(table, parts)) is not None:
            columns[name] = whole
        else:
            columns[name] = read_column(table, find(table, name))
    return columns


def _complete_rows(table: Table, frame: pd.DataFrame) -> pd.DataFrame:
    for name, column in frame.select_dtypes("float").items():
        if (infinite := np.isinf(column)).any():
            cell = table.columns[find(table, name)][infinite.argmax()]
            raise table.bad_cell(
                find(table, name), cell, f"which cannot be fitted. Drop such rows with --missing={cell}"
            )
    missing = frame.isna()
    dropped = missing.any(axis=1).to_numpy()
    if dropped.any():
        where = listing([f'{count:,} in "{name}"' for name, count in missing.sum().items() if count])
        if dropped.all():
            raise table.error(f"every row has a missing value ({where}). Choose other columns with --x or --y.")
        lines = listing(np.asarray(table.lines)[dropped].tolist(), 5)
        table.note(
            f"dropped {dropped.sum():,} of {counted(len(frame), 'row')} for a missing value ({where}), "
            f"on line{'s' * int(dropped.sum() > 1)} {lines}."
        )
    return frame[~dropped].reset_index(drop=True).infer_objects()
