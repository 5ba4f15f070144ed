"""Held-out y has no part in a fold's model or predictions, and a value that the model cannot give is named."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import FIXED, wave, write_study

import gpzoo as gz
from gpzoo._study import metrics, splits
from gpzoo._study.cells import run_cell
from gpzoo._study.comparison import leader
from gpzoo._study.config import read_config
from gpzoo._study.fingerprint import fingerprint
from gpzoo._study.plan import make_plan
from gpzoo._study.results import Results

pytestmark = pytest.mark.slow

KFOLD = 'kind = "kfold"\nfolds = 3'
ROWS = np.arange(48)
SPLITS = {
    "kfold": 'kind = "kfold"\nfolds = 2',
    "stratified": 'kind = "stratified"\nfolds = 2',
    "grouped": 'kind = "grouped"\nfolds = 2\ncolumn = "site"',
    "forward": 'kind = "forward"\nfolds = 2\nhorizon = 6',
    "column": 'kind = "column"\ncolumn = "part"',
    "random": 'kind = "random"\nfolds = 2\ntest_rows = 12',
    "file": 'kind = "file"\npath = "splits.csv"',
    "series": 'kind = "series"\ncolumn = "shop"\nhorizon = 6',
}


def table_of(target):
    """A table whose default model is the one named, with a column for each kind of split."""
    rng = np.random.default_rng(0)
    signal = np.sin(ROWS / 4) + rng.normal(0, 0.4, 48)
    y = {
        "real": signal,
        "logs": np.exp(ROWS / 10 + signal / 5),
        "two scales": 50 + signal,
        "counts": rng.poisson(3, 48),
        "two classes": (signal > 0).astype(int),
        "three classes": np.array(["low", "middle", "high"])[np.digitize(signal, [-0.5, 0.5])],
    }[target]
    x = {"year": 1970 + ROWS} if target in ("logs", "two scales", "counts") else {"dose": ROWS + rng.random(48)}
    return pd.DataFrame({**x, "site": ROWS // 4, "part": np.where(ROWS % 4, "train", "test"), "shop": "a", "y": y})


def changed_values(y):
    """Ways to change some values: one of them to something of another kind, or all of them."""
    if y.dtype.kind not in "if":
        return [[*y[:-1], "new"], np.sort(y)[::-1]]
    return [*([*y[:-1], value] for value in (0, -3, 2.5, 1e7)), 1 - y]


def same_folds(monkeypatch):
    """Some splits deal the rows by their y. Have them repeat their first folds."""
    for kind in (splits.Stratified, splits.Repeated):

        def once(*arguments, split=kind._folds, made=[]):  # noqa: B006
            return made[0] if made else made.append(split(*arguments)) or made[0]

        monkeypatch.setattr(kind, "_folds", once)


def fold_of(folder, table, split, extra, hyper, j, fits):
    """Of fold j: its held-out rows, all that must stay as it is, and the GP's predictions if it is to be fitted."""
    source = 'y = "y"', f'y = "y", x = ["{table.columns[0]}"]{extra}'
    changes = source, (KFOLD, SPLITS[split]), ('"smooth.py"', '"auto"'), ('"ml2", restarts = 2', f'"{hyper}"')
    config = write_study(folder, *changes, table=table)
    pd.DataFrame({"split": ROWS[:24] % 2, "test_row": 2 * ROWS[:24]}).to_csv(folder / "splits.csv", index=False)
    plan = make_plan(read_config(config))
    key = plan.datasets[0]["entrants"][0]["folds"][j]
    cell, (data,), (layout,) = plan.cells[key], plan.data, plan.described()[1].values()
    baselines = [baseline["folds"][j]["points"] for baseline in layout["baselines"]]
    fixed = {
        "rows": [cell.x.to_dict("list"), cell.y.tolist(), cell.test[0].to_dict("list")],
        "models": [fingerprint(cell.model), cell.log_model and fingerprint(cell.log_model), cell.settings],
        "baselines": [predictions(points) for points in baselines],
        "scale of MASE": layout["scales"] and layout["scales"][j],
    }
    held_out = np.flatnonzero(np.isin(table.iloc[:, 0].round(9), data.x.iloc[data.folds[j].test, 0].round(9)))
    if not fits:
        return held_out, fixed, None
    source = cell.warm_start_from and run_cell(plan.cells[cell.warm_start_from])
    record = run_cell(cell, source).record
    assert "error" not in record, record["traceback"]
    return held_out, fixed, predictions(record["points"])


