"""What `gz.fit` returns."""

import dataclasses
import functools
import html
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike
from numpyro.distributions import Distribution

from gpzoo._core.checks import Check
from gpzoo._core.errors import FitWarning, InputError
from gpzoo._core.parameters import Floats, whole_number
from gpzoo._core.types import Inputs, Targets
from gpzoo._core.wording import Option
from gpzoo._data.targets import as_series, require_same_order
from gpzoo._diagnostics import advice, leave_one_out
from gpzoo._diagnostics.chains import summary_table
from gpzoo._diagnostics.checked_prediction import checked_prediction
from gpzoo._diagnostics.importance import ApproximationCheck, check_approximation
from gpzoo._fit.gp import GP
from gpzoo._fit.record import Record
from gpzoo._fit.reuse import Reuse, WarmStart
from gpzoo._fit.sampling import evidence_afterwards
from gpzoo._fit.settings import Settings
from gpzoo._fit.steps import run_steps
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.problem import TIGHT, Problem
from gpzoo._model.coordinates import draw_theta
from gpzoo._model.filled_rows import components_of_filling, notes_on_filling
from gpzoo._model.training import training_set
from gpzoo._posterior import prior
from gpzoo._posterior.correlations import correlation_table
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.effects import total_sobol
from gpzoo._posterior.mixtures import sample_count
from gpzoo._posterior.parts import Components
from gpzoo._posterior.prediction import Prediction
from gpzoo._posterior.weights import Weights, weights_of
from gpzoo._runtime.compiling import compiled
from gpzoo.kernels._components import component_names

if TYPE_CHECKING:
    import xarray as xr


def _log_evidence(problem: Problem, theta: Array, start: Sites) -> Array:
    inference = problem.at(problem.layout.values(theta)).infer(start, jnp.asarray(TIGHT))
    return jnp.where(inference.converged, inference.log_evidence, jnp.nan)


