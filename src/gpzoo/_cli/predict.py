"""`gpzoo predict`."""

import re
import sys
from argparse import Namespace

import pandas as pd

import gpzoo as gz
from gpzoo import zoo
from gpzoo._cli.arguments import reading_options
from gpzoo._cli.output import say
from gpzoo._cli.steps import rows_ahead
from gpzoo._core.errors import InputError
from gpzoo._data.inputs import kind_of
from gpzoo._workflow.tables import load_like


def predict_command(arguments: Namespace) -> int:
    if (arguments.file is None) == (arguments.ahead is None):
        raise InputError("Give either a FILE of inputs or --ahead N. See `gpzoo predict --help`.")
    gz.keep_compiled()
    fit = gz.load(arguments.fit, model=zoo._load_model(arguments.model) if arguments.model else None)
    trained = fit.x.drop(columns=fit._setup.encoder.unused()) if fit._setup.encoder.features else fit.x
    if arguments.ahead:
        x = rows_ahead(trained, arguments.ahead)
    else:
        x, notes = load_like(arguments.file, trained, **reading_options(arguments))
        for note in notes:
            say(note)
    for warning in fit.warnings:
        say(f"Warning, from the fit: {warning}")
    prediction = fit.predict(x, component=arguments.component)
    _for_csv(prediction.to_frame(prob=arguments.prob), list(x)).to_csv(sys.stdout, index=False, lineterminator="\n")
    return 0


def _for_csv(frame: pd.DataFrame, inputs: list[str]) -> pd.DataFrame:
    """Whole inputs without a decimal point, as they came, and no text that a spreadsheet would run as a formula."""
    for name in set(inputs) & set(frame):
        if kind_of(column := frame[name]) == "number" and (column % 1 == 0).all() and (column.abs() < 2**53).all():
            frame[name] = column.astype("int64")
    text = [name for name in frame if frame[name].dtype.kind == "O"]
    return frame.assign(**{name: frame[name].map(_inert) for name in text}).rename(columns=_inert)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"[=+\-@].", cell) else cell
