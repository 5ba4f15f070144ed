"""Learning a proposal from a few hundred gradients, where values are dear: with hundreds of rows or more, or EP.

The gradients teach an interpolant the log posterior (Rasmussen 2003), and a population then fits a mixture to that.
Each proposal is picked, by the interpolant's weights, from many cheap candidates of the mixture. One true value gives
it its importance weight (Naesseth, Lindsten and Schön 2015 show why that is proper). A poor interpolant therefore
makes the weights uneven and fails a check, and biases nothing.
"""

from typing import NamedTuple

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.base import Cost, Density, Design, Request
from gpzoo._inference.samplers.independence import Independence, Proposal, least_tries, tries_for
from gpzoo._inference.samplers.interpolant import Interpolant, interpolate
from gpzoo._inference.samplers.population import Learnt, Pool, learn_from
from gpzoo._inference.samplers.proposal import Mixture, around, log_sum, normalised

_MOST_UNKNOWNS = 4400
"""The most values and derivatives in a design. Fitting it costs their cube."""
_MOST_ROUNDS = 10
_CLOSE_ENOUGH = 0.35
"""The interpolant's error in nats, at points that it has not seen, below which the design stops growing."""
_NEARLY_EXACT = 0.5
"""The error below which the least number of proposals will do."""
_DEFENSIVE = 0.06
"""The share of the proposals that ignore the interpolant, in case it has missed a part of the posterior."""


class Emulator(Independence):
    name = "emulator"
    description = "learns the posterior's shape and so needs about one evaluation a draw"
    most_parameters = 20
    scoring_draws = 250

    def seconds(self, cost: Cost) -> float:
        size = cost.parameters
        learning = 4.0 + 0.3 * size + 45 * size * cost.gradient_seconds
        return learning + 1500 * (1 + (size / 10) ** 3) * cost.value_seconds

    def learn(self, density: Density, modes: Mixture, request: Request, rng: np.random.Generator) -> Proposal:
        start = modes.levelled() if request.warm_start is None else around(request.warm_start, modes, rng)
        v = np.vstack([modes.centres, start.draw(rng, _round_size(density))])
        design = Design(v, *density.gradients(v))
        interpolant = interpolate(design, modes, modes.roots[0])
        first = _Emulation(density, design, interpolant, learn_from(start, interpolant.log_density, modes, rng), rng)
        return first.refined(_MOST_UNKNOWNS).proposal(least_tries(density, request))


def _round_size(density: Density) -> int:
    return min(10 + 3 * density.cost.parameters, 40)


class _Emulation(NamedTuple):
    """The true gradients so far, their interpolant, and a mixture that fits it."""

    density: Density
    design: Design
    interpolant: Interpolant
    learnt: Learnt
    rng: np.random.Generator
    error: float = np.inf

    def grown(self, candidates: Floats) -> "_Emulation":
        """Return the emulation with one more round of true gradients, at the first of these points."""
        v, modes = candidates[: _round_size(self.density)], self.interpolant.modes
        fresh = Design(v, *self.density.gradients(v))
        design = Design(*map(np.concatenate, zip(self.design, fresh, strict=True)))
        interpolant = interpolate(design, modes, _spread(self.learnt.pool, modes))
        learnt = learn_from(self.learnt.mixture, interpolant.log_density, modes, self.rng)
        # One round can be lucky, so a large error is forgotten only gradually.
        error = max(_error(self.interpolant, fresh), 0.4 * np.nan_to_num(self.error, posinf=0))
        return self._replace(design=design, interpolant=interpolant, learnt=learnt, error=error)

    def refined(self, most_unknowns: int) -> "_Emulation":
        """Return the emulation after as many rounds as it needs, while its design stays within this size."""
        now = self
        for _ in range(_MOST_ROUNDS):
            points = len(now.design.v) + _round_size(now.density)
            if now.error < _CLOSE_ENOUGH or points * (now.design.v.shape[1] + 1) > most_unknowns:
                break
            # Draws from about the square root of the interpolated posterior make the design reach into the tails.
            pool = now.learnt.pool
            now = now.grown(pool.v[np.argsort(-pool.log_weights(flatter=0.55) - now.rng.gumbel(size=len(pool.v)))])
        return now

    def proposal(self, least: float) -> Proposal:
        # The error was measured further out than most proposals lie, and before the last round.
        tries = max(least, min(np.ceil(self.error**2 / 0.8), 4) if self.error > _NEARLY_EXACT else 0)

        def corrected(heaviest: Floats) -> Proposal:
            grown = self.grown(heaviest)
            unknowns = grown.design.v.size + len(grown.design.v)
            return grown.refined(unknowns + _MOST_UNKNOWNS // 6).proposal(2 * tries)

        return Proposal(lambda count: _picked(self.interpolant, self.learnt, count, self.rng), tries, corrected)


def _error(interpolant: Interpolant, fresh: Design) -> float:
    """Return the spread of the interpolant's misses at fresh points, with less weight on those far in the tails."""
    guesses = interpolant.log_density(fresh.v)
    heights = np.maximum(guesses, fresh.values)
    weights = normalised(np.minimum(heights - interpolant.top + fresh.v.shape[1], 0.0) / 2)
    misses = np.clip(fresh.values - guesses, -10, 10)
    return float(np.sqrt(weights @ misses**2))


def _spread(pool: Pool, modes: Mixture) -> Floats:
    """Return a square root of the covariance of the interpolated posterior, about its heaviest mode."""
    weights = normalised(np.where(modes.squares(pool.v).argmin(0) == 0, pool.log_weights(), -1e300))
    offsets = pool.v - weights @ pool.v
    covariance = 0.8 * (offsets.T * weights) @ offsets + 0.2 * modes.roots[0] @ modes.roots[0].T
    return np.asarray(np.linalg.cholesky(covariance))


def _picked(interpolant: Interpolant, learnt: Learnt, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return points that are each picked from a group of candidates, and the log density that a weight divides by."""
    candidates = tries_for(learnt.efficiency, 0.07, 48)
    v = learnt.mixture.draw(rng, count * candidates)
    log_mixture = learnt.mixture.log_density(v)
    log_ratios = interpolant.log_density(v) - log_sum(learnt.pool.log_weights()) - log_mixture
    log_ratios = np.logaddexp(log_ratios, np.log(_DEFENSIVE))
    groups = log_ratios.reshape(count, candidates)
    rows = candidates * np.arange(count) + (groups + rng.gumbel(size=groups.shape)).argmax(1)
    log_means = log_sum(groups.T) - np.log(candidates)
    return v[rows], log_mixture[rows] + log_ratios[rows] - log_means
