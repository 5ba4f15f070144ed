"""The map of a fit with two spatial inputs, as a study's record keeps it for the report."""

import numpy as np

from gpzoo._fit.result import Fit
from gpzoo._study.metrics import Array
from gpzoo._study.store import Record

_POINTS = 90
_DRAWS = 8


def map_record(fit: Fit) -> Record | None:
    if fit.x.shape[1] < 2 or fit.model.likelihood._outcome.several:
        return None
    from gpzoo.plots._field import evaluate_field, spatial_columns  # Other fits need not wait for Matplotlib.

    if spatial_columns(fit) is None:
        return None
    found = evaluate_field(fit, None, _POINTS, _DRAWS)
    return found._asdict() | {
        "grid": [axis.tolist() for axis in found.grid],
        "mean": _shortened(found.mean),
        "sd": _shortened(found.sd),
        "rows": found.rows.tolist(),
    }


def _shortened(values: Array) -> list[list[float | None]]:
    """Return the values with seven digits, which is more than a picture shows, and None for an overflow."""
    return [[float(f"{value:.7g}") if np.isfinite(value) else None for value in row] for row in values]
