"""Missing values, time zones and the local clock, and priors however they are written."""

import datetime as dt
import subprocess
import sys

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from oracles import condition, squared_exponential

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._model.coordinates import make_space
from gpzoo._model.training import training_set

HIDDEN = np.ma.masked_equal([1.0, -99.0, 3.0], -99)
DAYS = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "datetime64[ns]")
GAPS = {
    "masked": HIDDEN,
    "masked integers": HIDDEN.astype(int),
    "a masked column": HIDDEN[:, None],
    "a list from a masked array": list(HIDDEN),
    "a list of masked rows": list(HIDDEN[:, None]),
    "masked dates": np.ma.array(DAYS, mask=HIDDEN.mask),
    "NA in a list": [1.0, pd.NA, 3.0],
    "NA in a nullable column": pd.Series([1, pd.NA, 3], dtype="Int64"),
    "NA among booleans": pd.Series([True, pd.NA, False], dtype="boolean"),
    "NaT among numbers": [1.0, pd.NaT, 3.0],
    "NaT among dates": pd.Series(DAYS).mask(HIDDEN.mask).dt.tz_localize("Europe/Paris"),
    "NaT among durations": pd.to_timedelta([1, None, 3], "h"),
}
WORD_GAPS = {"masked words": np.ma.array(list("abc"), mask=HIDDEN.mask), "NaN among words": ["a", np.nan, "c"]}
PLAIN = gz.GP(k.Matern(1.0, 1.0) + k.Constant(1.0), lk.Gaussian(0.1))


@pytest.mark.parametrize("case", GAPS | WORD_GAPS)
def test_a_missing_value_is_refused_with_its_row_however_it_is_marked(case):
    values = (GAPS | WORD_GAPS)[case]
    model = PLAIN if case in GAPS else gz.GP(k.Categorical(1.0), lk.Bernoulli())
    with pytest.raises(gz.InputError, match="y is missing in row 1 "):
        gz.fit(model, ["a", "b", "c"] if case in WORD_GAPS else [1, 2, 3], values)
    with pytest.raises(gz.InputError, match="x is missing or infinite in row 1 "):
        gz.fit(model, values, [0, 1, 1])


@pytest.mark.parametrize("case", [case for case in GAPS if "mask" in case and "dates" not in case])
@pytest.mark.parametrize("learner", [gz.machines.KernelRidge(k.Linear()), gz.machines.Perceptron(), gz.GPRegressor()])
def test_machines_and_estimators_never_read_what_a_mask_hides(learner, case):
    x = np.array([[1.0], [2.0], [3.0]])
    for given in ((x, GAPS[case]), (GAPS[case], [0, 1, 1])):
        with pytest.raises(gz.InputError, match=r"missing .*in row 1 "):
            learner.fit(*given)


def test_a_mask_that_hides_nothing_changes_nothing():
    training = training_set(PLAIN, np.ma.array([1, 2, 3]), np.ma.array([4.0, 5.0, 6.0], mask=False))
    assert (training.encoder.matrix().ravel().tolist(), training.y.tolist()) == ([1, 2, 3], [4, 5, 6])


ZONE = "America/New_York"
CYCLE = gz.GP(k.Periodic(1.0, 1.0, 24.0) + k.SquaredExponential(0.3, 2.0), lk.Gaussian(0.1), mean=0, time_unit="hour")


def hours(start, count=60):
    return pd.Series(pd.date_range(start, periods=count, freq="h", tz=ZONE), name="time")


def load(times):
    return np.sin(2 * np.pi * times.dt.hour.to_numpy() / 24)


def cycle_and_departures(first, second):
    """The cycle in the hour that the clock shows, and the departures in hours elapsed."""
    clock = first.dt.hour.to_numpy()[:, None] - second.dt.hour.to_numpy()
    elapsed = [np.array([time.timestamp() / 3600 for time in times]) for times in (first, second)]
    return np.exp(-2 * np.sin(np.pi * clock / 24) ** 2) + squared_exponential(*elapsed, 0.3, 2.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "solver"),
    [("2021-03-13", "dense"), ("2021-11-06", "dense"), ("2021-03-11 12:00", "grid"), ("2021-11-04 12:00", "grid")],
    ids=["an hour skipped", "an hour repeated", "forecast over a skipped hour", "forecast over a repeated hour"],
)
def test_a_daily_cycle_follows_the_local_clock_and_other_terms_elapsed_time(start, solver):
    times = hours(start, 90)
    x, new = times[:60], times[20:]
    found = gz.fit(CYCLE, x, load(x), solver=solver).predict(new)
    mean, variance = condition(cycle_and_departures(x, x), cycle_and_departures(x, new), 1.09, 0.1, load(x))
    np.testing.assert_allclose(found.latent_mean, mean, atol=1e-7)
    np.testing.assert_allclose(found.latent_sd**2, np.diag(variance), atol=1e-7)


@pytest.mark.parametrize(
    ("period", "unit", "follows"),
    [
        (1.0, "day", True),
        (168.0, "hour", True),
        (1 / 365.25, "year", True),
        (gz.about(24.0, 0.1), "hour", True),
        (dist.Uniform(6.5, 7.5), "day", True),
        (12.42, "hour", False),
        (1.0, "year", False),
    ],
)
def test_only_daily_and_weekly_cycles_follow_the_clock(period, unit, follows):
    x = hours("2021-11-06")
    training = training_set(gz.GP(k.Periodic(period=period), time_unit=unit), x, load(x))
    assert training.encoder.matrix().shape[1] == 1 + follows


