"""Stopwatches and sampler statistics, for use inside a contestant's process."""

import statistics
import time
import warnings

import machine
import numpy as np
import threadpoolctl


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def typical_seconds(function, budget=1.5, least=5):
    """The median time of a call, over `budget` seconds and at least `least` calls."""
    seconds = []
    while len(seconds) < least or sum(seconds) < budget:
        seconds.append(timed(function)[0])
    return statistics.median(seconds)


def best_seconds(function, budget=1.5, least=3):
    """`typical_seconds` with one BLAS thread or with all, whichever is faster: for baselines."""
    seconds = []
    for threads in {1, machine.cores()}:
        with threadpoolctl.threadpool_limits(threads, user_api="blas"):
            seconds.append(typical_seconds(function, budget, least))
    return min(seconds)


def enable_x64():
    import jax

    jax.config.update("jax_enable_x64", True)


def potential(model):
    """The jitted value and gradient of a NumPyro model's potential energy, as NUTS calls it."""
    import jax
    from numpyro.infer.util import potential_energy

    return jax.jit(jax.value_and_grad(lambda point: potential_energy(model, (), {}, point)))


def gradient(model, medians, stopwatch=typical_seconds):
    """Compile `potential` and time it at the prior medians. With no stopwatch, the first call is the only one."""
    import jax

    point = {name: np.log(np.asarray(median, dtype=float)) for name, median in medians.items()}
    compiling, compiled = timed(lambda: potential(model).lower(point).compile())

    def call():
        return jax.block_until_ready(compiled(point))

    first, (value, slopes) = timed(call)
    return {
        "cold_seconds": compiling + first,
        "seconds": stopwatch(call) if stopwatch else first,
        "value": float(value),
        "gradient": np.concatenate([np.ravel(slopes[name]) for name in medians]),
    }


def timed_fit(model, x, y, **settings):
    """The time of `gz.fit`, without that of importing it, and the fit."""
    from gpzoo import FitWarning, fit

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # The cases report what the warnings are about.
        return timed(lambda: fit(model, x, y, **settings))


def mixing(draws):
    """Diagnostics of an array of (chain, draw, parameter), with each parameter's mean and its standard error."""
    import arviz_base
    import arviz_stats

    draws = np.asarray(draws)
    tree = arviz_base.from_dict({"posterior": {"theta": draws}})
    ess = arviz_stats.ess(tree, method="bulk")["theta"].to_numpy()
    tail = arviz_stats.ess(tree, method="tail", prob=(0.05, 0.95))["theta"].to_numpy()
    return {
        "draws": draws.shape[0] * draws.shape[1],
        "ess": float(ess.min()),
        "tail_ess": float(tail.min()),
        "r_hat": float(arviz_stats.rhat(tree)["theta"].to_numpy().max()),
        "means": draws.mean(axis=(0, 1)),
        "errors": draws.std(axis=(0, 1)) / np.sqrt(ess),
    }


def sampled(model, x, y, names, **settings):
    """Time full Bayes in gpzoo, and diagnose the logarithms of the named parameters."""
    seconds, fit = timed_fit(model, x, y, hyper="bayes", **settings)
    tree = fit.to_arviz()
    draws = np.concatenate([np.atleast_3d(tree["posterior"][name].to_numpy()) for name in names], axis=-1)
    some = np.log(draws).reshape(-1, draws.shape[-1])[::4]
    return {"seconds": seconds, "some_draws": some.round(4), **mixing(np.log(draws))}


def errors_apart(first, second):
    """The greatest distance between two runs' posterior means, in Monte Carlo standard errors."""
    distance = np.abs(np.subtract(first["means"], second["means"]))
    return float((distance / np.hypot(first["errors"], second["errors"])).max())
