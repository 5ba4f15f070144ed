"""The distribution function of y under a mixture of many draws, at a cost that does not grow with the draws.

Let G(f) = P(Y ≤ y | f), and let P be the distribution function of f over all the draws. Then
P(Y ≤ y) = ∫ G dP. P is tabulated once for each point, so each y needs G at a few dozen values of f only.

Where the likelihood has learned parameters, G differs from draw to draw. It is then interpolated between a few values
of those parameters, and each of these values gets its own share of P.
"""

import jax
import numpy as np
from scipy.ndimage import correlate1d
from scipy.special import ndtr, ndtri

from gpzoo._core.parameters import Floats, Slot, bind
from gpzoo._core.types import Indices
from gpzoo.likelihoods._base import Known, Likelihood, at_rows

_NODES = 64
"""The values of f at which P is tabulated, and at which G is evaluated."""
_TAIL = 1e-9
"""The probability that f lies beyond the values at which G is evaluated, from any one draw."""
_MIDPOINT = np.array([1, -8, 37, 37, -8, 1]) / 60
"""Weights on G at the six nodes around a cell, with which the sum of G ΔP over the cells has a sixth-order error."""
_AT_ONCE = 250_000
"""The most values in one working array."""


def _slots(likelihood: Likelihood) -> list[Slot]:
    leaves = jax.tree.leaves(likelihood, is_leaf=lambda leaf: isinstance(leaf, Slot))
    return [leaf for leaf in leaves if isinstance(leaf, Slot)]


def own_slots(likelihood: Likelihood) -> set[int]:
    """Return the positions, among a model's learned parameters, of those that belong to the likelihood."""
    return {slot.index for slot in _slots(likelihood)}


def can_collapse(likelihood: Likelihood) -> bool:
    """Say whether the likelihood has few enough learned numbers to interpolate between."""
    return len(own_slots(likelihood)) <= 2 and not any(slot.shape for slot in _slots(likelihood))


