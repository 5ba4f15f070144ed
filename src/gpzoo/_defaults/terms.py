"""The default model's terms for all that is not the time: places, numbers, groups, sequences and known effects."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from gpzoo import kernels as k
from gpzoo._core.parameters import Floats, about
from gpzoo._core.wording import Option, listing, quoted
from gpzoo._data.frames import holds_text
from gpzoo._defaults.columns import Roles, as_numbers
from gpzoo._model.model_file import fresh_name, slug

_MOST_LENGTHSCALES = 50


class Term(NamedTuple):
    """A term of the kernel's sum, and the reason for it."""

    kernel: k.Kernel
    reason: str


def rounded(value: float, digits: int = 2) -> float:
    """Return a number with few significant digits, so that it is easy to read in a model file."""
    return float(f"{value:.{digits}g}")


def roughly(median: float, spread: float = 1.0) -> dist.Distribution:
    """Return a weak prior with a round median."""
    return about(rounded(median), spread)


def names_for(prefix: str, texts: Sequence[str]) -> list[str]:
    """Return a distinct name for each text, such as level_store_id, however alike their spellings are."""
    taken: set[str] = set()
    return [fresh_name(f"{prefix}_{slug(text) or 'column'}", taken) for text in texts]


def smooth_terms(x: pd.DataFrame, roles: Roles) -> Iterator[Term]:
    """Yield a smooth function of the place, and one of the other numbers."""
    if roles.place:
        reason = (
            f"{_listed(roles.place)} are longitude and latitude, so nearby places are alike, with distances in km on "
            f"the sphere. If they are not, give {Option('number', roles.place[:1])}."
        )
        yield Term(k.Matern(nu=1.5, sphere=True, columns=roles.place, name="place"), reason)
    if numbers := roles.other_numbers:
        low, high = np.percentile([as_numbers(x[name]).std() for name in numbers], [25, 75])
        shared = len(numbers) > _MOST_LENGTHSCALES and high < 10 * low
        ard = len(numbers) > 1 and not shared
        alike = ", which are many and alike, with one lengthscale" if shared else ""
        reason = f"A smooth function of {_listed(numbers)}{', with one lengthscale for each' if ard else alike}."
        yield Term(k.Matern(ard=ard, columns=numbers, name="smooth"), reason)


def offset_terms(x: pd.DataFrame, roles: Roles) -> Iterator[Term]:
    """Yield an offset for the levels of each column of labels."""
    for column, name in zip(roles.categories, names_for("level", roles.categories), strict=True):
        yield _offsets(x[column], name)


def interaction_terms(roles: Roles) -> Iterator[Term]:
    """Yield the ways in which a region or a group may depart from what all have in common."""
    if roles.place:
        here = k.Matern(nu=1.5, sphere=True, columns=roles.place, name="local")
        if roles.time is not None:
            now = k.Matern(1.0, nu=1.5, columns=[roles.time], name="lasting")
            yield Term(here * now, "A region may depart from the common course for a while.")
        elif roles.categories:
            same = k.Categorical(1.0, columns=roles.categories, name="own_map")
            yield Term(here * same, "Each group may depart from the common map.")
    along = roles.other_numbers if roles.time is None else [roles.time]
    if roles.categories and 0 < len(along) <= 3:
        own = k.Matern(ard=len(along) > 1, columns=along, name="departure")
        same = k.Categorical(1.0, columns=roles.categories, name="same_group")
        yield Term(own * same, "Each group may depart smoothly from the common function.")


def sequence_terms(roles: Roles) -> Iterator[Term]:
    """Yield a comparison by substrings for each column of sequences."""
    for column, name in zip(roles.sequences, names_for("substrings", roles.sequences), strict=True):
        reason = f"The sequences in {quoted(column)} are compared by all the substrings that they share."
        yield Term(k.Substring(normalize=True, columns=[column], name=name), reason)


def holiday_terms(holidays: Mapping[str, Sequence[str]], y: Floats) -> Iterator[Term]:
    """Yield the effects of the columns that mark holidays, with one prior for each group of them."""
    parts = []
    for group, columns in holidays.items():
        # The few effects that all holidays share could not tell the size of their prior, so it is fixed, and broad.
        size = rounded(np.ptp(y) / 2) if group == "any" else roughly(0.3 * y.std(), 1.5)
        parts.append(k.Linear(size, columns=list(columns), name=f"holidays_{group}"))
    if parts:
        reason = "Each holiday has an effect of its own, and so have the days beside it."
        yield Term(k.Sum(parts, name="holidays"), reason)


def known_input_terms(x: pd.DataFrame, roles: Roles, y: Floats) -> Iterator[Term]:
    """Yield a straight line, or offsets for labels, for each input of a forecast that is known in advance."""
    names, size = names_for("input", roles.known), 0.3 * y.std()
    taken = set(names)
    for column, name in zip(roles.known, names, strict=True):
        values = x[column]
        if holds_text(values):
            yield _offsets(values, name, roughly(size, 1.5))
            continue
        slope = k.Linear(roughly(size / values.std(), 1.5), columns=[column], name=fresh_name(f"{name}_slope", taken))
        # The line goes through the origin, so it needs a level that can undo the slope times the column's mean.
        reach = rounded(5 * y.std() * abs(values.mean()) / values.std())
        level = k.Constant(reach, name=fresh_name(f"{name}_level", taken))
        yield Term(k.Sum([slope, level], name=name), f"The effect of {quoted(column)} is a straight line.")


def _offsets(column: pd.Series, name: str, amplitude: dist.Distribution | None = None) -> Term:
    reason = f"An offset for each of the {column.nunique()} levels of {quoted(column.name)}."
    return Term(k.Categorical(amplitude, columns=[column.name], name=name), reason)


def _listed(columns: Sequence[str]) -> str:
    return listing([quoted(name) for name in columns])
