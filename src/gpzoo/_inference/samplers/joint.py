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

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import bind
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.latent.whitening import Whitened, whiten
from gpzoo._inference.problem import Problem, log_prior
from gpzoo._inference.samplers import chains
from gpzoo._inference.samplers.chains import Chain, Ensemble, Geometry, StepSize
from gpzoo._inference.samplers.density import Cost, Draws, Request, Run, Sampler
from gpzoo._inference.samplers.proposal import Mixture, normalised
from gpzoo._model.coordinates import Space
from gpzoo._runtime.compiling import compiled

_DF = 6.0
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


class _Guide(NamedTuple):
    """Two arrays that determine the sites, as linear functions of v near each mode. The modes are the first axis."""

    mode: Any
    whiten: Any
    level: Any
    slopes: Any


class _State(NamedTuple):
    v: Any
    z: Any
    log_prior: Any
    frame: Whitened


class _Noise(NamedTuple):
    """The random numbers of one iteration. NumPy makes them, which saves compiling a generator."""

    momentum: Any
    length: Any
    reach: Any
    proposal: Any
    gamma: Any
    thresholds: Any
    choices: Any
    """Gumbel numbers that choose the part of the mixture to leave, and the one to enter."""
    may_jump: Any


_Fixed = tuple[Problem, Space, _Guide]


def _summarise(problem: Problem, theta: Array, sites: Sites) -> tuple[Array, Array]:
    method = problem.at(problem.layout.values(theta))
    mean, variance = method.outline(sites)
    return mean, jnp.log(variance)


def _place(fixed: _Fixed, v: Array, z: Array) -> _State:
    problem, space, guides = fixed
    nearest = (jnp.einsum("kij,kj->ki", guides.whiten, v - guides.mode) ** 2).sum(1).argmin()
    guide = jax.tree.map(lambda part: part[nearest], guides)
    theta, prior = log_prior(problem, space, v)
    method = problem.at(problem.layout.values(theta))
    offset = jnp.clip(guide.whiten @ (v - guide.mode), -4, 4)
    mean, log_variance = jax.tree.map(lambda a, b: a + jnp.tensordot(offset, b, 1), guide.level, guide.slopes)
    return _State(v, z, prior, whiten(method, method.from_outline(mean, jnp.exp(log_variance))))


def _remainder(fixed: _Fixed, state: _State) -> Any:
    problem, space, _ = fixed
    likelihood = bind(problem.likelihood, problem.layout.values(space.constrain(state.v)[0]))
    return lambda z: state.frame.remainder(likelihood, problem.rows, z)


def _log_marginal(state: _State) -> Array:
    """The log target, apart from N(z | 0, I) and the remainder."""
    return jnp.asarray(state.log_prior + state.frame.log_mass)


def _probability(log_ratio: Array) -> Array:
    return jnp.nan_to_num(jnp.exp(jnp.minimum(log_ratio, 0.0)))


def _glide(start: Any, end: Any, z: Array, p: Array, angle: Array, leaps: Array) -> tuple[Array, Array]:
    """Hamiltonian dynamics while the remainder fades from `start` to `end`: the new z, and the fall in energy.

    The schedule is symmetric and each step keeps volume, so the reverse move undoes this one.
    """

    def rotate(z: Array, p: Array) -> tuple[Array, Array]:
        return z * jnp.cos(angle / 2) + p * jnp.sin(angle / 2), p * jnp.cos(angle / 2) - z * jnp.sin(angle / 2)

    def leap(index: Array, phase: tuple[Array, Array]) -> tuple[Array, Array]:
        (z, p), share = rotate(*phase), (index + 0.5) / leaps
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
        falls = (_DF + v.size) / 2 * jnp.log1p((whitened(v) ** 2).sum(1) / _DF)
        return jnp.asarray(log_shares - jnp.linalg.slogdet(roots)[1] - falls)

    here = (log_parts(state.v) + noise.choices[0]).argmax()
    there = jnp.where(noise.may_jump, (log_shares + noise.choices[1]).argmax(), here)
    w, size, angle = whitened(state.v)[here], sizes[1] * noise.reach, sizes[0] / 2
    new = jnp.sqrt(1 - size**2) * w + size * jnp.sqrt((_DF + w @ w) / (2 * noise.gamma)) * noise.proposal
    moved = _place(fixed, centres[there] + roots[there] @ new, state.z)
    ends = _remainder(fixed, state), _remainder(fixed, moved)
    z, gain = _glide(*ends, state.z, noise.momentum[1], angle, _leaps(_GLIDE, angle))
    gain += jax.nn.logsumexp(log_parts(state.v)) - jax.nn.logsumexp(log_parts(moved.v))
    chance = _probability(gain + _log_marginal(moved) - _log_marginal(state))
    return jax.lax.cond(noise.thresholds[1] < chance, lambda: moved._replace(z=z), lambda: state), chance


