"""The default model of one series that is to be forecast: its time, its holidays and its inputs known in advance."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import kind_of
from gpzoo._workflow.default_model.columns import Roles, without_other_inputs
from gpzoo._workflow.default_model.likelihood import choose_for_numbers
from gpzoo._workflow.default_model.source import Draft, about, call, named_sum, rounded
from gpzoo._workflow.default_model.suggestion import Suggestion, suggestion_from
from gpzoo._workflow.default_model.time import add_time_terms
from gpzoo._workflow.default_model.timeline import CLEAR_ODDS, read_timeline
from gpzoo._workflow.tables.options import quoted


def candidates(
    x: pd.DataFrame,
    y: pd.Series,
    time: str,
    holidays: Mapping[str, Sequence[str]],
    period: Sequence[float] | None,
    negative: bool,
    earlier: int = 0,
) -> dict[str, Suggestion]:
    """The models that are worth weighing, by name, the likeliest first.

    Args:
        x: The time, the columns that mark holidays, and any other inputs.
        y: The observations, which vary.
        time: The column that is the time.
        holidays: The columns that mark holidays, in groups whose effects are of like size.
        period: The seasons' lengths in steps, in place of those of the calendar.
        negative: Whether y may fall below zero, even if it has not so far.
        earlier: How many of the first rows lie apart, and are there only to show a holiday or an input. They have no
            say in the seasons or the time scales.
    """
    values, order = y.to_numpy(float), np.argsort(np.argsort(x[time].to_numpy())).astype(float)
    choices = {"plain": choose_for_numbers(y, order, None, may_count=not negative)}
    marks = {column for columns in holidays.values() for column in columns}
    inputs = [column for column in x if column != time and column not in marks and x[column].nunique() > 1]
    labels = [column for column in inputs if kind_of(x[column]) == "text"]
    roles = Roles(time, [column for column in inputs if column not in labels], labels)
    latest = slice(earlier, None)
    line = read_timeline(
        x[latest], time, without_other_inputs(x, roles, time, choices["plain"].working)[latest], period
    )
    if choices["plain"].family == "Gaussian" and values.min() > 0 and not negative:
        choices["log"], odds = choose_for_numbers(y, order, "log"), line.log_odds_of_log(values[latest])
        names = ["log", "plain"] if odds > 0 else ["plain", "log"]
        choices = {name: choices[name] for name in names[: 1 if abs(odds) > CLEAR_ODDS else 2]}
    found = {}
    for name, choice in choices.items():
        draft = Draft(x)
        add_time_terms(draft, line, without_other_inputs(x, roles, time, choice.working)[latest], choice.family)
        _add_holidays(draft, holidays, choice.working)
        for column in inputs:
            _add_input(draft, column, choice.working)
        # The trend carries the level, so a learned mean would be one more parameter to no purpose.
        draft.mean = "" if choice.family == "Gaussian" else f"{np.log(values.mean()):.3g}"
        found[name] = suggestion_from(draft, choice, [], line.unit, "log" if name == "log" else None)
    return found


def _add_holidays(draft: Draft, holidays: Mapping[str, Sequence[str]], y: Floats) -> None:
    # The few effects that all holidays share could not tell the size of their prior, so it is fixed, and broad.
    learned, broad = about(0.3 * y.std(), 1.5), rounded(np.ptp(y) / 2)
    parts = [
        call("Linear", amplitude=broad if group == "any" else learned, columns=list(columns), name=f"holidays_{group}")
        for group, columns in holidays.items()
        if columns
    ]
    if parts:
        reason = "Each holiday has an effect of its own, and so have the days beside it."
        draft.add("holidays", named_sum(parts, "holidays"), reason)


def _add_input(draft: Draft, column: str, y: Floats) -> None:
    name, values, size = draft.fresh_name("input", column), draft.x[column], 0.3 * y.std()
    if kind_of(values) == "text":
        offsets = call("Categorical", amplitude=about(size, 1.5), columns=[column], name=name)
        draft.add(name, offsets, f"An offset for each of the {values.nunique()} levels of {quoted(column)}.")
        return
    slope = call("Linear", amplitude=about(size / values.std(), 1.5), columns=[column], name=f"{name}_slope")
    # The line goes through the origin, so it needs a level that can undo the slope times the column's mean.
    level = f'k.Constant({rounded(5 * y.std() * abs(values.mean()) / values.std())}, name="{name}_level")'
    draft.add(name, named_sum([slope, level], name), f"The effect of {quoted(column)} is a straight line.")
