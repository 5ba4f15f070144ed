"""Advisory diagnostics of one fit, as plain data. The required checks are the fit's own, in `fit.checks`."""

# The report imports this, and must not wait for JAX.
from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_base.rcparams import defaultParams, rc_context
from scipy.special import logsumexp

from gpzoo._core.checks import Check, at_most
from gpzoo._core.errors import InputError
from gpzoo._core.wording import listing
from gpzoo._study.metrics import Array
from gpzoo._study.results import scalars
from gpzoo._study.store import Record

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

    from gpzoo._fit.result import Fit

SENSITIVITY = 0.05
"""The power-scaling sensitivity above which a prior matters (Kallioinen, Paananen, Bürkner and Vehtari 2024)."""

_REAL_MASS = 0.05
_REPLICATES = 30
_FITTED_DRAWS = 200
_MOST_REPLICATED_ROWS = 200
_MOST_DENSE_ROWS = 2000
_QUANTILES = np.linspace(0.01, 0.99, 41)


@contextmanager
def quiet_arviz() -> Iterator[None]:
    """Set aside the user's ArviZ settings, and ArviZ's warnings: the checks record a high Pareto k themselves."""
    defaults = {name: value for name, (value, _) in defaultParams.items()}
    with rc_context(defaults), warnings.catch_warnings(action="ignore"):
        yield


def diagnose(fit: Fit, seed: int = 0) -> Record:
    """Every section that applies to the fit. One that cannot be computed is listed under "missing", with the reason."""
    tree = fit.to_arviz()
    sections: dict[str, Callable[[], Record]] = {
        "optima": lambda: optima(fit),
        "loo": lambda: _with_effective_parameters(leave_one_out(tree), fit),
    }
    if fit.hyperparameters:
        sections["summary"] = lambda: {"table": _table(fit.summary().rename_axis("parameter").reset_index())}
    if fit.hyper == "bayes" and fit.hyperparameters and "log_likelihood" in tree.children:
        sections["sensitivity"] = lambda: sensitivity(
            fit.to_arviz(log_likelihood="marginal"), [parameter.name for parameter in fit._setup.free]
        )
    if not fit.model.likelihood._outcome.labels:
        sections["pit"] = lambda: {"values": np.round(fit.loo_pit(), 4).tolist()}
    if len(fit.y) <= _MOST_DENSE_ROWS:
        if not fit.model.likelihood._has_bounds:  # Replicates are not censored, so they would not be like the data.
            sections["predictive"] = lambda: predictive_checks(fit, seed)
        if fit.latent in ("laplace", "ep"):
            sections["approximation"] = lambda: _approximation(fit)
    found: Record = {"checks": [], "missing": []}
    for name, compute in sections.items():
        try:
            with quiet_arviz():
                found[name] = compute()
        except (InputError, ValueError, ArithmeticError) as error:
            found["missing"].append(f"{name}: {error}")
        else:
            found["checks"] += [asdict(check) for check in found[name].pop("checks", [])]
    return found


def _table(frame: pd.DataFrame) -> Record:
    return dict(json.loads(frame.to_json(orient="split", index=False, double_precision=15)))


def optima(fit: Fit) -> Record:
    """The distinct optima of the restarts, the directions left flat, and any second mode of real mass."""
    checks = []
    if "mass" in fit.optima and len(fit.optima) > 1:
        second = float(fit.optima["mass"].nlargest(2).iloc[-1])
        advice = "The posterior has more than one mode. See the table of optima, and say which you mean in the priors."
        checks.append(at_most("mass of a second mode", second, _REAL_MASS, advice, required=False))
    return {"table": _table(fit.optima), "flat": list(fit.flat_directions), "checks": checks}


def _total(elpd: Array) -> Record:
    return {"elpd": float(elpd.sum()), "se": float(np.sqrt(len(elpd) * elpd.var()))}


def _smoothed(tree: xr.DataTree) -> ELPDData:
    """ArviZ's PSIS-LOO, with plain importance sampling for rows where that has no answer.

    Where most draws give a row a probability of 1 to rounding, their ties defeat the Pareto fit.
    """
    result = arviz_stats.loo(tree, pointwise=True, var_name="y")
    values = tree["log_likelihood"]["y"].to_numpy().reshape(-1, result.elpd_i.size)
    elpd = result.elpd_i.where(np.isfinite(result.elpd_i), np.log(len(values)) - logsumexp(-values, axis=0))
    return replace(result, elpd_i=elpd, **_total(elpd.to_numpy()))


