"""`gz.fit`: from a model and data to a `Fit`."""

import contextlib
import dataclasses
import importlib
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpzoo._core.checks import Check, at_most
from gpzoo._core.errors import FitWarning, InputError, listing, unknown
from gpzoo._core.parameters import whole_number
from gpzoo._diagnostics import approximate_solvers as _adequacy
from gpzoo._diagnostics import optima as _findings
from gpzoo._fit.gp import GP
from gpzoo._fit.record import Record
from gpzoo._fit.result import Fit
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.optimise import Optimiser, Optimum
from gpzoo._inference.problem import TIGHT, potential_and_gradient
from gpzoo._inference.samplers.chains import Geometry, Sampler, Schedule
from gpzoo._inference.samplers.joint import joint_chains
from gpzoo._inference.samplers.nuts import lower_transitions, nuts_chains
from gpzoo._inference.setup import Setup, resolve_latent
from gpzoo._inference.solvers.choice import SolverChoice
from gpzoo._model.coordinates import make_space
from gpzoo._posterior.draws import MOST_POINTWISE, Posterior
from gpzoo._runtime.compiling import finish, lowered
from gpzoo._runtime.memory import require_memory
from gpzoo.likelihoods import StudentT

HYPER = ("ml2", "map", "loo", "bayes")
_JITTERS = (1e-12, 1e-10, 1e-8, 1e-6)
_MOST_FOR_DENSE_FALLBACK = 8000


@dataclasses.dataclass(frozen=True)
class Settings:
    latent: str | None = None
    hyper: str = "bayes"
    solver: SolverChoice = "auto"
    seed: int = 0
    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    target_accept: float | None = None
    restarts: int | None = None
    init: Mapping[str, Any] | None = None
    mend: bool | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.hyper not in HYPER:
            raise unknown("hyperparameter method", self.hyper, HYPER)
        whole_number(self.seed, "seed", 0)
        whole_number(self.chains, "chains")
        for name, least in (("draws", 8), ("warmup", 0), ("restarts", 1)):
            if getattr(self, name) is not None:
                whole_number(getattr(self, name), name, least)
        if self.target_accept is not None and not (
            isinstance(self.target_accept, float) and 0 < self.target_accept < 1
        ):
            raise InputError(f"target_accept must be a number between 0 and 1, not {self.target_accept!r}.")
        if not isinstance(self.init, Mapping | None):
            raise InputError(f"init must be a dict from parameter names to starting values, not {self.init!r}.")


def check_settings(model: GP, **settings: Any) -> str:
    """Refuse settings that `fit` would refuse, without any work, and return the latent method that they resolve to."""
    names = [field.name for field in dataclasses.fields(Settings)]
    for name in settings:
        if name not in names:
            raise unknown("setting", name, names)
    given = Settings(**settings)
    if given.hyper == "loo" and isinstance(getattr(model, "likelihood", None), StudentT):
        raise InputError('hyper="loo" does not suit the StudentT likelihood. Use "bayes", "map" or "ml2".')
    return resolve_latent(model, given.latent, given.solver)


def fit(
    model: GP,
    x: Any,
    y: Any,
    latent: str | None = None,
    hyper: str = "bayes",
    solver: SolverChoice = "auto",
    seed: int = 0,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    target_accept: float | None = None,
    restarts: int | None = None,
    init: Mapping[str, Any] | None = None,
    *,
    mend: bool | None = None,
    progress: bool = False,
) -> Fit:
    """Fit a GP to x and y: arrays, Series or DataFrames.

    Args:
        latent: how the function is inferred: "exact", "laplace", "ep" or "mcmc". By default the likelihood's first.
        hyper: how the hyperparameters are: "ml2" (empirical Bayes), "map", "loo" or "bayes".
        solver: "auto" picks the cheapest exact one of "dense", "grid", "features" and "state_space". `Inducing(m)` and
            `HilbertSpace(m)` are approximate.
        draws: kept from each chain; 500 by default, after `warmup` more, 150 by default.
        target_accept: the acceptance rate that the step size adapts to; by default 0.8.
        restarts: the optimiser's starting points, 4 by default (1 for a large problem). Samplers start from the modes
            that they find.
        init: values by name for the first starting point; the others there are the priors' medians.
        mend: whether a sampler that fails a required check takes more draws or a higher acceptance target, and records
            that. By default it does unless `draws` is given.
        progress: show a bar on standard error, if that is a terminal.
    """
    settings = Settings(
        latent, hyper, solver, seed, chains, draws, warmup, target_accept, restarts, init, mend, progress
    )
    result = Fitting(Setup(model, x, y, check_settings(model, **vars(settings)), hyper), settings).run()
    for message in result.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return result


