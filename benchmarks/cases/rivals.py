"""CO₂ full Bayes against the other libraries that can do it."""

import statistics
import time

import machine
import measure
import numpy as np
import nuts
import peers
import problems
from harness import case
from problems import CO2_MEDIANS

from cases import co2

GOAL = 1000
JAX_PEERS = {"plain NumPyro": "numpyro", "tinygp": "tinygp", "GPJax": "gpjax"}
# Of the mass matrices and warm-ups tried on this posterior, these needed the fewest gradients.
NUTPIE = {"adaptation": "low_rank", "tune": 200, "progress_bar": False}
NUMPYRO = {"dense_mass": True, "warmup": 300}


def jax_gradient(library, rows):
    measure.enable_x64()
    return measure.gradient(getattr(peers, f"{library}_co2")(*problems.co2(rows)), CO2_MEDIANS)


def run_pymc(rows, chains, patience):
    import nutpie

    model = peers.pymc_co2(*problems.co2(rows))
    compiling, compiled = measure.timed(lambda: nutpie.compile_pymc_model(model))
    start = time.perf_counter()
    sampler = nutpie.sample(
        compiled, chains=chains, cores=chains, draws=GOAL // chains, seed=0, blocking=False, **NUTPIE
    )
    try:
        trace, finished = sampler.wait(timeout=patience), True
    except TimeoutError:
        trace, finished = sampler.abort(), False
    seconds = time.perf_counter() - start
    steps = sum(np.nansum(trace[group]["n_steps"]) for group in ("warmup_sample_stats", "sample_stats"))
    point = {f"{name}_log__": np.log(median) for name, median in CO2_MEDIANS.items()}
    return {
        "cold_seconds": compiling,
        "sampling_seconds": seconds,
        "gradients_per_second": float(steps / seconds),
        "value": -float(model.compile_logp(mode="FAST_COMPILE")(point)),
        "draws": np.log(np.stack([trace["posterior"][name] for name in CO2_MEDIANS], -1)) if finished else None,
    }


def _count(runs):
    """The gradients that lead to the goal: the median over runs of (warm-up gradients, later gradients, draws)."""
    counts = [warmup + later * GOAL / measure.mixing(draws)["ess"] for warmup, later, draws in runs]
    pooled = measure.mixing(np.concatenate([draws for *_, draws in runs]))
    return {"gradients": statistics.median(counts), **pooled}


