"""The rows of a series that are fitted, with the columns that mark holidays and days of the month."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Code, Option, counted, quoted
from gpzoo._data.inputs import kind_of
from gpzoo._forecast.history import earlier_rows, usual_length
from gpzoo._forecast.holidays import holiday_columns
from gpzoo._forecast.month_days import month_day_columns, telling_month_days
from gpzoo._forecast.panel import OneSeries
from gpzoo._forecast.recipe import Recipe, TooLittleData
from gpzoo._tables.new_rows import unseen_labels

LEAST_ROWS = 5
MONTH_DAYS = "month_days"
"""The group of the columns that mark days of the month."""
_UNLIKELY = 1e-3
_FAR_OUTSIDE = 3
"""In multiples of the range that an input has had."""


class Rows(NamedTuple):
    """The rows to fit, and the steps ahead.

    Attributes:
        x: The inputs of both, in that order.
        y: The observations of the first.
        groups: The columns of x that are marks, in groups whose effects are of like size.
        earlier: How many of the first rows lie apart, and are there only to show a holiday or an input.
        notes: What was left out, and what is to come that the rows do not show.
    """

    x: pd.DataFrame
    y: pd.Series
    groups: dict[str, list[str]]
    earlier: int
    notes: list[str]

    @property
    def past(self) -> pd.DataFrame:
        return self.x[: len(self.y)]

    @property
    def ahead(self) -> pd.DataFrame:
        return self.x[len(self.y) :]


def zeros_before_launch(y: Floats) -> int:
    """Return how many zeros a series starts with, if zeros have since been too rare for so long a run to be chance."""
    lead = int((y != 0).argmax()) if len(y) else 0
    zeros, others = np.count_nonzero(y[lead:] == 0) + 0.5, np.count_nonzero(y[lead:]) + 0.5
    is_launch = lead > 2 and special.betaln(zeros + lead, others) - special.betaln(zeros, others) < np.log(_UNLIKELY)
    return lead if is_launch else 0


def choose_rows(series: OneSeries, recipe: Recipe) -> Rows:
    """Return the rows to fit. The default model leaves out those before a launch, and the oldest of a long series."""
    time, is_default, notes = recipe.time, recipe.model is None, []
    x, y = series.x, series.y
    if is_default and (lead := zeros_before_launch(y.to_numpy())):
        x, y = x[lead:], y[lead:].reset_index(drop=True)
        notes.append(f"It starts with {lead:,} zeros, which are taken for the time before a launch and left out.")
    count = len(y)
    latest = min(count, recipe.history or count)
    if not latest:
        raise TooLittleData("it has no complete row")
    if is_default and latest < LEAST_ROWS:
        since = f" since its first {len(series.y) - count:,} zeros" if notes else ""
        raise TooLittleData(f"it has only {counted(latest, 'value')}{since}, and a model needs {LEAST_ROWS}")
    if is_default and not recipe.history:
        latest = min(count, usual_length(x[time], len(series.ahead), recipe.period))

    both, groups = pd.concat([x, series.ahead], ignore_index=True), dict[str, list[str]]()
    if recipe.holidays:
        marks, groups = holiday_columns(recipe.holidays, both[time])
        both = pd.concat([both, marks.astype(float)], axis=1)
    earlier = np.arange(0)
    if cut := count - latest:
        earlier = earlier_rows(both[:count], both[count:], time, cut) if is_default else earlier
        both = both.iloc[np.r_[earlier, cut : len(both)]].reset_index(drop=True)
        y = y.iloc[np.r_[earlier, cut:count]].reset_index(drop=True)
        if len(y) < count and (len(earlier) or not recipe.history):
            notes.append(_note_on_cut(latest, len(earlier)))
        groups = {group: [name for name in names if both[name].any()] for group, names in groups.items()}
        both = both[[*series.x, *(name for names in groups.values() for name in names)]]
    if not (days := _month_days(both[time], y, recipe).drop(columns=list(both), errors="ignore")).columns.empty:
        both, groups[MONTH_DAYS] = pd.concat([both, days], axis=1), list(days)

    for name in series.x.columns.drop(time):
        notes += _notes_on_input(name, both[name][: len(y)], both[name][len(y) :], is_default)
    if is_default and y.min() == y.max():
        raise TooLittleData("it is constant")
    return Rows(both, y, {group: names for group, names in groups.items() if names}, len(earlier), notes)


def _month_days(times: pd.Series, y: pd.Series, recipe: Recipe) -> pd.DataFrame:
    """Those that the data show, or for a given model those that it names."""
    if recipe.model is None:
        return telling_month_days(times, y)
    named = {column for part in recipe.model.kernel._walk() for column in np.ravel(part.columns or []).tolist()}
    return month_day_columns(times).filter(items=sorted(named, key=str))


def _note_on_cut(latest: int, earlier: int) -> str:
    also = f", and {earlier:,} earlier ones that show a coming holiday or input" if earlier else ""
    return f"Only the latest {latest:,} rows were fitted{also}. To fit more, give {Option('history', Code('N'))}."


def _notes_on_input(name: str, past: pd.Series, ahead: pd.Series, is_default: bool) -> list[str]:
    if is_default and past.nunique() == 1:
        return [f"{quoted(name)} has never varied, so its effect is unknown and it is left out."]
    if kind_of(past) == "text":
        return [f"The future's {note}" for note in unseen_labels(name, ahead, past)]
    if max(ahead.max() - past.max(), past.min() - ahead.min()) > _FAR_OUTSIDE * (past.max() - past.min()) > 0:
        return [f"{quoted(name)} is to go far outside the range that it has had, so its effect there is unknown."]
    return []
