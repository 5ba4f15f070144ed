"""The measured cost of one model in weight space and in function space. Run it on an idle machine."""

import os
import timeit

import matplotlib.pyplot as plt
import numpy as np
from _figure import save

import gpzoo as gz
from gpzoo import bases
from gpzoo import kernels as k
from gpzoo import likelihoods as lk


def seconds(solver, n, m):
    """The time of one marginal likelihood, which an optimiser or a sampler pays at every step, once compiled."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, n)
    y = np.sin(6 * x) + 0.1 * rng.normal(size=n)
    kernel = k.Features(bases.gaussian(np.linspace(0, 1, m), 2 / m), amplitude=1.0)
    fit = gz.fit(gz.GP(kernel, lk.Gaussian(gz.about(0.1)), mean=0.0), x, y, hyper="ml2", restarts=1, solver=solver)
    return min(timeit.repeat(lambda: fit.log_marginal_likelihood_at({"noise": 0.1}), number=1, repeat=7))


figure, (by_rows, by_features) = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True)
rows = [100, 500, 2000, 10_000, 100_000]
features = [10, 50, 250, 1250]
for solver, label, most in (("features", "features: O(NM² + M³)", 5), ("dense", "kernel: O(N²M + N³)", 3)):
    style = {"marker": "o" if solver == "features" else "s", "label": label}
    by_rows.loglog(rows[:most], [seconds(solver, n, 50) for n in rows[:most]], **style)
    by_features.loglog(features, [seconds(solver, 500, m) for m in features], **style)
by_rows.set(xlabel="rows N", ylabel="seconds for one marginal likelihood", title="M = 50 features")
by_features.set(xlabel="features M", title="N = 500 rows")
by_rows.legend(title=f"measured on {os.cpu_count()} cores")
save(figure, __file__)
