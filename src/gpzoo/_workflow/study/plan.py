"""From a config to its cells. Everything that can be refused is refused here, before any work."""

import dataclasses
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpzoo import kernels, machines, zoo
from gpzoo._core.errors import FitWarning, InputError, unknown
from gpzoo._data.filling import with_gaps_filled
from gpzoo._data.inputs import as_frame
from gpzoo._fit.gp import GP
from gpzoo._fit.settings import check_settings
from gpzoo._inference.solvers import APPROXIMATIONS
from gpzoo._workflow.study import data as datasets
from gpzoo._workflow.study import reuse, splits
from gpzoo._workflow.study.cells import Cell, regresses
from gpzoo._workflow.study.config import Baseline, Config, DataEntry, Method, ModelEntry
from gpzoo._workflow.study.data import Data, digest, quick_digest
from gpzoo._workflow.study.fingerprint import fingerprint
from gpzoo._workflow.study.splits import Fold
from gpzoo._workflow.study.store import Record, key_of

_TRIAL_ROWS = 50


class _Chosen(NamedTuple):
    """A model or a kernel machine, and the default model for log y if it is in doubt which scale to take."""

    model: Any
    log_model: GP | None = None


@dataclass
class Plan:
    """The cells by key, and each data set with the manifest's entry that points to its cells."""

    cells: dict[str, Cell] = field(default_factory=dict)
    data: list[Data] = field(default_factory=list)
    datasets: list[Record] = field(default_factory=list)
    seeds: dict[str, int] = field(default_factory=dict)
    baselines_for: dict[Data, list[GP]] = field(default_factory=dict)
    """The data sets that get the standard baselines, each with the models that say what kind of y each fold has."""

    def described(self) -> tuple[list[Record], dict[str, Record]]:
        """The entries with their hashes, and by key the layouts with their baselines. No cell waits for these."""
        from gpzoo._workflow.study.baselines import standard_baselines  # The first cell need not wait for scipy.stats.

        entries, layouts = [], {}
        for entry, data in zip(self.datasets, self.data, strict=True):
            layout = data.layout()
            if data in self.baselines_for:
                layout["baselines"] = standard_baselines(data, *self.baselines_for[data])
            layouts[key := key_of(layout)] = layout
            entries.append({**entry, "sha256": digest(data.x, data.y), "layout": key})
        return entries, layouts


def make_plan(config: Config) -> Plan:
    planner = _Planner(config)
    for entry in config.datasets:
        first = len(planner.plan.datasets)
        for data in datasets.load(entry, config):
            planner.add(entry, data)
        if entry.split.kind == "series":  # One series' posterior says little about another's.
            continue
        # An entry has several data sets when it is a learning curve. They list the same entrants.
        for entrants in zip(*(added["entrants"] for added in planner.plan.datasets[first:]), strict=True):
            _link(planner.plan.cells, entrants)
    used = {key for added in planner.plan.datasets for e in added["entrants"] for key in (*e["folds"], e["all"])}
    planner.plan.cells = {key: cell for key, cell in planner.plan.cells.items() if key in used}
    return planner.plan


def _link(cells: dict[str, Cell], entrants: Sequence[Record]) -> None:
    """Give one full-Bayes method's folds their guides, and new keys that say so."""
    if entrants[0]["hyper"] == "bayes":
        keys = reuse.add_guided(cells, [key for entrant in entrants for key in entrant["folds"]])
        for entrant in entrants:
            entrant["folds"] = [keys[key] for key in entrant["folds"]]


