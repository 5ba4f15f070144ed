"""Quick regressions that settle what the default model does not learn: its scales, and whether its noise changes.

They are scored on training rows, each left out in turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from gpzoo._core.parameters import Floats
from gpzoo._core.types import Indices
from gpzoo._data.ranks import log_floor, mid_ranks
from gpzoo._defaults.columns import as_numbers
from gpzoo.likelihoods._transforms import BoxCox, Log, Transform

_MOST_ROWS = 1000
_MOST_LINEAR_ROWS = 5000
_LEAST_ROWS = 20
_RIDGES = np.logspace(-4, 2, 13)
_POWERS = (0.5, 0.25)
_NATS = 0.02
"""A gain of less than this for each row is not worth a more complicated model."""


def _some(rows: int, most: int) -> Indices:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _standardised(values: Floats) -> Floats:
    sd = values.std(0)
    return np.asarray((values - values.mean(0)) / np.where(sd > 0, sd, 1.0))


def _is_clear(gains: Floats, errors: float, least: float = 0.0) -> bool:
    """Whether the mean gain is above `least`, and above so many of its standard errors."""
    return bool(gains.mean() > max(least, errors * gains.std() / np.sqrt(len(gains))))


def columns_in_logs(x: pd.DataFrame, y: Floats, counts: Floats | None = None) -> list[str]:
    """Return the columns of numbers whose logarithm gives a straighter line than they do.

    One regression holds both forms of each. The less skewed form is taken unless the other is clearly the better.
    With `counts` it is a Poisson regression, which starts from y, their logarithm.
    """
    rows = _some(len(x), _MOST_LINEAR_ROWS)
    plain = np.column_stack([as_numbers(x[name]) for name in x])
    open_ = [
        i
        for i, (name, values) in enumerate(zip(x, plain.T, strict=True))
        if x[name].dtype.kind == "f" and 0 <= 2 * values.min() < values.max() and len(np.unique(values[rows])) > 2
    ]
    if not open_ or len(x) < _LEAST_ROWS:
        return []
    logs = np.column_stack([np.arcsinh(plain[rows, i] / log_floor(plain[:, i])) for i in open_])
    design = np.column_stack([_standardised(np.hstack([plain[rows], logs])), np.full(len(rows), 100.0)])
    fitted = y[rows]
    for _ in range(1 if counts is None else 8):
        weights = np.ones(len(rows)) if counts is None else np.exp(fitted)
        working = y[rows] - y.mean() if counts is None else fitted + counts[rows] / weights - 1
        inverse = np.linalg.inv(design.T * weights @ design + 0.1 * weights.mean() * np.eye(design.shape[1]))
        slopes = inverse @ (design.T @ (weights * working))
        fitted = np.minimum(design @ slopes, y.max() + 1)
    noise = weights @ (working - design @ slopes) ** 2 / max(len(rows) - design.shape[1], len(rows) / 4)
    squares = slopes**2 / np.diag(inverse) / max(noise, 1e-300)  # What each column adds to all the others, as t².
    logged_skew, plain_skew = (np.abs((_standardised(part) ** 3).mean(0)) for part in (logs, plain[rows][:, open_]))
    is_evener = logged_skew + 0.5 < plain_skew
    gains = squares[x.shape[1] : -1] - squares[open_] + np.where(is_evener, 4, -4)
    return [str(x.columns[i]) for i, gain in zip(open_, gains, strict=True) if gain > 0]


class _LeftOut(NamedTuple):
    """Each row's normal prediction from the others."""

    mean: Floats
    variance: Floats
    gram: Floats
    ridge: float
    noise_share: float
    """The part of the variance that is noise, and not doubt about the function."""

    @classmethod
    def of(cls, z: Floats, alpha: Floats, precision: Floats, ridge: float, gram: Floats) -> "_LeftOut":
        """From Pz and the diagonal of P, the inverse covariance (Rasmussen and Williams 2006, equation 5.12)."""
        variance = (np.mean(alpha**2 / precision) + 1e-300) / precision
        return cls(z - alpha / precision, variance, gram, ridge, float(ridge * precision.mean()))

    def log_density(self, z: Floats) -> Floats:
        return np.asarray(-0.5 * ((z - self.mean) ** 2 / self.variance + np.log(2 * np.pi * self.variance)))


