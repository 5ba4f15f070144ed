"""A column of labels: which cells are missing, and which are slips of another label."""

import re
import statistics
import unicodedata
from collections import Counter

from gpzoo._core.wording import Option, counted, fold, listing, quoted
from gpzoo._tables.missing import NEVER_LABELS
from gpzoo._tables.table import Table, as_missing

_SELDOM_LABELS = frozenset(["NA", "na", "NaN", "NAN", "nan", "NULL", "Null", "null"])  # "Na" is sodium.
_CODE = re.compile(r"(?!(YES|NO|TRUE|FALSE)$)[A-Z]{2,5}")


def read_labels(table: Table, name: str) -> dict[str, str]:
    """Return the label for each cell that is not missing."""
    options = table.options
    counts = Counter(table.columns[name])
    for cell in [cell for cell in counts if cell.lower() in NEVER_LABELS or cell in options.missing]:
        if cell not in options.keep:
            del counts[cell]
    others = {cell: count for cell, count in counts.items() if cell not in _SELDOM_LABELS}
    varied = len(others) > 20 or len(others) > max(1, 0.7 * sum(others.values()))
    if (varied or re.search("seq|peptide", fold(name))) and all(c.isalpha() and c.isupper() for c in others):
        return {cell: cell for cell in counts}  # Among sequences, NA and NAN are peptides.
    for cell in [cell for cell in counts if cell not in others and cell not in options.keep]:
        rows = f'{counted(counts[cell], "row")} of column "{name}"'
        if cell.upper() == "NA" and others and _is_label(table, name, cell, counts[cell], others):
            table.note(f'took "{cell}" for a label in {rows}. If it means "missing", give {as_missing(cell)}')
        else:
            table.note(f'took "{cell}" for "missing" in {rows}. If it is a label, give {Option("keep", cell)}')
            del counts[cell]
    if total := next((cell for cell in counts if fold(cell) in ("total", "subtotal", "grand total")), None):
        rows = counted(counts[total], "row")
        table.note(f'column "{name}" holds "{total}" in {rows}. If those are sums, drop them with {as_missing(total)}')
    return _without_slips(table, name, counts)


def _is_label(table: Table, name: str, cell: str, count: int, others: dict[str, int]) -> bool:
    """Return whether NA is North America or Namibia: it stands among such codes, and is about as common as they are."""
    among_codes = cell == "NA" and 2 * sum(map(bool, map(_CODE.fullmatch, others))) >= len(others)
    usual = statistics.median_low(others.values())
    if among_codes and 2 * count >= usual:
        return True
    if among_codes or count == usual >= 10:
        cause = f'which may be a label like the others ({Option("keep", cell)}) or mean "missing" ({as_missing(cell)}).'
        raise table.bad_cell(name, cell, f"{cause} Give the option that fits.")
    return False


def _without_slips(table: Table, name: str, counts: Counter[str]) -> dict[str, str]:
    """Give a rare spelling of a label, in another letter case or with a full stop, the commonest one."""
    tidy = {cell: unicodedata.normalize("NFC", " ".join(cell.split())) for cell in counts}
    spellings: Counter[str] = Counter()
    for cell, count in counts.items():
        spellings[tidy[cell]] += count
    usual = {fold(spelling): spelling for spelling, _ in reversed(spellings.most_common())}
    slips, as_text = [], Option("text", name)
    for spelling, count in spellings.most_common():
        label = usual[fold(spelling)]
        if label == spelling:
            continue
        if count > max(2, spellings[label] / 10) and not table.options.ignore_case:
            raise table.error(
                f'column "{name}" holds {quoted(label)} in {counted(spellings[label], "row")} and {quoted(spelling)} '
                f"in {count:,}. If they differ, give {as_text}, and if not, {Option('ignore_case', True)}."
            )
        slips.append(f"{quoted(spelling)} as {quoted(label)}")
    if slips:
        table.note(f'read {listing(slips, 3)} in column "{name}". If they differ, give {as_text}.')
    return {cell: usual[fold(cell)] for cell in counts}
