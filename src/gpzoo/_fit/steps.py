"""The path of a fit: choose a solver, find the optima, sample or keep the best, and judge the result."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._core.wording import listing
from gpzoo._diagnostics import optima as about_optima
from gpzoo._diagnostics.jitter import jitter_check
from gpzoo._diagnostics.noise import noise_notes, units_warning
from gpzoo._fit.experts import judge_experts, search_in_parts, with_enough_noise
from gpzoo._fit.record import Record, Remarks
from gpzoo._fit.reuse import Reuse
from gpzoo._fit.sampling import sample
from gpzoo._fit.search import Search, find_optima, solver_check
from gpzoo._fit.settings import Settings
from gpzoo._inference.problem import TIGHT, potential_and_gradient
from gpzoo._inference.samplers import choose_sampler
from gpzoo._inference.samplers.base import Sampler
from gpzoo._inference.setup import Setup
from gpzoo._inference.target import cost_of, lower_values, shapes_only
from gpzoo._model.coordinates import Space, make_space
from gpzoo._model.training import Training
from gpzoo._native.calls import backend
from gpzoo._posterior.central_draw import CentralDraw
from gpzoo._posterior.draws import MOST_POINTWISE, Posterior
from gpzoo._runtime.compiling import finish, lowered


def run_steps(
    training: Training, settings: Settings, reuse: Reuse | None = None
) -> tuple[Posterior, Record, dict[str, Floats]]:
    """Return the posterior, the record of how it was found, and the sampler's statistics."""
    warm_start, scored_only, room = reuse or Reuse()
    setup = settings.set_up(training, room)
    space = make_space(setup.learned, setup.layout, setup.hyper)
    known, draws = (warm_start and warm_start.coordinates(setup, space)) or ((), None)
    samples_theta = setup.samples_hyperparameters
    sampler, reason = choose_sampler(settings.sampler, setup.latent, settings.tunes_nuts, cost_of(setup))
    if regions := setup.plan.solver.in_parts():
        search, local = search_in_parts(setup, regions, space, settings, list(known))
        remarks, flat, _ = _judge_point(search)
        local, about_noise = with_enough_noise(local)
        remarks = remarks.then(_judge_posterior(local), about_noise, judge_experts(local))
        return local, _record(local, settings, remarks, None, flat, about_optima.optima_table(*search, None)), {}
    with ThreadPoolExecutor(3) as pool:
        if samples_theta and not setup.samples_function and setup.threads > 1:
            _compile_ahead(pool, setup, space, sampler)
        search = find_optima(setup, space, settings, list(known))

    remarks, flat, at_optimum = (Remarks(), (), None) if samples_theta else _judge_point(search)
    about_sampler: dict[str, Any] = {}
    if samples_theta or setup.samples_function:
        posterior, statistics, used, evidence, optima, about_draws = sample(
            search, sampler, settings, draws, scored_only
        )
        reason = reason if used is sampler else f"the {sampler.name} sampler failed its checks"
        about_sampler = {"sampler": used.name, "sampler_reason": reason, "evidence": evidence}
        remarks = remarks.then(about_draws)
    else:
        best, statistics, optima = search.optima[0], {}, about_optima.optima_table(*search, None)
        posterior = Posterior(search.optimiser.setup, space.constrain(best.v)[0][None], best.inference.sites)

    remarks = remarks.then(_judge_posterior(posterior))
    chains = settings.chains if statistics else 1
    return (
        posterior,
        _record(posterior, settings, remarks, at_optimum, flat, optima, chains, **about_sampler),
        statistics,
    )


def _record(
    posterior: Posterior,
    settings: Settings,
    remarks: Remarks,
    at_optimum: float | None,
    flat: tuple[str, ...],
    optima: tuple[dict[str, float], ...],
    chains: int = 1,
    **about_sampler: Any,
) -> Record:
    return Record(
        posterior.setup.fallback or posterior.setup.plan.reason,
        posterior.jitter,
        chains,
        at_optimum,
        tuple(remarks.checks),
        (*(check.warning for check in remarks.checks if not check.passed), *remarks.warnings),
        tuple(remarks.notes),
        tuple(remarks.mended),
        flat,
        optima,
        {name: value for name, value in vars(settings).items() if isinstance(value, int | float) or name == "sampler"},
        backend=backend(),
        **about_sampler,
    )


def _compile_ahead(pool: ThreadPoolExecutor, setup: Setup, space: Space, sampler: Sampler) -> None:
    """Tracing holds the GIL and compiling does not, so each program compiles while the next is traced.

    An error in these jobs is dropped, because it comes again when the program is called.
    """
    middle = np.zeros(setup.layout.size)
    first = pool.submit(finish, lowered(potential_and_gradient, setup.problem, space, middle, setup.start, TIGHT))
    for program in sampler.programs(shapes_only(setup, space), middle.size):
        pool.submit(finish, program)
    pool.submit(finish, lower_values(setup, space))
    importlib.import_module("arviz_stats")
    first.exception()


def _judge_point(search: Search) -> tuple[Remarks, tuple[str, ...], float | None]:
    """The remarks on a point estimate or a fixed model, its flat directions, and its log marginal likelihood."""
    setup, best = search.optimiser.setup, search.optima[0]
    flat, samples_f = about_optima.flat_directions(setup, best), setup.samples_function
    checks = about_optima.optimiser_checks(search.optimiser, best) if setup.learned else []
    if setup.learned or not samples_f:
        checks += about_optima.latent_check(setup, int(not best.inference.converged))
    notes = [f"The data hardly determine {listing(flat)}, so other values fit about as well."] if flat else []
    if samples_f and setup.learned:
        notes.append(
            f"The marginal likelihood was taken from {setup.method.title}, as MCMC has none; then f was sampled."
        )
    has_none = samples_f and not setup.learned
    value = None if has_none else float(best.inference.log_evidence + setup.log_jacobian.sum())
    return Remarks(checks + solver_check(setup, best.inference.error), notes=notes), flat, value


def _judge_posterior(posterior: Posterior) -> Remarks:
    """The remarks that apply however the hyperparameters were inferred."""
    setup = posterior.setup
    checks, notes = jitter_check(posterior) + posterior.likelihood()._checks(), noise_notes(setup)
    warnings = ([setup.plan.warning] if setup.plan.warning else []) + units_warning(setup) + setup.copies_warning()
    if setup.fallback:
        notes.append(f"The dense solver was used, because {setup.fallback}.")
    if setup.is_approximate:
        notes.append(f"This fit is approximate ({setup.plan.reason.removeprefix('asked for: ')}).")
        checks += setup.plan.solver.checks(CentralDraw(posterior))
    if not setup.samples_function and setup.method.caveat:
        notes.append(setup.method.caveat)
    if len(posterior) > 1 and len(posterior) * setup.n > MOST_POINTWISE:
        notes.append("The pointwise log likelihood is too large to keep, so ArviZ's LOO is not available.")
    if posterior.jitter:
        notes.append(f"Jitter of {posterior.jitter:g} times the prior variance was added, as a factorisation failed.")
    if setup.model.likelihood._outcome.real and np.ptp(setup.y) == 0 and setup.learned:
        warnings.append("y is constant, so the data say only that the amplitude and the noise are small.")
    warnings += about_optima.separation_warning(posterior) + about_optima.offset_warning(setup)
    return Remarks(checks, warnings + about_optima.few_rows_warning(setup), notes).then(
        Remarks((), *about_optima.program_remarks(setup))
    )
