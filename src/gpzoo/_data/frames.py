"""Tables of any library that narwhals knows as those of pandas, and what their columns hold."""

from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError
from gpzoo._core.types import Inputs


def holds_numbers(column: pd.Series) -> bool:
    """Return whether the column holds real numbers or booleans."""
    return column.dtype.kind in "biuf"


def holds_dates(column: pd.Series) -> bool:
    """Return whether the column holds dates, with or without a time of day and a zone."""
    return bool(column.dtype.kind == "M")


def holds_durations(column: pd.Series) -> bool:
    """Return whether the column holds lengths of time."""
    return bool(column.dtype.kind == "m")


def holds_text(column: pd.Series) -> bool:
    """Return whether the column holds labels or sequences, which is whatever is not a number or a time."""
    return column.dtype.kind not in "biufMm"


def contents(column: pd.Series) -> str:
    """Return what a message says that the column holds: numbers, dates, durations or text."""
    return "numbers" if holds_numbers(column) else {"M": "dates", "m": "durations"}.get(column.dtype.kind, "text")


def as_pandas(table: Inputs) -> Inputs:
    """Return a table or series of any library as that of pandas, with NumPy's types, and anything else as it is."""
    if isinstance(table, pd.Index):
        return _index(table)
    if isinstance(table, pd.Series):
        table = _column(table) if isinstance(table.dtype, pd.ArrowDtype) else table
    elif isinstance(table, pd.DataFrame):
        table = _with_columns(table, [isinstance(dtype, pd.ArrowDtype) for dtype in table.dtypes])
    else:
        return table if isinstance(table, np.ndarray | list | tuple) else _converted(table)
    index = _index(table.index)
    return table if index is table.index else table.set_axis(index)


def reader_choices(x: Inputs) -> dict[str, Any]:
    """Return the `time`, `number` and `fill_missing` given to `read_xy` for x, which `fit` and `suggest` honour."""
    noted = x.attrs if isinstance(x, pd.DataFrame) else {}
    return {name: noted[name] for name in ("time", "number", "fill_missing") if name in noted}


def _converted(table: Inputs) -> Inputs:
    import narwhals as nw  # Those who use only NumPy and pandas need not wait for it.

    found = nw.from_native(table, pass_through=True, allow_series=True)
    if found is table and hasattr(table, "__arrow_c_stream__"):  # such as Arrow's record batches
        found = nw.from_arrow(table, backend="pyarrow")
    if not isinstance(found, nw.DataFrame | nw.LazyFrame | nw.Series):
        return table
    try:
        converted = (found.collect() if isinstance(found, nw.LazyFrame) else found).to_pandas()
    except ImportError as error:
        raise InputError(
            f'Converting this {type(table).__name__} to pandas needs pyarrow: pip install "numpyro-gpzoo[parquet]"'
        ) from error
    if isinstance(converted, pd.Series):
        return _column(converted).rename(converted.name or None)
    return as_pandas(_with_columns(converted, [True] * converted.shape[1]))


def _with_columns(frame: pd.DataFrame, chosen: list[bool]) -> pd.DataFrame:
    frame = frame.copy(deep=False) if any(chosen) else frame
    for position in np.flatnonzero(chosen):
        frame.isetitem(int(position), _column(frame.iloc[:, position]).array)
    return frame


def _column(column: pd.Series) -> pd.Series:
    """Arrow's days and decimals have no type in NumPy, and would arrive as Python objects."""
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.array.__arrow_array__().to_pandas().set_axis(column.index).rename(column.name)
    held = pd.api.types.infer_dtype(column)
    return pd.to_datetime(column) if held == "date" else column.astype(float) if held == "decimal" else column


def _index(index: pd.Index) -> pd.Index:
    if isinstance(index, pd.MultiIndex) and any(isinstance(dtype, pd.ArrowDtype) for dtype in index.dtypes):
        return pd.MultiIndex.from_arrays([_index(index.get_level_values(level)) for level in range(index.nlevels)])
    return pd.Index(_column(pd.Series(index))) if isinstance(index.dtype, pd.ArrowDtype) else index
