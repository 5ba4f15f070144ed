"""`gz.forecast`. Most tests use a fixed model, whose forecast has a closed form and needs no sampling."""

import io
import warnings

import holidays
import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from scipy import stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._cli import main
from gpzoo._defaults import suggest_for_series
from gpzoo._forecast.censored import AtLeastZero
from gpzoo._forecast.history import earlier_rows
from gpzoo._forecast.holidays import holiday_columns, read_holidays

pytestmark = pytest.mark.filterwarnings("ignore::gpzoo.InputNote")

LEVEL = gz.GP(k.Constant(1.0), lk.Gaussian(noise=1.0), mean=0.0)
"""After n values, the next is normal with the mean sum / (n + 1) and the variance 1 + 1 / (n + 1)."""
MONTHS = 56


def shops():
    return pd.DataFrame(
        {
            "shop": ["b", "a", "b", "a", "b", "a", "a"],
            "date": pd.to_datetime(["2021-03", "2020-01", "2021-01", "2020-02", "2021-02", "2020-03", "2020-04"]),
            "sold": [3.0, 1.0, 4.0, np.nan, 5.0, 2.0, 3.0],
        }
    )


def monthly(y):
    return pd.DataFrame({"date": pd.date_range("2010", periods=len(y), freq="MS"), "y": y})


def test_each_series_goes_on_from_its_own_end_with_the_closed_form_forecast():
    found = gz.forecast(shops(), "sold", series="shop", horizon=2, model=LEVEL, prob=0.8)
    assert list(found) == ["shop", "date", "mean", "median", "sd", "lower", "upper", "trusted"]
    assert found["shop"].tolist() == ["b", "b", "a", "a"]
    assert found["date"].astype(str).tolist() == ["2021-04-01", "2021-05-01", "2020-05-01", "2020-06-01"]
    normal = stats.norm(np.repeat([12 / 4, 6 / 4], 2), np.sqrt(1.25))
    expected = [normal.mean(), normal.median(), normal.std(), *normal.interval(0.8)]
    np.testing.assert_allclose(found.iloc[:, 2:7].T, expected)
    assert found["trusted"].all()


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pd.bdate_range("2024-01-01", periods=20), ["2024-01-29", "2024-01-30"]),
        (pd.period_range("2020Q1", periods=8, freq="Q"), ["2022-01-01", "2022-04-01"]),
        (["2024-01-31", "2024-02-29", "2024-03-31"], ["2024-04-30", "2024-05-31"]),
        ([10, 20, 30], ["40", "50"]),
    ],
    ids=["business days", "periods", "text", "whole numbers"],
)
def test_time_is_found_and_keeps_its_calendar(times, expected):
    found = gz.forecast(pd.DataFrame({"when": times, "y": 1.0}), "Y", horizon=2, model=LEVEL)
    assert found["when"].astype(str).tolist() == expected


def test_history_limits_the_rows_and_an_index_can_be_the_time():
    table = pd.DataFrame({"y": [100.0, 1.0, 2.0, np.nan]}, pd.date_range("2024-01-01", periods=4))
    found = gz.forecast(table, "y", horizon=1, model=LEVEL, history=2)
    assert (str(found["date"][0].date()), found["mean"][0]) == ("2024-01-04", pytest.approx(1.0))


def test_series_that_cannot_be_fitted_get_a_stated_fallback():
    values = {"flat": [7.0] * 6, "short": [10.0, 12.0, 11.0], "lone": [4.0], "empty": [np.nan] * 6}
    table = pd.concat([pd.DataFrame({"id": name, "t": range(len(y)), "y": y}) for name, y in values.items()])
    with pytest.warns(gz.FitWarning) as caught:
        found = gz.forecast(table, "y", series="id", horizon=2).set_index("id")
    text = "\n".join(str(warning.message) for warning in caught)
    for name, cause in [("flat", "constant"), ("short", "only 3 values"), ("empty", "no complete row")]:
        assert any(f'"{name}"' in line and cause in line for line in text.splitlines())
    assert not found["trusted"].any()
    assert found.loc["flat", ["lower", "upper"]].to_numpy().tolist() == [[6, 8], [6, 8]]
    walk = stats.t(2, 11, np.sqrt(2.5 * np.array([1, 2])))
    np.testing.assert_allclose(found.loc["short", "upper"], walk.ppf(0.975))
    assert found.loc["lone", "mean"].tolist() == [4, 4]
    assert found.loc["lone", "upper"].isna().all()
    assert found.loc["empty", "mean"].isna().all()


