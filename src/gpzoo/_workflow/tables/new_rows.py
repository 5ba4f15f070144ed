"""Read a file of inputs to predict at, in the light of the training data."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from gpzoo._core.errors import listing
from gpzoo._data.time import in_zone
from gpzoo._workflow.tables.columns import find
from gpzoo._workflow.tables.frames import (
    complete_rows,
    every_column,
    fillable_columns,
    named_columns,
    open_with_options,
)
from gpzoo._workflow.tables.missing import NEVER_LABELS
from gpzoo._workflow.tables.options import Table, fold, fold_name, quoted


class NewRows(NamedTuple):
    """A file of inputs to predict at. Both frames are indexed by the file's line numbers.

    Attributes:
        x: The rows that can be predicted, with the training data's names and labels.
        whole: Every row and column: the inputs as they were read, and the others letter for letter.
        notes: What the user must be told.
    """

    x: pd.DataFrame
    whole: pd.DataFrame
    notes: list[str]


def load_like(
    path: str | os.PathLike[str], like: pd.DataFrame, never_filled: Sequence[str] = (), **options: Any
) -> NewRows:
    """Read new values of the columns that `like` has, in its way of writing labels and times.

    A row that lacks one of the columns `never_filled` is left out, even under the option `fill_missing`.
    """
    table = open_with_options(path, options, like.columns[0])
    _expect(table, like)
    columns = named_columns(table, list(like), join=False)
    for name in like:
        if _kind(like[name]) == "text":
            columns[name], respelled = _labels_like(table, name, columns[name], like[name])
            for note in (*unseen_labels(name, columns[name], like[name]), *respelled):
                table.note(note)
    inputs = pd.DataFrame(columns).set_axis(table.lines)
    shown = inputs.copy()
    for name in like:
        if _kind(inputs[name]) == _kind(like[name]) == "dates":
            inputs[name] = in_zone(inputs[name], like[name].dt.tz, name, table.notes)
            if shown[name].dt.tz is None:
                shown[name] = inputs[name]
    offer = "A fit that is made with --fill-missing predicts such rows."
    fillable = [name for name in fillable_columns(like) if name not in never_filled]
    x = complete_rows(table, inputs, "left empty the results of", fillable, offer)
    for name in like:
        if x[name].notna().any() and _kind(x[name].dropna().infer_objects()) != _kind(like[name]):
            raise table.error(f'column "{name}" holds {_kind(x[name])}, but the fit had {_kind(like[name])} there.')
    return NewRows(x, _among_other_columns(table, shown), table.notes)


def load_future(path: str | os.PathLike[str], history: pd.DataFrame, **options: Any) -> tuple[pd.DataFrame, list[str]]:
    """Read a whole file, in which any column that `history` also has is read as `load_like` would. Notes come too."""
    table = open_with_options(path, options)
    in_file = {*map(fold_name, table.columns), "date"}
    like = history.rename(columns=str).loc[:, [fold_name(str(name)) in in_file for name in history]]
    _expect(table, like)
    columns = every_column(table)
    for name in like:
        if _kind(like[name]) == "text":
            own, trained = find(table, name), like[name].dropna().astype(str)
            columns[own], respelled = _labels_like(table, name, columns[own], trained)
            for note in respelled:
                table.note(note)
    return pd.DataFrame(columns), table.notes


def _expect(table: Table, like: pd.DataFrame) -> None:
    """A few rows cannot tell that "NA" or "007" is a label, or whether 202103 is a month, but the training data can."""
    table.verbatim |= {find(table, name) for name in like if _kind(like[name]) == "text"}
    table.options = replace(table.options, number=tuple(name for name in like if _kind(like[name]) == "numbers"))
    for name, column in like.select_dtypes(["datetime", "datetimetz", "float", "int"], exclude="timedelta").items():
        table.like |= {own: column for own in [*table.columns, "date"] if fold_name(own) == fold_name(name)}
    table.zones |= {name: column.dt.tz for name, column in table.like.items() if getattr(column.dtype, "tz", None)}


def _labels_like(table: Table, name: str, cells: pd.Series, trained: pd.Series) -> tuple[pd.Series, list[str]]:
    """The cells as labels, and notes. A word for "missing" is a label only if training had it."""
    known = set(trained.dropna())
    labels, notes = in_spelling_of(name, cells, known)
    absent = {cell for cell in set(labels.dropna()) - known if cell.lower() in NEVER_LABELS}
    return labels.mask(labels.isin(absent - set(table.options.keep))), notes


def in_spelling_of(name: str, labels: pd.Series, known: Iterable[str]) -> tuple[pd.Series, list[str]]:
    """New labels as the training data spell them, and a note if that changed any.

    A label that could be either of two known ones, as "aA" could be "AA" or "aa", stays as it is.
    """
    known = set(known)
    counts = Counter(map(fold, known))
    usual = {fold(label): label for label in known if counts[fold(label)] == 1}
    changes = {new: usual[fold(new)] for new in labels.dropna().unique() if new not in known and fold(new) in usual}
    said = [f"{quoted(new)} as {quoted(old)}" for new, old in changes.items() if new.split() != old.split()]
    notes = [f'column "{name}" takes the spelling of the training data: {listing(said)}.'] if said else []
    return labels.map(lambda label: changes.get(label, label), na_action="ignore"), notes


def unseen_labels(name: str, labels: pd.Series, trained: pd.Series) -> list[str]:
    """A note that names the labels which training did not have, unless most rows have their own, as sequences do."""
    known = set(trained.dropna())
    new = sorted(set(labels.dropna()) - known) if 2 * len(known) <= len(trained) else []
    return [f'column "{name}" has labels that the fit has not seen: {listing([*map(quoted, new)])}.'] if new else []


def _among_other_columns(table: Table, inputs: pd.DataFrame) -> pd.DataFrame:
    """The whole file in its own order, with these inputs in place of the cells that they were read from."""
    in_file = set(map(fold_name, table.columns))
    renamed = {find(table, name): name for name in inputs if fold_name(name) in in_file}
    joined = [name for name in inputs if name not in renamed.values()]
    cells = pd.DataFrame(table.columns, index=table.lines, dtype=object).rename(columns=renamed)
    whole = pd.concat([inputs, cells.drop(columns=list(renamed.values()))], axis=1)[[*joined, *cells]]
    empty = [line for line in table.empty_lines if table.header_line < line < table.lines[-1]]
    return whole.reindex(sorted([*table.lines, *empty]))


def _kind(column: pd.Series) -> str:
    if pd.api.types.is_datetime64_any_dtype(column):
        return "dates"
    return "numbers" if pd.api.types.is_numeric_dtype(column) else "text"
