"""The default model on series as they really come: with shocks, launches, zeros, bounds and days that stand out."""

import warnings

import numpy as np
import pandas as pd
import pytest

import gpzoo as gz

pytestmark = pytest.mark.filterwarnings("ignore::gpzoo.InputNote")
ROWS = np.arange(48)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def monthly(y, name="y"):
    return pd.DataFrame({"date": pd.date_range("2019", periods=len(y), freq="MS"), name: y})


def ahead(y, note=None, **options):
    if note is None:
        return gz.forecast(monthly(y), "y", **{"horizon": 12} | options)
    with pytest.warns(gz.InputNote, match=note):
        return ahead(y, **options)


def test_a_series_heading_through_zero_may_stop_there_or_go_on(rng):
    last = ahead(400 - 10.5 * ROWS[:36] + rng.normal(0, 10, 36), "`negative=True`.*`bounds=").iloc[-1]
    assert last["lower"] < -94 < 0 <= last["upper"]


def test_a_series_that_levels_off_above_zero_stays_above_it(rng):
    found = ahead(50 + 350 * np.exp(-ROWS / 8) + rng.normal(0, 10, 48))
    assert found["lower"].min() >= 0
    assert found["median"].between(25, 75).all()


@pytest.mark.parametrize("digits", [0, 3])
def test_the_zeros_before_a_launch_are_left_out_aloud(rng, digits):
    found = ahead(np.r_[np.zeros(42), rng.normal(500, 25, 18).round(digits)], "starts with 42 zeros")
    np.testing.assert_allclose(found["mean"], 500, atol=40)
    assert found["lower"].between(350, 480).all()
    assert found["upper"].between(520, 700).all()


@pytest.mark.parametrize(("size", "chance"), [(9, 0.3), (100, 0.2)])
def test_intermittent_demand_keeps_its_mean_and_its_spread(rng, size, chance):
    y = rng.poisson(size, 48) * (rng.random(48) < chance)
    found = ahead(y)
    assert found["trusted"].all()
    assert (found[["lower", "median", "upper"]] % 1 == 0).all().all()
    np.testing.assert_allclose(found[["mean", "sd"]].mean(), [y.mean(), y.std()], rtol=0.5)


def test_one_sale_in_four_years_is_forecast_as_rare():
    found = ahead(40.0 * (ROWS == 30))
    assert 0.2 < found["mean"].mean() < 3
    assert found["sd"].max() < 40


def test_an_input_that_has_hardly_varied_has_an_unknown_effect(rng):
    table = monthly(rng.normal(200, 10, 60)).assign(price=np.r_[9.99 + 0.01 * (ROWS == 20), [12.0] * 12])
    with pytest.warns(gz.InputNote, match='"price".*effect there is unknown'):
        found = gz.forecast(table[:48], "y", horizon=12, future=table[["date", "price"]])
    np.testing.assert_allclose(found["median"], 200, atol=20)
    assert found[["lower", "upper"]].stack().between(50, 350).all()


@pytest.mark.filterwarnings("ignore::gpzoo.FitWarning")
def test_a_constant_series_may_change():
    assert ahead(np.full(8, 3.0)).loc[0, ["median", "lower", "upper"]].tolist() == [3, 2, 4]
    price = ahead(np.full(60, 9.99)).iloc[0]
    assert price["lower"] < price["median"] == 9.99 < price["upper"]
    paths = gz.forecast_paths(monthly(np.zeros(12)), "y", horizon=1, paths=20_000)["y"]
    assert (paths.min(), (paths > 0).mean()) == pytest.approx((0, 1 / 14), abs=0.006)


@pytest.mark.parametrize("freak", [1000, 1e7, 0])
def test_one_outlier_is_named_and_does_not_widen_the_interval(rng, freak):
    y = np.where(ROWS == 25, freak, rng.normal(100, 3, 48))
    first = ahead(y, "an outlier of .* at 2021-02-01").iloc[0]
    without, names = ahead(np.where(ROWS == 25, np.nan, y)).iloc[0], ["mean", "lower", "upper"]
    np.testing.assert_allclose(first[names].astype(float), without[names].astype(float), atol=2)
    found = gz.shocks(monthly(y), "y")
    assert list(found) == ["date", "kind", "probability", "size"]
    assert found.iloc[0].tolist() == [
        pd.Timestamp("2021-02-01"),
        "outlier",
        pytest.approx(1),
        pytest.approx(freak - 100, abs=5),
    ]


