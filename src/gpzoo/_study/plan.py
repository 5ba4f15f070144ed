"""From a config to its cells. Everything that can be refused is refused here, before any work."""

import re
import warnings
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._data.filling import with_gaps_filled
from gpzoo._data.inputs import as_frame
from gpzoo._fit.gp import GP
from gpzoo._fit.settings import Settings
from gpzoo._forecast.censored import AtLeastZero
from gpzoo._posterior.prediction import Prediction
from gpzoo._runtime.identity import code_identity
from gpzoo._study import reuse
from gpzoo._study.cells import Cell, MachineCell, ModelCell, predict_rows, regresses
from gpzoo._study.config import Config
from gpzoo._study.data import Data, digest, quick_digest
from gpzoo._study.entrants import MachineEntry, Method, ModelEntry, filling
from gpzoo._study.fingerprint import fingerprint
from gpzoo._study.folds import Fold, shuffled, steps_of
from gpzoo._study.metrics import Array
from gpzoo._study.sources import FITS, DataEntry
from gpzoo._study.store import Record, key_of

_TRIAL_ROWS = 50


class _Problem(NamedTuple):
    """What a model is given in one fold, whatever the method. `ModelCell` describes the fields."""

    x: pd.DataFrame
    y: pd.Series
    test: tuple[pd.DataFrame, pd.Series] | None
    model: GP
    log_model: GP | None
    predict: "partial[Prediction] | partial[Prediction | AtLeastZero]"


