"""A state-space model's transition over one step, made where the filter needs it and never stored for all rows."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpzoo._native.code import Buffer, Code, Number
from gpzoo._native.markov import WAVE, drift, rate_count, series, state_size


class _Drift(NamedTuple):
    """A term of the drift's derivative in one rate: a weight times a matrix, for the block that starts here."""

    rate: int
    weight: Number | float
    start: int
    matrix: NDArray[np.float64]


def _matern(code: Code, order: int, s: Number) -> Buffer:
    terms, matrix, powers = series(order), code.local(order, order), [(s * -math.log2(math.e)).exp2()]
    for _ in terms[1:]:
        powers.append(powers[-1] * s)
    for i, j in np.ndindex(order, order):
        matrix[i, j] = sum((power * c for power, c in zip(powers, terms[:, i, j].tolist(), strict=True) if c), -0.0)
    return matrix


def _wave(code: Code, decay: Number, frequency: Number, turns: Number, step: Number) -> Buffer:
    """The transition that `Wave.swings` describes."""
    spread, angle, matrix = (1.0 - turns) * frequency, turns * frequency * step, code.local(2, 2)
    slow, fast = ((rate * step * -math.log2(math.e)).exp2() for rate in (decay - spread, decay + spread))
    across = (slow - fast) * 0.5 + slow * angle.sin()
    matrix[0, 0] = matrix[1, 1] = (slow + fast) * 0.5 * angle.cos()
    matrix[0, 1], matrix[1, 0] = across, (1.0 - 2.0 * turns) * across
    return matrix


def _kronecker(code: Code, a: Buffer, b: Buffer) -> Buffer:
    (outer,), (inner,) = a.row, b.row
    product = code.local(outer * inner, outer * inner)
    for i, j in code.pairs(outer):
        for k, m in code.pairs(inner):
            product[i * inner + k, j * inner + m] = a[i, j] * b[k, m]
    return product


class Transition:
    """A block-diagonal matrix A. Each block is the Kronecker product of the transitions of Matérn kernels and waves.

    `blocks` has the kernels' orders, and `rates` their rates in the same sequence.
    """

    def __init__(self, code: Code, blocks: Sequence[Sequence[int]], rates: Buffer, step: Number) -> None:
        self.code, self.step = code, step
        self.blocks: list[tuple[int, Buffer]] = []
        self._drifts: list[_Drift] = []
        start = rate = 0
        for orders in blocks:
            factors = []
            for m, order in enumerate(orders):
                slopes: list[tuple[int, Number | float, ArrayLike]]
                if order == WAVE:
                    decay, frequency, turns = (rates[rate + i] for i in range(3))
                    factors.append(_wave(code, decay, frequency, turns, step))
                    up, down = [[0, 1], [0, 0]], [[0, 0], [1, 0]]
                    slopes = [(rate, -1.0, np.eye(2)), (rate + 1, 1.0, up), (rate + 1, 1.0 - 2.0 * turns, down)]
                else:
                    factors.append(_matern(code, order, rates[rate] * step))
                    slopes = [(rate, 1.0, drift(order))]
                before, after = np.eye(state_size(orders[:m])), np.eye(state_size(orders[m + 1 :]))
                for index, weight, matrix in slopes:
                    whole = np.asarray(np.kron(np.kron(before, np.asarray(matrix, float)), after), float)
                    self._drifts.append(_Drift(index, weight, start, whole))
                rate += rate_count(((order,),))
            self.blocks.append((start, functools.reduce(functools.partial(_kronecker, code), factors)))
            start += state_size(orders)

    def apply(self, v: Callable[[Number], Number], transposed: bool = False) -> Iterator[tuple[Number, Number]]:
        """A loop over the entries of Av, or of Aᵀv, each with its index."""
        for start, block in self.blocks:
            (size,) = block.row
            for i in self.code.range(size):
                yield start + i, self.code.sum(size, lambda k: block[(k, i) if transposed else (i, k)] * v(start + k))

    def pull_back(self, entry: Callable[[int, int], Number], rates_bar: Buffer) -> None:
        """Add the derivative in the rates, from the entries of ĀAᵀ, where Ā is the derivative in A.

        A's derivative in a rate is ΔFA, and the drift F is sparse.
        """
        entry = functools.cache(entry)
        for index, weight, start, matrix in self._drifts:
            terms = (entry(start + i, start + j) * float(matrix[i, j]) for i, j in np.argwhere(matrix).tolist())
            rates_bar[index] += self.step * weight * sum(terms, -0.0)
