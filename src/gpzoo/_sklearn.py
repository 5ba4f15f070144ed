"""Gaussian processes as scikit-learn estimators."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from gpzoo import kernels, likelihoods
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Inputs, Targets
from gpzoo._data.frames import as_pandas, holds_numbers
from gpzoo._data.inputs import as_array, refuse_rows
from gpzoo._defaults import table_model
from gpzoo._fit import fitting
from gpzoo._fit.gp import GP
from gpzoo._fit.program import as_model
from gpzoo._inference.solvers.choice import SolverChoice
from gpzoo._interop.nested_settings import changed, with_nested
from gpzoo._posterior.prediction import Prediction

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "GPRegressor and GPClassifier need scikit-learn 1.6 or later. "
        'Install it with: pip install "numpyro-gpzoo[sklearn]"'
    ) from error

__all__ = ["GPClassifier", "GPRegressor"]


def _refuse_masked(values: Inputs, name: str) -> None:
    """scikit-learn's checks drop a mask, and would pass on the values that it hides."""
    is_masked = np.ma.isMaskedArray
    if is_masked(values) or (isinstance(values, list | tuple) and any(map(is_masked, values))):
        mask = np.atleast_1d(np.ma.getmaskarray(as_array(values)))
        refuse_rows(mask.any(axis=tuple(range(1, mask.ndim))), f"{name} is missing (masked)", "Drop or fill them.")


