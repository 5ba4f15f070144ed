"""Choose the likelihood from y."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, listing
from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import label
from gpzoo._workflow.tables.options import fold_name, quoted

_MOST_CLASSES = 50
_CLASS_NAME = re.compile(
    r"^(?!(n|no|num|number|count|total)\b).*\b(class|label|species|category|type|group|digit|cultivar)"
    r"\b(?! (size|count|richness|total))"
)
"""Such as "wine class", but not "class size" or "number of species"."""


class Choice(NamedTuple):
    """A likelihood's class, the reason for it, and the source of its arguments."""

    family: str
    reason: str
    working: Floats
    """y on a scale where effects add, in which to look for a season."""
    arguments: str = ""


def choose_likelihood(y: pd.Series, order: Floats | None, transform: str | None) -> Choice:
    """Tell real numbers, counts and classes apart. `order` holds the only input's values, where there is only one."""
    name = quoted("y" if y.name is None else str(y.name))
    numeric = y.dtype.kind in "iuf"
    if y.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations. Convert them to numbers, or predict another column.")
    if y.nunique() < 2:
        raise InputError(f"{name} is {label(y.iloc[0])} in every row, so there is nothing to predict.")
    if transform == "log":
        if not numeric or (y <= 0).any():
            raise InputError(f"The log transform needs numbers above zero, and {name} holds others. Leave it out.")
        return choose_for_numbers(y, order, transform)
    whole = numeric and bool((y % 1 == 0).all())
    two = y.nunique() == 2 and (set(y) <= {-1, 0, 1} or len(y) >= 8)
    coded = whole and (two or (y.nunique() <= min(20, len(y) / 2) and _CLASS_NAME.search(fold_name(str(y.name)))))
    if coded or not numeric:
        return _classes(y, name)
    choice = choose_for_numbers(y, order, transform)
    if choice.family == "Gaussian" and whole and y.nunique() <= 10:
        hint = f"If its {y.nunique()} values are classes, give --text {name}."
        return choice._replace(reason=f"{choice.reason} {hint}")
    return choice


def choose_for_numbers(y: pd.Series, order: Floats | None, transform: str | None, may_count: bool = True) -> Choice:
    """Tell real numbers from counts, where y is known to hold quantities."""
    name, values = quoted("y" if y.name is None else str(y.name)), y.to_numpy(float)
    if transform == "log":
        return Choice("Gaussian", f"{name} is modelled on the log scale, with Gaussian noise.", np.log(values))
    whole = may_count and bool((values % 1 == 0).all())
    near_zero = whole and values.min() >= 0 and (values.min() <= 5 or np.median(values) <= 30)
    dispersion = _dispersion(values, order) if near_zero else 0.0
    # Scores and ranks vary less than counts of the same size do.
    if dispersion < 0.6 or (order is None and y.nunique() < 20 and dispersion < 0.8):
        return Choice("Gaussian", f"{name} is treated as a real number, with Gaussian noise.", values)
    if dispersion < 1.3:
        return Choice("Poisson", f"{name} holds counts that vary about as Poisson counts do.", np.log(values + 0.5))
    return Choice("NegativeBinomial", f"{name} holds counts that may vary more than Poisson's.", np.log(values + 0.5))


def _classes(y: pd.Series, name: str) -> Choice:
    counts = y.value_counts()
    counts = counts[counts > 0]
    if len(counts) > _MOST_CLASSES or (len(counts) > 5 and 2 * len(counts) > len(y)):
        raise InputError(
            f"{name} holds {len(counts)} different labels in {len(y)} rows, which are too many to be classes. "
            "Predict a column of numbers or of repeated labels."
        )
    shown = listing([f"{quoted(label(value))} ({count})" for value, count in counts.items()])
    commonest = (y == counts.index[0]).to_numpy(float)
    if len(counts) == 2:
        return Choice("Bernoulli", f"{name} holds two classes: {shown}.", commonest, 'link="probit"')
    return Choice("Softmax", f"{name} holds {len(counts)} classes: {shown}.", commonest)


def _dispersion(counts: Floats, order: Floats | None) -> float:
    """Variance over mean. With one input, the variance is between neighbours, which leaves out the trend."""
    variance = counts.var(ddof=1)
    if order is not None:
        variance = min(variance, (np.diff(counts[np.argsort(order, kind="stable")]) ** 2).mean() / 2)
    return float(variance / counts.mean())
