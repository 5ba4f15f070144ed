"""NUTS on the hyperparameters, with the function integrated out.

Chains start around the modes, with the Hessian there as their metric, so warm-up is short. A short run of transitions
is the unit of compiled code, so no number of draws or chains compiles it again.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers import chains
from gpzoo._inference.samplers.chains import Chain, Ensemble, Geometry, StepSize
from gpzoo._inference.samplers.density import Cost, Density, Draws, Request, Run, Sampler
from gpzoo._inference.samplers.proposal import Mixture, around
from gpzoo._inference.samplers.trajectory import Phase, random_numbers, transition
from gpzoo._runtime.compiling import compiled, lowered, scan_first

_BEND = 2.0
"""The distance from the centre, in standard deviations, beyond which steps lengthen."""
_MOST_TOGETHER = 16
_CALL_SECONDS = 0.2
"""Draws share a call for about this long, so that the progress bar and Ctrl-C still answer. The draws are the same."""


class _Point(NamedTuple):
    """A position with the potential and its gradient there, either in v or in a chart's coordinates."""

    position: Any
    value: Any
    gradient: Any


class _Chart(NamedTuple):
    """The coordinates z that a trajectory moves in: v = centre + bend × sinh(root z / bend).

    Near the centre z is v, whitened. Far out, steps lengthen with the distance: a parameter that the data pin down in
    the bulk often has only its prior in a tail, which steps of the bulk's size would take thousands of draws to cross.
    """

    centre: Any
    bend: Any
    root: Any

    @classmethod
    def of(cls, geometry: Geometry, modes: Mixture) -> "_Chart":
        # Another mode may be as narrow as the first, so the chart stays straight as far as the furthest.
        furthest = np.abs(modes.centres - geometry.centre).max(0)
        return cls(geometry.centre, np.maximum(_BEND * np.linalg.norm(geometry.root, axis=1), furthest), geometry.root)

    def place(self, z: Any) -> tuple[Any, Any, Any]:
        """v, the log Jacobian, and the argument of sinh, for NumPy or JAX arrays with any leading axes."""
        xp = z.__array_namespace__()
        # Not a matrix product, whose rounding depends on the number of rows.
        angle = (self.root * z[..., None, :]).sum(-1) / self.bend
        return self.centre + self.bend * xp.sinh(angle), xp.log(xp.cosh(angle)).sum(-1), angle

    def charted(self, z: Any, value: Any, gradient: Any) -> _Point:
        """The point at z, given the potential and its gradient in v."""
        xp, (_, jacobian, angle) = z.__array_namespace__(), self.place(z)
        return _Point(z, value - jacobian, (gradient * xp.cosh(angle) - xp.tanh(angle) / self.bend) @ self.root)

    def enter(self, v: Floats, value: float, gradient: Floats) -> _Point:
        z = np.linalg.solve(self.root, self.bend * np.arcsinh((v - self.centre) / self.bend))
        return self.charted(z, value, gradient)

    def leave(self, point: _Point) -> _Point:
        v, jacobian, angle = self.place(point.position)
        slope = np.linalg.solve(self.root.T, point.gradient) + np.tanh(angle) / self.bend
        return _Point(v, point.value + jacobian, slope / np.cosh(angle))


def _transitions(
    density: Any, point: _Point, chart: _Chart, size: Array, count: Array, noises: Array
) -> tuple[_Point, Array]:
    """The last point, and a row for each draw: the statistics, the energy, the potential and the position."""
    width = point.position.size

    def potential(z: Array) -> tuple[Array, Array]:
        v = chart.place(z)[0]
        return chart.charted(z, *density.potential(v))[1:]

    def draw(here: _Point, noise: Array) -> tuple[_Point, Array]:
        end, statistics = transition(potential, Phase(here.position, noise[:width], *here[1:]), size, noise[width:])
        row = jnp.hstack([*statistics, end.energy(), end.value, end.position])
        return _Point(end.position, end.value, end.gradient), row

    return scan_first(count, draw, point, noises)


class _Place(NamedTuple):
    point: _Point
    chart: _Chart
    geometry: Geometry
    """The one that the chart was made from."""


def _jump(density: Density, jumps: Mixture, place: _Place, rng: np.random.Generator) -> _Place:
    """An independence move, which carries a chain between modes, or along an arm, that a trajectory would not cross."""
    v, jacobian, _ = place.chart.place(place.point.position)
    new = jumps.draw(rng, 1)
    (there,), (gradient,) = density.gradients(new)
    gain = there + place.point.value + jacobian + jumps.log_density(v[None])[0] - jumps.log_density(new)[0]
    return place._replace(point=place.chart.enter(new[0], -there, -gradient)) if -rng.exponential() < gain else place


