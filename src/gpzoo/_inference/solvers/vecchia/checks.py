"""Whether Vecchia's approximation has enough neighbours, and what it predicts for a row that is left out."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.checks import Check, at_most
from gpzoo._core.parameters import Floats
from gpzoo._core.types import Indices
from gpzoo._inference.solvers.base import IGNORED, Conditioning, Draw
from gpzoo._inference.solvers.vecchia.kriging import local_predictor
from gpzoo._inference.solvers.vecchia.neighbours import NONE, merged

if TYPE_CHECKING:
    from gpzoo._inference.solvers.vecchia.solver import Neighbours

_PROBES = 48
_MORE = 3
"""How many times as many neighbours stand for all the rows."""
_MOST_ADDED = 400
_NATS = 0.02
"""A row's conditional sd is then 2% wider than it could be."""
_WIDER = 0.2


def _variances(given: Conditioning, blocks: Array) -> tuple[Array, Array]:
    """For the last row of each block, the function's variance given each number of the others, and its noise's."""
    covariance = given.covariance
    noise = given.variance + covariance.nugget + 1e-12 * covariance.diagonal

    def one(rows: Array) -> tuple[Array, Array]:
        x = covariance.x[rows]
        matrix = covariance.kernel._gram(x, x) + jnp.diag(jnp.where(rows == NONE, IGNORED, noise[rows]))
        explained = (jnp.linalg.cholesky(matrix)[-1, :-1] ** 2).cumsum()
        return covariance.diagonal[rows[-1]] - explained, noise[rows[-1]]

    found: tuple[Array, Array] = jax.lax.map(one, blocks)
    return found


def _extended(used: Indices, more: Indices, own: Indices, width: int) -> Indices:
    """Blocks of ranks: the neighbours in use, then the further ones, and last the row itself."""
    lists = [np.where(part == own[:, None], NONE, part) for part in (used, more)]
    return np.column_stack([merged(lists, [1e9, 1.0], width), own])


def neighbour_checks(solver: "Neighbours", draw: Draw) -> list[Check]:
    """What more neighbours would add at some of the rows, by the model's variances. These checks only warn."""
    atlas, counts = solver.atlas, (solver.m, solver.in_prediction)
    ranks = np.linspace(0, atlas.n - 1, 2 * _PROBES + 1)[1::2].astype(int)
    x = draw.encoder.matrix()[atlas.order[ranks]]
    wider = [min(_MORE * count, count + _MOST_ADDED, atlas.n) for count in counts]
    # Neighbours at a distance matter too, so the further ones are drawn from every scale.
    distant = atlas.around(x, max(wider))
    before = merged(
        [atlas.earlier(wider[0], ranks), np.where(distant < ranks[:, None], distant, NONE)], [1, 1], wider[0]
    )
    pairs = (atlas.earlier(counts[0], ranks), before), (atlas.around(x, min(counts[1] + 1, atlas.n)), distant)
    blocks = np.vstack([_extended(used, more, ranks, max(wider)) for used, more in pairs])
    rows = np.where(blocks == NONE, NONE, solver.places[blocks])
    variances, noise = (np.split(part, 2) for part in draw.evaluate(_variances, rows))

    lost = _log_ratio(variances[0] + noise[0][:, None], counts[0]) / 2
    widening = np.expm1(_log_ratio(variances[1], counts[1]) / 2)
    causes = "That happens where the function is smooth beside the noise, repeats, or depends on many columns."
    few = f"The neighbours are too few, so the hyperparameters are less sure than they could be. {causes}"
    wide = f"A prediction has too few neighbours, so the function's sd is wider than it need be. {causes}"
    return [
        at_most(
            "nats that more neighbours would add to a row", lost, _NATS, f"{few} Raise m, or try gz.Inducing.", False
        ),
        at_most(
            "excess sd of the function", widening, _WIDER, f"{wide} Raise m or predict=, or try gz.Inducing.", False
        ),
    ]


def _log_ratio(variances: Floats, count: int) -> float:
    """The mean log ratio of the variance given so many neighbours to that given all of them."""
    return float(np.log(np.maximum(variances[:, count - 1], 1e-300) / np.maximum(variances[:, -1], 1e-300)).mean())


def _predicted(given: Conditioning, places: Array, near: Array) -> tuple[Array, Array]:
    covariance = given.covariance
    predict = local_predictor(covariance, given.residual, given.variance + covariance.nugget, near.shape[1])
    offset, variance = predict(covariance.kernel, jnp.hstack([covariance.x[places], near]), False)
    return offset + given.mean[places], variance + covariance.nugget[places]


def from_the_others(solver: "Neighbours", draw: Draw, points: slice) -> tuple[Floats, Floats]:
    """The function's mean and variance at these training rows, each predicted from its neighbours without itself.

    The approximate joint density gives a row's own variance well. The function's is that less the noise, which can
    leave nothing of it.
    """
    atlas, count = solver.atlas, min(solver.in_prediction, solver.atlas.n - 1)
    x, ranks = draw.encoder.matrix()[points], np.argsort(atlas.order)[points]
    near = _extended(atlas.around(x, count + 1), np.zeros((len(x), 0), int), ranks, count)[:, :-1]
    mean, variance = draw.evaluate(_predicted, solver.places[ranks], solver.places[near])
    return mean, np.maximum(variance, 0)
