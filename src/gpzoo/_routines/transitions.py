"""A state-space model's transition over one step, made where the filter needs it and never stored for all rows."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gpzoo._markov import series
from gpzoo._routines.code import Buffer, Code, Number


def _pairs(code: Code, size: int) -> Iterator[tuple[Number, Number]]:
    return ((i, j) for i in code.range(size) for j in code.range(size))


def _decayed(code: Code, terms: NDArray[np.float64], s: Number) -> Buffer:
    """exp(−s) Σ sʲ terms[j]."""
    matrix, powers = code.local(*terms.shape[1:]), [(s * -math.log2(math.e)).exp2()]
    for _ in terms[1:]:
        powers.append(powers[-1] * s)
    for i, j in np.ndindex(terms.shape[1:]):
        matrix[i, j] = sum((power * c for power, c in zip(powers, terms[:, i, j].tolist(), strict=True) if c), -0.0)
    return matrix


def _slopes(terms: NDArray[np.float64]) -> NDArray[np.float64]:
    """The terms of `_decayed`'s derivative in s. They cancel here, exactly, and not at each row."""
    slopes = -terms
    slopes[:-1] += np.arange(1, len(terms))[:, None, None] * terms[1:]
    return slopes


def _kronecker(code: Code, a: Buffer, b: Buffer) -> Buffer:
    (outer,), (inner,) = a.row, b.row
    product = code.local(outer * inner, outer * inner)
    for i, j in _pairs(code, outer):
        for k, m in _pairs(code, inner):
            product[i * inner + k, j * inner + m] = a[i, j] * b[k, m]
    return product


class Transition:
    """A block-diagonal matrix A. Each block is the Kronecker product of the transitions of Matérn kernels.

    `blocks` has the kernels' orders, and `rates` one rate for each, in the same sequence.
    """

    def __init__(self, code: Code, blocks: Sequence[Sequence[int]], rates: Buffer, step: Number) -> None:
        self.code, self.step = code, step
        self.blocks: list[tuple[int, Buffer]] = []
        self._factors: list[tuple[int, list[Buffer], int, Number]] = []
        start = 0
        for orders in blocks:
            lengths = [rates[len(self._factors) + m] * step for m in range(len(orders))]
            factors = [_decayed(code, series(order), s) for order, s in zip(orders, lengths, strict=True)]
            self._factors += [(start, factors, m, s) for m, s in enumerate(lengths)]
            self.blocks.append((start, self._product(factors)))
            start += math.prod(orders)

    def _product(self, factors: list[Buffer]) -> Buffer:
        return functools.reduce(functools.partial(_kronecker, self.code), factors)

    def apply(self, v: Callable[[Number], Number], transposed: bool = False) -> Iterator[tuple[Number, Number]]:
        """A loop over the entries of Av, or of Aᵀv, each with its index."""
        for start, block in self.blocks:
            (size,) = block.row
            for i in self.code.range(size):
                yield start + i, self.code.sum(size, lambda k: block[(k, i) if transposed else (i, k)] * v(start + k))

    def entries(self) -> Iterator[tuple[Number, Number]]:
        """A loop over the places inside the blocks."""
        for start, block in self.blocks:
            yield from ((start + i, start + j) for i, j in _pairs(self.code, block.row[0]))

    def pull_back(self, a_bar: Buffer, rates_bar: Buffer) -> None:
        """From a derivative in the entries of A, add that in the rates."""
        for index, (start, factors, m, s) in enumerate(self._factors):
            derivative = _decayed(self.code, _slopes(series(factors[m].row[0])), s)
            block, total = self._product([*factors[:m], derivative, *factors[m + 1 :]]), self.code.variable(0.0)
            for i, j in _pairs(self.code, block.row[0]):
                total.add(a_bar[start + i, start + j] * block[i, j])
            rates_bar[index] += self.step * total
