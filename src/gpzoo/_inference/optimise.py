"""Optimisation with restarts. It gives the point estimates, and the modes that the samplers start from."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
import scipy.optimize
from numpy.typing import ArrayLike, NDArray

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, typical
from gpzoo._core.wording import listing
from gpzoo._inference.latent.base import Inference, Sites
from gpzoo._inference.problem import LOOSE, TIGHT, potential_and_gradient
from gpzoo._inference.samplers.proposal import Mixture, normalised
from gpzoo._inference.setup import Setup
from gpzoo._model.coordinates import Space, draw_theta
from gpzoo._runtime.compiling import compiled
from gpzoo._runtime.threads import blas_threads, in_threads

_CANDIDATES = 6
"""Each restart begins at the best of this many draws from the prior."""
_REACH = 12.0
"""Without a prior, a positive parameter is sought within e to this power of its starting scale and the data's."""
SAME_VALUE = 0.02
"""In nats. Two descents that end closer than this may have reached one optimum."""
_LEVEL = 0.02
"""A descent that ends on a steeper slope than this has not arrived."""
_WHITE_SLOPE = 0.003
"""In whitened coordinates the slope is the distance to the optimum, in standard deviations."""
_CONVERGED = 0.01
_CONVERGED_EACH = 0.005
"""In nats for each parameter. A point that falls this short lies about a tenth of a posterior sd from the mode."""
_MOST_MEASURED = 8
_MOST_POOLED_STEPS = 400
FLAT = 0.1
"""A curvature below this lets a parameter move by a factor of 20 at a cost of under half a nat."""


@dataclass
class Optimum:
    v: Floats
    value: float
    gradient: Floats
    inference: Inference
    failures: int
    """The evaluations on the way that were not finite."""
    restarts: int = 1
    """The descents that ended here."""
    hessian: Floats | None = None
    site_slopes: Sequence[Floats] = ()
    """The derivatives in v of the sites' means, and of the logs of their variances, where the method iterates."""

    def principal_axes(self) -> tuple[Floats, Floats]:
        """The eigenvalues and eigenvectors of the Hessian, which must have been measured."""
        assert self.hessian is not None
        return np.linalg.eigh(self.hessian)

    def root(self) -> Floats:
        """A square root of the covariance of the Laplace approximation here."""
        curvatures, vectors = self.principal_axes()
        return np.asarray(vectors / np.sqrt(np.maximum(curvatures, FLAT)))

    def shortfall(self) -> float:
        """What a Newton step would still gain, in nats."""
        return float(((self.gradient @ self.root()) ** 2).sum() / 2)


def laplace_mixture(optima: list[Optimum]) -> Mixture:
    """Return Laplace's approximation at each mode, with the share of the posterior that it gives that mode."""
    roots = np.array([mode.root() for mode in optima])
    shares = normalised(np.linalg.slogdet(roots)[1] - [mode.value for mode in optima])
    return Mixture(np.maximum(shares, 1e-300), np.array([mode.v for mode in optima]), roots)


