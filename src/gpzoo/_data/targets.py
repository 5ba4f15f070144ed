"""From the user's y to floats."""

import contextlib
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Inputs, Targets
from gpzoo._core.wording import listing
from gpzoo._data.frames import as_pandas, holds_numbers
from gpzoo._data.inputs import as_array, refuse_rows


def as_series(y: Targets, rows: int) -> pd.Series:
    """Return a copy of y as a named Series of this length, with no value missing or masked."""
    y = as_pandas(y)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if not isinstance(y, pd.Series):
        array = as_array(y)
        if array.dtype == object and not np.ma.is_masked(array) and not pd.isna(array).any():
            with contextlib.suppress(ValueError):  # With nothing missing, NumPy can find the type of the values.
                array = np.asarray(y)
        if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1):
            raise InputError(f"y has shape {array.shape}. Give one value for each row: (n,) or (n, 1).")
        y = pd.Series(array.ravel())
    if len(y) != rows:
        raise InputError(f"x has {rows} rows and y has {len(y)}. They must have the same length.")
    refuse_rows(y.isna(), "y is missing", "Drop them.")
    if isinstance(y.dtype, pd.api.extensions.ExtensionDtype):
        y = y.astype(object)
    return y.infer_objects().rename("y" if y.name is None else str(y.name)).copy()


def require_same_order(x: Inputs, y: Targets) -> None:
    """Rows are paired by position, which is surely wrong if x and y carry the same labels in another order."""
    if not all(isinstance(side, pd.Series | pd.DataFrame) for side in (x, y)) or x.index.equals(y.index):
        return
    if len(x) == len(y) and x.index.is_unique and y.index.is_unique and x.index.isin(y.index).all():
        raise InputError("x and y have the same index in a different order. Use y.loc[x.index], or pass y.to_numpy().")


def as_numbers(y: pd.Series) -> Floats:
    """Return the values of y as finite floats."""
    if not holds_numbers(y):
        raise InputError(f"y holds {y.iloc[0]!r}, which is not a real number. For classes use Bernoulli or Softmax.")
    values = y.to_numpy(dtype=float)
    refuse_rows(~np.isfinite(values), "y is infinite", "Drop them.")
    return np.asarray(values)


def find_classes(y: pd.Series, binary: bool) -> tuple[Any, ...]:
    """Return the labels in order. A lone 0, ±1 or boolean implies its partner."""
    if y.dtype.kind == "f":
        as_numbers(y)
    try:
        classes = tuple(sorted(set(y.tolist())))
    except TypeError:
        raise InputError("y mixes labels of different types, such as numbers and words.") from None
    if binary and len(classes) > 2:
        raise InputError(f"Bernoulli needs two classes, and y has {len(classes)}: {listing(classes)}. Use Softmax.")
    if len(classes) == 1 and binary and classes[0] in (-1, 0, 1):
        return (type(classes[0])(min(classes[0], 0)), type(classes[0])(1))
    return classes


def as_codes(y: pd.Series, classes: tuple[Hashable, ...]) -> Floats:
    """Return the position of each label of y among the classes."""
    codes = {label: float(code) for code, label in enumerate(classes)}
    values = np.array([codes.get(label, np.nan) for label in y.tolist()])
    refuse_rows(np.isnan(values), "y has a label that training did not", f"The classes are {listing(classes)}.")
    return values
