"""From a fit to the columns of a forecast."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from gpzoo._core.parameters import Floats
from gpzoo._fit.result import Fit
from gpzoo._posterior.prediction import Prediction

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)
_RARE = 1e-6
"""A probability of falling below zero that is too small to move the mean or the sd."""


def summarise(prediction: Prediction, prob: float, at_least_zero: bool) -> dict[str, Floats]:
    """The mean, median, sd and interval of y, or with `at_least_zero` those of max(y, 0)."""
    lower, median, upper = prediction.quantile([(1 - prob) / 2, 0.5, (1 + prob) / 2])
    mean, sd = prediction.mean, prediction.sd
    if at_least_zero:
        lower, median, upper = np.maximum([lower, median, upper], 0.0)
        if prediction.cdf(np.zeros(len(mean))).max() > _RARE:
            mean, sd = _censored_moments(prediction)
    return {"mean": mean, "median": median, "sd": sd, "lower": lower, "upper": upper}


def _censored_moments(prediction: Prediction) -> tuple[Floats, Floats]:
    """E max(y, 0) = E y + ∫ F, and E max(y, 0)² = E y² + ∫ 2yF, where F is integrated over the negative y."""
    mean, sd = prediction.mean, prediction.sd
    depth = np.maximum(-prediction.quantile(_RARE / 100), 0.0)
    # Nodes crowd towards zero, where most of the probability lies.
    roots = (1 + _NODES[:, None]) / 2
    points, weights = -depth * roots**2, depth * roots * _WEIGHTS[:, None]
    below = weights * np.array([prediction.cdf(point) for point in points])
    censored = np.maximum(mean + below.sum(0), 0.0)
    return censored, np.sqrt(np.maximum(sd**2 + mean**2 + (2 * points * below).sum(0) - censored**2, 0.0))


def contributions(fits: Mapping[str, Fit], weights: pd.Series, ahead: pd.DataFrame, draws: int) -> dict[str, Floats]:
    """What each term of the kernel adds to the forecast, in the units of y. The first also holds the mean.

    Under a log link or transform the terms multiply, so each is given the change that it makes to those before it.
    """
    found: dict[str, Floats] = {}
    for name, fit in fits.items():
        parts = np.array([fit.predict(ahead, term, draws).latent_mean for term in fit.components])
        whole = fit.predict(ahead, draws=draws).latent_mean
        running = whole - parts.sum(0) + parts.cumsum(0)
        levels = np.exp(running) if fit.model.transform else fit.model.likelihood._response(running)
        for term, change in zip(fit.components, np.diff(levels, axis=0, prepend=0.0), strict=True):
            found[term] = found.get(term, 0.0) + weights[name] * change
    return found


def last_value(y: Floats, steps: int, prob: float, at_least_zero: bool) -> dict[str, Floats]:
    """The fallback: a random walk from the last value, with Student's interval. What y cannot tell is NaN."""
    middle, changes = np.full(steps, y[-1] if len(y) else np.nan), np.diff(y)
    sd = np.sqrt(np.arange(1, steps + 1) * ((changes**2).mean() if len(changes) else np.nan))
    reach = sd * special.stdtrit(max(len(changes), 1), (1 + prob) / 2)
    lower = np.maximum(middle - reach, 0.0) if at_least_zero else middle - reach
    return {"mean": middle, "median": middle, "sd": sd, "lower": lower, "upper": middle + reach}
