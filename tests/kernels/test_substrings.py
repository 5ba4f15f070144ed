import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import optimize, stats

import gpzoo as gz
from gpzoo import InputError
from gpzoo import kernels as k
from gpzoo.kernels._substrings import MAX_LETTERS, common_substrings, spectrum


def random_strings(alphabet, n, longest, seed=0):
    rng = np.random.default_rng(seed)
    return ["".join(alphabet[i] for i in rng.integers(len(alphabet), size=rng.integers(longest + 1))) for _ in range(n)]


def mutants(n, length):
    rng = np.random.default_rng(0)
    parent = "".join(rng.choice(list("ACGT"), length))
    return [parent[:i] + "N" + parent[i + 1 :] for i in rng.integers(length, size=n)]


def brute_force(strings, length):
    bags = [Counter(s[i : i + length] for i in range(len(s) - length + 1)) for s in strings]
    return np.array([[sum(count * b[s] for s, count in a.items()) for b in bags] for a in bags])


def by_length(counts, longest):
    full = np.zeros((max(longest, len(counts.head)), *counts.head.shape[1:]), dtype=np.int64)
    full[: len(counts.head)] = counts.head
    np.add.at(full, (counts.lengths - 1, counts.rows, counts.columns), counts.counts)
    return full[:longest]


CASES = {
    "binary": random_strings("ab", 14, 60),
    "few binary": random_strings("ab", 5, 150, seed=1),
    "dna": random_strings("ACGT", 25, 40),
    "protein": random_strings("ACDEFGHIKLMNPQRSTVWY", 30, 30),
    "near copies": mutants(12, 60),
    "large alphabet": [s + s[::-1] + s for s in random_strings([chr(0x4E00 + i) for i in range(300)], 6, 40)],
    "odd letters": ["\0a\0", "a\0", "😀\ud800😀\U0010ffff", "\ud800😀", "é", "e\u0301", " \n "],
    "repeats": ["a" * 40, "ab" * 20, "a" * 40, "a" + "b" * 30, "a" + "b" * 30 + "c", "abaababaabaababaababa"],
    "empty": ["", "abc", ""],
    "all empty": ["", ""],
    "one letter": ["a"],
}


@pytest.mark.parametrize("strings", CASES.values(), ids=CASES)
def test_counts_of_every_length_match_brute_force(strings):
    longest = max(map(len, strings)) + 1
    expected = [brute_force(strings, length) for length in range(1, longest + 1)]
    counts = common_substrings(strings)
    np.testing.assert_array_equal(by_length(counts, longest), expected)
    assert (counts.counts > 0).all()
    assert (counts.lengths > len(counts.head)).all()


@pytest.mark.parametrize("strings", CASES.values(), ids=CASES)
def test_spectrum_matches_brute_force(strings):
    for length in (1, 2, 3, 4, 7, 13, 40, 10**9):
        np.testing.assert_array_equal(spectrum(strings, length), brute_force(strings, length))


@pytest.mark.parametrize("normalize", [False, True])
def test_string_kernels_match_brute_force(normalize):
    strings = [*CASES["near copies"], *filter(None, CASES["dna"])]
    layers = np.array([brute_force(strings, length) for length in range(1, 61)])
    for kernel, gram in (
        (k.Substring(2.0, decay=0.9, normalize=normalize), np.tensordot(0.9 ** np.arange(1, 61), layers, 1)),
        (k.Spectrum(2.0, length=1, normalize=normalize), layers[0]),
    ):
        expected = 4 * gram / (np.sqrt(np.outer(gram.diagonal(), gram.diagonal())) if normalize else 1)
        np.testing.assert_allclose(kernel(strings[:5], strings[3:]), expected[:5, 3:], rtol=1e-12)


@pytest.mark.slow
def test_the_learned_decay_maximises_the_brute_force_evidence():
    strings = mutants(8, 20) + random_strings("ACGT", 16, 20)
    layers = np.array([brute_force(strings, length) for length in range(1, 21)])

    def evidence_at(decay):
        gram = np.tensordot(decay ** np.arange(1, 21), layers, 1)
        return stats.multivariate_normal(cov=gram + 0.01 * np.eye(len(strings)))

    y = evidence_at(0.6).rvs(random_state=0)
    best = optimize.minimize_scalar(lambda decay: -evidence_at(decay).logpdf(y), bounds=(0.01, 1))
    model = gz.GP(k.Substring(1.0, normalize=False, name="s"), gz.likelihoods.Gaussian(0.1), mean=0.0)
    fit = gz.fit(model, strings, y, hyper="ml2", restarts=1)
    assert fit.hyperparameters["s.decay"] == pytest.approx(best.x, abs=1e-4)
    assert fit.log_marginal_likelihood == pytest.approx(-best.fun)


def test_one_repeated_letter_has_the_closed_form_past_32_bits():
    n, m = 70_000, 20_000
    full = by_length(common_substrings(["a" * n, "a" * m]), n)
    windows = np.maximum(np.array([n, m]) - np.arange(n)[:, None], 0)
    np.testing.assert_array_equal(full, windows[:, :, None] * windows[:, None, :])


@pytest.mark.parametrize(("size", "dtype"), [(15, np.uint8), (16, np.uint16), (256, np.uint32)])
def test_head_has_the_narrowest_type(size, dtype):
    assert common_substrings(["a" * size, "b"]).head.dtype == dtype


def test_no_strings_give_empty_counts():
    assert common_substrings([]).head.shape == (1, 0, 0)
    assert spectrum([], 2).shape == (0, 0)


def test_the_same_strings_are_counted_once_and_cannot_be_changed():
    first = common_substrings(["abab", "ba"])
    assert common_substrings(np.array(["abab", "ba"])) is first
    with pytest.raises(ValueError, match="read-only"):
        first.head[0] = 0


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="limit is 1,000,000"):
        common_substrings(["a" * (MAX_LETTERS + 1)])
    with pytest.raises(InputError, match="takes text"):
        common_substrings(["a", None])
    for length in (0, 1.5, True):
        with pytest.raises(InputError, match="whole number"):
            spectrum(["a"], length)


def test_counts_that_would_not_fit_are_refused(monkeypatch):
    with pytest.raises(InputError, match=r"1,000,000 strings needs about .* GB"):
        common_substrings(["a"] * 1_000_000)
    monkeypatch.setenv("GPZOO_MEMORY_GB", "0.005")
    common_substrings(random_strings("ACGT", 40, 500))
    with pytest.raises(InputError, match="share long stretches"):
        common_substrings(mutants(40, 500))


@pytest.mark.slow
def test_counting_works_where_no_cache_can_be_written():
    # Leaving Numba only a locator that does not apply is what a read-only install amounts to, even for root.
    code = "from gpzoo.kernels._substrings import common_substrings as c; print(*c(['aaaa']).counts)"
    env = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["9", "4", "1"]
