"""Whether a model suits its data: a test of the leave-one-out residuals for each usual kind of misfit.

A check fails only if its misfit is both significant and large enough to matter, since with enough rows every model is
significantly wrong.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from gpzoo._core.parameters import Floats
from gpzoo._core.wording import listing
from gpzoo._data.inputs import kind_of
from gpzoo._diagnostics.residuals import Residuals, chi_squared
from gpzoo._inference.periodogram import periodogram
from gpzoo._posterior.draws import Posterior

LEVEL = 0.012
"""Each check's chance of a false alarm. There are at most six, which makes 7% in all."""
LEAST_ROWS = 10
_LEAST_SHARE = 0.01
"""A pattern matters if it explains this share of the residuals' variance."""
_MOST_LEVELS = 32
_PEAKS = 8


class _Test(NamedTuple):
    """One of the tests within a check, with what to say if it fails."""

    p_value: float
    matters: bool
    message: str
    tries: float = 1.0
    """The number of tests that it was the best of."""


def _calibration(residuals: Residuals) -> Iterator[_Test]:
    likelihood = residuals.setup.model.likelihood
    if likelihood._outcome.labels:
        yield _calibration_of_classes(residuals)
        return
    z, inflation = residuals.z, residuals.inflation
    sd, skew, rows = float(np.sqrt(np.mean(z**2))), float(stats.skew(z)), len(z) / inflation
    below = stats.chi2.cdf(rows * sd**2, rows)
    if sd < 1:
        remedy = "Let the noise be learned, or widen its prior downwards."
    elif likelihood._outcome.counts:
        remedy = "Allow for more scatter with lk.NegativeBinomial(), or add k.White() to the kernel."
    else:
        remedy = "Let the noise be learned, or widen its prior, or add k.White() to the kernel."
    message = f"The errors are {sd:.2f} times the size that the predictions claim. {remedy}"
    yield _Test(2 * min(below, 1 - below), abs(np.log(sd)) > 0.1, message)
    remedy = "Choose another family with lk.Distribution."
    if likelihood._outcome.counts:
        remedy = "Try lk.NegativeBinomial(), or lk.ZeroInflated around the likelihood."
    elif skew > 0 and likelihood._outcome.real and residuals.setup.y.min() > 0 and not residuals.setup.model.transform:
        remedy = 'Try transform="log", or lk.Gamma().'
    message = f"The errors are lopsided, with a skewness of {skew:.2f}. {remedy}"
    # A few outliers would swamp the test, and have a check of their own.
    standard = stats.zscore(stats.zscore(z).clip(-3, 3))
    terms = standard**3 - 3 * standard
    statistic = terms.mean() * np.sqrt(rows / max(terms.var(), 4.0))
    yield _Test(2 * stats.norm.sf(abs(statistic)), abs(terms.mean()) > 0.25, message)


def _calibration_of_classes(residuals: Residuals) -> _Test:
    """Compare the log score with the one that the probabilities themselves expect."""
    p = residuals.left_out.moments()[0]
    p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    logs = np.log(p.clip(1e-12))
    surprise = (p * logs).sum(1, keepdims=True) - logs
    excess = surprise[np.arange(len(p)), residuals.setup.y.astype(int)].sum()
    # Leaving a row out costs up to a nat for each direction that is learned, whatever the spread of the probabilities.
    z = excess / np.sqrt((p * surprise**2).sum() + 2 * p.shape[1])
    message = (
        "The class probabilities are too confident. Add k.White() to the kernel, or look for wrong labels."
        if excess > 0
        else "The class probabilities are too cautious. Widen the amplitude's prior, and use EP in place of Laplace."
    )
    return _Test(2 * stats.norm.sf(abs(z)), abs(excess) > 0.02 * len(p), message)


def _heavy_tails(residuals: Residuals) -> Iterator[_Test]:
    likelihood = residuals.setup.model.likelihood
    if likelihood._outcome.labels or residuals.setup.n < 2 * LEAST_ROWS:
        return
    z, remedy = residuals.z, "choose a family with heavier tails through lk.Distribution"
    if likelihood._outcome.counts or likelihood._is_gaussian:
        remedy = "use lk.NegativeBinomial()" if likelihood._outcome.counts else "use lk.StudentT()"
    worst = listing(np.argsort(-np.abs(z))[:3].tolist())
    message = f"Some errors are far larger than the rest, most of all in rows {worst}. Check those rows, or {remedy}."
    statistic = stats.kurtosistest(z).statistic / np.sqrt(residuals.inflation)
    yield _Test(stats.norm.sf(statistic), stats.kurtosis(z) > 0.5, message)


