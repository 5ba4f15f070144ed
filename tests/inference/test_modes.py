"""A posterior's modes are found, weighed and reported, and a fit that misses one is not trusted."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from expected import expects

import gpzoo as gz
from gpzoo import kernels as k
from gpzoo import likelihoods as lk
from gpzoo._inference.periodogram import likely_periods

pytestmark = pytest.mark.optimised

slow = pytest.mark.slow
CYCLE = gz.GP(k.Periodic(period=gz.about(10, 0.5), name="k"))
MISSED = "posterior mass that the draws missed"


def wave(seed, period, rows=100, span=400):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, span, rows)
    return x, np.sin(2 * np.pi * x / period) + 0.3 * rng.normal(size=rows)


def periods(fit):
    return [value for name, value in fit.hyperparameters.items() if name.endswith(".period")]


@pytest.mark.parametrize("rows", [100, 100_000])
def test_the_periodogram_finds_a_cycle_at_uneven_inputs(rows):
    x, y = wave(0, 7.3, rows)
    assert likely_periods(x, y[:, None], [(1, 100)], 1)[0] == pytest.approx(7.3, rel=0.005)


@slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("hyper", "period", "median"), [("ml2", 12, 10), ("map", 5, 4), ("map", 1.7, 10)])
def test_an_estimate_has_the_period_and_not_a_multiple_or_a_stray_peak(hyper, period, median, seed):
    model = gz.GP(k.Periodic(period=gz.about(median, 0.5), name="k"))
    # A large problem has one start.
    fit = gz.fit(model, *wave(seed, period), hyper=hyper, restarts=1)
    assert periods(fit) == pytest.approx([period], rel=0.005)


@slow
def test_two_periods_are_found_beneath_a_steep_trend_in_another_column():
    x, y = wave(0, 6.3)
    table = pd.DataFrame({"t": x, "z": np.random.default_rng(1).normal(size=100)})
    cycles = [k.Periodic(period=gz.about(median, 0.5), columns="t", name=f"p{median}") for median in (5, 30)]
    model = gz.GP(cycles[0] + cycles[1] + k.Linear(columns="z"))
    fit = gz.fit(model, table, y + np.sin(2 * np.pi * x / 23) + 20 * table["z"], hyper="ml2")
    assert periods(fit) == pytest.approx([6.3, 23], rel=0.01)


@slow
def test_the_period_of_counts_is_found():
    x, _ = wave(0, 7)
    counts = np.random.default_rng(1).poisson(np.exp(1 + np.sin(2 * np.pi * x / 7)))
    fit = gz.fit(gz.GP(CYCLE.kernel, lk.Poisson()), x, counts, hyper="map")
    assert periods(fit) == pytest.approx([7], rel=0.01)


@slow
@pytest.mark.parametrize("hyper", ["ml2", "map"])
def test_an_estimate_on_even_rows_is_not_an_alias_shorter_than_two_steps(hyper):
    x = np.arange(100.0)
    y = np.sin(2 * np.pi * x / 7.3) + 0.3 * np.random.default_rng(0).normal(size=100)
    fit = gz.fit(gz.GP(k.Periodic(period=gz.about(3), name="k")), x, y, hyper=hyper, solver="dense")
    assert periods(fit) == pytest.approx([7.3], rel=0.02)


@slow
def test_the_modes_that_a_fit_reports_agree_with_its_draws():
    fit = gz.fit(CYCLE, *wave(2, 12), mend=False)
    heaviest = fit.optima.loc[fit.optima["mass"].idxmax()]
    assert fit.trusted
    assert heaviest["k.period"] == pytest.approx(12, abs=0.05)
    assert heaviest["mass"] == pytest.approx(float((abs(fit.to_arviz()["posterior/k.period"] - 12) < 1).mean()))


@slow
@expects("posterior mass that the draws missed")
def test_chains_that_agree_on_the_wrong_mode_are_not_trusted_and_are_mended(monkeypatch):
    monkeypatch.setattr("gpzoo._fit.search.explore", lambda optimiser, optima: optima)
    settings = {"sampler": "nuts", "restarts": 1, "init": {"k.period": 24.0}}
    stuck = gz.fit(CYCLE, *wave(0, 12, span=100), mend=False, **settings)
    assert periods(stuck) == pytest.approx([24], rel=0.02)
    assert [check.name for check in stuck.checks if check.required and not check.passed] == [MISSED]
    mended = gz.fit(CYCLE, *wave(0, 12, span=100), **settings)
    assert mended.trusted
    assert periods(mended) == pytest.approx([12], rel=0.02)


@slow
def test_detail_within_tight_clusters_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.uniform(0, 10_000, 10), 100) + rng.uniform(0, 1, 1000)
    y = np.sin(40 * x) + 0.1 * rng.normal(size=1000)
    fit = gz.fit(gz.GP(k.Matern(nu=1.5)), x, y, hyper="map", restarts=1)
    assert fit.hyperparameters["noise"] == pytest.approx(0.1, rel=0.15)


@slow
@pytest.mark.parametrize("seed", [3, 33, 45])
def test_a_posterior_of_several_modes_matches_quadrature(seed):
    spec = importlib.util.spec_from_file_location("modes", Path(__file__).parents[2] / "experiments" / "modes.py")
    spec.loader.exec_module(study := importlib.util.module_from_spec(spec))
    result = study.judged(seed)
    assert result["modes"] > 1
    assert (result["trusted"], result["wrong"]) == (True, False)
