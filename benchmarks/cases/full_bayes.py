"""Full Bayes with its defaults: its cost, the estimates of that cost, and what a GPU does to it."""

import tempfile
import time
from pathlib import Path

import machine
import measure
import pandas as pd
import problems
from commits import RELEASED
from harness import Skip, case

from cases.dense import lapack_inverse

CONCRETE = {"data": "concrete", "model": "regression"}
PIMA = {"data": "pima", "model": "classification_ard"}
CREDIT, ENERGY = "tables/credit.csv", "energy_efficiency.csv"
FOLDS = """
format = 1
fit_all = false
datasets = [{{ name = "concrete", rows = {rows} }}]
models = ["regression"]
methods = [{{ hyper = "bayes" }}]
split = {{ kind = "kfold", folds = 10 }}
"""


def _problem(data, model, rows):
    """`data` is the zoo's, or a reference file whose last column is y. "auto" is the default model."""
    import gpzoo as gz

    if data.endswith(".csv"):
        table = problems.reference(data, keep_default_na=False).drop(columns="fold", errors="ignore")
        x, y = table.iloc[:rows, :-1], table.iloc[:rows, -1]
    else:
        table = gz.zoo.dataset(data)
        x, y = table.x[:rows], table.y[:rows]
    return gz.suggest(x, y).model if model == "auto" else gz.zoo.model(model), x, y


def zoo_fit(data, model, rows=None, again=False, **settings):
    problem = _problem(data, model, rows)
    seconds, fit = measure.timed_fit(*problem, **settings)
    checks = {check.name: check.value for check in fit.checks}
    return {
        "seconds": seconds,
        "warm_seconds": measure.timed_fit(*problem, **settings)[0] if again else None,
        "trusted": fit.trusted,
        "ess": min(checks["bulk ESS"], checks["tail ESS"]),
    }


def nuts_pace(data, model, rows, more):
    """The seconds that NUTS takes for each further draw, with a chain on each core."""
    problem, chains = _problem(data, model, rows), machine.cores()
    short = {"sampler": "nuts", "chains": chains, "warmup": 20, "restarts": 1}
    measure.timed_fit(*problem, **short | {"warmup": 1}, draws=8)
    few, many = (measure.timed_fit(*problem, **short, draws=draws)[0] for draws in (8, 8 + more))
    return {"seconds": (many - few) / more / chains}


def ten_folds(rows):
    # As in a lone fit, the imports are not timed.
    from gpzoo import fit, report, run  # noqa: F401

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "folds.toml").write_text(FOLDS.format(rows=rows))
        seconds, study = measure.timed(lambda: run(Path(folder, "folds.toml"), out=folder))
        return {"seconds": seconds, "trusted": pd.read_csv(study.out / "tables" / "folds.csv")["trusted"].sum()}


def _require_trust(bench, label, result):
    bench.at_least(f"{label}least ESS of a trusted fit", result["ess"] * result["trusted"], 400)


def _in_inversions(bench, model, target):
    rows, distinct = bench.size(1030, 60), bench.size(1005, 60)
    before = bench.run("inversion, before", lapack_inverse, core=0, rows=distinct)
    own = bench.run("gpzoo", zoo_fit, core=0, rows=rows, data="concrete", model=model)
    after = bench.run("inversion, after", lapack_inverse, core=0, rows=distinct)
    _require_trust(bench, "", own)
    bench.record("cold, on one core", own["seconds"], "s")
    bench.at_most("in inversions", 2 * own["seconds"] / (before["seconds"] + after["seconds"]), target)


@case(seconds=50)
def concrete_bayes(bench):
    """Full Bayes on the 1,005 distinct rows of concrete with a lengthscale for each column, cold, in inversions.

    An inversion is LAPACK's potrf and potri at the same n. Both run on one core, the inversion before and after.
    """
    _in_inversions(bench, "regression", 3000)


@case(seconds=130)
def concrete_default(bench):
    """Full Bayes for the default model of concrete, which has 30 hyperparameters, likewise."""
    _in_inversions(bench, "auto", 5000)


