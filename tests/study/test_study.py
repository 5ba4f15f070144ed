import errno
import hashlib
import json
import os
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from studies import FIT_ALL, FIXED, MODEL, wave, write_study

import gpzoo as gz
from gpzoo._runner import study as runner
from gpzoo._runtime import identity
from gpzoo._study.results import Results

GIVEN = ('kind = "kfold"\nfolds = 3', 'kind = "column"\ncolumn = "part"')
PARTS = ["train"] * 24 + ["test"] * 12


@pytest.fixture(autouse=True)
def without_the_report(monkeypatch):
    """The report has its own tests, and would take most of these tests' time."""
    monkeypatch.setattr(runner, "write_report", lambda results: None)


def run(folder, *changes, **files):
    return gz.run(write_study(folder, *changes, **files), out=folder / "out")


def entrants(study):
    return Results(study.out).datasets[0].entrants


@pytest.mark.slow
def test_metrics_are_scikit_learns_for_a_fixed_model_and_a_baseline(tmp_path):
    ridge = '{ machine = "KernelRidge", kernel = { name = "SquaredExponential", lengthscale = 2.0 }, penalty = 0.1 }'
    baseline = ("[split]", f"baselines = [{ridge}]\n[split]")
    study = run(tmp_path, GIVEN, baseline, table=wave().assign(part=PARTS), model=FIXED)
    x, y = wave()[["t"]].to_numpy(), wave()["y"].to_numpy()
    kernel = 1.5**2 * kernels.RBF(2.0) + kernels.WhiteKernel(0.3**2)
    mean, covariance = GaussianProcessRegressor(kernel, optimizer=None).fit(x[:24], y[:24]).predict(x[24:], False, True)
    level, sd = y[:24].mean(), np.sqrt(covariance.diagonal())
    ridged = KernelRidge(alpha=0.1, kernel="rbf", gamma=1 / 8).fit(x[:24], y[:24] - level).predict(x[24:]) + level

    saved = pd.read_csv(study.out / "metrics.csv")
    assert list(saved) == ["dataset", "model", "latent", "hyper", "fold", "metric", "value"]
    pd.testing.assert_frame_equal(saved, study.metrics, check_dtype=False)
    found = saved.set_index(["model", "metric"])["value"]
    assert found["smooth", "rmse"] == pytest.approx(np.sqrt(np.mean((mean - y[24:]) ** 2)))
    assert found["smooth", "log_predictive_density"] == pytest.approx(stats.norm.logpdf(y[24:], mean, sd).mean())
    assert found["smooth", "joint_log_density"] == pytest.approx(
        stats.multivariate_normal(mean, covariance).logpdf(y[24:])
    )
    assert found["smooth", "width_95"] == pytest.approx(2 * 1.959964 * sd.mean())
    assert found["KernelRidge"].to_dict() == {"rmse": pytest.approx(np.sqrt(np.mean((ridged - y[24:]) ** 2)))}


@pytest.mark.slow
@pytest.mark.parametrize("model", ['"smooth.py"', '"auto"'])
def test_nothing_from_the_test_rows_reaches_the_fit(tmp_path, model):
    methods = ("restarts = 2 }", 'restarts = 2 }, { hyper = "bayes", draws = 50, mend = false }')
    changes = GIVEN, methods, ('"smooth.py"', model), ('y = "y"', 'y = "y", standardize = true')
    table = wave().assign(part=PARTS)
    changed = table.copy()
    changed.loc[24:, "y"] = 1000 * changed.loc[24:, "y"] + 500
    changed.loc[25:, "t"] *= 30
    before, after = run(tmp_path / "a", *changes, table=table), run(tmp_path / "b", *changes, table=changed)
    for one, other in zip(entrants(before), entrants(after), strict=True):
        assert one.definition == other.definition
        assert one.folds[0]["hyperparameters"] == other.folds[0]["hyperparameters"]
        assert one.points("upper")[0] == pytest.approx(other.points("upper")[0], rel=1e-9)
        assert one.points("log_density")[0] > other.points("log_density")[0]


