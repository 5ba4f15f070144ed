"""The default model of a table, on data whose truth is known."""

import re

import numpy as np
import pandas as pd
import pytest
from expected import expects

import gpzoo as gz
from gpzoo import likelihoods as lk
from gpzoo._cli import main

fitting = pytest.mark.slow


def by_map(x, y, **options):
    return gz.suggest(x, y, **options).fit(x, y, hyper="map")


def uniform(rows, names="abc", seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.random((rows, len(names))), columns=list(names)), rng.normal(size=rows)


@fitting
def test_a_trend_goes_on_far_beyond_the_rows():
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.uniform(0, 10, (100, 2)), columns=["a", "b"])
    fit = by_map(x, 3 * x.a + 2 * np.sin(x.b) + rng.normal(size=100))
    prediction = fit.predict(pd.DataFrame({"a": [30, 50], "b": 5}))
    lower, upper = prediction.interval()
    assert (lower < [88, 148]).all()
    assert (upper > [88, 148]).all()
    np.testing.assert_allclose(prediction.mean, [88, 148], rtol=0.05)


@fitting
def test_an_exposure_is_found_or_declared():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"age": rng.uniform(20, 70, 150), "exposure": np.exp(rng.uniform(np.log(0.1), np.log(10), 150))})
    y, new = rng.poisson(x.exposure * np.exp((x.age - 45) / 50)), pd.DataFrame({"age": 45, "exposure": [0.01, 10, 40]})
    np.testing.assert_allclose(by_map(x, y).predict(new).mean, new.exposure, rtol=0.5)
    declared = by_map(x, y, exposure="exposure").predict(new).mean / new.exposure
    np.testing.assert_allclose(declared, declared[0])
    assert declared[0] == pytest.approx(1, abs=0.2)
    with pytest.raises(gz.InputError, match="An exposure needs counts"):
        gz.suggest(x, y + 0.5, exposure="exposure")


@fitting
@expects("Exact copies")
def test_prices_get_positive_intervals_and_the_density_of_the_log_scale(reference_data):
    table = pd.read_csv(reference_data / "tables/diamonds.csv")
    table = table.iloc[np.random.default_rng(0).permutation(len(table))[:1300]]
    x, y = table[["carat", "cut", "color", "clarity"]], table.price
    prediction = by_map(x[:300], y[:300]).predict(x[300:])
    lower, upper = prediction.interval()
    assert lower.min() > 0
    assert prediction.log_density(y[300:]).mean() > -7.3
    assert 0.93 <= ((lower <= y[300:]) & (y[300:] <= upper)).mean() <= 0.97


def test_a_map_of_concentrations_is_transformed(reference_data):
    meuse = pd.read_csv(reference_data / "meuse.csv")
    assert gz.suggest(meuse[["x", "y"]], meuse.zinc).model.transform == "log"


def test_the_scale_is_the_one_on_which_effects_and_noise_add():
    x, noise = uniform(400)
    f = 2 * x.a + x.b + 0.2 * noise
    chosen = [gz.suggest(x, y).model.transform for y in (f - 1, f + 10, np.exp(1.5 * f), (f + 0.6) ** 2)]
    assert chosen[:3] == [None, None, "log"]
    assert chosen[3].power == 0.5
    assert gz.suggest(x, np.exp(1.5 * f), "none").model.transform is None


def test_a_scale_that_would_worsen_the_mean_is_passed_over():
    # The errors are far nearer to normal in logs, but the effects add up only as they are.
    x, noise = uniform(600, "abcdef")
    y = 10 * (x > 0.8).sum(axis=1) + np.exp(0.3 * noise)
    transform = gz.suggest(x, y).model.transform
    assert transform != "log"
    assert getattr(transform, "power", 1) > 0.25


def test_noise_changes_in_the_model_only_if_it_does_in_the_data():
    x, noise = uniform(500)
    found = [type(gz.suggest(x, np.sin(4 * x.a) + sd * noise).model.likelihood) for sd in (0.3, 0.1 + 0.5 * x.c)]
    assert found == [lk.Gaussian, lk.Heteroscedastic]


