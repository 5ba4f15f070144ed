"""Find the header and the data among titles, units, totals and notes."""

import re
from collections import Counter

from gpzoo._core.errors import listing
from gpzoo._workflow.tables.dates import MONTHS, is_date
from gpzoo._workflow.tables.missing import is_missing
from gpzoo._workflow.tables.numbers import is_number
from gpzoo._workflow.tables.options import Row, Table, counted, fold, fold_name, quoted

_TOP = 200  # rows among which the header is sought
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
_UNIT = re.compile(r"[\[(].*[\])]")
# Units without brackets: the pattern of a date, a power, a ratio, degrees, or a common symbol.
_BARE_UNIT = re.compile(
    r"(yy|yyyy|mm|dd|hh)([-/:. ].*)?|.*\^.*|\D*[²³°%]\D*|\w+/\w\w+|m/s|deg.*|[ck]?m|[mk]?g|ppm|hpa", re.I
)


def names_column(row: Row, name: str | None) -> bool:
    return name is not None and fold_name(name) in map(fold_name, row.cells)


def arrange(table: Table, rows: list[Row], wanted: str | None, comment: Row | None = None) -> None:
    """Fill in the table's columns and lines. Every row that is left out is counted in its notes."""
    if not rows:
        raise table.error("there are no rows of data.")
    if table.separator == " ":
        rows = _without_remarks(table, rows)
    widths = Counter(len(row.cells) for row in rows[-_TOP:])
    width = max(widths, key=lambda count: (count > 1, widths[count], count))
    rows = [row for row in rows if not _is_comment(row, width)] or rows
    typed = _typed_columns(table, [row for row in rows[-_TOP:] if len(row.cells) == width])
    at, first = _find_header(table, rows, width, typed, wanted)

    if table.options.names:
        names = list(table.options.names)
    elif at is not None:
        names = _names(rows, at, first)
    elif comment is not None and len(comment.cells) == width and first == 0:
        names = comment.cells
        table.note(f"took the names of the columns from the comment on line {comment.line}.")
    else:
        row = rows[min(first, len(rows) - 1)]
        raise table.error(
            f"the data ({quoted(', '.join(row.cells))}) start with no header. Name the {counted(width, 'column')} "
            "with --names a,b,…, or give the line that names them with --header LINE.",
            row.line,
        )
    if sum(fold(name) in MONTHS for name in names) >= 12:
        raise table.error(
            "this table has a row for each year and a column for each month. "
            "gpzoo needs a row for each observation: reshape it to year, month and value (pandas.melt does that)."
        )
    if above := rows[: first if at is None else at]:
        table.note(f"skipped {counted(len(above), 'line')} above the table, from {_shown(above[0])}.")
    if at is not None and (between := rows[at + 1 : first]):
        table.note(f"took {counted(len(between), 'line')} for part of the header, from {_shown(between[0])}.")
    table.header_line = rows[first - 1].line if first else 0
    header = None if at is None else rows[at].cells
    body = _without_footer(table, [row for row in rows[first:] if row.cells != header or not typed], width, typed)
    _fill(table, names, body, width)


def _shown(row: Row) -> str:
    return f"line {row.line} ({quoted(' '.join(' '.join(row.cells).split()))})"


def _is_comment(row: Row, width: int) -> bool:
    return row.cells[0].startswith(("#", "%")) and len(row.cells) != width


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or cell.lower() in ("true", "false")


