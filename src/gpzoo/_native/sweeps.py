"""The filter of `semiseparable` as machine code, at O(s²) a row for the s entries of the state that are in use.

Nearly all the time goes to one sweep over a symmetric s × s matrix, which updates it, moves it and multiplies it by a
vector. The filter makes one sweep a row, and so does its reverse pass. The gradient also needs each row's matrix times
a vector that only the reverse pass finds. A third pass makes those matrices again, so that none is ever stored.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar, cast

from gpzoo._native.calls import Routine
from gpzoo._native.code import LANES, Buffer, Number
from gpzoo._native.frame import Handler
from gpzoo._native.memory import ask_for_huge_pages
from gpzoo._native.semiseparable import Term, Terms, shifted, taylor, trial, twin

_Count = TypeVar("_Count", bound=Number | int)
_VECTORS = 5
"""The vectors of the state's length that `_Passes` keeps beside the means."""


def _padded(count: _Count) -> _Count:
    return cast(_Count, (count + LANES - 1) & -LANES)


def _capacity(terms: Terms) -> int:
    return sum(term.order * _padded(term.width) for term in terms)


class _Part(NamedTuple):
    """Where a term lies. In the state, its features in use are padded with zeros to whole vectors, for each k."""

    term: Term
    used: Number | int
    """The number of its features that are in use."""
    starts: list[Number | int]
    """For each k, its first place in the state."""
    column: int
    load: int
    """Its first places in the table and in the loads."""


class _Step:
    """The transition A over one step, or Aᵀ."""

    def __init__(self, terms: Terms, rates: Buffer, step: Number, transposed: bool = False) -> None:
        self.powers, self.transposed = taylor(step, max(term.order for term in terms)), transposed
        self.decays = [(rates[b] * step * -math.log2(math.e)).exp2() if t.drifts else 1.0 for b, t in enumerate(terms)]

    def shift(self, values: Sequence[Number]) -> list[Number]:
        return shifted(values, self.powers, self.transposed)


def _plus_products(total: Number, a: Sequence[Number], b: Sequence[Number]) -> Number:
    return sum((one * other for one, other in zip(a, b, strict=False)), total)


def _update(
    memory: Buffer, lefts: list[list[Number]], rights: list[list[Number]], a: _Step, decay: Number | float
) -> list[list[Number]]:
    """Add outer products to a tile and move it. It holds a vector for each k of its row and each k of its columns."""
    tile, width = [], len(rights[0])
    for k, left in enumerate(zip(*lefts, strict=True)):
        columns = enumerate(zip(*rights, strict=True))
        tile.append(a.shift([_plus_products(memory.lanes[LANES * (k * width + m)], left, v) for m, v in columns]))
    moved = [[decay * entry for entry in row] for row in zip(*map(a.shift, zip(*tile, strict=True)), strict=True)]
    for place, entry in enumerate(itertools.chain(*moved)):
        memory.lanes[LANES * place] = entry
    return moved


