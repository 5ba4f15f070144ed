"""What an empirical-Bayes fit says of full Bayes, against what sampling then does."""

import re
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from studies import MODEL, wave, write_study

import gpzoo as gz
from gpzoo._cli import main
from gpzoo._diagnostics.advice import THRESHOLD, Advice

pytestmark = pytest.mark.optimised

SMOOTH = gz.GP(gz.kernels.SquaredExponential(name="f"))


def fit_wave(rows=36, hyper="ml2", model=SMOOTH, **settings):
    table = wave(rows)
    return gz.fit(model, table[["t"]], table["y"], hyper=hyper, **settings)


@pytest.mark.slow
def test_the_guess_from_the_posteriors_mode_is_near_the_change_that_sampling_makes():
    point, full = fit_wave(), fit_wave(hyper="bayes")
    (by_draw,) = full.to_arviz()["log_likelihood"].data_vars.values()
    mixed = np.log(np.exp(by_draw).mean(["chain", "draw"])).to_numpy()
    change = np.abs(mixed - point.predict_loo().log_density(point.y)).mean()
    assert change / 2 < point.advise().change < 2 * change


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpzoo.FitWarning")
@pytest.mark.parametrize(("rows", "changes"), [(6, True), (150, False)])
def test_the_verdict_is_what_sampling_does_to_new_rows(rows, changes):
    point, full, new = fit_wave(rows), fit_wave(rows, "bayes"), wave(200)
    before, after = (fit.predict(new[["t"]]).log_density(new["y"]) for fit in (point, full))
    assert (np.abs(after - before).mean() >= 0.1) == changes
    assert point.advise().try_full_bayes == changes
    assert str(point.advise()).startswith("Full Bayes is likely" if changes else "Full Bayes is unlikely")


def test_a_prior_that_excludes_the_estimate_would_change_the_predictions():
    model = gz.GP(gz.kernels.SquaredExponential(lengthscale=dist.Uniform(20, 30), name="f"))
    fit = fit_wave(model=model, init={"f.lengthscale": 1.5})
    assert fit.hyperparameters["f.lengthscale"] < 5
    assert fit.advise().change > 0.1


def test_a_model_with_nothing_to_learn_would_not_change():
    advice = fit_wave(model=gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(0.3), 0.0)).advise()
    assert (advice.change, advice.try_full_bayes) == (0, False)


def test_a_guess_that_failed_does_not_reassure():
    assert Advice(np.nan).try_full_bayes
    assert "only full Bayes itself can tell" in str(Advice(np.nan))


def test_another_kind_of_fit_is_refused():
    with pytest.raises(gz.InputError, match=r'needs an empirical-Bayes fit.*hyper="map"'):
        fit_wave(hyper="map").advise()


def test_the_threshold_is_the_one_that_was_tested():
    answer = (Path(__file__).parents[2] / "results/full_size/answer.md").read_text(encoding="utf-8")
    assert float(re.search(r"^\| mode \| [\d.]+ \| ([\d.]+) \|$", answer, re.MULTILINE)[1]) == THRESHOLD


@pytest.mark.parametrize("hyper", ["ml2", "map"])
def test_the_command_line_advises_after_empirical_bayes_as_the_saved_fit_does(tmp_path, monkeypatch, capsys, hyper):
    monkeypatch.chdir(tmp_path)
    wave().to_csv("wave.csv", index=False)
    Path("smooth.py").write_text(MODEL)
    assert main(["fit", "wave.csv", "--y", "y", "--model", "smooth.py", "--hyper", hyper, "--out", "f.nc"]) == 0
    said = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Full Bayes is")]
    assert said == ([gz.load("f.nc").advise().message] if hyper == "ml2" else [])


@pytest.mark.slow
def test_a_study_records_the_advice_of_its_fits(tmp_path):
    config = write_study(tmp_path, ("fit_all = false", "fit_all = false\nadvice = true"))
    folds = pd.read_csv(gz.run(config, tmp_path / "out").out / "tables/folds.csv").query("hyper == 'ml2'")
    assert len(folds) == 3
    assert (folds[["advice_mode", "advice_curvature"]] > 0).all(axis=None)
