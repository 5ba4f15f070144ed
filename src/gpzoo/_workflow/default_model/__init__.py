"""A sound default: the likelihood from y and the kernel from x, as a model file that the user can edit."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpzoo import zoo
from gpzoo._core.errors import InputError, listing, unknown
from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import as_frame, kind_of, refuse_rows
from gpzoo._fit.gp import GP
from gpzoo._workflow.default_model.columns import Roles, as_numbers, find_roles
from gpzoo._workflow.default_model.likelihood import choose_likelihood
from gpzoo._workflow.default_model.source import Draft, call, product
from gpzoo._workflow.default_model.time import Timeline, add_time_terms, log_fits_better, read_timeline
from gpzoo._workflow.editable import write_editable
from gpzoo._workflow.tables.options import quoted

__all__ = ["Suggestion", "suggest", "time_column"]

_MOST_LENGTHSCALES = 50


@dataclass(frozen=True)
class Suggestion:
    """The model that `suggest` chose, with its reasons and its source.

    Attributes:
        model: The model, ready for `fit`.
        source: The text of a Python file that defines `model`, with the reasons as comments.
        reasons: A sentence or two for each choice, with the option that reverses it where there is one.

    Example:
        >>> import gpzoo as gz
        >>> gz.suggest([1.0, 2.0, 4.0], [0.3, 0.9, 0.4]).source.splitlines()[-1]
        'model = gz.GP(smooth, lk.Gaussian())'
    """

    model: GP
    source: str
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return "\n  ".join(["The model, chosen from the data:", *self.reasons])

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the source to a file that you can edit, and then load with `zoo.model`.

        Args:
            path: The name for the file. If a file of that name is your own, or you have edited it, it is left alone
                and a number is added to the name.

        Returns:
            The path that was written.
        """
        return write_editable(Path(path), self.source)


def suggest(
    x: Any, y: Any, transform: str | None = None, *, time: str | None = None, number: Sequence[str] | None = None
) -> Suggestion:
    """Choose a model from the data, as the command line does when it is given none.

    The likelihood follows from y: real numbers, counts or classes. The kernel is a sum of terms that follow from the
    columns of x: a trend and seasons for the time, a smooth function of other numbers, an offset for each group, and
    shared substrings for sequences.

    Args:
        x: The inputs, as for `fit`. Names of columns help: "year" is a time, and "subject" a group.
        y: The target, with a value for each row.
        transform: "log" to model the logarithm of y. By default y is modelled as it is.
        time: The column that is the time. By default it is the one given to `read_xy`, or else it is sought.
        number: Columns to take as ordinary numbers, although they look like the time, a group or a name for each
            row. By default they are those given to `read_xy`.

    Example:
        >>> import gpzoo as gz
        >>> airline = gz.zoo.dataset("airline")
        >>> gz.suggest(airline.x, airline.y).reasons[2]
        'The data show a yearly season, whose shape may drift.'
    """
    if transform not in (None, "log"):
        raise unknown("transform", transform, ["log"])
    frame, target = _checked(x, y)
    roles = _roles(x, frame, time, number)
    inputs = frame.drop(columns=list(roles.left_out))
    if not inputs.shape[1]:
        causes = listing([f"{quoted(name)}: {why}" for name, why in roles.left_out.items()])
        raise InputError(f"No column of x can predict anything ({causes}). Give other columns, or more rows.")
    only = inputs.columns[0] if inputs.shape[1] == 1 and kind_of(inputs.iloc[:, 0]) != "text" else None
    likelihood = choose_likelihood(target, None if only is None else as_numbers(inputs[only]).to_numpy(), transform)
    gaussian = likelihood.family == "Gaussian"
    draft = Draft(inputs, likelihood_arguments=likelihood.arguments)
    left_out = [f"{quoted(name)} is left out: {why}." for name, why in roles.left_out.items()]
    remarks = [likelihood.reason, *roles.remarks, *left_out]

    line: Timeline | None = None
    axis = roles.time or (None if only in roles.ordinary or only in roles.categories else only)
    if axis is not None and inputs[axis].nunique() >= 4:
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


def time_column(x: Any) -> str | None:
    """The column that the default model takes for the time, if there is one."""
    return _roles(x, as_frame(x), None, None).time


def _roles(x: Any, frame: pd.DataFrame, time: str | None, number: Sequence[str] | None) -> Roles:
    """Choices that were given to the reader travel in `x.attrs`, and so reach each fold of a study."""
    read = x.attrs if isinstance(x, pd.DataFrame) else {}
    if time is None and read.get("time") in frame:
        time = read["time"]
    if number is None:
        number = [name for name in read.get("number", ()) if name in frame]
    return find_roles(frame, time, [number] if isinstance(number, str) else number)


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
    """Add the terms for numbers, groups and sequences to the draft."""
    if numbers := roles.numbers:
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
    along = [roles.time] if roles.time else numbers
    if roles.categories and 0 < len(along) <= 3:
        own = call("Matern", nu="2.5", ard="True" if len(along) > 1 else None, columns=along, name="departure")
        same = call("Categorical", amplitude="1.0", columns=roles.categories, name="same_group")
        draft.add("departure", product(own, same), "Each group may depart smoothly from the common function.")
    for column in roles.sequences:
        name = draft.fresh_name("substrings", column)
        reason = f"The sequences in {quoted(column)} are compared by all the substrings that they share."
        draft.add(name, call("Substring", normalize="True", columns=[column], name=name), reason)
