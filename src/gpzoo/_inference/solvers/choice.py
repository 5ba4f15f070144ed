"""The one place that picks a solver, and says why."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats
from gpzoo._inference.solvers.approximate import HilbertSpace, Inducing
from gpzoo._inference.solvers.base import Needs, Plan, Refusal, Request, Solver, padded_length
from gpzoo._inference.solvers.dense import Dense
from gpzoo._inference.solvers.features import FeatureSpace
from gpzoo._inference.solvers.grid import Grid
from gpzoo._inference.solvers.replicates import pooled
from gpzoo._inference.solvers.state_space import StateSpace
from gpzoo._inference.solvers.vecchia import Vecchia
from gpzoo._runtime.memory import require_memory
from gpzoo.kernels import Kernel

__all__ = ["NAMES", "Needs", "Plan", "SolverChoice", "check_choice", "choose", "padded_length"]

SolverChoice: TypeAlias = str | Inducing | HilbertSpace | Vecchia
FAST: tuple[type[Solver], ...] = (FeatureSpace, StateSpace, Grid)
"""The exact solvers that serve only some problems. The dense solver serves the rest."""
_COMPILING = 1e6
"""The operations in a gradient that are worth spending to share compiled code with the other fits of a study."""
NAMES = ("auto", Dense.name, *(solver.name for solver in FAST))
_MARGIN = 1.5


def check_choice(asked: Any) -> None:
    if not isinstance(asked, Inducing | HilbertSpace | Vecchia) and not (isinstance(asked, str) and asked in NAMES):
        raise unknown("solver", asked, [*NAMES, "gz.Inducing(m)", "gz.HilbertSpace(m)", "gz.Vecchia(m)"])


def choose(
    kernel: Kernel, x: Floats, asked: SolverChoice, needs: Needs, pad: bool, saved: Mapping[str, Any], room: int = 0
) -> Plan:
    """The solver asked for, or for "auto" the cheapest exact one.

    `kernel` has numbers for its parameters. `saved` holds any of the solver's arrays that are known already.
    """
    request = Request(kernel, x, needs, pad, room)
    if isinstance(asked, str):
        plan = _cheapest(request) if asked == "auto" else _named(request, asked)
        plan = pooled(plan, request) if isinstance(plan.solver, Dense) else plan
    elif needs.dense_only or (needs.noise_free and not isinstance(asked, Vecchia)):
        raise InputError(f"{asked} cannot be used: {needs.dense_only or 'it needs noise above zero'}.")
    else:
        plan = asked._plan(request, saved)
    instead = (
        "Use solver=gz.Vecchia(30) for a map, gz.Inducing(m) or gz.HilbertSpace(m) with a smaller m for a smooth "
        "function, Matérn kernels for one input, or fewer rows."
    )
    require_memory(plan.memory, f"The {plan.solver.name} solver on {len(x):,} rows", instead)
    return plan


def _offer(solver: type[Solver], request: Request) -> Plan | Refusal:
    return Refusal(request.needs.dense_only) if request.needs.dense_only else solver.offer(request)


def _cheapest(request: Request) -> Plan:
    offers = {solver.name: _offer(solver, request) for solver in FAST}
    against = "; ".join(
        f"{name}: {o.reason if isinstance(o, Refusal) else 'slower here'}" for name, o in offers.items()
    )
    reason = request.needs.dense_only or f"no faster exact solver applies ({against})"
    plans = [offer for offer in offers.values() if isinstance(offer, Plan)]
    plans.append(replace(Dense.offer(request), reason=reason))
    best = min(plans, key=lambda plan: (plan.operations or math.inf) + _COMPILING * (len(plan.rows) < request.room))
    for plan in plans:
        if (
            plan.operations is None
            and plan.seconds < best.seconds
            and _MARGIN * plan.value_seconds < best.value_seconds
        ):
            best = plan
    return best


def _named(request: Request, name: str) -> Plan:
    offer = next((_offer(solver, request) for solver in FAST if solver.name == name), None) or Dense.offer(request)
    if isinstance(offer, Plan):
        return offer
    if not offer.gives_way:
        raise InputError(f'solver="{name}" cannot be used: {offer.reason}. solver="auto" picks one that can.')
    warning = f"The dense solver was used in place of the {name} solver, because {offer.reason}."
    return replace(Dense.offer(request), reason=offer.reason, warning=warning)
