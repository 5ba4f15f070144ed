"""`gpzoo fit`."""

import dataclasses
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

import gpzoo as gz
from gpzoo._cli.arguments import SAMPLER_ONLY, fit_settings, reading_options
from gpzoo._cli.output import say

_PATIENCE = 5  # minutes of one core
_HYPER = {"bayes": "full Bayes", "ml2": "empirical Bayes", "map": "MAP", "loo": "leave-one-out cross-validation"}


def fit_command(arguments: Namespace) -> int:
    gz.keep_compiled()
    out = Path(arguments.out)
    _make_room(out)
    x, y = gz.read_xy(arguments.file, arguments.y, arguments.x, **reading_options(arguments))
    say(f'Read {len(y):,} row{"s" * (len(y) > 1)} of "{y.name}" and {x.shape[1]} input{"s" * (x.shape[1] > 1)}.')
    chosen = _choose_model(arguments, x, y, out.with_name(f"{out.stem}_model.py"))
    settings = fit_settings(arguments)
    hyper = _choose_hyper(arguments.hyper, chosen.model, x, y, settings)
    say(f"Fitting by {_HYPER[hyper]}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gz.FitWarning)  # The fit keeps them, and they are printed with it.
        fit = chosen.fit(x, y, hyper=hyper, progress=True, **settings)
    fit.save(out)
    print(f"{fit}\n\nSaved: {out}", flush=True)
    if hyper == "ml2" and not fit.sampled:
        say(fit.advise().message)
    return 0


def _make_room(out: Path) -> None:
    """Before any work, refuse a path that cannot take the fit, or that holds something of the user's."""
    if out.exists() and not (out.is_file() and _is_fit(out)):
        raise gz.InputError(f"{out} exists and is not a saved fit, so gpzoo will not overwrite it. Give another --out.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        error.add_note(f"The folder {out.parent} cannot be made. Give another --out.")
        raise


def _is_fit(path: Path) -> bool:
    """Whether a file is a saved fit, or what is left of one that was cut short, which HDF5 would refuse to open.

    A fit names its format among its first attributes. A file that ends before them holds no data to lose.
    """
    with path.open("rb") as file:
        start = file.read(4096)
    is_hdf5 = b"\x89HDF\r\n\x1a\n".startswith(start[:8])
    return is_hdf5 and (b"gpzoo_format" in start or len(start) < 256)


def _choose_model(arguments: Namespace, x: pd.DataFrame, y: pd.Series, file: Path) -> gz.Suggestion:
    """The model that was asked for, or else one chosen from the data, explained, and written to `file`."""
    if arguments.model not in (None, "auto"):
        model = gz.zoo.model(arguments.model)
        transform = {None: model.transform, "none": None, "log": "log"}[arguments.transform]
        return gz.Suggestion(dataclasses.replace(model, transform=transform), "", ())
    suggestion = gz.suggest(x, y, arguments.transform)
    say(f"{suggestion}\nTo change it, edit {suggestion.save(file)} and pass it with --model.")
    return suggestion


def _choose_hyper(asked: str | None, model: gz.GP, x: pd.DataFrame, y: pd.Series, settings: dict[str, Any]) -> str:
    """The method that was asked for, or else full Bayes unless that would be slow. A long wait is announced."""
    hyper = asked or "bayes"
    minutes = gz.estimate_seconds(model, x, y, hyper=hyper, **settings) / 60
    if not asked and minutes > _PATIENCE and not any(name in settings for name in SAMPLER_ONLY):
        say(f"Full Bayes may take {minutes:,.0f} minutes on these data. Ask for it with --hyper bayes.")
        return _choose_hyper("ml2", model, x, y, settings)
    if minutes > 2 * _PATIENCE:
        latent = settings.get("latent", model.likelihood.methods[0])
        needs_dense = latent == "mcmc" or model.likelihood.kind == "classes"
        quicker = "--latent laplace" if needs_dense else "--solver inducing:200"
        quicker += ", or for a map or other fine detail --solver vecchia:30" * (latent == "exact")
        is_quick = isinstance(settings.get("solver"), gz.Inducing | gz.Vecchia)
        advice = "" if is_quick else f" An approximation is quicker: {quicker}"
        say(f"This fit may take {minutes:,.0f} minutes.{advice}")
    return hyper
