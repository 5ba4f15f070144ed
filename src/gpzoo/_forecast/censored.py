"""A prediction that stops at zero."""

import numpy as np
from numpy.typing import ArrayLike

from gpzoo._core.parameters import Floats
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
