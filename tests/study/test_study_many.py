"""Studies at size: given and repeated splits, many series, and one verdict over many data sets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import wave, write_study

import gpzoo as gz
from gpzoo._study.cells import run_cell
from gpzoo._study.comparison import contrasts
from gpzoo._study.config import read_config
from gpzoo._study.overall import LOG_DENSITY, LOSS, overall
from gpzoo._study.plan import make_plan
from gpzoo._study.results import Results

KFOLD = 'kind = "kfold"\nfolds = 3'
FILE = KFOLD, 'kind = "file"\npath = "splits.csv"\nwhere = { data = "wave" }'
SERIES = KFOLD, 'kind = "series"\ncolumn = "shop"\nhorizon = 4\nseason = 4'
LISTED = "data,split,test_row\nwave,10,3\nother,2,7\nwave,2,0\nwave,2,3\nwave,10,35\n"
QUICK_BAYES = "restarts = 2 }", 'restarts = 2 }, { hyper = "bayes" }'


def load(folder, *changes, listed=LISTED, **files):
    config = read_config(write_study(folder, *changes, **files))
    (folder / "splits.csv").write_text(listed)
    return config.datasets[0].load(config.seed)


def shops(lengths=(16, 20, 24, 24)):
    """Series whose sizes differ a thousandfold, in shuffled rows, which end at different times."""
    rng = np.random.default_rng(0)
    parts = [
        pd.DataFrame({"shop": f"s{i}", "t": np.arange(n), "y": 10.0**i * (np.sin(np.arange(n) / 3) + rng.random(n))})
        for i, n in enumerate(lengths)
    ]
    return pd.concat(parts).sample(frac=1, random_state=0)


def test_a_file_of_splits_holds_out_the_rows_that_it_lists(tmp_path):
    (data,) = load(tmp_path, FILE)
    assert [fold.test.tolist() for fold in data.folds] == [[0, 3], [3, 35]]
    assert [len(fold.train) for fold in data.folds] == [34, 34]


def test_listed_rows_keep_their_numbers_when_repeats_are_dropped(tmp_path):
    table = wave().iloc[[0, 0, 1, 2, *range(3, 35)]]
    (data,) = load(tmp_path, FILE, ('y = "y"', 'y = "y", distinct = true'), table=table)
    assert len(data.y) == 35
    np.testing.assert_allclose(data.y.iloc[data.folds[1].test], table["y"].iloc[[3, 35]])


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        (LISTED.replace("35", "36"), "from 0 to 35"),
        (LISTED.replace("35", "1.5"), "from 0 to 35"),
        (LISTED.replace("wave", "waves"), 'Did you mean "waves"'),
        (LISTED.replace("test_row", "row"), "test_row"),
        (LISTED.replace("wave,2,0", "wave,,0"), "empty cells"),
    ],
)
def test_a_faulty_file_of_splits_is_refused(tmp_path, listed, words):
    with pytest.raises(gz.InputError, match=words):
        load(tmp_path, FILE, listed=listed)


def test_listed_rows_are_refused_once_the_reader_has_dropped_some(tmp_path):
    table = wave(40)
    table.loc[1, "y"] = np.nan
    with pytest.raises(gz.InputError, match="not clear which rows"):
        load(tmp_path, FILE, table=table)


def test_random_splits_keep_the_shares_of_classes_and_large_sizes_may_take_fewer(tmp_path):
    table = wave(40).assign(y=["a"] * 30 + ["b"] * 10)
    sizes = 'y = "y"', 'y = "y", train_rows = [8, { rows = 20, folds = 2 }]'
    small, large = load(tmp_path, (KFOLD, 'kind = "random"\nfolds = 9\ntest_rows = 8'), sizes, table=table)
    assert (len(small.folds), len(large.folds)) == (9, 2)
    assert len({tuple(fold.test) for fold in small.folds}) == 9
    for fold in small.folds:
        assert not set(fold.train) & set(fold.test)
        assert [(small.y.iloc[rows] == "b").sum() for rows in (fold.train, fold.test)] == [2, 2]
    assert set(small.folds[1].train) < set(large.folds[1].train)


def test_each_series_is_forecast_from_its_own_past_and_unfit_ones_are_named(tmp_path):
    flat = pd.DataFrame({"shop": "flat", "t": range(20), "y": 1.0})
    (data,) = load(tmp_path, SERIES, table=pd.concat([shops((16, 8, 20)), flat]))
    assert sorted(data.series) == ["s0", "s2"]
    assert list(data.x) == ["t"]
    assert all(name in data.about["notes"][-1] for name in ("s1", "flat"))
    fold = data.folds[data.series.index("s0")]
    assert set(data.groups.iloc[[*fold.train, *fold.test]]) == {"s0"}
    assert (sorted(data.time.iloc[fold.train]), sorted(data.time.iloc[fold.test])) == ([*range(12)], [12, 13, 14, 15])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["series", "forward"])
def test_the_default_model_averages_two_scales_as_a_forecast_and_a_suggestion_do(tmp_path, kind):
    table = pd.DataFrame(
        {"year": np.arange(1980.0, 2013.0), "y": 20 + np.random.default_rng(0).normal(size=33).cumsum()}
    )
    split = KFOLD, f'kind = "{kind}"\nhorizon = 3\n' + ('column = "shop"' if kind == "series" else "folds = 1")
    changes = split, ('["smooth.py"]', '["auto"]'), ('"ml2", restarts = 2', '"loo"' if kind == "series" else '"map"')
    config = write_study(tmp_path, *changes, table=table.assign(shop="a") if kind == "series" else table)
    (cell,) = make_plan(read_config(config)).cells.values()
    assert (cell.model.transform, cell.log_model.transform) == (None, "log")
    if kind == "series":
        expected = gz.forecast(table[:30], "y", "year", horizon=3, hyper="loo")["upper"]
    else:
        x, y = table[["year"]], table["y"]
        expected = gz.suggest(x[:30], y[:30]).fit(x[:30], y[:30], hyper="map").predict(x[30:]).quantile(0.975)
    np.testing.assert_allclose(run_cell(cell).record["points"]["upper"], expected, rtol=1e-4)
    plain = run_cell(replace(cell, log_model=None)).record["points"]["upper"]
    assert not np.allclose(plain, expected, rtol=1e-3)


@pytest.mark.slow
def test_a_study_of_series_takes_them_as_its_units(tmp_path):
    table = shops()
    study = gz.run(write_study(tmp_path, SERIES, QUICK_BAYES, table=table), tmp_path / "out")
    assert not study.failed
    assert "in 4 series" in study.finding
    folds = pd.read_csv(study.out / "tables/folds.csv").set_index(["hyper", "family"])
    (data,) = Results(study.out).datasets
    (pair,) = contrasts(data)
    assert pair.score.key == "log_density"
    gains = (folds.loc["bayes", LOG_DENSITY] - folds.loc["ml2", LOG_DENSITY]).to_numpy()
    assert pair.gain == pytest.approx(gains.mean())
    assert pair.margin >= 0.999 * stats.t.ppf(0.975, 3) * stats.sem(gains)

    y = table[table["shop"] == "s1"].sort_values("t")["y"].to_numpy()
    scale, j = np.abs(y[4:16] - y[:12]).mean(), data.series.index("s1")
    naive = study.baselines.query("model == 'seasonal naive forecast' and metric == 'mase' and fold == @j + 1")
    assert naive["value"].item() == pytest.approx(np.abs(y[16:] - y[12:16]).mean() / scale)
    median = np.array(data.entrants[0].folds[j]["points"]["median"])
    truth = np.array(data.layout["y"])[data.layout["tests"][j]]
    assert folds.loc[("ml2", "s1"), "mase_of_median"] == pytest.approx(np.abs(truth - median).mean() / scale)


def fold_lines(gains, untrusted=0):
    """A table of folds in which full Bayes has these gains, by family and then by fold."""
    common = [
        {"family": name, "dataset": name, "model": "m", "latent": "exact", "fold": j, "gain": gain}
        for name, by_fold in gains.items()
        for j, gain in enumerate(by_fold)
    ]
    table = pd.DataFrame(common)
    full = table.assign(hyper="bayes", trusted=table.index >= untrusted)
    both = pd.concat([table.assign(hyper="ml2", trusted=True, gain=0.0), full])
    return both.assign(**{LOG_DENSITY: both["gain"] - 1, "crps": 2 - 2 * both["gain"]})


def test_the_overall_interval_is_students_over_data_sets_however_many_folds_each_has():
    table = fold_lines({"a": [0.1] * 50, "b": [0.1, 0.3], "c": [0.15, np.nan], "d": [0.12]})
    interval = stats.ttest_1samp([0.1, 0.2, 0.15, 0.12], 0).confidence_interval()
    for score, unit in ((LOG_DENSITY, 1), (LOSS, 100)):
        found = overall(table, score)
        np.testing.assert_allclose([found.gain - found.margin, found.gain + found.margin], np.multiply(unit, interval))
        assert found.verdict.value == "clear"


def test_many_folds_of_one_data_set_do_not_make_an_overall_winner():
    assert overall(fold_lines({"a": [0.5] * 200, "b": [-0.1], "c": [0.0]}), LOG_DENSITY).verdict.value == "cannot tell"


@pytest.mark.parametrize(("untrusted", "verdict"), [(2, "clear"), (4, "not trusted")])
def test_an_overall_winner_may_fail_a_check_in_one_fit_of_twenty(untrusted, verdict):
    table = fold_lines({"a": [0.1] * 20, "b": [0.11] * 20, "c": [0.12] * 20}, untrusted)
    assert overall(table, LOG_DENSITY).verdict.value == verdict


@pytest.mark.slow
def test_a_study_of_three_data_sets_opens_with_one_verdict_and_records_cpu_time(tmp_path, monkeypatch):
    monkeypatch.setenv("GPZOO_THREADS", "1")
    three = ", ".join(f'{{ name = "w{n}", path = "wave.csv", y = "y", rows = {n} }}' for n in (32, 34, 36))
    changes = ('{ path = "wave.csv", y = "y" }', three), ("folds = 3", "folds = 2"), QUICK_BAYES
    study = gz.run(write_study(tmp_path, *changes), tmp_path / "out")
    assert study.finding.startswith("Over all 3 data sets")
    scores = study.metrics.query("metric == @LOG_DENSITY").pivot_table("value", "dataset", "hyper")
    assert f"is {(scores['bayes'] - scores['ml2']).mean():.2g} nats a row" in study.finding
    assert "training rows for each hyperparameter" in (study.out / "report.html").read_text(encoding="utf-8")
    assert (pd.read_csv(study.out / "tables/folds.csv")["cpu_seconds"] > 0).all()
