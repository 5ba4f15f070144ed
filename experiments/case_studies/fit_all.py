"""Fit each case study to all its rows, for its estimates, its checks and its page's picture.

    python experiments/case_studies/fit_all.py [NAME ...]

The fits are kept in gpzoo-results/case_studies_all, and are not made again while they are there.
"""

import os
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gpzoo as gz

ROOT = Path(__file__).resolve().parents[2]
KEPT, OUT = ROOT / "gpzoo-results/case_studies_all", ROOT / "results/case_studies"
save = runpy.run_path(str(ROOT / "experiments/gallery/_figure.py"))["save"]


def data_of(name):
    if name == "leukaemia":
        table = pd.read_csv(Path(os.environ["GPZOO_REFERENCE_DATA"], "leukaemia.csv"))
        return table.drop(columns=["time", "district"]), table["time"]
    data = gz.zoo.dataset("sunspots" if name == "solar_cycle" else name)
    return data.x, data.y


def fitted(name, hyper):
    path, model = KEPT / f"{name}-{hyper}.nc", gz.zoo.model(name)
    if not path.exists():
        gz.fit(model, *data_of(name), hyper=hyper).save(path)
    return gz.load(path, model=model)


def draws_of(fit, name):
    return fit.to_arviz()["posterior"][name].to_numpy().ravel()


def births(fit):
    figure, axes = plt.subplot_mosaic("AB;CD", figsize=(9, 5.5))
    days = fit.x.assign(special_day="none")
    for key, name, rows in (("A", "trend", days[::20]), ("B", "season", days[-366::2]), ("C", "weekday", days[-21:])):
        gz.plots.components(fit, rows, names=name, column="date", ax=axes[key]).set(ylabel="births", title=name)
        axes[key].get_legend().remove()
    gz.plots.effect(fit, "special_day", component="special", ax=axes["D"]).set(xlabel="", ylabel="births")
    axes["D"].tick_params(axis="x", labelrotation=90, labelsize=6)
    return figure


def leukaemia(fit):
    figure = plt.figure(figsize=(9, 6))
    above, below = figure.subfigures(2, height_ratios=[1.6, 1])
    gz.plots.field(fit, ["xcoord", "ycoord"], component="place", points=50, ax=list(above.subplots(1, 2)))
    for ax, column, term in zip(below.subplots(1, 3), ("age", "wbc", "tpi"), ("age", "cells", "poverty"), strict=True):
        gz.plots.effect(fit, column, component=term, ax=ax).set_ylabel("log hazard")
    return figure


def wine_bitterness(fit):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3))
    treatments = pd.DataFrame({"warm": [0, 0, 1, 1], "contact": [0, 1, 0, 1], "judge": "a new judge"})
    names = ["cold", "cold, contact", "warm", "warm, contact"]
    pd.DataFrame(fit.predict(treatments).probabilities, names, range(1, 6)).T.plot(
        ax=left, marker="o", xticks=range(1, 6)
    )
    left.set(xlabel="rating", ylabel="probability for a new judge")
    gz.plots.effect(fit, "judge", component="judge", ax=right).tick_params(axis="x", labelrotation=45)
    return figure


def biochemists(fit):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3))
    gz.plots.effect(fit, "mentor", ax=left).set(xlabel="the mentor's articles", ylabel="log rate")
    prediction, counts = fit.predict(fit.x, draws=50), np.arange(11)
    right.bar(counts, [(fit.y == count).sum() for count in counts], color="0.8", label="observed")
    right.plot(counts, [np.exp(prediction.log_density(count)).sum() for count in counts], "o", label="expected")
    right.set(xlabel="articles", ylabel="students")
    right.legend()
    return figure


def nile(fit):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), width_ratios=[2, 1])
    gz.plots.posterior(fit, draws=0, ax=left)
    years = pd.Series(np.ceil(draws_of(fit, "level.location"))).value_counts(normalize=True).sort_index()
    right.bar(years.index, years)
    right.set(xlim=(1892.5, 1904.5), xlabel="the first year of the new level", ylabel="posterior probability")
    print(years[years > 0.01])
    return figure


def solar_cycle(fit):
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), width_ratios=[2, 1])
    gz.plots.posterior(fit, np.linspace(1930, 2040, 300), draws=0, ax=left).set_xlim(1930, 2040)
    right.loglog(draws_of(fit, "level.lengthscale"), draws_of(fit, "cycle.quality"), ".", markersize=2)
    right.set(xlabel="the level's lengthscale (years)", ylabel="the oscillator's quality")
    return figure


def sleep(fit):
    figure, axes = plt.subplots(1, 4, figsize=(9, 2.6), sharey=True)
    for ax, subject in zip(axes, ("subject 308", "subject 309", "subject 332", "subject 335"), strict=True):
        gz.plots.posterior(fit, pd.DataFrame({"day": np.linspace(0, 9, 40), "subject": subject}), draws=0, ax=ax)
        rows = fit.x["subject"] == subject
        ax.plot(fit.x["day"][rows], fit.y[rows], "k.")
        ax.set_title(subject)
        ax.label_outer()
    return figure


CASES = (births, leukaemia, wine_bitterness, biochemists, nile, solar_cycle, sleep)

if __name__ == "__main__":
    gz.keep_compiled()
    for folder in (KEPT, OUT):
        folder.mkdir(parents=True, exist_ok=True)
    for draw in CASES:
        name = draw.__name__
        if name in sys.argv[1:] or len(sys.argv) == 1:
            full, point = fitted(name, "bayes"), fitted(name, "ml2")
            table = full.summary().iloc[:, :4].assign(ml2=point.summary()["estimate"]).rename_axis("parameter")
            table.to_csv(OUT / f"{name}_estimates.csv", float_format="%.5g")
            checks = full.check_model()
            checks.to_csv(OUT / f"{name}_checks.csv", index=False, float_format="%.2g")
            print(name, full.trusted, point.trusted, table, checks.query("not passed").to_string(), sep="\n")
            save(draw(full), f"case_{name}")
