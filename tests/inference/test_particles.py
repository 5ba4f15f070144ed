"""The sampler for many parameters, on posteriors that are known without it."""

from types import SimpleNamespace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

from gpzoo._diagnostics.chains import chain_checks, weight_checks
from gpzoo._inference.samplers.annealing import anneal
from gpzoo._inference.samplers.base import Cost, Request, Values
from gpzoo._inference.samplers.independence import Proposal, log_evidence, runs_from
from gpzoo._inference.samplers.particles import Particles
from gpzoo._inference.samplers.proposal import Mixture, blend
from gpzoo._inference.samplers.surrogate import Surrogate

pytestmark = pytest.mark.optimised

SIZE, PRIOR = 24, stats.t(4, scale=1 / 3)


def likelihood(v):
    """The data tell only of the sum of the first four variances, as they do of a table's relevances."""
    variances = np.exp(2 * v[:, :4])
    miss = (np.log(variances.sum(1)) - 2.5) / 0.3
    gradient = np.zeros_like(v)
    gradient[:, :4] = -2 * (miss / 0.3 / variances.sum(1))[:, None] * variances
    return -(miss**2) / 2, gradient


def prior(v):
    return PRIOR.logpdf(np.zeros(1))[0] * SIZE - 2.5 * np.log1p(9 * v**2 / 4).sum(1), -45 * v / (4 + 9 * v**2)


def relevances():
    def gradients(v):
        return tuple(map(np.add, prior(v), likelihood(v)))

    return SimpleNamespace(
        modes=Mixture.at(np.append(np.full(4, 0.5), np.zeros(SIZE - 4)), 0.3 * np.eye(SIZE)),
        cost=Cost(SIZE, 1e-4, 1e-4),
        prior=prior,
        gradients=gradients,
        values=lambda v, careful: Values(prior(v)[0], gradients(v)[0], {}),
    )


def passes(run):
    return all(check.passed for check in chain_checks(run.draws, [""] * SIZE) + weight_checks(run.log_weights, 4))


@pytest.mark.slow
def test_two_dozen_heavy_tailed_parameters_match_importance_sampling_from_the_prior():
    drawn = PRIOR.rvs((1_000_000, 4), random_state=0)
    logs = likelihood(drawn.clip(-50, 50))[0]
    weights = special.softmax(logs)
    run = next(filter(passes, Particles().runs(relevances(), Request())))
    evidence, error = log_evidence(run.log_weights, 4)
    assert evidence == pytest.approx(special.logsumexp(logs) - np.log(len(logs)), abs=4 * error + 0.01)
    v = run.draws["v"]
    for found, expected in [
        *((v[..., i] > 0.8, weights @ (drawn[:, i] > 0.8)) for i in range(4)),
        (v[..., :4].max(-1), weights @ drawn.max(1)),
        (np.abs(v[..., 4:]).mean(-1), 1 / 3),  # The mean of |t₄| is 1.
    ]:
        assert found.mean() == pytest.approx(expected, abs=4 * float(array_stats.mcse(found * 1.0)))


@pytest.mark.slow
def test_a_surrogate_that_has_learned_nothing_fails_the_checks(monkeypatch):
    monkeypatch.setattr(Surrogate, "trained", lambda self, design, rng: self)
    assert not passes(next(Particles().runs(relevances(), Request(draws=250))))


def test_the_error_of_the_evidence_counts_what_the_particles_of_a_chain_share():
    rng = np.random.default_rng(0)

    def propose(count):  # Exact draws, whose populations each misjudge the integral by about a tenth.
        return np.zeros((count, 1)), np.tile(rng.normal(0.005, 0.1, 4), count // 4)

    density = SimpleNamespace(values=lambda v, careful: Values(v[:, 0], v[:, 0], {}))
    runs = (next(runs_from(Proposal(propose, 1, by_chain=True), density, Request(), rng)) for _ in range(300))
    errors = np.array([log_evidence(run.log_weights, 4)[1] for run in runs if run.by_chain])
    assert np.mean(errors**2) == pytest.approx(0.1**2 / 4, abs=4 * stats.sem(errors**2))


def test_annealing_weighs_two_modes_that_no_move_joins():
    shares, centres = np.array([0.8, 0.2]), np.array([[-6.0] * 5, [6.0] * 5])

    def target(v):
        logs = np.log(7 * shares) + stats.norm.logpdf(v[:, None], centres, 0.5).sum(-1)
        return special.logsumexp(logs, 1), (special.softmax(logs, 1) @ centres - v) / 0.25

    start = blend((1, Mixture.at(centre + 0.5, np.eye(5))) for centre in centres)
    runs = [anneal(start, target, 300, rng) for rng in np.random.default_rng(0).spawn(12)]
    masses = [np.exp(target(run.v)[0] - run.log_density)[0] for run in runs]
    heavier = [(run.v[:, 0] < 0).mean() for run in runs]
    assert np.mean(masses) == pytest.approx(7, abs=4 * stats.sem(masses))
    assert np.mean(heavier) == pytest.approx(0.8, abs=4 * stats.sem(heavier))
    assert stats.sem(heavier) < 0.02


def test_a_mixtures_gradient_is_that_of_its_density():
    rng = np.random.default_rng(0)
    mixture = Mixture(np.array([0.3, 0.7]), rng.normal(size=(2, 3)), np.eye(3) + 0.3 * rng.normal(size=(2, 3, 3)))
    v, step = rng.normal(size=(2, 6, 3))
    parts = [stats.multivariate_t(centre, root @ root.T, df=6) for centre, root in zip(*mixture[1:], strict=True)]
    ahead, behind = (np.log(mixture.shares @ [part.pdf(v + h * step) for part in parts]) for h in (1e-6, -1e-6))
    np.testing.assert_allclose((mixture.with_gradient(v)[1] * step).sum(1), (ahead - behind) / 2e-6, atol=1e-6)
