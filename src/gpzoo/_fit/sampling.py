"""The step of a fit that draws from the posterior, checks the draws, and tries again if they fail."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpzoo._core.checks import Check
from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option
from gpzoo._diagnostics.chains import EFFECTIVE, MENDABLE, chain_checks, weight_checks
from gpzoo._diagnostics.modes import MISSED, weigh_modes
from gpzoo._diagnostics.optima import latent_check, modes_warning, optima_table, real_modes
from gpzoo._fit.record import Remarks
from gpzoo._fit.reuse import WarmStart
from gpzoo._fit.search import Search, find_optima, on_dense_solver, solver_check
from gpzoo._fit.settings import Settings
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.samplers import SAMPLERS, quickest
from gpzoo._inference.samplers.base import Request, Run, Sampler
from gpzoo._inference.samplers.independence import log_evidence
from gpzoo._inference.setup import Setup
from gpzoo._inference.target import Target
from gpzoo._model.coordinates import make_space
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.memory import require_memory
from gpzoo._runtime.threads import blas_threads

_MOST_RUNS = 4
"""Of one sampler, from one set of modes."""
_MOST_FRESH_STARTS = 2
_PATIENCE = 120.0
"""The seconds of another sampler that are worth spending whenever the one that was chosen for a fit has failed."""


class Sampled(NamedTuple):
    posterior: Posterior
    statistics: dict[str, Floats]
    sampler: Sampler
    evidence: tuple[float, float] | None
    optima: tuple[dict[str, float], ...]
    remarks: Remarks


def sample(
    search: Search, sampler: Sampler, settings: Settings, warm_start: Floats | None, scored_only: bool
) -> Sampled:
    """Draw from the posterior of the hyperparameters, of the function, or of both.

    While a check fails, the sampler's next run is taken. Once one passes, or there is no other, the modes are weighed
    by a second route. If that finds new ones and a check has failed, the runs begin again from all of them.
    """
    optimiser, optima = search
    setup = optimiser.setup
    request = _request(setup, sampler, settings, warm_start, scored_only)
    names = setup.entry_names() if setup.samples_hyperparameters else []

    def begin(remedy: str) -> tuple[Target, Iterator[tuple[Sampler, Run]]]:
        target = Target(setup, optimiser.space, real_modes(optima) if names else optima[:1], settings.progress)
        return target, _runs(sampler, target, request, remedy, may_hand_over=settings.sampler == "auto")

    target, runs = begin("")
    used, run = next(runs)
    shares, fresh_starts, mended = None, 0, []
    while True:
        checks = chain_checks(run.draws, names) + weight_checks(run.log_weights, request.chains)
        better = next(runs, None) if settings.mends and _failed(checks) else None
        if better is None and names:
            known = len(optima)
            draws = np.concatenate(run.draws["v"])
            optima, shares, check = weigh_modes(optimiser, optima, target, draws, [settings.seed, 5, fresh_starts])
            checks.append(check)
            if settings.mends and _failed(checks) and len(optima) > known and fresh_starts < _MOST_FRESH_STARTS:
                fresh_starts += 1
                target, runs = begin("sampling began again, with further modes that were found")
                better = next(runs)
        if better is None:
            break
        used, run = better
        mended.append(f"A check failed ({', '.join(_failed(checks))}), so {run.remedy}.")
    posterior, about_draws = _as_posterior(target, run)
    statistics = {name: value for name, value in run.draws.items() if name not in ("v", "f")}
    remarks = Remarks(checks + about_draws, [] if shares is None else modes_warning(shares), mended=mended)
    return Sampled(posterior, statistics, used, _evidence(setup, run), optima_table(optimiser, optima, shares), remarks)


def _request(
    setup: Setup, sampler: Sampler, settings: Settings, warm_start: Floats | None, scored_only: bool
) -> Request:
    usual = Request()
    request = Request(
        settings.chains,
        settings.draws or (sampler.scoring_draws if scored_only else usual.draws),
        usual.warmup if settings.warmup is None else settings.warmup,
        settings.target_accept or usual.target_accept,
        settings.seed,
        # Chains differ in length, and wait between calls. More threads than cores keep every core busy.
        2 * setup.threads if setup.threads > 1 and setup.is_small else setup.threads,
        settings.progress,
        warm_start,
        scored_only,
        settings.mends and not settings.draws and not scored_only,
    )
    kept = setup.start.mean.size if setup.samples_function else 20 * setup.layout.size
    advice = f"Take fewer {Option('draws')} or {Option('chains')}."
    require_memory(40.0 * kept * request.chains * request.draws, "Keeping the draws", advice)
    return request


def _runs(
    sampler: Sampler, target: Target, request: Request, remedy: str = "", may_hand_over: bool = False
) -> Iterator[tuple[Sampler, Run]]:
    """Yield the sampler's runs, the first with this remedy, and then its fallback's if that is affordable."""
    runs = sampler.runs(target, request)
    for _ in range(_MOST_RUNS):
        # The samplers' own small matrices gain nothing from threads, on whose rounding the draws would then depend.
        with blas_threads(1 if target.setup.threads > 1 else None):
            run = next(runs, None)
        if run is None:
            break
        yield sampler, run._replace(remedy=run.remedy or remedy)
    other = sampler.fallback
    while other and not other.suits(target.cost):
        other = other.fallback
    if may_hand_over and other and other.seconds(target.cost) < max(_PATIENCE, 5 * sampler.seconds(target.cost)):
        yield from _runs(other, target, request, f"the {other.name} sampler took over", may_hand_over)


def _failed(checks: Sequence[Check]) -> list[str]:
    """Return the names of the failed checks that another run might pass."""
    return sorted(check.name for check in checks if not check.passed and check.name in (*MENDABLE, MISSED))


def _evidence(setup: Setup, run: Run) -> tuple[float, float] | None:
    """Return the log evidence in the units of y and its standard error, if the run weighed independent proposals."""
    if run.log_weights is None:
        return None
    value, error = log_evidence(run.log_weights, len(run.draws["v"]) if run.by_chain else 1)
    return value + float(setup.log_jacobian.sum()), error


def evidence_afterwards(posterior: Posterior, warm_start: WarmStart) -> tuple[float, float] | None:
    """Return the evidence of a fit whose sampler gave none, from a proposal that is learned from its draws.

    It is None if the weights are too uneven to trust.
    """
    setup = posterior.setup
    space = make_space(setup.learned, setup.layout, setup.hyper)
    known, draws = warm_start.coordinates(setup, space) or ((), None)
    optimiser, optima = find_optima(setup, space, Settings(), list(known))
    target = Target(optimiser.setup, space, real_modes(optima))
    sampler = quickest((one for one in SAMPLERS.values() if one.gives_evidence), target.cost)
    request = Request(threads=setup.threads, warm_start=draws)
    for _, run in _runs(sampler, target, request):
        if EFFECTIVE not in _failed(weight_checks(run.log_weights, request.chains)):
            return _evidence(setup, run)
    return None


def _as_posterior(target: Target, run: Run) -> tuple[Posterior, list[Check]]:
    """The draws as a posterior, and whether the latent method and the solver held at every one of them."""
    setup, start = target.setup, target.optima[0].inference.sites
    count = run.draws["lp"].size
    v = run.draws["v"].reshape(count, -1)
    theta = target.space.constrain(v)[0]
    if "f" in run.draws:
        functions = Sites(run.draws["f"].reshape(count, *run.draws["f"].shape[2:]), run.draws["jitter"].ravel())
        return Posterior(setup, theta, start, functions), []
    if run.details is not None:
        details = {name: part.reshape(count, *part.shape[2:]) for name, part in run.details.items()}
    elif setup.method.iterates or setup.plan.solver.estimates_error:
        details = target.values(v, careful=True).details
    else:
        return Posterior(setup, theta, start), []
    error = target.solver_error(v, details["error"])
    dense = on_dense_solver(setup, "at some draws") if error > 1 else None
    if dense:
        posterior = Posterior(dense, theta, dense.start)
    else:
        sites = Sites(details["site_mean"], details["site_variance"]) if "site_mean" in details else None
        posterior = Posterior(setup, theta, start, sites=sites)
    return posterior, solver_check(posterior.setup, error) + latent_check(setup, np.sum(details["converged"] == 0))
