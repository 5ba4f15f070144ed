"""Read tables as people save them: the same result as from the clean file, or an error that names the cause."""

import os
from collections.abc import Sequence

import pandas as pd

from gpzoo._core.errors import tell, unknown
from gpzoo._core.wording import Option, counted, fold_name
from gpzoo._tables.columns import every_column, named_columns, read_column
from gpzoo._tables.new_rows import load_like
from gpzoo._tables.rows import complete_rows, fillable_columns, gaps_in
from gpzoo._tables.sources import open_table
from gpzoo._tables.table import Table
from gpzoo._tables.zones import in_given_zone

__all__ = ["load_like", "load_xy", "read_table", "read_xy"]


def read_table(path: str | os.PathLike[str], **options: object) -> pd.DataFrame:
    """Read a CSV, TSV, whitespace, xlsx, Parquet or FASTA file as people save it, with titles, units and footnotes.

    Columns become numbers, dates, booleans or text. Missing values become NaN, and their rows are kept. Columns of
    the year and the month (and the day), the week or the quarter become one column, `date`. Parquet files and
    workbooks keep their own types. Whatever is skipped or reinterpreted is reported in an `InputNote`.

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
            - `fill_missing`: False to drop rows that lack an input. It matters only to `read_xy`.

    Example:
        >>> import pathlib, tempfile
        >>> import gpzoo as gz
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "sales.csv")
        ...     _ = path.write_text("shop;sales\\nnorth;1.234,5\\nsouth;987,0\\n")
        ...     gz.read_table(path).to_dict("list")
        {'shop': ['north', 'south'], 'sales': [1234.5, 987.0]}
    """
    table = open_table(path, options)
    frame = pd.DataFrame(every_column(table))
    if percent := [name for name, unit in table.units.items() if unit == "%"]:
        frame.attrs["percent"] = percent  # A forecast keeps these within 0 and 100.
    tell(*table.notes)
    return frame


def read_xy(
    path: str | os.PathLike[str], y: str, x: str | Sequence[str] | None = None, **options: object
) -> tuple[pd.DataFrame, pd.Series]:
    """Read the inputs and the target from a file, ready for `fit`, as `gpzoo fit` does.

    A row is kept if all it lacks is numbers or labels among its inputs. The gaps stay NaN, and any model that is fitted
    to these inputs, or to some of their rows, fills them as `GP(fill_missing=True)` does. A row that lacks y, the time
    or its only input is dropped, and with `fill_missing=False` so is one that lacks anything. An `InputNote` counts
    both sorts. With `fill_missing=True` a model fills the gaps in new rows, even if these have none.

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
    path: str | os.PathLike[str], y: str, x: str | Sequence[str] | None = None, **options: object
) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Return what `read_xy` does, and its notes. Columns have the caller's spelling, and others are not parsed."""
    table = open_table(path, options, y)
    inputs = _inputs(table, y, x)
    frame = pd.DataFrame({**inputs, y: in_given_zone(table, y, read_column(table, y))})
    fillable = fillable_columns(frame.drop(columns=y), table.options.time)
    offer = f"To keep rows that lack an input, and fill it from the training rows, give {Option('fill_missing', True)}."
    frame = complete_rows(table, frame, "dropped", fillable, offer).reset_index(drop=True)
    target = frame.pop(y)
    if kept := frame.isna().any(axis=1).sum():
        table.note(
            f"kept {counted(kept, 'row')} with a missing input ({gaps_in(frame)}). "
            "Each fit fills the gaps from its own training rows, and marks them with an indicator. To drop such rows, "
            f"give {Option('fill_missing', False)}."
        )
    frame.attrs.update(_choices(table, list(frame), bool(kept)))
    return frame, target, table.notes


def _inputs(table: Table, y: str, x: str | Sequence[str] | None) -> dict[str, pd.Series]:
    """Return the columns that x names, or else all but y that have a value."""
    target = table.find(y)
    if x is None:
        inputs = every_column(table, but=target)
        for name in [name for name, column in inputs.items() if column.isna().all()]:
            table.note(f'left out column "{name}", which has no values.')
            del inputs[name]
    else:
        inputs = named_columns(table, [x] if isinstance(x, str) else list(x))
    if y in inputs or any(table.find(name) == target for name in inputs if name != "date"):
        raise table.error(f'column "{y}" is the one to predict, so it cannot also be an input.')
    if not inputs:
        raise table.error(f'there is no column besides "{y}" to predict it from. Add one, such as the time.')
    return inputs


def _choices(table: Table, inputs: list[str], has_gaps: bool) -> dict[str, object]:
    """Return the options that `reader_choices` will find, with the columns spelled as the inputs are."""
    options = table.options
    spelling = {fold_name(name): name for name in inputs}
    if options.time and fold_name(options.time) not in spelling:
        raise table.error(str(unknown("input column for the time", options.time, inputs)))
    time = options.time and spelling[fold_name(options.time)]
    number = [spelling[name] for name in map(fold_name, options.number) if name in spelling]
    choices = {"fill_missing": options.fill_missing or has_gaps, "number": number, "time": time}
    return {name: value for name, value in choices.items() if value}
