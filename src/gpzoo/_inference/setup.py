"""Choosing the latent method and the solver, and building the problem that inference works on."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.parameters import Floats, bind, typical
from gpzoo._inference.latent import METHODS
from gpzoo._inference.latent.base import Method, Rows, Sites
from gpzoo._inference.problem import Problem
from gpzoo._inference.solvers.approximate import HilbertSpace, Inducing, expand
from gpzoo._inference.solvers.choice import Needs, Plan, SolverChoice, check_choice, choose
from gpzoo._inference.solvers.vecchia import Neighbours, Vecchia
from gpzoo._model.declaration import Declaration
from gpzoo._model.training import Training
from gpzoo._runtime.threads import thread_count

LATENT = ("exact", "laplace", "ep", "mcmc")


def resolve_latent(model: Declaration, latent: str | None, solver: SolverChoice) -> str:
    """The latent method asked for, if it suits the likelihood and the solver, or else the default."""
    if not isinstance(model, Declaration):
        raise InputError(f"The model must be a gz.GP, not {type(model).__name__}.")
    check_choice(solver)
    methods, user = model.likelihood.methods, f"the {type(model.likelihood).__name__} likelihood"
    if isinstance(solver, Inducing):
        methods, user = tuple(m for m in methods if m != "mcmc"), f"{user} with inducing points"
    if latent is not None and latent not in LATENT:
        raise unknown("latent method", latent, LATENT)
    if isinstance(solver, Vecchia) and (latent or methods[0]) != "exact":
        raise InputError(
            f'Vecchia needs Gaussian noise and latent="exact", not {user} with latent="{latent or methods[0]}". '
            "For many rows of another kind use gz.Inducing(m) or gz.HilbertSpace(m), or model log y as Gaussian."
        )
    if not methods or (latent is not None and latent not in methods):
        sound = " or ".join(f'"{method}"' for method in methods) or 'solver="dense"'
        raise InputError(f'latent="{latent}" does not suit {user}. Use {sound}.')
    return latent or methods[0]


class Setup(Training):
    """The training rows, with the latent method and the solver that will work on them."""

    asked: SolverChoice
    plan: Plan
    problem: Problem
    start: Sites
    fallback = ""
    """Why the solver is not the one that was first chosen, if it is not."""
    room = 0
    """See `Request.room`."""
    is_sketch = False

    @property
    def method(self) -> type[Method]:
        """The deterministic method: the latent one, or under "mcmc" the one that guides it."""
        return next(method for method in METHODS if method.serves(self.latent, self.model.likelihood))

    def _needs(self) -> Needs:
        dense_only = not_grid = ""
        if self.latent == "mcmc" or self.functions > 1:
            dense_only = "sampling the function, and a likelihood of several functions, work on the full Gram matrix"
        if self.latent != "exact" or np.ptp(self.extra) > 0:
            not_grid = "it needs Gaussian noise that is the same in every row"
        elif self.hyper == "loo":
            not_grid = "it has no gradient for cross-validation"
        terms = sum(not part._children() for part in self.model.kernel._walk())
        matrices = 3.0 if self.latent == "exact" and self.hyper != "loo" else 6.0 + 2 * terms
        matrices += 12 * self.functions * (self.functions > 1)
        return Needs(dense_only, not_grid, self.noise_free, matrices, self.hyper == "loo")

    def solved_by(
        self, solver: SolverChoice, jitter: float = 0.0, pad: bool = True, saved: Mapping[str, Any] | None = None
    ) -> "Setup":
        """A copy with a solver chosen: it gains `plan`, `problem` and `start`."""
        new, bound, x = copy.copy(self), self.bound, self.encoder.matrix()
        kernel = expand(bound.kernel, x, solver) if isinstance(solver, HilbertSpace) else bound.kernel
        example = bind(kernel, [typical(parameter.prior) for parameter in self.learned])
        new.asked, new.plan = solver, choose(example, x, solver, self._needs(), pad, saved or {}, self.room)
        order = new.plan.rows
        rows = Rows(x[order], self.y[order], self.extra[order], np.arange(len(order)) < self.n)
        parts = (kernel, bound.mean, bound.likelihood, self.layout, new.plan.solver, rows, np.float64(jitter))
        new.problem = Problem(self.method, self.hyper == "loo", *parts)
        guess = self.method.first_sites(bound.likelihood, self.y, self.extra, self.functions)
        new.start = Sites(*(np.asarray(part, float)[order] for part in guess))
        return new.sketched(self.is_sketch)

    @property
    def has_sketch(self) -> bool:
        """Whether the solver can estimate the marginal likelihood from a sample of the rows."""
        return isinstance(self.plan.solver, Neighbours) and self.plan.solver.sketch is not None

    def sketched(self, wanted: bool) -> "Setup":
        """A copy whose problem is that estimate, or the whole again."""
        new, solver = copy.copy(self), self.plan.solver
        if wanted and isinstance(solver, Neighbours):
            solver = solver._evolve(table=solver.sketch)
        new.is_sketch, new.problem = wanted, self.problem._evolve(solver=solver)
        return new

    @property
    def threads(self) -> int:
        """How many restarts or chains to run at once. Large problems use the cores within one, and save the memory."""
        return 1 if self.plan.memory > 1e9 else thread_count()

    @property
    def is_small(self) -> bool:
        """Whether working on several draws at once costs no memory to speak of."""
        return self.plan.memory < 2e7

    def in_row_order(self, values: Any, axis: int = 0) -> Floats:
        """From the solver's order, with padding, to the caller's."""
        return np.take(values, np.argsort(self.plan.rows[: self.n]), axis=axis)
