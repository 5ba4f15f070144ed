"""Full Bayes with its defaults: its cost, the estimates of that cost, and what a GPU does to it."""

import json
import tempfile
import time
import warnings
from pathlib import Path

import measure
import numpy as np
import pandas as pd
import problems
from harness import Skip, case
from released import first_release

from cases.dense import lapack_inverse
from cases.forecasts import M3_FILE

CONCRETE = {"data": "concrete", "model": "regression"}
PIMA = {"data": "pima", "model": "classification_ard"}
FOLDS = """
format = 1
fit_all = false
datasets = [{{ name = "concrete", rows = {rows} }}]
models = ["regression"]
methods = [{{ hyper = "bayes" }}]
split = {{ kind = "kfold", folds = 10 }}
"""


def _problem(data, model, rows):
    import gpzoo as gz

    table = gz.zoo.dataset(data)
    return gz.zoo.model(model), table.x[:rows], table.y[:rows]


def zoo_fit(data, model, rows=None, again=False, **settings):
    problem = _problem(data, model, rows)
    seconds, fit = measure.timed_fit(*problem, **settings)
    checks = {check.name: check.value for check in fit.checks}
    return {
        "seconds": seconds,
        "warm_seconds": measure.timed_fit(*problem, **settings)[0] if again else None,
        "trusted": fit.trusted,
        "ess": min(checks.get("bulk ESS", 0), checks.get("tail ESS", 0)),
        "sampler": getattr(fit, "sampler", "nuts"),
        "mended": list(fit.mended),
    }


def ten_folds(rows):
    import gpzoo as gz
    import gpzoo._workflow.runner  # As in a lone fit, the imports are not timed.

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "folds.toml").write_text(FOLDS.format(rows=rows))
        seconds, study = measure.timed(lambda: gz.run(Path(folder, "folds.toml"), out=folder))
        records = [json.loads(path.read_text()) for path in study.out.glob("cells/*.json")]
    return {"seconds": seconds, "trusted": sum(record.get("trusted", 0) for record in records)}


def _require_trust(bench, label, result):
    bench.at_least(f"{label}least ESS of a trusted fit", result["ess"] * result["trusted"], 400)


@case(seconds=60)
def concrete_bayes(bench):
    """Full Bayes on the 1,005 distinct rows of concrete with a lengthscale for each column, cold, in inversions.

    An inversion is LAPACK's potrf and potri at the same n. Both run on one core, the inversion before and after.
    """
    rows, distinct = bench.size(1030, 60), bench.size(1005, 60)
    before = bench.run("inversion, before", lapack_inverse, core=0, rows=distinct)
    own = bench.run("gpzoo", zoo_fit, core=0, rows=rows, **CONCRETE)
    after = bench.run("inversion, after", lapack_inverse, core=0, rows=distinct)
    _require_trust(bench, "", own)
    bench.record("cold, on one core", own["seconds"], "s")
    bench.at_most("in inversions", 2 * own["seconds"] / (before["seconds"] + after["seconds"]), 3000)


@case(seconds=150)
def concrete_folds(bench):
    """Ten folds of concrete in one study, by full Bayes, against one default fit to all the rows.

    Both are cold, and use every core. The study's time includes scoring each fold with 500 draws, and its report.
    """
    rows = bench.size(1030, 60)
    one = bench.run("one fit", zoo_fit, rows=rows, **CONCRETE)
    study = bench.run("ten folds", ten_folds, rows=rows)
    bench.at_least("trusted folds", study["trusted"], 10)
    bench.record("the study", study["seconds"], "s")
    bench.at_most("the study, in single fits", study["seconds"] / one["seconds"], 5)


@case(seconds=330)
def pima_bayes(bench):
    """Full Bayes under EP on all 768 rows of Pima with a lengthscale for each column, cold, against the first release.

    That release's NUTS is extrapolated. Two chains, one for each core, take 8 steps of warm-up and then 8 draws in one
    run and 24 in another. The difference gives the time of a step, of which its defaults take 2,600.
    """
    rows = bench.size(768, 60)
    own = bench.run("gpzoo", zoo_fit, rows=rows, **PIMA)
    with first_release() as variables:
        short = {"variables": variables, "rows": rows, "chains": 2, "warmup": 8, **PIMA}
        brief, longer = (bench.run(f"first release, {n} draws", zoo_fit, draws=n, **short)["seconds"] for n in (8, 24))
    whole = brief + (2600 - 32) * (longer - brief) / 32
    _require_trust(bench, "", own)
    bench.record("cold", own["seconds"], "s")
    bench.at_most("as a share of the first release's time", own["seconds"] / whole, 0.1, basis="extrapolated")


