"""The finding, from scores that are made up so that the right answer is known."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from gpzoo._report.tables import comparisons
from gpzoo._study.comparison import contrasts
from gpzoo._study.results import HYPER, DatasetResults, Entrant
from gpzoo._study.verdict import finding

NOISE = np.random.default_rng(0).normal(size=(4, 50))
NOISE -= NOISE.mean(axis=1, keepdims=True)


def entrant(hyper, gains, *, untrusted=(), failed=(), seconds=1.0, discrete=False, whole=None, crps=0.0):
    """Its log densities are the `gains` less 1, and its CRPS are 9 less `crps`."""
    folds = [
        {"error": "it broke"}
        if j in failed
        else {
            "points": {"log_density": row - 1, "squared_error": 1 + np.clip(row, -9, 9) ** 2, "crps": losses},
            "trusted": j not in untrusted,
            "seconds": seconds,
            "discrete": discrete,
        }
        for j, (row, losses) in enumerate(zip(gains, np.broadcast_to(9 - crps, gains.shape), strict=True))
    ]
    return Entrant("m", "", "exact", hyper, HYPER[hyper], "", folds, whole or {})


def dataset(*entrants, name="d", forecast=False, baselines=(), **layout):
    layout = {"tests": np.arange(200).reshape(4, 50).tolist(), "steps": None, "groups": None, **layout}
    return DatasetResults(name, {"forecast": forecast, "train_rows": None}, layout, list(entrants), list(baselines))


def words(*datasets):
    records = [record for data in datasets for entrant in data.entrants for record in entrant.folds]
    return finding(SimpleNamespace(datasets=datasets, cells=lambda: (({}, record) for record in records)))


POINT = entrant("ml2", 0 * NOISE)


def test_a_clear_gain_is_stated_with_its_size_and_cost():
    answer, evidence, trust = words(dataset(POINT, entrant("bayes", 0.5 + NOISE, seconds=30)))
    estimate = r"Full Bayes is ahead of empirical Bayes by 0.500 nats a row \(95% interval (\S+) to (\S+)\)\. "
    ends = re.fullmatch(f"{estimate}That interval excludes zero, so full Bayes predicts better.", answer).groups()
    assert list(map(float, ends)) == pytest.approx(stats.t.interval(0.95, 199, 0.5, stats.sem(NOISE.ravel())), abs=0.01)
    assert "100.0 in all" in evidence
    assert "30 s, against 1 s" in evidence
    assert trust == "All 8 fits passed the required checks."


def test_a_warning_on_the_scored_fits_stands_beside_the_answer_and_does_not_change_it():
    point = entrant("ml2", NOISE + 0.5)
    for fold, passed in zip(point.folds, [False, True, False, False], strict=True):
        fold["checks"] = [{"name": "parameters at a bound", "passed": passed, "required": False}]
    answer, _, trust = words(dataset(point, entrant("bayes", 0 * NOISE)))
    assert answer.endswith("so empirical Bayes predicts better.")
    assert trust.endswith("required checks. An advisory check warns of parameters at a bound in 3 scored fits.")


def test_the_order_of_the_methods_changes_nothing():
    full = entrant("bayes", NOISE - 0.5)
    assert words(dataset(full, POINT)) == words(dataset(POINT, full))
    assert words(dataset(full, POINT))[0].endswith("so empirical Bayes predicts better.")


@pytest.mark.parametrize(("gains", "reason"), [(0.1 + NOISE, "includes zero, so"), (0.01 + NOISE / 1000, "too small")])
def test_a_noisy_or_tiny_gain_is_not_called(gains, reason):
    answer, evidence, _ = words(dataset(POINT, entrant("bayes", gains)))
    assert answer.endswith("the data cannot tell which predicts better.")
    assert reason in answer + evidence


@pytest.mark.parametrize("fault", [{"untrusted": [2]}, {"failed": [2]}])
def test_a_method_that_fails_in_one_fold_cannot_win_but_can_lose(fault):
    assert "excludes zero, but neither wins" in words(dataset(POINT, entrant("bayes", 0.5 + NOISE, **fault)))[0]
    assert "so empirical Bayes predicts better" in words(dataset(POINT, entrant("bayes", NOISE - 0.5, **fault)))[0]


def test_a_failed_check_of_the_model_is_named_once_with_its_remedy():
    checks = [
        {"check": name, "passed": name != "heavy tails", "message": f"See {name}."} for name in ("a", "heavy tails")
    ]
    sides = (entrant(hyper, NOISE, whole={"model_checks": checks}) for hyper in ("ml2", "bayes"))
    assert words(dataset(*sides))[-1] == "The model “m” may not suit d (heavy tails). See heavy tails."


def collapsed(loss, where=(0, 0)):
    gains = NOISE + 0.5
    gains[where] += loss
    return gains


@pytest.mark.parametrize("gains", [collapsed(1e9), collapsed(-1e300), collapsed(np.inf), collapsed(30, where=2)])
@pytest.mark.parametrize(
    ("crps", "answer"),
    [
        (0.5, "so full Bayes predicts better by CRPS."),
        (-0.5, "so empirical Bayes predicts better by CRPS."),
        (0.0, "so the data cannot tell which predicts better."),
    ],
)
def test_a_log_score_that_a_row_or_a_fold_dominates_gives_way_to_crps(gains, crps, answer):
    found = words(dataset(POINT, entrant("bayes", gains, crps=crps + NOISE)))
    assert found[0].endswith(answer)
    assert "too heavy-tailed to average" in found[1]
    assert f"{abs(crps):.3f} in CRPS (95% interval" in found[0]


def test_classes_give_way_to_the_brier_score_and_the_table_has_both_lines():
    sides = entrant("ml2", 0 * NOISE), entrant("bayes", collapsed(1e3), crps=0.5 + NOISE)
    for fold in (fold for side in sides for fold in side.folds):
        fold["points"]["brier"] = fold["points"].pop("crps")
    assert comparisons(contrasts(dataset(*sides)))[["Score", "Verdict"]].to_numpy().tolist() == [
        ["log predictive density", "too heavy-tailed to average"],
        ["Brier score", "full Bayes is better by Brier score"],
    ]


def test_a_tally_counts_the_verdicts_that_are_by_crps():
    full = [entrant("bayes", collapsed(loss), crps=0.5 + NOISE) for loss in (1e9, 0, 0)]
    found = words(*(dataset(POINT, side, name=str(i)) for i, side in enumerate(full)))
    assert found[0].endswith("predicts better in 3 of 3 comparisons (1 by CRPS), and empirical Bayes in none.")
    assert found[2].startswith("In 1 of 3 comparisons the differences in log density are too heavy-tailed")


def test_the_largest_difference_says_when_it_leaves_out_those_judged_by_crps():
    full = [entrant("bayes", collapsed(loss), crps=0.5 + NOISE) for loss in (1e9, 0)]
    found = words(*(dataset(POINT, side, name=str(i)) for i, side in enumerate(full)))
    assert found[0].startswith("The largest clear difference among those judged by log density is 0.500 nats")


def test_copies_within_a_group_add_no_evidence():
    gains, groups = np.linspace(-1, 2, 20), np.arange(200) % 20
    (pair,) = contrasts(dataset(POINT, entrant("bayes", gains[groups].reshape(4, 50)), groups=groups))
    assert pair.margin == pytest.approx(stats.t.ppf(0.975, 19) * stats.sem(gains))


def test_one_origin_or_several_with_much_the_same_rows_give_no_standard_error():
    one = entrant("bayes", 0.5 + NOISE, failed=[0, 1, 2])
    assert contrasts(dataset(POINT, one, forecast=True))[0].verdict.value == "no standard error"
    overlapping = [list(range(origin, origin + 50)) for origin in range(4)]
    (pair,) = contrasts(dataset(POINT, entrant("bayes", 0.5 + NOISE), forecast=True, tests=overlapping))
    assert (pair.verdict.value, pair.rows) == ("no standard error", 53)


def test_the_fit_to_all_the_rows_has_no_say():
    full = entrant("bayes", 0.5 + NOISE, whole={"trusted": False, "diagnostics": {"loo": {"elpd": -1e9}}})
    assert contrasts(dataset(POINT, full))[0].winner is full


def test_a_density_is_not_compared_with_a_probability():
    (pair,) = contrasts(dataset(POINT, entrant("bayes", 0.5 + NOISE, discrete=True)))
    assert (pair.score.key, pair.winner) == ("squared_error", POINT)


def test_ways_to_infer_the_function_are_tallied_with_all_else_equal():
    def by(latent, gains):
        return replace(entrant("ml2", gains), latent=latent)

    datasets = (dataset(by("laplace", 0 * NOISE), by("ep", s + NOISE), name=str(s)) for s in (0.5, 0.6, 0.0, -0.5))
    assert words(*datasets)[0] == "EP beats Laplace in 2 of 4 comparisons, and loses in 1."


def test_a_tally_of_ways_to_infer_the_function_says_when_the_better_score_is_untrusted():
    laplace = replace(entrant("bayes", 0 * NOISE), latent="laplace")
    rivals = (replace(entrant("bayes", s + NOISE, untrusted=[0]), latent="mcmc") for s in (0.5, 0.0))
    assert words(*(dataset(laplace, mcmc, name=str(i)) for i, mcmc in enumerate(rivals)))[0] == (
        "Neither MCMC nor Laplace wins any of 2 comparisons. "
        "In 1 the better score comes from fits that cannot be trusted, so neither wins."
    )


def test_the_finding_of_a_large_study_is_a_short_tally():
    shifts = [0.5] * 20 + [-0.5] * 10 + [0.0] * 70
    found = words(*(dataset(POINT, entrant("bayes", s + NOISE), name=f"d{i}") for i, s in enumerate(shifts)))
    assert found[0].endswith("Full Bayes predicts better in 20 of 100 comparisons, and empirical Bayes in 10.")
    assert len(" ".join(found).split()) < 80


def baselines(mean, linear):
    shifts = {"mean": mean, "linear model": linear}
    return [
        replace(entrant("ml2", shift - NOISE, crps=shift), model=name, latent="none", label=f"the {name}")
        for name, shift in shifts.items()
    ]


@pytest.mark.parametrize(
    ("shifts", "answer", "evidence"),
    [
        ((-2, -0.5), "Every GP beats the mean and the linear model.", "Empirical Bayes is ahead of the linear model"),
        ((-2, 0.0), "Only full Bayes clearly beats the mean and the linear model.", "not a clear difference"),
        ((-2, 0.49), "No GP clearly beats the linear model.", "Full Bayes is ahead of the linear model by 0.01"),
        ((-2, 1.5), "The linear model predicts better than every GP.", "Full Bayes is behind the linear model by 1.0"),
    ],
)
def test_the_finding_says_whether_the_gps_beat_the_baselines_and_is_otherwise_the_same(shifts, answer, evidence):
    full = entrant("bayes", 0.5 + NOISE)
    found = words(dataset(POINT, full, baselines=baselines(*shifts)))
    assert found[2].startswith(answer)
    assert evidence in found[2]
    assert found[:2] + found[3:] == words(dataset(POINT, full))


def test_the_finding_quotes_the_better_baseline_even_where_the_lead_over_the_other_is_less_sure():
    mean, linear = baselines(-2, -0.5)
    erratic = replace(mean, folds=entrant("ml2", -0.6 - 2 * np.sign(NOISE), crps=-2).folds)
    assert "ahead of the linear model" in words(dataset(POINT, baselines=[erratic, linear]))[1]


def test_a_gp_that_is_not_trusted_does_not_beat_the_baselines():
    found = words(dataset(POINT, entrant("bayes", 0.5 + NOISE, untrusted=[0]), baselines=baselines(-2, -1)))
    assert found[2].startswith("Only empirical Bayes clearly beats")
    assert "not trusted in every fold" in found[2]


def test_many_data_sets_get_a_tally_against_the_baselines():
    full, shifts = entrant("bayes", 0.5 + NOISE), {"a": -1, "b": -1, "c": 0.0, "d": 0.49, "e": 2}
    found = words(*(dataset(POINT, full, name=name, baselines=baselines(-2, s)) for name, s in shifts.items()))
    assert found[2] == (
        "Every GP beats the standard baselines on 2 of 5 data sets. Only some do on c. "
        "No GP clearly beats them on d. Every GP loses to a baseline on e."
    )
