"""New observations at a batch of points: an equal mixture, over draws, of a normal f and the likelihood."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jax import Array
from scipy.special import log_softmax, logsumexp, ndtr, ndtri

from gpzoo._core.blocks import equal_blocks
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, bind, whole_number
from gpzoo._core.types import Indices
from gpzoo._posterior.collapsed import Collapsed, can_collapse, own_slots
from gpzoo._posterior.quantiles import bracket, invert, normal_mixture_quantile
from gpzoo._runtime.compiling import compiled
from gpzoo._runtime.large_matrices import safe_blas
from gpzoo._runtime.memory import require_memory
from gpzoo.likelihoods._base import Known, Likelihood, at_rows
from gpzoo.likelihoods._ordinal import Ordinal
from gpzoo.likelihoods._softmax import Softmax, normal_points, unordered
from gpzoo.likelihoods._transforms import Transform

_CHUNK = 2048
"""Integrals are compiled for this many at a time, whatever the number of draws and points."""
_RARE = 0.005
"""Too few points reach a class that is less probable than this for its logarithm to be right, so it gets its own."""
_GOLDEN = (5**0.5 - 1) / 2
_MOST_SAMPLES = 10_000_000


def sample_count(n: object, values_each: int) -> int:
    """Return the number of joint draws that a user asked for, or refuse one that could not be made."""
    count = whole_number(n, "n", most=_MOST_SAMPLES)
    require_memory(32.0 * count * values_each, f"Making {count:,} draws of {values_each:,} values", "Lower n.")
    return count


def cholesky(matrix: Floats) -> Floats:
    """Return the lower Cholesky factor, or raise NumPy's LinAlgError."""
    with safe_blas(matrix.shape[-1]):
        return np.asarray(np.linalg.cholesky(matrix))


def covariance_root(covariance: Floats) -> Floats:
    """Return R with RRᵀ = covariance. A singular matrix gets no jitter: its negative eigenvalues become zero."""
    if not np.isfinite(covariance).all():
        raise InputError("The covariance is not finite. Check the kernel's parameters and any function that it holds.")
    try:
        return cholesky(covariance)
    except np.linalg.LinAlgError:
        # An output in far smaller units than another would be lost in the rounding of the eigenvalues.
        sd = np.sqrt(np.abs(np.diagonal(covariance, 0, -1, -2)))[..., None]
        share = sd / np.maximum(sd.max(-2, keepdims=True), 1e-300)
        scale = np.where((share > 0) & (share < 1e-4), share, 1.0)
        with safe_blas(covariance.shape[-1]):
            eigenvalues, vectors = np.linalg.eigh(covariance / scale / scale.mT)
        return np.asarray(scale * vectors * np.sqrt(np.maximum(eigenvalues, 0))[..., None, :])


def _for_each_draw(likelihood: Likelihood, values: list[Floats], axes: int) -> Likelihood:
    """Return the likelihood with each parameter as an array over the draws, followed by `axes` axes of length 1."""
    bound: Likelihood = bind(likelihood, [v.reshape(len(v), *[1] * axes, *v.shape[1:]) for v in values])
    return bound


def observe(likelihood: Likelihood, values: list[Floats], f: Floats, known: Known, rng: np.random.Generator) -> Floats:
    """Simulate one y for each f of shape (draws, points). Classes are given as their positions."""
    if likelihood._is_gaussian:
        return rng.normal(f, np.sqrt(likelihood._noise_variances(values, known)))
    try:
        return np.asarray(_for_each_draw(likelihood, values, 1)._distribution(f, known).rvs(f.shape, rng), float)
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"A draw of the function reaches {np.abs(f).max():.3g}, too far to simulate y. Tighten the priors."
        ) from None


