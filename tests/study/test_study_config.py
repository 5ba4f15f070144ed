import os
import subprocess
import sys

import pandas as pd
import pytest
from studies import MODEL, wave, write_study

import gpzoo as gz
from gpzoo._study.config import read_config
from gpzoo._study.data import axis_record
from gpzoo._study.fingerprint import fingerprint
from gpzoo._study.plan import make_plan

FILE, SIMULATED = 'path = "wave.csv", y = "y"', 'simulate = "smooth.py", train_rows = 5'
RIDGE = 'baselines = [{ machine = "KernelRidge", kernel = "Linear", penalty = 1.0 }]\n[split]'


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("title =", "titel =", ["line 3", 'Did you mean "title"']),
        ("restarts", "restart", ["line 7, methods[0].restart", 'Did you mean "restarts"']),
        ('"ml2"', '"ml3"', ["methods[0]", 'Did you mean "ml2"']),
        ("restarts = 2", 'restarts = "2"', ["methods[0].restarts", "a whole number"]),
        ("restarts = 2", "restarts = 0", ["methods[0]", "restarts"]),
        ("restarts = 2", 'solver = "dence"', ["methods[0]", 'Did you mean "dense"']),
        ("restarts = 2", "solver = { inducin = 5 }", ["methods[0].solver.inducin", 'Did you mean "inducing"']),
        ("restarts = 2", "solver = { inducing = -5 }", ["methods[0]", "-5"]),
        ("restarts = 2 }", 'restarts = 2 }, { hyper = "ml2", restarts = 2 }', ["methods[1]", "listed twice"]),
        ('"kfold"', '"kfolds"', ["line 10, split.kind", 'Did you mean "kfold"']),
        ("folds = 3", "folds = 1", ["split.folds", "2 or more"]),
        ("folds = 3", "folds = true", ["split.folds", "a whole number"]),
        ("folds = 3", "folds = 99", ["split", "there are 36"]),
        ("folds = 3", "horizon = 3", ["split.horizon", "takes only folds"]),
        ("folds = 3", "folds = 1_000_000_000", ["split.folds", "limit of 10,000"]),
        ("format = 1", "format = 1\nscore_draws = 1_000_000_000", ["score_draws", "limit of 1,000,000"]),
        (FILE, f"{SIMULATED}, rows = 1_000_000_000", ["datasets[0].rows", "limit of 20,000"]),
        (FILE, f"{SIMULATED}, rows = 9, inputs = 1_000_000_000", ["datasets[0].inputs", "limit of 1,000"]),
        ('"kfold"', '"forward"\nstep = 0', ["split.step", "1 or more"]),
        ('"kfold"', '"forward"\nstep = 1_000_000_000', ["split", "there are 36"]),
        ("restarts = 2", "sampler = 2", ["methods[0].sampler", "text in quotes"]),
        ("restarts = 2 }", 'restarts = 2 },\n{ hyper = "map", restarts = 1.5 }', ["line 8, methods[1].restarts"]),
        (FILE, 'pth = "wave.csv", y = "y"', ["line 5, datasets[0].pth", 'Did you mean "path"']),
        (FILE, 'name = "co2", y = "y"', ["line 5, datasets[0].y", 'Unknown key "y"']),
        (FILE, f"{FILE}, train_rows = [5, 1]", ["line 5, datasets[0].train_rows[1]", "2 or more"]),
        (FILE, f"{FILE}, split = {{ folds = 99 }}", ["line 5, datasets[0].split", "there are 36"]),
        (f"{{ {FILE} }}", "7", ["datasets[0]", "expected a table, and found 7"]),
        ('"kfold"', '"grouped"', ["split", '"column" is missing']),
        ('"smooth.py"', '"regresion"', ["line 6, models[0]", 'Did you mean "regression"']),
        ('"smooth.py"', '"absent.py"', ["models[0]", "absent.py"]),
        ('"smooth.py"', '"smooth.py", "smooth.py"', ["models[1]", 'called "smooth"']),
        ('["smooth.py"]', "[]", ["models", "empty"]),
        ('{ path = "wave.csv", y = "y" }', '"co3"', ["datasets[0]", 'Did you mean "co2"']),
        ('{ path = "wave.csv", y = "y" }', '"wave.csv"', ['path = "wave.csv"']),
        ('y = "y"', 'y = "yy"', ["datasets[0]", 'Did you mean "y"']),
        ('y = "y"', 'y = "y", train_rows = [30]', ["datasets[0]", "has only 24"]),
        ('"wave.csv"', '"$NO_SUCH_FOLDER/wave.csv"', ["NO_SUCH_FOLDER is not set"]),
        ("format = 1", "format = 2", ["Upgrade gpzoo"]),
        ("format = 1", "", ["format = 1"]),
        ("folds = 3", "folds = ", ["not valid TOML", "line 11"]),
        ("[split]", RIDGE.replace("Ridge", "Rige"), ["baselines[0].machine", 'Did you mean "KernelRidge"']),
        ("[split]", RIDGE.replace("Linear", "Liner"), ["baselines[0].kernel", 'Did you mean "Linear"']),
        ("[split]", RIDGE.replace("penalty", "penalti"), ["baselines[0]", 'Did you mean "penalty"']),
        ("[split]", RIDGE.replace("1.0", "-1.0"), ["baselines[0]", "at least 0"]),
    ],
)
def test_a_fault_is_refused_with_its_place_before_any_work(tmp_path, old, new, words):
    with pytest.raises(gz.InputError) as refusal:
        gz.run(write_study(tmp_path, (old, new)), out=tmp_path / "out")
    assert [word for word in ["study.toml", *words] if word not in str(refusal.value)] == []
    assert not (tmp_path / "out").exists()


