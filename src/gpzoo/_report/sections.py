"""What the page shows for each data set, and for each of its fits to all the rows."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

import numpy as np
import pandas as pd
import xarray as xr

from gpzoo._core.wording import counted
from gpzoo._report import diagnostics, fit_figures, forecast_figures, parameter_figures, score_figures, tables
from gpzoo._report.style import Block, with_unit
from gpzoo._study.comparison import Contrast
from gpzoo._study.metrics import SCORES, Array
from gpzoo._study.results import DatasetResults, Entrant, Results, capital, scalars

# Figures take most of the time and the bytes, so a large study draws them for its first few and tabulates the rest.
_MOST_DRAWN_DATASETS = 12
_MOST_DRAWN_FITS = 6
_SPLITS = {
    "kfold": "random {}",
    "stratified": "stratified {}",
    "grouped": "{} of whole groups",
    "forward": "{} forward in time",
    "column": "{} given by a column",
    "random": "{} drawn at random",
    "file": "{} given by a file",
}


def design(data: DatasetResults) -> str:
    """Say how large a data set is, and how its rows are held out."""
    about = data.about
    folds = len(data.layout["tests"])
    rows = counted(about["rows"], "row")
    inputs = counted(len(about["x"]), "input")
    if about["simulated"]:
        return f"{counted(folds, 'data set')} of {about['train_rows']} training rows and {inputs}."
    if data.series:
        return f"{rows}; {folds:,} series, each with its own fit and its last times held out."
    if about["rows"] < about["rows_available"]:
        rows = f"{about['rows']:,} of {counted(about['rows_available'], 'row')}"
    text = f"{rows}, {inputs}; {folds:,} {_SPLITS[about['split']].format('fold' if folds == 1 else 'folds')}"
    if about["train_rows"]:
        text += f", each trained on {about['train_rows']} rows"
    overlap = data.overlap(list(range(folds)))
    if overlap > 1:
        verb = "forecast" if about["forecast"] else "predicted"
        text += f", which overlap so that a held-out row is {verb} {overlap:.1f} times on average"
    return f"{text}."


class Sections:
    """The blocks of a study's page, given all its comparisons."""

    def __init__(self, results: Results, pairs: list[Contrast]) -> None:
        self._results = results
        self._pairs = pairs
        fitted = [entrant for data in results.datasets for entrant in data.entrants if "trusted" in entrant.whole]
        self._drawn = sorted(fitted, key=lambda entrant: entrant.whole["trusted"])[:_MOST_DRAWN_FITS]
        self._tree = lru_cache(_MOST_DRAWN_FITS)(self._read_tree)

    def of_dataset(self, data: DatasetResults) -> Iterator[Block]:
        yield _scores(data)
        pairs = [pair for pair in self._pairs if pair.data is data]
        for caption, found in (
            ("Paired differences: the gain of each method over its rival, for each held-out row.", data.entrants),
            (_about_baselines(data), data.baselines),
        ):
            table = tables.comparisons([pair for pair in pairs if pair.first in found])
            if len(table):
                yield Block(caption, table=table.drop(columns=["Data set", "Rows"]))
        if data in self._results.datasets[:_MOST_DRAWN_DATASETS] and not (data.about["train_rows"] or data.series):
            if sum(pair.is_main for pair in self._pairs) > 1:  # The figure of a lone one opens the page.
                for pair in filter(forecast_figures.has_many_origins, pairs):
                    picture = forecast_figures.by_record_length(pair)
                    yield Block(f"{pair.second.title}. {picture.description}", [picture])
            yield from score_figures.held_out(data)
        for _, methods in groupby(data.entrants, lambda entrant: entrant.model):
            yield from self._of_model(data, list(methods))
        if data in self._results.datasets[:_MOST_DRAWN_DATASETS]:
            yield from parameter_figures.evidence(data)
        yield from self._leave_one_out(data)

    def of_fit(self, data: DatasetResults, entrant: Entrant) -> Iterator[Block]:
        if draws := self._draws(entrant):
            from gpzoo._report.sampler_figures import chains  # ArviZ takes a second to import.

            caption = "From ArviZ, for the hyperparameters with the least effective sample size."
            yield Block(caption, chains(self._tree(entrant), draws))
        found = entrant.whole.get("diagnostics", {}) if entrant in self._drawn else {}
        if pictures := list(fit_figures.model_checks(data, found)):
            yield Block("The model against the data.", pictures)
        yield from diagnostics.estimates(entrant)

    def _read_tree(self, entrant: Entrant) -> xr.DataTree:
        """Read a fit by full Bayes. The tree is empty for any other method, or if the file is gone."""
        path = self._results.store.fit_path(entrant.whole) if entrant.is_full_bayes else None
        return xr.load_datatree(path, engine="h5netcdf") if path else xr.DataTree()

    def _draws(self, entrant: Entrant) -> dict[str, Array]:
        """Return each hyperparameter's draws, as chains × draws, if this fit was sampled and is to be drawn."""
        if entrant not in self._drawn or "sample_stats" not in self._tree(entrant):
            return {}
        return scalars(self._tree(entrant)["posterior"].to_dataset()[list(entrant.whole["hyperparameters"])])

    def _of_model(self, data: DatasetResults, methods: list[Entrant]) -> Iterator[Block]:
        yield from fit_figures.maps(data, methods)
        if any(entrant in self._drawn for entrant in methods):
            yield from fit_figures.curves(data, methods)
            yield from fit_figures.effects(data, methods)
        for i, entrant in enumerate(filter(self._draws, methods)):
            yield parameter_figures.posteriors(
                data, entrant, self._draws(entrant), heading="" if i else "Hyperparameters"
            )

    def _leave_one_out(self, data: DatasetResults) -> Iterator[Block]:
        scored = {e: e.whole["diagnostics"]["loo"] for e in data.entrants if "loo" in e.whole.get("diagnostics", {})}
        if not scored:
            return
        frame = pd.DataFrame(
            {
                "Method": entrant.title,
                "elpd": f"{loo['elpd']:.1f}",
                "Standard error": loo["se"],
                # Older records hold a "p" that leaves out the function's share, and is not shown.
                "Effective parameters (p_loo)": loo.get("p_loo", np.nan),
                "Largest Pareto k": max(loo.get("k", [np.nan])),
            }
            for entrant, loo in scored.items()
        )
        sampled = [entrant for entrant, loo in scored.items() if "k" in loo]
        if len(sampled) > 1 and len({e.whole["discrete"] for e in sampled if e.is_full_bayes}) == 1:
            from gpzoo._study.advisory_checks import compare

            trees = {entrant.title: self._tree(entrant) for entrant in sampled if self._tree(entrant).children}
            if len(trees) > 1:
                names = {"behind": "Behind the best", "error": "Its standard error", "weight": "Stacking weight"}
                frame = frame.join(compare(trees)[list(names)].rename(columns=names).round(2), on="Method")
        caption = (
            "Leave-one-out on all the rows. It plays no part in the finding: a point estimate has seen the row that "
            "is left out, which flatters it, and in a series the neighbours on both sides are known."
        )
        yield Block(caption, table=frame.dropna(axis=1, how="all"), heading="Leave-one-out")


def _scores(data: DatasetResults) -> Block:
    table = tables.scores({data: data.entrants + data.baselines}).drop(columns="Data set")
    caption = "Scores over all the held-out rows. Log densities are in nats."
    if "MASE" in table:
        rule = f"the value {data.layout['season']} steps before" if data.layout["season"] else "the last value"
        caption += f" MASE and the scaled interval score are in units of the training error of repeating {rule}."
    units = {score.heading: with_unit(score.heading, data.unit()) for score in SCORES if score.in_units_of_y}
    return Block(caption, table=table.rename(columns=units))


def _about_baselines(data: DatasetResults) -> str:
    sentences = ["The gain of each GP over the standard baselines."]
    for baseline in data.baselines:
        sentences.append(f"{capital(baseline.model)}: {baseline.definition[0].lower()}{baseline.definition[1:]}")
        if errors := [record["error"] for record in baseline.folds if "error" in record]:
            sentences.append(f"It has no score in {counted(len(errors), 'fold')}: {errors[0].rstrip('.')}.")
    return " ".join(sentences)
