"""The small fits that compare.py runs under each commit: python benchmarks/fits.py FOLDER FIT ...

They use public names only, so that one file serves every commit since e00a913. Each is a function of a seed.
"""

import json
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import gpzoo as gz

SEEDS = 4
"""How often each fit is made. The first run compiles, the others are timed, and all give the Monte Carlo error."""
TIMING_SECONDS = 1.0
"""The least CPU time to spend on the warm runs of each fit."""
NEW_ROWS = 5

Table = tuple[pd.DataFrame, pd.Series]


class Outcome(NamedTuple):
    """One run's predictions, with a column for each statistic, and whether its checks passed."""

    predictions: dict[str, np.ndarray]
    trusted: bool


class Problem(NamedTuple):
    run: Callable[[int], Outcome]
    sampled: bool


def surface(rows: int, observe: Callable[[np.random.Generator, np.ndarray], np.ndarray]) -> Table:
    """Return scattered rows of two columns, and what `observe` makes of a smooth function of them."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(0, 6, (rows + NEW_ROWS, 2)), columns=["a", "b"])
    f = np.sin(x["a"]) + 0.7 * np.cos(x["b"])
    return x, pd.Series(observe(rng, f.to_numpy()))


def noisy(rng: np.random.Generator, f: np.ndarray) -> np.ndarray:
    return rng.normal(f, 0.3)


def counts(rng: np.random.Generator, f: np.ndarray) -> np.ndarray:
    return rng.poisson(np.exp(1 + f))


def two_classes(rng: np.random.Generator, f: np.ndarray) -> np.ndarray:
    return rng.normal(f) > 0


def three_classes(rng: np.random.Generator, f: np.ndarray) -> np.ndarray:
    return np.digitize(rng.normal(f, 0.7), [-0.5, 0.5])


def series(rows: int, jitter: float = 0.0) -> Table:
    """Return a slow wave and a season of 12 steps, at times that `jitter` moves off the even grid."""
    rng = np.random.default_rng(0)
    t = np.arange(rows + NEW_ROWS) + jitter * rng.uniform(size=rows + NEW_ROWS)
    return pd.DataFrame({"t": t}), pd.Series(rng.normal(np.sin(t / 30) + np.sin(2 * np.pi * t / 12), 0.3))


def mixed_table(rows: int) -> Table:
    """Return a surface with an offset for each of three groups."""
    x, y = surface(rows, noisy)
    group = np.arange(len(x)) % 3
    return x.assign(site=np.array(["north", "south", "west"])[group]), y + 0.5 * group


def monthly(y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"month": pd.date_range("2015-01-01", periods=len(y), freq="MS"), "y": y})


def fitted(model: gz.GP | None, data: Table, hyper: str, **settings: object) -> Problem:
    """Fit the model, or else the default one, to all but the last few rows, and predict those."""
    x, y = data
    train = x[:-NEW_ROWS], y[:-NEW_ROWS]

    def run(seed: int) -> Outcome:
        if model is None:
            fit = gz.suggest(*train).fit(*train, hyper=hyper, seed=seed, **settings)
        else:
            fit = gz.fit(model, *train, hyper=hyper, seed=seed, **settings)
        prediction = fit.predict(x[-NEW_ROWS:])
        return Outcome({"mean": prediction.mean, "sd": prediction.sd}, fit.trusted)

    return Problem(run, sampled=hyper == "bayes" or settings.get("latent") == "mcmc")


def forecast(table: pd.DataFrame, hyper: str, **settings: object) -> Problem:
    """Forecast the column y by the default model."""

    def run(seed: int) -> Outcome:
        found = gz.forecast(table, "y", horizon=NEW_ROWS, hyper=hyper, seed=seed, **settings)
        return Outcome(
            {name: found[name].to_numpy() for name in ("mean", "sd", "lower", "upper")}, found["trusted"].all()
        )

    return Problem(run, sampled=hyper == "bayes")


def problems() -> dict[str, Problem]:
    """Return every fit by its name. Many share a model and a size, so that they share compiled code too."""
    k = gz.kernels
    lk = gz.likelihoods
    smooth = k.SquaredExponential()
    regression = gz.GP(k.SquaredExponential(ard=True))
    seasonal = gz.GP(k.Matern(nu=1.5) + k.Periodic(period=12.0))
    bumps = gz.GP(k.Features(gz.bases.gaussian(np.linspace(0, 2000, 60), 30.0)))
    classifier = gz.GP(smooth, lk.Bernoulli())
    small = surface(30, noisy)
    medium = surface(250, noisy)
    large = surface(1000, noisy)

    rng = np.random.default_rng(0)
    season = np.sin(2 * np.pi * np.arange(40) / 12)
    # It varies by so small a share of its level that the data cannot say whether to take logs.
    in_doubt = monthly(100 + 0.3 * np.arange(40) + 5 * season + rng.normal(0, 2, 40))
    visits = monthly(rng.poisson(rng.gamma(2, np.exp(0.6 * season))))
    profits = pd.concat(monthly(rng.normal(size * season, 1)).assign(shop=f"shop {size}") for size in (1, 3))

    return {
        "dense_ml2": fitted(regression, medium, "ml2", solver="dense"),
        "dense_map": fitted(regression, medium, "map", solver="dense"),
        "dense_loo": fitted(regression, medium, "loo", solver="dense"),
        "grid": fitted(seasonal, series(500), "map", solver="grid"),
        "state_space": fitted(gz.GP(k.Matern(nu=1.5)), series(5000, jitter=0.9), "map", solver="state_space"),
        "state_space_season": fitted(seasonal, series(500, jitter=0.9), "map", solver="state_space"),
        "features": fitted(bumps, series(2000), "map", solver="features"),
        "vecchia": fitted(gz.GP(k.Matern(nu=1.5)), large, "map", solver=gz.Vecchia(10)),
        "inducing": fitted(regression, large, "map", solver=gz.Inducing(30)),
        "hilbert_space": fitted(regression, large, "map", solver=gz.HilbertSpace(8)),
        "changing_noise": fitted(gz.GP(smooth, lk.Heteroscedastic()), surface(80, noisy), "map"),
        "poisson_laplace": fitted(gz.GP(smooth, lk.Poisson()), surface(100, counts), "map", latent="laplace"),
        "negative_binomial_ep": fitted(gz.GP(smooth, lk.NegativeBinomial()), surface(60, counts), "map", latent="ep"),
        "softmax_laplace": fitted(gz.GP(smooth, lk.Softmax()), surface(40, three_classes), "map", latent="laplace"),
        "bernoulli_ep": fitted(classifier, surface(30, two_classes), "ml2", latent="ep"),
        "bernoulli_ep_bayes": fitted(classifier, surface(30, two_classes), "bayes", latent="ep", draws=250),
        "student_mcmc": fitted(gz.GP(smooth, lk.StudentT(df=4.0)), small, "bayes", latent="mcmc", draws=100),
        "population": fitted(regression, small, "bayes", sampler="population"),
        "emulator": fitted(regression, small, "bayes", sampler="emulator"),
        "nuts": fitted(regression, small, "bayes", sampler="nuts", draws=250),
        "default_table": fitted(None, mixed_table(100), "map"),
        "default_logs": fitted(None, (in_doubt[["month"]], in_doubt["y"]), "map"),
        "forecast_logs": forecast(in_doubt, "map"),
        "forecast_logs_bayes": forecast(in_doubt, "bayes"),
        "forecast_panel": forecast(profits, "map", series="shop"),
        "forecast_counts": forecast(visits, "map"),
    }


def timed(problem: Problem, seed: int) -> tuple[Outcome, float]:
    start = time.process_time()
    return problem.run(seed), time.process_time() - start


def measure(problem: Problem) -> dict[str, object]:
    """Return the predictions under each seed, the number of trusted runs, and a warm run's CPU time.

    Other work on the machine can only add to a time, so a quick fit is repeated and each seed's best time is kept.
    The result is the median of those.
    """
    outcomes, seconds = zip(*(timed(problem, seed) for seed in range(SEEDS)), strict=True)
    rounds = [seconds[1:]]
    while np.sum(rounds) < TIMING_SECONDS:
        rounds.append([timed(problem, seed)[1] for seed in range(1, SEEDS)])
    return {
        "sampled": problem.sampled,
        "trusted": sum(bool(outcome.trusted) for outcome in outcomes),
        "seconds": np.median(np.min(rounds, axis=0)),
        "predictions": {
            name: [np.ravel(outcome.predictions[name]).tolist() for outcome in outcomes]
            for name in outcomes[0].predictions
        },
    }


def main(folder: Path, names: list[str]) -> None:
    """Write each fit's results to FOLDER/FIT.json. A fit that raises an error leaves no file, and the rest go on."""
    gz.keep_compiled()
    warnings.simplefilter("ignore", gz.FitWarning)  # The results count the runs that are trusted.
    warnings.simplefilter("ignore", gz.InputNote)
    every = problems()
    for name in names:
        try:
            (folder / f"{name}.json").write_text(json.dumps(measure(every[name])))
        except Exception:
            traceback.print_exc()
        print(f"{folder.name}: {name}, after {time.process_time():.0f} s of CPU in all", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
