"""A weighted average of several models' predictions."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Indices, Targets
from gpzoo._data.targets import as_numbers
from gpzoo._posterior.mixtures import sample_count
from gpzoo._posterior.prediction import Prediction
from gpzoo._posterior.quantiles import invert
from gpzoo.likelihoods import Likelihood


def _likelihood(part: Prediction) -> Likelihood:
    return part._setup.model.likelihood


def _outcome(part: Prediction) -> str:
    """Name what a prediction is of. Densities and probabilities of different outcomes cannot be added."""
    if part._part:
        return f"the slope along {part._part.column}" if part._part.column else "a component"
    if part.classes:
        return f"the classes {list(part.classes)}"
    return "counts" if _likelihood(part)._outcome.counts else "measurements"


def is_possible(prediction: Prediction, y: Floats) -> NDArray[np.bool_]:
    """Say of each value whether the model behind a prediction, or any of those behind an average, could produce it."""
    if isinstance(prediction, AveragedPrediction):
        return np.asarray(np.any([is_possible(part, y) for part in prediction._observed.parts], axis=0))
    is_on_scale = (y > 0) | (prediction._setup.model.transform is None)
    return np.asarray(_likelihood(prediction)._allows(y, prediction._known) & is_on_scale)


class Mixture(NamedTuple):
    """Predictions at the same points, with weights that sum to 1."""

    parts: list[Prediction]
    weights: Floats

    def average(self, read: Callable[[Prediction], Floats]) -> Floats:
        """Return the weighted mean of what `read` gives for each part."""
        return np.asarray(sum(weight * read(part) for part, weight in zip(self.parts, self.weights, strict=True)))


def _mixture_quantiles(
    cdf: Callable[[Floats], Floats], levels: Iterable[float], ends: list[list[Floats]], whole: bool = False
) -> list[Floats]:
    """Return the quantiles of a mixture, which lie between those of its parts: `ends`, as (parts, levels, …)."""
    shape = np.shape(ends)[2:]

    def at_some(values: Floats, points: Indices) -> Floats:
        filled = np.zeros(shape)
        filled.flat[points] = values
        return np.asarray(cdf(filled).ravel()[points])

    return [
        invert(at_some, q, low.ravel(), high.ravel(), whole=whole).reshape(shape)
        for q, low, high in zip(levels, np.min(ends, axis=0), np.max(ends, axis=0), strict=True)
    ]


class AveragedPrediction(Prediction):
    """The mixture p(y) = Σₖ wₖ pₖ(y) of several models' predictions at the same points.

    It has every member of `Prediction`. The models may differ in likelihood and in transform, but must all predict
    measurements, or counts, or the same classes. The function f can be averaged only if it has one scale in all of
    them; otherwise the latent members raise an `InputError`.

    Args:
        predictions: A `Prediction` from each model, for the same rows in the same order.
        weights: A weight of zero or more for each prediction. They are scaled to sum to 1.

    Example:
        >>> import gpzoo as gz
        >>> kernel, noise = gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(noise=0.75)
        >>> parts = [gz.fit(gz.GP(kernel, noise, mean=level), [0.0], [2.0]).predict([100.0]) for level in (0, 4)]
        >>> AveragedPrediction(parts, [0.75, 0.25]).mean.tolist()
        [1.0]
    """

    def __init__(self, predictions: Iterable[Prediction], weights: ArrayLike) -> None:
        parts, shares = list(predictions), np.asarray(weights, float)
        if shares.shape != (len(parts),) or not (np.all(shares >= 0) and 0 < shares.sum() < np.inf):
            raise InputError(f"{len(parts)} predictions need as many weights of zero or more, not {shares.tolist()}.")
        if len({len(part) for part in parts}) > 1:
            raise InputError("The predictions have different numbers of points. Predict the same rows with each fit.")
        if len(outcomes := sorted(set(map(_outcome, parts)))) > 1:
            raise InputError(f"Predictions of {' and of '.join(outcomes)} cannot be averaged. Keep to one kind.")
        used = np.flatnonzero(shares)
        self._observed = Mixture([parts[index] for index in used], shares[used] / shares.sum())
        self._setup, self._part, self._frame = parts[0]._setup, parts[0]._part, parts[0]._frame
        for part in parts[1:]:
            self._frame = self._frame.assign(
                **{name: column.array for name, column in part._frame.items() if name not in self._frame}
            )

    @property
    def _function(self) -> Mixture:
        """The mixture that describes f. It exists if the parts' functions all measure the same thing."""
        if len({(_likelihood(part)._latent_scale(), part._setup.model.transform) for part in self._observed.parts}) > 1:
            raise InputError(
                "These models have different links or transforms, so their functions are on different scales and "
                "cannot be averaged. Use the mean, sd and quantiles of y, or each model's own prediction."
            )
        return self._observed

    @property
    def warnings(self) -> tuple[str, ...]:  # type: ignore[override]
        """The warnings of all the parts."""
        return tuple(dict.fromkeys(message for part in self._observed.parts for message in part.warnings))

    @functools.cached_property
    def _moments(self) -> list[Floats]:
        mixture = self._function if self._part else self._observed
        if self.classes and not self._part:
            p = mixture.average(lambda part: part.probabilities)
            p = p if any(part.mean.ndim > 1 for part in mixture.parts) else p[:, 1]
            return [p, np.sqrt(p * np.maximum(1 - p, 0))]
        mean = mixture.average(lambda part: part.mean)
        return [mean, np.sqrt(mixture.average(lambda part: part.sd**2 + (part.mean - mean) ** 2))]

    @property
    def latent_mean(self) -> Floats:
        return self._function.average(lambda part: part.latent_mean)

    @property
    def latent_sd(self) -> Floats:
        mean = self.latent_mean
        return np.sqrt(self._function.average(lambda part: part.latent_sd**2 + (part.latent_mean - mean) ** 2))

    @property
    def noise_sd(self) -> Floats:
        return np.sqrt(self._function.average(lambda part: part.noise_sd**2))

    def latent_covariance(self) -> Floats:
        mean = self.latent_mean
        return self._function.average(
            lambda part: part.latent_covariance() + np.multiply.outer(part.latent_mean - mean, part.latent_mean - mean)
        )

    def _latent_cdf(self, f: Floats) -> Floats:
        return self._function.average(lambda part: part._latent_cdf(f))

    def cdf(self, y: Targets) -> Floats:
        return np.minimum(self._observed.average(lambda part: part.cdf(y)), 1)

    def _quantiles(self, levels: Floats, latent: bool) -> list[Floats]:
        if latent or self._part:
            ends = [part._quantiles(levels, latent) for part in self._function.parts]
            return _mixture_quantiles(self._latent_cdf, levels, ends)
        ends = [part._quantiles(levels, False) for part in self._observed.parts]
        if self.classes:
            return [np.asarray((self.probabilities[:, :-1].cumsum(1) < q).sum(1), float) for q in levels]
        return _mixture_quantiles(self.cdf, levels, ends, whole=_likelihood(self)._outcome.counts)

    def _probability_interval(self, prob: float) -> list[Floats]:
        def cdf(p: Floats) -> Floats:
            return self._observed.average(lambda part: part._latent_cdf(_likelihood(part)._link(p.clip(0, 1))))

        ends = [part._probability_interval(prob) for part in self._observed.parts]
        return _mixture_quantiles(cdf, [(1 - prob) / 2, (1 + prob) / 2], ends)

    def _allowed(self, y: Targets) -> tuple[Targets, NDArray[np.bool_]]:
        """Return y, and which of its values each part allows. A value that no part allows is refused."""
        parts = self._observed.parts
        if self.classes or self._part:
            return y, np.ones((len(parts), len(self)), bool)
        values = as_numbers(self._series(y))
        possible = np.array([is_possible(part, values) for part in parts])
        somewhere = possible.any(0)
        if not somewhere.all():
            parts[0]._encoded(np.where(somewhere, 1.0, values))  # It raises the error, and names the rows.
        return values, possible

    def log_density(self, y: Targets) -> Floats:
        y, possible = self._allowed(y)
        each = [
            np.where(allowed, part.log_density(y if allowed.all() else np.where(allowed, y, 1.0)), -np.inf)
            for part, allowed in zip(self._observed.parts, possible, strict=True)
        ]
        return np.asarray(logsumexp(each + np.log(self._observed.weights)[:, None], axis=0))

    def joint_log_density(self, y: Targets) -> float:
        y, possible = self._allowed(y)
        each = [
            part.joint_log_density(y) if allowed.all() else -np.inf
            for part, allowed in zip(self._observed.parts, possible, strict=True)
        ]
        return float(logsumexp(each + np.log(self._observed.weights)))

    def _keep_joint(self) -> None:
        for part in self._observed.parts:
            part._keep_joint()

    def sample(self, n: int = 1, seed: int = 0, latent: bool = False) -> Floats:
        parts, weights = self._function if latent or self._part else self._observed
        rng = np.random.default_rng(whole_number(seed, "seed", 0))
        counts = rng.multinomial(sample_count(n, len(self)), weights)
        seeds = rng.integers(2**31, size=len(parts))
        draws = [
            part.sample(count, own, latent) for part, count, own in zip(parts, counts, seeds, strict=True) if count
        ]
        return rng.permutation(np.concatenate(draws))

    def __repr__(self) -> str:
        count = len(self._observed.parts)
        return f"<Prediction at {len(self)} points, averaged over {count} models; see .to_frame()>"
