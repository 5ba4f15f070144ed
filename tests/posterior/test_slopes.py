"""Slopes against finite differences of the posterior, and against closed forms."""

import io
import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from expected import expects, short_chains

import gpzoo as gz
from gpzoo import bases
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._cli import main
from gpzoo.kernels._smoothness import safe_gap

pytestmark = pytest.mark.slow

GRID = np.arange(30) / 5
Y = np.sin(GRID) + 0.3 * GRID + np.random.default_rng(0).normal(0, 0.1, len(GRID))
NEW = pd.DataFrame({"x": [0.2, 0.2, 1.37, 4.0, 6.0, 6.4]})
"""Training rows, a repeated row, a row between two, and two later cells of the grid."""
NOISE = lk.Gaussian(0.1)
LINE = gz.means.Linear(0.5, 0.25)


def differences(fit, new, column="x", step=1e-4, per=None, **options):
    """The mean and covariance of central differences of f."""
    both = pd.concat([new.assign(**{column: new[column] + sign * step}) for sign in (1, -1)], ignore_index=True)
    prediction = fit.predict(both, **options)
    if isinstance(fit, gz.Fit):
        prediction._keep_joint()  # The means then come from the same compiled code as the covariance.
    size = prediction.latent_mean.size
    secant = np.kron([1, -1], np.eye(size // 2)) / (2 * (per or step))
    return secant @ prediction.latent_mean.ravel(), secant @ prediction.latent_covariance().reshape(size, -1) @ secant.T


def assert_is_the_limit(fit, new=NEW, column="x", step=1e-4, per=None, tolerance=1e-5, **options):
    """A secant of a Matérn 3/2 lacks a variance in proportion to the step, which two steps take out."""
    (mean, fine), (_, coarse) = (differences(fit, new, column, n * step, per and n * per, **options) for n in (1, 2))
    slope, covariance = fit.predict(new, derivative=column, **options), 2 * fine - coarse
    size = np.abs(covariance).max()
    np.testing.assert_allclose(slope.latent_mean.ravel(), mean, atol=tolerance * np.abs(mean).max())
    np.testing.assert_allclose(slope.latent_sd.ravel() ** 2, np.diag(covariance), atol=10 * tolerance * size)
    np.testing.assert_allclose(slope.latent_covariance().reshape(len(mean), -1), covariance, atol=10 * tolerance * size)


SOLVERS = {
    "dense": ("dense", k.Matern(1.0, 2.0, 1.5) * k.Linear(0.3) + k.RationalQuadratic(0.5, 1.0, 2.0) + k.White(0.05)),
    "grid": ("grid", k.SquaredExponential(1.0, 1.5) * k.Periodic(1.0, 1.0, 2.0) + k.Matern(0.5, 1.0)),
    "state space": ("state_space", k.Matern(1.0, 2.0, 1.5) * k.Matern(1.0, 3.0) + k.Matern(0.5, 1.0) + k.Constant(1.0)),
    "seasonal": ("state_space", k.Matern(1.0, 4.0, 1.5) * k.Periodic(1.0, 1.0, 2.0) + k.Linear(0.5)),
    "features": ("features", k.Features(bases.gaussian(np.arange(7.0), 1.0), 1.0) + k.Polynomial(0.1, 1.0)),
    "inducing": (gz.Inducing(12), k.Matern(1.0, 2.0)),
    "vecchia": (gz.Vecchia(29), k.Matern(1.0, 2.0)),
    "hilbert": (gz.HilbertSpace(24, 3.0), k.Matern(1.0, 2.0)),
}


@pytest.mark.parametrize(("solver", "kernel"), SOLVERS.values(), ids=SOLVERS)
@expects("At some inputs the approximation", "\\d+ inputs lie outside", "variance left out")
@pytest.mark.usefixtures("long_grids")
def test_slope_is_the_limit_of_differences_on_every_solver(solver, kernel):
    fit = gz.fit(gz.GP(kernel, NOISE, mean=LINE), GRID, Y, solver=solver)
    assert_is_the_limit(fit, step=3e-4)
    ahead = pd.DataFrame({"x": 6 + np.arange(6) / 5})  # Where the function itself is forecast in a quicker way.
    np.testing.assert_allclose(fit.predict(ahead, derivative=0).mean, differences(fit, ahead)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("likelihood", "y", "latent"),
    [
        (lk.Poisson(), np.round(np.exp(Y)), "laplace"),
        (lk.Bernoulli(), Y > 0.9, "ep"),
        (lk.Softmax(), np.digitize(Y, [0.6, 1.2]), "laplace"),
    ],
)
def test_slope_is_that_of_the_latent_function(likelihood, y, latent):
    assert_is_the_limit(gz.fit(gz.GP(k.Matern(1.0, 2.0), likelihood, mean=0), GRID, y, latent=latent), step=3e-4)


@short_chains
def test_slope_given_sampled_functions():
    model = gz.GP(k.Matern(1.0, 1.0, 1.5), lk.Poisson(), mean=0)
    fit = gz.fit(model, GRID[:12], np.round(np.exp(Y[:12])), latent="mcmc", chains=1, draws=20, warmup=20)
    assert_is_the_limit(fit)


def test_slope_of_one_observation_has_its_closed_form():
    fit = gz.fit(gz.GP(k.Matern(2.0, 3.0, 1.5), lk.Gaussian(1.0), mean=0), [0.0], [5.0], solver="dense")
    x, rate = np.array([0.0, 1.0]), 3**0.5 / 3
    cross = -4 * rate**2 * x * np.exp(-rate * x)
    slope = fit.predict(x, derivative=0)
    np.testing.assert_allclose(slope.latent_mean, cross, atol=1e-12)
    np.testing.assert_allclose(slope.latent_sd**2, 4 * rate**2 - cross**2 / 5, rtol=1e-12)
    draws = slope.sample(20_000)
    np.testing.assert_allclose(np.cov(draws.T), slope.latent_covariance(), rtol=0.06)


class Own(k.Kernel):
    """A user's stationary kernel, given as a function of the difference."""

    shape: object

    def covariance(self, x1, x2):
        return self.shape(x1[:, :1] - x2[:, 0])


class Brownian(k.Kernel):
    def covariance(self, x1, x2):
        return jnp.minimum(x1, x2.T) + 1


def guarded_root(d):
    return jnp.sqrt(jnp.where(d**2 > 1e-24, d**2, 1.0)) * (d**2 > 1e-24)


def three_halves(r):
    return (1 + r) * jnp.exp(-r)


SMOOTH = {
    "guarded root": (lambda d: three_halves(guarded_root(d)), 1.0),
    "bare root": (lambda d: three_halves(jnp.sqrt(d**2)), 1.0),
    "sinc": (lambda d: jnp.sinc(d), np.pi**2 / 3),
    "two scales": (lambda d: jnp.exp(-(d**2) / 2) + 1e-6 * three_halves(1e4 * guarded_root(d)), 101.0),
}
ROUGH = {
    "abs": lambda d: jnp.exp(-jnp.abs(d)),
    "guarded root": lambda d: jnp.exp(-guarded_root(d)),
    "padded root": lambda d: jnp.exp(-jnp.sqrt(d**2 + 1e-12)),
    "nearly smooth": lambda d: jnp.exp(-(guarded_root(d) ** 1.99)),
    "a little of it": lambda d: jnp.exp(-(d**2)) + 1e-6 * jnp.exp(-jnp.abs(d)),
    "nugget": lambda d: jnp.exp(-(d**2)) + 0.1 * (d == 0),
}


@pytest.mark.parametrize(("shape", "variance"), SMOOTH.values(), ids=SMOOTH)
def test_users_smooth_kernel_has_the_right_variance_where_rows_meet(shape, variance):
    fit = gz.fit(gz.GP(Own(shape), lk.Gaussian(1.0), mean=0), [0.0, 1e3], [1.0, 1.0])
    slope = fit.predict([0.0, 1e-16, 1e3], derivative=0)
    np.testing.assert_allclose(slope.latent_mean, 0, atol=1e-3 * variance**0.5)
    np.testing.assert_allclose(slope.latent_covariance()[:2, :2], variance, rtol=1e-5)


@pytest.mark.parametrize(
    "kernel",
    [*map(Own, ROUGH.values()), Brownian(), k.Matern(1.0, 1e6, 0.5), k.GammaExponential(1.0, 1.0, gamma=1.5)],
    ids=[*ROUGH, "Brownian", "Matérn", "gamma"],
)
def test_rough_formula_is_found(kernel):
    assert safe_gap([kernel._evolve(_positions=(0,))], NEW.to_numpy(), 0, GRID) is None


def test_cubic_spline_is_smooth_although_it_is_no_kernel_below_zero():
    class Spline(k.Kernel):
        def covariance(self, x1, x2):
            return jnp.minimum(x1, x2.T) ** 3 / 3 + jnp.abs(x1 - x2.T) * jnp.minimum(x1, x2.T) ** 2 / 2

    assert safe_gap([Spline()._evolve(_positions=(0,))], GRID[1:, None], 0, GRID[1:]) is not None


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e9])
@pytest.mark.parametrize("lengthscale", [1e-5, 1.0, 1e4])
def test_roughness_does_not_depend_on_the_units(unit, lengthscale):
    x = unit * (GRID + 2000)
    for nu in (0.5, 1.5):
        kernel = k.Matern(unit, unit * lengthscale, nu)._evolve(_positions=(0,))
        assert (safe_gap([kernel], x[:, None], 0, x) is None) == (nu == 0.5)


