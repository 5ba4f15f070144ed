"""The forecast of one series, in three steps: `plan_series`, `fit_scales` and `predict_series`.

A study takes the same three steps, and so scores what `gz.forecast` gives.
"""

import dataclasses
import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Code, Option, counted, quoted
from gpzoo._data.inputs import kind_of
from gpzoo._defaults import Suggestion, suggest_for_series
from gpzoo._fit.gp import GP
from gpzoo._fit.result import Fit
from gpzoo._fit.reuse import Reuse
from gpzoo._fit.scales import fit_scales, weighed_scales
from gpzoo._fit.settings import Settings
from gpzoo._forecast.columns import COMPONENT
from gpzoo._forecast.history import earlier_rows, usual_length
from gpzoo._forecast.holidays import Holidays, holiday_columns
from gpzoo._forecast.panel import OneSeries
from gpzoo._forecast.summaries import AtLeastZero, contributions, last_value, summarise
from gpzoo._posterior.prediction import Prediction
from gpzoo._tables.new_rows import unseen_labels

LEAST_ROWS = 5


@dataclass(frozen=True)
class Recipe:
    """The arguments of `forecast` that every series shares, with its defaults."""

    time: str
    model: GP | None = None
    settings: Settings = field(default_factory=Settings)
    prob: float = 0.95
    period: tuple[float, ...] | None = None
    holidays: Holidays | None = None
    history: int | None = None
    negative: bool = False
    components: bool = False
    checks_model: bool = False
    """Whether to note each way in which the model may not suit the series."""


class SeriesPlan(NamedTuple):
    """All that is decided about a series before any fit.

    Attributes:
        x: The inputs of the rows to fit, with the columns that mark holidays.
        y: Those rows' observations.
        ahead: The same inputs at the steps to come.
        model: The model to fit.
        log_model: The same terms for log y, if the scale is in doubt.
        suggestions: The reasons for the default model, on each of its scales.
        stops_at_zero: Whether the forecast is of max(y, 0).
        notes: What was left out of the rows, and what is to come that they do not show.
    """

    x: pd.DataFrame
    y: pd.Series
    ahead: pd.DataFrame
    model: GP
    log_model: GP | None
    suggestions: list[Suggestion]
    stops_at_zero: bool
    notes: list[str]


