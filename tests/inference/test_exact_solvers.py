"""Every exact solver equals dense: for random kernels, and at the extreme values that empirical Bayes reaches."""

import functools
import math
import operator
from typing import NamedTuple

import jax
import mpmath
import numpy as np
import pandas as pd
import pytest
from oracles import condition, log_marginal
from scipy.special import ive

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._inference.setup import set_up
from gpzoo._inference.solvers.harmonics import Series
from gpzoo._model.training import training_set
from gpzoo._runtime.compiling import compiled

pytestmark = pytest.mark.usefixtures("long_grids")

# Unsorted rows on a grid with gaps, and new points before, among, on and after them.
X = np.random.default_rng(0).permutation(np.delete(np.arange(24), [1, 10, 11, 17])) / 4
NEW = np.array([2.6, -3.0, -0.01, 0.0, 0.1, 0.6, 3.0, 3.0, 5.75, 5.8, 9.0])
# Forecasts at later points of the grid take a way of their own.
AHEAD = np.array([9.0, 6.0, 6.25, 11.5])


def matern(nu, polynomial):
    def formula(a, b, length):
        s = mpmath.sqrt(2 * nu) * abs(a - b) / length
        return polynomial(s) * mpmath.exp(-s)

    return functools.partial(k.Matern, nu=nu), formula


# Each factor's class, which takes an amplitude and one more parameter, and its formula at unit amplitude.
MARKOV = [matern(0.5, lambda s: 1), matern(1.5, lambda s: 1 + s), matern(2.5, lambda s: 1 + s + s**2 / 3)]
SMOOTH = (k.SquaredExponential, lambda a, b, length: mpmath.exp(-(((a - b) / length) ** 2) / 2))
CYCLE = (
    functools.partial(k.Periodic, period=2.0),
    lambda a, b, length: mpmath.exp(-2 * (mpmath.sinpi((a - b) / 2) / length) ** 2),
)
POWERS = [(functools.partial(k.Polynomial, degree=p), lambda a, b, c, p=p: (a * b + c) ** p) for p in (1, 2)]
FACTORS = {"state_space": MARKOV, "grid": [*MARKOV, SMOOTH, CYCLE], "features": POWERS}
OFF_GRID = (
    functools.partial(k.Periodic, period=1.7321),
    lambda a, b, length: mpmath.exp(-2 * (mpmath.sinpi((a - b) / mpmath.mpf(1.7321)) / length) ** 2),
)
MIXED = {
    "state_space": [[MARKOV[2]], [MARKOV[1], OFF_GRID], [CYCLE], [POWERS[0], MARKOV[0]]],
    "grid": [[SMOOTH, OFF_GRID], [POWERS[1]]],
}


def random_terms(solver, seed):
    """A sum of products: `seed` + 1 terms, of which the last has two factors unless it is alone."""
    rng, factors = np.random.default_rng(seed), FACTORS[solver]
    return [[factors[i] for i in rng.integers(len(factors), size=1 + (0 < term == seed))] for term in range(seed + 1)]


def problem_for(terms, solver):
    """Its parameters are each term's amplitude and the other parameter of each of its factors, then the noise."""
    products = [[make(None if i == 0 else 1.0, None) for i, (make, _) in enumerate(term)] for term in terms]
    kernel = functools.reduce(operator.add, [functools.reduce(operator.mul, factors) for factors in products])
    setup = set_up(training_set(gz.GP(kernel, lk.Gaussian(), mean=0), X, X), "exact", "ml2", solver)
    call = compiled(_answers, setup.problem)
    return lambda theta, direction, y: call(theta, direction, y[setup.plan.rows])


class Answers(NamedTuple):
    log_density: float
    log_value: float
    slope: float
    """The log density's derivative along a direction in the logs of the parameters."""
    mean: np.ndarray
    variance: np.ndarray
    joint_mean: np.ndarray
    covariance: np.ndarray
    forecast: np.ndarray
    forecast_variance: np.ndarray
    forecast_covariance: np.ndarray