def test_the_same_config_gives_the_same_metrics_file(tmp_path):
    first, second = (run(tmp_path / name).out / "metrics.csv" for name in "ab")
    assert first.read_bytes() == second.read_bytes()
    assert (
        run(tmp_path / "c", ("format = 1", "format = 1\nseed = 1")).out / "metrics.csv"
    ).read_bytes() != first.read_bytes()


@pytest.mark.slow
def test_only_cells_whose_data_model_or_settings_changed_are_computed_again(tmp_path):
    forward, table = ('"kfold"', '"forward"\nhorizon = 1'), wave()
    limited = ('y = "y"', 'y = "y", train_rows = 24')
    assert run(tmp_path, forward, limited).computed == 3
    assert run(tmp_path, forward, limited, ("A small", "Another"), model=f"# A comment.\n{MODEL}").computed == 0
    table.loc[35, "y"] += 1
    assert run(tmp_path, forward, limited, table=table).computed == 1
    second_method = ("[{ hyper", '[{ hyper = "ml2", restarts = 1 }, { hyper')
    study = run(tmp_path, forward, limited, second_method)
    assert study.computed == 3
    assert set(study.metrics["model"]) == {"smooth [restarts=1]", "smooth [restarts=2]"}
    assert run(tmp_path, forward, limited, model=FIXED).computed == 3