def test_series_that_a_given_model_refuses_does_not_stop_the_others():
    logged = gz.GP(k.Constant(1.0), lk.Gaussian(noise=1.0), mean=0.0, transform="log")
    with pytest.warns(gz.FitWarning, match='"a".*not above zero'):
        found = gz.forecast(shops().replace(1.0, 0.0), "sold", series="shop", horizon=1, model=logged)
    assert found["trusted"].tolist() == [True, False]
    assert found["median"][0] == pytest.approx(60**0.25)


PRICES = pd.DataFrame({"date": pd.date_range("2020-05", "2021-04", freq="MS"), "price": np.arange(12.0)})


def test_future_inputs_reach_their_series_and_times():
    slope = gz.GP(k.Linear(1.0, columns=["price"]), lk.Gaussian(noise=1.0), mean=0.0)
    options = {"series": "shop", "horizon": 1, "model": slope}
    table = shops().assign(price=1.0)
    assert gz.forecast(table, "sold", future=PRICES, **options)["mean"].tolist() == pytest.approx([3 * 11, 0])
    own = pd.concat([PRICES.assign(shop="a", price=2.0), PRICES.assign(shop="b", price=-1.0)])
    assert gz.forecast(table, "sold", future=own, **options)["mean"].tolist() == pytest.approx([-3, 3])


OFFERS = gz.GP(k.Categorical(1.0, columns=["offer"]), lk.Gaussian(noise=1.0), mean=0.0)
"""Each label's forecast is the sum of its n values over n + 1."""


def offers(past, coming):
    days = pd.date_range("2024-01-01", periods=6 + len(coming))
    table = pd.DataFrame({"date": days[:6], "shop": "North", "offer": past * 3, "y": [8.0, 4.0] * 3})
    return table, pd.DataFrame({"date": days[6:], "shop": "NORTH", "offer": coming})


@pytest.mark.parametrize(
    ("past", "coming", "means", "new"),
    [
        (["Promo", "Regular"], ["promo", " REGULAR", "Clearance"], [6, 3, 0], "Clearance"),
        (["AA", "Aa"], ["Aa", "AA", "aa"], [3, 6, 0], "aa"),
        (["01", "02"], [2, 1, 3], [3, 6, 0], "3"),
    ],
)
def test_future_labels_take_the_spelling_of_the_history_and_new_ones_are_named(past, coming, means, new):
    table, future = offers(past, coming)
    with pytest.warns(gz.InputNote, match=f'labels that the fit has not seen: "{new}"\\.'):
        found = gz.forecast(table, "y", series="shop", horizon=3, future=future, model=OFFERS)
    np.testing.assert_allclose(found["mean"], means, atol=1e-9)