def _answers(problem, theta, direction, y):
    problem = problem._evolve(rows=problem.rows._replace(y=y))

    def density(theta):
        method = problem.at(problem.layout.values(theta))
        return method.site_density(method.update())

    (value, error), gradient = jax.value_and_grad(density, has_aux=True)(theta)
    method = problem.at(problem.layout.values(theta))
    sites = method.update()
    cheap, cheap_error = method.covariance.log_value(*sites)
    cheap += 0.5 * (jax.numpy.log(2 * np.pi * sites.variance) * ~problem.rows.real).sum()
    predict, new = method.predictor(sites), jax.numpy.asarray(NEW[:, None])
    moments = (*predict(method.kernel, new, False), *predict(method.kernel, new, True))
    moments += predict(method.kernel, jax.numpy.asarray(AHEAD[:, None]), False)
    moments += predict(method.kernel, jax.numpy.asarray(AHEAD[:, None]), True)[1:]
    return Answers(value, cheap, gradient @ (theta * direction), *moments), error, cheap_error


def exact_gram(terms, theta, x):
    gram = np.zeros((len(x), len(x)), object)
    for i, j in zip(*np.triu_indices(len(x)), strict=True):
        values, a, b = iter(theta), mpmath.mpf(x[i]), mpmath.mpf(x[j])
        gram[i, j] = gram[j, i] = sum(
            next(values) ** 2 * math.prod(formula(a, b, next(values)) for _, formula in term) for term in terms
        )
    return gram


def exact_conditioning(terms, theta, y, new):
    """The log density, mean and covariance, by conditioning on one row after another."""
    x = np.append(X, new)
    gram, mean, log_density = exact_gram(terms, theta, x), np.zeros(len(x), object), 0
    for observed in y:
        variance, cross, miss = gram[0, 0] + theta[-1] ** 2, gram[0, 1:], observed - mean[0]
        log_density -= (mpmath.log(2 * mpmath.pi * variance) + miss**2 / variance) / 2
        mean, gram = mean[1:] + cross * (miss / variance), gram[1:, 1:] - np.outer(cross / variance, cross)
    return log_density, mean.astype(float), gram.astype(float)


def exact_answers(terms, theta, direction, y):
    with mpmath.workdps(50):
        theta, step = np.array([mpmath.mpf(value) for value in theta]), mpmath.mpf(10) ** -15
        value, mean, covariance = exact_conditioning(terms, theta, y, np.append(NEW, AHEAD))
        moved = exact_conditioning(terms, theta * (1 + direction * step), y, [])[0]
        slope = float((moved - value) / step)
    m, variance = len(NEW), np.diag(covariance)
    moments = mean[:m], variance[:m], mean[:m], covariance[:m, :m], mean[m:], variance[m:], covariance[m:, m:]
    return Answers(float(value), float(value), slope, *moments)


def random_case(terms, rng, ratio, longest):
    """Parameters whose largest prior sd is `ratio` times the noise, a direction, y drawn from them, and that noise."""
    sizes = [[10 ** rng.uniform(-1, 0), *np.exp(rng.uniform(np.log(0.3), np.log(longest), len(t)))] for t in terms]
    theta = np.concatenate(sizes)
    gram = exact_gram(terms, theta, X).astype(float)
    noise = np.sqrt(gram.max()) / ratio
    y = np.linalg.cholesky(gram + noise**2 * np.eye(len(X))) @ rng.normal(size=len(X))
    return np.append(theta, noise), rng.normal(size=len(theta) + 1), y, noise


def discrepancies(found, expected, noise):
    """Each answer's error: in nats for the density and its slope, and in predictive sds for the moments."""
    sd, ahead = np.sqrt(expected.variance + noise**2), np.sqrt(expected.forecast_variance + noise**2)
    scales = Answers(
        1, 1, 1 + abs(expected.slope), sd, sd**2, sd, np.outer(sd, sd), ahead, ahead**2, np.outer(ahead, ahead)
    )
    return Answers(*(np.max(np.abs(a - b) / scale) for a, b, scale in zip(found, expected, scales, strict=True)))


@functools.cache
def solvers_for(solver, seed):
    terms = MIXED[solver] if seed == 2 else random_terms(solver, seed)
    return terms, problem_for(terms, solver), problem_for(terms, "dense")


CASES = [(solver, seed) for solver in FACTORS for seed in range(2)] + [(solver, 2) for solver in MIXED]


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "seed"), CASES)
def test_exact_solver_equals_dense_at_ordinary_values(solver, seed):
    (terms, fast, dense), rng = solvers_for(solver, seed), np.random.default_rng(seed)
    for _ in range(20):
        *case, noise = random_case(terms, rng, ratio=10 ** rng.uniform(-1, 3), longest=100)
        found, error, cheap_error = fast(*case)
        assert max(error, cheap_error) <= 1
        np.testing.assert_array_less(discrepancies(found, dense(*case)[0], noise), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "seed"), CASES)
