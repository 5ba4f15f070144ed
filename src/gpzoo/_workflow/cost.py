"""How long a fit will take, reckoned from the sizes of the problem and never from a clock."""

from typing import Any

from gpzoo._fit.gp import GP
from gpzoo._fit.settings import check_settings
from gpzoo._inference.setup import Setup

# The gradients of the marginal likelihood that a typical fit takes, over all its chains or restarts.
_SAMPLING, _OPTIMISING = 15_000, 400


def estimate_seconds(model: GP, x: Any, y: Any, **fit_settings: Any) -> float:
    """Estimate the seconds that `fit` would take on one core, without fitting.

    The estimate is good to a factor of three or so, and leaves out the few seconds of compiling. Data or settings that
    `fit` would refuse are refused here too.

    Args:
        model: The model to fit.
        x: The inputs, as for `fit`.
        y: The target, as for `fit`.
        **fit_settings: Any other arguments of `fit`, such as `hyper`, `latent` and `solver`, with the same defaults.

    Example:
        >>> import gpzoo as gz
        >>> data, model = gz.zoo.dataset("concrete"), gz.zoo.model("regression")
        >>> gz.estimate_seconds(model, data.x, data.y, hyper="ml2") < gz.estimate_seconds(model, data.x, data.y)
        True
    """
    latent, hyper = check_settings(model, **fit_settings), fit_settings.get("hyper", "bayes")
    setup = Setup(model, x, y, latent, hyper).solved_by(fit_settings.get("solver", "auto"))
    gradients = _SAMPLING if hyper == "bayes" or latent == "mcmc" else _OPTIMISING
    return float(gradients * setup.plan.seconds * setup.method.cost * setup.functions)
