"""Whether the default model suits a series, judged by its errors one step ahead."""

import numpy as np
from scipy import special

from gpzoo._core.parameters import Floats
from gpzoo._core.wording import Option

_MOST_LAGS = 400
_FALSE_ALARMS = 0.002
_LEAST_CORRELATION = 0.25
"""A weaker correlation would hardly improve the forecast, however sure it is."""
_MANY_SHOCKS = 0.1


def misfits(errors: Floats, surprise: Floats) -> list[str]:
    """Return a message for each misfit, given the errors and each row's chance of being a shock."""
    found, count = [], len(errors)
    lags = min(count // 3, _MOST_LAGS)
    squares = max(float(errors @ errors), count / 2)  # Tiny errors do no harm.
    correlations = np.correlate(np.r_[errors, np.zeros(lags)], errors, "valid")[1:] / squares
    by_chance = -special.ndtri(_FALSE_ALARMS / max(lags, 1) / 2) / count**0.5
    if lags and np.abs(correlations).max() > max(_LEAST_CORRELATION, by_chance):
        lag = int(np.abs(correlations).argmax()) + 1
        found.append(
            f"Its errors are correlated at a lag of {lag} rows. If there is a season of that length, give "
            f"{Option('period')}."
        )
    if (surprise > 0.5).sum() > max(_MANY_SHOCKS * count, 5):
        found.append(
            f"Over a tenth of its rows are outliers or shifts. If their causes are known, give {Option('holidays')} or "
            f"{Option('future')}."
        )
    return [f"The model may not suit the series. {message}" for message in found]
