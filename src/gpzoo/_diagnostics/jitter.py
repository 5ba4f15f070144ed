"""Whether the jitter that a factorisation needed is small enough to ignore."""

import numpy as np
from jax import Array

from gpzoo._core.checks import Check, at_most
from gpzoo._core.parameters import bind
from gpzoo._core.wording import Option
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Kernel

_LARGE = 10
"""An amplitude of this many times the spread of y is the reason that jitter was needed."""


def _variances(kernel: Kernel, x: Array) -> tuple[Array, Array]:
    return kernel._diagonal(x).mean(), kernel._nugget(x).mean()


def jitter_check(posterior: Posterior) -> list[Check]:
    """Jitter is noise that the model did not ask for. Once it rivals the real noise, the fitted noise means little."""
    setup = posterior.setup
    if not posterior.jitter or not setup.model.likelihood._outcome.real:
        return []
    kernel, likelihood = bind(
        (setup.problem.kernel, setup.problem.likelihood), setup.layout.values(np.median(posterior.theta, axis=0))
    )
    prior, white = compiled(_variances, kernel)(setup.problem.rows.x)
    if likelihood._is_gaussian:
        own = np.median(posterior.noise_variance(posterior.thinned(25), setup.known).mean(1))
    else:
        own = getattr(likelihood, "noise", setup.scales[1]) ** 2
    # A model that is declared free of noise is held to a thousandth of y's spread instead.
    noise = own + (1e-5 * setup.scales[1] ** 2 if setup.noise_free else white)
    if setup.has_kept_copies():
        cause = "Exact copies of rows have driven the noise towards zero"
        remedy = f"Leave out {Option('keep_copies', True)}."
    elif setup.noise_free or prior > _LARGE**2 * setup.scales[1] ** 2:
        cause = "The amplitude is large beside the spread of y and the noise"
        remedy = (
            "Give the trend to a mean function or a polynomial kernel, or bound the amplitude with a prior and "
            f"{Option('hyper', 'map')} or {Option('hyper', 'bayes')}."
        )
    else:
        cause, remedy = "The noise is next to nothing", "If y has no noise, say so with Gaussian(noise=0)."
    advice = (
        f"{cause}, so jitter was needed, and it now stands in for some of the noise. Predictions count it as noise, "
        f"but the fitted noise is too small. {remedy}"
    )
    return [at_most("jitter as a share of the noise", posterior.jitter * prior / noise, 0.1, advice, required=False)]
