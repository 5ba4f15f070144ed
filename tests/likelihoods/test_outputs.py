"""Several outputs: `Coregion`, and a Gaussian likelihood with a noise, a mean and a scale for each."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from oracles import condition, density_and_gradient, differences, log_marginal, squared_exponential
from scipy import special, stats
from studies import write_study

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._core.partial_correlations import correlation_root, uniform_prior
from gpzoo._model.training import training_set

slow = pytest.mark.slow
LEVELS = ["a", "b", "c"]
CORRELATION = pd.DataFrame([[1, 0.8, -0.5], [0.8, 1, -0.1], [-0.5, -0.1, 1]], LEVELS, LEVELS)
AMPLITUDE, NOISE = {"c": 0.5, "a": 1.0, "b": 0.2}, {"b": 0.05, "c": 0.1, "a": 0.3}


def table(n, levels, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"t": rng.uniform(0, 10, n), "output": np.resize(levels[::-1], n)})


def between(first, second, correlation=CORRELATION):
    scales = np.outer(first["output"].map(AMPLITUDE), second["output"].map(AMPLITUDE))
    return scales * correlation.loc[first["output"], second["output"]].to_numpy()


def gram(first, second, correlation=CORRELATION):
    return between(first, second, correlation) * squared_exponential(
        *(x["t"].to_numpy() for x in (first, second)), 1, 1
    )


X, NEW = table(45, LEVELS, 0), table(4, LEVELS, 1)
SD = X["output"].map(NOISE).to_numpy()
Y = np.random.default_rng(0).multivariate_normal(np.zeros(len(X)), gram(X, X) + np.diag(SD**2))
DEFAULT = gz.GP(k.Coregion() * k.SquaredExponential(), lk.Gaussian(by="output"))


@pytest.fixture(scope="module")
def point():
    return gz.fit(DEFAULT, X, Y, hyper="map")


@slow
def test_a_sum_of_terms_on_logs_matches_the_textbook():
    terms = k.Coregion(amplitude=AMPLITUDE, correlation=CORRELATION) * k.SquaredExponential(1.0, 1.0)
    terms += k.Coregion(amplitude=0.1, correlation=0.5, name="line") * k.Linear(1.0)
    fit = gz.fit(gz.GP(terms, lk.Gaussian(NOISE, by="output"), transform="log"), X, np.exp(Y))

    def whole(first, second):
        same = np.equal.outer(first["output"].to_numpy(), second["output"].to_numpy())
        return gram(first, second) + 0.01 * np.where(same, 1, 0.5) * np.outer(first["t"], second["t"])

    means = pd.Series(Y).groupby(X["output"]).mean()
    residual, noise = Y - X["output"].map(means).to_numpy(), NEW["output"].map(NOISE).to_numpy()
    mean, covariance = condition(whole(X, X), whole(X, NEW), whole(NEW, NEW), SD, residual)
    mean, sd, prediction = mean + NEW["output"].map(means), np.sqrt(np.diag(covariance) + noise**2), fit.predict(NEW)
    assert fit.log_marginal_likelihood == pytest.approx(log_marginal(whole(X, X), SD, residual) - Y.sum())
    np.testing.assert_allclose(prediction.noise_sd, noise)
    np.testing.assert_allclose(prediction.log_density(1.5), stats.lognorm.logpdf(1.5, sd, scale=np.exp(mean)))
    np.testing.assert_allclose(prediction.interval()[1], np.exp(stats.norm.ppf(0.975, mean, sd)))
    np.testing.assert_allclose(np.log(prediction.sample(8000)).std(0), sd, rtol=0.04)
    precision = np.linalg.inv(whole(X, X) + np.diag(SD**2))
    np.testing.assert_allclose(fit.loo_pit(), stats.norm.cdf(precision @ residual / np.sqrt(np.diag(precision))))
    simulated = np.log(fit.sample_prior_predictive(4000))
    np.testing.assert_allclose(simulated.var(0), np.diag(whole(X, X)) + SD**2, rtol=0.1)
    np.testing.assert_allclose(fit.correlations()["correlation"], [0.8, -0.5, -0.1, 0.5, 0.5, 0.5])


@slow
def test_the_state_space_solver_serves_outputs_on_one_column():
    kernel = k.Coregion(amplitude=AMPLITUDE, correlation=CORRELATION) * k.Matern(1.0, 2.0, nu=0.5)
    fit = gz.fit(gz.GP(kernel, lk.Gaussian(NOISE, by="output"), mean=0), X, Y, solver="state_space")

    def rough(first, second):
        return between(first, second) * np.exp(
            -np.abs(np.subtract.outer(*(x["t"].to_numpy() for x in (first, second)))) / 2
        )

    for new in (NEW, NEW.assign(t=NEW["t"] + 10)):
        mean, covariance = condition(rough(X, X), rough(X, new), rough(new, new), SD, Y)
        np.testing.assert_allclose(fit.predict(new).mean, mean, atol=1e-9)
        np.testing.assert_allclose(fit.predict(new).latent_sd ** 2, np.diag(covariance))


@slow
def test_numpyro_s_density_is_the_textbook_s_under_a_uniform_prior():
    model = gz.GP(k.Coregion(amplitude=AMPLITUDE) * k.SquaredExponential(1.0, 1.0), lk.Gaussian(NOISE, by=1), mean=0)

    def expected(values):
        ab, ac, given = values["coregion.correlation"]
        jacobian = np.sqrt((1 - ab**2) * (1 - ac**2))
        bc = ab * ac + given * jacobian
        matrix = pd.DataFrame([[1, ab, ac], [ab, 1, bc], [ac, bc, 1]], LEVELS, LEVELS)
        return log_marginal(gram(X, X, matrix), SD, Y) + np.log(jacobian / (np.pi**2 / 2))  # The elliptope's volume.

    values = {"coregion.correlation": np.array([0.6, 0.0, -0.3])}
    density, gradient = density_and_gradient(model, X, Y)(values)
    assert density == pytest.approx(expected(values))
    np.testing.assert_allclose(*(g["coregion.correlation"] for g in (gradient, differences(expected, values))), 1e-5)


@slow
def test_the_posterior_of_a_correlation_matches_quadrature():
    x, y = X[X["output"] != "b"], Y[X["output"] != "b"]
    kernel = k.Coregion(amplitude={"a": 1.0, "c": 0.5}) * k.SquaredExponential(1.0, 1.0)
    fit, grid = gz.fit(gz.GP(kernel, lk.Gaussian(0.3), mean=0), x, y), np.linspace(-0.995, 0.995, 200)
    logs = [log_marginal(gram(x, x, pd.DataFrame([[1, r], [r, 1]], ["a", "c"], ["a", "c"])), 0.3, y) for r in grid]
    found = fit.correlations(0.8).loc["coregion", "a", "c"]
    below = np.interp(found[["lower", "correlation", "upper"]], grid + 0.005, special.softmax(logs).cumsum())
    np.testing.assert_allclose(below, [0.1, 0.5, 0.9], atol=0.04)
    assert fit.log_evidence == pytest.approx(special.logsumexp(logs) - np.log(200), abs=0.02)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_fixing_the_signs_and_the_rotation_leaves_the_prior_as_it_was(rank):
    rng, prior = np.random.default_rng(0), uniform_prior(7, rank)
    values = prior.draw(rng, (4000, *prior.shape()))
    root = correlation_root(values, 7, rank)
    ball = rng.normal(size=(2, 4000, rank + 2))
    ball = (ball / np.linalg.norm(ball, axis=-1, keepdims=True))[..., :rank]
    np.testing.assert_allclose((root**2).sum(-1), 1)
    for i, j in ((0, 1), (1, 2), (5, 6)):
        assert stats.ks_2samp((root[:, i] * root[:, j]).sum(-1), (ball[0] * ball[1]).sum(-1)).pvalue > 1e-3
    with jax.enable_x64(True):
        density = np.exp(prior.log_prob(values[0]))
    halves = np.where(prior.low < 0, 1, 2)
    np.testing.assert_allclose(density, stats.beta.pdf(values[0] ** 2, prior.a, prior.b) * abs(values[0]) * halves)


@slow
def test_a_factor_s_sign_is_tied_to_an_output_that_follows_it():
    x, rng = table(120, list("abcd"), 2), np.random.default_rng(2)
    y = np.where(x["output"] == "a", np.cos(4 * x["t"]), np.sin(2 * x["t"]) * np.where(x["output"] == "c", -1, 1))
    model = gz.GP(k.Coregion(amplitude=1.0) * k.SquaredExponential(1.0, 0.6), lk.Gaussian(0.2), mean=0)
    fit = gz.fit(model, x, y + rng.normal(0, 0.2, len(x)))
    assert (fit.trusted, fit.warnings) == (True, ())
    assert "rank=1" in fit.notes[0]
    assert not fit.summary().index[0].endswith("a]")
    found = fit.correlations().loc["coregion"]
    assert found.loc[("b", "c"), "upper"] < 0 < found.loc[("b", "d"), "lower"]
    assert found.loc[("a", "b"), "lower"] < 0 < found.loc[("a", "b"), "upper"]


@slow
def test_each_output_may_have_its_own_units_and_a_number_for_a_name(point):
    numbers, scale, shift = {"a": 2, "b": 10, "c": 11}, {"a": 1e4, "b": 1e-3, "c": 1}, {"a": -5e5, "b": 1, "c": 0}
    x, new = (rows.assign(output=rows["output"].map(numbers)) for rows in (X, NEW))
    other = gz.fit(DEFAULT, x, Y * X["output"].map(scale) + X["output"].map(shift), hyper="map")
    scale, shift = NEW["output"].map(scale), NEW["output"].map(shift)
    np.testing.assert_allclose((other.predict(new).mean - shift) / scale, point.predict(NEW).mean, atol=1e-3)
    np.testing.assert_allclose(other.predict(new).sd / scale, point.predict(NEW).sd, rtol=1e-3)
    assert list(other.correlations().loc["coregion"].index) == [("2", "10"), ("2", "11"), ("10", "11")]


@slow
@pytest.mark.parametrize("solver", ["dense", gz.Inducing(len(X))], ids=str)
def test_an_output_in_tiny_units_is_not_lost_beside_one_in_huge_units(solver):
    units, twice = pd.Series({"a": 1e8, "b": 1.0, "c": 1e-8}), pd.concat([NEW, NEW])
    amplitude, noise = (dict(units * pd.Series(values)) for values in (AMPLITUDE, NOISE))
    kernel = k.Coregion(amplitude=amplitude, correlation=CORRELATION) * k.SquaredExponential(1.0, 1.0)
    fit = gz.fit(gz.GP(kernel, lk.Gaussian(noise, by="output"), mean=0), X, Y * X["output"].map(units), solver=solver)
    draws = fit.predict(twice).sample(8000, latent=True) / twice["output"].map(units).to_numpy()
    covariance = condition(gram(X, X), gram(X, twice), gram(twice, twice), SD, Y)[1]
    np.testing.assert_allclose(draws.std(0), np.sqrt(np.diag(covariance)), rtol=0.04)


@slow
def test_a_saved_fit_and_an_updated_one_keep_the_outputs(point, tmp_path):
    point.save(tmp_path / "fit.nc")
    loaded = gz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.correlations(), point.correlations())
    updated = loaded.update(NEW[:1], [3.0])
    gain = updated.log_marginal_likelihood_at(point.hyperparameters) - point.log_marginal_likelihood
    assert gain == pytest.approx(point.predict(NEW[:1]).log_density(3.0)[0])
    for use in (loaded.predict, lambda x: loaded.update(x, np.zeros(len(x)))):
        with pytest.raises(gz.InputError, match=r"holds z, which training did not.* only for a, b, c"):
            use(NEW.assign(output=["a", "z", "b", "c"]))


@slow
def test_the_plots_show_each_output_s_own_data_and_each_pair_s_correlation(point):
    ax = gz.plots.output(point, "b")
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), Y[X["output"] == "b"])
    cells = gz.plots.correlations(point, ax=ax.figure.add_subplot()).images[0].get_array()
    np.testing.assert_allclose([cells[0, 0], cells[1, 0], cells[1, 1]], point.correlations()["correlation"])
    ax.figure.clear()


@slow
def test_full_bayes_is_calibrated():
    kernel = k.Coregion(amplitude=1.0) * k.SquaredExponential(1.0, 2.0)
    model = gz.GP(kernel, lk.Gaussian({"a": gz.about(0.2), "b": 0.1, "c": 0.1, "d": 0.3}, by="output"), mean=0)
    assert gz.calibrate(model, table(16, list("abcd"), 3), 20).passed


@slow
@slow
def test_in_a_study_the_zoo_s_model_predicts_one_output_from_another(tmp_path):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=40)  # No smoothness, so only the other output can tell of a held-out row.
    wide = pd.DataFrame({"t": np.arange(40.0), "a": shared, "b": 50 - 10 * rng.normal(shared, 0.1)})
    changes = ('"smooth.py"', '"several_outputs"'), ("folds = 3", "folds = 5")
    config = write_study(tmp_path, *changes, table=wide.melt("t", var_name="output", value_name="y"))
    scores = gz.run(config, out=tmp_path / "out").metrics.groupby("metric")["value"].mean()
    each_alone = -(stats.norm(0, 1).entropy() + stats.norm(0, 10).entropy()) / 2
    assert scores["log_predictive_density"] > each_alone + 1


def test_outputs_in_different_units_under_one_noise_get_a_warning():
    model = gz.GP(k.Coregion(amplitude=1.0, correlation=0.5), lk.Gaussian(1.0))
    with pytest.warns(gz.FitWarning, match=r'Gaussian\(by="output"\)'):
        gz.fit(model, X[["output"]], np.where(X["output"] == "a", 1000 * Y, Y))


@slow
def test_default_amplitudes_carry_each_output_s_units_whatever_the_other_factors():
    kernel = k.Coregion(columns="site", name="sites") * k.Coregion() * (k.Constant() + k.Linear())
    x, y = X.assign(site=np.arange(len(X)) % 2, t=1e3 * X["t"]), Y * X["output"].map({"a": 1e3, "b": 1, "c": 1e-3})
    priors = training_set(gz.GP(kernel, lk.Gaussian(by="output")), x, y).choices().priors
    assert "sites.amplitude" not in priors
    # The sum's two terms each have a variance of 1 on average, at their priors' medians.
    np.testing.assert_allclose(np.exp(priors["linear.amplitude"].loc), np.mean(x["t"] ** 2) ** -0.5)
    np.testing.assert_allclose(np.exp(priors["coregion.amplitude"].loc), y.groupby(X["output"]).std(ddof=0) / 2**0.5)


def fitted(kernel, likelihood=None, x=X):
    return gz.fit(gz.GP(kernel, likelihood or lk.Gaussian()), x, np.resize(Y, len(x)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: k.Coregion(rank=0), "at least 1"),
        (lambda: k.Coregion(amplitude=[1.0, 2.0]), "which level each entry is for"),
        (lambda: k.Coregion(correlation=dist.Uniform()), "Leave it out to learn it"),
        (lambda: k.Coregion(correlation=2 * CORRELATION), "ones on its diagonal"),
        (lambda: lk.Gaussian(NOISE), "needs by="),
        (lambda: lk.Gaussian(by=["output"]), "one column"),
        (lambda: fitted(k.Matern(), lk.Gaussian(by="outptu")), 'Did you mean "output"'),
        (lambda: fitted(k.Matern(), lk.Gaussian({"A": 0.1}, by="output")), 'Unknown level .* "A"'),
        (lambda: fitted(k.Coregion(correlation=-0.9) * k.Matern()), "each two of 3 levels"),
        (lambda: fitted(k.Coregion() * k.Matern(), x=X.assign(site="x")), "one column, not output, site"),
        (lambda: fitted(k.Coregion(columns="t"), x=table(501, LEVELS, 0)), "the limit is 500"),
        (lambda: fitted(k.Matern(), lk.Gaussian({"a": 0.0}, by="output"), X.assign(t=1.0)), "with zero noise"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(gz.InputError, match=message):
        make()