def predictions(points):
    return {name: points[name] for name in ("mean", "lower", "upper", "confidence") if name in points}


@pytest.mark.parametrize(
    ("split", "target", "extra", "j", "hyper"),
    [
        ("forward", "logs", "", 0, "ml2"),
        ("series", "counts", "", 0, "ml2"),
        ("column", "two classes", ", rows = 40", 0, "ml2"),
        ("kfold", "real", "", 1, "bayes"),
        ("kfold", "counts", ", standardize = true", 0, None),
        ("stratified", "three classes", "", 0, None),
        ("stratified", "two classes", "", 0, None),
        ("grouped", "logs", "", 0, None),
        ("random", "three classes", ", train_rows = 20", 0, None),
        ("file", "three classes", ", rows = 40", 0, None),
        ("forward", "counts", ", train_rows = 24", 0, None),
        ("forward", "two classes", "", 0, None),
        ("forward", "two scales", "", 1, None),
        ("series", "two scales", "", 0, None),
        ("series", "logs", "", 0, None),
    ],
)
def test_changing_a_folds_test_y_leaves_its_model_and_predictions(
    tmp_path, monkeypatch, split, target, extra, j, hyper
):
    """Without a `hyper`, the GP is not fitted: it is enough that its fit would be given the very same."""
    same_folds(monkeypatch)
    table, design = table_of(target), (split, extra, hyper or "ml2", j, bool(hyper))
    held_out, fixed, before = fold_of(tmp_path, table, *design)
    for values in changed_values(table["y"].iloc[held_out].to_numpy()):
        y = table["y"].astype(object)
        y.iloc[held_out] = values
        _, still, after = fold_of(tmp_path, table.assign(y=y), *design)
        assert still == fixed
        if hyper == "bayes":
            # The fold's warm start was trained on the changed rows. With 400 effective draws on each side, and a spread
            # between draws of at most half the predictive sd, this is four standard errors.
            sd = np.subtract(before["upper"], before["lower"]) / 3.92
            for name in before:
                np.testing.assert_array_less(np.abs(np.subtract(after[name], before[name])), 0.15 * sd)
        else:
            assert after == before


@pytest.mark.parametrize(
    ("likelihood", "value"),
    [('Gaussian(0.3), transform="log"', 0), ("Poisson()", 2.5), ("Bernoulli()", 3)],
)
def test_a_value_that_the_model_cannot_give_is_named_and_the_rest_are_scored(tmp_path, likelihood, value):
    table = wave().assign(y=[*(1 + ROWS[:35] // 3 % 2), value])
    model, split = FIXED.replace("Gaussian(0.3)", likelihood), (KFOLD, 'kind = "forward"\nfolds = 2\nhorizon = 2')
    (tmp_path / "far.py").write_text(model.replace("mean=0.0", "mean=9.0").replace("1.5, 2.0", "0.1, 2.0"))
    models = '"smooth.py"', '"far.py", "smooth.py"'
    study = gz.run(write_study(tmp_path, split, models, table=table, model=model), tmp_path / "out")
    assert study.failed == []
    said = f"In fold 2 of wave, a model cannot score a held-out value ({value})"
    assert said in study.finding
    assert said in (study.out / "report.html").read_text(encoding="utf-8")
    is_density = study.metrics["metric"].str.contains("density")
    is_lost = is_density & (study.metrics["fold"] == 2)
    assert (study.metrics["value"][is_lost] == -np.inf).all()
    assert np.isfinite(study.metrics["value"][~is_lost]).all()
    (data,) = Results(study.out).datasets
    assert np.isfinite(data.entrants[1].points("log_density")).tolist() == [True, True, True, False]
    assert leader(data).model == "smooth"


def test_the_crps_of_counts_at_a_fraction_is_its_integral():
    class Counts:
        cdf, quantile = stats.poisson([3.0]).cdf, stats.poisson([3.0]).ppf

    z = np.arange(-5, 30, 0.01) + 0.005
    for y in (2.3, -1.5):
        integral = 0.01 * ((stats.poisson(3).cdf(z) - (z >= y)) ** 2).sum()
        assert metrics.crps(Counts, np.array([y]), counts=True) == pytest.approx(integral, abs=1e-4)
