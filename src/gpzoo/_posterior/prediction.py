"""Predictions: the mixture over a fit's draws, computed in batches of points so that memory stays flat."""

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Indices, Inputs, Labels, Targets
from gpzoo._data.targets import as_numbers, as_series
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.mixtures import Normals, cholesky, covariance_root, observe, rests_on_one_draw, sample_count
from gpzoo._posterior.parts import Components, choose_part
from gpzoo._runtime.large_matrices import safe_blas
from gpzoo._runtime.memory import require_memory
from gpzoo.likelihoods._base import at_rows

_BATCH = 4_000_000
"""The most values, draws × points, that are held at once."""


def central_levels(prob: float) -> tuple[float, float]:
    """Return the levels of the quantiles at the ends of a central interval."""
    if not 0 < prob < 1:
        raise InputError(f"An interval's probability must lie between 0 and 1, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2


class _Batch(NamedTuple):
    """Some of the points, with the distributions of the function and of a new observation there."""

    points: slice
    latent: Normals
    observed: Any
    white: Floats


class Prediction:
    """What a fit expects at new inputs. `Fit.predict` returns one.

    `mean`, `sd`, the quantiles and the densities describe a new observation y, noise included. The members whose names
    begin with `latent`, and the argument `latent=True`, describe the function f, before any link or transform.

    After full Bayes the distribution is a mixture, p(y) = (1/S) Σₛ p(y | θₛ), over the S draws θₛ of the
    hyperparameters. Quantiles and densities come from that mixture itself, and not from a normal with its mean and sd.
    A component of the kernel, or a slope, has no noise and no link: its `mean` and `sd` are the latent ones.

    Attributes:
        warnings: The reasons, if any, not to take this prediction on trust. Each is also raised as a `FitWarning`.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(noise=0.75), mean=0)
        >>> prediction = gz.fit(model, [0.0], [2.0]).predict([0.0, 100.0])
        >>> prediction.to_frame().round(2)
               x  mean    sd  lower  upper
        0    0.0  1.28  0.96  -0.60   3.16
        1  100.0  0.00  1.25  -2.45   2.45
        >>> prediction.latent_sd.round(2).tolist()
        [0.6, 1.0]
    """

    def __init__(
        self,
        posterior: Posterior,
        x: Inputs,
        component: Components = None,
        draws: int | None = None,
        slope: str | None = None,
    ) -> None:
        self._posterior, self._setup = posterior, posterior.setup
        self._draws = posterior.thinned(None if draws is None else whole_number(draws, "draws"))
        doubts: list[str] = []
        self._frame = self._setup.encoder.align(x, doubts)
        self._x, self._levels = self._setup.encoder.encode(self._frame)
        self._part = choose_part(self._setup, posterior.theta, self._x, self._levels, component, slope)
        self._known = {} if self._part else self._setup.bound.known(self._frame, self._x)
        self._kept: list[_Batch] = []
        self._kept_joint: list[tuple[Floats, Floats, Floats]] = []
        self.warnings: tuple[str, ...] = tuple(doubts)

    def __len__(self) -> int:
        return len(self._frame)

    def _latent(self, points: slice) -> tuple[Floats, Floats, Floats]:
        """Return, for each draw and each of these points, f's mean and variance, and the white noise's variance."""
        if self._kept_joint:
            mean, covariance, nugget = map(np.array, zip(*self._kept_joint, strict=True))
            return mean[:, points], np.diagonal(covariance, 0, 1, 2)[:, points], nugget[:, points]
        x, levels = self._setup.encoder.encode(self._frame.iloc[points])
        return self._posterior.marginals(x, levels, self._part, self._draws)

    def _batches(self) -> Iterator[_Batch]:
        """Yield the points in batches. A prediction that fits in one batch keeps it."""
        if self._kept:
            yield from self._kept
            return
        posterior, functions = self._posterior, self._setup.functions
        size = max(16, _BATCH // (max(len(self._draws), 64) * functions**2))
        if any(part._looks_up for part in posterior.problem.kernel._walk()):
            size = min(size, max(self._setup.n, 512))  # The lookup table grows with the square of the levels.
        for start in range(0, len(self), size):
            points = slice(start, start + size)
            mean, variance, nugget = self._latent(points)
            latent = Normals(mean, np.maximum(np.diagonal(variance, 0, -1, -2), 0) if functions > 1 else variance)
            noisy = variance + (nugget[..., None, None] * np.eye(functions) if functions > 1 else nugget)
            observed = (
                latent if self._part else posterior.mixture(self._draws, mean, noisy, at_rows(self._known, points))
            )
            batch = _Batch(points, latent, observed, nugget)
            if size >= len(self):
                self._kept = [batch]
            yield batch

    def _gather(self, compute: Callable[[_Batch], Any]) -> list[Floats]:
        """Compute a list of arrays for each batch, and join each array across the batches."""
        return [np.concatenate(parts) for parts in zip(*map(compute, self._batches()), strict=True)]

    @functools.cached_property
    def _moments(self) -> list[Floats]:
        *moments, lopsided = self._gather(
            lambda batch: (*batch.observed.moments(), *batch.latent.moments(), rests_on_one_draw(batch.observed))
        )
        if lopsided.any():
            self.warnings += (
                f"At {lopsided.sum():,} of {len(self):,} points the mean and sd rest on a few extreme draws, "
                "and may be far off. Use the median, quantile(0.5), or tighten the amplitude's prior.",
            )
            warnings.warn(self.warnings[-1], FitWarning, stacklevel=4)
        return moments

    @property
    def mean(self) -> Floats:
        """The mean of a new observation at each point, in the units of y.

        For `Bernoulli` it is the probability of `classes[1]`. For `Softmax` and `Ordinal` it has a column for each
        class.
        """
        return self._moments[0]

    @property
    def sd(self) -> Floats:
        """The standard deviation of a new observation at each point, with the noise and any `White` term."""
        return self._moments[1]

    @property
    def latent_mean(self) -> Floats:
        """The mean of the function f at each point. For `Softmax` it has a column for each class."""
        return self._moments[2]

    @property
    def latent_sd(self) -> Floats:
        """The standard deviation of the function f at each point, without the noise or any `White` term."""
        return self._moments[3]

    @property
    def noise_sd(self) -> Floats:
        """The standard deviation of the noise at each point, with any `known_sd` and `White` term.

        It needs a Gaussian likelihood. Its square is averaged over the draws, so sd² = latent_sd² + noise_sd². Under
        a transform it is on that scale, as `latent_sd` is.
        """
        if not self._setup.model.likelihood._is_gaussian or self._part:
            raise InputError("Only a whole model with a Gaussian or Heteroscedastic likelihood has a noise_sd.")

        def variance(batch: _Batch) -> list[Floats]:
            return [
                (self._posterior.noise_variance(self._draws, at_rows(self._known, batch.points)) + batch.white).mean(0)
            ]

        return np.sqrt(self._gather(variance)[0])

    @property
    def classes(self) -> Labels:
        """The class labels in order, or an empty tuple if y does not hold classes."""
        return self._setup.classes

    @property
    def probabilities(self) -> Floats:
        """The probability of each class, with a row for each point and a column for each of `classes`."""
        if not self.classes or self._part:
            raise InputError("Only a whole model of classes has class probabilities.")
        return self.mean if self.mean.ndim == 2 else np.column_stack([1 - self.mean, self.mean])

    def quantile(self, q: ArrayLike, latent: bool = False) -> Floats:
        """Return the value that a new observation stays at or below with probability q, at each point.

        Args:
            q: A level between 0 and 1, such as 0.5 for the median. A list of levels gives a row for each.
            latent: If true, the quantile is that of the function f. By default it is that of a new observation.
        """
        levels = np.atleast_1d(np.asarray(q, float))
        if levels.ndim != 1 or not levels.size or not np.all((levels > 0) & (levels < 1)):
            raise InputError(f"A quantile's level must lie between 0 and 1, not {q!r}.")
        found = self._quantiles(levels, latent)
        return np.array(found) if np.ndim(q) else found[0]

    def _quantiles(self, levels: Floats, latent: bool) -> list[Floats]:
        return self._gather(lambda batch: [(batch.latent if latent else batch.observed).quantile(p) for p in levels])

    def _latent_cdf(self, f: Floats) -> Floats:
        return self._gather(lambda batch: [batch.latent.cdf(f[batch.points])])[0]

    def _probability_interval(self, prob: float) -> list[Floats]:
        """Return the ends of the central interval for the probability of the second of two classes."""
        return list(np.sort([self._mean_given(end) for end in self.interval(prob, latent=True)], axis=0))

    def _untransformed(self, z: Floats) -> Floats:
        """Return values on the scale of the model's transform, if it has one, in the units of y."""
        transform = self._setup.model._transform
        return np.asarray(transform._inverse(z)) if transform else z

    def _mean_given(self, f: Floats) -> Floats:
        """Return the mean of y for these values of f, with the likelihood's parameters at their medians."""
        return np.asarray(self._posterior.likelihood()._response(f, self._known))

    def interval(self, prob: float = 0.95, latent: bool = False) -> tuple[Floats, Floats]:
        """Return the lower and the upper ends of the central interval at each point.

        Args:
            prob: The probability that the interval holds, 0.95 by default. For counts it holds at least that much.
            latent: If true, the interval is for the function f. By default it is for a new observation.
        """
        lower, upper = self.quantile(central_levels(prob), latent)
        return lower, upper

    def _series(self, y: Targets) -> pd.Series:
        return as_series(np.repeat(y, len(self)) if np.ndim(y) == 0 else y, len(self))

    def _encoded(self, y: Targets, check_support: bool = True) -> Floats:
        series = self._series(y)
        if self._part or not (check_support or self.classes):
            return as_numbers(series)
        return self._setup.encode_y(series, self._known)

    def log_density(self, y: Targets) -> Floats:
        """Return log p(yᵢ) at each point: the log score, in nats. For counts and classes p is a probability.

        Args:
            y: One observed value or label for each point, or one for all of them, in the units of the training y.
        """
        values = self._encoded(y)
        return self._gather(lambda batch: [batch.observed.log_density(values[batch.points])])[0]

    def cdf(self, y: Targets) -> Floats:
        """Return the probability that a new observation is at or below yᵢ, at each point.

        Args:
            y: One value for each point, or one for all of them, in the units of the training y.
        """
        values = self._encoded(y, check_support=False)
        return self._gather(lambda batch: [np.minimum(batch.observed.cdf(values[batch.points]), 1)])[0]

    def _joint(self, draws: Indices) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield, for each of these draws, f's mean and covariance and the white noise, over all the points."""
        size = len(self) * self._setup.functions
        needed = 56.0 * size * (size + self._setup.n * self._posterior.problem.solver.is_wide)
        require_memory(needed, f"A joint distribution over {len(self):,} points", "Use fewer points.")
        joint, together = self._posterior.joint(self._x, self._levels, self._part), max(1, _BATCH // size**2)
        for first in range(0, len(draws), together):
            yield from zip(*joint(draws[first : first + together]), strict=True)

    def _each_joint(self) -> Iterable[tuple[Floats, Floats, Floats]]:
        return self._kept_joint or self._joint(self._draws)

    def _keep_joint(self) -> None:
        """Compute the joint distributions now if they are small, so that the marginals need no work of their own."""
        if len(self._draws) * len(self) ** 2 <= _BATCH and self._setup.functions == 1:
            self._kept_joint = list(self._joint(self._draws))

    def latent_covariance(self) -> Floats:
        """Return the covariance of the function f between each two points.

        Its shape is (points, points), or for `Softmax` (points, classes, points, classes).
        """
        total, means = np.zeros(()), []
        for mean, covariance, _ in self._each_joint():
            total = total + covariance
            means.append(mean)
        deviations = np.array(means) - np.mean(means, axis=0)
        shape = (len(self), self._setup.functions) if self._setup.functions > 1 else (len(self),)
        with safe_blas(deviations.shape[1]):
            return np.asarray((total + deviations.T @ deviations) / len(means)).reshape(shape + shape)

    def joint_log_density(self, y: Targets) -> float:
        """Return log p(y₁, …, yₘ) of all the points together, in nats. It needs a Gaussian likelihood.

        Unlike the sum of `log_density`, it allows for the correlation between the points.

        Args:
            y: One observed value for each point, in the units of the training y.
        """
        if not self._setup.model.likelihood._is_gaussian or self._part:
            raise InputError("The joint density needs a whole model with a Gaussian likelihood. Use log_density.")
        values, each, jacobian = self._encoded(y), [], 0.0
        if transform := self._setup.model._transform:
            values, jacobian = transform._forward(values), transform._log_slope(values).sum()
        noise = np.broadcast_to(self._posterior.noise_variance(self._draws, self._known), (len(self._draws), len(self)))
        for (mean, covariance, nugget), variance in zip(self._each_joint(), noise, strict=True):
            try:
                lower = cholesky(covariance + np.diag(nugget + variance))
            except np.linalg.LinAlgError:
                raise InputError(
                    "Without noise these points are perfectly dependent, and have no joint density."
                ) from None
            z = scipy.linalg.solve_triangular(lower, values - mean, lower=True, check_finite=False)
            each.append(-0.5 * (z @ z + len(z) * np.log(2 * np.pi)) - np.log(np.diag(lower)).sum())
        return float(logsumexp(each) - np.log(len(each)) + jacobian)

    def sample(self, n: int = 1, seed: int = 0, latent: bool = False) -> Floats:
        """Return joint draws at all the points, with a row for each draw. A class is its position in `classes`.

        Args:
            n: The number of draws, 1 by default and ten million at most.
            seed: The seed of the random numbers, 0 by default.
            latent: If true, the draws are of the function f. By default they are of new observations.
        """
        n = sample_count(n, len(self) * self._setup.functions)
        rng = np.random.default_rng(whole_number(seed, "seed", 0))
        return self._sample_from(rng.choice(self._draws, n, replace=n > len(self._draws)), rng, latent)

    def _sample_from(self, picks: Indices, rng: np.random.Generator, latent: bool = False) -> Floats:
        """Return one joint draw under each of these draws of the hyperparameters, in their order."""
        n = len(picks)
        f: Floats = np.empty((n, len(self) * self._setup.functions))
        for draw, (mean, covariance, nugget) in zip(np.unique(picks), self._joint(np.unique(picks)), strict=True):
            which = np.flatnonzero(picks == draw)
            root = covariance_root(covariance if latent else covariance + np.diag(nugget))
            f[which] = mean + rng.standard_normal((len(which), len(mean))) @ root.T
        f = f.reshape(n, len(self), -1) if self._setup.functions > 1 else f
        if latent or self._part:
            return f
        y = observe(self._posterior.problem.likelihood, self._posterior.values(picks), f, self._known, rng)
        return self._untransformed(y)

    def to_frame(self, prob: float = 0.95) -> pd.DataFrame:
        """Return a table with the inputs, and then the columns `mean`, `sd`, `lower` and `upper`.

        For `Bernoulli` the interval is that of the probability, and `probability_of` names its class. `Softmax` gives
        the likeliest `class` instead, and a probability `p_<label>` for each.

        Args:
            prob: The probability of the central interval from `lower` to `upper`, 0.95 by default.
        """
        columns: dict[str, object]
        if self.mean.ndim == 1:
            is_binary = self.classes and not self._part
            lower, upper = self._probability_interval(prob) if is_binary else self.interval(prob)
            columns = {"mean": self.mean, "sd": self.sd, "lower": lower, "upper": upper}
            columns |= {"probability_of": self.classes[1]} if is_binary else {}
        elif self._part:
            raise InputError("A component or a slope has a value for each class. Use .latent_mean and .latent_sd.")
        else:
            columns = {"class": [self.classes[i] for i in self.mean.argmax(1)]}
            columns |= {f"p_{label}": p for label, p in zip(self.classes, self.mean.T, strict=True)}
        return self._frame.rename(columns={name: f"input_{name}" for name in columns}).assign(**columns)

    def __repr__(self) -> str:
        of = f" of {self._part}" if self._part else ""
        return f"<Prediction{of} at {len(self)} points, from {len(self._draws)} draws; see .to_frame()>"
