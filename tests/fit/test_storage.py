import datetime as dt
import json
import pickle
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz
from expected import expects, short_chains
from oracles import condition, squared_exponential, wave

import gpzoo as gz
from gpzoo import bases
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._fit.description import TAGS, describe, rebuild
from gpzoo._fit.zones import format_1_zone

X, Y = wave()
FIXTURE = Path(__file__).parents[1] / "fixtures" / "fit_v1.nc"


@pytest.fixture
def saved(tmp_path):
    gz.fit(gz.GP(k.SquaredExponential(1.5, 0.7), lk.Gaussian(0.2), mean=0), X, Y).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.every_version
def test_a_format_1_fit_opens_whole():
    fit = gz.load(FIXTURE)
    with xr.open_datatree(FIXTURE) as tree:
        draws = [tree["posterior"][name].values.ravel() for name in ("trend.amplitude", "trend.lengthscale", "noise")]
    time, new, y = np.arange(24) / 12, np.array([25 / 12]), fit.y.to_numpy()
    means = [
        condition(
            squared_exponential(time, time, a, ell), squared_exponential(time, new, a, ell), a**2, noise, y - y.mean()
        )[0]
        for a, ell, noise in zip(*draws, strict=True)
    ]
    assert fit.predict(["2022-02-01"]).mean[0] == pytest.approx(y.mean() + np.mean(means))
    assert list(fit.x["month"]) == list(pd.date_range("2020-01-01", periods=24, freq="MS"))
    assert fit.y.name == "sales"
    assert fit.priors["noise"].scale == 1.0
    assert len(fit.summary()) == 3
    assert any("ESS" in text for text in fit.warnings)


@pytest.mark.parametrize(("name", "local"), [("fit_v1_dateutil_zone.nc", False), ("fit_v2.nc", True)])
def test_a_saved_daily_cycle_keeps_the_clock_that_it_was_fitted_on(name, local):
    fit = gz.load(FIXTURE.with_name(name))
    times = pd.date_range("2021-10-30 12:00", periods=37, freq="h", tz="Europe/Paris")
    assert [time.isoformat() for time in fit.x["time"]] == [time.isoformat() for time in times[:30]]
    elapsed = np.arange(37.0)
    clock = times.hour.to_numpy() if local else elapsed
    gram = np.exp(-2 * np.sin(np.pi * (clock[:, None] - clock) / 24) ** 2) + squared_exponential(
        elapsed, elapsed, 0.3, 2
    )
    assert times[-1].hour == 23
    expected = condition(gram[:30, :30], gram[:30, 30:], 1.09, 0.1, fit.y.to_numpy())[0]
    np.testing.assert_allclose(fit.predict(times[30:]).mean, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "latent", "rows", "means"),
    [
        ("fit_v2_copies.nc", "exact", 28, [0.693056, 0.012229]),
        ("fit_v2_inducing_counts.nc", "laplace", 14, [0.444366, 0.424637]),
        ("fit_v2_softmax_mcmc.nc", "mcmc", 14, [-1.504421, -0.135359, 1.63978, 0.168248, -0.151824, -0.016424]),
        ("fit_v3_softmax.nc", "ep", 14, [-1.219375, -0.42927, 1.648645, 0.048918, 0.160234, -0.209152]),
    ],
)
def test_a_stored_fit_keeps_its_rows_and_its_method_whatever_the_defaults_are_now(name, latent, rows, means):
    # The means are those that the version which saved each fit predicted.
    fit = gz.load(FIXTURE.with_name(name))
    assert (fit.latent, len(fit.y)) == (latent, rows)
    assert fit.predict([0.7, 3.3]).latent_mean.ravel() == pytest.approx(means, abs=1e-5)


def test_a_format_1_fit_in_a_named_offset_keeps_its_months():
    with pytest.warns(gz.FitWarning, match=r"given in UTC\+05:30"):
        fit = gz.load(FIXTURE.with_name("fit_v1_named_offset.nc"))
    assert fit.x["month"].iloc[0].isoformat() == "2020-01-01T00:00:00+05:30"
    time = np.arange(31) / 12
    gram = squared_exponential(time, time, 1.0, 0.3)
    expected = condition(gram[:30, :30], gram[:30, 30:], 1.0, 0.1, np.sin(np.arange(30) / 3))[0]
    np.testing.assert_allclose(fit.predict(["2022-07-01T00:00+05:30"]).mean, expected, atol=1e-8)


