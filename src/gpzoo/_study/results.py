"""A results folder, read back. Nothing here imports JAX or runs a user's code."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._study.metrics import SCORES, Array, scaled_scores, summarise
from gpzoo._study.store import MANIFEST, Record, Store

if TYPE_CHECKING:
    import xarray as xr

HYPER = {"ml2": "empirical Bayes", "bayes": "full Bayes", "map": "MAP", "loo": "leave-one-out tuning"}
LATENT = {"exact": "exact inference", "laplace": "Laplace", "ep": "EP", "mcmc": "MCMC"}
KEYS = ["dataset", "model", "latent", "hyper", "fold"]
_ABOUT = ("family", "source", "units", "rows", "x", "y", "split", "simulated", "standardized", "forecast", "train_rows")
_NOT_RUN = {"error": "not run yet, or its record is damaged. Run the study again to finish it."}


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def every_check(record: Record) -> list[Record]:
    """Return a fit's own checks, and then those of its diagnostics."""
    return [*record.get("checks", []), *record.get("diagnostics", {}).get("checks", [])]


def scalars(variables: "xr.Dataset") -> dict[str, Array]:
    """Return each entry of each variable under its own name, such as "lengthscale[age]", with any chains and draws."""
    found: dict[str, Array] = {}
    for name, variable in variables.data_vars.items():
        entries = [dimension for dimension in variable.dims if dimension not in ("chain", "draw")]
        if entries:
            labels = variable[entries[0]].to_numpy()
            found |= {f"{name}[{label}]": variable.isel({entries[0]: i}).to_numpy() for i, label in enumerate(labels)}
        else:
            found[str(name)] = variable.to_numpy()
    return found


@dataclass(frozen=True, eq=False)
class Entrant:
    """One of the things that a study compares on a data set: a model under one method, or a baseline."""

    model: str
    variant: str
    """What tells it from another method with the same `latent` and `hyper`, if there is one."""
    latent: str
    hyper: str
    label: str
    """Its name in a sentence."""
    definition: str
    folds: list[Record]
    whole: Record = field(default_factory=dict)
    """The record of the fit to all the rows, which is empty if the study makes none."""

    @property
    def title(self) -> str:
        return capital(self.label)

    @property
    def is_baseline(self) -> bool:
        return self.latent == "none"

    @property
    def is_full_bayes(self) -> bool:
        return self.hyper == "bayes"

    @property
    def is_empirical_bayes(self) -> bool:
        return self.hyper == "ml2"

    @property
    def model_column(self) -> str:
        return f"{self.model} [{self.variant}]" if self.variant else self.model

    @property
    def records(self) -> dict[int | str, Record]:
        """The record of each fit. Folds count from 1, and "all" is the fit to all the rows."""
        return dict([*enumerate(self.folds, 1), *([("all", self.whole)] if self.whole else [])])

    @cached_property
    def done(self) -> list[int]:
        """The positions of the folds that finished."""
        return [j for j, record in enumerate(self.folds) if "error" not in record]

    @property
    def untrusted(self) -> int:
        """The number of folds that did not finish, or failed a required check."""
        return sum(not record.get("trusted") for record in self.folds)

    @property
    def is_trusted(self) -> bool:
        return all(record.get("trusted") for record in self.records.values())

    @property
    def seconds(self) -> float:
        """The median time of a fit, which leaves out most of the compilation."""
        times = [record["seconds"] for record in self.folds if "seconds" in record]
        return float(np.median(times)) if times else np.nan

    def has(self, key: str) -> bool:
        """Say whether every finished fold holds these points, and there is one."""
        return bool(self.done) and all(key in self.folds[j]["points"] for j in self.done)

    def points(self, key: str, folds: list[int] | None = None) -> Array:
        """Return a score or a forecast for each held-out row of these folds, by default of all that finished."""
        return np.concatenate([self.folds[j]["points"][key] for j in folds or self.done])

    def pooled(self, folds: list[int] | None = None) -> dict[str, float]:
        """Return the metrics over the held-out rows of these folds, by default of all that finished."""
        return summarise({score.key: self.points(score.key, folds) for score in SCORES if self.has(score.key)})


@dataclass(frozen=True, eq=False)
class DatasetResults:
    """One data set: the manifest's entry `about` it, the `layout` of its rows and folds, and its entrants."""

    name: str
    about: Record
    layout: Record
    entrants: list[Entrant]
    baselines: list[Entrant] = field(default_factory=list)
    """The standard baselines. They are kept apart, so that they have no say in which entrant is best."""

    @property
    def series(self) -> list[str]:
        """Each fold's name, where each fold is one series of a long table. Otherwise it is empty."""
        return list(self.layout.get("series", []))

    def unit(self, column: str | None = None) -> str:
        """The unit of a column, by default of y, or nothing if it is not known."""
        return str(self.about["units"].get(column or self.about["y"], ""))

    def fitted_unit(self, column: str) -> str:
        """The unit of a numeric column as the models saw it."""
        return "standard deviations" if self.about["standardized"] and column in self.about["x"] else self.unit(column)

    def rows(self, folds: list[int]) -> Array:
        """The positions of these folds' held-out rows, in the order of their scores."""
        return np.concatenate([self.layout["tests"][j] for j in folds])

    def overlap(self, folds: list[int]) -> float:
        """The number of these folds that hold out a row, on average over the rows that any of them holds out."""
        rows = self.rows(folds)
        return len(rows) / len(np.unique(rows))


