"""Read tables as people save them: the same result as from the clean file, or an error that names the cause."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from gpzoo._core.errors import listing, unknown
from gpzoo._workflow.notes import tell
from gpzoo._workflow.tables.columns import find, in_given_zone, read_column
from gpzoo._workflow.tables.frames import (
    complete_rows,
    every_column,
    fillable_columns,
    named_columns,
    open_with_options,
)
from gpzoo._workflow.tables.new_rows import load_like
from gpzoo._workflow.tables.options import counted, fold_name

__all__ = ["load_like", "load_xy", "read_table", "read_xy"]


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a CSV, TSV, whitespace, xlsx, Parquet or FASTA file as people save it, with titles, units and footnotes.

    Columns become numbers, dates, booleans or text. Missing values become NaN, and their rows are kept. Columns of
    the year and the month (and the day), the week or the quarter become one column, `date`. Parquet files and
    workbooks keep their own types. Whatever is skipped or reinterpreted is reported in an `InputNote`.
    Messages spell the options as the command line does: `--date-order dmy` is `date_order="dmy"`.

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
            - `ignore_case`: True to take labels that differ in letter case for one, however common each spelling is.
            - `number`: columns of plain numbers, which are not dates, groups or the time, whatever they are called.
              Durations such as 1:05:30 become seconds.
            - `time`: the column that is the time. It is parsed even if it is stored as text.
            - `fill_missing`: True to keep rows that lack an input. It matters only to `read_xy`.

    Example:
        >>> import pathlib, tempfile
        >>> import gpzoo as gz
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "sales.csv")
        ...     _ = path.write_text("shop;sales\\nnorth;1.234,5\\nsouth;987,0\\n")
        ...     gz.read_table(path).to_dict("list")
        {'shop': ['north', 'south'], 'sales': [1234.5, 987.0]}
    """
    table = open_with_options(path, options)
    frame = pd.DataFrame(every_column(table))
    tell(*table.notes)
    return frame


def read_xy(
    path: str | os.PathLike[str], y: str, x: str | Sequence[str] | None = None, **options: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """Read the inputs and the target from a file, ready for `fit`, as `gpzoo fit` does.

    Rows with a missing value in one of these columns are dropped, and counted in an `InputNote`. With
    `fill_missing=True` a row is kept if all it lacks is numbers or labels among its inputs. The gaps stay NaN, and any
    model that is fitted to these inputs, or to some of their rows, fills them as `GP(fill_missing=True)` does.

    Args:
        path: A file that `read_table` can read.
        y: The column to predict. Names match in any letter case.
        x: The columns to predict it from. By default these are all the others.
        **options: Those of `read_table`. `time`, `number` and `fill_missing` are kept in the inputs' `attrs`.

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
    table = open_with_options(path, options, y)
    target = find(table, y)
    if x is None:
        inputs = every_column(table, but=target)
        for name in [name for name, column in inputs.items() if column.isna().all()]:
            table.note(f'left out column "{name}", which has no values.')
            del inputs[name]
    else:
        inputs = named_columns(table, [x] if isinstance(x, str) else list(x))
    if y in inputs or any(find(table, name) == target for name in inputs if name != "date"):
        raise table.error(f'column "{y}" is the one to predict, so it cannot also be an input.')
    if not inputs:
        raise table.error(f'there is no column besides "{y}" to predict it from. Add one, such as the time.')
    frame = pd.DataFrame({**inputs, y: in_given_zone(table, y, read_column(table, target))})
    fillable = fillable_columns(frame.drop(columns=y), table.options.time)
    offer = "To keep rows that lack an input, and fill it from the training rows, give --fill-missing."
    frame = complete_rows(table, frame, "dropped", fillable, offer).reset_index(drop=True)
    x_frame, spelling = frame.drop(columns=y), {fold_name(name): name for name in inputs}
    if table.options.fill_missing:
        x_frame.attrs["fill_missing"] = True
        if gaps := [f'{count:,} in "{name}"' for name, count in x_frame.isna().sum().items() if count]:
            table.note(
                f"kept {counted(x_frame.isna().any(axis=1).sum(), 'row')} with a missing input ({listing(gaps)}). "
                "Each fit fills the gaps from its own training rows, and marks them with an indicator."
            )
    if number := table.options.number:
        x_frame.attrs["number"] = [spelling[fold_name(name)] for name in number if fold_name(name) in spelling]
    if time := table.options.time:
        if fold_name(time) not in spelling:
            raise table.error(str(unknown("input column for the time", time, inputs)))
        x_frame.attrs["time"] = spelling[fold_name(time)]
    return x_frame, frame[y], table.notes
