"""A study as one table, with a line for each GP and fold. Tables of several runs can be joined and judged as one."""

import numpy as np
import pandas as pd

from gpzoo._study.metrics import summarise
from gpzoo._study.results import DatasetResults, Entrant, Results
from gpzoo._study.store import Record

_COPIED = ("train_rows", "seconds", "cpu_seconds", "restarts_at_best")
_LEADING = ("family", "dataset", "model", "latent", "hyper", "fold", "trusted")


def fold_table(results: Results) -> pd.DataFrame:
    """Each fit's size, cost and scores. A fit that did not finish has a line without them.

    A `family` is a source of data: the sizes of a learning curve share one, and each series is its own.
    """
    lines = [
        _line(data, entrant, j)
        for data in results.datasets
        for entrant in data.entrants
        if not entrant.is_baseline
        for j in range(len(entrant.folds))
    ]
    return pd.DataFrame(lines) if lines else pd.DataFrame(columns=_LEADING)


def _line(data: DatasetResults, entrant: Entrant, j: int) -> Record:
    record = entrant.folds[j]
    family = data.layout["series"][j] if "series" in data.layout else data.about["family"]
    names = family, data.name, entrant.model_column, entrant.latent, entrant.hyper, j + 1, record.get("trusted", False)
    line = dict(zip(_LEADING, names, strict=True))
    if "error" in record:
        return line
    points = record["points"]
    line["hyperparameters"] = sum(np.size(value) for value in record["hyperparameters"].values())
    line |= {key: record[key] for key in _COPIED if key in record} | summarise(points)
    if data.layout.get("scales") and "median" in points:
        y = np.array([data.layout["y"][row] for row in data.layout["tests"][j]])
        errors = np.abs(y - points["median"])
        sizes = np.abs(y) + np.abs(points["median"])
        line["mase_of_median"] = np.mean(errors / data.layout["scales"][j])
        line["smape_of_median"] = 200 * np.mean(errors / np.where(sizes > 0, sizes, 1))
    for other in data.entrants:
        is_twin = other is not entrant and (other.model_column, other.latent) == (entrant.model_column, entrant.latent)
        if is_twin and other.is_empirical_bayes and "points" in other.folds[j]:
            with np.errstate(invalid="ignore"):
                line["change"] = np.abs(entrant.points("log_density", [j]) - other.points("log_density", [j])).mean()
    return line | {f"advice_{name}": value for name, value in record.get("advice", {}).items()}
