"""`gz.fit`: from a model and data to a `Fit`."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from gpzoo._core.types import Inputs, Targets
from gpzoo._fit.gp import GP
from gpzoo._fit.program import Model, as_model
from gpzoo._fit.result import Fit, announced
from gpzoo._fit.reuse import Reuse
from gpzoo._fit.settings import Settings, check_settings
from gpzoo._fit.steps import run_steps
from gpzoo._inference.solvers.choice import SolverChoice
from gpzoo._model.training import training_set


def fit(
    model: Model,
    x: Inputs,
    y: Targets,
    latent: str | None = None,
    hyper: str = "bayes",
    solver: SolverChoice = "auto",
    seed: int = 0,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    target_accept: float | None = None,
    restarts: int | None = None,
    init: Mapping[str, ArrayLike] | None = None,
    *,
    mend: bool | None = None,
    progress: bool = False,
    sampler: str = "auto",
) -> Fit:
    """Fit a Gaussian process to data, by default with full Bayes for its hyperparameters.

    Args:
        model: The `GP` to fit, or a program: a function of no arguments that calls `numpyro.sample` and
            `numpyro.deterministic`, and returns a `GP` built from those values. Its sites are hyperparameters under
            their own names, beside any that the `GP` leaves out.
        x: The inputs, with one row for each observation: an array, a Series or a DataFrame of numbers, dates and text.
        y: The observations, one for each row of x: numbers, or labels if the likelihood is for classes.
        latent: How the function is inferred: "exact", "laplace", "ep" or "mcmc". By default it is the first of the
            likelihood's `methods`, or the next if that is "mcmc" and there are over 400 rows or another solver.
        hyper: How the hyperparameters are inferred. "bayes", the default, draws from their posterior. The others
            find one value: "ml2" (empirical Bayes) maximises the marginal likelihood, "map" that times the prior, and
            "loo" the leave-one-out predictive density. In a hierarchical program "ml2" and "loo" ignore the priors too,
            so they pool nothing, and "map" is the mode of the non-centred form.
        solver: The linear algebra. "auto", the default, picks the cheapest exact one of "dense", "grid", "features"
            and "state_space". `Vecchia(m)`, `Inducing(m)`, `HilbertSpace(m)` and `LocalExperts(m)` are approximations
            for large data, and as text they are "vecchia:30" and the like. For a point estimate with the kernels for
            tables, "auto" takes `LocalExperts()` where an exact fit would be slow.
        seed: The seed of every random choice, 0 by default. One seed gives one result on one machine.
        chains: The number of Markov chains, 4 by default and 1,000 at most.
        draws: The draws kept from each chain, 500 by default and a million at most.
        warmup: The steps that each chain of NUTS or of `latent="mcmc"` takes before it keeps any, 150 by default.
            Giving it selects NUTS.
        target_accept: The acceptance rate that those two adapt their step size to, 0.8 by default. Giving it
            selects NUTS.
        restarts: The optimiser's starting points: 4 by default, or 1 for a large problem or a point estimate with
            the kernels for tables. Periods and short lengthscales are then searched more widely, unless a point
            estimate has `restarts=1` and `init`.
        init: Values, by the parameters' names, for the first starting point. The others there are the priors' medians.
        mend: Whether a sampler that fails a required check tries again, with more draws or a better proposal, and
            records that in `Fit.mended`. By default it does so unless `draws` is given.
        progress: Whether to show progress on standard error. It is off by default.
        sampler: How `hyper="bayes"` draws. "auto", the default, picks by the number of parameters and the cost of one
            evaluation: "population" where both are small, "emulator" for a few parameters and dear evaluations,
            "particles" for 8 to 200 parameters, and "nuts" beyond. All four target the exact posterior.

    Returns:
        The `Fit`. Each of its `warnings` is also issued as a `FitWarning`.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(1.0), mean=0.0)
        >>> fit = gz.fit(model, [0.0], [2.0])
        >>> round(float(fit.predict([0.0]).mean[0]), 6)
        1.0
    """
    settings = Settings(
        latent, hyper, solver, seed, chains, draws, warmup, target_accept, restarts, init, mend, progress, sampler
    )
    return announced(fit_with(as_model(model), x, y, settings))


def fit_with(model: GP, x: Inputs, y: Targets, settings: Settings, reuse: Reuse | None = None) -> Fit:
    """Return the fit under these settings. It keeps its warnings, and they are not issued."""
    check_settings(model, **vars(settings))
    return Fit(*run_steps(training_set(model, x, y), settings, reuse))
