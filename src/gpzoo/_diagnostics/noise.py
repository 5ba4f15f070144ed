"""Whether the noise's model suits the data: its basis if it changes, and its units."""

import numpy as np
import pandas as pd

from gpzoo._core.checks import Check, at_most
from gpzoo._core.parameters import bind
from gpzoo._core.partial_correlations import is_full
from gpzoo._inference.setup import Setup
from gpzoo._posterior.draws import Posterior
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Coregion
from gpzoo.likelihoods import Heteroscedastic

_UNLIKE = 10
"""Outputs whose sizes differ by this factor are taken to be in different units."""


def basis_check(posterior: Posterior) -> list[Check]:
    """Between its points the log noise has less variance than its kernel says. This is the sd of the difference."""
    likelihood = posterior.problem.likelihood
    if not isinstance(likelihood, Heteroscedastic):
        return []
    fitted = bind(likelihood, posterior.setup.layout.values(np.median(posterior.theta, axis=0)))
    advice = (
        f"The noise changes faster than its {len(likelihood._anchors)} points can follow. Raise points= in "
        "Heteroscedastic, or give its kernel fewer columns."
    )
    left_out = np.sqrt(max(compiled(Heteroscedastic._left_out, fitted)(), 0))
    return [at_most("sd of the log noise that its basis leaves out", left_out, 0.4, advice, required=False)]


def noise_notes(setup: Setup) -> list[str]:
    """What is easily misread in a fit with changing noise or several outputs."""
    notes = []
    if isinstance(setup.model.likelihood, Heteroscedastic) and setup.hyper != "bayes":
        notes.append(
            "The log marginal likelihood takes the fitted noise profile as given, so it flatters this model. Compare "
            "it with others on held-out rows, or by log_evidence after full Bayes."
        )
    for part in setup.bound.kernel._walk():
        if isinstance(part, Coregion) and part._partial is not None and not is_full(len(part._rows), part.rank):
            notes.append(
                f"With rank={part.rank}, {part.name} allows only some correlation matrices for its {len(part._rows)} "
                "outputs. Raise the rank if they may fall into more groups than that."
            )
    return notes


def units_warning(setup: Setup) -> list[str]:
    """One noise and one mean cannot serve outputs in different units, and nothing else in the fit would show it."""
    likelihood = setup.model.likelihood
    if likelihood.kind != "real" or likelihood._groups() is not None or setup.model.mean is not None:
        return []
    for part in (part for part in setup.bound.kernel._walk() if isinstance(part, Coregion)):
        levels = pd.Series(setup.y).groupby(setup.encoder.matrix(part._positions)[:, 0]).agg(["mean", "std", "size"])
        levels = levels[levels["size"] >= 5]
        if len(levels) and max(levels["std"].max(), np.ptp(levels["mean"])) > _UNLIKE * levels["std"].min():
            (name,) = setup.encoder.names(part._positions)
            return [
                f'The outputs in "{name}" differ greatly in size, but share one noise and one mean. Give each its own '
                f'with likelihoods.Gaussian(by="{name}"), or bring them to one scale.'
            ]
    return []
