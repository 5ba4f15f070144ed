"""The words and the numbers that stand for a missing value."""

import re

import numpy as np
import pandas as pd

from gpzoo._workflow.tables.options import Options, Table, counted

# Missing in any column.
NEVER_LABELS = frozenset(
    ["", "n/a", "?", "<na>", "\\n", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
)
# Missing, unless the column holds sequences: NA and NAN are peptides.
SELDOM_LABELS = frozenset(["na", "nan", "null"])
# Missing only among numbers and dates.
_WORDS = NEVER_LABELS | SELDOM_LABELS | {"none", "nat", "missing", ".", "..", "-", "--", "---", "---*", "–", "—"}

# Runs of nines, the ends of 16-bit integers, and the huge fill values of netCDF and Fortran.
_CODES = re.compile(r"-9+(\.9+)?|-0\.99+|999+(\.9+)?|99\.9+|-?3276[78]|65535|.*e\+[23]\d")


def is_missing(cell: str, options: Options) -> bool:
    """Whether a cell in a column of numbers or dates is missing."""
    return cell in options.missing or (cell.lower() in _WORDS and cell not in options.keep)


def mask_sentinels(table: Table, name: str, values: pd.Series, missing: list[float], keep: list[float]) -> pd.Series:
    """Mask the `missing` numbers, and those like -99.99 that clearly mean the same. Say so if one only may."""
    values = values.mask(values.isin(missing)) if values.isin(missing).any() else values
    counts = values[np.isfinite(values)].value_counts()
    ordered = counts.index.sort_values()
    ends = {*ordered[:3], *ordered[-3:], *counts.index[:3]}
    suspects = [value for value in sorted(ends) if value not in keep and _CODES.fullmatch(f"{value:.15g}")]
    rest = counts.drop(suspects)
    if rest.empty and len(counts) > 1:
        return values
    low, high = rest.index.min(), rest.index.max()
    for value in suspects:
        code, rows = f"{value:.15g}", counted(counts[value], "row")
        gap = max(low - value, value - high)
        other_sign = value < 0 <= low and (value <= -99 or (counts[value] > 1 and len(rest) > 2))
        if value < 0 and (other_sign or (value <= -99 and (rest.empty or gap > 2 * (high - low)))):
            values = values.mask(values == value)
            table.note(f'took {code} for "missing" in {rows} of column "{name}". If it is real, give --keep={code}')
        elif gap > (high - low) / 2 or (abs(value) >= 99 and counts[value] > 2 * rest.max()):
            _doubt(table, name, code, rows)
    # -1 for "not counted" is as common, but so are scales from -1 upwards.
    if counts.get(-1, 0) > 1 and -1 not in keep and len(rest) > 8 and (rest.index < 0).sum() == 1:
        _doubt(table, name, "-1", counted(counts[-1], "row"))
    return values


def _doubt(table: Table, name: str, code: str, rows: str) -> None:
    table.note(
        f'column "{name}" holds {code} in {rows}, read as a number. If it means "missing", give --missing={code}'
    )
