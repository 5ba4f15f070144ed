"""Scores of predictions for held-out rows, and the standard error of a mean of dependent scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

LEVEL = 0.95
"""The probability of the central interval whose coverage and width are scored."""

_TAIL = 1e-4
_NODES = 32
_CALIBRATION_BINS = 10


class Predictive(Protocol):
    """One predictive distribution for each row."""

    @property
    def mean(self) -> Array: ...
    def cdf(self, y: Array, /) -> Array: ...
    def quantile(self, q: float, /) -> Array: ...
    def log_density(self, y: Array, /) -> Array: ...


def crps(prediction: Predictive, y: Array, *, counts: bool = False) -> Array:
    """The continuous ranked probability score ∫ (F(z) − 1[z ≥ y])² dz of each row (Gneiting and Raftery 2007).

    It integrates the predictive distribution's own F on each side of y. The nodes are spaced as sinh about the
    median, so that they resolve the bulk of a distribution whose tails reach far.
    """
    if counts and (y % 1).any():  # F is level between two counts, so there the score is linear in y.
        below, above = (crps(prediction, end(y), counts=True) for end in (np.floor, np.ceil))
        return np.asarray(below + (y % 1) * (above - below))
    low, first, median, third, high = (prediction.quantile(q) for q in (_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL))
    scale = np.maximum((third - first) / 2, 1.0 if counts else np.finfo(float).tiny)

    def between(start: Array, stop: Array, step: float) -> Array:
        u0, u1 = np.arcsinh((start - median) / scale), np.arcsinh((stop - median) / scale)
        integrate = _sum_over_counts if counts else _gauss_legendre
        return integrate(lambda z: (prediction.cdf(z) - step) ** 2, median, scale, u0, u1)

    inside = np.clip(y, low, high)
    # Beyond the far quantiles F is 0 or 1, so the integrand is 1 up to y and 0 elsewhere.
    return np.asarray(between(low, inside, 0.0) + between(inside, high, 1.0) + np.abs(y - inside))


def _gauss_legendre(f: Callable[[Array], Array], centre: Array, scale: Array, u0: Array, u1: Array) -> Array:
    total = np.zeros(len(centre))
    for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
        u = u0 + (u1 - u0) * (node + 1) / 2
        total += weight * (u1 - u0) / 2 * scale * np.cosh(u) * f(centre + scale * np.sinh(u))
    return total


def _sum_over_counts(f: Callable[[Array], Array], centre: Array, scale: Array, u0: Array, u1: Array) -> Array:
    """Σ f(k), with each run of integers represented by its middle: exact where a run holds one or two."""
    edges = np.round(centre + scale * np.sinh(np.linspace(u0, u1, _NODES + 1)))
    total = np.zeros(len(centre))
    for start, stop in zip(edges[:-1], edges[1:], strict=True):  # noqa: RUF007
        if (stop > start).any():
            middle = np.maximum((start + stop - 1) / 2, start)
            below, above = np.floor(middle), np.ceil(middle)
            total += (stop - start) * (f(below) if (below == above).all() else (f(below) + f(above)) / 2)
    return total


def numeric_scores(
    prediction: Predictive, y: Array, *, counts: bool = False, log_density: Array | None = None
) -> dict[str, Array]:
    """Row by row: the scores of a prediction of numbers, and the forecast itself. The log density may be given."""
    lower, upper = prediction.quantile((1 - LEVEL) / 2), prediction.quantile((1 + LEVEL) / 2)
    return {
        "mean": prediction.mean,
        "median": prediction.quantile(0.5),
        "lower": lower,
        "upper": upper,
        "log_density": prediction.log_density(y) if log_density is None else log_density,
        "squared_error": (prediction.mean - y) ** 2,
        "crps": crps(prediction, y, counts=counts),
        "covered": ((lower <= y) & (y <= upper)).astype(float),
        "width": upper - lower,
    }


def scaled_scores(points: Mapping[str, ArrayLike], y: Array, scale: Array) -> dict[str, Array]:
    """Row by row: the absolute error and the interval score, over each row's `scale`.

    The interval score is the width, plus 2/α times the distance by which y falls outside (Gneiting and Raftery 2007).
    With the naive forecast's training error as the scale, their means are MASE and the M4 competition's MSIS.
    """
    mean, lower, upper = (np.asarray(points[key]) for key in ("mean", "lower", "upper"))
    outside = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return {
        "scaled_error": np.abs(y - mean) / scale,
        "scaled_interval_score": (upper - lower + 2 / (1 - LEVEL) * outside) / scale,
    }


def class_scores(probabilities: Array, log_density: Array, truth: Array, base_rates: Array) -> dict[str, Array]:
    """Row by row: the scores of class probabilities, given the index of each row's true class.

    The Brier score is (p − y)² for two classes, and the sum of that over the classes for more. Information is the
    gain in bits over predicting the training rows' class shares (Kuss and Rasmussen 2005). An index of −1 is a class
    that the training rows lack. Neither they nor the model give it any probability, so nothing is gained on its row.
    """
    is_new = truth < 0
    squares = ((probabilities - (truth[:, None] == np.arange(probabilities.shape[1]))) ** 2).sum(axis=1) + is_new
    return {
        "log_density": log_density,
        "error": (probabilities.argmax(axis=1) != truth).astype(float),
        "brier": squares / 2 if probabilities.shape[1] == 2 else squares,
        "confidence": probabilities.max(axis=1),
        "information": np.where(is_new, 0.0, log_density - np.log(base_rates[truth])) / np.log(2),
    }


def reliability(confidence: Array, error: Array) -> tuple[Array, Array, Array]:
    """For each occupied bin of the predicted class's probability: its rows, mean probability and accuracy."""
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    _, index, rows = np.unique(bins, return_inverse=True, return_counts=True)
    return rows, np.bincount(index, confidence) / rows, 1 - np.bincount(index, error) / rows