class Optimiser:
    def __init__(self, setup: Setup, space: Space, arrived: dict[int, Floats] | None = None) -> None:
        self.setup, self.space = setup, space
        self.arrived = dict(arrived or {})
        """The optima that starts have reached, by the start's number. A further search takes each up from there."""
        self._potential = compiled(potential_and_gradient, setup.problem)
        bounded = np.isfinite(space.lower) | np.isfinite(space.upper)
        reach = np.where(bounded, 30.0 if space.prior_weight else _REACH, 1e6)
        usual = [
            typical(p.default if p.default.shape() in ((), p.shape) and not p.domain.is_real else p.prior)
            for p in setup.learned
        ]
        suggested = np.nan_to_num(space.unconstrain(setup.layout.flatten(usual)), posinf=0, neginf=0)
        self.low, self.high = np.minimum(suggested, 0) - reach, np.maximum(suggested, 0) + reach

    @property
    def is_pooled(self) -> bool:
        """Whether this is a point estimate of so many pooled parameters that their Hessian would cost more than it."""
        return self.setup.pools_columns and self.setup.layout.size > _MOST_MEASURED and not self.space.jacobian_weight

    @property
    def tolerance(self) -> float:
        """The optimiser has converged when a Newton step would gain less than this, in nats."""
        return _CONVERGED_EACH * self.setup.layout.size if self.is_pooled else _CONVERGED

    def evaluate(self, v: Floats, start: Sites, tolerance: float = TIGHT) -> Optimum:
        """The potential, with a soft wall outside the box. Hard bounds would send L-BFGS-B's first step to a corner."""
        value, gradient, inference = self._potential(self.space, v, start, tolerance)
        beyond = v - np.clip(v, self.low, self.high)
        value = float(value + 5 * beyond @ beyond)
        gradient = gradient + 10 * beyond
        finite = np.isfinite(value) and np.isfinite(gradient).all()
        return Optimum(v.copy(), value if finite else np.inf, gradient, inference, int(not finite))

    def threading(self) -> AbstractContextManager[object]:
        """A Kalman filter calls no BLAS. Woken by L-BFGS-B, its threads would only spin, and change the rounding."""
        return blas_threads(None if self.setup.plan.solver.uses_blas else 1)

    def at_edge(self, optimum: Optimum) -> NDArray[np.bool_]:
        return np.asarray((optimum.v < self.low + 0.1) | (optimum.v > self.high - 0.1))

    def descend(self, candidates: Floats, root: Floats | None = None) -> Optimum:
        """The optimum below the best candidate. `root` whitens the coordinates, if the curvature is known already."""
        tolerance, failures = LOOSE if self.is_pooled else TIGHT, 0
        best = min((self.evaluate(v, self.setup.start, tolerance) for v in candidates), key=lambda point: point.value)
        if self.is_pooled and np.isfinite(best.value):
            return self.quasi_newton(best)

        def objective(v: Floats) -> tuple[float, Floats]:
            nonlocal best, failures
            point = best if np.array_equal(v, best.v) else self.evaluate(v, best.inference.sites)
            best = min(best, point, key=lambda one: one.value)
            failures += point.failures
            if point.failures:  # A slope back to the best point makes the line search retreat.
                away = v - best.v
                rise = 1 + abs(float(best.gradient @ away))
                return best.value + rise, 2 * rise * away / (away @ away)
            return point.value, point.gradient

        def whitened(z: Floats, origin: Floats, root: Floats) -> tuple[float, Floats]:
            value, gradient = objective(origin + root @ z)
            return value, gradient @ root

        for _ in range(3 if np.isfinite(best.value) and best.v.size else 0):
            # The tolerances are absolute, so that neither the units of y nor the number of rows changes them.
            before = best.value
            options = {"maxcor": 30, "maxiter": 500, "ftol": 1e-8 / max(abs(before), 1), "gtol": 1e-5, "maxls": 12}
            if root is None:
                scipy.optimize.minimize(objective, best.v, jac=True, method="L-BFGS-B", options=options)
            else:
                options["gtol"] = _WHITE_SLOPE
                scipy.optimize.minimize(whitened, 0 * best.v, (best.v, root), "L-BFGS-B", True, options=options)
            slope = best.gradient if root is None else best.gradient @ root
            if np.abs(slope).max() < _LEVEL or before - best.value < 1e-6:
                break
        best.failures += failures
        return best

    def quasi_newton(self, point: Optimum) -> Optimum:
        """The optimum below this point, with BFGS's estimate of its Hessian.

        The data say little of most pooled parameters, so the estimate starts from the curvature of a weak prior, which
        is 1. That mostly errs on the low side, and so the gain that is left errs on the high side.
        """
        curvature = scipy.optimize.BFGS("damp_update", init_scale=1.0)
        curvature.initialize(point.v.size, "inv_hess")
        reach, failures = 1.0, 0
        for _ in range(_MOST_POOLED_STEPS):
            step = -curvature.dot(point.gradient)
            if -step @ point.gradient / 2 < self.tolerance / 2 or reach < 1e-6:
                break
            step *= min(1.0, reach / np.abs(step).max())
            moved = self.evaluate(point.v + step, point.inference.sites, LOOSE)
            failures += moved.failures
            if not moved.failures:  # Even a step that overshoots tells of the curvature.
                curvature.update(step, moved.gradient - point.gradient)
            if moved.value < point.value:
                point, reach = moved, min(2 * reach, 1.0)
            else:
                reach = np.abs(step).max() / 2
        return replace(point, hessian=np.linalg.inv(curvature.get_matrix()), failures=failures)

    def measured(self, optimum: Optimum) -> Optimum:
        """The optimum with its Hessian, from differences of the gradient, which reuse its compiled code."""
        size, sites = optimum.v.size, optimum.inference.sites

        def slopes(axis: int, step: float = 1e-3) -> list[Floats]:
            for signed in (step, -step):
                moved = self.evaluate(optimum.v + signed * np.eye(size)[axis], sites)
                if moved.failures:
                    continue
                column = (moved.gradient - optimum.gradient) / signed
                # A period can be known to one part in a million, and needs a step to match.
                if abs(column[axis]) * step**2 > 0.1 and step > 1e-8:
                    return slopes(axis, step / 100)
                if not self.setup.method.iterates:
                    return [column]
                mean, variance = moved.inference.sites
                return [column, (mean - sites.mean) / signed, np.log(variance / sites.variance) / signed]
            return [np.eye(size)[axis], *(np.zeros_like(part) for part in sites if self.setup.method.iterates)]

        if not size:
            return replace(optimum, hessian=np.zeros((0, 0)))
        threads = self.setup.threads if self.setup.has_sketch else 1  # Only there is each gradient long, on one core.
        columns, *site_slopes = map(np.array, zip(*in_threads(slopes, range(size), threads), strict=True))
        return replace(optimum, hessian=(columns + columns.T) / 2, site_slopes=site_slopes)

    def settled(self, optimum: Optimum) -> Optimum:
        """The optimum after Newton's steps, where a line search stalls because value and gradient differ a little."""
        for _ in range(0 if self.setup.method.has_exact_gradient else 4):
            if not _WHITE_SLOPE**2 < optimum.shortfall() < 1:
                break
            root = optimum.root()
            moved = self.evaluate(optimum.v - root @ (optimum.gradient @ root), optimum.inference.sites)
            moved = replace(optimum, v=moved.v, value=moved.value, gradient=moved.gradient, inference=moved.inference)
            if not moved.shortfall() < optimum.shortfall():
                break
            optimum = moved
        return optimum

    def search(
        self, restarts: int, init: Mapping[str, ArrayLike], rng: np.random.Generator, known: Sequence[Floats] = ()
    ) -> list[Optimum]:
        """The distinct optima, best first. It is empty if the objective was nowhere finite.

        The search starts from `init` and the priors, `restarts` times, and also from each v in `known`.
        """
        setup, space = self.setup, self.space
        first = space.unconstrain(setup.theta(init, space.inside))
        if not np.isfinite(first).all():
            names = [name for name, v in zip(setup.entry_names(), first, strict=True) if not np.isfinite(v)]
            raise InputError(f"init puts {listing(names)} outside the range that the parameter and its prior allow.")
        starts = [first[None]][:restarts] + [v[None] for v in known]
        for _ in range(restarts - 1 if first.size else 0):
            drawn = space.unconstrain(draw_theta(setup.learned, setup.layout, rng, _CANDIDATES))
            starts.append(np.clip(drawn, self.low, self.high))
        starts = [self.arrived[i][None] if i in self.arrived else start for i, start in enumerate(starts)]
        with self.threading():
            ends = in_threads(self.descend, starts, setup.threads)
            self.arrived = {
                i: end.v for i, end in enumerate(ends) if np.isfinite(end.value) and (abs(end.gradient) < _LEVEL).all()
            }
        return self.distinct(ends)

    def refine(self, rough: list[Optimum]) -> list[Optimum]:
        """The optima that lie near those of an estimate of the objective, whose curvature shows the way."""
        with self.threading():
            ends = [self.descend(one.v[None], None if one.hessian is None else one.root()) for one in rough]
        return self.distinct([replace(end, restarts=one.restarts) for end, one in zip(ends, rough, strict=True)])

    def distinct(self, ends: list[Optimum]) -> list[Optimum]:
        """One of each optimum, best first. The best has its Hessian, and so do all the modes of a posterior."""
        optima: list[Optimum] = []
        for found in sorted(ends, key=lambda optimum: optimum.value - SAME_VALUE / 2 * (optimum.hessian is not None)):
            twin = next((known for known in optima if _same(known, found)), None)
            if twin:
                twin.restarts += found.restarts
            elif np.isfinite(found.value):
                needs_hessian = found.hessian is None and (not optima or self.space.jacobian_weight)
                optima.append(self.settled(self.measured(found)) if needs_hessian else found)
        return optima


def _same(known: Optimum, found: Optimum) -> bool:
    """Two ends of one flat ridge are one optimum."""
    if abs(known.value - found.value) > SAME_VALUE:
        return False
    if known.hessian is None:
        return True
    curvatures, vectors = known.principal_axes()
    return bool(np.where(curvatures > FLAT, curvatures, 0) @ ((known.v - found.v) @ vectors) ** 2 < 1)
