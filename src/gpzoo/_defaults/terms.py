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
from gpzoo._defaults.columns import Roles
from gpzoo._model.model_file import fresh_name, slug
from gpzoo.likelihoods import Heteroscedastic

_REACH = 6.0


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


def place_terms(roles: Roles) -> Iterator[Term]:
    """Yield a smooth function of the place."""
    if roles.place:
        reason = (
            f"{_listed(roles.place)} are longitude and latitude, so nearby places are alike, with distances in km on "
            f"the sphere. If they are not, give {Option('number', roles.place[:1])}."
        )
        yield Term(k.Matern(nu=1.5, sphere=True, columns=roles.place, name="place"), reason)


def table_terms(x: pd.DataFrame, roles: Roles, is_linked: bool) -> Iterator[Term]:
    """Yield a linear, a smooth and a rough function of a table's columns. `is_linked` says that f is not y itself."""
    columns, labels = roles.tabular, [name for name in roles.categories if not holds_text(x[name])] or None
    yield _linear(roles, columns, labels, is_linked)
    yield Term(
        k.TableMatern(columns=columns, labels=labels, name="smooth"),
        "A smooth function of them all, in which they interact. Each column's relevance is drawn towards the others'.",
    )
    yield Term(
        k.Mondrian(columns=columns, labels=labels, name="rough"),
        "A rough function of their ranks and labels, for steps and thresholds.",
    )


def lone_terms(x: pd.DataFrame, roles: Roles, is_linked: bool) -> Iterator[Term]:
    """Yield a function of the only number besides the time and the place, and an offset for each level of a label."""
    if numbers := roles.other_numbers:
        yield _linear(roles, numbers, None, is_linked)
        yield Term(k.Matern(columns=numbers, name="smooth"), f"A smooth function of {_listed(numbers)}.")
    for column, name in zip(roles.categories, names_for("level", roles.categories), strict=True):
        yield _offsets(x[column], name)


def _linear(roles: Roles, columns: list[str], labels: list[str] | None, is_linked: bool) -> Term:
    effects = [f"a slope for {_listed(roles.other_numbers)}"] if roles.other_numbers else []
    if levels := [name for name in roles.categories if name in columns]:
        effects.append(f"an offset for each level of {_listed(levels)}")
    logs = f" The slope is on the logarithm of {_listed(roles.logs)}." if roles.logs else ""
    reach = _REACH if is_linked and roles.other_numbers else None
    kernel = k.TableLinear(columns=columns, labels=labels, logs=roles.logs or None, reach=reach, name="linear")
    return Term(kernel, f"A linear term, with {', and '.join(effects)}.{logs}")


def changing_noise(x: pd.DataFrame, roles: Roles) -> Heteroscedastic:
    """Return Gaussian noise whose size changes with the columns.

    In a table its logarithm is linear, with small slopes. A freer noise takes the rows that are hardest to fit for
    noisy ones, and the mean then fits them worse.
    """
    if not roles.tabular:
        return Heteroscedastic()
    labels = [name for name in roles.categories if not holds_text(x[name])] or None
    return Heteroscedastic(
        k.TableLinear(about(0.1, 0.3), relevance=1.0, columns=roles.tabular, labels=labels, reach=2.5)
    )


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
    if roles.categories and roles.time is not None:
        own = k.Matern(columns=[roles.time], name="departure")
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