@case(seconds=350)
def credit_bayes(bench):
    """Full Bayes under EP for the default model of the first 400 rows of credit, with 66 hyperparameters, against NUTS.

    Both use every core. NUTS's time is that of its 2,600 default iterations, at the pace of 30 in each of some chains
    after a short warm-up. It leaves out the search for modes, and any further run that NUTS would need to be trusted.
    """
    bench.needs(CREDIT)
    problem = {"data": CREDIT, "model": "auto", "rows": bench.size(400, 40)}
    own, nuts = bench.run("gpzoo", zoo_fit, **problem), bench.run("NUTS", nuts_pace, more=30, **problem)
    _require_trust(bench, "", own)
    bench.record("cold", own["seconds"], "s")
    bench.at_most("over NUTS's time", own["seconds"] / (2600 * nuts["seconds"]), 0.1, "×", "extrapolated")


@case(seconds=300)
def hard_regressions(bench):
    """The zoo's `regression` on energy, whose inputs are collinear, and on red wine, cold, against the last release."""
    bench.needs(ENERGY)
    for name, data in (("energy", ENERGY), ("red wine", "wine_red")):
        problem = {"data": data, "model": "regression", "rows": bench.size(None, 60)}
        now, then = (bench.run(name, zoo_fit, commit=commit, **problem) for commit in (None, RELEASED))
        _require_trust(bench, f"{name}, ", now)
        bench.record(f"{name}, cold", now["seconds"], "s")
        bench.at_most(f"{name}, over the time of {RELEASED}", now["seconds"] / then["seconds"], 1 / 3, "×")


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


@case(seconds=90)
def pima_bayes(bench):
    """Full Bayes under EP on all 768 rows of Pima with a lengthscale for each column, cold."""
    own = bench.run("gpzoo", zoo_fit, rows=bench.size(768, 60), **PIMA)
    _require_trust(bench, "", own)
    bench.record("cold", own["seconds"], "s")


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
    ("concrete", "auto", 150, {}),
    ("concrete", "auto", 1030, {"hyper": "map"}),
    ("pima", "auto", 150, {}),
    ("iris", "auto", 150, {"hyper": "map"}),
]


def estimate_and_time(most_rows):
    import gpzoo as gz

    ratios = []
    for data, model, rows, settings in ESTIMATED:
        problem = _problem(data, model, most_rows or rows)
        measure.timed_fit(*problem, **settings, draws=8, restarts=1)
        start = time.process_time()
        measure.timed_fit(*problem, **settings)
        ratios.append((time.process_time() - start) / gz.estimate_seconds(*problem, **settings))
    return {"ratios": ratios}


@case(seconds=200)
def estimates(bench):
    """The time of 13 warm fits on one core, over what `estimate_seconds` says, on which the command line acts."""
    ratios = bench.run("gpzoo", estimate_and_time, core=0, most_rows=bench.size(None, 30))["ratios"]
    for (data, model, rows, settings), ratio in zip(ESTIMATED, ratios, strict=True):
        bench.record(", ".join(map(str, [data, model, rows or "all", *settings.values()])), ratio, "×")
    bench.at_most("greatest", max(ratios), 3, "×")
    bench.at_least("least", min(ratios), 1 / 3, "×")


def default_device():
    import jax

    return {"platform": jax.default_backend(), "kind": jax.devices()[0].device_kind}


@case(seconds=300)
def gpu(bench):
    """Default full Bayes on a GPU against all the cores of the same machine, warm. It is skipped without a GPU."""
    on_gpu = {"JAX_PLATFORMS": ""}
    device = bench.run("device", default_device, variables=on_gpu)
    if device["platform"] == "cpu":
        raise Skip("needs a GPU")
    tables = {"concrete": CONCRETE, "Pima": PIMA, "100 rows of concrete": CONCRETE | {"rows": 100}}
    for name, problem in (tables | {"CO₂": {"data": "co2", "model": "co2"}}).items():
        problem = problem | bench.size({}, {"rows": 60})
        card = bench.run(f"{name}, GPU", zoo_fit, variables=on_gpu, again=True, **problem)
        cores = bench.run(f"{name}, CPU", zoo_fit, again=True, **problem)
        _require_trust(bench, f"{name}, ", card)
        bench.record(f"{name}, on the {device['kind']}", card["warm_seconds"], "s")
        bench.record(f"{name}, speed-up over the CPU", cores["warm_seconds"] / card["warm_seconds"], "×")
