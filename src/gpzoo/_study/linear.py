"""Linear, logistic and Poisson regression in NumPy, as baselines. With no columns, each predicts the training mean."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import optimize, special

from gpzoo._data.filling import with_gaps_filled
from gpzoo._data.inputs import kind_of
from gpzoo._study.folds import Fold
from gpzoo._study.metrics import Array

_MOST_LEVELS = 100


def design(frame: pd.DataFrame, fold: Fold) -> tuple[Array, Array]:
    """The training and the held-out rows as numbers, centred on the training rows.

    Numbers and dates are in standard deviations. Text becomes an indicator for each of its commonest levels.
    """
    columns = [np.zeros((len(frame), 0))]
    for _, column in with_gaps_filled(frame, fold.train, indicators=True).items():
        seen = column.iloc[fold.train]
        if seen.nunique() < 2:
            continue
        if kind_of(column) == "text":
            counts = seen.value_counts()
            levels = counts.index[counts > 1][:_MOST_LEVELS]
            columns.append(levels.get_indexer(column)[:, None] == np.arange(len(levels)))
        else:
            values = column - seen.min()
            values = np.asarray(values if kind_of(column) == "number" else values.dt.total_seconds(), float)
            columns.append(values[:, None] / values[fold.train].std())
    matrix = np.hstack(columns)
    matrix -= matrix[fold.train].mean(axis=0)
    return matrix[fold.train], matrix[fold.test]


def ridge(x: Array, y: Array, new: Array) -> tuple[Array, Array, int]:
    """The location, scale and degrees of freedom of Bayesian linear regression's Student-t prediction.

    The intercept and log σ have flat priors, and the slopes N(0, σ²/λ) with the λ of greatest evidence. With many rows
    for each column that is least squares and its prediction interval, and it stays sound with few.
    """
    centred, degrees = y - y.mean(), len(y) - 1
    u, singular, vt = np.linalg.svd(x, full_matrices=False)
    along, rotated = u.T @ centred, new @ vt.T
    penalties = np.logspace(-6, 8, 141)[:, None]
    left = penalties / (singular**2 + penalties)
    squares = ((centred - u @ along) ** 2).sum() + left @ along**2
    best = np.argmax(np.log(left).sum(axis=1) - degrees * np.log(np.maximum(squares, np.finfo(float).tiny)))
    precision = singular**2 + penalties[best]
    # With more columns than rows, a new row also reaches directions in which the prior is all that is known.
    unseen = ((new - rotated @ vt) ** 2).sum(axis=1) / penalties[best]
    leverage = 1 / len(y) + (rotated**2 / precision).sum(axis=1) + unseen
    scale = np.sqrt(squares[best] / max(degrees, 1) * (1 + leverage))
    return y.mean() + rotated @ (singular * along / precision), scale, max(degrees, 1)


def _penalised(x: Array, intercepts: Array, loss: Callable[[Array], tuple[float, Array]]) -> Callable[[Array], Array]:
    """Minimise loss(b + xW) + ½‖W‖² from these intercepts b, and return the map from rows to b + xW."""
    shape = (1 + x.shape[1], len(intercepts))

    def objective(flat: Array) -> tuple[float, Array]:
        b, w = flat.reshape(shape)[0], flat.reshape(shape)[1:]
        value, slope = loss(b + x @ w)
        return value + (w**2).sum() / 2, np.vstack([slope.sum(axis=0), x.T @ slope + w]).ravel()

    start = np.vstack([intercepts, np.zeros((x.shape[1], len(intercepts)))]).ravel()
    found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-13, "maxiter": 1000})
    weights = found.x.reshape(shape)
    return lambda rows: np.asarray(weights[0] + rows @ weights[1:])


def logistic(x: Array, counts: Array, new: Array) -> Array:
    """The log probability of each class at the new rows. `counts` has a row's number of outcomes in each class.

    The penalty is scikit-learn's default, with one function for two classes and one for each class of more.
    """
    two, totals = counts.shape[1] == 2, np.log(np.maximum(counts.sum(axis=0), 0.5))

    def log_probabilities(f: Array) -> Array:
        return np.asarray(special.log_softmax(np.hstack([0 * f, f]) if two else f, axis=1))

    def loss(f: Array) -> tuple[float, Array]:
        logs = log_probabilities(f)
        return -(counts * logs).sum(), (counts.sum(axis=1, keepdims=True) * np.exp(logs) - counts)[:, int(two) :]

    return log_probabilities(_penalised(x, np.diff(totals) if two else totals, loss)(new))


def poisson(x: Array, y: Array, exposure: Array, new: Array) -> tuple[Array, float]:
    """Poisson regression's rate at the new rows, and the α of a variance μ + αμ² that matches its residuals."""

    def loss(f: Array) -> tuple[float, Array]:
        mean = exposure * np.exp(f[:, 0])
        return special.kl_div(y, mean).sum(), (mean - y)[:, None]

    log_rate = _penalised(x, np.log([max(y.sum(), 0.5) / exposure.sum()]), loss)
    fitted = log_rate(x)[:, 0]
    mean, spare = exposure * np.exp(fitted), max(len(y) - 1 - x.shape[1], len(y) / 2)
    excess = (((y - mean) ** 2).sum() * len(y) / spare - mean.sum()) / (mean**2).sum()
    # A far row's rate could overflow, and with no count above zero the fitted rate is zero.
    return np.exp(np.clip(log_rate(new)[:, 0], -20, fitted.max() + 5)), max(float(excess), 0.0)
