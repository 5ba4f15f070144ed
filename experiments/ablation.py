"""Which of the independence sampler's remedies are needed? Into results/ablation.

Each remedy is taken away in turn, and the fits may not run again, so that a weak proposal shows. A remedy is needed if
more fits fail their checks or are wrong without it. "running again" is the whole method, as users have it.

    python experiments/ablation.py [--jobs N] [VARIANT ...]
"""

import argparse
import contextlib
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import loky
import modes
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import softmax

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

ROOT = Path(__file__).resolve().parents[1]
OUT = ROOT / "results/ablation/counts.csv"
SAMPLERS = "gpzoo._inference.samplers"
VARIANTS = {
    "all remedies": {},
    "running again": {},
    "no profiles": {f"{SAMPLERS}.independence.with_arms": lambda density: density.modes},
    "no patches": {f"{SAMPLERS}.population._patched": lambda proposal, pool: proposal},
    "no wide parts": {f"{SAMPLERS}.population._FLATTER": 1.0},
    "no defensive share": {f"{SAMPLERS}.emulator._DEFENSIVE": 1e-300},
}
MODE_SEEDS = range(1000, 1030)


def arm_runs(name, model, x, y, is_in_arm, truth, truth_error, seeds, mend) -> Iterator[dict]:
    """A fit is wrong if its share of draws in the arm is over four standard errors from the truth."""
    for sampler in ("population", "emulator"):
        for seed in range(seeds):
            fit = gz.fit(model, x, y, sampler=sampler, seed=seed, mend=mend)
            inside = is_in_arm(fit._setup.named(fit._posterior.theta)).reshape(4, -1).astype(float)
            least = np.sqrt(truth * (1 - truth) / inside.size)
            error = np.hypot(np.fmax(array_stats.mcse(inside), least), truth_error)
            yield {"test": name, "trusted": fit.trusted, "wrong": abs(inside.mean() - truth) > 4 * error}


def arms(mend) -> Iterator[dict]:
    """Noise and a short kernel stand in for each other. Quadrature gives the truth, and for CO₂ a long run of NUTS."""
    x, y = np.arange(150.0) ** 1.1, np.random.default_rng(0).normal(size=150)
    model = gz.GP(k.SquaredExponential(gz.about(0.5), 0.01, name="k"), lk.Gaussian(gz.about(0.15)), mean=0)
    amplitude, noise = np.meshgrid(*[np.linspace(-7, 1, 801)] * 2, indexing="ij")
    variance = np.exp(2 * amplitude) + np.exp(2 * noise)
    logs = -((amplitude - np.log(0.5)) ** 2 + (noise - np.log(0.15)) ** 2 + y @ y / variance + 150 * np.log(variance))
    truth = softmax(logs / 2)[noise > amplitude].sum()
    yield from arm_runs("two arms", model, x, y, lambda at: at["noise"] > at["k.amplitude"], truth, 0, 10, mend)
    data = gz.zoo.dataset("co2")
    arm = json.loads((ROOT / "tests/fixtures/co2_long_nuts.json").read_text())["in the arm"]
    problem = gz.zoo.model("co2"), data.x, data.y, lambda at: at["noise"] < 0.135
    yield from arm_runs("CO₂'s arm", *problem, arm["mean"], arm["error"], 5, mend)


def calibration(mend) -> dict:
    model = gz.GP(k.SquaredExponential(gz.about(1.0), gz.about(1.0)), lk.Gaussian(gz.about(0.3)), mean=0)
    result = gz.calibrate(model, np.linspace(0, 10, 30), 60, restarts=2, mend=mend)
    return {"test": "calibration", "trusted": not result.untrusted, "wrong": not result.passed}


def quadrature(seed):
    return modes.problem(seed).quadrature()


def tested(variant: str, references: list) -> pd.DataFrame:
    gz.keep_compiled()
    mend = variant == "running again"
    with contextlib.ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for target, replacement in VARIANTS[variant].items():
            stack.enter_context(patch(target, replacement))
        rows = [*arms(mend), calibration(mend)]
        rows += [
            modes.judged(*pair, mend=mend) | {"test": "modes"} for pair in zip(MODE_SEEDS, references, strict=True)
        ]
    runs = pd.DataFrame(rows).assign(variant=variant, runs=1, untrusted=lambda table: ~table["trusted"])
    runs["trusted_and_wrong"] = runs["trusted"] & runs["wrong"]
    return runs.groupby(["variant", "test"])[["runs", "untrusted", "wrong", "trusted_and_wrong"]].sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS), help="those to run again; by default all")
    arguments = parser.parse_args()
    pool = loky.get_reusable_executor(arguments.jobs, env={"GPZOO_THREADS": "1"})
    references = list(pool.map(quadrature, MODE_SEEDS))
    table = pd.concat(pool.map(tested, arguments.variants, [references] * len(arguments.variants)))
    if OUT.exists():
        table = table.combine_first(pd.read_csv(OUT, index_col=["variant", "test"])).astype(int)
    table.to_csv(OUT)
    print(table)
