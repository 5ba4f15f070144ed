"""A prediction is a function of its row and the fit alone.

It does not depend on the other rows, their order, their type or zone, a save and a load, or what was fitted before.
"""

import datetime as dt
import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

ZONES = [
    "Europe/London",
    "dateutil/America/Santiago",
    "Australia/Lord_Howe",
    dt.timezone(dt.timedelta(hours=5.5), "IST"),
]
ROWS = 16
FREQUENCY = np.ones(1)


def warp(x):
    return 1 + 0.5 * jnp.sin(FREQUENCY * x[:, 0])


def mixed(unit_period):
    return (
        k.Matern(1.0, unit_period / 5, columns="time")
        + k.Periodic(0.7, 1.0, unit_period, columns="time")
        + k.Modulated(k.Categorical(0.5, columns=["site", "flag"]), warp, columns="dose")
    )


# Each case is a model, the step between its training rows, and options for `fit`.
CASES = {
    "hourly, of mixed columns": (gz.GP(mixed(24.0), lk.Gaussian(0.2), time_unit="hour"), "h", {}),
    "monthly, with classes": (gz.GP(mixed(1.0), lk.Bernoulli(), mean=0), "MS", {}),
    "daily, by state space": (
        gz.GP(k.Matern(1.0, 3.0, columns="time"), lk.Gaussian(0.2), time_unit="day"),
        "D",
        {"solver": "state_space"},
    ),
    "hourly, by inducing points": (
        gz.GP(
            k.Periodic(1.0, 1.0, 1.0, columns="time") * k.Categorical(1.0, columns="day"),
            lk.Gaussian(0.2),
            time_unit="day",
        ),
        "h",
        {"solver": gz.Inducing(6)},
    ),
}


def table(times, rng, sites):
    times = pd.Series(times).reset_index(drop=True)
    return pd.DataFrame(
        {
            "time": times,
            "day": times.dt.normalize(),
            "site": rng.choice(sites, len(times)),
            "flag": rng.random(len(times)) < 0.5,
            "dose": rng.integers(0, 9, len(times)).astype(float),
        }
    )


def random_problem(step, rng):
    """Training rows around a change of the clocks, and new rows: midnights, months' starts, and any other times."""
    zone = ZONES[rng.integers(len(ZONES))]
    start = {"Europe/London": "2021-10-30 14:00", "Australia/Lord_Howe": "2021-10-02 14:00"}.get(
        zone, "2021-04-03 14:00"
    )
    times = pd.date_range(start, periods=ROWS, freq=step, tz=zone, normalize=step != "h")
    anywhere = pd.Series(times[0] + (times[-1] - times[0]) * rng.uniform(-0.2, 1.5, 5)).dt.as_unit("s")
    midnights = pd.Series(times[[1, -1]].normalize())
    new = table(pd.concat([anywhere, midnights, pd.Series(times[[11, 12]])]), rng, ["1", "2", "7", "8"])
    x = table(times, rng, ["1", "2", "3"])
    if rng.random() < 0.5:  # Levels come as words or as numbers, in training as in prediction.
        x = x.astype({"flag": "category", "site": int})
    return x, rng.normal(size=ROWS), new


def retyped(rows, rng):
    """The same rows in other forms."""
    for dates in (
        lambda times: times.dt.tz_convert("UTC"),
        lambda times: times.dt.tz_convert("Asia/Kathmandu").dt.as_unit("ns"),
        lambda times: times.map(pd.Timestamp.isoformat),
        lambda times: [time.tz_convert(ZONES[rng.integers(len(ZONES))]).to_pydatetime() for time in times],
    ):
        yield rows.assign(time=dates(rows["time"]), day=dates(rows["day"]))
    yield rows.astype({"site": "category", "flag": "category", "dose": "float32", "time": "category"})
    yield rows.astype({"site": int, "flag": "boolean", "dose": "Int64"})
    yield rows[rows.columns[::-1]].assign(spare="unused").set_axis([0] * len(rows))
    yield rows.to_numpy()


def summary(fit, rows):
    found = fit.predict(rows)
    return np.column_stack([found.mean, found.sd, found.latent_mean, found.latent_sd, found.quantile(0.9, latent=True)])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpzoo.FitWarning")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", CASES)
def test_a_prediction_depends_on_its_row_and_the_fit_alone(case, seed, tmp_path):
    (model, step, options), rng = CASES[case], np.random.default_rng([seed, len(case)])
    x, y, new = random_problem(step, rng)
    y = y > 0 if model.likelihood.kind == "binary" else y
    fit = gz.fit(model, x, y, **options)
    expected = summary(fit, new)
    assert np.ptp(expected[:, 0]) > 1e-3

    def holds(found, rows=slice(None)):
        np.testing.assert_allclose(found, expected[rows], rtol=1e-8, atol=1e-9)

    for rows in (*np.arange(len(new))[:, None], [5, 6], rng.permutation(len(new)), rng.integers(len(new), size=12)):
        holds(summary(fit, new.iloc[rows]), rows)
    for form in retyped(new, rng):
        holds(summary(fit, form))
    holds(summary(fit, new[5:7].assign(time=new["time"].dt.tz_localize(None)[5:7])), slice(5, 7))

    fit.save(tmp_path / "fit.nc")
    holds(summary(gz.load(tmp_path / "fit.nc", model), new))
    holds(summary(pickle.loads(pickle.dumps(fit)), new))

    FREQUENCY[0] = 2.0
    summary(gz.fit(model, x[::-1], y, **options), new)
    FREQUENCY[0] = 1.0
    holds(summary(fit, new))
    holds(summary(gz.fit(model, x, y, **options), new))
