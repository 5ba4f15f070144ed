"""Paired differences between entrants, from the refitted folds alone."""

from dataclasses import dataclass, replace
from enum import Enum
from itertools import combinations

import numpy as np
from scipy.special import ndtri, stdtrit

from gpzoo._study import metrics
from gpzoo._study.metrics import Array, Score, clustered_error, cosine_error, serial_error, skewness_of_mean
from gpzoo._study.results import DatasetResults, Entrant

SMALLEST_ELPD = 4.0
"""A smaller total difference in log density is too small to call (Sivula, Magnusson, Matamoros and Vehtari 2020)."""

MOST_SKEWNESS = 0.5
"""The skewness of a mean above which it rests on about four rows or folds, and no t interval describes it."""

MOST_UNTRUSTED = 0.05
"""The share of untrusted fits that a winner over many series or data sets may have. Among so many, some always are."""

_BEST_FIRST = (metrics.LOG_DENSITY, metrics.SQUARED_ERROR, metrics.ERROR)
_LIGHT_TAILED = (metrics.SCALED_CRPS, metrics.CRPS, metrics.BRIER)
"""Proper scores under which a surprising row costs at most its distance from the forecast, or a constant."""


class Verdict(Enum):
    """That one side is clearly better, or else what stands in the way, as the report's tables word it."""

    CLEAR = "clear"
    HEAVY_TAILED = "too heavy-tailed to average"
    NO_ERROR = "no standard error"
    NOISE = "cannot tell"
    SMALL = "too small to call"
    UNTRUSTED = "not trusted"


@dataclass(frozen=True, eq=False)
class Contrast:
    """How much better `second` predicts than `first`, for each held-out row. Positive is better for every score."""

    data: DatasetResults
    first: Entrant
    second: Entrant
    score: Score
    gain: float
    error: float
    margin: float
    """Half the width of the 95% interval."""
    rows: int
    """The number of distinct held-out rows. A row that several forecasts reach counts once."""
    folds: list[int]
    """The positions of the folds that both finished."""
    by_fold: Array
    heavy_tailed: bool
    """Whether these are log densities whose differences are too heavy-tailed to average."""
    set_aside: "Contrast | None" = None
    """The heavy-tailed contrast in log density, where this one is judged in its place."""

    @property
    def differences(self) -> list[str]:
        """The choices in which the two differ."""
        choices = ("model", "latent", "hyper", "variant")
        return [choice for choice in choices if getattr(self.first, choice) != getattr(self.second, choice)]

    @property
    def is_main(self) -> bool:
        """Whether this is empirical against full Bayes, with all else equal."""
        return self.first.is_empirical_bayes and self.second.is_full_bayes and len(self.differences) == 1

    @property
    def in_each_score(self) -> list["Contrast"]:
        """This contrast, after the one that was set aside, if any was."""
        return [self.set_aside, self] if self.set_aside else [self]

    @property
    def ahead(self) -> Entrant:
        return self.second if self.gain > 0 else self.first

    @property
    def behind(self) -> Entrant:
        return self.first if self.gain > 0 else self.second

    @property
    def scale(self) -> float:
        """The factor that frees the gain of y's units: a loss becomes a percentage of the larger of the two."""
        if self.score.in_nats:
            return 1.0
        return 100 / (max(float(e.points(self.score.key, self.folds).mean()) for e in (self.first, self.second)) or 1)

    @property
    def verdict(self) -> Verdict:
        if self.heavy_tailed:
            return Verdict.HEAVY_TAILED
        if not np.isfinite(self.margin):
            return Verdict.NO_ERROR
        if abs(self.gain) <= self.margin:
            return Verdict.NOISE
        if self.score.in_nats and abs(self.gain) * self.rows < SMALLEST_ELPD:
            return Verdict.SMALL
        return Verdict.CLEAR if _may_win(self.data, self.ahead) else Verdict.UNTRUSTED

    @property
    def winner(self) -> Entrant | None:
        return self.ahead if self.verdict is Verdict.CLEAR else None

    @property
    def outcome(self) -> int:
        """1 if `second` wins, −1 if `first` does, and otherwise 0."""
        return int(np.sign(self.gain)) if self.winner else 0


def _may_win(data: DatasetResults, entrant: Entrant) -> bool:
    """Say whether it is trusted in enough folds to win: in all of them, unless each is a series."""
    return entrant.untrusted <= MOST_UNTRUSTED * len(data.series)


