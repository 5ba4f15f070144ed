"""How often does `fit.check_model()` raise a false alarm, and catch a planted misfit? Into results/model_checks.

Every data set has 300 rows. A false alarm is any failed check of a true model. A misfit is caught only if the check
that is named for it fails. Series of measurements are fitted by full Bayes, and the rest by MAP, which is quicker.

    python experiments/model_checks.py [--simulations 50] [--first-seed 1000] [CASE ...]
"""

import argparse
import warnings
from pathlib import Path

import loky
import numpy as np
import pandas as pd
from scipy import signal, special

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

OUT = Path(__file__).resolve().parents[1] / "results/model_checks/rates.csv"
ROWS = 300


def drawn(kernel, x, rng):
    return np.linalg.cholesky(kernel(x) + 1e-9 * np.eye(ROWS)) @ rng.normal(size=ROWS)


def series(rng):
    x = pd.DataFrame({"time": np.arange(float(ROWS))})
    return x, drawn(k.Matern(1.0, 40.0), x, rng)


def table(rng):
    x = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("abcd"))
    return x, drawn(k.SquaredExponential(1.0, [1.5, 2.0, 4.0, 10.0]), x, rng)


def in_series(observe, likelihood=None, kernel=None):
    """A case whose y is `observe(f, time, rng)`."""

    def make(rng):
        x, f = series(rng)
        return gz.GP(kernel or k.Matern(), likelihood or lk.Gaussian()), x, observe(f, x["time"].to_numpy(), rng)

    return make


def in_table(observe, likelihood=None, kernel=None):
    """A case whose y is `observe(f, x, rng)`."""

    def make(rng):
        x, f = table(rng)
        y = observe(f, x, rng)
        return gz.GP(kernel or k.SquaredExponential(ard=True), likelihood or lk.Gaussian()), x, y

    return make


def censored(f, x, rng):
    times, ends = rng.weibull(1.5, ROWS) * np.exp(-f / 1.5), rng.exponential(3.0, ROWS)
    x["died"] = (times <= ends).astype(float)
    return np.minimum(times, ends)


def with_groups(f, x, rng):
    codes = rng.integers(8, size=ROWS)
    x["site"] = [f"site {code}" for code in codes]
    return rng.normal(f + np.linspace(-0.3, 0.3, 8)[codes], 0.5)


def with_unread_column(f, x, rng):
    x["e"] = rng.normal(size=ROWS)
    return rng.normal(f + 0.3 * np.sin(2 * x["e"]), 0.5)


def correlated(rng):
    return signal.lfilter([np.sqrt(0.75)], [1, -0.5], rng.normal(size=ROWS))


def season(time, size):
    return size * np.sin(2 * np.pi * time / 12)


