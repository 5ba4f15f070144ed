import json

import numpy as np
import pandas as pd
import pytest
from globe import MODEL, PACIFIC, wave
from matplotlib.figure import Figure

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._cli import main

slow = pytest.mark.slow
STUDY = """
format = 1
datasets = [{ path = "sea.csv", y = "height" }]
models = ["map"]
methods = [{ hyper = "map", restarts = 1, solver = { vecchia = 15 } }]
split = { kind = "kfold", folds = 2 }
"""


@pytest.fixture(scope="module")
def pacific():
    return gz.fit(MODEL, PACIFIC, wave(PACIFIC).rename("height"), solver=gz.Vecchia(15))


@slow
def test_the_map_shows_the_prediction_at_each_place_and_is_not_cut_at_the_date_line(pacific):
    mean, sd = gz.plots.field(pacific, points=12, ax=Figure().subplots(1, 2))
    corners = mean.collections[0].get_coordinates()
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    assert 170 < centres[:, 0].min() < centres[:, 0].max() < 190
    expected = pacific.predict(np.asarray(centres))
    np.testing.assert_allclose(mean.collections[0].get_array().ravel(), expected.mean, atol=1e-9)
    np.testing.assert_allclose(sd.collections[0].get_array().ravel(), expected.sd, atol=1e-9)
    assert (mean.get_title(), mean.xaxis.get_major_formatter()(185, 0)) == ("Mean of height", "-175")
    assert mean.get_aspect() == pytest.approx(1 / np.cos(np.radians(55)), rel=0.01)


@slow
def test_a_map_holds_the_other_inputs_where_it_is_told_to():
    x = pd.DataFrame(np.random.default_rng(0).uniform(size=(20, 3)), columns=["u", "v", "w"])
    fit = gz.fit(gz.GP(k.Linear(10.0), lk.Gaussian(1e-3), mean=0), x, x @ [1, 2, 4])
    with pytest.raises(gz.InputError, match="columns="):
        gz.plots.field(fit)
    mean, _ = gz.plots.field(fit, ["w", "u"], at={"v": 3.0}, points=2, ax=Figure().subplots(1, 2))
    low, high = x.min(), x.max()
    expected = [[4 * w + u + 6 for w in (low["w"], high["w"])] for u in (low["u"], high["u"])]
    np.testing.assert_allclose(mean.collections[0].get_array(), expected, atol=1e-4)
    assert mean.get_title().endswith("at v = 3")


@slow
def test_a_study_from_the_command_line_uses_vecchia_and_its_report_has_the_map(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PACIFIC.assign(height=wave(PACIFIC) + np.random.default_rng(0).normal(0, 0.1, 150)).to_csv("sea.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    assert not main(["run", "study.toml", "--out", "out", "--jobs", "1"])
    records = [json.loads(path.read_text()) for path in (tmp_path / "out").rglob("*.json")]
    (drawn,) = (record["map"] for record in records if "map" in record)
    lon, lat = np.meshgrid(*drawn["grid"])
    assert np.abs(np.array(drawn["mean"]) - wave({"lon": lon, "lat": lat})).mean() < 0.1
    assert "Mean of height, as a map" in (tmp_path / "out" / "report.html").read_text()
    assert not main("fit sea.csv --y height --model map --hyper map --solver vecchia:15 --out fit.nc".split())  # noqa: SIM905
    assert gz.load("fit.nc").solver_reason.endswith("15 neighbours")
