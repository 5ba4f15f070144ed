"""The step of a fit that draws from the posterior, checks the draws, and mends them if they fail."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpzoo._core.checks import Check
from gpzoo._core.parameters import Floats
from gpzoo._diagnostics.chains import chain_checks, weight_checks
from gpzoo._diagnostics.modes import MISSED, survey_modes
from gpzoo._diagnostics.optima import latent_check, modes_warning, optima_table, real_modes
from gpzoo._fit.record import Remarks
from gpzoo._fit.reuse import Guide
from gpzoo._fit.search import Search, find_optima, on_dense_solver, solver_check
from gpzoo._fit.settings import Settings
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.samplers import SAMPLERS
from gpzoo._inference.samplers.density import Request, Run, Sampler
from gpzoo._inference.samplers.independence import log_evidence
from gpzoo._inference.samplers.nuts import NUTS
from gpzoo._inference.target import Target
from gpzoo._model.coordinates import make_space
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.memory import require_memory
from gpzoo._runtime.threads import blas_threads

_MOST_MENDS = 3
_MOST_FRESH_STARTS = 2
_MIXING = {"R-hat", "bulk ESS", "tail ESS", "effective proposals"}
"""The checks that more or better draws can mend. NUTS can mend its divergences too."""
_PATIENCE = 120.0
"""The seconds of NUTS that are worth spending whenever the sampler that was chosen for a fit has failed."""


class Sampled(NamedTuple):
    posterior: Posterior
    statistics: dict[str, Floats]
    sampler: Sampler
    evidence: tuple[float, float] | None
    optima: tuple[dict[str, float], ...]
    remarks: Remarks


def sample(search: Search, sampler: Sampler, settings: Settings, guide: Floats | None, thrifty: bool) -> Sampled:
    """Draw from the posterior of the hyperparameters, of the function, or of both."""
    (optimiser, optima), setup, space = search, search.optimiser.setup, search.optimiser.space
    free = bool(space.jacobian_weight and setup.learned)
    request = Request(
        settings.chains,
        settings.draws or (sampler.thrifty_draws if thrifty else 500),
        150 if settings.warmup is None else settings.warmup,
        settings.target_accept or 0.8,
        settings.seed,
        # Chains differ in length, and wait between calls. More threads than cores keep every core busy.
        2 * setup.threads if setup.threads > 1 and setup.is_small else setup.threads,
        settings.progress,
        guide,
        thrifty,
    )
    kept = setup.start.mean.size if setup.latent == "mcmc" else 20 * setup.layout.size
    require_memory(40.0 * kept * request.chains * request.draws, "Keeping the draws", "Take fewer draws or chains.")
    shares, earlier = None, Remarks()
    for attempt in range(1 + _MOST_FRESH_STARTS * settings.mends):
        target = Target(setup, space, real_modes(optima) if free else optima[:1], settings.progress)
        used, run, remarks = _best_run(sampler, target, request, settings, setup.entry_names() if free else [])
        remarks = earlier.then(remarks)
        if not free:
            break
        draws, known = np.concatenate(run.draws["v"]), len(optima)
        optima, shares, check = survey_modes(optimiser, optima, target, draws, [settings.seed, 5, attempt])
        remarks = remarks.then(Remarks([check], modes_warning(shares)))
        if len(optima) == known or not _failed(remarks.checks) & {MISSED, *_MIXING}:
            break
        earlier = Remarks(
            mended=[*remarks.mended, "A check failed and further modes were found, so sampling began again."]
        )
    posterior, about_draws = _as_posterior(target, run)
    statistics = {name: value for name, value in run.draws.items() if name not in ("v", "f")}
    evidence = None if run.log_weights is None else evidence_of(target, run)
    table = optima_table(optimiser, optima, shares)
    return Sampled(posterior, statistics, used, evidence, table, remarks.then(about_draws))


def _best_run(
    sampler: Sampler, target: Target, request: Request, settings: Settings, names: list[str]
) -> tuple[Sampler, Run, Remarks]:
    """The sampler's run, or that of NUTS if the choice was left open, the sampler fails, and NUTS is affordable."""
    run, remarks = _mended_run(sampler, target, request, names, settings.mends)
    is_open = settings.mends and settings.sampler == "auto" and sampler.independent
    is_affordable = NUTS.seconds(target.cost) < max(_PATIENCE, 5 * sampler.seconds(target.cost))
    if not (is_open and is_affordable and _failed(remarks.checks) & _MIXING):
        return sampler, run, remarks
    earlier = Remarks(mended=[*remarks.mended, f"The {sampler.name} sampler still failed, so NUTS took over."])
    run, remarks = _mended_run(NUTS, target, request, names, settings.mends)
    return NUTS, run, earlier.then(remarks)