def _without_remarks(table: Table, rows: list[Row]) -> list[Row]:
    """In a table with spaces between its values, drop words such as "Provisional" that follow a row's last value."""

    def is_entry(cell: str) -> bool:
        return _is_value(cell) or is_missing(cell, table.options)

    widths = Counter(len(row.cells) for row in rows[:_TOP] if len(row.cells) > 1 and all(map(is_entry, row.cells[-2:])))
    width = max(widths, key=widths.__getitem__, default=0)
    kept, remarked = rows[:1], []
    for line, cells in rows[1:]:
        above, remark = kept[-1].cells, cells[width:]
        follows_data = remark and len(above) == width and is_entry(above[-1]) and is_entry(above[-2])
        if follows_data and all(map(is_entry, cells[width - 2 : width])) and not any(map(is_entry, remark)):
            remarked.append(Row(line, remark))
            cells = cells[:width]
        kept.append(Row(line, cells))
    if remarked:
        table.note(
            f"left out the words after the values in {counted(len(remarked), 'row')}, from {_shown(remarked[0])}."
        )
    return kept


def _typed_columns(table: Table, rows: list[Row]) -> list[int]:
    """The columns of numbers, dates or booleans: there a name can be told from a value."""
    typed = []
    for position, cells in enumerate(zip(*(row.cells for row in rows[-30:]), strict=True)):
        values = [_is_value(cell) for cell in cells if not is_missing(cell, table.options)]
        # In a short table, the header and the titles are a large part of the sample.
        if True in values and 2 * sum(values) >= len(values) - values.index(True):
            typed.append(position)
    return typed


def _find_header(
    table: Table, rows: list[Row], width: int, typed: list[int], wanted: str | None
) -> tuple[int | None, int]:
    """The positions of the header, if there is one, and of the first row of data."""
    options = table.options

    def wordy(row: Row) -> bool:
        cells = [row.cells[position] for position in typed if position < len(row.cells)]
        return not any(map(_is_value, cells)) and any(cell and not is_missing(cell, options) for cell in cells)

    def title(row: Row) -> bool:
        return len(row.cells) < width - 1 or (sum(map(bool, row.cells)) < min(2, width) and bool(row.cells[0]))

    def continues(above: Row, row: Row) -> bool:
        """Whether a row belongs to the header above it. One with a label of its own is data, however bad."""
        labels = [cell for position, cell in enumerate(row.cells) if position not in typed]
        unfinished = len(set(filter(None, above.cells))) < width
        units = len(typed) > 1 and any(_BARE_UNIT.fullmatch(row.cells[p]) for p in typed if p < len(row.cells))
        return wordy(row) and (unfinished or units or all(is_missing(c, options) or _UNIT.fullmatch(c) for c in labels))

    def data_after(at: int) -> int:
        below = range(at + 1, min(at + 4, len(rows)))
        return next((i for i in below if not continues(rows[i - 1], rows[i])), at + 1)

    top = rows[:_TOP]
    if options.header is not None:
        for at, row in enumerate(rows):
            if row.line == options.header:
                return at, data_after(at)
        raise table.error(f"--header names line {options.header}, which is empty or past the end.")
    if options.names:
        if [*map(fold_name, top[0].cells)] == [*map(fold_name, options.names)]:
            return 0, 1
        return None, next((i for i, row in enumerate(top) if len(row.cells) >= width and not wordy(row)), 0)

    full = [i for i, row in enumerate(top) if not title(row)]
    headers = [i for i in full if wordy(top[i])] if typed else full
    # A line of prose may have as many commas as the table, but no data right below it.
    headers = [i for i in headers if not any(map(title, top[data_after(i) :][:1]))] or headers
    if table.separator == " ":  # Spaces split prose too, but seldom into one word for each column.
        headers = [i for i in headers if len(top[i].cells) == width] or headers
        headers = [i for i in headers if not re.search(r"[:,] |[a-z]\.$", " ".join(top[i].cells))] or headers
    named = [i for i in headers if names_column(top[i], wanted)]
    # Columns may be named by numbers, such as wavelengths; then only a name that is known marks the header.
    if named := named or [i for i in full[:1] if names_column(top[i], wanted)]:
        return named[0], data_after(named[0])
    if not typed:
        at = next((i for i in full if len(top[i].cells) == width and all(top[i].cells[1:])), 0)
        if at > 0 and len(top[0].cells) == 1 and top[1].line == top[0].line + 1:
            raise table.error(
                f"{quoted(top[0].cells[0])} may be a title (then give --header {top[at].line}) "
                "or the name of the only column (then give --separator tab).",
                top[0].line,
            )
        return at, at + 1
    # Export details such as "Rows,30" can pass for data, but an empty line parts them from the header.
    parted = [i for i in headers if 0 < i < 20 and top[i].line > top[i - 1].line + 1 and all(top[i].cells[:width])]
    parted = [i for i in parted if not any(map(_is_value, (row.cells[0] for row in top[:i])))]
    start = parted[0] if parted and len(top) - parted[0] > 1 else headers[0] if headers else None
    data = [i for i in full if len(top[i].cells) >= width and all(_is_value(top[i].cells[p]) for p in typed)]
    if start is None or (not parted and sum(i < start for i in data) > (0 if 0 in typed else 5)):
        return None, next((i for i in full if len(top[i].cells) >= width), 0)
    # Of a row of groups, the names and a row of units, the names are the most varied.
    first = data_after(start)
    variety = {
        i: len({cell for cell in rows[i].cells if cell and not _UNIT.fullmatch(cell)}) for i in range(start, first)
    }
    return max(variety, key=lambda i: variety[i]), first


