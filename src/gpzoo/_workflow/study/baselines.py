"""The standard baselines, which a GP should beat: the naive forecasts for time, the mean and a linear model for tables.

They take milliseconds and compile nothing, so they are computed with the plan and have no cells of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from threadpoolctl import threadpool_limits

from gpzoo._core.errors import InputError
from gpzoo._data.inputs import as_frame
from gpzoo._fit.gp import GP
from gpzoo._workflow import metrics
from gpzoo._workflow.metrics import Array
from gpzoo._workflow.study import linear
from gpzoo._workflow.study.data import Data
from gpzoo._workflow.study.splits import Fold
from gpzoo._workflow.study.store import Record
from gpzoo.likelihoods import Binomial

_Scores = dict[str, Array]
_Scorer = Callable[[Fold], _Scores]


def standard_baselines(data: Data, *models: GP) -> list[Record]:
    """Each baseline's name, definition and scores by fold, given a model for each fold.

    In a fold they take y for the kind of thing that its own model does, since another fold's has seen its held-out y.
    """
    try:
        frame = as_frame(data.x)
        by_source = {model.likelihood._source(): model.likelihood for model in models}
        extras = {source: likelihood._extras(frame) for source, likelihood in by_source.items()}
    except InputError:  # The models' own cells report it.
        return []
    inputs = frame.drop(columns=[source for source in extras if isinstance(source, str)])
    regresses = bool(linear.design(inputs, data.folds[0])[0].size)
    folds = []
    # Threaded BLAS can round differently, and the results must not depend on the cores.
    with threadpool_limits(1, user_api="blas"), np.errstate(all="ignore"):
        for fold, model in zip(data.folds, models, strict=True):
            target = _Target(data.y, extras[model.likelihood._source()], model)
            chosen = _choose(data, inputs if regresses else None, target)
            folds.append([(name, text, _record(score, fold, target)) for name, text, score in chosen])
    baselines = []
    for alike in zip(*folds, strict=False):
        names, texts, records = zip(*alike, strict=True)
        name, text = " or ".join(dict.fromkeys(names)), " Or, in other folds: ".join(dict.fromkeys(texts))
        baselines.append({"model": name, "definition": text, "folds": list(records)})
    return baselines


def _choose(data: Data, inputs: pd.DataFrame | None, target: "_Target") -> list[tuple[str, str, _Scorer]]:
    """The name, definition and scorer of each baseline for this kind of y. `inputs` are None if none can be used."""
    mean_name, linear_name, definition = target.names()
    constant = (mean_name, "The same prediction for every row.", partial(target.regress, data.x.iloc[:, :0]))
    if (line := data.timeline) and not target.has_classes:
        each = f", for each {' and '.join(line.keys)}" if line.keys else ""
        naive = ("naive forecast", f"The last value{each}.", partial(target.repeat, data, False))
        if not line.season:
            return [naive, constant]
        definition = f"The last value at the same point of a season of {line.season} steps{each}."
        return [naive, ("seasonal naive forecast", definition, partial(target.repeat, data, True))]
    return [constant] if inputs is None else [constant, (linear_name, definition, partial(target.regress, inputs))]


def _record(score: _Scorer, fold: Fold, target: "_Target") -> Record:
    try:
        points = score(fold)
    except (ArithmeticError, ValueError) as error:  # A baseline must never stop a study.
        return {"error": str(error)}
    if any(np.isnan(values).any() for values in points.values()):
        return {"error": "its predictions are not numbers."}
    listed = {name: np.asarray(values, float).tolist() for name, values in points.items()}
    return {"trusted": True, "discrete": target.has_classes or target.has_counts, "points": listed}


class _Target:
    """y, and how each baseline's estimates become a predictive distribution for that kind of y."""

    def __init__(self, y: pd.Series, extra: Array, model: GP) -> None:
        kind = model.likelihood.kind
        self.y, self.extra = y, extra
        self.has_classes, self.has_counts = kind in ("binary", "classes"), kind == "count"
        self.has_trials = isinstance(model.likelihood, Binomial)
        self.in_logs = kind == "positive" or model.transform == "log"

    def names(self) -> tuple[str, str, str]:
        """The names of the regressions on no column and on all, and the definition of the second."""
        if self.has_classes or self.has_trials:
            constant = "base rate" if self.has_classes else "mean"
            return constant, "logistic model", "Logistic regression on the standardised inputs, with a ridge penalty."
        if self.has_counts:
            return "mean", "log-linear model", "A Poisson regression, with negative-binomial scatter about it."
        return "mean", "linear model", f"A Bayesian ridge regression of {'log ' * self.in_logs}y on the inputs."

    def repeat(self, data: Data, seasonal: bool, fold: Fold) -> _Scores:
        assert data.timeline is not None
        y = self.y.to_numpy(float)
        mean, sd, _ = data.timeline.forecast(y, fold, seasonal)
        normal = (_RoundedNormal if self.has_counts else _Normal)(mean, _above_zero(sd, mean))
        return metrics.numeric_scores(normal, y[fold.test], counts=self.has_counts)

    def regress(self, inputs: pd.DataFrame, fold: Fold) -> _Scores:
        x, new = linear.design(inputs, fold)
        if self.has_classes:
            return self._classify(x, new, fold)
        y = self.y.to_numpy(float)
        predict = self._count if self.has_counts else self._measure
        return metrics.numeric_scores(predict(x, y[fold.train], new, fold), y[fold.test], counts=self.has_counts)

    def _classify(self, x: Array, new: Array, fold: Fold) -> _Scores:
        codes, classes = pd.factorize(self.y.iloc[fold.train], sort=True)
        truth = classes.get_indexer(self.y.iloc[fold.test])
        if len(classes) < 2:
            raise InputError("the training rows have only one class.")
        counts = np.eye(len(classes))[codes]
        logs = linear.logistic(x, counts, new)
        log_density = np.where(truth < 0, -np.inf, logs[np.arange(len(truth)), truth])
        return metrics.class_scores(np.exp(logs), log_density, truth, counts.mean(axis=0))

    def _count(self, x: Array, y: Array, new: Array, fold: Fold) -> "_Scipy":
        seen, extra = self.extra[fold.train], self.extra[fold.test]
        if self.has_trials:
            chance = special.expit(np.diff(linear.logistic(x, np.column_stack([seen - y, y]), new))[:, 0])
            return _Scipy(extra * chance, stats.binom, (extra, chance))
        rate, excess = linear.poisson(x, y, seen, new)
        mean = extra * rate
        if excess < 1e-8:
            return _Scipy(mean, stats.poisson, (mean,))
        return _Scipy(mean, stats.nbinom, (1 / excess, 1 / (1 + excess * mean)))

    def _measure(self, x: Array, y: Array, new: Array, fold: Fold) -> "_Scipy":
        centre, scale, degrees = linear.ridge(x, np.log(y) if self.in_logs else y, new)
        scale = _above_zero(scale, centre)
        if self.in_logs:  # The exponential of a Student-t has no mean.
            return _Scipy(np.exp(centre + scale**2 / 2), stats.lognorm, (scale, 0, np.exp(centre)))
        return _Scipy(centre, stats.t, (degrees, centre, scale))


