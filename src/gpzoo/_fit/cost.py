"""How long a fit will take, reckoned from the sizes of the problem and never from a clock."""

from typing import Any

from gpzoo._core.types import Inputs, Targets
from gpzoo._fit.program import Model, as_model
from gpzoo._fit.search import usual_restarts
from gpzoo._fit.settings import Settings, check_settings
from gpzoo._inference.samplers import choose_sampler
from gpzoo._inference.target import cost_of
from gpzoo._model.training import training_set


def estimate_seconds(model: Model, x: Inputs, y: Targets, **fit_settings: Any) -> float:
    """Estimate the seconds that `fit` would take on one core, without fitting.

    The estimate is good to a factor of three or so. It leaves out the few seconds of compiling, and any further runs
    after a failed check. Data or settings that `fit` would refuse are refused here too.

    Args:
        model: The `GP` or the program to fit.
        x: The inputs, as for `fit`.
        y: The target, as for `fit`.
        **fit_settings: Any other arguments of `fit`, such as `hyper`, `latent` and `solver`, with the same defaults.

    Example:
        >>> import gpzoo as gz
        >>> data, model = gz.zoo.dataset("concrete"), gz.zoo.model("regression")
        >>> gz.estimate_seconds(model, data.x, data.y, hyper="ml2") < gz.estimate_seconds(model, data.x, data.y)
        True
    """
    model = as_model(model)
    check_settings(model, **fit_settings)
    settings = Settings(**fit_settings)
    setup = settings.set_up(training_set(model, x, y))
    cost = cost_of(setup)
    # Each restart takes about this many gradients, and each of those some work of the optimiser's own.
    each = 40 + cost.parameters / 2 if setup.pools_columns else 15 + 4 * cost.parameters
    gradients = (settings.restarts or usual_restarts(setup)) * each if cost.parameters else 1
    seconds = gradients * (cost.gradient_seconds + 3e-4)
    if setup.pools_columns and setup.method.iterates and not setup.samples_hyperparameters:
        seconds /= 4  # Each of this descent's short steps starts from the last one's sites, and takes few sweeps.
    if setup.samples_function or setup.samples_hyperparameters:
        sampler = choose_sampler(settings.sampler, setup.latent, settings.tunes_nuts, cost)[0]
        length = settings.chains * (settings.draws or 500) / 2000
        seconds += sampler.seconds(cost) * (0.3 + 0.7 * length)  # The first share is spent before any draw is kept.
    if regions := setup.plan.solver.in_parts():
        # There is a second search, and then an inference in each region.
        rows = len(regions.expert(0))
        seconds = 1.5 * seconds + regions.count * cost.gradient_seconds * (rows / regions.size) ** 3
    return float(seconds)
