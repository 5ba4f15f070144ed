"""What an analyst asks first of a fit: how well it predicts, which columns matter, and whether the model suits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpzoo._core.wording import listing, quoted
from gpzoo._data.frames import holds_dates
from gpzoo._fit.result import Fit
from gpzoo._fit.scales import weighed_scales
from gpzoo._posterior.central_draw import CentralDraw
from gpzoo._posterior.draws import Posterior
from gpzoo._study.baselines import linear_scores
from gpzoo._study.folds import Fold
from gpzoo._study.metrics import LEVEL, Array

_LEAST_ROWS = 10
_FOLDS = 10
_MOST_SCORED = 5000
_MATTERS = 0.01
_MOST_NAMED = 6


@dataclass(frozen=True)
class Overview:
    """What `gz.overview` returns. It prints as a few sentences.

    Attributes:
        scores: A row for the GP and one for the linear model, with `rmse` and `coverage` for numbers, or `error_rate`
            and `log_loss` for classes. It is empty under 10 rows, and for censored y.
        columns_that_matter: The importance of up to six columns, from the greatest. It is empty for a model of one.
        failed_checks: The rows of `Fit.check_model` that did not pass.
        is_series: Whether the model reads dates, so that a left-out row is no test of a forecast.
    """

    scores: pd.DataFrame
    columns_that_matter: pd.Series
    failed_checks: pd.DataFrame
    is_series: bool

    def __str__(self) -> str:
        lines = []
        for name, row in self.scores.iterrows():
            if "rmse" in row:
                found = f"RMSE {row.rmse:.4g}, and {LEVEL:.0%} intervals hold {row.coverage:.1%}"
            else:
                found = f"{row.error_rate:.1%} wrong, and log loss {row.log_loss:.3f}"
            lines.append(f"  {f'{name}:':<{max(map(len, self.scores.index)) + 1}} {found}")
        if lines:
            lines.insert(0, f"On left-out rows, at the fitted hyperparameters{' (not a forecast)' * self.is_series}:")
        if len(self.columns_that_matter):
            shares = [f"{quoted(name)} ({share:.0%})" for name, share in self.columns_that_matter.items()]
            lines.append(f"The columns that matter, by their share of the function's variance: {listing(shares, 6)}.")
        lines += [f"The model may not suit the data ({c.check}). {c.message}" for c in self.failed_checks.itertuples()]
        return "\n".join(lines + ["No check of the model failed."] * self.failed_checks.empty)


def overview(fit: Fit) -> Overview:
    """Return what `gpzoo fit` prints last: the left-out error, the columns that matter, and any failed check.

    The GP predicts each row from the others, at the fitted hyperparameters or a central draw of them. Those have seen
    the row, which flatters it a little on a small table. The linear model is scored by 10-fold cross-validation. Both
    are scored on the same rows, which are 5,000 at most.

    Args:
        fit: The fitted model.

    Returns:
        A result that prints as sentences, with the tables `scores`, `columns_that_matter` and `failed_checks`.

    Example:
        >>> import gpzoo as gz, numpy as np
        >>> x = np.linspace(0, 6, 40)
        >>> fit = gz.fit(gz.GP(gz.kernels.Matern(1.0, 2.0), gz.likelihoods.Gaussian(0.01)), x, np.sin(x))
        >>> gz.overview(fit).scores.rmse.round(1).to_dict()
        {'GP': 0.0, 'linear model': 0.5}
    """
    fit = max(weighed_scales(fit), key=lambda pair: pair[1])[0]
    setup = fit._setup
    read = list(dict.fromkeys(feature.name for feature in setup.encoder.features))
    shares = fit.importance().nlargest(_MOST_NAMED) if len(read) > 1 else pd.Series(dtype=float)
    shares = shares[(shares >= _MATTERS) | (shares == shares.max())]
    is_series = any(holds_dates(setup.frame[name]) for name in read)
    return Overview(_scores(fit), shares, fit.check_model().query("not passed"), is_series)


def _scores(fit: Fit) -> pd.DataFrame:
    setup = fit._setup
    if setup.n < _LEAST_ROWS or np.any(setup.model.likelihood._censoring(setup.known)):
        return pd.DataFrame()
    order = np.random.default_rng(0).permutation(setup.n)
    tests = np.array_split(order[:_MOST_SCORED], _FOLDS)
    folds = [Fold(order[~np.isin(order, test)][: 4 * _MOST_SCORED], test) for test in tests]
    points = {"GP": _left_out(fit._posterior, np.concatenate(tests))} | linear_scores(fit.model, fit.x, fit.y, folds)
    means = pd.DataFrame({name: {key: np.mean(v) for key, v in one.items()} for name, one in points.items()}).T
    if setup.classes:
        return pd.DataFrame({"error_rate": means["error"], "log_loss": -means["log_density"]})
    return pd.DataFrame({"rmse": np.sqrt(means["squared_error"]), "coverage": means["covered"]})


def _left_out(posterior: Posterior, rows: Array) -> dict[str, Array]:
    """Score these rows, each predicted from the others."""
    setup = posterior.setup
    if len(posterior) > 1:
        posterior = Posterior(setup, posterior.theta[[CentralDraw(posterior).index]], posterior.start)
    found = posterior.inspect([0], lambda found: (found.leave_one_out, *found.cavities))
    density, mean, variance = (setup.in_row_order(part, axis=1)[:, rows] for part in found)
    known, y = {name: values[rows] for name, values in setup.known.items()}, setup.observed[rows]
    left_out = posterior.mixture(np.zeros(1, int), mean, variance, known)
    predicted = left_out.moments()[0]
    if setup.classes:
        return {"error": (predicted.argmax(1) if predicted.ndim > 1 else predicted > 0.5) != y, "log_density": density}
    lower, upper = (left_out.quantile(q) for q in ((1 - LEVEL) / 2, (1 + LEVEL) / 2))
    return {"squared_error": (predicted - y) ** 2, "covered": (lower <= y) & (y <= upper)}
