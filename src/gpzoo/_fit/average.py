"""Several fits of the same observations, weighed by their evidence."""

import os
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import softmax

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.types import Inputs
from gpzoo._core.wording import listing
from gpzoo._data.inputs import kind_of
from gpzoo._fit.result import Fit
from gpzoo._posterior.averaged import AveragedPrediction
from gpzoo._posterior.parts import Components, column_name, reads
from gpzoo._posterior.prediction import Prediction

_NEGLIGIBLE = 1e-12
"""A model with less weight than this is not predicted from."""
_MATTERS = 0.01
"""A trusted fit's warnings pass to the average only if it has this much weight."""


def log_weight(fit: Fit) -> float | None:
    """Return the log of a fit's weight in an average, up to a constant, or None if it has no evidence.

    A point estimate has its marginal likelihood, which is a fair weight only beside fits with as many parameters.
    """
    return fit.log_evidence if fit.sampled else fit.log_marginal_likelihood


class Average:
    """A Bayesian model average, as `gz.average` returns it.

    Attributes:
        fits: The fits, by name.
        log_evidence: Each model's log evidence, as a Series.
        weights: Each model's posterior probability, as a Series, given that all were equally likely beforehand.
        trusted: Whether every fit passed its required checks. A failed fit's evidence, and so its weight, is in doubt.
        warnings: The reasons not to take the average on trust.
    """

    def __init__(self, fits: Mapping[str, Fit]) -> None:
        self.fits: dict[str, Fit] = dict(fits)
        self.log_evidence: pd.Series = pd.Series({n: log_weight(fit) for n, fit in fits.items()}, name="log_evidence")
        self.weights: pd.Series = pd.Series(softmax(self.log_evidence.to_numpy()), list(fits), name="weight")
        self.trusted: bool = all(fit.trusted for fit in fits.values())
        messages = [
            f"{name}: {message}"
            for name, fit in fits.items()
            if self.weights[name] >= _MATTERS or not fit.trusted
            for message in fit.warnings
        ]
        if rough := [name for name, fit in fits.items() if fit.approximate]:
            messages.append(f"An approximate solver gave the evidence of {listing(rough)}, so the weights are rough.")
        self.warnings: tuple[str, ...] = tuple(messages)

    def predict(
        self, x: Inputs, draws: int | None = None, *, component: Components = None, derivative: str | int | None = None
    ) -> Prediction:
        """Return the mixture of the fits' predictions, by their weights.

        Args:
            x: The new inputs. A DataFrame must hold the columns of every fit.
            draws: Thin each fit's mixture to this many draws, which is quicker and rougher. By default all are used.
            component: The name of a term that every fit has, or a list of names, as for `Fit.predict`.
            derivative: The column along which to predict the function's slope, as for `Fit.predict`. A model that does
                not read the column has a slope of zero. The fits must share their link, transform and `time_unit`.
        """
        used = self.weights[self.weights > _NEGLIGIBLE]
        column = None if derivative is None else self._slope_column(derivative)
        parts = []
        for name in used.index:
            fit = self.fits[name]
            try:
                if column is None or reads(fit._setup, column):
                    parts.append(fit.predict(x, component, draws, derivative=column))
                else:
                    parts.append(Prediction(fit._posterior, x, component, draws, column))
            except InputError as error:
                if component is None and column is None:
                    raise
                raise InputError(f'In the fit "{name}": {error}') from None
        return AveragedPrediction(parts, used)

    def _slope_column(self, derivative: str | int) -> str:
        setups = [fit._setup for fit in self.fits.values()]
        named = [setup for setup in setups if isinstance(derivative, str) and derivative in setup.frame]
        column, *others = dict.fromkeys(column_name(setup, derivative) for setup in named or setups)
        if others:
            raise InputError(f"derivative={derivative} is {listing([column, *others])} in different fits. Give a name.")
        if not (readers := [setup for setup in setups if reads(setup, column)]):
            raise InputError(f'None of these models reads column "{column}", so they say nothing of a slope.')
        units = {setup.model.time_unit for setup in readers if kind_of(setup.frame[column]) != "number"}
        if len(units) > 1:
            raise InputError(f"Slopes by {' and by '.join(sorted(units))} cannot be averaged. Use one time_unit.")
        return column

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the fits as one netCDF file, which `gz.load` opens as an average again.

        Args:
            path: The file to write. It is replaced only once the new one is complete.
        """
        from gpzoo._fit.storage import save_several

        save_several({name: fit._stored() for name, fit in self.fits.items()}, path)

    def __repr__(self) -> str:
        table = pd.concat([self.weights, self.log_evidence], axis=1).to_string(float_format="{:.4g}".format)
        return "\n".join([f"Average of {len(self.fits)} GP fits", table, *(f"Warning: {w}" for w in self.warnings)])


def average(fits: Mapping[str, Fit]) -> Average:
    """Average several models of the same observations, each weighed by its evidence.

    The evidence is the probability of y under a model, with its hyperparameters integrated out. It depends on their
    priors more than predictions do: a prior ten times too wide costs a model a factor of about ten.

    Args:
        fits: Fits by name, all to the same y with `hyper="bayes"`. They may differ in inputs, kernel, likelihood and
            transform, but must all be of measurements, or of counts, or of classes.

    Returns:
        An average with `weights`, `predict` and `save`. Each of its `warnings` is also issued as a `FitWarning`.

    Example:
        >>> import gpzoo as gz
        >>> kernel, noise = gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(1.0)
        >>> fits = {f"about {m}": gz.fit(gz.GP(kernel, noise, mean=m), [0.0], [2.0]) for m in (0, 2)}
        >>> gz.average(fits).weights.round(3).to_dict()
        {'about 0': 0.269, 'about 2': 0.731}
    """
    named = isinstance(fits, Mapping) and all(isinstance(n, str) and isinstance(f, Fit) for n, f in fits.items())
    if not named or not fits:
        raise InputError('average needs fits by name, such as {"smooth": fit, "rough": other_fit}.')
    first = next(iter(fits))
    for name, fit in fits.items():
        _require_comparable(name, fit, first, fits[first])
    for name, fit in fits.items():
        if fit.log_evidence is None:
            raise InputError(
                f'"{name}" has no evidence to weigh it by. Fit it with hyper="bayes", and with a latent method other '
                'than "mcmc"; if it was fitted so, mend what its warnings name.'
            )
    result = Average(fits)
    for message in result.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return result


def _require_comparable(name: str, fit: Fit, other_name: str, other: Fit) -> None:
    if not np.array_equal(fit.y.to_numpy(), other.y.to_numpy()):
        raise InputError(
            f'"{name}" and "{other_name}" were fitted to different values of y, so their evidences cannot be compared. '
            'Fit both to the same rows, with any exact copies dropped, and use GP(transform="log") in place of taking '
            "logs yourself."
        )
    outcomes = [f.model.likelihood._outcome.noun for f in (fit, other)]
    if outcomes[0] != outcomes[1]:
        raise InputError(
            f'"{name}" takes y for {outcomes[0]} and "{other_name}" for {outcomes[1]}, so their evidences cannot be '
            "compared. Average models of one kind."
        )
