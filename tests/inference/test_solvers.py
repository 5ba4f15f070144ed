from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from expected import expects, short_chains
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import condition, density_and_gradient, differences, log_marginal, squared_exponential, wave
from scipy.stats import multivariate_normal, norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import gpzoo as gz
from gpzoo import bases
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._inference.setup import set_up
from gpzoo._model.training import training_set
from gpzoo._posterior.prior import without_y
from gpzoo._runtime.compiling import compiled

RNG = np.random.default_rng(0)
GRID = RNG.permutation(np.delete(np.arange(64), [1, 20, 21, 22, 50])) / 4
NOISE = RNG.normal(size=len(GRID))
Y = np.sin(GRID) + 0.3 * NOISE
NEW = np.array([7.3, -2.0, 0.0, 5.25, 15.75, 19.0])


def nested(p):
    """Sums of products of sums for each fast solver; `p` makes each parameter."""
    matern = [k.Matern(p(1.2), p(2.0), nu, name=f"m{i}") for i, nu in enumerate((0.5, 1.5, 2.5))]
    last = k.Constant(p(0.5), name="level") + k.White(p(0.1), name="white")
    return {
        "grid": (k.SquaredExponential(p(1.0), p(6.0), name="m0") + matern[1]) * k.Periodic(1.0, p(1.0), 3.0) + last,
        "state_space": (matern[0] + matern[1]) * k.Matern(1.0, p(9.0), 1.5) + 2 * matern[2] + last,
        "features": (k.Features(bases.gaussian([2, 8, 14], 2.0), p(1.0), name="m0") + k.Linear(p(0.1)))
        * k.Polynomial(0.1, p(2.0), 2)
        + last,
    }


def same_fits(fast, dense, new, component=None):
    assert fast.log_marginal_likelihood == pytest.approx(dense.log_marginal_likelihood, abs=1e-7)
    for part in {None, component}:
        a, b = fast.predict(new, part), dense.predict(new, part)
        np.testing.assert_allclose([a.mean, a.sd, a.latent_sd], [b.mean, b.sd, b.latent_sd], rtol=1e-6, atol=1e-7)
        np.testing.assert_allclose(a.latent_covariance(), b.latent_covariance(), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(*(fit.to_arviz()["log_likelihood/y"] for fit in (fast, dense)), rtol=1e-6, atol=1e-7)


def test_exact_inference_equals_scikit_learn():
    x, y = wave()
    peer = GaussianProcessRegressor(2.25 * sk.RBF(0.7), alpha=0.04, optimizer=None).fit(x[:, None], y)
    mean, covariance = peer.predict(NEW[:, None], return_cov=True)
    fit = gz.fit(gz.GP(k.SquaredExponential(1.5, 0.7), lk.Gaussian(0.2), mean=0), x, y)
    assert fit.log_marginal_likelihood == pytest.approx(peer.log_marginal_likelihood_value_, abs=1e-9)
    np.testing.assert_allclose(fit.predict(NEW).mean, mean, atol=1e-10)
    np.testing.assert_allclose(fit.predict(NEW).latent_covariance(), covariance, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["grid", "state_space", "features"])
def test_fast_solver_matches_dense_in_value_prediction_and_leave_one_out(solver):
    model = gz.GP(nested(float)[solver], lk.Gaussian(0.3))
    fast = gz.fit(model, GRID, Y, solver=solver)
    assert fast.solver == solver
    same_fits(fast, gz.fit(model, GRID, Y, solver="dense"), NEW, "m0")


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["grid", "state_space", "features"])
def test_fast_solver_matches_dense_and_finite_differences_in_gradient(solver):
    model = gz.GP(nested(gz.about)[solver], lk.Gaussian(gz.about(0.3)), mean=dist.Normal())
    names = [parameter.name for parameter in without_y(model, GRID, observed=True).learned]
    values = dict(zip(names, np.random.default_rng(1).uniform(0.3, 1.5, len(names)), strict=True))
    fast, dense = (density_and_gradient(model, GRID, Y, solver=name) for name in (solver, "dense"))
    assert fast(values)[0] == pytest.approx(dense(values)[0], abs=1e-7)
    for name, expected in differences(lambda v: dense(v)[0], values, 1e-4).items():
        assert fast(values)[1][name] == pytest.approx(dense(values)[1][name], rel=1e-6, abs=1e-7)
        assert fast(values)[1][name] == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "latent"), [("state_space", "laplace"), ("features", "laplace"), ("state_space", "ep")]
)
def test_fast_solver_matches_dense_for_classes(solver, latent):
    kernel = k.Matern(None, 2.0, 1.5) if solver == "state_space" else k.Features(bases.gaussian([2, 5, 8, 11, 14], 2.0))
    model, labels = gz.GP(kernel, lk.Bernoulli("probit")), np.sin(GRID) + NOISE > 0
    fast, dense = (gz.fit(model, GRID, labels, latent, "map", name, restarts=1) for name in (solver, "dense"))
    assert fast.hyperparameters == pytest.approx(dense.hyperparameters, rel=1e-5, abs=1e-6)
    same_fits(fast, dense, NEW)


