"""Optimising and sampling the hyperparameters, and the mixture that their draws predict with."""

import arviz_stats
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from expected import expects, short_chains
from oracles import condition, log_marginal, squared_exponential, wave
from scipy import optimize, special, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._diagnostics.chains import chain_checks
from gpzoo._inference.samplers import joint, nuts

X, Y = wave()
pytestmark = [pytest.mark.slow, pytest.mark.optimised]


def only_noise(prior):
    return gz.GP(k.SquaredExponential(1.0, 1.5), lk.Gaussian(prior), mean=0)


def evidence(noise):
    return log_marginal(squared_exponential(X, X, 1.0, 1.5), noise, Y)


def refitted_density(noise):
    total, gram = 0.0, squared_exponential(X, X, 1.0, 1.5)
    for i, rest in enumerate(~np.eye(len(X), dtype=bool)):
        mean, variance = condition(gram[rest][:, rest], gram[rest][:, [i]], 1.0, noise, Y[rest])
        total += stats.norm.logpdf(Y[i], mean[0], np.sqrt(variance[0, 0] + noise**2))
    return total


@pytest.mark.parametrize(
    ("hyper", "objective"),
    [
        ("ml2", evidence),
        ("map", lambda noise: evidence(noise) + stats.lognorm.logpdf(noise, 0.3, scale=1.0)),
        ("loo", refitted_density),
    ],
)
def test_each_point_method_maximises_its_own_objective(hyper, objective):
    best = optimize.minimize_scalar(
        lambda s: -objective(s), bounds=(0.05, 2), method="bounded", options={"xatol": 1e-8}
    )
    fit = gz.fit(only_noise(gz.about(1.0, 0.3)), X, Y, hyper=hyper)
    assert fit.hyperparameters["noise"] == pytest.approx(best.x, rel=1e-4)
    assert fit.log_marginal_likelihood == pytest.approx(evidence(best.x), abs=1e-3)
    assert fit.optima["objective"][0] == pytest.approx(-best.fun, abs=1e-6)
    assert fit.predict_loo().log_density(Y).sum() == pytest.approx(refitted_density(best.x), abs=1e-3)


def test_empirical_bayes_is_not_confined_by_the_prior():
    fit = gz.fit(only_noise(dist.Uniform(1.0, 2.0)), X, Y, hyper="ml2")
    assert fit.hyperparameters["noise"] < 0.3


@pytest.fixture(scope="module")
def sampled():
    return gz.fit(only_noise(gz.about(1.0)), X, Y, draws=1000, sampler="nuts")


def test_nuts_matches_quadrature(sampled):
    noise = np.linspace(0.08, 0.6, 300)
    weights = special.softmax([evidence(s) + stats.lognorm.logpdf(s, 1.0) for s in noise])
    row = sampled.summary().loc["noise"]
    assert sampled.trusted
    assert row["mean"] == pytest.approx(weights @ noise, abs=4 * row["mcse_mean"])
    assert row["sd"] == pytest.approx(np.sqrt(weights @ (noise - weights @ noise) ** 2), abs=4 * row["mcse_sd"])


def test_arviz_sees_every_observation_and_the_sample_statistics(sampled):
    tree = sampled.to_arviz()
    assert {"diverging", "energy", "lp", "log_joint_likelihood"} <= set(tree["sample_stats"].data_vars)
    assert arviz_stats.loo(tree).n_data_points == len(X)
    noise = float(tree["posterior/noise"][2, 7])
    assert float(tree["log_likelihood/y"][2, 7].sum()) == pytest.approx(refitted_density(noise))
    priors = sampled.to_arviz(log_likelihood="marginal")["log_prior"]
    assert float(priors["noise"][2, 7]) == pytest.approx(stats.lognorm.logpdf(noise, 1.0))
    assert stats.kstest(sampled.loo_pit(), "uniform").pvalue > 0.01


def test_the_log_posterior_of_a_draw_is_that_of_its_logarithm(sampled):
    tree = sampled.to_arviz()
    noise = tree["posterior/noise"].to_numpy()[:, ::111].ravel()
    expected = [evidence(s) + stats.norm.logpdf(np.log(s)) for s in noise]
    np.testing.assert_allclose(tree["sample_stats/lp"].to_numpy()[:, ::111].ravel(), expected, atol=1e-9)


