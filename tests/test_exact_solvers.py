"""Every exact solver equals dense: for random kernels, and at the extreme values that empirical Bayes reaches."""

import functools
import math
import operator
from typing import NamedTuple

import jax
import mpmath
import numpy as np
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._inference.setup import Setup
from gpzoo._runtime.compiling import compiled

# Unsorted rows on a grid with gaps, and new points before, among, on and after them.
X = np.random.default_rng(0).permutation(np.delete(np.arange(24), [1, 10, 11, 17])) / 4
NEW = np.array([2.6, -3.0, -0.01, 0.0, 0.1, 0.6, 3.0, 3.0, 5.75, 5.8, 9.0])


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


def random_terms(solver, seed):
    """A sum of products: `seed` + 1 terms, of which the last has two factors unless it is alone."""
    rng, factors = np.random.default_rng(seed), FACTORS[solver]
    return [[factors[i] for i in rng.integers(len(factors), size=1 + (0 < term == seed))] for term in range(seed + 1)]


def problem_for(terms, solver):
    """Its parameters are each term's amplitude and the other parameter of each of its factors, then the noise."""
    products = [[make(None if i == 0 else 1.0, None) for i, (make, _) in enumerate(term)] for term in terms]
    kernel = functools.reduce(operator.add, [functools.reduce(operator.mul, factors) for factors in products])
    setup = Setup(gz.GP(kernel, lk.Gaussian(), mean=0), X, X, "exact", "ml2").solved_by(solver)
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
        value, mean, covariance = exact_conditioning(terms, theta, y, NEW)
        moved = exact_conditioning(terms, theta * (1 + direction * step), y, [])[0]
        slope = float((moved - value) / step)
    return Answers(float(value), float(value), slope, mean, np.diag(covariance), mean, covariance)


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
    sd = np.sqrt(expected.variance + noise**2)
    scales = Answers(1, 1, 1 + abs(expected.slope), sd, sd**2, sd, np.outer(sd, sd))
    return Answers(*(np.max(np.abs(a - b) / scale) for a, b, scale in zip(found, expected, scales, strict=True)))


@functools.cache
def solvers_for(solver, seed):
    terms = random_terms(solver, seed)
    return terms, problem_for(terms, solver), problem_for(terms, "dense")


CASES = [(solver, seed) for solver in FACTORS for seed in range(2)]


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
            vouched_for = np.array([error, cheap_error, *[error] * 5]) <= 1
            np.testing.assert_array_less(np.array(discrepancies(found, expected, noise))[vouched_for], tolerance)


def test_state_space_equals_dense_near_the_first_rows_when_the_amplitude_dwarfs_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 400)
    y = 100 * np.exp(x / 60) + 0.03 * rng.normal(size=400)
    model, new = gz.GP(k.Matern(1e4, 5e3), lk.Gaussian(0.03)), [-1.0, 0.0, *np.sort(x)[:3] + 0.01, 50.0, 101.0]
    fast, dense = (gz.fit(model, x, y, solver=solver).predict(new) for solver in ("state_space", "dense"))
    np.testing.assert_allclose(fast.mean, dense.mean, atol=1e-4)
    np.testing.assert_allclose(fast.latent_sd, dense.latent_sd, rtol=0.01)
