"""Numbers as people write them: either decimal mark, thousands separators, signs and units."""

import re
from collections import Counter
from collections.abc import Sequence

from gpzoo._core.wording import Option, counted, quoted
from gpzoo._tables.missing import is_missing
from gpzoo._tables.table import Table, TypedCell, as_missing


def _pattern(point: str, group: str) -> re.Pattern[str]:
    # The second form of grouping is the Indian one: 12,34,567.
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"
    )
    return re.compile(
        rf"[+-]?(?:(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)", re.I
    )


_STYLES = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?")
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans("−–’\u00a0\u2009\u202f０１２３４５６７８９．，－", "--'   0123456789.,-")
_FLAGS = "*#†‡"  # They follow a value that is estimated, provisional or the like.
_DECORATED = re.compile(
    r"(?P<sign>[+-]?)(?P<currency>[A-Z]{0,2}[$€£¥₹])? ?(?P<digits>[+-]?[0-9.,][0-9., ']*?)"
    r"(?P<minus>-?) ?(?P<unit>[$€£¥₹%‰]|°?[^\W\d_]{1,10}(?:/[^\W\d_]{1,5})?[²³]?|°)?"
)


def _bare(cell: str) -> tuple[str, str]:
    """Return the number in a cell, with a plain sign in front and no flag behind, and its unit."""
    cell = cell.rstrip(_FLAGS).rstrip()
    if _STYLES["."].fullmatch(cell) or len(cell) > 60:
        return cell, ""
    cell = cell.translate(_TYPOGRAPHY)
    owed = cell.startswith("(") and cell.endswith(")")
    found = _DECORATED.fullmatch(cell[1:-1] if owed else cell)
    if not found:
        return cell, ""
    sign = "-" * owed + found["minus"] + found["sign"]
    return sign + found["digits"], (found["currency"] or "") + (found["unit"] or "")


def _marks(bare: str) -> set[str]:
    """Return the decimal marks under which this is a number."""
    return {mark for mark, style in _STYLES.items() if style.fullmatch(bare)}


def is_number(cell: str) -> bool:
    return bool(_marks(_bare(cell)[0]))


def numbers_among(texts: Sequence[str]) -> list[float]:
    """Return the numbers among the values of an option, which are written without thousands separators."""
    plain = [text.translate(_TYPOGRAPHY).replace(",", ".") for text in texts]
    return [float(text.translate(_TO_PYTHON["."])) for text in plain if _STYLES["."].fullmatch(text)]


def read_numbers(table: Table, name: str, cells: list[str]) -> list[float] | list[int] | None:
    """Return the values of a column's distinct cells, or None if it is not a column of numbers."""
    if table.options.decimal != "," and all(map(_PLAIN.fullmatch, cells)) and {"."} in map(_marks, cells[:100]):
        return list(map(float, cells))  # Most large files are like this, and need none of what follows.
    if all(re.fullmatch(r"[0-9]\*", cell) for cell in cells):
        return None  # The stars of a rating are not flags.
    split = [_bare(cell) for cell in cells]
    bare = [text for text, _ in split]
    units = {unit for _, unit in split}
    typed = {cell for cell in cells if isinstance(cell, TypedCell) and _marks(cell)}  # Their point is a decimal point.
    written = [text for text, cell in zip(bare, cells, strict=True) if cell not in typed]
    marks = [mark for mark, style in _STYLES.items() if all(map(style.fullmatch, written))]
    if not marks or len(units) > 1:
        _refuse_if_mostly_numbers(table, name, cells, split)
        return None
    mark = table.options.decimal or (marks[0] if len(marks) == 1 else _settle(table, name, written))
    if mark not in marks:
        cell = next(cell for cell in cells if cell not in typed and mark not in _marks(_bare(cell)[0]))
        raise table.bad_cell(name, cell, f"which is not a number under {Option('decimal', mark)}.")
    if unit := units.pop():
        table.note(f'read column "{name}" as numbers, without the unit {quoted(unit)}.')
        table.units[name] = unit
    flagged = {cell: cell[-1] for cell in cells if cell[-1] in _FLAGS}
    for flag, count in Counter(flagged[cell] for cell in table.columns[name] if cell in flagged).items():
        table.note(f'column "{name}" has {counted(count, "value")} flagged "{flag}". The flag is left out.')
    plain = [c if c in typed else text.translate(_TO_PYTHON[mark]) for c, text in zip(cells, bare, strict=True)]
    if all(text.lstrip("+-").isdigit() and len(text) < 19 for text in plain):
        return [int(text) for text in plain]
    return [float(text) for text in plain]