def existing_store(folder: Path) -> Store:
    """The store in a folder to which a run has written."""
    store = Store(folder)
    if not store.manifest:
        raise InputError(f"{folder} has no {MANIFEST}, so it holds no results. Give the folder that a run wrote.")
    return store


class Results:
    """Every record that a folder's manifest points to, by data set and entrant."""

    def __init__(self, folder: Path) -> None:
        self.store = existing_store(folder)
        self.manifest = self.store.manifest
        try:
            self.datasets = [self._dataset(about) for about in self.manifest["datasets"]]
            self.title = str(self.manifest["config"]["title"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder / MANIFEST} is damaged: it lacks {error}. Run the study again.") from error

    def _dataset(self, about: Record) -> DatasetResults:
        if absent := [key for key in _ABOUT if key not in about]:
            raise KeyError(absent[0])
        layout = self.store.get(about["layout"])
        if layout is None:
            raise InputError(f"{self.store.folder} lacks cells/{about['layout']}.json. Run the study again.")
        entrants = [
            Entrant(
                **{key: entry[key] for key in ("model", "variant", "latent", "hyper", "definition")},
                label=_label(entry, about["entrants"]),
                folds=_completed([self.store.get(key) or _NOT_RUN for key in entry["folds"]], layout),
                whole=(self.store.get(entry["all"]) or _NOT_RUN) if entry["all"] else {},
            )
            for entry in about["entrants"]
        ]
        baselines = []
        for entry in layout.get("baselines", []):
            name = entry["model"]
            folds = _completed(entry["folds"], layout)
            baselines.append(Entrant(name, "", "none", "fixed", f"the {name}", entry["definition"], folds))
        return DatasetResults(about["name"], about, layout, entrants, baselines)

    def cells(self, baselines: bool = False) -> Iterator[tuple[tuple[str | int, ...], Record]]:
        """Yield the values of `KEYS` and the record of each fit, or else of each standard baseline's fold."""
        for data in self.datasets:
            for entrant in data.baselines if baselines else data.entrants:
                for fold, record in entrant.records.items():
                    yield (data.name, entrant.model_column, entrant.latent, entrant.hyper, fold), record

    def metrics(self, baselines: bool = False) -> pd.DataFrame:
        rows = [
            (*keys, *metric)
            for keys, record in self.cells(baselines)
            for metric in sorted(summarise(record.get("points", {})).items())
        ]
        return pd.DataFrame(rows, columns=[*KEYS, "metric", "value"])

    def timings(self) -> pd.DataFrame:
        rows = [(*keys, round(record["seconds"], 3)) for keys, record in self.cells() if "seconds" in record]
        return pd.DataFrame(rows, columns=[*KEYS, "seconds"])

    def failed(self) -> list[str]:
        return ["{}, {}, {}, {}, fold {}: {}".format(*keys, r["error"]) for keys, r in self.cells() if "error" in r]


def _completed(folds: list[Record], layout: Record) -> list[Record]:
    """Add to the points of these folds, which were just read, the scores that are not stored among them."""
    for j, record in enumerate(folds):
        points = record.get("points", {})
        if "joint_log_density" in record:  # It has one value for the whole fold.
            points["joint_log_density"] = [record["joint_log_density"]]
        if layout.get("scales") and "lower" in points:
            y = np.array([layout["y"][row] for row in layout["tests"][j]], float)
            points |= scaled_scores(points, y, np.asarray(layout["scales"][j]))
            if "series" in layout:  # Their sizes differ, so the largest would outweigh the rest in plain CRPS.
                points["scaled_crps"] = np.nan_to_num(np.divide(points["crps"], layout["scales"][j]))
    return folds


def _label(entry: Record, entries: list[Record]) -> str:
    """A name in words that says only what sets this entrant apart from the others on its data set."""
    if entry["latent"] == "none":
        return f"the baseline “{entry['model']}”"
    models = [other for other in entries if other["latent"] != "none"]
    siblings = [other for other in models if other["model"] == entry["model"]]
    label = HYPER[entry["hyper"]]
    if len({other["latent"] for other in siblings}) > 1:
        label += f" with {LATENT[entry['latent']]}"
    if entry["variant"]:
        label += f" [{entry['variant']}]"
    if len(siblings) == len(models):
        return label
    one_method = len({(other["hyper"], other["variant"]) for other in models}) == 1 and len(siblings) == 1
    return f"the model “{entry['model']}”" + ("" if one_method else f" by {label}")