def leave_one_out(tree: xr.DataTree) -> Record:
    """PSIS-LOO after sampling. At a point estimate the conditionals are the leave-one-out densities themselves."""
    if "log_likelihood" not in tree.children:
        raise InputError("the fit is too large to keep its pointwise log likelihood.")
    conditionals = tree["log_likelihood"]["y"]
    draws = conditionals.sizes["chain"] * conditionals.sizes["draw"]
    if draws == 1:
        return _total(conditionals.to_numpy().ravel())
    result = _smoothed(tree)
    k = result.pareto_k.to_numpy()
    limit = min(1 - 1 / np.log10(draws), 0.7)
    high = np.flatnonzero(k > limit)
    advice = (
        f"Leave-one-out is unreliable at rows {listing(high.tolist())}, which sway the fit. Look for outliers there "
        "(StudentT allows for them), and go by the refitted folds."
    )
    return {
        **_total(result.elpd_i.to_numpy()),
        "k": np.round(k, 3).tolist(),
        "limit": float(limit),
        "checks": [at_most("Pareto k of LOO", np.nanmax(k), limit, advice, required=False)],
    }


def _with_effective_parameters(loo: Record, fit: Fit) -> Record:
    """Add p_loo: the log density of the rows under the fit to all of them, less their leave-one-out elpd.

    ArviZ takes the first term from `log_likelihood`, whose densities already leave each row out of the function. Its
    own figure therefore counts the hyperparameters alone, and the term is computed afresh here.
    """
    from gpzoo._diagnostics.leave_one_out import log_density_when_seen

    return {**loo, "p_loo": log_density_when_seen(fit._posterior, _FITTED_DRAWS) - loo["elpd"]}


def compare(trees: dict[str, xr.DataTree]) -> pd.DataFrame:
    """ArviZ's ranking of sampled fits to the same rows by PSIS-LOO, with stacking weights."""
    with quiet_arviz():
        scores = {name: _smoothed(tree) for name, tree in trees.items()}
        table = arviz_stats.compare(scores)
    elpd = pd.Series({name: float(score.elpd) for name, score in scores.items()})[table.index]
    return pd.DataFrame({"elpd": elpd, "behind": elpd.max() - elpd, "error": table["dse"], "weight": table["weight"]})


def sensitivity(tree: xr.DataTree, names: list[str]) -> Record:
    """How far each posterior moves when the prior, or the likelihood, is raised to a power near 1.

    The tree's log likelihood must be the marginal one.
    """
    prior, likelihood = (arviz_stats.psense(tree, var_names=names, group=group) for group in ("prior", "likelihood"))
    table = pd.DataFrame({"prior": scalars(prior), "likelihood": scalars(likelihood)}).astype(float)
    swayed = [name for name, value in table["prior"].sort_values(ascending=False).items() if value >= SENSITIVITY]
    advice = (
        f"The prior shapes the posterior of {listing(swayed, 4)}. That is common for a weakly identified amplitude "
        "or lengthscale. Quote these with their priors, or try other priors and compare the predictions."
    )
    check = at_most("prior sensitivity", table["prior"].max(), SENSITIVITY, advice, required=False)
    return {"table": _table(table.rename_axis("parameter").reset_index()), "checks": [check]}


def predictive_checks(fit: Fit, seed: int) -> Record:
    """The data beside replicates from the prior and the posterior: their quantiles, or the shares of the classes."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(fit.y))[:_MOST_REPLICATED_ROWS])
    prediction = fit.predict(fit.x.iloc[rows], draws=_REPLICATES)
    sets = {
        "observed": fit.y.to_numpy()[None, rows],
        "prior": np.asarray(fit.sample_prior_predictive(_REPLICATES, seed))[:, rows],
        "posterior": np.asarray(prediction.sample(_REPLICATES, seed)),
    }
    if fit.model.likelihood._outcome.labels:
        classes = list(prediction.classes)
        sets["observed"] = pd.Index(classes).get_indexer(fit.y)[None, rows]
        shares = {
            name: [[float(np.mean(y == i)) for i in range(len(classes))] for y in ys] for name, ys in sets.items()
        }
        return {"classes": [str(c) for c in classes], **shares}
    quantiles = {name: np.quantile(ys.astype(float), _QUANTILES, axis=1).T.tolist() for name, ys in sets.items()}
    return {"levels": _QUANTILES.tolist(), **quantiles}


def _approximation(fit: Fit) -> Record:
    result = fit.check_approximation()
    name = "Pareto k of the approximation"
    return {"checks": [Check(name, float(result.pareto_k), 0.7, bool(result.reliable), False, result.message)]}
