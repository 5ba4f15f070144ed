"""Kernels for tables, whose columns hold numbers in any units, and labels, and differ in how much they matter."""

import math
from dataclasses import field
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from scipy.special import ndtri

from gpzoo._core.errors import InputError, unknown
from gpzoo._core.nodes import derived
from gpzoo._core.parameters import (
    Floats,
    Kind,
    Parameter,
    Registry,
    Slot,
    about,
    checked,
    mostly_one,
    parameter,
    shape_of,
)
from gpzoo._core.types import AnyArray
from gpzoo._data.frames import holds_text
from gpzoo._data.inputs import Columns, Encoder, as_columns
from gpzoo._data.ranks import log_floor, mid_ranks
from gpzoo.kernels._base import Kernel, Level
from gpzoo.kernels._distance import squared_distance, weighted_gaps
from gpzoo.kernels._stationary import smooth_matern

MOST_COLUMNS = 1000
_SPREAD, _DF = 1 / 3, 4.0
"""The scale and the degrees of freedom of a column's log relevance, by default."""
_KNOTS = 32
_SAMPLE = 2000
"""The quantiles of a column that stand for all its values when its transform is chosen."""


class _OverColumns(Kernel):
    """A kernel that brings each column to a common scale, and then weighs it by a relevance."""

    amplitude: Parameter = parameter("amplitude")
    relevance: Parameter = parameter("weight", vector=True, kw_only=True)
    labels: Columns = field(default=None, kw_only=True)

    _coded: tuple[bool, ...] = derived(init=False, role="static")
    _measures: AnyArray = derived(init=False)
    """A row for each column of numbers, with what its transform has taken from the training rows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("labels", as_columns(self.labels))

    def _measure(self, values: Floats, name: str, encoder: Encoder) -> list[float]:
        """Return that row for a column's training values."""
        raise NotImplementedError

    def _named(self, encoder: Encoder, columns: Columns) -> list[str]:
        return encoder.resolve(as_columns(columns), False, type(self).__name__) if columns else []

    def _select(self, encoder: Encoder, columns: Columns) -> tuple[int, ...]:
        names = self._named(encoder, columns) or [name for name in encoder.frame if name not in encoder.hidden]
        if len(names) > MOST_COLUMNS:
            raise InputError(f"{type(self).__name__} takes up to {MOST_COLUMNS:,} columns, not {len(names):,}.")
        if shape_of(self.relevance) not in ((), (len(names),)):
            raise InputError(f"{self.name}.relevance has shape {shape_of(self.relevance)}, for {len(names)} columns.")
        labels = self._among(encoder, self.labels, names) | encoder.labels
        coded = [name in labels or holds_text(encoder.frame[name]) for name in names]
        return tuple(encoder.select([n], c, type(self).__name__)[0] for n, c in zip(names, coded, strict=True))

    def _among(self, encoder: Encoder, chosen: Columns, names: list[str]) -> set[str]:
        """Return the names of the chosen columns, once they are known to be among the kernel's own."""
        for name in self._named(encoder, chosen):
            if name not in names:
                raise unknown(f"column of {self.name}", name, names)
        return set(self._named(encoder, chosen))

    def _slot(self, argument: str, kind: Kind, encoder: Encoder, registry: Registry) -> Parameter:
        if argument != "relevance":
            return super()._slot(argument, kind, encoder, registry)
        given, names = self.relevance, encoder.names(self._positions)
        if isinstance(given, dist.Distribution) and not given.shape():
            with jax.enable_x64(True):
                given = given.expand((len(names),))
        slot = registry.add(f"{self.name}.relevance", given, kind, mostly_one(len(names), _SPREAD, _DF), names)
        if isinstance(slot, Slot) and not registry.learned[slot.index].is_derived:
            registry.learned[slot.index].keeps_prior = registry.learned[slot.index].is_pooled = True
        return slot

    def _register(self, encoder: Encoder, registry: Registry, inherited: Columns = None) -> Self:
        bound = super()._register(encoder, registry, inherited)
        coded = tuple(encoder.features[position].coded for position in bound._positions)
        numbers = [position for position, is_coded in zip(bound._positions, coded, strict=True) if not is_coded]

        def choose() -> list[list[float]]:
            return [self._measure(encoder.values[p], encoder.features[p].name, encoder) for p in numbers]

        measures = np.array(registry.decide(f"{self.name}.columns", choose), float)
        # The names have done their work, and folds that differ in them can share compiled code.
        return bound._evolve(_coded=coded, _measures=measures, labels=None, logs=None)

    def _is_coded(self, position: int) -> bool:
        return self._coded[self._positions.index(position)]

    def _numbers(self, values: Array) -> Array:
        """Return the entries along the last axis that belong to columns of numbers."""
        return values[..., np.flatnonzero(~np.array(self._coded))]

    def _weights(self) -> Array:
        """Return each column's squared relevance, over the number of columns."""
        return jnp.broadcast_to(jnp.asarray(self.relevance), len(self._coded)) ** 2 / len(self._coded)

    def _unlike(self, x1: Array, x2: Array) -> Array:
        """Return, for each pair of rows, the total weight of the labels in which they differ."""
        labels = np.flatnonzero(self._coded)
        return weighted_gaps(x1[:, labels], x2[:, labels], self._weights()[labels])


