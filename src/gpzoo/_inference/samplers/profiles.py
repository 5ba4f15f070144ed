"""Tracing a posterior's profiles outward from its mode, to find the arms that Laplace's approximation does not show.

The profile along a coordinate is the greatest density over the others. It is followed in both directions, by a stride
and then a climb back to the ridge, for as long as it stays high. An arm must reach out along some coordinate, so a
profile follows it even round a corner.
"""

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.base import Density
from gpzoo._inference.samplers.proposal import Mixture, blend, log_sum

_FIRST_STRIDE = 3.0
"""In posterior standard deviations. A Gaussian has fallen by 4.5 nats there."""
_STRIDES = 5
_CLIMBS = 6
_STILL_HIGH = 8.0
"""A profile goes on while it is within this many nats of the mode. An arm can be as long as the prior is wide, and
one that is thirty times as long as the mode is wide holds 1% of the mass even at this depth."""
_SURPRISE = 5.0
"""A place gets a part of its own if it is this many nats higher than the parts so far make it."""


def with_arms(density: Density) -> Mixture:
    """The density's modes, and a further part at each high place on a ridge that they do not cover."""
    modes = density.modes
    for v, fall in _high_places(density):
        expected = modes.log_heights()[0] - log_sum(modes.log_normals(v[None])[:, 0])
        if expected - fall <= _SURPRISE:
            continue
        root = _local_root(density, v)
        if root is not None:
            share = np.exp(modes.log_heights()[0] - fall + np.linalg.slogdet(root)[1])
            modes = blend([(1.0, modes), (share, Mixture.at(v, root))])
    return modes


def _high_places(density: Density) -> list[tuple[Floats, float]]:
    """The high places on the profiles, each with its fall from the top, the highest first."""
    top = density.gradients(density.modes.centres[:1])[0][0]
    covariance = density.modes.roots[0] @ density.modes.roots[0].T
    lines = covariance / np.sqrt(np.diag(covariance))[:, None]
    strides = _FIRST_STRIDE * np.concatenate([lines, -lines])
    # The covariance given a profile's own coordinate, so that its climbs leave that coordinate alone.
    shapes = np.tile(covariance - lines[:, :, None] * lines[:, None], (2, 1, 1))
    here = np.broadcast_to(density.modes.centres[0], strides.shape)
    found: list[tuple[Floats, float]] = []
    for _ in range(_STRIDES):
        there, values, shapes = _climbed(density, here + strides, shapes, top - _STILL_HIGH)
        high = top - values < _STILL_HIGH
        if not high.any():
            break
        found += zip(there[high], top - values[high], strict=True)
        strides = 1.5 * (there - here)[high]
        here, shapes = there[high], shapes[high]
    return sorted(found, key=lambda place: place[1])


def _climbed(density: Density, v: Floats, shapes: Floats, floor: float) -> tuple[Floats, Floats, Floats]:
    """A few steps of BFGS from every row at once, with `shapes` as the inverse Hessians. A row stops at its top."""
    v, shapes = v.copy(), shapes.copy()
    values, gradients = density.gradients(v)
    reach = np.full(len(v), 2.0)
    for _ in range(_CLIMBS):
        steps = np.einsum("kij,kj->ki", shapes, np.where(np.isfinite(values)[:, None], gradients, 0.0))
        gains = np.einsum("ki,ki->k", steps, np.nan_to_num(gradients))
        rows = np.flatnonzero((gains > 0.5) & (values + 2 * gains > floor))
        if not rows.size:
            break
        steps = steps[rows] * np.minimum(reach / np.sqrt(gains.clip(0.5)), 1)[rows, None]
        for row, step, value, gradient in zip(rows, steps, *density.gradients(v[rows] + steps), strict=True):
            change = gradients[row] - gradient
            bend = step @ change if np.isfinite(value) else 0.0
            if bend > 0:
                turn = np.eye(len(step)) - np.outer(step, change) / bend
                shapes[row] = turn @ shapes[row] @ turn.T + np.outer(step, step) / bend
            reach[row] *= 2 if value > values[row] else 0.5
            if value > values[row]:
                v[row], values[row], gradients[row] = v[row] + step, value, gradient
    return v, values, shapes


def _local_root(density: Density, v: Floats) -> Floats | None:
    """A square root of the covariance that the curvature at v suggests, or None if that cannot be computed."""
    steps = 1e-3 * np.minimum(np.linalg.norm(density.modes.roots[0], axis=1), 1)
    values, gradients = density.gradients(np.vstack([v, v + np.diag(steps)]))
    if not np.isfinite(values).all():
        return None
    hessian = (gradients[0] - gradients[1:]) / steps[:, None]
    curvatures, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    return np.asarray(vectors / np.sqrt(np.maximum(np.abs(curvatures), 0.5)))
