"""All learned parameters as one flat vector θ, and the unconstrained coordinates v that optimisers and samplers use."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions.transforms import biject_to

from gpzoo._core.computed import Computed
from gpzoo._core.nodes import Node, traced
from gpzoo._core.parameters import Floats, Learned, bind, draw, support, typical
from gpzoo._core.types import AnyArray
from gpzoo._model.program import Program, standardising
from gpzoo._native.cholesky import lower_cholesky, solve_lower
from gpzoo._runtime.code_hashes import program_digest
from gpzoo._runtime.compiling import by_rows, compiled
from gpzoo.likelihoods import Likelihood

_AT_ONCE = 32


class _Block(NamedTuple):
    start: int
    stop: int
    shape: tuple[int, ...]
    structured: bool
    """Whether it is a matrix, a simplex or the like. Bounds cannot describe those, so θ holds them unconstrained."""


class Layout(Node):
    """Where each parameter lies in θ, and its prior. Normal and log-normal priors are evaluated in one operation."""

    blocks: tuple[_Block, ...]
    priors: tuple[dist.Distribution, ...] = traced()
    normals: AnyArray = traced()
    """Rows of location, scale, whether the prior is normal or log-normal, and whether it is the latter."""
    digests: tuple[str | None, ...] = ()
    """What each prior of a user's own class computes, so that compiled code is not reused once that changes."""
    weighted: Any = traced(default=None)
    """The bound likelihood, if it has a function of its own whose weights are among the parameters. See `untangle`."""
    program: Program | None = None
    """The model's program, whose sites and derived values are the first parameters. The latter have empty blocks."""

    @classmethod
    def of(cls, learned: Sequence[Learned], likelihood: Likelihood, program: Program | None = None) -> "Layout":
        blocks: list[_Block] = []
        priors, normals = [], [np.zeros((4, 0))]
        for parameter in learned:
            prior, structured = parameter.prior, support(parameter.prior) is None
            size = math.prod(biject_to(prior.support).inverse_shape(parameter.shape) if structured else parameter.shape)
            start, size = blocks[-1].stop if blocks else 0, 0 if parameter.is_derived else size
            blocks.append(_Block(start, start + size, parameter.shape, structured))
            is_normal = type(prior) in (dist.Normal, dist.LogNormal)
            rows = (prior.loc, prior.scale, 1, type(prior) is dist.LogNormal) if is_normal else (0, 1, 0, 0)
            normals.append(np.array([np.broadcast_to(np.ravel(row), size) for row in rows], float))
            if isinstance(prior, Computed):  # Any density that it has is the program's.
                prior = (
                    dist.ImproperUniform(prior.support, (), parameter.shape, validate_args=False)
                    if structured
                    else None
                )
            priors.append(None if is_normal else prior)
        own = [prior for prior in priors if prior and not type(prior).__module__.startswith("numpyro.")]
        digests = tuple(program_digest(prior.log_prob, np.zeros(prior.shape())) for prior in own)
        weighted = None if likelihood._weight_slot() is None else likelihood
        return cls(tuple(blocks), tuple(priors), np.hstack(normals), digests, weighted, program)

    @property
    def size(self) -> int:
        return self.blocks[-1].stop if self.blocks else 0

    def values(self, theta: AnyArray) -> list[AnyArray]:
        """Each parameter's value. θ may be a NumPy or a JAX array, and may have leading axes."""
        values = self._stored(theta)
        if self.program and len(self.program.learned) > self.program.sites:
            sites, places = values[: self.program.sites], slice(self.program.sites, len(self.program.learned))
            if not isinstance(theta, np.ndarray):
                values[places] = self.program.run(sites).derived
                return values
            leading = theta.shape[:-1]
            derived = self.program.derived([site.reshape(-1, *site.shape[len(leading) :]) for site in sites])
            values[places] = [value.reshape(leading + value.shape[1:]) for value in derived]
        return values

    def _stored(self, theta: AnyArray) -> list[AnyArray]:
        """The same, with None for each derived value."""
        values: list[AnyArray] = []
        for block, prior in zip(self.blocks, self.priors, strict=True):
            part = theta[..., block.start : block.stop]
            if block.structured:
                with jax.enable_x64(True):
                    value = biject_to(prior.support)(part)
                values.append(np.asarray(value) if isinstance(theta, np.ndarray) else value)
            else:
                values.append(part.reshape(theta.shape[:-1] + block.shape) if block.stop > block.start else None)
        return values

    def flatten(self, values: Sequence[AnyArray], batch: tuple[int, ...] = ()) -> Floats:
        """θ from each parameter's value: the inverse of `values`. `batch` is the shape of any leading axes."""
        parts = [np.zeros((*batch, 0))]
        for block, prior, value in zip(self.blocks, self.priors, values, strict=True):
            if block.stop == block.start:
                continue
            value = np.broadcast_to(np.asarray(value, float), batch + block.shape)
            if block.structured:
                with jax.enable_x64(True):
                    value = np.asarray(biject_to(prior.support).inv(value))
            parts.append(value.reshape(*batch, -1))
        return np.concatenate(parts, axis=-1)

    def log_prior(self, theta: Array, weights: Array) -> tuple[Array, Array]:
        """log p(θ), and the log Jacobian of the structured parameters. `weights` says which entries count."""
        location, scale, is_normal, is_log = self.normals
        logs = jnp.log(jnp.where(is_log > 0, theta, 1.0))
        z = (jnp.where(is_log > 0, logs, theta) - location) / scale
        each = is_normal * (-(z**2) / 2 - jnp.log(scale * np.sqrt(2 * np.pi)) - logs)
        total, jacobian = (weights * each).sum(), jnp.zeros(())
        values = self._stored(theta)
        for index, log_prior in self.dependent_log_priors(values).items():
            total += weights[self.blocks[index].start] * log_prior
        for block, prior, value in zip(self.blocks, self.priors, values, strict=True):
            if prior is not None:
                total += weights[block.start] * prior.log_prob(value).sum()
            if block.structured:
                jacobian += biject_to(prior.support).log_abs_det_jacobian(theta[block.start : block.stop], value).sum()
        return total, jacobian

    @property
    def entries_of_sites(self) -> int:
        """How many of the first entries of θ belong to a program's sites."""
        return self.blocks[self.program.sites - 1].stop if self.program and self.program.sites else 0

    @property
    def is_hierarchical(self) -> bool:
        return bool(self.program and self.program.dependent)

    def dependent_log_priors(self, values: Sequence[Array]) -> dict[int, Array]:
        """By position, the log prior of each site that depends on others."""
        if not (self.program and self.is_hierarchical):
            return {}
        log_priors = self.program.run(values[: self.program.sites]).log_priors
        return {index: log_priors[index] for index in self.program.dependent}

    def nest(self, theta: AnyArray, inverse: bool = False) -> tuple[AnyArray, AnyArray]:
        """θ with each dependent site in the place of its standardised value, or the inverse, and each log Jacobian.

        This is the non-centred form, which leaves no funnel between a site and the scale of its prior.
        """
        if isinstance(theta, np.ndarray):
            return by_rows(compiled(_unnested if inverse else _nested, self), theta, _AT_ONCE)
        assert self.program
        moved, jacobians = theta, jnp.zeros(self.size)
        for index in self.program.dependent:
            start, stop, shape, structured = self.blocks[index]
            if structured:
                continue
            sites = self._stored(theta if inverse else moved)[: self.program.sites]
            onto, location, scale = standardising(self.program.run(sites).priors[index])
            line = onto.inv(sites[index]) if inverse else location + scale * sites[index]
            value = (line - location) / scale if inverse else onto(line)
            jacobian = jnp.log(scale) + onto.log_abs_det_jacobian(line, onto(line))
            moved = moved.at[start:stop].set(jnp.broadcast_to(value, shape).ravel())
            jacobians = jacobians.at[start:stop].set(jnp.broadcast_to(jacobian, shape).ravel())
        return moved, jacobians

    def untangle(self, theta: AnyArray, inverse: bool = False) -> tuple[AnyArray, AnyArray]:
        """θ with the likelihood's weights w = R⁻ᵀu in the place of u, or the inverse, and log |dw/du|.

        RRᵀ is the precision that w is expected to have given the data and the other parameters, so u has about unit
        variance whatever those are. That leaves no funnel to sample, with much data or little. And the Jacobian is the
        determinant in Laplace's approximation, so an optimum over u has the weights integrated out.
        """
        if isinstance(theta, np.ndarray):
            call = compiled(_untangled, self)
            return by_rows(lambda rows: call(rows, inverse), theta, _AT_ONCE)
        # In reverse order R is upper triangular. u then depends on the function, and hardly on how it was whitened.
        root = lower_cholesky(bind(self.weighted, self.values(theta))._weight_precision()[::-1, ::-1])
        place = slice(*self.blocks[self.weighted._weight_slot().index][:2])
        moved = theta[place][::-1] @ jnp.where(inverse, root, solve_lower(root, jnp.eye(len(root))))
        return theta.at[place].set(moved[::-1]), -jnp.log(jnp.diag(root)).sum()


