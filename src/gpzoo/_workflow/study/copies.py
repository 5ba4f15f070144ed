"""Exact copies among a study's rows. Each counts once, so no row is trained on and held out, or scored twice."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo import zoo
from gpzoo._core.errors import InputError
from gpzoo._data.copies import originals
from gpzoo._data.filling import with_gaps_filled
from gpzoo._data.inputs import as_frame
from gpzoo._model.binding import bind_model
from gpzoo._workflow.metrics import Array
from gpzoo._workflow.study.config import Config, DataEntry
from gpzoo._workflow.study.splits import Fold


class _Reading(NamedTuple):
    """The columns that a model reads, and whether it takes y for counts or classes. The default model decides later."""

    columns: tuple[str, ...]
    discrete: bool | None = None


class Copies:
    """Finds the copies among any of a table's rows, as a fit does.

    All the models get the same folds, so a row is a copy if it is one to any of them. To a model, rows are alike if
    they differ only in a column that it does not read, such as their number.
    """

    def __init__(self, x: pd.DataFrame, y: pd.Series, entry: DataEntry, config: Config) -> None:
        self._y = y
        self._tables: list[tuple[pd.DataFrame, bool | None]] = []
        if not y.is_unique:
            readings = (_reading(model.source, x, entry, config) for model in entry.models)
            for columns, discrete in dict.fromkeys(readings):
                table = as_frame(x)[list(columns)] if columns else x
                if pd.concat([table, y], axis=1, ignore_index=True).duplicated().any():
                    self._tables.append((table, discrete))

    def originals(self, rows: Array) -> Array:
        """For each of these rows, the place among them of the first that it is a copy of, or else its own place."""
        first = places = np.arange(len(rows))
        for table, discrete in self._tables:
            kept, found = np.flatnonzero(first == places), places.copy()
            x, y = table.iloc[rows[kept]], self._y.iloc[rows[kept]]
            found[kept] = kept[originals(x, y, _is_discrete(y) if discrete is None else discrete)]
            first = found[first]
        return first

    def once(self, folds: list[Fold], repeats: Array) -> tuple[list[Fold], int]:
        """The folds without their copies, and the number of rows that are copies of earlier ones in some fold.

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


def _reading(source: str, x: pd.DataFrame, entry: DataEntry, config: Config) -> _Reading:
    with suppress(InputError):  # The plan or the model's own cells report it.
        frame = as_frame(x)
        if source != "auto":
            model = zoo.model(config.model_source(source))
            unused = bind_model(model, frame, 0.0, 1.0, classes=(0, 1)).encoder.unused()
            return _Reading(tuple(frame.columns.drop(unused)), model.likelihood.kind not in ("real", "positive"))
        if entry.split.kind != "series":
            from gpzoo._workflow.default_model import _roles  # Other studies need not wait for scipy.signal.

            return _Reading(tuple(frame.columns.drop(list(_roles(x, with_gaps_filled(frame), None, None).left_out))))
    return _Reading(())


def _is_discrete(y: pd.Series) -> bool:
    """Whether the default model takes these values for counts or classes."""
    from gpzoo._workflow.default_model.likelihood import choose_likelihood

    with suppress(InputError):
        return choose_likelihood(y, None, None).family != "Gaussian"
    return True
