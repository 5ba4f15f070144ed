"""The posterior of a series' hyperparameters, by adaptive importance sampling from around its mode.

All of it is in coordinates in which the prior is a standard normal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.proposal import effective_size

RowDensities = Callable[[Floats], Floats]
"""From draws as rows to the log density of each observation under each, given the earlier observations."""

_MOST_ROUNDS = 30
_STARTS = 48
_MOST_STEPS, _CLOSE = 40, 0.1
_NUDGE = 1e-4
_STRIDES = np.array([0.03, 0.12, 0.35, 0.7, 1.2, 2.2])
_DEGREES = 12
"""Of freedom of the Student-t proposals."""


class Draws(NamedTuple):
    """Weighted draws of the standardised hyperparameters. A point estimate is one draw."""

    z: Floats
    weights: Floats
    effective: float

    def resampled(self, count: int) -> Floats:
        """Return so many draws of equal weight, by systematic resampling."""
        return np.asarray(self.z[np.searchsorted(self.weights.cumsum(), (np.arange(count) + 0.5) / count)])


class Mode(NamedTuple):
    """A peak of the posterior, with the curvature there."""

    z: Floats
    height: float
    precision: Floats
    converged: bool


def _heights(densities: RowDensities, z: Floats, prior_weight: float = 1.0) -> Floats:
    total = densities(z).sum(1)
    return np.asarray(np.where(np.isnan(total), -np.inf, total) - prior_weight * (z**2).sum(1) / 2)


def find_mode(densities: RowDensities, hint: Floats, rng: np.random.Generator, prior_weight: float = 1.0) -> Mode:
    """Climb from the best of some draws of the prior, and likewise around a hint that lies far out in it.

    The prior's log density counts with this weight.
    """
    draws, modes = rng.standard_normal((_STARTS, len(hint))) * (np.arange(_STARTS) > 0)[:, None], []
    for starts in [draws, hint + draws][: 1 + (hint @ hint > 1)]:
        modes.append(climb(densities, starts[_heights(densities, starts, prior_weight).argmax()], prior_weight))
    return max(modes, key=lambda mode: mode.height)


def climb(densities: RowDensities, z: Floats, prior_weight: float = 1.0) -> Mode:
    """Climb from z by Newton's method, with the products of the rows' scores as curvature (Berndt et al. 1974)."""
    size = len(z)
    for _ in range(_MOST_STEPS):
        rows = densities(z + _NUDGE * np.eye(size + 1, size, -1))
        height, scores = rows[0].sum() - prior_weight * z @ z / 2, np.nan_to_num(rows[1:] - rows[0]) / _NUDGE
        gradient, precision = scores.sum(1) - prior_weight * z, scores @ scores.T + prior_weight * np.eye(size)
        step = np.linalg.solve(precision, gradient)
        # Far from the mode a few rows' scores are huge, and the step is then far too short.
        tried = z + np.r_[np.outer(_STRIDES, step), np.outer([0.3, 1.0], step / (np.abs(step).max() or 1.0))]
        found = _heights(densities, tried, prior_weight)
        gain = found.max() - height
        if gain > 0:
            z, height = tried[found.argmax()], found.max()
        if gain < _CLOSE:
            return Mode(z, height, precision, True)
    return Mode(z, height, precision, False)


class _Proposal(NamedTuple):
    centre: Floats
    root: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        half = rng.standard_normal((count // 2, len(self.centre)))
        half *= np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (len(half), 1)))
        return np.asarray(self.centre + np.r_[half, -half] @ self.root.T)

    def log_density(self, z: Floats) -> Floats:
        """Up to a constant that all proposals share."""
        squares = (((z - self.centre) @ np.linalg.inv(self.root).T) ** 2).sum(1)
        return np.asarray(
            -(_DEGREES + z.shape[1]) / 2 * np.log1p(squares / _DEGREES) - np.log(np.diag(self.root)).sum()
        )


def sample(densities: RowDensities, hint: Floats, rng: np.random.Generator, enough: int) -> Draws:
    """Draw in rounds, each from a proposal with the moments that the rounds before show, until `enough` are effective.

    Every draw is weighed against the mixture of all the proposals (Cornuet et al. 2012).
    """
    mode, count = find_mode(densities, hint, rng), 3 * enough
    proposal, proposals = _around(mode, densities), list[_Proposal]()
    z, target, mixture = np.empty((0, len(hint))), np.empty(0), np.empty(0)
    for _ in range(_MOST_ROUNDS):
        proposals.append(proposal)
        new = proposal.draw(count, rng)
        at_new = np.logaddexp.reduce([earlier.log_density(new) for earlier in proposals])
        mixture = np.r_[np.logaddexp(mixture, proposal.log_density(z)), at_new]
        z, target = np.r_[z, new], np.r_[target, _heights(densities, new)]
        log_weights = target - mixture
        effective = effective_size(log_weights)
        if effective >= enough and len(proposals) > 1:
            return Draws(z, special.softmax(log_weights), effective)
        if target.max() > mode.height + 1:  # The search had stopped short, or on a lower peak.
            mode = climb(densities, z[target.argmax()])
            proposal = _around(mode, densities)
        else:
            proposal = _refitted(proposal, z, _capped(log_weights))
    # A few draws would give too narrow a forecast.
    return Draws(z, special.softmax(log_weights) if effective > enough / 2 else _capped(log_weights), effective)


def _around(mode: Mode, densities: RowDensities) -> _Proposal:
    """A proposal whose reach on each side of the mode, along each axis of the curvature, is measured there."""
    curvatures, directions = np.linalg.eigh(mode.precision)
    axes = directions / np.sqrt(np.maximum(curvatures, 1.0))
    falls = mode.height - _heights(densities, mode.z + 2 * np.r_[axes.T, -axes.T]).reshape(2, -1)
    up, down = np.sqrt(2 / np.clip(falls, 0.7, 50.0))
    axes, centre = axes * (up + down) / 2, mode.z + axes @ (up - down) * np.sqrt(2 / np.pi)
    return _Proposal(centre, np.linalg.cholesky(axes @ axes.T))


def _capped(log_weights: Floats) -> Floats:
    """The weights with the greatest few made equal, so that no draw alone decides."""
    count = min(len(log_weights) // 10, 30)
    return np.asarray(special.softmax(np.minimum(log_weights, np.partition(log_weights, -count)[-count])))


def _refitted(before: _Proposal, z: Floats, weights: Floats) -> _Proposal:
    """A proposal with the draws' moments, drawn towards those of the one before as far as the draws are few."""
    centre, noise = weights @ z, z.shape[1] * (weights**2).sum()
    share = 1 / (1 + 3 * noise)
    covariance = share * (weights * (z - centre).T) @ (z - centre) + (1 - share) * before.root @ before.root.T
    return _Proposal(before.centre + (centre - before.centre) / (1 + noise / 2), np.linalg.cholesky(covariance))