def test_exact_solver_equals_high_precision_at_extreme_values_or_says_that_it_cannot(solver, seed):
    (terms, *solvers), rng = solvers_for(solver, seed), np.random.default_rng(seed)
    for ratio in (1e4, 1e4, 1e5, 1e5, 1e6, 1e6):
        *case, noise = random_case(terms, rng, ratio, longest=1e4)
        expected = exact_answers(terms, *case)
        # Rounding K to 64 bits alone moves each row's variance by ε ratio² of the noise's.
        tolerance = 10 * len(X) * np.finfo(float).eps * ratio**2
        for answer in solvers:
            found, error, cheap_error = answer(*case)
            vouched_for = np.array([error, cheap_error, *[error] * 8]) <= 1
            np.testing.assert_array_less(np.array(discrepancies(found, expected, noise))[vouched_for], tolerance)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="NumPy has no extended precision here")
def test_state_space_is_exact_near_the_first_rows_when_the_amplitude_dwarfs_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 400)
    y = 100 * np.exp(x / 60) + 0.03 * rng.normal(size=400)
    model, new = gz.GP(k.Matern(1e4, 5e3), lk.Gaussian(0.03)), [-1.0, 0.0, *np.sort(x)[:3] + 0.01, 50.0, 101.0]
    # In 64 bits a dense solution is itself off by 1e-4, so condition on one row at a time in extended precision.
    points = np.append(x, new).astype(np.longdouble)
    r = np.sqrt(np.longdouble(5)) * np.abs(points[:, None] - points) / 5e3
    mean, covariance = np.full_like(points, y.mean()), 1e8 * (1 + r + r**2 / 3) * np.exp(-r)
    for row, value in enumerate(y):
        gain = covariance[row] / (covariance[row, row] + 0.03**2)
        mean, covariance = mean + gain * (value - mean[row]), covariance - np.outer(gain, covariance[row])
    found = gz.fit(model, x, y, solver="state_space").predict(new)
    np.testing.assert_allclose(found.mean, mean[400:], atol=1e-4)
    np.testing.assert_allclose(found.latent_sd, np.sqrt(covariance.diagonal()[400:]), rtol=0.01)


def calendar(t):
    return pd.DataFrame({"t": t, "holiday": 1.0 * (t % 29 == 3), "price": np.cos(t**2)})


def seasonal_parts(weekly=0.7, long=0.5):
    """A level, a drifting week, a long season and regressors."""
    time = {"columns": "t"}
    return {
        "level": k.Matern(2.0, 50.0, nu=1.5, name="level", **time),
        "week": k.Matern(1.0, 90.0, nu=0.5, name="week", **time) * k.Periodic(1.0, weekly, 7.0, **time),
        "long": k.Periodic(0.8, long, 30.4371, name="long", **time),
        "others": k.Linear(0.5, columns=["holiday", "price"], name="others"),
    }


def total(parts):
    return functools.reduce(operator.add, parts.values())


DAYS = np.random.default_rng(0).permutation(160)[:150] * 1.0
SALES = np.sin(DAYS) + DAYS % 7 + 0.2 * np.random.default_rng(1).normal(size=150)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "weekly", "long", "reason"),
    [("state_space", 1e-9, 0.06, "3 for 7"), ("grid", 0.7, 0.5, "10 gaps, and 2 features")],
)
def test_seasons_and_regressors_match_the_textbook(solver, weekly, long, reason, tmp_path):
    parts, n = seasonal_parts(weekly, long), len(DAYS)
    fit = gz.fit(gz.GP(total(parts), lk.Gaussian(0.2), mean=0), calendar(DAYS), SALES, solver=solver)
    fit.save(tmp_path / "fit.nc")
    gram = total(parts)(calendar(DAYS))
    assert fit.trusted
    assert reason in fit.solver_reason
    assert fit.log_marginal_likelihood == pytest.approx(log_marginal(gram, 0.2, SALES), abs=1e-6)
    # Whole days ahead, times between the days ahead, and times before, on and among the rows.
    for t in ([190.0, 160.0, 163.0, 163.0], [190.5, 160.25, 163.0, 170.0], [-9.0, 0.0, 70.3, 163.0]):
        new = calendar(np.array(t))
        for name, part in {None: total(parts), **parts}.items():
            joint = part(pd.concat([calendar(DAYS), new]))
            mean, covariance = condition(gram, joint[:n, n:], joint[n:, n:], 0.2, SALES)
            found = fit.predict(new, component=name)
            np.testing.assert_allclose([found.mean, found.latent_sd**2], [mean, np.diag(covariance)], atol=1e-6)
            np.testing.assert_allclose(found.latent_covariance(), covariance, atol=1e-6)
    np.testing.assert_array_equal(gz.load(tmp_path / "fit.nc").predict(new).mean, fit.predict(new).mean)
    inverse = np.linalg.inv(gram + 0.04 * np.eye(n))
    left_out = 0.5 * (np.log(np.diag(inverse) / 2 / np.pi) - (inverse @ SALES) ** 2 / np.diag(inverse))
    np.testing.assert_allclose(fit.predict_loo().log_density(SALES), left_out, atol=1e-6)


