"""Gaussian processes as scikit-learn estimators."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo import kernels, likelihoods
from gpzoo._core.errors import InputError
from gpzoo._fit import fitting
from gpzoo._fit.gp import GP
from gpzoo._posterior.prediction import Prediction

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "GPRegressor and GPClassifier need scikit-learn 1.6 or later. "
        'Install it with: pip install "numpyro-gpzoo[sklearn]"'
    ) from error

__all__ = ["GPClassifier", "GPRegressor"]

_Floats = NDArray[np.float64]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    _defaults: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        kernel: kernels.Kernel | None = None,
        *,
        model: GP | None = None,
        hyper: str = "map",
        latent: str | None = None,
        solver: Any = "auto",
        restarts: int | None = None,
        chains: int | None = None,
        draws: int | None = None,
        warmup: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.kernel = kernel
        self.model = model
        self.hyper = hyper
        self.latent = latent
        self.solver = solver
        self.restarts = restarts
        self.chains = chains
        self.draws = draws
        self.warmup = warmup
        self.random_state = random_state

    def _inputs(self, x: Any, *, reset: bool) -> Any:
        """Check x. Text and dates skip scikit-learn's check, which wants numbers; gpzoo's own then applies."""
        if isinstance(x, list | tuple | np.ndarray) and np.size(x) and isinstance(np.asarray(x, object).flat[0], str):
            x = np.asarray(x, object)
            return validate_data(self, x.reshape(len(x), -1), reset=reset, skip_check_array=True)
        if isinstance(x, pd.Series) and not pd.api.types.is_numeric_dtype(x):
            x = x.to_frame()
        if isinstance(x, pd.DataFrame):
            return validate_data(self, x, reset=reset, skip_check_array=True)
        return validate_data(self, x, reset=reset, dtype=np.float64)

    def _targets(self, x: Any, y: Any, dtype: Any) -> NDArray[Any]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
        check_consistent_length(x, y)
        if len(y) == 1:
            raise InputError(f"{type(self).__name__} was given 1 sample, and needs at least 2.")
        return np.asarray(y)

    def _fit(self, x: Any, y: NDArray[Any], likelihood: likelihoods.Likelihood, kinds: tuple[str, ...]) -> None:
        model = self.model
        if model is None:
            model = GP(kernels.SquaredExponential(ard=True) if self.kernel is None else self.kernel, likelihood)
        elif self.kernel is not None:
            raise InputError("Both kernel= and model= were given, and a model has its own kernel. Leave one out.")
        elif not isinstance(model, GP):
            raise InputError(f"model must be a gpzoo.GP, not {model!r}. A kernel goes in kernel=.")
        elif model.likelihood.kind not in kinds:
            raise InputError(
                f"{type(self).__name__} cannot fit this y with the likelihood {model.likelihood!r}. "
                f"Use {likelihood!r}, or the other estimator."
            )
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        names = ("hyper", "latent", "solver", "restarts", "chains", "draws", "warmup")
        settings = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        self.fit_ = fitting.fit(model, x, y, seed=int(seed), **(self._defaults | settings))

    def _predict(self, x: Any) -> Prediction:
        check_is_fitted(self, "fit_")
        return self.fit_.predict(self._inputs(x, reset=False))


class GPRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Gaussian-process regression as a scikit-learn estimator.

    `kernel` defaults to a squared exponential with a lengthscale for each column, and goes with Gaussian noise. For
    another likelihood, mean or transform, give a whole `model` instead. `random_state` is the seed, and the other
    settings are those of `gpzoo.fit`, except that `hyper` defaults to the quick "map". `fit_` holds the gpzoo fit.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model."""
        x = self._inputs(X, reset=True)
        self._fit(x, self._targets(x, y, np.float64), likelihoods.Gaussian(), ("real", "positive", "count"))
        return self

    def predict(self, X: Any, return_std: bool = False) -> _Floats | tuple[_Floats, _Floats]:
        """The mean of a new observation at each row and, with `return_std`, its sd, which includes the noise."""
        prediction = self._predict(X)
        return (np.array(prediction.mean), np.array(prediction.sd)) if return_std else np.array(prediction.mean)


class GPClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Gaussian-process classification as a scikit-learn estimator.

    The settings are `GPRegressor`'s. Without `model`, the likelihood is a probit for two classes and a softmax
    for more. `restarts` defaults to 1, since each costs far more than a regression's. `fit_` holds the gpzoo fit.
    """

    _defaults: ClassVar[dict[str, Any]] = {"restarts": 1}

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model."""
        x = self._inputs(X, reset=True)
        y = self._targets(x, y, None)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) == 1:
            raise InputError(f'y has only one class, "{classes[0]}". A classifier needs at least two.')
        if len(classes) == 2:
            self._fit(x, y, likelihoods.Bernoulli(link="probit"), ("binary", "classes"))
        else:
            self._fit(x, y, likelihoods.Softmax(), ("classes",))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> _Floats:
        """The probability of each class, in the order of `classes_`."""
        prediction = self._predict(X)
        order = [list(prediction.classes).index(label) for label in self.classes_]
        return np.asarray(prediction.probabilities)[:, order]

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
