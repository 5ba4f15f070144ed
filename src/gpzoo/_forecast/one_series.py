"""The forecast of one series, by whichever model serves it."""

import warnings

import numpy as np

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._forecast.default import default_forecast
from gpzoo._forecast.fallback import fallback
from gpzoo._forecast.gaussian import gaussian_forecast
from gpzoo._forecast.panel import OneSeries
from gpzoo._forecast.recipe import Recipe, Result, TooLittleData
from gpzoo._forecast.summaries import summarised, totals


def uses_filter(recipe: Recipe) -> bool:
    """Say whether the default model's own inference serves. A filter gives no leave-one-out score."""
    return recipe.model is None and recipe.settings.hyper != "loo"


def forecast_one(series: OneSeries, recipe: Recipe) -> Result:
    """Forecast a series. If it cannot be fitted, the result is the fallback, with the cause."""
    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # Predictions keep them.
            result = (default_forecast if uses_filter(recipe) else gaussian_forecast)(series, recipe)
        if result.paths is not None and not np.isfinite(result.paths).all():
            raise FloatingPointError("its paths are not finite")
        return _finished(result, recipe)
    except Exception as error:  # Whatever one series does, the thousands beside it go on.
        return after_failure(series, recipe, error)


def after_failure(series: OneSeries, recipe: Recipe, error: Exception) -> Result:
    """Return the fallback of a series whose forecast ended with this error."""
    refused = isinstance(error, InputError) and not isinstance(error, TooLittleData)
    cause = f"its rows were refused: {error}" if refused else str(error)
    cause = cause.rstrip(".") if isinstance(error, InputError) else f"the fit failed with {error!r}"
    return _finished(fallback(series, recipe, cause), recipe)._replace(refused=refused)


def _finished(result: Result, recipe: Recipe) -> Result:
    if recipe.total > 1:
        assert result.paths is not None
        columns = {name: totals(column, recipe.total) for name, column in result.columns.items()}
        result = result._replace(columns=columns, paths=totals(result.paths, recipe.total))
    return result if recipe.keeps_paths else summarised(result, recipe.levels)