@dataclass
class Plan:
    """The cells by key, and each data set with the manifest's entry that points to its cells."""

    config: Config
    cells: dict[str, Cell] = field(default_factory=dict)
    data: list[Data] = field(default_factory=list)
    datasets: list[Record] = field(default_factory=list)
    seeds: dict[str, int] = field(default_factory=dict)
    fit_files: dict[str, GP] = field(default_factory=dict)
    """The file of each fit to all the rows, with its model."""
    baselines_for: dict[Data, list[GP]] = field(default_factory=dict)
    """The data sets that get the standard baselines, each with the models that say what kind of y each fold has."""

    def described(self) -> tuple[list[Record], dict[str, Record]]:
        """Return the entries with their hashes, and by key the layouts with their baselines. No cell needs them."""
        from gpzoo._study.baselines import standard_baselines  # The first cell need not wait for scipy.stats.

        entries, layouts = [], {}
        for entry, data in zip(self.datasets, self.data, strict=True):
            layout = data.layout()
            if data in self.baselines_for:
                layout["baselines"] = standard_baselines(data, *self.baselines_for[data])
            key = key_of(layout)
            layouts[key] = layout
            entries.append({**entry, "sha256": digest(data.x, data.y), "layout": key})
        return entries, layouts

    def _add_data(self, entry: DataEntry, data: Data) -> list[Record]:
        """Add a data set with all its cells, and return its entrants."""
        if any(data.name == earlier.name for earlier in self.data):
            raise entry.error(f'a second data set is called "{data.name}". Give it another name.')
        entrants = [entrant for model in entry.models for entrant in self._add_model(entry, data, model)]
        entrants += [self._add_machine(entry, data, machine) for machine in entry.baselines]
        if entry.standardize and any(model.is_default for model in entry.models):
            data.note('The "auto" model reads the inputs as they are, so its lengthscales are in their own units.')
        self.data.append(data)
        self.datasets.append(
            {
                "name": data.name,
                "family": entry.name,
                **data.about,
                "rows": len(data.y),
                "x": [str(column) for column in data.x],
                "y": str(data.y.name),
                "split": entry.split.kind,
                "simulated": entry.is_simulated,
                "standardized": entry.standardize and not all(model.is_default for model in entry.models),
                "forecast": data.forecast,
                "train_rows": data.train_rows,
                "entrants": entrants,
            }
        )
        return entrants

    def _add_model(self, entry: DataEntry, data: Data, listed: ModelEntry) -> list[Record]:
        """Add a model's cells under each of its methods, and return an entrant for each method."""
        problem = partial(_problem, listed, data, entry.standardize, self.config.score_draws)
        with listed.blamed():
            folds = [problem(fold) for fold in data.folds]
            whole = problem(data.whole) if self.config.fit_all and data.whole else None
        # The baselines would take a censored row's bound for its value.
        if entry.standard_baselines and data not in self.baselines_for and not folds[0].model.likelihood._has_bounds:
            self.baselines_for[data] = [fold.model for fold in folds]
        methods = listed.methods or entry.methods
        resolved = [method.settings_for(folds[0].model, listed.label, data.most_rows) for method in methods]
        entrants = []
        for method, settings, variant in zip(methods, resolved, _variants(methods, resolved), strict=True):
            add = partial(self._add_cell, data, listed, method)
            name = {"model": listed.label, "variant": variant, "latent": settings["latent"], "hyper": settings["hyper"]}
            entrants.append(
                {
                    **name,
                    "definition": re.sub(r" at 0x[0-9a-f]+", "", repr((whole or folds[-1]).model)),
                    "folds": [add(fold, number) for number, fold in enumerate(folds, 1)],
                    "all": whole and add(whole, 0, self._add_fit_file([data.name, *name.values()], whole.model)),
                }
            )
        return entrants

    def _add_fit_file(self, name: list[str], model: GP) -> str:
        stem = "-".join(re.sub(r"[^a-z0-9]+", "_", part.lower()).strip("_")[:40] for part in name if part).lstrip("-")
        suffixes = ["", *(f"-{i + 2}" for i in range(len(self.fit_files)))]
        file = next(file for file in (f"fits/{stem}{suffix}.nc" for suffix in suffixes) if file not in self.fit_files)
        self.fit_files[file] = model
        return file

    def _add_cell(
        self, data: Data, listed: ModelEntry, method: Method, problem: _Problem, number: int, file: str | None = None
    ) -> str:
        """Add the cell of the fold with this number, or with 0 of all the rows, and return its key."""
        x, y, test, model, log_model, predict = problem
        settings = method.settings_for(model, listed.label, data.most_rows)
        seed = int(np.random.default_rng([self.config.seed, FITS, number]).integers(2**31))
        self.seeds[f"fold {number}" if number else "all"] = seed
        program = key_of(
            fingerprint(model, x), log_model and fingerprint(log_model, x), fingerprint(settings), x.shape[1]
        )
        options: Record = {
            "fit_file": file,
            "room": reuse.room(len(y), max(len(y), data.most_rows)),
            "forecast": bool(test) and data.forecast,
            "advises": bool(test) and self.config.advice and settings["hyper"] == "ml2",
        }
        key = _key(program, [x, y, *(test or ())], seed, options, test and predict.keywords)
        self.cells[key] = ModelCell(
            program=program, settings=Settings(seed=seed, **settings), **problem._asdict(), **options
        )
        return key

    def _add_machine(self, entry: DataEntry, data: Data, listed: MachineEntry) -> Record:
        """Add a kernel machine's cells, and return its entrant."""
        with listed.blamed():
            machine = listed.build()
            _try_out(listed, data)
        keys = []
        for fold in data.folds:
            inputs = _standardized(data.x, fold.train, []) if entry.standardize else data.x
            x, y = _rows(inputs, data.y, fold.train)
            test = _rows(inputs, data.y, fold.test)
            program = key_of(fingerprint(machine, x), x.shape[1])
            key = _key(program, [x, y, *test], data.fills)
            self.cells[key] = MachineCell(program=program, x=x, y=y, test=test, machine=machine, fills=data.fills)
            keys.append(key)
        name = {"model": listed.label, "variant": "", "latent": "none", "hyper": "fixed"}
        return {**name, "definition": repr(machine), "folds": keys, "all": None}


def make_plan(config: Config) -> Plan:
    """Read a config's data and models, and return the cells that it asks for."""
    plan = Plan(config)
    for entry in config.datasets:
        # An entry has several data sets when it is a learning curve. They list the same entrants.
        for alike in zip(*[plan._add_data(entry, data) for data in entry.load(config.seed)], strict=True):
            # One series' posterior says little about another's.
            if alike[0]["hyper"] == "bayes" and not plan.data[-1].series:
                keys = reuse.add_warm_started(plan.cells, [key for entrant in alike for key in entrant["folds"]])
                for entrant in alike:
                    entrant["folds"] = [keys[key] for key in entrant["folds"]]
    used = {key for about in plan.datasets for one in about["entrants"] for key in (*one["folds"], one["all"])}
    plan.cells = {key: cell for key, cell in plan.cells.items() if key in used}
    return plan


def _key(program: str, tables: list[pd.DataFrame | pd.Series], *options: object) -> str:
    return key_of(code_identity(), program, quick_digest(*tables), *options)


def _rows(x: pd.DataFrame, y: pd.Series, rows: Array) -> tuple[pd.DataFrame, pd.Series]:
    return x.iloc[rows].reset_index(drop=True), y.iloc[rows].reset_index(drop=True)


