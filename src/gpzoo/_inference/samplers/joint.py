"""The exact sampler: the true joint posterior of the function and the hyperparameters.

The function is written f = centre(θ) + A(θ) z, as in `latent/whitening.py`, so that z is nearly N(0, I) and nearly
independent of θ. Two moves alternate:

- z at fixed θ, in O(n²) a step: Hamiltonian dynamics that rotates exactly under N(0, I), and feels only the remainder.
- θ, in O(n³) with no gradient: a Crank–Nicolson proposal that leaves a t distribution fitted in warm-up unchanged. Its
  step adapts anywhere between a random walk and independent draws. z is carried across by the same dynamics while one
  remainder fades into the other, so that the move is accepted nearly as if z were integrated out.
  With several modes it is a mixture of t distributions that is left unchanged, and some moves go from part to part.

The sites follow θ: EP's cavities are extrapolated linearly from the nearest mode, and matched to the likelihood afresh.
Any fixed rule for the sites leaves the target exact; a good one only makes the chain faster.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats, bind
from gpzoo._core.types import AnyArray, PyTree
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.latent.whitening import Whitened, whiten
from gpzoo._inference.problem import Problem, log_prior
from gpzoo._inference.samplers.base import Cost, Density, Draws
from gpzoo._inference.samplers.chains import Chain, Geometry, Markov, StepSize, dispersed_start
from gpzoo._inference.samplers.proposal import DEGREES, Mixture, normalised
from gpzoo._model.coordinates import Space
from gpzoo._runtime.compiling import compiled

if TYPE_CHECKING:
    from gpzoo._inference.optimise import Optimum
    from gpzoo._inference.target import Target

_WIDER = 1.1
"""Than the posterior, for θ's proposal: a chain sticks wherever the proposal is thinner than the target."""
_MOST_LEAPS = 40
_MOST_LEAPS_ALONE = 400
"""With θ fixed, nothing costs O(n³), and a huge amplitude needs many short steps."""
_GLIDE = 2.0
"""The angle that z turns through during a move of θ. A slower change costs less energy."""
_THETA_ACCEPTANCE = 0.3
_REACHES = np.array([1.0, 0.7, 1.0])
"""The iterations in one call of compiled code, and how much of θ's step each takes. A short one gets out of a tail."""
_TOGETHER = len(_REACHES)
_MAY_JUMP = np.array([False, True, False])
"""Which of those may propose another mode."""
_MOST_MODES = 12


_Remainder: TypeAlias = Callable[[Array], Array]


class _Outline(NamedTuple):
    """The mean and the log variance that determine each row's site, as linear functions of v near a mode."""

    mode: Floats
    whiten: Floats
    level: tuple[Floats, ...]
    slopes: tuple[Floats, ...]


class _Fixed(NamedTuple):
    problem: Problem
    space: Space
    outlines: PyTree
    """An `_Outline` for each mode, stacked along a first axis."""


class _State(NamedTuple):
    v: Array
    z: Array
    log_prior: Array
    frame: Whitened


class _Noise(NamedTuple):
    """The random numbers of one iteration. NumPy makes them, which saves compiling a generator."""

    momentum: AnyArray
    length: AnyArray
    reach: AnyArray
    proposal: AnyArray
    gamma: AnyArray
    thresholds: AnyArray
    choices: AnyArray
    """Gumbel numbers that choose the part of the mixture to leave, and the one to enter."""
    may_jump: AnyArray


def _outline_at(problem: Problem, theta: Array, sites: Sites) -> tuple[Array, Array]:
    mean, variance = problem.at(problem.layout.values(theta)).outline(sites)
    return mean, jnp.log(variance)


def _place(fixed: _Fixed, v: Array, z: Array) -> _State:
    problem, space, outlines = fixed
    nearest = (jnp.einsum("kij,kj->ki", outlines.whiten, v - outlines.mode) ** 2).sum(1).argmin()
    outline = jax.tree.map(lambda part: part[nearest], outlines)
    theta, prior = log_prior(problem, space, v)
    method = problem.at(problem.layout.values(theta))
    offset = jnp.clip(outline.whiten @ (v - outline.mode), -4, 4)
    mean, log_variance = jax.tree.map(lambda a, b: a + jnp.tensordot(offset, b, 1), outline.level, outline.slopes)
    return _State(v, z, prior, whiten(method, method.from_outline(mean, jnp.exp(log_variance))))


def _remainder(fixed: _Fixed, state: _State) -> _Remainder:
    problem, space, _ = fixed
    likelihood = bind(problem.likelihood, problem.layout.values(space.constrain(state.v)[0]))
    return lambda z: state.frame.remainder(likelihood, problem.rows, z)


def _log_marginal(state: _State) -> Array:
    """The log target, apart from N(z | 0, I) and the remainder."""
    return jnp.asarray(state.log_prior + state.frame.log_mass)