class _Passes:
    def __init__(self, code: Handler, terms: Terms) -> None:
        self.code, self.terms, self.n, self.width = code, terms, code.length(0), sum(term.columns for term in terms)
        self.steps, self.rates, self.table, self.loads, counts, self.d, self.r = map(code.argument, range(7))
        self.variances, self.innovations = map(code.result, range(2))
        self.parts: list[_Part] = []
        self.size: Number | int = 0
        column = load = 0
        for index, term in enumerate(terms):
            count = counts[index].integer() if term.waves else term.width
            starts = [self.size + k * _padded(count) for k in range(term.order)]
            self.parts.append(_Part(term, count, starts, column, load))
            self.size, column, load = starts[-1] + _padded(count), column + term.columns, load + term.size
        self.columns = code.length(6, axis=1)
        scratch = code.scratch().after((0 - code.scratch().address() // 8) & (LANES - 1))  # Aligned for vectors.
        vectors = [scratch.after(i * self.size) for i in range(_VECTORS + 1)]
        self.h, self.cross, self.product, self.weights, self.weights_bar, self.means = vectors
        self.matrix = self.means.after(self.columns * self.size)
        self.crosses = self.matrix.after(self.size * self.size)
        self.crosses_bar = self.crosses.after(self.n * self.size)
        code.clear(scratch, _VECTORS * self.size)
        for place, entry in self._loaded():
            self.weights[place] = self.loads[entry]

    def _loaded(self) -> Iterator[tuple[Number, Number | int]]:
        """A loop over the loads in use, which gives the place of each in the state and among the loads."""
        for part in self.parts:
            for j in self.code.range(part.used):
                for k, start in enumerate(part.starts):
                    yield start + j, part.load + k * part.term.width + j

    def _vectors(self, count: Number | int) -> Iterator[Number]:
        """A loop over the first places of the vectors that cover so many numbers."""
        return (LANES * index for index in self.code.range((count + LANES - 1) // LANES))

    def _dot(self, a: Buffer, b: Buffer) -> Number:
        total = self.code.lanes_variable()
        for j in self._vectors(self.size):
            total.add(a.lanes[j] * b.lanes[j])
        return total.total()

    def _add(self, target: Buffer, factor: Number, source: Buffer) -> None:
        for j in self._vectors(self.size):
            target.lanes[j] += factor * source.lanes[j]

    def _move(self, a: _Step, state: Buffer) -> None:
        for part, decay in zip(self.parts, a.decays, strict=True):
            for j in self._vectors(part.used) if part.term.drifts else ():
                for start, value in zip(part.starts, a.shift([state.lanes[s + j] for s in part.starts]), strict=True):
                    state.lanes[start + j] = decay * value

    def _restart(self) -> None:
        """Clear the means, and the matrix that follows them."""
        self.code.clear(self.means, (self.columns + self.size) * self.size)

    def _read_features(self, t: Number) -> None:
        for part in self.parts:
            own, h = self.table.after(t * self.width + part.column), self.h.after(part.starts[0])
            if not part.term.waves:
                for j in self.code.range(part.used):
                    h[j] = own[j]
                continue
            h[0] = 1.0
            cos, sin = own[0], own[1]
            real, imaginary = self.code.variable(1.0), self.code.variable(0.0)
            for j in self.code.range(part.used // 2):
                turned = real * cos - imaginary * sin, real * sin + imaginary * cos
                h[2 * j + 1], h[2 * j + 2] = turned
                real.set(turned[0])
                imaginary.set(turned[1])

    def _sweep(self, a: _Step, factor: Number | float, pairs: Sequence[tuple[Buffer, Buffer]], z: Buffer) -> None:
        """The matrix M becomes A (M + factor Σ uvᵀ) Aᵀ, over the pairs (u, v), and `product` becomes Mz.

        Only the vectors on and above the diagonal are kept, in the order in which they are visited.
        """
        code, cursor, y = self.code, self.code.variable(0), self.product
        read = 1 if z is self.h else None  # h is zero beyond k = 0.
        code.clear(y, self.size)
        for first, row in enumerate(self.parts):
            for i in code.range(row.used):
                lefts = [[factor * u[start + i] for start in row.starts] for u, _ in pairs]
                row_z = [z[start + i] for start in row.starts[:read]]
                sums = [code.lanes_variable() for _ in row.starts]
                for second, j, mirrored in self._tiles(first, i):
                    places = [start + j for start in self.parts[second].starts]
                    rights = [[v.lanes[place] for place in places] for _, v in pairs]
                    column_z = [z.lanes[place] for place in places[:read]]
                    decay = a.decays[first] * a.decays[second]
                    tile = _update(self.matrix.after(cursor), lefts, rights, a, decay)
                    cursor.add(LANES * len(sums) * len(places))
                    for total, entries in zip(sums, tile, strict=True):
                        total.set(_plus_products(total, entries, column_z))
                    for m, place in enumerate(places) if mirrored else ():
                        y.lanes[place] = _plus_products(y.lanes[place], [entries[m] for entries in tile], row_z)
                for start, total in zip(row.starts, sums, strict=True):
                    y[start + i] += total.total()

    def _tiles(self, first: int, i: Number) -> Iterator[tuple[int, Number, bool]]:
        """A loop along row i of a part: each vector's part and first feature, and whether it is off the diagonal."""
        yield first, i & -LANES, False
        for second, part in enumerate(self.parts[first:], first):
            if second > first or part.term.width > LANES:
                for index in self.code.range(
                    (part.used + LANES - 1) // LANES, i // LANES + 1 if second == first else 0
                ):
                    yield second, LANES * index, True

    def forward(self, keeps: bool) -> None:
        """The matrix is the state's covariance that earlier rows explain, and `cross` what is left of g."""
        code, cross, precision = self.code, self.cross, self.code.variable(0.0)
        self._restart()
        for t in code.range(self.n):
            a = _Step(self.terms, self.rates, self.steps[t])
            self._read_features(t)
            self._sweep(a, precision + 0.0, [(cross, cross)], self.h)
            for part in self.parts:
                for j in self._vectors(part.used):
                    for start in part.starts:
                        g = self.weights.lanes[start + j] * self.h.lanes[part.starts[0] + j]
                        cross.lanes[start + j] = left = g - self.product.lanes[start + j]
                        if keeps:
                            self.crosses.lanes[t * self.size + start + j] = left
            self.variances[t] = variance = self._dot(self.h, cross)
            precision.set(1.0 / (variance + self.d[t]))
            for column in code.range(self.columns):
                mean, at = self.means.after(column * self.size), t * self.columns + column
                self._move(a, mean)
                self.innovations[at] = innovation = self.r[at] - self._dot(self.h, mean)
                self._add(mean, innovation * precision, cross)

    def backward(self) -> None:
        """The mean, the matrix and `cross` now hold the log density's derivatives in what they held before."""
        code, mean, cross_bar = self.code, self.means, self.cross
        r_bar, d_bar = map(code.result, (2, 3))
        self._restart()
        code.clear(cross_bar, self.size)
        for from_end in code.range(self.n):
            t = self.n - 1 - from_end
            a = _Step(self.terms, self.rates, self.steps[(t + 1).at_most(self.n - 1)], transposed=True)
            cross, precision = self.crosses.after(t * self.size), 1.0 / (self.variances[t] + self.d[t])
            self._sweep(a, -0.5, [(cross_bar, self.h), (self.h, cross_bar)], cross)
            self._move(a, mean)
            self._read_features(t)
            innovation, along, curve = self.innovations[t], self._dot(mean, cross), self._dot(self.product, cross)
            r_bar[t] = by_r = (along - innovation) * precision
            d_bar[t] = by_d = (((0.5 * innovation - along) * innovation - curve) * precision - 0.5) * precision
            for j in self._vectors(self.size):
                value = (2.0 * self.product.lanes[j] + innovation * mean.lanes[j]) * precision + by_d * self.h.lanes[j]
                cross_bar.lanes[j] = self.crosses_bar.lanes[t * self.size + j] = value
            self._add(mean, -1.0 * by_r, self.h)

    def gradient(self) -> None:
        """The derivatives in h and g, and from them those in the rates, the table and the loads.

        A rate acts as if h were scaled by exp(−λt) and g by exp(λt). So its derivative needs only ḡᵀg − h̄ᵀh at each
        row, whose running total is the `flow` across the next step.
        """
        code, mean, precision = self.code, self.means, self.code.variable(0.0)
        r_bar, d_bar, rates_bar, table_bar, loads_bar = map(code.result, range(2, 7))
        flows, slopes = ([code.lanes_variable() for _ in self.parts] for _ in range(2))
        self._restart()
        for t in code.range(self.n):
            a = _Step(self.terms, self.rates, self.steps[t])
            earlier = self.crosses.after((t - t.at_most(1)) * self.size)  # At the first row it has no weight.
            cross, g_bar = self.crosses.after(t * self.size), self.crosses_bar.after(t * self.size)
            self._read_features(t)
            self._sweep(a, precision + 0.0, [(earlier, earlier)], g_bar)
            self._move(a, mean)
            for part, flow, slope in zip(self.parts, flows, slopes, strict=True):
                slope.add(-1.0 * self.steps[t] * flow)
                for j in self._vectors(part.used):
                    at, through_g = part.starts[0] + j, code.lanes_variable()
                    for start in part.starts:
                        self.weights_bar.lanes[start + j] += g_bar.lanes[start + j] * self.h.lanes[at]
                        through_g.add(g_bar.lanes[start + j] * self.weights.lanes[start + j])
                    h_bar = d_bar[t] * cross.lanes[at] - self.product.lanes[at] - r_bar[t] * mean.lanes[at]
                    flow.add((through_g - h_bar) * self.h.lanes[at])
                    self.product.lanes[at] = through_g + h_bar
                for j in code.range(part.term.columns):
                    table_bar[t * self.width + part.column + j] = (
                        0.0 if part.term.waves else self.product[part.starts[0] + j]
                    )
            precision.set(1.0 / (self.variances[t] + self.d[t]))
            self._add(mean, self.innovations[t] * precision, cross)
        for index, slope in enumerate(slopes):
            rates_bar[index] = slope.total()
        code.clear(loads_bar, code.length(3))
        for place, load in self._loaded():
            loads_bar[load] = self.weights_bar[place]


def _write(code: Handler, terms: Terms, passes: int) -> None:
    run = _Passes(code, terms)
    if passes > 1:
        ask_for_huge_pages(code, run.crosses, 2 * run.n * run.size)
    run.forward(keeps=passes > 1)
    for later in (run.backward, run.gradient)[: passes - 1]:
        later()


def sweeps(terms: Terms, passes: int) -> Routine:
    """The routine that `semiseparable.twin` describes. It is quickest with the terms in order of width."""
    size = _capacity(terms)
    return Routine(
        f"sweeps_{[tuple(map(int, term)) for term in terms]}_{passes}",
        lambda code: _write(code, terms, passes),
        functools.partial(twin, terms, passes),
        lambda: trial(terms, passes),
        scratch=lambda *args: LANES + size * (_VECTORS + args[6].shape[1] + size + 2 * len(args[0]) * (passes > 1)),
    )


def seconds_a_row(terms: Terms) -> float:
    """About how long one sweep takes on one core, with what goes with it."""
    total = 0.0
    for first, row in enumerate(terms):
        total += 25 + row.size
        for second, column in enumerate(terms[first:], first):
            vectors = _padded(column.width) / LANES
            tiles = row.width * ((vectors + 1) / 2 if first == second else vectors)
            total += tiles * (0.65 + 0.5 * row.order * column.order)
    return 1e-9 * total
