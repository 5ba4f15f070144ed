"""What y is: real numbers, counts or classes."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo import likelihoods as lk
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option, fold_name, listing, quoted
from gpzoo._data.frames import holds_dates, holds_durations
from gpzoo._data.inputs import label

_MOST_CLASSES = 50
_CLASS_NAME = re.compile(
    r"^(?!(n|no|num|number|count|total)\b).*\b(class|label|species|category|type|group|digit|cultivar)"
    r"\b(?! (size|count|richness|total))"
)
"""Such as "wine class", but not "class size" or "number of species"."""


class Target(NamedTuple):
    """How the default model takes y, and why."""

    likelihood: lk.Likelihood
    reason: str
    working: Floats
    """y on a scale where effects add, in which to look for a season."""
    transform: str | lk.BoxCox | None = None

    @property
    def is_linked(self) -> bool:
        """Whether y depends on the function through a curve, such as the exponential."""
        is_straight = self.transform is None or (isinstance(self.transform, lk.BoxCox) and self.transform.power == 1)
        return not (self.likelihood._outcome.real and is_straight)


def read_target(y: pd.Series, order: Floats | None = None, transform: str | None = None) -> Target:
    """Tell real numbers, counts and classes apart. `order` holds the only input's values, where there is only one."""
    name, numeric = quoted(_name(y)), y.dtype.kind in "iuf"
    if holds_dates(y) or holds_durations(y):
        raise InputError(f"{name} holds dates or durations. Convert them to numbers, or predict another column.")
    if y.nunique() < 2:
        raise InputError(f"{name} is {label(y.iloc[0])} in every row, so there is nothing to predict.")
    if transform == "log":
        if not numeric or (y <= 0).any():
            raise InputError(f"The log transform needs numbers above zero, and {name} holds others. Leave it out.")
        return log_target(y)
    whole = numeric and bool((y % 1 == 0).all())
    two = y.nunique() == 2 and (set(y) <= {-1, 0, 1} or len(y) >= 8)
    coded = whole and (two or (y.nunique() <= min(20, len(y) / 2) and _CLASS_NAME.search(fold_name(_name(y)))))
    if coded or not numeric:
        return class_target(y)
    target = numeric_target(y, order)
    if target.likelihood._outcome.real and whole and y.nunique() <= 10:
        hint = f"If its {y.nunique()} values are classes, give {Option('text', [_name(y)])}."
        return target._replace(reason=f"{target.reason} {hint}")
    return target


def is_discrete(y: pd.Series) -> bool:
    """Say whether the default model takes y for counts or classes, whose replicates may well agree."""
    try:
        return read_target(y).likelihood._outcome.discrete
    except InputError:
        return True


def log_target(y: pd.Series) -> Target:
    """Take positive numbers on the log scale."""
    reason = f"{quoted(_name(y))} is modelled on the log scale, with Gaussian noise."
    return Target(lk.Gaussian(), reason, np.log(y.to_numpy(float)), "log")


def scaled_target(y: pd.Series, transform: str | lk.BoxCox) -> Target:
    """Take positive numbers on the scale that predicted left-out rows best."""
    name, undo = quoted(_name(y)), f"To model it as it is, give {Option('transform', 'none')}."
    if isinstance(transform, str):
        reason = f"{name} is modelled on the log scale, with Gaussian noise, as that predicts left-out rows best."
        return log_target(y)._replace(reason=f"{reason} {undo}")
    reason = f"{name} is modelled to the power {transform.power:g}, as that predicts left-out rows best."
    if transform.power == 1:
        reason = f"{name} is a real number with Gaussian noise. It is always positive, so its predictions are kept so."
    return Target(lk.Gaussian(), f"{reason} {undo}", transform._forward(y.to_numpy(float)), transform)


def exposed_target(y: pd.Series, exposure: pd.Series) -> Target:
    """Take y for counts that grow in proportion to an exposure."""
    name, column = quoted(_name(y)), quoted(exposure.name)
    if y.dtype.kind not in "iuf" or ((y % 1 != 0) | (y < 0)).any():
        raise InputError(f"An exposure needs counts, and {name} holds other values. Leave out {Option('exposure')}.")
    if exposure.dtype.kind != "f" or not (exposure > 0).all():
        raise InputError(f"The exposure {column} must be a number above zero in every row. Drop the other rows.")
    counts, sizes = y.to_numpy(float), exposure.to_numpy(float)
    expected = sizes * (counts.sum() or 1.0) / sizes.sum()
    family = lk.Poisson if np.mean((counts - expected) ** 2 / expected) < 1.3 else lk.NegativeBinomial
    reason = f"{name} holds counts in proportion to {column}, and the function is the logarithm of their rate."
    return Target(family(exposure=str(exposure.name)), reason, np.log((counts + 0.5) / sizes))


def numeric_target(y: pd.Series, order: Floats | None, may_count: bool = True) -> Target:
    """Tell real numbers from counts, where y is known to hold quantities."""
    name, values = quoted(_name(y)), y.to_numpy(float)
    whole = may_count and bool((values % 1 == 0).all())
    near_zero = whole and values.min() >= 0 and comes_near_zero(values)
    dispersion = _dispersion(values, order) if near_zero else 0.0
    # Scores and ranks vary less than counts of the same size do.
    if dispersion < 0.6 or (order is None and y.nunique() < 20 and dispersion < 0.8):
        return Target(lk.Gaussian(), f"{name} is treated as a real number, with Gaussian noise.", values)
    if dispersion < 1.3:
        return Target(lk.Poisson(), f"{name} holds counts that vary about as Poisson counts do.", np.log(values + 0.5))
    reason = f"{name} holds counts that may vary more than Poisson's."
    return Target(lk.NegativeBinomial(), reason, np.log(values + 0.5))


def comes_near_zero(counts: Floats) -> bool:
    """Say whether whole numbers are small enough to be modelled as counts."""
    return bool(counts.min() <= 5 or np.median(counts) <= 30)


def class_target(y: pd.Series) -> Target:
    """Take y for the labels of classes."""
    name = quoted(_name(y))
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
        return Target(lk.Bernoulli(link="probit"), f"{name} holds two classes: {shown}.", commonest)
    return Target(lk.Softmax(), f"{name} holds {len(counts)} classes: {shown}.", commonest)


def _name(y: pd.Series) -> str:
    return "y" if y.name is None else str(y.name)


def _dispersion(counts: Floats, order: Floats | None) -> float:
    """Variance over mean. With one input, the variance is between neighbours, which leaves out the trend."""
    variance = counts.var(ddof=1)
    if order is not None:
        variance = min(variance, (np.diff(counts[np.argsort(order, kind="stable")]) ** 2).mean() / 2)
    return float(variance / counts.mean())
