import numpy as np
import pandas as pd
import pytest

from gpzoo import InputError
from gpzoo._study import splits
from gpzoo._study.data import Data
from gpzoo._study.folds import shuffled

TABLE = pd.DataFrame({"site": np.repeat(list("pqrstu"), [8, 1, 4, 4, 3, 3]), "y": ["a"] * 18 + ["b"] * 5})


def folds_of(split, table=TABLE):
    data = Data("d", table.drop(columns="y"), table["y"], [], {})
    return split.applied_to(data, np.random.default_rng(0)).folds


@pytest.mark.parametrize("split", [splits.KFold(), splits.Stratified(), splits.Grouped(folds=3, column="site")])
def test_every_row_is_held_out_once_and_never_trained_on_in_that_fold(split):
    folds = folds_of(split)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(23))
    assert all(sorted([*fold.train, *fold.test]) == list(range(23)) for fold in folds)


def test_stratified_folds_each_hold_the_rare_class():
    assert [(TABLE.y[fold.test] == "b").sum() for fold in folds_of(splits.Stratified())] == [1] * 5


def test_no_group_is_on_both_sides():
    for fold in folds_of(splits.Grouped(folds=3, column="site")):
        assert not set(TABLE.site[fold.train]) & set(TABLE.site[fold.test])


def test_forward_folds_keep_equal_times_together_in_unsorted_rows():
    folds = folds_of(splits.Forward(folds=2, horizon=1), pd.DataFrame({"t": [5, 0, 3, 1, 4, 2, 3, 5], "y": 0}))
    assert [(fold.train.tolist(), fold.test.tolist()) for fold in folds] == [
        ([1, 2, 3, 5, 6], [4]),
        ([1, 2, 3, 4, 5, 6], [0, 7]),
    ]


@pytest.mark.parametrize(("step", "origins"), [(2, [12, 14, 16]), (None, [8, 12, 16]), (7, [2, 9, 16])])
def test_forward_origins_are_a_step_apart_and_the_last_forecast_ends_with_the_data(step, origins):
    folds = splits.Forward(folds=3, horizon=4, step=step).from_steps(np.arange(20))
    assert [fold.train.tolist() for fold in folds] == [list(range(origin)) for origin in origins]
    assert [fold.test.tolist() for fold in folds] == [list(range(origin, origin + 4)) for origin in origins]


def test_a_given_column_never_tests_the_rows_marked_train():
    def given(*labels):
        return folds_of(splits.Given(column="part"), pd.DataFrame({"part": labels, "y": 0}))

    (fold,) = given("Train", "test", "train ", "TEST")
    assert (fold.train.tolist(), fold.test.tolist()) == ([0, 2], [1, 3])
    assert [fold.test.tolist() for fold in given(10, 2, 10, 2)] == [[1, 3], [0, 2]]


def test_the_first_rows_of_a_subsample_hold_every_class():
    classes = pd.Series([0] * 97 + [1] * 3)
    assert set(classes[shuffled(classes, np.random.default_rng(0))[:2]]) == {0, 1}


def test_too_many_folds_are_refused():
    with pytest.raises(InputError, match='7 groups in "site", and there are 6'):
        folds_of(splits.Grouped(folds=7, column="site"))
    with pytest.raises(InputError, match="at least 12 distinct times, and there are 11"):
        splits.Forward(folds=2, horizon=5).from_steps(np.arange(11))
