"""A fold, and the orders in which rows are dealt to folds or kept in a subsample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpzoo._data.frames import holds_numbers
from gpzoo._study.metrics import Array


@dataclass(frozen=True)
class Fold:
    """The positions of the rows that are trained on, and of those that are held out."""

    train: Array
    test: Array
    repeats: Array | None = None
    """How often each training row is in the data, once its exact copies have been taken out."""


def steps_of(time: pd.Series) -> Array:
    """Return the rank of each row's time among the distinct times."""
    return np.asarray(pd.factorize(time, sort=True)[0])


def latest_first(time: pd.Series) -> Array:
    """Return the positions of the rows, from the latest to the earliest."""
    return np.argsort(steps_of(time), kind="stable")[::-1]


def strata(y: pd.Series) -> Array:
    """Return the classes of y, or its deciles if it is a number with many values."""
    if holds_numbers(y) and y.nunique() > 20:
        return np.asarray(pd.qcut(y.rank(method="first"), 10, labels=False))
    return np.asarray(pd.factorize(y)[0])


def shuffled(y: pd.Series, rng: np.random.Generator) -> Array:
    """Return a random order of the rows. With classes, each beginning of it has every class it can, in its share."""
    order = rng.permutation(len(y))
    if holds_numbers(y) and y.nunique() != 2:
        return order
    classes = strata(y)[order]
    members = pd.Series(classes).groupby(classes)
    return np.take(order, np.argsort(np.asarray(members.cumcount() / members.transform("size")), kind="stable"))