@pytest.fixture(scope="module")
def mixed():
    """A model that is rough in one term along x, and in another along z."""
    kernel = (
        k.SquaredExponential(1.0, 2.0, name="trend", columns="x")
        + k.Periodic(0.5, 1.0, 2.0, name="cycle", columns="x") * Own(lambda d: jnp.exp(-jnp.sqrt(d**2)), columns="z")
        + Own(ROUGH["abs"], name="short", columns="x")
        + k.Categorical(0.3, name="site")
    )
    x = pd.DataFrame({"x": GRID, "z": np.round(np.cos(GRID)), "site": ["a", "b"] * 15, "unused": 1.0})
    return gz.fit(gz.GP(kernel, NOISE, mean=gz.means.Function(lambda x: x[:, 0] ** 2 / 9, columns="x")), x, Y)


def test_rough_kernel_is_refused_by_name_and_the_smooth_terms_are_offered(mixed):
    with pytest.raises(gz.InputError, match=r'kernel "short" \(Own\) is too rough.* are: trend, cycle\.'):
        mixed.predict(mixed.x, derivative="x")


def test_roughness_along_another_column_or_in_another_term_is_no_obstacle(mixed):
    new = NEW.assign(z=1.0, site=list("abcabc"))
    assert_is_the_limit(mixed, new, component=["trend", "cycle", "mean"], step=3e-4)
    np.testing.assert_allclose(mixed.predict(new, "mean", derivative="x").mean, 2 * new.x / 9)
    assert not mixed.predict(new, "site", derivative="x").sd.any()