def _nested(layout: Layout, thetas: Array) -> tuple[Array, Array]:
    return jax.vmap(layout.nest)(thetas)


def _unnested(layout: Layout, thetas: Array) -> tuple[Array, Array]:
    return jax.vmap(lambda theta: layout.nest(theta, inverse=True))(thetas)


def _untangled(layout: Layout, thetas: Array, inverse: bool) -> tuple[Array, Array]:
    return jax.vmap(lambda theta: layout.untangle(theta, inverse))(thetas)


class Space(NamedTuple):
    """The map from v to θ, and weights of 0 or 1 that add the prior and the Jacobian to the marginal likelihood.

    The hyperparameter methods differ only in these arrays, so they all share compiled code.
    """

    lower: AnyArray
    upper: AnyArray
    shift: AnyArray
    stretch: AnyArray
    prior_weight: AnyArray
    jacobian_weight: AnyArray
    inside: AnyArray
    """A θ at which the prior is finite, to evaluate it at when it has no weight."""
    kept: AnyArray
    """For each entry, 1 if its prior and its Jacobian count whatever those weights are, and otherwise 0."""
    tangled: Layout | None = None
    """The layout, if the map goes on through its `untangle`."""
    nested: Layout | None = None
    """The layout, if the map goes through its `nest` before that."""

    def constrain(self, v: AnyArray) -> tuple[AnyArray, AnyArray]:
        """θ and the log Jacobian, for NumPy or JAX arrays."""
        return self._constrain(v, 1.0, 1.0)

    def log_prior(self, layout: Layout, v: Array) -> tuple[Array, Array]:
        """θ, and what the prior and the change of variables add to the objective."""
        weights = jnp.maximum(self.prior_weight, self.kept)
        theta, jacobian = self._constrain(v, jnp.maximum(self.jacobian_weight, self.kept), weights)
        # A program's sites stay within their priors' supports, and one's prior may depend on another.
        is_site = np.arange(layout.size) < layout.entries_of_sites
        prior, inner = layout.log_prior(jnp.where((weights > 0) | is_site, theta, self.inside), weights)
        return theta, prior + jacobian + self.jacobian_weight * inner

    def _constrain(self, v: AnyArray, weights: AnyArray, prior_weights: AnyArray) -> tuple[AnyArray, AnyArray]:
        xp = v.__array_namespace__()
        u, below, above = self.shift + self.stretch * v, xp.isfinite(self.lower), xp.isfinite(self.upper)
        lower, upper = xp.where(below, self.lower, 0.0), xp.where(above, self.upper, 0.0)
        bounded = xp.where(below | above, u, 0.0)
        log_share = -xp.logaddexp(0.0, -bounded)
        one_sided = xp.where(below, lower + xp.exp(bounded), xp.where(above, upper - xp.exp(bounded), u))
        theta = xp.where(below & above, lower + (upper - lower) * xp.exp(log_share), one_sided)
        width = xp.log(xp.where(below & above, upper - lower, 1.0))
        each = xp.where(below & above, width + 2 * log_share - bounded, bounded) + xp.log(self.stretch)
        each = weights * each
        if self.nested is not None:
            # This counts wherever the prior does, or a mode would shrink or stretch a group's spread without limit.
            theta, of_nesting = self.nested.nest(theta)
            each = each + prior_weights * of_nesting
        theta, further = (theta, 0.0) if self.tangled is None else self.tangled.untangle(theta)
        return theta, each.sum(-1) + further

    def unconstrain(self, theta: Floats) -> Floats:
        """The v that `constrain` maps to this θ."""
        theta = theta if self.tangled is None else self.tangled.untangle(theta, inverse=True)[0]
        theta = theta if self.nested is None else self.nested.nest(theta, inverse=True)[0]
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        with np.errstate(divide="ignore", invalid="ignore"):
            from_lower, from_upper = np.log(theta - self.lower), np.log(self.upper - theta)
            u = np.where(below, from_lower - np.where(above, from_upper, 0), np.where(above, from_upper, theta))
        return np.asarray((u - self.shift) / self.stretch)


