"""Using both cores, and not compiling twice."""

import tempfile

import measure
import problems
from harness import case

from cases import co2


def cached_bayes(rows, settings):
    import gpzoo as gz

    gz.keep_compiled()
    return co2.full_bayes(rows, settings)


def fit_folds(sizes):
    import jax.monitoring

    import gpzoo as gz

    events = []

    def note(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            events.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(note)
    model = gz.GP(gz.kernels.SquaredExponential(ard=True), gz.likelihoods.Gaussian())
    seconds, compilations = [], []
    for fold, rows in enumerate(sizes):
        events.clear()
        x, y = problems.smooth_surface(rows, 3, seed=fold)
        seconds.append(measure.timed_fit(model, x, y, hyper="bayes", draws=200)[0])
        compilations.append(len(events))
    return {"seconds": seconds, "compilations": compilations}


@case(seconds=55)
def threads(bench):
    """CO₂ full Bayes with chains on every core, against GPZOO_THREADS=1.

    The same fit, cold and then warm, in two processes. Compilation is in the cold times alone. BLAS has one thread in
    both, so that its rounding is the same, and with it the draws and the work.
    """
    bench.needs(problems.CO2_FILE)
    blas = {"OPENBLAS_NUM_THREADS": "1"}
    one = co2.run_full_bayes(bench, "one thread", again=True, variables={**blas, "GPZOO_THREADS": "1"})
    every = co2.run_full_bayes(bench, "every core", again=True, variables=blas)
    bench.agree("posterior means", one["means"], every["means"], 1e-12)
    bench.record("speed-up, cold", one["seconds"] / every["seconds"], "×")
    bench.at_least("speed-up, warm", one["warm_seconds"] / every["warm_seconds"], 1, "×")


@case(seconds=30)
def disk_cache(bench):
    """CO₂ full Bayes in a second process, which finds the first one's compiled code.

    Both call `gz.keep_compiled()`, and they share a cache that starts empty.
    """
    bench.needs(problems.CO2_FILE)
    problem = {"rows": bench.size(None, co2.SMOKE_ROWS), "settings": bench.size({}, co2.SMOKE_SAMPLER)}
    with tempfile.TemporaryDirectory() as folder:
        caches = {"GPZOO_CACHE_DIR": f"{folder}/jax"}
        first = bench.run("first run", cached_bayes, variables=caches, **problem)
        second = bench.run("second run", cached_bayes, variables=caches, **problem)
    bench.agree("posterior means", second["means"], first["means"], 1e-12)
    bench.record("time saved", first["seconds"] - second["seconds"], "s")
    bench.at_least("speed-up of the second run", first["seconds"] / second["seconds"], 1, "×")


@case(seconds=18)
def folds(bench):
    """Compiled code shared by folds of 101, 102 and 99 rows.

    Full Bayes with 200 draws for each chain and default priors, on new data each time, in one process. JAX's own
    monitoring counts the compilations.
    """
    own = bench.run("gpzoo", fit_folds, sizes=bench.size([101, 102, 99], [21, 22]))
    first, *later = own["seconds"]
    bench.at_least("compilations in the first fold", own["compilations"][0], 1)
    bench.at_most("compilations in the later folds", sum(own["compilations"][1:]), 0)
    bench.record("speed-up of the slowest later fold", first / max(later), "×")