def test_outliers_that_all_go_one_way_are_expected_to_again(rng):
    found = ahead(rng.normal(100, 3, 96) + 200 * (rng.random(96) < 0.1), horizon=1, period=[]).iloc[0]
    assert (found["lower"] > 85, found["mean"] > 106, found["upper"] > 200) == (True, True, True)


@pytest.mark.parametrize(("years", "peak"), [(2, 100), (3, 30), (3, 1000), (6, 100)])
def test_a_peak_that_comes_every_december_is_no_outlier(rng, years, peak):
    y = rng.normal(100, 3, 12 * years) + peak * (np.arange(12 * years) % 12 == 11)
    y[4] = 500
    np.testing.assert_allclose(ahead(y)["median"], [100] * 11 + [100 + peak], rtol=0.1)
    assert gz.shocks(monthly(y), "y")["date"].astype(str).tolist() == ["2019-05-01"]


def test_steady_growth_goes_on_for_as_much_again_and_then_says_that_it_slows(rng):
    truth = 1.1 ** np.arange(60)
    y = (truth * rng.normal(1, 0.01, 60))[:48]
    np.testing.assert_allclose(ahead(y)["median"], truth[48:], rtol=0.1)
    assert ahead(y, "in a straight line", horizon=480)["mean"].max() < 1000 * y.max()


def test_a_shift_is_followed_and_another_is_allowed_for(rng):
    y = rng.normal(100, 3, 48) + 200 * (ROWS >= 30)
    found = ahead(y, r"a shift of \+[\d.]+ from 2021-07-01", prob=0.99, quantiles=[0.025, 0.975])
    np.testing.assert_allclose(found["median"], 300, atol=6)
    np.testing.assert_allclose(found.loc[0, ["q0.025", "q0.975"]].astype(float), [294, 306], atol=6)
    assert found["upper"].iloc[-1] > 350
    axes = gz.plot_forecast(found, monthly(y), "y").axes[0]
    assert [line.get_xdata()[0] for line in axes.lines if line.get_label() == "shift"] == [np.datetime64("2021-07-01")]


def test_a_spike_is_not_taken_for_two_shifts_beside_a_real_one(rng):
    values = rng.normal(100, 3, (12, 400)) + 50 * (np.arange(400) >= 370) + 900 * (np.arange(400) == 200)
    table = pd.concat([pd.DataFrame({"id": number, "t": range(400), "y": y}) for number, y in enumerate(values)])
    found = gz.shocks(table, "y", series="id", period=[]).query("size > 25")
    assert found[["t", "kind"]].to_numpy().tolist() == [[200, "outlier"], [370, "shift"]] * 12


def test_clean_series_have_few_shocks_and_the_nile_has_its_known_one(rng):
    clean = pd.concat([monthly(rng.normal(100, 3, 48)).assign(id=number) for number in range(20)])
    assert len(gz.shocks(clean, "y", series="id")) <= 4
    nile = gz.zoo.dataset("nile")
    assert gz.shocks(nile.x.assign(flow=nile.y), "flow").query("kind == 'shift'")["year"].tolist() == [1899]


@pytest.mark.slow
def test_a_saved_model_has_terms_for_the_shocks_and_the_days_of_the_month(rng, tmp_path):
    days = pd.date_range("2022-01-01", periods=130)
    rows = np.arange(130)
    table = pd.DataFrame(
        {"date": days, "y": rng.normal(0, 1, 130) + 30 * days.is_month_end + 50 * (rows >= 70) + 90 * (rows == 100)}
    )
    first = gz.forecast(table, "y", horizon=25, save_model=tmp_path / "model.py")
    again = gz.forecast(table, "y", horizon=25, model=tmp_path / "model.py", hyper="map")
    for found in (first, again):
        np.testing.assert_allclose(found["median"], 50 + 30 * found["date"].dt.is_month_end, atol=2.5)
        assert found["sd"][0] < 10
    assert again["sd"][0] < 2


