"""One cell of a study: a model or a kernel machine, fitted to some rows and scored on others."""

import copy
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.wording import listing
from gpzoo._data.filling import with_gaps_filled
from gpzoo._data.inputs import as_frame, label
from gpzoo._fit.gp import GP
from gpzoo._fit.result import Fit
from gpzoo._fit.reuse import Reuse, WarmStart
from gpzoo._fit.scales import fit_scales, weighed_scales
from gpzoo._fit.settings import Settings
from gpzoo._forecast.censored import AtLeastZero
from gpzoo._inference.latent import LATENT
from gpzoo._posterior.averaged import is_possible
from gpzoo._posterior.prediction import Prediction
from gpzoo._runtime.threads import blas_threads
from gpzoo._study import metrics
from gpzoo._study.advice import expected_changes
from gpzoo._study.full_data_fit import describe_fit
from gpzoo._study.metrics import Array
from gpzoo._study.store import Record
from gpzoo.machines import KernelRidge
from gpzoo.machines._base import Supervised

_WARM_START_DRAWS = 500


class Outcome(NamedTuple):
    """What a cell leaves: its record, and the file of its fit if that is kept."""

    record: Record
    fit: bytes | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell:
    """All that a worker needs for one fit.

    Attributes:
        program: Cells with the same one can share compiled code.
        x: The inputs of the training rows.
        y: Their targets.
        test: The same for the held-out rows. The fit to all the rows has none.
        fit_file: Where the fit to all the rows is kept.
        warm_start_from: The key of the cell whose draws give this one's sampler a warm start.
        gives_warm_start: Whether other cells wait for this one's draws.
    """

    program: str
    x: pd.DataFrame
    y: pd.Series
    test: tuple[pd.DataFrame, pd.Series] | None
    fit_file: str | None = None
    warm_start_from: str | None = None
    gives_warm_start: bool = False

    @property
    def samples(self) -> bool:
        return False

    @property
    def is_light(self) -> bool:
        """Whether it needs little memory, and would gain little from BLAS's threads."""
        return len(self.y) <= (1500 if self.samples else 600)

    def _run(self, source: Outcome | None, alone: bool) -> Outcome:
        raise NotImplementedError


def run_cell(cell: Cell, source: Outcome | None = None, alone: bool = True) -> Outcome:
    """Return the cell's outcome, whose record says so if the cell failed.

    Args:
        cell: The cell to run.
        source: The outcome of the cell that it takes its warm start from.
        alone: Whether it has its process to itself, and so can tell its CPU time.
    """
    # A sampler magnifies the rounding by which threaded BLAS differs, and results must not depend on the jobs.
    threads = 1 if cell.samples or cell.is_light else None
    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning), blas_threads(threads):
            return cell._run(source, alone)  # Its record keeps the warnings.
    except Exception as error:
        return failure(error)


def failure(error: Exception) -> Outcome:
    """Return the outcome of a cell that ended with this error."""
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return Outcome({"error": message, "traceback": "".join(traceback.format_exception(error))})


def predict_rows(fit: Fit, x: pd.DataFrame, draws: int) -> Prediction:
    return fit.predict(x, draws=draws)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelCell(Cell):
    """A GP, fitted as `gpzoo fit` and `gz.forecast` fit it.

    Attributes:
        log_model: The default model for log y, where the scale is in doubt.
        settings: The arguments of `fit`.
        predict: Gives the distribution that is scored, from the fit and the held-out inputs.
        forecast: Whether the held-out rows all come after the training rows.
        room: The rows to leave room for in compiled code.
        advises: Whether to record how much this point estimate expects full Bayes to change its predictions.
    """

    model: GP
    log_model: GP | None
    settings: Settings
    predict: Callable[[Fit, pd.DataFrame], Prediction | AtLeastZero]
    forecast: bool
    room: int
    advises: bool

    @property
    def samples(self) -> bool:
        return self.settings.hyper == "bayes" or LATENT[str(self.settings.latent)].samples_function

    def _run(self, source: Outcome | None, alone: bool) -> Outcome:
        start, cpu_start = time.perf_counter(), time.process_time()
        reuse = Reuse(self._warm_start(source), scored_only=self.test is not None, room=self.room)
        fit = fit_scales(self.model, self.log_model, self.x, self.y, self.settings, reuse)
        record: Record = {"seconds": time.perf_counter() - start}
        if alone:
            record["cpu_seconds"] = time.process_time() - cpu_start
        record |= {"train_rows": len(self.y), **_described(fit)}
        on_one_scale = weighed_scales(fit)[0][0]
        if self.advises:
            cpu_start = time.process_time()
            record["advice"] = {**expected_changes(on_one_scale), "cpu_seconds": time.process_time() - cpu_start}
        if self.gives_warm_start:
            record["warm_start"] = _as_lists(on_one_scale._warm_start(_WARM_START_DRAWS)._asdict())
        if self.warm_start_from and not reuse.warm_start:
            record["cold_start"] = True
        if self.test is None:
            from gpzoo._study.advisory_checks import diagnose  # A point estimate on a fold has no need of ArviZ.

            record |= {"fit": self.fit_file, "diagnostics": diagnose(on_one_scale, self.settings.seed)}
            record["model_checks"] = fit.check_model(self.settings.seed).to_dict("records")
            return Outcome(record | describe_fit(on_one_scale), _saved(fit))
        x, y = self.test
        scores = _scored(fit, self.predict(fit, x), y, jointly=self.forecast and fit.model.likelihood._is_gaussian)
        return Outcome(record | scores | {"warnings": [*fit.warnings, *scores["warnings"]]})

    def _warm_start(self, source: Outcome | None) -> WarmStart | None:
        if source is None or "warm_start" not in source.record:
            return None
        warm_start = WarmStart(**source.record["warm_start"])
        # Outside a forecast it has seen this cell's held-out rows. They may shape a proposal, but not the modes found.
        return warm_start if self.forecast else warm_start._replace(optima=warm_start.optima[:0])


