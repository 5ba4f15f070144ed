"""The one place that picks a solver, and says why."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats
from gpzoo._inference.solvers.approximate import (
    HilbertFeatures,
    HilbertSpace,
    Inducing,
    InducingPoints,
    inducing_rows,
)
from gpzoo._inference.solvers.base import Solver
from gpzoo._inference.solvers.dense import Dense
from gpzoo._inference.solvers.features import FeatureSpace
from gpzoo._inference.solvers.grid import Grid, find_grid
from gpzoo._inference.solvers.state_space import StateSpace, state_size
from gpzoo._runtime.memory import require_memory
from gpzoo.kernels import Kernel

SolverChoice: TypeAlias = str | Inducing | HilbertSpace
NAMES = ("auto", "dense", "grid", "features", "state_space")


@dataclass(frozen=True)
class Needs:
    """What the likelihood and the inference ask of a solver. Each field is a reason, or empty."""

    dense_only: str = ""
    not_grid: str = ""
    noise_free: bool = False
    matrices: float = 2
    """The n × n arrays that the dense solver would hold at once."""


@dataclass(frozen=True)
class Plan:
    solver: Solver
    rows: Any
    """The training rows in the solver's order, then copies of the last as padding."""
    reason: str
    memory: float
    warning: str = ""

    @property
    def seconds(self) -> float:
        """Roughly the time of one value and gradient on one core. It is reckoned from sizes, never from a clock."""
        n = len(self.rows)
        if self.solver.name == "dense":
            return float(0.035 * (n / 1000) ** (2.2 if n < 1000 else 2.8))
        return {"grid": 2e-9 * n**2, "state_space": 3e-7 * n}.get(self.solver.name, 3e-10 * (self.memory / 48) ** 2 / n)

    @property
    def value_seconds(self) -> float:
        """The same for one value without its gradient, among many in one call."""
        return self.seconds / 3


def check_choice(asked: Any) -> None:
    if not isinstance(asked, Inducing | HilbertSpace) and not (isinstance(asked, str) and asked in NAMES):
        raise unknown("solver", asked, [*NAMES, "gz.Inducing(m)", "gz.HilbertSpace(m)"])


