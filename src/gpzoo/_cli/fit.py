"""`gpzoo fit`."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import h5py

import gpzoo as gz
from gpzoo._cli.arguments import SAMPLER_ONLY, fit_settings
from gpzoo._cli.output import make_folder, say
from gpzoo._cli.setup import choose_model, minutes_needed, read_data, solver_of
from gpzoo._core.errors import FitWarning, InputError
from gpzoo._fit.fitting import check_settings

_PATIENCE = 5  # minutes of one core
_HYPER = {"bayes": "full Bayes", "ml2": "empirical Bayes", "map": "MAP", "loo": "leave-one-out cross-validation"}


def fit_command(arguments: Namespace) -> int:
    gz.keep_compiled()
    out = Path(arguments.out)
    if out.exists() and not _may_replace(out):
        raise InputError(f"{out} exists and is not a saved fit, so gpzoo will not overwrite it. Give another --out.")
    x, y = read_data(arguments)
    model = choose_model(arguments, x, y, out.with_name(f"{out.stem}_model.py"))
    make_folder(out.parent)
    settings: dict[str, Any] = fit_settings(arguments) | {"solver": solver_of(arguments), "seed": arguments.seed}
    minutes = minutes_needed(model, x, y, arguments)
    hyper = arguments.hyper or "bayes"
    needs_sampling = any(name in settings for name in SAMPLER_ONLY)
    if not arguments.hyper and not needs_sampling and minutes["bayes"] > _PATIENCE:
        hyper = "ml2"
        say(f"Full Bayes may take {minutes['bayes']:,.0f} minutes on these data. Ask for it with --hyper bayes.")
    latent = check_settings(model, hyper=hyper, **settings)
    if (expected := minutes.get(hyper, minutes["ml2"])) > 2 * _PATIENCE:
        quicker = "--solver inducing:200" if latent in ("exact", "laplace") else "--latent laplace"
        say(f"This fit may take {expected:,.0f} minutes. An approximation is quicker: {quicker}")
    say(f"Fitting by {_HYPER[hyper]}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # The fit keeps them, and they are printed with it.
        fit = gz.fit(model, x, y, hyper=hyper, progress=True, **settings)
    fit.save(out)
    print(f"{fit}\n\nSaved: {out}")
    return 0


def _may_replace(path: Path) -> bool:
    """Whether a file is empty or an earlier fit."""
    try:
        if path.is_file() and path.stat().st_size == 0:
            return True
        with h5py.File(path) as file:
            return "gpzoo_format" in file.attrs
    except OSError:
        return False
