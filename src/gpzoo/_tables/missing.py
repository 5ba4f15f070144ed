"""The words and the numbers that stand for a missing value."""

import re

import numpy as np
import pandas as pd

from gpzoo._core.wording import Code, Option, counted
from gpzoo._data.frames import holds_numbers
from gpzoo._tables.options import Options
from gpzoo._tables.table import Table

# Missing in any column.
NEVER_LABELS = frozenset(
    ["", "n/a", "?", "<na>", "\\n", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
)
# Missing among numbers and dates.
_WORDS = NEVER_LABELS | {"na", "nan", "null", "none", "nat", "missing", ".", "..", "-", "--", "---", "–", "—"}

# Runs of nines, the ends of the integer types, and the huge fill values of netCDF, Fortran and 32-bit floats.
_CODES = re.compile(
    r"(-9|99)9*(\.9+)?|-0\.99+|-?3276[78]|65535|-?214748364[78]|-?(1|9\.9\d*|3\.4028\d*|1\.7014\d*)e\+[23]\d"
)


def is_missing(cell: str, options: Options) -> bool:
    """Return whether a cell in a column of numbers or dates is missing."""
    return cell in options.missing or cell.lower().rstrip("*") in _WORDS


def _shown(value: float) -> str:
    """Return a number as it was written, even if it has since been stored in 32 bits."""
    return f"{value:.0f}" if abs(value) < 1e15 and value % 1 == 0 else f"{value:.7g}"


def mask_codes(table: Table, name: str, values: pd.Series, missing: list[float], keep: list[float]) -> pd.Series:
    """Mask the `missing` numbers, and codes such as -99.99 that lie far from the rest. Refuse one that only may."""
    given = np.array(missing, values.dtype if values.dtype.kind == "f" else float)
    values = values.mask(values.isin(given)) if values.isin(given).any() else values
    counts = values[np.isfinite(values)].astype(float).value_counts()
    ordered = counts.index.sort_values()
    ends = sorted({*ordered[:3], *ordered[-3:], *counts.index[:3]})
    codes = [value for value in ends if _CODES.fullmatch(_shown(value)) and _shown(value) not in map(_shown, keep)]
    codes += [-1.0] * (-1 in counts and -1 not in keep and len(counts) > 9)  # Short scales start at -1 too.
    rest = values[np.isfinite(values) & ~values.isin(codes)].astype(float)
    # A few new rows are judged by the spread of the training rows.
    if name in table.like and holds_numbers(table.like[name]):
        rest = pd.concat([rest, table.like[name].dropna().astype(float)])
    if rest.empty:
        codes = [value for value in codes if value <= -99 and len(counts) == 1]
    for value in codes:
        code, rows = _shown(value), counted(counts[value], "row")
        to_drop, to_keep = Option("missing", Code(code)), Option("keep", Code(code))
        remoteness = np.inf if rest.empty else _remoteness(value, counts[value], rest) * (value != -1)
        if remoteness > 1:
            values = values.mask(values == value)
            table.note(f'took {code} for "missing" in {rows} of column "{name}". If it is real, give {to_keep}')
        elif remoteness > 0.4:
            raise table.error(
                f'column "{name}" holds {code} in {rows}, apart from the rest, which run from {rest.min():g} to '
                f'{rest.max():g}. If it means "missing", give {to_drop}, and if it is real, {to_keep}',
                table.lines[(values == value).argmax()],
            )
        elif counts[value] > 2 * counts.drop(value).max() or (counts[value] > 1 and value < 0 <= rest.min()):
            table.note(f'column "{name}" holds {code} in {rows}, kept as a number. To drop it, give {to_drop}')
    return values


def _remoteness(code: float, count: int, rest: pd.Series) -> float:
    """Return the gap from a code to the rest of its column, as a share of the gap that leaves no doubt."""
    nearest = np.clip(code, rest.min(), rest.max())
    gap = abs(code - nearest)
    sd = rest.std(ddof=0) or max(abs(nearest), 1)
    if 2 / 3 < nearest / code < 3 / 2:
        return 0.0  # It is among values of its own size.
    if code <= -99 or (code < 0 and count > 1):
        remoteness = gap / sd / (2 if rest.min() >= 0 else 4)
        return float(remoteness if remoteness > 1 or count > 1 else 0.0)
    # A large value may belong to a long tail, or to prices that all end in nines.
    levels = np.unique(rest)
    prices = len(levels) > 1 and all(_shown(level).endswith("9") for level in levels[-3:])
    return float(gap / max(sd, np.diff(levels).max(initial=0)) / (50 if prices else 8))