@pytest.mark.parametrize(
    ("past", "coming", "options"),
    [(["01", "02"], ["02", "01"], ["--text", "offer"]), (["EU", "NA"], ["NA", "eu"], [])],
)
def test_command_reads_the_labels_of_the_future_as_those_of_the_history(past, coming, options, tmp_path, capsys):
    files = [str(tmp_path / name) for name in ("past.csv", "future.csv", "model.py")]
    for frame, file in zip(offers(past, coming), files, strict=False):
        frame.to_csv(file, index=False)
    (tmp_path / "model.py").write_text(
        "import gpzoo as gz\n"
        "model = gz.GP(gz.kernels.Categorical(1.0, columns=['offer']), gz.likelihoods.Gaussian(1.0), mean=0.0)\n"
    )
    command = ["forecast", files[0], "--y", "y", "--series", "shop", "--ahead", "2"]
    assert main([*command, "--future", files[1], "--model", files[2], *options]) == 0
    np.testing.assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out))["mean"], [3, 6])


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    ("times", "time", "expected"),
    [
        ({"when": [201710, 201711, 201712, 201801, 201802, 201803, 201804]}, None, "2018-05-01"),
        ({"YEAR": [2017] * 3 + [2018] * 4, "WEEK": [50, 51, 52, 1, 2, 3, 4]}, None, "2018-01-29"),
        ({"YEAR": [2017] * 3 + [2018] * 4, "WEEK": [50, 51, 52, 1, 2, 3, 4]}, "YEAR", "2018-01-29"),
    ],
)
def test_future_may_write_its_time_in_numbers_as_the_history_does(times, time, expected, in_file, tmp_path):
    table = pd.DataFrame(times).assign(price=1.0, y=1.0)
    future = table[-1:].drop(columns="y").assign(price=8.0)
    future[list(times)[-1]] += 1
    future.to_csv(path := tmp_path / "future.csv", index=False)
    slope = gz.GP(k.Linear(1.0, columns=["price"]), lk.Gaussian(noise=1.0), mean=0.0)
    found = gz.forecast(table, "y", time, horizon=1, future=path if in_file else future, model=slope)
    assert (str(found.iloc[0, 0].date()), found["mean"][0]) == (expected, pytest.approx(7))
    assert len(gz.plot_forecast(found, table, "y").axes[0].lines[0].get_xdata()) == 7


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: pd.concat([t, t[3:4]]), {}, '"date" is 2020-02-01 in more than one row of series "a"'),
        (lambda t: t.assign(date=t["date"][0]), {"series": None}, "with --series"),
        (None, {"y": "sales"}, 'Unknown column to forecast "sales"'),
        (None, {"series": "store"}, 'Unknown column of series "store"'),
        (None, {"time": "shop"}, "given for two of"),
        (None, {"horizon": 10_001}, "limit is 10,000"),
        (None, {"horizon": 0}, "at least 1"),
        (None, {"prob": 95}, "between 0 and 1"),
        (None, {"period": "yearly"}, "counts the steps"),
        (None, {"hyper": "nuts"}, "Unknown hyperparameter method"),
        (None, {"holidays": "Atlantis"}, 'No holidays are known for "Atlantis"'),
        (None, {"holidays": "GB-Englund"}, 'Unknown region of GB "Englund". Did you mean "England"'),
        (None, {"save_model": "model.py"}, "needs a lone series"),
        (None, {"model": gz.GP(k.Matern(columns=["price"]))}, 'suits no series. For series "b".*"price"'),
        (None, {"future": PRICES}, 'named in the future, "price"'),
        (lambda t: t.assign(price=1.0), {"future": PRICES, "horizon": 2}, 'no "price" for series "b" at 2021-05-01'),
        (lambda t: t.assign(price=1.0), {"future": pd.concat([PRICES] * 2)}, "has 2020-05-01 twice"),
        (lambda t: t.replace(5.0, np.inf), {}, '"sold" is infinite at 2021-02-01 in series "b"'),
        (lambda t: t.assign(sold="many"), {}, "does not hold numbers"),
        (lambda t: t.assign(date="03/04/2021"), {}, "not dates"),
        (lambda t: t.assign(date=range(7)), {"holidays": "US"}, "Holidays need dates"),
        (lambda t: t.assign(end=t["date"]), {}, 'could be "date" or "end"'),
        (lambda t: t.replace("a", None), {}, '"shop" is missing in some rows'),
        (lambda t: t.rename(columns={"shop": "mean"}), {"series": "mean"}, "also the name of a column"),
        (lambda t: t[:0], {}, "has no rows"),
    ],
)
def test_bad_input_gets_one_message_that_names_the_cause(change, options, message):
    with pytest.raises(gz.InputError, match=message):
        gz.forecast(change(shops()) if change else shops(), **{"y": "sold", "series": "shop", "horizon": 1} | options)


def marked(given, times, form="%m-%d"):
    times = pd.Series(times)
    marks, _ = holiday_columns(read_holidays(given, times), times)
    return {name: times[column > 0].dt.strftime(form).unique().tolist() for name, column in marks.items()}


def test_holidays_mark_their_days_and_those_beside_them():
    found = marked("US", pd.date_range("2021-07-01", "2021-12-01", freq="6h", tz="America/New_York"))
    assert found["holiday at a weekend: Independence Day"] == ["07-04"]  # a Sunday, so Monday was given
    assert found["holiday: Independence Day"] == ["07-05"]
    assert found["observed holiday: Independence Day"] == ["07-05"]
    assert found["after holiday: Thanksgiving Day"] == ["11-26"]


