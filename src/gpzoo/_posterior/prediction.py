"""Predictions: the mixture over a fit's draws, computed in batches of points so that memory stays flat."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import logsumexp

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._data.targets import as_numbers, as_series
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.mixtures import Normals, covariance_root, observe, rests_on_one_draw
from gpzoo._runtime.memory import require_memory
from gpzoo.kernels._components import select
from gpzoo.likelihoods import Gaussian

_BATCH = 4_000_000
"""The most values, draws × points, that are held at once."""


class _Batch(NamedTuple):
    points: slice
    latent: Normals
    observed: Any


class Prediction:
    """What a fit expects at new inputs. `mean` and `sd` are for a new observation, and `latent_*` for the function.

    Quantiles, intervals and densities come from the mixture over draws itself. For two classes `mean` is the
    probability of `classes[1]`; for Softmax it has a column for each class. A component has no mean function or noise.
    """

    def __init__(self, posterior: Posterior, x: Any, component: str | None = None, draws: int | None = None) -> None:
        self._posterior, self._component, self._setup = posterior, component, posterior.setup
        self._draws = posterior.thinned(None if draws is None else whole_number(draws, "draws"))
        self._frame = self._setup.encoder.align(x)
        self._x, self._levels = self._setup.encoder.encode(self._frame)
        self._extra = np.ones(len(self._x)) if component else self._setup.model.likelihood._extras(self._frame)
        select(posterior.problem.kernel, component)
        self._kept: list[_Batch] = []
        self.warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self._frame)

    def _latent(self, points: slice) -> tuple[Floats, Floats, Floats]:
        x, levels = self._setup.encoder.encode(self._frame.iloc[points])
        return self._posterior.marginals(x, levels, self._component, self._draws)

    def _batches(self) -> Iterator[_Batch]:
        if self._kept:
            yield from self._kept
            return
        posterior, functions = self._posterior, self._setup.functions
        size = max(16, _BATCH // (max(len(self._draws), 16) * functions**2))
        if any(part._looks_up for part in posterior.problem.kernel._walk()):
            size = min(size, max(self._setup.n, 512))  # The lookup table grows with the square of the levels.
        for start in range(0, len(self), size):
            points = slice(start, start + size)
            mean, variance, nugget = self._latent(points)
            latent = Normals(mean, np.maximum(np.diagonal(variance, 0, -1, -2), 0) if functions > 1 else variance)
            noisy = variance + (nugget[..., None, None] * np.eye(functions) if functions > 1 else nugget)
            observed = latent if self._component else posterior.mixture(self._draws, mean, noisy, self._extra[points])
            batch = _Batch(points, latent, observed)
            if size >= len(self):
                self._kept = [batch]
            yield batch

    def _gather(self, compute: Callable[[_Batch], Any]) -> list[Floats]:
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
        return self._moments[0]

    @property
    def sd(self) -> Floats:
        return self._moments[1]

    @property
    def latent_mean(self) -> Floats:
        return self._moments[2]

    @property
    def latent_sd(self) -> Floats:
        return self._moments[3]

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels in order; empty unless the likelihood is Bernoulli or Softmax."""
        return self._setup.classes

    @property
    def probabilities(self) -> Floats:
        """(points, classes)."""
        if not self.classes or self._component:
            raise InputError("Only a whole Bernoulli or Softmax model has class probabilities.")
        return self.mean if self.mean.ndim == 2 else np.column_stack([1 - self.mean, self.mean])

    def quantile(self, q: Any, latent: bool = False) -> Floats:
        """For a list of levels, one row for each."""
        levels = np.atleast_1d(np.asarray(q, float))
        if levels.ndim != 1 or not levels.size or not np.all((levels > 0) & (levels < 1)):
            raise InputError(f"A quantile's level must lie between 0 and 1, not {q!r}.")
        found = self._gather(lambda batch: [(batch.latent if latent else batch.observed).quantile(p) for p in levels])
        return np.array(found) if np.ndim(q) else found[0]

    def interval(self, prob: float = 0.95, latent: bool = False) -> tuple[Floats, Floats]:
        """The lower and upper ends of the central interval."""
        if not 0 < prob < 1:
            raise InputError(f"An interval's probability must lie between 0 and 1, not {prob!r}.")
        lower, upper = self.quantile([(1 - prob) / 2, (1 + prob) / 2], latent)
        return lower, upper

    def _encoded(self, y: Any, check_support: bool = True) -> Floats:
        series = as_series(np.repeat(y, len(self)) if np.ndim(y) == 0 else y, len(self))
        if self._component or not (check_support or self.classes):
            return as_numbers(series)
        return self._setup.encode_y(series, self._extra)

    def log_density(self, y: Any) -> Floats:
        """log p(yᵢ), point by point, in the units of y."""
        values = self._encoded(y)
        return self._gather(lambda batch: [batch.observed.log_density(values[batch.points])])[0]

    def cdf(self, y: Any) -> Floats:
        """The probability of an observation at or below yᵢ."""
        values = self._encoded(y, check_support=False)
        return self._gather(lambda batch: [np.minimum(batch.observed.cdf(values[batch.points]), 1)])[0]

    def _joint(self) -> Callable[[int], tuple[Floats, Floats, Floats]]:
        size = len(self) * self._setup.functions
        needed = 56.0 * size * (size + self._setup.n * self._posterior.problem.solver.is_wide)
        require_memory(needed, f"A joint distribution over {len(self):,} points", "Use fewer points.")
        return self._posterior.joint(self._x, self._levels, self._component)

    def latent_covariance(self) -> Floats:
        """(points, points); for Softmax (points, classes, points, classes)."""
        joint, total, means = self._joint(), np.zeros(()), []
        for draw in self._draws:
            mean, covariance, _ = joint(draw)
            total = total + covariance
            means.append(mean)
        deviations = np.array(means) - np.mean(means, axis=0)
        shape = (len(self), self._setup.functions) if self._setup.functions > 1 else (len(self),)
        return np.asarray((total + deviations.T @ deviations) / len(means)).reshape(shape + shape)

    def joint_log_density(self, y: Any) -> float:
        """log p(y₁, …, y_m) of all the points together. It has a closed form for the Gaussian likelihood only."""
        if not isinstance(self._setup.model.likelihood, Gaussian) or self._component:
            raise InputError("The joint density needs a whole model with a Gaussian likelihood. Use log_density.")
        values, joint, each = self._encoded(y), self._joint(), []
        values, jacobian = (np.log(values), -np.log(values).sum()) if self._setup.model.transform else (values, 0.0)
        noise = np.broadcast_to(self._posterior.noise_variance(self._draws, self._extra), (len(self._draws), len(self)))
        for draw, variance in zip(self._draws, noise, strict=True):
            mean, covariance, nugget = joint(draw)
            try:
                lower = np.linalg.cholesky(covariance + np.diag(nugget + variance))
            except np.linalg.LinAlgError:
                raise InputError(
                    "Without noise these points are perfectly dependent, and have no joint density."
                ) from None
            z = scipy.linalg.solve_triangular(lower, values - mean, lower=True, check_finite=False)
            each.append(-0.5 * (z @ z + len(z) * np.log(2 * np.pi)) - np.log(np.diag(lower)).sum())
        return float(logsumexp(each) - np.log(len(each)) + jacobian)

    def sample(self, n: int = 1, seed: int = 0, latent: bool = False) -> Floats:
        """`n` joint draws of the observations or the function, as rows. A class is its position in `classes`."""
        rng, joint = np.random.default_rng(whole_number(seed, "seed", 0)), self._joint()
        picks = rng.choice(self._draws, whole_number(n, "n"), replace=n > len(self._draws))
        rows: dict[int, Floats] = {}
        for draw in np.unique(picks):
            mean, covariance, nugget = joint(draw)
            which = np.flatnonzero(picks == draw)
            root = covariance_root(covariance if latent else covariance + np.diag(nugget))
            rows.update(zip(which, mean + rng.standard_normal((len(which), len(mean))) @ root.T, strict=True))
        f = np.array([rows[i] for i in range(n)])
        f = f.reshape(n, len(self), -1) if self._setup.functions > 1 else f
        if latent or self._component:
            return f
        y = observe(self._posterior.problem.likelihood, self._posterior.values(picks), f, self._extra, rng)
        return np.exp(y) if self._setup.model.transform else y

    def to_frame(self, prob: float = 0.95) -> pd.DataFrame:
        """The inputs, then `mean`, `sd`, `lower` and `upper`.

        For two classes the interval is that of the probability, and `probability_of` names its class. Softmax gives the
        likeliest `class`, and `p_<label>` for each.
        """
        columns: dict[str, Any]
        if self._setup.model.likelihood.kind == "classes":
            if self._component:
                raise InputError("A Softmax component has a value for each class. Use .latent_mean and .latent_sd.")
            columns = {"class": [self.classes[i] for i in self.mean.argmax(1)]}
            columns |= {f"p_{label}": p for label, p in zip(self.classes, self.mean.T, strict=True)}
        elif self.classes and not self._component:
            lower, upper = map(self._setup.model.likelihood._response, self.interval(prob, latent=True))
            columns = {
                "mean": self.mean,
                "sd": self.sd,
                "lower": lower,
                "upper": upper,
                "probability_of": self.classes[1],
            }
        else:
            columns = dict(
                zip(("mean", "sd", "lower", "upper"), (self.mean, self.sd, *self.interval(prob)), strict=True)
            )
        return self._frame.rename(columns={name: f"input_{name}" for name in columns}).assign(**columns)

    def __repr__(self) -> str:
        of = f" of {self._component}" if self._component else ""
        return f"<Prediction{of} at {len(self)} points, from {len(self._draws)} draws; see .to_frame()>"
