"""From a fit to the columns of a forecast."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from gpzoo._core.parameters import Floats
from gpzoo._fit.result import Fit
from gpzoo._fit.scales import weighed_scales
from gpzoo._posterior.prediction import Prediction

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)
_RARE = 1e-6
"""A probability of falling below zero that is too small to move the mean or the sd."""


class AtLeastZero:
    """The distribution of max(y, 0), with the members of a `Prediction` of y that a forecast or a score reads."""

    def __init__(self, uncensored: Prediction) -> None:
        self.uncensored = uncensored
        self.mean, self.sd = uncensored.mean, uncensored.sd
        if uncensored.cdf(0.0).max() > _RARE:
            self.mean, self.sd = _censored_moments(uncensored)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.uncensored.warnings

    def quantile(self, q: ArrayLike) -> Floats:
        return np.maximum(self.uncensored.quantile(q), 0.0)

    def cdf(self, y: ArrayLike) -> Floats:
        return np.where(np.less(y, 0), 0.0, self.uncensored.cdf(y))

    def log_density(self, y: ArrayLike) -> Floats:
        """Return the log density above zero, and at zero the log of its probability, as in a Tobit model."""
        with np.errstate(divide="ignore"):
            return np.where(np.greater(y, 0), self.uncensored.log_density(y), np.log(self.cdf(y)))


def summarise(prediction: Prediction | AtLeastZero, prob: float) -> dict[str, Floats]:
    """Return the mean, median, sd and central interval of a forecast."""
    lower, median, upper = prediction.quantile([(1 - prob) / 2, 0.5, (1 + prob) / 2])
    return {"mean": prediction.mean, "median": median, "sd": prediction.sd, "lower": lower, "upper": upper}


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


def contributions(whole_fit: Fit, ahead: pd.DataFrame, draws: int) -> dict[str, Floats]:
    """What each term of the kernel adds to the forecast, in the units of y. The first also holds the mean.

    Under a log link or transform the terms multiply, so each is given the change that it makes to those before it.
    """
    found: dict[str, Floats] = {}
    for fit, weight in weighed_scales(whole_fit):
        parts = np.array([fit.predict(ahead, term, draws).latent_mean for term in fit.components])
        whole = fit.predict(ahead, draws=draws)
        running = whole.latent_mean - parts.sum(0) + parts.cumsum(0)
        levels = whole._untransformed(whole._mean_given(running))
        for term, change in zip(fit.components, np.diff(levels, axis=0, prepend=0.0), strict=True):
            found[term] = found.get(term, 0.0) + weight * change
    return found


def last_value(y: Floats, steps: int, prob: float, at_least_zero: bool) -> dict[str, Floats]:
    """The fallback: a random walk from the last value, with Student's interval. What y cannot tell is NaN."""
    middle, changes = np.full(steps, y[-1] if len(y) else np.nan), np.diff(y)
    sd = np.sqrt(np.arange(1, steps + 1) * ((changes**2).mean() if len(changes) else np.nan))
    reach = sd * special.stdtrit(max(len(changes), 1), (1 + prob) / 2)
    lower = np.maximum(middle - reach, 0.0) if at_least_zero else middle - reach
    return {"mean": middle, "median": middle, "sd": sd, "lower": lower, "upper": middle + reach}
