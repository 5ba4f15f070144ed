"""Exact copies among a study's rows. Each counts once, so no row is trained on and held out, or scored twice."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._core.wording import listing
from gpzoo._data.copies import originals
from gpzoo._data.inputs import as_frame
from gpzoo._model.binding import bind_model
from gpzoo._study.data import Data
from gpzoo._study.entrants import ModelEntry, filling
from gpzoo._study.folds import Fold
from gpzoo._study.metrics import Array


class _Reading(NamedTuple):
    """The columns that a model reads, and whether it takes y for counts or classes. The default model decides later."""

    columns: tuple[str, ...]
    discrete: bool | None = None


class Copies:
    """Finds the copies among any of a table's rows, as a fit does.

    All the models get the same folds, so a row is a copy if it is one to any of them. To a model, rows are alike if
    they differ only in a column that it does not read, such as their number.
    """

    def __init__(self, data: Data, models: Sequence[ModelEntry]) -> None:
        self._y = data.y
        self._tables: list[tuple[pd.DataFrame, bool | None]] = []
        if not data.y.is_unique:
            for columns, discrete in dict.fromkeys(_reading(entry, data) for entry in models):
                table = as_frame(data.x)[list(columns)] if columns else data.x
                if pd.concat([table, data.y], axis=1, ignore_index=True).duplicated().any():
                    self._tables.append((table, discrete))

    def originals(self, rows: Array) -> Array:
        """For each of these rows, return the place among them of the first that it copies, or else its own place."""
        first = places = np.arange(len(rows))
        for table, discrete in self._tables:
            kept, found = np.flatnonzero(first == places), places.copy()
            x, y = table.iloc[rows[kept]], self._y.iloc[rows[kept]]
            if discrete is None:
                from gpzoo._defaults import is_discrete  # Other studies need not wait for the default models.

                discrete = is_discrete(y)
            found[kept] = kept[originals(x, y, discrete)]
            first = found[first]
        return first

    def once(self, folds: list[Fold], repeats: Array) -> tuple[list[Fold], int]:
        """Return the folds without their copies, and the number of rows that copy earlier ones in some fold.

        `repeats` says how many rows of the data each row of the table stands for. Training rows are judged by
        themselves, so that held-out y has no say in them: it is a held-out row that gives way to its copy in training.
        """
        distinct, is_copy = [], np.zeros(len(self._y), bool)
        for fold in folds:
            both = np.concatenate([fold.train, fold.test])
            first, twins = self.originals(fold.train), both[self.originals(both)]
            kept, test = np.unique(first), fold.test[(twins == both)[len(fold.train) :]]
            distinct.append(Fold(fold.train[kept], test, np.bincount(first, repeats[fold.train])[kept].astype(int)))
            is_copy[np.maximum(both, twins)[twins != both]] = True
        return distinct, int(is_copy.sum())


def _reading(entry: ModelEntry, data: Data) -> _Reading:
    with suppress(InputError):  # The plan or the model's own cells report it.
        if not entry.is_default:
            frame = as_frame(data.x)
            unused = bind_model(filling(entry.model, data.fills), frame, 0.0, 1.0, classes=(0, 1)).encoder.unused()
            return _Reading(tuple(frame.columns.drop(unused)), entry.model.likelihood._outcome.discrete)
        if not data.series:
            from gpzoo._defaults import used_columns

            return _Reading(tuple(used_columns(data.x, **data.roles)))
    return _Reading(())


def counted_once(data: Data, repeats: Array, models: Sequence[ModelEntry]) -> Data:
    """Return the data with each row counted once in each fold, and with a note if that changes anything."""
    copies = Copies(data, models)
    folds, number = copies.once(data.folds, repeats)
    data.about["copies"] = data.about.get("copies", 0) + number
    kept = [j for j, fold in enumerate(folds) if len(fold.test)]
    if not kept:
        raise InputError(
            "every held-out row is an exact copy of a training row, so there is nothing to score. "
            'Hold out other rows, or let kind = "kfold" choose them.'
        )
    if data.about["copies"]:
        note = f"The data hold exact copies of rows ({data.about['copies']:,}). They count once, for the baselines too."
        if number:
            note += " A held-out row that copies a training row is not scored."
        if empty := [j + 1 for j, fold in enumerate(folds) if not len(fold.test)]:
            note += f" Folds that held out no other are left out, and the rest numbered afresh: {listing(empty)}."
        data.note(note)
    whole = data.whole and copies.once([data.whole], repeats)[0][0]
    series = data.series and [data.series[j] for j in kept]
    return replace(data, folds=[folds[j] for j in kept], series=series, whole=whole)
