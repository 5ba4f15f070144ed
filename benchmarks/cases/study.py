"""A study on one process and on two."""

import itertools
import statistics
import tempfile
from pathlib import Path

import machine
import pandas as pd
from harness import Skip, case

from cases import state_space
from cases.first_result import command

STUDY = """
format = 1
fit_all = false
datasets = [{{ {data}, rows = {rows} }}]
models = ["{model}"]
methods = [{methods}]
split = {{ {split}, folds = {folds} }}
"""
SERIES = {
    "data": 'path = "series.csv", y = "y"',
    "rows": 100_000,
    "model": "rough_series",
    "methods": '{ hyper = "ml2", restarts = 1 }, { hyper = "map", restarts = 1 }',
    "split": 'kind = "forward", horizon = 100',
    "folds": 10,
}
SAMPLED = {
    **SERIES,
    "data": 'name = "diabetes"',
    "rows": 100,
    "model": "regression",
    "methods": '{ hyper = "ml2" }, { hyper = "bayes" }',
    "split": 'kind = "kfold"',
}
DENSE = {**SERIES, "data": 'name = "pima"', "rows": 768, "model": "classification", "split": 'kind = "kfold"'}


def _race(bench, name, study, rounds):
    runs, metrics = {1: [], 2: []}, {}
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "study.toml"
        config.write_text(STUDY.format(**study))
        x, y = state_space.series(study["rows"])
        pd.DataFrame({"t": x, "y": y}).to_csv(Path(folder) / "series.csv", index=False)
        for turn, count in itertools.product(range(1, rounds + 1), runs):
            out = Path(folder) / f"{turn}-{count}"
            arguments = ["run", str(config), "--jobs", str(count), "--out", str(out)]
            runs[count].append(bench.run(f"{name}, --jobs {count}, round {turn}", command, arguments=arguments))
            metrics[count] = pd.read_csv(out / "metrics.csv")["value"].to_numpy()
    bench.agree(f"{name}, metrics", metrics[2], metrics[1], 1e-8)
    bench.record(f"{name}, one job", statistics.median(run["seconds"] for run in runs[1]), "s")
    busy = statistics.median(run["cpu_seconds"] / run["seconds"] for run in runs[1])
    bench.record(f"{name}, cores that one job keeps busy", busy)
    ratios = [one["seconds"] / two["seconds"] for one, two in zip(*runs.values(), strict=True)]
    bench.at_least(f"{name}, speed-up with two jobs", statistics.median(ratios), 1.5, "×")
    bench.record(f"{name}, the same in the worst round", min(ratios), "×")


@case(seconds=1600)
def jobs(bench):
    """Four studies of 20 cells, two methods on 10 folds, with --jobs 2 against --jobs 1.

    The series are empirical Bayes and MAP, from one start, on 300,000 and on 100,000 simulated points, where a fit is
    a serial Kalman filter. In the others one fit makes good use of both cores: "sampled" is empirical and full Bayes on
    100 diabetes rows, and "dense" is the point estimates under EP on the 768 Pima rows. Each time is the whole
    `gpzoo run` process, cold, report included, and each figure is the median of alternating rounds: seven for the long
    series, which is close to the target, and three for the rest. The single job is not held back.
    """
    if machine.cores() < 2:
        raise Skip("needs two cores")
    if bench.size(False, True):
        _race(bench, "series", SERIES | {"rows": 500, "folds": 2}, rounds=1)
        return
    studies = {"long series": SERIES | {"rows": 300_000}, "short series": SERIES, "sampled": SAMPLED, "dense": DENSE}
    for name, study in studies.items():
        _race(bench, name, study, rounds=7 if name == "long series" else 3)
