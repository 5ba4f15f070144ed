"""The native routines and their twins in pure JAX."""

import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import log_marginal
from scipy.spatial.distance import cdist

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo._inference.latent.whitening import whiten
from gpzoo._inference.setup import set_up
from gpzoo._inference.solvers.dense import Cholesky
from gpzoo._model.training import training_set
from gpzoo._native import calls, toeplitz
from gpzoo._native.cholesky import cholesky, invert, invert_triangle, lower_cholesky, solve_factored, solve_lower
from gpzoo._native.distances import distances
from gpzoo._native.kalman import kalman
from gpzoo._native.markov import transitions
from gpzoo._native.posterior_root import routine as posterior_root
from gpzoo._native.semiseparable import Term
from gpzoo._native.squared_exponential import squared_exponential
from gpzoo._native.sweeps import sweeps


@pytest.mark.parametrize(
    "routine",
    [
        cholesky,
        invert,
        invert_triangle,
        posterior_root,
        toeplitz.inverse,
        toeplitz.innovations,
        pytest.param(kalman(((2, 3), (1,)), gradient=True), marks=pytest.mark.slow),
        pytest.param(sweeps((Term(2, 2, False, True), Term(1, 21, True, False)), 3), marks=pytest.mark.slow),
    ],
    ids=lambda routine: routine.name,
)
@pytest.mark.every_version
def test_a_routines_trial_holds_the_results_of_its_twin(routine):
    arguments, expected = routine.trial()
    with jax.enable_x64(True):
        found = jax.jit(routine.twin)(*(np.asarray(argument, float) for argument in arguments))
    for result, right in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.where(np.isnan(right), np.nan, np.asarray(result)), right, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("n", [1, 2, 64, 131])
def test_the_posterior_root_is_the_cholesky_factor_of_the_posterior_covariance(n):
    rng = np.random.default_rng(n)
    prior, variance = np.cov(rng.normal(size=(n, 3 * n))).reshape(n, n), np.geomspace(1e-6, 1e12, n)
    expected = np.linalg.cholesky(np.linalg.inv(np.linalg.inv(prior) + np.diag(1 / variance)))
    with jax.enable_x64(True):
        root, pivots = map(np.asarray, posterior_root(jnp.linalg.cholesky(prior), jnp.asarray(variance**-0.5)))
        failed = np.asarray(posterior_root(jnp.full((n, n), jnp.nan), jnp.ones(n))[1])
    np.testing.assert_allclose(root, expected, atol=1e-9)
    assert 2 * np.log(pivots).sum() == pytest.approx(np.linalg.slogdet(np.eye(n) + prior / variance)[1])
    assert np.isnan(failed.sum())


def test_the_native_exponential_is_right_to_rounding_down_to_underflow():
    # With K = [[1, c], [c, 1]], no noise and r = (1, 0), α₂/α₁ = −c.
    def correlation(rate):
        alpha = squared_exponential(jnp.arange(2.0)[:, None], rate[None], jnp.ones(()), jnp.zeros(2), jnp.eye(2)[0])[0]
        return -alpha[1] / alpha[0]

    rates = np.append(np.geomspace(1e-3, 700, 500), [800, 1e300, np.inf, np.nan])
    with jax.enable_x64(True):
        found = np.asarray(jax.lax.map(correlation, jnp.asarray(rates)))
    # Rounding the exponent alone changes the result by its size times ε.
    assert (np.abs(found[:500] / np.exp(-rates[:500]) - 1) < (4 + rates[:500]) * np.finfo(float).eps).all()
    np.testing.assert_array_equal(found[500:], [0, 0, 0, np.nan])


@pytest.mark.parametrize("pure", ["", "1"])
@pytest.mark.every_version
def test_native_and_pure_jax_routines_match_numpy(pure, monkeypatch):
    monkeypatch.setenv("GPZOO_PURE_JAX", pure)
    column = np.exp(-np.arange(12) / 3) * (np.arange(12) < 9)
    matrix = column[np.abs(np.arange(9)[:, None] - np.arange(9))]
    inverse = np.linalg.inv(matrix)

    def routines():
        upper, solved = cholesky(jnp.triu(matrix) - 0.5 * jnp.eye(9), jnp.full(9, 0.5), jnp.arange(9.0))
        return (
            solved,
            invert(upper)[0],
            toeplitz.inverse(jnp.asarray(column), jnp.asarray(9.0), jnp.array([2.0, 8, 12])),
        )

    with jax.enable_x64(True):
        program = jax.jit(routines)
        assert ("gpzoo_toeplitz" in program.lower().as_text()) == (not pure and jax.default_backend() == "cpu")
        solved, upper, (first, _, log_det, rows) = jax.tree.map(np.asarray, program())
    np.testing.assert_allclose(solved, inverse @ np.arange(9), atol=1e-12)
    np.testing.assert_allclose(np.triu(upper), np.triu(inverse), atol=1e-12)
    np.testing.assert_allclose(first, np.pad(inverse[0], (0, 3)), atol=1e-12)
    np.testing.assert_allclose(rows, np.pad(inverse[[2, 8]], ((0, 1), (0, 3))), atol=1e-12)
    assert log_det == pytest.approx(np.linalg.slogdet(matrix)[1])


