"""What a panel teaches about its series: a prior for their hyperparameters, and the shapes of their seasons.

This is empirical Bayes one level up, in one step of EM from the default prior: the posteriors of some series, taken
together, are the prior of all.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gpzoo._core.parameters import Floats
from gpzoo._structural.model import Prior, SeriesModel, Term
from gpzoo._structural.terms import harmonics_of, waves

_DEFAULT_WEIGHT = 20
"""The default prior counts as so many series."""
_SHAPES = 3
_NOT_TAUGHT = ("bend.", "shift.", "outlier.amplitude", "power")
"""These decide the far future, or rare events, of which errors one step ahead say little."""


class Example(NamedTuple):
    """One series' posterior, as the panel learns from it.

    Attributes:
        moments: The mean and the mean square of each standardised hyperparameter. Counts and real numbers are apart.
        seasons: By whether y has a sign and by period, the coefficients of the season's waves over the series' size.
    """

    moments: Mapping[tuple[bool, str], tuple[float, float]]
    seasons: Mapping[tuple[bool, float], Floats]


def example_of(model: SeriesModel, z: Floats) -> Example:
    """Summarise draws of a series' posterior."""
    moments = {
        (model.scale.rounds, name): (float(draws.mean()), float((draws**2).mean()))
        for name, draws in zip(model.names, z.T, strict=True)
        if not name.startswith(_NOT_TAUGHT)
    }
    state = model.filter(z[:: max(1, len(z) // 16)]).state.mean(0)
    seasons = {
        _season_key(model, term.period): state[start : start + term.regressors.shape[1]] / _size(model)
        for term, start in zip(model.terms, model.starts, strict=False)
        if term.period
        and term.regressors.shape[1] == waves(np.zeros(1), term.period, harmonics_of(term.period))[1].size
    }
    return Example(moments, seasons)


def _season_key(model: SeriesModel, period: float) -> tuple[bool, float]:
    return model.scale.origin is None, round(period, 2)


def _size(model: SeriesModel) -> float:
    """What a season is in proportion to: a positive series' level, and otherwise its ups and downs."""
    scale = model.scale
    return model.priors["short.amplitude"].median if scale.origin is None else scale.typical - scale.origin


@dataclasses.dataclass(frozen=True)
class PanelPrior:
    """The prior that a panel teaches. With nothing taught it is the default one.

    Attributes:
        moments: The mean and the sd of each standardised hyperparameter, with the keys of an `Example`.
        seasons: Likewise, the mean of the series' seasons and then their principal components, as columns.
    """

    moments: Mapping[tuple[bool, str], tuple[float, float]] = dataclasses.field(default_factory=dict)
    seasons: Mapping[tuple[bool, float], Floats] = dataclasses.field(default_factory=dict)

    @classmethod
    def taught_by(cls, examples: Iterable[Example]) -> "PanelPrior":
        """Return the prior that these series teach."""
        seen, shapes = defaultdict(list), defaultdict(list)
        for example in examples:
            for key, pair in example.moments.items():
                seen[key].append(pair)
            for period, coefficients in example.seasons.items():
                shapes[period].append(coefficients)
        moments, seasons = {}, {}
        for key, pairs in seen.items():
            mean, square = np.mean([*pairs, *[(0.0, 1.0)] * _DEFAULT_WEIGHT], axis=0)
            moments[key] = float(mean), float(np.sqrt(square - mean**2))
        for period, rows in shapes.items():
            if len(rows) >= _DEFAULT_WEIGHT and len({len(row) for row in rows}) == 1:
                mean = np.mean(rows, axis=0)
                _, sizes, directions = np.linalg.svd(rows - mean, full_matrices=False)
                seasons[period] = np.c_[mean, (directions.T * sizes)[:, :_SHAPES] / np.sqrt(len(rows))]
        return cls(moments, seasons)

    def applied_to(self, model: SeriesModel, periods: Iterable[float]) -> SeriesModel:
        """Return the model under this prior. Of these `periods`, it gains the panel's seasons, however short it is."""
        terms, size = list(model.terms), _size(model)
        for period in periods:
            if (shapes := self.seasons.get(_season_key(model, period))) is None:
                continue
            columns = waves(model.steps, period, harmonics_of(period))[0]
            if columns.shape[1] == len(shapes):
                name = next((term.component for term in terms if term.period == period), "season")
                usual, other = columns @ shapes[:, :1], columns @ shapes[:, 1:]
                terms.append(Term(f"usual_{period:g}", name, usual, Prior(0.3 * size), mean=size))
                terms.append(Term(f"other_{period:g}", name, other, Prior(0.7 * size, 0.7)))
        taught = {name: moments for (rounds, name), moments in self.moments.items() if rounds == model.scale.rounds}
        return dataclasses.replace(model, terms=tuple(terms), taught=taught)