def test_each_date_has_the_weekend_of_its_own_time():
    # The Emirates moved their weekend from Friday and Saturday to Saturday and Sunday at the start of 2022.
    found = marked("AE", pd.date_range("2018-06-01", "2023-12-31"), "%Y-%m-%d")
    assert "2018-12-02" in found["holiday: National Day"]  # a Sunday
    assert "2022-12-02" in found["holiday: National Day"]  # a Friday
    assert {"2021-12-03", "2023-12-03"} <= set(found["holiday at a weekend: National Day"])  # a Friday, a Sunday
    days = {day[:4] + pd.Timestamp(day).strftime(" %a") for day in found["holiday: weekend"]}
    assert {day for day in days if day[:4] in ("2021", "2023")} == {"2021 Fri", "2021 Sat", "2023 Sat", "2023 Sun"}
    assert "holiday: weekend" not in marked("US", pd.date_range("2018-06-01", "2023-12-31"))


@pytest.mark.parametrize(
    ("code", "day"),
    [("DE-Augsburg", "08-08"), ("de-augsburg", "08-08"), ("GB-England", "08-26"), ("gb-eng", "08-26")],
)
def test_region_is_found_by_its_code_or_name_in_any_letter_case(code, day):
    days = pd.date_range("2024-08-01", "2024-08-31")
    assert day in marked(code, days)["holiday: any"]
    assert day not in marked(code[:2], days).get("holiday: any", [])


@pytest.mark.parametrize(
    ("first", "freq", "word", "expected"),
    [
        ("2023-12-24", "28D", "holiday", "04-14"),
        ("2023-12-23", "28D", "after holiday", "05-11"),  # dated by their last days
        ("2023-01-02", "91D", "holiday", "04-01"),
        ("2024-01-08", "7D", "after holiday", "04-15"),  # A week's last day is within it.
        ("2024-01-01", "SMS", "holiday", "04-15"),
        ("2023-02-01", "3MS", "holiday", "02-01"),
        ("2023-02-28", "3ME", "holiday", "05-31"),
        ("2023-03-01", "3MS", "holiday in the calendar period", "06-01"),
        ("2016-07-01", "12MS", "holiday", "07-01"),
        ("2023-06-01", "BMS", "holiday", "04-01"),
        ("2023-06-01", "BME", "holiday", "04-30"),
        ("2023-06-26", pd.DateOffset(months=1), "holiday", "03-26"),
    ],
)
def test_a_holiday_marks_the_row_whose_span_holds_it(first, freq, word, expected):
    times = pd.date_range(first, periods=20, freq=freq)
    year = 2023 if freq == "12MS" else 2024
    assert marked(["2024-04-15"], times, "%Y-%m-%d")[f"{word}: holiday"] == [f"{year}-{expected}"]


def test_a_holiday_in_a_period_that_has_no_row_marks_none():
    assert marked(["2024-04-20"], pd.date_range("2023-12-24", periods=20, freq="28D").delete([4, 5])) == {}


def test_a_cut_keeps_the_last_rows_that_show_what_is_to_come():
    x = pd.DataFrame({"t": np.arange(500.0), "offer": "none", "fair": 0.0, "flood": 0.0, "price": np.arange(500.0)})
    x.loc[[20, 60, 100], "offer"], x.loc[200, "fair"], x.loc[300, "flood"] = "rare", 1.0, 1.0
    ahead = pd.DataFrame({"t": [500.0, 501], "offer": ["rare", "none"], "fair": [0.0, 1], "flood": 0.0, "price": 9.0})
    assert earlier_rows(x, ahead, "t", 400).tolist() == [*range(53, 68), *range(93, 108), *range(193, 208)]
    assert earlier_rows(x, ahead, "t", 90).tolist() == []


def noisy(times, truth):
    return pd.DataFrame({"date": times, "y": truth + np.random.default_rng(0).normal(0, 2, len(times))})