@pytest.mark.parametrize(
    ("derivative", "message"),
    [("site", "levels"), ("unused", "reads column"), ("X", "Unknown"), (4, "not the order"), (True, "one column")],
)
def test_column_without_a_slope_is_refused(mixed, derivative, message):
    with pytest.raises(gz.InputError, match=message):
        mixed.predict(mixed.x, derivative=derivative)


def test_list_of_components_is_their_sum(mixed):
    new, names = mixed.x[:6], ["trend", "cycle", "short", "site", "mean"]
    whole, listed = mixed.predict(new), mixed.predict(new, component=names)
    np.testing.assert_allclose(listed.latent_covariance(), whole.latent_covariance(), atol=1e-12)
    np.testing.assert_allclose(listed.mean, whole.mean)
    pair = mixed.predict(new, component=("trend", "short", "trend")).mean
    np.testing.assert_allclose(pair, mixed.predict(new, "trend").mean + mixed.predict(new, "short").mean)
    for bad in ([], ["trend", 1], ["trend", "seson"]):
        with pytest.raises(gz.InputError, match="component"):
            mixed.predict(new, component=bad)


def test_components_in_different_factors_are_refused():
    a, b, c, d = (k.Constant(1.0, name=name) for name in "abcd")
    fit = gz.fit(gz.GP((a + b) * (c + d), lk.Gaussian(1.0), mean=0), [0.0], [5.0])
    assert fit.predict([0.0], ["a", "b", "c"]).mean == pytest.approx(4)
    with pytest.raises(gz.InputError, match="different factors"):
        fit.predict([0.0], ["a", "c"])


