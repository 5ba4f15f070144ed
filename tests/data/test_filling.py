"""Missing inputs are filled from the training rows alone."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._cli import main
from gpzoo._model.training import training_set
from gpzoo._study import linear
from gpzoo._study.cells import run_cell
from gpzoo._study.config import read_config
from gpzoo._study.plan import make_plan

MODEL = gz.GP(k.Linear(2.0) + k.Categorical(1.0), lk.Gaussian(0.1), mean=0.0, fill_missing=True)


def table(n, seed=0):
    """y is 2 dose − age, and a fifth of the doses are lost."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"dose": rng.normal(size=n), "age": rng.normal(size=n), "site": rng.choice(["a", "b"], n)})
    y = 2 * x.dose - x.age + rng.normal(0, 0.1, n)
    return x.assign(dose=x.dose.mask(rng.random(n) < 0.2), site=x.site.mask(np.arange(n) % 20 == 3)), y.rename("y")


@pytest.fixture(scope="module")
def fit():
    return gz.fit(MODEL, *table(200), hyper="ml2", restarts=1)


@pytest.mark.slow
def test_filled_model_is_the_one_that_the_manual_describes(fit):
    x, y = table(200)
    median, found = x.dose.quantile(0.5, interpolation="lower"), fit.hyperparameters
    numbers, site = np.column_stack([x.dose.fillna(median), x.age]), x.site.fillna("none").to_numpy(str)
    gaps = x[["dose", "site"]].isna().to_numpy(float)
    covariance = 4 * numbers @ numbers.T + (site[:, None] == site) + found["filled.amplitude"] ** 2 * gaps @ gaps.T
    covariance += np.diag(0.01 + gaps @ found["filled_noise.amplitude"] ** 2)
    assert fit.log_marginal_likelihood == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(y))
    assert f'{x.dose.isna().sum()} in "dose" (with {median:.6g})' in fit.notes[0]
    assert fit.components == ("linear", "categorical", "filled")


@pytest.mark.slow
def test_intervals_hold_for_complete_rows_and_for_filled_ones(fit):
    x, y = table(2000, seed=1)
    lower, upper = fit.predict(x).interval()
    for rows, width in ((x.dose.isna(), 7.84), (x.notna().all(axis=1), 0.392)):
        assert ((lower < y) & (y < upper))[rows].mean() == pytest.approx(0.95, abs=0.05)
        assert (upper - lower)[rows].mean() == pytest.approx(width, rel=0.25)


@pytest.mark.slow
def test_a_row_is_filled_alike_whatever_lies_beside_it_and_after_saving(fit, tmp_path, capsys):
    new = pd.DataFrame({"dose": [np.nan, 1e3, 1e3], "age": 1.0, "site": [None, "a", "a"]})
    fit.save(tmp_path / "fit.nc")
    new.iloc[:1].to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(tmp_path / "fit.nc"), str(tmp_path / "new.csv")]) == 0
    out, err = capsys.readouterr()
    expected = fit.predict(new).to_frame().iloc[:1, 3:]
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out)).iloc[:, 3:], expected)
    assert 'filled as in training: 1 in "dose"' in err


@pytest.mark.slow
def test_gap_in_a_column_that_had_none_is_warned_of(fit):
    with pytest.warns(gz.FitWarning, match='"age".*too narrow'):
        assert fit.predict(pd.DataFrame({"dose": [1.0], "age": np.nan, "site": "a"})).warnings


def test_more_rows_under_a_precedent_keep_the_first_medians():
    first = training_set(MODEL, *table(30))
    x, y = table(60, seed=1)
    later = training_set(MODEL, x.assign(age=x.age.mask(x.age > 1)), y, first.choices())
    assert later.entry_names() == first.entry_names()
    assert set(later.encoder.matrix()[x.dose.isna(), 0]) == {table(30)[0].dose.quantile(0.5, interpolation="lower")}


def test_what_cannot_be_filled_is_refused():
    x, y = table(30)
    with pytest.raises(gz.InputError, match="fill_missing=True"):
        gz.fit(gz.GP(MODEL.kernel), x, y)
    with pytest.raises(gz.InputError, match="no value to fill"):
        gz.fit(MODEL, x.assign(dose=np.nan), y)
    with pytest.raises(gz.InputError, match="missing or infinite in row 1 "):
        gz.fit(MODEL, x.assign(day=pd.Series(pd.date_range("2020", periods=30)).mask(x.index == 1)), y)
    with pytest.raises(gz.InputError, match="A time is not filled"):
        gz.suggest(x.assign(year=pd.Series(np.arange(30.0)).mask(x.index == 1)), y, time="year", fill_missing=True)


def test_reader_keeps_rows_that_lack_an_input_unless_told_to_drop_them(tmp_path):
    path = tmp_path / "trial.csv"
    path.write_text("date,dose,y\n2020-01-01,1,1\n2020-01-02,,2\n,3,3\n2020-01-04,4,\n2020-01-05,5,5\n")
    with pytest.warns(gz.InputNote, match="dropped 3 of 5.*give `fill_missing=True`"):
        gz.read_xy(path, "y", fill_missing=False)
    with pytest.warns(gz.InputNote, match='dropped 2 of 5|kept 1 row with a missing input .1 in "dose"') as notes:
        x, y = gz.read_xy(path, "y")
    assert len(notes) == 2
    assert y.tolist() == [1, 2, 5]
    assert x.dose.isna().tolist() == [False, True, False]
    assert training_set(gz.GP(k.Linear()), x[:2], y[:2]).encoder.medians == {"dose": 1}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gpzoo.InputNote")
def test_each_fold_of_a_comparison_fills_from_its_own_training_rows(tmp_path):
    x, y = table(40)
    x.drop(columns="site").assign(y=y).to_csv(tmp_path / "trial.csv", index=False)
    config = gz.plan_comparison(tmp_path / "trial.csv", "y", tmp_path, folds=3, rows=40, options={"fill_missing": True})
    config.write_text('baselines = [{ machine = "KernelRidge", kernel = "Linear" }]\n' + config.read_text())
    plan, medians = make_plan(read_config(config)), set()
    for cell in (cell for cell in plan.cells.values() if cell.test and hasattr(cell, "model") and not cell.samples):
        encoder, held = training_set(cell.model, cell.x, cell.y).encoder, cell.test[0]
        medians.add(median := np.sort(cell.x.dose.dropna())[(cell.x.dose.count() - 1) // 2])
        assert set(encoder.encode(encoder.align(held))[0][held.dose.isna(), 0]) == {median}
    assert len(medians) > 1
    assert "points" in run_cell(next(cell for cell in plan.cells.values() if hasattr(cell, "machine"))).record
    data = plan.data[0]
    moved = data.x.assign(dose=data.x.dose + 100 * data.x.index.isin(data.folds[0].test))
    np.testing.assert_array_equal(*(linear.design(frame, data.folds[0])[0] for frame in (data.x, moved)))
    assert "NaN" not in json.dumps([layout["baselines"] for layout in plan.described()[1].values()])
