"""Detail far finer than the priors expect must not be fitted as noise."""

import numpy as np
import numpyro.distributions as dist
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._fit.search import find_optima
from gpzoo._fit.settings import Settings
from gpzoo._model.coordinates import make_space
from gpzoo._model.training import training_set

pytestmark = [pytest.mark.slow, pytest.mark.optimised]

ROUGH = gz.GP(k.Matern(nu=1.5, name="f"), lk.Gaussian())
ROWS = 5000


def series(signal, noise=0.3, gap=0.5):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, ROWS * gap, ROWS)
    return x, signal(x) + noise * rng.normal(size=ROWS)


@pytest.mark.parametrize(("hyper", "restarts"), [("map", None), ("map", 1), ("ml2", None), ("ml2", 1)])
@pytest.mark.parametrize("trend", [0, 5])
def test_hundreds_of_cycles_are_told_from_the_noise(hyper, restarts, trend):
    x, y = series(lambda x: np.sin(x) + trend * np.sin(x / 200))
    fit = gz.fit(ROUGH, x, y, hyper=hyper, restarts=restarts)
    # Fitted as noise, the sine would raise it to 0.77.
    assert fit.hyperparameters["noise"] == pytest.approx(0.3, rel=0.1)
    assert fit.optima["objective"].is_monotonic_decreasing


def test_detail_that_is_much_weaker_than_the_noise_is_found():
    x, y = series(lambda x: 0.35 * np.sin(x), noise=1.0, gap=0.2)
    mean = gz.fit(ROUGH, x, y, hyper="map", restarts=1).predict(x).mean
    assert np.corrcoef(mean, np.sin(x))[0, 1] > 0.5


def test_pure_noise_gets_no_further_descent():
    fit = gz.fit(ROUGH, *series(np.zeros_like), hyper="map", restarts=1)
    assert fit.optima["restarts"].sum() == 1


def test_a_lone_start_of_the_callers_stays_local():
    fit = gz.fit(ROUGH, *series(np.sin), hyper="map", restarts=1, init={"f.lengthscale": 1000, "f.amplitude": 0.01})
    assert fit.hyperparameters["noise"] == pytest.approx(np.sqrt(0.5 + 0.3**2), rel=0.05)


def test_a_prior_that_rules_out_short_lengthscales_is_kept_to():
    model = gz.GP(k.Matern(lengthscale=dist.Uniform(100, 1000), nu=1.5, name="f"), lk.Gaussian())
    fit = gz.fit(model, *series(np.sin), hyper="map", restarts=1)
    assert 100 <= fit.hyperparameters["f.lengthscale"] <= 1000


@pytest.mark.filterwarnings("ignore::gpzoo.FitWarning")
def test_chains_start_at_the_fine_detail():
    fit = gz.fit(ROUGH, *series(np.sin), chains=2, draws=50, warmup=50)
    assert fit.hyperparameters["noise"] == pytest.approx(0.3, rel=0.1)


@pytest.mark.slow
def test_the_low_noise_mode_of_a_table_with_near_copies_is_found():
    # A chain of NUTS fell into this mode, 5 nats above the rest. Of 14 descents from the prior, none ended there.
    concrete = gz.zoo.dataset("concrete")
    rows = np.random.default_rng(0).permutation(len(concrete.y))[:400]
    x, y = concrete.x.iloc[rows], concrete.y.iloc[rows]
    settings = Settings(restarts=1)
    setup = settings.set_up(training_set(gz.suggest(x, y).model, x, y))
    space = make_space(setup.learned, setup.layout, "bayes")
    best, *_, usual = find_optima(setup, space, settings).optima
    assert best.value < usual.value - 4
    assert setup.named(space.constrain(best.v)[0])["noise"] < setup.named(space.constrain(usual.v)[0])["noise"] / 3