@pytest.mark.parametrize("n", [1, 16, 17, 100, 131])
def test_the_inverse_by_halves_matches_numpy_at_any_size(n):
    root = np.random.default_rng(n).normal(size=(n, n))
    matrix = root @ root.T
    with jax.enable_x64(True):
        upper = invert(cholesky(jnp.asarray(matrix), jnp.ones(n), jnp.ones(n))[0])[0]
        failed = cholesky(jnp.asarray(-matrix), jnp.zeros(n), jnp.ones(n))[1]
    np.testing.assert_allclose(np.triu(upper), np.triu(np.linalg.inv(matrix + np.eye(n))), atol=1e-12)
    assert np.isnan(np.asarray(failed)).all()


@pytest.mark.parametrize("differentiable", [False, True])
@pytest.mark.parametrize("n", [1, 17, 131])
def test_the_diagonal_of_the_inverse_matches_numpy(n, differentiable):
    root = np.random.default_rng(n).normal(size=(n, n))
    with jax.enable_x64(True):
        found = jax.jit(lambda matrix: Cholesky(matrix, jnp.ones(n), differentiable).inverse_diagonal())(root @ root.T)
    np.testing.assert_allclose(found, np.diag(np.linalg.inv(root @ root.T + np.eye(n))), atol=1e-12)