def _transition(
    density: Density,
    call: Any,
    jumps: Mixture | None,
    chain: Chain,
    geometry: Geometry,
    target: float | None,
    most: int,
) -> tuple[Chain, Draws]:
    place, (step_size,), rng = chain
    if geometry is not place.geometry:
        chart = _Chart.of(geometry, density.modes)
        place = _Place(chart.enter(*place.chart.leave(place.point)), chart, geometry)
    together = int(np.clip(_CALL_SECONDS / (10 * density.cost.gradient_seconds), 1, _MOST_TOGETHER))
    count, width = min(together, most) if jumps is None and target is None else 1, place.point.position.size
    if jumps is not None:
        for _ in range(3):
            place = _jump(density, jumps, place, rng)
    size = step_size.value(target is not None)
    noises = [np.append(rng.standard_normal(width), random_numbers(rng)) for _ in range(count)]
    noises += noises[-1:] * (_MOST_TOGETHER - count)
    point, rows = call(place.point, place.chart, size, count, np.array(noises))
    acceptance, diverging, depth, steps, energy, value = rows[:count, :-width].T
    v, jacobian, _ = place.chart.place(rows[:count, -width:])
    if target is not None:
        step_size = step_size.adapted(acceptance[0], target)
    return Chain(place._replace(point=point), (step_size,), rng), {
        "v": v,
        "lp": -(value + jacobian),
        "acceptance_rate": acceptance,
        "diverging": diverging.astype(bool),
        "energy": energy,
        "tree_depth": depth.astype(int),
        "n_steps": steps.astype(int),
        "step_size": np.full(count, size),
    }


def _transition_with(density: Density, jumps: Mixture | None) -> chains.Transition:
    return functools.partial(_transition, density, compiled(_transitions, density.traced), jumps)


def _sample(density: Density, request: Request) -> Run:
    modes, started = density.modes, []
    geometry = Geometry(modes.centres[0], modes.roots[0])
    chart = _Chart.of(geometry, modes)
    for index, rng in enumerate(chains.generators(request)):
        v = chains.dispersed_start(density, index, rng)
        (value,), (gradient,) = density.gradients(v[None])
        started.append(Chain(_Place(chart.enter(v, -value, -gradient), chart, geometry), (StepSize.of(0.5, 3.0),), rng))
    moves = _transition_with(density, modes if len(modes.shares) > 1 else None)
    ensemble = Ensemble(moves, tuple(started), geometry, request.target_accept)
    return chains.advance(chains.warm_up(ensemble, request, request.warmup, modes), request, request.draws)


def _mend(density: Density, request: Request, run: Run, failed: set[str]) -> tuple[Run, str] | None:
    ensemble, v = run.state, run.draws["v"]
    if "divergences" in failed and ensemble.target_accept < 0.99:
        ensemble = ensemble._replace(target_accept=0.95 if ensemble.target_accept < 0.95 else 0.99)
        ensemble = chains.warm_up(ensemble, request, max(request.warmup // 2, 50), density.modes)
        return chains.advance(
            ensemble, request, v.shape[1]
        ), f"the chains were run again with target_accept={ensemble.target_accept}"
    if not failed & {"R-hat", "bulk ESS", "tail ESS"}:
        return None
    # Jumps to where any chain has been let the others share the outlying regions that it found.
    jumps = around(np.concatenate(v), density.modes, np.random.default_rng([request.seed, 4]))
    run = run._replace(state=ensemble._replace(transition=_transition_with(density, jumps)))
    return chains.run_longer(density, request, run, failed)


def _lower(traced: Any, size: int) -> Any:
    zeros = np.zeros(size)
    noises = np.zeros((_MOST_TOGETHER, size + random_numbers(np.random.default_rng(0)).size))
    return lowered(
        _transitions, traced, _Point(zeros, np.float64(0), zeros), _Chart(zeros, zeros, np.eye(size)), 0.0, 0, noises
    )


def _seconds(cost: Cost) -> float:
    return float(2 + 6500 * np.sqrt(cost.parameters) * (cost.gradient_seconds + 1e-5))


NUTS = Sampler("nuts", _seconds, _sample, _mend, "follows the gradient, which suits many parameters", lower=_lower)
