"""Local experts, against the dense solver."""

import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

pytestmark = pytest.mark.slow

rng = np.random.default_rng(0)
X, NEW = (pd.DataFrame({"a": rng.uniform(0, 10, n), "idle": rng.uniform(0, 10, n)}) for n in (400, 50))
F = np.sin(3 * X.a.to_numpy())
KERNEL = k.Matern(1.0, [0.6, 1e3], name="f")
CASES = {
    "numbers": (lk.Gaussian(0.2), F + 0.2 * rng.normal(size=400)),
    "two classes": (lk.Bernoulli("probit"), 2 * F + rng.normal(size=400) > 0),
    "three classes": (lk.Softmax(), np.digitize(2 * F + rng.normal(size=400), [-1, 1])),
}


@pytest.mark.parametrize(("name", "m", "tolerance"), [("numbers", 140, 1e-9), *((name, 120, 0.03) for name in CASES)])
def test_experts_predict_as_one_gp_on_all_the_rows_does_and_are_saved_whole(name, m, tolerance, tmp_path):
    likelihood, y = CASES[name]
    model = gz.GP(KERNEL, likelihood, mean=0)
    exact, fit = (gz.fit(model, X, y, hyper="map", solver=solver) for solver in ("dense", gz.LocalExperts(m)))
    theirs, ours = exact.predict(NEW), fit.predict(NEW)
    assert np.abs(ours.mean - theirs.mean).mean() < tolerance
    assert np.abs(ours.sd - theirs.sd).mean() < tolerance
    left_out = [one.to_arviz()["log_likelihood"]["y"].to_numpy() for one in (exact, fit)]
    assert np.abs(np.subtract(*left_out)).mean() < 3 * tolerance
    np.testing.assert_allclose(fit.predict(NEW[7:9]).mean, ours.mean[7:9], atol=1e-10)
    variances = np.diag(ours.latent_covariance().reshape(ours.latent_sd.size, -1))
    np.testing.assert_allclose(variances, ours.latent_sd.ravel() ** 2, rtol=1e-6)
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(gz.load(tmp_path / "fit.nc").predict(NEW).mean, ours.mean, atol=1e-10)
    assert (fit.solver, fit.approximate, fit.trusted, fit.log_marginal_likelihood) == (
        "local_experts",
        True,
        True,
        None,
    )
    assert any("held-out rows" in note for note in fit.notes)


def test_hyperparameters_are_learned_and_what_needs_all_the_rows_is_refused():
    model, y = gz.GP(k.Matern(ard=True)), CASES["numbers"][1]
    fit = gz.fit(model, X, y, hyper="map", solver="local_experts:120")
    assert fit.hyperparameters["noise"] == pytest.approx(0.2, rel=0.25)
    assert fit.importance()["idle"] < 0.05
    assert fit.check_model().passed.all()
    assert fit.update(X[:5] + 0.01, y[:5]).solver == "local_experts"
    with pytest.raises(gz.InputError, match="one GP on all the rows"):
        fit.log_marginal_likelihood_at({"noise": 1.0})
    with pytest.raises(gz.InputError, match="point estimates only"):
        gz.fit(model, X, y, solver=gz.LocalExperts(120))


def test_experts_that_lose_to_a_sample_of_the_rows_say_so():
    # The model takes close rows to agree, and they do not, so an expert's many close rows mislead it.
    x, y = np.random.default_rng(1).random((2, 800))
    model = gz.GP(k.Matern(0.3, 0.01, nu=0.5), lk.Gaussian(0.01), mean=0.5)
    with pytest.warns(gz.FitWarning, match="experts predict worse|intervals are too narrow") as caught:
        gz.fit(model, x, y, hyper="map", solver=gz.LocalExperts(48))
    assert len(caught) == 2


def test_noise_that_the_learning_rows_do_not_show_is_found_on_held_out_ones():
    from gpzoo._inference.solvers.experts import Regions

    errors = np.random.default_rng(1).normal(0, 0.3, 400)
    errors[Regions(X.to_numpy(), 140, np.ones(2)).learning()] *= 0.01
    model = gz.GP(KERNEL, mean=0)
    fit = gz.fit(model, X, F + errors, hyper="map", solver=gz.LocalExperts(140))
    assert fit.optima.noise[0] < 0.03
    assert fit.hyperparameters["noise"] == pytest.approx(0.3, rel=0.25)


def test_only_a_point_estimate_on_a_large_table_is_approximated_without_being_asked():
    from gpzoo._fit.settings import Settings
    from gpzoo._model.training import training_set

    def solver(model, x, hyper):
        return Settings(hyper=hyper).set_up(training_set(model, x, np.arange(len(x)) % 7.3)).plan.solver.name

    x, table = np.random.default_rng(0).normal(size=(4000, 3)), gz.zoo.model("table")
    assert solver(table, x, "map") == "local_experts"
    assert solver(table, x, "bayes") == solver(table, x[:2000], "map") == "dense"
    assert solver(table, x.round(), "map") == solver(gz.GP(k.Matern()), x, "map") == "dense"
