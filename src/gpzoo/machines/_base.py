"""What the machines share: scikit-learn's conventions without its import, and the checks of their input."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Inputs, Targets
from gpzoo._data.frames import as_pandas
from gpzoo._data.inputs import Encoder, as_array, as_frame, refuse_rows
from gpzoo._interop.nested_settings import changed, with_nested
from gpzoo._runtime.code_hashes import holds_user_code, require_unchanged, with_code_hashes
from gpzoo.kernels import Kernel
from gpzoo.kernels._evaluation import on_columns

_Value = TypeVar("_Value", bound=np.generic)
_BATCH = 2048


@dataclasses.dataclass(eq=False)
class Machine:
    """The fields of a subclass are its settings; what `fit` learns has a name that ends in an underscore."""

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the settings by name.

        Args:
            deep: If true, the default, the settings inside a kernel or model are included, such as `kernel__amplitude`.
        """
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return with_nested(settings) if deep else settings

    def set_params(self, **settings: object) -> Self:
        """Change settings for the next `fit`, and return this object.

        Args:
            **settings: New values by name. A name such as `kernel__lengthscale` reaches inside a kernel or model, and
                `kernel__parts__0__lengthscale` inside the first part of a sum or product.
        """
        vars(self).update(changed(self.get_params(deep=False), settings))
        return self

    def _require_fit(self) -> None:
        if not any(name.endswith("_") for name in vars(self)):
            raise InputError(f"This {type(self).__name__} has not been fitted. Call fit first.")


class Supervised(Machine):
    """A machine that learns from a y: a classifier or a regression."""

    def _is_regression(self) -> bool:
        return False

    def __sklearn_tags__(self) -> object:
        from sklearn import utils  # Only scikit-learn calls this.

        if self._is_regression():
            return utils.Tags("regressor", utils.TargetTags(required=True), regressor_tags=utils.RegressorTags())
        return utils.Tags("classifier", utils.TargetTags(required=True), classifier_tags=utils.ClassifierTags())

    def fit(self, x: Inputs, y: Targets) -> Self:
        raise NotImplementedError

    def predict(self, x: Inputs) -> NDArray[np.generic]:
        raise NotImplementedError

    def score(self, x: Inputs, y: Targets) -> float:
        """Return the accuracy of a classifier, or the R² of a regression.

        Args:
            x: New inputs, with the columns that `fit` was given.
            y: The true label or value of each row.
        """
        predicted = self.predict(x)
        if not self._is_regression():
            return float(np.mean(predicted == _column(y, len(predicted))))
        y = numbers(y, len(predicted))
        return float(1 - np.mean((y - predicted) ** 2) / y.var())


class Examples:
    """The training inputs under one kernel."""

    def __init__(self, kernel: Kernel, x: Inputs) -> None:
        self.kernel, self.x = checked_kernel(kernel), copy.deepcopy(rows(x))
        self._hashed = _as_it_computes_now(self.kernel, self.x)

    def __len__(self) -> int:
        return len(self.x)

    def gram(self) -> Floats:
        return finite(self.kernel(self.x))

    def against(self, x: Inputs, reduce: Callable[[Floats], NDArray[_Value]]) -> NDArray[_Value]:
        """Apply `reduce` to the kernel between x and the examples, in batches of rows so that memory stays bounded."""
        require_unchanged(self._hashed)
        x = rows(x)
        by_position: Inputs = getattr(x, "iloc", x)
        batches = (by_position[start : start + _BATCH] for start in range(0, len(x), _BATCH))
        # The examples go first, since the first argument decides how columns and dates are read.
        return np.concatenate([reduce(finite(self.kernel(self.x, batch).T)) for batch in batches])


def _as_it_computes_now(kernel: Kernel, x: Inputs) -> Kernel | None:
    """The kernel tied to x's columns, with a hash of what a user's code in it computes. None if it holds none."""
    if not any(map(holds_user_code, kernel._walk())):
        return None
    encoder = Encoder(as_frame(x))
    return with_code_hashes(on_columns(kernel, encoder)._tabulate(encoder.levels))


def checked_kernel(kernel: object) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise InputError(f"The kernel must be one from gpzoo.kernels, such as Linear(), not {kernel!r}.")
    return kernel


def finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise InputError("The kernel overflows on these inputs. Rescale them, or give the kernel smaller parameters.")
    return values


def rows(x: Inputs) -> Inputs:
    """Return x as something that has a length and can be sliced."""
    x = as_pandas(x)
    if not isinstance(x, pd.DataFrame | pd.Series | list):
        x = as_array(x)
        if x.ndim == 0:
            raise InputError(f"x must have one row for each example, and is {x.tolist()!r}. Put it in a list.")
    if len(x) == 0:
        raise InputError("x has no rows.")
    return x


def _column(y: Targets, n: int) -> NDArray[np.generic]:
    column = as_array(as_pandas(y))
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise InputError(f"y must be one column, and has the shape {column.shape}.")
    if len(column) != n:
        raise InputError(f"x has {n} rows and y has {len(column)}. They must be equally long.")
    masked, column = np.ma.getmaskarray(column), np.array(column)
    if isinstance(y, list | tuple):  # Its items are still objects, and pandas finds their common type.
        column = pd.Series(column).infer_objects().to_numpy()
    bad = ~np.isfinite(column) if column.dtype.kind == "f" else pd.isna(column)
    refuse_rows(masked | bad, "y is missing or infinite", "Remove them.")
    return np.asarray(column)


def numbers(y: Targets, n: int) -> Floats:
    """Return the targets of a regression as floats."""
    column = _column(y, n)
    try:
        values = column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"A regression needs numbers in y ({error}). Use a classifier for labels.") from None
    return _column(values, n).astype(np.float64)


def labels(y: Targets, n: int) -> tuple[NDArray[np.generic], NDArray[np.intp]]:
    """Return the sorted classes, and each row's position among them."""
    column = _column(y, n)
    try:
        classes, codes = np.unique(column, return_inverse=True)
    except TypeError:
        raise InputError("y mixes labels that cannot be sorted together. Make them all text.") from None
    if len(classes) < 2:
        raise InputError(f'y has only the class "{classes[0]}". A classifier needs at least two.')
    if len(classes) > 2 and classes.dtype.kind == "f" and (classes != classes.round()).any():
        raise InputError(
            "y holds fractions, which look like measurements and not labels. "
            "Use KernelRidge or NearestNeighbors(regression=True), or turn the labels into text."
        )
    return classes, codes
