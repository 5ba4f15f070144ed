"""The rows of a forecast follow the data's own calendar. Expected dates come from pandas, or are written out."""

import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo._forecast.ahead import next_rows

pytestmark = pytest.mark.optimised

DAYS = pd.date_range("2021-01-01", "2024-12-31")
HALF_HOURS = pd.date_range("2021-03-01", "2021-05-31", freq="30min")
HOURS = HALF_HOURS[::2]
BERLIN = pd.date_range("2021-03-01", "2021-11-30", freq="h", tz="Europe/Berlin")


def ahead(times, steps, freq=None):
    rows, notes = next_rows(pd.DataFrame({"date": times}), steps, freq)
    return list(rows["date"]), " ".join(notes)


def monthly(freq):
    return pd.date_range("2018-01-01", periods=60, freq=freq)


@pytest.mark.parametrize(
    ("past", "future"),
    [
        (["2020-10-01", "2020-11-01", "2021-01-01"], ["2021-02-01", "2021-03-01"]),
        (["2020-10-31", "2020-11-30", "2020-12-31", "2021-01-31"], ["2021-02-28", "2021-03-31"]),
        (["2020-06-30", "2020-09-30"], ["2020-12-31", "2021-03-31"]),
        (["2020-12-30", "2021-01-30", "2021-02-28"], ["2021-03-30", "2021-04-30"]),
        (["2019-01-01", "2020-01-01"], ["2021-01-01", "2022-01-01"]),
        (["2021-01-04", "2021-02-01", "2021-03-01"], ["2021-03-29", "2021-04-26"]),
        (["2021-03-15", "2021-03-01", "2021-03-08", "2021-03-29"], ["2021-04-05", "2021-04-12"]),
        (pd.bdate_range("2021-03-01", "2021-03-19"), ["2021-03-22", "2021-03-23"]),
        (pd.bdate_range("2021-03-01", "2021-03-12"), ["2021-03-15", "2021-03-16"]),
        (pd.date_range("2021-03-01", "2021-03-19"), ["2021-03-20", "2021-03-21"]),
        (["2021-03-01 22:30", "2021-03-01 23:00", "2021-03-01 23:30"], ["2021-03-02 00:00", "2021-03-02 00:30"]),
    ],
)
def test_a_few_dates_show_their_step(past, future):
    assert ahead(pd.to_datetime(past), 2) == (list(pd.to_datetime(future)), "")


