"""The statistic behind `Fit.advise`, and the two rivals that a study records beside it."""

import numpy as np

from gpzoo._diagnostics.advice import change_under_normal
from gpzoo._fit.result import Fit
from gpzoo._inference.optimise import Optimiser
from gpzoo._model.coordinates import make_space


def expected_changes(fit: Fit) -> dict[str, float]:
    """Three guesses, each larger where full Bayes should differ more.

    "mode" is the change that `Fit.advise` reports. "curvature" is the same for a normal distribution centred on the
    estimate, with the curvature there plus a unit prior's. "flat" is the share of directions in which the data say less
    than a unit prior does.
    """
    setup, posterior = fit._setup, fit._posterior
    if not setup.learned or fit.sampled or setup.plan.solver.in_parts():
        return {}
    own = Optimiser(setup, make_space(setup.learned, setup.layout, "ml2"))
    estimate = own.measured(own.evaluate(own.space.unconstrain(posterior.theta[0]), posterior.start))
    assert estimate.hessian is not None
    curvatures, vectors = np.linalg.eigh(estimate.hessian)
    root = vectors / np.sqrt(np.maximum(curvatures, 0) + 1)
    return {
        "curvature": change_under_normal(posterior, own.space, estimate.v, root),
        "mode": fit.advise().change,
        "flat": float((curvatures < 1).mean()),
    }
