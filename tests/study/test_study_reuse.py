"""Cells that take a warm start from another still give the posteriors of their own rows."""

import json

import numpy as np
import pytest
from studies import wave, write_study

import gpzoo as gz
from gpzoo._runner import study as runner
from gpzoo._study.cells import failure, run_cell
from gpzoo._study.config import read_config
from gpzoo._study.plan import make_plan

pytestmark = [pytest.mark.slow, pytest.mark.optimised]

BAYES = ('{ hyper = "ml2", restarts = 2 }', '{ hyper = "bayes" }')
DESIGNS = {
    "folds": [],
    "folds, emulated": [('"bayes"', '"bayes", sampler = "emulator"')],
    "origins": [('kind = "kfold"', 'kind = "forward"\nhorizon = 4')],
    "sizes": [('y = "y"', 'y = "y", train_rows = [8, 18]'), ("folds = 3", "folds = 2")],
}


def cells_and_records(folder, *changes, table=None):
    config = write_study(folder, BAYES, *changes, table=table)
    out = gz.run(config, out=folder / "out").out
    cells = make_plan(read_config(config)).cells
    return [(cell, json.loads((out / f"cells/{key}.json").read_text())) for key, cell in cells.items()]


def assert_agrees_with_a_fresh_fit(cell, record):
    """Within four standard errors of 250 effective draws, in each held-out row's predictive mean."""
    prediction = gz.fit(cell.model, cell.x, cell.y, draws=2000, seed=1).predict(cell.test[0])
    each_draw = prediction._latent(slice(None))[0]
    assert record["trusted"]
    np.testing.assert_array_less(np.abs(record["points"]["mean"] - prediction.mean), 4 * each_draw.std(0) / 250**0.5)


@pytest.mark.parametrize("design", DESIGNS)
def test_every_warm_started_cell_agrees_with_a_fresh_fit(tmp_path, design):
    found = cells_and_records(tmp_path, *DESIGNS[design])
    assert [bool(cell.warm_start_from) for cell, _ in found] == [False] + [True] * (len(found) - 1)
    for cell, record in found[1:]:
        assert "cold_start" not in record
        assert_agrees_with_a_fresh_fit(cell, record)


def test_held_out_values_that_mislead_the_warm_start_change_no_forecast(tmp_path):
    cell = cells_and_records(tmp_path / "plain")[1][0]
    table = wave()
    held_out = np.isclose(table["t"].to_numpy()[:, None], cell.test[0]["t"].to_numpy()).any(1)
    table.loc[held_out, "y"] += 3 * np.random.default_rng(0).normal(size=held_out.sum())
    (_, source), (same_rows, record), _ = cells_and_records(tmp_path / "changed", table=table)
    assert np.allclose(same_rows.y, cell.y)
    assert source["hyperparameters"]["noise"] > 2 * record["hyperparameters"]["noise"]
    assert_agrees_with_a_fresh_fit(cell, record)


def test_a_run_that_lost_a_warm_start_resumes_to_the_same_results(tmp_path, monkeypatch):
    def killed_if_it_is_a_source(cell, *source, alone):
        return failure(OSError("killed")) if cell.gives_warm_start else run_cell(cell, *source, alone=alone)

    config = write_study(tmp_path, BAYES)
    whole = gz.run(config, out=tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(runner, "run_cell", killed_if_it_is_a_source)
        assert len(gz.run(config, out=tmp_path / "out").failed) == 1
    resumed = gz.run(config, out=tmp_path / "out")
    assert resumed.computed == 3
    assert resumed.metrics.equals(whole.metrics)
    (tmp_path / f"out/cells/{list(make_plan(read_config(config)).cells)[-1]}.json").unlink()
    again = gz.run(config, out=tmp_path / "out")
    assert again.computed == 1
    assert again.metrics.equals(whole.metrics)
