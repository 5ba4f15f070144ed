"""The part that each column of x plays."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpzoo._data.inputs import kind_of
from gpzoo._workflow.tables.options import fold_name

_TIME = re.compile(r"(decimal )?(year|yr|date)|t|time|timestamp|month|week|day|hour|minute|second|period|step")
_IDENTIFIER = re.compile(r"(.* )?(id|name|accession)|index|row|description")


@dataclass
class Roles:
    time: str | None = None
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    sequences: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason, by column."""


def as_numbers(column: pd.Series) -> pd.Series:
    """Dates and durations in seconds, and numbers as they are."""
    return column if kind_of(column) == "number" else (column - column.min()).dt.total_seconds()


def time_column(x: pd.DataFrame) -> str | None:
    """The first column of dates or durations, or else a numeric one that is named like time and could order rows."""
    varied = [name for name in x if x[name].nunique() >= 4]
    dates = [name for name in varied if kind_of(x[name]) in ("date", "duration")]
    named = [name for name in varied if kind_of(x[name]) == "number" and _TIME.fullmatch(fold_name(name))]
    # Among other inputs, a "month" from 1 to 12 or a "time" that an experiment sets is one more input.
    panel = max(1, np.prod([float(x[name].nunique()) for name in x if kind_of(x[name]) == "text"]))
    named = [name for name in named if x.shape[1] == 1 or x[name].nunique() * panel >= len(x)]
    return next(iter(dates + named), None)


def _names_rows(name: str, column: pd.Series) -> bool:
    codes = kind_of(column) == "text" or (kind_of(column) == "number" and (column % 1 == 0).all())
    return bool(_IDENTIFIER.fullmatch(fold_name(name)) and codes and column.nunique() > 0.9 * len(column))


def find_roles(x: pd.DataFrame) -> Roles:
    roles = Roles(time_column(x))
    for name, column in x.items():
        distinct = column.nunique()
        if name == roles.time:
            continue
        if distinct == 1:
            roles.left_out[name] = "it is constant"
        elif x.shape[1] > 1 and _names_rows(name, column):
            roles.left_out[name] = "it names the rows"
        elif kind_of(column) != "text":
            if roles.time and abs(as_numbers(column).corr(as_numbers(x[roles.time]))) > 0.99999:
                roles.left_out[name] = "it repeats the time"
            else:
                roles.numbers.append(name)
        elif re.search(r"\b(seq|sequence|peptide|protein|dna|rna)s?\b", fold_name(name)):
            roles.sequences.append(name)
        elif distinct <= 10 or 2 * distinct <= len(column):
            roles.categories.append(name)
        elif column.str.contains(r"\d").mean() > 0.9 and x.shape[1] > 1:
            roles.left_out[name] = "it holds a different code in most rows"
        else:
            roles.sequences.append(name)
    return roles