def test_the_draws_do_not_depend_on_how_many_share_a_call(sampled, monkeypatch):
    monkeypatch.setattr(nuts, "_CALL_SECONDS", 0.0)
    singly = gz.fit(only_noise(gz.about(1.0)), X, Y, draws=1000, sampler="nuts").to_arviz()
    for group in ("posterior", "sample_stats"):
        assert singly[group].to_dataset().equals(sampled.to_arviz()[group].to_dataset())


@short_chains
def test_a_second_fit_of_nearly_the_same_shape_compiles_nothing(sampled):
    sampled.predict(X[:3]).to_frame()
    traced = []
    # Every compilation begins by lowering to MLIR, even one that is then found on disk.
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: traced.append(event))
    x, y = wave(n=28, seed=5)
    gz.fit(only_noise(gz.about(0.3)), 3 * x, y, draws=40, seed=1, sampler="nuts").predict(x[:5]).to_frame()
    assert not [event for event in traced if "mlir" in event]
    jax.jit(lambda v: v + 1)(1.0)
    assert [event for event in traced if "mlir" in event]


def test_the_draws_do_not_depend_on_the_threads(sampled, monkeypatch):
    monkeypatch.setenv("GPZOO_THREADS", "1")
    again = gz.fit(only_noise(gz.about(1.0)), X, Y, draws=1000, sampler="nuts")
    np.testing.assert_array_equal(again.to_arviz()["posterior/noise"], sampled.to_arviz()["posterior/noise"])


@pytest.mark.parametrize("how", [*({"sampler": s} for s in ("nuts", "population", "emulator")), {"latent": "mcmc"}])
@expects("y is constant")
def test_two_modes_are_weighed_and_predictions_are_their_mixture(how):
    # The data fix slope², and the prior favours a positive slope, so the prediction at x = 1 has two peaks.
    mean = gz.means.Function(lambda x, slope: slope**2 + slope * x[:, 0], {"slope": dist.Normal(0.5, 2.0)})
    model = gz.GP(k.Constant(0.01), lk.Gaussian(0.3), mean=mean)
    with pytest.warns(gz.FitWarning, match="several modes"):
        fit = gz.fit(model, np.zeros(4), np.full(4, 4.0), restarts=8, draws=1000, **how)
    slope = np.linspace(-3, 3, 6001)
    weights = special.softmax(stats.norm.logpdf(slope, 0.5, 2) + stats.norm.logpdf(4, slope**2, np.hypot(0.15, 0.01)))
    truth = stats.norm(slope**2 + slope, np.hypot(0.3, 0.01))
    prediction = fit.predict([1.0])
    assert fit.trusted
    assert (fit.to_arviz()["posterior/mean.slope"] > 0).mean() == pytest.approx(weights[slope > 0].sum(), abs=0.04)
    for q in (0.05, 0.25, 0.75, 0.95):
        assert weights @ truth.cdf(prediction.quantile(q)[0]) == pytest.approx(q, abs=0.04)
    assert prediction.log_density([6.0])[0] == pytest.approx(np.log(weights @ truth.pdf(6.0)), abs=0.1)
    assert prediction.log_density(prediction.mean)[0] < -6  # A normal of the same mean and sd would peak there.


@short_chains
def test_joint_density_covariance_and_components_are_those_of_the_mixture():
    kernel = k.SquaredExponential(1.0, 1.5, name="smooth") + k.Constant(0.5, name="level")
    fit = gz.fit(gz.GP(kernel, lk.Gaussian(gz.about(0.3)), mean=1.0), X, Y, draws=10, chains=1, warmup=20)
    new, y = np.array([2.0, 2.5, 11.0]), np.array([0.8, 0.5, 0.0])
    gram, cross, prior = (squared_exponential(a, b, 1.0, 1.5) + 0.25 for a, b in ((X, X), (X, new), (new, new)))
    noises = fit.to_arviz()["posterior/noise"].values.ravel()
    means, covariances = map(np.array, zip(*(condition(gram, cross, prior, s, Y - 1) for s in noises), strict=True))
    each = [
        stats.multivariate_normal(1 + m, c + s**2 * np.eye(3)).logpdf(y)
        for m, c, s in zip(means, covariances, noises, strict=True)
    ]
    prediction = fit.predict(new)
    assert prediction.joint_log_density(y) == pytest.approx(special.logsumexp(each) - np.log(10))
    np.testing.assert_allclose(
        prediction.latent_covariance(), covariances.mean(0) + np.cov(means.T, ddof=0), atol=1e-10
    )
    assert fit.components == ("smooth", "level")
    np.testing.assert_allclose(1 + sum(fit.predict(new, name).mean for name in fit.components), prediction.mean)


