"""Empirical Bayes, MAP and full Bayes for the default model of a table, into results/default_table.

    python experiments/default_table.py [--jobs N]

The design, which was fixed before any fit:

- The data are the 12 small tables of TabArena (Erickson et al. 2025), from the folder that GPZOO_REFERENCE_DATA names.
- A fold trains on 100 or 400 of a table's rows, drawn at random, and is scored on 300 others. Each table has three
  folds of 100 rows and one of 400. Where y is a number, exact copies of rows are dropped first.
- `gz.suggest` chooses the model from the training rows, and each method fits it. To save time, full Bayes has four
  chains of 100 draws and does not run again, so most of its fits fall short of the 400 effective draws that would make
  them trusted. Its predictions average 100 of the draws. Every fit counts, trusted or not.
- The primary score is the CRPS for numbers and the Brier score for classes. A gain is the percentage by which a
  table's mean score lies below MAP's. The log density and the coverage are secondary. Standard errors are between
  tables.
- `gpzoo fit` is to use full Bayes at a size if it gains over MAP there by two standard errors, in the primary score or
  in the log density, and loses in neither. If the sizes disagree, the line between them is 200 rows.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import loky
import numpy as np
import pandas as pd

import gpzoo as gz

ROOT = Path(__file__).resolve().parents[1]
OUT, SCRATCH = ROOT / "results" / "default_table", ROOT / "gpzoo-results" / "default_table"
FOLDS = {400: 1, 100: 3}
TEST_ROWS = 300
METHODS = {"ml2": {}, "map": {}, "bayes": {"draws": 100}}
LEVELS = (np.arange(50) + 0.5) / 50
"""The CRPS is twice the mean pinball loss at these levels."""


def read(name: str) -> pd.DataFrame:
    path = Path(os.environ["GPZOO_REFERENCE_DATA"], "tables", f"{name}.csv")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def scores(prediction: gz.Prediction, y: np.ndarray) -> dict[str, float]:
    found = {"log_density": prediction.log_density(y).mean()}
    if prediction.classes:
        truth = y[:, None] == np.array(prediction.classes)
        return found | {"score": ((prediction.probabilities - truth) ** 2).sum(1).mean()}
    misses = y - np.array([prediction.quantile(level) for level in LEVELS])
    lower, upper = prediction.interval(0.95)
    crps = 2 * np.mean(misses * (LEVELS[:, None] - (misses < 0)))
    return found | {"score": crps, "coverage": 100 * np.mean((lower <= y) & (y <= upper))}


def folds_of(name: str, task: str, rows: int) -> pd.DataFrame:
    """Return the scores of one table at one size. They are kept, so that a stopped run can go on."""
    kept = SCRATCH / f"{name}_{rows}.csv"
    if kept.exists():
        return pd.read_csv(kept)
    gz.keep_compiled()
    table, records = read(name).drop(columns="fold"), []
    table = table.drop_duplicates() if task == "regression" else table
    for fold in range(FOLDS[rows]):
        shuffled = table.iloc[np.random.default_rng([rows, fold]).permutation(len(table))]
        x, y = shuffled.iloc[:, :-1], shuffled.iloc[:, -1].astype(float if task == "regression" else str)
        test = slice(rows, rows + TEST_ROWS)
        with warnings.catch_warnings(action="ignore"):
            suggestion = gz.suggest(x[:rows], y[:rows])
            for hyper, settings in METHODS.items():
                start = time.process_time()
                fit = suggestion.fit(x[:rows], y[:rows], hyper=hyper, **settings)
                about = {"table": name, "task": task, "rows": rows, "fold": fold, "hyper": hyper}
                about["cpu_seconds"] = time.process_time() - start
                about["bulk_ess"] = next((check.value for check in fit.checks if check.name == "bulk ESS"), np.nan)
                records.append(about | scores(fit.predict(x[test], draws=100), y[test].to_numpy()))
    pd.DataFrame(records).to_csv(kept, index=False)
    return pd.DataFrame(records)


def gains(folds: pd.DataFrame) -> pd.DataFrame:
    """Return each method's mean gain over MAP with its standard error, and its coverage, for each size."""
    means = folds.groupby(["hyper", "rows", "table"])[["score", "log_density", "coverage"]].mean()
    over_map = {
        hyper: pd.DataFrame(
            {
                "gain_percent": 100 * (1 - means.loc[hyper, "score"] / means.loc["map", "score"]),
                "gain_nats": means.loc[hyper, "log_density"] - means.loc["map", "log_density"],
                "coverage": means.loc[hyper, "coverage"],
            }
        )
        for hyper in METHODS
    }
    summary = pd.concat(over_map, names=["hyper"]).groupby(["rows", "hyper"]).agg(["mean", "sem", "median"])
    return summary.set_axis(["_".join(column) for column in summary.columns], axis=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    one_thread = dict.fromkeys(("GPZOO_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    pool = loky.get_reusable_executor(parser.parse_args().jobs, env=one_thread)
    for folder in (OUT, SCRATCH):
        folder.mkdir(parents=True, exist_ok=True)
    tables = read("index").query("group == 'small'")[::-1]  # The slowest come first.
    jobs = [pool.submit(folds_of, one.dataset, one.task, rows) for rows in FOLDS for one in tables.itertuples()]
    found = pd.concat(job.result() for job in jobs)
    found.to_csv(OUT / "folds.csv", index=False, float_format="%.5g")
    gains(found).to_csv(OUT / "gains.csv", float_format="%.4g")
    print(gains(found).round(3).to_string())
