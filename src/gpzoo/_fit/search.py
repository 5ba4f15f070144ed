"""The first step of a fit: find the optima, on a solver whose arithmetic holds there."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpzoo._core.checks import Check, at_most
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option
from gpzoo._fit.settings import Settings
from gpzoo._inference.adapting import adapted
from gpzoo._inference.optimise import Optimiser, Optimum
from gpzoo._inference.periods import search_periods
from gpzoo._inference.probes import search_locations, search_low_noise, search_short_scales, search_swaps
from gpzoo._inference.setup import Setup
from gpzoo._inference.target import cost_of
from gpzoo._model.coordinates import Space

_JITTERS = (1e-12, 1e-10, 1e-8, 1e-6)
_MOST_FOR_DENSE_FALLBACK = 8000
_CAUSES = "the noise is tiny beside the amplitude, or a season has very fine detail"
_CHEAP_GRADIENT = 2e-3
"""Up to this many seconds, the usual restarts are made even where an earlier fit's optima are known."""


class Search(NamedTuple):
    optimiser: Optimiser
    """Its `setup` has the solver and the jitter that served."""
    optima: list[Optimum]


def usual_restarts(setup: Setup) -> int:
    if setup.pools_columns and not setup.samples_hyperparameters:
        return 1
    return 4 if setup.plan.memory < 2e8 and not (setup.plan.solver.is_local and setup.plan.seconds > 0.05) else 1


def find_optima(
    setup: Setup, space: Space, settings: Settings, known: Sequence[Floats] = (), afresh: bool = True
) -> Search:
    """Optimise from each known point and, if `afresh`, from the usual starts.

    Where the solver has a sketch, only the last steps are taken on all the rows.
    """
    if not (setup.has_sketch and setup.learned):
        return _search(setup, space, settings, known, afresh)
    rough = _search(setup.sketched(True), space, settings, known, afresh)
    optimiser = Optimiser(rough.optimiser.setup.sketched(False), space)
    optima = optimiser.refine(rough.optima)
    if _is_blocked(optimiser, optima):
        return _search(optimiser.setup, space, settings, [optimum.v for optimum in rough.optima])
    return Search(optimiser, optima)


def explore(optimiser: Optimiser, optima: list[Optimum]) -> list[Optimum]:
    """Return these optima, with any others at other periods, locations or lengthscales, or with two terms exchanged."""
    for search in (search_periods, search_locations, search_short_scales, search_swaps, search_low_noise):
        with optimiser.threading():
            ends = search(optimiser, optima)
        optima = optimiser.distinct(ends)
    return optima


def _is_blocked(optimiser: Optimiser, optima: list[Optimum]) -> bool:
    """Whether values that could not be computed kept the optimiser from arriving."""
    return not optima or bool(optima[0].failures and optima[0].shortfall() > optimiser.tolerance)


def _search(setup: Setup, space: Space, settings: Settings, known: Sequence[Floats], afresh: bool = True) -> Search:
    """Optimise, and start again on the dense solver, or else with jitter, if the arithmetic fails.

    An approximation that can be fitted to the optimum is, and the search then goes on from there.
    """
    rounds = 0
    arrived: dict[int, Floats] = {}
    while True:
        restarts = settings.restarts or usual_restarts(setup)
        if len(known) and not settings.restarts and cost_of(setup).gradient_seconds > _CHEAP_GRADIENT:
            restarts = 1
        optimiser = Optimiser(setup, space, arrived)
        rng = np.random.default_rng([settings.seed, 0])
        optima = optimiser.search(restarts if afresh and not rounds else 0, settings.init or {}, rng, known)
        # A lone start of the caller's asks for the estimate near it. A posterior is the same wherever one starts.
        if optima and setup.learned and (restarts > 1 or not settings.init or space.jacobian_weight):
            optima = explore(optimiser, optima)
        blocked = _is_blocked(optimiser, optima)
        jitter = float(setup.problem.jitter)
        arrived = {}
        dense = on_dense_solver(setup, "at the optimum") if blocked or optima[0].inference.error > 1 else None
        if dense:
            setup = dense
        elif blocked and setup.is_exact and jitter < _JITTERS[-1]:
            more = min(level for level in _JITTERS if level > jitter)
            setup = setup.solved_by(setup.asked, more, saved=setup.plan.solver.saved())
            arrived = optimiser.arrived  # Only the starts that were blocked need the whole descent again.
        elif optima:
            better = adapted(optimiser, optima[0], rounds)
            if better is None:
                return Search(optimiser, optima)
            setup = setup.solved_by(setup.asked, jitter, saved=better[0])
            known = [better[1], *(optimum.v for optimum in optima[1:])]
            rounds += 1
        else:
            raise InputError(
                "The marginal likelihood is not finite at any starting point. Check that the kernel is valid "
                "(kernels.check_mercer), that no function in it overflows, and that the priors suit the units."
            )


def on_dense_solver(setup: Setup, where: str) -> Setup | None:
    """The setup on the dense solver, if its own lost accuracy, the choice was left open and that is affordable."""
    solver = setup.plan.solver
    if setup.asked == "auto" and solver.estimates_error and setup.n <= _MOST_FOR_DENSE_FALLBACK:
        with contextlib.suppress(InputError):
            dense = setup.solved_by("dense", float(setup.problem.jitter))
            return replace(dense, fallback=f"the {solver.name} solver lost accuracy {where}, where {_CAUSES}")
    return None


def solver_check(setup: Setup, error: float) -> list[Check]:
    if not setup.plan.solver.estimates_error:
        return []
    advice = f"This solver loses accuracy where {_CAUSES}. Use {Option('solver', 'dense')}."
    return [at_most("the solver's error, over what it tolerates", error, 1, advice)]
