"""What each training row would be predicted to be from the others."""

from typing import NoReturn

import numpy as np

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Indices
from gpzoo._posterior.central_draw import CentralDraw
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.mixtures import Normals
from gpzoo._posterior.prediction import Prediction


def _cavities(posterior: Posterior, draws: Indices) -> tuple[Floats, Floats, Floats]:
    if posterior.setup.functions > 1:
        raise InputError(
            f"{type(posterior.setup.model.likelihood).__name__} has leave-one-out densities (see to_arviz), but no "
            "leave-one-out predictions or PIT."
        )
    found = posterior.inspect(list(draws), lambda found: (*found.cavities, found.leave_one_out))
    mean, variance, density = (posterior.setup.in_row_order(part, axis=1) for part in found)
    return mean, variance, density


class LeaveOneOut(Prediction):
    """Marginal predictions from a point estimate. The function includes any `White` term here."""

    def _latent(self, points: slice) -> tuple[Floats, Floats, Floats]:
        if own := self._setup.plan.solver.leave_one_out(CentralDraw(self._posterior), points):
            return own[0][None], own[1][None], np.zeros((1, len(own[0])))
        mean, variance, _ = _cavities(self._posterior, self._draws)
        return mean[:, points], variance[:, points], np.zeros_like(mean[:, points])

    def _joint(self, draws: Indices) -> NoReturn:
        raise InputError("Each leave-one-out prediction has its own training rows, so they have no joint distribution.")


def probability_integral_transform(posterior: Posterior, seed: int) -> Floats:
    setup, draws = posterior.setup, posterior.thinned(500)
    mean, variance, density = _cavities(posterior, draws)
    mixture = posterior.mixture(draws, mean, variance, setup.known)
    below = mixture.each_cdf(setup.observed)
    # A discrete or censored value's transform is uniform only if it is spread over all that the value stands for.
    spread = np.random.default_rng(seed).random(setup.n) * np.exp(np.minimum(density, 0))
    side = setup.model.likelihood._censoring(setup.known)
    below = below - spread if setup.model.likelihood._outcome.discrete else below
    below = np.where(side > 0, 1 - spread, np.where(side < 0, spread, below))
    # The draws have seen row i; truncated importance weights (Ionides 2008) take it out again.
    weights = np.exp(density.min(0) - density)
    weights = np.minimum(weights, np.sqrt(len(weights)) * weights.mean(0))
    return np.asarray(np.clip((weights * below).sum(0) / weights.sum(0), 0, 1))


def log_density_when_seen(posterior: Posterior, draws: int) -> float:
    """The sum over the training rows of their log predictive densities under the fit to all of them."""
    setup, some = posterior.setup, posterior.thinned(draws)
    if not setup.is_exact or setup.noise_free:
        return float(Prediction(posterior, setup.frame, draws=draws).log_density(setup.series).sum())
    # Each row's cavity, updated by the row itself, gives what a prediction would, at a fraction of the cost.
    mean, variance = (setup.in_row_order(part, 1) for part in posterior.inspect(some, lambda found: found.cavities))
    noise = posterior.noise_variance(some, setup.known)
    share = variance / (variance + noise)
    seen = Normals(mean + share * (setup.y - mean), noise * (1 + share))
    return float((seen.log_density(setup.y) + setup.log_jacobian).sum())
