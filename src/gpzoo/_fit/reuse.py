"""What one fit can take over from a similar one, so that it need not start afresh."""

from typing import NamedTuple

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.setup import Setup
from gpzoo._model.coordinates import Space


class WarmStart(NamedTuple):
    """Where another fit of the same parameters found its posterior.

    It shapes starting points and proposals only. The fit's own rows and priors alone define what is sampled.
    """

    names: list[str]
    """A name for each entry of θ."""
    optima: Floats
    """θ at each optimum or mode, as rows."""
    draws: Floats

    def coordinates(self, setup: Setup, space: Space) -> tuple[Floats, Floats] | None:
        """The optima and the draws that lie within this fit's space, in its coordinates, if it has those parameters."""
        if list(self.names) != setup.entry_names() or not self.names:
            return None
        optima, draws = (space.unconstrain(np.reshape(theta, (-1, len(self.names)))) for theta in self[1:])
        return optima[np.isfinite(optima).all(1)], draws[np.isfinite(draws).all(1)]


class Reuse(NamedTuple):
    warm_start: WarmStart | None = None
    scored_only: bool = False
    """Whether the fit is scored and then dropped, so that its draws need be no better than the checks require."""
    room: int = 0
    """The rows that similar fits have, so that this one can share their compiled code where padding is cheap."""
