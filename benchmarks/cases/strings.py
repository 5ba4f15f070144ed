"""The all-substrings kernel. gpzoo caches its counts, so every timed call gets strings that it has not seen."""

import itertools
import statistics
import time
from collections import Counter

import measure
import numpy as np
from harness import case

AMINO_ACIDS = list("ACDEFGHIKLMNPQRSTVWY")
DECAY = 0.5


def _proteins(count, length, seed):
    return ["".join(row) for row in np.random.default_rng(seed).choice(AMINO_ACIDS, (count, length))]


def _time_gram(strings):
    from gpzoo import kernels as k

    kernel = k.Substring(amplitude=1.0, decay=DECAY)
    return measure.timed(lambda: kernel(strings))


def own_pairs(length):
    def random(letters, seed):
        return _proteins(2, letters, seed)

    def repeated(letters, seed):
        return [chr(ord("A") + seed) * count for count in (letters, letters - 1)]

    lengths = [length, 10 * length, 100 * length]
    _time_gram(random(length, seed=99))  # The first call compiles.
    result = {}
    for name, pair in (("random letters", random), ("one repeated letter", repeated)):
        # The lengths take turns, so that a drift in the machine's speed falls on all.
        rounds = [[_time_gram(pair(letters, seed))[0] for letters in lengths] for seed in range(12)]
        result[name] = np.median(rounds[1:], axis=0)
    return result


def own_gram(count, length):
    cold, gram = _time_gram(_proteins(count, length, seed=0))
    warm = statistics.median(_time_gram(_proteins(count, length, seed))[0] for seed in (1, 2, 3))
    return {"cold_seconds": cold, "seconds": warm, "gram": gram}


def dictionary_gram(count, length, patience):
    def substrings(text):
        return Counter(text[start:end] for start, end in itertools.combinations(range(len(text) + 1), 2))

    counting, counts = measure.timed(lambda: [substrings(text) for text in _proteins(count, length, seed=0)])
    start, entries = time.perf_counter(), []
    # The diagonal costs more than other entries, so it must be sampled in proportion.
    pairs = np.random.default_rng(0).permutation(np.column_stack(np.triu_indices(count))).tolist()
    for row, column in pairs:
        first, second = counts[row], counts[column]
        entries.append(sum(DECAY ** len(s) * first[s] * second[s] for s in first.keys() & second.keys()))
        if time.perf_counter() - start > patience:
            break
    share = len(entries) / len(pairs)
    seconds = counting + (time.perf_counter() - start) / share
    return {"seconds": seconds, "share": share, "pairs": pairs[: len(entries)], "entries": entries}


@case(seconds=18)
def string_length(bench):
    """The cost of the substring kernel as two strings grow from 2,000 to 20,000 letters.

    Warm medians of 11 Gram matrices of two strings: random amino acids, and runs of one letter. A call's fixed cost
    flatters the ratio at these lengths, so the next factor of ten is shown too.
    """
    length = bench.size(2000, 100)
    own = bench.run("gpzoo", own_pairs, length=length)
    for name in ("random letters", "one repeated letter"):
        short, long, longest = own[name]
        bench.record(f"{name}, length {10 * length:,}", 1e3 * long, "ms")
        bench.at_most(f"{name}, length {10 * length:,} over {length:,}", long / short, 15, "×")
        bench.record(f"{name}, length {100 * length:,} over {10 * length:,}", longest / long, "×")


@case(seconds=30)
def proteins(bench):
    """The Gram matrix of 400 random proteins of 200 letters, against Python dictionaries.

    The baseline counts each string's substrings once, in a Counter, and intersects the keys for each unordered pair.
    It takes the pairs in random order for a tenth of the patience, and the rest are extrapolated; those it reached are
    compared with gpzoo's. The cold time includes Numba's compilation, which is needed once after installation.
    """
    problem = {"count": bench.size(400, 20), "length": bench.size(200, 50)}
    own = bench.run("gpzoo", own_gram, **problem)
    plain = bench.run("dictionaries", dictionary_gram, patience=bench.patience / 10, **problem)
    bench.agree("entries", np.array(own["gram"])[tuple(np.transpose(plain["pairs"]))], plain["entries"], 1e-10)
    basis = "measured" if plain["share"] == 1 else f"extrapolated from {plain['share']:.0%} of the pairs"
    bench.record("gpzoo, warm", own["seconds"], "s")
    bench.at_least("speed-up over dictionaries, warm", plain["seconds"] / own["seconds"], 10, "×", basis)
    bench.record("speed-up over dictionaries, cold", plain["seconds"] / own["cold_seconds"], "×", basis)
