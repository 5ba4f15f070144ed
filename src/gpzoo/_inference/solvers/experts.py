"""`gz.LocalExperts`, and the division of a table's rows that it stands for."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NoReturn

import numpy as np

from gpzoo._core.errors import InputError
from gpzoo._core.nodes import untraced
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Indices
from gpzoo._core.wording import Option
from gpzoo._data.ranks import mid_ranks
from gpzoo._inference.solvers.base import Approximation, Plan, Request, Saved, Solver
from gpzoo._inference.solvers.dense import Dense
from gpzoo._inference.solvers.vecchia.metric import variogram
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels import Kernel

MOST_ROWS = 500_000
_IN_ONE = 3
"""Up to this many times an expert's size, one expert holds all the rows, at no greater cost."""
_CLUSTER = 20
_PROBES = 128


@dataclass(frozen=True)
class LocalExperts(Approximation):
    """An approximate solver for point estimates on large tables. With the kernels for tables it is the default there.

    The hyperparameters are learned exactly from m of the rows. A tree then divides the table into regions, along the
    columns that the learned kernel depends on most. Each region is predicted by an exact GP on m rows: its own, those
    around it, and some from the whole table. The time grows as nm² for n rows, and the memory as m². With up to 3m
    rows there is only one region, which has them all. It serves any kernel and likelihood, on up to 500,000 rows.

    Predictions may jump a little between regions. Joint draws take their correlations from the m rows alone. The fit
    has no marginal likelihood, and `check_model` looks at those m rows.

    Args:
        m: The number of rows in one exact GP, 2,000 by default. Under `Softmax` it is divided by the root of the number
            of classes, which keeps the cost alike.

    Example:
        >>> import numpy as np
        >>> import gpzoo as gz
        >>> x = np.linspace(0, 5, 200)
        >>> model = gz.GP(gz.kernels.Matern(1.0, 1.0), gz.likelihoods.Gaussian(0.01), mean=0)
        >>> fit = gz.fit(model, x, np.sin(x), hyper="map", solver=gz.LocalExperts(48))
        >>> fit.predict([1.6]).mean.round(1).tolist()
        [1.0]
    """

    m: int = 2000

    _is_dense_in_parts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "m", whole_number(self.m, "The number of rows in an expert", 24))

    def _size(self, request: Request) -> int:
        return min(int(self.m / math.sqrt(request.needs.functions)), len(request.x))

    def _plan(self, request: Request, saved: Saved) -> Plan:
        n, size = len(request.x), self._size(request)
        if request.needs.samples:
            raise InputError(f"LocalExperts serves point estimates only. Give {Option('hyper', 'map')}.")
        if n > MOST_ROWS:
            raise InputError(f"LocalExperts takes up to {MOST_ROWS:,} rows, and these are {n:,}. Fit a sample of them.")
        regions = Regions(request.x, size, saved.get("column_weights", np.ones(request.x.shape[1])))
        rest = "each prediction is from the rows of its own region and around it"
        reason = (
            f"the time of an exact fit grows with the cube of the rows, so the hyperparameters are learned from "
            f"{size:,} of the {n:,}, and {rest if regions.count > 1 else 'predictions are from them all'}"
        )
        return replace(
            Dense.offer(replace(request, x=request.x[:size])), solver=Experts(regions), rows=np.arange(n), reason=reason
        )


