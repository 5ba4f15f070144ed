"""The one place that picks a solver, and says why."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.wording import Code, Option
from gpzoo._inference.solvers.base import Approximation, Plan, Refusal, Request, Saved, Solver
from gpzoo._inference.solvers.dense import Dense
from gpzoo._inference.solvers.experts import LocalExperts
from gpzoo._inference.solvers.features import FeatureSpace
from gpzoo._inference.solvers.grid import Grid
from gpzoo._inference.solvers.hilbert import HilbertSpace
from gpzoo._inference.solvers.inducing import Inducing
from gpzoo._inference.solvers.replicates import pooled
from gpzoo._inference.solvers.state_space import StateSpace
from gpzoo._inference.solvers.vecchia import Vecchia
from gpzoo._runtime.memory import require_memory

SolverChoice: TypeAlias = str | Approximation
FAST: tuple[type[Solver], ...] = (FeatureSpace, StateSpace, Grid)
"""The exact solvers that serve only some problems. The dense solver serves the rest."""
APPROXIMATIONS: dict[str, Callable[[int], Approximation]] = {
    "inducing": Inducing,
    "optimised_inducing": functools.partial(Inducing, optimise=True),
    "hilbert_space": HilbertSpace,
    "vecchia": Vecchia,
    "local_experts": LocalExperts,
}
"""From the name that a config or a command gives an approximate solver to a function of its size."""
NAMES = ("auto", Dense.name, *(solver.name for solver in FAST))
_COMPILING = 1e6
"""The operations in a gradient that are worth spending to share compiled code with the other fits of a study."""
_MARGIN = 1.5


def as_solver(asked: object) -> SolverChoice:
    """Return the name of an exact solver, or an approximation, which may be given as text such as "vecchia:30"."""
    if isinstance(asked, Approximation) or (isinstance(asked, str) and asked in NAMES):
        return asked
    name, _, size = str(asked).partition(":")
    if name in APPROXIMATIONS and size.isdecimal():
        return APPROXIMATIONS[name](int(size))
    raise unknown("solver", asked, [*NAMES, *(f"{name}:M" for name in APPROXIMATIONS)])


def choose(request: Request, asked: SolverChoice, saved: Saved) -> Plan:
    """Return the plan of the solver asked for, or for "auto" that of the cheapest exact one."""
    needs = request.needs
    if isinstance(asked, str):
        plan = _cheapest(request) if asked == "auto" else _named(request, asked)
    elif (needs.dense_only and not asked._is_dense_in_parts) or (needs.noise_free and asked._needs_noise):
        raise InputError(f"{asked} cannot be used: {needs.dense_only or 'it needs noise above zero'}.")
    else:
        plan = asked._plan(request, saved)
    vecchia, inducing, hilbert = (
        Option("solver", Code(f"gz.{call}")) for call in ("Vecchia(30)", "Inducing(m)", "HilbertSpace(m)")
    )
    instead = (
        f"Use {vecchia} for a map, {inducing} or {hilbert} with a smaller m for a smooth function, Matérn kernels for "
        f"one input, {Option('hyper', 'map')} for the default model of a table, or fewer rows."
    )
    require_memory(plan.memory, f"The {plan.solver.name} solver on {len(request.x):,} rows", instead)
    return plan


def for_a_table(request: Request) -> SolverChoice:
    """Return what "auto" means under the kernels for tables: local experts, unless an exact fit is about as quick."""
    experts = LocalExperts()
    if request.needs.samples or request.needs.noise_free or len(request.x) <= 1.2 * experts._size(request):
        return "auto"
    within = Dense.offer(replace(request, x=request.x[: experts._size(request)]))
    return experts if _cheapest(request).seconds > 2 * within.seconds else "auto"


def _offer(solver: type[Solver], request: Request) -> Plan | Refusal:
    return Refusal(request.needs.dense_only) if request.needs.dense_only else solver.offer(request)


def _cheapest(request: Request) -> Plan:
    offers = {solver.name: _offer(solver, request) for solver in FAST}
    against = "; ".join(
        f"{name}: {o.reason if isinstance(o, Refusal) else 'slower here'}" for name, o in offers.items()
    )
    reason = request.needs.dense_only or f"no faster exact solver applies ({against})"
    plans = [offer for offer in offers.values() if isinstance(offer, Plan)]
    dense = replace(Dense.offer(request), reason=reason)
    plans.append(dense)
    best = min(plans, key=lambda plan: (plan.operations or math.inf) + _COMPILING * (len(plan.rows) < request.room))
    for plan in plans:
        if (
            plan.operations is None
            and plan.seconds < best.seconds
            and _MARGIN * plan.value_seconds < best.value_seconds
        ):
            best = plan
    return pooled(dense, request) if best is dense else best


def _named(request: Request, name: str) -> Plan:
    offer = next((_offer(solver, request) for solver in FAST if solver.name == name), None)
    if offer is None:
        return pooled(Dense.offer(request), request)
    if isinstance(offer, Plan):
        return offer
    if not offer.gives_way:
        raise InputError(
            f"{Option('solver', name)} cannot be used: {offer.reason}. {Option('solver', 'auto')} picks one that can."
        )
    warning = f"The dense solver was used in place of the {name} solver, because {offer.reason}."
    return pooled(replace(Dense.offer(request), reason=offer.reason, warning=warning), request)
