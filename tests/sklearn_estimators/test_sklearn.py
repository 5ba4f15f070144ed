import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import gaussian_process
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 3))
Y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=30)
FIXED = k.SquaredExponential(2.0, 1.5)


# The checks make over a hundred fits, so the kernels are simple ones. The tests below use the default model.
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpzoo.FitWarning")
@parametrize_with_checks([gz.GPRegressor(k.SquaredExponential(), restarts=1), gz.GPClassifier(FIXED, latent="laplace")])
def test_estimator_checks(estimator, check, monkeypatch):
    # Without this scikit-learn skips its check that NumPy input works under array-API dispatch.
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.slow
def test_mean_and_sd_equal_scikit_learns_own_gp_after_pickling():
    ours = gz.GPRegressor(model=gz.GP(FIXED, lk.Gaussian(0.3), mean=0.0)).fit(X, Y)
    kernel = 4.0 * gaussian_process.kernels.RBF(1.5) + gaussian_process.kernels.WhiteKernel(0.09)
    theirs = gaussian_process.GaussianProcessRegressor(kernel, alpha=0.0, optimizer=None).fit(X, Y)
    ours = pickle.loads(pickle.dumps(ours))
    np.testing.assert_allclose(ours.predict(X + 1, return_std=True), theirs.predict(X + 1, return_std=True), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "y"), [(gz.GPRegressor(), Y), (gz.GPClassifier(), np.where(X[:, 0] > 0, "up", "down"))]
)
def test_defaults_learn_in_a_cross_validated_pipeline(estimator, y):
    assert cross_val_score(make_pipeline(StandardScaler(), estimator), X, y, cv=5, error_score="raise").mean() > 0.8


@pytest.mark.slow
def test_strings_pass_through_as_lists_and_frames():
    words, y = ["walking", "talking", "nation", "station"], [1.0, 1.0, -1.0, -1.0]
    estimator = gz.GPRegressor(model=gz.GP(k.Spectrum(1.0), lk.Gaussian(0.1)))
    for wrap in (list, pd.Series, lambda words: pd.DataFrame({"word": words})):
        assert list(np.sign(estimator.fit(wrap(words), y).predict(wrap(["balking", "ration"])))) == [1, -1]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (gz.GPRegressor(FIXED, model=gz.GP(FIXED)), "Leave one out"),
        (gz.GPRegressor(model=FIXED), "goes in kernel="),
        (gz.GPClassifier(model=gz.GP(FIXED)), "Bernoulli"),
        (gz.GPClassifier(hyper="mle"), "ml2"),
    ],
)
def test_bad_settings_are_refused(estimator, message):
    with pytest.raises(gz.InputError, match=message):
        estimator.fit(X, Y > 0)


def test_settings_inside_kernels_and_models_can_be_read_and_set():
    kernel = k.Matern()
    estimator = clone(gz.GPRegressor(kernel).set_params(kernel__nu=1.5, hyper="ml2"))
    assert (estimator.kernel.nu, estimator.get_params()["kernel__nu"], estimator.hyper) == (1.5, 1.5, "ml2")
    assert kernel.nu == 2.5
    assert gz.GPClassifier().set_params(kernel__nu=0.5, kernel=kernel).kernel.nu == 0.5
    pipeline = make_pipeline(gz.GPRegressor(model=gz.GP(FIXED + 2 * k.Periodic(period=gz.about(3)), mean=0)))
    pipeline.set_params(gpregressor__model__kernel__parts__0__lengthscale=7, gpregressor__model__likelihood__noise=0.3)
    expected = gz.GP(k.SquaredExponential(2.0, 7.0) + 2 * k.Periodic(period=gz.about(3)), lk.Gaussian(0.3), mean=0)
    assert repr(pipeline[0].model) == repr(expected)
    assert repr(clone(pipeline).set_params(**pipeline.get_params())[0].model) == repr(expected)


@pytest.mark.parametrize(
    ("kernel", "settings", "message"),
    [
        (FIXED, {"kernel__lenghtscale": 1}, 'Did you mean "kernel__lengthscale"'),
        (FIXED, {"kernel__lengthscale": -1}, "above zero"),
        (None, {"kernel__lengthscale": 1}, "kernel is None"),
    ],
)
def test_bad_nested_settings_are_refused(kernel, settings, message):
    with pytest.raises(gz.InputError, match=message):
        gz.GPRegressor(kernel).set_params(**settings)


@pytest.mark.slow
def test_a_grid_search_inside_the_kernel_scores_as_scikit_learns_does():
    def scores(estimator, name):
        return GridSearchCV(estimator, {name: [0.3, 1.5, 9.0]}, cv=3).fit(X, Y).cv_results_["mean_test_score"]

    kernel, rbf = k.SquaredExponential(1.0, 1.0), gaussian_process.kernels.RBF()
    expected = scores(
        gaussian_process.GaussianProcessRegressor(rbf, alpha=0.09, optimizer=None), "kernel__length_scale"
    )
    ours = gz.GPRegressor(model=gz.GP(kernel, lk.Gaussian(0.3), mean=0.0))
    np.testing.assert_allclose(scores(ours, "model__kernel__lengthscale"), expected)
    np.testing.assert_allclose(scores(gz.machines.KernelRidge(kernel, 0.09), "kernel__lengthscale"), expected)


@pytest.mark.slow
def test_without_scikit_learn_the_error_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import gpzoo; gpzoo.GPRegressor"
    assert (
        "numpyro-gpzoo[sklearn]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
