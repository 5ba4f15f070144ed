"""Read a file of inputs to predict at, in the light of the training data."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from gpzoo._core.wording import Option, fold, fold_name, listing, quoted
from gpzoo._data.frames import contents, holds_dates, holds_text
from gpzoo._data.time import in_zone
from gpzoo._tables.columns import every_column, named_columns
from gpzoo._tables.missing import NEVER_LABELS
from gpzoo._tables.rows import complete_rows, fillable_columns
from gpzoo._tables.sources import open_table
from gpzoo._tables.table import Table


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
    path: str | os.PathLike[str], like: pd.DataFrame, never_filled: Sequence[str] = (), **options: object
) -> NewRows:
    """Read new values of the columns that `like` has, in its way of writing labels and times.

    A row that lacks one of the columns `never_filled` is left out, even under the option `fill_missing`.
    """
    table = open_table(path, {"fill_missing": False} | options, like.columns[0])
    _expect(table, like)
    columns = named_columns(table, list(like), join=False)
    shown = pd.DataFrame({name: _as_trained(table, name, columns[name]) for name in like}).set_axis(table.lines)
    inputs = shown.copy()
    for name, trained in like.items():
        if holds_text(trained):
            table.notes += [f"{table.name}: {note}" for note in unseen_labels(name, inputs[name], trained)]
        elif holds_dates(trained) and holds_dates(inputs[name]):
            inputs[name] = in_zone(inputs[name], trained.dt.tz, name, table.notes)
            if shown[name].dt.tz is None:
                shown[name] = inputs[name]
    offer = f"A fit that is made with {Option('fill_missing', True)} predicts such rows."
    fillable = [name for name in fillable_columns(like) if name not in never_filled]
    x = complete_rows(table, inputs, "left empty the results of", fillable, offer)
    for name, trained in like.items():
        given = x[name].dropna().infer_objects()
        if len(given) and contents(given) != contents(trained):
            raise table.error(f'column "{name}" holds {contents(given)}, but the fit had {contents(trained)} there.')
    return NewRows(x, _among_other_columns(table, shown), table.notes)


def load_future(path: str | os.PathLike[str], like: pd.DataFrame, **options: object) -> tuple[pd.DataFrame, list[str]]:
    """Return a whole file, in which any column that `like` also has is read as `load_like` would, and the notes."""
    table = open_table(path, options)
    _expect(table, like)
    columns = {name: _as_trained(table, name, column) for name, column in every_column(table).items()}
    return pd.DataFrame(columns), table.notes


def _expect(table: Table, like: pd.DataFrame) -> None:
    """A few rows cannot tell that "NA" or "007" is a label, or whether 202103 is a month, but the training data can."""
    folded = {fold_name(str(name)): column for name, column in like.items()}
    for own in [*table.columns, "date"]:
        if fold_name(own) in folded:
            table.like[own] = like.get(own, folded[fold_name(own)])
    table.verbatim |= {own for own, column in table.like.items() if holds_text(column)}


def _as_trained(table: Table, name: str, column: pd.Series) -> pd.Series:
    """Give any labels the training data's spelling. A word for "missing" is a label only if training had it."""
    trained = table.like.get(table.find(name)) if holds_text(column) else None
    if trained is None or not holds_text(trained):
        return column
    known = set(map(str, trained.dropna().unique()))
    labels, notes = in_spelling_of(name, column, known)
    table.notes += [f"{table.name}: {note}" for note in notes]
    absent = {cell for cell in set(labels.dropna()) - known if cell.lower() in NEVER_LABELS}
    return labels.mask(labels.isin(absent - set(table.options.keep)))


def in_spelling_of(name: str, labels: pd.Series, known: Iterable[str]) -> tuple[pd.Series, list[str]]:
    """Return new labels as the training data spell them, and a note if that changed any.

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
    """Return a note on the labels that training did not have, unless most rows have their own, as sequences do."""
    known = set(trained.dropna())
    new = sorted(set(labels.dropna()) - known) if 2 * len(known) <= len(trained) else []
    return [f'column "{name}" has labels that the fit has not seen: {listing([*map(quoted, new)])}.'] if new else []


def _among_other_columns(table: Table, inputs: pd.DataFrame) -> pd.DataFrame:
    """Return the whole file in its own order, with these inputs in place of the cells that they were read from."""
    in_file = set(map(fold_name, table.columns))
    renamed = {table.find(name): name for name in inputs if fold_name(name) in in_file}
    joined = [name for name in inputs if name not in renamed.values()]
    cells = pd.DataFrame(table.columns, index=table.lines, dtype=object).rename(columns=renamed)
    whole = pd.concat([inputs, cells.drop(columns=list(renamed.values()))], axis=1)[[*joined, *cells]]
    empty = [line for line in table.empty_lines if table.header_line < line < table.lines[-1]]
    return whole.reindex(sorted([*table.lines, *empty]))
