"""Choosing the latent method and the solver, and building the problem that inference works on."""

from dataclasses import dataclass, fields, replace

import jax
import numpy as np

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats, bind, typical
from gpzoo._core.types import AnyArray, Indices
from gpzoo._core.wording import Option
from gpzoo._inference.latent import LATENT
from gpzoo._inference.latent.base import Method, Rows, Sites
from gpzoo._inference.problem import Problem
from gpzoo._inference.solvers.base import Needs, Plan, Request, Saved
from gpzoo._inference.solvers.choice import SolverChoice, as_solver, choose, for_a_table
from gpzoo._inference.solvers.dense import Dense
from gpzoo._model.declaration import Declaration
from gpzoo._model.training import Training
from gpzoo._runtime.threads import thread_count
from gpzoo.likelihoods._base import at_rows

_MOST_ROWS_TO_SAMPLE = 400
"""Beyond this, sampling the function takes minutes, and is the default only if there is no other method."""


def resolve_latent(model: Declaration, latent: str | None, solver: SolverChoice, rows: int) -> str:
    """Return the latent method asked for, if it suits the likelihood and the solver, or else the default."""
    if not isinstance(model, Declaration):
        raise InputError(f"The model must be a gz.GP, not {type(model).__name__}.")
    if latent is not None and latent not in LATENT:
        raise unknown("latent method", latent, LATENT)
    name, methods = type(model.likelihood).__name__, model.likelihood.methods
    if latent is not None and latent not in methods:
        sound = " or ".join(str(Option("latent", method)) for method in methods)
        raise InputError(f"{Option('latent', latent)} does not suit the {name} likelihood. Use {sound}.")
    solver = as_solver(solver)
    wanted = [latent] if latent else methods
    if not latent and (rows > _MOST_ROWS_TO_SAMPLE or solver not in ("auto", "dense")):
        wanted = sorted(methods, key=lambda method: LATENT[method].samples_function)
    if isinstance(solver, str):
        return wanted[0]
    served = [method for method in wanted if method in solver._latent_methods]
    if not served:
        raise InputError(
            f"{type(solver).__name__} does not suit the {name} likelihood with {Option('latent', wanted[0])}. "
            f"{solver._alternatives}"
        )
    return served[0]


@dataclass(frozen=True, eq=False)
class Setup(Training):
    """The training rows, with the latent method and the solver that will work on them. `set_up` makes one.

    Attributes:
        latent: The name of the latent method.
        hyper: The name of the hyperparameter method.
        asked: The solver that was asked for.
        plan: The solver that serves, with its costs.
        problem: The model and the rows, as compiled code sees them.
        start: The sites from which iterations start.
        room: See `Request.room`.
        fallback: Why the solver is not the one that was first chosen, if it is not.
        is_sketch: Whether `problem` is the solver's estimate from a sample of the rows.
    """

    latent: str
    hyper: str
    asked: SolverChoice
    plan: Plan
    problem: Problem
    start: Sites
    room: int = 0
    fallback: str = ""
    is_sketch: bool = False

    @property
    def method(self) -> type[Method]:
        return self.problem.method

    @property
    def samples_function(self) -> bool:
        """Whether MCMC draws the function's values. Otherwise they are integrated out."""
        return LATENT[self.latent].samples_function

    @property
    def samples_hyperparameters(self) -> bool:
        return self.hyper == "bayes" and bool(self.learned)

    @property
    def is_exact(self) -> bool:
        """Whether the function is integrated out in closed form."""
        return not self.method.iterates

    @property
    def is_approximate(self) -> bool:
        """Whether the solver is an approximation."""
        return not isinstance(self.asked, str)

    def solved_by(self, solver: SolverChoice, jitter: float = 0.0, saved: Saved | None = None) -> "Setup":
        """Return a copy with another solver, or with the same one and other jitter or arrays."""
        new = set_up(self, self.latent, self.hyper, solver, jitter, saved, self.room)
        return replace(new, fallback=self.fallback).sketched(self.is_sketch)

    def on_rows(self, rows: Indices) -> "Setup":
        """Return the same bound model with only these rows, on the dense solver. Its own must keep the rows' order."""
        encoder, start = self.encoder.of_rows(rows), Sites(*(part[rows] for part in self.start))
        problem = self.problem._evolve(solver=Dense(), rows=jax.tree.map(lambda part: part[rows], self.problem.rows))
        return replace(
            self,
            bound=replace(self.bound, encoder=encoder),
            series=self.series.iloc[rows],
            known=at_rows(self.known, rows),
            observed=self.observed[rows],
            y=self.y[rows],
            asked="dense",
            plan=replace(self.plan, solver=problem.solver, rows=np.arange(len(rows))),
            problem=problem,
            start=start,
        )

    @property
    def has_sketch(self) -> bool:
        """Whether the solver can estimate the marginal likelihood from a sample of the rows."""
        return self.plan.solver.sketched() is not self.plan.solver

    def sketched(self, wanted: bool) -> "Setup":
        """Return a copy whose problem is that estimate, or the whole again."""
        solver = self.plan.solver.sketched() if wanted else self.plan.solver
        return replace(self, is_sketch=wanted, problem=self.problem._evolve(solver=solver))

    @property
    def threads(self) -> int:
        """How many restarts or chains to run at once. Large problems use the cores within one, and save the memory."""
        return 1 if self.plan.memory > 1e9 else thread_count()

    @property
    def is_small(self) -> bool:
        """Whether working on several draws at once costs no memory to speak of."""
        return self.plan.memory < 2e7

    def in_row_order(self, values: AnyArray, axis: int = 0) -> Floats:
        """Return values that are in the solver's order, with padding, in the caller's order."""
        return np.take(values, np.argsort(self.plan.rows[: self.n]), axis=axis)