def _iterate(fixed: _Fixed, state: _State, proposal: Mixture, sizes: Array, noises: _Noise) -> tuple[_State, Any]:
    def once(state: _State, noise: _Noise) -> tuple[_State, Array]:
        theta_chance = jnp.ones(())
        if noise.proposal.size:
            state, theta_chance = _move_theta(fixed, state, proposal, sizes, noise)
        state, chance = _move_function(fixed, state, sizes[0], noise)
        return state, jnp.stack([chance, theta_chance])

    state, chances = jax.lax.scan(once, state, noises)
    lp = _log_marginal(state) + _remainder(fixed, state)(state.z) - (state.z**2).sum() / 2
    return state, (state.frame.function(fixed[0].likelihood, state.z), lp, chances.mean(0))


def _calls_a_draw(free: int, acceptance: float, step: float) -> int:
    """How many calls to make for each draw that is kept: enough for θ to forget most of where it was."""
    forgotten = acceptance * (1 - math.sqrt(1 - step**2))
    return min(math.ceil((1 + 0.1 * free) / (_TOGETHER * forgotten + 1e-9)), 1 + free)


def _transition(
    iterate: Any,
    modes: Mixture,
    free: int,
    rows: int,
    chain: Chain,
    geometry: Geometry,
    target: float | None,
    most: int,
) -> tuple[Chain, Draws]:
    """One draw. `free` counts the hyperparameters that move, and a chain's place holds their mean acceptance rate."""
    (state, acceptance), (for_function, for_theta), rng = chain
    proposal = _proposal(geometry, modes)
    for _ in range(_calls_a_draw(free, acceptance, for_theta.value(False))):
        noises = _Noise(
            rng.standard_normal((_TOGETHER, 2, *state.z.shape)),
            rng.uniform(0.5, 1.3, _TOGETHER),
            _REACHES,
            rng.standard_normal((_TOGETHER, free)),
            rng.gamma((_DF + free) / 2, size=_TOGETHER),
            rng.random((_TOGETHER, 2)),
            rng.gumbel(size=(_TOGETHER, 2, len(modes.shares))),
            _MAY_JUMP,
        )
        sizes = np.array([size.value(target is not None) for size in (for_function, for_theta)])
        state, (f, lp, chances) = iterate(state, proposal, sizes, noises)
        if target is not None:
            for_function = for_function.adapted(chances[0], target)
            for_theta = for_theta.adapted(chances[1], _THETA_ACCEPTANCE)
            acceptance += 0.05 * (chances[1] - acceptance)
    draw = {
        "v": state.v,
        "f": f[:rows],
        "lp": lp,
        "jitter": state.frame.jitter,
        "acceptance_rate": chances[0],
        "hyper_acceptance_rate": chances[1],
        "step_size": sizes[0],
    }
    moved = Chain((state, acceptance), (for_function, for_theta), rng)
    return moved, {name: np.asarray(value)[None] for name, value in draw.items()}


def _guide(target: Any, mode: Any, free: int) -> _Guide:
    summarise, centre, root = compiled(_summarise, target.setup.problem), mode.v, mode.root()
    level = summarise(target.space.constrain(centre)[0], mode.inference.sites)

    def summary(v: Any) -> Any:
        sites = target.sites_at(v)
        return level if sites is None else summarise(target.space.constrain(v)[0], sites)

    slopes = [np.zeros((len(root), *part.shape)) for part in level]
    for axis in range(free):
        for slope, high, low in zip(slopes, *(summary(centre + side * root[:, axis]) for side in (1, -1)), strict=True):
            slope[axis] = (high - low) / 2
    return _Guide(centre, np.linalg.inv(root), level, tuple(slopes))


def _sample(target: Any, request: Request) -> Run:
    """Unlike the other samplers, this one works on the function too, so its `target` is a GP's and no other density."""
    setup, modes = target.setup, Mixture(*(part[:_MOST_MODES] for part in target.modes))
    free = setup.layout.size if target.space.jacobian_weight else 0
    guides = [_guide(target, mode, free) for mode in target.optima[:_MOST_MODES]]
    fixed = (setup.problem, target.space, jax.tree.map(lambda *parts: np.stack(parts), *guides))
    place, started = compiled(_place, fixed), []
    for index, rng in enumerate(chains.generators(request)):
        v = chains.dispersed_start(target, index, rng) if free else modes.centres[0]
        state = place(v, 0.5 * rng.standard_normal(setup.start.mean.shape))
        started.append(Chain((state, 0.5), (StepSize.of(0.3, np.pi / 2), StepSize.of(0.9, 1.0)), rng))
    moves = functools.partial(_transition, compiled(_iterate, fixed), modes, free, setup.n)
    geometry = Geometry(modes.centres[0], modes.roots[0])
    ensemble = Ensemble(moves, tuple(started), geometry, request.target_accept, proposes=free > 0)
    return chains.advance(chains.warm_up(ensemble, request, request.warmup, modes), request, request.draws)


def _seconds(cost: Cost) -> float:
    # A move of θ costs about two of the solver's gradients, and so a quarter of one of EP's.
    return 5 + 2000 * (1 + 0.3 * cost.parameters) * (cost.gradient_seconds + 1e-3)


JOINT = Sampler("joint", _seconds, _sample, chains.run_longer, "draws the function with the hyperparameters")
