"""Find the header and the data among titles, units, totals and notes."""

import re
from collections import Counter

from gpzoo._core.wording import Code, Option, counted, fold, fold_name, listing, quoted
from gpzoo._tables.dates import MONTH_NUMBERS, is_date
from gpzoo._tables.missing import is_missing
from gpzoo._tables.numbers import is_number
from gpzoo._tables.table import Row, Table

_TOP = 200  # rows among which the header is sought
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
_YEAR = re.compile(r"(1[89]|20)\d\d(\.0| \[YR\d+\])?|2100")
_UNIT = re.compile(r"[\[(].*[\])]")
# Units without brackets: the pattern of a date, a power, a ratio, degrees, or a common symbol.
_BARE_UNIT = re.compile(
    r"(yy|yyyy|mm|dd|hh)([-/:. ].*)?|.*\^.*|\D*[²³°%]\D*|\w+/\w\w+|m/s|deg.*|[ck]?m|[mk]?g|ppm|hpa", re.I
)
_MELT = "gpzoo needs a row for each observation, so reshape it with pandas.melt."


def names_column(row: Row, name: str | None) -> bool:
    return name is not None and fold_name(name) in map(fold_name, row.cells)


def arrange(table: Table, rows: list[Row], wanted: str | None, comment: Row | None = None) -> None:
    """Fill in the table's columns and lines. Every row that is left out is counted in its notes."""
    if not rows:
        raise table.error("there are no rows of data.")
    rows = _without_remarks(table, rows) if table.separator == " " else rows
    widths = Counter(len(row.cells) for row in rows[-_TOP:])
    width = max(widths, key=lambda count: (count > 1, widths[count], count))
    rows = [row for row in rows if len(row.cells) == width or not row.cells[0].startswith(("#", "%"))]
    typed = _typed_columns(table, [row for row in rows[-_TOP:] if len(row.cells) == width])
    _refuse_wide(table, [row for row in rows[:50] if len(row.cells) >= width - 1], wanted)
    start, first = _find_header(table, rows[: (table.options.header or 0) + _TOP], width, typed, wanted)
    header = rows[start:first]
    if header or table.options.names:
        names = list(table.options.names) or _names(header, bool(table.options.header), wanted)
    elif comment is not None and len(comment.cells) == width and first == 0:
        names = comment.cells
        table.note(f"took the names of the columns from the comment on line {comment.line}.")
    else:
        raise table.error(
            f"the data ({quoted(', '.join(rows[first].cells))}) start with no header. Name the "
            f"{counted(width, 'column')} with {Option('names')}, or give the line that names "
            f"them with {Option('header', Code('LINE'))}.",
            rows[first].line,
        )
    if sum(fold(name) in MONTH_NUMBERS for name in names) >= 12:
        raise table.error(f"this table has a column for each month. {_MELT}")
    _tell(table, "skipped {} above the table", rows[:start])
    _tell(table, "took {} for part of the header", header[1:])
    table.header_line = rows[first - 1].line if first else 0
    repeats = [row.cells for row in header if typed]
    body = [row for row in rows[first:] if row.cells not in repeats]
    _fill(table, names, _without_footer(table, body, width, typed), width)


def _tell(table: Table, action: str, rows: list[Row]) -> None:
    if rows:
        shown = quoted(" ".join(" ".join(rows[0].cells).split()))
        table.note(f"{action.format(counted(len(rows), 'line'))}, from line {rows[0].line} ({shown}).")


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or cell.lower() in ("true", "false")


def _refuse_wide(table: Table, rows: list[Row], wanted: str | None) -> None:
    """Years or dates in a row name their columns if other numbers stand below them, and no names above."""
    found = [[p for p, cell in enumerate(row.cells) if _is_value(cell) or _YEAR.fullmatch(cell)] for row in rows]
    at = next((at for at, places in enumerate(found) if len(places) > 1), None)
    if at is None or not all(_YEAR.fullmatch(rows[at].cells[p]) or is_date(rows[at].cells[p]) for p in found[at]):
        return
    row, places = rows[at], found[at]
    across = [
        [cells[p] for p in places if p < len(cells) and not is_missing(cells[p], table.options)] for _, cells in rows
    ]
    below = [is_number(cell) and not _YEAR.fullmatch(cell) for cells in across[at + 1 :] for cell in cells]
    named = row.line == table.options.header or table.options.names or names_column(row, wanted)
    named = named or any(len(set(cells)) == len(places) for cells in across[:at])
    if not named and 2 * sum(below) > len(below) and all(map(_is_value, across[at + 1])):
        times = f"from {row.cells[places[0]]} to {row.cells[places[-1]]}"
        way = f"Or give {Option('header', row.line)}, to keep those columns."
        raise table.error(f"this table has a column for each time, {times}. {_MELT} {way}", row.line)