def test_too_many_jobs_or_simulated_values_are_refused(tmp_path):
    with pytest.raises(gz.InputError, match="from 1 to 1,024"):
        gz.run(write_study(tmp_path), out=tmp_path / "out", jobs=10**9)
    config = write_study(tmp_path, (FILE, f"{SIMULATED}, rows = 20_000"), ("folds = 3", "folds = 10_000"))
    with pytest.raises(gz.InputError, match="limit of 100,000,000"):
        gz.run(config, out=tmp_path / "out")


def test_the_flagship_forecasts_two_years_from_origins_over_the_whole_record():
    (data,) = make_plan(read_config("co2")).data
    origins = data.time[[fold.test[0] for fold in data.folds]]
    assert (len(origins), origins.dt.month.nunique()) == (64, 12)
    assert (origins.iloc[0], origins.iloc[-1]) == (pd.Timestamp("1963-01"), pd.Timestamp("2000-01"))
    assert {len(fold.test) for fold in data.folds} == {24}


def test_a_mistyped_experiment_gets_the_nearest_name():
    with pytest.raises(gz.InputError, match='Did you mean "peptides"'):
        gz.run("peptids")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_config_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = write_study(tmp_path, ("A small study", "CO₂"))
    text = "\ufeff" * (encoding == "utf-16-be") + path.read_text(encoding="utf-8")
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_config(path).title == "CO₂"


@pytest.mark.slow
@pytest.mark.parametrize("name", gz.zoo.experiments())
def test_the_committed_results_have_the_cells_that_the_experiment_plans(name):
    path = gz.zoo._experiment(name)
    metrics = pd.read_csv(path.parents[1] / "results" / name / "metrics.csv")
    planned = {
        (data["name"], entrant["latent"], entrant["hyper"], fold + 1)
        for data in make_plan(read_config(name)).datasets
        for entrant in data["entrants"]
        for fold in range(len(entrant["folds"]))
    }
    assert set(metrics[["dataset", "latent", "hyper", "fold"]].itertuples(index=False, name=None)) == planned


def cells(folder, *changes, **files):
    return list(make_plan(read_config(write_study(folder, *changes, **files))).cells.values())


def test_smaller_training_sets_are_nested_and_share_their_test_rows(tmp_path):
    planned = cells(tmp_path, ('y = "y"', 'y = "y", rows = 30, train_rows = [5, 12]'))
    small, large = planned[0], planned[3]
    assert (len(small.y), len(large.y), len(small.test[1])) == (5, 12, 10)
    assert set(small.y) < set(large.y)
    assert small.test[0].equals(large.test[0])
    assert not set(large.y) & set(large.test[1])


