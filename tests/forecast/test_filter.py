"""The default model's filter, sampler and paths, against dense algebra, enumeration and quadrature."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy import special, stats

from gpzoo import kernels as k
from gpzoo._structural.model import Prior, SeriesModel, Term
from gpzoo._structural.paths import simulate
from gpzoo._structural.sampler import find_mode, sample
from gpzoo._structural.scale import Scale
from gpzoo._structural.terms import harmonics_of, wave

STEPS = np.r_[0:9, 11:20, 20.5, 23:29].astype(float)
SEEN, NOWHERE = 21, np.zeros((1, 1))
STRAIGHT = Scale(-np.inf, np.inf, False, 0.0, None, 0.0)


def model_of(y, terms, scale=STRAIGHT, steps=STEPS, **others):
    values = {"noise": 0.5, "size": 1.0, "power": 1.0, "outlier.amplitude": 6.0, "shift.amplitude": 4.0} | others
    names = ["walk", "adaptation", "outlier.rate", "shift.rate", "zero.rate"]
    priors = {name: Prior(value) for name, value in (dict.fromkeys(names, 0.0) | values).items()}
    line = [Term("level", "", np.ones((len(steps), 1)), Prior(2.0)), Term("line", "", steps[:, None], Prior(0.1))]
    return SeriesModel(np.asarray(y, float), steps, scale, (*line, *terms), priors | {"drift": Prior(1.0, 1.0)})


@pytest.fixture(scope="module")
def gaussian():
    """A model without shocks, and its covariance from the public kernels and from formulas."""
    ones, lag = np.ones((len(STEPS), 1)), STEPS[:, None] - STEPS
    season = wave("season", "", STEPS, 4.0, harmonics_of(4.0), Prior(1.5), Prior(30.0))
    terms = [
        Term("bend", "", ones, Prior(1.2), Prior(7.0), is_smooth=True),
        Term("short", "", ones, Prior(0.7), Prior(3.0)),
        dataclasses.replace(season, falloff=Prior(1.0)),
    ]
    public = k.Constant(2.0) + k.Linear(0.1) + k.Matern(1.2, 7.0, 1.5) + k.Matern(0.7, 3.0, 0.5)
    shape = 0.8 * np.cos(np.pi * lag / 2) + 0.2 * np.outer(*[np.cos(np.pi * STEPS)] * 2)
    covariance = np.array(public(STEPS)) + 1.5**2 * np.exp(-np.abs(lag) / 30) * shape
    covariance += 0.3**2 * np.minimum.outer(STEPS, STEPS) + 0.5**2 * np.eye(len(STEPS))
    return model_of(np.random.default_rng(0).normal(0, 2, SEEN), terms, walk=0.3), covariance


def test_without_shocks_the_filter_gives_the_gaussian_process_its_exact_evidence(gaussian):
    model, covariance = gaussian
    expected = stats.multivariate_normal(cov=covariance[:SEEN, :SEEN]).logpdf(model.y)
    assert model.filter(NOWHERE).log_density.sum() == pytest.approx(expected, abs=1e-9)


def test_paths_without_unrest_have_the_joint_distribution_of_the_gaussian_process(gaussian):
    model, covariance = gaussian
    ahead, weights = len(STEPS) - SEEN, np.linalg.solve(covariance[:SEEN, :SEEN], covariance[:SEEN, SEEN:]).T
    # Paths are linear in their errors. The first row of those is set so that the unrest is 1.
    errors = np.r_[np.full((1, ahead + 1), -np.log1p(SEEN**-0.5) / 0.4), np.eye(ahead, ahead + 1)]
    paths = simulate(model, NOWHERE, errors[:, None], np.random.default_rng(0))[:, 0]
    root = paths[:, :-1] - paths[:, -1:]
    np.testing.assert_allclose(paths[:, -1], weights @ model.y)
    np.testing.assert_allclose(root @ root.T, covariance[SEEN:, SEEN:] - weights @ covariance[:SEEN, SEEN:])


def by_enumeration(y, rate):
    """The evidence and the last level's mean, summed over every way in which the rows could be shocks."""
    t = np.arange(len(y))
    base, logs, levels = 4 + 0.01 * np.outer(t, t) + 0.25 * np.eye(len(y)), [], []
    for kinds in map(np.array, itertools.product(range(3), repeat=len(y))):
        shifts = 16.0 * np.cumsum(kinds == 2)
        covariance = base + np.diag(36.0 * (kinds == 1)) + np.minimum.outer(shifts, shifts)
        logs.append(
            stats.multivariate_normal(cov=covariance).logpdf(y) + np.log(np.where(kinds, rate, 1 - 2 * rate)).sum()
        )
        levels.append((4 + shifts) @ np.linalg.solve(covariance, y))
    return special.logsumexp(logs), special.softmax(logs) @ levels