class Result(NamedTuple):
    """A series' columns of the forecast, and what there is to say about them."""

    columns: dict[str, Floats]
    fallback: str = ""
    """Why no model was fitted, if none was."""
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Decisions, in words that are the same for every series that they apply to."""
    suggestion: Suggestion | None = None
    """The default model, on its likelier scale."""
    refused: bool = False
    """Whether the model refused these rows as bad input."""


class TooLittleData(InputError):
    """A series is too short or too plain for a model. The message is a clause, such as "it is constant"."""


def forecast_one(series: OneSeries, recipe: Recipe) -> Result:
    """Forecast a series. If it cannot be fitted, the result is the fallback, with the cause."""
    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # Predictions keep them.
            plan = plan_series(series, recipe)
            fit = fit_scales(plan.model, plan.log_model, plan.x, plan.y, recipe.settings, Reuse(scored_only=True))
            return _result(plan, fit, predict_series(fit, plan.ahead, plan.stops_at_zero), recipe)
    except TooLittleData as cause:
        return fallback(series, recipe, str(cause))
    except InputError as error:
        return fallback(series, recipe, f"its rows were refused: {str(error).rstrip('.')}")._replace(refused=True)
    except Exception as error:  # Whatever one series does, the thousands beside it go on.
        return fallback(series, recipe, f"the fit failed with {error!r}")


def plan_series(series: OneSeries, recipe: Recipe) -> SeriesPlan:
    """Mark the holidays, choose the rows to fit, and choose the model from those rows."""
    count, time, is_default = len(series.y), recipe.time, recipe.model is None
    latest = min(count, recipe.history or count)
    if not latest:
        raise TooLittleData("it has no complete row")
    if is_default and latest < LEAST_ROWS:
        raise TooLittleData(f"it has only {counted(latest, 'value')}, and a model needs {LEAST_ROWS}")
    if is_default and not recipe.history:
        latest = min(count, usual_length(series.x[time], len(series.ahead), recipe.period))

    both = pd.concat([series.x, series.ahead], ignore_index=True)
    marks, groups = holiday_columns(recipe.holidays, both[time]) if recipe.holidays else (both[[]], {})
    both = pd.concat([both, marks], axis=1)
    cut = count - latest
    earlier = earlier_rows(both[:count], both[count:], time, cut) if cut and is_default else np.arange(0)
    both = both.iloc[np.r_[earlier, cut : len(both)]].astype(dict.fromkeys(marks, float))
    groups = {group: [name for name in names if both[name].any()] for group, names in groups.items()}
    both = both[[*series.x, *(name for names in groups.values() for name in names)]].reset_index(drop=True)
    y = series.y.iloc[np.r_[earlier, cut:count]].reset_index(drop=True)
    x, ahead = both[: len(y)], both[len(y) :]

    notes = _notes_on_cut(latest, len(earlier)) if len(y) < count and (len(earlier) or not recipe.history) else []
    notes += _notes_on_inputs(x[list(series.x)], ahead, is_default)
    if recipe.model is not None:
        return SeriesPlan(x, y, ahead, recipe.model, None, [], False, notes)
    if y.nunique() == 1:
        raise TooLittleData("it is constant")
    found = suggest_for_series(x, y, time, groups, recipe.period, recipe.negative, len(earlier))
    log_model = found[1].model if len(found) > 1 else None
    return SeriesPlan(x, y, ahead, found[0].model, log_model, found, _stops_at_zero(series, recipe), notes)


def predict_series(fit: Fit, ahead: pd.DataFrame, stops_at_zero: bool) -> Prediction | AtLeastZero:
    """Return the distribution of a series at the steps to come."""
    prediction = fit.predict(ahead, draws=_draws(fit))
    can_be_negative = fit.model.likelihood._outcome.real and not fit.model.transform
    return AtLeastZero(prediction) if stops_at_zero and can_be_negative else prediction


def fallback(series: OneSeries, recipe: Recipe, cause: str) -> Result:
    """Return the forecast of a series that no model was fitted to, which is its last value."""
    columns = last_value(series.y.to_numpy(), len(series.ahead), recipe.prob, _stops_at_zero(series, recipe))
    return Result(columns, cause)


def _stops_at_zero(series: OneSeries, recipe: Recipe) -> bool:
    return recipe.model is None and not recipe.negative and bool((series.y >= 0).all())


def _draws(fit: Fit) -> int:
    """How many draws of the hyperparameters a forecast is a mixture over. With many rows they differ less."""
    return 128 if len(fit.y) < 1000 else 32


def _result(plan: SeriesPlan, fit: Fit, prediction: Prediction | AtLeastZero, recipe: Recipe) -> Result:
    columns, notes = summarise(prediction, recipe.prob), tuple(plan.notes)
    if recipe.components:
        columns |= {COMPONENT + name: part for name, part in contributions(fit, plan.ahead, _draws(fit)).items()}
    if isinstance(prediction, AtLeastZero) and (columns["lower"] == 0).any():
        remedy = f"To let it go lower, give {Option('negative', True)}."
        notes += (f"The forecast stops at zero, as the history does. {remedy}",)
    if recipe.checks_model:
        failed = fit.check_model().query("not passed").itertuples()
        notes += tuple(f"The model may not suit the data ({check.check}). {check.message}" for check in failed)
    doubts = prediction.warnings if fit.trusted else fit.warnings + prediction.warnings
    return Result(columns, "", doubts, notes, _on_likelier_scale(plan.suggestions, fit))


def _on_likelier_scale(suggestions: list[Suggestion], fit: Fit) -> Suggestion | None:
    weights = {part.model.transform: weight for part, weight in weighed_scales(fit)}
    likelier = max(suggestions, key=lambda one: weights.get(one.model.transform, 0.0), default=None)
    if likelier is None or len(weights) == 1:
        return likelier
    reason = f"The evidence weighs the log scale at {weights['log']:.0%}, and the forecast averages the two."
    return dataclasses.replace(likelier, reasons=(*likelier.reasons, reason))


def _notes_on_cut(latest: int, earlier: int) -> list[str]:
    also = f", and {earlier:,} earlier ones that show a coming holiday or input" if earlier else ""
    return [f"Only the latest {latest:,} rows were fitted{also}. To fit more, give {Option('history', Code('N'))}."]


def _notes_on_inputs(x: pd.DataFrame, ahead: pd.DataFrame, is_default: bool) -> list[str]:
    notes = []
    for name, column in x.items():
        if is_default and column.nunique() == 1:
            notes.append(f"{quoted(name)} has never varied, so its effect is unknown and it is left out.")
        elif kind_of(column) == "text":
            notes += [f"The future's {note}" for note in unseen_labels(name, ahead[name], column)]
    return notes
