"""The exact sampler of function and hyperparameters, latent="mcmc"."""

from concurrent.futures import ThreadPoolExecutor

import machine
import measure
import numpy as np
import nuts
import peers
import problems
from harness import case

IONOSPHERE_FILE, COAL_FILE = "ionosphere.csv", "coal_mining_disasters.csv"
MEDIANS = {
    "ionosphere": {"se.amplitude": 2.0, "se.lengthscale": 3.0},
    "pima": {"se.amplitude": 1.0, "se.lengthscale": np.full(8, 3.0)},
    "coal": {"se.amplitude": 1.0, "se.lengthscale": 20.0},
}
SMOKE_ROWS = 25


def _data(problem, rows):
    if problem == "pima":
        import gpzoo as gz

        data = gz.zoo.dataset("pima")
        return problems.standardised(data.x[:rows]), data.y.to_numpy()[:rows]
    table = problems.reference(COAL_FILE if problem == "coal" else IONOSPHERE_FILE).to_numpy(dtype=float)[:rows]
    return table[:, :-1], table[:, -1].astype(int)


def own_sampler(problem, rows, settings):
    import gpzoo as gz

    likelihood = gz.likelihoods.Poisson() if problem == "coal" else gz.likelihoods.Bernoulli(link="probit")
    model = gz.GP(gz.kernels.SquaredExponential(**problems.priors(MEDIANS[problem], "se")), likelihood, mean=0.0)
    return measure.sampled(model, *_data(problem, rows), MEDIANS[problem], latent="mcmc", **settings)


def plain_chain(rows, **settings):
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.scipy.special import log_ndtr

    measure.enable_x64()
    x, y = _data("ionosphere", rows)
    square = ((x[:, None] - x) ** 2).sum(-1)

    def model():
        p = peers.sample_priors(MEDIANS["ionosphere"])
        gram = p["se.amplitude"] ** 2 * jnp.exp(-square / (2 * p["se.lengthscale"] ** 2)) + 1e-6 * jnp.eye(rows)
        f = jnp.linalg.cholesky(gram) @ numpyro.sample("z", dist.Normal().expand([rows]))
        numpyro.factor("y", log_ndtr((2 * y - 1) * f))

    return nuts.chain(model, MEDIANS["ionosphere"], **settings)


def _run_own(bench, problem):
    settings = bench.size({}, {"draws": 50, "warmup": 50})
    own = bench.run(
        f"gpzoo, {problem}", own_sampler, problem=problem, rows=bench.size(200, SMOKE_ROWS), settings=settings
    )
    bench.at_most(f"{problem}, greatest R-hat", own["r_hat"], 1.01)
    bench.at_least(f"{problem}, least bulk ESS", own["ess"], 400)
    bench.at_least(f"{problem}, least tail ESS", own["tail_ess"], 400)
    bench.record(f"{problem}, cold", own["seconds"], "s")
    return own


@case(seconds=150)
def exact_sampler(bench):
    """The exact sampler against the plain non-centred model, on the first 200 ionosphere rows.

    Probit link, isotropic squared exponential, zero mean. The score is the lesser bulk ESS of the two hyperparameters
    for each second, cold. gpzoo has its defaults. The plain model, with its distances computed beforehand, runs one
    NUTS chain on each core until the patience is spent, with a warm-up of only 150 steps, which favours it. The last
    row also forgives it that warm-up and its compilation.
    """
    bench.needs(IONOSPHERE_FILE)
    own = _run_own(bench, "ionosphere")
    settings = {"rows": bench.size(200, SMOKE_ROWS), "warmup": 150, "draws": 2000, "patience": bench.patience}

    def run_chain(core):
        return bench.run(f"plain NumPyro, chain {core}", plain_chain, core=core, seed=core, **settings)

    with ThreadPoolExecutor(machine.cores()) as pool:
        chains = list(pool.map(run_chain, range(machine.cores())))
    # ESS needs chains of one length, so the plain model is credited with the draws that are cut off.
    lengths = [len(chain["draws"]) for chain in chains]
    plain = measure.mixing([chain["draws"][: min(lengths)] for chain in chains])
    ess = plain["ess"] * sum(lengths) / plain["draws"]
    seconds = np.mean([chain["seconds"] for chain in chains])
    drawing = seconds - np.mean([chain["warmup_seconds"] for chain in chains])
    rate = own["ess"] / own["seconds"]
    bench.consistent("posterior means, standard errors apart", measure.errors_apart(own, plain), 4)
    bench.record(f"plain, least bulk ESS in {seconds:.0f} s", ess)
    bench.at_least("ESS per second over plain, both cold", rate / (ess / seconds), 10, "×")
    bench.record("the same over plain's draws alone", rate / (ess / drawing), "×", "lower bound")


@case(seconds=80)
def mixing(bench):
    """The exact sampler's mixing with 8 lengthscales, and on Poisson counts.

    The first 200 Pima rows, standardised, with the probit link; and 112 yearly counts of coal-mine explosions. Both
    fits have the default settings, so the sampler may lengthen itself.
    """
    bench.needs(COAL_FILE)
    for problem in ("pima", "coal"):
        _run_own(bench, problem)
