"""The state-space solver for seasons, lines and regressors beside Matérn kernels, in O(n).

Each term of the kernel is a regression whose coefficients are constant, or drift as Matérn processes of one column.
A cycle's regressors are its harmonics. Every evaluation takes as many as its own parameters need, so that the
covariance of the observations is right to a factor of 1 + TOLERANCE in every direction. That holds if the variance τ
that is left out has Σ τ/dᵢ ≤ TOLERANCE, since the sum bounds the norm of D^−½ ΔK D^−½.
"""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gpzoo._core.types import AnyArray
from gpzoo._core.wording import listing
from gpzoo._inference.solvers.base import (
    IGNORED,
    Covariance,
    Density,
    Factor,
    Moments,
    Plan,
    Predictor,
    Refusal,
    Request,
    Solver,
    constant,
    gaussian,
    guarded,
    inner,
    prior,
    with_gradient,
)
from gpzoo._inference.solvers.dense import Cholesky, log_determinant
from gpzoo._inference.solvers.harmonics import Series, count_phases, needed, on_phases
from gpzoo._native.markov import Block, Cycle
from gpzoo._native.semiseparable import Term, Terms
from gpzoo._native.sweeps import seconds_a_row, sweeps
from gpzoo.kernels import Kernel

NOT_MARKOV = "the kernel is not made of Matérn kernels on one column, or cycles of fixed period, with any features"
TOLERANCE = 1e-7
_MOST_HARMONICS = 300
"""For one cycle. A drifting one has this over the order of its Matérn kernel, so that its state is no larger."""
_MOST_TERMS, _MOST_ORDER, _MOST_STATES = 12, 6, 2000


def _turns(cycle: Cycle) -> Array:
    return (cycle.time - cycle.time[0]) / cycle.period


def _grouped(blocks: Sequence[Block]) -> list[list[Block]]:
    """The blocks that make each term: one term for all that neither drift nor cycle, and one for each of the others."""
    blocks = [block.with_waves_as_features() for block in blocks]
    still = [block for block in blocks if not (block.columns or block.cycles)]
    return [[block] for block in blocks if block.columns or block.cycles] + [still] * bool(still)


def _width(block: Block) -> int:
    return 1 if block.features is None else int(block.features.shape[1])


class _Layout(NamedTuple):
    """One term, and where it comes from."""

    term: Term
    group: int
    """Its place in what `_grouped` gives."""
    series: Series | None


class _Sweeps(Factor):
    """It keeps no factors: each use runs the filter again, which costs no more than reading them would."""

    def __init__(self, covariance: "_SeasonalCovariance", d: Array) -> None:
        self.covariance, self.d = covariance, d
        self.log_det = -2 * covariance._log_value(jnp.zeros_like(d), d).value - len(d) * np.log(2 * np.pi)

    def solve(self, v: Array) -> Array:
        return -self.covariance.run(2, self.d, v[:, None])[2][:, 0] if v.ndim == 1 else jax.vmap(self.solve, 1, 1)(v)

    def inverse_diagonal(self) -> Array:
        return -2 * self.covariance.run(2, self.d, jnp.zeros((len(self.d), 1)))[3]


