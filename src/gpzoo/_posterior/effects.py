"""What each column, and each term of the kernel, does to the function."""

import numpy as np
import pandas as pd

from gpzoo._core.parameters import Floats
from gpzoo._data.inputs import kind_of
from gpzoo._inference.setup import Setup
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.mixtures import Normals
from gpzoo._posterior.parts import Components, Part, as_names
from gpzoo._posterior.prediction import Prediction
from gpzoo.kernels._components import select
from gpzoo.kernels._slope import formulas

_DRAWS = 32
_MOST_POINTS = 30_000
"""The most rows at which the function's mean is taken, for one result."""
_MOST_JOINT_POINTS = 1200
_MOST_VALUES = 40


class _Means(Prediction):
    """A prediction of the function's mean alone, which for many points is far cheaper than its variance."""

    def _latent(self, points: slice) -> tuple[Floats, Floats, Floats]:
        x, levels = self._setup.encoder.encode(self._frame.iloc[points])
        return self._posterior.marginals(x, levels, self._part, self._draws, means_only=True)

    def by_draw(self) -> Floats:
        return np.concatenate([batch.latent.mean for batch in self._batches()], axis=1)


def columns_of(setup: Setup, component: Components = None) -> list[str]:
    """Return the columns that the function depends on, or else that these of its terms do."""
    kernel, part = setup.bound.kernel, Part(as_names(component))
    terms = part.terms(kernel)
    parts = [
        one for formula, on in formulas(select(kernel, terms or None), terms != ()) if on for one in formula._walk()
    ]
    positions = {position for one in parts for position in one._positions or ()}
    if terms is None or terms != part.names:
        positions |= set(setup.bound.mean._positions or ())
    names = setup.encoder.names(sorted(positions))
    return [name for name in setup.frame if name in names]


def total_sobol(posterior: Posterior, seed: int) -> pd.Series:
    """Return each column's total Sobol index for the function's posterior mean, by Jansen's (1999) estimator."""
    from scipy.stats import qmc

    frame, read = posterior.setup.frame, columns_of(posterior.setup)
    shares = pd.Series(0.0, [name for name in frame if name not in posterior.setup.encoder.hidden], name="importance")
    if not read:
        return shares
    power = int(np.clip(np.log2(_MOST_POINTS / (len(read) + 1)), 9, 11))
    places = (qmc.Sobol(2 * len(read), rng=seed).random_base2(power) * len(frame)).astype(int)
    drawn = [frame[name].sort_values().array[place] for name, place in zip(2 * read, places.T, strict=True)]
    base = frame.iloc[np.zeros(len(places), int)].assign(**dict(zip(read, drawn, strict=False)))
    changed = [base.assign(**{name: values}) for name, values in zip(read, drawn[len(read) :], strict=True)]
    means = _Means(posterior, pd.concat([base, *changed]), draws=_DRAWS).by_draw().mean(0)
    means = means.reshape(len(read) + 1, len(places), -1)
    variance = means.var(axis=(0, 1)).sum()
    if variance > 1e-24 * np.mean(means**2):
        shares[read] = ((means[1:] - means[0]) ** 2).sum(-1).mean(1) / (2 * variance)
    return shares


def _combined(prediction: Prediction, weights: Floats) -> Normals:
    """Return the distribution of these weighted sums of the function, which are the rows of `weights`."""
    each = [(weights @ mean, ((weights @ spread) * weights).sum(1)) for mean, spread, _ in prediction._each_joint()]
    mean, variance = map(np.array, zip(*each, strict=True))
    return Normals(mean, np.maximum(variance, 0.0))


def centred(posterior: Posterior, rows: pd.DataFrame, component: Components) -> Normals:
    """Return some terms of the function at these rows, less their average over the rows.

    Terms can trade a constant with each other and with the mean, so their own levels say nothing.
    """
    # Many rows are taken a block at a time, each with the same few rows, whose average stands for that of all.
    few = np.arange(len(rows)) if len(rows) <= 300 else np.random.default_rng(0).choice(len(rows), 300, replace=False)
    blocks = np.array_split(np.setdiff1d(np.arange(len(rows)), few), -(-len(rows) // _MOST_JOINT_POINTS))
    mean, variance = np.zeros((2, len(posterior.thinned(_DRAWS)), len(rows)))
    for block in blocks:
        chosen = np.concatenate([few, block])
        weights = np.eye(len(chosen)) - (np.arange(len(chosen)) < len(few)) / len(few)
        found = _combined(Prediction(posterior, rows.iloc[chosen], component, _DRAWS), weights)
        mean[:, chosen], variance[:, chosen] = found.mean, found.variance
    return Normals(mean - mean.mean(1, keepdims=True), variance)


def values_along(setup: Setup, column: str, component: Components = None) -> tuple[pd.Series, bool]:
    """Return the values at which to take a column's effect, and whether they are levels."""
    values = setup.frame[column].dropna().drop_duplicates()
    codings = {feature.coded for feature in setup.encoder.features if feature.name == column}
    if kind_of(values) == "text" or codings == {True}:
        return values[values.isin(setup.frame[column].value_counts().index[:_MOST_VALUES])], True
    if codings == {True, False} and len(values) <= _MOST_VALUES:
        return values.sort_values(), False
    count = 300 if set(columns_of(setup, component)) <= {column} else _MOST_VALUES
    return pd.Series(values.min() + (values.max() - values.min()) * np.linspace(0, 1, count), name=column), False


def effect(posterior: Posterior, values: pd.Series, component: Components = None, centre: bool = False) -> Normals:
    """Return the function at these values of one column, averaged over the training rows' values of the others.

    This is Friedman's (2001) partial dependence. With `centre` it is less its average over the values.
    """
    frame, name = posterior.setup.frame, str(values.name)
    is_alone = set(columns_of(posterior.setup, component)) <= {name}
    others = frame.iloc[np.random.default_rng(0).permutation(1 if is_alone else len(frame))]

    def crossed(most: int) -> pd.DataFrame:
        some = others.iloc[: max(most // len(values), 1)]
        return some.iloc[np.tile(np.arange(len(some)), len(values))].assign(**{name: values.array.repeat(len(some))})

    # The band needs a joint distribution, and so fewer rows. It is then a little too wide, if anything.
    rows, contrast = crossed(_MOST_JOINT_POINTS), np.eye(len(values)) - centre / len(values)
    count = len(rows) // len(values)
    found = _combined(Prediction(posterior, rows, component, _DRAWS), np.repeat(contrast, count, axis=1) / count)
    if count == len(others):
        return found
    means = _Means(posterior, crossed(_MOST_POINTS), component, _DRAWS).by_draw()
    return Normals(means.reshape(len(means), len(values), -1).mean(2) @ contrast, found.variance)