class Regions:
    """The leaves of a k-d tree over the training rows. Distances are between ranks, times each column's weight.

    Attributes:
        size: The number of rows that hyperparameters are learned from, and that each of several experts has.
        count: The number of regions.
        own: The training rows in each region, which differ in number by one at most.
    """

    def __init__(self, x: Floats, size: int, weights: Floats) -> None:
        self.x, self.size, self.weights = x, size, weights
        self._shuffled = np.random.default_rng(0).permutation(len(x))
        self._points = np.array([weight * mid_ranks(column) for weight, column in zip(weights, x.T, strict=True)], "f4")
        self._cuts: list[tuple[Indices, Floats]] = []
        """For each depth of the tree, the column and the threshold of each node."""
        self.own = [self._shuffled]
        while len(x) > _IN_ONE * size and max(map(len, self.own)) > size / 2:
            columns, thresholds, halves = zip(*map(self._halved, self.own), strict=True)
            self._cuts.append((np.array(columns), np.array(thresholds)))
            self.own = [half for pair in halves for half in pair]
        self.count = len(self.own)

    def _halved(self, rows: Indices) -> tuple[int, float, list[Indices]]:
        column = int(self._points[:, rows].std(1).argmax())
        low, high = halves = np.array_split(rows[np.argsort(self.x[rows, column], kind="stable")], 2)
        threshold = self.x[low[-1], column]
        # A new row with a value that both halves share goes to the half that has more of it.
        if (self.x[high, column] == threshold).sum() > (self.x[low, column] == threshold).sum():
            threshold = np.nextafter(threshold, -np.inf)
        return column, threshold, halves

    def of(self, x: Floats) -> Indices:
        """Return the region of each new row."""
        nodes = np.zeros(len(x), int)
        for columns, thresholds in self._cuts:
            nodes = 2 * nodes + (x[np.arange(len(x)), columns[nodes]] > thresholds[nodes])
        return nodes

    def _distances(self, rows: Indices) -> Floats:
        """Return the squared distance of every training row from the box that holds these."""
        total = np.zeros(len(self.x), "f4")
        for column in self._points:
            total += (column - column.clip(column[rows].min(), column[rows].max())) ** 2
        return np.asarray(total, float)

    def expert(self, region: int) -> Indices:
        """Return the rows that a region is predicted from: its own first, then some from anywhere, then the nearest."""
        own = self.own[region]
        if self.count == 1:
            return own
        distances = self._distances(own)
        distances[self._shuffled[: self.size // 6]], distances[own] = -1.0, np.inf
        others = self._shuffled[np.argsort(distances[self._shuffled], kind="stable")]
        return np.concatenate([own, others[: self.size - len(own)]])

    def sample(self) -> Indices:
        """Return as many rows as hyperparameters are learned from, at random."""
        return np.sort(self._shuffled[: self.size])

    def learning(self) -> Indices:
        """Return the rows that hyperparameters are learned from in the end.

        A small random sample has few close neighbours, and takes fine detail for noise. So half of these are in tight
        clusters. They are chosen by x alone, which leaves their likelihood exact.
        """
        if self.count == 1:
            return self.sample()
        chosen = np.zeros(len(self.x), bool)
        for centre in self._shuffled[: self.size // 2 // _CLUSTER]:
            chosen[np.argpartition(self._distances(centre[None]), _CLUSTER)[:_CLUSTER]] = True
        rest = self._shuffled[~chosen[self._shuffled]]
        chosen[rest[: self.size - chosen.sum()]] = True
        return np.flatnonzero(chosen)

    def weights_under(self, kernel: Kernel) -> Floats:
        """Return how much the function changes when each column moves by a tenth of its ranks."""
        x, places = self.x, np.random.default_rng(0).random(_PROBES) * 0.9
        rows = x[np.resize(self._shuffled, _PROBES)]
        here, there = (np.tile(rows, (x.shape[1], 1, 1)) for _ in range(2))
        for column, values in enumerate(x.T):
            ends = np.quantile(values, [places, places + 0.1], method="nearest")
            here[column, :, column], there[column, :, column] = ends
        call = compiled(variogram, kernel)
        return np.sqrt(np.maximum([call(*pair).mean() for pair in zip(here, there, strict=True)], 1e-300))


class Experts(Solver):
    """Stands for all the rows. The work is done on some of them at a time, by the dense solver."""

    regions: Regions = untraced()

    name: ClassVar[str] = "local_experts"

    def saved(self) -> Saved:
        return {"column_weights": self.regions.weights}

    def in_parts(self) -> Regions:
        return self.regions

    def covariance(self, *_: object) -> NoReturn:
        raise InputError(
            "This needs one GP on all the rows, and local experts have only some at a time. Fit fewer rows, or give "
            f"{Option('solver', 'dense')}."
        )
