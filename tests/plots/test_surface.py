import numpy as np
import pytest
from drawn import X, Y, drawn, gram, left_out
from matplotlib.figure import Figure
from scipy import optimize, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo import plots


def evidence(lengthscale, noise):
    return stats.multivariate_normal.logpdf(Y, cov=gram(X, X, lengthscale) + noise**2 * np.eye(len(X)))


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def learned():
    model = gz.GP(k.SquaredExponential(1.0, name="f"), lk.Gaussian(), mean=0.0)
    return gz.fit(model, X, Y, hyper="ml2", solver="dense")


@pytest.mark.slow
def test_surface_finds_and_marks_both_optima(learned, ax):
    found = plots.evaluate_surface(learned, "f.lengthscale", "noise", points=20)
    table = found.values
    np.testing.assert_allclose(table, [[evidence(a, b) for b in table.columns] for a in table.index], rtol=1e-6)
    peaks = [optimize.minimize(lambda v: -evidence(*np.exp(v)), np.log(start)) for start in ([1, 0.1], [8, 0.5])]
    expected = [[*np.exp(peak.x), -peak.fun] for peak in sorted(peaks, key=lambda peak: peak.fun)]
    np.testing.assert_allclose(found.optima, expected, rtol=1e-3)
    assert plots.surface(found, ax=ax) is ax
    np.testing.assert_allclose(drawn(ax, "local optima").get_xydata(), np.array(expected)[:, :2], rtol=1e-3)
    assert (ax.get_xlabel(), ax.get_xscale()) == ("f.lengthscale", "log")


@pytest.mark.slow
@pytest.mark.parametrize("limits", [[(1e-3, 1e-2), None], [(20, 50), (1, 2)]], ids=["ridge", "slope"])
def test_a_ridge_or_a_slope_has_no_optimum(learned, limits, ax):
    plots.surface(learned, "f.lengthscale", "noise", limits=limits, points=6, ax=ax)
    assert len(drawn(ax, "local optima").get_xdata()) == 0


@pytest.mark.slow
def test_cross_validation_surface_equals_refitting(learned):
    limits = [(0.5, 2), (0.1, 1)]
    table = plots.evaluate_surface(learned, "f.lengthscale", "noise", limits=limits, points=3, objective="loo").values
    expected = [[stats.norm.logpdf(Y, *left_out(b, a)).sum() for b in table.columns] for a in table.index]
    np.testing.assert_allclose(table, expected, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (("f.lenghtscale", "noise"), {}, 'Did you mean "f.lengthscale"'),
        (("noise", "noise"), {}, "two different"),
        (("noise",), {}, "names of two"),
        (("f.lengthscale", "noise"), {"limits": [(-1, 1), None]}, "above zero"),
        (("f.lengthscale", "noise"), {"limits": (1, 2)}, "a low and a high"),
        (("f.lengthscale", "noise"), {"objective": "elbo"}, "ml2, loo"),
        (("f.lengthscale", "noise"), {"points": 10**9}, "3,000"),
    ],
)
def test_bad_surfaces_are_refused(learned, names, options, message):
    with pytest.raises(gz.InputError, match=message):
        plots.surface(learned, *names, **options)