class _Planner:
    def __init__(self, config: Config) -> None:
        self.config, self.plan = config, Plan()
        self._models: dict[str, GP] = {}

    def add(self, entry: DataEntry, data: Data) -> None:
        if any(data.name == earlier["name"] for earlier in self.plan.datasets):
            raise entry.node.error(f'a second data set is called "{data.name}". Give it another name.')
        entrants = [entrant for model in entry.models for entrant in self._gp_entrants(entry, data, model)]
        entrants += [self._baseline_entrant(entry, data, baseline) for baseline in entry.baselines]
        self.plan.data.append(data)
        if entry.standard_baselines:
            self.plan.baselines_for[data] = [self.plan.cells[key].model for key in entrants[0]["folds"]]
        self.plan.datasets.append(
            {
                "name": data.name,
                "family": entry.name,
                **data.about,
                "rows": len(data.y),
                "x": [str(column) for column in data.x],
                "y": str(data.y.name),
                "split": entry.split.kind,
                "simulated": entry.origin == "simulate",
                "standardized": entry.standardize,
                "forecast": data.forecast,
                "train_rows": data.train_rows,
                "entrants": entrants,
            }
        )

    def _model(self, entry: ModelEntry, data: Data, fold: Fold) -> _Chosen:
        with entry.node.blamed():
            if entry.source == "auto" and data.series:
                if entry.transform:
                    raise InputError('the "auto" model chooses the scale of each series. Leave out "transform".')
                return _forecaster(data, fold)
            if entry.source == "auto":
                from gpzoo._workflow.default_model import suggest  # Other studies need not wait for scipy.signal.

                found = suggest(data.x.iloc[fold.train], data.y.iloc[fold.train], entry.transform)
                return _Chosen(found.model, found.log_model)
            if entry.source not in self._models:
                self._models[entry.source] = zoo.model(self.config.model_source(entry.source))
            return _Chosen(on_scale(self._models[entry.source], entry.transform))

    def _gp_entrants(self, entry: DataEntry, data: Data, listed: ModelEntry) -> list[Record]:
        chosen = [self._model(listed, data, fold) for fold in data.folds]
        whole = self._model(listed, data, data.whole) if self.config.fit_all and data.whole else None
        resolved = [_settings(method, chosen[0].model, listed.name) for method in listed.methods]

        def cell(method: Method, j: int | None, one: _Chosen, file: str | None = None) -> str:
            return self._cell(entry, data, j, one, _settings(method, one.model, listed.name), file)

        entrants = []
        for method, settings, variant in zip(listed.methods, resolved, _variants(listed, resolved), strict=True):
            name = [data.name, listed.name, variant, settings["latent"], settings["hyper"]]
            entrants.append(
                {
                    **dict(zip(("model", "variant", "latent", "hyper"), name[1:], strict=True)),
                    "definition": re.sub(r" at 0x[0-9a-f]+", "", repr((whole or chosen[-1]).model)),
                    "folds": [cell(method, j, one) for j, one in enumerate(chosen)],
                    "all": whole and cell(method, None, whole, self._file(name)),
                }
            )
        return entrants

    def _baseline_entrant(self, entry: DataEntry, data: Data, baseline: Baseline) -> Record:
        with baseline.node.blamed():
            _try_out(_machine(baseline), data)
        machine = _machine(baseline)
        return {
            "model": baseline.name,
            "variant": "",
            "latent": "none",
            "hyper": "fixed",
            "definition": repr(machine),
            "folds": [self._cell(entry, data, j, _Chosen(machine), {}) for j in range(len(data.folds))],
            "all": None,
        }

    def _file(self, name: list[str]) -> str:
        stem = "-".join(re.sub(r"[^a-z0-9]+", "_", part.lower()).strip("_")[:40] for part in name if part)
        taken = {cell.fit_file for cell in self.plan.cells.values()}
        names = (f"fits/{stem.lstrip('-')}{f'-{i}' if i > 1 else ''}.nc" for i in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)

    def _cell(
        self, entry: DataEntry, data: Data, j: int | None, chosen: _Chosen, settings: Record, file: str | None = None
    ) -> str:
        """Add the cell of fold j, or of all the rows, and return its key."""
        model, log_model = chosen
        fold = data.whole if j is None else data.folds[j]
        assert fold is not None
        keeps_copies = isinstance(model, GP) and model.keep_copies and fold.repeats is not None
        train = np.repeat(fold.train, np.asarray(fold.repeats)) if keeps_copies else fold.train
        x = _standardized(data.x, train, model) if entry.standardize else data.x

        def take(rows: Any) -> tuple[pd.DataFrame, pd.Series]:
            return x.iloc[rows].reset_index(drop=True), data.y.iloc[rows].reset_index(drop=True)

        number = 0 if j is None else j + 1
        seed = int(np.random.default_rng([self.config.seed, datasets.FITS, number]).integers(2**31))
        self.plan.seeds[f"fold {number}" if number else "all"] = seed
        meaning = key_of(fingerprint(model, x), log_model and fingerprint(log_model, x), fingerprint(settings))
        room = reuse.room(len(train), max(len(train), data.most_rows))
        cell = Cell(model, settings, *take(train), seed, f"{meaning} {x.shape[1]}", log_model, fit_file=file, room=room)
        if j is not None:
            test = take(fold.test)
            cell = dataclasses.replace(cell, test=test, forecast=data.forecast, score_draws=self.config.score_draws)
            cell = dataclasses.replace(cell, advises=self.config.advice and settings.get("hyper") == "ml2")
        rows = quick_digest(cell.x, cell.y, *(cell.test or ()))
        key = key_of(cell.code, meaning, rows, seed, cell.forecast, cell.score_draws, file, room, cell.advises)
        self.plan.cells[key] = cell
        return key


