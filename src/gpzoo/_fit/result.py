"""What `gz.fit` returns."""

import html
import os
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from gpzoo._core.checks import Check
from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._diagnostics import approximate_solvers, importance, leave_one_out
from gpzoo._fit.gp import GP
from gpzoo._fit.record import Record
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.problem import TIGHT, Problem
from gpzoo._inference.solvers.features import Woodbury
from gpzoo._model.coordinates import draw_theta
from gpzoo._posterior import prior
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.prediction import Prediction
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels._components import component_names

if TYPE_CHECKING:
    import xarray as xr


class Weights(NamedTuple):
    """The posterior over the weights w in f = mean + Φw, where Φ is the kernel's features without their amplitude."""

    mean: Floats
    covariance: Floats


def _log_evidence(problem: Problem, theta: Array, start: Sites) -> Array:
    inference = problem.at(problem.layout.values(theta)).infer(start, jnp.asarray(TIGHT))
    return jnp.where(inference.converged, inference.log_evidence, jnp.nan)


def _weights(problem: Problem, theta: Array, sites: Sites) -> tuple[Array, Array]:
    method = problem.at(problem.layout.values(theta))
    sites = method.given(sites)
    factor = method.covariance.factor(sites.variance)
    assert isinstance(factor, Woodbury)
    # Each feature carries an amplitude; the ratio to the features without any moves it into the weight.
    bare = _without_amplitudes(method.kernel)._features(problem.rows.x)
    size = (bare**2).sum(0)
    scale = jnp.where(size > 0, (factor.phi * bare).sum(0) / size, 1.0)
    root = factor.root() * scale
    return scale * factor.weights(sites.mean - method.mean), root.T @ root


def _without_amplitudes(kernel: Any) -> Any:
    ones = {name: 1.0 for name in ("amplitude", "factor") if name in vars(kernel)}
    return kernel._evolve(**ones)._map(_without_amplitudes)


