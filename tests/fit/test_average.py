"""Averages of fits by their evidence."""

import numpy as np
import pandas as pd
import pytest
from oracles import condition, log_marginal, squared_exponential, wave
from scipy import special, stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._posterior.draws import Posterior

X, Y = wave()
NEW = np.array([2.5, 11.0])
SCALES = {"short": 1.0, "long / smooth": 2.2}


def model(lengthscale, **options):
    return gz.GP(k.SquaredExponential(1.0, lengthscale), lk.Gaussian(0.3), mean=0, **options)


@pytest.fixture(scope="module")
def fits():
    return {name: gz.fit(model(scale), X, Y) for name, scale in SCALES.items()}


def test_an_average_is_the_posterior_over_models(fits):
    weights = special.softmax([log_marginal(squared_exponential(X, X, 1, s), 0.3, Y) for s in SCALES.values()])
    assert weights.min() > 0.01
    density = 0
    for weight, scale in zip(weights, SCALES.values(), strict=True):
        grams = (squared_exponential(a, b, 1, scale) for a, b in ((X, X), (X, NEW), (NEW, NEW)))
        mean, covariance = condition(*grams, 0.3, Y)
        density += weight * stats.norm.pdf(0.2, mean, np.sqrt(np.diag(covariance) + 0.09))
    average = gz.average(fits)
    assert average.weights.to_dict() == pytest.approx(dict(zip(SCALES, weights, strict=True)))
    np.testing.assert_allclose(average.predict(NEW).log_density([0.2, 0.2]), np.log(density))


def test_a_model_of_logs_is_weighed_in_the_units_of_y():
    y, gram = np.exp(Y / 2), squared_exponential(X, X, 1, 1.5)
    average = gz.average({"y": gz.fit(model(1.5), X, y), "log": gz.fit(model(1.5, transform="log"), X, y)})
    expected = [log_marginal(gram, 0.3, y), log_marginal(gram, 0.3, np.log(y)) - np.log(y).sum()]
    np.testing.assert_allclose(average.weights, special.softmax(expected))


@pytest.mark.slow
def test_a_saved_average_opens_whole_with_models_of_other_columns_and_own_code(tmp_path):
    frame = pd.DataFrame({"t": X, "u": X + 0.1 * np.cos(7 * X)})
    own = gz.GP(model(1.5).kernel, lk.Gaussian(0.3), mean=gz.means.Function(lambda x: 0 * x[:, 0]))
    learned = gz.fit(model(gz.about(1.5, 0.2)), frame[["u"]], Y, sampler="nuts")
    average = gz.average({"own": gz.fit(own, frame[["t"]], Y), "learned": learned})
    assert average.weights.min() > 0.01
    average.save(tmp_path / "both.nc")
    with pytest.raises(gz.InputError, match="models by name"):
        gz.load(tmp_path / "both.nc", model=own)
    opened = gz.load(tmp_path / "both.nc", model={"own": own})
    assert opened.weights.equals(average.weights)
    pd.testing.assert_frame_equal(opened.predict(frame[:3]).to_frame(), average.predict(frame[:3]).to_frame())


def test_fits_that_cannot_be_weighed_are_refused(fits):
    with pytest.raises(gz.InputError, match="fits by name"):
        gz.average(list(fits.values()))
    with pytest.raises(gz.InputError, match='"other" and "short" were fitted to different values'):
        gz.average(fits | {"other": gz.fit(model(1.0), X, Y + 1)})
    with pytest.raises(gz.InputError, match='"point" has no evidence'):
        gz.average(fits | {"point": gz.fit(model(gz.about(1.0)), X, Y, hyper="ml2")})
    counts = {"p": gz.GP(model(1.0).kernel, lk.Poisson(), mean=0), "g": model(1.0)}
    with pytest.raises(gz.InputError, match='"g" takes y for measurements and "p" for counts'):
        gz.average({name: gz.fit(one, X, np.arange(30) % 4) for name, one in counts.items()})


@pytest.mark.slow
def test_positive_values_are_measurements_and_not_classes():
    x = np.linspace(0, 10, 30)
    y = np.random.default_rng(0).gamma(5, np.exp(np.sin(x)) / 5)
    gamma = gz.GP(k.Matern(1, 2), lk.Gamma(5), mean=0)
    logs = gz.GP(k.Matern(1, 2), lk.Gaussian(0.45), mean=0, transform="log")
    fits = {"gamma": gz.fit(gamma, x, y), "logs": gz.fit(logs, x, y)}
    average = gz.average(fits)
    assert average.weights.tolist() == pytest.approx([0.483, 0.517], abs=0.02)
    median = average.predict(NEW).quantile(0.5)
    below = sum(average.weights[name] * fit.predict(NEW).cdf(median) for name, fit in fits.items())
    np.testing.assert_allclose(below, 0.5, atol=1e-4)
    two = 1.0 + (y > 1)
    with pytest.raises(gz.InputError, match='"b" takes y for classes and "gamma" for measurements'):
        gz.average({"gamma": gz.fit(gamma, x, two), "b": gz.fit(gz.GP(gamma.kernel, lk.Bernoulli(), mean=0), x, two)})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Failed check:gpzoo.FitWarning")
def test_a_saved_classifier_predicts_the_same_without_iterating_again(tmp_path, monkeypatch):
    rows = np.random.default_rng(0).permutation(len(X))
    fit = gz.fit(gz.GP(k.SquaredExponential(), lk.Bernoulli()), X[rows], Y[rows] > 0, draws=50)
    fit.save(tmp_path / "fit.nc")
    monkeypatch.delattr(Posterior, "inspect")
    np.testing.assert_allclose(gz.load(tmp_path / "fit.nc").predict(NEW).mean, fit.predict(NEW).mean, rtol=1e-12)
