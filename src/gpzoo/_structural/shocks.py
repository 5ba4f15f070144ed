"""Which rows were outliers or shifts of level, given the rows after them too.

The filter judges each row by the earlier ones alone. Here each suspect row is given a spike or a step as a regressor,
and the evidence with it is weighed against that without. Those that are accepted stay in the model for the next.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from gpzoo._core.parameters import Floats
from gpzoo._structural.model import LONG, Prior, SeriesModel, Term
from gpzoo._structural.sampler import climb

_KINDS = ("outlier", "shift")
_SUSPECT = 2.3
"""A row is a suspect if the errors from there on have a mean of so many standard errors."""
_NEAR = 2
"""A shift's probability is that of a shift within so many rows of the one that it is dated by."""
_MOST_SUSPECTS, _MOST_ACQUITTALS = 200, 4
_MANY_ZEROS = 0.1
_CLEAR = 6.0
"""Log odds beyond these are not worth another search for the hyperparameters."""


class Shock(NamedTuple):
    """An outlier or a shift at a row, with its size in the units of y."""

    row: int
    kind: str
    probability: float = 1.0
    size: float = 0.0


class _Hypothesis:
    """The model with some shocks taken as known, and with no others where `may_shock` says so."""

    def __init__(self, model: SeriesModel, shocks: Sequence[Shock], may_shock: Floats) -> None:
        rows = np.arange(len(model.steps))[:, None]
        marks = [(rows == row if kind == "outlier" else rows >= row).astype(float) for row, kind, *_ in shocks]
        terms = [
            Term(s.kind, s.kind, mark, model.others[f"{s.kind}.amplitude"])
            for s, mark in zip(shocks, marks, strict=True)
        ]
        self.model = dataclasses.replace(model, terms=(*model.terms, *terms))
        self.shocks, self.may_shock = shocks, may_shock

    def densities(self, z: Floats) -> Floats:
        found, values = self.model.filter(z, may_shock=self.may_shock).log_density, self.model.values(z)
        for row, kind, *_ in self.shocks:
            found[:, row] += np.log(values[f"{kind}.rate"][:, 0])
        return found

    def height(self, z: Floats) -> float:
        return float(self.densities(z[None]).sum() - z @ z / 2)


def find_shocks(model: SeriesModel, z: Floats) -> list[Shock]:
    """Return the shocks that are likelier than not, in order of time, given a typical draw of the hyperparameters."""
    count, found, acquittals = len(model.y), list[Shock](), 0
    # A forecast is better for expecting few shifts. Whoever looks for them expects about one.
    model = dataclasses.replace(model, others={**model.others, "shift.rate": Prior(min(4 / count, 0.1), 0.1)})
    if model.scale.zeros(model.y) < _MANY_ZEROS:  # A rare zero, as after a stock-out, may then be an outlier.
        model = dataclasses.replace(model, scale=dataclasses.replace(model.scale, lower=-np.inf))
    may_shock, is_tried = np.ones((2, count)), np.zeros(count, bool)
    z = _adapted(_Hypothesis(model, [], may_shock), z)
    for _ in range(_MOST_SUSPECTS):
        suspicion = np.where(is_tried, 0.0, _suspicion(_Hypothesis(model, found, may_shock), z))
        row = int(suspicion.argmax())
        if suspicion[row] < _SUSPECT or acquittals == _MOST_ACQUITTALS:
            break
        near = [at for at in range(max(row - _NEAR, 1), min(row + _NEAR + 1, count)) if may_shock[1, at]]
        closed, is_tried[row] = may_shock.copy(), True
        closed[0, row] = closed[1, near] = 0.0
        options = [[], [Shock(row, "outlier")], *([Shock(at, "shift")] for at in near)]
        chances, starts = _weigh([_Hypothesis(model, found + option, closed) for option in options], z)
        best = 1 if chances[1] > chances[2:].sum() else 2 + int(chances[2:].argmax())
        probability = chances[1] if best == 1 else chances[2:].sum()
        if probability > 0.5:
            shock, acquittals = options[best][0]._replace(probability=float(probability)), 0
            found.append(shock)
            may_shock[_KINDS.index(shock.kind), shock.row], is_tried[shock.row] = 0.0, True
            z = _adapted(_Hypothesis(model, found, may_shock), starts[best])
        else:
            acquittals += 1
    return sorted(_with_sizes(_Hypothesis(model, found, may_shock), z))


def _suspicion(hypothesis: _Hypothesis, z: Floats) -> Floats:
    """How far each row stands out, alone or as the first of a run of errors on one side."""
    filtered = hypothesis.model.filter(z[None], may_shock=hypothesis.may_shock)
    errors, surprise = filtered.residual[0], filtered.surprise[0]
    runs = [np.abs(np.convolve(errors, np.ones(length))[length - 1 :]) / np.sqrt(length) for length in (1, 3, 6)]
    return np.asarray(np.max([*runs, 10 * surprise], axis=0))


def _weigh(hypotheses: Sequence[_Hypothesis], z: Floats) -> tuple[Floats, list[Floats]]:
    """The chances of no shock, an outlier and a shift at each place, each at hyperparameters that suit it."""
    heights, starts = np.array([one.height(z) for one in hypotheses]), [z] * len(hypotheses)
    for group in ([1], list(range(2, len(hypotheses)))):
        if group and heights[0] - 2 * _CLEAR < heights[group].max() < heights[0] + _CLEAR:
            z_better = _adapted(hypotheses[group[int(heights[group].argmax())]], z)
            if z_better is not z:
                heights[0] = max(heights[0], hypotheses[0].height(z_better))
                for one in group:
                    heights[one], starts[one] = hypotheses[one].height(z_better), z_better
    return special.softmax(heights), starts


def _adapted(hypothesis: _Hypothesis, z: Floats) -> Floats:
    """The hyperparameters that suit a hypothesis. One shock hardly moves those of a long series."""
    return z if len(hypothesis.model.y) >= LONG else climb(hypothesis.densities, z).z


def _with_sizes(hypothesis: _Hypothesis, z: Floats) -> list[Shock]:
    model, shocks = hypothesis.model, hypothesis.shocks
    state, power = model.filter(z[None], may_shock=hypothesis.may_shock).state[0], model.values(z[None])["power"].item()
    y = model.y[[shock.row for shock in shocks]]
    without = model.scale.inverse(model.scale.forward(y, power) - state[len(state) - len(shocks) :], power)
    sizes = y - without
    return [shock._replace(size=float(size)) for shock, size in zip(shocks, sizes, strict=True)]
