"""Telling rows that were entered twice from replicates that agree by chance.

A copy repeats its original's noise. A model takes that for proof that there is no noise, and a held-out copy is
predicted from its original. But counts, classes and rounded values often agree at one input, and each is then a real
observation. So agreement is put down to copying only where chance does not explain it.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo._core.parameters import Floats

_UNLIKELY = 0.01
"""Agreement throughout a table is taken for copying if its chance is below this."""
_FALSE_SHARE = 0.05
"""Among real replicates, rows are taken for copies only while chance would account for at most this share of them."""
_SLIP = 0.05
"""Measurements that differ by less than this share of the usual step between values of y hardly differ."""


def originals(x: pd.DataFrame, y: pd.Series, discrete: bool = False) -> NDArray[np.intp]:
    """Return for each row the position of the first row that it is an exact copy of, or else its own position.

    Args:
        x: The inputs. Two missing values count as equal.
        y: The targets. Numbers are taken for measurements, and anything else for classes.
        discrete: Whether replicates may well all agree, as counts, classes and values of a known rounding do.
    """
    own = np.arange(len(y))
    if not x.duplicated().any():
        return own
    x = x.set_axis(range(x.shape[1]), axis=1).reset_index(drop=True)
    is_number = pd.api.types.is_numeric_dtype(y) and not pd.api.types.is_bool_dtype(y)
    rows = pd.DataFrame(
        {
            "input": x.groupby(list(x.columns), dropna=False, sort=False, observed=True).ngroup(),
            "y": y.to_numpy(float) if is_number else pd.factorize(y)[0],
            "first": own,
        }
    )
    by_value = rows.groupby(["input", "y"], dropna=False)["first"]
    values = by_value.agg(first="min", repeats="size").reset_index()
    copied = _copied(values, x, is_number, discrete or not is_number)
    return np.where(copied[by_value.ngroup()], by_value.transform("min"), own)


def _copied(values: pd.DataFrame, x: pd.DataFrame, is_number: bool, discrete: bool) -> NDArray[np.bool_]:
    """Return whether the repeats are copies, for each distinct value at each input."""
    by_input = values.groupby("input")
    repeats, replicates = np.asarray(values["repeats"]), by_input["repeats"].transform("sum").to_numpy()
    spread = by_input["y"].transform("std")
    is_repeated, is_replicated = repeats > 1, replicates > 1
    if not discrete and not spread.max() > _SLIP * values["y"].drop_duplicates().sort_values().diff().median():
        return is_repeated  # Measurements that never differ would leave no noise at all.

    # Counts and classes may be certain at an input, so there a value's tenth repeat is no stranger than its first.
    tries = replicates - (1 if discrete else np.maximum(repeats - 1, 1))
    ties = values.groupby("y", dropna=False)["y"].transform("size").to_numpy() - 1

    def chance_of_a_repeat(agreement: Floats) -> Floats:
        return np.asarray(1 - (1 - np.maximum(agreement, ties / by_input.ngroups).clip(1e-12, 1)) ** tries)

    agreement = _agreement(values, ties, 2 * spread.median()) if is_number else np.ones(len(values))
    # A table that was entered twice has every value repeated, apart from a slip or two.
    if (is_replicated & ~is_repeated).sum() <= max(2, 0.03 * is_repeated.sum()):
        least = np.where(spread > 0, agreement, 1 / by_input.ngroups)
        chances = chance_of_a_repeat(np.where(_seen_nearby(values, x), 1.0, least))
        if np.log(chances[is_repeated]).sum() < np.log(_UNLIKELY):
            return is_repeated

    # Among real replicates, the false discovery rate is bounded as by Benjamini and Hochberg (1995).
    chances = chance_of_a_repeat(agreement)
    levels = pd.DataFrame({"expected": chances, "found": is_repeated})[is_replicated]
    totals = levels.groupby(chances[is_replicated]).sum().cumsum()
    clear = totals.index[totals["expected"] <= _FALSE_SHARE * totals["found"]]
    return np.asarray(is_repeated & (chances <= max(clear, default=0.0)))


def _agreement(values: pd.DataFrame, ties: NDArray[np.intp], reach: float) -> Floats:
    """Return the chance that a replicate takes each value, if replicates fall within `reach` of each other.

    It is the share that are equal to it, among the values at other inputs that are as close. `ties` counts the former.
    """
    if not reach > 0:
        return np.ones(len(values))

    def count_close(y: Floats) -> NDArray[np.intp]:
        ordered = np.sort(y)
        return np.searchsorted(ordered, y + reach, "right") - np.searchsorted(ordered, y - reach, "left")

    y = values["y"].to_numpy()
    apart = y - y.min() + values["input"].to_numpy() * (np.ptp(y) + 3 * reach)
    close = np.maximum(count_close(y) - count_close(apart), ties)
    return np.asarray(np.maximum((ties.sum() + 1) / (close.sum() + 1), ties / np.maximum(close, 1)))


def _seen_nearby(values: pd.DataFrame, x: pd.DataFrame) -> NDArray[np.bool_]:
    """Return whether each repeated value is also found at one of the two inputs that are nearest its own."""
    from scipy.spatial import KDTree

    inputs = x.iloc[values.groupby("input")["first"].min()]
    ranks = np.column_stack([pd.Series(pd.factorize(column, sort=True)[0]).rank() for _, column in inputs.items()])
    repeated = values[values["repeats"] > 1]
    nearest = KDTree(ranks).query(ranks[repeated["input"]], [2, 3], eps=0.5)[1]
    known = pd.MultiIndex.from_frame(values[["input", "y"]])
    seen = np.zeros(len(values), bool)
    for other in nearest.T:
        seen[repeated.index] |= pd.MultiIndex.from_arrays([other, repeated["y"]]).isin(known)
    return seen
