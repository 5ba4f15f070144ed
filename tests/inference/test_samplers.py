"""The samplers of independent proposals: their posteriors, evidence and checks, and the choice between samplers."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import arviz_stats
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import threadpoolctl
from arviz_stats.base import array_stats
from expected import expects, short_chains
from oracles import condition, log_marginal, squared_exponential, wave
from scipy import special, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._core.checks import at_most
from gpzoo._inference.samplers import choose_sampler, emulator, population
from gpzoo._inference.samplers.base import Cost, Request, Values
from gpzoo._inference.samplers.independence import Proposal, runs_from
from gpzoo._inference.samplers.proposal import Mixture
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.threads import blas_threads

pytestmark = pytest.mark.optimised

X, Y = wave()
INDEPENDENT = ["population", "emulator"]
LEARNING = [*INDEPENDENT, "particles"]
MEDIANS = {"k.amplitude": 1.0, "k.lengthscale": 1.0, "noise": 0.3}
MODEL = gz.GP(k.SquaredExponential(gz.about(1.0), gz.about(1.0), name="k"), lk.Gaussian(gz.about(0.3)), mean=0)
slow = pytest.mark.slow


def quadrature(x, y, medians=MEDIANS):
    """The log evidence, and the posterior mean and sd of each parameter's logarithm, on a grid in three dimensions."""
    z = np.linspace(-5, 5, 101)
    amplitude, lengthscale, noise = (median * np.exp(z) for median in medians.values())
    logs = np.empty((len(z),) * 3)
    for j, scale in enumerate(lengthscale):
        values, vectors = np.linalg.eigh(squared_exponential(x, x, 1.0, scale))
        variances = amplitude[:, None, None] ** 2 * np.maximum(values, 0) + noise[:, None] ** 2
        logs[:, j] = stats.norm.logpdf(y @ vectors, scale=np.sqrt(variances)).sum(-1)
    grid = np.stack(np.meshgrid(z, z, z, indexing="ij"), -1).reshape(-1, 3)
    logs = logs.ravel() + stats.norm.logpdf(grid).sum(1) + 3 * np.log(z[1] - z[0])
    weights = special.softmax(logs)
    mean = weights @ grid
    return special.logsumexp(logs), mean + np.log(list(medians.values())), np.sqrt(weights @ (grid - mean) ** 2)


def assert_matches(fit, truth):
    """Within four of the fit's own standard errors, in the evidence and in every mean and sd."""
    evidence, mean, sd = truth
    table = arviz_stats.summary(np.log(fit.to_arviz()["posterior"].to_dataset()), round_to="none").loc[list(MEDIANS)]
    assert fit.log_evidence_se < 0.03
    assert fit.log_evidence == pytest.approx(evidence, abs=4 * fit.log_evidence_se)
    np.testing.assert_array_less(np.abs(table["mean"] - mean), 4 * table["mcse_mean"])
    np.testing.assert_array_less(np.abs(table["sd"] - sd), 4 * table["mcse_sd"])


@pytest.fixture(scope="module")
def truth():
    return quadrature(X, Y)


@pytest.fixture(scope="module")
def fit():
    return gz.fit(MODEL, X, Y)


@slow
@pytest.mark.parametrize("sampler", [*LEARNING, "nuts"])
@pytest.mark.every_version
def test_the_posterior_and_the_evidence_equal_quadrature(sampler, truth):
    fit = gz.fit(MODEL, X, Y, sampler=sampler)
    assert (fit.sampler, fit.sampler_reason, fit.trusted) == (sampler, "asked for", True)
    assert_matches(fit, truth)


@slow
@pytest.mark.parametrize("sampler", INDEPENDENT)
@short_chains
def test_the_stated_error_of_the_evidence_is_its_real_error(sampler, truth):
    fits = [gz.fit(MODEL, X, Y, sampler=sampler, draws=100, seed=seed, restarts=1) for seed in range(25)]
    z = np.array([(fit.log_evidence - truth[0]) / fit.log_evidence_se for fit in fits])
    assert 0.0005 < stats.chi2.cdf(z @ z, len(z)) < 0.9995


