"""The suffix automaton of one string (Blumer and others 1985), and the substrings that others share with it.

A state stands for the substrings that end at one set of positions. They are the suffixes of the longest of them,
with lengths in (depth[link[state]], depth[state]], and all occur equally often.
"""

import numpy as np
from numpy.typing import NDArray

from gpzoo._runtime.jit import compiled

_Integers = NDArray[np.signedinteger]

# The columns of the table of edges. The edges out of a state are chained, so that a clone can copy them.
_SOURCE, _LETTER, _TARGET, _SIBLING = range(4)


@compiled
def _slot(table: _Integers, edges: _Integers, state: int, letter: int) -> int:
    """Where the hash table holds the edge, or would hold it. Hashing makes the alphabet's size irrelevant."""
    mask = len(table) - 1
    slot = (((state << 21) + letter) * 0x2545F4914F6CDD1D >> 38) & mask
    while table[slot] >= 0 and (edges[table[slot], _SOURCE] != state or edges[table[slot], _LETTER] != letter):
        slot = (slot + 1) & mask
    return slot


@compiled
def _add_edge(
    table: _Integers, edges: _Integers, first: _Integers, edge: int, source: int, letter: int, target: int
) -> None:
    table[_slot(table, edges, source, letter)] = edge
    edges[edge, _SOURCE], edges[edge, _LETTER], edges[edge, _TARGET] = source, letter, target
    edges[edge, _SIBLING], first[source] = first[source], edge


@compiled
def _build(
    text: _Integers, table: _Integers, edges: _Integers, first: _Integers, link: _Integers, depth: _Integers
) -> int:
    """Fill in the automaton, and return its number of states. State i ≤ len(text) is the prefix of length i."""
    n_states, n_edges = len(text) + 1, 0
    for new in range(1, len(text) + 1):
        letter, state = text[new - 1], new - 1
        depth[new], link[new] = new, 0
        while state >= 0 and table[_slot(table, edges, state, letter)] < 0:
            _add_edge(table, edges, first, n_edges, state, letter, new)
            n_edges += 1
            state = link[state]
        if state < 0:
            continue
        old = edges[table[_slot(table, edges, state, letter)], _TARGET]
        if depth[old] == depth[state] + 1:
            link[new] = old
            continue
        clone, n_states = n_states, n_states + 1
        depth[clone], link[clone] = depth[state] + 1, link[old]
        link[old] = link[new] = clone
        edge = first[old]
        while edge >= 0:
            _add_edge(table, edges, first, n_edges, clone, edges[edge, _LETTER], edges[edge, _TARGET])
            n_edges += 1
            edge = edges[edge, _SIBLING]
        while state >= 0:
            edge = table[_slot(table, edges, state, letter)]
            if edges[edge, _TARGET] != old:
                break
            edges[edge, _TARGET] = clone
            state = link[state]
    return n_states


@compiled
def _match(
    other: _Integers,
    table: _Integers,
    edges: _Integers,
    link: _Integers,
    depth: _Integers,
    occurrences: _Integers,
    deepest_first: _Integers,
    visits: _Integers,
    counts: _Integers,
) -> int:
    """Put the number of matching pairs of substrings of length l in counts[l - 1]; return the greatest such l.

    `visits` must be zero, and is left so. `counts` must be zero, and longer than the shorter string.
    """
    state = matched = longest = 0
    for position in range(len(other)):
        letter = other[position]
        edge = table[_slot(table, edges, state, letter)]
        while edge < 0 and state > 0:
            state = link[state]
            matched = depth[state]
            edge = table[_slot(table, edges, state, letter)]
        if edge >= 0:
            state, matched = edges[edge, _TARGET], matched + 1
            longest = max(longest, matched)
            # A range of lengths is marked by its two ends, and the shorter suffixes are left to one sweep below.
            counts[depth[link[state]]] += occurrences[state]
            counts[matched] -= occurrences[state]
            visits[link[state]] += 1
    for state in deepest_first:
        if visits[state]:
            counts[depth[link[state]]] += visits[state] * occurrences[state]
            counts[depth[state]] -= visits[state] * occurrences[state]
            visits[link[state]] += visits[state]
            visits[state] = 0
    visits[0] = 0
    for length in range(longest):
        counts[length + 1] += counts[length]
    return longest


@compiled
def _sort_and_count(link: _Integers, depth: _Integers, starts: _Integers, order: _Integers, counts: _Integers) -> None:
    """Sort the states but the root by falling depth, then add each one's count to its link's."""
    for state in range(1, len(depth)):
        starts[depth[state]] -= 1
        order[len(order) - starts[depth[state]]] = state
    for state in order:
        counts[link[state]] += counts[state]


class SuffixAutomaton:
    """Built in time linear in the string's length; compared with another in time linear in the two lengths."""

    def __init__(self, text: _Integers) -> None:
        n = len(text)
        # At most 2n states and 3n edges, so the hash table stays under half full.
        table = np.full(1 << (6 * n).bit_length(), -1, np.int32)
        edges = np.empty((3 * n, 4), np.int32)
        first, link = np.full((2, 2 * n + 1), -1, np.int32)
        depth = np.zeros(2 * n + 1, np.int32)
        states = _build(text, table, edges, first, link, depth)
        link, depth = link[:states], depth[:states]
        occurrences = (np.arange(states) <= n).astype(np.int64)
        deepest_first = np.empty(states - 1, np.int32)
        _sort_and_count(link, depth, np.bincount(depth).cumsum(), deepest_first, occurrences)
        self._arrays = table, edges, link, depth, occurrences, deepest_first, np.zeros(states, np.int64)

    def shared(self, other: _Integers) -> NDArray[np.int64]:
        """Σ_s count_s(text) count_s(other) over substrings s of length 1, 2, ... up to the longest that is shared."""
        counts = np.zeros(len(other) + 1, np.int64)
        return counts[: _match(other, *self._arrays, counts)]