@pytest.mark.slow
def test_holiday_from_before_the_cut_is_forecast_on_its_date_and_not_on_the_day_observed():
    days = pd.date_range("2020-01-01", "2023-01-03")
    truth = 100 - 60.0 * days.isin(pd.to_datetime(list(holidays.US(years=range(2020, 2024), observed=False))))
    with pytest.warns(gz.InputNote, match="earlier ones that show a coming holiday"):
        found = gz.forecast(noisy(days, truth)[:-14], "y", horizon=14, holidays="US", hyper="map", history=60)
    np.testing.assert_allclose(found["mean"], truth[-14:], atol=5)


@pytest.mark.slow
def test_easter_is_forecast_in_the_period_of_four_weeks_that_holds_it():
    easters = pd.to_datetime([easter(year) for year in range(2016, 2025)])
    periods = pd.interval_range(pd.Timestamp("2016-01-03"), periods=110, freq="28D", closed="left")
    truth = 100 + 50.0 * np.isin(np.arange(110), periods.get_indexer(easters))
    found = gz.forecast(noisy(periods.left, truth)[:104], "y", horizon=6, holidays=easters, hyper="map", negative=True)
    assert truth[104:].max() == 150
    np.testing.assert_allclose(found["mean"], truth[104:], atol=3)


@pytest.mark.parametrize(("freq", "expected"), [("MS", ["03-01", "04-01"]), ("QE", ["03-31", "06-30"])])
def test_a_moving_holiday_marks_the_month_or_quarter_that_it_falls_in(freq, expected):
    easter = pd.DataFrame({"name": "Easter", "date": ["2024-03-31", "2025-04-20"]})
    assert marked(easter, pd.date_range("2024", periods=12 + 12 * (freq == "MS"), freq=freq)) == {
        "holiday: Easter": expected
    }


def test_holidays_that_end_too_soon_and_columns_that_are_not_used_are_noted():
    with pytest.warns(gz.InputNote) as caught:
        gz.forecast(shops().assign(price=1), "sold", series="shop", horizon=1, model=LEVEL, holidays=["2020-01-01"])
    notes = " ".join(str(note.message) for note in caught)
    assert "holidays end before the forecast" in notes
    assert 'Not used: "price"' in notes


def test_moments_of_a_forecast_that_stops_at_zero_are_those_of_a_censored_normal():
    line = gz.GP(k.Constant(0.0), lk.Gaussian(noise=2.0), mean=gz.means.Linear(0.0, 1.0))
    centres = np.array([-3.0, 0.0, 1.0, 30.0])
    censored = AtLeastZero(gz.fit(line, [0.0], [0.0]).predict(centres))
    found = {"mean": censored.mean, "sd": censored.sd, "lower": censored.quantile(0.025)}
    inside, edge = stats.norm.cdf(centres / 2), 2 * stats.norm.pdf(centres / 2)
    mean = centres * inside + edge
    np.testing.assert_allclose(found["mean"], mean, atol=1e-6)
    np.testing.assert_allclose(found["sd"] ** 2, (centres**2 + 4) * inside + centres * edge - mean**2, atol=1e-5)
    np.testing.assert_allclose(found["lower"], [0, 0, 0, 30 - 2 * 1.959964], atol=1e-5)
    expected = [-np.inf, np.log(0.5), *stats.norm.logpdf([2.0, 31.0], centres[2:], 2)]
    np.testing.assert_allclose(censored.log_density([-1.0, 0.0, 2.0, 31.0]), expected)


@pytest.fixture(scope="module")
def simulated():
    """Monthly series of one length, so that they share compiled code: their truths, and their forecasts."""
    rng, t = np.random.default_rng(0), np.arange(MONTHS + 12)
    wave, noise = np.sin(2 * np.pi * t / 12), rng.normal(size=(5, len(t)))
    truths = {
        "adds": (50 + 2 * t + 20 * wave, 2 * noise[0]),
        "multiplies": (growth := 10 * np.exp(0.04 * t + 0.3 * wave), 0.03 * growth * noise[1]),
        "plain": (100 + 0 * t, 5 * noise[2]),
        "falls": (118 - 2.0 * t, noise[3]),
    }
    table = pd.concat([monthly(sum(parts)[:MONTHS]).assign(id=name) for name, parts in truths.items()])
    found = gz.forecast(table, "y", series="id", horizon=12, components=True)
    return table, {name: parts[0][MONTHS:] for name, parts in truths.items()}, dict(list(found.groupby("id")))


