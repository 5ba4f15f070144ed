"""Batches that would hang XLA's CPU threads are run one row after another."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gpzoo._native.cholesky import cholesky
from gpzoo._runtime.batching import each_row


def by_lapack(matrix):
    return jax.lax.cond(matrix[0, 0] > 0, jnp.linalg.cholesky, jnp.zeros_like, matrix)


def natively(matrix):
    return jnp.tril(cholesky(matrix, jnp.zeros(len(matrix)), matrix[0])[0].T)


@pytest.mark.parametrize(
    ("function", "size", "loops"), [(by_lapack, 4, False), (by_lapack, 40, True), (natively, 40, False)]
)
def test_only_a_large_batch_for_lapack_becomes_a_loop(function, size, loops):
    roots = np.random.default_rng(0).normal(size=(32, size, 2 * size))
    matrices = roots @ roots.mT
    with jax.enable_x64(True):
        program = jax.jit(lambda rows: each_row(function, rows))
        np.testing.assert_allclose(program(matrices), np.linalg.cholesky(matrices), atol=1e-10)
        found = bool(re.search(r"stablehlo\.while", program.lower(matrices).as_text()))
    assert found == (loops and jax.default_backend() == "cpu")