class Fit:
    """A Gaussian process fitted to data, as `gz.fit` and `gz.load` return it.

    It is a mixture over draws of the hyperparameters, of which a point estimate has one.

    Attributes:
        model: The `GP` that was fitted.
        latent: How the function was inferred: "exact", "laplace", "ep" or "mcmc".
        hyper: How the hyperparameters were inferred: "bayes", "ml2", "map" or "loo".
        solver: The name of the solver that did the linear algebra.
        solver_reason: Why that solver was chosen.
        approximate: Whether the solver is an approximation.
        sampled: Whether the fit holds more than one draw.
        sampler: The sampler that ran: "population", "emulator", "particles", "nuts", or "joint" for `latent="mcmc"`.
            It is None if nothing was sampled.
        sampler_reason: Why that sampler was chosen.
        backend: What ran the inner loops: "native" machine code, or "jax". It is None in a fit that was saved before
            this was recorded.
        jitter: What was added to the diagonal so that it could be factorised, as a share of the prior variance.
        log_marginal_likelihood: log p(y | θ) at a point estimate θ, or for a model with nothing to learn. It is None
            under `LocalExperts`, and after sampling; see `log_evidence`.
        checks: Every diagnostic, each with its `name`, `value`, `threshold`, `passed`, `required` and `advice`.
        warnings: The reasons not to take the fit on trust.
        notes: What else was done or found.
        mended: What the sampler did after it had failed a check.
        flat_directions: The parameters, or combinations of them, that the data leave open at a point estimate.

    Example:
        >>> import gpzoo as gz
        >>> model = gz.GP(gz.kernels.SquaredExponential(1.0, 1.0), gz.likelihoods.Gaussian(1.0), mean=0.0)
        >>> fit = gz.fit(model, [0.0], [2.0])
        >>> fit.trusted, round(fit.log_evidence, 4)
        (True, -2.2655)
    """

    def __init__(self, posterior: Posterior, record: Record, draws: "dict[str, Floats] | xr.DataTree") -> None:
        setup = posterior.setup
        self._posterior, self._setup, self._record = posterior, setup, record
        # A new fit has its sampler's statistics, and makes the ArviZ data when asked. A saved one has those data.
        self._statistics = draws if isinstance(draws, dict) else {}
        self._tree = None if isinstance(draws, dict) else draws
        self.model: GP = cast(GP, setup.model)
        self.latent: str = setup.latent
        self.hyper: str = setup.hyper
        self.solver: str = setup.plan.solver.name
        self.solver_reason: str = record.solver_reason
        self.approximate: bool = setup.is_approximate
        self.sampled: bool = len(posterior) > 1
        self.sampler: str | None = record.sampler
        self.sampler_reason: str | None = record.sampler_reason
        self.backend: str | None = record.backend
        self.jitter: float = record.jitter
        self.log_marginal_likelihood: float | None = record.log_marginal_likelihood
        self.checks: tuple[Check, ...] = record.checks
        self.warnings: tuple[str, ...] = record.warnings
        self.notes: tuple[str, ...] = tuple(dict.fromkeys(notes_on_filling(setup.encoder) + record.notes))
        self.mended: tuple[str, ...] = record.mended
        self.flat_directions: tuple[str, ...] = record.flat_directions

    @property
    def x(self) -> pd.DataFrame:
        """A copy of the training inputs, without any rows that were left out as exact copies of others."""
        return self._setup.frame.copy()

    @property
    def y(self) -> pd.Series:
        """A copy of the training observations, one for each row of `x`."""
        return self._setup.series.copy()

    @property
    def trusted(self) -> bool:
        """Whether every required check of the computation passed. Whether the model suits is for `check_model`."""
        return all(check.passed for check in self.checks if check.required)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """Each learned parameter's estimate, or its posterior median."""
        medians = {name: np.median(value, axis=0) for name, value in self._setup.named(self._posterior.theta).items()}
        return {name: value if value.ndim else float(value) for name, value in medians.items()}

    @property
    def priors(self) -> dict[str, Distribution]:
        """Each learned parameter's prior, the defaults included, unless a program makes it depend on other sites."""
        return dict(self._setup.choices().priors)

    @property
    def optima(self) -> pd.DataFrame:
        """The distinct optima, best first. Under full Bayes, `mass` is the share of the draws nearest to each."""
        return pd.DataFrame(list(self._record.optima))

    @property
    def components(self) -> tuple[str, ...]:
        """A name for each term of the kernel's sum."""
        return component_names(self.model.kernel) + components_of_filling(self._setup.encoder)

    @functools.cached_property
    def _evidence(self) -> tuple[float, float] | None:
        if self._record.evidence or self._setup.samples_function:
            return self._record.evidence
        if not self._setup.learned:
            return cast(float, self.log_marginal_likelihood), 0.0
        self._setup.require_unchanged()
        return evidence_afterwards(self._posterior, self._warm_start()) if self.sampled else None

    @property
    def log_evidence(self) -> float | None:
        """log p(y), with the hyperparameters integrated out under their priors, in the units of y.

        Under Laplace, EP or an approximate solver it is that approximation's. After NUTS it is computed when first
        asked for. It is None for a point estimate, under `latent="mcmc"`, and where it could not be estimated.
        """
        return self._evidence[0] if self._evidence else None

    @property
    def log_evidence_se(self) -> float | None:
        """The Monte Carlo standard error of `log_evidence`."""
        return self._evidence[1] if self._evidence else None

    def _warm_start(self, draws: int = 1000) -> WarmStart:
        setup, theta = self._setup, self._posterior.theta
        names = [entry for parameter in setup.free for entry in parameter.entries()]
        optima = [
            setup.theta({name: row[name] for name in names}, theta[0])
            for row in self._record.optima
            if row.get("mass", 1) > 1e-3
        ]
        return WarmStart(setup.entry_names(), np.array(optima[:4]), theta[self._posterior.thinned(draws)])

    def update(self, x: Inputs, y: Targets) -> "Fit":
        """Return a new fit to this fit's rows and these, under the same priors, the same mean and the same settings.

        It agrees with a fresh fit of that model to all the rows, but starts from what this one found.

        Args:
            x: The new rows' inputs, in the form that the training inputs had.
            y: Their observations.
        """
        old = self._setup
        old.require_unchanged()
        require_same_order(x, y)
        frame = old.encoder.align(x).reindex(columns=old.frame.columns)
        series = as_series(y, len(frame)).rename(old.series.name)
        numbered = not isinstance(x, pd.DataFrame | pd.Series)
        inputs = pd.concat([old.frame, frame], ignore_index=numbered)
        targets = pd.Series(pd.concat([old.series, series]).to_numpy(), inputs.index, name=series.name)
        # The new rows may not suit the old exact solver, and every exact solver gives the same answer.
        settings = Settings(self.latent, self.hyper, old.asked if self.approximate else "auto", **self._record.settings)
        training = training_set(self.model, inputs, targets, old.choices())
        return announced(Fit(*run_steps(training, settings, Reuse(self._warm_start()))))

    def predict(
        self, x: Inputs, component: Components = None, draws: int | None = None, *, derivative: str | int | None = None
    ) -> Prediction:
        """Predict at new inputs: the observations, some terms of the function, or its slope.

        Args:
            x: The inputs, in the form that the training inputs had. A DataFrame's columns are matched by name.
            component: The name of a kernel, to predict only the terms of the sum that hold it, without the mean or
                the noise. A list of names gives the sum of their terms, and "mean" stands for the mean function. By
                default the whole model is predicted. `components` lists a name for each term.
            draws: Thin the mixture to this many draws, which is quicker and rougher. By default all are used.
            derivative: The name or position of a column, to predict the slope of the function f along it; 0 names a
                lone unnamed column. Along dates it is the change for each `time_unit` of the model. f comes before any
                link or transform, so under `transform="log"` this is the slope of log y, a relative rate of growth.
                A kernel that is too rough to have a slope is refused. By default no slope is taken.

        Example:
            >>> import gpzoo as gz
            >>> model = gz.GP(gz.kernels.Linear(1.0), gz.likelihoods.Gaussian(1.0), mean=0.0)
            >>> slope = gz.fit(model, [2.0], [5.0]).predict([7.0], derivative=0)
            >>> slope.latent_mean.round(3).tolist(), slope.latent_sd.round(3).tolist()
            ([2.0], [0.447])
        """
        return checked_prediction(self._posterior, x, component, draws, derivative)

    def predict_loo(self) -> Prediction:
        """Each training row predicted from the others, at the fitted hyperparameters."""
        if self.sampled:
            raise InputError(
                "predict_loo needs a point estimate. After sampling, use arviz_stats.loo(fit.to_arviz()) or loo_pit."
            )
        return leave_one_out.LeaveOneOut(self._posterior, self._setup.frame)

    def loo_pit(self, seed: int = 0) -> Floats:
        """Return where each y falls in its leave-one-out distribution, from 0 to 1: uniformly, if the model is right.

        Args:
            seed: The seed that spreads a discrete y over its step of the distribution function, 0 by default.
        """
        return leave_one_out.probability_integral_transform(self._posterior, seed)

    def sample_prior_predictive(self, n: int = 100, seed: int = 0) -> Floats:
        """Simulate data sets at the training inputs from this fit's priors, and return them as rows.

        Args:
            n: The number of data sets, 100 by default.
            seed: The seed of the simulation, 0 by default.
        """
        setup, rng = self._setup, np.random.default_rng(whole_number(seed, "seed", 0))
        theta = draw_theta(setup.learned, setup.layout, rng, sample_count(n, setup.n))
        f = prior.draw_functions(setup.bound, theta, rng)
        return prior.draw_data(setup.bound, theta, f, setup.known, self.model._transform, rng)

    def advise(self) -> advice.Advice:
        """Say whether full Bayes is likely to change this empirical-Bayes fit's predictions, without sampling.

        A change need not be a gain.

        Returns:
            A result that prints as its `message`. Its `change` is how far an approximation to full Bayes moves the
            training rows' leave-one-out log densities, in nats a row, and `try_full_bayes` is whether that is far.
        """
        return advice.advise(self._posterior)

    def check_model(self, seed: int = 0) -> pd.DataFrame:
        """Say whether the model suits the data, from its leave-one-out residuals. `trusted` says nothing of that.

        The checks are of calibration, heavy tails, changing noise, structure in time, structure in a column, and too
        many zeros. Those that do not apply to the likelihood or the inputs are left out, and under 10 rows all are.
        A model that is right fails any of them less than one time in ten.

        Args:
            seed: The seed that spreads a discrete y over its step of the distribution function, 0 by default.

        Returns:
            A table with a row for each `check`: whether it `passed`, a `message` that names what to try if it did not,
            and its `p_value`. A misfit that is significant, but too small to matter, passes.

        Example:
            >>> import gpzoo as gz, numpy as np
            >>> x = np.linspace(0, 1, 50)
            >>> y = np.random.default_rng(0).normal(size=50) + 20 * (x == 1)
            >>> checks = gz.fit(gz.GP(gz.kernels.Constant(1.0)), x, y, hyper="ml2").check_model()
            >>> checks.set_index("check").message["heavy tails"].endswith("use lk.StudentT().")
            True
        """
        from gpzoo._diagnostics.criticism import check_model  # A fit need not wait for scipy.stats.

        return check_model(self._posterior, whole_number(seed, "seed", 0))

    def importance(self, seed: int = 0) -> pd.Series:
        """Return how much each column matters: its total Sobol index, for the posterior mean of the function f.

        That is the share of the mean's variance in which the column has a part, alone or with others, when each column
        is drawn independently from its training values. An interaction counts for every column in it, so the shares may
        add up to more than 1. Where columns are strongly correlated, such rows lie far from the data.

        Args:
            seed: The seed of the rows that are drawn, 0 by default. The shares are right to about 0.01.

        Example:
            >>> import gpzoo as gz, pandas as pd
            >>> x = pd.DataFrame({"a": [0.0, 0.0, 1.0, 1.0], "b": [0.0, 1.0, 0.0, 1.0]})
            >>> model = gz.GP(gz.kernels.Linear(10.0), gz.likelihoods.Gaussian(0.01), mean=0)
            >>> gz.fit(model, x, 2 * x.a + x.b).importance().round(2).to_dict()
            {'a': 0.8, 'b': 0.2}
        """
        return total_sobol(self._posterior, whole_number(seed, "seed", 0))

    def check_approximation(self, draws: int = 4000, seed: int = 0) -> ApproximationCheck:
        """Check Laplace or EP against the exact posterior by importance sampling, and correct it if Pareto k allows.

        Args:
            draws: The number of importance draws, 4,000 by default and at least 200.
            seed: Their seed, 0 by default.

        Returns:
            A result with `pareto_k`, `effective_draws`, `reliable` and a `message`. If it is reliable, it has the exact
            `log_marginal_likelihood` of a point estimate, or else the corrected `hyperparameters` and `posterior`.
        """
        return check_approximation(self._posterior, whole_number(draws, "draws", 200, most=10**7), seed)

    def log_marginal_likelihood_at(self, values: Mapping[str, ArrayLike]) -> float:
        """Return log p(y | θ) at other values of the hyperparameters, or NaN where it cannot be computed.

        Args:
            values: New values by name, such as `{"noise": 0.1}`. The other parameters stay as they were fitted.
        """
        self._setup.require_unchanged()
        setup = self._setup
        theta = setup.theta(values, np.median(self._posterior.theta, axis=0))
        return float(compiled(_log_evidence, setup.problem)(theta, self._posterior.start) + setup.log_jacobian.sum())

    def weights(self) -> Weights:
        """The posterior mean and covariance of the features' weights, over all draws. It needs the feature solver.

        Returns:
            A result with the arrays `mean` and `covariance`, the weights' `names`, and `to_frame()` for a table.

        Example:
            >>> import gpzoo as gz
            >>> model = gz.GP(gz.kernels.Linear(1.0), gz.likelihoods.Gaussian(1.0), mean=0.0)
            >>> gz.fit(model, [2.0], [5.0], solver="features").weights().to_frame().round(3)
                       mean     sd
            linear[x]   2.0  0.447
        """
        if not self._setup.plan.solver.has_weights:
            raise InputError(
                f"Weights belong to {Option('solver', 'features')}, and this fit used the {self.solver} solver."
            )
        return weights_of(self._posterior)

    def correlations(self, prob: float = 0.95) -> pd.DataFrame:
        """Return the correlation between each two outputs, under each `Coregion` kernel of the model.

        Args:
            prob: The probability of the central credible intervals, 0.95 by default.

        Returns:
            A table with a row for each `kernel`, `output` and `other` output. `correlation` is the estimate or the
            posterior median. `lower` and `upper` are the interval's ends, and NaN for a point estimate.
        """
        return correlation_table(self._posterior, prob)

    def to_arviz(
        self, posterior_predictive: bool | int = False, seed: int = 0, *, log_likelihood: str | None = None
    ) -> "xr.DataTree":
        """Return the draws as ArviZ data. A point estimate is one draw.

        A GP has several likelihoods, depending on what is integrated out, and no one of them serves all of ArviZ.
        `log_likelihood` chooses one, and any replicates are drawn from that same distribution:

        - "loo" is p(yᵢ | θ, the other rows), for hyperparameters θ. Use it for `loo`, `compare`, `loo_pit`,
          `loo_metrics`, `loo_r2` and the other `loo_…` functions. Its `p_loo` counts the hyperparameters alone. Each
          replicate of a row is predicted from the other rows, so the rows have no joint distribution.
        - "conditional" is p(yᵢ | θ, f), for a draw of the function f, which joins the `posterior` group. Use it for a
          `p_loo` that counts the function too, and for posterior predictive checks of whole data sets, such as
          `plot_ppc_tstat`. Its leave-one-out estimates are noisier, so heed the Pareto k. The function is drawn
          jointly over up to 2,000 consecutive rows. Under Laplace or EP, or without noise, this gives replicates but
          no `log_likelihood` group, because the estimates from it would be biased.
        - "marginal" is p(y | θ), one number for each draw; under `latent="mcmc"` it is p(y | θ, f). Use it for
          `psense`, `psense_summary` and their plots. Only this tree has the group `log_prior`, which they need.

        Each draw costs a factorisation. `sample_stats` holds only what the sampler that ran computed, so `energy` and
        `diverging` are there only after NUTS.

        Args:
            posterior_predictive: Whether to add a group of that name, with simulated y at the training rows. True
                gives a replicate for each draw, or 200 for a point estimate. A number asks for about that many, and
                every group is thinned to match. A class is its position among the sorted labels. By default there is
                no such group.
            seed: The seed of the simulation, 0 by default.
            log_likelihood: "loo", "conditional" or "marginal". By default it is "loo", except that the replicates of a
                point estimate, which has no draws for ArviZ to weigh, are "conditional".
        """
        from gpzoo._interop.arviz_data import as_asked  # A fit that is only predicted from need not wait for xarray.

        if self._tree is None:
            self._tree = self._as_tree(likelihoods=True)
        tree, chains = self._tree.copy(), self._record.chains
        return as_asked(tree, self._posterior, chains, log_likelihood, posterior_predictive, seed)

    def _as_tree(self, likelihoods: bool) -> "xr.DataTree":
        from gpzoo._interop.arviz_data import to_tree

        return to_tree(self._posterior, self._record.chains, self._statistics, likelihoods)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Return a row for each hyperparameter: its estimate, or a summary of its draws with ArviZ's diagnostics.

        The interval has equal tails, and the tail ESS is at the 5% and 95% quantiles, whatever ArviZ's `rcParams` hold.

        Args:
            prob: The probability of the credible interval, 0.95 by default.
        """
        setup, posterior = self._setup, self._posterior
        entries = setup.entries(posterior.theta)
        names, draws = list(entries), np.reshape(list(entries.values()), (len(entries), len(posterior)))
        if not self.sampled or (names and self.hyper != "bayes"):
            return pd.DataFrame({"estimate": np.median(draws, axis=1)}, names)
        if posterior.functions and not names:
            draws, classes = posterior.functions.mean.reshape(len(posterior), -1).T, [f", {c}" for c in setup.classes]
            names = [f"f[{row}{end}]" for row in range(setup.n) for end in (classes if setup.functions > 1 else [""])]
        return summary_table(draws.reshape(len(names), self._record.chains, -1), names, prob)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as one netCDF file, which `gz.load` and ArviZ both open.

        Args:
            path: The file to write. It is replaced only once the new one is complete.
        """
        from gpzoo._fit.storage import write

        write(self._stored(), path)

    def _stored(self) -> "xr.DataTree":
        from gpzoo._fit.storage import with_own_group

        # An evidence that was computed on request is kept, so that it need not be computed again.
        record = dataclasses.replace(self._record, evidence=vars(self).get("_evidence", self._record.evidence))
        return with_own_group(self._posterior, record, self.to_arviz())

    def _heading(self) -> str:
        draws = f", {len(self._posterior)} draws by the {self.sampler} sampler" if self.sampled else ""
        heading = (
            f'GP fit to {self._setup.n} rows: latent="{self.latent}", hyper="{self.hyper}", {self.solver} solver{draws}'
        )
        if self.log_marginal_likelihood is not None:
            heading += f"; log marginal likelihood {self.log_marginal_likelihood:.3f}"
        if self._record.evidence:
            heading += "; log evidence {:.2f} (standard error {:.1g})".format(*self._record.evidence)
        return heading

    def _remarks(self) -> list[str]:
        return [
            *(f"Warning: {text}" for text in self.warnings),
            *(f"Note: {text}" for text in self.notes + self.mended),
        ]

    def _brief_summary(self) -> pd.DataFrame:
        """The summary, but for a table without the long vectors, such as relevances. `importance` says more."""
        vectors = [
            p for p in self._setup.learned if p.is_pooled or (self._setup.pools_columns and len(p.entries()) > 8)
        ]
        return self.summary().drop([entry for p in vectors for entry in p.entries()], errors="ignore")

    def __repr__(self) -> str:
        table = [self._brief_summary().to_string(float_format="{:.4g}".format)] if self._setup.learned else []
        return "\n".join([self._heading(), *table, *self._remarks()])

    def _repr_html_(self) -> str:
        table = self._brief_summary().to_html(float_format="{:.4g}".format) if self._setup.learned else ""
        remarks = "".join(f"<p>{html.escape(text)}</p>" for text in self._remarks())
        return f"<p><b>{html.escape(self._heading())}</b></p>{table}{remarks}"


def announced(fit: Fit) -> Fit:
    """The fit, once its warnings have been issued in the name of the user's own call."""
    for message in fit.warnings:
        warnings.warn(message, FitWarning, stacklevel=3)
    return fit