def _short_series(count):
    """The training parts of so many of M3's monthly series, evenly spread over the file."""
    table = problems.reference(M3_FILE).query("is_test == 0")
    names = table["series"].unique()
    return [table["value"][table["series"] == name].to_numpy() for name in names[:: len(names) // count][:count]]


def _warm_cpu_seconds(function, series):
    for _ in range(2):
        start, found = time.process_time(), [function(y) for y in series]
    return time.process_time() - start, found


def default_model_on_series(count):
    import gpzoo as gz

    def forecast(y):
        months = pd.DataFrame({"month": pd.date_range("2000-01-01", periods=len(y) + 18, freq="MS")})
        fit = gz.fit(gz.suggest(months[: len(y)], y).model, months[: len(y)], y)
        fit.predict(months[len(y) :]).to_frame()
        return fit.trusted

    with warnings.catch_warnings(action="ignore"):
        seconds, trusted = _warm_cpu_seconds(forecast, _short_series(count))
    return {"cpu_seconds": seconds, "trusted": sum(trusted)}


def ets_on_series(count):
    from statsforecast.models import AutoETS

    seconds, _ = _warm_cpu_seconds(lambda y: AutoETS(12).forecast(y, 18, level=[95]), _short_series(count))
    return {"cpu_seconds": seconds}


@case(seconds=150)
def short_series(bench):
    """The command line's default model on 30 of M3's monthly series, fitted by default and forecast, against AutoETS.

    Each is the CPU time, on one core, of a second pass over the series. gpzoo's covers choosing the model, full Bayes,
    and the mean and interval for 18 months from all the draws.
    """
    bench.needs(M3_FILE)
    count = bench.size(30, 1)
    own = bench.run("gpzoo", default_model_on_series, core=0, count=count)
    peer = bench.run("AutoETS", ets_on_series, peer="statsforecast", core=0, count=count)
    bench.at_least("trusted fits", own["trusted"], count)
    bench.record("CPU time for a series", own["cpu_seconds"] / count, "s")
    bench.at_most("CPU time, over AutoETS's", own["cpu_seconds"] / peer["cpu_seconds"], 10, "×")


ESTIMATED = [
    ("nile", "rough_series", None, {}),
    ("co2", "co2", None, {}),
    ("diabetes", "regression", 100, {}),
    ("concrete", "regression", 500, {}),
    ("concrete", "matern", 1030, {"hyper": "ml2"}),
    ("pima", "classification_ard", 200, {}),
    ("randhie", "poisson", 200, {}),
    ("ionosphere", "classification", 100, {"latent": "mcmc"}),
    ("yacht", "regression", 150, {"sampler": "nuts"}),
]


def estimate_and_time(most_rows):
    import gpzoo as gz

    ratios = {}
    for data, model, rows, settings in ESTIMATED:
        problem = _problem(data, model, most_rows or rows)
        measure.timed_fit(*problem, **settings, draws=8, restarts=1)
        start = time.process_time()
        measure.timed_fit(*problem, **settings)
        ratios[f"{data}, {model}"] = (time.process_time() - start) / gz.estimate_seconds(*problem, **settings)
    return ratios


@case(seconds=200)
def estimates(bench):
    """The time of nine warm fits on one core, over what `estimate_seconds` says, on which the command line acts."""
    found = bench.run("gpzoo", estimate_and_time, core=0, most_rows=bench.size(None, 30))
    ratios = np.array([found[f"{data}, {model}"] for data, model, *_ in ESTIMATED])
    bench.at_most("greatest", ratios.max(), 3, "×")
    bench.at_least("least", ratios.min(), 1 / 3, "×")


def default_device():
    import jax

    return {"platform": jax.default_backend(), "kind": jax.devices()[0].device_kind}


@case(seconds=300)
def gpu(bench):
    """Default full Bayes on a GPU against all the cores of the same machine, warm. It is skipped without a GPU."""
    on_gpu = {"JAX_PLATFORMS": ""}
    if bench.run("device", default_device, variables=on_gpu)["platform"] == "cpu":
        raise Skip("needs a GPU")
    tables = {"concrete": CONCRETE, "Pima": PIMA, "100 rows of concrete": CONCRETE | {"rows": 100}}
    for name, problem in (tables | {"CO₂": {"data": "co2", "model": "co2"}}).items():
        problem = problem | bench.size({}, {"rows": 60})
        card = bench.run(f"{name}, GPU", zoo_fit, variables=on_gpu, again=True, **problem)
        cores = bench.run(f"{name}, CPU", zoo_fit, again=True, **problem)
        _require_trust(bench, f"{name}, ", card)
        bench.record(f"{name}, on the GPU", card["warm_seconds"], "s")
        bench.record(f"{name}, speed-up over the CPU", cores["warm_seconds"] / card["warm_seconds"], "×")