def padded_length(n: int) -> int:
    """A length shared by data of nearly the same size, so that folds share compiled code. It adds at most an eighth."""
    step = 1 << max(4, n.bit_length() - 4)
    return step * -(-n // step)


def _pad(order: Any, length: int) -> Any:
    return np.concatenate([order, np.repeat(order[-1], length - len(order))])


def _features_of(kernel: Kernel, x: Any) -> Any:
    return kernel._features(x)


def _feature_count(kernel: Kernel, x: Floats) -> int | None:
    with jax.enable_x64(True):
        shape = jax.eval_shape(_features_of, kernel, x[:2])
    return None if shape is None or not shape.shape[1] else int(shape.shape[1])


def _grid_size(m: int) -> int:
    """A length whose double has small prime factors only."""
    base = 1 << max(m.bit_length() - 1, 4)
    return next(size for size in (base * k // 8 for k in (8, 9, 10, 12, 16)) if size >= m)


def choose(kernel: Kernel, x: Floats, asked: SolverChoice, needs: Needs, pad: bool, inducing: Any = None) -> Plan:
    """The solver asked for, or for "auto" the cheapest exact one. `kernel` has numbers for its parameters."""
    length = padded_length(len(x)) if pad else len(x)
    if isinstance(asked, str):
        plan = _exact(kernel, x, asked, needs, length, pad)
    else:
        plan = _approximate(kernel, x, asked, needs, _pad(np.arange(len(x)), length), inducing)
    instead = (
        "Use solver=gz.Inducing(m) or gz.HilbertSpace(m) with a smaller m, Matérn kernels for one input, or fewer rows."
    )
    require_memory(plan.memory, f"The {plan.solver.name} solver on {len(x):,} rows", instead)
    return plan


def _approximate(
    kernel: Kernel, x: Floats, asked: Inducing | HilbertSpace, needs: Needs, rows: Any, known: Any
) -> Plan:
    if needs.dense_only or needs.noise_free:
        raise InputError(f"{asked} cannot be used: {needs.dense_only or 'it needs noise above zero'}.")
    if isinstance(asked, Inducing):
        points = x[inducing_rows(x, asked.m)] if known is None else known
        reason = f"asked for: an approximation with {len(points)} inducing points"
        return Plan(InducingPoints(points), rows, reason, 48.0 * len(rows) * len(points))
    count = _feature_count(kernel, x)
    if count is None:
        raise InputError(
            "HilbertSpace serves sums and products of squared exponential, Matérn, one-column periodic and "
            "finite-feature kernels, with at most 20,000 features in all. Use gz.Inducing for this kernel."
        )
    return Plan(HilbertFeatures(), rows, f"asked for: an approximation with {count} features", 48.0 * len(rows) * count)


def _exact(kernel: Kernel, x: Floats, asked: str, needs: Needs, length: int, pad: bool) -> Plan:
    n = len(x)
    positions = sorted({position for part in kernel._walk() for position in part._positions or ()})
    rows = _pad(np.arange(n), length if n <= 1536 else n)  # Beyond that, padding costs more than compiling.
    # Each option is its cost in rough floating-point operations and its plan, or else the reason against it.
    options: dict[str, tuple[float, Plan] | str] = {}
    if needs.dense_only:
        options = dict.fromkeys(NAMES[2:], needs.dense_only)
    elif asked != "dense":
        options = {
            "features": _features(kernel, x, needs, length),
            "state_space": _state_space(kernel, x, positions, length),
            "grid": _grid(kernel, x, positions, needs, pad),
        }
    against = "; ".join(f"{name}: {why if isinstance(why, str) else 'slower here'}" for name, why in options.items())
    reason = "asked for" if asked == "dense" else needs.dense_only or f"no faster exact solver applies ({against})"
    dense = Plan(Dense(), rows, reason, 8.0 * needs.matrices * len(rows) ** 2)
    options["dense"] = (float(n) ** 3, dense)
    if asked == "auto":
        return min((option for option in options.values() if not isinstance(option, str)), key=lambda o: o[0])[1]
    option = options[asked]
    if option == _REPEATS:
        warning = f"The dense solver was used in place of the grid solver, because {_REPEATS}."
        return Plan(Dense(), rows, _REPEATS, dense.memory, warning)
    if isinstance(option, str):
        raise InputError(f'solver="{asked}" cannot be used: {option}. solver="auto" picks one that can.')
    return option[1]


def _features(kernel: Kernel, x: Floats, needs: Needs, length: int) -> tuple[float, Plan] | str:
    n, count = len(x), _feature_count(kernel, x)
    if count is None:
        return "the kernel has no finite set of features"
    if needs.noise_free:
        return "it needs noise above zero"
    plan = Plan(FeatureSpace(), _pad(np.arange(n), length), f"the kernel has {count} features", 48.0 * length * count)
    return float(n * count**2 + count**3), plan


def _state_space(kernel: Kernel, x: Floats, positions: list[int], length: int) -> tuple[float, Plan] | str:
    size = state_size(kernel)
    if not size or len(positions) != 1:
        return "the kernel is not made of Matérn kernels on one column"
    rows = _pad(np.argsort(x[:, positions[0]], kind="stable"), length)
    plan = Plan(StateSpace(positions[0]), rows, "Matérn kernels on one column", 64.0 * length * (size + 1) ** 2)
    return len(x) * (3000.0 + 50 * size**3), plan


_REPEATS = "some inputs are equal or nearly so"


def _grid(kernel: Kernel, x: Floats, positions: list[int], needs: Needs, pad: bool) -> tuple[float, Plan] | str:
    if len(positions) != 1 or not all(part.stationary for part in kernel._walk()):
        return "the kernel is not stationary on one column"
    if needs.not_grid or needs.noise_free:
        return needs.not_grid or "it needs noise above zero"
    n, time = len(x), x[:, positions[0]]
    if (found := find_grid(time)) is None:
        distinct = np.unique(time)
        distinct = distinct[np.diff(distinct, prepend=-np.inf) > 1e-7 * np.ptp(time)]
        return _REPEATS if len(distinct) < n and find_grid(distinct) else "the inputs are not on a regular grid"
    cells, step, remark = found
    m = int(cells.max()) + 1
    if m > 50 * n:
        return "the grid is nearly all gaps"
    size, gaps = _grid_size(m), np.setdiff1d(np.arange(m), cells)
    length = size if pad else n
    gap_slots = 8 * -(-len(gaps) // 8) or 1
    solver = Grid(
        positions[0],
        np.pad(cells, (0, length - n), constant_values=size),
        np.pad(gaps, (0, gap_slots - len(gaps)), constant_values=size),
        m,
        step,
        size,
    )
    reason = f"a stationary kernel on a regular grid of {m} cells with {len(gaps)} gaps{remark}"
    cost = 2e5 + 10.0 * m**2 + len(gaps) * m * (2 * len(gaps) + 50 * math.log2(m))
    return cost, Plan(solver, _pad(np.arange(n), length), reason, 8.0 * size * (4 * gap_slots + 100))
