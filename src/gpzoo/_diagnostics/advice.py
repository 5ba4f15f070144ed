"""Whether full Bayes is likely to change an empirical-Bayes fit's predictions, judged without sampling."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._inference.optimise import Optimiser
from gpzoo._model.coordinates import Space, make_space
from gpzoo._posterior.draws import Posterior

_PAIRS = 12
THRESHOLD = 0.073
"""The change that best tells the folds apart on the tuning sets of experiments/full_size/advice.py."""


@dataclass(frozen=True)
class Advice:
    """What `Fit.advise` returns. It prints as its message."""

    change: float
    """In nats a row. It is NaN if it cannot be told."""
    obstacle: str = "The posterior cannot be approximated from this estimate"
    """The reason for a NaN."""

    @property
    def try_full_bayes(self) -> bool:
        return not self.change <= THRESHOLD

    @property
    def message(self) -> str:
        if np.isnan(self.change):
            return f"{self.obstacle}, so only full Bayes itself can tell."
        verdict = "likely" if self.try_full_bayes else "unlikely"
        return (
            f"Full Bayes is {verdict} to change the predictions much. An approximation to it moves the leave-one-out "
            f"log densities by {self.change:.2g} nats a row, and the threshold is {THRESHOLD}."
        )

    def __str__(self) -> str:
        return self.message


def change_under_normal(posterior: Posterior, space: Space, centre: Floats, root: Floats) -> float:
    """The mean absolute change in the leave-one-out log densities when the estimate gives way to a normal distribution.

    That has this centre and this root of its covariance, in the coordinates of `space`.
    """
    setup = posterior.setup
    normals = np.random.default_rng(0).normal(size=(_PAIRS, centre.size))

    def log_densities(theta: Floats) -> Floats:
        found = Posterior(setup, theta, posterior.start).inspect_all(lambda each: each.leave_one_out)
        return setup.in_row_order(logsumexp(np.nan_to_num(found, nan=-np.inf), axis=0) - np.log(len(theta)))

    draws = space.constrain(centre + np.vstack([normals, -normals]) @ root.T)[0]
    return float(np.abs(log_densities(draws) - log_densities(posterior.theta)).mean())


def advise(posterior: Posterior) -> Advice:
    """Stand in for full Bayes with Laplace's approximation at the posterior's mode that is nearest the estimate."""
    setup = posterior.setup
    if not setup.learned:
        return Advice(0.0)
    if setup.hyper != "ml2" or len(posterior) > 1:
        raise InputError(
            'advise needs an empirical-Bayes fit: hyper="ml2", with a latent method other than "mcmc". This one has '
            f'hyper="{setup.hyper}" and latent="{setup.latent}".'
        )
    setup.require_unchanged()
    if setup.has_kept_copies():
        return Advice(np.nan, "A row that is left out is predicted from its exact copy, whatever the hyperparameters")
    full = Optimiser(setup, make_space(setup.learned, setup.layout, "bayes"))
    # Where the estimate lies outside a prior's support, the descent begins at that prior's median.
    start = np.nan_to_num(full.space.unconstrain(posterior.theta[0]), posinf=0, neginf=0)
    modes = full.refine([full.evaluate(start, setup.start)])
    return Advice(change_under_normal(posterior, full.space, modes[0].v, modes[0].root()) if modes else np.nan)