def set_up(
    training: Training,
    latent: str,
    hyper: str,
    solver: SolverChoice = "auto",
    jitter: float = 0.0,
    saved: Saved | None = None,
    room: int = 0,
    pad: bool = True,
) -> Setup:
    """Choose the solver and build the problem. `saved` holds any of the solver's arrays that are known already."""
    bound, x, solver = training.bound, training.encoder.matrix(), as_solver(solver)
    method = LATENT[latent].method(bound.likelihood)
    if method.iterates and training.noiseless_rows.any():
        raise InputError(
            f"With zero noise the likelihood has no density, so {Option('latent', latent)} fails. "
            f"Use {Option('latent', 'exact')}."
        )
    training.require_consistent()
    kernel = bound.kernel if isinstance(solver, str) else solver._rewritten(bound.kernel, x)
    example = bind(kernel, [typical(parameter.prior) for parameter in training.learned])
    needs = _needs(training, method, LATENT[latent].samples_function, hyper == "loo")
    samples = LATENT[latent].samples_function or (hyper == "bayes" and bool(training.learned))
    request = Request(example, x, replace(needs, samples=samples, functions=training.functions), pad, room)
    solver = for_a_table(request) if solver == "auto" and training.pools_columns else solver
    plan = choose(request, solver, saved or {})
    order = plan.rows
    rows = Rows(x[order], training.y[order], at_rows(training.known, order), np.arange(len(order)) < training.n)
    parts = kernel, bound.mean, bound.likelihood, bound.layout, plan.solver, rows, np.float64(jitter)
    guess = method.first_sites(bound.likelihood, training.y, training.known, training.functions)
    return Setup(
        **{field.name: getattr(training, field.name) for field in fields(Training)},
        latent=latent,
        hyper=hyper,
        asked=solver,
        plan=plan,
        problem=Problem(method, needs.cross_validates, *parts),
        start=Sites(*(np.asarray(part, float)[order] for part in guess)),
        room=room,
    )


def _needs(training: Training, method: type[Method], samples_function: bool, cross_validates: bool) -> Needs:
    dense_only = not_grid = ""
    if samples_function or training.functions > 1:
        dense_only = "sampling the function, and a likelihood of several functions, work on the full Gram matrix"
    if method.iterates or any(np.ptp(values) > 0 for values in training.known.values()):
        not_grid = "it needs Gaussian noise that is the same in every row"
    elif cross_validates:
        not_grid = "it has no gradient for cross-validation"
    terms = sum(not part._children() for part in training.model.kernel._walk())
    matrices = 6.0 + 2 * terms if method.iterates or cross_validates else 3.0
    if training.functions > 1:
        matrices += 12 * training.functions
    return Needs(dense_only, not_grid, training.noise_free, matrices, cross_validates)
