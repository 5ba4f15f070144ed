"""`gpzoo predict`."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection
from typing import TYPE_CHECKING

import gpzoo as gz
from gpzoo._cli.console import Console

if TYPE_CHECKING:
    import pandas as pd

_RESULTS = ("mean", "sd", "lower", "upper")
# Text that a spreadsheet would run as a formula. A signed number is not.
_FORMULA = re.compile(r"(?![+-][\d., ]*\d(e[+-]?\d+)?$|-+$)[=+\-@].", re.IGNORECASE | re.DOTALL)


def predict(
    console: Console,
    saved: str,
    file: str | None = None,
    horizon: int | None = None,
    freq: str | None = None,
    prob: float = 0.95,
    component: Collection[str] = (),
    derivative: str | int | None = None,
    model: str | None = None,
    **reading: object,
) -> None:
    if (file is None) == (horizon is None):
        raise gz.InputError("Give either a FILE of inputs or --ahead N. See `gpzoo predict --help`.")
    if freq and not horizon:
        raise gz.InputError("--freq is the step of --ahead N, and a FILE has its own times. Leave one out.")
    gz.keep_compiled()
    fit = gz.load(saved, model=gz.zoo.model(model) if model else None)
    for warning in fit.warnings:
        console.say(f"Warning, from the fit: {warning}")
    # Of an average, the fit with the most inputs tells what the columns are.
    widest = max(getattr(fit, "fits", {"": fit}).values(), key=lambda one: one.x.shape[1])
    names = [name for given in component for name in _names(given, widest)] or None
    if str(derivative).isdecimal() and derivative not in widest.x:
        derivative = int(str(derivative))
    if horizon:
        x = gz.rows_ahead(widest, horizon, freq)
        table = fit.predict(x, component=names, derivative=derivative).to_frame(prob)
    else:
        table = gz.predict_table(fit, str(file), prob, names, derivative=derivative, **reading)
    if derivative is not None:
        console.say(_meaning_of_slope(widest, derivative))
    write_csv(table, list(widest.x))


def _names(given: str, fit: gz.Fit) -> list[str]:
    return [given] if given in fit.components else [name.strip() for name in given.split(",")]


def _meaning_of_slope(fit: gz.Fit, derivative: str | int) -> str:
    column = derivative if isinstance(derivative, str) else fit.x.columns[derivative]
    is_time = column in fit.x.select_dtypes(["datetime", "datetimetz", "timedelta"])
    step = fit.model.time_unit if is_time else f'unit of "{column}"'
    y = f'"{fit.y.name}"'
    if fit.model.transform == "log":
        return f"The results are the change in the logarithm of {y} for each {step}: 0.01 is a growth of about 1%."
    if (power := getattr(fit.model.transform, "power", 1)) != 1:
        y = f"{y}^{power:g} / {power:g}"
    scale = y if fit.model.likelihood._is_additive else f"the function behind {y}, before its link,"
    return f"The results are the change in {scale} for each {step}."


def write_csv(frame: pd.DataFrame, inputs: Collection[str] = ()) -> None:
    """Print a table, with whole `inputs` as they came, and with no text that a spreadsheet would run as a formula."""
    import pandas as pd

    frame = frame.copy()
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = pd.Series([_inert(cell) for cell in column], frame.index, dtype=object)
        elif column.dtype.kind == "f" and name in inputs and name not in _RESULTS:
            values = column.dropna()
            if (values % 1 == 0).all() and (values.abs() < 2**53).all():
                frame[name] = column.astype("Int64")
    frame.rename(columns=_inert).to_csv(sys.stdout, index=False, lineterminator="\n")


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
