"""A sound default: the likelihood from y and the kernel from x, as a model file that the user can edit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpzoo import zoo
from gpzoo._core.errors import InputError, listing, unknown
from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import as_frame, kind_of, refuse_rows
from gpzoo._fit.gp import GP
from gpzoo._workflow.default_model.columns import Roles, as_numbers, find_roles, time_column
from gpzoo._workflow.default_model.likelihood import choose_likelihood
from gpzoo._workflow.default_model.source import Draft, call, product
from gpzoo._workflow.default_model.time import Timeline, add_time_terms, log_fits_better, read_timeline
from gpzoo._workflow.tables.options import quoted

__all__ = ["Suggestion", "suggest", "time_column"]

_MOST_LENGTHSCALES = 50


@dataclass(frozen=True)
class Suggestion:
    """`model` is what `source` evaluates to. `reasons` are sentences for the user, which `source` has as comments."""

    model: GP
    source: str
    reasons: tuple[str, ...]


def suggest(x: Any, y: Any, transform: str | None = None) -> Suggestion:
    """Choose a model from these rows alone."""
    if transform not in (None, "log"):
        raise unknown("transform", transform, ["log"])
    frame, target = _checked(x, y)
    roles = find_roles(frame)
    inputs = frame.drop(columns=list(roles.left_out))
    if not inputs.shape[1]:
        causes = listing([f"{quoted(name)}: {why}" for name, why in roles.left_out.items()])
        raise InputError(f"No column of x can predict anything ({causes}). Give other columns, or more rows.")
    only = inputs.columns[0] if inputs.shape[1] == 1 and kind_of(inputs.iloc[:, 0]) != "text" else None
    likelihood = choose_likelihood(target, None if only is None else as_numbers(inputs[only]).to_numpy(), transform)
    gaussian = likelihood.family == "Gaussian"
    draft = Draft(inputs, likelihood_arguments=likelihood.arguments)
    remarks = [likelihood.reason, *(f"{quoted(name)} is left out: {why}." for name, why in roles.left_out.items())]

    line: Timeline | None = None
    if (axis := roles.time or only) is not None and inputs[axis].nunique() >= 4:
        line = read_timeline(inputs, axis, _without_other_inputs(inputs, roles, axis, likelihood.working))
        # A lone input that is not named like time is treated as time only if y is periodic in it.
        if roles.time or line.periods:
            roles.time, roles.numbers = axis, [name for name in roles.numbers if name != axis]
            add_time_terms(draft, line, gaussian)
            if gaussian and transform is None and log_fits_better(line, likelihood.working):
                remarks.append(
                    'The swings grow with the level, so log y should fit better: try --transform log (transform="log").'
                )
    _add_other_terms(draft, roles)
    unit = line.unit if line is not None and line.unit != "year" else None
    source = draft.source(likelihood.family, remarks, time_unit=unit, transform=transform)
    reasons = (remarks[0], *(reason for _, reason in draft.terms.values()), *remarks[1:])
    return Suggestion(zoo._evaluate(source, "the chosen model"), source, reasons)


def _checked(x: Any, y: Any) -> tuple[pd.DataFrame, pd.Series]:
    frame = as_frame(x).reset_index(drop=True)
    target = (y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))).reset_index(drop=True).infer_objects()
    if len(target) != len(frame):
        raise InputError(f"x has {len(frame)} rows and y has {len(target)}.")
    numbers = pd.concat([frame, target], axis=1).select_dtypes("float")
    bad = frame.isna().any(axis=1) | target.isna() | np.isinf(numbers).any(axis=1)
    refuse_rows(bad, "x or y is missing or infinite", "Drop or fill them.")
    return frame, target


def _without_other_inputs(x: pd.DataFrame, roles: Roles, axis: str, y: Floats) -> Floats:
    """y less the levels of its categories and the linear effects of its numbers, which would blur a season."""
    for name in roles.categories:
        y = y - pd.Series(y).groupby(x[name]).transform("mean").to_numpy()
    if others := [name for name in roles.numbers if name != axis][: len(y) // 10]:
        design = np.column_stack([as_numbers(x[name]) for name in [axis, *others]])
        design = (design - design.mean(0)) / design.std(0)
        y = y - design[:, 1:] @ np.linalg.lstsq(design, y - y.mean())[0][1:]
    return y


def _add_other_terms(draft: Draft, roles: Roles) -> None:
    if numbers := roles.numbers:
        spreads = np.percentile([as_numbers(draft.x[name]).std() for name in numbers], [25, 75])
        shared = len(numbers) > _MOST_LENGTHSCALES and spreads[1] < 10 * spreads[0]
        ard = len(numbers) > 1 and not shared
        how = ", with one lengthscale for each" if ard else ", which are many and alike, with one lengthscale" * shared
        smooth = call("Matern", nu="2.5", ard="True" if ard else None, columns=numbers, name="smooth")
        draft.add("smooth", smooth, f"A smooth function of {listing([quoted(name) for name in numbers])}{how}.")
    for column in roles.categories:
        name = draft.fresh_name("level", column)
        reason = f"An offset for each of the {draft.x[column].nunique()} levels of {quoted(column)}."
        draft.add(name, call("Categorical", columns=[column], name=name), reason)
    along = [roles.time] if roles.time else numbers
    if roles.categories and 0 < len(along) <= 3:
        own = call("Matern", nu="2.5", ard="True" if len(along) > 1 else None, columns=along, name="departure")
        same = call("Categorical", amplitude="1.0", columns=roles.categories, name="same_group")
        draft.add("departure", product(own, same), "Each group may depart smoothly from the common function.")
    for column in roles.sequences:
        name = draft.fresh_name("substrings", column)
        reason = f"The sequences in {quoted(column)} are compared by all the substrings that they share."
        draft.add(name, call("Substring", normalize="True", columns=[column], name=name), reason)
