"""Student-t noise on Gaussian sites: the choice of method, and the solvers that serve it."""

import numpy as np
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk


def with_outliers(rows):
    x = np.linspace(0, 20, rows)
    return x, np.sin(x) + 0.2 * np.random.default_rng(0).standard_t(3, rows) + 30 * (np.arange(rows) == 7)


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["state_space", "hilbert_space:150", "inducing:60"])
def test_each_solver_agrees_with_the_dense_one(solver):
    model, data = gz.GP(k.Matern(1.0, 2.0), lk.StudentT(0.2, 3.0), mean=0.0), with_outliers(60)
    dense, other = (gz.fit(model, *data, "ep", solver=name) for name in ("dense", solver))
    assert other.log_marginal_likelihood == pytest.approx(dense.log_marginal_likelihood, abs=0.1)
    np.testing.assert_allclose(other.predict(data[0]).mean, dense.predict(data[0]).mean, atol=0.01)


@pytest.mark.slow
def test_many_rows_get_ep_by_default_and_the_outlier_is_ignored():
    x, y = with_outliers(3000)
    season = k.Periodic(1.0, 1.0, period=2 * np.pi)
    fit = gz.fit(gz.GP(k.Matern(0.1, 5.0) + season, lk.StudentT(), mean=0.0), x, y, hyper="ml2", restarts=1)
    assert (fit.latent, fit.solver, fit.trusted) == ("ep", "state_space", True)
    assert fit.hyperparameters == pytest.approx({"noise": 0.2, "df": 3.0}, rel=0.15)
    np.testing.assert_allclose(fit.predict(x[:20]).mean, np.sin(x[:20]), atol=0.05)
