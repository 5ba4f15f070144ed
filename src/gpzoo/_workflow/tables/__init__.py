"""Read tables as people save them: the same result as from the clean file, or an error that names the cause."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import listing, unknown
from gpzoo._workflow.notes import tell
from gpzoo._workflow.tables.columns import date_parts, find, in_given_zone, join_date, read_column
from gpzoo._workflow.tables.missing import NEVER_LABELS
from gpzoo._workflow.tables.options import Table, check_options, counted, fold, fold_name, quoted
from gpzoo._workflow.tables.sources import open_table
from gpzoo._workflow.tables.zones import in_zone_of

__all__ = ["check_options", "load_like", "load_xy", "read_table", "read_xy"]


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a CSV, TSV, whitespace, xlsx, Parquet or FASTA file as people save it, with titles, units and footnotes.

    Columns become numbers, dates, booleans or text. Missing values become NaN, and their rows are kept. Columns of
    the year, the month and the day become one column, `date`. Whatever is skipped or reinterpreted is reported in an
    `InputNote`. Messages spell the options as the command line does: `--date-order dmy` is `date_order="dmy"`.

    Args:
        path: The file, which may be gzipped. Its content tells its format.
        **options: Each is needed only where the file does not tell.

            - `separator`: one character, "tab" or "space" (any run of white space).
            - `decimal`: "." or ",".
            - `date_order`: "dmy", "mdy" or "ymd".
            - `timezone`: a name such as "Europe/Paris". Times without an offset from UTC are read on its clock, and
              those with one are converted to it. By default a column gets a zone that has its offsets, if it has any.
            - `encoding`: a Python codec, for text that is not UTF-8, UTF-16 or Windows-1252.
            - `sheet`: the name of a workbook's sheet.
            - `header`: the line that names the columns, counted from 1.
            - `names`: the columns' names, for a file that has none.
            - `missing`: more words or numbers that mean "missing".
            - `keep`: words or numbers, such as "NA" or -999, that do not mean "missing" in this file.
            - `text`: columns to take letter for letter, whatever they look like.
            - `number`: columns of plain numbers, which are not dates, groups or the time, whatever they are called.
              Durations such as 1:05:30 become seconds.
            - `time`: the column that is the time. It matters only to `read_xy`.

    Example:
        >>> import pathlib, tempfile
        >>> import gpzoo as gz
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "sales.csv")
        ...     _ = path.write_text("shop;sales\\nnorth;1.234,5\\nsouth;987,0\\n")
        ...     gz.read_table(path).to_dict("list")
        {'shop': ['north', 'south'], 'sales': [1234.5, 987.0]}
    """
    table = _open(path, options)
    frame = pd.DataFrame(_every_column(table))
    tell(*table.notes)
    return frame