def _names(rows: list[Row], at: int, first: int) -> list[str]:
    """The header's names. The rows below it complete those that are empty or repeated."""
    names = [" ".join(cell.split()) for cell in rows[at].cells]
    repeats = Counter(names)
    for position, name in enumerate(names):
        if not name or repeats[name] > 1:
            below = [row.cells[position] for row in rows[at + 1 : first] if position < len(row.cells)]
            names[position] = " ".join(word for word in [name, *below] if word and not _UNIT.fullmatch(word))
    return names


def _without_footer(table: Table, body: list[Row], width: int, typed: list[int]) -> list[Row]:
    end = len(body)
    while end > 1 and len(body) - end < 30:
        cells = body[end - 1].cells
        filled = [cell for cell in cells if cell]
        if _TOTAL.fullmatch(filled[0]) and typed:
            footer = sum(filled[0] in row.cells for row in body[-_TOP:]) == 1
        elif len(cells) != width:
            footer = not _is_value(cells[0]) and (len(filled) == 1 or not any(map(_is_value, filled)))
        else:
            footer = width > 1 and 0 in typed and filled == cells[:1] and not _is_value(cells[0])
        if not footer:
            break
        end -= 1
    if end < len(body):
        table.note(f"skipped {counted(len(body) - end, 'line')} below the table, from {_shown(body[end])}.")
    return body[:end]


def _fill(table: Table, names: list[str], body: list[Row], width: int) -> None:
    while names and not names[-1] and len(names) > width:
        names = names[:-1]
    for line, cells in body:
        # A short row is not padded, since the cell that it lacks may be any of them.
        if len(cells) != len(names) and (any(cells[len(names) :]) or any(names[len(cells) :])):
            raise table.error(
                f"{counted(len(cells), 'cell')} for {counted(len(names), 'name')} ({listing(names)}). "
                "Put quotes around a cell that holds the separator, or give --separator or --names.",
                line,
            )
    table.lines = [row.line for row in body]
    for position, name in enumerate(names):
        column = [cells[position] if position < len(cells) else "" for _, cells in body]
        if not name:
            if not any(column):
                continue
            if position == 0 and len(names) > 1 and _is_row_number(column):
                table.note("left out the first column, which has no name and numbers the rows.")
                continue
            name = f"column {position + 1}"
        if name in table.columns:
            table.note(f'two columns are called "{name}"; the later one is read as "{name} ({position + 1})".')
            name = f"{name} ({position + 1})"
        table.columns[name] = column


def _is_row_number(column: list[str]) -> bool:
    return any(column == [str(row + origin) for row in range(len(column))] for origin in (0, 1))