def test_log_transform_predicts_and_scores_in_the_units_of_y():
    plain = gz.fit(only_noise(0.2), X, Y)
    logged = gz.fit(gz.GP(plain.model.kernel, lk.Gaussian(0.2), mean=0, transform="log"), X, np.exp(Y))
    normal, prediction = plain.predict([3.0]), logged.predict([3.0])
    truth = stats.lognorm(normal.sd, scale=np.exp(normal.mean))
    assert logged.log_marginal_likelihood == pytest.approx(evidence(0.2) - Y.sum())
    found = [
        prediction.mean,
        prediction.sd,
        prediction.quantile(0.9),
        prediction.log_density([1.3]),
        prediction.cdf(1.3),
    ]
    np.testing.assert_allclose(found, [truth.mean(), truth.std(), truth.ppf(0.9), truth.logpdf(1.3), truth.cdf(1.3)])


@short_chains
def test_a_mean_that_rests_on_a_few_draws_is_a_warning():
    # Far from the data, the mean is E exp(amplitude² / 2), which is infinite under a log-normal posterior.
    model = gz.GP(k.SquaredExponential(gz.about(3.0), 5.0), lk.Gaussian(0.2), mean=0, transform="log")
    fit = gz.fit(model, X[:3], np.exp(Y[:3]), draws=100)
    near, both = fit.predict(X[:1]), fit.predict([X[0], 1000.0])
    with pytest.warns(gz.FitWarning, match="At 1 of 2 points.*median"):
        assert both.mean[0] == pytest.approx(near.mean[0])
    assert len(both.warnings) == 1
    assert not near.warnings


def test_columns_name_the_lengthscales_and_an_idle_one_is_reported_flat():
    frame = pd.DataFrame({"signal": X, "idle": np.ones(len(X))})
    fit = gz.fit(gz.GP(k.SquaredExponential(ard=True, name="k")), frame, Y, hyper="ml2")
    assert list(fit.summary().index) == ["k.amplitude", "k.lengthscale[signal]", "k.lengthscale[idle]", "noise"]
    assert list(fit.to_arviz()["posterior/k.lengthscale"].coords["k.lengthscale_dim_0"]) == ["signal", "idle"]
    assert fit.flat_directions == ("k.lengthscale[idle]",)