def _problem(listed: ModelEntry, data: Data, standardize: bool, draws: int, fold: Fold) -> _Problem:
    """Return a fold's rows with their model. The default model is chosen as for a user, from the training rows."""
    inputs, train = data.x, fold.train
    if not listed.is_default:
        model, log_model = listed.model, None
        if model.keep_copies and fold.repeats is not None:
            train = np.repeat(train, fold.repeats)
        if standardize:
            inputs = _standardized(inputs, train, model.likelihood._columns())
    elif data.series:
        return _series_problem(listed, data, fold)
    else:
        from gpzoo._defaults import suggest  # Other studies need not wait for the default models.

        found = suggest(*_rows(inputs, data.y, train), listed.transform, **data.roles, fill_missing=data.fills or None)
        model, log_model = found.model, found.log_model
    test = _rows(inputs, data.y, fold.test) if len(fold.test) else None
    return _Problem(*_rows(inputs, data.y, train), test, model, log_model, partial(predict_rows, draws=draws))


def _series_problem(listed: ModelEntry, data: Data, fold: Fold) -> _Problem:
    """Return one series' rows as `gz.forecast` has them, with the `GP` that is nearest to its default model."""
    from gpzoo._forecast.gaussian import plan_series, predict_series
    from gpzoo._forecast.panel import OneSeries
    from gpzoo._forecast.recipe import Recipe, TooLittleData

    assert data.time is not None
    assert data.groups is not None
    if listed.transform:
        raise InputError('the "auto" model chooses the scale of each series. Leave out "transform".')
    name = f'series "{data.groups.iloc[fold.test[0]]}"'
    complete = fold.train[data.x.iloc[fold.train].notna().all(axis=1)]
    x, y = _rows(data.x, data.y, complete[np.argsort(steps_of(data.time.iloc[complete]), kind="stable")])
    ahead, truth = _rows(data.x, data.y, fold.test)
    recipe = Recipe(str(data.time.name), period=None if data.season is None else (float(data.season),))
    try:
        plan = plan_series(OneSeries(as_frame(x), y.astype(float), as_frame(ahead)), recipe)
    except TooLittleData as cause:
        raise InputError(f"{name} gets no model, since {cause}. Give it more training rows.") from None
    log_model = plan.log_model and filling(plan.log_model, data.fills)
    predict = partial(predict_series, stops_at_zero=plan.stops_at_zero)
    return _Problem(
        plan.rows.past, plan.rows.y, (plan.rows.ahead, truth), filling(plan.model, data.fills), log_model, predict
    )


def _variants(methods: list[Method], resolved: list[Record]) -> list[str]:
    """Return what tells each method from the others with its latent and hyper: its name, or else its settings."""
    variants, seen = [], set()
    for method, settings in zip(methods, resolved, strict=True):
        pair = settings["latent"], settings["hyper"]
        twins = [other for other in resolved if (other["latent"], other["hyper"]) == pair]
        differing = [key for key in settings if any(other.get(key) != settings[key] for other in twins)]
        variant = method.name or ", ".join(f"{key}={settings[key]}" for key in differing)
        if (*pair, variant) in seen:
            raise method.error("this method is listed twice. Remove one, or give each its own name.")
        seen.add((*pair, variant))
        variants.append(variant)
    return variants


def _standardized(x: pd.DataFrame, train: Array, but: list[str]) -> pd.DataFrame:
    """Return the numeric inputs in standard deviations from the mean, both taken from the training rows."""
    columns = [column for column in x.select_dtypes("number") if column not in but]
    seen, scaled = x.iloc[train][columns], x.copy()
    scaled[columns] = (x[columns] - seen.mean()) / seen.std().where(seen.nunique() > 1, 1.0)
    return scaled


def _try_out(listed: MachineEntry, data: Data) -> None:
    """Fit a machine to a few training rows, since it checks its settings only when it is fitted."""
    machine, train = listed.build(), data.folds[0].train
    y = data.y.iloc[train]
    neighbors = getattr(machine, "n_neighbors", 0)
    count = max(_TRIAL_ROWS, neighbors if isinstance(neighbors, int) else 0)
    rows = train[shuffled(y if regresses(machine) else y.astype(str), np.random.default_rng(0))[:count]]
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        machine.fit(with_gaps_filled(as_frame(data.x.iloc[rows])), data.y.iloc[rows])
