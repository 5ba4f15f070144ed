"""Which default priors suit a classifier's amplitude and intercept? Into results/class_priors/PARAMETER.csv.

It scores full Bayes under several priors, on 15 tasks that no other study here uses. Each training set is fitted once,
by EP under a prior that spans the others, and the draws are reweighted to each of them. Of the priors within 0.002 nats
a row of the best mean log density over the tasks, the default is the narrowest. For the amplitude that means the one
with the smallest 97.5% quantile, since large amplitudes slow the samplers.

GPZOO_REFERENCE_DATA names the folder with banana.csv, usps_3_vs_5.csv and kin8nm.csv.
"""

import argparse
import os
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from numpyro.distributions import Cauchy, Distribution, Normal
from scipy.special import log_ndtr, logsumexp, ndtr
from sklearn.datasets import load_digits

import gpzoo as gz

RESULTS = Path(__file__).resolve().parents[2] / "results" / "class_priors"
SIZES = (25, 80)
REPEATS = 3
TEST_ROWS = 400


class Choice(NamedTuple):
    """The candidate priors for one parameter of a model, whose own prior on it spans them all."""

    model: gz.GP
    parameter: str
    priors: dict[str, Distribution]


CLASSIFIER = gz.zoo.model("classification")
CHOICES = {
    # The amplitude is chosen first, under the intercept's narrowest prior.
    "amplitude": Choice(
        replace(
            CLASSIFIER, kernel=gz.kernels.SquaredExponential(gz.about(3.0, 1.75), name="f"), mean=Normal(0.0, 2.25)
        ),
        "f.amplitude",
        {f"about({m:g}, {scale:g})": gz.about(m, scale) for m, scale in product((1.5, 3, 6), (1, 1.5, 2))},
    ),
    "intercept": Choice(
        replace(CLASSIFIER, mean=Cauchy(0.0, 5.0)),
        "mean",
        {f"Normal(0, {sd:g})": Normal(0.0, sd) for sd in (2.25, 4.5, 9.0, 22.5)},
    ),
}


def tasks() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Inputs and labels, from pure noise to classes that can be separated."""
    folder = Path(os.environ["GPZOO_REFERENCE_DATA"])
    banana, usps, arm = (pd.read_csv(folder / f"{name}.csv") for name in ("banana", "usps_3_vs_5", "kin8nm"))
    iris, wine, peptides, visits = map(gz.zoo.dataset, ("iris", "wine_cultivars", "peptides", "randhie"))
    digits, digit = load_digits(return_X_y=True)
    alike = np.isin(digit, (3, 8))
    species = pd.factorize(iris.y)[0]
    cultivar = pd.factorize(wine.y)[0]
    shares = [[text.count(letter) / len(text) for letter in "ACDEFGHIKLMNPQRSTVWY"] for text in peptides.x["sequence"]]
    rng = np.random.default_rng(0)
    z = rng.normal(size=(1000, 4))
    chance = rng.uniform(size=1000)

    def scaled(x: ArrayLike) -> np.ndarray:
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


def stratified_order(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the rows in a random order, of which every beginning has the classes in about their shares."""
    labels = pd.Series(y).iloc[rng.permutation(len(y))]
    classes = labels.groupby(labels)
    return (classes.cumcount() / classes.transform("size")).sort_values(kind="stable").index.to_numpy()


def scores(fit: gz.Fit, x: np.ndarray, y: np.ndarray, choice: Choice) -> dict[str, float]:
    """Return the mean log density of these rows under each prior, and the fewest effective draws that any had."""
    # Reweighting needs a prediction for each draw, and the public ones are all averaged over the draws.
    mean, variance, _ = fit.predict(x)._latent(slice(None))
    log_density = log_ndtr((2 * y - 1) * mean / np.sqrt(1 + variance))
    values = fit.to_arviz()["posterior"][choice.parameter].to_numpy().ravel()
    found, effective = {}, []
    for name, prior in choice.priors.items():
        weights = np.array(prior.log_prob(values) - fit.priors[choice.parameter].log_prob(values))
        weights -= logsumexp(weights)
        found[name] = logsumexp(log_density + weights[:, None], axis=0).mean()
        effective.append(np.exp(-logsumexp(2 * weights)))
    median = {choice.parameter.split(".")[-1]: np.median(values)}
    return {"trusted": fit.trusted, "effective_draws": min(effective), **median, **found}


def compare(choice: Choice, out: Path) -> None:
    """Write the scores on every training set, and print the gain of each prior over the first."""
    records = []
    for seed, (name, (x, y)), rows in product(range(REPEATS), tasks().items(), SIZES):
        order = stratified_order(y, np.random.default_rng([rows, seed]))
        train, test = order[:rows], order[rows:][:TEST_ROWS]
        fit = gz.fit(choice.model, x[train], y[train], seed=seed, sampler="emulator")
        records.append({"task": name, "rows": rows, "repeat": seed + 1, **scores(fit, x[test], y[test], choice)})
        pd.DataFrame(records).to_csv(out, index=False, float_format="%.5g")
    by_task = pd.DataFrame(records).groupby("task")[list(choice.priors)].mean()
    gains = by_task.sub(by_task.iloc[:, 0], axis=0)
    print(pd.concat([gains, gains.agg(["mean", "sem"])]).round(4).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parameter", choices=CHOICES)
    name = parser.parse_args().parameter
    gz.keep_compiled()
    with warnings.catch_warnings(action="ignore", category=gz.FitWarning):  # The table says which fits are trusted.
        compare(CHOICES[name], RESULTS / f"{name}.csv")


if __name__ == "__main__":
    main()