@pytest.mark.parametrize(("sampler", "draws"), [("nuts", 150), ("population", 60), ("emulator", 60)])
@short_chains
def test_a_sampler_that_falls_short_warns_or_mends(sampler, draws):
    with pytest.warns(gz.FitWarning, match=r"bulk ESS.*more draws"):
        short = gz.fit(only_noise(gz.about(1.0)), X, Y, draws=draws * 2 // 3, sampler=sampler)
    mended = gz.fit(only_noise(gz.about(1.0)), X, Y, draws=draws, mend=True, sampler=sampler)
    assert not short.trusted
    assert not short.mended
    assert mended.trusted
    assert "each chain was run to" in mended.mended[0]


def test_chains_that_disagree_or_stick_fail_their_checks():
    good = np.random.default_rng(0).normal(size=(4, 500, 1))
    assert all(check.passed for check in chain_checks({"v": good}, ["a"]))
    for bad in (good + np.array([0, 0, 0, 1.0])[:, None, None], 0 * good):
        assert not chain_checks({"v": bad}, ["a"])[0].passed


def test_mcmc_with_a_point_method_optimises_first_and_says_so():
    model, labels = gz.GP(k.SquaredExponential(None, 1.5), lk.Bernoulli("probit"), mean=0), wave(noise=0.7)[1] > 0
    fit = gz.fit(model, X, labels, "mcmc", "map")
    assert fit.hyperparameters == pytest.approx(gz.fit(model, X, labels, "ep", "map").hyperparameters)
    assert any("taken from EP" in note for note in fit.notes)
    assert fit.to_arviz()["posterior/f"].shape[-1] == len(X)


@expects(". rows? cannot determine")
def test_importance_sampling_corrects_the_laplace_posterior_of_the_amplitude():
    x, y = np.array([0.0, 0.2]), np.array([1, 0])
    model = gz.GP(k.SquaredExponential(gz.about(1.5, 0.6), 0.1), lk.Bernoulli("probit"), mean=1.0)
    check = gz.fit(model, x, y, "laplace", draws=1000).check_approximation(draws=8000)
    # For the probit link the evidence is an orthant probability.
    amplitude, sign = np.exp(np.linspace(-2.5, 3.5, 60)), np.array([1, -1])
    grams = [np.outer(sign, sign) * squared_exponential(x, x, a, 0.1) + np.eye(2) for a in amplitude]
    weights = stats.norm.pdf(np.log(amplitude / 1.5) / 0.6) * [
        stats.multivariate_normal(cov=g).cdf(sign) for g in grams
    ]
    row = check.posterior.iloc[0]
    assert row["mean"] == pytest.approx(weights @ amplitude / weights.sum(), abs=4 * row["sd"] / np.sqrt(1200))


def test_a_gp_is_an_ordinary_numpyro_model_and_a_part_of_a_larger_one():
    model = gz.GP(k.SquaredExponential(gz.about(1.0), 1.5, name="k"), lk.Poisson(), mean=0.5)
    values = {"k.amplitude": 1.3, "f_white": np.array([0.2, -1.0, 0.7])}
    f = 0.5 + np.linalg.cholesky(squared_exponential(X[:3], X[:3], 1.3, 1.5)) @ values["f_white"]
    expected = (
        stats.lognorm.logpdf(1.3, 1)
        + stats.norm.logpdf(values["f_white"]).sum()
        + stats.poisson.logpmf([1, 0, 4], np.exp(f)).sum()
    )
    with jax.enable_x64(True):
        part = model.as_numpyro_prior(X[:3])

        def larger():
            numpyro.sample("y", dist.Poisson(jax.numpy.exp(part())), obs=np.array([1, 0, 4]))

        for whole in (model.as_numpyro(X[:3], [1, 0, 4], "mcmc"), larger):
            assert float(numpyro.infer.util.log_density(whole, (), {}, values)[0]) == pytest.approx(expected)


def test_prior_draws_have_the_kernels_covariance():
    draws = only_noise(0.2).sample_prior([0.0, 1.0, 4.0], 20_000, seed=1)
    np.testing.assert_allclose(np.cov(draws.T), squared_exponential([0, 1, 4], [0, 1, 4], 1.0, 1.5), atol=0.04)


SMALL = np.linspace(0, 5, 12)
PROPER = k.SquaredExponential(gz.about(1.0, 0.5), gz.about(1.0, 0.5))
QUICK = {"chains": 1, "warmup": 40, "draws": 100, "restarts": 1}


def test_nuts_is_calibrated():
    assert gz.calibrate(gz.GP(PROPER, lk.Gaussian(gz.about(0.3, 0.5)), mean=0), SMALL, 100, **QUICK).passed


def test_the_exact_sampler_is_calibrated():
    result = gz.calibrate(gz.GP(PROPER, lk.Bernoulli("probit"), mean=0), SMALL, 100, latent="mcmc", **QUICK)
    assert result.passed
    assert "f[0]" in result.ranks


def test_calibration_catches_a_sampler_that_is_wrong_on_purpose(monkeypatch):
    # Without the sites' normaliser in its target, the chain samples another posterior. The name forces a new trace.
    monkeypatch.setattr(joint, "_log_marginal", lambda state: state.log_prior)
    kernel = k.SquaredExponential(gz.about(1.0, 0.5), gz.about(1.0, 0.5), name="wrong")
    assert not gz.calibrate(gz.GP(kernel, lk.Bernoulli("probit"), mean=0), SMALL, 60, latent="mcmc", **QUICK).passed


def test_calibration_judges_other_samplers_and_refuses_defaults():
    model = gz.GP(k.White(1.0), lk.Gaussian(0.0), mean=dist.Normal())

    def conjugate(width):
        return lambda x, y, seed: {"mean": np.random.default_rng(seed).normal(y.sum() / 13, width / np.sqrt(13), 100)}

    assert gz.calibrate(model, SMALL, 200, sampler=conjugate(1.0)).passed
    assert not gz.calibrate(model, SMALL, 200, sampler=conjugate(0.6)).passed
    with pytest.raises(gz.InputError, match="noise, mean would take defaults"):
        gz.calibrate(gz.GP(PROPER), SMALL)
