"""A GP's posterior over its hyperparameters, as the samplers see it: a density over unconstrained coordinates."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.optimise import Optimum, laplace_mixture
from gpzoo._inference.problem import LOOSE, TIGHT, Problem, log_prior, potential_and_gradient
from gpzoo._inference.samplers.base import Cost, Values
from gpzoo._inference.setup import Setup
from gpzoo._model.coordinates import Layout, Space, draw_theta
from gpzoo._runtime.compiling import by_rows, compiled, lowered, scan_first
from gpzoo._runtime.progress import progress_of
from gpzoo._runtime.threads import in_threads

_MOST_SITES = 2e7
"""The most values, points × rows, for which the sites of Laplace or EP are kept, so that predictions can reuse them."""
_PRIORS_AT_ONCE = 256


class _Forecast(NamedTuple):
    """The sites' means and log variances as linear functions of v near a mode, for the iterations to start from."""

    mode: Any
    whiten: Any
    level: Sites
    slopes: Sites

    def sites(self, v: Array) -> Sites:
        offset = jnp.clip(self.whiten @ (v - self.mode), -3, 3)
        mean, log_ratio = (jnp.tensordot(offset, slopes, 1) for slopes in self.slopes)
        return Sites(self.level.mean + mean, self.level.variance * jnp.exp(jnp.clip(log_ratio, -2, 2)))


class _Traced(NamedTuple):
    problem: Problem
    space: Space
    forecast: _Forecast | None

    def start(self, v: Array) -> Any:
        return None if self.forecast is None else self.forecast.sites(v)

    def potential(self, v: Array) -> tuple[Array, Array]:
        value, gradient, _ = potential_and_gradient(self.problem, self.space, v, self.start(v), jnp.asarray(LOOSE))
        return value, gradient


def _values(traced: _Traced, count: Array, batches: Array) -> Any:
    """The log prior and the inference at each point of the first `count` batches."""
    problem, space, _ = traced

    def one(v: Array) -> Any:
        theta, prior = log_prior(problem, space, v)
        inference = problem.at(problem.layout.values(theta), gradient=False).infer(traced.start(v), jnp.asarray(LOOSE))
        return prior, inference if problem.method.iterates else inference._replace(sites=Sites(None, None))

    def batch(_: None, points: Array) -> Any:
        if len(points) > 1:
            return None, jax.vmap(one)(points)
        return None, jax.tree.map(lambda part: jnp.asarray(part)[None], one(points[0]))  # Its branches stay branches.

    return scan_first(count, batch, None, batches)[1]


def _priors(space_and_layout: tuple[Space, Layout], points: Array) -> tuple[Array, Array]:
    """The log prior and its gradient at each point.

    A CPU takes them in turn. A prior's gradient may call LAPACK, whose batches can wait on XLA's threads for ever.
    """
    (space, layout), together = space_and_layout, None if jax.default_backend() == "cpu" else len(points)
    one = jax.value_and_grad(lambda v: space.log_prior(layout, v)[1])
    values, gradients = jax.lax.map(one, points, batch_size=together)
    return values, gradients


def cost_of(setup: Setup) -> Cost:
    plan, factor = setup.plan, setup.method.cost * setup.functions
    if not setup.method.iterates:
        return Cost(setup.layout.size, plan.value_seconds, plan.seconds)
    regions = plan.solver.in_parts()
    sweep = plan.seconds + setup.method.seconds_a_row * (regions.size if regions else setup.n)
    return Cost(setup.layout.size, 0.6 * factor * sweep, factor * sweep)


def _call_shape(setup: Setup) -> tuple[int, int, int]:
    """The batches in one call, the points in a batch, and the parameters.

    A batch is computed in step, and must fit the cache, or a GPU. A call must be long enough to be worth its own cost.
    """
    if jax.default_backend() != "cpu":
        return 1, 1 << int(np.clip(np.log2(4e9 / setup.plan.memory), 0, 10)), setup.layout.size
    # Iterations in step would all wait for the slowest, which only a GPU makes up for.
    points = 1 if setup.method.iterates else 1 << int(np.clip(np.log2(4e6 / setup.plan.memory), 0, 5))
    return 128 // points if setup.is_small else 1, points, setup.layout.size


def _forecast(setup: Setup, mode: Optimum | None) -> _Forecast | None:
    """Without a mode, it has only the right shapes, which is all that compiling needs."""
    if not setup.method.iterates:
        return None
    size = setup.layout.size
    if mode is None or not size:
        slopes = Sites(*(np.zeros((size, *part.shape)) for part in setup.start))
        return _Forecast(np.zeros(size), np.eye(size), mode.inference.sites if mode else setup.start, slopes)
    slopes = Sites(*(np.tensordot(mode.root().T, part, 1) for part in mode.site_slopes))
    return _Forecast(mode.v, np.linalg.inv(mode.root()), mode.inference.sites, slopes)


