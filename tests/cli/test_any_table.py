"""Any sensible table goes through `fit`, `predict` and `compare` with a result or an InputError, never a traceback.

Many seeded tables go through all that comes before compiling, and a few through the whole commands.
"""

import io
import tomllib

import numpy as np
import pandas as pd
import pytest

import gpzoo as gz
from gpzoo._cli import main
from gpzoo._data.inputs import as_frame
from gpzoo._forecast.ahead import next_rows
from gpzoo._study.config import read_config
from gpzoo._tables import load_like

pytestmark = pytest.mark.filterwarnings("ignore::gpzoo.InputNote")


def dates(rng, n, **options):
    return pd.date_range("2021-03-20", periods=n, freq=rng.choice(["h", "D", "B", "W", "MS", "QE", "YS"]), **options)


def sequences(rng, n):
    return ["".join(rng.choice(list("ACGT"), rng.integers(3, 9))) for _ in range(n)]


# Each kind of column: the names that it may have, and how to draw n values.
INPUTS = [
    (["dose", "Time", "mean"], lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-6, 7)),
    (["age", "t", "month"], lambda rng, n: rng.integers(1, 13, n)),
    (["year", "step", "id"], lambda rng, n: 1900 + np.arange(n)),
    (["subject", "StoreID"], lambda rng, n: 300 + np.arange(n) % 3),
    (["batch", "level"], lambda rng, n: np.full(n, 7)),
    (["treated"], lambda rng, n: rng.random(n) < 0.5),
    (["site", "class", 'the "kind"'], lambda rng, n: rng.choice(["north", "São Paulo", "=1+1"], n)),
    (["name", "code"], lambda rng, n: [f"p{row:03}" for row in range(n)]),
    (["sequence", "note"], sequences),
    (["date", "when"], dates),
    (["date", "stamp"], lambda rng, n: dates(rng, n, tz=rng.choice(["UTC", "Europe/Paris", "Asia/Kolkata"]))),
    (["day"], lambda rng, n: dates(rng, n)[np.arange(n) // 3]),
    (["seen"], lambda rng, n: pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 10**7, n), unit="s")),
    (["lap"], lambda rng, n: pd.to_timedelta(rng.integers(50, 90, n), unit="s")),
]
TARGETS = {
    "real": lambda rng, n: np.sin(np.arange(n) * np.pi / 2) + 0.3 * rng.normal(size=n),
    "large": lambda rng, n: 1e9 * rng.lognormal(size=n),
    "counts": lambda rng, n: rng.poisson(3, n),
    "rare counts": lambda rng, n: rng.negative_binomial(0.3, 0.1, n),
    "booleans": lambda rng, n: rng.random(n) < 0.4,
    "two labels": lambda rng, n: rng.choice(["ill", "well"], n),
    "three labels": lambda rng, n: rng.choice(["red", "green", "blue"], n),
}


def random_table(seed, rows=(4, 12, 30, 45)):
    rng = np.random.default_rng(seed)
    n, columns = rng.choice(rows), {}
    for kind in rng.choice(len(INPUTS), rng.choice([1, 1, 2, 3, 5]), replace=False):
        names, draw = INPUTS[kind]
        columns[str(rng.choice(names))] = draw(rng, n)
    if seed % 20 == 0:
        columns |= {f"band{i}": rng.random(n) for i in range(55)}
    table = pd.DataFrame(columns | {"y": list(TARGETS.values())[seed % len(TARGETS)](rng, n)})
    if rng.random() < 0.4:
        table = table.astype(object).mask(rng.random(table.shape) < 0.15 / table.shape[1])
    return table.sample(frac=1, random_state=rng) if rng.random() < 0.3 else table


def up_to_compiling(table, path):
    table.to_csv(path, index=False)
    x, y = gz.read_xy(path, "y")
    assert len(y) >= len(gz.read_xy(path, "y", fill_missing=False)[1]) == len(table.dropna())
    assert gz.estimate_seconds(gz.suggest(x, y).model, x, y) > 0
    assert len(load_like(path, x).whole) >= len(table.dropna(how="all"))
    if sum(column.dtype.kind != "O" for _, column in x.items()) == 1 and len(x) > 4:
        rows, _ = next_rows(as_frame(x), 3)
        assert rows.notna().all(axis=None)
    config = read_config(gz.plan_comparison(path, "y", path.parent, folds=2))
    (data,) = config.datasets[0].load(config.seed)
    x, y = data.x.iloc[data.folds[0].train], data.y.iloc[data.folds[0].train]
    assert gz.estimate_seconds(gz.suggest(x, y).model, x, y) > 0


@pytest.mark.slow
def test_tables_of_every_kind_get_a_model_and_folds_or_an_input_error(tmp_path):
    refused = {}
    for seed in range(42):
        table = random_table(seed)
        try:
            up_to_compiling(table, tmp_path / f"table_{seed}.csv")
        except gz.InputError as error:
            refused[seed] = len(table), str(error)
    # Refusing everything would pass too. Four rows, or no input but a constant, are the fair causes.
    assert sum(rows > 4 for rows, _ in refused.values()) <= 4, refused


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 2, 6])  # Wide with a real target; counts; three classes.
def test_fit_and_predict_give_a_result_for_each_complete_row(seed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = random_table(seed, rows=[30])
    table.to_csv("d.csv", index=False)
    assert main(["fit", "d.csv", "--y", "y", "--hyper", "map", "--restarts", "1", "--out", "d.nc"]) == 0
    capsys.readouterr()
    assert main(["predict", "d.nc", "d.csv"]) == 0
    results = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[:, table.shape[1] :]
    assert len(results) == len(table)
    assert results[table.notna().all(axis=1).to_numpy()].notna().all(axis=None)


@pytest.mark.slow
def test_compare_scores_both_methods_on_a_random_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_table(21, rows=[30]).to_csv("d.csv", index=False)
    settings = "--folds 2 --draws 20 --warmup 20 --chains 1 --restarts 1"
    assert main(f"compare d.csv --y y {settings} --out study".split()) == 0
    assert tomllib.loads((tmp_path / "study/compare.toml").read_text())["split"]["folds"] == 2
    assert set(pd.read_csv("study/metrics.csv")["hyper"]) == {"ml2", "bayes"}
