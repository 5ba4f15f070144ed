"""The covariance between several outputs."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.linalg
from jax import Array
from scipy.spatial import KDTree

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import derived, untraced
from gpzoo._core.parameters import Floats, Parameter, Registry, Slot, parameter, whole_number
from gpzoo._core.partial_correlations import correlation_root, entries, is_full, uniform_prior
from gpzoo._core.types import AnyArray, Indices
from gpzoo._core.wording import listing
from gpzoo._data.inputs import Columns, Encoder, as_columns, column_spread
from gpzoo._data.levels import add_for_levels, checked_for_levels
from gpzoo.kernels._base import FiniteRank
from gpzoo.kernels._inner_product import checked_gram, require_semidefinite


class Coregion(FiniteRank):
    """A learned covariance between the levels of a column. Times another kernel, it models several related outputs.

    k(x, x') = amplitude[i] amplitude[j] correlation[i, j], where i and j are the levels of x and x'. The table is long:
    each row holds one observation of one output, so the outputs need not be seen at the same places. If their units
    differ, give the model `likelihoods.Gaussian(by=...)` on the same column. `Fit.correlations` shows what was learned.
    An output that was not seen in training cannot be predicted.

    Args:
        rank: The number of hidden factors that the outputs share, 1 by default. Each output also has a part of its own.
            If the factors would have as many parameters as a whole correlation matrix, any such matrix is allowed. So
            the default puts no limit on two or three outputs, and neither does a rank equal to their number.
        amplitude: Each output's standard deviation, in its own units: a number or a prior for all of them, or a dict of
            those by level. By default each is learned under a prior scaled to y, and the other factors of a product
            have no unit.
        correlation: A number for every pair, or a DataFrame with the levels as its index and columns, to fix the
            correlations. By default they are learned under a uniform prior.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The column that says which output a row is of, by name or position. It may hold text or numbers. By
            default it is the likelihood's `by`, or else the one column of text.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Coregion(amplitude={"zinc": 10.0, "lead": 2.0}, correlation=0.5)(["zinc", "lead"]).round(3).tolist()
        [[100.0, 10.0], [10.0, 4.0]]
    """

    rank: int = 1
    amplitude: Parameter = parameter("amplitude", vector=True, kw_only=True)
    correlation: float | pd.DataFrame | None = untraced(default=None, kw_only=True)

    _partial: AnyArray = derived(init=False)
    """The partial correlations, if they are learned."""
    _rows: AnyArray = derived(init=False)
    """A square root of a fixed correlation matrix, or else each level's place among the partial correlations."""

    _reads_levels: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("rank", whole_number(self.rank, "Coregion's rank"))
        self._set("amplitude", checked_for_levels(self.amplitude, "Coregion's amplitude"))
        if isinstance(self.correlation, pd.DataFrame):
            self._set("correlation", checked_gram(self.correlation, "Coregion's correlation", "levels"))
            if not np.allclose(np.diag(self.correlation), 1):
                raise InputError(
                    "Coregion's correlation must have ones on its diagonal. Give the scales as amplitude=."
                )
        elif self.correlation is not None:
            if isinstance(self.correlation, bool) or not isinstance(self.correlation, int | float | np.number):
                raise InputError(
                    "Coregion's correlation is a number, or a DataFrame with the levels as its index and columns. "
                    "Leave it out to learn it."
                )
            if not -1 <= self.correlation <= 1:
                raise InputError(f"Coregion's correlation is {self.correlation}, and must lie between -1 and 1.")

    def _claim_outputs(self, encoder: Encoder, by: str | None, inherited: Columns = None) -> Self:
        columns = (by or inherited) if self.columns is None else self.columns
        names = encoder.resolve(as_columns(columns), True, "Coregion")
        encoder.labels.update(names)
        return self._evolve(columns=tuple(names))

    def _register(self, encoder: Encoder, registry: Registry, inherited: Columns = None) -> Self:
        position = encoder.select_levels(as_columns(self.columns), "Coregion")
        levels, name = encoder.levels[position], self.name
        amplitude = add_for_levels(registry, f"{name}.amplitude", self.amplitude, levels, np.ones(len(levels)))
        bound = self._evolve(_positions=(position,), columns=None, amplitude=amplitude)
        if self.correlation is not None or len(levels) == 1:
            return bound._evolve(_rows=self._fixed_root(levels))
        prior = uniform_prior(len(levels), self.rank)
        partial = registry.add(f"{name}.correlation", prior, "correlation", prior)
        return bound._evolve(_partial=partial)._in_order(levels, levels, registry)

    def _fixed_root(self, levels: list[str]) -> Floats:
        if isinstance(self.correlation, pd.DataFrame):
            if absent := [level for level in levels if level not in self.correlation.index]:
                raise InputError(f"The correlation of {self.name} lacks the levels {listing(absent)}.")
            matrix = self.correlation.loc[levels, levels].to_numpy()
        else:
            matrix = np.where(np.eye(len(levels)), 1.0, self.correlation or 0.0)
            require_semidefinite(
                matrix, f"A correlation of {self.correlation} between each two of {len(levels)} levels"
            )
        eigenvalues, vectors = np.linalg.eigh(matrix)
        return np.asarray(vectors * np.sqrt(np.maximum(eigenvalues, 0)))

    def _in_order(self, levels: list[str], order: list[str], registry: Registry) -> Self:
        """This kernel with the levels taking their places in this order, and its partial correlations named so."""
        factors = order if is_full(len(order), self.rank) else [f"factor {i + 1}" for i in range(self.rank)]
        registry.learned[self._partial.index].labels = tuple(
            f"{factors[factor]}, {order[place]}" + f" | {listing(factors[:factor], 3)}" * bool(factor)
            for factor, place in zip(*entries(len(order), self.rank), strict=True)
        )
        return self._evolve(_rows=np.array([order.index(level) for level in levels]))

    def _anchored(self, encoder: Encoder, registry: Registry, others: list[int], y: Floats | None) -> Self:
        """This kernel with each factor's sign tied to an output that seems to follow it closely.

        The prior and the predictions are the same whichever is chosen. But an output that has nothing to do with its
        factor would leave the sign in doubt, and split the posterior in two.
        """
        levels = encoder.levels[self._positions[0]]
        if not isinstance(self._partial, Slot) or is_full(len(levels), self.rank):
            return self

        def choose() -> list[str]:
            if y is None or not others:
                return levels
            codes = encoder.matrix(self._positions)[:, 0].astype(int)
            eigenvalues, vectors = np.linalg.eigh(_rough_correlations(encoder.matrix(others), codes, y))
            loadings = (vectors * np.sqrt(np.maximum(eigenvalues, 0)))[:, -self.rank :]
            leaders = [levels[code] for code in scipy.linalg.qr(loadings.T, pivoting=True)[2][: self.rank]]
            return leaders + [level for level in levels if level not in leaders]

        return self._in_order(levels, registry.decide(f"{self.name}.order", choose), registry)

    def _root(self) -> AnyArray:
        """A with AAᵀ the correlation matrix. NumPy parameters may have a leading axis of draws."""
        if self._partial is None:
            return self._rows
        return correlation_root(self._partial, len(self._rows), self.rank)[..., self._rows, :]

    def features(self, x: Array) -> Array:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x."""
        table: Array = jnp.asarray(self.amplitude)[..., None] * self._root()
        return jax.nn.one_hot(x[:, 0].astype(int), len(table)) @ table  # Its gradient is quicker than indexing's.


def _rough_correlations(x: Floats, codes: Indices, y: Floats) -> Floats:
    """Between the levels, from each row's nearest neighbour in each other level. The diagonal is zero."""
    x, z, counts = x / column_spread(x), np.zeros(len(y)), np.bincount(codes)
    members = [np.flatnonzero(codes == code) for code in range(len(counts))]
    for rows in members:
        z[rows] = (y[rows] - y[rows].mean()) / (y[rows].std() or 1.0)
    some = np.concatenate([rows[:: 1 + len(rows) // 500] for rows in members])
    sums = np.array(
        [np.bincount(codes[some], z[some] * z[rows[KDTree(x[rows]).query(x[some])[1]]]) for rows in members]
    )
    trust = counts / (counts + 10)  # A few rows can agree with anything.
    matrix = sums / np.bincount(codes[some]) * trust * trust[:, None]
    return np.asarray((matrix + matrix.T) / 2 * (1 - np.eye(len(counts))))
