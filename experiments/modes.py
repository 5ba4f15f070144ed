"""How often is a default fit trusted and wrong, where the posterior may have many modes? Into results/modes.

Each seed gives one problem, whose posterior is then computed by quadrature in NumPy. A fit is wrong if its log evidence
is off by more than 0.2, or if over a tenth of its draws of the period or the lengthscale are in the wrong place.

    python experiments/modes.py [--first SEED] [--count PROBLEMS]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ive, logsumexp

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

OUT = Path(__file__).resolve().parents[1] / "results" / "modes" / "fits.csv"
NOISE = 0.5
"""The median of the noise's prior. Amplitudes are about 1."""
SHAPE_SPREAD = 0.4
"""The spread of the prior on a cycle's lengthscale."""


class Problem(NamedTuple):
    """A model and data, with the means of computing the true posterior of one parameter."""

    model: gz.GP
    x: np.ndarray
    y: np.ndarray
    parameter: str
    """The one that has many modes."""
    quadrature: Callable[[], tuple[np.ndarray, np.ndarray]]
    """A function that gives a grid of that parameter, and the log of the evidence that lies at each point."""


def log_normal(value, mean, sd=1.0):
    return -(((value - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


def over_scales(eigenvalues, squares, y, others=(), step=0.3):
    """log p(y) under a²K + noise²I, with a and the noise integrated out.

    K has these eigenvalues, and y these squared coordinates along their vectors. `others` holds the logs of any further
    amplitudes within K, over a.
    """
    n = len(y)
    ratio = np.arange(-5, 5, step)  # log(a / noise)
    signal = np.exp(2 * ratio)[:, None] * eigenvalues.clip(0)[..., None, :]
    quadratic = y @ y - (squares[..., None, :] * signal / (1 + signal)).sum(-1)
    offsets, weights = np.polynomial.hermite_e.hermegauss(7)
    noise = np.log(quadratic / n)[..., None] / 2 + offsets / np.sqrt(2 * n)
    logs = -n * noise - quadratic[..., None] * np.exp(-2 * noise) / 2 - np.log1p(signal).sum(-1)[..., None] / 2
    logs += log_normal(noise, np.log(NOISE)) + sum(log_normal(noise + ratio[:, None] + o, 0) for o in (0, *others))
    logs += np.log(weights * step / np.sqrt(2 * n)) + offsets**2 / 2 - n * np.log(2 * np.pi) / 2
    return logsumexp(logs, axis=(-2, -1))


def densely(gram, y, others=(), step=0.3):
    eigenvalues, vectors = np.linalg.eigh(gram)
    return over_scales(eigenvalues, (y @ vectors) ** 2, y, others, step)


def at_frequencies(frequencies, x, y):
    """log p(y | frequency), from the periodic kernel's Fourier series."""
    step = 0.3
    most = 16  # Harmonics.
    turns = np.exp(2j * np.pi * frequencies[:, None] * x)
    powers = np.cumprod(np.broadcast_to(turns[:, None], (len(turns), most, len(x))), axis=1)
    waves = np.stack([powers.real, powers.imag], axis=2).reshape(len(turns), 2 * most, len(x))
    waves = np.concatenate([np.ones((len(turns), 1, len(x))), waves], axis=1)
    products = waves @ waves.mT
    projections = waves @ y
    logs = []
    for log_scale in np.arange(-1.2, 2.2, step):
        orders = (np.arange(2 * min(most, int(4 + 4 / np.exp(log_scale))) + 1) + 1) // 2
        sd = np.sqrt(np.where(orders, 2, 1) * ive(orders, np.exp(-2 * log_scale)))
        size = len(orders)
        eigenvalues, vectors = np.linalg.eigh(sd[:, None] * products[:, :size, :size] * sd)
        squares = ((sd * projections[:, None, :size]) @ vectors)[:, 0] ** 2 / eigenvalues.clip(1e-9)
        logs.append(over_scales(eigenvalues, squares, y) + log_normal(log_scale, 0, SHAPE_SPREAD) + np.log(step))
    return logsumexp(logs, axis=0)


def over_periods(x, y, median, spread):
    """The trapezoid rule in the frequency, with every interval halved until the high ones are smooth."""

    def density(f):
        logs = np.concatenate([at_frequencies(part, x, y) for part in np.array_split(f, len(f) // 100 + 1)])
        return logs + log_normal(-np.log(f), np.log(median), spread) - np.log(f)

    f = np.arange(np.exp(-4.5 * spread) / median, np.exp(4.5 * spread) / median, 1 / (8 * np.ptp(x)))
    logs = density(f)
    for _ in range(14):
        bend = np.pad(np.abs(np.diff(np.diff(logs) / np.diff(f))), 1)
        error = np.maximum(bend[1:], bend[:-1]) * np.diff(f)
        rough = (error > 0.3) & (np.maximum(logs[1:], logs[:-1]) + error > logs.max() - 9)
        if not rough.any():
            break
        new = (f[1:] + f[:-1])[rough] / 2
        f = np.append(f, new)
        order = np.argsort(f)
        f, logs = f[order], np.append(logs, density(new))[order]
    return 1 / f[::-1], (logs + np.log(np.gradient(f)))[::-1]


def inputs(rng, n, span):
    """Evenly spaced, scattered, or in tight clusters."""
    clusters = rng.choice(rng.uniform(0, span, max(n // 8, 4)), n) + span / 100 * rng.uniform(size=n)
    return np.sort([np.linspace(0, span, n), rng.uniform(0, span, n), clusters][rng.choice(3, p=[0.3, 0.5, 0.2])])


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def periodic(rng):
    """A cycle with one to three harmonics, from hidden in the noise to plain, under a prior that is off centre."""
    x = inputs(rng, rng.choice([30, 100, 300, 600], p=[0.3, 0.35, 0.25, 0.1]), 100.0)
    period = 100 / log_uniform(rng, 4, 25)
    spread = rng.choice([0.3, 0.5])
    median = period * np.exp(spread * rng.uniform(-2, 2))
    orders = np.arange(1, rng.integers(2, 5))
    phases = 2 * np.pi * (x[:, None] * orders / period + rng.uniform(size=len(orders)))
    signal = np.sin(phases) @ rng.uniform(0.3, 1, len(orders))
    y = log_uniform(rng, 0.15, 2) * signal + NOISE * rng.normal(size=len(x))
    kernel = k.Periodic(gz.about(1), gz.about(1, SHAPE_SPREAD), gz.about(median, spread), name="k")
    model = gz.GP(kernel, lk.Gaussian(gz.about(NOISE)), mean=0)
    return Problem(model, x, y, "k.period", lambda: over_periods(x, y, median, spread))


def smooth(x, scale):
    return np.exp(-(((x[:, None] - x) / scale) ** 2) / 2)


def several_scales(rng, n, scales):
    x = inputs(rng, n, 10.0)
    gram = smooth(x, log_uniform(rng, 1, 4)) + log_uniform(rng, 0.1, NOISE) ** 2 * np.eye(n)
    for _ in range(scales - 1):
        gram += log_uniform(rng, 0.15, 1) ** 2 * smooth(x, log_uniform(rng, 0.02, 0.6))
    return x, np.linalg.cholesky(gram) @ rng.normal(size=n)


def one_term(rng):
    """A function of two scales under a kernel of one, which may follow either and take the other for noise."""
    x, y = several_scales(rng, rng.choice([15, 50, 150, 400], p=[0.3, 0.3, 0.3, 0.1]), 2)
    model = gz.GP(k.SquaredExponential(gz.about(1), gz.about(1.5, 1.25), name="k"), lk.Gaussian(gz.about(NOISE)), 0)

    def on(grid):
        logs = np.array([densely(smooth(x, scale), y, step=0.05) for scale in np.exp(grid)])
        return logs + log_normal(grid, np.log(1.5), 1.25) + np.log(grid[1] - grid[0])

    def quadrature():
        """Hundreds of rows can fix the lengthscale to 2%, so a second grid covers only the part that matters."""
        coarse = np.arange(-5.5, 5, 0.1)
        logs = on(coarse)
        high = coarse[logs > logs.max() - 12]
        fine = np.linspace(high[0] - 0.1, high[-1] + 0.1, 120)
        return np.exp(fine), on(fine)

    return Problem(model, x, y, "k.lengthscale", quadrature)


def two_terms(rng):
    """A function of two or three scales under a kernel of two, whose terms may also change places."""
    x, y = several_scales(rng, 40, rng.choice([2, 3]))
    medians = 1.5, rng.choice([1.5, 0.5])
    terms = [k.SquaredExponential(gz.about(1), gz.about(m), name=name) for m, name in zip(medians, "kj", strict=True)]

    def quadrature(step=0.25):
        grid = np.arange(-4.5, 3.5, step)
        ratios = np.arange(-4, 4.1, 2 * step)
        grams = np.array([smooth(x, scale) for scale in np.exp(grid)])
        logs = np.array([[densely(gram + np.exp(2 * r) * grams, y, [r]) for r in ratios] for gram in grams])
        logs = logsumexp(logs + log_normal(grid, np.log(medians[1])), axis=(1, 2))
        return np.exp(grid), logs + log_normal(grid, np.log(medians[0])) + np.log(2 * step**3)

    return Problem(gz.GP(terms[0] + terms[1], lk.Gaussian(gz.about(NOISE)), 0), x, y, "k.lengthscale", quadrature)


FAMILIES = [periodic] * 5 + [one_term] * 4 + [two_terms]


def problem(seed):
    return FAMILIES[seed % len(FAMILIES)](np.random.default_rng(seed))


def misplaced(draws, grid, logs):
    """The greatest gap between the draws' distribution function and the grid's, allowing for one step of the grid."""
    below = np.append(0, np.exp(logs - logsumexp(logs)).cumsum())
    found = np.searchsorted(np.sort(draws), grid) / len(draws)
    return max((found - below[1:]).max(), (below[:-1] - found).max())


def judged(seed, reference=None, **settings):
    """Fit one problem, and return a row that compares the fit with quadrature, or with its result `reference`."""
    model, x, y, parameter, quadrature = problem(seed)
    grid, logs = reference or quadrature()
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=gz.FitWarning):
        fit = gz.fit(model, x, y, **settings)
    seconds = time.process_time() - start
    error = np.nan if fit.log_evidence is None else fit.log_evidence - logsumexp(logs)
    # `to_arviz` has the same draws, but spends a factorisation on each, which costs more than the fit.
    draws = fit._setup.named(fit._posterior.theta)[parameter]
    share = misplaced(draws, grid, logs)
    return {
        "seed": seed,
        "family": FAMILIES[seed % len(FAMILIES)].__name__,
        "rows": len(x),
        "sampler": fit.sampler,
        "modes": int((fit.optima["mass"] >= 0.01).sum()),
        "evidence_error": error,
        "misplaced": share,
        "wrong": bool(abs(error) > 0.2 or share > 0.1),
        "trusted": fit.trusted,
        "cpu_seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=1000, help="the search was designed on the seeds below 1000")
    parser.add_argument("--count", type=int, default=400)
    arguments = parser.parse_args()
    gz.keep_compiled()
    table = pd.DataFrame(judged(seed) for seed in range(arguments.first, arguments.first + arguments.count))
    table.to_csv(OUT, index=False, float_format="%.3g")
    print(pd.crosstab(table["family"], [table["trusted"], table["wrong"]]))


if __name__ == "__main__":
    main()