def _probability(log_ratio: Array) -> Array:
    return jnp.nan_to_num(jnp.exp(jnp.minimum(log_ratio, 0.0)))


def _glide(start: _Remainder, end: _Remainder, z: Array, p: Array, angle: Array, leaps: Array) -> tuple[Array, Array]:
    """Hamiltonian dynamics while the remainder fades from `start` to `end`: the new z, and the fall in energy.

    The schedule is symmetric and each step keeps volume, so the reverse move undoes this one.
    """

    def rotate(z: Array, p: Array) -> tuple[Array, Array]:
        return z * jnp.cos(angle / 2) + p * jnp.sin(angle / 2), p * jnp.cos(angle / 2) - z * jnp.sin(angle / 2)

    def leap(index: Array, phase: tuple[Array, Array]) -> tuple[Array, Array]:
        z, p = rotate(*phase)
        share = (index + 0.5) / leaps
        force = jax.grad(start if start is end else lambda z: (1 - share) * start(z) + share * end(z))(z)
        return rotate(z, p + angle * force)

    new_z, new_p = jax.lax.fori_loop(0, leaps, leap, (z, p))
    return new_z, end(new_z) - start(z) + (z**2 + p**2 - new_z**2 - new_p**2).sum() / 2


def _leaps(turn: float, angle: Array, most: int = _MOST_LEAPS) -> Array:
    return jnp.minimum(jnp.ceil(turn / angle), most).astype(int)


def _move_function(fixed: _Fixed, state: _State, size: Array, noise: _Noise) -> tuple[_State, Array]:
    remainder = _remainder(fixed, state)
    leaps = _leaps(1.5, size, _MOST_LEAPS if noise.proposal.size else _MOST_LEAPS_ALONE)
    z, gain = _glide(remainder, remainder, state.z, noise.momentum[0], size * noise.length, leaps)
    chance = _probability(gain)
    return state._replace(z=jnp.where(noise.thresholds[0] < chance, z, state.z)), chance


def _proposal(geometry: Geometry, modes: Mixture) -> Mixture:
    """The t distributions that moves of θ leave unchanged: as fitted for the heaviest mode, and Laplace's elsewhere."""
    centres = np.concatenate([geometry.centre[None], modes.centres[1:]])
    roots = np.concatenate([geometry.root[None], modes.roots[1:]])
    return Mixture(normalised(np.log(modes.shares) / 2), centres, _WIDER * roots)


def _move_theta(fixed: _Fixed, state: _State, proposal: Mixture, sizes: Array, noise: _Noise) -> tuple[_State, Array]:
    log_shares, centres, roots = jnp.log(proposal.shares), jnp.asarray(proposal.centres), jnp.asarray(proposal.roots)

    def whitened(v: Array) -> Array:
        return jnp.asarray(jnp.linalg.solve(roots, (v - centres)[..., None])[..., 0])

    def log_parts(v: Array) -> Array:
        falls = (DEGREES + v.size) / 2 * jnp.log1p((whitened(v) ** 2).sum(1) / DEGREES)
        return jnp.asarray(log_shares - jnp.linalg.slogdet(roots)[1] - falls)

    here = (log_parts(state.v) + noise.choices[0]).argmax()
    there = jnp.where(noise.may_jump, (log_shares + noise.choices[1]).argmax(), here)
    w = whitened(state.v)[here]
    size = sizes[1] * noise.reach
    new = jnp.sqrt(1 - size**2) * w + size * jnp.sqrt((DEGREES + w @ w) / (2 * noise.gamma)) * noise.proposal
    moved = _place(fixed, centres[there] + roots[there] @ new, state.z)
    angle = sizes[0] / 2
    ends = _remainder(fixed, state), _remainder(fixed, moved)
    z, gain = _glide(*ends, state.z, noise.momentum[1], angle, _leaps(_GLIDE, angle))
    gain += jax.nn.logsumexp(log_parts(state.v)) - jax.nn.logsumexp(log_parts(moved.v))
    chance = _probability(gain + _log_marginal(moved) - _log_marginal(state))
    return jax.lax.cond(noise.thresholds[1] < chance, lambda: moved._replace(z=z), lambda: state), chance


def _iterate(fixed: _Fixed, state: _State, proposal: Mixture, sizes: Array, noises: _Noise) -> tuple[_State, PyTree]:
    def once(state: _State, noise: _Noise) -> tuple[_State, Array]:
        theta_chance = jnp.ones(())
        if noise.proposal.size:
            state, theta_chance = _move_theta(fixed, state, proposal, sizes, noise)
        state, chance = _move_function(fixed, state, sizes[0], noise)
        return state, jnp.stack([chance, theta_chance])

    state, chances = jax.lax.scan(once, state, noises)
    lp = _log_marginal(state) + _remainder(fixed, state)(state.z) - (state.z**2).sum() / 2
    return state, (state.frame.function(fixed.problem.likelihood, state.z), lp, chances.mean(0))


