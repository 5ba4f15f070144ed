"""Importance, effects and centred components, against Bayesian linear regression and conditioning by hand."""

import numpy as np
import pandas as pd
import pytest
from oracles import condition, squared_exponential, wave

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._posterior import effects


def test_importance_is_the_total_sobol_index_of_the_ishigami_function():
    """Ishigami and Homma (1990) give 0.558, 0.442 and 0.244, which add up to more than 1."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame({name: rng.permutation(np.linspace(-np.pi, np.pi, 500)) for name in "abcd"})
    y = np.sin(x.a) + 7 * np.sin(x.b) ** 2 + 0.1 * x.c**4 * np.sin(x.a)
    model = gz.GP(k.SquaredExponential(20.0, [2.5, 1.5, 3.0], columns=list("abc")), lk.Gaussian(0.01))
    found = gz.fit(model, x, y).importance()
    assert found.to_dict() == pytest.approx({"a": 0.558, "b": 0.442, "c": 0.244, "d": 0.0}, abs=0.015)


def test_an_effect_is_the_function_averaged_over_the_other_columns():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.uniform(size=25), "b": rng.uniform(size=25)})
    y = rng.normal(np.sin(4 * x.a) * x.b, 0.1)
    fit = gz.fit(gz.GP(k.SquaredExponential(1.0, 0.5), lk.Gaussian(0.1), mean=0.0), x, y)
    ax = gz.plots.effect(fit, "a")
    new = np.column_stack([np.full(25, x.a.max()), x.b])
    grams = (squared_exponential(a, b, 1.0, 0.5) for a, b in ((x.to_numpy(),) * 2, (x.to_numpy(), new), (new, new)))
    mean, covariance = condition(*grams, 0.1, y)
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([x.a.max(), mean.mean()])
    edge = ax.collections[0].get_paths()[0].vertices
    assert edge[edge[:, 0] == edge[:, 0].max(), 1].max() == pytest.approx(
        mean.mean() + 1.959964 * covariance.mean() ** 0.5
    )


def test_an_effect_of_labels_averages_over_all_of_many_rows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.exponential(size=2000), "site": rng.choice(["north", "south"], 2000)})
    fit = gz.fit(
        gz.GP(k.Linear(9.0) + k.Categorical(9.0), lk.Gaussian(0.01), mean=0.0), x, 3 * x.a + (x.site == "south")
    )
    sites, curve = gz.plots.effect(fit, "site").lines[0].get_data()
    assert dict(zip(sites, curve - 3 * x.a.mean(), strict=True)) == pytest.approx({"north": 0, "south": 1}, abs=1e-3)


@pytest.mark.parametrize("points", [50, 1700])
def test_a_centred_component_loses_the_doubt_about_its_level(points):
    (x, y), new = wave(), np.linspace(0, 10, points)
    kernel = k.SquaredExponential(1.0, 1.0, name="wave") + k.SquaredExponential(30.0, 20.0, name="trend")
    fit = gz.fit(gz.GP(kernel, lk.Gaussian(0.2), mean=0.0), x, y)
    gram = squared_exponential(x, x, 1.0, 1.0) + squared_exponential(x, x, 30.0, 20.0)
    mean, covariance = condition(
        gram, squared_exponential(x, new, 1.0, 1.0), squared_exponential(new, new, 1.0, 1.0), 0.2, y
    )
    found = effects.centred(fit._posterior, pd.DataFrame({"x": new}), "wave")
    np.testing.assert_allclose(found.mean[0], mean - mean.mean(), atol=1e-8)
    # Beyond 300 points the band is about the average of a sample of them.
    expected = np.diag(covariance) - 2 * covariance.mean(0) + covariance.mean()
    np.testing.assert_allclose(np.sqrt(found.variance[0]), np.sqrt(expected), atol=1e-6 if points < 300 else 0.03)