class _SeasonalCovariance(Covariance):
    def __init__(
        self, solver: "Seasonal", kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool
    ) -> None:
        super().__init__(kernel, x, jitter, differentiable)
        self.solver = solver
        self.steps = jnp.diff(solver.time(x), prepend=solver.time(x)[:1])
        self.tails: list[Array | None] = []
        """For each term with a cycle, the variance that is left out after each harmonic."""
        self.on_phases: Array | bool = True
        """Whether every row is at a phase where its cycles' series hold. The training rows always are."""
        groups = _grouped(kernel._blocks(x) or ())
        rates, table, loads, terms = [], [], [], []
        for term, group, series in solver.layouts:
            blocks, tails = groups[group], None
            if series:
                (cycle,) = blocks[0].cycles
                turns = _turns(cycle)
                shares, tails = (blocks[0].variance * part for part in series.shares(jnp.asarray(cycle.sharpness)))
                variances, angles = jnp.repeat(shares, 2)[1:], 2 * jnp.pi * (turns - turns.round())
                table.append(jnp.column_stack([jnp.cos(angles), jnp.sin(angles)]))
                self.on_phases &= not series.phases or on_phases(turns, series.phases)
            else:
                variances = jnp.concatenate([jnp.full(_width(block), block.variance) for block in blocks])
                table += [jnp.ones((len(x), 1)) if block.features is None else block.features for block in blocks]
                term = term._replace(width=len(variances))  # New levels of a column can add features.
            rates.append(sum(blocks[0].rates, jnp.zeros(())))
            loads += [derivative * variances for derivative in blocks[0].polynomial()]
            terms.append(term)
            self.tails.append(tails)
        self.terms, self.rates = tuple(terms), jnp.stack(rates)
        self.table, self.loads = jnp.hstack(table), jnp.hstack(loads)

    def truncation(self, d: Array) -> tuple[Array, Array]:
        """The features that each term needs beside noise d, and the error then, as a multiple of the tolerance."""
        scale, cycles = constant((1 / d).sum()) / TOLERANCE, sum(tails is not None for tails in self.tails)
        counts, error = [], jnp.zeros(())
        for term, tails in zip(self.terms, self.tails, strict=True):
            if tails is None:
                counts.append(jnp.asarray(float(term.width)))
                continue
            # However great the noise, a forecast of f needs the cycle's own variance.
            harmonics = ((tails * scale * cycles > 1) | (tails > TOLERANCE * tails[0]))[:-1].sum()
            counts.append(2.0 * harmonics + 1)
            error += constant(tails[harmonics]) * scale
        return jnp.stack(counts), error

    def run(self, passes: int, d: Array, r: Array, noise: Array | None = None) -> tuple[Array, ...]:
        """The results of `sweeps`, with the harmonics that are needed beside `noise`, or by default beside d."""
        counts, error = self.truncation(d if noise is None else noise)
        # Where `guarded` refuses the error, every result is NaN, and no time is spent on it.
        refusal = guarded(jnp.zeros(()), error).value
        counts, d = jnp.where(jnp.isnan(refusal), 1.0, counts), d + refusal
        arguments = constant((self.steps, self.rates, self.table, self.loads, counts, d, r))
        return tuple(sweeps(self.terms, passes)(*arguments))

    def _density(self, variances: Array, innovations: Array, d: Array) -> Density:
        totals = variances + constant(d)
        log_det = log_determinant(jnp.sqrt(totals), constant(self.diagonal))
        value, error = gaussian((innovations[:, 0] ** 2 / totals).sum(), log_det, len(d)), self.truncation(d)[1]
        return Density(guarded(value, error).value, error)  # A pivot that fails is for jitter to mend, not an error.

    def _log_value(self, r: Array, d: Array) -> Density:
        variances, innovations = self.run(1, d, r[:, None])
        return self._density(variances, innovations, d)

    def _log_density(self, r: Array, d: Array) -> Density:
        variances, innovations, *slopes = self.run(3, d, r[:, None])
        live = r[:, None], d, self.rates, self.table, self.loads
        value, error = self._density(variances, innovations, d)
        return Density(with_gradient(value, sum((a * b).sum() for a, b in zip(slopes, live, strict=True))), error)

    def between(self, u: Array, v: Array, d: Array) -> Array:
        # Beside noise D that dwarfs K, the log density of Dw has the gradient of wᵀKw/2. Two such give that of uᵀKv.
        sizes = [jnp.abs(w).max() + 1e-100 for w in (u, v)]
        huge, live = jnp.full(len(d), IGNORED), (self.rates, self.table, self.loads)
        plus, minus = (
            self.run(3, huge, IGNORED * (u / sizes[0] + sign * v / sizes[1])[:, None], d + self.nugget)[4:]
            for sign in (1, -1)
        )
        smooth = sum(((a - b) * x).sum() for a, b, x in zip(plus, minus, live, strict=True))
        return sizes[0] * sizes[1] * smooth / 2 + (u * v) @ self.nugget

    def _times(self, v: Array) -> Array:
        return self.kernel._gram(self.x, self.x) @ v  # Like `Cholesky` below, it serves only cross-validation.

    def _factor(self, d: Array) -> Factor:
        return Cholesky(self.kernel._gram(self.x, self.x), d, True) if self.differentiable else _Sweeps(self, d)

    def smooth(self, factor: Factor, r: Array) -> tuple[Array, Array]:
        if not isinstance(factor, _Sweeps):
            return super().smooth(factor, r)
        alpha = factor.solve(r)
        return alpha, r - (factor.d - self.nugget) * alpha

    def smooth_with_precision(self, factor: Factor, r: Array) -> tuple[Array, Array, Array]:
        if not isinstance(factor, _Sweeps):
            return super().smooth_with_precision(factor, r)
        along_r, along_d = self.run(2, factor.d, r[:, None])[2:4]  # The density's slopes hold all three.
        alpha = -along_r[:, 0]
        return alpha, r - (factor.d - self.nugget) * alpha, alpha**2 - 2 * along_d

    def _predictor(self, r: Array, d: Array) -> Predictor:
        def anywhere(kernel: Kernel, new: Array, joint: bool) -> tuple[Array, Array]:
            """As the dense solver does it, with the filter for the triangular solve. It costs O(n) for each point."""
            variances, innovations = self.run(1, d, jnp.column_stack([r, kernel._gram(self.x, new)]))
            whitened = innovations / jnp.sqrt(variances + d)[:, None]
            half = whitened[:, 1:]
            return whitened[:, 0] @ half, prior(kernel, new, joint) - inner(half, half, joint)

        def ahead(new: Array) -> tuple[Array, Moments]:
            """The filter runs on, over rows that say nothing."""
            n, order = len(r), jnp.argsort(self.solver.time(new))
            longer = _SeasonalCovariance(self.solver, self.kernel, jnp.vstack([self.x, new[order]]), 0.0, False)

            def moments() -> tuple[Array, Array]:
                rows = jnp.pad(d, (0, len(new)), constant_values=IGNORED), jnp.pad(r, (0, len(new)))[:, None]
                variances, innovations = longer.run(1, *rows)
                places = n + jnp.argsort(order)
                return -innovations[places, 0], variances[places]

            return (longer.steps[n] >= 0) & longer.on_phases, moments

        return self._with_forecasts(anywhere, ahead)


