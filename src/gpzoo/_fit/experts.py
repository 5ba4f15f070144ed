"""A fit by local experts: the search on some of the rows, and the check on others."""

from collections.abc import Sequence

import numpy as np

from gpzoo._core.checks import at_most
from gpzoo._core.parameters import Floats, bind
from gpzoo._core.wording import Code, Option
from gpzoo._diagnostics.optima import latent_check
from gpzoo._fit.record import Remarks
from gpzoo._fit.search import Search, find_optima
from gpzoo._fit.settings import Settings
from gpzoo._inference.setup import Setup
from gpzoo._inference.solvers.experts import Regions
from gpzoo._model.coordinates import Space
from gpzoo._posterior.experts import LocalPosterior
from gpzoo._posterior.prediction import Prediction
from gpzoo.likelihoods._base import at_rows

_CHECKED_REGIONS = 6
_MOST_CHECKED = 3000
_LOSS = 0.02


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


def judge_experts(posterior: LocalPosterior) -> Remarks:
    """Score the experts on rows that the hyperparameters have not seen, each left out of its own expert."""
    setup, regions = posterior.setup, posterior.regions
    some = np.unique(np.linspace(0, regions.count - 1, _CHECKED_REGIONS).astype(int)).tolist()
    unconverged = posterior.inspect([0], lambda found: int(~found.converged[0])) if setup.method.iterates else 0
    checks = latent_check(setup, unconverged) if unconverged else []
    found, rows = posterior.in_regions(some), np.concatenate([regions.own[region] for region in some])
    unseen = np.flatnonzero(~np.isin(rows, regions.learning()))[:_MOST_CHECKED]
    if len(unseen) < 2:
        return Remarks(checks)
    rows = rows[unseen]
    density, mean, variance = (
        np.concatenate(parts, axis=1)[:, unseen]
        for parts in zip(*((one.leave_one_out, *one.cavities) for one in found), strict=True)
    )
    alone = Prediction(posterior.in_one_piece, setup.frame.iloc[rows]).log_density(setup.series.iloc[rows])
    gains = density[0] + setup.log_jacobian[rows] - alone
    note = (
        f"On {len(rows):,} held-out rows the log density is {gains.mean():+.3f} nats a row beside that of an exact fit "
        f"to the {regions.size:,} alone"
    )
    if setup.model.likelihood._is_gaussian:
        left_out = posterior.mixture(np.zeros(1, int), mean, variance, at_rows(setup.known, rows))
        note += f", and 95% intervals hold {np.mean(np.abs(left_out.cdf(setup.observed[rows]) - 0.5) <= 0.475):.1%}"
    advice = (
        "The local experts predict worse than one GP on a sample of the rows. Give them more rows, with "
        f"{Option('solver', Code(f'gz.LocalExperts({2 * regions.size})'))}, or fit a sample."
    )
    loss = -gains.mean() - 2 * gains.std() / np.sqrt(len(gains))
    checks.append(at_most("nats a held-out row that the experts lose to a sample", loss, _LOSS, advice, required=False))
    return Remarks(checks, notes=[f"{note}."])
