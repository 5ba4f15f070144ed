import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpzoo import InputError
from gpzoo._workflow.study import splits
from gpzoo._workflow.study.comparison import standard_error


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


def false_alarms(**design):
    """How often a 95% interval misses zero when the gains are a random walk from each of five origins."""
    folds, missed = np.repeat(np.arange(5), 24), 0
    for gains in rng().normal(size=(400, 5, 24)).cumsum(axis=2).reshape(400, -1):
        error, degrees = standard_error(gains, folds, **design) if design else (stats.sem(gains), 119)
        missed += abs(gains.mean()) > stats.t.ppf(0.975, degrees) * error
    return missed / 400


def test_the_standard_error_holds_its_level_under_dependence_in_time():
    assert false_alarms() > 0.4
    assert false_alarms(steps=np.arange(120), by_fold=True) < 0.075


def test_one_forecast_origin_gives_no_standard_error():
    error, _ = standard_error(rng().normal(size=24), np.zeros(24), steps=np.arange(24), by_fold=True)
    assert np.isnan(error)


def test_copies_within_a_group_add_no_evidence():
    gains, groups = rng().normal(size=20), np.repeat(np.arange(20), 10)
    error, degrees = standard_error(gains[groups], np.zeros(200), groups=groups)
    assert (error, degrees) == (pytest.approx(gains.std(ddof=1) / np.sqrt(20)), 19)
