"""Mixtures of multivariate t distributions: the proposals that the samplers learn, and draw from independently."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._core.types import Indices

DEGREES = 6.0
"""The degrees of freedom of a fitted part. Its tails must be heavier than the posterior's, or a chain sticks there."""
_MOST_PARTS = 6
_MOST_POINTS = 1500
_EM_STEPS = 8


def log_sum(logs: Floats) -> Floats:
    """log Σ exp along the first axis. On arrays as small as these, SciPy's version takes several times as long."""
    top = np.nan_to_num(logs.max(0), neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(logs - top).sum(0)))


def normalised(log_weights: Floats) -> Floats:
    """Weights that sum to one, from their logarithms."""
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def effective_size(log_weights: Floats) -> float:
    """The number of equally weighted draws that would be as informative as draws with these weights."""
    return float(1 / (normalised(log_weights) ** 2).sum()) if np.isfinite(log_weights.max()) else 0.0


class Mixture(NamedTuple):
    """Part k has the weight `shares[k]`, the centre `centres[k]` and the scale matrix `roots[k] @ roots[k].T`."""

    shares: Floats
    centres: Floats
    roots: Floats

    @classmethod
    def at(cls, centre: Floats, root: Floats) -> "Mixture":
        """Return a mixture of one part."""
        return cls(np.ones(1), centre[None], root[None])

    def squares(self, v: Floats) -> Floats:
        """The squared Mahalanobis distance of each row from each part's centre, shaped (parts, rows)."""
        pairs = zip(self.centres, np.linalg.inv(self.roots), strict=True)
        return np.array([np.einsum("ij,ij->i", *[(v - centre) @ inverse.T] * 2) for centre, inverse in pairs])

    def log_heights(self) -> Floats:
        """The log of each part's weight over its volume."""
        return np.asarray(np.log(self.shares) - np.linalg.slogdet(self.roots)[1])

    def log_normals(self, v: Floats) -> Floats:
        """Each part's weighted log density at each row, up to one constant, were the parts normal distributions."""
        return self.log_heights()[:, None] - self.squares(v) / 2

    def _log_parts(self, v: Floats) -> Floats:
        power = (DEGREES + v.shape[1]) / 2
        scale = math.lgamma(power) - math.lgamma(DEGREES / 2) - v.shape[1] / 2 * math.log(DEGREES * math.pi)
        return np.asarray(scale + self.log_heights()[:, None] - power * np.log1p(self.squares(v) / DEGREES))

    def log_density(self, v: Floats) -> Floats:
        return log_sum(self._log_parts(v))

    def with_gradient(self, v: Floats) -> tuple[Floats, Floats]:
        """The log density and its gradient."""
        logs, offsets = self._log_parts(v), v - self.centres[:, None]
        pulls = offsets @ np.linalg.inv(self.roots @ self.roots.mT)
        total = log_sum(logs)
        weights = np.exp(logs - total) * (DEGREES + v.shape[1]) / (DEGREES + np.einsum("kij,kij->ki", offsets, pulls))
        return total, -np.einsum("ki,kij->ij", weights, pulls)

    def likeliest(self, v: Floats) -> Indices:
        """The part that each row most probably came from."""
        return np.asarray(self._log_parts(v).argmax(0))

    def levelled(self) -> "Mixture":
        """The same parts with more nearly equal shares, so that a proposal visits the light ones too."""
        return self._replace(shares=normalised(np.log(self.shares) / 4))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        parts = rng.choice(len(self.shares), count, p=self.shares)
        v = rng.standard_normal((count, self.centres.shape[1]))
        v *= np.sqrt(DEGREES / rng.chisquare(DEGREES, (count, 1)))
        for part, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            v[parts == part] = centre + v[parts == part] @ root.T
        return v


def blend(mixtures: Iterable[tuple[float, Mixture]]) -> Mixture:
    """One mixture that draws from each of these in proportion to its number."""
    scaled = [mixture._replace(shares=share * mixture.shares) for share, mixture in mixtures]
    shares, centres, roots = map(np.concatenate, zip(*scaled, strict=True))
    return Mixture(shares / shares.sum(), centres, roots)


def fit_mixture(v: Floats, log_weights: Floats, rng: np.random.Generator) -> Mixture:
    """The mixture that fits weighted points, by expectation maximisation, with as many parts as they can support."""
    weights, size = normalised(log_weights), v.shape[1]
    if len(v) > _MOST_POINTS:  # Systematic resampling drops the points of no weight, which only cost time.
        picks = np.searchsorted(np.cumsum(weights), (rng.random() + np.arange(_MOST_POINTS)) / _MOST_POINTS)
        rows, counts = np.unique(np.minimum(picks, len(v) - 1), return_counts=True)
        v, weights = v[rows], counts / _MOST_POINTS
    effective = 1 / (weights**2).sum()
    mixture = _maximised(v, weights[None], effective)
    # The other centres start far from those chosen so far, as in k-means++, so that a distant mode gets a part.
    for _ in range(min(_MOST_PARTS, int(effective / (10 + 8 * size))) - 1):
        remoteness = weights * mixture.squares(v).min(0)
        seed = v[rng.choice(len(v), p=remoteness / remoteness.sum())]
        mixture = blend([(len(mixture.shares), mixture), (1, Mixture.at(seed, mixture.roots[0]))])
    for _ in range(_EM_STEPS if len(mixture.shares) > 1 else 0):
        logs = mixture.log_normals(v)
        mixture = _maximised(v, weights * np.exp(logs - log_sum(logs)), effective)
    return mixture


def around(draws: Floats, modes: Mixture, rng: np.random.Generator) -> Mixture:
    """A proposal for a posterior like the one that these draws came from, and that has these modes."""
    if len(np.unique(draws, axis=0)) < 5 * draws.shape[1] + 5:
        return modes
    return blend([(0.7, fit_mixture(draws, np.zeros(len(draws)), rng)), (0.3, modes.levelled())])


def _maximised(v: Floats, memberships: Floats, effective: float) -> Mixture:
    """The parts that have the moments of their members. One with few members borrows its shape from the others."""
    memberships = memberships[memberships.sum(1) > 0.5 / effective]
    shares = memberships.sum(1)
    centres = memberships @ v / shares[:, None]
    scatters = np.array([((v - c).T * members) @ (v - c) for c, members in zip(centres, memberships, strict=True)])
    pooled = scatters.sum(0)
    pooled += np.diag(1e-9 * np.diag(pooled) + 1e-20)
    borrowed = v.shape[1] / effective
    covariances = (scatters + borrowed * pooled) / (shares + borrowed)[:, None, None]
    return Mixture(shares / shares.sum(), centres, np.linalg.cholesky(covariances))
