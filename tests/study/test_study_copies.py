"""Exact copies of a row count once in a study, and rows that agree by chance all count."""

import numpy as np
import pandas as pd
import pytest
from studies import FIT_ALL, MODEL, wave, write_study

import gpzoo as gz
from gpzoo._study.config import read_config
from gpzoo._study.plan import make_plan

KFOLD = 'kind = "kfold"\nfolds = 3'
SPLITS = [
    KFOLD,
    'kind = "stratified"\nfolds = 3',
    'kind = "grouped"\nfolds = 3\ncolumn = "part"',
    'kind = "random"\nfolds = 3',
    'kind = "forward"\nfolds = 2\nhorizon = 4\ncolumn = "t"',
    'kind = "forward"\nfolds = 2\nhorizon = 20\ncolumn = "id"',
    'kind = "column"\ncolumn = "part"',
    'kind = "file"\npath = "splits.csv"',
    'kind = "series"\ncolumn = "part"\nhorizon = 3',
]


def twice(rows=36):
    """Every row twice, in no order, with a number and a part that differ between the copies."""
    table = pd.concat([wave(rows)] * 2).sample(frac=1, random_state=0)
    return table.assign(id=np.arange(2 * rows), part=np.random.default_rng(0).choice(list("abc"), 2 * rows))


def planned(folder, table, *changes, **files):
    config = write_study(folder, *changes, table=table, **files)
    pd.DataFrame({"split": np.arange(40) % 2, "test_row": np.arange(40)}).to_csv(folder / "splits.csv", index=False)
    return make_plan(read_config(config))


@pytest.mark.parametrize("size", ["", ", rows = 66", ", train_rows = 10"])
@pytest.mark.parametrize("split", SPLITS)
def test_no_row_is_in_a_fold_twice(tmp_path, split, size):
    size = "" if "series" in split and "train" not in size else size
    plan = planned(tmp_path, twice(), (KFOLD, split), ('y = "y"', f'y = "y", x = ["t"]{size}'))
    assert plan.datasets[0]["copies"]
    for cell in plan.cells.values():
        assert len(cell.test[1])
        assert pd.concat([cell.y, cell.test[1]]).is_unique


@pytest.mark.parametrize("model", ['"smooth.py"', '"auto"'])
def test_rows_are_copies_if_they_differ_only_in_a_column_that_the_model_does_not_read(tmp_path, model):
    only_t = MODEL.replace('name="f"', 'columns=["t"]')
    plan = planned(tmp_path, twice().drop(columns="part"), ('"smooth.py"', model), model=only_t)
    assert [(len(cell.y), len(cell.test[1])) for cell in plan.cells.values()] == [(24, 12)] * 3


@pytest.mark.parametrize(
    "draw", [lambda rng: rng.poisson(2, 72), lambda rng: rng.integers(2, size=72), lambda rng: rng.normal(size=72)]
)
def test_replicates_that_agree_by_chance_all_count(tmp_path, draw):
    table = pd.DataFrame({"dose": np.arange(72) // 6, "y": draw(np.random.default_rng(0)).round(1)})
    assert table.duplicated().any()
    plan = planned(tmp_path, table, ('"smooth.py"', '"auto"'))
    assert [(len(cell.y), len(cell.test[1])) for cell in plan.cells.values()] == [(48, 24)] * 3


def test_a_model_that_keeps_copies_trains_on_them_and_is_scored_on_the_same_rows(tmp_path):
    keeping = MODEL.replace("Gaussian()", "Gaussian(), keep_copies=True")
    *folds, whole = planned(tmp_path, twice()[["t", "y"]], FIT_ALL, model=keeping).cells.values()
    assert [(len(cell.y), len(cell.test[1])) for cell in folds] == [(48, 12)] * 3
    assert not any(set(cell.y) & set(cell.test[1]) for cell in folds)
    assert whole.y.value_counts().tolist() == [2] * 36


def test_given_training_rows_do_not_depend_on_whether_a_held_out_row_copies_one(tmp_path):
    table = wave().iloc[[0, 1, 2, *range(2, 36)]].assign(part=["test"] * 3 + ["train"] * 34)
    given = KFOLD, 'kind = "column"\ncolumn = "part"'
    (copied,) = planned(tmp_path, table, given).cells.values()
    table.iloc[2, 1] += 1
    (changed,) = planned(tmp_path, table, given).cells.values()
    assert copied.y.equals(changed.y)
    assert (len(copied.test[1]), len(changed.test[1])) == (2, 3)


def test_a_given_fold_of_copies_alone_is_left_out_and_a_split_of_such_folds_is_refused(tmp_path):
    table, given = pd.concat([wave(), wave()[:6]]), (KFOLD, 'kind = "column"\ncolumn = "part"')
    (data,) = planned(tmp_path, table.assign(part=["train"] * 30 + ["b"] * 6 + ["a"] * 6), given).data
    assert [fold.test.tolist() for fold in data.folds] == [list(range(30, 36))]
    assert "left out" in data.about["notes"][-1]
    with pytest.raises(gz.InputError, match="every held-out row is an exact copy"):
        planned(tmp_path, table.assign(part=["train"] * 36 + ["test"] * 6), given)


@pytest.mark.slow
def test_a_table_entered_twice_scores_as_it_does_once_and_the_report_says_so(tmp_path):
    once, again = (
        gz.run(write_study(tmp_path / str(times), table=pd.concat([wave()] * times)), tmp_path / f"out{times}")
        for times in (1, 2)
    )
    pd.testing.assert_frame_equal(again.metrics, once.metrics)
    pd.testing.assert_frame_equal(again.baselines, once.baselines)
    said = "Exact copies of other rows count once, so that none is both trained on and held out: 36 rows in wave."
    assert "copies" not in once.finding
    assert said in again.finding
    assert said in (again.out / "report.html").read_text(encoding="utf-8")
