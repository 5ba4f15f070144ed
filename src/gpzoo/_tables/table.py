"""The raw table that the reader's stages pass along, and its limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.wording import Option, fold_name, listing, quoted
from gpzoo._data.frames import holds_dates, holds_numbers
from gpzoo._tables.options import Options

MAX_BYTES = 500_000_000  # after decompression
MAX_CELLS = 20_000_000
MAX_CHARACTERS = 100_000  # in one cell or sequence


class TypedCell(str):
    """A workbook's number, date or boolean. Its text serves to find the header, and its `value` is what is read."""

    value: object


class Row(NamedTuple):
    """The cells that start on one line of the file."""

    line: int
    cells: list[str]


@dataclass
class Source:
    """Where some rows came from, which every message about them names.

    Attributes:
        name: The file, or else what to call the table.
        lines: The line on which each row starts.
        notes: What the user must be told.
    """

    name: str
    lines: Sequence[int] = ()
    notes: list[str] = field(default_factory=list)

    def note(self, message: str) -> None:
        if f"{self.name}: {message}" not in self.notes:
            self.notes.append(f"{self.name}: {message}")

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.name}{'' if line is None else f', line {line}'}: {message}")


@dataclass
class Table(Source):
    """A file's cells, by column, and what the reader has learned about them.

    Attributes:
        header_line: The last line above the data that is not empty.
        empty_lines: The lines that hold a row whose cells are all empty. They are not among the rows.
        typed: The columns that the file gives a type other than text. They are not parsed.
        verbatim: The columns to take letter for letter.
        like: The training data's columns under this file's names, when these are new rows.
        units: The unit that was read off each column of numbers that had one.
    """

    options: Options = field(default_factory=Options)
    separator: str | None = None
    columns: dict[str, Sequence[str]] = field(default_factory=dict)
    header_line: int = 0
    empty_lines: list[int] = field(default_factory=list)
    typed: dict[str, pd.Series] = field(default_factory=dict)
    verbatim: set[str] = field(default_factory=set)
    like: dict[str, pd.Series] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    def find(self, name: str) -> str:
        """Return the file's spelling of a column's name."""
        found = [name] if name in self.columns else [own for own in self.columns if fold_name(own) == fold_name(name)]
        if len(found) > 1:
            raise self.error(f'"{name}" may be any of the columns {listing(found)}. Give its exact spelling.')
        if not found:
            raise self.error(str(unknown("column", name, self.columns)))
        return found[0]

    def has_plain_numbers(self, name: str) -> bool:
        """Return whether an option or the training data say that a column holds numbers which are not dates."""
        as_trained = name in self.like and holds_numbers(self.like[name])
        return as_trained or fold_name(name) in map(fold_name, self.options.number)

    def training_dates(self, name: str) -> pd.Series | None:
        """Return the dates that a column held in training, if it held any."""
        return self.like[name] if name in self.like and holds_dates(self.like[name]) else None

    def bad_cell(self, column: str, cell: str, cause: str) -> InputError:
        """Return the error for the first row in which `column` holds `cell`."""
        line = self.lines[list(self.columns[column]).index(cell)]
        return self.error(f'column "{column}" holds {quoted(str(cell))}, {cause}', line)

    def check_size(self, cells: int) -> None:
        if cells > MAX_CELLS:
            raise self.error(f"more than the limit of {MAX_CELLS:,} cells. Save the rows and columns that you need.")


def as_missing(cell: str) -> Option:
    """Return the option that marks this cell as missing. A cell too long for a message is left for the user to give."""
    return Option("missing", str(cell)) if len(str(cell)) <= 60 else Option("missing")
