"""Vecchia's approximation, against the dense solver and against its own definition worked out by brute force."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from expected import expects
from numpyro.infer.util import potential_energy
from scipy import stats
from scipy.spatial.distance import cdist, pdist

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._inference.optimise import Optimiser
from gpzoo._inference.solvers.vecchia.metric import Metric
from gpzoo._inference.solvers.vecchia.neighbours import NONE, Atlas
from gpzoo._inference.solvers.vecchia.ordering import max_min_order
from gpzoo._model.coordinates import make_space
from gpzoo._native.blocks import solve_blocks

slow = pytest.mark.slow


class Brownian(k.Kernel):
    amplitude: k.Parameter = k.parameter("amplitude")

    def covariance(self, x1, x2):
        return self.amplitude**2 * jnp.minimum(x1, x2.T)


def table(rows, seed):
    rng = np.random.default_rng(seed)
    columns = {"a": rng.uniform(0.1, 1, rows), "b": rng.uniform(0, 100, rows), "site": rng.choice(list("pqr"), rows)}
    return pd.DataFrame(columns | {"sd": rng.uniform(0.05, 0.3, rows)})


def mixed(a=None, b=None, c=None, lengths=None):
    """A kernel of distance, a product with levels, a user's kernel, white noise, known noise and a mean."""
    smooth = k.Matern(a, lengths, ard=True, columns=["a", "b"], name="smooth")
    groups = k.Periodic(b, 1.0, 40.0, columns="b", name="cycle") * k.Categorical(1.0, columns="site")
    kernel = smooth + groups + Brownian(c, columns="a", name="walk") + k.White(0.05)
    mean = gz.means.Linear(columns="a") if a is None else 0.3
    return gz.GP(kernel, lk.Gaussian(None if a is None else 0.1, known_sd="sd"), mean=mean)


X, NEW = table(27, 0), table(7, 1)
Y = np.sin(5 * X["a"]) + X["b"] / 100


def exponential(x1, x2):
    return 4 * np.exp(-cdist(x1, x2) / 0.3)


ROUGH = gz.GP(k.Matern(2.0, 0.3, nu=0.5), lk.Gaussian(0.2), mean=0)


