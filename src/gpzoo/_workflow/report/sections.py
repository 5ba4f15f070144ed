"""What the page shows for each data set, ready for the template."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import pandas as pd
import xarray as xr

from gpzoo._workflow.report import fit_figures, forecast_figures, map_figures, score_figures, tables
from gpzoo._workflow.report.style import Picture, with_unit
from gpzoo._workflow.report.tables import Table, cell_text, told_apart
from gpzoo._workflow.study.comparison import Contrast, against_baselines
from gpzoo._workflow.study.results import DatasetResults, Entrant, Results
from gpzoo._workflow.study.store import Record
from gpzoo._workflow.study.verdict import capital, count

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


@dataclass
class Block:
    """A heading or a caption over pictures or a table."""

    text: str
    pictures: list[Picture] = field(default_factory=list)
    table: Table | None = None
    heading: str = ""
    small: bool = False


class Sections:
    def __init__(self, results: Results) -> None:
        self._results = results
        entrants = [entrant for data in results.datasets for entrant in data.entrants if _whole(entrant)]
        self._drawn = sorted(entrants, key=lambda entrant: _whole(entrant)["trusted"])[:_MOST_DRAWN_FITS]
        self._trees: dict[Entrant, xr.DataTree | None] = {}

    def dataset(self, data: DatasetResults, pairs: list[Contrast], headline: Contrast | None) -> dict[str, Any]:
        """The section of one data set. `headline` is the contrast, if any, whose figure already opens the page."""
        self._trees.clear()
        scores = tables.scores([data], baselines=True).drop(columns="Data set")
        scores = scores.rename(columns={name: with_unit(name, data.unit()) for name in tables.IN_UNITS_OF_Y})
        caption = "Scores over all the held-out rows. Log densities are in nats."
        if "MASE" in scores:
            rule = f"the value {season} steps before" if (season := data.layout["season"]) else "the last value"
            caption += f" MASE and the scaled interval score are in units of the training error of repeating {rule}."
        blocks = [Block(caption, table=Table.of(scores))]
        for caption, found in (
            ("Paired differences: the gain of A over B, for each held-out row.", pairs),
            (_about_baselines(data), against_baselines(data)),
        ):
            if found:
                compared = tables.comparisons(found).drop(columns=["Data set", "Rows"])
                blocks.append(Block(caption, table=Table.of(compared)))
        if (
            data in self._results.datasets[:_MOST_DRAWN_DATASETS]
            and data.about["train_rows"] is None
            and not data.series
        ):
            for pair in pairs:
                if pair is not headline and forecast_figures.has_many_origins(pair):
                    picture = forecast_figures.by_record_length(pair)
                    blocks.append(Block(f"{capital(pair.second.label)}. {picture.description}", [picture]))
            blocks += [Block(caption, pictures) for caption, pictures in score_figures.held_out(data)]
        for _, siblings in groupby((e for e in data.entrants if _whole(e)), lambda entrant: entrant.model):
            blocks += self._model(data, list(siblings))
        return {
            "name": data.name,
            "about": data.about,
            "design": _design(data),
            "blocks": blocks + self._leave_one_out(data),
            "entrants": [self._entrant(data, entrant) for entrant in data.entrants],
        }

    def _tree(self, entrant: Entrant) -> xr.DataTree | None:
        """The draws of a sampled fit, if its file is there."""
        if entrant not in self._trees:
            path = self._results.store.fit_path(_whole(entrant))
            tree = xr.load_datatree(path, engine="h5netcdf") if path else None
            self._trees[entrant] = tree if tree is not None and "sample_stats" in tree.children else None
        return self._trees[entrant]

    def _draws(self, entrant: Entrant) -> dict[str, Any]:
        tree = self._tree(entrant) if entrant in self._drawn and entrant.hyper == "bayes" else None
        return {} if tree is None else fit_figures.scalar_draws(tree, _whole(entrant))

    def _model(self, data: DatasetResults, siblings: list[Entrant]) -> list[Block]:
        blocks = []
        if drawn := map_figures.maps(data, siblings):
            blocks.append(Block(*drawn, heading="Map"))
        if any(entrant in self._drawn for entrant in siblings) and (terms := fit_figures.components(data, siblings)):
            caption = f"The terms of the model “{siblings[0].model}”, fitted to all the rows: the mean, with a band "
            caption += "of two standard deviations on either side."
            caption += " Terms can trade a constant with each other, which widens their bands." * (len(terms) > 1)
            blocks.append(Block(caption, terms, heading="Components"))
            if growth := fit_figures.growth(data, siblings):
                blocks.append(Block(*growth, heading="Growth rate"))
        for entrant in siblings:
            if draws := self._draws(entrant):
                points = sorted((e for e in siblings if e.hyper == "ml2"), key=lambda e: e.latent != entrant.latent)
                caption = f"The posterior under {entrant.label}, from all the rows."
                if points:
                    caption += f" The orange line is the estimate by {points[0].label}."
                estimate = _whole(points[0])["hyperparameters"] if points else None
                pictures = fit_figures.posteriors(draws, estimate, _units(data, _whole(entrant)))
                if len(pictures) < len(draws):
                    caption += f" These are the first {len(pictures)} of {len(draws)}."
                first = all(block.heading != "Hyperparameters" for block in blocks)
                blocks.append(Block(caption, pictures, heading="Hyperparameters" * first, small=True))
        return blocks

    def _leave_one_out(self, data: DatasetResults) -> list[Block]:
        scored = {e: loo for e in data.entrants if (loo := _whole(e).get("diagnostics", {}).get("loo"))}
        if not scored:
            return []
        frame = pd.DataFrame(
            {
                "Method": [capital(entrant.label) for entrant in scored],
                "elpd": [f"{loo['elpd']:.1f}" for loo in scored.values()],
                "Standard error": [loo["se"] for loo in scored.values()],
                # Older records hold a "p" that leaves out the function's share, and is not shown.
                "Effective parameters (p_loo)": [loo.get("p_loo", float("nan")) for loo in scored.values()],
                "Largest Pareto k": [max(loo.get("k", [float("nan")])) for loo in scored.values()],
            }
        )
        sampled = [entrant for entrant, loo in scored.items() if "k" in loo and entrant.hyper == "bayes"]
        if len(sampled) > 1 and len({_whole(entrant)["discrete"] for entrant in sampled}) == 1:
            trees = {capital(e.label): tree for e in sampled if (tree := self._tree(e)) is not None}
            if len(trees) > 1:
                from gpzoo._workflow.study.advisory_checks import compare

                names = {"behind": "Behind the best", "error": "Its standard error", "weight": "Stacking weight"}
                ranking = compare(trees)[list(names)].rename(columns=names).round(2)
                frame = frame.join(ranking, on="Method")
        caption = (
            "Leave-one-out on all the rows. It plays no part in the finding: a point estimate has seen the row that "
            "is left out, which flatters it, and in a series the neighbours on both sides are known."
        )
        return [Block(caption, table=Table.of(frame.dropna(axis=1, how="all")), heading="Leave-one-out")]

    def _entrant(self, data: DatasetResults, entrant: Entrant) -> dict[str, Any]:
        whole = _whole(entrant)
        records = [*entrant.folds, *([entrant.whole] if entrant.whole else [])]
        diagnostics = whole.get("diagnostics", {})
        blocks = []
        if entrant in self._drawn:
            tree = self._tree(entrant)
            if tree is not None and (draws := self._draws(entrant)):
                from gpzoo._workflow.report.sampler_figures import chains  # ArviZ takes a second to import.

                caption = "From ArviZ, for the hyperparameters with the least effective sample size."
                blocks.append(Block(caption, chains(tree, draws)))
            blocks.append(Block("The model against the data.", fit_figures.model_checks(data, diagnostics)))
        blocks += _tables(whole, entrant.hyper == "bayes")
        return {
            "label": capital(entrant.label),
            "definition": re.sub(
                r"(?<=[=\[ -])\d+\.\d{6,}", lambda number: f"{float(number[0]):.6g}", entrant.definition
            ),
            "fit": whole.get("fit"),
            "choices": " ".join(_choices(records, kind) for kind in ("solver", "sampler")).strip(),
            "passed": all(record.get("trusted") for record in records),
            "checks": _checks(records),
            "messages": _messages(records),
            "blocks": [block for block in blocks if block.pictures or block.table or block.heading],
        }


def _whole(entrant: Entrant) -> Record:
    return entrant.whole if entrant.whole and "error" not in entrant.whole else {}


def _design(data: DatasetResults) -> str:
    about, folds = data.about, len(data.layout["tests"])
    if about["simulated"]:
        return (
            f"{count(folds, 'data set')} of {about['train_rows']} training rows and {count(len(about['x']), 'input')}."
        )
    if data.series:
        return f"{count(about['rows'], 'row')}; {folds:,} series, each with its own fit and its last times held out."
    rows = count(about["rows"], "row")
    if about["rows"] < about["rows_available"]:
        rows = f"{about['rows']:,} of {count(about['rows_available'], 'row')}"
    number, _, noun = count(folds, "fold").partition(" ")
    limit = f", each trained on {about['train_rows']} rows" if about["train_rows"] else ""
    if (overlap := data.overlap(list(range(folds)))) > 1:
        verb = "forecast" if about["forecast"] else "predicted"
        limit += f", which overlap so that a held-out row is {verb} {overlap:.1f} times on average"
    return f"{rows}, {count(len(about['x']), 'input')}; {number} {_SPLITS[about['split']].format(noun)}{limit}."


def _about_baselines(data: DatasetResults) -> str:
    sentences = ["The gain of each GP over the standard baselines."]
    for baseline in data.baselines:
        sentences.append(f"{capital(baseline.model)}: {baseline.definition[0].lower()}{baseline.definition[1:]}")
        if errors := [record["error"] for record in baseline.folds if "error" in record]:
            sentences.append(f"It has no score in {count(len(errors), 'fold')}: {errors[0].rstrip('.')}.")
    return " ".join(sentences)


def _choices(records: list[Record], kind: str) -> str:
    """Each solver, or each sampler, that an entrant's fits used, with the reason of the last fit that did."""
    made = [record for record in records if record.get(kind)]
    reasons = {record[kind]: record[f"{kind}_reason"] for record in made}
    times = Counter(record[kind] for record in made)
    return " ".join(
        f"{capital(kind)}: {name}{f', in {times[name]} of {len(made)} fits' * (len(reasons) > 1)}. "
        f"{capital(reason).rstrip('.')}."
        for name, reason in reasons.items()
    )