@pytest.mark.slow
def test_the_zoos_model_of_public_parts_follows_a_shift_and_ignores_an_outlier(rng):
    found = ahead(rng.normal(100, 3, 48) + 60 * (ROWS >= 30) + 200 * (ROWS == 45), model="shocks", hyper="map")
    np.testing.assert_allclose(found["median"], 160, atol=8)


def test_a_percentage_stays_within_its_bounds_if_its_name_its_cells_or_the_user_say_so(rng, tmp_path):
    y = np.clip(100 / (1 + np.exp(-(ROWS - 28) / 6)) + rng.normal(0, 0.7, 48), 0.1, 100)
    monthly([f"{value}%" for value in y]).to_csv(tmp_path / "share.csv", index=False)
    for found in (
        gz.forecast(monthly(y, "percent"), "percent", horizon=24),
        gz.forecast(gz.read_table(tmp_path / "share.csv"), "y", horizon=24),
        ahead(y, horizon=24, bounds=(0, 100)),
    ):
        assert found["upper"].max() == 100
        assert 95 < found["mean"].iloc[-1] < 100
    assert gz.forecast(monthly(y + 10, "percent"), "percent", horizon=24)["upper"].max() > 110
    assert gz.forecast(monthly(y, "percent"), "percent", horizon=24, bounds=(None, None))["upper"].max() > 100


def test_the_last_day_of_the_month_keeps_its_place_in_a_leap_year(rng):
    days = pd.date_range("2022-01-01", "2023-12-20")
    table = pd.DataFrame({"date": days, "y": 100 + 80 * days.is_month_end + rng.normal(0, 3, len(days))})
    found = gz.forecast(table, "y", horizon=105, hyper="map")
    np.testing.assert_allclose(found["mean"], 100 + 80 * found["date"].dt.is_month_end, atol=3)


def test_a_season_that_the_model_lacks_is_noted(rng):
    table = pd.DataFrame({"t": range(120), "y": np.tile(rng.normal(0, 5, 10), 12) + rng.normal(size=120)})
    with pytest.warns(gz.InputNote, match="correlated at a lag of 10 rows"):
        gz.forecast(table, "y", horizon=1, period=[])


def rough(rng):
    """A series with a random mix of all the shapes above."""
    count = rng.integers(5, 70)
    t, place = np.arange(count), rng.integers(count)
    y = (
        1
        + rng.normal() * t / count
        + rng.random() * np.sin(t * np.pi / 6)
        + rng.normal(0, 10 ** rng.uniform(-3, 0), count)
    )
    changes = [
        lambda y: np.exp(2 * y),
        lambda y: y + rng.normal(0, 20) * (t == place),
        lambda y: y + rng.normal(0, 20) * (t >= place),
        lambda y: y * (t >= place),
        lambda y: y * (rng.random(count) < rng.random()),
        lambda y: np.clip(y, 0, None),
        lambda y: y * 10 ** rng.uniform(-6, 9),
        np.round,
    ]
    for change in changes:
        y = change(y) if rng.random() < 0.35 else y
    return y


@pytest.mark.parametrize("hyper", ["bayes", "ml2"])
def test_every_forecast_is_finite_ordered_and_of_the_datas_own_size(rng, hyper):
    table = pd.concat([monthly(rough(rng)).assign(id=number) for number in range(80)])
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = gz.forecast(table, "y", series="id", horizon=6, quantiles=[0.1, 0.9], hyper=hyper)
    assert not [warning for warning in caught if "failed" in str(warning.message) or warning.category is RuntimeWarning]
    size = found["id"].map(table.groupby("id")["y"].agg(lambda y: y.abs().max() or 1.0))
    found = found[found["sd"].notna()]  # A launch in the last row leaves a lone value.
    assert found["id"].nunique() > 75
    assert (np.diff(found[["lower", "q0.1", "median", "q0.9", "upper"]]) >= 0).all()
    assert (found[["mean", "sd", "lower", "upper"]].abs().max(axis=1, skipna=False) < 50 * size[found.index]).all()
