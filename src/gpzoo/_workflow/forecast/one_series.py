"""The forecast of one series: fit each candidate model, weigh them by evidence, and predict from their mixture."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import kind_of
from gpzoo._fit.gp import GP
from gpzoo._fit.result import Fit
from gpzoo._fit.reuse import Reuse
from gpzoo._fit.scales import log_share
from gpzoo._fit.settings import Settings, check_settings
from gpzoo._fit.steps import run_steps
from gpzoo._inference.setup import Setup
from gpzoo._posterior.averaged import AveragedPrediction
from gpzoo._workflow.default_model import Suggestion
from gpzoo._workflow.default_model.series import candidates
from gpzoo._workflow.forecast.columns import COMPONENT
from gpzoo._workflow.forecast.history import earlier_rows, usual_length
from gpzoo._workflow.forecast.holidays import Holidays, holiday_columns
from gpzoo._workflow.forecast.panel import OneSeries
from gpzoo._workflow.forecast.summaries import contributions, last_value, summarise
from gpzoo._workflow.tables.new_rows import unseen_labels
from gpzoo._workflow.tables.options import counted, quoted

LEAST_ROWS = 5
_DRAWS, _FEW_DRAWS, _MANY_ROWS = 128, 32, 1000
"""The draws of the hyperparameters that a forecast is a mixture over. With many rows they differ less."""


@dataclass(frozen=True)
class Recipe:
    """The arguments of `forecast` that every series shares."""

    time: str
    model: GP | None
    hyper: str
    prob: float
    seed: int
    period: tuple[float, ...] | None
    holidays: Holidays | None
    history: int | None
    negative: bool
    components: bool


class Result(NamedTuple):
    """A series' columns of the forecast, and what there is to say about them."""

    columns: dict[str, Floats]
    fallback: str = ""
    """Why no model was fitted, if none was."""
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Decisions, in words that are the same for every series that they apply to."""
    models: tuple[tuple[str, float, Suggestion], ...] = ()
    """The default models that were fitted, each with its name and weight, the heaviest first."""
    refused: bool = False
    """Whether the model refused these rows as bad input."""


@dataclass
class _Rows:
    x: pd.DataFrame
    y: pd.Series
    ahead: pd.DataFrame
    holidays: dict[str, list[str]]
    earlier: int
    """How many of the first rows come from before the latest stretch of the series."""


def forecast_one(series: OneSeries, recipe: Recipe) -> Result:
    """Forecast a series. If it cannot be fitted, the result is the fallback, with the cause."""
    count = min(len(series.y), recipe.history or len(series.y))
    if not count:
        return fallback(series, recipe, "it has no complete row")
    if recipe.model is None and count < LEAST_ROWS:
        return fallback(series, recipe, f"it has only {counted(count, 'value')}, and a model needs {LEAST_ROWS}")
    rows = _rows(series, recipe)
    if recipe.model is None and rows.y.nunique() == 1:
        return fallback(series, recipe, "it is constant")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # Fits and predictions keep them.
            return _from_models(series, rows, recipe)
    except InputError as error:
        return fallback(series, recipe, f"its rows were refused: {str(error).rstrip('.')}")._replace(refused=True)
    except Exception as error:  # Whatever one series does, the thousands beside it go on.
        return fallback(series, recipe, f"the fit failed with {error!r}")


def fallback(series: OneSeries, recipe: Recipe, cause: str) -> Result:
    return Result(last_value(series.y.to_numpy(), len(series.ahead), recipe.prob, _is_bounded(series, recipe)), cause)


def _is_bounded(series: OneSeries, recipe: Recipe) -> bool:
    return recipe.model is None and not recipe.negative and bool((series.y >= 0).all())


def _rows(series: OneSeries, recipe: Recipe) -> _Rows:
    """The rows to fit, with the columns that mark holidays."""
    count, time, is_default = len(series.y), recipe.time, recipe.model is None
    usual = usual_length(series.x[time], len(series.ahead), recipe.period) if is_default else count
    cut = max(count - (recipe.history or usual), 0)
    both = pd.concat([series.x, series.ahead], ignore_index=True)
    marks, groups = holiday_columns(recipe.holidays, both[time]) if recipe.holidays else (both[[]], {})
    both = pd.concat([both, marks], axis=1)
    ahead = both.iloc[count:].astype(dict.fromkeys(marks, float))
    earlier = earlier_rows(both.iloc[:count], ahead, time, cut) if cut and is_default else np.arange(0)
    kept = np.r_[earlier, cut:count]
    x, y = (part.iloc[kept].reset_index(drop=True) for part in (both, series.y))
    groups = {group: [name for name in names if x[name].any() or ahead[name].any()] for group, names in groups.items()}
    columns = [*series.x, *(name for names in groups.values() for name in names)]
    return _Rows(x.astype(dict.fromkeys(marks, float))[columns], y, ahead[columns], groups, len(earlier))


def _from_models(series: OneSeries, rows: _Rows, recipe: Recipe) -> Result:
    chosen = {}
    if recipe.model is None:
        chosen = candidates(rows.x, rows.y, recipe.time, rows.holidays, recipe.period, recipe.negative, rows.earlier)
    models = {"given": recipe.model} if recipe.model else {name: one.model for name, one in chosen.items()}
    fits = {name: _fit(model, rows, recipe) for name, model in models.items()}
    fits = {name: fit for name, fit in fits.items() if fit.trusted} or fits
    share = log_share(fits["plain"], fits["log"]) if len(fits) > 1 else None
    weights = pd.Series({next(iter(fits)): 1.0} if share is None else {"plain": 1 - share, "log": share})
    weights = weights.sort_values(ascending=False)
    fits = {name: fits[name] for name in weights.index}

    draws = _DRAWS if len(rows.y) < _MANY_ROWS else _FEW_DRAWS
    parts = [fit.predict(rows.ahead, draws=draws) for fit in fits.values()]
    prediction = parts[0] if len(parts) == 1 else AveragedPrediction(parts, weights)
    censors = _is_bounded(series, recipe) and any(_can_be_negative(fit) for fit in fits.values())
    columns = summarise(prediction, recipe.prob, censors)
    if recipe.components:
        terms = contributions(fits, weights, rows.ahead, draws)
        columns |= {COMPONENT + name: values for name, values in terms.items()}
    doubts = [warning for fit in fits.values() if not fit.trusted for warning in fit.warnings]
    notes = _notes(series, rows, recipe)
    if censors and (columns["lower"] == 0).any():
        notes.append("The forecast stops at zero, as the history does. To let it go lower, give --negative.")
    weighed = tuple((name, float(weight), chosen[name]) for name, weight in weights.items() if chosen)
    return Result(columns, "", (*doubts, *prediction.warnings), tuple(notes), weighed)


def _notes(series: OneSeries, rows: _Rows, recipe: Recipe) -> list[str]:
    """What was left out of the fit, and what is to come that it has not seen."""
    notes = []
    if (recipe.history is None or rows.earlier) and len(rows.y) < len(series.y):
        also = f", and {rows.earlier:,} earlier ones that show a coming holiday or input" * bool(rows.earlier)
        latest = len(rows.y) - rows.earlier
        notes.append(f"Only the latest {latest:,} rows were fitted{also}. To fit more, give --history N.")
    for name in series.x:
        if recipe.model is None and rows.x[name].nunique() == 1:
            notes.append(f"{quoted(name)} has never varied, so its effect is unknown and it is left out.")
        elif kind_of(rows.x[name]) == "text":
            notes += [f"The future's {note}" for note in unseen_labels(name, rows.ahead[name], rows.x[name])]
    return notes


def _can_be_negative(fit: Fit) -> bool:
    return fit.model.likelihood.kind == "real" and not fit.model.transform


def _fit(model: GP, rows: _Rows, recipe: Recipe) -> Fit:
    settings = Settings(hyper=recipe.hyper, seed=recipe.seed)
    setup = Setup(model, rows.x, rows.y, check_settings(model, **vars(settings)), recipe.hyper)
    return Fit(*run_steps(setup, settings, Reuse(scored_only=True)))
