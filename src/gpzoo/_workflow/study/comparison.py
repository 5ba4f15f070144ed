"""Paired differences between entrants, from the refitted folds alone."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import stdtrit

from gpzoo._workflow.metrics import Array, clustered_error, serial_error
from gpzoo._workflow.study.results import DatasetResults, Entrant

SMALLEST_ELPD = 4.0
"""A smaller total difference in log density is too small to call (Sivula, Magnusson, Matamoros and Vehtari 2020)."""

CAP = 10.0
"""The most nats that one row may count for in the second look at a difference that a few rows dominate."""

SCORES = {"log_density": "log predictive density", "squared_error": "mean squared error", "error": "error rate"}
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
    by_fold: Array
    clear_if_capped: bool
    """Whether the difference is clear, and has the same sign, once no row counts for more than `CAP`."""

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
    def verdict(self) -> str:
        """Either "clear", or what stands in the way: "no error", "noise", "small" or "unsound"."""
        if not np.isfinite(self.margin):
            return "no error"
        if abs(self.gain) <= self.margin and not self.clear_if_capped:
            return "noise"
        if self.score == "log_density" and abs(self.gain) * self.rows < SMALLEST_ELPD:
            return "small"
        return "unsound" if self.ahead.unsound else "clear"

    @property
    def winner(self) -> Entrant | None:
        return self.ahead if self.verdict == "clear" else None


def standard_error(
    gains: Array, folds: Array, *, steps: Array | None = None, groups: Array | None = None, by_fold: bool = False
) -> tuple[float, int]:
    """The standard error of the mean gain, and its degrees of freedom.

    It is the largest of those that treat as independent the rows, the folds, the groups, and stretches of time.
    `by_fold` says that the rows of a fold share their luck, as after one forecast origin or one small training set,
    so that the folds count the evidence.
    """
    units, count = np.arange(len(gains)) if groups is None else groups, len(np.unique(folds))
    degrees = (count if by_fold else len(np.unique(units))) - 1
    if degrees < 1 or not np.isfinite(gains).all():
        return np.nan, 0
    errors = [clustered_error(gains, clusters) for clusters in (np.arange(len(gains)), units, folds)]
    if steps is not None:
        errors.append(serial_error(gains[np.argsort(steps, kind="stable")]))
    return float(np.nanmax(errors)), degrees


def common_score(entrants: list[Entrant]) -> str | None:
    """The best score that all of them have. A density and a probability of the same y cannot be compared."""
    discrete = {record.get("discrete") for entrant in entrants for record in entrant.done.values()}
    usable = [score for score in SCORES if score != "log_density" or len(discrete) == 1]
    return next((score for score in usable if all(entrant.has(score) for entrant in entrants)), None)


def contrast(data: DatasetResults, first: Entrant, second: Entrant) -> Contrast | None:
    """The two on the folds that both finished, if there are any."""
    folds = [j for j in first.done if j in second.done]
    score = common_score([first, second])
    if not folds or score is None:
        return None
    if (first.hyper == "bayes" and second.hyper != "bayes") or (second.is_baseline and not first.is_baseline):
        first, second = second, first
    with np.errstate(invalid="ignore"):
        gains = (second.points(score, folds) - first.points(score, folds)) * (1 if score == "log_density" else -1)
    rows, layout = data.rows(folds), data.layout
    labels = np.repeat(np.arange(len(folds)), [len(layout["tests"][j]) for j in folds])

    def spread(values: Array) -> tuple[float, float]:
        error, degrees = standard_error(
            values,
            labels,
            steps=None if layout["steps"] is None else np.asarray(layout["steps"])[rows],
            groups=None if layout["groups"] is None else np.asarray(layout["groups"])[rows],
            by_fold=data.about["forecast"] or data.about["train_rows"] is not None,
        )
        return error, float(stdtrit(degrees, 0.975) * error)

    # A log density has no floor. One fit that collapses inflates the standard error as much as the mean, so that
    # the worse a method fails, the less a t interval can say.
    capped = np.clip(gains, -CAP, CAP) if score == "log_density" else gains
    clear_if_capped = bool(np.sign(gains.mean()) * capped.mean() > spread(capped)[1])
    by_fold = np.bincount(labels, gains) / np.bincount(labels)
    return Contrast(
        data, first, second, score, float(gains.mean()), *spread(gains), len(gains), by_fold, clear_if_capped
    )


def leader(data: DatasetResults) -> Entrant | None:
    """The best-scoring GP among those that passed every required check in every fold."""
    sound = [entrant for entrant in data.entrants if not entrant.unsound and not entrant.is_baseline]
    score = common_score(sound)
    if not sound or score is None:
        return None
    return max(sound, key=lambda entrant: entrant.points(score).mean() * (1 if score == "log_density" else -1))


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