def test_a_forecast_with_limited_rows_keeps_the_latest(tmp_path):
    changes = ('y = "y"', 'y = "y", train_rows = 4'), ('"kfold"', '"forward"\nhorizon = 2')
    first = cells(tmp_path, *changes, table=wave().iloc[::-1])[0]
    assert sorted(first.x["t"]) == pytest.approx(wave()["t"][26:30].tolist())


def test_the_column_of_a_split_is_not_an_input(tmp_path):
    table = wave().assign(site=list("abcdef") * 6)
    assert list(cells(tmp_path, ('"kfold"', '"grouped"\ncolumn = "site"'), table=table)[0].x) == ["t"]


def test_the_readers_choices_reach_the_split_and_every_cell(tmp_path):
    table = wave().assign(subject=[1, 2, 3] * 12)
    options = (FILE, f'{FILE}, standardize = true, options = {{ time = "t", number = ["subject"] }}')
    plan = make_plan(read_config(write_study(tmp_path, options, ("kfold", "forward"), table=table)))
    assert plan.data[0].time.tolist() == pytest.approx(table["t"].tolist())
    assert [cell.x.attrs for cell in plan.cells.values()] == [{"time": "t", "number": ["subject"]}] * 3


def test_the_figures_get_dates_as_the_local_clock_shows_them():
    midnights = pd.Series(pd.date_range("2021-03-27", periods=3, tz="Europe/Paris"), name="day")
    assert axis_record(midnights)["values"] == ["2021-03-27", "2021-03-28", "2021-03-29"]


def test_standardizing_leaves_an_exposure_alone(tmp_path):
    table = wave().assign(y=range(36), hours=[2.0, 5.0] * 18)
    model = MODEL.replace("Gaussian()", 'Poisson(exposure="hours")')
    cell = cells(tmp_path, ('y = "y"', 'y = "y", standardize = true'), table=table, model=model)[0]
    assert set(cell.x["hours"]) == {2, 5}
    assert (cell.x["t"].mean(), cell.x["t"].std()) == pytest.approx((0, 1))


WITH_FUNCTION = """
import jax.numpy as jnp, numpy as np, numpyro.distributions as dist
import gpzoo as gz
from gpzoo import kernels as k, likelihoods as lk

WEIGHTS = np.array([1.0] * 2000 + [2.0])

def helper(x):
    return jnp.sin(x * 3)

prior = dist.TruncatedNormal(1.0, 2.0, low=0.1)
model = gz.GP(k.Features(lambda x: helper(x) * WEIGHTS, amplitude=prior), lk.Gaussian())
"""


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("def helper", "# A comment.\n\ndef helper", True),
        ("x * 3", "x * 4", False),
        ("jnp.sin", "jnp.cos", False),
        ("[2.0]", "[2.5]", False),
        ("low=0.1", "low=0.2", False),
        ("1.0, 2.0,", "1.0, 3.0,", False),
    ],
)
def test_a_models_fingerprint_follows_its_meaning(old, new, same):
    before, after = (gz.zoo._evaluate(text, "m.py") for text in (WITH_FUNCTION, WITH_FUNCTION.replace(old, new)))
    assert (fingerprint(before) == fingerprint(after)) is same


@pytest.mark.slow
def test_a_model_with_priors_has_one_fingerprint_in_every_process():
    code = "import gpzoo, gpzoo._study.fingerprint as f; print(f.fingerprint(gpzoo.zoo.model('co2')))"
    printed = {
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(printed) == 1


def test_the_default_model_takes_logs_unless_it_is_told_not_to_or_has_trained_on_a_zero(tmp_path):
    airline = gz.zoo.dataset("airline")
    table, forward = (
        airline.x.assign(y=airline.y),
        ('kind = "kfold"\nfolds = 3', 'kind = "forward"\nfolds = 3\nhorizon = 12'),
    )

    def transforms(model='"auto"'):
        return [cell.model.transform for cell in cells(tmp_path, forward, ('"smooth.py"', model), table=table)]

    assert transforms() == ["log"] * 3
    assert transforms('{ name = "auto", transform = "none" }') == [None] * 3
    table.loc[131, "y"] = 0
    assert transforms() == ["log", "log", None]