def _basis(column: pd.Series, degree: int) -> Floats:
    """Return centred polynomials in the column's ranks, or indicators of its commonest labels."""
    if kind_of(column) == "text":
        labels = column.value_counts().index[:_MOST_LEVELS].to_numpy()
        basis = (column.to_numpy()[:, None] == labels).astype(float)
    else:
        ranks = (2 * column.rank(pct=True) - 1).fillna(0.0).to_numpy()
        basis = np.polynomial.legendre.legvander(ranks, min(degree, column.nunique() - 1))[:, 1:]
    return np.asarray(basis - basis.mean(0))


def _changing_noise(residuals: Residuals) -> Iterator[_Test]:
    likelihood = residuals.setup.model.likelihood
    if likelihood._outcome.labels:
        return
    sizes = np.minimum(np.abs(residuals.z), 3.0)
    sizes -= sizes.mean()

    def test(basis: Floats, subject: str, remedy: str) -> _Test:
        terms = basis * sizes[:, None]
        statistic, degrees = chi_squared(terms.sum(0), terms.T @ terms * residuals.inflation)
        if not likelihood._is_gaussian:
            remedy = "a term of k.White() times k.Modulated, or another likelihood"
        message = f"The size of the errors changes with {subject}. Try {remedy}."
        return _Test(stats.chi2.sf(statistic, degrees), statistic - degrees > _LEAST_SHARE * len(sizes), message)

    for name, column in residuals.columns.items():
        remedy = f'lk.Gaussian(by="{name}")' if kind_of(column) == "text" else "lk.Heteroscedastic()"
        yield test(_basis(column, 3), f'"{name}"', remedy)
    # A flat function's predictions differ only by the row that each leaves out, and would seem to predict its error.
    if residuals.mean.var() > np.median(residuals.variance):
        yield test(_basis(pd.Series(residuals.mean), 1), "the prediction", 'transform="log", or lk.Heteroscedastic()')


def _time(residuals: Residuals) -> tuple[str, Floats] | None:
    """Return the name and the values of the column of dates, or else of the only numeric input, if there is one."""
    encoder, columns = residuals.setup.encoder, residuals.columns
    read = {one.name: i for i, one in enumerate(encoder.features) if not one.coded and one.name in columns}
    names = [name for name in read if kind_of(columns[name]) != "number"] or list(read)
    if len(names) != 1 or columns[names[0]].nunique() < LEAST_ROWS:
        return None
    return names[0], encoder.matrix([read[names[0]]])[:, 0]


def _structure_in_time(residuals: Residuals) -> Iterator[_Test]:
    found = _time(residuals)
    if found is None or residuals.setup.functions > 1:
        return
    name, time = found
    # The rows of each series are each other's neighbours. Labels that only mark a few days do not make a series.
    labels = [column for _, column in residuals.columns.items() if kind_of(column) == "text"]
    is_panel = 2 * len(np.unique(time)) <= len(time)
    order = np.lexsort([time, *(column.factorize()[0] for column in labels if is_panel)])

    def neighbours(values: Floats) -> Floats:
        found = np.zeros_like(values)
        found[order[1:]] += values[order[:-1]] / 2
        found[order[:-1]] += values[order[1:]] / 2
        return found

    z, excess = residuals.quadratic_test(neighbours)
    message = f'Errors that are neighbours along "{name}" are alike. Add a rough term, such as k.Matern(nu=0.5).'
    yield _Test(stats.norm.sf(z), excess > 0.05, message)

    span = float(np.ptp(time))
    step = span / min(len(np.unique(time)) - 1, 2**15)
    cells = 1 if np.allclose(np.diff(np.unique(time)), step) else 4
    periods = periodogram(time, residuals.alpha, step / cells).peaks(2 * step, span / 3, _PEAKS)
    if periods:
        angles = [2 * np.pi * (time - time.min()) / period for period in periods]
        tests = residuals.score_tests([np.column_stack([np.cos(angle), np.sin(angle)]) for angle in angles])
        (statistic, degrees), period = max(zip(tests, periods, strict=True))
        unit = "" if kind_of(residuals.columns[name]) == "number" else f" {residuals.setup.model.time_unit}s"
        message = f'The errors repeat every {period:.4g}{unit} along "{name}". Add k.Periodic(period={period:.4g}).'
        # A periodogram that is searched between its natural frequencies has about three chances for each of them.
        yield _Test(stats.chi2.sf(statistic, degrees), statistic > _LEAST_SHARE * len(time), message, 1.5 * span / step)