def _centre_and_unit(values: Floats) -> list[float]:
    """A column with two values gets the gap that two labels have, however rare one of them is."""
    unit = np.ptp(values) / math.sqrt(2) if len(np.unique(values)) == 2 else values.std()
    return [float(values.mean()), float(unit) or 1.0]


class TableLinear(_OverColumns):
    """A prior over linear models of a table: a slope for each column of numbers, and an offset for each label.

    k(x, x') = amplitude² Σ relevance² z z' / d, summed over the d columns. z is a number in standard deviations from
    its training mean, and for labels z z' is 1 if they are equal and 0 if not. This is the term that extrapolates.

    Args:
        amplitude: The function's standard deviation if every relevance is 1, in the units of y. A number fixes it, a
            distribution is its prior, and by default it is learned under a prior scaled to y.
        relevance: How much each column matters, without a unit: a number, a list or a prior. By default each is
            learned under a prior that holds most near 1, and lets a few stand out: its logarithm is Student-t, with 4
            degrees of freedom and a scale of 1/3. A relevance's prior counts under every `hyper=`.
        labels: Columns of numbers to take as labels. By default only text is.
        logs: Columns that enter by their logarithm. Zero is allowed: if the training rows hold it, the logarithm
            levels off near their small positive values. By default there are none.
        reach: The number of standard deviations beyond which a line goes no further. Under a log link it keeps a wild
            input from giving an astronomical y. By default there is no such limit.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all of them, up to 1,000.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.TableLinear(1.0, relevance=1.0)([10.0, 20.0, 30.0]).round(2).tolist()[0]
        [1.5, 0.0, -1.5]
    """

    logs: Columns = field(default=None, kw_only=True)
    reach: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("logs", as_columns(self.logs))
        if not isinstance(checked(self.reach, "positive", "TableLinear's reach", vector=False), float | None):
            raise InputError("TableLinear's reach must be a number. It cannot be learned.")

    def _select(self, encoder: Encoder, columns: Columns) -> tuple[int, ...]:
        positions = super()._select(encoder, columns)
        self._among(encoder, self.logs, encoder.names([p for p in positions if not encoder.features[p].coded]))
        return positions

    def _measure(self, values: Floats, name: str, encoder: Encoder) -> list[float]:
        if name not in self._named(encoder, self.logs):
            return [0.0, *_centre_and_unit(values)]
        if values.min() < 0 or values.max() == 0:
            raise InputError(
                f'{self.name} takes the logarithm of "{name}", which is not positive. Take it out of logs=.'
            )
        return [log_floor(values), *_centre_and_unit(np.arcsinh(values / log_floor(values)))]

    def _slopes(self, x: Array) -> Array:
        floor, centre, unit = jnp.reshape(self._measures, (-1, 3)).T
        numbers = self._numbers(x)
        z = (jnp.where(floor > 0, jnp.arcsinh(numbers / jnp.where(floor > 0, floor, 1)), numbers) - centre) / unit
        z = z if self.reach is None else jnp.clip(z, -self.reach, self.reach)
        relevance = jnp.broadcast_to(jnp.asarray(self.relevance), len(self._coded))
        return jnp.asarray(self.amplitude * z * self._numbers(relevance) / math.sqrt(len(self._coded)))

    def _of_labels(self) -> Array:
        return self._weights()[np.flatnonzero(self._coded)].sum()

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        offsets = self.amplitude**2 * (self._of_labels() - self._unlike(x1, x2))
        return jnp.asarray(self._slopes(x1) @ self._slopes(x2).T + offsets)

    def variance(self, x: Array) -> Array:
        """Return the variance at each row of x, without white noise."""
        return jnp.asarray((self._slopes(x) ** 2).sum(1) + self.amplitude**2 * self._of_labels())

    def features(self, x: Array) -> Array | None:
        """Return the (n, M) matrix Φ with k = ΦΦᵀ at the rows of x, if no column holds labels."""
        return None if any(self._coded) else self._slopes(x)

    def _name_features(self, encoder: Encoder) -> list[str]:
        return self._indexed(f"scaled {name}" for name in encoder.names(self._positions))


