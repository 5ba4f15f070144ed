import numpy as np
import pandas as pd
import pytest

from gpzoo import InputError
from gpzoo._workflow.study import splits


def rng():
    return np.random.default_rng(0)


LABELS = pd.Series(["a"] * 18 + ["b"] * 5)
GROUPS = pd.Series(np.repeat(list("pqrstu"), [8, 1, 4, 4, 3, 3]), name="site")


@pytest.mark.parametrize(
    "folds", [splits.kfold(23, 5, rng()), splits.stratified(LABELS, 5, rng()), splits.grouped(GROUPS, 3, rng())]
)
def test_every_row_is_held_out_once_and_never_trained_on_in_that_fold(folds):
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(23))
    assert all(sorted([*fold.train, *fold.test]) == list(range(23)) for fold in folds)


def test_stratified_folds_each_hold_the_rare_class():
    assert [(LABELS[fold.test] == "b").sum() for fold in splits.stratified(LABELS, 5, rng())] == [1] * 5


def test_no_group_is_on_both_sides():
    assert not any(set(GROUPS[fold.train]) & set(GROUPS[fold.test]) for fold in splits.grouped(GROUPS, 3, rng()))


def test_forward_folds_keep_equal_times_together_in_unsorted_rows():
    steps = np.array([5, 0, 3, 1, 4, 2, 3, 5])
    folds = splits.forward(steps, 2, 1)
    assert [(fold.train.tolist(), fold.test.tolist()) for fold in folds] == [
        ([1, 2, 3, 5, 6], [4]),
        ([1, 2, 3, 4, 5, 6], [0, 7]),
    ]


@pytest.mark.parametrize(("step", "origins"), [(2, [12, 14, 16]), (None, [8, 12, 16]), (7, [2, 9, 16])])
def test_forward_origins_are_a_step_apart_and_the_last_forecast_ends_with_the_data(step, origins):
    folds = splits.forward(np.arange(20), 3, 4, step)
    assert [fold.train.tolist() for fold in folds] == [list(range(origin)) for origin in origins]
    assert [fold.test.tolist() for fold in folds] == [list(range(origin, origin + 4)) for origin in origins]


def test_a_given_column_never_tests_the_rows_marked_train():
    (fold,) = splits.given(pd.Series(["Train", "test", "train ", "TEST"]))
    assert (fold.train.tolist(), fold.test.tolist()) == ([0, 2], [1, 3])
    assert [fold.test.tolist() for fold in splits.given(pd.Series([10, 2, 10, 2]))] == [[1, 3], [0, 2]]


def test_the_first_rows_of_a_subsample_hold_every_class():
    classes = np.array([0] * 97 + [1] * 3)
    assert set(classes[splits.priority(100, classes, rng())[:2]]) == {0, 1}


def test_too_many_folds_are_refused():
    with pytest.raises(InputError, match='7 groups in "site", and there are 6'):
        splits.grouped(GROUPS, 7, rng())
    with pytest.raises(InputError, match="at least 12 distinct times, and there are 11"):
        splits.forward(np.arange(11), 2, 5)