class Fitting:
    """One call of `fit`, and what it gathers on the way."""

    def __init__(self, setup: Setup, settings: Settings) -> None:
        self.setup, self.settings = setup.solved_by(settings.solver), settings
        self.space = make_space(setup.learned, setup.layout, setup.hyper)
        self.samples_theta = setup.hyper == "bayes" and bool(setup.learned)
        self.reason = self.setup.plan.reason
        self.checks: list[Check] = []
        self.warnings = [self.setup.plan.warning] if self.setup.plan.warning else []
        self.notes: list[str] = []
        self.mended: list[str] = []
        self.jitter = 0.0

    def run(self) -> Fit:
        optimiser, optima = self._optimise_and_compile()
        best, setup, flat, evidence, tree = optima[0], self.setup, (), None, None
        if not self.samples_theta:
            flat, evidence = self._judge_point(optimiser, best)  # type: ignore[assignment]
        if self.samples_theta or setup.latent == "mcmc":
            posterior, tree = self._sample(optimiser, optima)
        else:
            posterior = Posterior(setup, self.space.constrain(best.v)[0][None], best.inference.sites)
        if not isinstance(setup.asked, str):
            self.notes.append(f"This fit is approximate ({self.reason.removeprefix('asked for: ')}).")
            self.checks += _adequacy.feature_checks(posterior)
        if setup.latent != "mcmc" and setup.method.caveat:
            self.notes.append(setup.method.caveat)
        if self.jitter:
            self.notes.append(
                f"Jitter of {self.jitter:g} times the prior variance was added, as a factorisation failed."
            )
        if setup.model.likelihood.kind == "real" and np.ptp(setup.y) == 0 and setup.learned:
            self.warnings.append("y is constant, so the data say only that the amplitude and the noise are small.")
        self.warnings += _findings.separation_warning(posterior) + _findings.offset_warning(setup)
        given = {name: value for name, value in vars(self.settings).items() if isinstance(value, int | float)}
        record = Record(
            self.reason,
            self.jitter,
            self.settings.chains if tree is not None else 1,
            evidence,
            tuple(self.checks),
            (*(check.warning for check in self.checks if not check.passed), *self.warnings),
            tuple(self.notes),
            tuple(self.mended),
            flat,
            _findings.optima_table(optimiser, optima),
            given,
        )
        return Fit(posterior, record, tree)

    def _optimise_and_compile(self) -> tuple[Optimiser, list[Optimum]]:
        """Tracing holds the GIL and compiling does not, so each program compiles while the next is traced."""
        setup = self.setup
        if not self.samples_theta or setup.latent == "mcmc" or setup.threads == 1:
            return self._optimise()
        middle = np.zeros(setup.layout.size)
        posterior = Posterior(setup, self.space.constrain(middle)[0][None], setup.start)
        with ThreadPoolExecutor(3) as pool:  # Any error in these jobs will come again.
            potential = lowered(potential_and_gradient, setup.problem, self.space, middle, setup.start, TIGHT)
            first = pool.submit(finish, potential)
            pool.submit(finish, lower_transitions(setup.problem, self.space, setup.start))
            pool.submit(finish, posterior.lower_inspection())
            _ready_arviz(posterior)
            first.result()
            optimiser, optima = self._optimise()
        return optimiser, optima

    def _optimise(self) -> tuple[Optimiser, list[Optimum]]:
        """Find the optima, starting again on the dense solver or with jitter if the arithmetic fails."""
        jitters = iter(_JITTERS)
        while True:
            setup, optimiser = self.setup, Optimiser(self.setup, self.space)
            restarts = self.settings.restarts or (4 if setup.plan.memory < 2e8 else 1)
            rng = np.random.default_rng([self.settings.seed, 0])
            optima = optimiser.search(restarts, dict(self.settings.init or {}), rng, setup.threads)
            blocked = not optima or bool(optima[0].failures and optima[0].shortfall() > _findings.CONVERGED)
            if (blocked or optima[0].inference.error > 1) and self._fall_back("at the optimum"):
                continue
            if blocked and not setup.method.iterates and (jitter := next(jitters, None)):
                self.jitter, self.setup = jitter, setup.solved_by(setup.asked, jitter)
                continue
            if not optima:
                raise InputError(
                    "The marginal likelihood is not finite at any starting point. Check that the kernel is valid "
                    "(kernels.check_mercer), that no function in it overflows, and that the priors suit the units."
                )
            return optimiser, optima

    def _fall_back(self, where: str) -> bool:
        """Switch to the dense solver, if the choice was left open and it is affordable."""
        setup, name = self.setup, self.setup.plan.solver.name
        if setup.asked != "auto" or not setup.plan.solver.estimates_error or setup.n > _MOST_FOR_DENSE_FALLBACK:
            return False
        with contextlib.suppress(InputError):
            self.setup = setup.solved_by("dense", self.jitter)
            self.reason = f"the {name} solver lost accuracy {where}, where the noise is tiny beside the amplitude"
            self.notes.append(f"The dense solver was used, because {self.reason}.")
        return self.setup is not setup

    def _check_solver(self, error: float) -> None:
        if self.setup.plan.solver.estimates_error:
            advice = 'The noise is too small beside the amplitude for this solver. Use solver="dense".'
            self.checks.append(at_most("the solver's error, over what it tolerates", error, 1, advice))

    def _judge_point(self, optimiser: Optimiser, best: Optimum) -> tuple[tuple[str, ...], float | None]:
        """The flat directions and the log marginal likelihood of a point estimate, or of a fixed model."""
        setup = self.setup
        flat = _findings.flat_directions(setup, best)
        if setup.learned:
            self.checks += _findings.optimiser_checks(optimiser, best)
        if setup.learned or setup.latent != "mcmc":
            self.checks += _findings.latent_check(setup, int(not best.inference.converged))
        self._check_solver(best.inference.error)
        if flat:
            self.notes.append(f"The data hardly determine {listing(flat)}, so other values fit about as well.")
        if setup.latent == "mcmc":
            guide = setup.method.title
            if setup.learned:
                self.notes.append(
                    f"The marginal likelihood was taken from {guide}, as MCMC has none; then f was sampled."
                )
            if setup.method.is_bound or not setup.learned:
                return flat, None
        return flat, float(best.inference.log_evidence + setup.log_jacobian.sum())

    def _sample(self, optimiser: Optimiser, optima: list[Optimum]) -> tuple[Posterior, Any]:
        setup, settings = self.setup, self.settings
        modes, shares = _findings.real_modes(optima) if self.samples_theta else (optima[:1], [1.0])
        if len(modes) > 1 and shares[1] >= _findings.REAL_MASS:
            self.warnings.append(
                f"The posterior has several modes, holding about {listing([f'{share:.0%}' for share in shares])} of it "
                "(see fit.optima). Chains were started at each; read the draws, not just their summary."
            )
        schedule = Schedule(
            settings.draws or 500,
            150 if settings.warmup is None else settings.warmup,
            settings.target_accept or 0.8,
            settings.draws is None if settings.mend is None else settings.mend,
            settings.progress,
            # Chains differ in length, and wait between calls. More threads than cores keep every core busy.
            2 * setup.threads if setup.threads > 1 and setup.is_small else setup.threads,
        )
        rngs = [np.random.default_rng([settings.seed, 1, chain]) for chain in range(settings.chains)]
        if setup.latent == "mcmc":
            size = setup.start.mean.size * settings.chains * schedule.draws
            require_memory(40.0 * size, "Keeping the function's draws", "Take fewer draws.")
            chains = joint_chains(optimiser, modes, rngs, self.samples_theta)
        else:
            chains = nuts_chains(optimiser, modes, rngs)
        names = setup.entry_names() if self.samples_theta else []
        sampler = Sampler(chains, [Geometry(mode.v, mode.root()) for mode in modes], schedule, names)
        statistics, checks = sampler.run()
        self.checks += checks
        self.mended = sampler.mended
        v, f = statistics.pop("v"), statistics.pop("f", None)
        theta = self.space.constrain(v.reshape(v.shape[0] * v.shape[1], -1))[0]
        functions = None
        if f is not None:
            functions = Sites(f.reshape(len(theta), *f.shape[2:]), statistics["jitter"].ravel())
            self.jitter = float(functions.variance.max())
        posterior = Posterior(setup, theta, modes[0].inference.sites, functions)
        evidence, converged, error, pointwise = self._inspect(posterior)
        if error.max() > 1 and self._fall_back("at some draws"):
            posterior = Posterior(self.setup, theta, self.setup.start)
            inaccurate, earlier = error > 1, (evidence, converged, error, pointwise)
            for whole, part in zip(earlier, self._inspect(posterior, inaccurate), strict=True):
                if whole is not None:
                    whole[inaccurate] = part
        self._check_solver(error.max())
        if f is None:
            self.checks += _findings.latent_check(setup, (~converged).sum())
        if pointwise is None:
            self.notes.append("The pointwise log likelihood was too large to keep, so ArviZ's LOO is not available.")
        else:
            statistics["log_joint_likelihood"] = evidence + setup.log_jacobian.sum()
            pointwise += setup.log_jacobian
        from gpzoo._interop.arviz_data import to_tree

        return posterior, to_tree(posterior, settings.chains, statistics, pointwise)

    def _inspect(self, posterior: Posterior, chosen: Any = slice(None)) -> Any:
        keeps = len(posterior) * self.setup.n <= MOST_POINTWISE
        draws = posterior.thinned(None if keeps else 40)[chosen]
        *rest, pointwise = posterior.inspect(draws, lambda found: (*found[:3], found.leave_one_out if keeps else None))
        return *rest, self.setup.in_row_order(pointwise, axis=1) if keeps else None


def _ready_arviz(posterior: Posterior) -> None:
    """Import and compile what the checks and the ArviZ data will need."""
    from gpzoo._interop.arviz_data import to_tree

    importlib.import_module("arviz_stats")
    to_tree(posterior, 1, {}, None)
