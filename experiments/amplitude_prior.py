"""Which prior suits a classifier's amplitude? python experiments/amplitude_prior.py

It scores full Bayes under several log-normal priors, on 15 tasks that no other study here uses, and writes
results/amplitude_prior.csv. Each training set is fitted once, by EP under a prior that spans the others, and the draws
are reweighted to each of them. The rule for the default: of the priors within 0.002 nats a row of the best mean log
density over the tasks, take the one with the smallest 97.5% quantile, since large amplitudes slow the samplers.

GPZOO_REFERENCE_DATA names the folder with banana.csv, usps_3_vs_5.csv and kin8nm.csv.
"""

import os
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution, Normal
from scipy.special import log_ndtr, logsumexp, ndtr
from sklearn.datasets import load_digits

import gpzoo as gz
from gpzoo._workflow.study.splits import priority

OUT = Path(__file__).resolve().parents[1] / "results" / "amplitude_prior.csv"
SIZES, REPEATS, TEST_ROWS = (25, 80), 3, 400

Priors = dict[str, Distribution]


def tasks() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Inputs and labels, from pure noise to classes that can be separated."""
    folder, rng = Path(os.environ["GPZOO_REFERENCE_DATA"]), np.random.default_rng(0)
    banana, usps, arm = (pd.read_csv(folder / f"{name}.csv") for name in ("banana", "usps_3_vs_5", "kin8nm"))
    iris, wine, peptides, visits = map(gz.zoo.dataset, ("iris", "wine_cultivars", "peptides", "randhie"))
    digits, digit = load_digits(return_X_y=True)
    species, cultivar, alike = pd.factorize(iris.y)[0], pd.factorize(wine.y)[0], np.isin(digit, (3, 8))
    shares = [[text.count(letter) / len(text) for letter in "ACDEFGHIKLMNPQRSTVWY"] for text in peptides.x["sequence"]]
    z, chance = rng.normal(size=(1000, 4)), rng.uniform(size=1000)

    def scaled(x: object) -> np.ndarray:
        values = np.asarray(x, float)
        return (values - values.mean(0)) / values.std(0)

    found = {
        "noise": (z, chance < 0.4),
        "weak line": (z, chance < ndtr(0.5 * z[:, 0])),
        "strong line": (z, chance < ndtr(2 * z[:, 0] - z[:, 1])),
        "waves": (z[:, :2], chance < ndtr(np.sin(2 * z[:, 0]) + np.cos(2 * z[:, 1]))),
        "ring": (z[:, :2], np.hypot(z[:, 0], z[:, 1]) < 1.1),
        "banana": (banana[["x1", "x2"]], banana["label"]),
        "USPS 3 or 5": (usps.drop(columns=["split", "label"]), usps["label"]),
        "digits 3 or 8": (digits[alike], digit[alike] == 3),
        "odd digits": (digits, digit % 2),
        "versicolor": (scaled(iris.x), species == 1),
        "virginica": (scaled(iris.x), species == 2),
        "second cultivar": (scaled(wine.x), cultivar == 1),
        "peptides": (shares, pd.factorize(peptides.y)[0]),
        "any doctor's visit": (scaled(visits.x.select_dtypes("number")), visits.y > 0),
        "robot arm": (scaled(arm.iloc[:, :-1]), arm.iloc[:, -1] > arm.iloc[:, -1].median()),
    }
    return {name: (np.asarray(x, float), np.asarray(y, int)) for name, (x, y) in found.items()}


def scores(fit: gz.Fit, x: np.ndarray, y: np.ndarray, parameter: str, priors: Priors) -> dict[str, float]:
    """The mean log density of these rows under each prior, with the fewest effective draws that any of them had."""
    prediction = fit.predict(x, draws=1000)
    mean, variance, _ = prediction._latent(slice(None))
    log_density = log_ndtr((2 * y - 1) * mean / np.sqrt(1 + variance))
    values = fit._setup.named(fit._posterior.theta[prediction._draws])[parameter]
    found, effective = {}, []
    for name, prior in priors.items():
        weights = np.array(prior.log_prob(values) - fit.priors[parameter].log_prob(values))
        weights -= logsumexp(weights)
        found[name] = logsumexp(log_density + weights[:, None], axis=0).mean()
        effective.append(np.exp(-logsumexp(2 * weights)))
    median = {parameter.split(".")[-1]: np.median(values)}
    return {"trusted": fit.trusted, "effective_draws": min(effective), **median, **found}


def compare(model: gz.GP, parameter: str, priors: Priors, out: Path) -> None:
    """Print the gain of each prior over the first. The model's own prior on the parameter must span them all."""
    gz.keep_compiled()
    warnings.simplefilter("ignore", gz.FitWarning)
    records = []
    for seed, (name, (x, y)), rows in product(range(REPEATS), tasks().items(), SIZES):
        order = priority(len(y), y, np.random.default_rng([rows, seed]))
        train, test = order[:rows], order[rows:][:TEST_ROWS]
        fit = gz.fit(model, x[train], y[train], seed=seed, sampler="emulator")
        found = scores(fit, x[test], y[test], parameter, priors)
        records.append({"task": name, "rows": rows, "repeat": seed + 1, **found})
        pd.DataFrame(records).to_csv(out, index=False, float_format="%.5g")
    by_task = pd.DataFrame(records).groupby("task")[list(priors)].mean()
    gains = by_task.sub(by_task.iloc[:, 0], axis=0)
    print(pd.concat([gains, gains.agg(["mean", "sem"])]).round(4).to_string())


if __name__ == "__main__":
    spanning = gz.kernels.SquaredExponential(gz.about(3.0, 1.75), name="f")
    candidates = {f"about({m:g}, {scale:g})": gz.about(m, scale) for m, scale in product((1.5, 3, 6), (1, 1.5, 2))}
    # The intercept keeps the narrowest prior of intercept_prior.py, which takes the amplitude's as settled.
    model = gz.GP(spanning, gz.likelihoods.Bernoulli(link="probit"), mean=Normal(0.0, 2.25))
    compare(model, "f.amplitude", candidates, OUT)
