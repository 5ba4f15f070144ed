"""The reader's options and limits, and the raw table that its stages pass along."""

import dataclasses
import re
import unicodedata
import zoneinfo
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, NamedTuple

import pandas as pd

from gpzoo._core.errors import InputError, unknown

MAX_BYTES = 500_000_000  # after decompression
MAX_CELLS = 20_000_000
MAX_CHARACTERS = 100_000  # in one cell or sequence

SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "whitespace": " "}
_ZONE_HINT = " Give a name such as Europe/Paris, America/New_York or UTC."


@dataclass(frozen=True)
class Options:
    """What the user has settled; the rest is found from the file. `read_table` describes each."""

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    timezone: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: int | None = None
    names: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    time: str | None = None
    fill_missing: bool = False
    ignore_case: bool = False

    def is_number(self, name: str) -> bool:
        return fold_name(name) in map(fold_name, self.number)


def check_options(given: dict[str, Any]) -> Options:
    """Refuse a mistyped option or value."""
    known = [option.name for option in dataclasses.fields(Options)]
    values: dict[str, Any] = {}
    for name, value in given.items():
        if name not in known:
            raise unknown("option for reading a table", name, known)
        if value is None:
            continue
        if name in ("names", "missing", "keep", "text", "number"):
            items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            values[name] = tuple(str(item).strip() for item in items)
        elif name in ("fill_missing", "ignore_case"):
            if type(value) is not bool:
                raise InputError(f"{name} is true or false, not {value!r}.")
            values[name] = value
        elif name == "header":
            if type(value) is not int or value < 1:
                raise InputError(f"header is the line that names the columns, counted from 1, not {value!r}.")
            values[name] = value
        else:
            values[name] = SEPARATORS.get(str(value), str(value)) if name == "separator" else str(value)
    options = Options(**values)
    if options.decimal not in (None, ".", ","):
        raise InputError(f'decimal is "." or ",", not "{options.decimal}".')
    if options.date_order not in (None, "dmy", "mdy", "ymd"):
        raise unknown("date order", options.date_order, ["dmy", "mdy", "ymd"])
    if options.separator is not None and (len(options.separator) != 1 or options.separator in '"\r\n'):
        raise InputError(f'The separator is one character, "tab" or "space", not {options.separator!r}.')
    if options.timezone is not None and options.timezone not in (zones := zoneinfo.available_timezones()):
        raise InputError(str(unknown("time zone", options.timezone, zones)).partition(" The choices")[0] + _ZONE_HINT)
    return options


class Stored(str):
    """A workbook's number, date or boolean. Its text serves to find the header, and its `value` is what is read."""

    value: Any


class Row(NamedTuple):
    """The cells that start on one line of the file."""

    line: int
    cells: list[str]


@dataclass
class Table:
    """A file's cells, by column, and what the reader has learned about them.

    Attributes:
        lines: The line on which each row starts.
        header_line: The last line above the data that is not empty.
        empty_lines: The lines that hold a row whose cells are all empty. They are not among the rows.
        stored: The columns that the file gives a type other than text. They are not parsed.
        like: The training data's columns, when these are new rows.
        verbatim: The columns to take letter for letter.
        zones: The time zone that a column is expected to have: the training data's.
        notes: What the user must be told.
    """

    file: str
    options: Options
    separator: str | None = None
    columns: dict[str, Sequence[Any]] = field(default_factory=dict)
    lines: Sequence[int] = ()
    header_line: int = 0
    empty_lines: list[int] = field(default_factory=list)
    stored: dict[str, pd.Series] = field(default_factory=dict)
    like: dict[str, pd.Series] = field(default_factory=dict)
    verbatim: set[str] = field(default_factory=set)
    zones: dict[str, tzinfo] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, message: str) -> None:
        if (note := f"{self.file}: {message}") not in self.notes:
            self.notes.append(note)

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.file}{'' if line is None else f', line {line}'}: {message}")

    def bad_cell(self, column: str, cell: str, cause: str) -> InputError:
        """The error for the first row in which `column` holds `cell`."""
        line = self.lines[list(self.columns[column]).index(cell)]
        return self.error(f'column "{column}" holds {quoted(str(cell))}, {cause}', line)

    def check_size(self, cells: int) -> None:
        if cells > MAX_CELLS:
            raise self.error(f"more than the limit of {MAX_CELLS:,} cells. Save the rows and columns that you need.")


def quoted(text: str) -> str:
    """Text for a message: short, and with no control characters to upset a terminal."""
    shown = "".join(character if character.isprintable() else " " for character in text[:60])
    return f'"{shown}…"' if len(text) > 60 else f'"{shown}"'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def fold(label: str) -> str:
    """A label without its letter case, stray spaces and final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def fold_name(name: str) -> str:
    """The same for a column's name, in which "unit_price" is also "Unit price"."""
    return re.sub(r"[ _]+", " ", fold(name))
