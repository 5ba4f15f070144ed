"""The forecast of one series by a `GP`, in three steps: `plan_series`, `fit_scales` and `predict_series`.

The `GP` is the user's, or else the default model's nearest Gaussian one. A study takes the same three steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.parameters import Floats
from gpzoo._defaults import Suggestion, suggest_for_series
from gpzoo._diagnostics.residuals import Residuals
from gpzoo._fit.gp import GP
from gpzoo._fit.result import Fit
from gpzoo._fit.reuse import Reuse
from gpzoo._fit.scales import fit_scales, weighed_scales
from gpzoo._forecast.censored import AtLeastZero
from gpzoo._forecast.columns import COMPONENT
from gpzoo._forecast.innovations import driven_by, fingerprint, future_errors
from gpzoo._forecast.panel import OneSeries
from gpzoo._forecast.recipe import STOPS_AT_ZERO, Recipe, Result, limits_of
from gpzoo._forecast.rows import Rows, choose_rows
from gpzoo._posterior.prediction import Prediction
from gpzoo._structural.shocks import Shock


class SeriesPlan(NamedTuple):
    """All that is decided about a series before any fit.

    Attributes:
        rows: The rows to fit, and the steps ahead.
        model: The model to fit.
        log_model: The same terms for log y, if the scale is in doubt.
        stops_at_zero: Whether the forecast is of max(y, 0).
    """

    rows: Rows
    model: GP
    log_model: GP | None
    stops_at_zero: bool


def plan_series(series: OneSeries, recipe: Recipe) -> SeriesPlan:
    """Choose the rows to fit, and choose the model from those rows."""
    rows = choose_rows(series, recipe)
    if recipe.model is not None:
        return SeriesPlan(rows, recipe.model, None, False)
    found = suggest_for_series(
        rows.past, rows.y, recipe.time, rows.groups, recipe.period, recipe.negative, rows.earlier
    )
    log_model = found[1].model if len(found) > 1 else None
    return SeriesPlan(rows, found[0].model, log_model, limits_of(series.y.to_numpy(), recipe).is_assumed)


def written_model(rows: Rows, recipe: Recipe, shocks: Sequence[Shock], on_logs: bool) -> Suggestion:
    """Return the `GP` that is nearest to a fitted default model. It has the likely shocks, and allows for no others."""
    known = [(shock.row, shock.kind) for shock in shocks]
    options = recipe.time, rows.groups, recipe.period, recipe.negative, rows.earlier
    return suggest_for_series(rows.past, rows.y, *options, shocks=known)[-1 if on_logs else 0]


def predict_series(fit: Fit, ahead: pd.DataFrame, stops_at_zero: bool) -> Prediction | AtLeastZero:
    """Return the distribution of a series at the steps to come."""
    prediction = fit.predict(ahead, draws=_draws(fit))
    can_be_negative = fit.model.likelihood._outcome.real and not fit.model.transform
    return AtLeastZero(prediction) if stops_at_zero and can_be_negative else prediction


def gaussian_forecast(series: OneSeries, recipe: Recipe) -> Result:
    """Fit a `GP` to a series, and predict the steps ahead."""
    rows, model, log_model, stops_at_zero = plan_series(series, recipe)
    fit = fit_scales(model, log_model, rows.past, rows.y, recipe.settings, Reuse(scored_only=True))
    prediction, notes = predict_series(fit, rows.ahead, stops_at_zero), list(rows.notes)
    columns, paths, (lower, upper, _) = dict[str, Floats](), None, limits_of(series.y.to_numpy(), recipe)
    if recipe.needs_paths or upper < np.inf or (lower > -np.inf and not stops_at_zero):
        paths = np.clip(_paths(fit, prediction, rows, recipe), lower, upper)
    else:
        quantiles = prediction.quantile(list(recipe.levels.values()))
        columns = {"mean": prediction.mean, "sd": prediction.sd, **dict(zip(recipe.levels, quantiles, strict=True))}
        if isinstance(prediction, AtLeastZero) and (columns["lower"] == 0).any():
            notes.append(STOPS_AT_ZERO)
    if recipe.components:
        columns |= {COMPONENT + name: part for name, part in _contributions(fit, rows.ahead).items()}
    if recipe.explains:
        failed = fit.check_model().query("not passed").itertuples()
        notes += [f"The model may not suit the data ({check.check}). {check.message}" for check in failed]
    doubts = prediction.warnings if fit.trusted else fit.warnings + prediction.warnings
    on_logs = sum(weight for part, weight in weighed_scales(fit) if part.model.transform) > 0.5
    suggestion = written_model(rows, recipe, [], on_logs) if recipe.writes_model else None
    return Result(columns, paths, doubts=doubts, notes=tuple(notes), suggestion=suggestion)


def _draws(fit: Fit) -> int:
    """How many draws of the hyperparameters a forecast is a mixture over. With many rows they differ less."""
    return 128 if len(fit.y) < 1000 else 32


def _paths(fit: Fit, prediction: Prediction | AtLeastZero, rows: Rows, recipe: Recipe) -> Floats:
    """Joint draws. For a sum over series they are rearranged to follow the series' leave-one-out errors."""
    seed = recipe.settings.seed
    free = prediction.uncensored if isinstance(prediction, AtLeastZero) else prediction
    paths = free.sample(recipe.paths, seed + fingerprint(rows.y.to_numpy())).T
    if not recipe.keeps_paths or recipe.paths <= 2 * len(paths):
        return paths
    errors = Residuals(fit._posterior.in_one_piece, seed).z
    return driven_by(paths, future_errors(rows.past[recipe.time], errors, len(paths), recipe.paths, seed))


def _contributions(whole_fit: Fit, ahead: pd.DataFrame) -> dict[str, Floats]:
    """What each term of the kernel adds to the forecast, in the units of y. The first also holds the mean.

    Under a log link or transform the terms multiply, so each is given the change that it makes to those before it.
    """
    found, draws = dict[str, Floats](), _draws(whole_fit)
    for fit, weight in weighed_scales(whole_fit):
        parts = np.array([fit.predict(ahead, term, draws).latent_mean for term in fit.components])
        whole = fit.predict(ahead, draws=draws)
        running = whole.latent_mean - parts.sum(0) + parts.cumsum(0)
        levels = whole._untransformed(whole._mean_given(running))
        for term, change in zip(fit.components, np.diff(levels, axis=0, prepend=0.0), strict=True):
            found[term] = found.get(term, 0.0) + weight * change
    return found