def draw_theta(learned: Sequence[Learned], layout: Layout, rng: np.random.Generator, n: int) -> Floats:
    """`n` draws of θ from the prior, as rows."""
    values = [draw(parameter.prior, rng, n) for parameter in learned]
    if layout.program:
        values[: layout.program.sites] = layout.program.drawn(values[: layout.program.sites], rng)
    return layout.flatten(values, (n,))


def make_space(learned: Sequence[Learned], layout: Layout, hyper: str) -> Space:
    """The coordinates in which this hyperparameter method searches or samples.

    Methods that ignore the prior range over each parameter's whole domain, and the others over the prior's support.
    v = 0 is the prior's median. A unit of v is a factor of e, or for an unbounded parameter the prior's spread.
    """
    uses_prior = hyper in ("map", "bayes")
    bounds, spreads = [np.zeros((2, 0))], [np.zeros(0)]
    for parameter, block in zip(learned, layout.blocks, strict=True):
        size, spread = block.stop - block.start, np.ones(1)
        shape = (size,) if block.structured or parameter.is_derived else block.shape
        # A correlation's prior covers its whole domain, which may hold only one sign.
        within_prior = uses_prior or parameter.keeps_prior or parameter.domain.is_bounded_by_prior
        box = support(parameter.prior) if within_prior else (parameter.domain.lower, parameter.domain.upper)
        if block.structured or box is None or isinstance(parameter.prior, Computed):
            box = (-np.inf, np.inf)
        elif not (np.isfinite(box[0]).any() or np.isfinite(box[1]).any()):
            quartiles = np.quantile(draw(parameter.prior, np.random.default_rng(0), 255), [0.25, 0.75], axis=0)
            spread = np.ravel(quartiles[1] - quartiles[0]) / 1.35
        bounds.append(np.array([np.broadcast_to(side, shape).ravel() for side in box], float))
        spreads.append(np.broadcast_to(spread, size))
    middle = layout.flatten([typical(parameter.prior) for parameter in learned])
    lower, upper = np.hstack(bounds)
    weights = np.float64(uses_prior), np.float64(hyper == "bayes")
    # Under MAP a site that only shapes other priors needs no special treatment, since every prior counts.
    is_site = np.arange(layout.size) < layout.entries_of_sites
    kept = np.repeat([float(p.keeps_prior) for p in learned], [block.stop - block.start for block in layout.blocks])
    kept = kept * ~(is_site & uses_prior)
    nested = layout if layout.is_hierarchical else None
    space = Space(lower, upper, np.zeros(layout.size), np.ones(layout.size), *weights, middle, kept, nested=nested)
    tangled = None if layout.weighted is None else layout
    return space._replace(shift=space.unconstrain(middle), stretch=np.concatenate(spreads), tangled=tangled)