def test_a_repeated_hour_is_two_inputs_even_without_noise():
    x, y = hours("2021-11-07", 4), [0.0, 1.0, -1.0, 0.5]
    assert x.dt.hour.tolist() == [0, 1, 1, 2]
    model = gz.GP(k.Matern(1.0, 1.0), lk.Gaussian(0.0), time_unit="hour")
    assert np.diff(training_set(model, x, y).encoder.matrix().ravel()).tolist() == [1, 1, 1]


@pytest.fixture(scope="module")
def hourly():
    x = hours("2021-11-06")
    return gz.fit(CYCLE, x, load(x))


def test_times_without_a_zone_are_read_in_the_zone_of_the_fit(hourly):
    expected = pd.Series(pd.to_datetime(["2021-11-08 05:00Z", "2021-11-07 05:30Z", "2022-03-13 07:00Z"]))
    with pytest.warns(gz.FitWarning, match=f"read in that of the training data, {ZONE}. A time that the clocks repeat"):
        prediction = hourly.predict(["2021-11-08", "2021-11-07 01:30", "2022-03-13 02:30"])
    (kept,), found = prediction.warnings, prediction.to_frame()
    assert kept.startswith('Column "time" has no time zone')
    assert hourly.predict(expected).warnings == ()
    assert found["time"].tolist() == expected.tolist()
    assert str(found["time"].dt.tz) == ZONE
    pd.testing.assert_frame_equal(found, hourly.predict(expected).to_frame(), check_dtype=False)


def test_a_fit_without_a_zone_reads_times_with_one_as_their_clocks_show_them():
    encoder = training_set(PLAIN, DAYS, [1, 2, 3]).encoder
    with pytest.warns(gz.FitWarning, match="as the clock shows them"):
        found = encoder.align([pd.Timestamp("2020-01-02 09:00", tz=zone) for zone in (ZONE, "Asia/Tokyo")])
    assert found["x"].tolist() == [pd.Timestamp("2020-01-02 09:00")] * 2


def test_training_times_in_several_zones_are_refused():
    x = [dt.datetime.fromisoformat(f"2021-03-28T12:00{offset}") for offset in ("+01:00", "+02:00")]
    with pytest.raises(gz.InputError, match="one time zone"):
        gz.fit(PLAIN, x, [1, 2])


@pytest.mark.parametrize("hyper", ["ml2", "bayes"])
def test_to_event_does_not_change_where_a_parameter_may_go(hyper):
    prior = dist.Uniform(0.1, 0.5).expand([2])
    spaces = []
    for given in (prior, prior.to_event(1)):
        training = training_set(gz.GP(k.Matern(1.0, given), lk.Gaussian(0.1)), np.eye(2), [0, 1])
        spaces.append(make_space(training.learned, training.layout, hyper))
        assert training.entry_names() == ["matern.lengthscale[x0]", "matern.lengthscale[x1]"]
        np.testing.assert_allclose(spaces[-1].upper, np.inf if hyper == "ml2" else 0.5)
    np.testing.assert_equal(*map(tuple, spaces))
    with pytest.raises(gz.InputError, match="reaches outside"):
        k.Matern(1.0, dist.Normal().expand([2]).to_event(1))


@pytest.mark.slow
@pytest.mark.parametrize("slope", [dist.Normal(0, 5), [None, dist.Normal(0, 5)]], ids=["one prior", "a list"])
def test_a_linear_mean_learns_a_slope_for_each_column(slope):
    x = np.random.default_rng(0).normal(size=(30, 2))
    model = gz.GP(k.Constant(1.0), lk.Gaussian(0.1), mean=gz.means.Linear(0.0, slope))
    found = gz.fit(model, x, x @ [2, -3], hyper="ml2").hyperparameters
    np.testing.assert_allclose(np.hstack(list(found.values())), [2, -3], atol=1e-4)


@pytest.mark.slow
def test_numpyro_is_left_alone_and_the_numpyro_model_works_after_arviz_was_imported():
    code = """
import arviz_base, numpyro.distributions
# From Python 3.12, ArviZ's lazy import of NumPyro loses this attribute.
vars(numpyro.distributions).pop("distribution", None)
before = set(vars(numpyro.distributions))
import gpzoo as gz, numpyro.infer.util
model = gz.GP(gz.kernels.Constant(1.0), gz.likelihoods.Gaussian(1.0), mean=0)
assert set(vars(numpyro.distributions)) == before
numpyro.enable_x64()
print(numpyro.infer.util.log_density(model.as_numpyro([0.0], [2.0]), (), {}, {})[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert float(printed) == pytest.approx(-0.5 * np.log(4 * np.pi) - 1)


@pytest.mark.slow
def test_the_state_space_solver_follows_the_local_clock_as_the_dense_one_does():
    times = pd.Series(pd.date_range("2021-03-26", periods=120, freq="h", tz="Europe/Paris"))
    y = np.cos(2 * np.pi * times.dt.hour.to_numpy() / 24)
    model = gz.GP(k.Matern(0.3, 2.0) + k.Periodic(1.0, 1.0, period=1.0), lk.Gaussian(0.1), mean=0, time_unit="day")
    dense, fast = (gz.fit(model, times[:100], y[:100], solver=name).predict(times) for name in ("dense", "state_space"))
    np.testing.assert_allclose([fast.mean, fast.sd], [dense.mean, dense.sd], atol=1e-6)