@pytest.mark.parametrize("pure", ["", "1"])
@pytest.mark.parametrize("n", [7, 8, 21, 40])
def test_a_matrix_of_several_panels_matches_numpy_and_fails_in_any_of_them(n, pure, monkeypatch):
    monkeypatch.setenv("GPZOO_PURE_JAX", pure)
    monkeypatch.setattr("gpzoo._native.cholesky.PANEL", 7)
    root, r = np.random.default_rng(n).normal(size=(n, n)), np.arange(float(n))
    matrix = root @ root.T + np.eye(n)

    @jax.jit
    def factorise(d):
        upper, solved = replace(cholesky, name="narrow_cholesky")(jnp.asarray(matrix), d, jnp.asarray(r))
        return solved, replace(invert, name="narrow_invert")(upper)[0]

    with jax.enable_x64(True):
        solved, inverse = factorise(np.zeros(n))
        failed = [factorise(-1e3 * np.eye(n)[row])[0] for row in (0, n // 2, n - 1)]
    np.testing.assert_allclose(solved, np.linalg.solve(matrix, r), atol=1e-11)
    np.testing.assert_allclose(np.triu(inverse), np.triu(np.linalg.inv(matrix)), atol=1e-12)
    assert np.isnan(np.asarray(failed)).all()


def test_the_panelled_factor_has_the_derivative_of_the_log_determinant(monkeypatch):
    monkeypatch.setattr("gpzoo._native.cholesky.PANEL", 4)
    root = np.random.default_rng(0).normal(size=(10, 12))
    with jax.enable_x64(True):
        found = jax.jit(jax.grad(lambda a: jnp.log(jnp.diag(lower_cholesky(a @ a.T))).sum()))(root)
    np.testing.assert_allclose(found, np.linalg.solve(root @ root.T, root), atol=1e-10)


@pytest.mark.parametrize("route", ["cross-validation", "pure JAX", "whitening", "features", "inducing"])
def test_no_route_hands_lapack_more_than_a_panel(route, monkeypatch):
    monkeypatch.setenv("GPZOO_PURE_JAX", "1" if route == "pure JAX" else "")
    monkeypatch.setattr("gpzoo._native.cholesky.PANEL", 9)
    x, solver = np.linspace(0, 1, 30), {"features": "features", "inducing": gz.Inducing(12)}.get(route, "dense")
    kernel = k.Polynomial(degree=11) if route == "features" else k.Matern()
    problem = set_up(training_set(gz.GP(kernel, mean=0), x, x), "exact", "loo", solver).problem

    def program(problem, theta):
        method = problem.at(problem.layout.values(theta), differentiable=route == "cross-validation")
        sites = method.update()
        return whiten(method, sites).root if route == "whitening" else method.leave_one_out(sites)

    with jax.enable_x64(True):
        text = jax.jit(program).lower(problem, np.ones(3)).as_text()
    assert max(int(width) for width in re.findall(r"potrf.*?: \(tensor<(\d+)x", text)) == 9


@pytest.mark.parametrize(
    ("value", "expected"), [("1", "jax"), ("true", "jax"), *[(v, "native") for v in ("0", "", "False")]]
)
def test_pure_jax_is_off_unless_it_is_turned_on(value, expected, monkeypatch):
    monkeypatch.setenv("GPZOO_PURE_JAX", value)
    assert calls.backend() == (expected if jax.default_backend() == "cpu" else "jax")


@pytest.mark.parametrize("fault", ["wrong result", "no compiler"])
def test_a_routine_that_fails_its_trial_gives_way_to_its_twin_with_a_warning(fault, monkeypatch):
    monkeypatch.setattr(calls, "_failures", [])
    monkeypatch.setattr(calls, "_runs_natively", lambda: not calls._failures)

    def write(code):
        if fault == "no compiler":
            raise OSError("LLVM is missing")
        code.result(0)[0] = 3.0 * code.argument(0)[0]

    double = calls.Routine(f"double with {fault}", write, lambda x: (2 * x,), lambda: ([1.0], [2.0]))
    with jax.enable_x64(True), pytest.warns(gz.FitWarning, match="does not work on this machine"):
        assert jax.jit(lambda x: double(x)[0])(np.float64(5)) == 10
    assert calls.backend() == "jax"


@pytest.mark.parametrize("pure", ["", "1"])
def test_distances_match_scipy(pure, monkeypatch):
    monkeypatch.setenv("GPZOO_PURE_JAX", pure)
    a, b = np.split(1e6 + np.random.default_rng(0).normal(size=(167, 5)), [70])
    with jax.enable_x64(True):
        squares = np.asarray(distances(jnp.asarray(a), jnp.asarray(b)))
    np.testing.assert_allclose(squares, cdist(a, b, "sqeuclidean"), rtol=1e-14)


@pytest.mark.parametrize("orders", [((1,),), ((3,),), ((2, 3), (1,), (1, 1))], ids=str)
def test_the_filter_passes_its_trial_for_states_of_several_shapes(orders, monkeypatch):
    monkeypatch.delenv("GPZOO_PURE_JAX", raising=False)
    loaded = [kalman(orders, gradient)._is_loaded() for gradient in (False, True)]
    assert loaded == [jax.default_backend() == "cpu"] * 2


@pytest.mark.slow
@pytest.mark.every_version
def test_a_fit_runs_on_the_backend_that_it_reports_after_a_switch_within_the_process(monkeypatch):
    twins = []
    monkeypatch.setattr("gpzoo._native.kalman.transitions", lambda *args: twins.append(args) or transitions(*args))
    model, x = gz.GP(k.Matern(1.0, 1.0, 0.5), gz.likelihoods.Gaussian(0.3), mean=0), np.arange(5.0)
    expected = log_marginal(np.exp(-np.abs(x[:, None] - x)), 0.3, x)
    monkeypatch.setenv("GPZOO_PURE_JAX", "0")
    assert gz.fit(model, x, x, solver="state_space").backend == calls.backend()
    twins.clear()
    monkeypatch.setenv("GPZOO_PURE_JAX", "1")
    fit = gz.fit(model, x, x, solver="state_space")
    assert (fit.backend, bool(twins)) == ("jax", True)
    assert fit.log_marginal_likelihood == pytest.approx(expected)


def test_a_batch_reaches_lapack_one_matrix_at_a_time_because_batches_in_two_threads_can_deadlock():
    program = jax.jit(jax.vmap(lambda a: solve_factored(lower_cholesky(a), solve_lower(a, a[0]))))
    batch = np.arange(1.0, 6)[:, None, None] * np.eye(3)
    with jax.enable_x64(True):
        shapes = re.findall(r"lapack_\w+.*?: \(tensor<([\dx]+)xf64", program.lower(batch).as_text())
        np.testing.assert_allclose(np.asarray(program(batch)), np.outer(1 / np.arange(1, 6), [1, 0, 0]))
    assert set(shapes) == ({"3x3"} if jax.default_backend() == "cpu" else set())
