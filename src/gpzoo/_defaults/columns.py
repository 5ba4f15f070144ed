"""The part that each column of x plays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option, fold_name, quoted
from gpzoo._data.frames import holds_dates, holds_durations, holds_numbers, holds_text
from gpzoo._data.globe import globe_columns

_TIME = re.compile(r"(decimal )?(year|yr|date)|t|time|timestamp|month|week|day|hour|minute|second|period|step")
_IDENTIFIER = re.compile(r"(.* )?(id|name|accession)|index|row|description")
_GROUP = re.compile(
    r"(.* )?(id|code)|(subject|subj|patient|participant|person|individual|animal|mouse|rat|chick|tree|plot|block|batch"
    r"|site|station|store|shop|school|hospital|group|cluster|series|region|zip|postcode|sensor|machine|firm|company"
    r"|item|product|sku|user|customer) ?(id|no|nr|num|number|code)?"
)
_MOST_DEGREES = 5


@dataclass
class Roles:
    """The columns of x by the part that they play in the default model.

    Attributes:
        place: The longitude and the latitude, if they are among the numbers.
        known: A forecast's inputs that are known in advance, each with an effect that is added to the series.
        holidays: The columns that mark holidays, in groups whose effects are of like size.
        left_out: The reason, by column, for each that plays none.
        logs: The numbers whose logarithm enters the linear term.
        ordinary: The numbers that the user has said are nothing else.
        remarks: Sentences on choices that could have gone the other way, each with the option that reverses it.
    """

    time: str | None = None
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    sequences: list[str] = field(default_factory=list)
    place: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)
    holidays: Mapping[str, Sequence[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    logs: list[str] = field(default_factory=list)
    ordinary: Sequence[str] = ()
    remarks: list[str] = field(default_factory=list)

    @property
    def other_numbers(self) -> list[str]:
        """The numbers that are not the place."""
        return [name for name in self.numbers if name not in self.place]

    @property
    def tabular(self) -> list[str]:
        """The columns for the kernels for tables. There are none if they are too few, or a series' groups."""
        columns = self.other_numbers + self.categories
        return columns if len(columns if self.time is None else self.other_numbers) > 1 else []


def as_numbers(column: pd.Series) -> pd.Series:
    """Dates and durations in seconds, and numbers as they are."""
    return column if holds_numbers(column) else (column - column.min()).dt.total_seconds()