def _units(data: DatasetResults, record: Record) -> dict[str, str]:
    return {
        name: unit.get("unit") or data.fitted_unit(unit["column"]) or f"units of {unit['column']}"
        for name, unit in record["units"].items()
    }


def _messages(records: list[Record]) -> list[str]:
    """The distinct warnings, mendings and notes, without those that only repeat a failed check.

    Messages that differ only in their numbers count as one, so that a study of many folds stays readable.
    """
    times: Counter[str] = Counter()
    for key, prefix in (("warnings", "Warning: "), ("mended", "Mended: "), ("notes", "")):
        for record in records:
            advice = tuple(check["advice"] for check in record.get("checks", []) if not check["passed"])
            times.update(prefix + message for message in record.get(key, []) if not message.endswith(advice))
    for record in records:
        times.update(f"Could not compute {reason}" for reason in record.get("diagnostics", {}).get("missing", []))
    alike: dict[str, list[str]] = {}
    for text in times.elements():
        alike.setdefault(re.sub(r"(?<![\w\[])\d[\d.,e+-]*", "#", text), []).append(text)
    return [
        f"{texts[-1]} (In {len(texts)} fits{', with various numbers' * (len(set(texts)) > 1)}.)"
        if texts[1:]
        else texts[0]
        for texts in alike.values()
    ]


