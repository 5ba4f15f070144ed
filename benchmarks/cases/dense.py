"""The dense solver on 8 columns, each with its own lengthscale."""

import measure
import numpy as np
import peers
import problems
from harness import case

COLUMNS = 8
SINGLE = {"se.amplitude": 1.0, "se.lengthscale": np.linspace(1.5, 3.0, COLUMNS), "noise": 0.3}
COMPOSITE = {**SINGLE, "envelope.lengthscale": 5.0, "cauchy.amplitude": 0.5, "cauchy.lengthscale": 2.0}


def _by_differences(x):
    return ((x[:, None] - x) ** 2).sum(-1)


def _by_product(x):
    square = (x**2).sum(-1)
    return square[:, None] + square - 2 * x @ x.T


def plain_gradient(rows, composite):
    import jax.numpy as jnp

    measure.enable_x64()
    medians = COMPOSITE if composite else SINGLE

    def timing(distances):
        def covariance(p, x):
            gram = p["se.amplitude"] ** 2 * jnp.exp(-distances(x / p["se.lengthscale"]) / 2)
            if not composite:
                return gram
            square = distances(x)
            envelope = jnp.exp(-square / (2 * p["envelope.lengthscale"] ** 2))
            return gram * envelope + p["cauchy.amplitude"] ** 2 / (1 + square / p["cauchy.lengthscale"] ** 2)

        model = peers.plain(covariance, medians, *problems.smooth_surface(rows, COLUMNS))
        return measure.gradient(model, medians, lambda call: measure.best_seconds(call, budget=0.7, least=2))

    return min(timing(_by_differences), timing(_by_product), key=lambda result: result["seconds"])


def own_gradient(rows, composite):
    from gpzoo import kernels as k

    class Cauchy(k.Radial):
        def profile(self, r2):
            return 1 / (1 + r2)

    measure.enable_x64()
    medians = COMPOSITE if composite else SINGLE
    kernel = k.SquaredExponential(**problems.priors(medians, "se"))
    if composite:
        envelope = k.SquaredExponential(amplitude=1.0, **problems.priors(medians, "envelope"))
        kernel = kernel * envelope + Cauchy(**problems.priors(medians, "cauchy"))
    model = problems.regression(kernel, medians)
    return measure.gradient(model.as_numpyro(*problems.smooth_surface(rows, COLUMNS), solver="dense"), medians)


def lapack_inverse(rows):
    from scipy.linalg import lapack

    x, _ = problems.smooth_surface(rows, COLUMNS)
    gram = np.asfortranarray(np.exp(-_by_product(x / SINGLE["se.lengthscale"]) / 2) + 0.09 * np.eye(rows))
    work = np.empty_like(gram)

    def invert():
        np.copyto(work, gram)
        factor, failed = lapack.dpotrf(work, lower=True, clean=False, overwrite_a=True)
        if failed or lapack.dpotri(factor, lower=True, overwrite_c=True)[1]:
            raise np.linalg.LinAlgError("LAPACK could not invert the Gram matrix")

    copying = measure.typical_seconds(lambda: np.copyto(work, gram), budget=0.1)
    return {"seconds": measure.best_seconds(invert, budget=0.7) - copying}


def _race(bench, size, rounds, rivals, **problem):
    """Each contestant's time over gpzoo's, in each round."""
    contestants = {"plain NumPyro": (plain_gradient, problem), "gpzoo": (own_gradient, problem), **rivals}
    runs = {name: [] for name in contestants}
    for turn in range(1, bench.size(rounds, 1) + 1):
        for name, (function, arguments) in contestants.items():
            runs[name].append(bench.run(f"{name}, {size}, round {turn}", function, **arguments))
    own, plain = runs["gpzoo"][0], runs["plain NumPyro"][0]
    bench.agree(f"{size}, value", own["value"], plain["value"], 1e-8)
    bench.agree(f"{size}, gradient", own["gradient"], plain["gradient"], 1e-7)
    seconds = {name: np.array([run["seconds"] for run in results]) for name, results in runs.items()}
    bench.record(f"{size}, gpzoo value and gradient", 1e3 * np.median(seconds["gpzoo"]), "ms")
    return {name: times / seconds["gpzoo"] for name, times in seconds.items()}


@case(seconds=240)
def dense(bench):
    """Dense value and gradient, squared exponential, against plain NumPyro and LAPACK.

    Warm medians of the potential energy under jit. The plain model gets the faster of distances by differences and by
    a matrix product. It and LAPACK (potrf and potri in place, through SciPy) get their better number of BLAS threads.
    A shared machine's speed drifts by more than the margins here, so the three take turns for five rounds, and each
    ratio is the median of the rounds' ratios.
    """
    for rows in bench.size((1000, 2000), (100,)):
        size = f"n = {rows:,}"
        ratios = _race(bench, size, 5, {"LAPACK": (lapack_inverse, {"rows": rows})}, rows=rows, composite=False)
        bench.at_least(f"{size}, speed-up over plain", np.median(ratios["plain NumPyro"]), 6, "×")
        bench.record(f"{size}, the same in the worst round", ratios["plain NumPyro"].min(), "×")
        bench.at_most(f"{size}, cost over potrf and potri", np.median(1 / ratios["LAPACK"]), 1.5, "×")


@case(seconds=18)
def dense_composite(bench):
    """Dense value and gradient for a product, a sum and a user's kernel.

    Two squared exponentials multiplied, plus a Cauchy kernel written as a user would, in one round of `dense`.
    """
    rows = bench.size(1000, 100)
    ratios = _race(bench, f"n = {rows:,}", 1, {}, rows=rows, composite=True)
    bench.at_least("speed-up over plain", ratios["plain NumPyro"][0], 1, "×")
