"""NUTS on the hyperparameters, with the function integrated out.

Chains start around the modes, with the Hessian there as their metric, so warm-up is short. Where there are several
modes, independence moves carry the chains between them. A short run of transitions is the unit of compiled code, so no
number of draws or chains compiles it again.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Lowered

from gpzoo._core.parameters import Floats
from gpzoo._core.types import AnyArray, PyTree
from gpzoo._inference.samplers.base import Cost, Density, Draws
from gpzoo._inference.samplers.chains import Chain, Geometry, Markov, StepSize, dispersed_start
from gpzoo._inference.samplers.proposal import Mixture
from gpzoo._inference.samplers.trajectory import UNIFORMS, Phase, transition
from gpzoo._runtime.compiling import compiled, lowered, scan_first

_BEND = 2.0
"""The distance from the centre, in standard deviations, beyond which steps lengthen."""
_MOST_TOGETHER = 16
_CALL_SECONDS = 0.2
"""Draws share a call for about this long, so that the progress bar and Ctrl-C still answer. The draws are the same."""
_JUMPS = 3
"""The independence moves before each trajectory."""


class _Point(NamedTuple):
    """A position with the potential and its gradient there, either in v or in a chart's coordinates."""

    position: AnyArray
    value: AnyArray
    gradient: AnyArray


class _Chart(NamedTuple):
    """The coordinates z that a trajectory moves in: v = centre + bend × sinh(root z / bend).

    Near the centre z is v, whitened. Far out, steps lengthen with the distance: a parameter that the data pin down in
    the bulk often has only its prior in a tail, which steps of the bulk's size would take thousands of draws to cross.
    """

    centre: Floats
    bend: Floats
    root: Floats

    @classmethod
    def of(cls, geometry: Geometry, modes: Mixture) -> "_Chart":
        # Another mode may be as narrow as the first, so the chart stays straight as far as the furthest.
        furthest = np.abs(modes.centres - geometry.centre).max(0)
        return cls(geometry.centre, np.maximum(_BEND * np.linalg.norm(geometry.root, axis=1), furthest), geometry.root)

    def place(self, z: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
        """v, the log Jacobian, and the argument of sinh, for NumPy or JAX arrays with any leading axes."""
        xp = z.__array_namespace__()
        # Not a matrix product, whose rounding depends on the number of rows.
        angle = (self.root * z[..., None, :]).sum(-1) / self.bend
        return self.centre + self.bend * xp.sinh(angle), xp.log(xp.cosh(angle)).sum(-1), angle

    def charted(self, z: AnyArray, value: AnyArray, gradient: AnyArray) -> _Point:
        """The point at z, given the potential and its gradient in v."""
        xp = z.__array_namespace__()
        _, jacobian, angle = self.place(z)
        return _Point(z, value - jacobian, (gradient * xp.cosh(angle) - xp.tanh(angle) / self.bend) @ self.root)

    def enter(self, v: Floats, value: float, gradient: Floats) -> _Point:
        z = np.linalg.solve(self.root, self.bend * np.arcsinh((v - self.centre) / self.bend))
        return self.charted(z, value, gradient)

    def leave(self, point: _Point) -> _Point:
        v, jacobian, angle = self.place(point.position)
        slope = np.linalg.solve(self.root.T, point.gradient) + np.tanh(angle) / self.bend
        return _Point(v, point.value + jacobian, slope / np.cosh(angle))


def _transitions(
    density: PyTree, point: _Point, chart: _Chart, size: Array, count: Array, noises: Array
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


class _Chain:
    def __init__(
        self, density: Density, call: Callable[..., PyTree], geometry: Geometry, v: Floats, rng: np.random.Generator
    ) -> None:
        self.step_sizes: tuple[StepSize, ...] = (StepSize(0.5, 3.0),)
        self._density, self._call, self._geometry, self._rng = density, call, geometry, rng
        self._chart = _Chart.of(geometry, density.modes)
        (value,), (gradient,) = density.gradients(v[None])
        self._point = self._chart.enter(v, -value, -gradient)

    def _jump(self) -> None:
        """Make an independence move, which may carry the chain to a mode that no trajectory would reach."""
        modes = self._density.modes
        v, jacobian, _ = self._chart.place(self._point.position)
        new = modes.draw(self._rng, 1)
        (there,), (gradient,) = self._density.gradients(new)
        gain = there + self._point.value + jacobian + modes.log_density(v[None])[0] - modes.log_density(new)[0]
        if -self._rng.exponential() < gain:
            self._point = self._chart.enter(new[0], -there, -gradient)

    def advance(self, geometry: Geometry, target_accept: float | None, most: int) -> Draws:
        if geometry is not self._geometry:
            uncharted = self._chart.leave(self._point)
            self._geometry = geometry
            self._chart = _Chart.of(geometry, self._density.modes)
            self._point = self._chart.enter(*uncharted)
        count = 1
        if len(self._density.modes.shares) > 1:
            for _ in range(_JUMPS):
                self._jump()
        elif target_accept is None:
            count = int(
                np.clip(_CALL_SECONDS / (10 * self._density.cost.gradient_seconds), 1, min(_MOST_TOGETHER, most))
            )
        width = self._point.position.size
        noises = np.zeros((_MOST_TOGETHER, width + UNIFORMS))
        for noise in noises[:count]:
            noise[:width] = self._rng.standard_normal(width)
            noise[width:] = self._rng.random(UNIFORMS)
        size = self.step_sizes[0].value(adapting=target_accept is not None)
        self._point, rows = self._call(self._point, self._chart, size, count, noises)
        acceptance, diverging, depth, steps, energy, value = rows[:count, :-width].T
        v, jacobian, _ = self._chart.place(rows[:count, -width:])
        if target_accept is not None:
            self.step_sizes[0].adapt(acceptance[0], target_accept)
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


class Nuts(Markov):
    name = "nuts"
    description = "follows the gradient, which suits many parameters"

    def seconds(self, cost: Cost) -> float:
        return float(2 + 6500 * np.sqrt(cost.parameters) * (cost.gradient_seconds + 1e-5))

    def start(self, density: Density, geometry: Geometry, rngs: list[np.random.Generator]) -> list[Chain]:
        call = compiled(_transitions, density.traced)
        return [_Chain(density, call, geometry, dispersed_start(density, i, rng), rng) for i, rng in enumerate(rngs)]

    def programs(self, traced: PyTree, size: int) -> list[Lowered]:
        zeros = np.zeros(size)
        point, chart = _Point(zeros, np.float64(0), zeros), _Chart(zeros, zeros, np.eye(size))
        return [lowered(_transitions, traced, point, chart, 0.0, 0, np.zeros((_MOST_TOGETHER, size + UNIFORMS)))]