def _mixed(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Return the mean and sd of an equal mixture, given the mean and variance of each draw."""
    return mean.mean(0), np.sqrt(variance.mean(0) + mean.var(0))


@dataclass
class Normals:
    """A mixture of normals. Arrays are (draws, points)."""

    mean: Floats
    variance: Floats

    def moments(self) -> tuple[Floats, Floats]:
        return _mixed(self.mean, self.variance)

    def _sd(self, points: Indices | slice = slice(None)) -> Floats:
        return np.sqrt(np.maximum(self.variance[:, points], 1e-300))

    def log_density(self, y: Floats) -> Floats:
        with np.errstate(over="ignore"):
            each = -0.5 * ((y - self.mean) / self._sd()) ** 2 - np.log(self._sd() * np.sqrt(2 * np.pi))
        return np.asarray(logsumexp(each, axis=0) - np.log(len(each)))

    def each_cdf(self, y: Floats, points: Indices | slice = slice(None)) -> Floats:
        return np.asarray(ndtr((y - self.mean[:, points]) / self._sd(points)))

    def cdf(self, y: Floats, points: Indices | slice = slice(None)) -> Floats:
        return np.asarray(self.each_cdf(y, points).mean(0))

    def quantile(self, q: float) -> Floats:
        if self.mean.ndim > 2:
            flat = Normals(*(part.reshape(len(part), -1) for part in (self.mean, self.variance)))
            return flat.quantile(q).reshape(self.mean.shape[1:])
        return normal_mixture_quantile(self.mean, self._sd(), q)


@dataclass
class Transformed(Normals):
    """A mixture that is normal on the scale of a transform. `mean` and `variance` are on that scale."""

    transform: Transform

    @cached_property
    def each_moments(self) -> list[Floats]:
        return self.transform._moments(self.mean, self.variance)

    def moments(self) -> tuple[Floats, Floats]:
        return _mixed(*self.each_moments)

    def log_density(self, y: Floats) -> Floats:
        return np.asarray(super().log_density(self.transform._forward(y)) + self.transform._log_slope(y))

    def each_cdf(self, y: Floats, points: Indices | slice = slice(None)) -> Floats:
        with np.errstate(divide="ignore"):
            return super().each_cdf(self.transform._forward(np.maximum(y, 0)), points)

    def quantile(self, q: float) -> Floats:
        return np.asarray(self.transform._inverse(Normals(self.mean, self.variance).quantile(q)))


def _moments(likelihood: Likelihood, values: list[Array], mean: Array, variance: Array, known: Known) -> Any:
    return bind(likelihood, values)._moments(mean, variance, known)


def _log_integral(
    likelihood: Likelihood, values: list[Array], mean: Array, variance: Array, known: Known, y: Array
) -> Any:
    return bind(likelihood, values)._tilt(y, mean, variance, known)[:1]


@dataclass
class Linked:
    """A mixture under any other likelihood of one function, with f integrated out numerically.

    `mean` and `variance` are those of f, as (draws, points). `values` holds the draws of each learned parameter.
    """

    mean: Floats
    variance: Floats
    likelihood: Likelihood
    values: list[Floats]
    known: Known

    def _each(self, function: Callable[..., Any], *more: Floats) -> list[Floats]:
        """Apply a compiled function to every pair of a draw and a point."""
        call, own, results = compiled(function, self.likelihood), own_slots(self.likelihood), []
        for block in equal_blocks(self.mean.size, _CHUNK):
            pairs = draws, points = np.divmod(block, self.mean.shape[1])
            values = [value[draws] if i in own else None for i, value in enumerate(self.values)]
            rows = at_rows(self.known, points), *(array[points] for array in more)
            results.append(call(values, self.mean[pairs], self.variance[pairs], *rows))
        return [
            np.concatenate(parts)[: self.mean.size].reshape(self.mean.shape) for parts in zip(*results, strict=True)
        ]

    @cached_property
    def each_moments(self) -> list[Floats]:
        return self._each(_moments)

    def moments(self) -> tuple[Floats, Floats]:
        return _mixed(*self.each_moments)

    def log_density(self, y: Floats) -> Floats:
        return np.asarray(logsumexp(self._each(_log_integral, y)[0], axis=0) - np.log(len(self.mean)))

    def _nodes(self) -> tuple[Floats, Floats]:
        """Return standard normal nodes (draws, nodes) and their weights. Each draw's fall between the others'."""
        draws = len(self.mean)
        count = 512 // draws if draws <= 8 else -(-4096 // draws)
        lattice = (np.arange(count) + (0.5 + _GOLDEN * np.arange(draws)[:, None]) % 1) / count
        if draws > 8:
            return ndtri(lattice), np.full(lattice.shape, 1 / count)
        z = 12 * lattice - 6
        return z, np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum(1, keepdims=True)

    def each_cdf(self, y: Floats, points: Indices | slice = slice(None)) -> Floats:
        """Return a rough P(Y ≤ y) for each draw and point, whose errors cancel in an average over the draws."""
        (z, weights), likelihood = self._nodes(), _for_each_draw(self.likelihood, self.values, 2)
        parts, points = [], np.arange(self.mean.shape[1])[points]
        for some in (slice(start, start + 256) for start in range(0, len(y), 256)):
            at = points[some]
            f = self.mean[:, None, at] + np.sqrt(self.variance[:, None, at]) * z[..., None]
            parts.append(
                (weights[..., None] * likelihood._distribution(f, at_rows(self.known, at)).cdf(y[some])).sum(1)
            )
        return np.concatenate(parts, axis=1)

    @cached_property
    def _cdf(self) -> Callable[[Floats, Indices], Floats]:
        if can_collapse(self.likelihood):
            return Collapsed(self.mean, self.variance, self.likelihood, self.values, self.known).cdf
        return lambda y, points: self.each_cdf(y, points).mean(0)

    @cached_property
    def _tabulated(self) -> Floats:
        """The cdf at each point and small count, once computed. Quantiles and the CRPS ask for the same ones often."""
        return np.full((self.mean.shape[1], min(512, 4_000_000 // self.mean.shape[1])), np.nan)

    def cdf(self, y: Floats, points: Indices | slice = slice(None)) -> Floats:
        points = np.arange(self.mean.shape[1])[points]
        if self.likelihood._outcome.binary:
            return np.asarray(np.where(y < 1, (y >= 0) * (1 - self.moments()[0][points]), 1.0))
        if not self.likelihood._outcome.counts:
            return self._cdf(y, points)
        found, small = np.where(y < 0, 0.0, np.nan), (y >= 0) & (y < self._tabulated.shape[1])
        cells = points[small], y[small].astype(int)
        found[small] = self._tabulated[cells]
        new = np.isnan(found)
        if new.any():
            found[new] = self._cdf(y[new], points[new])
            self._tabulated[cells] = found[small]
        return found

    def quantile(self, q: float) -> Floats:
        outcome = self.likelihood._outcome
        if outcome.binary:
            return np.asarray(1 - self.moments()[0] < q, float)
        if outcome.positive:  # A search in log y keeps the digits of a quantile that is near zero.

            def in_logs(log_y: Floats, points: Indices | slice) -> Floats:
                return self.cdf(np.exp(log_y.clip(-400, 400)), points)

            centre = np.log(np.nan_to_num(np.median(self.each_moments[0], axis=0), nan=1.0).clip(1e-100, 1e100))
            return np.exp(invert(in_logs, q, *bracket(in_logs, q, centre, np.ones(len(centre)))))
        mean, variance = (np.median(part, axis=0) for part in self.each_moments)
        centre = np.nan_to_num(mean if outcome.real else np.minimum(mean, 1e12))
        width = np.where(np.isfinite(variance) & (variance > 0), np.minimum(np.sqrt(variance), 1e12 + abs(centre)), 1.0)
        low, high = bracket(self.cdf, q, centre, width)
        return invert(self.cdf, q, np.maximum(low, 0) if outcome.counts else low, high, whole=outcome.counts)


def _cumulative(likelihood: Ordinal, values: list[Array], mean: Array, variance: Array, known: Known) -> Any:
    return bind(likelihood, values)._cumulative(mean, variance)


class Ordered(Linked):
    """The same for ordered classes, which are given as their positions. Its moments are those of each class."""

    @cached_property
    def _below(self) -> Floats:
        """P(y ≤ j), as (draws, points, classes)."""
        return np.stack([*self._each(_cumulative), np.ones(self.mean.shape)], axis=-1)

    def moments(self) -> tuple[Floats, Floats]:
        p = np.diff(self._below.mean(0), prepend=0.0).clip(0, 1)
        return p, np.sqrt(p * (1 - p))

    def each_cdf(self, y: Floats, points: Indices | slice = slice(None)) -> Floats:
        return np.asarray(self._below[:, np.arange(self.mean.shape[1])[points], y.astype(int)])

    def cdf(self, y: Floats, points: Indices | slice = slice(None)) -> Floats:
        return np.asarray(self.each_cdf(y, points).mean(0))

    def quantile(self, q: float) -> Floats:
        return np.asarray((self._below.mean(0) < q).sum(1), float)


def rests_on_one_draw(mixture: Any) -> Floats:
    """For each point, whether one of 100 draws or more supplies a tenth of the mean, as it can under a log link."""
    exponential = isinstance(mixture, Transformed) or (
        isinstance(mixture, Linked) and (mixture.likelihood._outcome.counts or mixture.likelihood._outcome.positive)
    )
    if not exponential or len(mixture.mean) < 100:
        return np.zeros(mixture.mean.shape[1], bool)
    means = mixture.each_moments[0]
    return np.asarray(~(means.max(0) <= 0.1 * means.sum(0)) | np.isinf(means).any(0))


@dataclass
class Classes:
    """Softmax: means (draws, points, classes) and their covariances, integrated by quasi-Monte Carlo."""

    mean: Floats
    variance: Floats

    def _root(self, draw: Indices | int, points: Indices | slice = slice(None)) -> Floats:
        # A shift shared by all classes changes no probability, and makes the centred covariance definite.
        variance = self.variance[draw, points]
        return covariance_root(variance + variance.max(axis=(-2, -1), keepdims=True))

    def log_probabilities(self) -> Floats:
        draws, _, classes = self.mean.shape
        z = normal_points(13, classes)
        count = max(4, len(z) >> (draws - 1).bit_length())
        total = np.full(self.mean.shape[1:], -np.inf)
        for draw in range(draws):
            root = self._root(draw)
            for block in np.array_split(z[(draw * count + np.arange(count)) % len(z)], -(-count // 128)):
                f = self.mean[draw][..., None] + root @ block.T
                total = np.logaddexp(total, logsumexp(log_softmax(f, axis=1), axis=-1))
        return np.asarray(total - np.log(draws * count))

    def moments(self) -> tuple[Floats, Floats]:
        p = np.minimum(np.exp(self.log_probabilities()), 1)
        return p, np.sqrt(p * (1 - p))

    def log_density(self, y: Floats) -> Floats:
        found = self.log_probabilities()[np.arange(len(y)), y.astype(int)]
        rare = np.flatnonzero(found < np.log(_RARE))
        if rare.size:
            call, count = compiled(Softmax._log_rare_average, Softmax()), len(self.mean) * len(rare)
            pairs = equal_blocks(count, 64)
            each = [
                call(y[points], self.mean[draws, points], self._root(draws, points))
                for draws, points in zip(pairs // len(rare), rare[pairs % len(rare)], strict=True)
            ]
            by_draw = np.concatenate(each)[:count].reshape(-1, len(rare))
            found[rare] = logsumexp(by_draw, axis=0) - np.log(len(by_draw))
        return np.asarray(found)

    cdf = each_cdf = quantile = unordered