class Fit:
    """A fitted GP. `warnings` says why it should not be taken on trust, and `notes` what else was done or found."""

    def __init__(self, posterior: Posterior, record: Record, tree: "xr.DataTree | None" = None) -> None:
        self._posterior, self._setup, self._record, self._tree = posterior, posterior.setup, record, tree
        setup = posterior.setup
        self.model: GP = cast(GP, setup.model)
        self.latent: str = setup.latent
        self.hyper: str = setup.hyper
        self.solver: str = setup.plan.solver.name
        self.solver_reason: str = record.solver_reason
        self.approximate: bool = not isinstance(setup.asked, str)
        self.sampled: bool = len(posterior) > 1
        self.jitter: float = record.jitter
        """What was added to the diagonal so that it could be factorised, as a share of the prior variance."""
        self.log_marginal_likelihood: float | None = record.log_marginal_likelihood
        self.checks: tuple[Check, ...] = record.checks
        self.warnings: tuple[str, ...] = record.warnings
        self.notes: tuple[str, ...] = record.notes
        self.mended: tuple[str, ...] = record.mended
        self.flat_directions: tuple[str, ...] = record.flat_directions

    @property
    def x(self) -> pd.DataFrame:
        return self._setup.frame.copy()

    @property
    def y(self) -> pd.Series:
        return self._setup.series.copy()

    @property
    def trusted(self) -> bool:
        """Whether every required check passed."""
        return all(check.passed for check in self.checks if check.required)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """Each learned parameter's estimate, or its posterior median."""
        medians = {name: np.median(value, axis=0) for name, value in self._setup.named(self._posterior.theta).items()}
        return {name: value if value.ndim else float(value) for name, value in medians.items()}

    @property
    def priors(self) -> dict[str, Any]:
        """Each learned parameter's prior, the defaults included."""
        return {parameter.name: parameter.prior for parameter in self._setup.learned}

    @property
    def optima(self) -> pd.DataFrame:
        """The distinct optima that the restarts found, best first; before sampling, the posterior's modes."""
        return pd.DataFrame(list(self._record.optima))

    @property
    def components(self) -> tuple[str, ...]:
        """A name for each term of the kernel's sum."""
        return component_names(self.model.kernel)

    def predict(self, x: Any, component: str | None = None, draws: int | None = None) -> Prediction:
        """The prediction at x, of the whole model or of the terms that hold the kernel named `component`.

        `draws` thins the mixture to that many, which is quicker and rougher.
        """
        prediction = Prediction(self._posterior, x, component, draws)
        prediction.warnings = approximate_solvers.domain_warnings(self._posterior, prediction._x)
        for message in prediction.warnings:
            warnings.warn(message, FitWarning, stacklevel=2)
        return prediction

    def predict_loo(self) -> Prediction:
        """Each training row predicted from the others, at the fitted hyperparameters."""
        if self.sampled:
            raise InputError(
                "predict_loo needs a point estimate. After sampling, use arviz.loo(fit.to_arviz()) or loo_pit."
            )
        return leave_one_out.LeaveOneOut(self._posterior, self._setup.frame)

    def loo_pit(self, seed: int = 0) -> Floats:
        """Where each y falls in its leave-one-out distribution. The values are uniform if the model is right."""
        return leave_one_out.probability_integral_transform(self._posterior, seed)

    def sample_prior_predictive(self, n: int = 100, seed: int = 0) -> Floats:
        """`n` data sets at the training inputs, as rows, from this fit's priors."""
        setup, rng = self._setup, np.random.default_rng(whole_number(seed, "seed", 0))
        theta = draw_theta(setup.learned, setup.layout, rng, whole_number(n, "n"))
        f = prior.draw_functions(setup.bound, theta, rng)
        return prior.draw_data(setup.bound, theta, f, setup.extra, self.model.transform, rng)

    def check_approximation(self, draws: int = 4000, seed: int = 0) -> importance.ApproximationCheck:
        """Check Laplace or EP against the exact posterior by importance sampling, and correct it if Pareto k allows."""
        return importance.check(self._posterior, whole_number(draws, "draws", 200), seed)

    def log_marginal_likelihood_at(self, values: dict[str, Any]) -> float:
        """log p(y | θ) with these parameters changed and the rest as fitted. It is NaN where it cannot be computed."""
        setup = self._setup
        theta = setup.theta(values, np.median(self._posterior.theta, axis=0))
        return float(compiled(_log_evidence, setup.problem)(theta, self._posterior.start) + setup.log_jacobian.sum())

    def weights(self) -> Weights:
        """The posterior mean and covariance of the features' weights, over all draws. It needs the feature solver."""
        if not self._setup.plan.solver.has_weights:
            raise InputError(f'Weights belong to solver="features", and this fit used "{self.solver}". Ask for it.')
        posterior, call = self._posterior, compiled(_weights, self._posterior.problem)
        means, total = [], np.zeros(())
        for draw, theta in enumerate(posterior.theta):
            mean, covariance = call(theta, posterior.sites(draw))
            means.append(mean)
            total = total + covariance
        deviations = np.array(means) - np.mean(means, axis=0)
        return Weights(np.mean(means, axis=0), (total + deviations.T @ deviations) / len(means))

    def to_arviz(self) -> "xr.DataTree":
        """The draws; a point estimate is one. `log_likelihood` holds each row's density given the other rows."""
        from gpzoo._interop.arviz_data import to_tree

        if self._tree is None:
            pointwise = self._setup.in_row_order(
                self._posterior.inspect([0], lambda found: found.leave_one_out), axis=1
            )
            self._tree = to_tree(self._posterior, 1, {}, pointwise + self._setup.log_jacobian)
        return self._tree.copy()

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """A row for each hyperparameter: its estimate, or ArviZ's summary and diagnostics of its draws."""
        learned = self._setup.learned
        if not self.sampled or (learned and self.hyper != "bayes"):
            estimates = np.concatenate([[], *map(np.ravel, self.hyperparameters.values())])
            return pd.DataFrame({"estimate": estimates}, index=[entry for p in learned for entry in p.entries()])
        import arviz_stats

        names = [parameter.name for parameter in learned] or ["f"]
        return arviz_stats.summary(self.to_arviz(), var_names=names, ci_prob=prob, round_to="none")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, atomically. `gz.load` and ArviZ both open it."""
        from gpzoo._fit.storage import save

        save(self._posterior, self._record, self.to_arviz(), path)

    def _heading(self) -> str:
        draws = f", {len(self._posterior)} draws" if self.sampled else ""
        heading = (
            f'GP fit to {self._setup.n} rows: latent="{self.latent}", hyper="{self.hyper}", {self.solver} solver{draws}'
        )
        if self.log_marginal_likelihood is not None:
            heading += f"; log marginal likelihood {self.log_marginal_likelihood:.3f}"
        return heading

    def _remarks(self) -> list[str]:
        return [
            *(f"Warning: {text}" for text in self.warnings),
            *(f"Note: {text}" for text in self.notes + self.mended),
        ]

    def __repr__(self) -> str:
        table = [self.summary().to_string(float_format="{:.4g}".format)] if self._setup.learned else []
        return "\n".join([self._heading(), *table, *self._remarks()])

    def _repr_html_(self) -> str:
        table = self.summary().to_html(float_format="{:.4g}".format) if self._setup.learned else ""
        remarks = "".join(f"<p>{html.escape(text)}</p>" for text in self._remarks())
        return f"<p><b>{html.escape(self._heading())}</b></p>{table}{remarks}"


def load(path: str | os.PathLike[str], model: GP | None = None) -> Fit:
    """Open a saved fit. No stored code is run, so a model with a user's function or class is passed as `model`."""
    from gpzoo._fit.storage import restore  # A fit that is never saved need not wait for xarray.

    return Fit(*restore(path, model))
