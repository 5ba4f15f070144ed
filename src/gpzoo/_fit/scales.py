"""Fitting under a doubt whether to take logs. `gpzoo fit`, a forecast and a study all fit through `fit_scales`."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from gpzoo._core.types import Inputs, Targets
from gpzoo._fit.average import Average, log_weight
from gpzoo._fit.fitting import fit_with
from gpzoo._fit.gp import GP
from gpzoo._fit.result import Fit
from gpzoo._fit.reuse import Reuse
from gpzoo._fit.settings import Settings
from gpzoo._posterior.averaged import AveragedPrediction, Mixture
from gpzoo._posterior.parts import Components
from gpzoo._posterior.prediction import Prediction

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

LOG_GROUP = "log_scale"
"""The group of a fit's file that holds the fit to log y."""


def fit_scales(
    model: GP, log_model: GP | None, x: Inputs, y: Targets, settings: Settings, reuse: Reuse | None = None
) -> Fit:
    """Fit a model, and average it with the same terms for log y if those are given. No warning is issued."""
    fit = fit_with(model, x, y, settings, reuse)
    if log_model is None or fit._setup.samples_function or fit.y.min() <= 0:
        return fit
    # Starting values are in the units of y, so they do not serve the log scale.
    settings = dataclasses.replace(settings, init=None)
    reuse = reuse and reuse._replace(warm_start=None)
    return _combined(fit, fit_with(log_model, x, y, settings, reuse))


def weighed_scales(fit: Fit) -> list[tuple[Fit, float]]:
    """Return the fit on each scale that this one predicts from, with its weight. The first gives its diagnostics."""
    if not isinstance(fit, TwoScales):
        return [(fit, 1.0)]
    return list(zip(fit._scales.fits.values(), fit._scales.weights, strict=True))


def _combined(plain: Fit, logged: Fit) -> Fit:
    """Return the average of the two fits, or one alone if only it passed its checks or they cannot be weighed."""
    if logged.trusted and not plain.trusted:
        return noted(logged, "The plain scale is left out, since its fit failed a check. This is the fit to log y.")
    if plain.trusted and not logged.trusted:
        cause = "its fit failed a check"
    elif log_weight(plain) is None or log_weight(logged) is None:
        cause = "the fits have no evidence to weigh them by"
    else:
        return TwoScales(plain, logged)
    return noted(plain, f"The log scale is left out of the predictions, since {cause}.")


def noted(fit: Fit, note: str) -> Fit:
    """Return the fit with one more note."""
    fit.notes += (note,)
    fit._record = dataclasses.replace(fit._record, notes=fit.notes)
    return fit


class _TwoScalePrediction(AveragedPrediction):
    """New observations come from both scales. The function f, and all else that plots read, is the plain scale's."""

    def __init__(self, plain: Prediction, logged: Prediction, scales: Average) -> None:
        super().__init__([plain, logged], scales.weights)
        self._plain = plain

    @property
    def _function(self) -> Mixture:
        return Mixture([self._plain], np.ones(1))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_plain"), name)


class TwoScales(Fit):
    """The fit to y as it is, except that new observations and the evidence come from its average with a fit to logs."""

    def __init__(self, plain: Fit, logged: Fit) -> None:
        vars(self).update({name: value for name, value in vars(plain).items() if name != "_evidence"})
        self._scales = Average({"plain": plain, "log": logged})
        self.warnings += tuple(f"On the log scale: {text}" for text in logged.warnings if text not in plain.warnings)
        self.notes += (
            f"The evidence weighs the log scale at {self._scales.weights['log']:.0%}, and predictions of new "
            "observations average the two scales. The hyperparameters, components and diagnostics are those of y as "
            "it is.",
        )

    @functools.cached_property
    def _evidence(self) -> tuple[float, float] | None:
        plain, logged = (fit._evidence for fit in self._scales.fits.values())
        if plain is None or logged is None:
            return None
        error = np.hypot(*self._scales.weights * [plain[1], logged[1]])
        return float(np.logaddexp(plain[0], logged[0]) - np.log(2)), float(error)

    def predict(
        self, x: Inputs, component: Components = None, draws: int | None = None, *, derivative: str | int | None = None
    ) -> Prediction:
        plain, logged = self._scales.fits.values()
        prediction = plain.predict(x, component, draws, derivative=derivative)
        if component is not None or derivative is not None:
            return prediction
        return _TwoScalePrediction(prediction, logged.predict(x, draws=draws), self._scales)

    def check_model(self, seed: int = 0) -> "pd.DataFrame":
        return self._scales.fits[self._scales.weights.idxmax()].check_model(seed)

    def update(self, x: Inputs, y: Targets) -> Fit:
        plain, logged = self._scales.fits.values()
        updated = plain.update(x, y)
        return _combined(updated, logged.update(x, y)) if updated.y.min() > 0 else updated

    def _stored(self) -> "xr.DataTree":
        tree, logged = (fit._stored() for fit in self._scales.fits.values())
        tree[LOG_GROUP] = logged
        return tree