class Pilot:
    """Kernel ridge regression of y on up to 1,000 rows, with a linear term and a rough one."""

    def __init__(self, x: pd.DataFrame, labels: Sequence[str], y: Floats) -> None:
        self.rows = rows = _some(len(x), _MOST_ROWS)
        self.y, self._floor = y[rows], float(f"{y.min():.2g}")
        coded = np.isin(x.columns, labels)
        columns = [x[name].factorize()[0] if name in labels else as_numbers(x[name]) for name in x]
        values, target = np.column_stack(columns).astype(float)[rows], mid_ranks(self.y)
        ranks = np.column_stack([mid_ranks(column) for column in values.T])
        groups = np.where(coded, values, np.floor(8 * ranks))
        # A column weighs by the share of y that it explains alone.
        weights = np.array([pd.Series(target).groupby(group).transform("mean").std() for group in groups.T]) + 0.02
        weights /= weights.sum()
        unlike = weights[coded].sum() * cdist(*[values[:, coded]] * 2, "hamming", w=weights[coded]) if labels else 0.0
        gaps = unlike + cdist(*[np.where(coded, 0.0, weights * ranks)] * 2, "cityblock")
        lines = np.hstack([_standardised(each[:, ~coded]) * np.sqrt(weights[~coded]) for each in (values, ranks)])
        linear = lines @ lines.T + weights[coded].sum() - unlike
        self._grams = [1 + linear + np.exp(-rate * gaps) for rate in (1.5, 6.0)]
        self._spectra = [np.linalg.eigh(gram) for gram in self._grams]

    def _left_out(self, z: Floats) -> _LeftOut:
        """Predict z under whichever kernel and ridge give it the greatest leave-one-out density."""
        found = []
        for gram, (eigenvalues, vectors) in zip(self._grams, self._spectra, strict=True):
            inverses = 1 / (np.maximum(eigenvalues, 0)[:, None] + _RIDGES)
            alphas, precisions = vectors @ (inverses * ((z - z.mean()) @ vectors)[:, None]), vectors**2 @ inverses
            found += [_LeftOut.of(z, *each, gram) for each in zip(alphas.T, precisions.T, _RIDGES, strict=True)]
        return max(found, key=lambda one: one.log_density(z).sum())

    def scale(self) -> str | BoxCox | None:
        """Return the transform for a positive y, or None if it needs none.

        It is the one with the best density, of those that do not make the mean worse. Density alone would favour a
        scale on which the errors are normal even if the effects do not add up on it.
        """
        y = self.y
        if len(y) < _LEAST_ROWS or self._floor <= 0 or not np.ptp(y):
            return None
        plain = self._left_out(y)
        best: Transform | None = None
        least = _NATS
        for transform in (*(BoxCox(power, self._floor) for power in _POWERS), Log()):
            z = transform._forward(y)
            other = self._left_out(z)
            gains = other.log_density(z) + transform._log_slope(y) - plain.log_density(y)
            harm = (transform._moments(other.mean, other.variance)[0] - y) ** 2 - (plain.mean - y) ** 2
            if _is_clear(gains, 1.5, least) and np.isfinite(harm).all() and not _is_clear(harm, 1.0):
                best, least = transform, gains.mean()
        if best is None and (plain.mean < 3 * np.sqrt(plain.variance)).mean() > 0.01:
            return BoxCox(1.0, self._floor)
        return best if isinstance(best, BoxCox | None) else "log"

    def noise_changes(self, z: Floats) -> bool:
        """Say whether noise that changes with the inputs gives a better density, and no worse a mean.

        z is y at the pilot's `rows`, on the model's scale.
        """
        if len(z) < 5 * _LEAST_ROWS or not np.ptp(z):
            return False
        fitted = self._left_out(z)
        if fitted.noise_share < 0.5:  # The large errors then show where the function is hard to fit.
            return False
        sizes = np.abs(z - fitted.mean) / np.sqrt(fitted.variance)
        factors = np.maximum(self._left_out(sizes).mean / sizes.mean(), 0.4)
        inverse = np.linalg.inv(fitted.gram + np.diag(fitted.ridge * factors**2))
        changing = _LeftOut.of(z, inverse @ (z - z.mean()), np.diag(inverse), fitted.ridge, fitted.gram)
        harm = (changing.mean - z) ** 2 - (fitted.mean - z) ** 2
        gains = changing.log_density(z) - fitted.log_density(z)
        return _is_clear(gains, 2.0, 2 * _NATS) and not _is_clear(harm, 1.0)