def _uncertainty(
    data: DatasetResults, gains: Array, folds: list[int], units: Array, labels: Array
) -> tuple[float, float]:
    """The standard error of the mean gain, and half the width of its 95% interval.

    `units` gives each gain's row, or its group where rows have groups, and `labels` gives its fold.
    """
    forecast = data.about["forecast"] and not data.series  # Series have no order, and are groups like any other.
    # Predictions from one origin, or from one small training set, share their luck, so the folds count the evidence.
    evidence = labels if forecast or data.about["train_rows"] is not None else units
    degrees = len(np.unique(evidence)) - 1
    if forecast:
        # Fewer cosines allow for longer dependence. Lazarus, Lewis, Stock and Watson (2018) advise 0.4 n^(2/3); a
        # short study keeps four, and none gets more than its stretches of time without overlap can support.
        degrees = min(max(4, round(0.4 * len(folds) ** (2 / 3))), int(len(folds) / data.overlap(folds)) - 1)
    if degrees < 1 or not np.isfinite(gains).all():
        return np.nan, np.nan
    errors = [clustered_error(gains, clusters) for clusters in (np.arange(len(gains)), units)]
    errors.append(cosine_error(gains, labels, degrees) if forecast else clustered_error(gains, labels))
    if not data.about["forecast"] and data.layout["steps"] is not None:
        steps = np.asarray(data.layout["steps"])[data.rows(folds)]
        errors.append(serial_error(gains[np.argsort(steps, kind="stable")]))
    error = float(np.nanmax(errors))
    # A t interval flatters the side that has the occasional large loss. If that side leads, the interval is widened
    # by the first term of the Edgeworth expansion (Johnson 1978).
    against = max(0.0, -np.sign(gains.mean()) * skewness_of_mean(gains, evidence))
    return error, float((stdtrit(degrees, 0.975) + against * (2 * ndtri(0.975) ** 2 + 1) / 6) * error)


def _is_heavy_tailed(gains: Array, units: Array, labels: Array) -> bool:
    """Whether some differences in log density are large, and so few of them dominate that their mean is skewed.

    The folds are looked at as well as the rows where the rows of a fold plainly rise and fall together.
    """
    if not np.isfinite(gains).all():
        return True
    if np.abs(gains - np.median(gains)).max() <= SMALLEST_ELPD:
        return False
    gains = gains / np.abs(gains).max()  # The square of a collapsed fit's loss can overflow.
    together = clustered_error(gains, labels) > 2 * clustered_error(gains, units)
    clusterings = [units, labels] if together else [units]
    return any(abs(skewness_of_mean(gains, clusters)) > MOST_SKEWNESS for clusters in clusterings)


def _shared_scores(entrants: list[Entrant]) -> list[Score]:
    """Return the best score that all of them have, if any, and then those that can stand in for a log density."""
    # A density and a probability of the same y cannot be compared.
    folds = zip(*(entrant.folds for entrant in entrants), strict=False)
    alike = all(len({record.get("discrete") for record in fold if "error" not in record}) <= 1 for fold in folds)
    shared = [score for score in (*_BEST_FIRST, *_LIGHT_TAILED) if all(e.has(score.key) for e in entrants)]
    best = [score for score in shared if score in _BEST_FIRST and (alike or not score.in_nats)]
    return [best[0], *(score for score in shared if score in _LIGHT_TAILED)] if best else []


def _merit(entrant: Entrant, score: Score, folds: list[int] | None = None) -> Array:
    """Return each row's score, with the sign by which higher is better."""
    return entrant.points(score.key, folds) * (1 if score.in_nats else -1)


def contrast(data: DatasetResults, first: Entrant, second: Entrant) -> Contrast | None:
    """Compare the two on the folds that both finished, if there are any. Full Bayes goes second, a baseline first.

    Where their log densities differ too wildly to average, the contrast is in CRPS or the Brier score.
    """
    if (first.is_full_bayes and not second.is_full_bayes) or (second.is_baseline and not first.is_baseline):
        first, second = second, first
    folds = sorted(set(first.done) & set(second.done))
    scores = _shared_scores([first, second])
    if not (folds and scores):
        return None
    rows = data.rows(folds)
    units = rows if data.layout["groups"] is None else np.asarray(data.layout["groups"])[rows]
    labels = np.repeat(np.arange(len(folds)), [len(data.layout["tests"][j]) for j in folds])

    @np.errstate(invalid="ignore", over="ignore")
    def by(score: Score) -> Contrast:
        gains = _merit(second, score, folds) - _merit(first, score, folds)
        heavy = score.in_nats and _is_heavy_tailed(gains, units, labels)
        error, margin = (np.nan, np.nan) if heavy else _uncertainty(data, gains, folds, units, labels)
        by_fold = np.bincount(labels, gains) / np.bincount(labels)
        distinct = len(np.unique(rows))
        return Contrast(data, first, second, score, float(gains.mean()), error, margin, distinct, folds, by_fold, heavy)

    pair = by(scores[0])
    return replace(by(scores[1]), set_aside=pair) if pair.heavy_tailed and len(scores) > 1 else pair


def leader(data: DatasetResults) -> Entrant | None:
    """Return the best-scoring GP among those that are trusted enough to win."""
    sound = [entrant for entrant in data.entrants if _may_win(data, entrant) and not entrant.is_baseline]
    scores = _shared_scores(sound)
    # The later scores break ties: one held-out value that no model allows leaves them all at −∞ in log density.
    return max(sound, key=lambda e: [_merit(e, score).mean() for score in scores], default=None) if scores else None


def contrasts(data: DatasetResults) -> list[Contrast]:
    """Return the pairs worth reading: GPs that differ in one choice, and the leader against each of the others."""
    best = leader(data)
    pairs = filter(None, (contrast(data, *two) for two in combinations(data.entrants, 2)))
    return [
        pair
        for pair in pairs
        if best in (None, pair.first, pair.second) or (len(pair.differences) == 1 and not pair.first.is_baseline)
    ]


def against_baselines(data: DatasetResults) -> list[Contrast]:
    """Each GP, as `second`, against each of the standard baselines."""
    models = [entrant for entrant in data.entrants if not entrant.is_baseline]
    return list(filter(None, (contrast(data, baseline, model) for model in models for baseline in data.baselines)))