@pytest.fixture(scope="module")
def gap():
    """A rough field with a hole in it, fitted with few neighbours."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(900, 2))
    x = x[np.hypot(*(x - 0.5).T) > 0.25]
    gram = exponential(x, x) + 0.04 * np.eye(len(x))
    y = np.linalg.cholesky(gram) @ rng.standard_normal(len(x))
    new = np.vstack([rng.uniform(0.3, 0.7, (30, 2)), x[:3], [[3.0, -2.0]]])
    return gz.fit(ROUGH, x, y, solver=gz.Vecchia(10)), x, y, gram, new


@slow
def test_with_all_earlier_rows_the_density_and_its_gradient_are_the_dense_ones():
    rng = np.random.default_rng(0)
    shapes = {"smooth.lengthscale": 2, "mean.slope": 1}
    names = ["smooth.amplitude", "cycle.amplitude", "walk.amplitude", "noise", "mean.intercept", *shapes]
    point = {name: 0.3 * rng.normal(size=shapes.get(name, ())) for name in names}
    point["smooth.lengthscale"] += [0, 3]

    def evaluated(solver):
        model = mixed().as_numpyro(X, Y, solver=solver)
        return jax.tree.leaves(jax.jit(jax.value_and_grad(lambda at: potential_energy(model, (), {}, at)))(point))

    with jax.enable_x64(True):
        np.testing.assert_allclose(*(np.hstack(evaluated(solver)) for solver in (gz.Vecchia(26), "dense")), rtol=1e-9)


@slow
def test_with_all_rows_as_neighbours_every_prediction_is_the_dense_one():
    model = mixed(1.0, 0.5, 0.7, [0.4, 60.0])
    fit, dense = (gz.fit(model, X, Y, solver=solver) for solver in (gz.Vecchia(26), "dense"))
    assert fit.log_marginal_likelihood == pytest.approx(dense.log_marginal_likelihood, abs=1e-9)
    for component in (None, "walk"):
        found, right = (one.predict(NEW, component) for one in (fit, dense))
        np.testing.assert_allclose([found.mean, found.sd], [right.mean, right.sd], atol=1e-10)
        np.testing.assert_allclose(found.latent_covariance(), right.latent_covariance(), atol=1e-10)
    found, right = fit.predict_loo(), dense.predict_loo()
    np.testing.assert_allclose([found.mean, found.sd], [right.mean, right.sd], atol=1e-9)
    np.testing.assert_allclose(fit.loo_pit(), dense.loo_pit(), atol=1e-9)


@slow
@expects("nats that more neighbours")
def test_slopes_are_differences_of_the_mean_and_its_covariance(gap):
    _, x, y, _, new = gap
    fit = gz.fit(gz.GP(k.Matern(2.0, 0.3), lk.Gaussian(0.2)), x, y, solver=gz.Vecchia(10))
    slope, step = fit.predict(new[:4], derivative="x1"), np.array([0, 1e-6])
    located = fit._setup.plan.solver.located
    above, below = (np.sort(located(new[:4] + sign * step)[:, 2:]) for sign in (1, -1))
    assert (above == below).all()  # The mean jumps where the neighbours change.
    values = fit.predict(np.vstack([new[:4] + step, new[:4] - step]))
    differences = np.hstack([np.eye(4), -np.eye(4)]) / 2e-6
    np.testing.assert_allclose(slope.latent_mean, differences @ values.mean, rtol=1e-5)
    np.testing.assert_allclose(
        slope.latent_covariance(), differences @ values.latent_covariance() @ differences.T, atol=1e-2
    )


@slow
def test_an_output_borrows_from_another_in_other_units_as_it_does_on_the_dense_solver():
    rng = np.random.default_rng(0)
    places = pd.DataFrame(rng.uniform(size=(150, 2)), columns=["a", "b"])
    shared, own = rng.standard_normal((2, 150)) @ np.linalg.cholesky(exponential(places, places)).T
    x = pd.concat([places.assign(metal="zinc"), places.assign(metal="lead")], ignore_index=True)
    y = np.concatenate([100 * shared, shared + 0.5 * own]) + np.repeat([10, 0.1], 150) * rng.standard_normal(300)
    model = gz.GP(k.Coregion(columns="metal") * k.Matern(lengthscale=0.3, nu=0.5), lk.Gaussian(by="metal"))
    found, right = (
        gz.fit(model, x[:260], y[:260], hyper="map", restarts=1, solver=solver).predict(x[260:])
        for solver in (gz.Vecchia(), "dense")
    )
    assert np.abs((found.mean - right.mean) / right.sd).max() < 0.2
    np.testing.assert_allclose(found.sd, right.sd, rtol=0.05)


@slow
def test_the_likelihood_is_the_product_of_conditionals_on_the_nearest_earlier_rows(gap):
    fit, x, y, gram, _ = gap
    order, total = fit._setup.plan.solver.saved()["order"], 0.0
    for rank, row in enumerate(order):
        near = order[np.argsort(cdist(x[[row]], x[order[:rank]])[0])[:10]]
        weights = np.linalg.solve(gram[np.ix_(near, near)], gram[near, row])
        total += stats.norm.logpdf(y[row], weights @ y[near], np.sqrt(gram[row, row] - weights @ gram[near, row]))
    assert fit.log_marginal_likelihood == pytest.approx(total, abs=1e-8)
    assert not fit.warnings


@slow
def test_the_joint_covariance_is_that_of_the_errors_of_the_means(gap):
    fit, x, y, gram, new = gap
    cross, weights = exponential(x, new), np.zeros((len(new), len(x)))
    atlas = fit._setup.plan.solver.atlas
    for point, near in enumerate(atlas.order[atlas.around(new, 40)]):
        weights[point, near] = np.linalg.solve(gram[np.ix_(near, near)], cross[near, point])
    errors = exponential(new, new) - weights @ cross - cross.T @ weights.T + weights @ gram @ weights.T
    found = fit.predict(new)
    np.testing.assert_allclose(found.mean, weights @ y, atol=1e-10)
    np.testing.assert_allclose(found.latent_sd**2, np.diag(errors), atol=1e-10)
    np.testing.assert_allclose(found.latent_covariance(), errors, atol=1e-10)


@slow
def test_predictions_in_a_gap_are_nearer_the_exact_ones_than_the_nearest_rows_would_make_them(gap):
    fit, x, _, gram, new = gap
    cross, inside = exponential(x, new), slice(30)

    def variance(point, near):
        return 4 - cross[near, point] @ np.linalg.solve(gram[np.ix_(near, near)], cross[near, point])

    exact = 4 - (cross * np.linalg.solve(gram, cross)).sum(0)[inside]
    nearest = np.array([variance(point, np.argsort(-cross[:, point])[:40]) for point in range(30)])
    excess = fit.predict(new).latent_sd[inside] ** 2 / exact - 1
    assert 0 < excess.mean() < (nearest / exact - 1).mean()


@slow
def test_a_row_that_is_left_out_is_predicted_nearly_as_well_as_from_all_the_others_and_never_better(gap):
    fit, _, y, gram, _ = gap
    precision, found = np.linalg.inv(gram), fit.predict_loo()
    excess = found.latent_sd**2 / (1 / np.diag(precision) - 0.04) - 1
    assert 0 < excess.min() < excess.max() < 0.05
    assert np.abs((y - precision @ y / np.diag(precision) - found.mean) / found.sd).mean() < 0.05


@slow
def test_one_row_far_from_the_rest_changes_nothing_for_them(gap):
    fit, x, y, _, new = gap
    other = gz.fit(ROUGH, np.vstack([x, [1e9, 0]]), np.append(y, 0), solver=gz.Vecchia(10))
    np.testing.assert_allclose(other.predict(new).sd, fit.predict(new).sd, rtol=0.02)


@slow
def test_a_prediction_depends_on_its_row_and_the_fit_alone(gap, tmp_path):
    fit, x, y, _, new = gap

    def summary(fit, rows):
        found = fit.predict(new[rows])
        return np.column_stack([found.mean, found.sd])

    everything = np.arange(len(new))
    expected = summary(fit, everything)
    for rows in ([4], [33, 2, 2], everything[::-1]):
        np.testing.assert_allclose(summary(fit, rows), expected[rows], atol=1e-12)
    fit.save(tmp_path / "fit.nc")
    shuffled = gz.fit(ROUGH, x[::-1], y[::-1], solver=gz.Vecchia(10))
    updated = gz.fit(ROUGH, x[:-5], y[:-5], solver=gz.Vecchia(10)).update(x[-5:], y[-5:])
    for other in (gz.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)), shuffled, updated):
        np.testing.assert_allclose(summary(other, everything), expected, atol=1e-12)


@slow
@expects("nats that more neighbours")
def test_a_level_that_training_never_saw_is_predicted_alike_beside_other_new_levels():
    x = table(200, 2)
    model = gz.GP(k.Matern(1.0, 0.3, columns="a") + k.Categorical(0.5, columns="site"), lk.Gaussian(0.01))
    fit, new = gz.fit(model, x, np.sin(5 * x["a"]), solver=gz.Vecchia(30, predict=40)), NEW.assign(site=list("stuvwxy"))
    np.testing.assert_allclose(fit.predict(new[::-1]).mean[::-1], fit.predict(new).mean, atol=1e-12)


@slow
def test_neighbours_follow_the_fitted_lengthscales_in_any_units(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(400, 2))
    gram = np.exp(-cdist(x / [0.1, 3.0], x / [0.1, 3.0])) + 0.01 * np.eye(400)
    y = np.linalg.cholesky(gram) @ rng.standard_normal(400)
    model, options = gz.GP(k.Matern(nu=0.5, ard=True, name="f")), {"hyper": "map", "restarts": 1}
    units = np.array([1e4, 1e-3])
    fit = gz.fit(model, x, y, solver=gz.Vecchia(10), **options)
    other = gz.fit(model, x * units + [5e6, 0], 50 * y, solver=gz.Vecchia(10), **options)
    np.testing.assert_allclose(
        other.hyperparameters["f.lengthscale"] / units, fit.hyperparameters["f.lengthscale"], 1e-3
    )

    found = fit.hyperparameters
    shape = fit._setup.plan.solver.saved()["column_weights"] * found["f.lengthscale"]
    assert shape.max() / shape.min() < 1.5
    scaled = x / found["f.lengthscale"]
    exact = found["f.amplitude"] ** 2 * np.exp(-cdist(scaled, scaled)) + found["noise"] ** 2 * np.eye(400)
    assert fit.log_marginal_likelihood == pytest.approx(
        stats.multivariate_normal.logpdf(y - y.mean(), cov=exact), abs=2
    )
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(gz.load(tmp_path / "fit.nc").predict(x[:9] + 0.01).mean, fit.predict(x[:9] + 0.01).mean)


@slow
@pytest.mark.parametrize("sampler", ["population", "emulator", "nuts"])
def test_full_bayes_matches_quadrature_of_the_exact_posterior(sampler):
    x = np.random.default_rng(0).uniform(size=(30, 2))
    y = np.sin(4 * x.sum(1))
    model = gz.GP(k.Matern(gz.about(1), 0.3, nu=0.5, name="f"), lk.Gaussian(0.2), mean=0)
    fit = gz.fit(model, x, y, solver=gz.Vecchia(12), sampler=sampler)
    logs = np.linspace(-3, 2, 200)
    grams = (np.exp(2 * log) / 4 * exponential(x, x) + 0.04 * np.eye(30) for log in logs)
    weights = stats.norm.pdf(logs) * [stats.multivariate_normal.pdf(y, cov=gram) for gram in grams]
    row = fit.summary().loc["f.amplitude"]
    assert row["mean"] == pytest.approx(np.exp(logs) @ weights / weights.sum(), abs=4 * row["mcse_mean"])


@slow
def test_it_warns_when_a_smooth_function_under_noise_needs_more_neighbours():
    rng = np.random.default_rng(0)
    model = gz.GP(k.SquaredExponential(1.0, 0.5), lk.Gaussian(1.0))
    with pytest.warns(gz.FitWarning) as caught:
        gz.fit(model, rng.uniform(size=(600, 2)), rng.normal(size=600), solver=gz.Vecchia(5))
    for advice in ("The neighbours are too few", "A prediction has too few neighbours"):
        assert any(advice in str(one.message) for one in caught)


@slow
@expects("excess sd", "nats that more neighbours")
def test_without_noise_it_passes_through_the_rows():
    x = np.random.default_rng(0).uniform(size=(200, 2))
    y = np.sin(4 * x.sum(1))
    fit = gz.fit(gz.GP(k.SquaredExponential(1.0, 0.5), lk.Gaussian(0.0)), x, y, solver=gz.Vecchia(20))
    np.testing.assert_allclose(fit.predict(x[:20]).mean, y[:20], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (gz.GP(k.Matern(), lk.Poisson()), {}, "Gaussian noise.*gz.Inducing"),
        (gz.GP(k.Matern()), {"latent": "mcmc"}, "needs Gaussian noise and exact inference"),
        (gz.GP(k.Matern()), {"hyper": "loo"}, "loo.* does not suit Vecchia"),
        (gz.GP(k.Categorical()), {}, "numeric column"),
    ],
)
def test_pairings_that_it_does_not_serve_are_refused(model, options, message):
    with pytest.raises(gz.InputError, match=message):
        gz.fit(model, [0.0, 1.0, 2.0], [1, 0, 2], solver=gz.Vecchia(2), **options)


@pytest.mark.parametrize("arguments", [(0,), (2.5,), ("30",), (10, 0)])
def test_the_numbers_of_neighbours_are_checked(arguments):
    with pytest.raises(gz.InputError, match="neighbours"):
        gz.Vecchia(*arguments)


@pytest.mark.parametrize("columns", [1, 2, 5])
def test_each_point_in_the_order_is_nearly_as_far_from_the_earlier_ones_as_any(columns):
    points = np.random.default_rng(0).normal(size=(500, columns))
    order = max_min_order(points)
    assert sorted(order) == list(range(500))
    for count in (3, 10, 50, 200, 450):
        widest = cdist(points[order[count:]], points[order[:count]]).min(1).max()
        assert pdist(points[order[:count]]).min() >= 0.65 * widest


def test_the_neighbours_of_a_point_in_a_wide_gap_lie_on_its_rim_in_every_direction():
    grid = np.indices((150, 150)).reshape(2, -1).T - 75.0
    x, new = grid[np.hypot(*grid.T) > 30], np.array([[12.0, 0.0]])
    atlas = Atlas(Metric(((0,), (1,)), (), np.ones(2)), x)
    near = x[atlas.order[atlas.around(new, 80)[0]]]
    east, north = near[np.hypot(*near.T) < 31.5].T
    assert len(np.unique(np.arctan2(north, east) // (np.pi / 6) % 12)) == 12


def test_repeated_rows_and_levels_get_distinct_earlier_neighbours_of_their_own_level_and_of_others():
    x = np.array([(place, level) for place in np.repeat(np.arange(50.0), 2) for level in range(6)])
    atlas = Atlas(Metric(((0,),), (1,), np.ones(1)), x)
    near = atlas.earlier(8, np.arange(len(x)))
    for rank, row in enumerate(near):
        assert len(set(row) - {NONE}) == min(rank, 8)
        assert row.max() < rank
    levels = x[atlas.order, 1]
    same = (levels[near] == levels[:, None])[100:].sum(1)
    assert same.min() >= 4
    assert same.mean() < 6


@slow
@pytest.mark.parametrize("size", [1, 2, 5, 33])
def test_the_native_routine_and_its_twin_solve_each_block(size):
    rng = np.random.default_rng(size)
    root, sides = rng.normal(size=(16, size, 2 * size)), rng.normal(size=(16, size, 2))
    matrices = root @ root.transpose(0, 2, 1)
    right = np.linalg.solve(matrices, sides).T
    matrices[3], right[..., 3] = -matrices[3], np.nan
    arguments = matrices[:, *np.tril_indices(size, -1)].T, np.diagonal(matrices, 0, 1, 2).T, *sides.T
    with jax.enable_x64(True):
        for function in (solve_blocks, solve_blocks.twin):
            np.testing.assert_allclose(jax.jit(lambda *a, f=function: f(*a))(*arguments), right, rtol=1e-9)


@slow
def test_a_search_that_begins_on_a_sample_of_the_rows_ends_where_one_on_all_of_them_does(monkeypatch):
    x = np.random.default_rng(0).uniform(size=(400, 2))
    y = np.linalg.cholesky(exponential(x * [3, 0.2], x * [3, 0.2]) + 0.04 * np.eye(400)) @ np.random.default_rng(
        1
    ).standard_normal(400)
    model, options = gz.GP(k.Matern(nu=0.5, ard=True, name="f")), {"hyper": "map", "restarts": 1}
    monkeypatch.setattr("gpzoo._inference.solvers.vecchia.solver._SKETCH", 150)
    monkeypatch.setattr("gpzoo._inference.solvers.vecchia.solver._LEAST_SKETCHED", 0)
    fit = gz.fit(model, x, y, solver=gz.Vecchia(10), **options)
    assert fit._setup.has_sketch
    monkeypatch.undo()
    whole = fit._setup.solved_by(gz.Vecchia(10), saved=fit._setup.plan.solver.saved())
    (best,) = Optimiser(whole, make_space(whole.learned, whole.layout, "map")).search(1, {}, None)
    assert fit.optima["objective"][0] == pytest.approx(-best.value, abs=1e-4)
