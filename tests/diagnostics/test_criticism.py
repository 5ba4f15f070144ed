"""`Fit.check_model`. Its rates of false alarms and of catches are measured in experiments/model_checks.py."""

import numpy as np
import pandas as pd
import pytest
from oracles import squared_exponential
from scipy import signal, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._diagnostics.residuals import Residuals

ROWS = 300
T = np.arange(float(ROWS))
SMOOTH = np.sin(T / 30)
MODEL = gz.GP(k.Matern(1.0, 50.0, columns="t"), lk.Gaussian(0.5), mean=0.0)
COUNTS = gz.GP(k.Matern(1.0, 50.0, columns="t"), lk.Poisson(), mean=1.0)


def checked(model, y, rng, **options):
    x = pd.DataFrame({"t": T, "other": rng.normal(size=ROWS), "site": rng.choice(list("abc"), ROWS)})
    return gz.fit(model, x, y(x, rng), **options).check_model().set_index("check")


MISFITS = {
    "too little noise": ("calibration", "times the size", MODEL, lambda x, rng: rng.normal(SMOOTH, 0.75)),
    "skew": ("calibration", "lopsided", MODEL, lambda x, rng: SMOOTH + 0.5 * rng.exponential(size=ROWS) - 0.5),
    "outliers": ("heavy tails", "rows 7,.*StudentT", MODEL, lambda x, rng: rng.normal(SMOOTH, 0.5) + 5 * (T == 7)),
    "growing noise": (
        "changing noise",
        '"t".*Heteroscedastic',
        MODEL,
        lambda x, rng: rng.normal(SMOOTH, 0.2 + T / 500),
    ),
    "a noisy site": (
        "changing noise",
        'by="site"',
        MODEL,
        lambda x, rng: rng.normal(SMOOTH, 0.3 + 0.5 * (x.site == "a")),
    ),
    "correlated noise": (
        "structure in time",
        "nu=0.5",
        MODEL,
        lambda x, rng: SMOOTH + signal.lfilter([0.4], [1, -0.5], rng.normal(size=ROWS)),
    ),
    "a season": ("structure in time", r"period=(4\.9|5)", MODEL, lambda x, rng: rng.normal(SMOOTH + (T % 5 > 2), 0.3)),
    "a column": ("structure in a column", '"other"', MODEL, lambda x, rng: rng.normal(SMOOTH + 0.3 * x.other, 0.4)),
    "a label": (
        "structure in a column",
        "Categorical",
        MODEL,
        lambda x, rng: rng.normal(SMOOTH + (x.site == "a"), 0.4),
    ),
    "zeros": (
        "too many zeros",
        "ZeroInflated",
        COUNTS,
        lambda x, rng: rng.poisson(np.exp(1.5 + SMOOTH)) * (x.other < 0.7),
    ),
    "a floor": ("too many zeros", "Censored", MODEL, lambda x, rng: rng.normal(SMOOTH, 0.5).clip(0)),
}


@pytest.mark.parametrize("misfit", MISFITS)
def test_a_planted_misfit_fails_its_check_and_gets_its_remedy(misfit):
    check, remedy, model, y = MISFITS[misfit]
    found = checked(model, y, np.random.default_rng(0))
    assert not found["passed"][check]
    assert found["message"].str.contains(remedy.replace("(", "(?:"))[check]


@pytest.mark.slow
def test_a_true_model_seldom_fails():
    root, rng = np.linalg.cholesky(k.Matern(1.0, 50.0)(T) + 0.25 * np.eye(ROWS)), np.random.default_rng(0)
    alarms = sum(
        not checked(MODEL, lambda x, rng: root @ rng.normal(size=ROWS), rng)["passed"].all() for _ in range(60)
    )
    assert alarms <= stats.binom.ppf(0.99, 60, 0.1)


@pytest.mark.parametrize("solver", ["dense", "grid", "vecchia:39", "inducing:40"])
def test_the_statistics_are_those_of_the_inverse_covariance(solver):
    rng = np.random.default_rng(0)
    x, y, basis = rng.permutation(40) / 4, rng.normal(0, 0.2, 40), rng.normal(size=(40, 3))
    precision = np.linalg.inv(squared_exponential(x, x, 1.0, 0.7) + 0.09 * np.eye(40))
    fit = gz.fit(gz.GP(k.SquaredExponential(1.0, 0.7), lk.Gaussian(0.3), mean=0.0), x, y, solver=solver)
    residuals, score = Residuals(fit._posterior, 0), basis.T @ precision @ y
    np.testing.assert_allclose(residuals.z, precision @ y / np.sqrt(np.diag(precision)), atol=1e-4)
    expected = score @ np.linalg.solve(basis.T @ precision @ basis, score)
    assert residuals.score_tests([basis]) == [(pytest.approx(expected, rel=1e-4), 3)]


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", [lk.Bernoulli(), lk.Softmax()])
def test_classes_are_checked_for_overconfidence(likelihood):
    x, y = np.linspace(-1, 1, 60), np.random.default_rng(0).integers(2, size=60)
    # The rows come in pairs that agree, but for every other pair.
    x, y = np.repeat(x, 2), np.repeat(y, 2) ^ (np.arange(120) % 4 == 0)
    found = gz.fit(gz.GP(k.SquaredExponential(20.0, 0.001), likelihood, mean=0.0), x, y).check_model()
    assert "too confident" in found.set_index("check")["message"]["calibration"]


def test_too_few_rows_get_no_checks():
    found = gz.fit(MODEL, pd.DataFrame({"t": T[:5]}), SMOOTH[:5]).check_model()
    assert found.empty
    assert list(found) == ["check", "passed", "message", "p_value"]