class _Stationary(_OverColumns, Level):
    lengthscale: Parameter = parameter("positive")

    _usual_lengthscale: ClassVar[tuple[float, float]]

    def _default_prior(self, argument: str, kind: Kind, x: Floats) -> dist.Distribution:
        return about(*self._usual_lengthscale) if argument == "lengthscale" else about(1.0)


class TableMatern(_Stationary):
    """A prior over smooth functions of a table's numbers and labels, with interactions among them all.

    It is a Matérn 5/2 kernel in the distance r, where r² = Σ relevance² (u − u')² / (2 d lengthscale²), summed over
    the d columns. u is a number in standard deviations, after an inverse hyperbolic sine has drawn in any long tail
    that its training values have. For two labels (u − u')² is 2 if they differ. A column's own lengthscale is thus the
    common one over its relevance.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        lengthscale: The common lengthscale, without a unit: 1 is the usual distance between two rows. It is fixed or
            learned likewise, by default under `about(2)`.
        relevance: How much each column matters, without a unit: a number, a list or a prior. By default each is
            learned under a prior that holds most near 1, and lets a few stand out: its logarithm is Student-t, with 4
            degrees of freedom and a scale of 1/3. A relevance's prior counts under every `hyper=`.
        labels: Columns of numbers to take as labels. By default only text is.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all of them, up to 1,000.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.TableMatern(1.0, 1.0, relevance=1.0)(["a", "b"]).round(3).tolist()[0]
        [1.0, 0.524]
    """

    _usual_lengthscale: ClassVar[tuple[float, float]] = (2.0, 1.0)

    def _measure(self, values: Floats, name: str, encoder: Encoder) -> list[float]:
        """Choose the origin and the scale of the arcsinh that brings the column nearest to its normal scores."""
        some = np.quantile(values, np.linspace(0, 1, min(len(values), _SAMPLE)), method="nearest")
        sd, scores = values.std() or 1.0, ndtri(mid_ranks(some))
        choices = [(np.median(some), 1e3 * sd)]
        if len(np.unique(some)) > 2:
            origins = (np.median(some), some[0], some[-1])
            choices += [(origin, share * sd) for share in (3, 1, 0.3, 0.1, 0.03, 0.01) for origin in origins]

        def likeness(choice: tuple[float, float]) -> float:
            bent = np.arcsinh((some - choice[0]) / choice[1])
            # A column must gain more than chance would give it, or it stays as it is.
            return float((bent - bent.mean()) @ scores / (bent.std() or 1.0) + (choice is choices[0]))

        origin, scale = map(float, max(choices, key=likeness))
        return [origin, scale, _centre_and_unit(np.arcsinh((values - origin) / scale))[1]]

    def _evened(self, x: Array) -> Array:
        origin, scale, unit = self._measures.T
        return jnp.asarray(jnp.arcsinh((self._numbers(x) - origin) / scale) / unit)

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        square = self._unlike(x1, x2)
        if not all(self._coded):
            rates = self._numbers(jnp.broadcast_to(jnp.asarray(self.relevance), len(self._coded)))
            apart = squared_distance(rates * self._evened(x1), rates * self._evened(x2), 1.0)
            square += apart / (2 * len(self._coded))
        return jnp.asarray(self.amplitude**2 * smooth_matern(2.5, square / self.lengthscale**2))


