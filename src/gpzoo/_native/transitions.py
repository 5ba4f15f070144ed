"""A state-space model's transition over one step, made where the filter needs it and never stored for all rows."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gpzoo._native.code import Buffer, Code, Number
from gpzoo._native.markov import drift, series


def _matern(code: Code, order: int, s: Number) -> Buffer:
    terms, matrix, powers = series(order), code.local(order, order), [(s * -math.log2(math.e)).exp2()]
    for _ in terms[1:]:
        powers.append(powers[-1] * s)
    for i, j in np.ndindex(order, order):
        matrix[i, j] = sum((power * c for power, c in zip(powers, terms[:, i, j].tolist(), strict=True) if c), -0.0)
    return matrix


def _kronecker(code: Code, a: Buffer, b: Buffer) -> Buffer:
    (outer,), (inner,) = a.row, b.row
    product = code.local(outer * inner, outer * inner)
    for i, j in code.pairs(outer):
        for k, m in code.pairs(inner):
            product[i * inner + k, j * inner + m] = a[i, j] * b[k, m]
    return product


class Transition:
    """A block-diagonal matrix A. Each block is the Kronecker product of the transitions of Matérn kernels.

    `blocks` has the kernels' orders, and `rates` one rate for each, in the same sequence.
    """

    def __init__(self, code: Code, blocks: Sequence[Sequence[int]], rates: Buffer, step: Number) -> None:
        self.code, self.step = code, step
        self.blocks: list[tuple[int, Buffer]] = []
        self._drifts: list[tuple[int, NDArray[np.float64]]] = []
        start = 0
        for orders in blocks:
            factors = []
            for m, order in enumerate(orders):
                factors.append(_matern(code, order, rates[len(self._drifts)] * step))
                before, after = np.eye(math.prod(orders[:m])), np.eye(math.prod(orders[m + 1 :]))
                self._drifts.append((start, np.asarray(np.kron(np.kron(before, drift(order)), after), float)))
            self.blocks.append((start, functools.reduce(functools.partial(_kronecker, code), factors)))
            start += math.prod(orders)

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
        for index, (start, matrix) in enumerate(self._drifts):
            terms = (entry(start + i, start + j) * float(matrix[i, j]) for i, j in np.argwhere(matrix).tolist())
            rates_bar[index] += self.step * sum(terms, -0.0)
