"""A GP's setup inside a NumPyro model, where x and y may be computed too, and so are known only by their shapes."""

import dataclasses
from collections.abc import Collection
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from gpzoo._core.computed import Computed
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import DOMAINS, Floats, Learned, Slot, typical
from gpzoo._core.types import AnyArray, Inputs, Targets
from gpzoo._core.wording import Option, listing
from gpzoo._data.inputs import as_frame
from gpzoo._inference.setup import Setup, resolve_latent, set_up
from gpzoo._inference.solvers.choice import SolverChoice, as_solver
from gpzoo._inference.solvers.features import FeatureSpace
from gpzoo._model.choices import TrainingChoices
from gpzoo._model.coordinates import Layout
from gpzoo._model.declaration import Declaration
from gpzoo._model.training import Training, training_set
from gpzoo._posterior.prior import without_y
from gpzoo.kernels._base import has_white
from gpzoo.likelihoods import Gaussian

X, Y = "gp.x", "gp.y"
"""The deterministic sites that record x and y, where those may have been computed."""
MOST_RECORDED = 10_000
"""The most values of x, of y or of a function in weights that each draw records."""
_NOISE_FREE_JITTER = 1e-10


def recorded(given: AnyArray) -> AnyArray:
    """Return x or y as each draw records it: whole, or else as one number that shows whether it has changed."""
    return given if given.size <= MOST_RECORDED else given.ravel() @ np.sqrt(np.arange(1.0, given.size + 1))


class Recipe(NamedTuple):
    """The arguments of `GP.as_numpyro`, or with `y` as None those of `GP.as_numpyro_prior`."""

    model: Declaration
    x: Inputs
    y: Targets
    latent: str | None
    solver: SolverChoice | None
    keeps_rows: bool = False
    """Whether to count exact copies of rows, as must be done if they cannot be seen whenever the model is traced."""

    @property
    def has_weights(self) -> bool:
        """Whether the function is drawn as the weights of its features."""
        return self.y is None and self.solver not in (None, "dense")

    def set_up(self, computed: Collection[str]) -> Setup:
        """Return the setup, in which whichever of `X` and `Y` are `computed` are the last parameters."""
        training = self._training(computed, 0)
        if computed:
            self._refuse_defaults(training, self._training(computed, 1), computed)
        solver = as_solver(self.solver or "dense")
        if self.y is None:
            setup = _unobserved(training, "features" if solver == "auto" else solver, self.has_weights)
        else:
            # The caller's sampler cannot start again with jitter after a failure, so noise-free data get it beforehand.
            latent = resolve_latent(self.model, self.latent, solver, training.n)
            setup = set_up(training, latent, "bayes", solver, _NOISE_FREE_JITTER * training.noise_free, pad=False)
            if X in computed and solver == "auto" and not setup.plan.solver.for_moving_rows():
                setup = set_up(training, latent, "bayes", "dense", float(setup.problem.jitter), pad=False)
        return _with_computed_rows(setup, computed) if computed else setup

    def _training(self, computed: Collection[str], variant: int) -> Training:
        """Return the training rows, with made-up values for traced ones. Another `variant` has other scales."""
        model, x, y, earlier = self.model, self.x, self.y, TrainingChoices()
        if X in computed:
            x = np.random.default_rng(0).normal(size=x.shape) if isinstance(x, jax.core.Tracer) else np.asarray(x)
            x = variant + (1 + 2 * variant) * x
        if y is None:
            bound, zeros = without_y(model, x), np.zeros(len(as_frame(x)))
            return Training(model, bound, pd.Series(zeros, bound.encoder.frame.index), (), {}, zeros, zeros, (0.0, 1.0))
        if Y in computed:
            outcome = model.likelihood._outcome
            if outcome.several or np.ndim(y) != 1:
                raise InputError("A computed y must be a vector of numbers, or of 0 and 1 for two classes.")
            y = np.resize([0.0, 1.0] if outcome.discrete else [0.3, 0.5], len(y))
            other = np.resize([0.0, 7.0] if outcome.discrete else [0.6, 0.99], len(y))
            scales = model.likelihood._scales(other if variant else y, model.likelihood._known(as_frame(x)))
            earlier = TrainingChoices(scales=scales, classes=(0.0, 1.0) if outcome.binary else ())
        return training_set(model, x, y, earlier, as_given=self.keeps_rows or bool(computed))

    def _refuse_defaults(self, one: Training, other: Training, computed: Collection[str]) -> None:
        pairs = zip(one.learned, other.learned, strict=True)
        names = [a.name for a, b in pairs if a.is_default and not np.array_equal(_sizes(a), _sizes(b))]
        if Y in computed and self.model.mean is None and self.model.likelihood._is_gaussian:
            names.append("mean")
        if names:
            data = " and ".join(name.removeprefix("gp.") for name in computed)
            raise InputError(
                f"The defaults of {listing(names)} come from the data, but here JAX traces {data}, so the values are "
                "not known. Give each a number, a prior or a sampled value."
            )