def _checks(records: list[Record]) -> list[dict[str, Any]]:
    """Each check over all of an entrant's fits: the range of its values, and the advice of the last that failed."""
    by_name: dict[str, list[Record]] = {}
    for record in records:
        for check in [*record.get("checks", []), *record.get("diagnostics", {}).get("checks", [])]:
            by_name.setdefault(check["name"], []).append(check)
    rows = []
    for name, checks in by_name.items():
        failed = [check for check in checks if not check["passed"]]
        values = [check["value"] for check in checks]
        *ends, threshold = told_apart(min(values), max(values), (failed or checks)[-1]["threshold"])
        rows.append(
            {
                "name": capital(name),
                "values": " to ".join(dict.fromkeys(ends)),
                "threshold": threshold,
                "status": "pass" if not failed else "fail" if checks[0]["required"] else "warn",
                "fits": f"{len(failed) or len(checks)} of {len(checks)}",
                "advice": failed[-1]["advice"] if failed else "",
            }
        )
    return rows


def _tables(whole: Record, sampled: bool) -> list[Block]:
    diagnostics, blocks = whole.get("diagnostics", {}), []

    def frame(name: str) -> pd.DataFrame:
        return pd.DataFrame(**diagnostics[name]["table"]).infer_objects()

    # A point estimate is the first column of the table of optima.
    if "summary" in diagnostics and sampled:
        summary = frame("summary")
        if "r_hat" in summary:
            summary["r_hat"] = summary["r_hat"].map(lambda value: f"{float(value or 'nan'):.3f}")
        blocks.append(Block("The hyperparameters, from all the rows.", table=Table.of(summary)))
    if "sensitivity" in diagnostics:
        table = frame("sensitivity").round(3)
        table["prior distribution"] = [whole["priors"].get(name.partition("[")[0], "") for name in table["parameter"]]
        blocks.append(Block("Sensitivity to power-scaling the prior and the likelihood.", table=Table.of(table)))
    if "optima" in diagnostics and len(optima := frame("optima")):
        optima["objective"] = optima["objective"].map("{:.2f}".format)
        wide = optima.head(6).map(cell_text).T.reset_index()
        wide.columns = ["", *(f"Optimum {i}" for i in range(1, wide.shape[1]))]
        flat = "; ".join(diagnostics["optima"]["flat"]) or "none"
        caption = f"The search found {len(optima)} distinct {'optimum' if len(optima) == 1 else 'optima'}."
        caption += "" if sampled else f" Directions that the data leave flat: {flat}."
        blocks.append(Block(caption, table=Table.of(wide)))
    return blocks