def _serves(given: likelihoods.Likelihood, usual: likelihoods.Likelihood) -> bool:
    """Return whether a likelihood can stand in for the usual one. That for several classes also takes two."""
    return given._outcome.multiclass if usual._outcome.multiclass else given._outcome.labels == usual._outcome.labels


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share: their settings, the checks of X and y, and the call to `gpzoo.fit`."""

    _defaults: ClassVar[dict[str, int]] = {}

    def __init__(
        self,
        kernel: kernels.Kernel | None = None,
        *,
        model: GP | None = None,
        hyper: str = "map",
        latent: str | None = None,
        solver: SolverChoice = "auto",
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

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the settings by name.

        Args:
            deep: If true, the default, the settings inside a kernel or model are included, such as `kernel__amplitude`.
        """
        settings: dict[str, object] = super().get_params(deep=False)
        return with_nested(settings) if deep else settings

    def set_params(self, **settings: object) -> Self:
        """Change settings for the next `fit`, and return this object.

        Args:
            **settings: New values by name. A name such as `kernel__lengthscale` reaches inside a kernel or model, and
                `kernel__parts__0__lengthscale` inside the first part of a sum or product.
        """
        self.__dict__.update(changed(self.get_params(deep=False), settings))
        return self

    def _inputs(self, x: Inputs, *, reset: bool) -> Inputs:
        """Check x. Text and dates skip scikit-learn's check, which wants numbers; gpzoo's own then applies."""
        x = as_pandas(x)
        _refuse_masked(x, "X")
        if isinstance(x, list | tuple | np.ndarray) and np.size(x) and isinstance(np.asarray(x, object).flat[0], str):
            x = np.asarray(x, object)
            return validate_data(self, x.reshape(len(x), -1), reset=reset, skip_check_array=True)
        if isinstance(x, pd.Series) and not holds_numbers(x):
            x = x.to_frame()
        if isinstance(x, pd.DataFrame):
            return validate_data(self, x, reset=reset, skip_check_array=True)
        finite = "allow-nan" if self._fills else True
        return validate_data(self, x, reset=reset, dtype=np.float64, ensure_all_finite=finite)

    @property
    def _fills(self) -> bool:
        """Whether the model takes missing inputs."""
        return self.kernel is None and (self.model is None or getattr(self.model, "fill_missing", False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._fills
        return tags

    def _targets(self, x: Inputs, y: Targets, dtype: DTypeLike | None) -> NDArray[np.generic]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        _refuse_masked(y, "y")
        y = column_or_1d(check_array(as_pandas(y), ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
        check_consistent_length(x, y)
        if len(y) == 1:
            raise InputError(f"{type(self).__name__} was given 1 sample, and needs at least 2.")
        return np.asarray(y)

    def _fit(self, x: Inputs, y: Targets, likelihood: likelihoods.Likelihood) -> None:
        """Fit the user's model, which must be for a y like that of `likelihood`, or else the kernel with that."""
        model, needed = self.model and as_model(self.model), likelihood._outcome
        if model is None:
            model = table_model(x, y, needed.labels) if self.kernel is None else GP(self.kernel, likelihood)
        elif self.kernel is not None:
            raise InputError("Both kernel= and model= were given, and a model has its own kernel. Leave one out.")
        elif not isinstance(model, GP):
            raise InputError(f"model must be a gpzoo.GP, not {model!r}. A kernel goes in kernel=.")
        elif model.likelihood._outcome.labels != needed.labels or (
            needed.multiclass and model.likelihood._outcome.binary
        ):
            raise InputError(
                f"{type(self).__name__} cannot fit this y with the likelihood {model.likelihood!r}. "
                f"Use {likelihood!r}, or the other estimator."
            )
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        names = ("hyper", "latent", "solver", "restarts", "chains", "draws", "warmup")
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        settings: dict[str, Any] = self._defaults | given
        self.fit_ = fitting.fit(model, x, y, seed=int(seed), **settings)

    def _predict(self, x: Inputs) -> Prediction:
        check_is_fitted(self, "fit_")
        return self.fit_.predict(self._inputs(x, reset=False))


class GPRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Gaussian-process regression as a scikit-learn estimator, for pipelines, cross-validation and searches.

    Args:
        kernel: The kernel, which goes with Gaussian noise. By default the model is the one that `gpzoo.suggest` has
            for a table of numbers and labels, whatever their names. It fills missing inputs.
        model: A whole `gpzoo.GP` in place of `kernel`, for another likelihood, mean or transform. None by default.
        hyper: How the hyperparameters are treated, as in `gpzoo.fit`. The default is the quick "map"; "bayes" samples.
        latent: How the function is inferred, as in `gpzoo.fit`. By default the likelihood chooses.
        solver: The linear algebra, as in `gpzoo.fit`. The default, "auto", picks the quickest exact solver.
        restarts: The number of starts of the optimiser. By default it is that of `gpzoo.fit`.
        chains: The number of chains under `hyper="bayes"`. By default it is that of `gpzoo.fit`.
        draws: The draws that each chain keeps. By default it is that of `gpzoo.fit`.
        warmup: The warm-up steps of each chain. By default it is that of `gpzoo.fit`.
        random_state: The seed, 0 by default. A NumPy `RandomState` or None draws one.

    Attributes:
        fit_: After `fit`, the gpzoo `Fit`, with its checks, intervals and joint draws.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(noise=1.0), mean=0)
        >>> estimator = gz.GPRegressor(model=model).set_params(model__likelihood__noise=0.1)
        >>> estimator.fit([[0.0], [1.0]], [1.0, 3.0]).predict([[0.5]]).round(2).tolist()
        [2.18]
    """

    def fit(self, X: Inputs, y: Targets) -> Self:
        """Fit the model, and return this estimator.

        Args:
            X: The training inputs, with the shape (rows, columns). A DataFrame or a list of strings will do too.
            y: The target, a number for each row.
        """
        x = self._inputs(X, reset=True)
        self._fit(x, self._targets(x, y, np.float64), likelihoods.Gaussian())
        return self

    def predict(self, X: Inputs, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Return the mean of a new observation at each row, in the units of y.

        Args:
            X: New inputs, with the columns that `fit` was given.
            return_std: If true, its standard deviation, which includes the noise, is returned too. False by default.
        """
        prediction = self._predict(X)
        return (np.array(prediction.mean), np.array(prediction.sd)) if return_std else np.array(prediction.mean)


class GPClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Gaussian-process classification as a scikit-learn estimator, for pipelines, cross-validation and searches.

    Args:
        kernel: The kernel, which goes with a probit likelihood for two classes and a softmax for more. By default the
            model is the one that `gpzoo.suggest` has for a table of numbers and labels, whatever their names. It fills
            missing inputs.
        model: A whole `gpzoo.GP` in place of `kernel`, for another link or mean. None by default.
        hyper: How the hyperparameters are treated, as in `gpzoo.fit`. The default is the quick "map"; "bayes" samples.
        latent: How the function is inferred, as in `gpzoo.fit`. By default the likelihood chooses.
        solver: The linear algebra, as in `gpzoo.fit`. The default, "auto", picks the quickest exact solver.
        restarts: The number of starts of the optimiser. The default is 1, since each costs far more than in regression.
        chains: The number of chains under `hyper="bayes"`. By default it is that of `gpzoo.fit`.
        draws: The draws that each chain keeps. By default it is that of `gpzoo.fit`.
        warmup: The warm-up steps of each chain. By default it is that of `gpzoo.fit`.
        random_state: The seed, 0 by default. A NumPy `RandomState` or None draws one.

    Attributes:
        fit_: After `fit`, the gpzoo `Fit`, with its checks, intervals and joint draws.
        classes_: After `fit`, the labels in sorted order.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Bernoulli("probit"), mean=0)
        >>> gz.GPClassifier(model=model).fit([[0.0], [1.0]], ["no", "yes"]).predict([[-0.5], [1.5]]).tolist()
        ['no', 'yes']
    """

    _defaults: ClassVar[dict[str, int]] = {"restarts": 1}

    def fit(self, X: Inputs, y: Targets) -> Self:
        """Fit the model, and return this estimator.

        Args:
            X: The training inputs, with the shape (rows, columns). A DataFrame or a list of strings will do too.
            y: The class label of each row.
        """
        x = self._inputs(X, reset=True)
        y = self._targets(x, y, None)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) == 1:
            raise InputError(f'y has only one class, "{classes[0]}". A classifier needs at least two.')
        self._fit(x, y, likelihoods.Bernoulli(link="probit") if len(classes) == 2 else likelihoods.Softmax())
        self.classes_ = classes
        return self

    def predict_proba(self, X: Inputs) -> Floats:
        """Return the probability of each class at each row, with the columns in the order of `classes_`.

        Args:
            X: New inputs, with the columns that `fit` was given.
        """
        prediction = self._predict(X)
        order = [list(prediction.classes).index(label) for label in self.classes_]
        return np.asarray(prediction.probabilities)[:, order]

    def predict(self, X: Inputs) -> NDArray[np.generic]:
        """Return the most probable class at each row.

        Args:
            X: New inputs, with the columns that `fit` was given.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