def evidence_of(target: Target, run: Run) -> tuple[float, float]:
    """The log evidence in the units of y, and its standard error, from a run of independent proposals."""
    assert run.log_weights is not None
    value, error = log_evidence(run.log_weights)
    return value + float(target.setup.log_jacobian.sum()), error


def evidence_afterwards(posterior: Posterior, guide: Guide) -> tuple[float, float] | None:
    """The evidence of a fit whose sampler gave none, from independent proposals that its draws guide.

    It is None if their weights are too uneven to trust.
    """
    setup = posterior.setup
    space = make_space(setup.learned, setup.layout, setup.hyper)
    known, draws = guide.coordinates(setup, space) or ((), None)
    search = find_optima(setup, space, Settings(), list(known))
    target = Target(search.optimiser.setup, space, real_modes(search.optima))
    sampler = min((one for one in SAMPLERS.values() if one.independent), key=lambda one: one.seconds(target.cost))
    request = Request(4, 500, 0, 0.8, 0, setup.threads, False, draws)
    run, remarks = _mended_run(sampler, target, request, setup.entry_names(), mends=True)
    return None if "effective proposals" in _failed(remarks.checks) else evidence_of(target, run)


def _failed(checks: Sequence[Check]) -> set[str]:
    return {check.name for check in checks if check.required and not check.passed}


def _mended_run(
    sampler: Sampler, target: Target, request: Request, names: list[str], mends: bool
) -> tuple[Run, Remarks]:
    mended: list[str] = []
    # The samplers' own small matrices gain nothing from threads, whose rounding would make the draws depend on them.
    with blas_threads(1 if target.setup.threads > 1 else None):
        run = sampler.sample(target, request)
        while True:
            checks = chain_checks(run.draws, names)
            checks += [] if run.log_weights is None else weight_checks(run.log_weights, request.chains)
            failed = _failed(checks) & {*_MIXING, "divergences"}
            better = (
                sampler.mend(target, request, run, failed) if failed and mends and len(mended) < _MOST_MENDS else None
            )
            if better is None:
                return run, Remarks(checks, mended=mended)
            run = better[0]
            mended.append(f"A check failed ({', '.join(sorted(failed))}), so {better[1]}.")


def _as_posterior(target: Target, run: Run) -> tuple[Posterior, Remarks]:
    """The draws as a posterior, and whether the latent method and the solver held at every one of them."""
    setup, start = target.setup, target.optima[0].inference.sites
    count = run.draws["lp"].size
    v = run.draws["v"].reshape(count, -1)
    theta = target.space.constrain(v)[0]
    if "f" in run.draws:
        functions = Sites(run.draws["f"].reshape(count, *run.draws["f"].shape[2:]), run.draws["jitter"].ravel())
        return Posterior(setup, theta, start, functions), Remarks()
    if run.details is not None:
        details = {name: part.reshape(count, *part.shape[2:]) for name, part in run.details.items()}
    elif setup.method.iterates or setup.plan.solver.estimates_error:
        details = target.values(v, careful=True).details
    else:
        return Posterior(setup, theta, start), Remarks()
    error = target.solver_error(v, details["error"])
    if error > 1 and (dense := on_dense_solver(setup, "at some draws")):
        posterior = Posterior(dense, theta, dense.start)
    else:
        sites = Sites(details["site_mean"], details["site_variance"]) if "site_mean" in details else None
        posterior = Posterior(setup, theta, start, sites=sites)
    checks = solver_check(posterior.setup, error) + latent_check(setup, (~details["converged"]).sum())
    return posterior, Remarks(checks)