def read_xy(
    path: str | os.PathLike[str], y: str, x: str | Sequence[str] | None = None, **options: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """Read the inputs and the target from a file, ready for `fit`, as `gpzoo fit` does.

    Rows with a missing value in one of these columns are dropped, and counted in an `InputNote`.

    Args:
        path: A file that `read_table` can read.
        y: The column to predict. Names match in any letter case.
        x: The columns to predict it from. By default these are all the others.
        **options: Those of `read_table`. `time` and `number` are kept in the inputs' `attrs`, for `suggest`.

    Returns:
        The inputs and the target.

    Example:
        >>> import pathlib, tempfile
        >>> import gpzoo as gz
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "trial.csv")
        ...     _ = path.write_text("dose,age,response\\n1,30,0.5\\n2,41,0.9\\n")
        ...     x, y = gz.read_xy(path, "response")
        >>> list(x), y.tolist()
        (['dose', 'age'], [0.5, 0.9])
    """
    inputs, target, notes = load_xy(path, y, x, **options)
    tell(*notes)
    return inputs, target


def load_xy(
    path: str | os.PathLike[str], y: str, x: str | Sequence[str] | None = None, **options: Any
) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """The same as `read_xy`, with the notes returned. Columns have the caller's spelling; others are not parsed."""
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
    frame = pd.DataFrame({**inputs, y: in_given_zone(table, y, read_column(table, target))})
    frame = _complete_rows(table, frame, "dropped").reset_index(drop=True)
    x_frame, spelling = frame.drop(columns=y), {fold_name(name): name for name in inputs}
    if number := table.options.number:
        x_frame.attrs["number"] = [spelling[fold_name(name)] for name in number if fold_name(name) in spelling]
    if time := table.options.time:
        if fold_name(time) not in spelling:
            raise table.error(str(unknown("input column for the time", time, inputs)))
        x_frame.attrs["time"] = spelling[fold_name(time)]
    return x_frame, frame[y], table.notes


class NewRows(NamedTuple):
    """A file of inputs to predict at. Both frames are indexed by the file's line numbers.

    Attributes:
        x: The rows that have every input, with the training data's names and labels.
        whole: Every row and column: the inputs as they were read, and the others letter for letter.
        notes: What the user must be told.
    """

    x: pd.DataFrame
    whole: pd.DataFrame
    notes: list[str]


def load_like(path: str | os.PathLike[str], like: pd.DataFrame, **options: Any) -> NewRows:
    """Read new values of the columns that `like` has, in its way of writing labels and times."""
    table = _open(path, options, like.columns[0])
    labels = {name: set(column) for name, column in like.items() if _kind(column) == "text"}
    # A few rows cannot tell that "NA" or "007" is a label, or that 202103 is a number, but the training data can.
    table.verbatim |= {find(table, name) for name in labels}
    table.options = replace(table.options, number=tuple(name for name in like if _kind(like[name]) == "numbers"))
    columns = _named_columns(table, list(like), join=False)
    for name, known in labels.items():
        spelling = {fold(label): label for label in sorted(known)} | {label: label for label in known}
        columns[name] = columns[name].map(lambda c, s=spelling: s.get(c, s.get(fold(c), c)), na_action="ignore")
        # Such a word is a label only if the fit has it.
        absent = {cell for cell in set(columns[name].dropna()) - known if cell.lower() in NEVER_LABELS}
        columns[name] = columns[name].mask(columns[name].isin(absent - set(table.options.keep)))
        if 2 * len(known) <= len(like) and (new := sorted(set(columns[name].dropna()) - known)):
            table.note(f'column "{name}" has labels that the fit has not seen: {listing([*map(quoted, new)])}.')
    for name in like:
        if _kind(columns[name]) == _kind(like[name]) == "dates":
            columns[name] = in_zone_of(table, name, columns[name], like[name])
    inputs = pd.DataFrame(columns).set_axis(table.lines)
    x = _complete_rows(table, inputs, "left empty the results of")
    for name in like:
        if _kind(x[name]) != _kind(like[name]):
            raise table.error(f'column "{name}" holds {_kind(x[name])}, but the fit had {_kind(like[name])} there.')
    return NewRows(x, _among_other_columns(table, inputs), table.notes)


def _among_other_columns(table: Table, inputs: pd.DataFrame) -> pd.DataFrame:
    """The whole file in its own order, with these inputs in place of the cells that they were read from."""
    in_file = set(map(fold_name, table.columns))
    renamed = {find(table, name): name for name in inputs if fold_name(name) in in_file}
    joined = [name for name in inputs if name not in renamed.values()]
    cells = pd.DataFrame(table.columns, index=table.lines, dtype=object).rename(columns=renamed)
    whole = pd.concat([inputs, cells.drop(columns=list(renamed.values()))], axis=1)[[*joined, *cells]]
    empty = [line for line in table.empty_lines if table.header_line < line < table.lines[-1]]
    return whole.reindex(sorted([*table.lines, *empty]))


def _open(path: str | os.PathLike[str], options: dict[str, Any], wanted: str | None = None) -> Table:
    table = open_table(Path(path), check_options(options), wanted)
    table.verbatim |= {find(table, name) for name in table.options.text}
    for name in table.options.number:
        find(table, name)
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
    return {name: in_given_zone(table, name, column) for name, column in columns.items()}


def _complete_rows(table: Table, frame: pd.DataFrame, action: str) -> pd.DataFrame:
    """The rows without a missing value. A note counts the others, and starts with the `action` taken on them."""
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
            f"{action} {dropped.sum():,} of {counted(len(frame), 'row')} for a missing value ({where}), "
            f"on line{'s' * int(dropped.sum() > 1)} {lines}."
        )
    return frame[~dropped].infer_objects()
