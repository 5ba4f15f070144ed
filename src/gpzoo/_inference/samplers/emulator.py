"""The sampler for a posterior whose values are dear: hundreds of rows or more, or EP.

A few hundred gradients teach an interpolant the log posterior (Rasmussen 2003), and it is then frozen. Each proposal
is picked, by the interpolant's weights, from many cheap candidates. One true value then gives the proposal its
importance weight, and the chains run through those (`independence.py`; Naesseth, Lindsten and Schön 2015 show why
the weight is proper). A poor interpolant therefore makes the weights uneven and fails a check, and biases nothing.
"""

from typing import NamedTuple

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.density import Cost, Density, Request, Run, Sampler
from gpzoo._inference.samplers.independence import lengthened, run_chains, tries_for
from gpzoo._inference.samplers.interpolant import Design, Interpolant, interpolate
from gpzoo._inference.samplers.proposal import Mixture, around, effective_size, log_sum, normalised
from gpzoo._inference.samplers.scouts import with_arms
from gpzoo._inference.samplers.tempering import Learnt, learn_from

_MOST_UNKNOWNS = 4400
"""The most values and derivatives in a design before any mending. Fitting it costs their cube."""
_MOST_ROUNDS = 10
_CLOSE_ENOUGH = 0.35
"""The interpolant's error in nats, at points that it has not seen, below which the design stops growing."""
_DEFENSIVE = 0.06
"""The share of the proposals that ignore the interpolant, in case it has missed a part of the posterior."""


class _Emulator(NamedTuple):
    design: Design
    interpolant: Interpolant
    learnt: Learnt
    """A mixture that is fitted to the interpolant, and supplies the candidates."""
    error: float = np.inf


def _seconds(cost: Cost) -> float:
    size = cost.parameters
    learning = 4.0 + 0.3 * size + 30 * size * cost.gradient_seconds
    return learning + 2000 * (1 + (size / 15) ** 3) * cost.value_seconds


def _round_size(density: Density) -> int:
    return min(10 + 3 * density.cost.parameters, 40)


def _emulator(design: Design, modes: Mixture, root: Floats, start: Mixture, rng: np.random.Generator) -> _Emulator:
    interpolant = interpolate(design, modes, root)
    return _Emulator(design, interpolant, learn_from(start, interpolant.log_density, modes, rng))


def _grown(density: Density, last: _Emulator, v: Floats, rng: np.random.Generator) -> _Emulator:
    """The emulator with true gradients at these points too."""
    fresh, modes = Design(v, *density.gradients(v)), last.interpolant.modes
    design = Design(*map(np.concatenate, zip(last.design, fresh, strict=True)))
    grown = _emulator(design, modes, _spread(last.learnt, modes), last.learnt.proposal, rng)
    # One round can be lucky, so a large error is forgotten only gradually.
    return grown._replace(error=max(_error(last.interpolant, fresh), 0.4 * np.nan_to_num(last.error, posinf=0)))


def _error(interpolant: Interpolant, fresh: Design) -> float:
    """The spread of the interpolant's misses at fresh points, with less weight on those far in the tails."""
    guesses, size = interpolant.log_density(fresh.v), fresh.v.shape[1]
    heights = np.maximum(guesses, fresh.values)
    weights = normalised(np.minimum(heights - interpolant.top + size, 0.0) / 2)
    misses = np.clip(fresh.values - guesses, -10, 10)
    return float(np.sqrt(weights @ misses**2))


def _spread(learnt: Learnt, modes: Mixture) -> Floats:
    """A square root of the covariance of the interpolated posterior, about its heaviest mode."""
    v = learnt.pool.v
    weights = normalised(np.where(modes.squares(v).argmin(0) == 0, learnt.pool.log_weights(1.0), -1e300))
    offsets = v - weights @ v
    return np.asarray(
        np.linalg.cholesky(0.8 * (offsets.T * weights) @ offsets + 0.2 * modes.roots[0] @ modes.roots[0].T)
    )


def _next_points(density: Density, emulator: _Emulator, rng: np.random.Generator) -> Floats:
    """Draws from the square root of the interpolated posterior, so that the design reaches into the tails."""
    pool = emulator.learnt.pool
    return np.asarray(
        pool.v[np.argsort(-pool.log_weights(1.0, 0.55) - rng.gumbel(size=len(pool.v)))[: _round_size(density)]]
    )


def _improved(density: Density, emulator: _Emulator, unknowns: int, rng: np.random.Generator) -> _Emulator:
    """The emulator after as many more rounds as it needs, while its design stays within this size."""
    for _ in range(_MOST_ROUNDS):
        count = len(emulator.design.v) + _round_size(density)
        if emulator.error < _CLOSE_ENOUGH or count * (density.cost.parameters + 1) > unknowns:
            break
        emulator = _grown(density, emulator, _next_points(density, emulator, rng), rng)
    return emulator


def _sample(density: Density, request: Request) -> Run:
    rng, modes = np.random.default_rng([request.seed, 3]), with_arms(density)
    start = modes.levelled() if request.guide is None else around(request.guide, modes, rng)
    first = np.concatenate([modes.centres, start.draw(rng, _round_size(density))])
    emulator = _emulator(Design(first, *density.gradients(first)), modes, modes.roots[0], start, rng)
    emulator = _improved(density, emulator, _MOST_UNKNOWNS, rng)
    # The error was measured further out than most proposals lie, and before the last round.
    return _run(density, request, emulator, int(np.clip(np.ceil(min(emulator.error, 9) ** 2 / 0.8), 1, 4)), rng)


def _run(density: Density, request: Request, emulator: _Emulator, tries: int, rng: np.random.Generator) -> Run:
    proposal, efficiency, pool = emulator.learnt[:3]
    log_mass, candidates = log_sum(pool.log_weights(1.0)), tries_for(efficiency, 0.07, 48)

    def propose(count: int) -> tuple[Floats, Floats]:
        v = proposal.draw(rng, count * candidates)
        log_proposal = proposal.log_density(v)
        log_ratios = np.logaddexp(emulator.interpolant.log_density(v) - log_mass - log_proposal, np.log(_DEFENSIVE))
        groups = log_ratios.reshape(count, candidates)
        rows = candidates * np.arange(count) + (groups + rng.gumbel(size=groups.shape)).argmax(1)
        log_means = log_sum(groups.T) - np.log(candidates)
        return v[rows], log_proposal[rows] + log_ratios[rows] - log_means

    return run_chains(density, request, propose, tries, rng, emulator)


def _mend(density: Density, request: Request, run: Run, failed: set[str]) -> tuple[Run, str]:
    # A new emulator is dear, wastes the values so far, and on a hard posterior is often no better.
    if longer := lengthened(density, request, run, 0.25):
        return longer
    _, tries, (v, _, log_weights), rng, emulator = run.state
    heaviest = v[np.argsort(-log_weights)[: _round_size(density)]]
    emulator = _grown(density, emulator, heaviest, rng)
    emulator = _improved(density, emulator, len(emulator.design.v) * (v.shape[1] + 1) + _MOST_UNKNOWNS // 6, rng)
    needed = tries_for(effective_size(log_weights) / len(v), 1.0, 2 * tries + 1)
    request = request._replace(draws=run.draws["v"].shape[1])
    return _run(density, request, emulator, max(tries, needed), rng), "the chains were run again with a better emulator"


EMULATOR = Sampler(
    "emulator",
    _seconds,
    _sample,
    _mend,
    "learns the posterior's shape and so needs about one evaluation a draw",
    True,
    most_parameters=40,
    thrifty_draws=250,
)