@pytest.mark.slow
def test_seasonal_counts_have_the_evidence_and_gradient_of_the_dense_solver():
    model = gz.GP(k.Matern(nu=0.5) * k.Periodic(1.0, period=6.283), lk.Poisson())
    counts, found = np.random.default_rng(0).poisson(np.exp(1 + np.sin(DAYS))), []
    for solver in ("state_space", "dense"):
        setup = set_up(training_set(model, DAYS, counts), "laplace", "ml2", solver)
        value, gradient = compiled(_evidence, setup.problem)(np.array([0.8, 40.0, 0.7, 1.0]), setup.start)
        found.append([value, *gradient])
    np.testing.assert_allclose(*found, atol=1e-5)


def _evidence(problem, theta, start):
    return jax.value_and_grad(lambda at: problem.at(problem.layout.values(at)).infer(start, 1e-9).log_evidence)(theta)


@pytest.mark.slow
def test_a_cycle_with_more_detail_than_the_harmonics_hold_gives_way_or_fails_a_check():
    t = np.arange(1200.0)
    y = np.random.default_rng(0).normal(size=2000)[np.round(t % 400.3 * 5).astype(int) % 2000]
    model = gz.GP(k.Periodic(1.0, gz.about(0.5, 3.0), 400.3), lk.Gaussian(0.1), mean=0)
    with pytest.warns(gz.FitWarning):
        forced = gz.fit(model, t, y, hyper="map", solver="state_space", restarts=1)
    assert not forced.trusted
    with pytest.warns(gz.FitWarning, match="too short for 300 harmonics"):
        fixed = gz.fit(gz.GP(k.Periodic(1.0, 0.01, 400.3), lk.Gaussian(0.1)), t[:50], y[:50], solver="state_space")
    assert fixed.solver == "dense"


@pytest.mark.parametrize("sharpness", [1e-12, 0.3, 9.0, 600.0, 1e5, 1e9, 1e26])
def test_a_cycles_shares_are_bessel_functions_and_its_tails_bound_what_is_left(sharpness):
    with jax.enable_x64(True):
        shares, tails = map(np.asarray, jax.jit(Series(192, 0).shares)(sharpness))
    exact = ive(np.arange(4000), min(sharpness, 1e9)) * np.append(1, np.full(3999, 2))
    left = np.cumsum(exact[::-1])[::-1][1:194] if sharpness <= 1e5 else 1 - np.cumsum(exact)[:193]
    assert (tails >= left * (1 - 1e-9) - 1e-300).all()
    if sharpness < 1e3:
        np.testing.assert_allclose(shares, exact[:193], rtol=1e-9, atol=1e-20)
        np.testing.assert_array_less(tails[left < 1e-7], 1.1 * left[left < 1e-7] + 1e-290)


def test_auto_takes_harmonics_only_where_they_are_quicker():
    def chosen(kernel, x, hyper="ml2"):
        return set_up(training_set(gz.GP(kernel), x, np.arange(len(x)) % 2), "exact", hyper, "auto").plan.solver.name

    days, sharp = np.arange(7300.0), k.Matern() * k.Periodic(1.0, 0.15, 365.25)
    assert chosen(total(seasonal_parts()), calendar(days)) == "state_space"
    assert chosen(total(seasonal_parts()), calendar(days[:20])) == "dense"
    assert chosen(total(seasonal_parts()), calendar(days[:2000]), "loo") == "dense"
    assert chosen(sharp, days) == "grid"
    learned = k.Matern() + k.Periodic(period=365.25)
    assert [chosen(learned, days), chosen(learned, days[days % 11 > 0])] == ["grid", "state_space"]
    assert chosen(k.Matern() * k.Periodic(1.0, period=gz.about(7.0)), days) == "grid"