def test_format_1_tells_the_fixed_offset_cet_from_the_zone_of_that_name():
    for zone in (dt.timezone(dt.timedelta(hours=1), "CET"), "CET"):
        months = pd.Series(pd.date_range("2020-01-01", periods=12, freq="MS", tz=zone))
        assert (months.dt.tz_convert(format_1_zone("CET", months.dt.tz_convert("UTC"))).dt.hour == 0).all()


def test_a_format_1_fit_keeps_its_shared_slope_and_its_unchecked_prior():
    fit = gz.load(FIXTURE.with_name("fit_v1_shared_slope.nc"))
    slope, lengthscale = fit.hyperparameters["mean.slope"], fit.hyperparameters["squared_exponential.lengthscale"]
    assert np.ndim(slope) == 0
    x = np.vstack([fit.x, [1.0, 2.0]])
    gram = np.exp(-0.5 * (((x[:, None] - x) / lengthscale) ** 2).sum(-1))
    rest = condition(gram[:30, :30], gram[:30, 30:], 1.0, 0.5, fit.y.to_numpy() - slope * x[:30].sum(1))[0]
    np.testing.assert_allclose(fit.predict(x[30:]).mean, 3 * slope + rest)


@pytest.mark.parametrize(
    "zone",
    [
        tz.gettz("America/New_York"),
        tz.tzutc(),
        tz.tzoffset("it's west", -12600),
        tz.tzoffset(None, 3600),
        dt.timezone(dt.timedelta(hours=1), "CET"),
        dt.timezone(dt.timedelta(hours=5.75)),
        dt.UTC,
    ],
    ids=["dateutil zone", "dateutil UTC", "named west", "unnamed", "named as a zone", "plain offset", "UTC"],
)
def test_times_keep_their_zone_in_a_file(zone, tmp_path):
    times = pd.date_range("2021-01-01 09:00", periods=30, freq="9D", tz=zone)
    model = gz.GP(k.SquaredExponential(1.5, 0.7), lk.Gaussian(0.2), mean=0)
    gz.fit(model, pd.Series(times, times), Y).save(tmp_path / "fit.nc")
    loaded = gz.load(tmp_path / "fit.nc").x
    for found in (loaded["x"], loaded.index):
        assert [time.isoformat() for time in found] == [time.isoformat() for time in times]


def test_every_public_part_has_a_tag():
    modules = (k, lk, gz.means, bases)
    classes = {item for module in modules for name in module.__all__ if isinstance(item := getattr(module, name), type)}
    assert classes - {k.Kernel, k.Radial, k.Parameter, lk.Likelihood} <= set(TAGS.values())


@pytest.mark.slow
def test_a_new_process_predicts_the_same(saved):
    code = f"import gpzoo; print(gpzoo.load({str(saved)!r}).predict([2.5]).mean[0])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    gram, cross = squared_exponential(X, X, 1.5, 0.7), squared_exponential(X, [2.5], 1.5, 0.7)
    assert float(printed) == pytest.approx(condition(gram, cross, 0, 0.2, Y)[0][0])


