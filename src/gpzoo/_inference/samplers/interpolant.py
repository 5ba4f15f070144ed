"""A smooth stand-in for a log posterior, through its values and gradients at a few hundred points.

The quantity interpolated is log(1 + fall / d), where the fall is from the greatest value seen and d is the number of
parameters. The logarithm tames the cliffs that a GP's posterior has. What Laplace's approximation leaves of it is
fitted by a Matérn 5/2 kernel, so far from the points the stand-in is that approximation.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.base import Design
from gpzoo._inference.samplers.proposal import Mixture, log_sum

_LENGTHSCALE = 3.0
"""As a multiple of the distance of a typical posterior draw from the centre."""
_BLOCK = 256
"""The points evaluated together, so that their distances stay in the processor's cache."""


def _laplace(modes: Mixture, v: Floats) -> tuple[Floats, Floats]:
    """The fall of the modes' Gaussian mixture from its peak, and each mode's share of the density at each point."""
    logs = modes.log_normals(v) - log_sum(modes.log_heights())
    total = log_sum(logs)
    return -total, np.exp(logs - total)


class Interpolant(NamedTuple):
    modes: Mixture
    scaling: Floats
    """The map from v to z, in which the kernel has the rate 1."""
    z: Floats
    coefficients: Floats
    """For each point of the design, the weight of its value and then those of its gradient."""
    top: float
    least: float
    """The kernel's term is kept above this, so that its swings beyond the design cannot raise distant false peaks."""

    def log_density(self, v: Floats) -> Floats:
        fitted = np.concatenate([self._fitted(v[i : i + _BLOCK] @ self.scaling) for i in range(0, len(v), _BLOCK)])
        size = v.shape[1]
        tamed = np.log1p(_laplace(self.modes, v)[0] / size) + fitted.clip(self.least, 50)
        return np.asarray(self.top - size * np.expm1(tamed))

    def _fitted(self, z: Floats) -> Floats:
        a, b = self.coefficients[:, 0], self.coefficients[:, 1:]
        r = cdist(z, self.z)
        along = z @ b.T - (self.z * b).sum(1)
        return np.asarray((np.exp(-r) * (r * r * a + (1 + r) * (3 * a + along))).sum(1) / 3)


def interpolate(design: Design, modes: Mixture, root: Floats) -> Interpolant:
    """The interpolant of a design. `root` is a square root of the posterior's covariance, and sets the distances."""
    size = design.v.shape[1]
    # A point at the foot of a cliff says only that the density is low there, which is worth knowing.
    floor = design.values.max() - 100 * size
    values = np.maximum(design.values, floor)
    gradients = np.where((design.values > floor)[:, None], design.gradients, 0.0)
    scaling = np.linalg.inv(root).T * np.sqrt(5 / size) / _LENGTHSCALE
    z = design.v @ scaling
    fall = values.max() - values
    guess, shares = _laplace(modes, design.v)
    precisions = np.linalg.inv(modes.roots @ modes.roots.mT)
    pulls = np.einsum("ki,kij,kjl->il", shares, design.v - modes.centres[:, None], precisions)
    residuals = np.log1p(fall / size) - np.log1p(guess / size)
    slopes = (-gradients / (size + fall)[:, None] - pulls / (size + guess)[:, None]) @ np.linalg.inv(scaling).T
    factor = scipy.linalg.cho_factor(_gram(z).T, lower=True, overwrite_a=True, check_finite=False)
    coefficients = scipy.linalg.cho_solve(factor, np.column_stack([residuals, slopes]).ravel(), check_finite=False)
    return Interpolant(modes, scaling, z, coefficients.reshape(len(z), -1), values.max(), residuals.min() - 0.2)


def _gram(z: Floats) -> Floats:
    """The kernel's covariance among the values and gradients at the points, ordered point by point."""
    count, size = z.shape
    offsets, r = z[:, None] - z, cdist(z, z)
    decay = np.exp(-r) / 3
    gram = np.empty((count, size + 1, count, size + 1))
    gram[:, 0, :, 0] = (3 + 3 * r + r**2) * decay
    gram[:, 0, :, 1:] = ((1 + r) * decay)[..., None] * offsets
    for axis in range(1, size + 1):
        gram[:, axis, :, 0] = -gram[:, 0, :, axis]
        gram[:, axis, :, 1:] = -(decay * offsets[..., axis - 1])[..., None] * offsets
        gram[:, axis, :, axis] += (1 + r) * decay
    gram = gram.reshape(count * (size + 1), -1)
    gram[np.diag_indices_from(gram)] *= 1 + 1e-9
    return gram
