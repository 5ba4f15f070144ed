"""Can an empirical-Bayes fit tell whether full Bayes would change its predictions?

Full Bayes "changes" a fold if its held-out log densities differ from empirical Bayes's by 0.1 nats a row or more, in
mean absolute value. A rule says yes where a statistic of the empirical-Bayes fit passes a threshold. The statistic and
the threshold are those that are right most often on the tuning sets, with each data set weighed alike. Counting rows
for each hyperparameter gets its threshold in the same way. The rule wins if, on the other sets, it is right more often
than counting rows by over two standard errors, with data sets as the units.
"""

import numpy as np
import pandas as pd

from gpzoo._study.overall import paired

CHANGE = 0.1
TUNING = ("yacht", "concrete", "ionosphere", "crabs")
TESTING = ("energy", "diabetes", "wine", "pima", "sonar", "wisconsin", "m3")
STATISTICS = ("curvature", "mode", "flat")
ROWS = "hyperparameters for each row"


def cases(folds: pd.DataFrame) -> pd.DataFrame:
    """For each fold: its data set, whether full Bayes changed it, and the statistics of the empirical-Bayes fit."""
    point, full = paired(folds, "ml2", "bayes")
    table = pd.DataFrame({name: point[f"advice_{name}"] for name in STATISTICS})
    table[ROWS] = point["hyperparameters"] / point["train_rows"]
    return table.assign(piece=point["piece"], changed=full["change"] >= CHANGE)[full["change"].notna()]


def tuned(tuning: pd.DataFrame, statistic: str) -> tuple[float, float]:
    """The share of folds that the best threshold calls rightly, and that threshold."""
    values = np.unique(tuning[statistic].dropna())
    thresholds = np.append((values[1:] + values[:-1]) / 2, [-np.inf, np.inf])
    shares = [right(tuning, statistic, threshold).mean() for threshold in thresholds]
    return max(shares), float(thresholds[np.argmax(shares)])


def right(table: pd.DataFrame, statistic: str, threshold: float) -> pd.Series:
    """For each data set, the share of folds that the rule calls rightly."""
    return ((table[statistic] > threshold) == table["changed"]).groupby(table["piece"]).mean()


def tables(folds: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tuning of each statistic, then the hits and misses of the best and of counting rows on the other sets."""
    every = cases(folds)
    tuning, testing = (every[every["piece"].isin(names)] for names in (TUNING, TESTING))
    if tuning.empty or testing.empty:
        return {}
    rules = {statistic: tuned(tuning, statistic) for statistic in (*STATISTICS, ROWS)}
    best = max(STATISTICS, key=lambda statistic: rules[statistic][0])
    rows = []
    for statistic in (best, ROWS):
        for piece, part in testing.groupby("piece"):
            says = part[statistic] > rules[statistic][1]
            changed = part["changed"]
            counts = (says & changed).sum(), (~says & changed).sum(), (says & ~changed).sum(), (~says & ~changed).sum()
            rows.append((statistic, piece, *counts, (says == changed).mean()))
    ours, theirs = (right(testing, statistic, rules[statistic][1]) for statistic in (best, ROWS))
    lead = ours - theirs
    verdict = {"statistic": best, "right": ours.mean(), "counting rows": theirs.mean(), "data sets": len(lead)}
    verdict |= {"lead": lead.mean(), "error": lead.sem(), "wins": "yes" if lead.mean() > 2 * lead.sem() else "no"}
    return {
        f"The advice, tuned on {', '.join(sorted(set(tuning['piece'])))}": pd.DataFrame(
            [(statistic, *rule) for statistic, rule in rules.items()], columns=["statistic", "right", "threshold"]
        ),
        "The advice on the other sets": pd.DataFrame(
            rows, columns=["statistic", "data set", "hits", "misses", "false alarms", "rightly quiet", "right"]
        ),
        "The advice against counting rows": pd.DataFrame([verdict]),
    }