def test_the_evidence_is_in_the_units_of_y(fit):
    logged = gz.fit(gz.GP(MODEL.kernel, MODEL.likelihood, mean=0, transform="log"), X, np.exp(Y))
    assert logged.log_evidence == pytest.approx(fit.log_evidence - Y.sum(), abs=0.03)


def test_a_fixed_model_has_an_exact_evidence_and_a_point_estimate_has_none():
    fixed = gz.fit(gz.GP(k.SquaredExponential(1.5, 0.7), lk.Gaussian(0.2), mean=0), X, Y)
    assert fixed.log_evidence == pytest.approx(log_marginal(squared_exponential(X, X, 1.5, 0.7), 0.2, Y))
    assert (fixed.log_evidence_se, fixed.sampler, fixed.backend in ("native", "jax")) == (0, None, True)
    point = gz.fit(MODEL, X, Y, hyper="ml2")
    assert (point.log_evidence, point.log_evidence_se) == (None, None)


@slow
@pytest.mark.parametrize("sampler", INDEPENDENT)
@expects(". rows? cannot determine")
def test_ep_gives_the_evidence_of_an_orthant_probability(sampler):
    # For the probit link on two rows the evidence is a normal orthant probability, which EP matches to 1e-3.
    x, sign, z = np.array([0.0, 0.2]), np.array([1, -1]), np.linspace(-5, 5, 41)
    model = gz.GP(k.SquaredExponential(gz.about(1.5, 0.6), 0.1), lk.Bernoulli("probit"), mean=1.0)
    grams = [np.outer(sign, sign) * squared_exponential(x, x, 1.5 * np.exp(0.6 * at), 0.1) + np.eye(2) for at in z]
    evidence = 0.25 * stats.norm.pdf(z) @ [stats.multivariate_normal(cov=gram).cdf(sign) for gram in grams]
    fit = gz.fit(model, x, [1, 0], sampler=sampler)
    assert fit.trusted
    assert fit.log_evidence == pytest.approx(np.log(evidence), abs=4 * fit.log_evidence_se + 1e-3)


@slow
@pytest.mark.parametrize("sampler", LEARNING)
def test_a_thin_arm_gets_its_weight(sampler):
    # Noise and a short kernel stand in for each other, so the posterior is an L with two thin arms.
    x, y = np.arange(150.0) ** 1.1, np.random.default_rng(0).normal(size=150)
    model = gz.GP(k.SquaredExponential(gz.about(0.5), 0.01, name="k"), lk.Gaussian(gz.about(0.15)), mean=0)
    amplitude, noise = np.meshgrid(*[np.linspace(-7, 1, 801)] * 2, indexing="ij")
    variance = np.exp(2 * amplitude) + np.exp(2 * noise)
    logs = -((amplitude - np.log(0.5)) ** 2 + (noise - np.log(0.15)) ** 2 + y @ y / variance + 150 * np.log(variance))
    expected = special.softmax(logs / 2)[noise > amplitude].sum()
    draws = gz.fit(model, x, y, sampler=sampler).to_arviz()["posterior"]
    in_arm = (draws["noise"] > draws["k.amplitude"]).astype(float)
    error = float(arviz_stats.mcse(in_arm))
    assert error < expected / 3
    assert float(in_arm.mean()) == pytest.approx(expected, abs=4 * error)


@slow
@expects("The posterior has several modes", "y is constant")
def test_a_population_finds_a_mode_that_the_optimiser_missed():
    mean = gz.means.Function(lambda x, slope: slope**2 + slope * x[:, 0], {"slope": dist.Normal(0.5, 2.0)})
    fit = gz.fit(gz.GP(k.Constant(0.01), lk.Gaussian(0.3), mean=mean), np.zeros(4), np.full(4, 4.0), restarts=1)
    # The likelihood is the same at ±2, so the prior alone weighs the modes.
    expected = special.expit(stats.norm.logpdf(2, 0.5, 2) - stats.norm.logpdf(-2, 0.5, 2))
    assert (fit.to_arviz()["posterior/mean.slope"] > 0).mean() == pytest.approx(expected, abs=0.05)
    assert fit.optima["mass"].tolist() == pytest.approx([expected, 1 - expected], abs=0.05)


