"""The part that each column of x plays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import kind_of
from gpzoo._workflow.tables.options import fold_name, quoted

_TIME = re.compile(r"(decimal )?(year|yr|date)|t|time|timestamp|month|week|day|hour|minute|second|period|step")
_IDENTIFIER = re.compile(r"(.* )?(id|name|accession)|index|row|description")
_GROUP = re.compile(
    r"(.* )?(id|code)|(subject|subj|patient|participant|person|individual|animal|mouse|rat|chick|tree|plot|block|batch"
    r"|site|station|store|shop|school|hospital|group|cluster|series|region|zip|postcode|sensor|machine|firm|company"
    r"|item|product|sku|user|customer) ?(id|no|nr|num|number|code)?"
)


@dataclass
class Roles:
    """The columns of x by the part that they play in the default model.

    Attributes:
        left_out: The reason, by column, for each that plays none.
        ordinary: The numbers that the user has said are nothing else.
        remarks: Sentences on choices that could have gone the other way, each with the option that reverses it.
    """

    time: str | None = None
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    sequences: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    ordinary: Sequence[str] = ()
    remarks: list[str] = field(default_factory=list)


def as_numbers(column: pd.Series) -> pd.Series:
    """Dates and durations in seconds, and numbers as they are."""
    return column if kind_of(column) == "number" else (column - column.min()).dt.total_seconds()


def without_other_inputs(x: pd.DataFrame, roles: Roles, axis: str, y: Floats) -> Floats:
    """y less the levels of its categories and the linear effects of its numbers, which would blur a season."""
    for name in roles.categories:
        y = y - pd.Series(y).groupby(x[name]).transform("mean").to_numpy()
    if others := [name for name in roles.numbers if name != axis][: len(y) // 10]:
        design = np.column_stack([as_numbers(x[name]) for name in [axis, *others]])
        design = (design - design.mean(0)) / design.std(0)
        y = y - design[:, 1:] @ np.linalg.lstsq(design, y - y.mean())[0][1:]
    return y


def is_named_like_time(name: str) -> bool:
    return bool(_TIME.fullmatch(fold_name(name)))


def _words(name: str) -> str:
    """A name in lower case with spaces between its words, whether it was written as store_id, store.id or StoreID."""
    return fold_name(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", " ", name))


def _is_whole(column: pd.Series) -> bool:
    return kind_of(column) == "number" and bool((column % 1 == 0).all())


def _names_rows(name: str, column: pd.Series) -> bool:
    codes = kind_of(column) == "text" or _is_whole(column)
    return bool(_IDENTIFIER.fullmatch(_words(name)) and codes and column.nunique() > 0.9 * len(column))


def _numbers_groups(name: str, column: pd.Series) -> bool:
    return bool(_GROUP.fullmatch(_words(name)) and _is_whole(column) and 1 < column.nunique() <= len(column) / 2)


def _orders_rows(x: pd.DataFrame, name: str, groups: list[str]) -> bool:
    """Whether a column behaves as the time of observation does, unlike a duration that was measured or set."""
    if x.shape[1] == 1:
        return True
    if x[name].nunique() * np.prod([float(x[group].nunique()) for group in groups]) < len(x):
        return False  # A series has each time once. A "month" from 1 to 12 comes again and again.
    values = as_numbers(x[name])
    gaps = np.diff(np.unique(values))
    if re.search("year|yr|date|stamp", _words(name)) or np.isclose(gaps, np.median(gaps), rtol=0.02).mean() > 0.6:
        return True
    moves = [values.diff(), *([values.groupby([x[group] for group in groups]).diff()] if groups else [])]
    return any(move.count() >= len(x) / 2 and (move.min() >= 0 or move.max() <= 0) for move in moves)


def _find_time(x: pd.DataFrame, free: list[str], groups: list[str], remarks: list[str]) -> str | None:
    """The first column of dates, or else of durations or of numbers named like time, that could order the rows."""
    varied = [name for name in free if x[name].nunique() >= 4]
    dates = [name for name in varied if kind_of(x[name]) == "date"]
    durations = [name for name in varied if kind_of(x[name]) == "duration"]
    named = [name for name in varied if kind_of(x[name]) == "number" and is_named_like_time(name)]
    time = next(iter(dates + [name for name in durations + named if _orders_rows(x, name, groups)]), None)
    if time is None:
        remarks += [
            f"{quoted(name)} is an ordinary input, since it does not order the rows as a time would. "
            f"If it is the time, give --time {quoted(name)}."
            for name in durations + named
        ]
    return time


def _completes_panel(x: pd.DataFrame, name: str, time: str | None) -> bool:
    """Whether times repeat, but never within one value of this column, as if that numbered several series."""
    return (
        time is not None
        and not x[time].is_unique
        and 2 * x[name].nunique() <= len(x)
        and not x.duplicated([name, time]).any()
    )


def _check_choices(x: pd.DataFrame, time: str | None, number: Sequence[str]) -> None:
    for name in [*number, *([] if time is None else [time])]:
        if name not in x:
            raise unknown("input column", name, x)
        if kind_of(x[name]) == "text":
            raise InputError(f"{quoted(name)} holds text, so it can be neither the time nor a number. Name another.")
    if time is not None and time in number:
        raise InputError(f"{quoted(time)} is given both as the time and as an ordinary number. Leave one out.")
    if time is not None and x[time].nunique() < 4:
        raise InputError(f"{quoted(time)} has under four distinct values, too few for a time. Leave out --time.")


def find_roles(x: pd.DataFrame, time: str | None = None, number: Sequence[str] = ()) -> Roles:
    """Give each column its part. The user may have named the `time`, and columns that are an ordinary `number`."""
    _check_choices(x, time, number)
    roles = Roles(ordinary=number)
    free = [name for name in x if name != time and name not in number]
    numbered = [name for name in free if _numbers_groups(name, x[name])]
    groups = numbered + [name for name in free if kind_of(x[name]) == "text"]
    roles.time = time or _find_time(x, free, groups, roles.remarks)
    for name, column in x.items():
        distinct, undo = column.nunique(), f"If it is a quantity, give --number {quoted(name)}"
        if name == roles.time:
            continue
        if distinct == 1:
            roles.left_out[name] = "it is constant"
        elif name in number:
            roles.numbers.append(name)
        elif name in numbered:
            roles.categories.append(name)
            roles.remarks.append(f"The whole numbers in {quoted(name)} are taken as labels of groups. {undo}.")
        elif x.shape[1] > 1 and _names_rows(name, column):
            roles.left_out[name] = "it names the rows" + (f". {undo}" if _is_whole(column) else "")
        elif kind_of(column) != "text":
            if roles.time and abs(as_numbers(column).corr(as_numbers(x[roles.time]))) > 0.99999:
                roles.left_out[name] = "it repeats the time"
                continue
            roles.numbers.append(name)
            if _is_whole(column) and _completes_panel(x, name, roles.time):
                roles.remarks.append(f"{quoted(name)} is a quantity. If it labels groups, give --text {quoted(name)}.")
        elif re.search(r"\b(seq|sequence|peptide|protein|dna|rna)s?\b", fold_name(name)):
            roles.sequences.append(name)
        elif distinct <= 10 or 2 * distinct <= len(column):
            roles.categories.append(name)
        elif column.str.contains(r"\d").mean() > 0.9 and x.shape[1] > 1:
            durations = column.str.contains(r"\d:\d\d:\d\d").all()
            roles.left_out[name] = "it holds a different code in most rows" + (f". {undo}" if durations else "")
        else:
            roles.sequences.append(name)
    return roles
