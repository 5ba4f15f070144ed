"""A prediction, with a warning wherever an approximate solver cannot vouch for it."""

import warnings

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import bind
from gpzoo._core.types import Inputs
from gpzoo._posterior.central_draw import CentralDraw
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.parts import Components, column_name, reads
from gpzoo._posterior.prediction import Prediction


def checked_prediction(
    posterior: Posterior, x: Inputs, component: Components, draws: int | None, derivative: str | int | None
) -> Prediction:
    """Return what `Fit.predict` does. Its warnings are issued in the name of whoever called that."""
    column = None if derivative is None else column_name(posterior.setup, derivative)
    if column is not None and not reads(posterior.setup, column):
        raise InputError(f'No kernel or mean of this model reads column "{column}", so it says nothing of a slope.')
    prediction = Prediction(posterior, x, component, draws, column)
    if not posterior.setup.is_approximate:
        return prediction
    view = posterior.view(prediction._levels, prediction._part)
    draw = CentralDraw(posterior, view.problem)
    slope = None if column is None else bind(view.kernel, draw.values)
    for message in posterior.setup.plan.solver.doubts(draw, prediction._x, slope):
        prediction.warnings += (message,)
        warnings.warn(message, FitWarning, stacklevel=3)
    return prediction
