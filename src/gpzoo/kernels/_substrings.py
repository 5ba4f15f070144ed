"""Counts of the substrings that pairs of strings share, by length.

Nearly all pairs share short substrings, so those are counted for all pairs at once, by one product of count matrices
for each length. The few pairs that still match after that go through a suffix automaton, which gives all the
remaining lengths together. Either way a pair costs time linear in its two lengths.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import whole_number
from gpzoo._runtime.memory import require_memory

MAX_LETTERS = 1_000_000

# A sparse entry takes about as much memory and time to evaluate as this many dense ones.
_SPARSE_COST = 16
_MAX_DENSE_LENGTH = 16
# For this many pairs the automaton is quicker than another dense layer, whatever their share.
_FEW_PAIRS = 32
# Peak bytes while counting: for each pair (a sparse product and its dense copy), letter, and sparse entry.
_PAIR_BYTES, _LETTER_BYTES, _ENTRY_BYTES = 24, 100, 40


class SubstringCounts(NamedTuple):
    """c(l, i, j) = Σ_s count_s(strings[i]) count_s(strings[j]) over substrings s of length l, in read-only arrays.

    `head[l - 1, i, j]` holds it for l ≤ len(head), which is at least 1. For greater l the other four arrays list
    the values that are not zero, with both triangles and the diagonal.
    """

    head: NDArray[np.unsignedinteger]
    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    lengths: NDArray[np.int32]
    counts: NDArray[np.int64]


def common_substrings(strings: Sequence[str]) -> SubstringCounts:
    """The counts of shared substrings of every length. The last few results are remembered."""
    return _common_substrings(_checked(strings))


def spectrum(strings: Sequence[str], length: int) -> NDArray[np.float64]:
    """The read-only matrix of counts of shared substrings of one length. The last few results are remembered."""
    return _spectrum(_checked(strings), whole_number(length, "The length of a substring"))


def _checked(strings: Sequence[str]) -> tuple[str, ...]:
    strings = tuple(strings)
    for string in strings:
        if not isinstance(string, str):
            raise InputError(f"A string kernel takes text, and was given {string!r}. Convert it with str().")
        if len(string) > MAX_LETTERS:
            raise InputError(
                f'The string "{string[:20]}..." has {len(string):,} letters, and the limit is {MAX_LETTERS:,}. '
                "Cut it into shorter pieces."
            )
    return strings


class _Windows:
    """All the strings end to end, with one number for each distinct run of `length` letters."""

    def __init__(self, strings: tuple[str, ...]) -> None:
        sizes = np.array([len(string) for string in strings], dtype=np.int64)
        self.n, self.ends = len(strings), sizes.cumsum()
        self.bytes = 0
        self.reserve(_PAIR_BYTES * self.n**2 + _LETTER_BYTES * int(sizes.sum()), "Use fewer strings.")
        self.letters = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<i4")
        self.owner = np.repeat(np.arange(self.n), sizes)
        self.room = self.ends[self.owner] - np.arange(len(self.letters))
        self.length, self.ids = 1, pd.factorize(self.letters)[0]

    def reserve(self, more: int, advice: str) -> None:
        self.bytes += more
        require_memory(self.bytes, f"Counting the substrings of {self.n:,} strings", advice)

    def widen(self, by: int) -> None:
        """Two windows that overlap or touch (by ≤ length) identify the longer one that they cover."""
        self.ids = pd.factorize(self.ids[:-by] * len(self.ids) + self.ids[by:])[0]
        self.length += by

    def matches(self) -> NDArray[np.float64]:
        """How many pairs of equal windows each two strings have: at most MAX_LETTERS², which is exact in a float."""
        inside = np.flatnonzero(self.room >= self.length)
        if not inside.size:
            return np.zeros((self.n, self.n))
        ids = self.ids[inside]
        counts = sparse.csr_array((np.ones(len(ids)), (ids, self.owner[inside])), shape=(ids.max() + 1, self.n))
        if counts.nnz * 8 > counts.shape[0] * self.n:
            dense = counts.toarray()
            return np.asarray(dense.T @ dense)
        return np.asarray((counts.T @ counts).toarray(order="C"))


@functools.lru_cache(maxsize=4)
def _spectrum(strings: tuple[str, ...], length: int) -> NDArray[np.float64]:
    windows = _Windows(strings)
    while windows.length < min(length, len(windows.letters) + 1):
        windows.widen(min(windows.length, length - windows.length))
    result = windows.matches()
    result.flags.writeable = False
    return result


@functools.lru_cache(maxsize=4)
def _common_substrings(strings: tuple[str, ...]) -> SubstringCounts:
    windows = _Windows(strings)
    layer = windows.matches()
    # A count never rises with the length, so the first layer decides the type.
    dtype = np.min_scalar_type(int(layer.max(initial=0)))
    head = []
    while True:
        # Twice, because stacking the layers copies them.
        windows.reserve(2 * layer.size * dtype.itemsize, "Use fewer strings, or the Spectrum kernel.")
        head.append(layer.astype(dtype))
        windows.widen(1)
        layer = windows.matches()
        matching = np.count_nonzero(layer) - np.count_nonzero(layer.diagonal())
        if len(head) == _MAX_DENSE_LENGTH or matching <= max(layer.size // _SPARSE_COST, _FEW_PAIRS):
            break
    result = SubstringCounts(np.stack(head), *_tail(windows, np.triu(layer > 0), len(head)))
    for array in result:
        array.flags.writeable = False
    return result


def _tail(
    windows: _Windows, pairs: NDArray[np.bool_], skipped: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32], NDArray[np.int64]]:
    """The sparse counts for lengths above `skipped`, from the upper triangle of the pairs that have any."""
    from gpzoo.kernels._automaton import SuffixAutomaton  # Importing Numba takes a while, and only this needs it.

    texts = np.split(windows.letters, windows.ends[:-1])
    rows, columns, lengths = ([np.empty(0, np.int32)] for _ in range(3))
    counts = [np.empty(0, np.int64)]
    for row in np.flatnonzero(pairs.diagonal()):
        automaton, partners = SuffixAutomaton(texts[row]), np.flatnonzero(pairs[row]).astype(np.int32)
        runs = [automaton.shared(texts[partner])[skipped:] for partner in partners]
        sizes = np.array([len(run) for run in runs])
        windows.reserve(
            _ENTRY_BYTES * int(2 * sizes.sum() - sizes[0]),
            "It would grow further, because many share long stretches. Remove near copies, or use the Spectrum kernel.",
        )
        count, partner = np.concatenate(runs), np.repeat(partners, sizes)
        length = (np.arange(len(count)) - np.repeat(sizes.cumsum() - sizes, sizes) + skipped + 1).astype(np.int32)
        own, mirrored = np.full_like(partner, row), slice(sizes[0], None)
        rows += [own, partner[mirrored]]
        columns += [partner, own[mirrored]]
        lengths += [length, length[mirrored]]
        counts += [count, count[mirrored]]
    return np.concatenate(rows), np.concatenate(columns), np.concatenate(lengths), np.concatenate(counts)