def _sizes(parameter: Learned) -> Floats:
    return np.hstack([np.ravel(leaf) for leaf in [typical(parameter.prior), *jax.tree.leaves(parameter.prior)]])


def _unobserved(training: Training, solver: SolverChoice, has_weights: bool) -> Setup:
    """Set up a function that another model observes. Its values stand for y, so the only noise is any `White` term."""

    def with_noise(noise: float) -> Training:
        likelihood = Gaussian(noise)
        model = dataclasses.replace(training.model, likelihood=likelihood, transform=None, mean=0.0)
        bound = dataclasses.replace(training.bound, likelihood=likelihood)
        return dataclasses.replace(training, model=model, bound=bound, known=bound.known(training.frame))

    if not has_weights:
        return set_up(with_noise(0.0), "exact", "bayes", solver, pad=False)
    refusal = f"The prior in weights needs {Option('solver', 'features')} or gz.HilbertSpace(m), and no White term."
    if has_white(training.model.kernel) or (isinstance(solver, str) and solver != FeatureSpace.name):
        raise InputError(refusal)
    setup = set_up(with_noise(1.0), "exact", "bayes", solver, pad=False)  # The solver is not asked to solve.
    if not isinstance(setup.plan.solver, FeatureSpace):
        raise InputError(refusal)
    return dataclasses.replace(setup, problem=setup.problem._evolve(likelihood=Gaussian(0.0)))


def _with_computed_rows(setup: Setup, computed: Collection[str]) -> Setup:
    solver, rows, learned = setup.plan.solver, setup.problem.rows, list(setup.learned)
    if X in computed:
        encoder, likelihood = setup.encoder, setup.bound.likelihood
        if any(feature.coded for feature in encoder.features) or encoder.hidden or likelihood._reads_inputs():
            raise InputError("A computed x must hold only numbers that the kernel and the mean read, and no levels.")
        if not (moving := solver.for_moving_rows()):
            raise InputError(f"The {solver.name} solver needs a fixed x. Use the dense one, or gz.HilbertSpace(m).")
        solver = moving
    for name in computed:
        stand_in = Computed((rows.x if name == X else rows.y).shape)
        slot = Slot(len(learned), stand_in.shape())
        rows = rows._replace(x=slot) if name == X else rows._replace(y=slot)
        learned.append(Learned(name, DOMAINS["real"], stand_in, stand_in, False, None))
    layout = Layout.of(learned, setup.problem.likelihood, setup.layout.program)
    bound = dataclasses.replace(setup.bound, learned=learned, layout=layout)
    return dataclasses.replace(
        setup, bound=bound, problem=setup.problem._evolve(layout=layout, solver=solver, rows=rows)
    )


def as_rows(setup: Setup, name: str, given: AnyArray) -> AnyArray:
    """Return x or y as the solver holds it. It is a NumPy or a JAX array."""
    if name == Y:
        transform = setup.model._transform
        return (transform._forward(given) if transform else given)[setup.plan.rows]
    columns = [list(setup.frame).index(feature.name) for feature in setup.encoder.features]
    return given.reshape(setup.n, -1)[setup.plan.rows][:, np.array(columns, int)]
