"""Scales on which a column's values are spread more evenly: its ranks and its logarithm."""

import numpy as np

from gpzoo._core.parameters import Floats


def mid_ranks(values: Floats) -> Floats:
    """Return the share of the values that lie below each one, with its equals counted as half."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(((counts.cumsum() - counts / 2) / len(values))[places])


def log_floor(values: Floats) -> float:
    """Return s for which arcsinh(x / s) serves as the logarithm of these values, of which none is negative.

    It is the logarithm, plus a constant, well above s, and it is still finite at zero.
    """
    return float(values.min() / 100 or np.quantile(values[values > 0], 0.1))