class Mondrian(_Stationary):
    """A prior over rough functions of a table, which follows steps, thresholds and interactions as trees do.

    k(x, x') = amplitude² exp(−Σ relevance² |u − u'| / (d lengthscale)), summed over the d columns. u is a number's
    rank among its training values, from 0 to 1, and for two labels |u − u'| is 1 if they differ. It is the chance that
    two rows share a leaf of a random tree (Balog et al. 2016). Its functions have no slope, and stay level beyond the
    training range.

    Args:
        amplitude: The function's standard deviation, in the units of y. A number fixes it, a distribution is its prior,
            and by default it is learned under a prior scaled to y.
        lengthscale: The common lengthscale, without a unit: two rows usually lie about a third apart. It is fixed or
            learned likewise, by default under `about(3, 1.25)`.
        relevance: How much each column matters, without a unit: a number, a list or a prior. By default each is
            learned under a prior that holds most near 1, and lets a few stand out: its logarithm is Student-t, with 4
            degrees of freedom and a scale of 1/3. A relevance's prior counts under every `hyper=`.
        labels: Columns of numbers to take as labels. By default only text is.
        name: The prefix of its parameters' names, and its name as a component. By default it is named after its class.
        columns: The columns of x that it acts on, by name or position. By default, all of them, up to 1,000.

    Example:
        >>> from gpzoo import kernels as k
        >>> k.Mondrian(1.0, 1.0, relevance=1.0)([1.0, 2.0, 3.0, 500.0]).round(3).tolist()[0]
        [1.0, 0.779, 0.607, 0.472]
    """

    _usual_lengthscale: ClassVar[tuple[float, float]] = (3.0, 1.25)

    def _measure(self, values: Floats, name: str, encoder: Encoder) -> list[float]:
        """Write the rank as a sum of ramps between knots, and return their starts, widths and heights."""
        knots, firsts = np.unique(values, return_index=True)
        ranks = mid_ranks(values)[firsts]
        if len(knots) > _KNOTS + 1:
            kept = np.unique(np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], _KNOTS + 1)))
            knots, ranks = knots[kept], ranks[kept]
        ramps = np.array([knots[:-1], np.diff(knots), np.diff(ranks)])
        spare = np.tile([[0.0], [1.0], [0.0]], _KNOTS - ramps.shape[1])
        return [float(value) for value in np.hstack([ramps, spare]).ravel()]

    def _ranked(self, x: Array) -> Array:
        """Return x with each number replaced by its rank, less the least rank."""
        starts, widths, heights = jnp.reshape(self._measures, (-1, 3, _KNOTS)).swapaxes(0, 1)
        ranks = (heights * jnp.clip((self._numbers(x)[..., None] - starts) / widths, 0, 1)).sum(-1)
        return jnp.asarray(x).at[:, np.flatnonzero(~np.array(self._coded))].set(ranks)

    def covariance(self, x1: Array, x2: Array) -> Array:
        """Return the (n, m) matrix of the class's formula between the rows of x1 and those of x2."""
        gaps = weighted_gaps(self._ranked(x1), self._ranked(x2), self._weights() / self.lengthscale)
        return jnp.asarray(self.amplitude**2 * jnp.exp(-gaps))
