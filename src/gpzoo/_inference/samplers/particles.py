"""Learning a proposal for many parameters, where no mixture of simple distributions is near enough.

Some hundreds or thousands of gradients teach a surrogate the log likelihood. Sequential Monte Carlo then draws from
the prior times that, and one true value gives each particle its importance weight. So a poor surrogate makes the
weights uneven, and fails a check. Every chain has a population of its own, so R-hat also sees whether those agree.
"""

from typing import NamedTuple

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.annealing import Annealed, anneal
from gpzoo._inference.samplers.base import Cost, Density, Design, Request
from gpzoo._inference.samplers.emulator import Emulator
from gpzoo._inference.samplers.independence import Independence, Proposal, least_tries
from gpzoo._inference.samplers.proposal import Mixture, around, blend, fit_mixture
from gpzoo._inference.samplers.surrogate import Surrogate
from gpzoo._runtime.threads import in_threads

_GROWTH = 0.6
_POINTS_EACH, _LEAST_POINTS, _MOST_POINTS = 40, 600, 2600
"""A design has so many points for each parameter, within these bounds, unless it is good enough sooner."""
_CLOSE_ENOUGH = 0.5
"""The surrogate's error in nats, at points that it has not seen, below which the design stops growing."""
_ROUGH = 0.8
"""The error beyond which two points are proposed for each draw."""
_SCOUTS = 512
_FLATTER = 0.6
"""The power of the likelihood under which half the scouts are drawn, so that they reach into the tails."""


class Particles(Independence):
    name = "particles"
    description = "learns the likelihood in the few directions that the data inform"
    least_parameters, most_parameters = 8, 200
    scoring_draws = 250
    fallback = Emulator()

    def seconds(self, cost: Cost) -> float:
        size = cost.parameters
        points = min(size * (25 + size / 4), _MOST_POINTS)
        return 6 + points * (0.012 + cost.gradient_seconds) + (1500 + 60 * size) * cost.value_seconds

    def learn(self, density: Density, modes: Mixture, request: Request, rng: np.random.Generator) -> Proposal:
        start = modes.levelled() if request.warm_start is None else around(request.warm_start, modes, rng)
        design = _measured(density, np.vstack([modes.centres, start.draw(rng, 20 + 2 * density.cost.parameters)]))
        share = min(request.chains * request.draws / 2000, 1) ** 0.5  # Few draws would not repay a large design.
        surrogate = Surrogate.untrained(design, rng).trained(design, rng)
        first = _Learning(density, modes, request, rng, design, surrogate, start)
        most_points = share * np.clip(_POINTS_EACH * density.cost.parameters, _LEAST_POINTS, _MOST_POINTS)
        return first.refined(round(most_points)).proposal(least_tries(density, request))


def _measured(density: Density, v: Floats) -> Design:
    """The log likelihood and its gradient, at those of the points where they can be computed."""
    (values, gradients), (prior, slopes) = density.gradients(v), density.prior(v)
    return Design(*(part[np.isfinite(values)] for part in (v, values - prior, gradients - slopes)))


class _Learning(NamedTuple):
    """The true gradients so far, their surrogate, and a mixture from which the particles set out."""

    density: Density
    modes: Mixture
    request: Request
    rng: np.random.Generator
    design: Design
    surrogate: Surrogate
    start: Mixture
    error: float = np.inf

    def drawn(self, count: int, powers: list[float]) -> tuple[Floats, Floats]:
        """Return particles, shaped (count, population, parameter), and the log density that each weight divides by.

        There is a population for each of these powers of the likelihood. The prior gets the power's square root.
        """
        log_likelihood = self.surrogate.log_likelihood()

        def population(job: tuple[float, np.random.Generator]) -> Annealed:
            power, rng = job

            def target(v: Floats) -> tuple[Floats, Floats]:
                (prior, slopes), (values, gradients) = self.density.prior(v), log_likelihood(v)
                return power**0.5 * prior + power * values, power**0.5 * slopes + power * gradients

            return anneal(self.start, target, count, rng)

        found = in_threads(population, zip(powers, self.rng.spawn(len(powers)), strict=True), self.request.threads)
        v, log_density = (np.stack(parts, axis=1) for parts in zip(*found, strict=True))
        return v, log_density

    def grown(self, *groups: Floats) -> "_Learning":
        """Return the learning with true gradients at these points too. The first group measures the error."""
        fresh = [_measured(self.density, v) for v in groups]
        misses = fresh[0].values - self.surrogate.log_likelihood()(fresh[0].v)[0]
        # A point that the surrogate overrates is only wasted, however much it does so.
        error = float(np.maximum(misses - np.median(misses), -2).std()) if len(misses) > 1 else np.inf
        error = max(error, 0.5 * min(self.error, 2.0))  # One round can be lucky, so it is forgotten only gradually.
        design = Design(*map(np.concatenate, zip(self.design, *fresh, strict=True)))
        return self._replace(design=design, surrogate=self.surrogate.trained(design, self.rng), error=error)

    def refined(self, most_points: int) -> "_Learning":
        """Return the learning after as many rounds as it needs, until its design has this size."""
        now, points = self, len(self.design.v)
        while now.error > _CLOSE_ENOUGH and points < 0.9 * most_points:
            count = min(round(_GROWTH * points), most_points - points, _SCOUTS)
            near, wide = now.rng.permutation(now.drawn(_SCOUTS, [1.0, _FLATTER])[0]).swapaxes(0, 1)
            typical, others = near[: count // 3], np.vstack([near[count // 3 :], wide])
            # The rest are where some network expects a high likelihood, and the networks disagree most.
            floor = np.quantile(now.surrogate.extremes(near)[0], 0.02) - 2
            doubts = np.ptp(np.maximum(now.surrogate.extremes(others), floor), axis=0)
            now = now.grown(typical, others[np.argsort(-doubts)[: count - len(typical)]])
            # The design keeps a place in the start for any region that these scouts have passed by.
            heights = now.design.values + now.density.prior(now.design.v)[0]
            reached = np.vstack([near, wide[: _SCOUTS // 2], now.design.v[heights > np.median(heights)]])
            fitted = fit_mixture(reached, np.zeros(len(reached)), now.rng)
            now = now._replace(start=blend([(0.9, fitted), (0.1, now.modes.levelled())]))
            points += count
        return now

    def proposal(self, least: float) -> Proposal:
        chains, tries = self.request.chains, max(least, (self.error > _CLOSE_ENOUGH) + (self.error > _ROUGH))

        def draw(count: int) -> tuple[Floats, Floats]:
            v, log_density = self.drawn(count // chains, [1.0] * chains)
            return v.reshape(count, -1), log_density.ravel()

        def corrected(heaviest: Floats) -> Proposal:
            more = min(len(self.design.v) // 4, _SCOUTS // 2)
            grown = self.grown(heaviest[:more])._replace(error=np.inf)
            return grown.refined(len(self.design.v) + 3 * more).proposal(max(tries, 1))

        return Proposal(draw, tries, corrected, by_chain=True)