@slow
@pytest.mark.parametrize("sampler", INDEPENDENT)
def test_calibration_as_users_run_it(sampler):
    # With these few draws the checks often fail at first, so the ranks cover mending too.
    result = gz.calibrate(MODEL, np.linspace(0, 10, 30), 100, sampler=sampler, draws=150, mend=True, restarts=2)
    assert result.passed


def narrowed(mixture):
    return Mixture(mixture.shares, mixture.centres + 0.15, 0.25 * mixture.roots)


@slow
@pytest.mark.parametrize("seed", range(3))
def test_a_collapsed_population_costs_trust_or_time(monkeypatch, truth, seed):
    learn = population._tempered

    def collapsed(*arguments):
        learnt = learn(*arguments)
        return learnt._replace(mixture=narrowed(learnt.mixture))

    monkeypatch.setattr(population, "_tempered", collapsed)
    with pytest.warns(gz.FitWarning):
        assert not gz.fit(MODEL, X, Y, sampler="population", mend=False, seed=seed).trusted
    mended = gz.fit(MODEL, X, Y, seed=seed)
    assert (mended.sampler, mended.trusted) == ("nuts", True)
    monkeypatch.undo()  # After NUTS the evidence comes from a proposal that is learned when it is asked for.
    assert_matches(mended, truth)


@slow
@short_chains
@expects("posterior mass that the draws missed")
def test_a_poor_emulator_costs_trust_and_gives_way_to_nuts(monkeypatch, truth):
    interpolate = emulator.interpolate

    def poor(design, modes, root):
        found = interpolate(design, modes, root)
        return found._replace(modes=narrowed(modes), coefficients=0 * found.coefficients)

    monkeypatch.setattr(emulator, "interpolate", poor)
    with pytest.warns(gz.FitWarning, match="effective proposals"):
        assert not gz.fit(MODEL, X, Y, sampler="emulator", mend=False).trusted
    monkeypatch.setattr("gpzoo._fit.steps.choose_sampler", lambda *_: (emulator.Emulator(), "forced"))
    monkeypatch.setattr("gpzoo._fit.sampling._MOST_RUNS", 1)
    rescued = gz.fit(MODEL, X, Y)
    assert (rescued.sampler, rescued.trusted) == ("nuts", True)
    assert "nuts sampler took over" in rescued.mended[-1]


@slow
def test_a_mildly_wrong_emulator_changes_nothing_but_the_efficiency(monkeypatch, truth):
    interpolate = emulator.interpolate

    def shifted(design, modes, root):
        return interpolate(design._replace(v=design.v + 0.08), modes, root)

    monkeypatch.setattr(emulator, "interpolate", shifted)
    assert_matches(gz.fit(MODEL, X, Y, sampler="emulator", draws=2000), truth)


@slow
def test_a_posterior_that_is_cut_off_by_failed_evaluations_is_not_trusted():
    class Cliff(k.SquaredExponential):
        edge: k.Parameter = k.parameter("positive")

        def profile(self, r2):
            return super().profile(r2) / (self.edge < 1.5)

    with pytest.warns(gz.FitWarning, match="could not be computed close to the posterior"):
        assert not gz.fit(gz.GP(Cliff(1.0, 1.5, edge=gz.about(1.0)), lk.Gaussian(0.2)), X, Y).trusted


@slow
@pytest.mark.parametrize("sampler", INDEPENDENT)
def test_an_update_equals_the_posterior_of_all_the_rows(sampler, truth):
    first = gz.fit(MODEL, X[:18], Y[:18], sampler=sampler)
    both = first.update(X[18:], Y[18:])
    assert (both.sampler, both.trusted, len(first.y)) == (sampler, True, 18)
    np.testing.assert_array_equal(both.y, Y)
    assert_matches(both, truth)


