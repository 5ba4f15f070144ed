"""What takes the place of a missing input. It comes from the training rows alone, so no held-out row can take part."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpzoo._core.types import Inputs
from gpzoo._data.frames import holds_numbers, holds_text, reader_choices

NO_LABEL = ""
"""The level of a missing label. As a sequence it has no substrings."""


def asks_for_filling(x: Inputs) -> bool:
    """Return whether x was read with `fill_missing=True`."""
    return bool(reader_choices(x).get("fill_missing"))


def low_median(column: pd.Series) -> float:
    """Return a median that is one of the values, so that whole numbers stay whole. It is NaN if there is none."""
    return float(column.quantile(0.5, interpolation="lower"))


def with_gaps_filled(
    frame: pd.DataFrame, train: slice | NDArray[np.integer] = slice(None), indicators: bool = False
) -> pd.DataFrame:
    """Fill a frame from `as_frame` from its rows at the positions `train`, for whatever has no encoder of its own.

    With `indicators`, each numeric column that has gaps in those rows gains a column that is 1 in its gaps.
    """
    filled = frame.copy()
    for name, column in frame.items():
        if holds_text(column):
            filled[name] = column.fillna(NO_LABEL)
        elif holds_numbers(column):
            filled[name] = column.fillna(np.nan_to_num(low_median(column.iloc[train])))
            if indicators and column.iloc[train].isna().any():
                filled[f"{name} is missing"] = column.isna().astype(float)
    return filled