@pytest.mark.slow
def test_default_model_finds_trend_season_and_scale(simulated):
    _, truths, found = simulated
    for name, noise in [("adds", 2), ("multiplies", 0.03 * truths["multiplies"]), ("plain", 5)]:
        assert found[name]["trusted"].all()
        assert (np.abs(found[name]["median"] - truths[name]) < 3 * noise).all()
        assert (found[name]["sd"] > 0.7 * noise).all()
        assert (found[name]["sd"] < 4 * noise).all()


@pytest.mark.slow
def test_components_add_up_and_a_season_that_is_not_there_shrinks_away(simulated):
    _, _, found = simulated
    for name in ("adds", "multiplies", "plain"):
        np.testing.assert_allclose(found[name].filter(like="component_").sum(axis=1), found[name]["median"], rtol=0.01)
    wave = 20 * np.sin(2 * np.pi * np.arange(MONTHS, MONTHS + 12) / 12)
    season = found["adds"]["component_season"]
    np.testing.assert_allclose(season - season.mean(), wave, atol=3)
    # Each month's own average would have an sd of 5 / √4.7, or 2.3.
    assert found["plain"]["component_season"].std() < 1


@pytest.mark.slow
def test_options_settle_whether_a_falling_series_goes_below_zero(simulated):
    table, truths, _ = simulated
    falls = table[table["id"] == "falls"]
    stopped = gz.forecast(falls, "y", series="id", horizon=12, bounds=(0, None))
    assert (stopped[["mean", "median", "lower"]] >= 0).all().all()
    assert stopped["median"].iloc[-1] == 0
    free = gz.forecast(falls, "y", series="id", horizon=12, negative=True)
    np.testing.assert_allclose(free["median"], truths["falls"], atol=3)


@pytest.mark.slow
def test_leave_one_out_forecast_is_the_average_of_both_scales_by_their_evidence(simulated):
    table, _, _ = simulated
    rows = table[table["id"] == "plain"].drop(columns="id")
    models = suggest_for_series(rows[["date"]], rows["y"], "date", {}, None, negative=False)
    assert [one.model.transform for one in models] == [None, "log"]
    with warnings.catch_warnings(action="ignore", category=gz.FitWarning):
        found = gz.forecast(rows, "y", horizon=3, hyper="loo")
        each = [gz.fit(one.model, rows[["date"]], rows["y"], hyper="loo").predict(found[["date"]]) for one in models]
    means = np.array([prediction.mean for prediction in each])
    assert ((means.min(0) - 0.01 < found["mean"]) & (found["mean"] < means.max(0) + 0.01)).all()


@pytest.mark.slow
def test_workers_give_each_series_the_forecast_that_it_gets_alone():
    options = {"series": "shop", "horizon": 2, "model": gz.GP(k.Constant(), lk.Gaussian(1.0)), "hyper": "map"}
    alone = [gz.forecast(rows, "sold", **options) for _, rows in shops().groupby("shop", sort=False)]
    pd.testing.assert_frame_equal(gz.forecast(shops(), "sold", jobs=2, **options), pd.concat(alone, ignore_index=True))


@pytest.mark.slow
def test_dask_gives_the_same_forecasts():
    distributed = pytest.importorskip("distributed")
    options = {"series": "shop", "horizon": 2, "model": LEVEL}
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp://", dashboard_address=None) as cluster:
        found = gz.forecast(shops(), "sold", scheduler=cluster.scheduler_address, **options)
    pd.testing.assert_frame_equal(found, gz.forecast(shops(), "sold", **options))


@pytest.mark.slow
def test_counts_get_whole_quantiles_near_the_true_distribution():
    counts = np.random.default_rng(0).poisson(1.5, 60)
    found = gz.forecast(pd.DataFrame({"t": range(60), "y": counts}), "y", horizon=3, period=[], hyper="map")
    assert (found[["lower", "median", "upper"]] % 1 == 0).all().all()
    assert found["lower"].tolist() == [0, 0, 0]
    np.testing.assert_allclose(found["mean"], 1.5, atol=0.7)
    np.testing.assert_allclose(found["upper"], stats.poisson.ppf(0.975, 1.5), atol=2)