@slow
@pytest.mark.parametrize("hyper", ["bayes", "ml2"])
@expects("The posterior has several modes")
def test_an_update_keeps_the_old_priors_and_mean_through_a_save(hyper, tmp_path):
    frame = pd.DataFrame({"t": X}, index=range(100, 130))
    first = gz.fit(gz.GP(k.SquaredExponential(name="k")), frame[:18], Y[:18], hyper=hyper)
    first.save(tmp_path / "first.nc")
    gz.load(tmp_path / "first.nc").update(frame[18:], Y[18:] + 1).save(tmp_path / "both.nc")
    both, priors = gz.load(tmp_path / "both.nc"), first.priors
    kernel = k.SquaredExponential(priors["k.amplitude"], priors["k.lengthscale"], name="k")
    same = gz.GP(kernel, lk.Gaussian(priors["noise"]), mean=Y[:18].mean())
    fresh = gz.fit(same, frame, np.append(Y[:18], Y[18:] + 1), hyper=hyper)
    assert both.x.equals(frame)
    np.testing.assert_allclose(both.predict([1e6]).mean, Y[:18].mean())
    if hyper == "bayes":
        error = np.hypot(both.log_evidence_se, fresh.log_evidence_se)
        assert both.log_evidence == pytest.approx(fresh.log_evidence, abs=4 * error)
    else:
        assert both.hyperparameters == pytest.approx(fresh.hyperparameters, rel=1e-3)


@pytest.mark.parametrize(
    ("cost", "name"),
    [
        (Cost(9, 2e-5, 2e-4), "population"),
        (Cost(5, 0.01, 0.03), "emulator"),
        (Cost(10, 0.01, 0.03), "particles"),
        (Cost(60, 0.01, 0.03), "particles"),
        (Cost(60, 2e-5, 1e-4), "nuts"),
        (Cost(300, 0.01, 0.03), "nuts"),
    ],
)
def test_the_choice_follows_the_cost_and_the_parameters(cost, name):
    sampler, reason = choose_sampler("auto", "exact", False, cost)
    assert sampler.name == name
    assert f"{cost.parameters} parameters" in reason
    assert choose_sampler("auto", "exact", True, cost)[0].name == "nuts"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampler": "emulater"}, 'Did you mean "emulator"'),
        ({"sampler": "population", "warmup": 10}, "no warmup"),
        ({"sampler": "emulator", "latent": "mcmc"}, "sampler of its own"),
        *(({name: 10**9}, f"{name}.*1,?0") for name in ("draws", "chains", "warmup", "restarts")),
    ],
)
def test_settings_that_cannot_be_met_are_refused(settings, message):
    with pytest.raises(gz.InputError, match=message):
        gz.fit(MODEL, X, Y, **settings)


@short_chains
def test_leave_one_out_densities_wait_until_they_are_asked_for(fit, monkeypatch):
    def refuse(*_):
        raise AssertionError("inspected")

    with monkeypatch.context() as patch:
        patch.setattr(Posterior, "inspect", refuse)
        again = gz.fit(MODEL, X, Y, chains=5, draws=30)
        assert "log evidence" in repr(again)
        again.predict(X).to_frame()
    tree = pickle.loads(pickle.dumps(again)).to_arviz()
    amplitude, lengthscale, noise = (float(tree["posterior"][name][4, 29]) for name in MEDIANS)
    gram = squared_exponential(X, X, amplitude, lengthscale)
    mean, variance = condition(gram[1:, 1:], gram[1:, :1], gram[:1, :1], noise, Y[1:])
    assert tree["log_likelihood/y"].shape == (5, 30, 30)
    assert tree["log_likelihood/y"].values[4, 29, 0] == pytest.approx(
        stats.norm.logpdf(Y[0], mean, np.hypot(variance**0.5, noise))[0, 0]
    )
    assert float(tree["sample_stats/log_joint_likelihood"][4, 29]) == pytest.approx(log_marginal(gram, noise, Y))


