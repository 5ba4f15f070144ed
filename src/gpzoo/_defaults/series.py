"""A `GP` for one series that is to be forecast: its time, its holidays and its inputs known in advance."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gpzoo._core.parameters import Floats
from gpzoo._defaults.columns import Roles, without_other_inputs
from gpzoo._defaults.likelihood import Target, log_target, numeric_target
from gpzoo._defaults.model import default_model
from gpzoo._defaults.suggestion import Suggestion
from gpzoo._defaults.terms import rounded
from gpzoo._defaults.time import shock_terms
from gpzoo._defaults.timeline import CLEAR_ODDS, read_timeline


def suggest_for_series(
    x: pd.DataFrame,
    y: pd.Series,
    time: str,
    holidays: Mapping[str, Sequence[str]],
    period: Sequence[float] | None,
    negative: bool,
    earlier: int = 0,
    shocks: Sequence[tuple[int, str]] = (),
) -> list[Suggestion]:
    """Return the model of y, or that of log y, or both in this order if the scale is in doubt.

    Args:
        x: The time, the columns that mark holidays, and any other inputs.
        y: The observations, which vary.
        time: The column that is the time.
        holidays: The columns that mark holidays, in groups whose effects are of like size.
        period: The seasons' lengths in steps, in place of those of the calendar.
        negative: Whether y may fall below zero, even if it has not so far.
        earlier: How many of the first rows lie apart, and are there only to show a holiday or an input. They have no
            say in the seasons or the time scales.
        shocks: The row and the kind of each outlier or shift that is to have a term.
    """
    marks = {column for columns in holidays.values() for column in columns}
    known = [column for column in x if column != time and column not in marks and x[column].nunique() > 1]
    roles = Roles(time, known=known, holidays={group: columns for group, columns in holidays.items() if columns})
    may_log, plain = y.min() > 0 and not negative, numeric_target(y, x[time].rank().to_numpy(), not negative)

    def model(target: Target, mean: float | None = None) -> Suggestion:
        terms = list(shock_terms(x[time], line, shocks, float(np.ptp(target.working))))
        return default_model(
            x, target._replace(working=_calmed(target.working, shocks)), roles, line, mean=mean, further=terms
        )

    calm = _calmed(plain.working, shocks)
    line = read_timeline(x[earlier:], time, without_other_inputs(x, roles, time, calm)[earlier:], period)
    if plain.likelihood._outcome.counts:
        # The trend carries the level, so a learned mean would be one more parameter to no purpose.
        return [model(plain, mean=rounded(np.log(y.mean()), 3))]
    odds = -np.inf if not may_log else 0.0 if shocks else line.log_odds_of_log(plain.working[earlier:])
    targets = [] if odds > CLEAR_ODDS else [plain]
    if odds > -CLEAR_ODDS:
        targets.append(log_target(y))
    return [model(target) for target in targets]


def _calmed(y: Floats, shocks: Sequence[tuple[int, str]]) -> Floats:
    """y without these shocks, which would distort the priors and hide the seasons."""
    y = y.copy()
    for row, kind in shocks:
        before = np.median(y[max(row - 3, 0) : row] if row else y[1:4])
        if kind == "outlier":
            y[row] = before
        else:
            y[:row] += np.median(y[row : row + 3]) - before
    return y
