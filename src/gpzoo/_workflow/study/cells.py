"""One cell of a study: a model or a baseline, fitted to some rows and scored on others."""

import copy
import time
import traceback
import warnings
from collections.abc import Generator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import FitWarning, InputError, listing
from gpzoo._data.filling import asks_for_filling, with_gaps_filled
from gpzoo._data.inputs import as_frame, label
from gpzoo._fit.gp import GP
from gpzoo._fit.result import Fit
from gpzoo._fit.reuse import Guide, Reuse
from gpzoo._fit.scales import with_log_scale
from gpzoo._fit.settings import Settings
from gpzoo._fit.steps import run_steps
from gpzoo._inference.setup import Setup
from gpzoo._posterior.averaged import _is_possible
from gpzoo._posterior.prediction import Prediction
from gpzoo._runtime.identity import code_identity, require_same_code
from gpzoo._runtime.threads import blas_threads
from gpzoo._workflow import metrics
from gpzoo._workflow.metrics import Array
from gpzoo._workflow.study.advice import expected_changes
from gpzoo._workflow.study.portrait import portrait
from gpzoo._workflow.study.store import Record
from gpzoo.likelihoods import Gaussian
from gpzoo.machines import KernelRidge


@dataclass(frozen=True, eq=False)
class Cell:
    """All that a worker needs. A cell has either `test` rows, or a `fit_file` in which its fit is kept."""

    model: Any
    settings: dict[str, Any]
    x: pd.DataFrame
    y: pd.Series
    seed: int
    program: str
    """Cells with the same program can share compiled code."""
    log_model: GP | None = None
    """The default model for log y, where the scale is in doubt. Predictions then average the two by their evidence."""
    test: tuple[pd.DataFrame, pd.Series] | None = None
    forecast: bool = False
    score_draws: int | None = None
    fit_file: str | None = None
    room: int = 0
    """The rows to leave room for in compiled code."""
    guided_by: str | None = None
    """The key of the cell whose draws guide this one's sampler. They are put in `guide` when that cell has ended."""
    guide: Record | None = None
    guides: bool = False
    """Whether other cells wait for this one's draws."""
    advises: bool = False
    """Whether to record how much this point estimate expects full Bayes to change its predictions."""
    alone: bool = True
    """Whether it has its process to itself, and so can tell its CPU time, which other programs do not lengthen."""
    code: str = field(default_factory=code_identity)
    """The code that planned this cell, and the only code that may run it."""

    @property
    def samples(self) -> bool:
        return self.settings.get("hyper") == "bayes" or self.settings.get("latent") == "mcmc"

    @property
    def is_light(self) -> bool:
        """Whether it needs little memory, and would gain little from BLAS's threads."""
        return len(self.y) <= (1500 if self.samples else 600)


class Outcome(NamedTuple):
    record: Record
    fit: bytes | None = None


Outcomes = Generator[tuple[str, Outcome], None, None]


def failure(error: BaseException) -> Outcome:
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return Outcome({"error": message, "traceback": "".join(traceback.format_exception(error))})


def run_cell(cell: Cell) -> Outcome:
    """The cell's record, which says so if the cell failed."""
    # A sampler magnifies the rounding by which threaded BLAS differs, and results must not depend on the jobs.
    threads = 1 if cell.samples or cell.is_light else None
    try:
        require_same_code(cell.code)
        with warnings.catch_warnings(), blas_threads(threads):
            warnings.simplefilter("ignore", FitWarning)  # The record keeps them.
            return _run_gp(cell) if isinstance(cell.model, GP) else Outcome(_run_baseline(cell))
    except Exception as error:
        return failure(error)


def _fit(model: GP, cell: Cell, settings: Settings, reuse: Reuse) -> Fit:
    return Fit(*run_steps(Setup(model, cell.x, cell.y, cell.settings["latent"], settings.hyper), settings, reuse))


