import argparse
import importlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def side(means, sampled):
    """Results at one point, whose predictive sd is 2, with a mean for each seed."""
    predictions = {"mean": [[mean] for mean in means], "sd": [[2.0]] * len(means)}
    return {"sampled": sampled, "trusted": len(means), "seconds": 1.0, "predictions": predictions}


def test_sampled_fits_differ_by_welchs_statistic(script):
    from scipy.stats import ttest_ind

    ours, theirs = [1.0, 1.2, 0.9, 1.3], [1.5, 1.4, 1.9, 1.6]
    in_sds, in_errors = script("compare").difference(side(ours, True), side(theirs, True))
    assert in_sds == pytest.approx(0.5 / 2)
    assert in_errors == pytest.approx(abs(ttest_ind(ours, theirs, equal_var=False).statistic))


@pytest.mark.parametrize(
    ("means", "sampled", "verdict"),
    [
        ([1.0, 1.1 + 1e-9], False, "agree"),
        ([1.1, 1.0], False, "DIFFER"),
        ([1.1, 1.0], True, "agree"),
        ([2.0, 2.1], True, "DIFFER"),
        ([1.0, np.nan], False, "DIFFER"),
        ([1.0, np.nan], True, "DIFFER"),
    ],
)
def test_point_estimates_agree_seed_by_seed_and_sampled_fits_on_average(script, means, sampled, verdict):
    assert script("compare").row(side(means, sampled), side([1.0, 1.1], sampled))["verdict"] == verdict


def test_a_case_replaces_its_own_rows_of_the_results_and_no_others(script, tmp_path, monkeypatch):
    run = script("run")
    before = run.RESULTS.read_text(encoding="utf-8").splitlines()
    monkeypatch.setattr(run, "RESULTS", Path(shutil.copy(run.RESULTS, tmp_path)))
    options = argparse.Namespace(smoke=False, full=False, commit=None, patience=1, peer_python=None)
    bench = script("harness").Bench("threads", options)
    bench.at_least("speed-up, warm", 0.5, 1, "×")
    run.save(bench, "abc1234", load=0.0)

    after = run.RESULTS.read_text(encoding="utf-8").splitlines()
    assert [line for line in after if not line.startswith("threads,")] == [
        line for line in before if not line.startswith("threads,")
    ]
    rows = pd.read_csv(run.RESULTS).query("case == 'threads'")[["quantity", "value", "target", "verdict", "commit"]]
    assert rows.to_numpy().tolist() == [["speed-up, warm", 0.5, "≥ 1", "MISSED", "abc1234"]]