def _above_zero(sd: Array, mean: Array) -> Array:
    """Training rows that are all alike would give a distribution with no density."""
    return np.asarray(np.where(sd > 0, sd, 1e-9 * np.where(mean == 0, 1, np.abs(mean))))


@dataclass(frozen=True)
class _Scipy:
    """One of SciPy's distributions with its arguments, as a `metrics.Predictive`."""

    mean: Array
    family: Any
    arguments: tuple[Any, ...]

    def cdf(self, y: Any) -> Array:
        return np.asarray(self.family.cdf(y, *self.arguments))

    def quantile(self, q: float) -> Array:
        return np.asarray(self.family.ppf(q, *self.arguments))

    def log_density(self, y: Any) -> Array:
        is_discrete = isinstance(self.family, stats.rv_discrete)
        return np.asarray((self.family.logpmf if is_discrete else self.family.logpdf)(y, *self.arguments))


@dataclass(frozen=True)
class _Normal:
    mean: Array
    sd: Array

    def cdf(self, y: Any) -> Array:
        return np.asarray(special.ndtr((y - self.mean) / self.sd))

    def quantile(self, q: float) -> Array:
        return np.asarray(self.mean + self.sd * special.ndtri(q))

    def log_density(self, y: Any) -> Array:
        return np.asarray(stats.norm.logpdf(y, self.mean, self.sd))


class _RoundedNormal(_Normal):
    """A normal rounded to the nearest count, with all that falls below zero counted as zero."""

    def cdf(self, y: Any) -> Array:
        return np.where(y < 0, 0.0, super().cdf(np.floor(y) + 0.5))

    def quantile(self, q: float) -> Array:
        return np.asarray(np.maximum(np.ceil(super().quantile(q) - 0.5), 0))

    def log_density(self, y: Any) -> Array:
        low, high = np.where(y > 0, y - 0.5 - self.mean, -np.inf) / self.sd, (y + 0.5 - self.mean) / self.sd
        # Φ loses its digits in the upper tail, so an interval there is mirrored.
        low, high = special.log_ndtr(np.where(low > 0, [-high, -low], [low, high]))
        return np.where((y >= 0) & (y % 1 == 0) & (high > -np.inf), high + np.log(-np.expm1(low - high)), -np.inf)
