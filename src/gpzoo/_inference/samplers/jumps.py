"""Independence moves between the parts of a posterior, which NUTS alone would not weigh.

The proposal is a mixture of t distributions, at first one for each mode. If the chains mix badly it gains more, along
the thin arms that they strayed into.
"""

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.optimise import Optimiser, Optimum
from gpzoo._inference.samplers.chains import Geometry

_DF = 4.0
_MOST_ADDED = 6
"""At one time."""
_UNCOVERED = 3.0
"""By how many nats the posterior must exceed the proposal, beyond what is typical, for a draw to get its own part."""


class Jumps:
    def __init__(self, optimiser: Optimiser, modes: list[Optimum]) -> None:
        self.optimiser, self.sites = optimiser, modes[0].inference.sites
        self.modes = [Geometry(mode.v, mode.root()) for mode in modes]
        self._mix([])

    def _mix(self, added: list[Geometry]) -> None:
        self.added, self.parts = added, self.modes + added
        groups = [group for group in (self.modes, added) if group]
        self.weights = np.array([1 / (len(groups) * len(group)) for group in groups for _ in group])
        self._centres = np.array([part.centre for part in self.parts])
        self._whiten = np.linalg.inv([part.root for part in self.parts])
        self._log_heights = np.log(self.weights) + np.linalg.slogdet(self._whiten)[1]

    def log_density(self, v: Floats) -> Floats:
        """Of each row, up to a constant."""
        squares = ((self._whiten @ (v[..., None, :] - self._centres)[..., None]) ** 2).sum((-1, -2))
        each = self._log_heights - (_DF + v.shape[-1]) / 2 * np.log1p(squares / _DF)
        return np.asarray(np.logaddexp.reduce(each, axis=-1))

    def move(self, v: Floats, value: float, rng: np.random.Generator) -> Optimum | None:
        """Where a chain at v, with this potential, jumps to, if it does."""
        centre, root = self.parts[rng.choice(len(self.parts), p=self.weights)]
        new = centre + root @ rng.standard_normal(v.size) * np.sqrt(_DF / rng.chisquare(_DF))
        there = self.optimiser.evaluate(new, self.sites)
        log_ratio = value - there.value + self.log_density(v) - self.log_density(new)
        return there if -rng.exponential() < log_ratio else None

    def cover(self, draws: Floats, log_posterior: Floats) -> int:
        """Add parts around the draws that the proposal covers worst, and count them."""
        before, untried = len(self.added), np.ones(len(draws), bool)
        for _ in range(_MOST_ADDED):
            excess = log_posterior - self.log_density(draws)
            worst = np.where(untried, excess, -np.inf).argmax()
            if excess[worst] < np.median(excess) + _UNCOVERED:
                break
            untried &= (draws != draws[worst]).any(1)
            self._mix([*self.added, self._around(draws[worst])])
        return len(self.added) - before

    def _around(self, v: Floats) -> Geometry:
        """A Gaussian at the best point as far from the nearest mode as v is, by Newton steps across that direction."""
        centre, root = min(self.modes, key=lambda mode: float(mode.distance(v)))
        outwards = np.linalg.solve(root @ root.T, v - centre)
        point = self.optimiser.evaluate(v, self.sites)
        for _ in range(4):
            self.optimiser.measure(point)
            curvatures, axes = np.linalg.eigh(point.hessian)
            local = axes / np.sqrt(np.maximum(np.abs(curvatures), 0.5))
            slope, held = point.gradient @ local, outwards @ local
            step = local @ (held * (held @ slope) / (held @ held) - slope)
            tries = [self.optimiser.evaluate(point.v + share * step, self.sites) for share in (1, 0.3)]
            point = min([point, *tries], key=lambda tried: tried.value)
        return Geometry(point.v, local)
