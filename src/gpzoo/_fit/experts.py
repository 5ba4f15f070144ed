"""A fit by local experts: the search on some of the rows, and the check on others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpzoo._core.checks import at_most
from gpzoo._core.parameters import Floats, bind
from gpzoo._core.types import Indices
from gpzoo._core.wording import Code, Option
from gpzoo._diagnostics.optima import latent_check
from gpzoo._fit.record import Remarks
from gpzoo._fit.search import Search, find_optima
from gpzoo._fit.settings import Settings
from gpzoo._inference.setup import Setup
from gpzoo._inference.solvers.experts import Regions
from gpzoo._model.coordinates import Space
from gpzoo._posterior.experts import LocalPosterior
from gpzoo._posterior.mixtures import Normals
from gpzoo._posterior.prediction import Prediction
from gpzoo.likelihoods._base import at_rows

_CHECKED_REGIONS = 16
_MOST_COMPARED = 3000
_NATS = 0.02
"""A smaller difference for each row is not worth acting on."""
_SHORTFALL = 0.03
_FACTORS = np.logspace(0, 6, 145)
"""What the noise's sd may be multiplied by."""


def search_in_parts(
    setup: Setup, regions: Regions, space: Space, settings: Settings, known: Sequence[Floats]
) -> tuple[Search, LocalPosterior]:
    """Return the search on the rows that hyperparameters are learned from, and the posterior given all the rows."""
    search = find_optima(setup.on_rows(regions.sample()), space, settings, known)
    saved = None
    if regions.count > 1:
        best = search.optima[0].v
        kernel = bind(setup.problem.kernel, setup.layout.values(space.constrain(best)[0]))
        regions = Regions(regions.x, regions.size, regions.weights_under(kernel))
        saved = {"column_weights": regions.weights}
        search = find_optima(setup.on_rows(regions.learning()), space, settings, [best], afresh=False)
    setup = setup.solved_by(setup.asked, float(search.optimiser.setup.problem.jitter), saved)
    return search, LocalPosterior(setup, regions, space.constrain(search.optima[0].v)[0][None])


class _HeldOut(NamedTuple):
    """Rows that the hyperparameters have not seen, each predicted by its own expert without itself."""

    rows: Indices
    density: Floats
    mean: Floats
    variance: Floats


def _held_out(posterior: LocalPosterior) -> _HeldOut:
    regions = posterior.regions
    some = np.unique(np.linspace(0, regions.count - 1, _CHECKED_REGIONS).astype(int)).tolist()
    rows = np.concatenate([regions.own[region] for region in some])
    unseen = np.random.default_rng(0).permutation(np.flatnonzero(~np.isin(rows, regions.learning())))
    found = zip(*((one.leave_one_out, *one.cavities) for one in posterior.in_regions(some)), strict=True)
    return _HeldOut(rows[unseen], *(np.concatenate(parts, axis=1)[0, unseen] for parts in found))


def with_enough_noise(posterior: LocalPosterior) -> tuple[LocalPosterior, Remarks]:
    """Raise a learned Gaussian noise, if held-out rows clearly ask for more.

    The few rows that it was learned from may hold no close pair that disagrees, and then suggest next to no noise.
    """
    setup = posterior.setup
    if not (setup.is_exact and any(p.name == "noise" and not p.shape for p in setup.free)):
        return posterior, Remarks()
    rows, _, mean, variance = _held_out(posterior)
    if not len(rows):
        return posterior, Remarks()
    own = posterior.noise_variance(np.zeros(1, int), at_rows(setup.known, rows))
    heights = [Normals(mean[None], variance + c**2 * own).log_density(setup.y[rows]).mean() for c in _FACTORS]
    if max(heights) - heights[0] <= _NATS:
        return posterior, Remarks()
    noise = float(setup.named(posterior.theta[0])["noise"])
    raised = noise * _FACTORS[np.argmax(heights)]
    note = f"The noise was raised from {noise:.3g} to {raised:.3g}, which best suits {len(rows):,} held-out rows."
    theta = setup.theta({"noise": raised}, posterior.theta[0])
    return LocalPosterior(setup, posterior.regions, theta[None]), Remarks(notes=[note])


def judge_experts(posterior: LocalPosterior) -> Remarks:
    """Score the experts on held-out rows, beside one GP on the rows that the hyperparameters were learned from."""
    setup, size = posterior.setup, posterior.regions.size
    unconverged = posterior.inspect([0], lambda found: int(~found.converged[0])) if setup.method.iterates else 0
    checks = latent_check(setup, unconverged) if unconverged else []
    held = _held_out(posterior)
    rows, (density, mean, variance) = held.rows[:_MOST_COMPARED], (part[:_MOST_COMPARED] for part in held[1:])
    if len(rows) < 2:
        return Remarks(checks)
    alone = Prediction(posterior.in_one_piece, setup.frame.iloc[rows]).log_density(setup.series.iloc[rows])
    gains = density + setup.log_jacobian[rows] - alone
    note = (
        f"On {len(rows):,} held-out rows the log density is {gains.mean():+.3f} nats a row beside that of an exact fit "
        f"to the {size:,} alone"
    )
    larger = f"Give them more rows, with {Option('solver', Code(f'gz.LocalExperts({2 * size})'))}"
    loss = -gains.mean() - 2 * gains.std() / np.sqrt(len(gains))
    advice = f"The local experts predict worse than one GP on a sample of the rows. {larger}, or fit a sample."
    checks.append(at_most("nats a held-out row that the experts lose to a sample", loss, _NATS, advice, required=False))
    if setup.model.likelihood._is_gaussian:
        left_out = posterior.mixture(np.zeros(1, int), mean[None], variance[None], at_rows(setup.known, rows))
        covered = float(np.mean(np.abs(left_out.cdf(setup.observed[rows]) - 0.5) <= 0.475))
        note += f", and 95% intervals hold {covered:.1%}"
        shortfall = 0.95 - covered - 2 * np.sqrt(0.95 * 0.05 / len(rows))
        advice = f"The local experts' intervals are too narrow. {larger}, and see what fit.check_model() says."
        checks.append(at_most("shortfall of the held-out coverage", shortfall, _SHORTFALL, advice, required=False))
    return Remarks(checks, notes=[f"{note}."])