@fitting
def test_a_step_within_one_of_many_labels_is_followed_and_the_file_is_the_model(tmp_path):
    x, noise = uniform(900)
    rng = np.random.default_rng(1)
    x = x.assign(kind=rng.choice(["p", "q"], 900), store_id=rng.integers(150, size=900))
    f = 3 * ((x.a > 0.5) & (x.kind == "p")) + rng.normal(size=150)[x.store_id]
    chosen = gz.suggest(x[:600], (f + 0.3 * noise)[:600])
    fit = gz.fit(gz.zoo.model(chosen.save(tmp_path / "model.py")), x[:600], (f + 0.3 * noise)[:600], hyper="map")
    assert fit.model.to_source() == chosen.model.to_source()
    assert fit.trusted
    # A linear model would miss by 1.06, and the noise leaves 0.15 in the mean of a store's four rows.
    assert np.sqrt(np.mean((fit.predict(x[600:]).mean - f[600:]) ** 2)) < 0.45
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(gz.load(tmp_path / "fit.nc").predict(x[600:]).mean, fit.predict(x[600:]).mean)


@fitting
def test_the_quasi_newton_estimate_is_within_its_tolerance_of_the_mode(monkeypatch):
    x, noise = uniform(100)
    y = np.sin(5 * x.a) * x.b + 0.1 * noise
    quick = gz.fit(gz.zoo.model("table"), x, y, hyper="map")
    monkeypatch.setattr("gpzoo._inference.optimise._MOST_MEASURED", 100)
    thorough = gz.fit(gz.zoo.model("table"), x, y, hyper="map")
    assert 0 <= thorough.optima.objective[0] - quick.optima.objective[0] < quick.checks[0].threshold < 0.1


@fitting
def test_the_command_uses_rows_with_gaps_and_ends_with_what_an_analyst_asks(tmp_path, capsys):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(400, 30))).add_prefix("v")
    y = x.v0 + 0.3 * rng.normal(size=400)
    x.mask(rng.random(x.shape) < 0.13).assign(y=y).to_csv(tmp_path / "gaps.csv", index=False)
    files = ["--out", str(tmp_path / "fit.nc"), "--plot", str(tmp_path / "effects.png")]
    assert not main(["fit", str(tmp_path / "gaps.csv"), "--y", "y", *files])
    out, err = capsys.readouterr()
    assert 'fit to 400 rows: latent="exact", hyper="map"' in out
    assert "Missing inputs were filled" in out
    assert "--drop-missing" in err
    # The noise and the 14% of rows that lack the first column leave an RMSE of √(0.09 + 0.14).
    assert float(re.search(r"GP: +RMSE ([\d.]+),.*\n +linear model: RMSE", err)[1]) == pytest.approx(0.48, rel=0.1)
    assert 'variance: "v0" (' in err
    assert (tmp_path / "effects.png").stat().st_size
    assert gz.load(tmp_path / "fit.nc").hyperparameters["noise"] < 0.35


@fitting
def test_an_overview_scores_classes_as_leaving_each_row_out_does():
    x, noise = uniform(60, "ab")
    y = np.where(x.a - 0.5 + 0.2 * noise > 0, "yes", "no")
    model = gz.GP(gz.kernels.Matern(2.0, 1.0), lk.Bernoulli("probit"), mean=0)
    each = [gz.fit(model, x.drop(i), np.delete(y, i)).predict(x[i : i + 1]).log_density(y[i])[0] for i in range(60)]
    found = gz.overview(gz.fit(model, x, y))
    assert found.scores.loc["GP", "log_loss"] == pytest.approx(-np.mean(each), abs=0.005)
    assert found.scores.loc["GP", "error_rate"] == pytest.approx(np.mean(np.less(each, np.log(0.5))), abs=0.02)
    assert list(found.scores.index) == ["GP", "logistic model"]
    assert found.columns_that_matter.index[0] == "a"


@pytest.mark.parametrize(("shape", "message"), [((5, 1001), "up to 1,000 columns"), ((500_001, 2), "500,000 rows")])
def test_a_table_beyond_the_limits_is_refused(shape, message):
    x = np.random.default_rng(0).normal(size=shape)
    with pytest.raises(gz.InputError, match=message):
        gz.suggest(x, x[:, 0])
