"""How often a verdict names a winner between forecasters that are equally good. docs/report.md quotes these rates.

Run this file as a script to print them.
"""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy import optimize, signal, stats

from gpzoo._study import splits
from gpzoo._study.comparison import contrast
from gpzoo._study.results import DatasetResults, Entrant

TRIALS = 2000
pytestmark = pytest.mark.slow


def normal_scores(error, sd):
    """The log density and the CRPS of a normal forecast with this error (Gneiting and Raftery 2007, section 4.2)."""
    z = error / sd
    crps = sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    return {"log_density": stats.norm.logpdf(z) - np.log(sd), "crps": crps}


def calls(tests, first, second, forecast=False):
    """The share of the trials that end in each (score, winner). Scores are arrays of trials × folds × rows."""
    layout = {"tests": tests.tolist(), "steps": np.arange(tests.max() + 1) if forecast else None, "groups": None}
    data, found = DatasetResults("d", {"forecast": forecast, "train_rows": None}, layout, []), Counter()

    def entrant(name, scores, trial):
        folds = [{"points": {s: v[trial, j] for s, v in scores.items()}, "trusted": True} for j in range(len(tests))]
        return Entrant(name, "", "exact", "ml2", name, "", folds, None)

    for trial in range(TRIALS):
        pair = contrast(data, entrant("first", first, trial), entrant("second", second, trial))
        found[pair.score.key, pair.winner and pair.winner.label] += 1 / TRIALS
    return found


def named(found, score=None):
    return sum(share for (by, winner), share in found.items() if winner and score in (None, by))


def random_walk(rng, folds, horizon, step):
    """The held-out rows, a random walk's change from each origin to them, and that change's standard deviation."""
    times = np.arange(folds * step + horizon + 2)
    tests = np.array([fold.test for fold in splits.Forward(folds=folds, horizon=horizon, step=step).from_steps(times)])
    walk = rng.normal(size=(TRIALS, len(times))).cumsum(axis=1)
    return tests, walk[:, tests] - walk[:, tests[:, :1] - 1], np.sqrt(np.arange(1, horizon + 1))


def high_and_low(*design):
    """One always forecasts too high and the other too low, so that overlapping forecasts share their luck."""
    tests, change, sd = random_walk(np.random.default_rng(0), *design)
    return calls(tests, normal_scores(change - sd / 2, sd), normal_scores(change + sd / 2, sd), forecast=True)


def narrow_and_wide(*design):
    """One is overconfident and the other too unsure, with equal mean log scores, so that the gains are skewed."""
    tests, change, sd = random_walk(np.random.default_rng(0), *design)
    wide = optimize.brentq(lambda b: np.log(b / 0.8) + 0.5 / b**2 - 0.5 / 0.8**2, 1, 9)
    return calls(tests, normal_scores(change, 0.8 * sd), normal_scores(change, wide * sd), forecast=True)


def lasting_mistakes(*design, persistence=0.7):
    """Each mistakes the drift, in a way that lasts from one origin to the next and shrinks as the record grows."""
    rng, (folds, horizon, _) = np.random.default_rng(0), design
    tests, change, sd = random_walk(rng, *design)
    size = np.geomspace(1, 0.25, folds) * np.sqrt((1 - persistence**2) / horizon)
    drifts = signal.lfilter([1], [1, -persistence], rng.normal(size=(2, TRIALS, folds + 50)))[..., 50:] * size
    return calls(tests, *(normal_scores(change - drift[..., None] * sd**2, sd) for drift in drifts), forecast=True)


def light_tails(rows):
    """Two forecasters of independent rows in five folds, each with its own normal errors."""
    errors = np.random.default_rng(0).normal(size=(2, TRIALS, 5, rows // 5))
    return calls(np.arange(rows).reshape(5, -1), *(normal_scores(error, 1.0) for error in errors))


def rare_losses(expected, rows=500, loss=50.0):
    """The first loses `loss` nats on `expected` of the rows, and the second the same total, spread over all of them.

    Their mean log scores are equal. Their mean CRPS are not: the first is better.
    """
    rng, shape, sd = np.random.default_rng(0), (TRIALS, 5, rows // 5), np.exp(expected / rows * loss)
    z = rng.normal(size=shape)
    sharp = np.where(rng.random(shape) < expected / rows, np.sqrt(z**2 + 2 * loss), z)
    return calls(np.arange(rows).reshape(5, -1), normal_scores(sharp, 1.0), normal_scores(sd * z, sd))


FLAGSHIP = 64, 24, 7
OTHER_DESIGNS = [(5, 24, 24), (12, 12, 4), (20, 12, 3), (100, 1, 1)]
FORECASTERS = [high_and_low, lasting_mistakes, narrow_and_wide]
LOSSES = [1, 2, 5, 10, 25]


@pytest.mark.parametrize("forecasters", FORECASTERS)
def test_the_flagships_design_calls_equal_forecasters_about_one_time_in_twenty(forecasters):
    assert 0.025 < named(forecasters(*FLAGSHIP)) < 0.075


@pytest.mark.parametrize("design", OTHER_DESIGNS)
def test_other_forward_designs_call_equal_forecasters_no_more_often(design):
    assert 0.01 < named(high_and_low(*design)) < 0.075


@pytest.mark.parametrize("rows", [50, 500])
def test_light_tails_are_judged_by_the_log_score_with_few_false_calls(rows):
    found = light_tails(rows)
    assert 0.01 < named(found) < 0.075
    assert found["log_density", None] + named(found, "log_density") > 0.98


@pytest.mark.parametrize("expected", [2, 5, 10])
def test_rare_large_losses_mislead_the_log_score_little_more_often_than_none_is_seen(expected):
    found = rare_losses(expected)
    assert named(found, "log_density") < stats.poisson.pmf(0, expected) + 0.075
    assert found["crps", "second"] < 0.025


if __name__ == "__main__":
    cases = [partial(forecasters, *design) for design in (FLAGSHIP, *OTHER_DESIGNS) for forecasters in FORECASTERS]
    cases += [partial(light_tails, rows) for rows in (50, 500)] + [partial(rare_losses, count) for count in LOSSES]
    for case in cases:
        found = case()
        by_crps = f"{found['crps', 'first']:.1%} for the first and {found['crps', 'second']:.1%} for the second"
        print(f"{case.func.__name__}{case.args}: {named(found, 'log_density'):.1%} by log density; by CRPS, {by_crps}")
