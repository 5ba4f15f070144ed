"""Inducing points that move to raise the bound."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

# So few points are used on purpose, to leave the bound room to rise.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:Failed check, variance (left out|missed):gpzoo.FitWarning"),
]


def titsias_bound(x, y, points, amplitude, lengthscale, noise):
    def kernel(a, b):
        return amplitude**2 * np.exp(-0.5 * ((a - b.T) / lengthscale) ** 2)

    low_rank = kernel(x, points) @ np.linalg.solve(kernel(points, points), kernel(points, x))
    density = stats.multivariate_normal.logpdf(y, cov=low_rank + noise**2 * np.eye(len(x)))
    return density - (amplitude**2 * len(x) - np.trace(low_rank)) / (2 * noise**2)


@pytest.mark.filterwarnings("ignore:At some inputs the approximation leaves out:gpzoo.FitWarning")
def test_optimised_inducing_points_reach_a_maximum_of_the_bound_and_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(80, 1)) * 1000
    y = np.sin(x[:, 0] / 400) + rng.normal(0, 0.2, 80)
    model = gz.GP(k.SquaredExponential(), mean=0)
    still, moved = (gz.fit(model, x, y, hyper="ml2", solver=gz.Inducing(5, move), restarts=1) for move in (False, True))
    points, found = moved._setup.plan.solver.points, list(moved.hyperparameters.values())
    best = titsias_bound(x, y, points, *found)
    assert moved.log_marginal_likelihood == pytest.approx(best, abs=1e-4)
    assert best > still.log_marginal_likelihood + 1
    for step in np.vstack([np.eye(5), -np.eye(5)]):
        assert titsias_bound(x, y, (points + 20 * step[:, None]).clip(x.min(), x.max()), *found) <= best + 1e-3
    moved.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(gz.load(tmp_path / "fit.nc").predict(x).mean, moved.predict(x).mean)


def test_inducing_points_are_optimised_under_laplace_and_keep_to_their_levels():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"t": rng.exponential(size=80), "site": rng.choice(["a", "b"], 80)})
    y = rng.poisson(np.exp(1 + np.sin(2 * x["t"])))
    model = gz.GP(k.SquaredExponential(1.0, 1.0) * k.Categorical(1.0), lk.Poisson(), mean=1)
    still, moved = (gz.fit(model, x, y, latent="laplace", solver=gz.Inducing(6, move)) for move in (False, True))
    assert moved.log_marginal_likelihood > still.log_marginal_likelihood + 0.1
    np.testing.assert_array_equal(*(fit._setup.plan.solver.points[:, 1] for fit in (still, moved)))