def _calls_a_draw(free: int, acceptance: float, step: float) -> int:
    """How many calls to make for each draw that is kept: enough for θ to forget most of where it was."""
    forgotten = acceptance * (1 - math.sqrt(1 - step**2))
    return min(math.ceil((1 + 0.1 * free) / (_TOGETHER * forgotten + 1e-9)), 1 + free)


class _Chain:
    """`free` counts the hyperparameters that move, and `rows` the function's values."""

    def __init__(
        self,
        iterate: Callable[..., PyTree],
        modes: Mixture,
        free: int,
        rows: int,
        state: _State,
        rng: np.random.Generator,
    ) -> None:
        self.step_sizes: tuple[StepSize, ...] = (StepSize(0.3, np.pi / 2), StepSize(0.9, 1.0))
        self._iterate, self._modes, self._free, self._rows = iterate, modes, free, rows
        self._state, self._rng = state, rng
        self._theta_acceptance = 0.5

    def _noises(self) -> _Noise:
        return _Noise(
            self._rng.standard_normal((_TOGETHER, 2, *self._state.z.shape)),
            self._rng.uniform(0.5, 1.3, _TOGETHER),
            _REACHES,
            self._rng.standard_normal((_TOGETHER, self._free)),
            self._rng.gamma((DEGREES + self._free) / 2, size=_TOGETHER),
            self._rng.random((_TOGETHER, 2)),
            self._rng.gumbel(size=(_TOGETHER, 2, len(self._modes.shares))),
            _MAY_JUMP,
        )

    def advance(self, geometry: Geometry, target_accept: float | None, most: int) -> Draws:
        for_function, for_theta = self.step_sizes
        proposal = _proposal(geometry, self._modes)
        for _ in range(_calls_a_draw(self._free, self._theta_acceptance, for_theta.value(adapting=False))):
            sizes = np.array([size.value(adapting=target_accept is not None) for size in self.step_sizes])
            self._state, (f, lp, chances) = self._iterate(self._state, proposal, sizes, self._noises())
            if target_accept is not None:
                for_function.adapt(chances[0], target_accept)
                for_theta.adapt(chances[1], _THETA_ACCEPTANCE)
                self._theta_acceptance += 0.05 * (chances[1] - self._theta_acceptance)
        draw = {
            "v": self._state.v,
            "f": f[: self._rows],
            "lp": lp,
            "jitter": self._state.frame.jitter,
            "acceptance_rate": chances[0],
            "hyper_acceptance_rate": chances[1],
            "step_size": sizes[0],
        }
        return {name: np.asarray(value)[None] for name, value in draw.items()}


def _outline(target: "Target", mode: "Optimum", free: int) -> _Outline:
    """Return the outline at a mode, with slopes from its values a standard deviation away along each axis."""
    call = compiled(_outline_at, target.setup.problem)
    root = mode.root()
    level = call(target.space.constrain(mode.v)[0], mode.inference.sites)

    def at(v: Floats) -> PyTree:
        sites = target.sites_at(v)
        return level if sites is None else call(target.space.constrain(v)[0], sites)

    slopes = tuple(np.zeros((len(root), *part.shape)) for part in level)
    for axis in range(free):
        for slope, high, low in zip(slopes, at(mode.v + root[:, axis]), at(mode.v - root[:, axis]), strict=True):
            slope[axis] = (high - low) / 2
    return _Outline(mode.v, np.asarray(np.linalg.inv(root), float), level, slopes)


class Joint(Markov):
    name = "joint"
    description = "draws the function with the hyperparameters"
    proposes = True

    def seconds(self, cost: Cost) -> float:
        # A move of θ costs about two of the solver's gradients, and so a quarter of one of EP's.
        return 5 + 2000 * (1 + 0.3 * cost.parameters) * (cost.gradient_seconds + 1e-3)

    def start(self, density: Density, geometry: Geometry, rngs: list[np.random.Generator]) -> list[Chain]:
        target = cast("Target", density)  # It works on the function too, so only a GP's own density will do.
        setup = target.setup
        modes = Mixture(*(part[:_MOST_MODES] for part in target.modes))
        free = setup.layout.size if setup.samples_hyperparameters else 0
        outlines = [_outline(target, mode, free) for mode in target.optima[:_MOST_MODES]]
        fixed = _Fixed(setup.problem, target.space, jax.tree.map(lambda *parts: np.stack(parts), *outlines))
        place, iterate = compiled(_place, fixed), compiled(_iterate, fixed)
        chains: list[Chain] = []
        for index, rng in enumerate(rngs):
            v = dispersed_start(target, index, rng) if free else modes.centres[0]
            state = place(v, 0.5 * rng.standard_normal(setup.start.mean.shape))
            chains.append(_Chain(iterate, modes, free, setup.n, state, rng))
        return chains