FRAME = pd.DataFrame(
    {"when": pd.date_range("2020-03-20", periods=30, tz="Europe/Paris"), "seq": ["NA", "ÅCGT", "CGTA"] * 10, "n": X},
    index=pd.Index([f"row {i}" for i in range(30)], name="id"),
)
SE = k.SquaredExponential(1.0, 2.0)
CASES = {
    "mixed": (
        gz.GP(SE + k.Substring(1.0, 0.5), lk.Bernoulli("probit")),
        FRAME,
        np.where(Y > 0, "b", "a"),
        {"hyper": "map"},
    ),
    "mcmc": (gz.GP(SE, lk.Poisson()), X, (Y > 0) * 3, {"latent": "mcmc", "draws": 20, "warmup": 10}),
    "laplace draws": (
        gz.GP(k.Matern(1.0, 2.0), lk.Poisson()),
        X,
        (Y > 0) * 3,
        {"latent": "laplace", "solver": "state_space", "draws": 20, "warmup": 10},
    ),
    "softmax": (gz.GP(SE, lk.Softmax(), mean=0), X, np.digitize(Y, [-0.4, 0.4]), {}),
    "inducing": (gz.GP(SE), X, Y, {"solver": gz.Inducing(8), "draws": 20, "warmup": 10}),
    "hilbert": (gz.GP(SE), X, Y, {"solver": gz.HilbertSpace(12), "draws": 20, "warmup": 10}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@short_chains
@expects("At some inputs the approximation")
def test_saving_and_pickling_lose_nothing(case, tmp_path):
    model, x, y, options = CASES[case]
    fit = gz.fit(model, x, y, restarts=1, **options)
    fit.save(tmp_path / "fit.nc")
    for other in (gz.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(other.predict(x[:3]).to_frame(), fit.predict(x[:3]).to_frame(), rtol=1e-9)
        pd.testing.assert_frame_equal(other.x, fit.x)
        assert list(other.y) == list(y)
        assert (repr(other), other.checks, repr(other.model)) == (repr(fit), fit.checks, repr(model))
        assert set(other.to_arviz().children) == set(fit.to_arviz().children)


@pytest.mark.parametrize(
    "prior",
    [
        dist.HalfNormal(2.0),
        dist.Gamma(2.0, 3.0),
        dist.InverseGamma(2.0, 3.0),
        dist.Uniform(0.1, 2.0),
        dist.TruncatedNormal(1.0, 2.0, low=0.0),
        dist.TruncatedNormal(1.0, 2.0, low=0.0, high=3.0),
        dist.LogNormal(0.0, 1.0).expand([2]).to_event(1),
        dist.TransformedDistribution(dist.HalfNormal(1.0), dist.transforms.PowerTransform(0.5)),
    ],
    ids=lambda prior: type(prior).__name__,
)
@pytest.mark.every_version
def test_priors_are_stored_as_data(prior):
    again, at = rebuild(json.loads(json.dumps(describe(prior)))), np.full(prior.shape(), 0.7)
    assert float(again.log_prob(at)) == pytest.approx(float(prior.log_prob(at)), rel=1e-5)


def test_every_built_in_part_is_stored_as_data():
    kernel = k.PolynomialOf(k.Features(bases.gaussian([0, 1], 0.5)), [1.0, gz.about(1.0)]) + 2 * k.Exp(
        k.Precomputed(np.eye(2))
    )
    model = gz.GP(kernel, lk.Binomial("n"), mean=gz.means.Linear(origin=3.0))
    assert repr(rebuild(json.loads(json.dumps(describe(model))))) == repr(model)


@pytest.mark.slow
def test_a_model_with_a_function_is_passed_to_load(tmp_path):
    def model(function, noise=0.2):
        return gz.GP(k.Modulated(SE, function), lk.Gaussian(noise))

    fit = gz.fit(model(lambda x: jnp.cos(x[..., 0])), X, Y)
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        gz.load(tmp_path / "fit.nc", model(lambda x: jnp.cos(x[..., 0]))).predict(X).mean, fit.predict(X).mean
    )
    with pytest.raises(gz.InputError, match="Pass the model"):
        gz.load(tmp_path / "fit.nc")
    with pytest.raises(gz.InputError, match="other values"):
        gz.load(tmp_path / "fit.nc", model(lambda x: jnp.sin(x[..., 0])))
    with pytest.raises(gz.InputError, match="numbers differ"):
        gz.load(tmp_path / "fit.nc", model(lambda x: jnp.cos(x[..., 0]), 0.3))


def test_a_damaged_or_foreign_file_is_refused(saved):
    content = saved.read_bytes()
    at = content.index(Y.tobytes())
    for damaged in (b"", b"x,y\n1,2\n", content[: len(content) // 2], content[:at] + b"\1" * 8 + content[at + 8 :]):
        saved.write_bytes(damaged)
        with pytest.raises(gz.InputError, match="damaged"):
            gz.load(saved)
    xr.Dataset({"a": 1}).to_netcdf(saved, engine="h5netcdf")
    with pytest.raises(gz.InputError, match="not a fit"):
        gz.load(saved)
    xr.Dataset(attrs={"gpzoo_format": 4}).to_netcdf(saved, engine="h5netcdf")
    with pytest.raises(gz.InputError, match="newer gpzoo"):
        gz.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    fit, before = gz.load(saved), saved.read_bytes()

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space") as failure:
        fit.save(saved)
    assert failure.value.filename == str(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_every_name_under_which_a_released_file_stores_a_class_is_still_known():
    released = {
        "kernels.": "Categorical Constant Coregion Exp Features GammaExponential Linear Matern Modulated Periodic "
        "Polynomial PolynomialOf Precomputed Product RationalQuadratic Scaled Spectrum SquaredExponential Substring "
        "Sum White",
        "likelihoods.": "Bernoulli Binomial Exponential ExponentialFamily Gamma Gaussian Heteroscedastic "
        "NegativeBinomial Poisson Softmax StudentT",
        "means.": "Function Linear",
        "bases.": "gaussian polynomial sigmoid",
        "": "GP Inducing HilbertSpace Vecchia",
    }
    assert {prefix + name for prefix, names in released.items() for name in names.split()} <= set(TAGS)