# Each is a whole calendar, and how many of its first times are given.
CALENDARS = {
    "Monday to Saturday": (DAYS[DAYS.day_of_week < 6], 18),
    "Sunday to Thursday": (DAYS[~DAYS.day_of_week.isin([4, 5])], 40),
    "three days a week": (DAYS[DAYS.day_of_week.isin([0, 2, 4])], 20),
    "weekends": (DAYS[DAYS.day_of_week > 4], 12),
    "business days at the close": (DAYS[DAYS.day_of_week < 5] + pd.Timedelta(hours=16), 33),
    "opening hours": (HOURS[(HOURS.hour >= 9) & (HOURS.hour < 18)], 30),
    "office hours": (pd.date_range("2021-03-01 09:00", periods=400, freq="bh"), 120),
    "a break for lunch": (HALF_HOURS[HALF_HOURS.strftime("%H%M").isin(["0930", "1030", "1300", "1400"])], 30),
    "short Saturdays": (HOURS[(HOURS.hour >= 9) & (HOURS.hour < np.array([18] * 5 + [13, 0])[HOURS.day_of_week])], 190),
    "the 1st and the 15th": (monthly("SMS"), 12),
    "the 15th and the last": (monthly("SME"), 24),
    "every ten days of the month": (DAYS[DAYS.day.isin([1, 11, 21])], 20),
    "business month ends": (monthly("BME"), 14),
    "business month starts": (monthly("BMS"), 14),
    "business quarter ends": (monthly("BQE"), 24),
    "third Fridays": (monthly("WOM-3FRI"), 10),
    "last Thursdays": (monthly("LWOM-THU"), 10),
    "summer days": (DAYS[DAYS.month.isin([6, 7, 8])], 180),
    "summer months": (monthly("MS")[monthly("MS").month.isin([5, 6, 7, 8, 9])], 15),
    "three terms a year": (monthly("MS")[monthly("MS").month.isin([1, 4, 9])], 9),
    "fortnights": (DAYS[::14], 9),
    "hours as the clocks go forward": (BERLIN, 620),
    "hours as the clocks go back": (BERLIN[5000:], 840),
    "local midnights": (BERLIN[BERLIN.hour == 0], 20),
    "every six hours by the clock": (BERLIN[BERLIN.hour % 6 == 0], 100),
    "every six hours by UTC": (BERLIN[::6], 200),
    "local opening hours": (BERLIN[(BERLIN.hour >= 9) & (BERLIN.hour < 18)], 230),
    "local month starts": (monthly("MS").tz_localize("America/New_York"), 12),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_dates_ahead_keep_to_the_calendar(name):
    whole, given = CALENDARS[name]
    expected = list(whole[given : given + 60])
    assert ahead(whole[:given], len(expected)) == (expected, "")


@pytest.mark.parametrize("calendar", [DAYS, DAYS[DAYS.day_of_week < 5], HOURS, DAYS[::7]], ids=len)
def test_times_that_are_missing_by_chance_change_no_calendar(calendar):
    for kept in np.random.default_rng(0).random((10, 149)) > 0.15:
        assert ahead(calendar[:150][[*kept, True]], 30)[0] == list(calendar[150:180])


def test_holidays_and_one_stray_date_change_no_calendar():
    ends = monthly("BME")
    assert ahead(ends[:48].where(ends[:48] != "2021-05-31", pd.Timestamp("2021-05-28")), 12)[0] == list(ends[48:])
    open_days = DAYS[DAYS.day_of_week < 6]
    assert ahead(open_days[:200].append(pd.to_datetime(["2021-03-07"])), 20)[0] == list(open_days[200:220])


def test_an_outage_is_not_a_closing_time():
    assert ahead(HOURS[:300].delete(slice(100, 140)), 200)[0] == list(HOURS[300:500])


@pytest.mark.parametrize("unit", [1.0, pd.Timedelta(hours=1)])
def test_times_without_a_calendar_get_their_median_gap_and_a_note(unit):
    origin = 0.0 if unit == 1.0 else pd.Timestamp("2021-03-01")
    times = [origin + unit * hours for hours in np.cumsum([0, 30.25, 7.5, 20, 101, 3.75])]
    future, note = ahead(times, 2)
    assert future == [times[-1] + 20 * unit, times[-1] + 40 * unit]
    assert "`freq=`" in note


def test_freq_replaces_the_calendar():
    sunday = pd.to_datetime(["2021-03-07"])
    assert ahead(sunday, 2, "B")[0] == list(pd.to_datetime(["2021-03-08", "2021-03-09"]))
    assert ahead(DAYS[:40], 2, "ME")[0] == list(pd.to_datetime(["2021-02-28", "2021-03-31"]))
    assert ahead(BERLIN[:625], 3, "D")[0] == list(pd.date_range("2021-03-28", periods=3, tz="Europe/Berlin"))
    assert ahead([1.0, 2.0], 2, "0.25")[0] == [2.25, 2.5]
    assert ahead(pd.to_timedelta([1, 2], unit="h"), 1, "15min")[0] == [pd.Timedelta(minutes=135)]
    for times, freq in [(sunday, "fortnightly"), (sunday, "-1D"), (sunday, "0h"), ([1.0], "D"), ([1.0], "nan")]:
        with pytest.raises(gz.InputError, match="not a step forward"):
            ahead(times, 2, freq)


def test_rounded_decimal_years_do_not_drift():
    years = (1990 + (np.arange(120) + 0.5) / 12).round(3)
    assert ahead(years, 120)[0][-1] == pytest.approx(2009 + 11.5 / 12, abs=0.002)


def test_each_group_goes_on_from_its_own_end_on_its_own_calendar():
    dates = {"mondays": DAYS[3:90:7], "thursdays": DAYS[6:70:7], "new": DAYS[7:8]}
    x = pd.concat(pd.DataFrame({"shop": shop, "date": own}) for shop, own in dates.items())
    assert next_rows(x, 2)[0].to_dict("list") == {
        "shop": [shop for shop in dates for _ in range(2)],
        "date": [own[-1] + pd.Timedelta(weeks=weeks) for own in dates.values() for weeks in (1, 2)],
    }


def test_ahead_needs_one_time_and_has_limits():
    x = pd.DataFrame({"year": [1.0, 2.0, 1.0], "shop": ["a", "a", "b"]})
    assert next_rows(x, 2)[0].to_dict("list") == {"year": [3, 4, 2, 3], "shop": ["a", "a", "b", "b"]}
    with pytest.raises(gz.InputError, match="depends on year, price"):
        next_rows(x.assign(price=1.0), 2)
    with pytest.raises(gz.InputError, match="limit"):
        next_rows(x, 10**9)
    with pytest.raises(gz.InputError, match="has one value"):
        next_rows(x[:1], 2)
    for past, freq in [(monthly("YS"), None), (DAYS[::7], None), (DAYS, "YS")]:
        with pytest.raises(gz.InputError, match="past the last date"):
            ahead(past, 10**6, freq)


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ([100 * year + month for year in (2017, 2018) for month in range(1, 13)], [201901, 201902]),
        ([100 * year + week for year in (2018, 2019) for week in range(1, 53)], [202001, 202002]),
        ([*range(20181220, 20181232), *range(20190101, 20190132)], [20190201, 20190202]),
        ([*range(201790, 201813)], [201813, 201814]),
    ],
    ids=["months", "weeks", "days", "plain numbers"],
)
def test_dates_that_are_written_as_numbers_go_on_as_dates(codes, expected):
    assert next_rows(pd.DataFrame({"t": codes}, dtype=float), 2)[0]["t"].tolist() == expected


