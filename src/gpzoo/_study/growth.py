"""The rate of growth that a report shows for a series in time: the slope of its trend."""

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import bind, typical
from gpzoo._data.inputs import kind_of
from gpzoo._defaults.columns import is_named_like_time
from gpzoo._fit.result import Fit
from gpzoo._posterior.parts import RoughError
from gpzoo._study.store import Record
from gpzoo.kernels._components import select
from gpzoo.kernels._slope import formulas

_PASSING = 5
"""A term whose lengthscale is expected to be under so many steps of the series is not part of its trend."""


def _slow_terms(fit: Fit) -> list[str]:
    """The terms that neither repeat nor pass quickly. The priors decide, so that every method shows the same ones."""
    setup = fit._setup
    kernel = bind(setup.bound.kernel, [typical(parameter.prior) for parameter in setup.learned])
    least = _PASSING * np.median(np.diff(np.unique(setup.encoder.matrix()[:, 0])))
    terms = {name: [part for part, on in formulas(select(kernel, name)) if on] for name in fit.components}
    lasting = [
        name for name, parts in terms.items() if not any(part._is_white or hasattr(part, "period") for part in parts)
    ]
    slow = [name for name in lasting if all(np.min(getattr(p, "lengthscale", np.inf)) >= least for p in terms[name])]
    return slow or lasting


def growth_record(fit: Fit, axis: pd.Series, draws: int) -> Record | None:
    """The slope at these times of the mean and the slow, smooth terms, or None if they are not times or it has none."""
    is_clock = kind_of(axis) != "number"
    if not (is_clock or is_named_like_time(str(axis.name))) or len(axis) < 2 or not fit._setup.encoder.features:
        return None
    names = _slow_terms(fit)
    try:
        try:
            slope = fit.predict(axis.to_frame(), [*names, "mean"], draws, derivative=0)
        except RoughError as error:
            names = [name for name in names if name in error.smooth]
            slope = fit.predict(axis.to_frame(), [*names, "mean"], draws, derivative=0)
    except InputError:  # The report does without a picture that the model cannot give.
        return None
    if not names or not slope.latent_sd.any():
        return None
    return {
        "terms": names,
        "mean": slope.latent_mean.tolist(),
        # Draws of a short lengthscale give a slope heavy tails, so its sd says little about its interval.
        "interval": np.array(slope.interval()).tolist(),
        "per": fit.model.time_unit if is_clock else None,
        "of_log": fit.model.transform == "log",
    }
