"""The standard baselines, MASE and the scaled interval score, against hand computation and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler
from studies import FIXED, write_study

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._study.baselines import standard_baselines
from gpzoo._study.data import Data
from gpzoo._study.folds import Fold

Z = stats.norm.ppf(0.975)
# Two years of quarters and then six to forecast. The changes over a year are 1, 2, 3 and 2.
QUARTERS = pd.date_range("2001-01-01", periods=14, freq="QS")
SALES = np.array([10, 20, 30, 20, 11, 22, 33, 22, 12, 23, 45, 25, 13, 25.0])
X = np.random.default_rng(0).normal(size=(260, 3)) * [1, 10, 0.1] + 5
F = (X - 5) @ [1, -0.1, 0]


def held_out(x, y, train, time=None, season=None):
    x = pd.DataFrame(x)
    fold = Fold(np.arange(train), np.arange(train, len(x)))
    return Data("d", x, pd.Series(y), [fold], {}, None if time is None else x[time], season=season)


def points(data, likelihood=None, **model):
    found = standard_baselines(data, gz.GP(k.Constant(), likelihood or lk.Gaussian(), **model))
    return {one["model"]: one["folds"][0].get("points", one["folds"][0]) for one in found}


def standardised(train):
    return np.split(StandardScaler().fit(X[:train]).transform(X), [train])


def test_naive_forecasts_repeat_a_value_with_the_spread_of_a_random_walk():
    found = points(held_out({"t": QUARTERS}, SALES, 8, "t"))
    assert list(found) == ["naive forecast", "seasonal naive forecast"]
    step = np.sqrt((3 * 100 + 81 + 3 * 121) / 7)
    expected = {
        "naive forecast": (np.full(6, 22), step * np.sqrt([1, 2, 3, 4, 5, 6])),
        "seasonal naive forecast": (np.array([11, 22, 33, 22, 11, 22]), np.sqrt(18 / 4 * np.array([1, 1, 1, 1, 2, 2]))),
    }
    for name, (mean, sd) in expected.items():
        z = (SALES[8:] - mean) / sd
        assert found[name]["mean"] == pytest.approx(mean)
        assert found[name]["upper"] == pytest.approx(mean + Z * sd)
        assert found[name]["log_density"] == pytest.approx(stats.norm.logpdf(z) - np.log(sd))
        crps = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
        assert found[name]["crps"] == pytest.approx(crps, rel=1e-3)


def dates(freq, periods, **more):
    return pd.Series(pd.date_range("2021-01-04", periods=periods, freq=freq, **more))


@pytest.mark.parametrize(
    ("times", "phase"),
    [
        (dates("ME", 60), lambda t: t.dt.month),
        (dates("MS", 60).drop([7, 30, 31]), lambda t: t.dt.month),
        (dates("B", 40).drop(11), lambda t: t.dt.day_of_week),
        (dates("7D", 130), lambda t: t.index % 52),
        (dates("h", 2050, tz="Europe/Paris")[1900:], lambda t: t.dt.hour),
        (dates("30min", 200), lambda t: 2 * t.dt.hour + t.dt.minute // 30),
        (pd.Series(np.round(1960 + (np.arange(300) + 0.5) / 12, 3)), lambda t: t.index % 12),
    ],
    ids=["month ends", "missing months", "weekdays", "weeks", "a change of the clocks", "half hours", "decimal years"],
)
def test_the_season_is_the_calendars(times, phase):
    y = np.asarray(phase(times), float) ** 2
    found = points(held_out({"t": times.reset_index(drop=True)}, y, len(y) // 2, "t"))["seasonal naive forecast"]
    assert found["mean"] == y[len(y) // 2 :].tolist()


def test_without_a_season_the_mean_stands_in_and_a_config_may_give_one():
    steps = {"t": np.arange(14)}
    assert list(points(held_out(steps, SALES, 8, "t"))) == ["naive forecast", "mean"]
    assert list(points(held_out({"t": QUARTERS}, SALES, 4, "t"))) == ["naive forecast", "mean"]
    assert list(points(held_out({"t": QUARTERS}, SALES, 8, "t", season=1))) == ["naive forecast", "mean"]
    assert points(held_out(steps, SALES, 8, "t", season=3))["seasonal naive forecast"]["mean"] == [22, 33, 22] * 2


def test_each_series_of_a_long_table_has_its_own_forecast_and_scale():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.repeat(QUARTERS, 2), "shop": [7, 3] * 14, "y": np.outer(SALES, [1, 100]).ravel()})
    table = table.assign(visitors=rng.permutation(28), offer=rng.integers(2, size=28))
    table.loc[27, "shop"] = 5  # It opens after the origin.
    data = held_out(table.drop(columns="y"), table["y"], 16, "t")
    found = points(data)["seasonal naive forecast"]
    assert data.timeline.keys == ["shop"]
    assert found["mean"][:2] == [11, 1100]
    assert found["width"][:2] == pytest.approx(2 * Z * np.sqrt(4.5) * np.array([1, 100]))
    assert found["mean"][-1] == pytest.approx(table["y"][:16].mean())
    assert data.layout()["scales"][0] == pytest.approx([2, 200] * 5 + [2, np.nan], nan_ok=True)


def test_repeated_measurements_count_as_their_mean_and_add_their_scatter():
    found = points(held_out({"t": [0, 0, 1, 1, 2]}, [1, 3, 4, 6, 0], 4, "t"))["naive forecast"]
    assert (found["mean"], found["upper"]) == ([5], pytest.approx([5 + Z * np.sqrt(3**2 + 2)]))


def test_a_naive_forecast_of_counts_is_a_distribution_over_counts():
    y = [1, 3, 1, 0, 1, 2, 200]
    found = points(held_out({"t": [0, 1, 2, 3, 3, 3, 3]}, y, 3, "t"), lk.Poisson())["naive forecast"]
    normal = stats.norm(1, 2)
    assert np.exp(found["log_density"][:3]) == pytest.approx(np.diff([0, *normal.cdf([0.5, 1.5, 2.5])]))
    assert found["log_density"][3] == pytest.approx(normal.logsf(199.5))
    assert (found["lower"][0], found["upper"][0]) == (0, 5)
    assert found["crps"][0] == pytest.approx((normal.sf(np.arange(50) + 0.5) ** 2).sum(), rel=1e-3)


def test_the_mean_and_the_linear_model_give_the_classical_prediction_intervals():
    y = F + 0.1 * np.random.default_rng(1).normal(size=260)
    found = points(held_out(X, y, 250))
    mean = stats.t(249, y[:250].mean(), y[:250].std(ddof=1) * np.sqrt(1 + 1 / 250))
    assert found["mean"]["log_density"] == pytest.approx(mean.logpdf(y[250:]))
    x, new = np.split(np.column_stack([np.ones(260), X]), [250])
    weights, squares, *_ = np.linalg.lstsq(x, y[:250])
    sd = np.sqrt(squares / 246 * (1 + np.diag(new @ np.linalg.solve(x.T @ x, new.T))))
    assert found["linear model"]["mean"] == pytest.approx(new @ weights, abs=1e-3)
    assert found["linear model"]["width"] == pytest.approx(2 * stats.t.ppf(0.975, 246) * sd, rel=1e-2)


def test_the_linear_model_is_scikit_learns_bayesian_ridge_where_it_must_shrink():
    y = F + 3 * np.random.default_rng(1).normal(size=260)
    x, new = standardised(80)
    expected = linear_model.BayesianRidge(tol=1e-9).fit(x, y[:80]).predict(new)
    assert np.abs(expected - linear_model.LinearRegression().fit(x, y[:80]).predict(new)).max() > 0.5
    assert points(held_out(X, y, 80))["linear model"]["mean"] == pytest.approx(expected, abs=0.1)


def test_the_linear_model_covers_new_rows_with_more_columns_than_rows():
    rng, covered = np.random.default_rng(0), []
    for _ in range(20):
        x = rng.normal(size=(70, 40))
        covered += points(held_out(x, x @ rng.normal(size=40) + rng.normal(size=70), 20))["linear model"]["covered"]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.04)


def test_text_dates_and_a_log_transform_enter_the_linear_model():
    x = pd.DataFrame({"kind": list("abc") * 20, "day": dates("D", 60), "same": 1.0})
    y = np.exp(np.tile([0, 2, -1], 20) + np.arange(60) / 30)
    assert points(held_out(x, y, 50), transform="log")["linear model"]["mean"] == pytest.approx(y[50:], rel=1e-3)
    assert list(points(held_out({"sequence": ["AC", "CA", "AA", "CC"]}, [1, 2, 3, 4], 3))) == ["mean"]


@pytest.mark.parametrize(("edges", "likelihood"), [([0], lk.Bernoulli()), ([-1, 0, 1], lk.Softmax())])
def test_the_logistic_model_is_scikit_learns(edges, likelihood):
    codes = np.digitize(F + np.random.default_rng(1).normal(size=260), edges)
    y, (x, new) = np.array(list("abcd"))[codes], standardised(60)
    found = points(held_out(X, y, 60), likelihood)
    expected = linear_model.LogisticRegression(tol=1e-10).fit(x, y[:60]).predict_log_proba(new)
    assert found["logistic model"]["log_density"] == pytest.approx(expected[np.arange(200), codes[60:]], abs=1e-4)
    assert found["base rate"]["log_density"] == pytest.approx(np.log(np.bincount(codes[:60]) / 60)[codes[60:]])


def test_counts_get_scikit_learns_poisson_regression_for_each_unit_of_exposure():
    rng = np.random.default_rng(1)
    hours = rng.uniform(1, 5, 260)
    y, (x, new) = rng.poisson(hours * np.exp(F / 2)), standardised(60)
    found = points(held_out(pd.DataFrame(X).assign(hours=hours), y, 60), lk.Poisson(exposure="hours"))
    reference = linear_model.PoissonRegressor(alpha=1 / hours[:60].sum(), tol=1e-10)
    rate = reference.fit(x, (y / hours)[:60], sample_weight=hours[:60]).predict(new)
    assert found["log-linear model"]["mean"] == pytest.approx(hours[60:] * rate, rel=1e-4)
    assert found["mean"]["mean"] == pytest.approx(hours[60:] * y[:60].sum() / hours[:60].sum())


def test_the_mean_of_counts_has_their_variance():
    y = np.array([0, 0, 1, 7, 2, 14, 3])
    mean, variance = y[:6].mean(), y[:6].var(ddof=1)
    expected = stats.nbinom(mean**2 / (variance - mean), mean / variance).logpmf(3)
    assert points(held_out(X[:7], y, 6), lk.Poisson())["mean"]["log_density"] == pytest.approx([expected])


def test_successes_are_binomial_in_their_trials():
    found = points(held_out({"x": [1, 2, 3], "n": [4, 6, 20]}, [1, 2, 5], 2), lk.Binomial(trials="n"))
    assert found["mean"]["log_density"] == pytest.approx([stats.binom.logpmf(5, 20, 0.3)])


@pytest.mark.parametrize("likelihood", [lk.Gaussian(), lk.Poisson()])
@pytest.mark.parametrize("time", [None, "t"])
def test_training_rows_that_are_all_alike_predict_that_value(likelihood, time):
    for found in points(held_out({"t": QUARTERS}, [0] * 13 + [1], 8, time), likelihood).values():
        assert found["mean"] == pytest.approx([0] * 6, abs=1e-6)
        assert np.isfinite(found["log_density"]).all()


def test_a_class_that_training_lacks_has_no_probability():
    found = points(held_out(X[:4], list("abac"), 3), lk.Softmax())["base rate"]
    assert (found["log_density"], found["error"], found["information"]) == ([-np.inf], [1], [0])
    assert found["brier"] == pytest.approx([((2 / 3) ** 2 + (1 / 3) ** 2 + 1) / 2])


def test_training_rows_of_one_class_are_recorded_and_not_raised():
    found = points(held_out(X[:4], list("aaab"), 3), lk.Bernoulli())
    assert found["base rate"] == {"error": "the training rows have only one class."}


def test_a_naive_forecast_of_counts_gives_no_probability_to_other_values():
    found = points(held_out({"t": QUARTERS}, [*SALES[:11], 2.5, -1, 0], 11, "t"), lk.Poisson())["naive forecast"]
    assert np.isfinite(found["log_density"]).tolist() == [False, False, True]


@pytest.mark.parametrize("time", [None, "t"])
def test_no_held_out_value_reaches_a_baseline(time):
    before, after = (points(held_out({"t": QUARTERS}, y, 8, time)) for y in (SALES, np.r_[SALES[:8], -SALES[8:]]))
    assert [(one["mean"], one["upper"]) for one in before.values()] == [(o["mean"], o["upper"]) for o in after.values()]


@pytest.mark.slow
def test_a_study_reports_baselines_and_scaled_scores_beside_tables_that_hold_the_same_rows(tmp_path):
    forward = ('"kfold"\nfolds = 3', '"forward"\nfolds = 1\nhorizon = 6')
    files = {"table": pd.DataFrame({"t": QUARTERS, "y": SALES}), "model": FIXED}
    study = gz.run(write_study(tmp_path, forward, **files), out=tmp_path / "out")
    found = study.baselines.set_index(["model", "metric"])["value"]["seasonal naive forecast"]
    assert found["mase"] == pytest.approx((1 + 1 + 12 + 3 + 2 + 3) / 6 / 2)
    half = Z * np.sqrt(4.5)
    score = 2 * half * (4 + 2 * np.sqrt(2)) + 40 * (12 - half)
    assert found["scaled_interval_score"] == pytest.approx(score / 6 / 2)
    forecast = gz.fit(gz.zoo.model(tmp_path / "smooth.py"), QUARTERS[:8], SALES[:8]).predict(QUARTERS[8:])
    assert study.metrics.set_index("metric")["value"]["mase"] == pytest.approx(
        abs(forecast.mean - SALES[8:]).mean() / 2
    )
    assert "The GP does not clearly beat the seasonal naive forecast." in study.finding
    assert f"against {22 / 6 / 2:.2f}." in study.finding
    assert "a season of 4 steps" in (study.out / "report.html").read_text(encoding="utf-8")
    listed = pd.read_csv(study.out / "tables" / "baselines.csv")["Method"].tolist()
    assert listed == ["The naive forecast", "The seasonal naive forecast"]

    def tables():
        return [
            (study.out / name).read_text() for name in ("metrics.csv", "tables/scores.csv", "tables/comparisons.csv")
        ]

    before, off = tables(), ("fit_all", "standard_baselines = false\nfit_all")
    without = gz.run(write_study(tmp_path, forward, off, **files), out=tmp_path / "out")
    assert (without.computed, len(without.baselines), tables()) == (0, 0, before)
    assert "naive" not in without.finding
