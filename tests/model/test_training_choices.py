"""A model bound to more rows under an earlier fit's choices is that fit's model."""

import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._core.parameters import whole_number
from gpzoo._model.training import training_set


def test_more_rows_keep_the_priors_the_mean_and_the_reading_of_time():
    x = pd.Series([*pd.date_range("2020-01-01", periods=12, freq="MS"), pd.Timestamp("2031-02-11")])
    y = np.append(np.arange(12.0), 500)
    model = gz.GP(k.Matern())
    first = training_set(model, x[:12], y[:12])
    later = training_set(model, x, y, first.choices())
    afresh = training_set(model, x, y)
    assert later.bound.mean.value == 5.5
    np.testing.assert_array_equal(later.layout.normals, first.layout.normals)
    assert (afresh.layout.normals[0] != first.layout.normals[0]).all()
    np.testing.assert_allclose(later.encoder.matrix()[:12, 0], 2020 + (np.arange(12) + 0.5) / 12, rtol=1e-15)


def test_a_fit_made_under_earlier_choices_loads_with_them(tmp_path):
    model, x, y = gz.GP(k.Constant(1.0), lk.Gaussian(1.0)), [0.0, 1.0, 2.0], [1.0, 3.0, 14.0]
    gz.fit(model, x[:2], y[:2]).update(x[2:], y[2:]).save(tmp_path / "fit.nc")
    # The mean stays at 2, and the constant's posterior mean is the residuals' sum over n + 1.
    assert gz.load(tmp_path / "fit.nc").predict([5.0]).mean == pytest.approx(2 + 12 / 4)


def test_rows_of_fewer_classes_keep_the_earlier_classes():
    model = gz.GP(k.Matern(), lk.Softmax())
    first = training_set(model, [0, 1, 2], list("abc"))
    later = training_set(model, [0, 1], list("ca"), first.choices())
    assert later.y.tolist() == [2, 0]
    assert later.entry_names() == first.entry_names()


def test_a_count_above_its_limit_is_refused_with_the_limit():
    assert whole_number(1000, "draws", most=1000) == 1000
    with pytest.raises(gz.InputError, match="draws is 1,001, and the limit is 1,000"):
        whole_number(1001, "draws", most=1000)