class Seasonal(Solver):
    position: int | None
    """The column of time, if any term drifts."""
    layouts: tuple[_Layout, ...]

    name: ClassVar[str] = "state_space"
    is_wide: ClassVar[bool] = True
    estimates_error: ClassVar[bool] = True
    uses_blas: ClassVar[bool] = False

    def time(self, x: AnyArray) -> AnyArray:
        return np.zeros(len(x)) if self.position is None else x[:, self.position]

    def covariance(self, kernel: Kernel, x: Array, jitter: Array | float, differentiable: bool) -> Covariance:
        return _SeasonalCovariance(self, kernel, x, jitter, differentiable)


def seasonal_plan(request: Request, blocks: Sequence[Block]) -> Plan | Refusal:
    """The plan for a kernel with these blocks, whose cycles hold NumPy arrays and whose features need only a shape."""
    if any(wave.features is None for block in blocks for wave in block.waves):
        return Refusal("an oscillator is combined with a season, a regressor or another column")
    blocks = [block.with_waves_as_features() for block in blocks]
    columns, cycles = {c for block in blocks for c in block.columns}, [c for block in blocks for c in block.cycles]
    if len(columns) > 1 or not (columns or cycles):
        return Refusal(NOT_MARKOV)
    if any(block.cycles and (len(block.cycles) > 1 or block.features is not None) for block in blocks):
        return Refusal("a periodic kernel is multiplied by something other than Matérn kernels")
    if request.needs.noise_free:
        return Refusal("it needs noise above zero")
    if request.needs.cross_validates:
        return Refusal("with cycles or features it has no gradient for cross-validation")
    layouts, usual, remarks = [], [], []
    for index, group in enumerate(_grouped(blocks)):
        block, series = group[0], None
        term = expected = Term(
            len(block.polynomial()), sum(map(_width, group)), bool(block.cycles), bool(block.columns)
        )
        if block.cycles:
            (cycle,) = block.cycles
            most = _MOST_HARMONICS // term.order
            series, harmonics = _series(cycle, most)
            if not series.phases and needed(float(cycle.sharpness), 1e-13) > most:
                return Refusal(f"a cycle's lengthscale is too short for {most} harmonics", gives_way=True)
            term, expected = (term._replace(width=2 * count + 1) for count in (series.most, harmonics))
            remarks.append(f"{'' if series.phases else 'at most '}{series.most} for {float(cycle.period):.6g}")
        layouts.append(_Layout(term, index, series))
        usual.append(expected)
    states = sum(layout.term.size for layout in layouts)
    if len(layouts) > _MOST_TERMS or states > _MOST_STATES or max(term.order for term in usual) > _MOST_ORDER:
        return Refusal("the kernel has too many terms, factors or features")
    order = sorted(range(len(usual)), key=lambda index: usual[index].width)
    solver = Seasonal(min(columns, default=None), tuple(layouts[index] for index in order))
    value, seconds = _seconds(solver, tuple(usual[index] for index in order), request.length)
    reason = "Matérn kernels on one column, with finitely many features"
    if cycles:
        reason = (
            f"a state-space model whose cycles have enough harmonics ({listing(remarks)}) that the covariance of the "
            f"observations is right to a factor of 1 + {TOLERANCE:.0e}"
        )
    rows = request.rows(request.length, np.argsort(solver.time(request.x), kind="stable"))
    memory = 8.0 * states * (states + 2 * request.length) + 40.0 * request.length * sum(t.columns + 2 for t in usual)
    return Plan(solver, rows, reason, memory, seconds, value, operations=None)


def _series(cycle: Cycle, most: int) -> tuple[Series, int]:
    """A cycle's series, and the harmonics that an evaluation is expected to take."""
    sharpness, phases = float(cycle.sharpness), count_phases(_turns(cycle), 2 * most + 1)
    if phases:
        most = phases // 2
    elif cycle.is_fixed:
        most = min(most, needed(sharpness, 1e-22))
    usual = min(needed(sharpness, 1e-13), most)
    # A learned lengthscale may end far below its prior's median: daily births need 200 harmonics, and CO₂ a dozen.
    return Series(most, phases), usual if cycle.is_fixed else round((usual * most**2) ** (1 / 3))


def _seconds(solver: Seasonal, usual: Terms, length: int) -> tuple[float, float]:
    """The time of a value, and of a value with its gradient."""
    if solver.runs_on == "native":
        value = 2e-5 + length * seconds_a_row(usual)
        return value, 3e-5 + 3.7 * value
    value = 2e-5 + length * (2e-6 + 2e-9 * sum(layout.term.size for layout in solver.layouts) ** 2)
    return value, 8 * value