def shapes_only(setup: Setup, space: Space) -> Any:
    """`Target.traced` before the modes are known, so that a sampler's code can compile beside the optimiser."""
    return _Traced(setup.problem, space, _forecast(setup, None))


def lower_values(setup: Setup, space: Space) -> Any:
    return lowered(_values, shapes_only(setup, space), 0, np.zeros(_call_shape(setup)))


class Target:
    """The `Density` of a model with its training rows. `modes` are the optima that matter, the heaviest first."""

    def __init__(self, setup: Setup, space: Space, modes: list[Optimum], progress: bool = False) -> None:
        self.setup, self.space, self.optima, self._progress = setup, space, modes, progress
        self.modes = laplace_mixture(modes)
        self.cost, self.traced = cost_of(setup), _Traced(setup.problem, space, _forecast(setup, modes[0]))
        self._values, self._potential = compiled(_values, self.traced), compiled(potential_and_gradient, setup.problem)

    @functools.cached_property
    def _priors(self) -> Callable[[Floats], tuple[Floats, Floats]]:
        return compiled(_priors, (self.space, self.setup.layout))

    def prior(self, v: Floats) -> tuple[Floats, Floats]:
        return by_rows(self._priors, v, _PRIORS_AT_ONCE)

    def prior_draws(self, rng: np.random.Generator, count: int) -> Floats:
        # A draw that rounds to the edge of its support would have an infinite coordinate.
        return np.clip(self.space.unconstrain(draw_theta(self.setup.learned, self.setup.layout, rng, count)), -1e6, 1e6)

    def _each(self, function: Callable[[Floats], Any], blocks: list[Floats], label: str) -> Any:
        """The results for all the blocks, joined. How the threads share the blocks does not change them."""
        with progress_of(label, sum(map(len, blocks)), "point", self._progress) as advance:

            def some(share: Any) -> list[Any]:
                return [(function(blocks[i]), advance(len(blocks[i])))[0] for i in share]

            shares = np.array_split(np.arange(len(blocks)), min(len(blocks), self.setup.threads))
            found = [result for share in in_threads(some, shares) for result in share]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *found)

    def _full(self, v: Floats) -> Any:
        """The potential, its gradient and the inference at each point, on the path that guards its own accuracy."""
        start = self.optima[0].inference.sites

        def one(block: Floats) -> Any:
            value, gradient, inference = self._potential(self.space, block[0], start, LOOSE)
            return jax.tree.map(lambda part: part[None], (value, gradient, inference._replace(sites=Sites(None, None))))

        return self._each(one, list(v[:, None]), "learning the posterior")

    def sites_at(self, v: Floats) -> Sites | None:
        """The converged sites at one point, or None where the marginal likelihood is not finite."""
        value, _, inference = self._potential(self.space, v, self.optima[0].inference.sites, TIGHT)
        return inference.sites if np.isfinite(value) else None

    def gradients(self, v: Floats) -> tuple[Floats, Floats]:
        value, gradient, _ = self._full(v)
        return np.where(np.isfinite(value + gradient.sum(1)), -value, -np.inf), -gradient

    def solver_error(self, v: Floats, bounds: Floats) -> float:
        """The solver's greatest error at these points, as a multiple of what it tolerates.

        `bounds` are the cautious estimates that come with `values`. The points where they are worst are measured.
        """
        suspects = np.unique(bounds, return_index=True)[1][-8:]
        return float(bounds.max() if bounds.max() <= 1 else self._full(v[suspects])[2].error.max())

    def values(self, v: Floats, careful: bool = False) -> Values:
        shape, keeps = _call_shape(self.setup), careful and len(v) * self.setup.start.mean.size <= _MOST_SITES

        def some(block: Floats) -> Any:
            prior, inference = self._values(-(-len(block) // shape[1]), np.resize(block, shape))
            found = prior, inference if keeps else inference._replace(sites=Sites(None, None))
            # A view would keep the whole call's output alive, which may be a hundred times as large.
            return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[: len(block)].copy(), found)

        # A short call lets the threads end together, and answers an interrupt.
        size = shape[1] * int(np.clip(0.05 / self.cost.value_seconds / shape[1], 1, shape[0]))
        blocks = [v[first : first + size] for first in range(0, len(v), size)]
        prior, (evidence, sites, converged, error) = self._each(some, blocks, "sampling")
        lost = np.flatnonzero(~np.isfinite(evidence) & np.isfinite(prior))
        if careful and lost.size and self.setup.plan.solver.estimates_error:
            evidence[lost] = self._full(v[lost])[2].log_evidence
        total = prior + evidence
        details = {"converged": converged, "error": np.nan_to_num(error, nan=np.inf)}
        details |= {} if sites.mean is None else {"site_mean": sites.mean, "site_variance": sites.variance}
        return Values(prior, np.where(np.isfinite(total), total, -np.inf), details)
