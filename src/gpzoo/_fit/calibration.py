"""Simulation-based calibration (Talts et al. 2018).

Draw parameters from the prior and data from them, fit, and rank the truth among the draws. If the sampler is right,
each rank is uniform.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpzoo._core.errors import InputError
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Inputs
from gpzoo._core.wording import Option, listing
from gpzoo._data.inputs import as_frame
from gpzoo._fit.gp import GP
from gpzoo._fit.program import Model, as_model
from gpzoo._fit.result import Fit
from gpzoo._fit.settings import Settings, check_settings
from gpzoo._fit.steps import run_steps
from gpzoo._inference.latent import LATENT
from gpzoo._model.choices import TrainingChoices
from gpzoo._model.coordinates import draw_theta
from gpzoo._model.training import training_set
from gpzoo._posterior.prior import draw_data, draw_functions, without_y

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
    def __init__(self, model: GP, x: Inputs, classes: int) -> None:
        outcome = model.likelihood._outcome
        self.model = model
        self.classes = tuple(map(float, range(classes if outcome.several else 2 * outcome.binary)))
        self.bound = without_y(model, x, observed=True, classes=self.classes)
        defaults = [parameter.name for parameter in self.bound.learned if parameter.is_default]
        if model.mean is None and model.likelihood._is_gaussian:
            defaults.append("mean")
        if defaults:
            raise InputError(
                f"Simulation needs priors that are fixed before the data, but {listing(defaults)} would take defaults "
                "from the data. Give each a prior or a number."
            )
        self.known = self.bound.known(self.bound.encoder.frame)
        if np.any(model.likelihood._censoring(self.known)):
            raise InputError("Censored rows cannot be simulated, since the model does not say where their bounds lie.")

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        theta = draw_theta(self.bound.learned, self.bound.layout, rng, 1)
        f = draw_functions(self.bound, theta, rng)
        return theta[0], f[0], draw_data(self.bound, theta, f, self.known, self.model._transform, rng)[0]


def simulate(model: GP, x: Inputs, seed: int) -> Floats:
    """One y from a model with proper priors."""
    return _Simulator(model, x, 3).draw(np.random.default_rng(seed))[2]


def _uniformity(ranks: Floats) -> float:
    """Tests for any departure, and the sharper ones for a shift and for a wrong spread."""
    from scipy import stats  # A study imports this module, and need not wait for it.

    z = stats.norm.ppf(ranks)
    shift = 2 * stats.norm.sf(abs(z.sum()) / np.sqrt(len(z)))
    spread = stats.chi2.cdf(z @ z, len(z))
    return float(min(1.0, 3 * min(stats.kstest(ranks, "uniform").pvalue, shift, 2 * min(spread, 1 - spread))))


def calibrate(
    model: Model,
    x: Inputs,
    simulations: int = 100,
    seed: int = 0,
    *,
    sampler: str | Callable[[Inputs, Floats, int], Mapping[str, ArrayLike]] | None = None,
    classes: int = 3,
    **settings: Any,
) -> Calibration:
    """Test full Bayes for a model at some inputs, by simulation-based calibration on data from its own priors.

    Args:
        model: A `GP` or a program, whose priors and mean are all given, since defaults would depend on the data.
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
    model = as_model(model)
    if isinstance(sampler, str):
        settings["sampler"] = sampler
    if settings.get("hyper", "bayes") != "bayes":
        raise InputError(f"Calibration ranks the truth among posterior draws, so it needs {Option('hyper', 'bayes')}.")
    latent = check_settings(model, len(as_frame(x)), **settings)
    simulator = _Simulator(model, x, whole_number(classes, "classes", 2, most=1000))
    bound = simulator.bound
    if not bound.learned and not LATENT[latent].samples_function:
        raise InputError(
            f"This model has nothing to sample. Give a parameter a prior, or use {Option('latent', 'mcmc')}."
        )
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    earlier = TrainingChoices(classes=simulator.classes, choices=bound.choices)
    rows, untrusted = [], 0
    for _ in range(whole_number(simulations, "simulations", 10, most=10**6)):
        theta, f, y = simulator.draw(rng)
        fit_seed = int(rng.integers(2**31))
        row = {}
        if callable(sampler):
            draws = sampler(x, y, fit_seed)
        else:
            training = training_set(model, x, y, earlier, as_given=True)
            fit = Fit(*run_steps(training, Settings(**{"draws": 100, **settings, "seed": fit_seed})))
            draws = training.named(fit._posterior.theta)
            untrusted += not fit.trusted
            if fit._posterior.functions:
                row = _function_ranks(f, fit._posterior.functions.mean, rng)
        for parameter, truth in zip(bound.learned, bound.layout.values(theta), strict=True):
            if parameter.is_derived:
                continue
            if parameter.name not in draws:
                raise InputError(f"The sampler returned no draws of {parameter.name}.")
            columns = np.reshape(draws[parameter.name], (-1, truth.size)).T
            for name, value, column in zip(parameter.entries(), truth.ravel(), columns, strict=True):
                row[name] = _rank(value, column, rng)
        rows.append(row)
    ranks = pd.DataFrame(rows)
    p_values = ranks.apply(lambda column: _uniformity(column.to_numpy()))
    return Calibration(ranks, p_values, bool(p_values.min() > _LEVEL / len(p_values)), untrusted)


def _function_ranks(f: Floats, draws: Floats, rng: np.random.Generator) -> dict[str, float]:
    if f.ndim == 2:  # Only the differences between the classes' functions are identified.
        f, draws = f[:, 0] - f.mean(1), draws[..., 0]
    return {"f[0]": _rank(f[0], draws[:, 0], rng), "mean of f": _rank(f.mean(), draws.mean(1), rng)}


def _rank(truth: float, draws: Floats, rng: np.random.Generator) -> float:
    """Return the truth's rank among the draws, spread at random over its step and ties to be exactly uniform."""
    kept = draws[np.linspace(0, len(draws) - 1, min(len(draws), _RANKED)).astype(int)]
    return float(((kept < truth).sum() + rng.random() * (1 + (kept == truth).sum())) / (len(kept) + 1))
