"""From a file's bytes to rows of cells: text, workbooks, Parquet and FASTA."""

import gzip
import importlib
import io
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import pandas as pd

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.wording import Code, Option, fold, fold_name, listing
from gpzoo._data.frames import as_pandas
from gpzoo._runtime.text import decode
from gpzoo._tables.dates import is_date
from gpzoo._tables.delimited import split_text
from gpzoo._tables.layout import arrange, names_column
from gpzoo._tables.missing import is_missing
from gpzoo._tables.numbers import is_number
from gpzoo._tables.options import as_options
from gpzoo._tables.table import MAX_BYTES, MAX_CHARACTERS, Row, Table, TypedCell


def open_table(path: str | os.PathLike[str], options: Mapping[str, object], wanted: str | None = None) -> Table:
    """Return the cells of a file, whose content tells its format. `wanted` is a column that it should have."""
    table = Table(str(Path(path)), options=as_options(options))
    data = _bytes(table)
    if data.startswith(b"PAR1") and b"\0" in data:
        _parquet(data, table)
    elif data.startswith(b"PK\x03\x04"):
        arrange(table, _workbook(data, table, wanted), wanted)
        _keep_types(table)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        raise table.error("an old .xls workbook, or one with a password. Save it as .xlsx or CSV, without a password.")
    else:
        lines = _lines(data, table)
        if next((line for line in lines if line.strip() and line[0] not in "#;"), "").startswith(">"):
            _fasta(lines, table)
        else:
            rows, comment = split_text(table, lines)
            arrange(table, rows, wanted, comment)
    if not table.lines:
        raise table.error("there are no rows of data.")
    for name, cells in table.columns.items():
        longest = "" if name in table.typed else max(cells, key=len)
        if len(longest) > MAX_CHARACTERS:
            raise table.bad_cell(name, longest, f"which is longer than the limit of {MAX_CHARACTERS:,} characters.")
    table.verbatim |= set(map(table.find, table.options.text))
    for name in table.options.number:
        table.find(name)  # A name that is not there is an error.
    return table


def _bytes(table: Table) -> bytes:
    try:
        with open(table.name, "rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            data = bytearray()
            while block := source.read(1 << 20):
                data += block
                _check_bytes(len(data), table)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {table.name}: {getattr(error, 'strerror', None) or error}.") from error
    return bytes(data)


def _check_bytes(size: int, table: Table) -> None:
    if size > MAX_BYTES:
        raise table.error(f"more than the limit of {MAX_BYTES / 1e6:g} MB. Save the rows and columns that you need.")


def _lines(data: bytes, table: Table) -> list[str]:
    try:
        text = decode(data, table.options.encoding)
    except LookupError as error:
        raise InputError(f"{str(error).capitalize()}. Usual ones are utf-8, utf-16 and cp1252.") from error
    except UnicodeError as error:
        expected = table.options.encoding or "UTF-8, UTF-16 or Windows-1252"
        raise table.error(f"not text in {expected}. If it is a table, give its {Option('encoding')}.") from error
    return io.StringIO(text.replace("\0", ""), newline=None).readlines()  # Fixed-width exports pad cells with NUL.


def _extra(module: str, extra: str, table: Table) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise table.error(f'reading it needs an extra: pip install "numpyro-gpzoo[{extra}]"') from error


def _cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return (value or "").strip()
    cell = TypedCell(value)
    cell.value = value
    return cell


def _workbook(data: bytes, table: Table, wanted: str | None) -> list[Row]:
    openpyxl = _extra("openpyxl", "excel", table)
    sheets: dict[str, list[Row]] = {}
    try:
        _check_bytes(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()), table)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions that hold no data
            size = 0
            for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some writers record a range that leaves rows out.
                rows = sheets[sheet.title] = []
                for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                    size += len(values)
                    table.check_size(size)
                    cells = [_cell(value) for value in values]
                    if any(cells):
                        rows.append(Row(line, cells))
    except InputError:
        raise
    except Exception as error:  # A damaged workbook raises whatever its zip and XML parsers do.
        raise table.error(f"not a readable .xlsx workbook ({error}). Save it again, as .xlsx or CSV.") from error
    rows = _choose_sheet(sheets, table, wanted)
    width = max((len(row.cells) for row in rows), default=0)
    table.check_size(width * len(rows))
    return [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows if not cells[0].startswith("# ")]