def _forecaster(data: Data, fold: Fold) -> _Chosen:
    """The default model of `gz.forecast` for one series."""
    from gpzoo._workflow.default_model.series import candidates

    assert data.time is not None
    x, y = (part.iloc[fold.train].reset_index(drop=True) for part in (data.x, data.y))
    period = None if data.season is None else [data.season]
    found = candidates(as_frame(x), y, str(data.time.name), {}, period, negative=False)
    return _Chosen(*(found[scale].model for scale in ("plain", "log") if scale in found))


def on_scale(model: GP, transform: str | None) -> GP:
    """The model on the scale that was asked for, "log" or "none", or as it is if none was."""
    return dataclasses.replace(model, transform="log" if transform == "log" else None) if transform else model


def _settings(method: Method, model: GP, model_name: str) -> Record:
    """The arguments of `fit`, with the latent method resolved."""
    settings = {"mend": True, **method.settings}
    try:
        if isinstance(settings["solver"], dict):
            ((kind, size),) = settings["solver"].items()
            settings["solver"] = APPROXIMATIONS[kind](size)
        return {**settings, "latent": check_settings(model, **settings)}
    except InputError as error:
        raise method.node.error(f'{error} (With the model "{model_name}".)') from None


def _variants(listed: ModelEntry, resolved: list[Record]) -> list[str]:
    """For each method, what tells it from the others with the same latent and hyper: its name, or else its settings."""
    variants, seen = [], set()
    for method, settings in zip(listed.methods, resolved, strict=True):
        pair = settings["latent"], settings["hyper"]
        twins = [other for other in resolved if (other["latent"], other["hyper"]) == pair]
        differing = [key for key in settings if any(other.get(key) != settings[key] for other in twins)]
        variant = method.name or ", ".join(f"{key}={settings[key]}" for key in differing)
        if (*pair, variant) in seen:
            raise method.node.error("this method is listed twice. Remove one, or give each its own name.")
        seen.add((*pair, variant))
        variants.append(variant)
    return variants


def _standardized(x: pd.DataFrame, train: Any, model: Any) -> pd.DataFrame:
    """Numeric inputs in standard deviations from the mean, both taken from the training rows."""
    likelihood = getattr(model, "likelihood", None)
    reserved = [getattr(likelihood, role, None) for role in ("known_sd", "trials", "exposure")]
    columns = [column for column in x.select_dtypes("number") if column not in reserved]
    seen, scaled = x.iloc[train][columns], x.copy()
    scaled[columns] = (x[columns] - seen.mean()) / seen.std().where(seen.nunique() > 1, 1.0)
    return scaled


def _build(cls: Any, arguments: Record) -> Any:
    known = [item.name for item in dataclasses.fields(cls) if item.init]
    for key in arguments:
        if key not in known:
            raise unknown(f"setting of {cls.__name__}", key, known)
    try:
        return cls(**arguments)
    except TypeError as error:
        raise InputError(f"{error}.") from None


def _machine(baseline: Baseline) -> Any:
    arguments = dict(baseline.kernel)
    name = arguments.pop("name")
    choices = [choice for choice in kernels.__all__ if choice != "Kernel" and choice[0].isupper()]
    if name not in choices:
        raise unknown("kernel", name, choices)
    kernel = _build(getattr(kernels, name), arguments)
    return _build(getattr(machines, baseline.machine), {"kernel": kernel, **baseline.settings})


def _try_out(machine: Any, data: Data) -> None:
    """A machine checks its settings only when it is fitted, so fit it to a few training rows."""
    train = data.folds[0].train
    classes = None if regresses(machine) else splits.strata(data.y.iloc[train])
    neighbors = getattr(machine, "n_neighbors", 0)
    count = max(_TRIAL_ROWS, neighbors if isinstance(neighbors, int) else 0)
    rows = train[splits.priority(len(train), classes, np.random.default_rng(0))[:count]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        machine.fit(with_gaps_filled(as_frame(data.x.iloc[rows])), data.y.iloc[rows])
