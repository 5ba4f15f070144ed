"""`gz.Vecchia`, and the solver that it stands for."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from jax import Array

from gpzoo._core.checks import Check
from gpzoo._core.errors import InputError
from gpzoo._core.nodes import traced, untraced
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Indices
from gpzoo._core.wording import Option
from gpzoo._inference.solvers.base import Approximation, Covariance, Draw, Plan, Request, Saved, Solver
from gpzoo._inference.solvers.vecchia.blocks import batch_size
from gpzoo._inference.solvers.vecchia.checks import from_the_others, neighbour_checks
from gpzoo._inference.solvers.vecchia.likelihood import Conditionals, Table
from gpzoo._inference.solvers.vecchia.metric import Metric
from gpzoo._inference.solvers.vecchia.neighbours import NONE, Atlas
from gpzoo._runtime.memory import require_memory
from gpzoo.kernels import Kernel

_MOST_PADDED = 10_000
"""Beyond this many rows, padding costs more than compiling."""
_SKETCH = 8000
"""The blocks in the sample on which a search begins."""
_LEAST_SKETCHED = 3 * _SKETCH


@dataclass(frozen=True)
class Vecchia(Approximation):
    """An approximate solver for maps and other data with many rows, few columns and fine detail.

    The rows are put in an order that fills the region evenly, and each is conditioned on only its m nearest among
    those before it (Vecchia 1988, Guinness 2018). For n rows that costs O(nm³) time and O(nm) memory, and with
    m = n − 1 it is exact. The kernel decides what is near, so the columns may have any units. It serves any kernel on
    some numeric column, with Gaussian noise. The fit warns if more neighbours would tell it much more.

    Args:
        m: The number of neighbours of each training row, 30 by default. A smooth function under much noise needs more.
        predict: The number of training rows that each new point is predicted from, 4m by default. Some are the
            nearest, some ring the gap that the point lies in, and some lie at ever greater distances.

    Example:
        >>> import numpy as np
        >>> import gpzoo as gz
        >>> x = np.linspace(0, 5, 40)
        >>> model = gz.GP(gz.kernels.Matern(1.0, 1.0), gz.likelihoods.Gaussian(0.01), mean=0)
        >>> fit = gz.fit(model, x, np.sin(x), solver=gz.Vecchia(10))
        >>> fit.predict([1.6]).mean.round(1).tolist()
        [1.0]
    """

    m: int = 30
    predict: int | None = None

    _latent_methods: ClassVar[tuple[str, ...]] = ("exact",)
    _alternatives: ClassVar[str] = (
        "Vecchia needs Gaussian noise and exact inference. For many rows of another kind use gz.Inducing(m) or "
        "gz.HilbertSpace(m), or model log y as Gaussian."
    )
    _needs_noise: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "m", whole_number(self.m, "The number of neighbours"))
        if self.predict is not None:
            count = whole_number(self.predict, "The number of neighbours in a prediction")
            object.__setattr__(self, "predict", count)

    def _plan(self, request: Request, saved: Saved) -> Plan:
        if request.needs.cross_validates:
            raise InputError(f"{Option('hyper', 'loo')} does not suit Vecchia. Use another method, or another solver.")
        x, n = request.x, len(request.x)
        m, length = max(1, min(self.m, n - 1)), request.length if n <= _MOST_PADDED else n
        size, in_prediction = batch_size(m + 1, length), min(self.predict or 4 * self.m, n)
        entries = max(size * m**2, batch_size(in_prediction, 1) * in_prediction**2)
        memory = length * (12.0 * m + 200) + 24.0 * entries * (2 + request.terms)
        require_memory(memory, f"{self} on {n:,} rows", "Use fewer neighbours.")

        atlas = Atlas(Metric.of(request.kernel, x, m, saved.get("column_weights")), x, saved.get("order"))
        places = np.full(n + 1, length, np.int32)  # Its last entry, at NONE, is the blank row after all the others.
        places[atlas.tour] = np.arange(n)
        table, sketch = _tables(atlas, places, m, size)
        solver = Neighbours(table, sketch, atlas, places, in_prediction)
        value = 2e-5 + length * (m**2 * (1e-9 + 1.5e-9 * request.terms) + 1e-11 * m**3 + 2e-7)
        reason = f"asked for: each row is conditioned on {m} neighbour{'s' * (m > 1)}"
        return Plan(solver, request.rows(length, atlas.order[atlas.tour]), reason, memory, 2.5 * value, value)


def _tables(atlas: Atlas, places: Indices, m: int, size: int) -> tuple[Table, Table | None]:
    """The table of all the blocks, and for many rows that of a sample of them, which comes first among the batches.

    The sample favours the early rows, since they are few and they alone tell of long lengthscales.
    """
    n, length = atlas.n, int(places[NONE])
    chances = np.minimum(_SKETCH / 2 / np.sqrt(n * (atlas.tour + 1.0)), 1.0)
    sampled = (np.random.default_rng(0).random(n) < chances) & (n >= _LEAST_SKETCHED)
    own = np.argsort(~sampled, kind="stable")
    rows = np.full((size * -(-length // size), m + 1), length, np.int32)
    rows[:n, :m], rows[:n, m], rows[n:length, m] = places[atlas.earlier(m, atlas.tour[own])], own, np.arange(n, length)
    rows = np.ascontiguousarray(rows.reshape(-1, size, m + 1).transpose(0, 2, 1))

    def table(weights: Floats) -> Table:
        filled = np.pad(weights, (0, len(rows) * size - len(weights))).reshape(-1, size)
        return Table(rows, filled, np.int32(-(-len(weights) // size)))

    return table(np.ones(length)), table(1 / chances[sampled]) if sampled.any() else None


class Neighbours(Solver):
    table: Table = traced()
    sketch: Table | None = untraced()
    atlas: Atlas = untraced()
    places: Indices = untraced()
    """For each rank in the atlas, where its row is in the solver's order."""
    in_prediction: int

    name: ClassVar[str] = "vecchia"
    uses_blas: ClassVar[bool] = False
    is_local: ClassVar[bool] = True

    @property
    def m(self) -> int:
        return int(self.table.rows.shape[1] - 1)

    def saved(self) -> Saved:
        return {"column_weights": self.atlas.metric.weights, "order": self.atlas.order}

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        return Conditionals(kernel, x, jitter, self.table, self.in_prediction)

    def located(self, x: Floats) -> Floats:
        ranks = self.atlas.around(x.reshape(-1, x.shape[-1]), self.in_prediction)
        return np.concatenate([x, self.places[ranks].reshape(*x.shape[:-1], -1)], -1)

    def sketched(self) -> Self:
        return self if self.sketch is None else self._evolve(table=self.sketch)

    def adapted(self, kernel: Kernel, x: Floats) -> Saved | None:
        metric = Metric.of(kernel, x, self.m)
        return None if metric.resembles(self.atlas.metric) else {"column_weights": metric.weights}

    def checks(self, draw: Draw) -> list[Check]:
        return neighbour_checks(self, draw)

    def leave_one_out(self, draw: Draw, rows: slice) -> tuple[Floats, Floats] | None:
        return from_the_others(self, draw, rows) if self.atlas.n > 1 else None
