"""`gpzoo predict`."""

import re
import sys
from argparse import Namespace

import pandas as pd

import gpzoo as gz
from gpzoo._cli.arguments import reading_options
from gpzoo._cli.output import say

_RESULTS = ("mean", "sd", "lower", "upper")
# Text that a spreadsheet would run as a formula. A signed number is not.
_FORMULA = re.compile(r"(?![+-][\d., ]*\d(e[+-]?\d+)?$|-+$)[=+\-@].", re.IGNORECASE | re.DOTALL)


def predict_command(arguments: Namespace) -> int:
    if (arguments.file is None) == (arguments.ahead is None):
        raise gz.InputError("Give either a FILE of inputs or --ahead N. See `gpzoo predict --help`.")
    if arguments.freq and not arguments.ahead:
        raise gz.InputError("--freq is the step of --ahead N, and a FILE has its own times. Leave one out.")
    gz.keep_compiled()
    fit = gz.load(arguments.fit, model=gz.zoo.model(arguments.model) if arguments.model else None)
    for warning in fit.warnings:
        say(f"Warning, from the fit: {warning}")
    if arguments.ahead:
        x = gz.rows_ahead(fit, arguments.ahead, arguments.freq)
        table = fit.predict(x, component=arguments.component).to_frame(arguments.prob)
    else:
        table = gz.predict_table(fit, arguments.file, arguments.prob, arguments.component, **reading_options(arguments))
    for_csv(table, list(fit.x)).to_csv(sys.stdout, index=False, lineterminator="\n")
    return 0


def for_csv(frame: pd.DataFrame, inputs: list[str]) -> pd.DataFrame:
    """Whole inputs without a decimal point, as they came, and no text that a spreadsheet would run as a formula."""
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = pd.Series([_inert(cell) for cell in column], frame.index, dtype=object)
        elif column.dtype.kind == "f" and name in inputs and name not in _RESULTS:
            values = column.dropna()
            if (values % 1 == 0).all() and (values.abs() < 2**53).all():
                frame[name] = column.astype("Int64")
    return frame.rename(columns=_inert)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
