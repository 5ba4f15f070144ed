"""Predictions for each row of a file."""

import os

import pandas as pd

from gpzoo._core.errors import InputError, tell
from gpzoo._core.wording import Option
from gpzoo._fit.average import Average
from gpzoo._fit.result import Fit
from gpzoo._forecast.ahead import used_inputs
from gpzoo._posterior.parts import Components
from gpzoo._tables import load_like


def predict_table(
    fit: Fit | Average,
    path: str | os.PathLike[str],
    prob: float = 0.95,
    component: Components = None,
    *,
    derivative: str | int | None = None,
    **options: object,
) -> pd.DataFrame:
    """Predict at each row of a file, as `gpzoo predict` does.

    The result has a row for each row of the file, in order: the file's columns, and then those of
    `Prediction.to_frame`. The results are missing where an input is, unless the fit fills missing inputs. Columns that
    the fit does not use stay text, letter for letter. Labels take the training data's spelling. If only one of the fit
    and the file has a time zone, a time is read as its clock shows it, as in `Fit.predict`.

    Args:
        fit: The fit to predict from, or an average of fits.
        path: A file that `read_table` can read, with the fit's inputs among its columns.
        prob: The probability of the interval from `lower` to `upper`.
        component: The name of a term of the kernel, or a list of names, to predict only those. By default it is the
            whole model.
        derivative: A column along which to predict the function's slope, as for `Fit.predict`.
        **options: Those of `read_table`.

    Example:
        >>> import pathlib, tempfile
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(noise=1.0), mean=0.0)
        >>> fit = gz.fit(model, [0.0, 50.0], [4.0, 1.0])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "new.csv")
        ...     _ = path.write_text("id,x\\n007,0\\n008,\\n")
        ...     gz.predict_table(fit, path)[["id", "mean"]].round(3).to_dict("list")
        {'id': ['007', '008'], 'mean': [2.0, nan]}
    """
    fits = list(fit.fits.values()) if isinstance(fit, Average) else [fit]
    encoders = [one._setup.encoder for one in fits]
    fills = all(encoder.fills for encoder in encoders)
    if options.get("fill_missing") and not fills:
        raise InputError(f"This fit does not fill missing inputs. Fit again with {Option('fill_missing', True)}.")
    like = pd.DataFrame({name: column.array for one in fits for name, column in used_inputs(one).items()})
    never_filled = [name for e in encoders for name in (*e.hidden, *(f.name for f in e.features if f.closed))]
    x, whole, notes = load_like(path, like, never_filled, **{"fill_missing": fills} | options)
    for filled in filter(None, dict.fromkeys(encoder.describe(x) for encoder in encoders)):
        notes.append(f"Missing inputs were filled as in training: {filled}.")
    tell(*notes)
    prediction = fit.predict(x, component=component, derivative=derivative)
    results = prediction.to_frame(prob).iloc[:, x.shape[1] :].set_axis(x.index)
    if len(x) < len(whole):  # A class that is a whole number must not become a float beside the missing results.
        results = results.astype({name: object for name in results if results[name].dtype.kind in "iub"})
    names: list[str] = []
    for name in whole:
        while name in results or name in names:
            name = f"input_{name}"
        names.append(name)
    return whole.set_axis(names, axis=1).join(results).reset_index(drop=True)