def test_cells_from_other_code_are_computed_again(tmp_path, monkeypatch):
    package = shutil.copytree(identity._PACKAGE, tmp_path / "gpzoo", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(identity, "_PACKAGE", package)

    def computed():
        identity.code_identity.cache_clear()
        try:
            return run(tmp_path, model=FIXED).computed
        finally:
            identity.code_identity.cache_clear()

    assert computed() == 3
    means = package / "means.py"
    means.write_bytes(means.read_bytes().replace(b"\n", b"\r\n"))  # As git checks it out on Windows.
    (package / "_zoo").mkdir(exist_ok=True)
    (package / "_zoo/model.py").write_text(MODEL)  # As a wheel has it.
    assert computed() == 0
    means.write_bytes(means.read_bytes() + b"LEVEL = 1")
    assert computed() == 3


@pytest.mark.slow
def test_a_damaged_cell_or_fit_is_computed_again(tmp_path):
    study = run(tmp_path, FIT_ALL)
    estimate = study.fits["wave", "smooth", "exact", "ml2"].hyperparameters
    (study.out / f"cells/{entrants(study)[0].folds[1]['key']}.json").write_text('{"key": ')
    (study.out / "fits/wave-smooth-exact-ml2.nc").write_bytes(b"CDF")
    with pytest.raises(gz.InputError, match="removed or replaced since this study ran"):
        study.fits["wave", "smooth", "exact", "ml2"]
    again = run(tmp_path, FIT_ALL)
    assert again.computed == 2
    assert again.metrics.equals(study.metrics)
    assert again.fits["wave", "smooth", "exact", "ml2"].hyperparameters == estimate


def test_a_run_resumes_after_a_full_disk(tmp_path, monkeypatch):
    fsync = os.fsync

    def until_the_disk_fills(descriptor):
        if len(list(tmp_path.glob("out/cells/[0-9a-f]*.json"))) == 3:  # The layout and two folds.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", until_the_disk_fills)
        with pytest.raises(OSError, match=r"(?s)No space left on device.*same command"):
            run(tmp_path)
    assert not list(tmp_path.rglob("*.partial"))
    resumed = run(tmp_path)
    assert resumed.computed == 1
    assert resumed.metrics.equals(run(tmp_path / "clean").metrics)


def test_a_failed_cell_is_recorded_and_the_rest_go_on(tmp_path):
    (tmp_path / "broken.py").write_text(MODEL.replace('name="f"', 'columns=["absent"]'))
    changes = ('"smooth.py"', '"broken.py", "smooth.py"')
    study = run(tmp_path, changes)
    assert len(study.failed) == 3
    assert all("broken" in line and "absent" in line for line in study.failed)
    assert set(study.metrics["model"]) == {"smooth"}
    assert "3 of 6 fits did not finish" in study.finding
    assert json.loads((study.out / "manifest.json").read_text())["failed"] == study.failed
    assert run(tmp_path, changes).computed == 3


@pytest.mark.parametrize("name", ["metrics.csv", "report.html", "manifest.json", "tables/scores.tex"])
def test_a_file_that_is_not_the_runs_own_is_never_overwritten(tmp_path, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text('{"mine": true}')
    with pytest.raises(gz.InputError, match=name):
        run(tmp_path)
    assert path.read_text() == '{"mine": true}'
    assert [file for file in (tmp_path / "out").rglob("*") if file.is_file() and file.suffix != ".lock"] == [path]


def test_a_second_study_or_a_report_is_refused_while_a_study_writes(tmp_path, monkeypatch):
    other = write_study(tmp_path / "other", ("A small", "Another"), model=FIXED)
    refusals = []

    def intrude(results):
        for intruder in (lambda: gz.run(other, out=tmp_path / "out"), lambda: gz.report(tmp_path / "out")):
            with pytest.raises(gz.InputError, match="Another gpzoo run or report is writing") as refusal:
                intruder()
            refusals.append(refusal)

    monkeypatch.setattr(runner, "write_report", intrude)
    assert Results(run(tmp_path).out).title == "A small study"
    assert len(refusals) == 2


def test_other_files_in_the_folder_are_left_alone(tmp_path):
    theirs = [tmp_path / "out" / name for name in ("notes.txt", ".notes.txt.0123abcd.partial")]
    ours = tmp_path / "out/.metrics.csv.0123abcd.partial"
    ours.parent.mkdir()
    for path in (*theirs, ours):
        path.write_text("text")
    run(tmp_path)
    assert [path.read_text() for path in theirs] == ["text", "text"]
    assert not ours.exists()


def test_the_manifest_says_how_to_repeat_the_run(tmp_path):
    manifest = json.loads((run(tmp_path).out / "manifest.json").read_text())
    (entry,) = manifest["config"]["datasets"]
    assert (manifest["format"], manifest["status"], manifest["config"]["seed"]) == (1, "finished", 0)
    assert entry["models"][0]["methods"][0]["settings"] == {"hyper": "ml2", "restarts": 2, "solver": "auto"}
    assert list(manifest["seeds"]) == ["fold 1", "fold 2", "fold 3"]
    assert manifest["versions"]["jax"] == jax.__version__
    columns = "\n".join(wave()[[column]].to_csv(index=False, lineterminator="\n") for column in "ty")
    assert manifest["datasets"][0]["sha256"] == hashlib.sha256(columns.encode()).hexdigest()
    assert "git" in manifest


@pytest.mark.slow
def test_classes_get_class_metrics_and_no_others(tmp_path):
    table = wave().assign(y=lambda table: np.where(table["y"] > 0.2, "up", "down"))
    changes = ('"kfold"', '"stratified"'), ('hyper = "ml2"', 'hyper = "ml2", latent = "laplace"')
    study = run(tmp_path, *changes, table=table, model=MODEL.replace("Gaussian", "Bernoulli"))
    means = study.metrics.groupby("metric")["value"].mean()
    assert set(means.index) == {"log_predictive_density", "error", "brier", "calibration_error", "information"}
    assert means["error"] < 0.25 < means["information"]


@pytest.mark.slow
def test_a_model_is_calibrated_on_data_drawn_from_it(tmp_path):
    source = ('path = "wave.csv", y = "y"', 'simulate = "smooth.py", rows = 224, train_rows = 24')
    study = run(tmp_path, source, ("folds = 3", "folds = 5"), model=FIXED)
    coverage = study.metrics.query("metric == 'coverage_95'")["value"]
    assert coverage.mean() == pytest.approx(0.95, abs=0.03)
    assert study.metrics.query("metric == 'rmse'")["value"].nunique() == 5
