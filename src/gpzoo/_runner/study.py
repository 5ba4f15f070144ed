"""Run a study: plan its cells, compute those that the folder lacks, and write the results."""

import importlib
import os
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._fit.gp import GP
from gpzoo._fit.loading import load
from gpzoo._fit.result import Fit
from gpzoo._report import REPORT_FILES, write_report
from gpzoo._report.tables import to_csv
from gpzoo._study import provenance
from gpzoo._study.cells import Cell, Outcome, failure, run_cell
from gpzoo._study.config import read_config
from gpzoo._study.plan import Plan, make_plan
from gpzoo._study.results import Results
from gpzoo._study.store import Record, Store
from gpzoo._study.verdict import opening
from gpzoo._tasks import Pool, Task

_DERIVED = ("metrics.csv", "timings.csv", *REPORT_FILES)

FitKey = tuple[str, str, str, str]


class Fits(Mapping[FitKey, Fit]):
    """The fits to all the rows, by (dataset, model, latent, hyper). Each is read from its file when asked for."""

    def __init__(self, folder: Path, saved: dict[FitKey, tuple[Record, GP]]) -> None:
        self._store, self._saved = Store(folder.resolve()), saved

    def __getitem__(self, key: FitKey) -> Fit:
        record, model = self._saved[key]
        if (path := self._store.fit_path(record)) is None:
            raise InputError(
                f"{self._store.folder / record['fit']} has been removed or replaced since this study ran, perhaps by "
                "another study. Run this one again, in a folder of its own."
            )
        fit: Fit = load(path, model=model)
        return fit

    def __iter__(self) -> Iterator[FitKey]:
        return iter(self._saved)

    def __len__(self) -> int:
        return len(self._saved)

    def __repr__(self) -> str:
        return f"Fits({list(self)})"


@dataclass(frozen=True, eq=False)
class Study:
    """The result of `gz.run`, whose example shows it in use.

    Attributes:
        finding: Which method predicts better, by how much and at what cost, or that the data cannot tell. These are
            the paragraphs that open the report.
        out: The folder that holds the results and report.html.
        failed: A line for each fit that did not finish, with the reason. It is empty if all did.
        computed: The number of fits made by this run. The others were already in the folder.
        metrics: The held-out scores, with the columns dataset, model, latent, hyper, fold, metric and value. Folds
            count from 1. Log densities are in nats, and errors and widths in the units of y.
        baselines: The same for the standard baselines, such as the naive forecast or a linear model.
        fits: The fits to all the rows, by (dataset, model, latent, hyper). Each is read from its file when it is
            asked for. There are none if the config sets `fit_all = false`.
    """

    finding: str
    out: Path
    failed: list[str]
    computed: int
    metrics: pd.DataFrame = field(repr=False)
    fits: Fits = field(repr=False)
    baselines: pd.DataFrame = field(repr=False)


def carry_out(name_or_toml: str | os.PathLike[str], store: Store, pool: Pool, progress: bool) -> Study:
    """Read the config and plan the study. Then lock the folder, run the cells that it lacks, and write the results."""
    plan = make_plan(read_config(name_or_toml))
    files = [*_DERIVED, *plan.fit_files]
    with store.locked():
        store.vacant(files)
        with pool:  # The report may need the workers' memory.
            workers = pool.for_light_tasks() if all(cell.is_light for cell in plan.cells.values()) else pool
            tasks = _missing(plan.cells, store, alone=not workers.shares_process)
            reused = len(plan.cells) - len(tasks)
            outcomes = workers.map(
                tasks,
                lambda _, error: failure(error),
                label=plan.config.path.stem,
                unit="fit",
                progress=progress,
                done=reused,
            )
            _open_folder(store, files, plan)  # Beside the workers' first cells.
            for done, (key, outcome) in enumerate(outcomes, 1):
                store.put(key, outcome.record, outcome.fit)
                if done == len(tasks) - 1:  # Beside the last cell, a core is idle.
                    importlib.import_module("gpzoo._report.page")
        return _finish(store, plan, computed=len(tasks))


def _missing(cells: dict[str, Cell], store: Store, alone: bool) -> dict[str, Task[Outcome]]:
    """Return a task for each cell that the folder lacks. A cell is listed after the one that gives its warm start."""
    tasks: dict[str, Task[Outcome]] = {}
    for key, cell in cells.items():
        source = cell.warm_start_from
        # A cell whose source failed started cold. It is run again, to end as it would in a run without the failure.
        if store.is_done(key) and not (source in tasks and "cold_start" in (store.get(key) or {})):
            continue
        call = partial(run_cell, cell, alone=alone)
        if source and source not in tasks:
            call = partial(call, Outcome(store.get(source) or {}))
        # Cells that others wait for go first, then sampled ones, so that the quick ones fill the end.
        priority = 2 * cell.gives_warm_start + cell.samples
        tasks[key] = Task(call, source if source in tasks else None, priority, cell.program)
    return tasks


def _open_folder(store: Store, files: list[str], plan: Plan) -> None:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    datasets, layouts = plan.described()
    store.claim(
        files,
        status="running",
        started=started,
        config=plan.config.resolved(),
        seeds=plan.seeds,
        versions=provenance.versions(),
        platform=f"{platform.system()} {platform.machine()}",
        git=provenance.git_state(plan.config.path.resolve().parent),
        datasets=datasets,
        failed=[],
    )
    # An interrupted run must not leave an earlier run's scores beside its own manifest.
    store.clear(_DERIVED)
    for key, layout in layouts.items():
        store.put(key, layout)


def _finish(store: Store, plan: Plan, computed: int) -> Study:
    results = Results(store.folder)
    metrics, failed = results.metrics(), results.failed()
    store.write("metrics.csv", to_csv(metrics))
    store.write("timings.csv", to_csv(results.timings()))
    results.store.claim([], status="finished", failed=failed)
    write_report(results)
    saved = {}
    for (dataset, model, latent, hyper, _), record in results.cells():
        if "fit" in record:
            saved[str(dataset), str(model), str(latent), str(hyper)] = record, plan.fit_files[record["fit"]]
    fits, baselines = Fits(store.folder, saved), results.metrics(baselines=True)
    return Study("\n\n".join(opening(results)), store.folder, failed, computed, metrics, fits, baselines)
