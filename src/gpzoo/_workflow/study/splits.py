"""Folds. They depend on the seed and the data alone, so every method sees the same ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, listing
from gpzoo._workflow.metrics import Array

_MOST_LEVELS = 100


@dataclass(frozen=True)
class Fold:
    """Positions of rows."""

    train: Array
    test: Array
    repeats: Array | None = None
    """How often each training row is in the data, once its exact copies have been taken out."""


def _by_label(labels: Array, folds: int) -> list[Fold]:
    return [Fold(np.flatnonzero(labels != j), np.flatnonzero(labels == j)) for j in range(folds)]


def _require(have: int, what: str, folds: int) -> None:
    if have < folds:
        raise InputError(f"{folds} folds need at least {folds} {what}, and there are {have}. Ask for fewer folds.")


def kfold(rows: int, folds: int, rng: np.random.Generator) -> list[Fold]:
    _require(rows, "rows", folds)
    return _by_label(rng.permutation(rows) % folds, folds)


def strata(y: pd.Series) -> Array:
    """The classes of y, or its deciles if it is a number with many values."""
    if pd.api.types.is_numeric_dtype(y) and y.nunique() > 20:
        return np.asarray(pd.qcut(y.rank(method="first"), 10, labels=False))
    return np.asarray(pd.factorize(y)[0])


def stratified(y: pd.Series, folds: int, rng: np.random.Generator) -> list[Fold]:
    """Deal the rows of each stratum round the folds in turn."""
    _require(len(y), "rows", folds)
    shuffled = rng.permutation(len(y))
    labels = np.empty(len(y), dtype=int)
    labels[shuffled[np.argsort(strata(y)[shuffled], kind="stable")]] = np.arange(len(y)) % folds
    return _by_label(labels, folds)


def grouped(groups: pd.Series, folds: int, rng: np.random.Generator) -> list[Fold]:
    """Keep each group whole: the largest goes first, each into the fold with the fewest rows so far."""
    codes = pd.factorize(groups)[0]
    sizes = np.bincount(codes)
    _require(len(sizes), f'groups in "{groups.name}"', folds)
    shuffled = rng.permutation(len(sizes))
    home, filled = np.empty(len(sizes), dtype=int), np.zeros(folds, dtype=int)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        home[group] = filled.argmin()
        filled[home[group]] += sizes[group]
    return _by_label(home[codes], folds)


def forward(times: Array, folds: int, horizon: int | None, step: int | None = None) -> list[Fold]:
    """From each of `folds` origins, forecast the next `horizon` distinct times from all the earlier ones.

    The origins are `step` times apart, by default one horizon, and the last forecast ends with the data. `times`
    numbers the distinct times from 0, so that rows with one time stay on one side.
    """
    count = int(times.max()) + 1
    horizon = horizon or max(1, count // (2 * folds))
    step = step or horizon
    span = (folds - 1) * step + horizon
    if count < span + 2:
        raise InputError(
            f"{folds} folds with a horizon of {horizon} and a step of {step} need at least {span + 2} distinct times, "
            f"and there are {count}. Ask for fewer folds, a shorter horizon or a shorter step."
        )
    return [
        Fold(np.flatnonzero(times < origin), np.flatnonzero((origin <= times) & (times < origin + horizon)))
        for origin in range(count - span, count - horizon + 1, step)
    ]


def by_series(series: Array, times: Array, horizon: int) -> list[Fold]:
    """One fold for each series, numbered from 0: its last `horizon` distinct times, forecast from its earlier rows."""
    folds = []
    for rows in pd.Series(series).groupby(series).indices.values():
        is_test = times[rows] >= np.unique(times[rows])[-horizon:][0]
        folds.append(Fold(rows[~is_test], rows[is_test]))
    return folds


def given(column: pd.Series) -> list[Fold]:
    """One fold for each value of the column, in sorted order. Rows marked "train" are never held out."""
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(str).str.strip().str.lower()
    values = sorted(set(column))
    if not 2 <= len(values) <= _MOST_LEVELS:
        raise InputError(
            f'Column "{column.name}" holds {listing(values)}. It should hold "train" and "test", or the labels of '
            f'2 to {_MOST_LEVELS} folds. To keep groups of rows together, use kind = "grouped".'
        )
    held_out = [value for value in values if value != "train"]
    return _by_label(pd.Index(held_out).get_indexer(column), len(held_out))


def repeated(
    rows: int, folds: int, test_rows: int | None, classes: Array | None, rng: np.random.Generator
) -> list[Fold]:
    """Hold out `test_rows` rows, by default a tenth, afresh for each fold, with each class in about its share."""
    test_rows = test_rows or max(1, round(rows / 10))
    if rows - test_rows < 2:
        raise InputError(f"test_rows = {test_rows} leaves fewer than 2 of the {rows} rows to train on. Lower it.")
    orders = (priority(rows, classes, rng) for _ in range(folds))
    return [Fold(np.sort(order[:-test_rows]), np.sort(order[-test_rows:])) for order in orders]


def listed(labels: pd.Series, held_out: pd.Series, positions: Array, rows: int) -> list[Fold]:
    """One fold for each label, in sorted order, which holds out the rows that are listed beside that label.

    `held_out` counts from 0 among all the data's `rows`, and `positions` are those of the rows that the study kept.
    """
    numbers = pd.to_numeric(held_out, errors="coerce")
    if (wrong := ~numbers.isin(range(rows))).any():
        raise InputError(
            f'Column "{held_out.name}" holds {listing(held_out[wrong].tolist())}. '
            f"It should count the data's rows from 0 to {rows - 1}."
        )
    if labels.isna().any():
        raise InputError(f'Column "{labels.name}" has empty cells. Give each line the label of its split.')
    folds = []
    for label, numbered in numbers.groupby(labels):
        is_test = np.isin(positions, numbered)
        if not 0 < is_test.sum() <= len(positions) - 2:
            raise InputError(f"Split {label} holds out {is_test.sum()} of the study's {len(positions)} rows.")
        folds.append(Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test)))
    return folds


def priority(rows: int, classes: Array | None, rng: np.random.Generator) -> Array:
    """A random order of rows. With `classes`, each beginning of it has every class it can, in about its share."""
    order = rng.permutation(rows)
    if classes is None:
        return order
    members = pd.Series(classes[order]).groupby(classes[order])
    return np.take(order, np.argsort(np.asarray(members.cumcount() / members.transform("size")), kind="stable"))
