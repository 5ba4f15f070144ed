"""Gaussian-process models, fitted by empirical or by full Bayes.

Declare a model with `GP`, from `kernels` and `likelihoods`, or let `suggest` choose one. `fit` gives a `Fit`, whose
`predict` gives a `Prediction`. `run` carries out a whole study, and `zoo` has models and data sets to start from.
"""

# Names are imported on first use, so that `gpzoo --help` does not wait for JAX.
from typing import TYPE_CHECKING

from gpzoo._core.errors import FitWarning, InputError, InputNote
from gpzoo._core.version import VERSION
from gpzoo._runtime.process import load_module as _load_module

if TYPE_CHECKING:
    from gpzoo import bases, kernels, likelihoods, machines, means, plots, zoo
    from gpzoo._core.parameters import about
    from gpzoo._defaults import Suggestion, suggest
    from gpzoo._fit.average import average
    from gpzoo._fit.calibration import calibrate
    from gpzoo._fit.cost import estimate_seconds
    from gpzoo._fit.fitting import fit
    from gpzoo._fit.gp import GP
    from gpzoo._fit.loading import load
    from gpzoo._fit.result import Fit
    from gpzoo._forecast.ahead import rows_ahead
    from gpzoo._forecast.backtest import backtest
    from gpzoo._forecast.forecast import forecast, forecast_paths, shocks
    from gpzoo._forecast.picture import plot_forecast
    from gpzoo._inference.solvers import HilbertSpace, Inducing, LocalExperts, Vecchia
    from gpzoo._posterior.prediction import Prediction
    from gpzoo._predict_table import predict_table
    from gpzoo._report import report
    from gpzoo._runner import run
    from gpzoo._runtime.cache import keep_compiled
    from gpzoo._runtime.process import dedicate_process
    from gpzoo._sklearn import GPClassifier as GPClassifier
    from gpzoo._sklearn import GPRegressor as GPRegressor
    from gpzoo._study.compare import plan_comparison
    from gpzoo._study.overview import overview
    from gpzoo._tables import read_table, read_xy

__version__ = VERSION

# GPClassifier and GPRegressor are public too. They are not listed, so that `import *` works without scikit-learn.
__all__ = [
    "GP",
    "Fit",
    "FitWarning",
    "HilbertSpace",
    "Inducing",
    "InputError",
    "InputNote",
    "LocalExperts",
    "Prediction",
    "Suggestion",
    "Vecchia",
    "about",
    "average",
    "backtest",
    "bases",
    "calibrate",
    "dedicate_process",
    "estimate_seconds",
    "fit",
    "forecast",
    "forecast_paths",
    "keep_compiled",
    "kernels",
    "likelihoods",
    "load",
    "machines",
    "means",
    "overview",
    "plan_comparison",
    "plot_forecast",
    "plots",
    "predict_table",
    "read_table",
    "read_xy",
    "report",
    "rows_ahead",
    "run",
    "shocks",
    "suggest",
    "zoo",
]

_HOMES = {
    "GP": "_fit.gp",
    "GPClassifier": "_sklearn",
    "GPRegressor": "_sklearn",
    "Fit": "_fit.result",
    "HilbertSpace": "_inference.solvers",
    "Inducing": "_inference.solvers",
    "LocalExperts": "_inference.solvers",
    "Vecchia": "_inference.solvers",
    "Prediction": "_posterior.prediction",
    "Suggestion": "_defaults",
    "about": "_core.parameters",
    "average": "_fit.average",
    "backtest": "_forecast.backtest",
    "calibrate": "_fit.calibration",
    "dedicate_process": "_runtime.process",
    "estimate_seconds": "_fit.cost",
    "fit": "_fit.fitting",
    "forecast": "_forecast.forecast",
    "forecast_paths": "_forecast.forecast",
    "keep_compiled": "_runtime.cache",
    "load": "_fit.loading",
    "overview": "_study.overview",
    "plan_comparison": "_study.compare",
    "plot_forecast": "_forecast.picture",
    "predict_table": "_predict_table",
    "read_table": "_tables",
    "read_xy": "_tables",
    "report": "_report",
    "rows_ahead": "_forecast.ahead",
    "run": "_runner",
    "shocks": "_forecast.forecast",
    "suggest": "_defaults",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _HOMES:
            return getattr(_load_module(f"gpzoo.{_HOMES[name]}"), name)
        if name in __all__:
            return _load_module(f"gpzoo.{name}")
        raise AttributeError(f"module 'gpzoo' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "GPClassifier", "GPRegressor"]
