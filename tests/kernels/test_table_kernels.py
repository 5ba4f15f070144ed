"""The kernels for tables, against their formulas written out for small cases."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"even": np.linspace(3, 9, 20), "shop": rng.choice(list("abc"), 20), "z": rng.normal(size=20)})
R = np.array([1.5, 0.7, 2.0])
SAME = TABLE.shop.to_numpy(object)[:, None] == TABLE.shop.to_numpy(object)
FAMILIES = [
    lambda **o: k.TableLinear(2.0, **o),
    *(lambda f=f, **o: f(2.0, 0.8, **o) for f in (k.TableMatern, k.Mondrian)),
]


def gaps(values):
    return np.abs(np.subtract.outer(*[np.asarray(values)] * 2))


def test_the_linear_kernel_has_a_slope_for_each_standardised_number_and_an_offset_for_each_label():
    even, z = stats.zscore(TABLE.even.to_numpy()), stats.zscore(TABLE.z.to_numpy())
    expected = 4 * (R[0] ** 2 * np.outer(even, even) + R[1] ** 2 * SAME + R[2] ** 2 * np.outer(z, z)) / 3
    kernel = k.TableLinear(2.0, relevance=R)
    np.testing.assert_allclose(kernel(TABLE), expected, atol=1e-12)
    np.testing.assert_allclose(kernel.diag(TABLE), np.diag(expected))


def test_a_line_in_logs_goes_on_beyond_the_rows_up_to_its_reach():
    x, new = np.array([1.0, 10.0, 100.0]), [1000.0, 1e9]
    found = k.TableLinear(1.0, relevance=1.0, logs=0, reach=3.0)(x, new)[2] / 1.5**0.5
    np.testing.assert_allclose(found, [2 * 1.5**0.5, 3.0], rtol=1e-4)


def test_the_smooth_kernel_is_a_matern_on_even_columns_and_labels():
    r = np.sqrt(R[0] ** 2 * gaps(stats.zscore(TABLE.even.to_numpy())) ** 2 + 2 * R[1] ** 2 * ~SAME) / 2 / 0.8
    expected = 4 * (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)
    found = k.TableMatern(2.0, 0.8, relevance=R[:2], columns=["even", "shop"])(TABLE)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_smooth_kernel_sees_a_log_normal_column_nearly_as_its_logarithm():
    z = stats.norm.ppf(np.linspace(0.005, 0.995, 100))
    kernel = k.TableMatern(1.0, 1.0, relevance=1.0)
    as_it_is = k.Matern(1.0, 2**0.5 * np.exp(1.5 * z).std())(np.exp(1.5 * z))
    assert np.abs(kernel(np.exp(1.5 * z)) - kernel(z)).mean() < 0.02 < 0.2 < np.abs(as_it_is - kernel(z)).mean()


def test_the_mondrian_kernel_decays_with_the_distance_between_ranks():
    even, z = (gaps(stats.rankdata(TABLE[name]) / 20) for name in ("even", "z"))
    expected = 4 * np.exp(-(R[0] ** 2 * even + R[1] ** 2 * ~SAME + R[2] ** 2 * z) / 3 / 0.8)
    np.testing.assert_allclose(k.Mondrian(2.0, 0.8, relevance=R)(TABLE), expected)


def test_ranks_of_many_tied_and_skewed_values_are_nearly_exact():
    values = np.round(np.random.default_rng(1).lognormal(size=300), 1)
    found = -np.log(k.Mondrian(1.0, 1.0, relevance=1.0)(values))
    np.testing.assert_allclose(found, gaps(stats.rankdata(values) / 300), atol=1 / 32)


@pytest.mark.parametrize("family", FAMILIES)
def test_numbers_named_as_labels_are_labels_and_constant_columns_do_no_harm(family):
    table = TABLE.assign(z=1.0)
    coded = table.assign(shop=table.shop.map({"a": 7, "b": 2, "c": 500}))
    gram = family(relevance=R)(table)
    np.testing.assert_allclose(family(relevance=R, labels="shop")(coded), gram)
    assert np.linalg.eigvalsh(gram).min() > -1e-10


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (k.Mondrian(1.0, 1.0, relevance=[1.0, 2.0]), r"shape \(2,\), for 3 columns"),
        (k.TableLinear(1.0, relevance=1.0, logs="z"), 'logarithm of "z", which is not positive'),
        (k.TableLinear(1.0, relevance=1.0, logs="shop"), "column of table_linear"),
        (k.TableMatern(1.0, 1.0, relevance=1.0, columns="even", labels="z"), "column of table_matern"),
    ],
)
def test_columns_that_do_not_suit_are_named(kernel, message):
    with pytest.raises(gz.InputError, match=message):
        kernel(TABLE)


@pytest.mark.slow
def test_a_slope_is_that_of_the_mean_and_the_rough_term_has_none():
    kernel = k.TableLinear(1.0, relevance=R, name="line") + k.TableMatern(1.0, 1.0, relevance=R, name="smooth")
    model = gz.GP(kernel + k.Mondrian(0.3, 1.0, relevance=R), lk.Gaussian(0.1))
    fit, new, terms = gz.fit(model, TABLE, np.sin(TABLE.even) + TABLE.z), TABLE[3:6], ["line", "smooth"]
    above, below = (fit.predict(new.assign(z=new.z + step), terms).mean for step in (1e-5, -1e-5))
    np.testing.assert_allclose(fit.predict(new, terms, derivative="z").mean, (above - below) / 2e-5, rtol=1e-5)
    with pytest.raises(gz.InputError, match="mondrian"):
        fit.predict(new, derivative="z")
