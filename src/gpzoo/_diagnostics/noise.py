"""Whether the noise's model suits the data: its units, and what is easily misread in it."""

import numpy as np
import pandas as pd

from gpzoo._core.partial_correlations import is_full
from gpzoo._inference.setup import Setup
from gpzoo.kernels import Coregion

_UNLIKE = 10
"""Outputs whose sizes differ by this factor are taken to be in different units."""


def noise_notes(setup: Setup) -> list[str]:
    """Return what is easily misread in a fit with changing noise or several outputs."""
    caveat = setup.model.likelihood._caveat_of_point_estimates
    notes = [caveat] if caveat and setup.hyper != "bayes" else []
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
    if not likelihood._outcome.real or likelihood._groups() is not None or setup.model.mean is not None:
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
