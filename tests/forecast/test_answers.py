"""Quantiles, paths, totals, sums, backtests, and the prior that a panel teaches."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._cli import main

pytestmark = pytest.mark.filterwarnings("ignore::gpzoo.InputNote")

LEVEL = gz.GP(k.Constant(1.0), lk.Gaussian(noise=1.0), mean=0.0)
"""After n values, later ones have the mean sum / (n + 1), and the covariance I + 1 / (n + 1)."""


def panel(values, **labels):
    """A long table of monthly series, from an array with a row for each."""
    dates = pd.date_range("2018", periods=values.shape[1], freq="MS")
    table = pd.DataFrame({"id": np.arange(len(values)), **labels}).merge(pd.DataFrame({"date": dates}), how="cross")
    return table.assign(y=values.ravel())


THREE = panel(np.array([[3.0, 4.0, 5.0]]))


def test_quantiles_totals_and_paths_have_their_closed_forms():
    found = gz.forecast(THREE, "y", series="id", horizon=1, model=LEVEL, quantiles=[0.1, 0.9])
    assert list(found)[-3:] == ["trusted", "q0.1", "q0.9"]
    np.testing.assert_allclose(found[["q0.1", "q0.9"]].iloc[0], stats.norm.ppf([0.1, 0.9], 3, np.sqrt(1.25)))
    found = gz.forecast(THREE, "y", series="id", horizon=6, model=LEVEL, total=3)
    assert found["date"].astype(str).tolist() == ["2018-04-01", "2018-07-01"]
    np.testing.assert_allclose(found[["mean", "sd"]], [[9, np.sqrt(3 + 9 / 4)]] * 2, atol=0.15)
    paths = gz.forecast_paths(THREE, "y", series="id", horizon=2, model=LEVEL, paths=20_000)
    assert list(paths) == ["id", "date", "path", "y"]
    np.testing.assert_allclose(paths.pivot(index="path", columns="date", values="y").cov(), np.eye(2) + 0.25, atol=0.04)


def test_bounds_hold_for_a_given_model():
    found = gz.forecast(THREE, "y", series="id", horizon=1, model=LEVEL, bounds=(3, 5)).iloc[0]
    expected = stats.norm(3, np.sqrt(1.25)).expect(lambda y: np.clip(y, 3, 5))
    assert (found["lower"], found["upper"], found["mean"]) == pytest.approx((3, 5, expected), abs=0.04)


def test_paths_give_the_forecast_its_totals_and_its_sums():
    table, options = panel(np.random.default_rng(0).poisson(4, (2, 30)).astype(float)), {"series": "id", "horizon": 4}
    paths = gz.forecast_paths(table, "y", paths=4001, **options).groupby("path")["y"].sum()
    found = gz.forecast(table, "y", total=4, sum_over="id", components=True, **options)
    assert list(found)[:2] == ["date", "mean"]
    assert len(paths) == 4001
    assert (paths % 1 == 0).all()
    np.testing.assert_allclose(found[["mean", "sd"]].iloc[0], [paths.mean(), paths.std()], rtol=0.07)
    assert found.filter(like="component_").sum(axis=1)[0] == pytest.approx(found["median"][0], rel=0.1)
    assert (
        gz.plot_forecast(found, table, "y").axes[0].lines[0].get_ydata()[-1]
        == table.groupby("date")["y"].sum()[-4:].sum()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loadings", "model"), [([1] * 5, None), ([0] * 5, None), ([1, -1, 1, -1, 0], None), ([1] * 5, LEVEL)]
)
def test_intervals_of_sums_cover_whether_errors_move_together_or_against_each_other(loadings, model):
    rng, regions = np.random.default_rng(0), 16
    own = rng.normal(size=(regions, 5, 46)) * np.where(loadings, 0.5, 1)[:, None]
    values = own + np.sqrt(0.75) * np.array(loadings)[:, None] * rng.normal(size=(regions, 1, 46))
    table = panel(values.reshape(-1, 46)[:, :40], region=np.arange(regions).repeat(5))
    found = gz.forecast(table, "y", series=["region", "id"], horizon=6, sum_over="id", model=model)
    truth, sd = values.sum(1)[:, 40:].ravel(), np.sqrt(np.where(loadings, 0.25, 1).sum() + 0.75 * sum(loadings) ** 2)
    assert found["region"].tolist() == np.arange(regions).repeat(6).tolist()
    assert ((found["lower"] < truth) & (truth < found["upper"])).mean() > 0.88
    first = found[::6]
    assert (first["upper"] - first["lower"]).mean() / (2 * 1.96 * sd) == pytest.approx(1.1, abs=0.3)


@pytest.mark.filterwarnings("ignore::gpzoo.FitWarning")
def test_series_that_have_never_sold_do_not_all_sell_at_once():
    found = gz.forecast(panel(np.zeros((100, 12))), "y", series="id", horizon=1, sum_over="id").iloc[0]
    expected = stats.binom(100, 1 / 14)
    assert (found["mean"], found["sd"]) == pytest.approx((expected.mean(), expected.std()), rel=0.06)


def test_a_sum_goes_on_from_its_latest_series():
    table = panel(np.array([[3.0, 4, 5], [6, 6, np.nan]]))
    with pytest.warns(gz.InputNote, match="1 series end before the others"):
        found = gz.forecast(table, "y", series="id", horizon=1, model=LEVEL, sum_over="id")
    assert (str(found["date"][0].date()), found["mean"][0]) == ("2018-04-01", pytest.approx(3 + 4, abs=0.1))


@pytest.fixture(scope="module")
def shops():
    """Shops that share a season. The first has too short a history to show it."""
    rng = np.random.default_rng(0)
    truth = rng.uniform(50, 150, (25, 1)) * (1 + 0.1 * np.tile(rng.normal(size=12), 4))
    table = panel((truth * rng.normal(1, 0.04, truth.shape))[:, :36])
    return table[28:], truth[0, 36:]


def test_a_new_shop_learns_its_season_from_the_panel(shops):
    table, truth = shops
    pooled, alone = (gz.forecast(table, "y", series="id", horizon=12, pool=pool) for pool in (True, False))
    errors = [np.diff(found["median"][:12] - truth).std() for found in (pooled, alone)]
    assert errors[0] < 0.5 * errors[1]
    pd.testing.assert_frame_equal(alone[:12], gz.forecast(table[:8], "y", series="id", horizon=12))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"sum_over": "id"}])
def test_pooled_forecast_depends_neither_on_the_order_of_the_rows_nor_on_the_workers(shops, options):
    table, _ = shops
    first = gz.forecast(table, "y", series="id", horizon=2, **options)
    second = gz.forecast(table.sample(frac=1, random_state=0), "y", series="id", horizon=2, jobs=2, **options)
    pd.testing.assert_frame_equal(first, second.sort_values(list(first)[:2], ignore_index=True), check_exact=True)


@pytest.mark.slow
def test_dask_gives_the_same_pooled_forecast(shops):
    distributed, options = pytest.importorskip("distributed"), {"series": "id", "horizon": 2}
    with distributed.LocalCluster(n_workers=2, processes=False, protocol="tcp://", dashboard_address=None) as cluster:
        found = gz.forecast(shops[0], "y", scheduler=cluster.scheduler_address, **options)
    pd.testing.assert_frame_equal(found, gz.forecast(shops[0], "y", **options), check_exact=True)


def test_backtest_has_its_closed_form():
    y = np.array([1.0, 5, 2, 6, 3, 7, 4, 8, 5, 9, 6, 40])
    found = gz.backtest(pd.DataFrame({"t": range(12), "y": y}), "y", horizon=3, origins=2, model=LEVEL)
    assert list(found) == ["origin", "mase", "naive_mase", "coverage"]
    assert found["origin"].tolist() == [5, 8]
    for row, seen in zip(found.itertuples(), (6, 9), strict=True):
        errors, scale = y[seen : seen + 3] - y[:seen].sum() / (seen + 1), np.abs(np.diff(y[:seen])).mean()
        naive, inside = y[seen : seen + 3] - y[seen - 1], np.abs(errors) < 1.96 * np.sqrt(1 + 1 / (seen + 1))
        assert row[2:] == pytest.approx((np.abs(errors).mean() / scale, np.abs(naive).mean() / scale, inside.mean()))


def test_backtest_scores_the_very_forecast_and_sees_nothing_after_an_origin(shops):
    table = shops[0].query("id > 0")
    past = table[table["date"] < "2020-07"]
    found = gz.backtest(table, "y", series="id", horizon=6, origins=1)
    values = table["y"].to_numpy().reshape(24, 36)
    medians = gz.forecast(past, "y", series="id", horizon=6)["median"].to_numpy().reshape(24, 6)
    scale = np.abs(values[:, 12:30] - values[:, :18]).mean(1)
    np.testing.assert_allclose(found["mase"], np.abs(medians - values[:, 30:]).mean(1) / scale)
    np.testing.assert_allclose(found["naive_mase"], np.abs(values[:, 18:24] - values[:, 30:]).mean(1) / scale)


def test_a_series_that_ends_early_is_backtested_without_what_the_others_did_later(shops):
    table = shops[0].query("id > 0 and (id > 3 or date < '2020-07')")
    changed = table.assign(y=table["y"].where((table["id"] == 1) | (table["date"] < "2020-04"), 2 * table["y"]))
    first, second = (gz.backtest(rows, "y", series="id", horizon=3, origins=1) for rows in (table, changed))
    assert str(first["origin"][0].date()) == "2020-03-01"
    pd.testing.assert_frame_equal(first[:1], second[:1], check_exact=True)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (gz.forecast, {"quantiles": [10, 90]}, "between 0 and 1"),
        (gz.forecast, {"bounds": (5, 1)}, "a lower and a higher"),
        (gz.forecast, {"bounds": 100}, "a lower and a higher"),
        (gz.forecast, {"bounds": (0, 4)}, '"y" is 5 at 2018-03-01 in series "0", which is outside'),
        (gz.forecast, {"total": 3}, "no whole number of totals"),
        (gz.forecast, {"sum_over": "date"}, 'to sum over, "date"'),
        (gz.forecast, {"sum_over": "id", "series": None}, "needs series to add"),
        (gz.forecast_paths, {"paths": 10**6}, "limit is 100,000"),
        (gz.forecast_paths, {"peroid": 12}, 'Did you mean "period"'),
        (gz.backtest, {}, "no series has 7"),
        (gz.shocks, {"model": LEVEL}, "Leave out `model="),
    ],
)
def test_bad_options_get_a_message_that_names_the_cause(function, options, message):
    with pytest.raises(gz.InputError, match=message):
        function(THREE, "y", **{"series": "id", "horizon": 2} | options)


def test_command_gives_each_answer(tmp_path, capsys):
    values = np.random.default_rng(0).normal(50, 2, (2, 40))
    values[1, 20] = 90
    panel(values).to_csv(tmp_path / "sales.csv", index=False)

    def run(options, status=0):
        assert main(["forecast", str(tmp_path / "sales.csv"), "--y", "y", "--series", "id", *options.split()]) == status
        out, err = capsys.readouterr()
        return pd.read_csv(io.StringIO(out)) if out else None, err

    found, err = run("--ahead 6 --total 3 --sum-over id --quantiles 0.1,0.9 --bounds 0,none --no-pool --backtest 2")
    np.testing.assert_allclose(found[["q0.1", "median", "q0.9"]], 300, atol=25)
    assert "Backtest of 2 forecasts" in err
    assert run("--ahead 2 --paths 5")[0].shape == (20, 4)
    assert [1, "2019-09-01", "outlier"] in run("--shocks")[0].to_numpy()[:, :3].tolist()
    assert "does not go with --plot" in run("--shocks --plot a.png", 2)[1]
    assert "--ahead N" in run("", 2)[1]
