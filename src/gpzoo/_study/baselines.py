"""The standard baselines, which a GP should beat: the naive forecasts for time, the mean and a linear model for tables.

They take milliseconds and compile nothing, so they are computed with the plan and have no cells of their own.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

from gpzoo._core.errors import InputError
from gpzoo._data.inputs import as_frame
from gpzoo._fit.gp import GP
from gpzoo._runtime.threads import blas_threads
from gpzoo._study import linear, metrics
from gpzoo._study.data import Data
from gpzoo._study.folds import Fold
from gpzoo._study.metrics import Array
from gpzoo._study.naive import Timeline
from gpzoo._study.store import Record


class _Baseline(Protocol):
    def describe(self) -> tuple[str, str]:
        """Return its name and its definition, for the report."""

    def score(self, fold: Fold) -> dict[str, Array]:
        """Return the scores of each held-out row."""


def standard_baselines(data: Data, *models: GP) -> list[Record]:
    """Return each baseline's name, definition and scores by fold, given a model for each fold.

    In a fold they take y for the kind of thing that its own model does, since another fold's has seen its held-out y.
    """
    try:
        frame = as_frame(data.x)
        means = [_mean_for(model, frame, data.y) for model in models]
    except InputError:  # The models' own cells report it.
        return []
    inputs = frame.drop(columns=list({column for model in models for column in model.likelihood._columns()}))
    has_inputs = bool(linear.design(inputs, data.folds[0])[0].size)
    folds = []
    # Threaded BLAS can round differently, and the results must not depend on the cores.
    with blas_threads(1), np.errstate(all="ignore"):
        for fold, model, mean in zip(data.folds, models, means, strict=True):
            outcome = model.likelihood._outcome
            chosen: list[_Baseline] = [mean, replace(mean, inputs=inputs)] if has_inputs else [mean]
            if data.timeline and not outcome.labels:
                naive = _Naive(data.y, data.timeline, outcome.counts, seasonal=False)
                chosen = [naive, replace(naive, seasonal=True) if data.timeline.season else mean]
            folds.append([(*one.describe(), _record(one, fold, outcome.discrete)) for one in chosen])
    baselines = []
    for alike in zip(*folds, strict=False):
        names, texts, records = zip(*alike, strict=True)
        definition = " Or, in other folds: ".join(dict.fromkeys(texts))
        baselines.append({"model": " or ".join(dict.fromkeys(names)), "definition": definition, "folds": list(records)})
    return baselines


def linear_scores(model: GP, x: pd.DataFrame, y: pd.Series, folds: list[Fold]) -> dict[str, dict[str, Array]]:
    """Return, under its name, the scores of the linear model that suits this model's y, or nothing if it fails."""
    mean = _mean_for(replace(model, transform=None), x, y)
    baseline = replace(mean, inputs=x.drop(columns=list(model.likelihood._columns())))
    with np.errstate(all="ignore"):
        records = [_record(baseline, fold, model.likelihood._outcome.discrete) for fold in folds]
    if any("error" in record for record in records):
        return {}
    return {baseline.name: {key: np.hstack([r["points"][key] for r in records]) for key in records[0]["points"]}}


def _mean_for(model: GP, frame: pd.DataFrame, y: pd.Series) -> "_Regression":
    """Return the regression on no column that suits the model's kind of y."""
    likelihood, known = model.likelihood, model.likelihood._known(frame)
    if likelihood._outcome.labels:
        regression: type[_Regression] = _Classes
    elif likelihood._outcome.counts:
        regression = _Successes if "trials" in known else _Counts
    else:
        regression = _LinearInLogs if likelihood._outcome.positive or model.transform == "log" else _Linear
    return regression(y, np.broadcast_to(likelihood._size(known), len(y)), frame.iloc[:, :0])


def _record(baseline: _Baseline, fold: Fold, discrete: bool) -> Record:
    try:
        points = baseline.score(fold)
    except (ArithmeticError, ValueError) as error:  # A baseline must never stop a study.
        return {"error": str(error)}
    if any(np.isnan(values).any() for values in points.values()):
        return {"error": "its predictions are not numbers."}
    listed = {name: np.asarray(values, float).tolist() for name, values in points.items()}
    return {"trusted": True, "discrete": discrete, "points": listed}


@dataclass(frozen=True)
class _Naive:
    """The last value, or the last at the same point of the season, with the spread of a random walk."""

    y: pd.Series
    line: Timeline
    counts: bool
    seasonal: bool

    def describe(self) -> tuple[str, str]:
        each = f", for each {' and '.join(self.line.keys)}" if self.line.keys else ""
        if not self.seasonal:
            return "naive forecast", f"The last value{each}."
        definition = f"The last value at the same point of a season of {self.line.season} steps{each}."
        return "seasonal naive forecast", definition

    def score(self, fold: Fold) -> dict[str, Array]:
        y = self.y.to_numpy(float)
        mean, sd, _ = self.line.forecast(y, fold, self.seasonal)
        normal = (_RoundedNormal if self.counts else _Normal)(mean, _above_zero(sd, mean))
        return metrics.numeric_scores(normal, y[fold.test], counts=self.counts)


