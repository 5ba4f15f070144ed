"""A fitted model as draws, each with its hyperparameters and sites. A point estimate is one draw."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, bind
from gpzoo._core.types import AnyArray, Indices
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.latent.whitening import Conditioned
from gpzoo._inference.problem import LOOSE, TIGHT, Problem
from gpzoo._inference.setup import Setup
from gpzoo._inference.solvers.base import padded_length
from gpzoo._posterior.mixtures import Classes, Linked, Normals, Ordered, Transformed
from gpzoo._posterior.parts import Levels, Part
from gpzoo._runtime.compiling import compiled, scan_first
from gpzoo._runtime.threads import in_threads, thread_count
from gpzoo.kernels import Kernel
from gpzoo.kernels._components import select
from gpzoo.kernels._slope import Slope
from gpzoo.likelihoods._base import Known, Likelihood

MOST_POINTWISE = 4e7
"""The most values, draws × rows, that a fit keeps of any pointwise quantity."""


class Inspection(NamedTuple):
    log_evidence: AnyArray
    converged: AnyArray
    error: AnyArray
    leave_one_out: AnyArray
    cavities: tuple[AnyArray, AnyArray]
    sites: Sites


def _inspect(problem: Problem, tolerance: Array, count: Array, thetas: Array, starts: Sites) -> Inspection:
    def one(_: None, draw: tuple[Array, Sites]) -> tuple[None, Inspection]:
        method = problem.at(problem.layout.values(draw[0]))
        log_evidence, sites, converged, error = method.infer(draw[1], tolerance)
        cavities = method.cavities(sites)
        return None, Inspection(log_evidence, converged, error, method.integrate(*cavities), cavities, sites)

    return scan_first(count, one, None, (thetas, starts))[1]


class View(NamedTuple):
    """What is predicted: the whole model, or a part of it."""

    problem: Problem
    kernel: Kernel
    shares: AnyArray
    """1 or 0 for each of the kernel, the mean and the noise."""


def _predictor(view: View, theta: Array, sites: Sites) -> Callable[[Array, bool], tuple[Array, Array, Array]]:
    values = view.problem.layout.values(theta)
    method, (kernel, mean) = view.problem.at(values), bind((view.kernel, view.problem.mean), values)
    kernel = view.problem.following(kernel, method.rows.x)
    predict = method.predictor(method.given(sites))
    # The fit took its jitter for noise, so a new observation has it too.
    jitter = sites.variance[0] if view.problem.method is Conditioned else view.problem.jitter

    def at(x: Array, joint: bool) -> tuple[Array, Array, Array]:
        if isinstance(kernel, Slope):
            level, noise, x = kernel.at(mean._at, kernel.marked(x)), jnp.zeros(len(x)), kernel.marked(x)
        else:
            level, noise = mean._at(x), kernel._nugget(x) + jitter * kernel._diagonal(x)
        offset, spread = predict(kernel, x, joint)
        of_kernel, of_mean, of_noise = view.shares
        return of_kernel * offset + of_mean * level, of_kernel * spread, of_noise * noise

    return at


def _marginals(view: View, thetas: Array, sites: Sites, chunks: Array) -> Any:
    def one(draw: tuple[Array, Sites]) -> Any:
        at = _predictor(view, *draw)
        return jax.lax.map(lambda x: at(x, False), chunks)

    return jax.lax.map(one, (thetas, sites))


def _means(view: View, thetas: Array, sites: Sites, chunks: Array) -> Any:
    mean, *spreads = _marginals(view, thetas, sites, chunks)
    return mean, *map(jnp.zeros_like, spreads)  # XLA drops the work for what is not returned.


def _joint(view: View, thetas: Array, sites: Sites, x: Array) -> Any:
    return jax.lax.map(lambda draw: _predictor(view, *draw)(x, True), (thetas, sites))


class Posterior:
    def __init__(
        self, setup: Setup, theta: Floats, start: Sites, functions: Sites | None = None, sites: Sites | None = None
    ) -> None:
        """Gather the draws of θ, which are its rows.

        `start` begins Laplace's and EP's iterations, unless `sites` already holds their result for each draw. Under
        MCMC, `functions` holds each draw's f and jitter.
        """
        self.kept_sites = sites
        self.setup, self.theta, self.functions = setup, theta, functions
        self.start = setup.start if functions else start  # A stored sampler may have started from another method.
        self.problem = setup.problem._evolve(cross_validated=False, method=Conditioned if functions else setup.method)
        self._sites: dict[int, Sites] = {}
        self._together = 16 if setup.is_small else 1
        self.tolerance = TIGHT
        """That of Laplace's and EP's iterations, unless the sites are known already."""

    def __len__(self) -> int:
        return len(self.theta)

    @property
    def jitter(self) -> float:
        """The most that was added to the diagonal so that it could be factorised, as a share of the prior variance."""
        return float(self.problem.jitter if self.functions is None else self.functions.variance.max())

    @property
    def in_one_piece(self) -> "Posterior":
        """The posterior of one GP on the rows that the hyperparameters were learned from. Usually it is this one."""
        return self

    def thinned(self, count: int | None) -> Indices:
        if count is None or count >= len(self):
            return np.arange(len(self))
        return np.linspace(0, len(self) - 1, count).astype(int)

    def _in_threads(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        shares = [share for share in np.array_split(np.arange(len(items)), thread_count()) if share.size]
        done = in_threads(lambda share: [function(items[i]) for i in share.tolist()], shares, self.setup.threads)
        return [result for share in done for result in share]

    def _first_sites(self, draw: int) -> Sites:
        if self.kept_sites is not None:
            return Sites(*(part[draw] for part in self.kept_sites))
        if self.functions is None:
            return self.start
        f = self.functions.mean[draw][self.setup.plan.rows]
        return Sites(f, np.full(len(f), self.functions.variance[draw]))

    def _as_block(self, draws: Indices) -> tuple[int, Floats, Sites]:
        filled = np.resize(draws, self._together)
        return len(draws), self.theta[filled], _stacked(map(self._first_sites, filled.tolist()))

    def inspect(self, draws: Sequence[int] | Indices, pick: Callable[[Inspection], Any]) -> Any:
        """The picked parts of each draw's inference, stacked."""
        call = compiled(_inspect, self.problem)

        def some(block: Any) -> Any:
            found = jax.tree.map(
                lambda part: part[: len(block)],
                call(self.tolerance if self.kept_sites is None else LOOSE, *self._as_block(block)),
            )
            if self.problem.method.iterates and len(self._sites) * self.setup.n < MOST_POINTWISE:
                self._sites.update(zip(block, map(Sites, *found.sites), strict=True))
            return pick(found)

        blocks = [draws[first : first + self._together] for first in range(0, len(draws), self._together)]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *self._in_threads(some, blocks))

    def distinct(self, draws: Indices) -> tuple[Indices, Indices]:
        """The draws that differ from the one before, and for each draw its place among those.

        A chain that refuses a move repeats its draw, and the work for it need not be repeated.
        """
        fresh = np.ones(len(draws), bool)
        if self.functions is None:
            fresh[1:] = (self.theta[draws[1:]] != self.theta[draws[:-1]]).any(1)
        return np.asarray(draws)[fresh], np.cumsum(fresh) - 1

    def inspect_all(self, pick: Callable[[Inspection], Any]) -> Any:
        """`inspect` for every draw."""
        self.setup.require_unchanged()
        distinct, places = self.distinct(np.arange(len(self)))
        return jax.tree.map(lambda part: part[places], self.inspect(distinct, pick))

    def sites(self, draw: int) -> Sites:
        if not self.problem.method.iterates or len(self) == 1 or self.kept_sites is not None:
            return self._first_sites(draw)
        return self._sites.get(draw) or Sites(*(part[0] for part in self.inspect([draw], lambda found: found.sites)))

    def view(self, levels: Levels, part: Part | None) -> View:
        self.setup.require_unchanged()
        problem = self.problem._evolve(kernel=self.problem.kernel._tabulate(levels))
        if part is None:
            return View(problem, select(problem.kernel, None), np.ones(3))
        terms = part.terms(problem.kernel)
        kernel = select(problem.kernel, terms)
        if part.differentiation:
            kernel = part.differentiation.of(kernel, problem.rows.x.shape[1])
        return View(problem, kernel, np.array([terms != (), terms is None or terms != part.names, 0.0]))

    def marginals(
        self, x: Floats, levels: Levels, part: Part | None, draws: Indices, means_only: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """For each draw and point, f's mean and variance, and the white noise's variance, or zeros for those two."""
        draws, places = self.distinct(draws)
        n, is_wide = len(self.problem.rows.real), self.problem.solver.is_wide
        count = -(-len(x) // (max(16, 1_000_000 // (n * self.start.mean[0].size)) if is_wide else 4096))
        chunks = x[np.arange(count * padded_length(-(-len(x) // count))) % len(x)]
        chunks = chunks.reshape(count, len(chunks) // count, x.shape[1])
        call = compiled(_means if means_only else _marginals, self.view(levels, part))
        found = self._each_draw(call, draws, chunks, len(x))
        mean, variance, nugget = (each.reshape(len(draws), -1, *each.shape[3:])[places, : len(x)] for each in found)
        if self.setup.functions > 1:
            return *self._identified(mean, variance, (-1, -2)), nugget
        return mean, np.maximum(variance, 0), nugget

    def joint(self, x: Floats, levels: Levels, part: Part | None) -> Callable[[Indices], tuple[Floats, Floats, Floats]]:
        """From draws to their means, covariances and white noise over all these points, with classes flattened in."""
        call = compiled(_joint, self.view(levels, part))

        def some(draws: Indices) -> tuple[Floats, Floats, Floats]:
            draws, places = self.distinct(draws)
            mean, covariance, nugget = self._each_draw(call, draws, x, len(x))
            if self.setup.functions > 1:
                mean, covariance = self._identified(mean, covariance, (2, 4))
                nugget = np.repeat(nugget, self.setup.functions, 1)
            size = mean[0].size
            covariance = covariance.reshape(-1, size, size)
            covariance = (covariance + covariance.mT) / 2
            rows = np.arange(size)
            covariance[:, rows, rows] = np.maximum(covariance[:, rows, rows], 0)
            return mean.reshape(-1, size)[places], covariance[places], nugget[places]

        return some

    def _each_draw(self, call: Callable[..., Any], draws: Indices, x: Floats, points: int) -> list[Floats]:
        """The mean, the spread and the white noise that a compiled predictor gives for each draw."""
        x = self.problem.solver.located(x)
        # For tiny data a call costs more than its work, so it takes several draws.
        together = 16 if self.setup.plan.seconds < 1e-3 and points <= 256 and len(draws) > 1 else 1
        blocks = list(np.resize(draws, (-(-len(draws) // together), together)))
        found = self._in_threads(lambda block: call(self.theta[block], _stacked(map(self.sites, block)), x), blocks)
        mean, spread, nugget = (np.concatenate(parts)[: len(draws)] for parts in zip(*found, strict=True))
        _require_finite(mean, spread)
        return [mean, spread, nugget]

    def _identified(self, mean: Floats, spread: Floats, axes: tuple[int, int]) -> tuple[Floats, Floats]:
        """The moments of several functions, without what no data can reveal. `axes` are the functions' in `spread`."""
        identified = self.problem.likelihood._identified
        return identified(mean), identified(identified(spread, axes[0]), axes[1])

    def values(self, draws: Indices | slice | int) -> list[Floats]:
        return self.setup.layout.values(self.theta[draws])

    def likelihood(self) -> Likelihood:
        """The likelihood with each of its parameters at the median of its draws."""
        bound: Likelihood = bind(self.problem.likelihood, self.setup.layout.values(np.median(self.theta, axis=0)))
        return bound

    def noise_variance(self, draws: Indices, known: Known) -> Floats:
        return np.asarray(self.problem.likelihood._noise_variances(self.values(draws), known))

    def mixture(self, draws: Indices, mean: Floats, variance: Floats, known: Known) -> Normals | Linked | Classes:
        """The observations' distribution, given that of f with its white noise."""
        if self.problem.likelihood._outcome.multiclass:
            return Classes(mean, variance)
        if self.problem.likelihood._is_gaussian:
            transform, variance = self.setup.model._transform, variance + self.noise_variance(draws, known)
            return Transformed(mean, variance, transform) if transform else Normals(mean, variance)
        family = Ordered if self.problem.likelihood._outcome.ordered else Linked
        return family(mean, variance, self.problem.likelihood, self.values(draws), known)


def _stacked(sites: Iterable[Sites]) -> Sites:
    return Sites(*map(np.stack, zip(*sites, strict=True)))


def _require_finite(*arrays: Floats) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise InputError(
            "The prediction is not finite: the kernel or the mean overflows, or is undefined, at these inputs."
        )
