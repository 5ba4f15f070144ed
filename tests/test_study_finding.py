"""The finding, from scores that are made up so that the right answer is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gpzoo._workflow.study.comparison import contrasts
from gpzoo._workflow.study.results import HYPER, DatasetResults, Entrant
from gpzoo._workflow.study.verdict import finding

NOISE = np.random.default_rng(0).normal(size=(4, 50))
NOISE -= NOISE.mean(axis=1, keepdims=True)


def entrant(hyper, gains, *, untrusted=(), failed=(), seconds=1.0, discrete=False, whole=None):
    folds = [
        {"error": "it broke"}
        if j in failed
        else {
            "points": {"log_density": row - 1, "squared_error": 1 + row**2},
            "trusted": j not in untrusted,
            "seconds": seconds,
            "discrete": discrete,
        }
        for j, row in enumerate(gains)
    ]
    return Entrant("m", "", "exact", hyper, HYPER[hyper], "", folds, whole)


def dataset(*entrants, name="d"):
    layout = {"tests": np.arange(200).reshape(4, 50).tolist(), "steps": None, "groups": None}
    return DatasetResults(name, {"forecast": False, "train_rows": None}, layout, list(entrants))


def words(*datasets):
    records = [record for data in datasets for entrant in data.entrants for record in entrant.folds]
    return finding(SimpleNamespace(datasets=datasets, cells=lambda: (({}, record) for record in records)))


POINT = entrant("ml2", 0 * NOISE)


def test_a_clear_gain_is_stated_with_its_size_and_cost():
    answer, evidence, trust = words(dataset(POINT, entrant("bayes", 0.5 + NOISE, seconds=30)))
    assert answer == "Full Bayes predicts better than empirical Bayes."
    assert f"0.500 ± {NOISE.std(ddof=1) / 200**0.5:.3f} nats a row (100.0 in all" in evidence
    assert "30 s, against 1 s" in evidence
    assert trust == "All 8 fits passed the required checks."


def test_a_warning_on_the_scored_fits_stands_beside_the_answer_and_does_not_change_it():
    point = entrant("ml2", NOISE + 0.5)
    for fold, passed in zip(point.folds, [False, True, False, False], strict=True):
        fold["checks"] = [{"name": "parameters at a bound", "passed": passed, "required": False}]
    answer, _, trust = words(dataset(point, entrant("bayes", 0 * NOISE)))
    assert answer == "Empirical Bayes predicts better than full Bayes."
    assert trust.endswith("required checks. An advisory check warns of parameters at a bound in 3 scored fits.")


def test_the_order_of_the_methods_changes_nothing():
    full = entrant("bayes", NOISE - 0.5)
    assert words(dataset(full, POINT)) == words(dataset(POINT, full))
    assert words(dataset(full, POINT))[0] == "Empirical Bayes predicts better than full Bayes."


@pytest.mark.parametrize(("gains", "reason"), [(0.1 + NOISE, "within the noise"), (0.01 + NOISE / 1000, "too small")])
def test_a_noisy_or_tiny_gain_is_not_called(gains, reason):
    answer, evidence, _ = words(dataset(POINT, entrant("bayes", gains)))
    assert answer.startswith("The data cannot tell")
    assert reason in evidence


@pytest.mark.parametrize("fault", [{"untrusted": [2]}, {"failed": [2]}])
def test_a_method_that_fails_in_one_fold_cannot_win_but_can_lose(fault):
    assert words(dataset(POINT, entrant("bayes", 0.5 + NOISE, **fault)))[0].startswith("Neither wins")
    assert words(dataset(POINT, entrant("bayes", NOISE - 0.5, **fault)))[0].startswith(
        "Empirical Bayes predicts better"
    )


def test_a_collapse_in_one_fold_neither_hides_a_steady_lead_nor_makes_one():
    collapse = np.zeros_like(NOISE)
    collapse[0, 0] = 1e9
    assert contrasts(dataset(POINT, entrant("bayes", collapse + NOISE + 0.5)))[0].verdict == "clear"
    assert contrasts(dataset(POINT, entrant("bayes", collapse + NOISE)))[0].verdict == "noise"
    assert contrasts(dataset(POINT, entrant("bayes", collapse + NOISE - 0.5)))[0].verdict == "noise"


@pytest.mark.parametrize(("spike", "said"), [(1e9, True), (0.0, False)])
def test_a_tally_says_why_a_gain_within_its_own_error_is_clear(spike, said):
    gains = NOISE + 0.5
    gains[0, 0] += spike
    found = words(*(dataset(POINT, entrant("bayes", gains), name=name) for name in "ab"))
    assert ("no row counts for more than 10 nats" in found[1]) is said


def test_the_fit_to_all_the_rows_has_no_say():
    full = entrant("bayes", 0.5 + NOISE, whole={"trusted": False, "diagnostics": {"loo": {"elpd": -1e9}}})
    assert contrasts(dataset(POINT, full))[0].winner is full


def test_a_density_is_not_compared_with_a_probability():
    (pair,) = contrasts(dataset(POINT, entrant("bayes", 0.5 + NOISE, discrete=True)))
    assert (pair.score, pair.winner) == ("squared_error", POINT)


def test_ways_to_infer_the_function_are_tallied_with_all_else_equal():
    def by(latent, gains):
        return replace(entrant("ml2", gains), latent=latent)

    datasets = (dataset(by("laplace", 0 * NOISE), by("ep", s + NOISE), name=str(s)) for s in (0.5, 0.6, 0.0, -0.5))
    assert words(*datasets)[0] == "EP beats Laplace in 2 of 4 comparisons, and loses in 1."


def test_the_finding_of_a_large_study_is_a_short_tally():
    shifts = [0.5] * 20 + [-0.5] * 10 + [0.0] * 70
    found = words(*(dataset(POINT, entrant("bayes", s + NOISE), name=f"d{i}") for i, s in enumerate(shifts)))
    assert found[0] == "Full Bayes predicts better in 20 of 100 comparisons, and empirical Bayes in 10."
    assert len(" ".join(found).split()) < 80