def _interpolation(draws: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the Gauss nodes of a sample, and each node's Lagrange polynomial at each draw, as (nodes, draws)."""
    centred = draws - draws.mean()
    basis = np.linalg.qr(np.vander(centred, min(count, len(np.unique(draws))), increasing=True))[0]
    nodes, vectors = np.linalg.eigh(basis.T @ (centred[:, None] * basis))
    polynomials = (basis @ vectors).T
    return nodes + draws.mean(), polynomials * polynomials.sum(1, keepdims=True)


def _cubic(table: Floats, at: Floats) -> Floats:
    """Interpolate each row of the table at that row's fractional positions."""
    first = np.clip(at.astype(int) - 1, 0, _NODES - 4)
    (a, b, c, d), t = (np.take_along_axis(table, first + i, 1) for i in range(4)), at - first
    return np.asarray(a + t * (b - a + (t - 1) / 2 * (c - 2 * b + a + (t - 2) / 3 * (d - 3 * c + 3 * b - a))))


def _around_drop(nodes: Floats, g: Floats) -> Floats:
    """Return new nodes for each row, which span all the change in G and are closest where it is steepest."""
    changes = np.abs(np.diff(g))
    steepest = changes.argmax(1)
    ends = (changes.cumsum(1) <= 1e-9).sum(1), _NODES - 1 - (changes[:, ::-1].cumsum(1) <= 1e-9).sum(1)
    left, right, *span = (nodes[np.arange(len(g)), index] for index in (steepest, steepest + 1, *ends))
    centre, scale = (left + right) / 2, right - left
    first, last = np.arcsinh((span - centre) / scale)
    return np.asarray((centre + scale * np.sinh(np.linspace(first, last, _NODES))).T)


class Collapsed:
    """The tables of P for a batch of points. `mean` and `variance` are those of f, with the shape (draws, points)."""

    def __init__(
        self, mean: Floats, variance: Floats, likelihood: Likelihood, values: list[Floats], known: Known
    ) -> None:
        self.likelihood, self.known = likelihood, known
        own, shares = own_slots(likelihood), np.full((1, len(mean)), 1 / len(mean))
        self.parameters: dict[int, Floats] = {}
        for index in sorted(own):
            is_positive = values[index].min() > 0
            line = np.log(values[index]) if is_positive else values[index]
            nodes, polynomials = _interpolation(line, min(3 + int(np.ceil(5 * line.std() / len(own))), 14))
            self.parameters = {i: np.repeat(earlier, len(nodes)) for i, earlier in self.parameters.items()}
            self.parameters[index] = np.tile(np.exp(nodes) if is_positive else nodes, len(shares))
            shares = (shares[:, None] * polynomials).reshape(-1, len(mean))
        # The nodes are f = centre + scale sinh(u) for evenly spaced u: close in the bulk, and far apart in the tails.
        sd, self.centre = np.sqrt(variance), np.median(mean, axis=0)
        self.scale = 2 * np.maximum(np.quantile(np.hypot(sd, mean - self.centre), 0.25, axis=0), 1e-100)
        offset, reach = mean - self.centre, np.maximum(-ndtri(_TAIL * len(mean)) * sd, 2 * self.scale)
        self.ends = np.array([(offset - reach).min(0), (offset + reach).max(0)])
        self.first, last = np.arcsinh(1.3 * self.ends / self.scale)
        self.step = (last - self.first) / (_NODES - 1)
        blocks = np.array_split(np.arange(mean.shape[1]), -(-mean.size * _NODES // _AT_ONCE))
        self.tables = np.concatenate([shares @ self._each_draw(offset[:, at], sd[:, at], at) for at in blocks])
        self.totals = shares.sum(1)

    def _offsets(self, points: Indices, nodes: Floats) -> Floats:
        """Return f less the centre at these positions, which may be fractional, in each point's table."""
        return np.asarray(
            self.scale[points, None] * np.sinh(self.first[points, None] + self.step[points, None] * nodes)
        )

    def _each_draw(self, offset: Floats, sd: Floats, points: Indices) -> Floats:
        """Return each draw's distribution function of f at the nodes, as (points, draws, nodes).

        A normal that is narrower than the spacing of the nodes would fall between them. It is widened to that spacing,
        and two terms of an Edgeworth series give it back its first five moments.
        """
        wide = np.maximum(sd, 0.8 * self.step[points] * np.hypot(self.scale[points], offset))
        excess = (1 - (sd / wide) ** 2).T[..., None]
        z = (self._offsets(points, np.arange(float(_NODES)))[:, None] - offset.T[..., None]) / wide.T[..., None]
        z = np.clip(z, -9, 9)
        return np.asarray(
            ndtr(z) + np.exp(-z * z / 2) / np.sqrt(8 * np.pi) * excess * z * (1 - excess * (z * z - 3) / 4)
        )

    def cdf(self, y: Floats, points: Indices) -> Floats:
        """Return P(Y ≤ y) at the points with these positions."""
        size = max(1, _AT_ONCE // self.tables[0].size)
        parts = [self._integrate(y[i : i + size], points[i : i + size]) for i in range(0, len(y), size)]
        return np.clip(np.concatenate(parts), 0, 1)

    def _integrate(self, y: Floats, points: Indices) -> Floats:
        """Return ∫ G dP, summed over the shares of P. Each pair of a point and a share is a row of the arrays here."""
        pair, share = np.indices((len(y), len(self.totals))).reshape(2, -1)
        point, result = points[pair], np.zeros(len(pair))
        rows, nodes = np.arange(len(pair)), np.tile(np.arange(float(_NODES)), (len(pair), 1))
        table = self.tables[point, share]
        for _ in range(6):
            at = point[rows]
            f = self.centre[at, None] + self._offsets(at, nodes).clip(*self.ends[:, at, None])
            likelihood = bind(self.likelihood, {i: value[share[rows], None] for i, value in self.parameters.items()})  # type: ignore[arg-type]
            given = likelihood._distribution(f, at_rows(self.known, (at, None)))
            g = given.cdf(y[pair[rows], None])
            inside = (correlate1d(g, _MIDPOINT, mode="nearest")[:, 1:] * np.diff(table)).sum(1)
            result[rows] = g[:, 0] * table[:, 0] + inside + g[:, -1] * (self.totals[share[rows]] - table[:, -1])
            # Where G drops faster than the nodes resolve, as for large counts, they are laid again around the drop.
            drops = np.abs(np.diff(g))
            again = ((drops > 0.2) & (drops * abs(np.diff(table)) > 1e-8)).any(1)
            if not again.any():
                break
            rows, nodes = rows[again], _around_drop(nodes[again], g[again])
            table = _cubic(self.tables[point[rows], share[rows]], nodes)
        return np.asarray(result.reshape(len(y), -1).sum(1))