def test_the_checks_and_the_summary_have_one_tail_ess(fit):
    checks, table = {check.name: check.value for check in fit.checks}, fit.summary()
    assert checks["tail ESS"] == pytest.approx(table["ess_tail"].min())
    assert checks["bulk ESS"] == pytest.approx(table["ess_bulk"].min())


@pytest.mark.parametrize("sampler", LEARNING)
@short_chains
def test_a_seed_gives_one_result_whatever_the_threads(sampler, monkeypatch):
    first = gz.fit(MODEL, X, Y, sampler=sampler, draws=50)
    monkeypatch.setenv("GPZOO_THREADS", "1")
    assert gz.fit(MODEL, X, Y, sampler=sampler, draws=50).summary().equals(first.summary())


def test_a_failed_check_shows_enough_digits():
    assert "1.01003 against 1.01." in at_most("R-hat", 1.010031, 1.01, "").warning


def test_limits_on_blas_that_overlap_leave_it_as_it_was():
    def count():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    entered, leave = threading.Event(), threading.Event()

    def other():
        with blas_threads(1):
            entered.set()
            leave.wait()

    def start_with(threads):  # From a thread that ends, since threadpoolctl heeds no other while it lives.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpoolctl.threadpool_limits, threads, "blas").result()

    before = max(count())
    start_with(2)
    thread = threading.Thread(target=other)
    with blas_threads(1):
        thread.start()
        entered.wait()
    during = count()
    leave.set()
    thread.join()
    after = count()
    start_with(before)
    assert (during, after) == ({1}, {2})


@slow
@pytest.mark.parametrize("solver", ["auto", "dense"])
@expects("gain left to the optimiser", "jitter")
def test_jitter_that_stands_in_for_noise_counts_in_predictions_and_warns(solver):
    rng = np.random.default_rng(0)
    x, new = rng.uniform(0, 100, (2, 400))
    y, held_out = (at**2 / 50 + 0.03 * rng.normal(size=400) for at in (x, new))
    fit = gz.fit(gz.GP(k.Matern()), x, y, hyper="ml2", solver=solver)
    lower, upper = fit.predict(new).interval()
    assert np.mean((lower < held_out) & (held_out < upper)) == pytest.approx(0.95, abs=0.04)
    assert fit.hyperparameters["noise"] == pytest.approx(0.03, rel=0.15) or any(
        "jitter" in text for text in fit.warnings
    )


def test_jitter_is_noise_in_a_prediction():
    # Repeated rows with a noise of 1e-12 cannot be factorised, so the jitter is all the noise there is.
    model = gz.GP(k.SquaredExponential(100.0, 1.0), lk.Gaussian(1e-12), mean=0)
    with pytest.warns(gz.FitWarning, match="jitter as a share of the noise"):
        fit = gz.fit(model, np.zeros(30), np.ones(30))
    assert fit.predict([0.0]).sd[0] ** 2 == pytest.approx(1e4 * fit.jitter * (1 + 1 / 30), rel=0.01)


def test_chains_through_uneven_weights_are_unbiased_and_state_their_real_error():
    # A standard normal from a shifted proposal, whose weights have a mean square of e.
    rng, shift = np.random.default_rng(0), np.full(4, 0.5)

    def propose(count):
        z = rng.normal(size=(count, 4))
        return z + shift, -(z**2).sum(1) / 2

    density = SimpleNamespace(values=lambda v, careful: Values(0 * v[:, 0], -(v**2).sum(1) / 2, {}))
    request = Request(4, 250, 0, 0.8, 0, 1, False)
    runs = (next(runs_from(Proposal(propose, 4), density, request, rng)) for _ in range(300))
    draws = np.array([run.draws["v"][..., 0] for run in runs])
    means = draws.mean((1, 2))
    assert draws.shape == (300, 4, 250)
    assert abs(means.mean()) < 4 * stats.sem(means)
    assert (draws**2).mean() == pytest.approx(1, abs=4 * stats.sem((draws**2).mean((1, 2))))
    assert 0.0005 < stats.chi2.cdf(((means / array_stats.mcse(draws)) ** 2).sum(), 300) < 0.9995
