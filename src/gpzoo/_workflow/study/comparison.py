"""Paired differences between entrants, from the refitted folds alone."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import ndtri, stdtrit

from gpzoo._workflow.metrics import Array, clustered_error, cosine_error, serial_error, skewness_of_mean
from gpzoo._workflow.study.results import DatasetResults, Entrant

SMALLEST_ELPD = 4.0
"""A smaller total difference in log density is too small to call (Sivula, Magnusson, Matamoros and Vehtari 2020)."""

MOST_SKEWNESS = 0.5
"""The skewness of a mean above which it rests on about four rows or folds, and no t interval describes it."""

MOST_UNSOUND = 0.05
"""The share of unsound fits that a winner over many series or data sets may have. Among so many, some always are."""

SCORES = {
    "log_density": "log predictive density",
    "scaled_crps": "scaled CRPS",
    "crps": "CRPS",
    "brier": "Brier score",
    "squared_error": "mean squared error",
    "error": "error rate",
}
_BEST_FIRST = ("log_density", "squared_error", "error")
_LIGHT_TAILED = ("scaled_crps", "crps", "brier")
"""Proper scores under which a surprising row costs at most its distance from the forecast, or a constant."""

_AXES = ("model", "latent", "hyper", "variant")


@dataclass(frozen=True, eq=False)
class Contrast:
    """How much better `second` predicts than `first`, for each held-out row. Positive is better for every score."""

    data: DatasetResults
    first: Entrant
    second: Entrant
    score: str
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
    def axis(self) -> str:
        """The one choice in which the two differ, or "several"."""
        differing = [axis for axis in _AXES if getattr(self.first, axis) != getattr(self.second, axis)]
        return differing[0] if len(differing) == 1 else "several"

    @property
    def is_main(self) -> bool:
        """Whether this is empirical against full Bayes, with all else equal."""
        return self.axis == "hyper" and (self.first.hyper, self.second.hyper) == ("ml2", "bayes")

    @property
    def ahead(self) -> Entrant:
        return self.second if self.gain > 0 else self.first

    @property
    def behind(self) -> Entrant:
        return self.first if self.gain > 0 else self.second

    @property
    def percent(self) -> float:
        """The factor that turns a reduction in a loss into a percentage of the larger of the two mean losses."""
        return 100 / (float(max(e.points(self.score, self.folds).mean() for e in (self.first, self.second))) or 1.0)

    @property
    def verdict(self) -> str:
        """Either "clear", or what stands in the way: "heavy", "no error", "noise", "small" or "unsound"."""
        if self.heavy_tailed:
            return "heavy"
        if not np.isfinite(self.margin):
            return "no error"
        if abs(self.gain) <= self.margin:
            return "noise"
        if self.score == "log_density" and abs(self.gain) * self.rows < SMALLEST_ELPD:
            return "small"
        return "unsound" if is_barred(self.data, self.ahead) else "clear"

    @property
    def winner(self) -> Entrant | None:
        return self.ahead if self.verdict == "clear" else None


def is_barred(data: DatasetResults, entrant: Entrant) -> bool:
    """Whether it failed, or failed a required check, in too many folds to win: in any, unless each is a series."""
    return entrant.unsound > MOST_UNSOUND * len(data.series)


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
    error, t = float(np.nanmax(errors)), float(stdtrit(degrees, 0.975))
    # A t interval flatters the side that has the occasional large loss. If that side leads, the interval is widened
    # by the first term of the Edgeworth expansion (Johnson 1978).
    against = max(0.0, -np.sign(gains.mean()) * skewness_of_mean(gains, evidence))
    return error, float((t + against * (2 * ndtri(0.975) ** 2 + 1) / 6) * error)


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
    return any(abs(skewness_of_mean(gains, clusters)) > MOST_SKEWNESS for clusters in [units, *[labels] * together])


def common_score(entrants: list[Entrant]) -> str | None:
    """The best score that all of them have. A density and a probability of the same y cannot be compared."""
    folds = zip(*(entrant.folds for entrant in entrants), strict=False)
    alike = all(len({record.get("discrete") for record in fold if "error" not in record}) <= 1 for fold in folds)
    usable = [score for score in _BEST_FIRST if score != "log_density" or alike]
    return next((score for score in usable if all(entrant.has(score) for entrant in entrants)), None)


def contrast(data: DatasetResults, first: Entrant, second: Entrant) -> Contrast | None:
    """The two on the folds that both finished, if there are any.

    Where their log densities differ too wildly to average, the contrast is in CRPS or the Brier score.
    """
    folds = [j for j in first.done if j in second.done]
    score = common_score([first, second])
    if not folds or score is None:
        return None
    if (first.hyper == "bayes" and second.hyper != "bayes") or (second.is_baseline and not first.is_baseline):
        first, second = second, first
    pair = _in_score(data, first, second, score, folds)
    other = next((score for score in _LIGHT_TAILED if first.has(score) and second.has(score)), None)
    return (
        replace(_in_score(data, first, second, other, folds), set_aside=pair) if pair.heavy_tailed and other else pair
    )


def _in_score(data: DatasetResults, first: Entrant, second: Entrant, score: str, folds: list[int]) -> Contrast:
    rows, layout = data.rows(folds), data.layout
    units = rows if layout["groups"] is None else np.asarray(layout["groups"])[rows]
    labels = np.repeat(np.arange(len(folds)), [len(layout["tests"][j]) for j in folds])
    with np.errstate(invalid="ignore", over="ignore"):
        gains = (second.points(score, folds) - first.points(score, folds)) * (1 if score == "log_density" else -1)
        heavy = score == "log_density" and _is_heavy_tailed(gains, units, labels)
        error, margin = (np.nan, np.nan) if heavy else _uncertainty(data, gains, folds, units, labels)
        gain, by_fold = float(gains.mean()), np.bincount(labels, gains) / np.bincount(labels)
    return Contrast(data, first, second, score, gain, error, margin, len(np.unique(rows)), folds, by_fold, heavy)


def leader(data: DatasetResults) -> Entrant | None:
    """The best-scoring GP among those that passed every required check in every fold."""
    sound = [entrant for entrant in data.entrants if not is_barred(data, entrant) and not entrant.is_baseline]
    score = common_score(sound)
    if not sound or score is None:
        return None
    # One held-out value that no model allows leaves them all level in log density, at −∞.
    scores = [score, *(other for other in _LIGHT_TAILED if all(entrant.has(other) for entrant in sound))]
    return max(
        sound, key=lambda entrant: [entrant.points(s).mean() * (1 if s == "log_density" else -1) for s in scores]
    )


def contrasts(data: DatasetResults) -> list[Contrast]:
    """The pairs worth reading: those that differ in one choice, and the leader against each of the others."""
    best = leader(data)
    pairs = [contrast(data, first, second) for first, second in combinations(data.entrants, 2)]
    return [
        pair
        for pair in pairs
        if pair is not None
        and (
            best is None or best in (pair.first, pair.second) or (pair.axis != "several" and not pair.first.is_baseline)
        )
    ]


def against_baselines(data: DatasetResults) -> list[Contrast]:
    """Each GP, as `second`, against each of the standard baselines."""
    models = [entrant for entrant in data.entrants if not entrant.is_baseline]
    return [pair for model in models for baseline in data.baselines if (pair := contrast(data, baseline, model))]