def test_slope_along_zoned_dates_is_for_each_time_unit_and_survives_saving(tmp_path):
    times = pd.date_range("2021-03-27", periods=60, freq="h", tz="Europe/Paris")
    kernel = k.Periodic(1.0, 1.0, period=1.0, name="day") + k.Matern(1.0, 2.0, 0.5) + k.Matern(1.0, 3.0, name="trend")
    y = np.exp(np.sin(2 * np.pi * times.hour.to_numpy() / 24))
    model = gz.GP(kernel, NOISE, time_unit="day", transform="log")
    fit = gz.fit(model, pd.DataFrame({"t": times}), y, solver="dense")
    fit.save(tmp_path / "fit.nc")
    new, step = pd.DataFrame({"t": times[[3, 20, 30, 41, 50, 59]]}), pd.Timedelta(seconds=20)
    assert_is_the_limit(gz.load(tmp_path / "fit.nc"), new, "t", step, 20 / 86400, 1e-4, component=["day", "trend"])
    truth = 2 * np.pi * np.cos(2 * np.pi * new.t.dt.hour / 24)  # The slope of log y.
    np.testing.assert_allclose(fit.predict(new, "day", derivative="t").mean, truth, atol=1.0)


def test_slope_of_an_average_mixes_its_models_and_their_draws(tmp_path, capsys):
    x, y = pd.DataFrame({"x": GRID, "z": GRID + np.sin(9 * GRID) / 200}), Y
    fits = {
        "x": gz.fit(gz.GP(k.Matern(1.0, gz.about(3, 0.3), columns="x"), NOISE), x[["x"]], y, draws=200),
        "z": gz.fit(gz.GP(k.Matern(1.0, 3.0), NOISE), x[["z"]], y),
    }
    average = gz.average(fits)
    assert average.weights.min() > 0.05
    assert_is_the_limit(average, NEW.assign(z=NEW.x), draws=5)
    lower, upper = average.predict(NEW.assign(z=1.0), draws=5, derivative="x").interval()
    assert lower[0] <= 1e-9 < upper[0]  # The model without x puts its weight on a slope of zero.

    average.save(tmp_path / "both.nc")
    NEW.assign(z=1.0).to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(tmp_path / "both.nc"), str(tmp_path / "new.csv"), "--derivative", "x"]) == 0
    out, err = capsys.readouterr()
    expected = average.weights["x"] * fits["x"].predict(NEW, derivative="x").mean
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))["mean"], expected)
    assert 'the change in "y" for each unit of "x"' in err


@expects("error in the kernel's variance")
def test_series_that_suffices_for_the_function_warns_about_its_slope():
    fit = gz.fit(gz.GP(k.Matern(1.0, 2.0, 1.5), NOISE, mean=LINE), GRID, Y, solver=gz.HilbertSpace(40))
    exact = gz.fit(fit.model, GRID, Y, solver="dense").predict(NEW[:4], derivative=0)
    with pytest.warns(gz.FitWarning, match="that of the slope"):
        slope = fit.predict(NEW[:4], derivative=0)
    assert not fit.predict(NEW[:4]).warnings
    assert (slope.sd < 0.95 * exact.sd).any()


def test_report_draws_the_slope_of_the_trend_in_its_units(tmp_path):
    time = pd.date_range("2001-01", periods=48, freq="MS")
    pd.DataFrame({"date": time, "level": np.arange(48) / 4 + np.sin(np.arange(48) * np.pi / 6)}).to_csv(
        tmp_path / "lake.csv", index=False
    )
    (tmp_path / "lake.py").write_text(
        "import gpzoo as gz\nfrom gpzoo import kernels as k\n"
        "kernel = k.Matern(30.0, 30.0, name='trend') + k.Periodic(1.0, 1.0, 1.0) + k.Matern(0.01, 2.0, 0.5)\n"
        "model = gz.GP(kernel, gz.likelihoods.Gaussian(0.01))\n"
    )
    (tmp_path / "lake.toml").write_text(
        'format = 1\nmodels = [{ path = "lake.py" }]\nmethods = [{ hyper = "ml2", solver = "dense" }]\n'
        'datasets = [{ path = "lake.csv", y = "level", units = { level = "cm" } }]\n[split]\nfolds = 2\n'
    )
    gz.run(tmp_path / "lake.toml", out=tmp_path / "out")
    assert (
        "The slope of trend, with that of the model&#39;s mean, in cm a year"
        in (tmp_path / "out/report.html").read_text()
    )
    records = [json.loads(path.read_text()) for path in (tmp_path / "out").rglob("*.json")]
    (growth,) = [record["curves"]["growth"] for record in records if "curves" in record]
    np.testing.assert_allclose(growth["mean"], 3, atol=0.1)
    assert (np.diff([growth["interval"][0], np.full(48, 3), growth["interval"][1]], axis=0) > 0).all()