def test_a_single_row_is_weighed_exactly():
    found = model_of([6.0], [], steps=np.zeros(1), **{"outlier.rate": 0.1, "shift.rate": 0.1}).filter(NOWHERE)
    assert (found.log_density.sum(), found.state[0, 0]) == pytest.approx(by_enumeration([6.0], 0.25 / 11))


@pytest.mark.parametrize(
    "y", [[0.1, -0.3, 0.2, 7.0, 0.3, -0.1], [0.1, -0.3, 0.2, 7.0, 7.3, 6.8]], ids=["outlier", "shift"]
)
def test_merging_the_cases_finds_the_level_to_within_the_noise(y):
    found = model_of(y, [], steps=np.arange(6.0), **{"outlier.rate": 0.1, "shift.rate": 0.1}).filter(NOWHERE)
    assert found.state[0, 0] == pytest.approx(by_enumeration(y, 0.25 / 11)[1], abs=0.5)


@pytest.mark.parametrize(("y", "low", "high"), [(0, -np.inf, 0.5), (3, 2.5, 3.5), (9, 8.5, np.inf)])
def test_a_count_is_an_interval_of_the_process_and_a_zero_may_say_nothing(y, low, high):
    counts = Scale(0.0, 9.0, True, 1.0, None, 0.0)
    found = model_of([y], [], counts, np.zeros(1), **{"zero.rate": 0.25}).filter(NOWHERE)
    normal = stats.norm(0, np.sqrt(4.25))
    inside = 0.8 * (normal.cdf(high) - normal.cdf(low))
    chance = inside + 0.2 * (y == 0)
    level = 4 / 4.25 * normal.expect(lb=low, ub=high, conditional=True) * inside / chance
    assert (np.exp(found.log_density.item()), found.state[0, 0]) == pytest.approx((chance, level))


@pytest.mark.parametrize("power", [1e-9, 0.3, 1.0])
def test_scale_is_a_power_within_the_data_and_straight_far_beyond(power):
    y = np.array([2.0, 10.0, 40.0])
    scale, far = Scale.of(y, 0.0, np.inf, False), np.array([-50.0, -40, -30, 500, 600, 700])
    np.testing.assert_allclose(scale.forward(y, power), 10 * special.boxcox(y / 10, power))
    np.testing.assert_allclose(scale.inverse(scale.forward(np.r_[y, far], power), power), np.r_[y, far])
    np.testing.assert_allclose(np.diff(scale.forward(far, power).reshape(2, 3), 2), 0, atol=1e-9)
    slopes = (scale.forward(y + 1e-6, power) - scale.forward(y, power)) / 1e-6
    np.testing.assert_allclose(scale.log_slopes(y, np.array([[power]]))[0], np.log(slopes), atol=1e-5)


def test_sampler_and_search_agree_with_quadrature_on_a_skewed_posterior():
    y = np.random.default_rng(0).normal(1.0, 3.0, 6)

    def densities(z):
        return stats.norm.logpdf(y, z[:, :1], np.hypot(np.exp(z[:, 1:2]), np.exp(1.5 * z[:, 2:3])))

    grid = np.stack(np.meshgrid(*[np.linspace(-5, 5, 61)] * 3), -1).reshape(-1, 3)
    heights = densities(grid).sum(1) - (grid**2).sum(1) / 2
    weights = special.softmax(heights)
    mean, sd = weights @ grid, np.sqrt(weights @ grid**2 - (weights @ grid) ** 2)
    draws = sample(densities, np.zeros(3), np.random.default_rng(0), 2000)
    z = draws.resampled(2000)
    assert draws.effective >= 2000
    np.testing.assert_allclose([(z.mean(0) - mean) / sd, z.std(0) / sd - 1], 0, atol=4 / np.sqrt(2000))
    assert find_mode(densities, np.zeros(3), np.random.default_rng(0)).height > heights.max() - 0.5