def without_other_inputs(x: pd.DataFrame, roles: Roles, axis: str, y: Floats) -> Floats:
    """y less the levels of its categories and the linear effects of its numbers, which would blur a season."""
    inputs = [name for name in (*roles.categories, *roles.numbers, *roles.known) if name != axis]
    labels = [name for name in inputs if name in roles.categories or holds_text(x[name])]
    for name in labels:
        y = y - pd.Series(y).groupby(x[name]).transform("mean").to_numpy()
    if others := [name for name in inputs if name not in labels][: len(y) // 10]:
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
    return holds_numbers(column) and bool((column % 1 == 0).all())


def _names_rows(name: str, column: pd.Series) -> bool:
    codes = holds_text(column) or _is_whole(column)
    return bool(_IDENTIFIER.fullmatch(_words(name)) and codes and column.nunique() > 0.9 * len(column))


def _numbers_groups(name: str, column: pd.Series) -> bool:
    return bool(_GROUP.fullmatch(_words(name)) and _is_whole(column) and 1 < column.nunique() <= len(column) / 2)


def _orders_rows(x: pd.DataFrame, name: str, groups: list[str]) -> bool:
    """Whether a column behaves as the time of observation does, unlike a duration that was measured or set.

    Within each series a time is sorted, or else takes each value once, at even steps. The series may be the whole
    table, the levels of one of the `groups`, or those of all together.
    """
    x = x.reset_index(drop=True)
    alone = x.shape[1] == 1
    if not alone and x.duplicated([name, *groups]).mean() > 0.1:
        return False  # A series has each time once. A "month" from 1 to 12 comes again and again.
    values = as_numbers(x[name])
    may_be_uneven = alone or (bool(re.search("year|yr|date|stamp", _words(name))) and values.min() > 1000)
    for series in dict.fromkeys([(), *((group,) for group in groups), tuple(groups)]):
        keys = [x[group] for group in series] or pd.Series(0, x.index)
        moves, gaps = (rows.groupby(keys).diff().dropna() for rows in (values, values.sort_values()))
        if len(moves) < len(x) / 2 or not moves.any():
            continue
        is_even = np.isclose(gaps, gaps.median(), rtol=0.02).mean() > 0.6
        if moves.min() >= 0 or moves.max() <= 0 or ((gaps == 0).mean() < 0.03 and (is_even or may_be_uneven)):
            return True
    return False


def _find_time(x: pd.DataFrame, free: list[str], groups: list[str], remarks: list[str]) -> str | None:
    """The first column of dates, or else of durations or of numbers named like time, that could order the rows."""
    varied = [name for name in free if x[name].nunique() >= 4]
    dates = [name for name in varied if holds_dates(x[name])]
    durations = [name for name in varied if holds_durations(x[name])]
    named = [name for name in varied if holds_numbers(x[name]) and is_named_like_time(name)]
    time = next(iter(dates + [name for name in durations + named if _orders_rows(x, name, groups)]), None)
    if time is None:
        remarks += [
            f"{quoted(name)} is an ordinary input, since it does not order the rows as a time would. "
            f"If it is the time, give {Option('time', name)}."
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


def _quantities(x: pd.DataFrame, free: list[str], time: str | None, y: Floats) -> list[str]:
    """The columns that are named like the labels of groups or like an index of the rows, and yet that y follows."""
    coded = [name for name in free if _numbers_groups(name, x[name])]
    doubtful = [name for name in coded if not _completes_panel(x, name, time)]
    # A file is often sorted by y before its rows are numbered, but such numbers fill a range.
    indices = [name for name in free if _words(name) == "index" and _is_whole(x[name]) and _names_rows(name, x[name])]
    doubtful += [name for name in indices if np.ptp(x[name]) > 2 * len(x) and not x[name].is_monotonic_increasing]
    labels = [name for name in x if holds_text(x[name]) and 5 * x[name].nunique() <= len(x)]
    numbers = [name for name in x if not holds_text(x[name]) and x[name].nunique() > 1]
    others = Roles(numbers=numbers, categories=labels)
    return [name for name in doubtful if _follows(x[name], without_other_inputs(x, others, name, y))]


def _follows(column: pd.Series, y: Floats) -> bool:
    """Whether a polynomial in the column gives the mean of y at its levels, as it would not if they were labels.

    It must explain more than it would of levels in a random order, and leave little, or no more than noise does.
    """
    levels, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    means = np.bincount(which, y - y.mean()) / counts
    between, within = counts @ means**2, ((y - y.mean() - means[which]) ** 2).sum()
    for degree in range(1, min(_MOST_DEGREES, len(levels) - 2) + 1):
        curve = np.polynomial.Legendre.fit(levels, means, degree, w=np.sqrt(counts))
        left = counts @ (means - curve(levels)) ** 2
        spare, repeats = len(levels) - degree - 1, len(y) - len(levels)
        is_clear = between > 0 and special.betainc(spare / 2, degree / 2, left / between) < 0.002
        is_noise = 10 * repeats < len(y) or left * repeats < within * spare * special.fdtri(spare, repeats, 0.99)
        if is_clear and (is_noise or left < 0.1 * between):
            return True
    return False


def _check_choices(x: pd.DataFrame, time: str | None, number: Sequence[str]) -> None:
    for name in [*number, *([] if time is None else [time])]:
        if name not in x:
            raise unknown("input column", name, x)
        if holds_text(x[name]):
            raise InputError(f"{quoted(name)} holds text, so it can be neither the time nor a number. Name another.")
    if time is not None and time in number:
        raise InputError(f"{quoted(time)} is given both as the time and as an ordinary number. Leave one out.")
    if time is not None and x[time].nunique() < 4:
        remedy = f"Leave out {Option('time')}."
        raise InputError(f"{quoted(time)} has under four distinct values, too few for a time. {remedy}")


def find_roles(x: pd.DataFrame, time: str | None = None, number: Sequence[str] = (), y: Floats | None = None) -> Roles:
    """Give each column its part. The user may have named the `time`, and columns that are an ordinary `number`.

    With y, on a scale where effects add, a number that y follows is a quantity whatever its name suggests.
    """
    _check_choices(x, time, number)
    roles = Roles(ordinary=number)
    free = [name for name in x if name != time and name not in number]
    numbered = [name for name in free if _numbers_groups(name, x[name])]
    groups = numbered + [name for name in free if holds_text(x[name])]
    roles.time = _find_time(x, free, groups, roles.remarks) if time is None else time
    quantities = [] if y is None else _quantities(x, [name for name in free if name != roles.time], roles.time, y)
    for name, column in x.items():
        distinct = column.nunique()
        undo = f"If it is a quantity, give {Option('number', [name])}"
        as_text = Option("text", [name])
        if name == roles.time:
            continue
        if distinct == 1:
            roles.left_out[name] = "it is constant"
        elif name in number:
            roles.numbers.append(name)
        elif name in quantities:
            roles.numbers.append(name)
            roles.remarks.append(
                f"{quoted(name)} is a quantity, since y changes smoothly with it. If it holds labels, give {as_text}."
            )
        elif name in numbered:
            roles.categories.append(name)
            roles.remarks.append(f"The whole numbers in {quoted(name)} are taken as labels of groups. {undo}.")
        elif x.shape[1] > 1 and _names_rows(name, column):
            roles.left_out[name] = "it names the rows" + (f". {undo}" if _is_whole(column) else "")
        elif not holds_text(column):
            if roles.time and abs(as_numbers(column).corr(as_numbers(x[roles.time]))) > 0.99999:
                roles.left_out[name] = "it repeats the time"
                continue
            roles.numbers.append(name)
            if _is_whole(column) and _completes_panel(x, name, roles.time):
                roles.remarks.append(f"{quoted(name)} is a quantity. If it labels groups, give {as_text}.")
        elif re.search(r"\b(seq|sequence|peptide|protein|dna|rna)s?\b", fold_name(name)):
            roles.sequences.append(name)
        elif distinct <= 10 or 2 * distinct <= len(column):
            roles.categories.append(name)
        elif column.str.contains(r"\d").mean() > 0.9 and x.shape[1] > 1:
            durations = column.str.contains(r"\d:\d\d:\d\d").all()
            roles.left_out[name] = "it holds a different code in most rows" + (f". {undo}" if durations else "")
        else:
            roles.sequences.append(name)
    roles.place = list(globe_columns(x[[name for name in roles.numbers if name not in number]]) or ())
    return roles