def _choose_sheet(sheets: dict[str, list[Row]], table: Table, wanted: str | None) -> list[Row]:
    asked, option = table.options.sheet, Option("sheet", Code("NAME"))
    if asked is not None:
        for name, rows in sheets.items():
            if fold(name) == fold(asked):
                return rows
        raise unknown("sheet", asked, sheets)
    filled = [name for name, rows in sheets.items() if rows]
    tables = [name for name in filled if sum(sum(map(bool, row.cells)) > 1 for row in sheets[name]) > 1] or filled
    fitting = [name for name in tables if any(names_column(row, wanted) for row in sheets[name][:100])] or tables
    if len(fitting) > 1:
        raise table.error(f"several sheets hold a table ({listing(fitting)}). Choose one with {option}.")
    if len(filled) > 1:
        table.note(f'read the sheet "{fitting[0]}". Choose another with {option}.')
    return sheets[fitting[0]] if fitting else []


def _keep_types(table: Table) -> None:
    """A workbook gives each cell a type. It has none for 2021Q1 or 12 kg, so such text is read as in a text file."""
    texts = {}
    for name, cells in table.columns.items():
        present = [cell for cell in cells if not is_missing(cell, table.options)]
        values: dict[str, object] = {cell: cell.value for cell in present if isinstance(cell, TypedCell)}
        if not values:
            texts[name] = present
            continue
        column = pd.Series([values.get(cell) for cell in cells])
        if column.dtype != object and all(cell in values for cell in present):
            table.typed[name] = column
    has_numbers = any(column.dtype.kind in "if" for column in table.typed.values())  # Some exports write only text.
    for name, cells in texts.items():
        codes = all(map(str.isdigit, cells)) or 2 * len(set(cells)) <= len(cells)  # and not measurements
        if codes and any(is_number(cell) if has_numbers else re.match(r"0\d", cell) for cell in cells[:100]):
            _keep_text(table, name, cells)


def _keep_text(table: Table, name: str, cells: list[str]) -> None:
    """Text stays text, unless an option asks for the numbers or the dates that it spells."""
    options = table.options
    sample = [cell for cell in cells[:100] if not is_missing(cell, table.options)]
    numbers, dates = (bool(sample) and all(map(spells, sample)) for spells in (is_number, is_date))
    named = table.has_plain_numbers(name) or fold_name(name) == fold_name(options.time or "")
    if not (named or (numbers and options.decimal) or (dates and options.date_order)):
        table.verbatim.add(name)
        if (numbers or dates) and name not in options.text:
            way = Option("date_order") if dates else f"{Option('number', name)} or {Option('decimal')}"
            table.note(f'column "{name}" is stored as text, so it holds labels. To read what they spell, give {way}.')


def _parquet(data: bytes, table: Table) -> None:
    parquet = _extra("pyarrow.parquet", "parquet", table)
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        table.check_size(file.metadata.num_rows * file.metadata.num_columns)
        frame = as_pandas(file.read())
        if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
            frame = frame.reset_index()
    except InputError:
        raise
    except Exception as error:  # Arrow's errors share no base with pandas'.
        raise table.error(f"not a readable Parquet file ({error}).") from error
    table.lines = range(1, len(frame) + 1)
    for name, column in frame.reset_index(drop=True).rename(columns=lambda name: str(name).strip()).items():
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        elif column.dtype.kind in "iuf" and pd.api.types.is_extension_array_dtype(column):
            column = pd.Series(column.to_numpy())  # The gaps of pandas' nullable numbers become NaN.
        if column.dtype.kind != "O" or pd.api.types.infer_dtype(column) in ("boolean", "categorical"):
            table.columns[name] = column.array
            table.typed[name] = column
        else:
            table.columns[name] = cells = list(column.map(str, na_action="ignore").fillna(""))
            _keep_text(table, name, cells)


def _fasta(lines: list[str], table: Table) -> None:
    starts: list[int] = []
    titles: list[list[str]] = []
    pieces: list[list[str]] = []
    for number, line in enumerate(lines, 1):
        if line.startswith(">"):
            starts.append(number)
            titles.append([*line[1:].strip().split(maxsplit=1), "", ""])
            pieces.append([])
        elif line.strip() and line[0] not in "#;":
            letters = "".join(line.split()).upper()
            if not all(letter.isalpha() or letter in "*-." for letter in set(letters)):
                raise table.error("it starts with > like a FASTA file, but this line is not a sequence.", number)
            pieces[-1].append(letters)
    table.lines = starts
    table.columns["id"] = [title[0] for title in titles]
    if any(title[1] for title in titles):
        table.columns["description"] = [title[1] for title in titles]
    table.columns["sequence"] = ["".join(piece).removesuffix("*") for piece in pieces]
    table.verbatim.add("sequence")