def _described(fit: Fit) -> Record:
    record = {
        "discrete": fit.model.likelihood._outcome.discrete,
        **{name: getattr(fit, name) for name in ("solver", "solver_reason", "sampler", "sampler_reason")},
        **{name: list(getattr(fit, name)) for name in ("warnings", "notes", "mended")},
        "trusted": bool(fit.trusted),
        "checks": [asdict(check) for check in fit.checks],
        "hyperparameters": _as_lists(dict(fit.hyperparameters)),
    }
    if not fit.sampled and len(fit.optima):
        record["restarts_at_best"] = int(fit.optima["restarts"].iloc[0])
    return record


def _as_lists(arrays: Record) -> Record:
    return {name: np.asarray(values).tolist() for name, values in arrays.items()}


def _saved(fit: Fit) -> bytes:
    with TemporaryDirectory() as scratch:
        fit.save(Path(scratch, "fit.nc"))
        return Path(scratch, "fit.nc").read_bytes()


def _scored(fit: Fit, shipped: Prediction | AtLeastZero, y: pd.Series, jointly: bool) -> Record:
    """Return the scores of the held-out rows. A value that the model could not give has a log density of −∞."""
    prediction = shipped.uncensored if isinstance(shipped, AtLeastZero) else shipped
    is_censored = prediction is not shipped
    classes = pd.Index(list(prediction.classes or ()))
    possible = np.asarray(y.isin(classes)) if len(classes) else is_possible(prediction, y.to_numpy(float))
    if is_censored:
        possible = possible & (y.to_numpy() >= 0)
    stand_in = classes[0] if len(classes) else 1  # `Prediction` refuses a value that is not possible.
    if jointly:
        prediction._keep_joint()
    log_density = np.where(possible, shipped.log_density(y.where(possible, stand_in)), -np.inf)
    if len(classes):
        base_rates = np.bincount(classes.get_indexer(fit.y), minlength=len(classes)) / len(fit.y)
        points = metrics.class_scores(prediction.probabilities, log_density, classes.get_indexer(y), base_rates)
    elif fit.model.likelihood._has_bounds:  # Every other score would take a bound for the value itself.
        points = {"log_density": log_density}
    else:
        counts = fit.model.likelihood._outcome.counts
        points = metrics.numeric_scores(shipped, y.to_numpy(float), counts=counts, log_density=log_density)
    record: Record = {"points": _checked(points), "warnings": []}
    # Censoring leaves the joint density of positive values as it is. At zero it would take a multivariate integral.
    if jointly and not (is_censored and (y == 0).any()):
        record["joint_log_density"] = float(prediction.joint_log_density(y)) if possible.all() else -np.inf
    if not possible.all():
        record["impossible"] = [label(value) for value in y[~possible]]
        record["warnings"].append(
            f"The model cannot score {listing(record['impossible'])} among the held-out values, as it gives that no "
            "probability. The log density there is −∞."
        )
    record["warnings"] += prediction.warnings
    return record


def _checked(points: dict[str, Array]) -> Record:
    if broken := [score for score, values in points.items() if np.isnan(values).any()]:
        raise FloatingPointError(f"the predictions give NaN for {', '.join(broken)}.")
    return {score: np.asarray(values, dtype=float).tolist() for score, values in points.items()}


def regresses(machine: Supervised) -> bool:
    return isinstance(machine, KernelRidge) or getattr(machine, "regression", False)


@dataclass(frozen=True, eq=False, kw_only=True)
class MachineCell(Cell):
    """A kernel machine, which is scored by its error alone. It `fills` missing inputs if the reader kept them."""

    test: tuple[pd.DataFrame, pd.Series]
    machine: Supervised
    fills: bool

    def _run(self, source: Outcome | None, alone: bool) -> Outcome:
        start = time.perf_counter()
        machine, x = copy.copy(self.machine), self.x
        new_x, new_y = self.test
        if self.fills:
            filled = with_gaps_filled(as_frame(pd.concat([x, new_x])), slice(len(x)), indicators=True)
            x, new_x = filled.iloc[: len(x)], filled.iloc[len(x) :]
        if regresses(machine):
            # Ridge has no intercept, so it gets the same constant mean as a GP.
            level = self.y.mean()
            mean = machine.fit(x, self.y - level).predict(new_x) + level
            points = {"mean": mean, "squared_error": (mean - new_y.to_numpy(float)) ** 2}
        else:
            points = {"error": machine.fit(x, self.y).predict(new_x) != new_y.to_numpy()}
        converged = getattr(machine, "converged_", True)
        record = {
            "seconds": time.perf_counter() - start,
            "train_rows": len(self.y),
            "trusted": True,
            "warnings": [] if converged else ["It stopped before it had separated the training rows."],
            "points": _checked(points),
        }
        return Outcome(record)