def _run_gp(cell: Cell) -> Outcome:
    start, cpu_start = time.perf_counter(), time.process_time()
    settings = Settings(seed=cell.seed, **cell.settings)
    guide = Guide(**cell.guide) if cell.guide else None
    if guide and not cell.forecast:
        # It was trained on rows that this cell holds out. They may shape a proposal, but not which modes are found.
        guide = guide._replace(optima=[])
    reuse = Reuse(guide, scored_only=cell.test is not None, room=cell.room)
    fit = plain = _fit(cell.model, cell, settings, reuse)
    if cell.log_model and plain.latent != "mcmc":
        fit = with_log_scale(
            plain, _fit(cell.log_model, cell, replace(settings, init=None), reuse._replace(guide=None))
        )
    record: Record = {
        "seconds": time.perf_counter() - start,
        **({"cpu_seconds": time.process_time() - cpu_start} if cell.alone else {}),
        "train_rows": len(cell.y),
        "discrete": fit.model.likelihood.kind in ("count", "binary", "classes"),
        "solver": fit.solver,
        "solver_reason": fit.solver_reason,
        "sampler": fit.sampler,
        "sampler_reason": fit.sampler_reason,
        "trusted": bool(fit.trusted),
        "checks": [asdict(check) for check in fit.checks],
        "warnings": list(fit.warnings),
        "notes": list(fit.notes),
        "mended": list(fit.mended),
        "hyperparameters": {name: np.asarray(value).tolist() for name, value in fit.hyperparameters.items()},
    }
    if cell.advises:
        cpu_start = time.process_time()
        record["advice"] = {**expected_changes(plain), "cpu_seconds": time.process_time() - cpu_start}
    if not fit.sampled and len(fit.optima):
        record["restarts_at_best"] = int(fit.optima["restarts"].iloc[0])
    if cell.guides:
        record["guide"] = {name: np.asarray(part).tolist() for name, part in plain._guide(500)._asdict().items()}
    if cell.guided_by and not cell.guide:
        record["unguided"] = True
    if cell.test is None:
        from gpzoo._workflow.study.advisory_checks import diagnose  # A point estimate on a fold has no need of ArviZ.

        record |= {"fit": cell.fit_file, "diagnostics": diagnose(plain, cell.seed), **portrait(plain)}
        return Outcome(record, _saved(fit))
    x, y = cell.test
    prediction = fit.predict(x, draws=cell.score_draws)
    possible = _possible(prediction, y)
    if cell.forecast and isinstance(fit.model.likelihood, Gaussian):
        prediction._keep_joint()
        record["joint_log_density"] = float(prediction.joint_log_density(y)) if possible.all() else -np.inf
    record["points"] = _listed(_scores(fit, prediction, y, possible))
    if not possible.all():
        record["impossible"] = [label(value) for value in y[~possible]]
        record["warnings"].append(
            f"The model cannot score {listing(record['impossible'])} among the held-out values, as it gives that no "
            "probability. The log density there is −∞."
        )
    record["warnings"] += prediction.warnings
    return Outcome(record)


def _saved(fit: Fit) -> bytes:
    with TemporaryDirectory() as scratch:
        fit.save(Path(scratch, "fit.nc"))
        return Path(scratch, "fit.nc").read_bytes()


def _possible(prediction: Prediction, y: pd.Series) -> Array:
    """Which of these values the model could have produced. A model of logs cannot give a zero, for one."""
    if prediction.classes:
        return np.asarray(y.isin(prediction.classes))
    parts = getattr(prediction, "_parts", [prediction])
    return np.asarray(np.any([_is_possible(part, y.to_numpy(float)) for part in parts], axis=0))


def _scores(fit: Fit, prediction: Prediction, y: pd.Series, possible: Array) -> dict[str, Array]:
    """The scores of each row. `Prediction` refuses a value that is not `possible`, whose log density is −∞."""
    stand_in = prediction.classes[0] if prediction.classes else 1
    log_density = np.where(possible, prediction.log_density(y.where(possible, stand_in)), -np.inf)
    if not prediction.classes:
        counts = fit.model.likelihood.kind == "count"
        return metrics.numeric_scores(prediction, y.to_numpy(float), counts=counts, log_density=log_density)
    classes = pd.Index(list(prediction.classes))
    base_rates = np.bincount(classes.get_indexer(fit.y), minlength=len(classes)) / len(fit.y)
    return metrics.class_scores(prediction.probabilities, log_density, classes.get_indexer(y), base_rates)


def _listed(points: dict[str, Array]) -> dict[str, list[float]]:
    if broken := [score for score, values in points.items() if np.isnan(values).any()]:
        raise FloatingPointError(f"the predictions give NaN for {', '.join(broken)}.")
    return {score: np.asarray(values, dtype=float).tolist() for score, values in points.items()}


def regresses(machine: Any) -> bool:
    return isinstance(machine, KernelRidge) or getattr(machine, "regression", False)


def _run_baseline(cell: Cell) -> Record:
    assert cell.test is not None
    x, y = cell.test
    machine, start = copy.copy(cell.model), time.perf_counter()
    if asks_for_filling(cell.x):
        filled = with_gaps_filled(as_frame(pd.concat([cell.x, x])), slice(len(cell.x)), indicators=True)
        cell, x = replace(cell, x=filled.iloc[: len(cell.x)]), filled.iloc[len(cell.x) :]
    if regresses(machine):
        # Ridge has no intercept, so it gets the same constant mean as a GP.
        level = cell.y.mean()
        mean = machine.fit(cell.x, cell.y - level).predict(x) + level
        points = {"mean": mean, "squared_error": (mean - y.to_numpy(float)) ** 2}
    else:
        points = {"error": (machine.fit(cell.x, cell.y).predict(x) != y.to_numpy()).astype(float)}
    converged = bool(getattr(machine, "converged_", True))
    return {
        "seconds": time.perf_counter() - start,
        "train_rows": len(cell.y),
        "trusted": True,
        "warnings": [] if converged else ["It stopped before it had separated the training rows."],
        "points": _listed(points),
    }