@pytest.mark.slow
def test_week_holidays_and_an_input_are_recovered_as_components():
    rng, days = np.random.default_rng(0), pd.date_range("2022-01-03", periods=140)
    fair, weekend, price = days[[9, 31, 58, 72, 100, 130]], days.day_of_week >= 5, rng.normal(20, 2, 140)
    effects = {"season": 10.0 * weekend, "holidays": 30.0 * days.isin(fair), "input_price": -3 * price}
    table = pd.DataFrame({"date": days, "price": price, "y": sum(effects.values()) + rng.normal(size=140)})
    found = gz.forecast(
        table[:126], "y", horizon=14, holidays=fair, future=table[["date", "price"]], hyper="map", components=True
    )
    np.testing.assert_allclose(found["mean"], sum(effects.values())[126:], atol=2)
    for name, effect in effects.items():
        assert np.ptp(found[f"component_{name}"] - effect[126:]) < 2


@pytest.mark.slow
@pytest.mark.parametrize("other", ["price level", "price slope"])
def test_inputs_with_names_like_those_of_another_inputs_parts_keep_their_effects(other):
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame({"t": np.arange(43.0), "price": rng.normal(size=43), other: rng.normal(size=43)})
    truth = 20 + 3 * inputs["price"] - 2 * inputs[other]
    table = inputs.assign(y=truth + rng.normal(0, 0.1, 43))[:40]
    found = gz.forecast(table, "y", "t", horizon=3, future=inputs, hyper="map", negative=True, components=True)
    np.testing.assert_allclose(found["mean"], truth[40:], atol=0.3)
    assert {"component_input_price", f"component_input_{other.replace(' ', '_')}"} <= set(found)


@pytest.mark.slow
def test_command_writes_csv_a_picture_and_a_model_that_gives_much_the_same_forecast(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    t = np.arange(MONTHS)
    table = monthly(t + 9 * np.sin(2 * np.pi * t / 12) + np.random.default_rng(0).normal(size=MONTHS) - 20)
    table.assign(item="007", aisle="=1+1").to_csv("sales.csv", index=False)

    def run(options, status=0):
        assert main(f"forecast sales.csv --y y --series item,aisle --ahead 3 {options}".split()) == status
        return capsys.readouterr()

    out, err = run("--plot sales.png --components --save-model model.py")
    assert out.splitlines()[1].startswith("007,'=1+1,2014-09-01,")
    assert "A yearly season" in err
    assert (tmp_path / "sales.png").read_bytes().startswith(b"\x89PNG")
    first, again = (pd.read_csv(io.StringIO(text)) for text in (out, run("--model model.py").out))
    assert (np.abs(again["mean"] - first["mean"]) < 0.5 * first["sd"]).all()
    assert "must end in .png" in run("--plot sales.csv", status=2).err


@pytest.mark.filterwarnings("default:No model was fitted, since it has only 3:gpzoo.FitWarning")
def test_command_reads_labels_and_units_as_people_type_them(tmp_path, capsys):
    path = tmp_path / "sales.csv"
    path.write_text("shop,date,sold\n,,kg\nnorth,2021-03-14,5.5\nnorth,2021-03-15,5.5\nNORTH,2021-03-16,6.5\n")
    assert main(["forecast", str(path), "--y", "sold", "--series", "shop", "--ahead", "1"]) == 0
    out, err = capsys.readouterr()
    assert [line.split(",")[:3] for line in out.splitlines()[1:]] == [["north", "2021-03-17", "6.5"]]
    assert "NORTH" in err


def test_picture_shows_history_median_and_interval():
    with warnings.catch_warnings(action="error", category=gz.FitWarning):
        found = gz.forecast(shops(), "sold", series="shop", horizon=2, model=LEVEL)
    first, second = gz.plot_forecast(found, shops(), "sold").axes
    assert (first.get_title("left"), second.get_title("left")) == ("b", "a")
    assert [list(line.get_ydata()) for line in first.lines] == [[4, 5, 3], pytest.approx([3, 3])]
    heights = first.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == pytest.approx(stats.norm.interval(0.95, 3, np.sqrt(1.25)))
