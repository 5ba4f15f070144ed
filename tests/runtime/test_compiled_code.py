"""Compiled code is reused while its shape keeps coming, and released when it does not."""

import gc

import jax
import numpy as np
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._runtime import compiling

pytestmark = pytest.mark.optimised


def live_programs():
    gc.collect()
    return len(jax.devices()[0].client.live_executables())


@pytest.mark.slow
def test_fits_of_ever_new_shapes_keep_no_more_code_and_an_earlier_fit_still_predicts(monkeypatch):
    monkeypatch.setattr(compiling, "_programs", compiling._Programs(new=2, recurring=2))
    model, counts = gz.GP(k.SquaredExponential(1.0, 1.0), lk.Gaussian(1.0), mean=0), []
    first = gz.fit(model, [0.0], [2.0])
    for columns in (2, 3, 4):
        x = np.zeros((1, columns))
        assert gz.fit(model, x, [2.0]).predict(x).mean == pytest.approx(1.0)
        counts.append(live_programs())
    assert counts[2] <= counts[1] <= counts[0]
    assert first.predict([0.0]).mean == pytest.approx(1.0)


def test_shapes_that_take_turns_are_compiled_at_most_twice(monkeypatch):
    monkeypatch.setattr(compiling, "_programs", compiling._Programs(new=2, recurring=8))
    traced = []

    def total(scale, x):
        traced.append(len(x))
        return scale * x.sum()

    for length in [1, 1, 2, 2, 3, 3, 4, 4] * 4:
        assert compiling.compiled(total, 2.0)(np.ones(length)) == 2 * length
    assert traced == [1, 2, 3, 4, 1, 2]
