"""Leave-one-out residuals at one draw of the hyperparameters, and how they would vary if the model were right.

A random draw from the posterior is distributed with the data as the true hyperparameters are (Johnson 2007), and a
central one fits a little better. So a test of its residuals needs no allowance for the fit, though it does for their
dependence on each other.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
from jax import Array
from scipy.special import ndtri

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.parameters import Floats
from gpzoo._diagnostics.leave_one_out import probability_integral_transform
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.solvers.base import Conditioning
from gpzoo._posterior.central_draw import CentralDraw
from gpzoo._posterior.draws import Posterior

_PROBES = 32
_MOST_AT_ONCE = 4_000_000


def _solved(given: Conditioning, vectors: Array) -> tuple[Array, Array, Array]:
    factor = given.covariance.factor(given.variance)
    return factor.solve(vectors), factor.solve(given.residual), factor.inverse_diagonal()


class Residuals:
    """The residuals of a fit, with its rows in the caller's order.

    Let P be the inverse of the covariance of the Gaussian sites, and r their means less the prior mean. The score for
    any further term of the function is then linear in α = Pr, whose covariance is P.

    Attributes:
        mean: The mean of f at each row, given the others.
        variance: Its variance.
        left_out: The distribution of each y given the others.
    """

    def __init__(self, posterior: Posterior, seed: int) -> None:
        self.setup = setup = posterior.setup
        self._seed, theta = seed, posterior.theta[[CentralDraw(posterior).index]]
        cavities, sites = Posterior(setup, theta, posterior.start).inspect([0], lambda one: (one.cavities, one.sites))
        self._point = Posterior(setup, theta, Sites(*(part[0] for part in sites)))
        mean, variance = (setup.in_row_order(part, axis=1) for part in cavities)
        self.mean, self.variance = mean[0], variance[0]
        self.left_out = self._point.mixture(np.zeros(1, int), mean, variance, setup.known)

    @property
    def columns(self) -> pd.DataFrame:
        """The columns that vary, whether or not the function reads them, without the likelihood's own."""
        frame = self.setup.frame.drop(columns=list(self.setup.encoder.hidden))
        return frame.loc[:, frame.nunique() > 1]

    @cached_property
    def z(self) -> Floats:
        """Each y's place in its leave-one-out distribution, as a standard normal (Dunn and Smyth 1996)."""
        return np.asarray(ndtri(probability_integral_transform(self._point, self._seed).clip(1e-15, 1 - 1e-15)))

    def _solve(self, vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """Return P times each column of `vectors`, and also α and the diagonal of P."""
        setup, draw = self.setup, CentralDraw(self._point)
        padded = vectors[setup.plan.rows] * setup.problem.rows.real[:, None]
        blocks = equal_blocks(vectors.shape[1], int(np.clip(_MOST_AT_ONCE // setup.n, 1, _PROBES)))
        solved, alphas, diagonals = zip(*(draw.evaluate(_solved, padded[:, block]) for block in blocks), strict=True)
        joined = np.hstack(solved)[:, : vectors.shape[1]]
        return setup.in_row_order(joined), setup.in_row_order(alphas[0]), setup.in_row_order(diagonals[0])

    @cached_property
    def _probed(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Random signs V, which give traces (Hutchinson 1990), and then PV, α and the diagonal of P."""
        count = int(np.clip(_MOST_AT_ONCE // self.setup.n, 2, _PROBES))
        probes = np.random.default_rng([self._seed, 1]).choice([-1.0, 1.0], (self.setup.n, count))
        return probes, *self._solve(probes)

    @cached_property
    def alpha(self) -> Floats:
        """α, scaled down if it is more spread out than it should be, so that one fault does not fail every test."""
        *_, alpha, diagonal = self._probed
        return np.asarray(alpha / np.sqrt(max(alpha @ alpha / diagonal.sum(), 1.0)))

    @cached_property
    def inflation(self) -> float:
        """The factor by which the dependence between rows widens the variance of a sum of squared residuals.

        It is a bound for any even function of them, and for their cubes.
        """
        probes, *_, diagonal = self._probed
        scale = 1 / np.sqrt(diagonal)[:, None]
        return max(float(((scale * self._solve(scale * probes)[0]) ** 2).mean()), 1.0)

    def score_tests(self, bases: list[Floats]) -> list[tuple[float, int]]:
        """For each basis, return the χ² for adding its columns to the function, and the degrees of freedom."""
        ends = np.cumsum([basis.shape[1] for basis in bases])[:-1]
        solved = np.split(self._solve(np.hstack(bases))[0], ends, axis=1)
        return [chi_squared(self.alpha @ basis, basis.T @ other) for basis, other in zip(bases, solved, strict=True)]

    def quadratic_test(self, times: Callable[[Floats], Floats]) -> tuple[float, float]:
        """Return how far αᵀAα exceeds its expectation, in sds and as a share of αᵀα. `times` applies A = Aᵀ."""
        probes, solved, _, diagonal = self._probed
        moved = times(probes)
        traces = (solved * moved).sum(0)
        variance = 2 * abs((times(solved) * self._solve(moved)[0]).sum(0).mean()) + traces.var() / len(traces)
        excess = self.alpha @ times(self.alpha) - traces.mean() * (self.alpha @ self.alpha) / diagonal.sum()
        return float(excess / np.sqrt(variance + 1e-300)), float(excess / diagonal.sum())


def chi_squared(score: Floats, covariance: Floats) -> tuple[float, int]:
    """Return the squared length of a score in units of its covariance, and that covariance's rank."""
    variances, vectors = np.linalg.eigh((covariance + covariance.T) / 2)
    kept = variances > 1e-9 * variances.max()
    return float(((score @ vectors[:, kept]) ** 2 / variances[kept]).sum()), max(int(kept.sum()), 1)
