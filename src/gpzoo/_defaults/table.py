"""`gz.suggest`: the default model of a table."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Inputs, Targets
from gpzoo._core.wording import Code, Option, listing, quoted
from gpzoo._data.copies import originals
from gpzoo._data.filling import asks_for_filling, with_gaps_filled
from gpzoo._data.frames import as_pandas, holds_text, reader_choices
from gpzoo._data.inputs import as_frame, refuse_rows
from gpzoo._defaults.columns import Roles, as_numbers, find_roles, without_other_inputs
from gpzoo._defaults.likelihood import (
    Target,
    class_target,
    exposed_target,
    log_target,
    numeric_target,
    read_target,
    scaled_target,
)
from gpzoo._defaults.model import default_model
from gpzoo._defaults.pilot import Pilot, columns_in_logs
from gpzoo._defaults.suggestion import Suggestion
from gpzoo._defaults.terms import changing_noise
from gpzoo._defaults.timeline import CLEAR_ODDS, Timeline, read_timeline
from gpzoo._fit.gp import GP
from gpzoo._inference.solvers.experts import MOST_ROWS
from gpzoo._tables.periods import are_coded_dates
from gpzoo.kernels._table import MOST_COLUMNS

_MOST_EXACT = 5000
_FOR_A_MAP = Option("solver", Code("gz.Vecchia(30)"))
_AS_IT_IS, _IN_LOGS = Option("transform", "none"), Option("transform", "log")


def suggest(
    x: Inputs,
    y: Targets,
    transform: str | None = None,
    *,
    time: str | None = None,
    number: Sequence[str] | None = None,
    fill_missing: bool | None = None,
    exposure: str | None = None,
) -> Suggestion:
    """Choose a model from the data, as the command line does when it is given none.

    The likelihood follows from y: real numbers, counts or classes. The kernel is a sum of terms that follow from the
    columns of x: a trend and seasons for the time, a linear, a smooth and a rough function of the other numbers and
    the labels, and shared substrings for sequences. A table may have up to 500,000 rows and 1,000 columns.

    Args:
        x: The inputs, as for `fit`. A column's name is a hint, which its content can overrule: "year" suggests a
            time, and "subject" a group.
        y: The target, with a value for each row.
        transform: "log" to model the logarithm of y, or "none" to model y as it is. By default a positive y in a table
            or on a map gets the power that predicts left-out rows best. A positive series in time is modelled on the
            log scale if the evidence clearly favours that, and on both if it is in doubt.
        time: The column that is the time. By default it is the one given to `read_xy`, or else it is sought.
        number: Columns to take as ordinary numbers, although they look like the time, a group or a name for each
            row. By default they are those given to `read_xy`.
        fill_missing: Whether the model is to fill missing inputs, as in `GP`. By default it does if x has any, or has
            several columns of numbers or labels. With False, a missing input is refused.
        exposure: A column of x to which the counts in y are proportional, such as the time at risk. By default there
            is none, though the slope on the logarithm of a positive column can find one.

    Example:
        >>> import gpzoo as gz
        >>> airline = gz.zoo.dataset("airline")
        >>> gz.suggest(airline.x, airline.y).reasons[2]
        'A yearly season may drift in shape, and shrinks to nothing if the data show none.'
    """
    if transform not in (None, "log", "none"):
        raise unknown("transform", transform, ["log", "none"])
    given = as_frame(x)
    if exposure is not None and exposure not in given:
        raise unknown("column for the exposure", exposure, given)
    if exposure is not None and transform == "log":
        raise InputError(f"Counts with an exposure have a log link already. Leave out {Option('transform')}.")
    if given.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"The default model takes up to {MOST_COLUMNS:,} columns, and x has {given.shape[1]:,}. Choose among them, "
            "reduce them to principal components, or write a model with one lengthscale."
        )
    # A row that lacks its only input says nothing, so that is filled only when asked for.
    fills = asks_for_filling(x) or given.shape[1] > 1 if fill_missing is None else fill_missing
    filled = with_gaps_filled(given) if fills else given
    frame, values = _distinct_rows(filled, as_pandas(y))
    exposed = None if exposure is None else exposed_target(values, frame.pop(exposure))
    roles = _roles(x, frame, time, number, (exposed or read_target(values, None, transform)).working)
    if roles.time is not None:
        remedy = f"A time is not filled. Drop them, as {Option('time', roles.time)} does when a file is read."
        refuse_rows(given[roles.time].isna(), f"The time {quoted(roles.time)} is missing", remedy)
    inputs = _inputs(frame, roles)
    if fill_missing is None:
        fill_missing = asks_for_filling(x) or bool(roles.tabular or given[inputs.columns].isna().any(axis=None))
    only = inputs.columns[0] if inputs.shape[1] == 1 and not holds_text(inputs.iloc[:, 0]) else None
    target = exposed or read_target(values, None if only is None else as_numbers(inputs[only]).to_numpy(), transform)
    line = _timeline(inputs, roles, only, target.working)
    if line and roles.time is None:
        roles = dataclasses.replace(roles, time=line.name, numbers=[])

    remarks = [*roles.remarks, *(f"{quoted(name)} is left out: {why}." for name, why in roles.left_out.items())]
    is_real, log_model = target.likelihood._outcome.real, None
    if line and line.has_each_time_once and not roles.tabular:
        may_log = is_real and transform is None and values.min() > 0
        odds = line.log_odds_of_log(target.working) if may_log else -np.inf
        if odds > CLEAR_ODDS:
            target = log_target(values)
            remarks.append(
                "The evidence favours the log scale, as the swings grow with the level. To model y as it is, give "
                f"{_AS_IT_IS}, or take the transform out of the model file."
            )
        elif odds > -CLEAR_ODDS:
            log_model = suggest(x, y, "log", time=time, number=number, fill_missing=fill_missing).model
            remarks.append(
                "It is in doubt whether to take logs, so predictions average both scales by their evidence. The model "
                f"file holds the plain scale alone. To choose one, give {_IN_LOGS} or {_AS_IT_IS}."
            )
    elif roles.tabular or not line:
        target, roles = _after_pilots(inputs, values, target, roles, transform is None)
    if is_real and len(inputs) > _MOST_EXACT and len(roles.numbers) in (2, 3):
        remarks.append(f"An exact fit to {len(inputs):,} rows would be slow. For a map, give {_FOR_A_MAP}.")
    suggestion = default_model(inputs, target, roles, line, remarks, fill_missing=fill_missing)
    return dataclasses.replace(suggestion, log_model=log_model)


def table_model(x: Inputs, y: Targets, classes: bool) -> GP:
    """Return the default model for an estimator. It takes each column for what its type says, whatever its name."""
    frame, values = _distinct_rows(with_gaps_filled(as_frame(x)), y)
    labels = [name for name in frame if holds_text(frame[name])]
    roles = Roles(numbers=[name for name in frame if name not in labels], categories=labels)
    target = class_target(values) if classes else numeric_target(values, None, may_count=False)
    target, roles = _after_pilots(frame, values, target, roles, True)
    return default_model(frame, target, roles, None, fill_missing=True).model


def _after_pilots(x: pd.DataFrame, y: pd.Series, target: Target, roles: Roles, may_scale: bool) -> tuple[Target, Roles]:
    """Settle the scale of y, whether its noise changes, and which columns enter the linear term by their logarithm."""
    if roles.tabular and len(x) > MOST_ROWS:
        raise InputError(
            f"The default model of a table takes up to {MOST_ROWS:,} rows, and these are {len(x):,}. Fit a sample."
        )
    columns = x.drop(columns=roles.sequences)
    if target.likelihood._outcome.real and columns.shape[1]:
        pilot = Pilot(columns, roles.categories, y.to_numpy(float))
        if may_scale and (transform := pilot.scale()):
            target = scaled_target(y, transform)
        if (roles.tabular or roles.other_numbers) and pilot.noise_changes(target.working[pilot.rows]):
            reason = f"{target.reason} The size of the noise changes with the inputs, as left-out rows show."
            target = target._replace(likelihood=changing_noise(x, roles), reason=reason)
    if not roles.other_numbers:
        return target, roles
    is_plain_count = target.likelihood._outcome.counts and not target.likelihood._columns()
    logs = columns_in_logs(x[roles.other_numbers], target.working, y.to_numpy(float) if is_plain_count else None)
    return target, dataclasses.replace(roles, logs=logs)


def time_column(x: Inputs, time: str | None = None, number: Sequence[str] | None = None) -> str | None:
    """Return the column that the default model takes for the time, if any. The arguments are those of `suggest`."""
    return _roles(x, with_gaps_filled(as_frame(x)), time, number).time


def used_columns(x: Inputs, time: str | None = None, number: Sequence[str] | None = None) -> list[str]:
    """Return the columns that the default model reads whatever y is. Rows that agree in these and y may be copies."""
    frame = with_gaps_filled(as_frame(x))
    return list(frame.columns.drop(list(_roles(x, frame, time, number).left_out)))


def _distinct_rows(frame: pd.DataFrame, y: Targets) -> tuple[pd.DataFrame, pd.Series]:
    """Check the rows, and drop exact copies, which would make counts look too regular and a time look repeated."""
    frame = frame.reset_index(drop=True)
    values = (y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))).reset_index(drop=True).infer_objects()
    if len(values) != len(frame):
        raise InputError(f"x has {len(frame)} rows and y has {len(values)}.")
    numbers = pd.concat([frame, values], axis=1).select_dtypes("float")
    bad = frame.isna().any(axis=1) | values.isna() | np.isinf(numbers).any(axis=1)
    refuse_rows(bad, "x or y is missing or infinite", "Drop or fill them.")
    is_first = originals(frame, values, discrete=True) == np.arange(len(frame))
    return frame[is_first].reset_index(drop=True), values[is_first].reset_index(drop=True)


def _roles(
    x: Inputs, frame: pd.DataFrame, time: str | None, number: Sequence[str] | None, y: Floats | None = None
) -> Roles:
    """Give each column its part, under the choices that are given here, or else those that were given to `read_xy`."""
    read = reader_choices(x)
    if time is None and read.get("time") in frame:
        time = read["time"]
    if number is None:
        number = [name for name in read.get("number", ()) if name in frame]
    return find_roles(frame, time, [number] if isinstance(number, str) else number, y)


def _inputs(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Return the columns that play a part, once it is known that a model can be made of them."""
    inputs = frame.drop(columns=list(roles.left_out))
    if not inputs.shape[1]:
        causes = listing([f"{quoted(name)}: {why}" for name, why in roles.left_out.items()])
        raise InputError(f"No column of x can predict anything ({causes}). Give other columns, or more rows.")
    for name in [roles.time, *roles.numbers]:
        if name is not None and name not in roles.ordinary and are_coded_dates(inputs[name]):
            raise InputError(
                f"{quoted(name)} holds dates written as numbers, such as {inputs[name].iloc[0]:.0f}, which a model "
                f"would take to leap at each new year. Convert them with pd.to_datetime, or give "
                f"{Option('number', [name])}."
            )
    return inputs


def _timeline(x: pd.DataFrame, roles: Roles, only: str | None, y: Floats) -> Timeline | None:
    """Read the time, if there is one. A lone input that is not named like time is one only if y is periodic in it."""
    if roles.time is not None:
        return read_timeline(x, roles.time, without_other_inputs(x, roles, roles.time, y))
    if only is None or only in roles.ordinary or only in roles.categories or x[only].nunique() < 4:
        return None
    line = read_timeline(x, only, y)
    return line if line.cycles else None
