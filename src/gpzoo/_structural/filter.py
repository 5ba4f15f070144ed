"""A Kalman filter whose observations may be shocks, or lie in an interval.

The function is a regression whose coefficients, the states, are constant or drift as Matérn processes. State 0 is the
level, which follows a random walk. Each row is ordinary, an outlier, a shift of the level, or a zero that says nothing
of the function. The filter weighs these cases, and goes on from the Gaussian that has the mean and the covariance of
their mixture (Harrison and Stevens 1976). Without shocks and intervals it is the exact Kalman filter.

The volatility multiplies the variance of all that is new at a step. It rises after a large ordinary error and falls
after a small one, by the score of the row's density (Creal, Koopman and Lucas 2013).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpzoo._core.parameters import Floats
from gpzoo._runtime.jit import compiled

VOLATILITY_RANGE = 100.0
"""The volatility stays within this factor of 1."""
_FAR = 25.0
"""An interval that is this many sds away is as good as its nearer end. The normal distribution soon underflows."""


class Dynamics(NamedTuple):
    """The numbers of the filter, with a row for each draw of the hyperparameters.

    Attributes:
        mean: Each state's prior mean.
        variance: Each state's prior variance.
        decay: How fast each state forgets, per step. It is 0 for a constant.
        scalars: The columns that `SCALARS` names.
    """

    mean: Floats
    variance: Floats
    decay: Floats
    scalars: Floats


SCALARS = (
    "noise",
    "walk",
    "outlier.amplitude",
    "shift.amplitude",
    "outlier.rate",
    "shift.rate",
    "zero.rate",
    "adaptation",
)
"""Four standard deviations, three chances for each row, and how fast the volatility adapts."""


class Filtered(NamedTuple):
    """What the filter found, with a row for each draw.

    Attributes:
        log_density: Of each row, given the earlier ones.
        residual: Each row's error of prediction in sds, times the chance that the row is ordinary.
        surprise: The chance that each row is a shock, given no later row.
        state: The states' mean after the last row.
        volatility: After the last row.
        sd: Of each step ahead, given all the steps before it.
        gain: How far each state's mean moves if that step comes out one sd high.
    """

    log_density: Floats
    residual: Floats
    surprise: Floats
    state: Floats
    volatility: Floats
    sd: Floats
    gain: Floats


def run_filter(
    dynamics: Dynamics, regressors: Floats, gaps: Floats, smooth: NDArray[np.intp], edges: Floats, rows: Floats
) -> Filtered:
    """Filter a series under each draw.

    Args:
        dynamics: The draws.
        regressors: What each state is multiplied by in each row. Any rows past the observations are steps ahead.
        gaps: The steps from the row before to each of those.
        smooth: The states that are Matérn 3/2. The state after each is its slope plus itself, in units of its decay.
        edges: Shaped (2, draw, row), the ends of the interval that holds each observation. They may be equal.
        rows: Shaped (3, row): whether each row may be an outlier, may be a shift, and is zero.
    """
    (draws, states), count = dynamics.mean.shape, edges.shape[2]
    ahead = len(regressors) - count
    shapes = [(count,), (count,), (count,), (states,), (), (ahead,), (ahead, states)]
    found = Filtered(*(np.empty((draws, *shape)) for shape in shapes))
    _filter(tuple(dynamics), regressors, gaps, smooth, edges, rows, tuple(found), np.empty((states + 5, states)))
    return found


@compiled
def _case(low: float, high: float, variance: float) -> tuple[float, float, float, float]:
    """The chance that N(0, variance) lies in an interval, or its density at a point, as Z = factor · exp(exponent).

    Return the exponent, the factor, and Z's first two derivatives by the mean, each over Z.
    """
    precision = 1 / variance
    root = math.sqrt(precision)
    a, b = low * root, high * root
    if low == high or a > _FAR or b < -_FAR:
        x = a if a > 0 else b
        width = root if low == high else 1 / abs(x)
        return -0.5 * x * x, width / math.sqrt(2 * math.pi), x * root, (x * x - 1) * precision
    a, b = max(a, -2 * _FAR), min(b, 2 * _FAR)
    side = math.sqrt(0.5) if a > -b else -math.sqrt(0.5)  # Small tails keep their digits, and those near 1 do not.
    chance = 0.5 * abs(math.erfc(side * a) - math.erfc(side * b)) + 1e-300
    at_a, at_b = math.exp(-0.5 * a * a), math.exp(-0.5 * b * b)
    scale = 1 / (chance * math.sqrt(2 * math.pi))
    return 0.0, chance, (at_a - at_b) * scale * root, (a * at_a - b * at_b) * scale * precision


@compiled
def _filter(
    dynamics: tuple[Floats, ...],
    regressors: Floats,
    gaps: Floats,
    smooth: NDArray[np.intp],
    edges: Floats,
    rows: Floats,
    found: tuple[Floats, ...],
    work: Floats,
) -> None:
    """The covariance is `covariance`'s lower half + `pending` · g gᵀ, so that one pass both updates and predicts."""
    means, variances, decays, scalars = dynamics
    log_density, residual, surprise, state, volatilities, sds, gains = found
    count, states = edges.shape[2], means.shape[1]
    mean, g, h, kept, fresh, covariance = work[0], work[1], work[2], work[3], work[4], work[5:]
    for draw in range(len(means)):
        variance, decay, own = variances[draw], decays[draw], scalars[draw]
        noise, walk, outlier_size, shift_size = own[0] ** 2, own[1] ** 2, own[2] ** 2, own[3] ** 2
        for i in range(states):
            mean[i], g[i] = means[draw, i], 0.0
            for j in range(states):
                covariance[i, j] = 0.0
            covariance[i, i] = variance[i]
        for i in smooth:
            covariance[i + 1, i] = variance[i]
        pending, volatility, gap = 0.0, 1.0, -1.0

        for t in range(len(regressors)):
            # Predict: move the states on by the gap, and find g, their covariance with the row.
            z = regressors[t]
            if gaps[t] != gap:
                gap = gaps[t]
                for i in range(states):
                    kept[i] = math.exp(-decay[i] * gap)
                    fresh[i] = variance[i] * (1 - kept[i] ** 2)
                fresh[0] = walk * gap
            for i in smooth:
                x = decay[i] * gap
                mean[i] += x * mean[i + 1]
                g[i] += x * g[i + 1]
                for j in range(i):
                    covariance[i, j] += x * covariance[i + 1, j]
                covariance[i, i] += x * (2 * covariance[i + 1, i] + x * covariance[i + 1, i + 1])
                for j in range(i + 1, states):
                    covariance[j, i] += x * covariance[j, i + 1]
            for i in range(states):
                own_kept, own_g, own_z, total = kept[i], pending * g[i], z[i], 0.0
                for k in range(np.uint64(i)):  # An index without a sign needs no test, so the loop vectorises.
                    covariance[i, k] = entry = own_kept * kept[k] * (covariance[i, k] + own_g * g[k])
                    total += entry * z[k]
                    h[k] += entry * own_z
                covariance[i, i] = own_kept**2 * (covariance[i, i] + own_g * g[i]) + volatility * fresh[i]
                h[i] = total + covariance[i, i] * own_z
            for i in smooth:
                x, size = decay[i] * gap, volatility * variance[i]
                less, shared = size * kept[i] ** 2 * 2 * x * (1 + x), size * (1 - kept[i] ** 2 * (1 + 2 * x))
                covariance[i, i] -= less
                covariance[i + 1, i] += shared
                h[i] -= less * z[i]
                h[i + 1] += shared * z[i]
            expected, spread = 0.0, 0.0
            for i in range(states):
                mean[i] *= kept[i]
                g[i] = h[i]
                expected += mean[i] * z[i]
                spread += h[i] * z[i]
            spread = max(spread, 0.0) + volatility * noise

            if t >= count:  # A step ahead is taken to come out as expected.
                sds[draw, t - count], pending = math.sqrt(spread), -1 / spread
                for i in range(states):
                    gains[draw, t - count, i] = g[i] / math.sqrt(spread)
                continue

            # Weigh the cases.
            low, high = edges[0, draw, t] - expected, edges[1, draw, t] - expected
            usual_power, usual, usual_slope, usual_curve = _case(low, high, spread)
            outlier_power, outlier, outlier_slope, outlier_curve = _case(low, high, spread + outlier_size)
            shift_power, shift, shift_slope, shift_curve = _case(low, high, spread + shift_size)
            outlier_rate, shift_rate, zero = own[4] * rows[0, t], own[5] * rows[1, t], own[6] * rows[2, t]
            outlier_power = outlier_power if outlier_rate > 0 else -math.inf
            shift_power = shift_power if shift_rate > 0 else -math.inf
            top = 0.0 if zero > 0 else max(usual_power, max(outlier_power, shift_power))
            usual *= (1 - own[6]) * (1 - own[4] - own[5]) * math.exp(usual_power - top)
            outlier *= (1 - own[6]) * outlier_rate * math.exp(outlier_power - top)
            shift *= (1 - own[6]) * shift_rate * math.exp(shift_power - top)
            total = usual + outlier + shift + zero + 1e-300
            usual, outlier, shift = usual / total, outlier / total, shift / total
            log_density[draw, t] = top + math.log(total)
            residual[draw, t], surprise[draw, t] = usual * usual_slope * math.sqrt(spread), outlier + shift

            # Update. A shift also moves the level, so the update lies in the span of g and the first unit vector.
            slope = usual * usual_slope + outlier * outlier_slope + shift * shift_slope
            jump = shift * shift_size * shift_slope
            pending = usual * usual_curve + outlier * outlier_curve + shift * shift_curve - slope**2
            cross = shift * shift_size * shift_curve - slope * jump
            for i in range(states):
                mean[i] += slope * g[i]
                covariance[i, 0] += cross * g[i]
            mean[0] += jump
            covariance[0, 0] += cross * g[0] + shift * shift_size * (1 + shift_size * shift_curve) - jump**2
            volatility *= 1 + own[7] * usual * usual_curve * spread
            volatility = min(max(volatility, 1 / VOLATILITY_RANGE), VOLATILITY_RANGE)
            if t == count - 1:
                volatilities[draw] = volatility
                for i in range(states):
                    state[draw, i] = mean[i]
