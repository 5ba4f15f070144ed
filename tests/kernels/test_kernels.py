import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import density_and_gradient, differences, log_marginal, squared_exponential, wave
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.gaussian_process import kernels as sk

import gpzoo as gz
from gpzoo import bases, means
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

X, Z = np.random.default_rng(0).normal(size=(2, 7, 2))
SE = k.SquaredExponential(1.5, 0.7)
GRAM = squared_exponential(X, Z, 1.5, 0.7)
A = np.array([[2.0, 1.0], [1.0, 0.5]])

FORMULAS = {
    "squared exponential": (SE, GRAM),
    "one lengthscale a column": (k.SquaredExponential(2.0, [0.5, 3.0]), 4 * sk.RBF([0.5, 3.0])(X, Z)),
    **{f"matern {nu}": (k.Matern(2.0, 0.8, nu), 4 * sk.Matern(0.8, nu=nu)(X, Z)) for nu in (0.5, 1.5, 2.5)},
    "rational quadratic": (k.RationalQuadratic(2.0, 0.8, 0.3), 4 * sk.RationalQuadratic(0.8, 0.3)(X, Z)),
    "gamma exponential": (k.GammaExponential(2.0, 0.8, 1.3), 4 * np.exp(-((cdist(X, Z) / 0.8) ** 1.3))),
    "periodic": (
        k.Periodic(2.0, 0.8, 1.7),
        4 * np.exp(-2 * (np.sin(np.pi * (X[:, None] - Z) / 1.7) ** 2).sum(-1) / 0.64),
    ),
    "linear": (k.Linear(2.0, A), 4 * X @ A @ Z.T),
    "polynomial": (k.Polynomial(2.0, 0.5, 3), 4 * (X @ Z.T + 0.5) ** 3),
    "scale and constant": (np.float64(3) * SE + 2, 3 * GRAM + 2),
    "sum and product": ((SE + k.Constant(2.0)) * k.Linear(), (GRAM + 4) * (X @ Z.T)),
    "exp": (k.Exp(SE), np.exp(GRAM)),
    "polynomial of": (k.PolynomialOf(SE, [1.0, 0.0, 2.0]), 1 + 2 * GRAM**2),
    "modulated": (k.Modulated(SE, lambda x: jnp.sin(x[..., 0])), np.sin(X[:, :1]) * GRAM * np.sin(Z[:, 0])),
    "columns": (k.SquaredExponential(1.5, 0.7, columns=1), squared_exponential(X[:, 1], Z[:, 1], 1.5, 0.7)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_kernel_equals_its_formula(name):
    kernel, expected = FORMULAS[name]
    np.testing.assert_allclose(kernel(X, Z), expected, rtol=1e-11, atol=1e-13)


def test_many_columns_use_matrix_products_and_keep_equal_rows_at_distance_zero():
    x = 1e3 + np.random.default_rng(1).normal(size=(6, 40))
    np.testing.assert_allclose(k.Matern(1.0, 5.0, 0.5)(x), sk.Matern(5.0, nu=0.5)(x), rtol=1e-12)


def test_white_joins_an_observation_only_to_itself():
    x = np.zeros(3)
    np.testing.assert_allclose(k.White(2.0)(x), 4 * np.eye(3))
    np.testing.assert_allclose(k.White(2.0)(x, x.copy()), 0)
    np.testing.assert_allclose((k.White(2.0) * k.Linear()).diag([1.0, 3.0]), [4, 36])


def test_bases_equal_their_formulas():
    x = np.array([0.5, 2.0])
    np.testing.assert_allclose(bases.polynomial(3)(x), np.vander(x, 4, increasing=True))
    np.testing.assert_allclose(bases.gaussian([0, 1], 2.0)(x), np.exp(-((x[:, None] - [0, 1]) ** 2) / 8))
    np.testing.assert_allclose(bases.sigmoid([0, 1], 2.0)(x), expit((x[:, None] - [0, 1]) / 2))


def test_a_numbered_column_of_outputs_is_kept_from_the_other_kernels_as_in_a_fit():
    frame = pd.DataFrame({"t": [1.0, 2.0], "output": [10, 20]})
    kernel = k.Linear() * k.Coregion(correlation=0.5, columns="output")
    np.testing.assert_allclose(kernel(frame), [[1, 1], [1, 4]])


@pytest.mark.every_version
@pytest.mark.parametrize(("nu", "at_zero"), [(1.5, -3 / 2), (2.5, -5 / 6)])
def test_a_smooth_materns_derivative_in_the_squared_distance_is_right_down_to_zero(nu, at_zero):
    squares, peer = np.array([0.0, 0.01, 1.0, 9.0]), sk.Matern(1.0, nu=nu)
    with jax.enable_x64(True):
        found = jax.jit(jax.grad(lambda r2: k.Matern(nu=nu).profile(r2).sum()))(squares)
    # scikit-learn differentiates in the log of the lengthscale, which moves r² by −2r².
    by_log = peer(np.sqrt(squares)[:, None], eval_gradient=True)[1][0, 1:, 0]
    np.testing.assert_allclose(found, [at_zero, *(by_log / (-2 * squares[1:]))], rtol=1e-12)


def test_numeric_text_and_id_columns_mix():
    frame = pd.DataFrame({"t": [0.0, 1.0, 2.0], "site": ["a", "b", "a"], "graph": [7, 7, 9]})
    gram = pd.DataFrame([[2.0, 1.0], [1.0, 3.0]], index=[9, 7], columns=[9, 7])
    kernel = k.Linear(columns="t") * k.Categorical(2.0, columns="site") + k.Precomputed(gram, columns="graph")
    np.testing.assert_allclose(kernel(frame), [[3, 3, 1], [3, 7, 1], [1, 1, 18]])
    with pytest.raises(gz.InputError, match="ids 8 are not in"):
        kernel(frame, frame.assign(graph=8))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: SE - SE, "difference"),
        (lambda: -2 * SE, "must be positive"),
        (lambda: SE + -1, "indefinite"),
        (lambda: k.PolynomialOf(SE, [1, -1]), "indefinite"),
        (lambda: k.Polynomial(offset=-1.0), "indefinite"),
        (lambda: k.Polynomial(degree=1.5), "whole number"),
        (lambda: k.Linear(matrix=[[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: k.Linear(matrix=[[1, 0], [1, 1]]), "not symmetric"),
        (lambda: k.Precomputed([[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: k.GammaExponential(gamma=2.1), "at most 2"),
        (lambda: k.GammaExponential(gamma=dist.LogNormal(0.0, 1.0)), "at most 2"),
        (lambda: k.SquaredExponential(lengthscale=dist.Normal(1.0, 1.0)), "above zero"),
        (lambda: k.SquaredExponential(lengthscale="long"), "must be a number"),
        (lambda: k.Matern(nu=2.0), "0.5, 1.5 or 2.5"),
        (lambda: k.Periodic(), "period"),
        (lambda: k.SquaredExponential()(X), "squared_exponential.lengthscale"),
        (lambda: k.SquaredExponential(1.0, [1.0, 2.0, 3.0])(X), "acts on 2 columns"),
        (lambda: k.Linear(columns="tim")(pd.DataFrame({"time": [1.0]})), 'Did you mean "time"'),
        (lambda: k.Linear()(pd.DataFrame({"t": [1.0], "site": ["a"]})), "No kernel acts on the columns site"),
        (lambda: (k.Linear(name="a") + k.Linear(name="a"))(X), "Two kernels"),
    ],
)
def test_invalid_kernel_is_refused_with_the_reason(make, reason):
    with pytest.raises(gz.InputError, match=reason):
        make()


def test_nesting_has_a_limit():
    kernel = SE
    for _ in range(49):
        kernel = k.Exp(kernel)
    with pytest.raises(gz.InputError, match="50 deep"):
        k.Exp(kernel)


def test_mercer_check_tells_a_kernel_from_a_look_alike():
    good = k.check_mercer(SE, X)
    assert good
    assert good.least_eigenvalue == pytest.approx(np.linalg.eigvalsh(squared_exponential(X, X, 1.5, 0.7))[0])
    assert k.check_mercer(lambda a, b: np.tanh(a @ b.T - 1), X).least_eigenvalue < -0.1
    assert not k.check_mercer(lambda a, b: np.tanh(a @ b.T - 1), X)
    assert not k.check_mercer(lambda a, b: np.triu(np.ones((7, 7))), X).symmetric


sizes = st.floats(0.3, 1.5)
leaves = st.one_of(
    st.builds(k.SquaredExponential, sizes, sizes),
    st.builds(k.Matern, sizes, sizes, st.sampled_from([0.5, 1.5, 2.5])),
    st.builds(k.GammaExponential, sizes, sizes, st.floats(0.1, 2)),
    st.builds(k.RationalQuadratic, sizes, sizes, sizes),
    st.builds(k.Periodic, sizes, sizes, sizes),
    st.builds(k.Polynomial, sizes, sizes, st.integers(1, 2)),
    st.builds(k.Linear, sizes),
    st.builds(k.White, sizes),
)
built = st.recursive(
    leaves,
    lambda parts: st.one_of(
        st.builds(lambda a, b: a + b, parts, parts),
        st.builds(lambda a, b: a * b, parts, parts),
        st.builds(lambda c, a: c * a, sizes, parts),
        st.builds(k.Exp, leaves),
        st.builds(k.PolynomialOf, parts, st.lists(sizes, min_size=1, max_size=3)),
        st.builds(k.Modulated, parts, st.just(lambda x: x.sum(-1))),
    ),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(built, st.integers(2, 5))
def test_any_kernel_built_by_the_rules_is_symmetric_and_semidefinite(kernel, columns):
    gram = kernel(np.random.default_rng(0).uniform(-0.5, 0.5, (25, columns)))
    np.testing.assert_allclose(gram, gram.T, rtol=1e-10, atol=1e-12)
    assert np.linalg.eigvalsh(gram)[0] > -1e-10 * np.abs(gram).max()


def learned(kernel, x=X, **model):
    fitted = gz.GP(kernel, **model).as_numpyro
    with jax.enable_x64(True):
        trace = numpyro.handlers.trace(numpyro.handlers.seed(fitted(x, np.arange(len(x))), 0)).get_trace()
    return [name for name, site in trace.items() if not site["is_observed"]]


@pytest.mark.slow
def test_a_product_learns_one_amplitude_and_names_are_stable():
    kernel = k.SquaredExponential() + k.SquaredExponential() * k.Periodic(period=1.0, name="cycle")
    assert learned(kernel) == [
        "squared_exponential.amplitude",
        "squared_exponential.lengthscale",
        "squared_exponential_2.amplitude",
        "squared_exponential_2.lengthscale",
        "cycle.lengthscale",
        "noise",
    ]


class Brownian(k.Kernel):
    amplitude: k.Parameter = k.parameter("amplitude")

    def covariance(self, x1, x2):
        return self.amplitude**2 * jnp.minimum(x1, x2.T)


@pytest.mark.slow
def test_a_users_kernel_is_learned_like_any_other():
    x, y = wave()
    fit = gz.fit(gz.GP(Brownian(), lk.Gaussian(0.0), mean=0), x, y, hyper="ml2")
    order = np.argsort(x)
    increments = np.diff(y[order], prepend=0) ** 2 / np.diff(x[order], prepend=0)
    assert fit.hyperparameters["brownian.amplitude"] == pytest.approx(np.sqrt(increments.mean()), rel=1e-4)


@pytest.mark.slow
def test_every_rule_and_mean_has_learnable_parameters():
    weight, y = gz.about(1.0), Z[:, 0]
    kernel = (
        weight * k.Exp(k.GammaExponential(1.0, 1.0, name="g"))
        + k.PolynomialOf(k.Linear(1.0, gz.about([1.0, 1.0])), [0.5, weight], name="p")
        + k.Modulated(SE, lambda x, rate: jnp.exp(rate * x[..., 0]), parameters={"rate": dist.Normal()}, name="m")
    )
    model = gz.GP(kernel, lk.Gaussian(0.3), mean=means.Linear())
    values = {"scaled.factor": 0.8, "g.gamma": 1.2, "p.coefficients_1": 0.6, "linear.matrix": [0.5, 2.0], "m.rate": 0.3}
    values |= {"mean.intercept": 0.1, "mean.slope": [0.2, -0.4]}
    with pytest.warns(gz.FitWarning, match="7 rows cannot determine 9"):
        fit = gz.fit(model, X, y, hyper="map", restarts=1)
    scale = np.exp(0.3 * X[:, 0])
    gram = 0.8 * np.exp(np.exp(-(cdist(X, X) ** 1.2))) + 0.5 + 0.6 * (X * [0.5, 2]) @ X.T
    gram += np.outer(scale, scale) * squared_exponential(X, X, 1.5, 0.7)
    assert set(fit.hyperparameters) == set(values)
    assert fit.log_marginal_likelihood_at(values) == pytest.approx(log_marginal(gram, 0.3, y - 0.1 - X @ [0.2, -0.4]))
    density = density_and_gradient(model, X, y)
    for name, expected in differences(lambda v: density(v)[0], values).items():
        np.testing.assert_allclose(density(values)[1][name], expected, rtol=1e-6, atol=1e-8)


@pytest.mark.slow
def test_a_full_matrix_is_learned_under_its_prior():
    prior = dist.Wishart(4.0, scale_matrix=np.eye(2))
    fit = gz.fit(gz.GP(k.Linear(1.0, prior), lk.Gaussian(0.3), mean=0), X, Z[:, 0], hyper="map", restarts=1)
    matrix = fit.hyperparameters["linear.matrix"]
    assert np.linalg.eigvalsh(matrix)[0] > 0
    assert fit.log_marginal_likelihood == pytest.approx(log_marginal(X @ matrix @ X.T, 0.3, Z[:, 0]))
