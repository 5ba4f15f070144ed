"""Split lines of text into cells, finding the separator and leaving out comments."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from gpzoo._tables.dates import is_date
from gpzoo._tables.numbers import is_number
from gpzoo._tables.table import MAX_CHARACTERS, Row, Table

# "#N/A,3" and "#12,3" may be data, so a # that is followed by text is judged later, by the row's width.
_COMMENT = re.compile(r'\s*(?:"?#+(?:\s|$)|//\s|```)')
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_NAME = re.compile(r"[^\W\d][\w./%()\[\]-]*")
# In order of preference: commas and spaces are also found inside numbers and text.
_CANDIDATES = "\t;|, "
_SAMPLE = 500


def split_text(table: Table, lines: list[str]) -> tuple[list[Row], Row | None]:
    """Return the rows that are not empty, and the last comment above them if it could be a list of column names."""
    declared = re.fullmatch(r'"?sep=(.)"?[,; ]*\n', lines[0], re.IGNORECASE) if lines else None
    if declared:
        lines = ["\n", *lines[1:]]
    table.separator = table.options.separator or (declared[1] if declared else _find_separator(lines))
    rows, size = [], 0
    for row in _rows(table, lines, table.separator):
        size += len(row.cells)
        table.check_size(size)
        rows.append(row)
    above = lines[rows[0].line - 2] if rows and rows[0].line > 1 else ""
    if _COMMENT.match(above):
        for _, cells in _rows(table, [above.lstrip("# ").replace('"', "")], table.separator):
            if all(map(_NAME.fullmatch, cells)):
                return rows, Row(rows[0].line - 1, cells)
    return rows, None


def _find_separator(lines: list[str]) -> str:
    """Return the separator that splits the most lines into the same number of cells."""
    sample = list(islice((line.strip("\n") for line in lines if line.strip() and not _COMMENT.match(line)), _SAMPLE))
    if _one_column(sample):
        return "\t"
    # One line at a time, so that a quote left open under the wrong separator spoils only that line.
    rows = {mark: [_split_line(line[:MAX_CHARACTERS], mark) for line in sample] for mark in _CANDIDATES}
    widths = {mark: Counter(len(cells) for cells in rows[mark] if len(cells) > 1) for mark in _CANDIDATES}
    scores = {mark: max(widths[mark].values(), default=0) for mark in _CANDIDATES}
    spaces = scores.pop(" ")
    best = max(scores.values())
    # A title or a note may split at commas by chance, so near ties go to the earlier candidate.
    separator = next(mark for mark, score in scores.items() if score >= 0.8 * best)
    if _numbers_below_prose(sample, rows[" "], rows[separator], separator):
        return " "
    # Spaces split any prose, so they need more than a count in their favour.
    values = [is_number(cell) or is_date(cell) for cells in rows[" "][-20:] for cell in cells]
    if spaces > best and (any(values) or spaces == len(sample)) and 2 * best < spaces:
        return " "
    # "1,5 2,5" also splits evenly at its decimal commas, but its header does not.
    return " " if spaces > best and separator == "," and "," not in sample[0] and spaces == len(sample) else separator


def _numbers_below_prose(sample: list[str], spaced: list[list[str]], split: list[list[str]], separator: str) -> bool:
    """Return whether the separator occurs only in prose, and the last lines are numbers with spaces between them."""

    def numeric(cells: list[str]) -> bool:
        return len(cells) > 1 and 2 * sum(map(is_number, cells)) > len(cells)

    last = list(zip(sample, spaced, strict=True))[-4:]
    below = sum(separator not in line and len(cells) > 2 and numeric(cells) for line, cells in last)
    return below >= 3 and not any(map(numeric, split))


def _one_column(sample: list[str]) -> bool:
    """Return whether the lines are a name above single values, which may hold commas and spaces of their own."""
    if not sample or any(separator in sample[0] for separator in "\t;|,"):
        return False
    values = [line.strip().strip('"') for line in sample[1:]]
    return all(map(is_date, values)) or (len(sample[0].split()) == 1 and all(map(is_number, values)))


def _split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [bare or inner.replace('""', '"') for inner, bare in _WORD.findall(line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _rows(table: Table, lines: list[str], separator: str) -> Iterator[Row]:
    start = 0  # the line on which the row being read began, or 0 between rows

    def feed() -> Iterator[str]:
        nonlocal start
        for number, line in enumerate(lines, 1):
            if start or number == table.options.header or not _COMMENT.match(line):
                start = start or number
                yield line.lstrip("# ") if number == table.options.header else line
        if start:
            raise table.error("a quotation mark opens here and is never closed.", start)

    if separator == " ":
        records: Iterator[list[str]] = (_split_line(line, " ") for line in feed())
    else:
        records = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    try:
        for record in records:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield Row(start, cells)
            elif len(cells) > 1 or '"' in lines[start - 1]:
                table.empty_lines.append(start)
            start = 0
    except csv.Error as error:
        cause = f"a cell is longer than the limit of {MAX_CHARACTERS:,} characters, or a quotation mark is not closed."
        raise table.error(cause, start) from error