def _structure_in_a_column(residuals: Residuals) -> Iterator[_Test]:
    columns, unused = residuals.columns, residuals.setup.encoder.unused()
    if columns.empty or residuals.setup.functions > 1:
        return
    tests = residuals.score_tests([_basis(column, 4) for _, column in columns.items()])
    for (name, column), (statistic, degrees) in zip(columns.items(), tests, strict=True):
        term = f'k.{"Categorical" if kind_of(column) == "text" else "Matern"}(columns="{name}")'
        ignored = ", which the model does not read" if name in unused else ""
        message = f'The errors have a pattern in "{name}"{ignored}. Add {term} to the kernel.'
        yield _Test(stats.chi2.sf(statistic, degrees), statistic - degrees > _LEAST_SHARE * len(column), message)


def _too_many_zeros(residuals: Residuals) -> Iterator[_Test]:
    setup = residuals.setup
    likelihood = setup.model.likelihood
    is_exact = np.broadcast_to(likelihood._censoring(setup.known) == 0, setup.n)
    zeros = int(((setup.observed == 0) & is_exact).sum())
    if likelihood._outcome.counts and is_exact.all():
        p = residuals.left_out.cdf(np.zeros(setup.n))
        z = (zeros - 0.5 - p.sum()) / np.sqrt(p @ (1 - p) + 1e-300)
        p_value = max(stats.norm.sf(z), stats.poisson.sf(zeros - 1, p.sum()) if p.sum() < 10 else 0.0)
        message = (
            f"{zeros:,} counts are zero, where the model expects {p.sum():,.0f}. Put lk.ZeroInflated around the "
            "likelihood, or use lk.NegativeBinomial()."
        )
        yield _Test(p_value, zeros - p.sum() > _LEAST_SHARE * setup.n, message)
    elif likelihood._outcome.real and zeros:
        # Rounding repeats other values too.
        other = int(np.unique(setup.observed[setup.observed != 0], return_counts=True)[1].max(initial=0))
        message = (
            f"{zeros:,} values are exactly zero, which a density cannot explain. If y cannot fall below zero, mark "
            'those rows in a column, and use lk.Censored with side="left", or a likelihood of counts.'
        )
        yield _Test(stats.binom.sf(zeros - 1, zeros + other, 0.5), zeros > 2 * other + _LEAST_SHARE * setup.n, message)


_CHECKS: dict[str, Callable[[Residuals], Iterator[_Test]]] = {
    "calibration": _calibration,
    "heavy tails": _heavy_tails,
    "changing noise": _changing_noise,
    "structure in time": _structure_in_time,
    "structure in a column": _structure_in_a_column,
    "too many zeros": _too_many_zeros,
}


def check_model(posterior: Posterior, seed: int) -> pd.DataFrame:
    """Return a row for each check that applies to this model and these rows."""
    rows = []
    if posterior.setup.n >= LEAST_ROWS and np.ptp(posterior.setup.y) > 0:
        posterior.setup.require_unchanged()
        residuals = Residuals(posterior.in_one_piece, seed)
        rows = [_judged(name, tests) for name, check in _CHECKS.items() if (tests := list(check(residuals)))]
    table = pd.DataFrame(rows, columns=["check", "passed", "message", "p_value"])
    return table.astype({"passed": bool, "p_value": float})


def _judged(name: str, tests: list[_Test]) -> tuple[str, bool, str, float]:
    """Judge a check by the most significant of its tests that matter, with Bonferroni's allowance for their number."""
    p_values = np.minimum([test.p_value * test.tries * len(tests) for test in tests], 1.0)
    ranked = [(float(p_values[i]), tests[i]) for i in np.argsort(p_values, kind="stable")]
    for p_value, test in ranked:
        if p_value < LEVEL and test.matters:
            return name, False, test.message, p_value
    least = ranked[0][0]
    return name, True, "The misfit is too small to matter." if least < LEVEL else "No misfit was found.", least