FOUR = k.SquaredExponential(ard=True, columns=list("abcd"))
LINE = k.Linear() + k.Constant()
TRUE = {
    "noise alone": in_series(lambda f, t, rng: rng.normal(size=ROWS)),
    "a series": in_series(lambda f, t, rng: rng.normal(f, 0.5)),
    "a series with little noise": in_series(lambda f, t, rng: rng.normal(f, 0.01)),
    "a season": in_series(
        lambda f, t, rng: rng.normal(f + season(t, 1), 0.5), None, k.Matern() + k.Periodic(period=12)
    ),
    "a table": in_table(lambda f, x, rng: rng.normal(f, 0.3)),
    "Student-t": in_series(lambda f, t, rng: f + 0.3 * rng.standard_t(4, ROWS), lk.StudentT()),
    "changing noise": in_series(lambda f, t, rng: rng.normal(f, 0.2 * np.exp(t / 200)), lk.Heteroscedastic()),
    "Poisson": in_series(lambda f, t, rng: rng.poisson(np.exp(f)), lk.Poisson()),
    "negative binomial": in_table(
        lambda f, x, rng: rng.negative_binomial(3, 3 / (3 + np.exp(1 + f))), lk.NegativeBinomial()
    ),
    "extra zeros": in_series(
        lambda f, t, rng: rng.poisson(np.exp(1 + f)) * (rng.random(ROWS) > 0.2), lk.ZeroInflated(lk.Poisson())
    ),
    "two classes": in_table(lambda f, x, rng: rng.random(ROWS) < special.expit(2 * f), lk.Bernoulli()),
    "ordered classes": in_series(lambda f, t, rng: np.digitize(rng.logistic(f - f.mean()), [-1, 0, 1]), lk.Ordinal()),
    "censored": in_table(censored, lk.Censored(lk.Weibull(), "died")),
}
WRONG = {
    "noise fixed a quarter too low": (
        "calibration",
        in_series(lambda f, t, rng: rng.normal(f, 0.5), lk.Gaussian(0.375)),
    ),
    "skewed noise": ("calibration", in_series(lambda f, t, rng: f + 0.3 * rng.gamma(3, size=ROWS))),
    "overdispersed counts": (
        "calibration",
        in_series(
            lambda f, t, rng: rng.negative_binomial(3, 3 / (3 + np.exp(1.5 + f / 2))),
            lk.Poisson(),
            k.Matern(lengthscale=40.0),
        ),
    ),
    "t noise with 4 degrees": ("heavy tails", in_series(lambda f, t, rng: f + 0.3 * rng.standard_t(4, ROWS))),
    "three outliers of 6 sd": (
        "heavy tails",
        in_table(lambda f, x, rng: rng.normal(f, 0.3) + 1.8 * (rng.permutation(ROWS) < 3)),
    ),
    "noise that triples in time": ("changing noise", in_series(lambda f, t, rng: rng.normal(f, 0.2 * 3 ** (t / ROWS)))),
    "noise that follows a column": (
        "changing noise",
        in_table(lambda f, x, rng: rng.normal(f, 0.3 * np.exp(0.35 * x["c"]))),
    ),
    "correlated noise": (
        "structure in time",
        in_series(lambda f, t, rng: f + 0.5 * correlated(rng), None, k.Matern(lengthscale=40.0)),
    ),
    "a missing season": ("structure in time", in_series(lambda f, t, rng: rng.normal(f + season(t, 0.35), 0.5))),
    "a curve taken for a line": (
        "structure in a column",
        in_table(lambda f, x, rng: rng.normal(x["a"] + 0.15 * x["b"] ** 2, 0.5), None, LINE),
    ),
    "a column left out": ("structure in a column", in_table(with_unread_column, None, FOUR)),
    "groups left out": ("structure in a column", in_table(with_groups, None, FOUR)),
    "a fifth more zeros": (
        "too many zeros",
        in_series(lambda f, t, rng: rng.poisson(np.exp(1.2 + f / 2)) * (rng.random(ROWS) > 0.2), lk.Poisson()),
    ),
    "a floor at zero": ("too many zeros", in_series(lambda f, t, rng: rng.normal(f - f.mean() + 1, 0.5).clip(0))),
}


def failed_checks(case, seed):
    model, x, y = (TRUE[case] if case in TRUE else WRONG[case][1])(np.random.default_rng(seed))
    is_quick = x.shape[1] == 1 and type(model.likelihood) is lk.Gaussian
    latent = "ep" if "exact" not in model.likelihood.methods else "exact"
    with warnings.catch_warnings(action="ignore", category=gz.FitWarning):
        fit = gz.fit(model, x, y, latent, "bayes" if is_quick else "map", seed=seed)
    return list(fit.check_model().query("not passed")["check"])


def rates(case, seeds):
    gz.keep_compiled()
    failed = [failed_checks(case, seed) for seed in seeds]
    check = WRONG[case][0] if case in WRONG else "any"
    alarms = sum(bool(names) if case in TRUE else check in names for names in failed)
    counts = pd.Series([name for names in failed for name in names], dtype=object).value_counts()
    each = "; ".join(f"{name} {count}" for name, count in counts.items())
    model = "true" if case in TRUE else "wrong"
    return {"model": model, "case": case, "check": check, "data sets": len(seeds), "alarms": alarms, "by check": each}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=[*TRUE, *WRONG])
    parser.add_argument("--simulations", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.simulations)
    found = pd.DataFrame(loky.get_reusable_executor().map(rates, arguments.cases, [seeds] * len(arguments.cases)))
    print(found.to_string())
    if len(found) == len(TRUE) + len(WRONG):
        OUT.parent.mkdir(exist_ok=True)
        found.to_csv(OUT, index=False)