def _without_remarks(table: Table, rows: list[Row]) -> list[Row]:
    """In a table with spaces between its values, drop words such as "Provisional" that follow a row's last value."""

    def entries(cells: list[str]) -> int:
        return sum(_is_value(cell) or is_missing(cell, table.options) for cell in cells)

    widths = Counter(len(row.cells) for row in rows[:_TOP] if entries(row.cells[-2:]) == 2)
    width = max(widths, key=widths.__getitem__, default=0)
    kept, remarks = rows[:1], []
    for line, cells in rows[1:]:
        above, remark = kept[-1].cells[width - 2 :], cells[width:]
        if remark and not entries(remark) and len(above) == entries(above) == entries(cells[width - 2 :]) == 2:
            remarks.append(Row(line, remark))
            cells = cells[:width]
        kept.append(Row(line, cells))
    _tell(table, "left out the words after the values in {}", remarks)
    return kept


def _typed_columns(table: Table, rows: list[Row]) -> list[int]:
    """Return the columns of numbers, dates or booleans: there a name can be told from a value."""
    columns = zip(*(row.cells for row in rows[-30:]), strict=True)
    values = [[_is_value(cell) for cell in cells if not is_missing(cell, table.options)] for cells in columns]
    # In a short table, the header and the titles are a large part of the sample.
    return [p for p, found in enumerate(values) if any(found) and 2 * sum(found) >= len(found) - found.index(True)]


def _find_header(table: Table, top: list[Row], width: int, typed: list[int], wanted: str | None) -> tuple[int, int]:
    """Return the positions of the first rows of the header and of the data, which are equal if there is no header."""
    options = table.options

    def has_words(row: Row) -> bool:
        """Return whether a row has words, and no value, in the columns of values."""
        cells = [row.cells[position] for position in typed if position < len(row.cells)]
        return not any(map(_is_value, cells)) and not all(is_missing(cell, options) for cell in cells)

    def continues(above: Row, row: Row) -> bool:
        """Return whether a row belongs to the header above it. One with a label of its own is data, however bad."""
        labels = [cell for position, cell in enumerate(row.cells) if position not in typed]
        unfinished = len(set(filter(None, above.cells))) < width
        units = len(typed) > 1 and any(_BARE_UNIT.fullmatch(row.cells[p]) for p in typed if p < len(row.cells))
        unlabelled = all(is_missing(cell, options) or _UNIT.fullmatch(cell) for cell in labels)
        return has_words(row) and (unfinished or units or unlabelled)

    def span(at: int) -> tuple[int, int]:
        """Return the start and the end of a header that starts here, and has at most four rows."""
        return at, next((i for i in range(at + 1, min(at + 4, len(top))) if not continues(top[i - 1], top[i])), at + 1)

    if options.header is not None:
        lines = [row.line for row in top]
        if options.header not in lines:
            raise table.error(f"{Option('header', options.header)} names a line that is empty or past the end.")
        return span(lines.index(options.header))
    if options.names:
        if [*map(fold_name, top[0].cells)] == [*map(fold_name, options.names)]:
            return 0, 1
        first = next((i for i, row in enumerate(top) if len(row.cells) >= width and not has_words(row)), 0)
        return first, first

    # The other rows are titles: they are short, or fill only their first cell.
    full = [i for i, (_, cells) in enumerate(top) if len(cells) >= width - 1 and (width == 1 or any(cells[1:]))]
    headers = [i for i in full if has_words(top[i]) or not typed]
    # A line of prose may have as many commas as the table, but no data right below it.
    headers = [i for i in headers if span(i)[1] in (*full, len(top))] or headers
    if table.separator == " ":  # Spaces split prose too, but seldom into one word for each column.
        headers = [i for i in headers if len(top[i].cells) == width] or headers
        headers = [i for i in headers if not re.search(r"[:,] |[a-z]\.$", " ".join(top[i].cells))] or headers
    # Columns may be named by numbers, such as wavelengths; then only a name that is known marks the header.
    if named := [i for i in headers + full[:1] if names_column(top[i], wanted)]:
        return span(named[0])
    if not typed:
        at = next((i for i in full if len(top[i].cells) == width and all(top[i].cells[1:])), 0)
        if at > 0 and len(top[0].cells) == 1 and top[1].line == top[0].line + 1:
            as_title, as_name = Option("header", top[at].line), Option("separator", "tab")
            ways = f"a title (then give {as_title}) or the only column's name (then give {as_name})"
            raise table.error(f"{quoted(top[0].cells[0])} may be {ways}.", top[0].line)
        return at, at + 1
    # Export details such as "Rows,30" can pass for data, but an empty line parts them from the header.
    for i in headers:
        parted = 0 < i < min(20, len(top) - 1) and top[i].line > top[i - 1].line + 1 and all(top[i].cells[:width])
        if parted and not any(_is_value(row.cells[0]) for row in top[:i]):
            return span(i)
    data = [i for i in full if len(top[i].cells) >= width and all(_is_value(top[i].cells[p]) for p in typed)]
    if headers and sum(i < headers[0] for i in data) <= (0 if 0 in typed else 5):
        return span(headers[0])
    first = next((i for i in full if len(top[i].cells) >= width), 0)
    return first, first


