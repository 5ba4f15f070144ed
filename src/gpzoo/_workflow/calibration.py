"""Simulation-based calibration (Talts et al. 2018).

Draw parameters from the prior and data from them, fit, and rank the truth among the draws. If the sampler is right,
each rank is uniform.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpzoo._core.errors import InputError, listing
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._fit.gp import GP
from gpzoo._fit.result import Fit
from gpzoo._fit.settings import Settings, check_settings
from gpzoo._fit.steps import run_steps
from gpzoo._inference.setup import Setup
from gpzoo._model.coordinates import draw_theta
from gpzoo._model.precedent import Precedent
from gpzoo._posterior.prior import draw_data, draw_functions, without_y
from gpzoo.likelihoods import Gaussian

_RANKED = 50
"""The draws that the truth is ranked among, spread over the chains so that they are nearly independent."""
_LEVEL = 0.01


@dataclass(frozen=True)
class Calibration:
    ranks: pd.DataFrame
    """For each simulation and quantity, where the truth fell among the draws, from 0 to 1."""
    p_values: pd.Series
    """For each quantity, the test of uniformity: the least of three tests, times three."""
    passed: bool
    """Whether no quantity is rejected, at 1% over all of them together."""
    untrusted: int
    """The fits that failed a required check. They are ranked all the same: leaving them out would bias the ranks."""


class _Simulator:
    def __init__(self, model: GP, x: Any, classes: int) -> None:
        labels = range({"classes": classes, "binary": 2}.get(model.likelihood.kind, 0))
        self.model, self.classes = model, tuple(map(float, labels))
        self.bound = without_y(model, x, observed=True, classes=self.classes)
        defaults = [parameter.name for parameter in self.bound.learned if parameter.is_default]
        if model.mean is None and isinstance(model.likelihood, Gaussian):
            defaults.append("mean")
        if defaults:
            raise InputError(
                f"Simulation needs priors that are fixed before the data, but {listing(defaults)} would take defaults "
                "from the data. Give each a prior or a number."
            )
        self.extra = self.bound.extras(self.bound.encoder.frame)

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        theta = draw_theta(self.bound.learned, self.bound.layout, rng, 1)
        f = draw_functions(self.bound, theta, rng)
        return theta[0], f[0], draw_data(self.bound, theta, f, self.extra, self.model.transform, rng)[0]


def simulate(model: GP, x: Any, seed: int) -> Floats:
    """One y from a model with proper priors."""
    return _Simulator(model, x, 3).draw(np.random.default_rng(seed))[2]


def _uniformity(ranks: Floats) -> float:
    """Tests for any departure, and the sharper ones for a shift and for a wrong spread."""
    from scipy import stats  # A study imports this module, and need not wait for it.

    z, n = stats.norm.ppf(ranks), len(ranks)
    shift, spread = 2 * stats.norm.sf(abs(z.sum()) / np.sqrt(n)), stats.chi2.cdf(z @ z, n)
    return float(min(1.0, 3 * min(stats.kstest(ranks, "uniform").pvalue, shift, 2 * min(spread, 1 - spread))))


def calibrate(
    model: GP,
    x: Any,
    simulations: int = 100,
    seed: int = 0,
    *,
    sampler: str | Callable[[Any, Floats, int], Mapping[str, Any]] | None = None,
    classes: int = 3,
    **settings: Any,
) -> Calibration:
    """Test full Bayes for a model at some inputs, by simulation-based calibration on data from its own priors.

    Args:
        model: A `GP` whose priors and mean are all given, since defaults would depend on the data.
        x: The inputs at which every data set is simulated.
        simulations: The number of data sets to simulate and fit: 100 by default, at least 10 and at most a million.
        seed: The seed of the simulations and the fits, 0 by default.
        sampler: The name of one of `fit`'s samplers; by default it chooses. To test other software, give a function
            `sampler(x, y, seed)` that returns each parameter's draws by name.
        classes: The number of classes to simulate under a likelihood for several, 3 by default.
        **settings: Other arguments of `fit`. Here `draws` is 100 unless it is given; `draws=None` runs the fit
            exactly as `fit` does by default, with mending.

    Returns:
        A result with `passed`, `p_values`, `ranks` and the count of `untrusted` fits. Under `latent="mcmc"` the
        function's mean and first value are ranked too.

    Example:
        >>> import gpzoo as gz, numpy as np, numpyro.distributions as dist
        >>> model = gz.GP(gz.kernels.White(1.0), gz.likelihoods.Gaussian(0.0), mean=dist.Normal())
        >>> def exact(x, y, seed):
        ...     return {"mean": np.random.default_rng(seed).normal(y.sum() / 4, 0.5, 100)}
        >>> gz.calibrate(model, [1.0, 2.0, 3.0], sampler=exact).passed
        True
    """
    if isinstance(sampler, str):
        sampler, settings = None, {**settings, "sampler": sampler}
    if settings.get("hyper", "bayes") != "bayes":
        raise InputError('Calibration ranks the truth among posterior draws, so it needs hyper="bayes".')
    latent, simulator = (
        check_settings(model, **settings),
        _Simulator(model, x, whole_number(classes, "classes", 2, most=1000)),
    )
    bound, rng = simulator.bound, np.random.default_rng(whole_number(seed, "seed", 0))
    if not bound.learned and latent != "mcmc":
        raise InputError('This model has nothing to sample. Give a parameter a prior, or use latent="mcmc".')
    rows, untrusted = [], 0
    for _ in range(whole_number(simulations, "simulations", 10, most=10**6)):
        theta, f, y = simulator.draw(rng)
        fit_seed, pairs = int(rng.integers(2**31)), {}
        if sampler is None:
            precedent = Precedent(choices=bound.choices)
            setup = Setup(model, x, y, latent, "bayes", simulator.classes, precedent=precedent, as_given=True)
            fit = Fit(*run_steps(setup, Settings(**{"draws": 100, **settings, "seed": fit_seed})))
            draws: Mapping[str, Any] = setup.named(fit._posterior.theta)
            untrusted += not fit.trusted
            if fit._posterior.functions:
                sampled = fit._posterior.functions.mean
                if f.ndim == 2:
                    f, sampled = f[:, 0] - f.mean(1), sampled[..., 0]
                pairs = {"f[0]": (f[0], sampled[:, 0]), "mean of f": (f.mean(), sampled.mean(1))}
        else:
            draws = sampler(x, y, fit_seed)
        for parameter, truth in zip(bound.learned, bound.layout.values(theta), strict=True):
            if parameter.name not in draws:
                raise InputError(f"The sampler returned no draws of {parameter.name}.")
            columns = np.reshape(draws[parameter.name], (-1, truth.size)).T
            pairs.update(zip(parameter.entries(), zip(truth.ravel(), columns, strict=True), strict=True))
        rows.append({name: _rank(truth, values, rng) for name, (truth, values) in pairs.items()})
    ranks = pd.DataFrame(rows)
    p_values = ranks.apply(lambda column: _uniformity(column.to_numpy()))
    return Calibration(ranks, p_values, bool(p_values.min() > _LEVEL / len(p_values)), untrusted)


def _rank(truth: float, draws: Floats, rng: np.random.Generator) -> float:
    """Spread at random over its step and over ties, so that it is exactly uniform."""
    kept = draws[np.linspace(0, len(draws) - 1, min(len(draws), _RANKED)).astype(int)]
    return float(((kept < truth).sum() + rng.random() * (1 + (kept == truth).sum())) / (len(kept) + 1))
