"""NUTS on the hyperparameters, with the function integrated out.

Chains start around the modes, with the Hessian there as their metric, so warm-up is short. A short run of transitions
is the unit of compiled code, so no number of draws or chains compiles it again.
"""

import time
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.parameters import Floats
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.optimise import Optimiser, Optimum
from gpzoo._inference.problem import Problem, potential_and_gradient
from gpzoo._inference.samplers.chains import Chain, Geometry, StepSize
from gpzoo._inference.samplers.jumps import Jumps
from gpzoo._inference.samplers.trajectory import Phase, random_numbers, transition
from gpzoo._model.coordinates import Space
from gpzoo._runtime.compiling import compiled, lowered, scan_first

_TOLERANCE = 2e-4
"""Looser than for optimising: acceptance depends on the evidence alone, which this leaves right to about 1e-4."""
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
    def of(cls, geometry: Geometry, modes: list[Geometry]) -> "_Chart":
        # Another mode may be as narrow as the first, so the chart stays straight as far as the furthest.
        furthest = np.abs([mode.centre - geometry.centre for mode in modes]).max(0)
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
    fixed: tuple[Problem, Space, Sites], point: _Point, chart: _Chart, size: Array, count: Array, noises: Array
) -> tuple[_Point, Array]:
    """The last point, and a row for each draw: the statistics, the energy, the potential and the position."""
    (problem, space, sites), width = fixed, point.position.size

    def potential(z: Array) -> tuple[Array, Array]:
        v = chart.place(z)[0]
        return chart.charted(z, *potential_and_gradient(problem, space, v, sites, jnp.asarray(_TOLERANCE))[:2])[1:]

    def draw(here: _Point, noise: Array) -> tuple[_Point, Array]:
        end, statistics = transition(potential, Phase(here.position, noise[:width], *here[1:]), size, noise[width:])
        row = jnp.hstack([*statistics, end.energy(), end.value, end.position])
        return _Point(end.position, end.value, end.gradient), row

    return scan_first(count, draw, point, noises)


def dispersed_start(optimiser: Optimiser, mode: Optimum, rng: np.random.Generator) -> Optimum:
    """A point wider of the mode than a posterior draw would be, so that R-hat means something."""
    offset = 1.5 * mode.root() @ rng.standard_normal(mode.v.size)
    for shrink in 0.5 ** np.arange(8):
        point = optimiser.evaluate(mode.v + shrink * offset, mode.inference.sites)
        if point.value < mode.value + 10 + 5 * mode.v.size:
            return point
    return mode


class _Nuts(Chain):
    def __init__(self, transitions: Any, jumps: Jumps, start: Optimum, rng: np.random.Generator) -> None:
        self.transitions, self.jumps, self.rng = transitions, jumps, rng
        self.geometry = jumps.modes[0]
        self.chart = _Chart.of(self.geometry, jumps.modes)
        self.point = self.chart.enter(start.v, start.value, start.gradient)
        self.step_sizes = (StepSize(0.5, largest=3.0),)
        self.together = 1

    def cover(self, v: Floats, lp: Floats) -> int:
        return self.jumps.cover(v, lp)

    def _jump(self) -> None:
        v, jacobian, _ = self.chart.place(self.point.position)
        if there := self.jumps.move(v, self.point.value + jacobian, self.rng):
            self.point = self.chart.enter(there.v, there.value, there.gradient)

    def advance(self, geometry: Geometry, target: float | None, most: int) -> dict[str, Any]:
        if geometry is not self.geometry:
            chart = _Chart.of(geometry, self.jumps.modes)
            self.geometry, self.chart, self.point = geometry, chart, chart.enter(*self.chart.leave(self.point))
        jumping = len(self.jumps.parts) > 1
        for _ in range(3 if jumping else 0):
            self._jump()
        count = 1 if jumping or target is not None else min(self.together, most)
        size, width = self.step_sizes[0].value(target is not None), self.point.position.size
        noises = [np.append(self.rng.standard_normal(width), random_numbers(self.rng)) for _ in range(count)]
        noises += noises[-1:] * (_MOST_TOGETHER - count)
        began = time.perf_counter()
        self.point, rows = self.transitions(self.point, self.chart, size, count, np.array(noises))
        self.together = int(np.clip(_CALL_SECONDS * count / (time.perf_counter() - began), 1, _MOST_TOGETHER))
        acceptance, diverging, depth, steps, energy, value = rows[:count, :-width].T
        v, jacobian, _ = self.chart.place(rows[:count, -width:])
        if target is not None:
            self.step_sizes[0].learn(acceptance[0], target)
        return {
            "v": v,
            "lp": -(value + jacobian),
            "acceptance_rate": acceptance,
            "diverging": diverging.astype(bool),
            "energy": energy,
            "tree_depth": depth.astype(int),
            "n_steps": steps.astype(int),
            "step_size": np.full(count, size),
        }


def lower_transitions(problem: Problem, space: Space, start: Sites) -> Any:
    """It needs shapes alone, so it need not wait for the modes."""
    zeros = np.zeros(problem.layout.size)
    noises = np.zeros((_MOST_TOGETHER, zeros.size + random_numbers(np.random.default_rng(0)).size))
    point, chart = _Point(zeros, np.float64(0), zeros), _Chart(zeros, zeros, np.eye(zeros.size))
    return lowered(_transitions, (problem, space, start), point, chart, 0.0, 0, noises)


def nuts_chains(optimiser: Optimiser, modes: list[Optimum], rngs: list[np.random.Generator]) -> list[Chain]:
    transitions = compiled(_transitions, (optimiser.setup.problem, optimiser.space, modes[0].inference.sites))
    jumps = Jumps(optimiser, modes)
    return [
        _Nuts(transitions, jumps, dispersed_start(optimiser, modes[index % len(modes)], rng), rng)
        for index, rng in enumerate(rngs)
    ]