def _names(header: list[Row], given: bool, wanted: str | None) -> list[str]:
    """Of a row of groups, the names and a row of units, the names are the most varied. Rows below complete them."""
    words = [[" ".join(cell.split()) for cell in row.cells] for row in header]
    varied = [{word for word in row if word and not _UNIT.fullmatch(word)} for row in words]
    at = 0 if given or names_column(header[0], wanted) else varied.index(max(varied, key=len))
    repeats = Counter(words[at])
    return [
        name
        if name and repeats[name] == 1
        else " ".join(w for row in words[at:] for w in row[p : p + 1] if w and not _UNIT.fullmatch(w))
        for p, name in enumerate(words[at])
    ]


def _without_footer(table: Table, body: list[Row], width: int, typed: list[int]) -> list[Row]:
    def is_footer(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        if _TOTAL.fullmatch(filled[0]) and typed:
            return sum(filled[0] in row.cells for row in body[-_TOP:]) == 1
        if len(cells) != width:
            return not _is_value(cells[0]) and (len(filled) == 1 or not any(map(_is_value, filled)))
        return width > 1 and 0 in typed and filled == cells[:1] and not _is_value(cells[0])

    end = len(body)
    while end > max(1, len(body) - 30) and is_footer(body[end - 1].cells):
        end -= 1
    _tell(table, "skipped {} below the table", body[end:])
    return body[:end]


def _fill(table: Table, names: list[str], body: list[Row], width: int) -> None:
    while len(names) > width and not names[-1]:
        names = names[:-1]
    for line, cells in body:
        # A short row is not padded, since the cell that it lacks may be any of them.
        if len(cells) != len(names) and (any(cells[len(names) :]) or any(names[len(cells) :])):
            raise table.error(
                f"{counted(len(cells), 'cell')} for {counted(len(names), 'name')} ({listing(names)}). "
                f"Quote any cell that holds the separator, or give {Option('separator')} or {Option('names')}.",
                line,
            )
    table.lines = [row.line for row in body]
    for position, name in enumerate(names):
        column = [cells[position] if position < len(cells) else "" for _, cells in body]
        if name in table.columns:
            table.note(f'two columns are called "{name}"; the later one is read as "{name} ({position + 1})".')
            name = f"{name} ({position + 1})"
        numbered = not name and position == 0 and names[1:]
        if numbered and any(column == [str(row + origin) for row in range(len(column))] for origin in (0, 1)):
            table.note("left out the first column, which has no name and numbers the rows.")
        elif name or any(column):
            table.columns[name or f"column {position + 1}"] = column