@dataclass(frozen=True)
class _Regression:
    """A regression on the `inputs`, or with none the mean. `size` is each row's trials or exposure."""

    name: ClassVar[str]
    definition: ClassVar[str]
    name_without_inputs: ClassVar[str] = "mean"
    counts: ClassVar[bool] = False
    y: pd.Series
    size: Array
    inputs: pd.DataFrame

    def describe(self) -> tuple[str, str]:
        if self.inputs.shape[1]:
            return self.name, self.definition
        return self.name_without_inputs, "The same prediction for every row."

    def score(self, fold: Fold) -> dict[str, Array]:
        x, new = linear.design(self.inputs, fold)
        y = self.y.to_numpy(float)
        return metrics.numeric_scores(self._predict(x, y[fold.train], new, fold), y[fold.test], counts=self.counts)

    def _predict(self, x: Array, y: Array, new: Array, fold: Fold) -> "_Scipy":
        raise NotImplementedError


class _Linear(_Regression):
    name = "linear model"
    definition = "A Bayesian ridge regression of y on the inputs."

    def _predict(self, x: Array, y: Array, new: Array, fold: Fold) -> "_Scipy":
        centre, scale, degrees = linear.ridge(x, y, new)
        return _Scipy(centre, stats.t, (degrees, centre, _above_zero(scale, centre)))


class _LinearInLogs(_Linear):
    definition = "A Bayesian ridge regression of log y on the inputs."

    def _predict(self, x: Array, y: Array, new: Array, fold: Fold) -> "_Scipy":
        centre, scale, _ = linear.ridge(x, np.log(y), new)
        scale = _above_zero(scale, centre)
        # The exponential of a Student-t has no mean.
        return _Scipy(np.exp(centre + scale**2 / 2), stats.lognorm, (scale, 0, np.exp(centre)))


class _Counts(_Regression):
    name = "log-linear model"
    definition = "A Poisson regression, with negative-binomial scatter about it."
    counts = True

    def _predict(self, x: Array, y: Array, new: Array, fold: Fold) -> "_Scipy":
        rate, excess = linear.poisson(x, y, self.size[fold.train], new)
        mean = self.size[fold.test] * rate
        if excess < 1e-8:
            return _Scipy(mean, stats.poisson, (mean,))
        return _Scipy(mean, stats.nbinom, (1 / excess, 1 / (1 + excess * mean)))


class _Successes(_Regression):
    name = "logistic model"
    definition = "Logistic regression on the standardised inputs, with a ridge penalty."
    counts = True

    def _predict(self, x: Array, y: Array, new: Array, fold: Fold) -> "_Scipy":
        logs = linear.logistic(x, np.column_stack([self.size[fold.train] - y, y]), new)
        trials, chance = self.size[fold.test], special.expit(np.diff(logs)[:, 0])
        return _Scipy(trials * chance, stats.binom, (trials, chance))


class _Classes(_Successes):
    name_without_inputs = "base rate"

    def score(self, fold: Fold) -> dict[str, Array]:
        x, new = linear.design(self.inputs, fold)
        codes, classes = pd.factorize(self.y.iloc[fold.train], sort=True)
        truth = classes.get_indexer(self.y.iloc[fold.test])
        if len(classes) < 2:
            raise InputError("the training rows have only one class.")
        counts = np.eye(len(classes))[codes]
        logs = linear.logistic(x, counts, new)
        log_density = np.where(truth < 0, -np.inf, logs[np.arange(len(truth)), truth])
        return metrics.class_scores(np.exp(logs), log_density, truth, counts.mean(axis=0))


def _above_zero(sd: Array, mean: Array) -> Array:
    """Training rows that are all alike would give a distribution with no density."""
    return np.asarray(np.where(sd > 0, sd, 1e-9 * np.where(mean == 0, 1, np.abs(mean))))


@dataclass(frozen=True)
class _Scipy:
    """One of SciPy's distributions with its arguments, as a `metrics.Predictive`."""

    mean: Array
    family: stats.rv_continuous | stats.rv_discrete
    arguments: tuple[ArrayLike, ...]

    def cdf(self, y: Array) -> Array:
        return np.asarray(self.family.cdf(y, *self.arguments))

    def quantile(self, q: float) -> Array:
        return np.asarray(self.family.ppf(q, *self.arguments))

    def log_density(self, y: Array) -> Array:
        is_discrete = isinstance(self.family, stats.rv_discrete)
        return np.asarray((self.family.logpmf if is_discrete else self.family.logpdf)(y, *self.arguments))


@dataclass(frozen=True)
class _Normal:
    mean: Array
    sd: Array

    def cdf(self, y: Array) -> Array:
        return np.asarray(special.ndtr((y - self.mean) / self.sd))

    def quantile(self, q: float) -> Array:
        return np.asarray(self.mean + self.sd * special.ndtri(q))

    def log_density(self, y: Array) -> Array:
        return np.asarray(stats.norm.logpdf(y, self.mean, self.sd))


class _RoundedNormal(_Normal):
    """A normal rounded to the nearest count, with all that falls below zero counted as zero."""

    def cdf(self, y: Array) -> Array:
        return np.where(y < 0, 0.0, super().cdf(np.floor(y) + 0.5))

    def quantile(self, q: float) -> Array:
        return np.asarray(np.maximum(np.ceil(super().quantile(q) - 0.5), 0))

    def log_density(self, y: Array) -> Array:
        low, high = np.where(y > 0, y - 0.5 - self.mean, -np.inf) / self.sd, (y + 0.5 - self.mean) / self.sd
        # Φ loses its digits in the upper tail, so an interval there is mirrored.
        low, high = special.log_ndtr(np.where(low > 0, [-high, -low], [low, high]))
        return np.where((y >= 0) & (y % 1 == 0) & (high > -np.inf), high + np.log(-np.expm1(low - high)), -np.inf)
