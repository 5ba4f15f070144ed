"""Gaussian-process models, fitted by empirical or by full Bayes."""

# Names are imported on first use, so that `gpzoo --help` does not wait for JAX.
import importlib
from typing import TYPE_CHECKING

from gpzoo._errors import FitWarning, InputError

if TYPE_CHECKING:
    from gpzoo import bases, kernels, likelihoods, machines, means, plots, zoo
    from gpzoo._calibration import calibrate
    from gpzoo._compile import keep_compiled
    from gpzoo._fit import Fit
    from gpzoo._fitting import fit
    from gpzoo._model import GP
    from gpzoo._parameters import about
    from gpzoo._prediction import Prediction
    from gpzoo._sklearn import GPClassifier as GPClassifier
    from gpzoo._sklearn import GPRegressor as GPRegressor
    from gpzoo._solvers import HilbertSpace, Inducing
    from gpzoo._storage import load
    from gpzoo._study.launch import run
    from gpzoo._tables import read_table

__version__ = "0.1.0"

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
    "fit",
    "keep_compiled",
    "kernels",
    "likelihoods",
    "load",
    "machines",
    "means",
    "plots",
    "read_table",
    "run",
    "zoo",
]

_HOMES = {
    "GP": "_model",
    "GPClassifier": "_sklearn",
    "GPRegressor": "_sklearn",
    "Fit": "_fit",
    "HilbertSpace": "_solvers",
    "Inducing": "_solvers",
    "Prediction": "_prediction",
    "about": "_parameters",
    "calibrate": "_calibration",
    "fit": "_fitting",
    "keep_compiled": "_compile",
    "load": "_storage",
    "read_table": "_tables",
    "run": "_study.launch",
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
