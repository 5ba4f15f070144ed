"""One verdict over many data sets, from a table of folds.

The folds of one data set share rows, and so do the sizes of a learning curve, so neither adds evidence about the next
data set. Each family of data therefore gives one number, and the error comes from the scatter between those.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gpzoo._study.comparison import MOST_UNTRUSTED, Contrast, Verdict, contrasts
from gpzoo._study.fold_table import fold_table
from gpzoo._study.results import Results

LOG_DENSITY = "log_predictive_density"
LOSS = "loss"
"""CRPS for numbers or the Brier score for classes, whose reduction is a percentage so that it has no units."""

_CASE = ["family", "dataset", "model", "latent"]


@dataclass(frozen=True, eq=False)
class Overall:
    """The mean gain of one treatment of the hyperparameters over another. Positive is better for every score."""

    score: str
    by_unit: pd.Series
    """The gain on each family of data."""
    untrusted: tuple[float, float]
    """The shares of fits that failed, or failed a required check: first the opponent's, then the challenger's."""

    @property
    def gain(self) -> float:
        return float(self.by_unit.mean())

    @property
    def error(self) -> float:
        return float(self.by_unit.sem())

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(stdtrit(len(self.by_unit) - 1, 0.975) * self.error)

    @property
    def verdict(self) -> Verdict:
        if not abs(self.gain) > self.margin:
            return Verdict.NOISE
        return Verdict.UNTRUSTED if self.untrusted[self.gain > 0] > MOST_UNTRUSTED else Verdict.CLEAR


def paired(folds: pd.DataFrame, first: str, second: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The lines of two values of `hyper` that are otherwise alike, with the same index."""
    table = folds.assign(**{LOSS: folds.reindex(columns=["crps", "brier"]).sum(axis=1, min_count=1)})
    one, other = (table[table["hyper"] == hyper].set_index([*_CASE, "fold"]) for hyper in (first, second))
    shared = one.index.intersection(other.index)
    return one.loc[shared], other.loc[shared]


def gains(folds: pd.DataFrame, score: str, first: str = "ml2", second: str = "bayes") -> pd.Series:
    """The gain of `second` over `first` for each data set, model and latent method, on the folds that both finished.

    It is a rise in the log density, a fall in `LOSS` as a percentage of the larger of the two, or a fall in any other.
    """
    one, other = (side[score] for side in paired(folds, first, second))
    finished = one.notna() & other.notna()
    one, other = (side[finished].groupby(_CASE, sort=False).mean() for side in (one, other))
    if score == LOSS:
        return (100 * (one - other) / np.maximum(one, other)).fillna(0.0)
    return other - one if score == LOG_DENSITY else one - other


def overall(folds: pd.DataFrame, score: str, first: str = "ml2", second: str = "bayes") -> Overall:
    """The gain of `second` over `first`, with each family of data counted once."""
    one, other = (1 - float(side["trusted"].mean()) for side in paired(folds, first, second))
    return Overall(score, gains(folds, score, first, second).groupby("family", sort=False).mean(), (one, other))


def has_families_enough(main: list[Contrast]) -> bool:
    """Say whether these comparisons of empirical and full Bayes come from sources enough for one overall verdict."""
    return len({pair.data.about["family"] for pair in main}) >= 3


def of_study(results: Results) -> Overall | None:
    """Full against empirical Bayes, if a study has data sets enough. A table of many series counts as one of them.

    It is in the log density, unless that is too heavy-tailed to average in any data set.
    """
    main = [pair for data in results.datasets for pair in contrasts(data) if pair.is_main]
    if not has_families_enough(main):
        return None
    folds = fold_table(results)
    folds["family"] = folds["dataset"].map({data.name: data.about["family"] for data in results.datasets})
    return overall(folds, LOG_DENSITY if all(pair.score.in_nats for pair in main) else LOSS)