@pytest.mark.slow
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.floats(0.1, 10), st.floats(0.1, 30), st.floats(0.02, 2), st.integers(0, 1000))
def test_all_exact_solvers_agree(amplitude, lengthscale, noise, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.permutation(np.delete(np.arange(64), 1 + rng.choice(62, 5, replace=False))) / 4, rng.normal(size=59)
    gram = amplitude**2 * sk.Matern(lengthscale, nu=1.5)(x[:, None])
    model = gz.GP(k.Matern(amplitude, lengthscale, 1.5), lk.Gaussian(noise), mean=0)
    for solver in ("dense", "grid", "state_space"):
        assert gz.fit(model, x, y, solver=solver).log_marginal_likelihood == pytest.approx(
            log_marginal(gram, noise, y), rel=1e-7
        )
    model = gz.GP(k.Linear(amplitude), lk.Gaussian(noise), mean=0)
    expected = log_marginal(amplitude**2 * np.outer(x, x), noise, y)
    assert gz.fit(model, x, y, solver="features").log_marginal_likelihood == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("pure", ["", pytest.param("1", marks=pytest.mark.slow)], ids=["native", "pure JAX"])
def test_state_space_gradient_of_sums_and_products_matches_scikit_learn(pure, monkeypatch):
    monkeypatch.setenv("GPZOO_PURE_JAX", pure)
    rng = np.random.default_rng(4)
    # Repeated times, and a gap over which the shortest kernel's exponential underflows.
    x = np.append(np.round(rng.uniform(0, 10, 50), 1), 2000 + rng.uniform(0, 10, 10))
    y, flat = np.sin(x) + 0.3 * rng.normal(size=60), dist.Uniform(0.0, 10.0)
    a, b, c = (k.Matern(1.0, flat, nu, name=name) for name, nu in zip("abc", (0.5, 1.5, 2.5), strict=True))
    model = gz.GP(b * (a + k.Constant(flat, name="level")) * c, lk.Gaussian(flat), mean=0)
    values = {"a.lengthscale": 0.8, "b.lengthscale": 3.0, "c.lengthscale": 1.7, "level.amplitude": 0.6, "noise": 0.4}
    value, gradient = density_and_gradient(model, x, y, solver="state_space")(values)

    def textbook(v):
        a, b, c = (sk.Matern(float(v[f"{name}.lengthscale"]), nu=0.5 + i)(x[:, None]) for i, name in enumerate("abc"))
        return log_marginal(b * (a + v["level.amplitude"] ** 2) * c, v["noise"], y)

    assert value + 5 * np.log(10) == pytest.approx(textbook(values), abs=1e-9)
    for name, expected in differences(textbook, values).items():
        np.testing.assert_allclose(gradient[name], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "nu", [1.5, pytest.param(0.5, marks=pytest.mark.slow), pytest.param(2.5, marks=pytest.mark.slow)]
)
def test_state_space_joint_covariance_matches_scikit_learn_wherever_the_points_fall(nu):
    rng = np.random.default_rng(3)
    x = np.round(rng.uniform(0, 20, 70), 1)  # Some times are repeated.
    y = np.sin(x) + 0.3 * rng.normal(size=70)
    # Between the rows, on them, twice over, on the first and the last, and beyond both ends.
    new = rng.permutation([*rng.uniform(-3, 23, 40), *x[:8], *x[:3], x.min(), x.max(), -1.0, -1.0, 21.0, 21.0, 1e4])
    peer = GaussianProcessRegressor(1.44 * sk.Matern(3.0, nu=nu) + 0.25, alpha=0.09, optimizer=None).fit(x[:, None], y)
    model = gz.GP(k.Matern(1.2, 3.0, nu) + k.Constant(0.5), lk.Gaussian(0.3), mean=0)
    fit = gz.fit(model, x, y, solver="state_space")
    for points in (new, new[:1]):
        mean, covariance = peer.predict(points[:, None], return_cov=True)
        np.testing.assert_allclose(fit.predict(points).latent_covariance(), covariance, atol=1e-10)
        observed = multivariate_normal(mean, covariance + 0.09 * np.eye(len(points)))
        assert fit.predict(points).joint_log_density(np.sin(points)) == pytest.approx(observed.logpdf(np.sin(points)))


@pytest.mark.slow
def test_a_long_series_has_a_joint_distribution_over_many_points():
    # With hardly any noise, Matérn 1/2 beyond the data is the Ornstein–Uhlenbeck process started at the last row.
    x, ahead = np.linspace(-1e5, 0, 300_001), np.linspace(0.01, 9, 2000)
    model = gz.GP(k.Matern(1.0, 2.0, 0.5), lk.Gaussian(1e-6), mean=0)
    found = gz.fit(model, x, np.sin(x), solver="state_space").predict(ahead).latent_covariance()
    expected = np.exp(-np.abs(ahead[:, None] - ahead) / 2) - np.exp(-(ahead[:, None] + ahead) / 2)
    np.testing.assert_allclose(found, expected, atol=1e-10)


class Subclass(k.SquaredExponential):
    """Not the plain squared exponential, so that the dense solver takes it tile by tile."""

    def profile(self, r2):
        return jnp.exp(-r2 / 2)


@pytest.mark.parametrize(
    ("kind", "pure"),
    [(k.SquaredExponential, ""), (k.SquaredExponential, "1"), pytest.param(Subclass, "", marks=pytest.mark.slow)],
    ids=["fused", "fused in pure JAX", "tiled"],
)
def test_dense_gradient_matches_the_textbook(kind, pure, monkeypatch):
    monkeypatch.setenv("GPZOO_PURE_JAX", pure)
    rng = np.random.default_rng(2)
    x, y, scales = rng.normal(size=(301, 3)), rng.normal(size=301), np.array([0.7, 1.3, 2.0])
    flat = dist.Uniform(0.0, 10.0)
    model = gz.GP(kind(flat, flat, ard=True, name="k"), lk.Gaussian(flat), mean=0)
    values = {"k.amplitude": 1.2, "k.lengthscale": scales, "noise": 0.5}
    value, gradient = density_and_gradient(model, x, y)(values)

    def textbook(v):
        return log_marginal(squared_exponential(x, x, v["k.amplitude"], v["k.lengthscale"]), v["noise"], y)

    assert value + 5 * np.log(10) == pytest.approx(textbook(values), abs=1e-8)
    for name, expected in differences(textbook, values).items():
        np.testing.assert_allclose(gradient[name], expected, rtol=1e-6)


def chosen(kernel, x, likelihood=None, solver="auto"):
    model = gz.GP(kernel, likelihood or lk.Gaussian())
    return set_up(training_set(model, x, np.arange(len(x)) % 2), model.likelihood.methods[0], "ml2", solver).plan


def test_auto_picks_the_cheapest_exact_solver_and_says_why():
    even, uneven = np.arange(400.0), np.random.default_rng(0).uniform(size=400)
    months = pd.date_range("1990-01-31", periods=400, freq="ME")
    assert chosen(k.SquaredExponential(), even).solver.name == "grid"
    assert chosen(k.SquaredExponential(), months).solver.name == "grid"
    assert "rounded months" in chosen(k.SquaredExponential(), np.round(1990 + (even + 0.5) / 12, 3)).reason
    assert chosen(k.SquaredExponential(), np.round(1990 + even / 12 + 0.002 * (even % 3), 3)).solver.name == "dense"
    assert chosen(k.Matern(), uneven).solver.name == "state_space"
    assert chosen(k.Linear() + k.Constant(), uneven).solver.name == "features"
    assert chosen(k.Features(bases.polynomial(30)), uneven[:20]).solver.name == "dense"
    assert "not on a regular grid" in chosen(k.SquaredExponential(), uneven).reason
    assert "same in every row" in chosen(k.SquaredExponential(), even, lk.Bernoulli()).reason
    with pytest.raises(gz.InputError, match="not made of Matérn"):
        chosen(k.SquaredExponential(), even, solver="state_space")


def test_a_job_too_large_for_memory_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setenv("GPZOO_MEMORY_GB", "8")
    with pytest.raises(gz.InputError, match=r"needs about 240 GB.*Inducing"):
        gz.fit(gz.GP(k.SquaredExponential()), np.random.default_rng(0).normal(size=(100_000, 2)), np.arange(100_000))


@pytest.mark.slow
@expects("the solver's error")
def test_grid_gives_way_to_dense_where_it_loses_accuracy():
    x = np.arange(200.0)
    y = 100 * np.sin(x / 40) + 1e-4 * np.random.default_rng(0).normal(size=200)
    model = gz.GP(k.SquaredExponential(100.0, 60.0), lk.Gaussian(1e-4), mean=0)
    auto, dense, forced = (gz.fit(model, x, y, solver=solver) for solver in ("auto", "dense", "grid"))
    assert auto.solver == "dense"
    assert "lost accuracy" in auto.solver_reason
    assert auto.log_marginal_likelihood == dense.log_marginal_likelihood
    assert not forced.trusted


@pytest.mark.slow
@short_chains
def test_each_draw_has_the_right_likelihood_when_the_grid_fails_at_only_some(monkeypatch):
    # About half the draws lose accuracy. Whether the optimum does too is a matter of rounding, so it is not asked.
    monkeypatch.setattr("gpzoo._fit.search.on_dense_solver", lambda setup, where: None)
    x = np.random.default_rng(0).permutation(100) * 1.0
    y = np.sin(x / 10) + 1e-4 * np.random.default_rng(0).normal(size=100)[x.astype(int)]
    model = gz.GP(k.SquaredExponential(1.0, 20.0), lk.Gaussian(dist.LogNormal(np.log(1e-4), 1.0)), mean=0)
    fit = gz.fit(model, x, y, hyper="bayes", draws=100, chains=2)
    assert "at some draws" in fit.solver_reason
    tree, gram = fit.to_arviz(), squared_exponential(x, x, 1.0, 20.0)
    for draw in np.ndindex(2, 100):
        values, vectors = np.linalg.eigh(gram + tree["posterior/noise"].values[draw] ** 2 * np.eye(100))
        joint = norm.logpdf(y @ vectors, scale=np.sqrt(values)).sum()
        alpha, diagonal = vectors @ (y @ vectors / values), vectors**2 @ (1 / values)
        assert tree["sample_stats/log_joint_likelihood"].values[draw] == pytest.approx(joint, abs=1e-4)
        left_out = norm.logpdf(alpha / diagonal, scale=diagonal**-0.5)
        np.testing.assert_allclose(tree["log_likelihood/y"].values[draw], left_out, atol=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("long_grids")
def test_grid_with_many_gaps_matches_the_textbook():
    rng = np.random.default_rng(3)
    x = np.sort(rng.choice(2500, 600, replace=False)).astype(float)
    y = rng.normal(size=600)
    fit = gz.fit(gz.GP(k.SquaredExponential(1.0, 9.0), lk.Gaussian(0.5), mean=0), x, y, solver="grid")
    assert fit.log_marginal_likelihood == pytest.approx(
        log_marginal(squared_exponential(x, x, 1.0, 9.0), 0.5, y), abs=1e-6
    )


def test_weights_equal_bayesian_linear_regression():
    x, y = wave()
    phi = np.vander(x, 3, increasing=True)
    covariance = np.linalg.inv(phi.T @ phi / 0.04 + np.eye(3) / 4)
    weights = gz.fit(gz.GP(k.Features(bases.polynomial(2), 2.0), lk.Gaussian(0.2), mean=0), x, y).weights()
    np.testing.assert_allclose(weights.covariance, covariance, rtol=1e-8)
    np.testing.assert_allclose(weights.mean, covariance @ phi.T @ y / 0.04, rtol=1e-8)


@pytest.mark.parametrize("solver", ["dense", "features"])
def test_an_unseen_level_is_predicted_from_the_prior(solver):
    fit = gz.fit(gz.GP(k.Categorical(2.0), lk.Gaussian(1.0), mean=0), ["a", "a", "b"], [1.0, 2.0, 5.0], solver=solver)
    prediction = fit.predict(["a", "new"])
    np.testing.assert_allclose([prediction.mean, prediction.latent_sd], [[4 / 3, 0], [2 / 3, 2]], atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("latent", ["exact", pytest.param("ep", marks=pytest.mark.slow)])
@expects("At some inputs", "correlation of neighbouring", "variance left out", "variance missed")
def test_inducing_points_give_the_variational_bound(latent):
    x, y = wave(60)
    fit = gz.fit(gz.GP(k.SquaredExponential(1.0, 1.0), lk.Gaussian(0.2), mean=0), x, y, latent, solver=gz.Inducing(6))
    z = fit._setup.plan.solver.points[:, 0]

    def nystrom(a, b):
        return squared_exponential(a, z, 1, 1) @ np.linalg.solve(
            squared_exponential(z, z, 1, 1), squared_exponential(z, b, 1, 1)
        )

    bound = log_marginal(nystrom(x, x), 0.2, y) - (60 - np.trace(nystrom(x, x))) / 0.08
    mean, covariance = condition(nystrom(x, x), nystrom(x, NEW), squared_exponential(NEW, NEW, 1, 1), 0.2, y)
    assert fit.log_marginal_likelihood == pytest.approx(bound, abs=1e-5)
    assert fit.approximate
    assert any("too few" in text for text in fit.warnings)
    with pytest.warns(gz.FitWarning, match="3 inputs lie outside"):
        prediction = fit.predict(NEW)
    np.testing.assert_allclose([prediction.mean, prediction.latent_sd**2], [mean, np.diag(covariance)], atol=1e-7)
    assert fit.predict(NEW[:1]).sd[0] == pytest.approx(prediction.sd[0], rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("solver", [gz.Inducing(30), gz.HilbertSpace(80, 3.0)], ids=repr)
@pytest.mark.parametrize(("latent", "hyper"), [("exact", "ml2"), ("exact", "loo"), ("ep", "map")])
def test_enough_features_give_the_dense_fit(solver, latent, hyper):
    x, y = wave(60)
    model = gz.GP(k.SquaredExponential(), lk.Gaussian() if latent == "exact" else lk.Poisson())
    y = y if latent == "exact" else np.random.default_rng(1).poisson(np.exp(1 + np.sin(x)))
    rough, dense = (gz.fit(model, x, y, latent, hyper, how, restarts=1) for how in (solver, "dense"))
    assert not rough.warnings
    assert rough.hyperparameters == pytest.approx(dense.hyperparameters, rel=5e-3)
    a, b = rough.predict(x[:5]), dense.predict(x[:5])
    np.testing.assert_allclose([a.mean, a.sd], [b.mean, b.sd], rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(*(fit.to_arviz()["log_likelihood/y"] for fit in (rough, dense)), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("latent", ["laplace", "ep"])
def test_few_inducing_points_give_the_gradient_of_their_value(latent):
    x, y = wave(40)
    model = gz.GP(k.SquaredExponential(name="k"), lk.Bernoulli())
    density, values = (
        density_and_gradient(model, x, y > 0, latent=latent, solver=gz.Inducing(4)),
        {"k.amplitude": 2.0, "k.lengthscale": 1.5, "mean": 0.2},
    )
    for name, expected in differences(lambda v: density(v)[0], values).items():
        assert density(values)[1][name] == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_hilbert_features_cover_matern_periodic_and_two_columns():
    x = np.random.default_rng(0).uniform(0, 10, (50, 2))
    kernel = k.Matern(1.0, [3.0, 4.0]) + k.SquaredExponential(1.0, 5.0, columns=0) * k.Periodic(
        1.0, 1.0, 2.0, columns=0
    )
    model, y = gz.GP(kernel, lk.Gaussian(0.5)), np.sin(x[:, 0])
    rough, dense = (gz.fit(model, x, y, solver=how) for how in (gz.HilbertSpace(24, 3.0), "dense"))
    np.testing.assert_allclose(rough.predict(x).mean, dense.predict(x).mean, atol=5e-3)
    with pytest.warns(gz.FitWarning, match="outside the features' domain"):
        rough.predict([[25.0, 5.0]])


@pytest.mark.slow
@pytest.mark.parametrize("solver", [gz.Inducing(5), gz.HilbertSpace(5)], ids=repr)
def test_too_few_features_warn_even_when_the_fit_calls_the_signal_noise(solver):
    x, y = wave(300)
    with pytest.warns(gz.FitWarning, match="too few"):
        gz.fit(gz.GP(k.SquaredExponential()), x, np.sin(5 * x) + 0.1 * y, hyper="ml2", solver=solver, restarts=1)


def _densities(problem, thetas):
    def one(which, theta):
        method = problem.at(problem.layout.values(theta))
        sites = method.update()
        return getattr(method.covariance, which)(sites.mean - method.mean, sites.variance).value

    return jax.vmap(partial(one, "log_value"))(thetas), jax.lax.map(partial(one, "log_density"), thetas)


@pytest.mark.slow
@pytest.mark.parametrize("pure", ["", "1"], ids=["native", "pure JAX"])
@pytest.mark.parametrize(
    ("solver", "kernel", "x"),
    [
        ("grid", k.Matern(), np.arange(50.0)),
        ("grid", k.Matern(), GRID),
        ("grid", k.Matern(), GRID[:40]),
        ("dense", k.Matern(), GRID),
        ("dense", k.SquaredExponential(), GRID),
        ("state_space", k.Matern(), GRID),
        ("features", k.Polynomial(), GRID),
        (gz.Inducing(6), k.Matern(), GRID),
    ],
    ids=["no gaps", "few gaps", "many gaps", "dense", "fused", "state space", "features", "inducing"],
)
def test_a_batch_of_values_equals_the_density_that_has_a_gradient(solver, kernel, x, pure, monkeypatch):
    monkeypatch.setenv("GPZOO_PURE_JAX", pure)
    problem = set_up(training_set(gz.GP(kernel, mean=0), x, np.sin(x)), "exact", "ml2", solver).problem
    thetas = np.random.default_rng(0).uniform(0.2, 2, (5, 3))
    np.testing.assert_allclose(*compiled(partial(_densities), problem)(thetas), rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rough", "fine"), [(gz.HilbertSpace(60), gz.HilbertSpace(400)), (gz.Inducing(25), gz.Inducing(250))], ids=repr
)
@expects("variance missed")
def test_an_approximation_warns_if_and_only_if_its_latent_sd_is_off(rough, fine):
    x, y = wave(2000, noise=0.1)
    model, new = gz.GP(k.Matern(1.0, 2.0, 1.5), lk.Gaussian(0.1), mean=0), np.linspace(1, 9, 50)
    exact = gz.fit(model, x, y).predict(new).latent_sd
    with pytest.warns(gz.FitWarning, match="variance left out, as a share of the posterior's"):
        fit = gz.fit(model, x, y, solver=rough)
    with pytest.warns(gz.FitWarning, match="leaves out a variance"):
        assert np.abs(fit.predict(new).latent_sd / exact - 1).max() > 0.1
    fit = gz.fit(model, x, y, solver=fine)
    assert not fit.warnings + fit.predict(new).warnings
    np.testing.assert_allclose(fit.predict(new).latent_sd, exact, rtol=0.05)


@pytest.mark.parametrize(
    "kernel",
    [k.SquaredExponential(1.0, 0.05), *(k.Matern(1.0, 0.1, nu) for nu in (0.5, 1.5, 2.5)), k.Periodic(1.0, 0.1, 1.0)],
    ids=repr,
)
def test_a_series_states_the_variance_that_it_lacks_far_from_its_walls(kernel):
    def both(kernel):
        width, x = jnp.ones(1), jnp.linspace(-0.2, 0.2, 201)[:, None]
        return kernel._series_tail(width, 15), 1 - (kernel._series(x, width, 15) ** 2).sum(1).mean()

    np.testing.assert_allclose(*compiled(both, kernel)(), rtol=0.02)