def _calibration_error(confidence: Array, error: Array) -> float:
    rows, stated, observed = reliability(confidence, error)
    return float(np.average(np.abs(stated - observed), weights=rows))


def _root_of_mean(squares: Array) -> float:
    return float(np.sqrt(squares.mean()))


@dataclass(frozen=True)
class Score:
    """A measure of predictions. It applies to each fold whose record holds `points` under its key."""

    key: str
    metric: str
    """The name of its pooled value in metrics.csv, or nothing if it serves only in comparisons."""
    heading: str
    """The name of that value in the report's tables."""
    noun: str = ""
    """Its name in a sentence, if two methods can be compared by it."""
    in_nats: bool = False
    """Whether it is a log density, so that higher is better. Methods are otherwise compared by a loss."""
    in_units_of_y: bool = False
    pool: Callable[..., float] = np.mean
    also: tuple[str, ...] = ()
    """The keys of any further points that `pool` takes."""


LOG_DENSITY = Score("log_density", "log_predictive_density", "Log density", "log predictive density", in_nats=True)
SQUARED_ERROR = Score("squared_error", "rmse", "RMSE", "mean squared error", in_units_of_y=True, pool=_root_of_mean)
SCALED_CRPS = Score("scaled_crps", "", "", "scaled CRPS")
CRPS = Score("crps", "crps", "CRPS", "CRPS", in_units_of_y=True)
ERROR = Score("error", "error", "Error rate", "error rate")
BRIER = Score("brier", "brier", "Brier", "Brier score")
SCORES = (
    LOG_DENSITY,
    Score("joint_log_density", "joint_log_density", "Joint log density", in_nats=True),
    SQUARED_ERROR,
    SCALED_CRPS,
    CRPS,
    Score("covered", "coverage_95", "95% coverage"),
    Score("width", "width_95", "95% width", in_units_of_y=True),
    ERROR,
    BRIER,
    Score("confidence", "calibration_error", "Calibration error", pool=_calibration_error, also=("error",)),
    Score("information", "information", "Information (bits)"),
    # A series that never changed in training has no scale, and is left out of these two.
    Score("scaled_error", "mase", "MASE", pool=np.nanmean),
    Score("scaled_interval_score", "scaled_interval_score", "Scaled interval score", pool=np.nanmean),
)
"""Every score, in the order of the report's columns."""


def summarise(points: Mapping[str, ArrayLike]) -> dict[str, float]:
    """Return the metrics that these row-by-row scores allow."""
    return {
        score.metric: float(score.pool(*(np.asarray(points[key]) for key in (score.key, *score.also))))
        for score in SCORES
        if score.metric and score.key in points and not np.isnan(points[score.key]).all()
    }


def _cluster_sums(values: Array, clusters: Array) -> Array:
    """Each cluster's sum of deviations from the mean of all the values, in the order of the clusters' labels."""
    return np.bincount(np.unique(clusters, return_inverse=True)[1], values - values.mean())


def clustered_error(values: Array, clusters: Array) -> float:
    """The standard error of the mean when only whole clusters are independent. NaN for a single cluster."""
    sums = _cluster_sums(values, clusters)
    if len(sums) < 2:
        return float("nan")
    return float(np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(values))


def cosine_error(values: Array, clusters: Array, degrees: int) -> float:
    """The standard error of the mean when the clusters are in time order, and those near each other are dependent.

    It is the equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson (2018). The clusters' sums are
    projected on the `degrees` slowest cosines, which vary as the mean does, and the mean over this error then has a
    t distribution with that many degrees of freedom. With all the cosines it equals `clustered_error`.
    """
    sums = _cluster_sums(values, clusters)
    cosines = np.cos(np.pi * np.outer(np.arange(1, degrees + 1), np.arange(len(sums)) + 0.5) / len(sums))
    return float(np.sqrt(2 * np.mean((cosines @ sums) ** 2)) / len(values))


def skewness_of_mean(values: Array, clusters: Array) -> float:
    """The skewness of the mean when only whole clusters are independent: Σd³ / (Σd²)^1.5 over their deviations d.

    It is near 0 where the central limit theorem has taken hold, and near ±1/√k where k clusters dominate.
    """
    sums = _cluster_sums(values, clusters)
    if not sums.any():
        return 0.0
    sums /= np.abs(sums).max()  # Their cubes could overflow.
    return float((sums**3).sum() / (sums**2).sum() ** 1.5)


def serial_error(values: Array) -> float:
    """The standard error of the mean of a series in time order, by Geyer's (1992) initial positive sequence."""
    n = len(values)
    spectrum = np.fft.rfft(values - values.mean(), 2 * n)
    autocovariance = np.fft.irfft(np.abs(spectrum) ** 2)[:n] / n
    pairs = autocovariance[: n - n % 2].reshape(-1, 2).sum(axis=1)
    positive = pairs[np.cumprod(pairs > 0).astype(bool)]
    return float(np.sqrt(max(2 * positive.sum() - autocovariance[0], autocovariance[0]) / n))
