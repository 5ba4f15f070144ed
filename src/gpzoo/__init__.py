"""Gaussian-process models, fitted by empirical or by full Bayes."""

# Names are imported on first use, so that `gpzoo --help` does not wait for JAX.
import importlib
from typing import TYPE_CHECKING

from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.version import VERSION

if TYPE_CHECKING:
    from gpzoo import bases, kernels, likelihoods, machines, means, plots, zoo
    from gpzoo._core.parameters import about
    from gpzoo._fit.fitting import fit
    from gpzoo._fit.gp import GP
    from gpzoo._fit.result import Fit, load
    from gpzoo._inference.solvers import HilbertSpace, Inducing
    from gpzoo._posterior.prediction import Prediction
    from gpzoo._runtime.cache import keep_compiled
    from gpzoo._runtime.process import dedicate_process
    from gpzoo._sklearn import GPClassifier as GPClassifier
    from gpzoo._sklearn import GPRegressor as GPRegressor
    from gpzoo._workflow.calibration import calibrate
    from gpzoo._workflow.launch import run
    from gpzoo._workflow.report import report
    from gpzoo._workflow.tables import read_table

__version__ = VERSION

# GPClassifier and GPRegressor are public too. They are not listed, so that `import *` works without scikit-learn.
__all__ = [
    "GP",
    "Fit",
    "FitWarning",
    "HilbertSpace",
    "Inducing",
    "InputError",
    "Prediction",
    "about",
    "bases",
    "calibrate",
    "dedicate_process",
    "fit",
    "keep_compiled",
    "kernels",
    "likelihoods",
    "load",
    "machines",
    "means",
    "plots",
    "read_table",
    "report",
    "run",
    "zoo",
]

_HOMES = {
    "GP": "_fit.gp",
    "GPClassifier": "_sklearn",
    "GPRegressor": "_sklearn",
    "Fit": "_fit.result",
    "HilbertSpace": "_inference.solvers",
    "Inducing": "_inference.solvers",
    "Prediction": "_posterior.prediction",
    "about": "_core.parameters",
    "calibrate": "_workflow.calibration",
    "dedicate_process": "_runtime.process",
    "report": "_workflow.report",
    "fit": "_fit.fitting",
    "keep_compiled": "_runtime.cache",
    "load": "_fit.result",
    "read_table": "_workflow.tables",
    "run": "_workflow.launch",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _HOMES:
            return getattr(importlib.import_module(f"gpzoo.{_HOMES[name]}"), name)
        if name in __all__:
            return importlib.import_module(f"gpzoo.{name}")
        raise AttributeError(f"module 'gpzoo' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "GPClassifier", "GPRegressor"]