@pytest.mark.filterwarnings("ignore::gpzoo.InputNote")
@pytest.mark.parametrize("offsets", [["+09:00", "+09:00"], ["+09:00", "-05:00"], ["Z", "Z"]])
def test_fit_without_a_zone_reads_each_new_time_on_its_own_clock_from_a_file_as_from_python(offsets, tmp_path):
    x = pd.DataFrame({"at": pd.date_range("2023-06-01", periods=96, freq="h")})
    model = gz.GP(gz.kernels.Matern(1.0, 4.0), gz.likelihoods.Gaussian(0.05), mean=0.0, time_unit="hour")
    fit = gz.fit(model, x, np.sin(2 * np.pi * x["at"].dt.hour / 24))
    new = pd.DataFrame({"at": [f"2023-06-02T06:00:00{offsets[0]}", f"2023-06-02T18:00:00{offsets[1]}"]})
    new.to_csv(path := tmp_path / "new.csv", index=False)
    with pytest.warns(gz.FitWarning, match="as the clock shows them"):
        np.testing.assert_allclose(fit.predict(new).mean, [1, -1], atol=0.01)
    np.testing.assert_allclose(gz.predict_table(fit, path)["mean"], [1, -1], atol=0.01)
    in_tokyo = pd.to_datetime(new["at"], utc=True).dt.tz_convert("Asia/Tokyo").dt.hour
    found = gz.predict_table(fit, path, timezone="Asia/Tokyo")["mean"]
    np.testing.assert_allclose(found, np.sin(2 * np.pi * in_tokyo / 24), atol=0.01)
