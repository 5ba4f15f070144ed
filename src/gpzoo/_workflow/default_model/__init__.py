"""A sound default: the likelihood from y and the kernel from x, as a model file that the user can edit."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, listing, unknown
from gpzoo._core.parameters import Floats
from gpzoo._data.copies import originals
from gpzoo._data.filling import asks_for_filling, with_gaps_filled
from gpzoo._data.frames import as_pandas
from gpzoo._data.globe import globe_columns
from gpzoo._data.inputs import as_frame, kind_of, refuse_rows
from gpzoo._workflow.calendars import are_coded_dates
from gpzoo._workflow.default_model.columns import Roles, as_numbers, find_roles, without_other_inputs
from gpzoo._workflow.default_model.likelihood import choose_likelihood
from gpzoo._workflow.default_model.source import Draft, call, product
from gpzoo._workflow.default_model.suggestion import Suggestion, suggestion_from
from gpzoo._workflow.default_model.time import add_time_terms
from gpzoo._workflow.default_model.timeline import CLEAR_ODDS, Timeline, read_timeline
from gpzoo._workflow.tables.options import quoted

__all__ = ["Suggestion", "suggest", "time_column"]

_MOST_LENGTHSCALES = 50
_MOST_EXACT = 5000


def suggest(
    x: Any,
    y: Any,
    transform: str | None = None,
    *,
    time: str | None = None,
    number: Sequence[str] | None = None,
    fill_missing: bool = False,
) -> Suggestion:
    """Choose a model from the data, as the command line does when it is given none.

    The likelihood follows from y: real numbers, counts or classes. The kernel is a sum of terms that follow from the
    columns of x: a trend and seasons for the time, a smooth function of other numbers, an offset for each group, and
    shared substrings for sequences.

    Args:
        x: The inputs, as for `fit`. A column's name is a hint, which its content can overrule: "year" suggests a
            time, and "subject" a group.
        y: The target, with a value for each row.
        transform: "log" to model the logarithm of y, or "none" to model y as it is. By default a positive series in
            time is modelled on the log scale if the evidence clearly favours that, and on both if it is in doubt.
        time: The column that is the time. By default it is the one given to `read_xy`, or else it is sought.
        number: Columns to take as ordinary numbers, although they look like the time, a group or a name for each
            row. By default they are those given to `read_xy`.
        fill_missing: Whether the model is to fill missing inputs, as in `GP`. By default it is as given to `read_xy`.

    Example:
        >>> import gpzoo as gz
        >>> airline = gz.zoo.dataset("airline")
        >>> gz.suggest(airline.x, airline.y).reasons[2]
        'A yearly season may drift in shape, and shrinks to nothing if the data show none.'
    """
    if transform not in (None, "log", "none"):
        raise unknown("transform", transform, ["log", "none"])
    x, y = as_pandas(x), as_pandas(y)
    fills = fill_missing or asks_for_filling(x)
    frame, target = _checked(with_gaps_filled(as_frame(x)) if fills else x, y)
    # Copies would make counts look too regular, and a time look repeated.
    is_first = originals(frame, target, discrete=True) == np.arange(len(frame))
    frame, target = frame[is_first].reset_index(drop=True), target[is_first].reset_index(drop=True)
    roles = _roles(x, frame, time, number, choose_likelihood(target, None, transform).working)
    if fills and roles.time:
        remedy = f"A time is not filled. Drop them, as --time {quoted(roles.time)} does."
        refuse_rows(as_frame(x)[roles.time].isna(), f"The time {quoted(roles.time)} is missing", remedy)
    inputs = frame.drop(columns=list(roles.left_out))
    if not inputs.shape[1]:
        causes = listing([f"{quoted(name)}: {why}" for name, why in roles.left_out.items()])
        raise InputError(f"No column of x can predict anything ({causes}). Give other columns, or more rows.")
    numbers = [name for name in [roles.time, *roles.numbers] if name is not None and name not in roles.ordinary]
    if name := next((name for name in numbers if are_coded_dates(inputs[name])), None):
        raise InputError(
            f"{quoted(name)} holds dates written as numbers, such as {inputs[name].iloc[0]:.0f}, which a model would "
            f"take to leap at each new year. Convert them with pd.to_datetime, or give --number {quoted(name)}."
        )
    only = inputs.columns[0] if inputs.shape[1] == 1 and kind_of(inputs.iloc[:, 0]) != "text" else None
    order = None if only is None else as_numbers(inputs[only]).to_numpy()
    likelihood = choose_likelihood(target, order, transform)
    remarks = [*roles.remarks, *(f"{quoted(name)} is left out: {why}." for name, why in roles.left_out.items())]

    line = _timeline(inputs, roles, only, likelihood.working)
    may_take_logs = transform is None and likelihood.family == "Gaussian"
    odds, log_model = _log_odds_of_log(line, likelihood.working) if line and may_take_logs else -np.inf, None
    if odds > CLEAR_ODDS:
        transform, likelihood = "log", choose_likelihood(target, order, "log")
        remarks.append(
            "The evidence favours the log scale, as the swings grow with the level. To model y as it is, give "
            "--transform none, or take the transform out of the model file."
        )
    elif odds > -CLEAR_ODDS:
        log_model = suggest(x, y, "log", time=time, number=number, fill_missing=fills).model
        remarks.append(
            "It is in doubt whether to take logs, so predictions average both scales by their evidence. The model file "
            "holds the plain scale alone. To choose one, give --transform log or --transform none."
        )
    if len(inputs) > _MOST_EXACT and len(roles.numbers) in (2, 3) and likelihood.family == "Gaussian":
        remarks.append(
            f"An exact fit to {len(inputs):,} rows would be slow, if it fits in memory at all. For a map, give "
            "--solver vecchia:30, or solver=gz.Vecchia(30)."
        )
    draft = Draft(inputs, likelihood_arguments=likelihood.arguments, fills=fills)
    if line:
        add_time_terms(
            draft, line, without_other_inputs(inputs, roles, line.name, likelihood.working), likelihood.family
        )
    _add_other_terms(draft, roles)
    unit, scale = line.unit if line else None, "log" if transform == "log" else None
    return dataclasses.replace(suggestion_from(draft, likelihood, remarks, unit, scale), log_model=log_model)


def _timeline(x: pd.DataFrame, roles: Roles, only: str | None, y: Floats) -> Timeline | None:
    """The time, if there is one. A lone input that is not named like time becomes it only if y is periodic in it."""
    axis = roles.time or (None if only in roles.ordinary or only in roles.categories else only)
    if axis is None or x[axis].nunique() < 4:
        return None
    line = read_timeline(x, axis, without_other_inputs(x, roles, axis, y))
    if not (roles.time or line.cycles):
        return None
    roles.time, roles.numbers = axis, [name for name in roles.numbers if name != axis]
    return line


def _log_odds_of_log(line: Timeline, y: Floats) -> float:
    """Logs are considered for a lone positive series, in which no time is repeated."""
    return line.log_odds_of_log(y) if y.min() > 0 and len(line.series.y) == len(y) else -np.inf


def time_column(x: Any) -> str | None:
    """The column that the default model takes for the time, if there is one."""
    return _roles(x, with_gaps_filled(as_frame(x)), None, None).time


def _roles(
    x: Any, frame: pd.DataFrame, time: str | None, number: Sequence[str] | None, y: Floats | None = None
) -> Roles:
    """Choices that were given to the reader travel in `x.attrs`, and so reach each fold of a study."""
    read = x.attrs if isinstance(x, pd.DataFrame) else {}
    if time is None and read.get("time") in frame:
        time = read["time"]
    if number is None:
        number = [name for name in read.get("number", ()) if name in frame]
    return find_roles(frame, time, [number] if isinstance(number, str) else number, y)


def _checked(x: Any, y: Any) -> tuple[pd.DataFrame, pd.Series]:
    frame = as_frame(x).reset_index(drop=True)
    target = (y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))).reset_index(drop=True).infer_objects()
    if len(target) != len(frame):
        raise InputError(f"x has {len(frame)} rows and y has {len(target)}.")
    numbers = pd.concat([frame, target], axis=1).select_dtypes("float")
    bad = frame.isna().any(axis=1) | target.isna() | np.isinf(numbers).any(axis=1)
    refuse_rows(bad, "x or y is missing or infinite", "Drop or fill them, or for x give fill_missing=True.")
    return frame, target


def _add_other_terms(draft: Draft, roles: Roles) -> None:
    """Add the terms for numbers, groups and sequences to the draft."""
    globe = list(globe_columns(draft.x[[name for name in roles.numbers if name not in roles.ordinary]]) or ())
    if globe:
        reason = (
            f"{listing([quoted(name) for name in globe])} are longitude and latitude, so nearby places are alike, with "
            f"distances in km on the sphere. If they are not, give --number {quoted(globe[0])}."
        )
        draft.add("place", call("Matern", nu="1.5", sphere="True", columns=globe, name="place"), reason)
    if numbers := [name for name in roles.numbers if name not in globe]:
        spreads = np.percentile([as_numbers(draft.x[name]).std() for name in numbers], [25, 75])
        shared = len(numbers) > _MOST_LENGTHSCALES and spreads[1] < 10 * spreads[0]
        ard = len(numbers) > 1 and not shared
        alike = ", which are many and alike, with one lengthscale" if shared else ""
        how = ", with one lengthscale for each" if ard else alike
        smooth = call("Matern", nu="2.5", ard="True" if ard else None, columns=numbers, name="smooth")
        draft.add("smooth", smooth, f"A smooth function of {listing([quoted(name) for name in numbers])}{how}.")
    for column in roles.categories:
        name = draft.fresh_name("level", column)
        reason = f"An offset for each of the {draft.x[column].nunique()} levels of {quoted(column)}."
        draft.add(name, call("Categorical", columns=[column], name=name), reason)
    if globe and roles.time:
        here = call("Matern", nu="1.5", sphere="True", columns=globe, name="local")
        now = call("Matern", amplitude="1.0", nu="1.5", columns=[roles.time], name="lasting")
        draft.add("local", product(here, now), "A region may depart from the common course for a while.")
    elif globe and roles.categories:
        here = call("Matern", nu="1.5", sphere="True", columns=globe, name="local")
        same = call("Categorical", amplitude="1.0", columns=roles.categories, name="own_map")
        draft.add("local", product(here, same), "Each group may depart from the common map.")
    along = [roles.time] if roles.time else numbers
    if roles.categories and 0 < len(along) <= 3:
        own = call("Matern", nu="2.5", ard="True" if len(along) > 1 else None, columns=along, name="departure")
        same = call("Categorical", amplitude="1.0", columns=roles.categories, name="same_group")
        draft.add("departure", product(own, same), "Each group may depart smoothly from the common function.")
    for column in roles.sequences:
        name = draft.fresh_name("substrings", column)
        reason = f"The sequences in {quoted(column)} are compared by all the substrings that they share."
        draft.add(name, call("Substring", normalize="True", columns=[column], name=name), reason)
