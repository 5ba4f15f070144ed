"""From paths to the columns of a forecast, with totals over time and sums over series."""

from collections.abc import Iterable, Mapping

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._forecast.recipe import Result


def summarise(paths: Floats, levels: Mapping[str, float]) -> dict[str, Floats]:
    """Return the mean, the sd and some quantiles of each step. A quantile is a path's value, so a count's is whole."""
    places = (np.array(list(levels.values())) * paths.shape[1]).astype(int)
    return {"mean": paths.mean(1), "sd": paths.std(1), **dict(zip(levels, np.sort(paths)[:, places].T, strict=True))}


def summarised(result: Result, levels: Mapping[str, float]) -> Result:
    """Return the result with the columns that its paths give, in place of them."""
    if result.paths is None:
        return result
    return result._replace(columns=summarise(result.paths, levels) | result.columns, paths=None)


def totals(values: Floats, steps: int) -> Floats:
    """Return the sum of each so many rows."""
    return np.asarray(values.reshape(-1, steps, *values.shape[1:]).sum(1))


def added(results: Iterable[Result]) -> Result:
    """Return the sum of some series' paths and components. It is trusted if they all are."""
    columns, paths, fallback, doubts = dict[str, Floats](), np.zeros(()), "", tuple[str, ...]()
    for result in results:
        assert result.paths is not None
        columns |= {name: columns.get(name, 0.0) + column for name, column in result.columns.items()}
        paths, fallback, doubts = paths + result.paths, fallback or result.fallback, doubts or result.doubts
    return Result(columns, paths, fallback, doubts)