def _settle(table: Table, name: str, cells: list[str]) -> str:
    """Return the decimal mark of a column that reads either way, as 1.234 and 1,234 do."""
    example = next((cell for cell in cells if "." in cell or "," in cell), None)
    if example is None:
        return "."
    seen = "." if "." in example else ","
    # A column written with three decimals does not hold 850, or 7 beside 1.200. One with thousands separators does.
    whole = [cell.lstrip("+-") for cell in cells if seen not in cell]
    padded = any(seen in cell and cell.endswith("0") for cell in cells)
    grouped = any(padded or len(cell) == 3 for cell in whole)
    shown: set[str] = set()
    for column in (cells for other, cells in table.columns.items() if other not in table.typed):
        sample = [
            cell for cell in column[:1000] if not (isinstance(cell, TypedCell) or is_missing(cell, table.options))
        ]
        options = [_marks(_bare(cell)[0]) for cell in sample]
        marks = set.intersection(*options) if options else set()
        if len(marks) == 1:
            shown |= marks
    if len(shown) == 1:
        return shown.pop()
    if seen == "." and table.separator != ";" and not grouped:
        return "."
    # Where the comma is the decimal mark, spreadsheets separate cells by semicolons.
    if seen == "," and not shown and (table.separator == "," or (table.separator == ";" and not grouped)):
        mark, other = (".", ",") if table.separator == "," else (",", ".")
        value = example.translate(_TO_PYTHON[mark])
        table.note(f'read {example} in column "{name}" as {value}. If that is wrong, give {Option("decimal", other)}')
        return mark
    cell = next(cell for cell in table.columns[name] if _bare(cell)[0] == example)
    readings = [f"{example.translate(_TO_PYTHON[mark])} ({Option('decimal', mark)})" for mark in _STYLES]
    raise table.bad_cell(name, cell, f"which may be {' or '.join(readings)}. Give the option that fits.")


def _refuse_if_mostly_numbers(table: Table, name: str, cells: list[str], split: list[tuple[str, str]]) -> None:
    """A column of numbers with a few bad cells is an error, and must not become a column of labels."""
    marks = {cell: _marks(text) for cell, (text, _) in zip(cells, split, strict=True)}
    units = [unit for cell, (_, unit) in zip(cells, split, strict=True) if marks[cell]]
    if not units:
        return
    usual = max(dict.fromkeys(units), key=units.count)
    good = {cell for cell, (_, unit) in zip(cells, split, strict=True) if marks[cell] and unit == usual}
    rows = [cell in good for cell in table.columns[name] if cell in marks]
    ranks = usual and len(cells) < 10  # such as 1st, 2nd and 3rd
    identifiers = sum(not marks[cell] for cell in cells) > max(10, len(cells) / 3)
    if ranks or identifiers or (2 * len(good) < len(cells) and 2 * sum(rows) <= len(rows)):
        return
    if bad := next((cell for cell in cells if cell not in good), None):
        remedy = f"Mark missing values with {as_missing(bad)}, or read it as labels with {Option('text', name)}."
        raise table.bad_cell(name, bad, f"which is not a number{f' in {usual}' if usual else ''}. {remedy}")
    point, comma = (next(cell for cell in cells if marks[cell] == {mark}) for mark in _STYLES)
    raise table.bad_cell(name, comma, f"but also {quoted(point)}. Write its numbers with one decimal mark.")
