"""The sampler for a posterior whose values are cheap: a short series, or a small table.

It needs no gradients. Populations of a thousand points or so move from the prior to the posterior and teach it a
proposal (`tempering.py`), which is then frozen and drives the chains (`independence.py`).
"""

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._inference.samplers.density import Cost, Density, Request, Run, Sampler
from gpzoo._inference.samplers.independence import lengthened, run_chains, tries_for
from gpzoo._inference.samplers.proposal import around
from gpzoo._inference.samplers.scouts import with_arms
from gpzoo._inference.samplers.tempering import Learnt, learn_from, learn_proposal, population_size, refine

_MOST_TRIES = 64


def _seconds(cost: Cost) -> float:
    # On the zoo's models a proposal's efficiency falls by about an eighth with each parameter.
    values = 700 * cost.parameters + 13_000 * (1.14 ** min(cost.parameters, 200) - 1)
    return float(values * (cost.value_seconds + 5e-6))


def _sample(density: Density, request: Request) -> Run:
    rng, modes = np.random.default_rng([request.seed, 2]), with_arms(density)
    if request.guide is None:
        first = density.prior_draws(rng, population_size(density.cost.parameters))
        learnt = learn_proposal(lambda v: density.values(v)[:2], first, modes, rng)
    else:
        start = around(request.guide, modes, rng)
        learnt = learn_from(start, lambda v: density.values(v).log_posterior, modes, rng)
    return _run(density, request, learnt, 1, rng)


def _run(density: Density, request: Request, learnt: Learnt, least_tries: int, rng: np.random.Generator) -> Run:
    def propose(count: int) -> tuple[Floats, Floats]:
        v = learnt.proposal.draw(rng, count)
        return v, learnt.proposal.log_density(v)

    # More tries make better draws. More draws with fewer tries make more effective ones for the work.
    variance = 0.3 * request.draws / 500 if request.thrifty else 0.15
    tries = max(least_tries, tries_for(learnt.efficiency, min(variance, 1.0), _MOST_TRIES))
    return run_chains(density, request, propose, tries, rng, learnt)


def _mend(density: Density, request: Request, run: Run, failed: set[str]) -> tuple[Run, str]:
    if longer := lengthened(density, request, run, 0.7):
        return longer
    _, tries, (v, values, _), rng, learnt = run.state
    # The proposals that the chains stuck at join the pool, so that the next proposal covers them.
    log_reference = values.log_prior if learnt.start is None else learnt.start.log_density(v)
    pool = learnt.pool.joined(learnt.proposal, v, log_reference, values.log_posterior)
    better = refine(learnt.evaluate, pool, learnt.modes, rng)._replace(start=learnt.start)
    request = request._replace(draws=run.draws["v"].shape[1])
    return _run(
        density, request, better, tries + 1 + tries // 2, rng
    ), "the chains were run again from a refitted proposal"


POPULATION = Sampler(
    "population",
    _seconds,
    _sample,
    _mend,
    "weighs thousands of independent proposals, which suits cheap evaluations",
    True,
    most_parameters=22,
    thrifty_draws=1250,
)
