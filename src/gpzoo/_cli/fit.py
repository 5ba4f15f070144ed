"""`gpzoo fit`."""

from __future__ import annotations

import dataclasses
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpzoo as gz
from gpzoo._cli.arguments import check_picture, take_reading
from gpzoo._cli.console import Console
from gpzoo._core.wording import counted, fold_name

if TYPE_CHECKING:
    import pandas as pd

_PATIENCE = 10  # minutes of one core
_HYPER = {"bayes": "full Bayes", "ml2": "empirical Bayes", "map": "MAP", "loo": "leave-one-out cross-validation"}


def fit(
    console: Console,
    file: str,
    y: str,
    out: str,
    x: list[str] | None = None,
    model: str = "auto",
    transform: str | None = None,
    exposure: str | None = None,
    plot: str | None = None,
    **settings: Any,
) -> None:
    gz.keep_compiled()
    path = Path(out)
    _make_room(path)
    if plot:
        check_picture(Path(plot))
    if exposure and model != "auto":
        raise gz.InputError("--exposure is for the default model. In a model file, give it to the likelihood.")
    if exposure and x and fold_name(exposure) not in map(fold_name, x):
        x = [*x, exposure]
    inputs, target = gz.read_xy(file, y, x, **take_reading(settings))
    console.say(f'Read {counted(len(target), "row")} of "{y}" and {counted(inputs.shape[1], "input")}.')
    if model == "auto":
        exposure = exposure and {fold_name(name): name for name in inputs}.get(fold_name(exposure), exposure)
        chosen = gz.suggest(inputs, target, transform, exposure=exposure)
        model_file = chosen.save(path.with_name(f"{path.stem}_model.py"))
        console.say(f"{chosen}\nTo change it, edit {model_file} and pass it with --model.")
    else:
        own = gz.zoo.model(model)
        scale = {None: own.transform, "none": None, "log": "log"}[transform]
        chosen = gz.Suggestion(dataclasses.replace(own, transform=scale), "", ())
    hyper = _choose_hyper(console, chosen, inputs, target, **settings)
    console.say(f"Fitting by {_HYPER[hyper]}.")
    # The fit keeps its warnings, and they are printed with it.
    with warnings.catch_warnings(action="ignore", category=gz.FitWarning):
        result = chosen.fit(inputs, target, progress=True, **settings | {"hyper": hyper})
    result.save(path)
    console.show(f"{result}\n\nSaved: {path}")
    if hyper == "ml2" and not result.sampled and result.log_marginal_likelihood is not None:
        console.say(result.advise().message)
    overview = gz.overview(result)
    console.say(str(overview))
    if plot:
        gz.plots.effects(result, list(overview.columns_that_matter.index)).savefig(plot)
        console.say(f"Drawn: {plot}")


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


def _choose_hyper(console: Console, chosen: gz.Suggestion, x: pd.DataFrame, y: pd.Series, **settings: Any) -> str:
    """Return the method that was asked for, or else full Bayes unless that would be slow. A long wait is announced."""
    hyper = chosen.choose_hyper(x, y, **settings)
    minutes = gz.estimate_seconds(chosen.model, x, y, **settings | {"hyper": hyper}) / 60
    if hyper == "map" and "hyper" not in settings:
        console.say("Full Bayes would be slow on these data. Ask for it with --hyper bayes.")
    if minutes > _PATIENCE:
        console.say(
            f"This fit may take {minutes:,.0f} minutes. For approximations that are quicker, see --solver and --latent "
            "in `gpzoo fit --help`."
        )
    return hyper