def count_nutpie(rows, draws, seeds):
    measure.enable_x64()
    potential = measure.potential(problems.co2_model().as_numpyro(*problems.co2(rows)))
    centre = np.log(list(CO2_MEDIANS.values()))
    # nutpie imports ArviZ, whose lazy import of NumPyro breaks `numpyro.factor` unless NumPyro is loaded already.
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    def log_density(z):
        value, slopes = potential(dict(zip(CO2_MEDIANS, z, strict=True)))
        return -float(value), -np.array([float(slopes[name]) for name in CO2_MEDIANS])

    log_density(centre)  # NumPyro cannot trace a model in two of nutpie's threads at once.
    model = from_pyfunc(
        centre.size,
        lambda: log_density,
        lambda *_: lambda z: {"z": np.array(z)},
        [centre.dtype],
        [centre.shape],
        ["z"],
        make_initial_point_fn=lambda seed: centre + np.random.default_rng(seed).uniform(-1, 1, centre.size),
    )

    def run(seed):
        trace = nutpie.sample(model, chains=2, draws=draws, seed=seed, **NUTPIE)
        warmup, later = (int(trace[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats"))
        return warmup, later, trace["posterior"]["z"].to_numpy()

    return _count([run(seed) for seed in range(seeds)])


def count_numpyro(rows, draws, seeds):
    from numpyro.infer import init_to_median

    measure.enable_x64()
    model = problems.co2_model().as_numpyro(*problems.co2(rows))

    def run(seed):
        settings = {"draws": draws, "init_strategy": init_to_median, **NUMPYRO}
        chains = [nuts.chain(model, CO2_MEDIANS, seed=2 * seed + index, **settings) for index in range(2)]
        warmup, later = (sum(chain[key] for chain in chains) for key in ("warmup_gradients", "gradients"))
        return warmup, later, np.stack([chain["draws"] for chain in chains])

    return _count([run(seed) for seed in range(seeds)])


def _gradients_needed(bench, own, name, function, seeds, **where):
    sizes = {"rows": bench.size(None, co2.SMOKE_ROWS), "draws": bench.size(400, 50), "seeds": bench.size(seeds, 1)}
    count = bench.run(f"{name} on gpzoo's density", function, **sizes, **where)
    bench.consistent(f"{name}, posterior means, standard errors from gpzoo's", measure.errors_apart(own, count), 4)
    bench.record(f"{name}, gradients to an ESS of 1,000", count["gradients"])
    return count["gradients"]


@case(seconds=320)
def co2_peers(bench):
    """CO₂ full Bayes: the time to a least ESS of 1,000, against NumPyro, tinygp, GPJax and PyMC with nutpie.

    gpzoo's time is the median of cold fits with its defaults, from five seeds, before and after the peers. ESS beyond
    1,000 earns it nothing, and a shortfall scales its time up. A peer needs ten minutes or more, and the ESS of a run
    cut short is too noisy to extrapolate, so its time is put together from measured parts: compilation + gradients
    needed / gradients per second.

    The gradients needed depend on the sampler and the posterior, not on how the density is computed. So nutpie and
    NumPyro's NUTS (which tinygp and GPJax use) each run on gpzoo's fast density: two chains of 400 draws, scaled to an
    ESS of 1,000, for nutpie as the median of three seeds. Each is tuned for this posterior, with a mass matrix that
    learns correlations and a short warm-up.

    PyMC's rate is that of nutpie really sampling the PyMC model, a chain on each core, for a quarter of the patience.
    A JAX peer's is its rate on one core, times the cores, and only its gradient's compilation is counted; both favour
    it. With --full, PyMC finishes 1,000 draws, and their time and ESS are shown as a check on the extrapolation.
    """
    bench.needs(problems.CO2_FILE)
    rows, cores = bench.size(None, co2.SMOKE_ROWS), machine.cores()
    fits = []

    def fit_again(times):
        for _ in range(bench.size(times, 1)):
            fits.append(co2.run_full_bayes(bench, f"gpzoo, seed {len(fits)}", seed=len(fits)))
        return fits[-1]

    own = fit_again(1)
    value = bench.run("gpzoo's density", co2.own_gradient, rows=rows)["value"]

    times = {}
    needed = _gradients_needed(bench, own, "NumPyro's NUTS", count_numpyro, seeds=1)
    for name, library in JAX_PEERS.items():
        peer = bench.run(
            name, jax_gradient, peer=None if library == "numpyro" else library, core=0, library=library, rows=rows
        )
        bench.agree(f"{name}, value", peer["value"], value, 1e-6)
        times[name] = peer["cold_seconds"] + needed * peer["seconds"] / cores

    needed = _gradients_needed(bench, own, "nutpie", count_nutpie, seeds=3, peer="nutpie")
    one_thread = {"OPENBLAS_NUM_THREADS": "1"}
    settings = {"rows": rows, "chains": cores, "patience": bench.patience if bench.full else bench.patience / 4}
    fit_again(2)
    peer = bench.run("PyMC with nutpie", run_pymc, peer="pymc", variables=one_thread, **settings)
    fit_again(2)
    bench.agree("PyMC, value", peer["value"], value, 1e-6)
    times["PyMC with nutpie"] = peer["cold_seconds"] + needed / peer["gradients_per_second"]
    if peer["draws"] is not None:
        bench.record("PyMC with nutpie, least bulk ESS of its finished run", measure.mixing(peer["draws"])["ess"])
        bench.record("PyMC with nutpie, time of that run", peer["cold_seconds"] + peer["sampling_seconds"], "s")

    for name, seconds in times.items():
        bench.record(f"{name}, time to an ESS of 1,000", seconds, "s", "extrapolated")
    best = min(times, key=times.get)
    own_times = [fit["seconds"] * max(1, GOAL / fit["ess"]) for fit in fits]
    bench.at_least("gpzoo, least bulk ESS", statistics.median(fit["ess"] for fit in fits), GOAL)
    bench.record("gpzoo, cold", statistics.median(own_times), "s")
    bench.record("gpzoo, cold, the slowest seed", max(own_times), "s")
    speed_up = times[best] / statistics.median(own_times)
    bench.at_least(f"speed-up over the best peer, {best}", speed_up, 50, "×", "extrapolated")
