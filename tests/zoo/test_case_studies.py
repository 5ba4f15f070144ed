"""The case studies' models, against published estimates and against quadrature."""

import numpy as np
import pandas as pd
import pytest
from expected import expects

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo import zoo

pytestmark = pytest.mark.slow


def estimates(fit):
    return fit.summary()["estimate"].to_numpy()


@pytest.fixture
def leukaemia(reference_data):
    table = pd.read_csv(reference_data / "leukaemia.csv")
    return table.drop(columns=["time", "district"]), table["time"]


def test_leukaemia_without_a_map_is_the_weibull_regression(leukaemia):
    model = gz.GP(k.Constant(0.0), lk.Censored(lk.Weibull(), "event"), gz.means.Linear())
    x, y = leukaemia
    fit = gz.fit(model, x[["age", "sex", "wbc", "tpi", "event"]], y, "laplace", "ml2", restarts=1)
    np.testing.assert_allclose(estimates(fit), [-5.420, 0.03002, 0.0672, 0.002928, 0.02514, 0.5753], rtol=1e-3)
    assert fit.log_marginal_likelihood == pytest.approx(-5996.73, abs=0.005)


def test_leukaemia_s_model_accepts_its_file(leukaemia):
    assert 0 < gz.estimate_seconds(zoo.model("leukaemia"), *leukaemia, hyper="map") < np.inf


def test_wine_matches_christensen_s_quadrature():
    data = zoo.dataset("wine_bitterness")
    fit = gz.fit(zoo.model("wine_bitterness"), data.x, data.y, hyper="ml2")
    np.testing.assert_allclose(estimates(fit), [1.135, 3.062, 1.833, -1.624, 1.513, 4.227, 6.086], atol=2e-3)
    assert fit.log_marginal_likelihood == pytest.approx(-81.53, abs=0.005)
    no_judges = {"judge.amplitude": 1e-6, "mean.slope": [2.503, 1.528], "cutpoints": [-1.344, 1.251, 3.467, 5.006]}
    assert fit.log_marginal_likelihood_at(no_judges) == pytest.approx(-86.49, abs=0.005)


def test_biochemists_match_the_zero_inflated_regression():
    data = zoo.dataset("biochemists")
    model = gz.GP(k.Constant(0.0), lk.ZeroInflated(lk.Poisson()), gz.means.Linear())
    fit = gz.fit(model, data.x, data.y, hyper="ml2", restarts=1)
    np.testing.assert_allclose(estimates(fit), [0.554, -0.232, 0.132, -0.170, 0.003, 0.022, 0.157], atol=1e-3)
    assert fit.log_marginal_likelihood == pytest.approx(-1620.78, abs=0.005)


@expects("The posterior has several modes")
def test_the_nile_s_new_level_starts_in_1899():
    data = zoo.dataset("nile")
    years = gz.fit(zoo.model("nile"), data.x, data.y).to_arviz()["posterior"]["level.location"].to_numpy()
    assert pd.Series(np.ceil(years).ravel()).mode()[0] == 1899


def test_births_mark_the_days_that_move():
    days = zoo.dataset("births").x.set_index("date")["special_day"]
    assert list(days["1980-11-27":"1980-11-29"]) == ["Thanksgiving Day", "The day after Thanksgiving", "none"]
    assert days["1988-12-25"] == "A holiday at a weekend"
