"""Fitting an approximation to the hyperparameters that were found with it."""

from typing import Any

import jax
import numpy as np
import scipy.optimize
from jax import Array

from gpzoo._core.parameters import Floats, bind
from gpzoo._data.inputs import column_spread
from gpzoo._inference.latent.base import Inference, Sites
from gpzoo._inference.optimise import Optimiser, Optimum
from gpzoo._inference.problem import TIGHT, Problem, potential
from gpzoo._inference.solvers.base import Saved
from gpzoo._model.coordinates import Space
from gpzoo._runtime.compiling import compiled

_MOST_ROUNDS = 2
_MOST_STEPS = 200
"""For the inducing points. Their gains fall off slowly, and any position of theirs gives a valid bound."""


def adapted(optimiser: Optimiser, best: Optimum, rounds: int) -> tuple[Saved, Floats] | None:
    """Return better arrays for the solver, and the v to go on from. None keeps the present ones.

    `rounds` counts the times that it has been adapted already.
    """
    setup = optimiser.setup
    first = setup.plan.solver.movable_points()
    if first is not None and not rounds:
        points, v = _moved_points(optimiser, best, first)
        return {"inducing": points}, v
    if rounds == _MOST_ROUNDS:
        return None
    kernel = bind(setup.problem.kernel, setup.layout.values(optimiser.space.constrain(best.v)[0]))
    better = setup.plan.solver.adapted(kernel, setup.encoder.matrix())
    return None if better is None else (better, best.v)


def _potential_of_points(problem: Problem, space: Space, v: Array, points: Array, start: Sites) -> Any:
    def at(v: Array, points: Array) -> tuple[Array, Inference]:
        return potential(problem._evolve(solver=problem.solver._evolve(points=points)), space, v, start, TIGHT)  # type: ignore[arg-type]

    return jax.value_and_grad(at, (0, 1), has_aux=True)(v, points)


def _moved_points(optimiser: Optimiser, best: Optimum, first: Floats) -> tuple[Floats, Floats]:
    """The inducing points and v that raise the bound together. Points stay within the range of each column."""
    setup, size = optimiser.setup, best.v.size
    x = setup.encoder.matrix()
    # Levels have nothing between them.
    moves = [i for i, feature in enumerate(setup.encoder.features) if not feature.coded and np.ptp(x[:, i]) > 0]
    scale, call = column_spread(x)[moves], compiled(_potential_of_points, setup.problem._evolve(cross_validated=False))
    low, high = ((end[moves] - first[:, moves]) / scale for end in (x.min(0), x.max(0)))
    lowest, sites = np.inf, best.inference.sites
    kept = start = np.concatenate([best.v, np.zeros(low.size)])

    def points_at(z: Floats) -> Floats:
        points = first.copy()
        points[:, moves] += scale * z[size:].reshape(low.shape)
        return np.asarray(points.clip(x.min(0), x.max(0)))

    def objective(z: Floats) -> tuple[float, Floats]:
        nonlocal lowest, kept, sites
        (value, inference), (by_v, by_points) = call(optimiser.space, z[:size], points_at(z), sites)
        gradient = np.concatenate([by_v, (by_points[:, moves] * scale).ravel()])
        if not (np.isfinite(value + gradient.sum()) and inference.converged and inference.error <= 1):
            return lowest + 1, 2 * (z - kept) / max((z - kept) @ (z - kept), 1e-300)  # The line search retreats.
        if value < lowest:
            lowest, kept, sites = float(value), z.copy(), inference.sites
        return float(value), gradient

    if moves:
        bounds = scipy.optimize.Bounds(np.append(np.full(size, -np.inf), low), np.append(np.full(size, np.inf), high))
        options = {"maxcor": 30, "maxiter": _MOST_STEPS, "ftol": 1e-4 / max(abs(best.value), 1)}
        scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return points_at(kept), kept[:size]
