"""Rows that were entered twice count once, and replicates that agree by chance all count."""

import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo._data.copies import originals

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, 60)
Y = np.sin(X) + 0.3 * RNG.normal(size=60)
DOSES = np.repeat(np.linspace(0, 10, 20), 5)
MODEL = gz.GP(k.Matern())


def twice(values):
    return np.concatenate([values, values])


def noisy(x, rng, sd=0.3):
    return np.sin(x) + sd * rng.normal(size=len(x))


def found(x, y, discrete=False):
    return originals(pd.DataFrame(x), pd.Series(y), discrete).tolist()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("x", "observe", "copied", "discrete"),
    [
        (X, noisy, range(60), False),
        (X, noisy, [7], False),
        (X, lambda x, rng: noisy(x, rng).round(), [3, 4], False),
        (X, lambda x, rng: rng.poisson(np.exp(1 + np.sin(x))), range(60), True),
        (X, lambda x, rng: rng.choice(list("abc"), len(x)), range(60), False),
        (DOSES, noisy, range(100), False),
        (DOSES, noisy, range(0, 100, 9), False),
    ],
    ids=["all", "one", "rounded", "counts", "classes", "all replicates", "some replicates"],
)
def test_each_copy_is_traced_to_its_original(x, observe, copied, discrete, seed):
    y, source = observe(x, np.random.default_rng(seed)), [*range(len(x)), *copied]
    assert found(x[source], y[source], discrete) == source


@pytest.mark.parametrize("digits", [1, 2, 15])
def test_one_row_that_differs_does_not_hide_the_copies(digits):
    y = twice(Y.round(digits))
    y[-1] += 0.1
    assert found(twice(X), y) == [*range(60), *range(59), 119]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("x", "observe", "discrete"),
    [
        (DOSES, lambda x, rng: noisy(x, rng).round(1), False),
        (DOSES, lambda x, rng: noisy(x, rng, 0.1).round(), False),
        (DOSES, lambda x, rng: (100 * x + noisy(x, rng)).round(1), False),
        (DOSES, lambda x, rng: np.log(np.exp(x / 3 + 0.1 * rng.normal(size=100)).round(1)), False),
        (DOSES, lambda x, rng: np.maximum(noisy(x, rng), 0), False),
        (DOSES, lambda x, rng: rng.poisson(np.exp(rng.normal(1, 3, 20)).repeat(5)), True),
        (twice(X), lambda x, rng: rng.poisson(np.exp(np.sin(x) - 2)), True),
        (twice(X), lambda x, rng: np.sin(x) > 0, True),
        (twice(X), lambda x, rng: rng.logistic(size=120) < twice(rng.normal(0, 4, 60)), True),
        (DOSES, lambda x, rng: rng.choice(["a", "b"], 20).repeat(5), False),
    ],
    ids=["rounded", "coarse", "steep", "logs", "zeros", "counts", "sparse", "separable", "subjects", "certain"],
)
def test_replicates_that_agree_by_chance_are_not_copies(x, observe, discrete, seed):
    y = observe(x, np.random.default_rng(seed))
    assert pd.DataFrame({"x": x, "y": y}).duplicated().any()
    assert found(x, y, discrete) == list(range(len(x)))


def test_the_repeats_of_red_wine_are_copies_and_those_of_wisconsins_graded_cells_are_not():
    wine, cells = gz.zoo.dataset("wine_red"), gz.zoo.dataset("wisconsin")
    assert len(set(found(wine.x, wine.y))) == len(wine.x.drop_duplicates())
    assert cells.x.duplicated().sum() > 200
    assert len(set(found(cells.x, cells.y))) == len(cells.y)


def test_the_default_model_of_every_row_twice_is_that_of_each_once():
    airline, counts = gz.zoo.dataset("airline"), np.random.default_rng(0).poisson(np.exp(1 + np.sin(X)))
    for x, y in [(airline.x, airline.y), (pd.DataFrame({"dose": X}), pd.Series(counts))]:
        assert gz.suggest(pd.concat([x, x]), pd.concat([y, y])).source == gz.suggest(x, y).source


@pytest.mark.slow
def test_a_fit_to_every_row_twice_is_the_fit_to_each_once(tmp_path):
    once = gz.fit(MODEL, X, Y, hyper="ml2")
    table = pd.DataFrame({"x": twice(X), "entry": np.arange(120.0)})
    with pytest.warns(gz.FitWarning, match="copies.*60 of the 120 rows.*keep_copies"):
        fit = gz.fit(gz.GP(k.Matern(columns="x")), table, twice(Y), hyper="ml2")
    assert len(fit.warnings) == 1
    assert fit.hyperparameters == pytest.approx(once.hyperparameters)
    with pytest.warns(gz.FitWarning, match="copies.*60 of the 120 rows"):
        assert once.update(X, Y).hyperparameters == pytest.approx(once.hyperparameters, rel=1e-3)
    fit.save(tmp_path / "fit.nc")
    assert gz.load(tmp_path / "fit.nc").predict(table).mean == pytest.approx(twice(once.predict(X).mean))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Failed check:gpzoo.FitWarning")
def test_copies_are_kept_on_request_and_each_message_names_them():
    with pytest.warns(gz.FitWarning, match="Exact copies of rows were kept"):
        fit = gz.fit(gz.GP(k.Matern(), keep_copies=True), twice(X), twice(Y), hyper="ml2")
    assert len(fit.y) == 120
    assert fit.hyperparameters["noise"] < 0.01
    assert "copies of rows have driven the noise" in " ".join(fit.warnings)
    assert "amplitude is large" not in " ".join(fit.warnings)
    assert fit.advise().try_full_bayes
    assert "exact copy" in fit.advise().message


@pytest.mark.slow
def test_a_fit_that_is_nearly_all_prior_says_so():
    with pytest.warns(gz.FitWarning, match="2 rows cannot determine 3 hyperparameters.*nearly all prior"):
        gz.fit(MODEL, np.random.default_rng(0).normal(size=(2, 30)), [0.3, 1.1])
