"""What the report shows of a fit beyond its diagnostics, worked out while the model is at hand."""

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

from gpzoo._core.nodes import show
from gpzoo._data.inputs import kind_of, label
from gpzoo._fit.result import Fit
from gpzoo._model.coordinates import draw_theta
from gpzoo._posterior import effects
from gpzoo._posterior.mixtures import Normals
from gpzoo._study.data import axis_record, sole_input
from gpzoo._study.growth import growth_record
from gpzoo._study.maps import map_record
from gpzoo._study.store import Record
from gpzoo.kernels._base import Level
from gpzoo.kernels._evaluation import with_names

_GROWTH_DRAWS = 100
_CURVE_POINTS = 600
_MOST_EFFECTS = 9
_MOST_PRIORS = 16
_PRIOR_LEVELS = np.concatenate([[0.0005, 0.002, 0.006], np.linspace(0.015, 0.985, 25), [0.994, 0.998, 0.9995]])


def describe_fit(fit: Fit) -> Record:
    has_curves = fit._setup.functions == 1
    axis = sole_input(fit.x)
    return {
        "curves": _curves(fit, axis) if has_curves and axis is not None else None,
        "effects": _effects(fit) if has_curves and axis is None else None,
        "priors": {name: _prior(prior) for name, prior in fit.priors.items()},
        "prior_quantiles": _prior_quantiles(fit) if fit.hyper == "bayes" else None,
        "evidence": fit._record.evidence,
        "log_marginal_likelihood": fit.log_marginal_likelihood,
        "units": _units(fit),
        "map": map_record(fit),
    }


def _in_units_of_y(fit: Fit) -> bool:
    return fit.model.likelihood._is_additive and fit.model.transform is None


def _prior(prior: Distribution) -> str:
    arguments = [
        np.unique(value) for name in prior.arg_constraints if (value := getattr(prior, name, None)) is not None
    ]
    shown = [f"{values[0]:.3g}" + (f" to {values[-1]:.3g}" if len(values) > 1 else "") for values in arguments]
    return f"{type(prior).__name__}({', '.join(shown)})" if shown else show(prior)


def _prior_quantiles(fit: Fit) -> Record:
    """Draws serve for every prior, those of a program's derived and dependent values included."""
    setup = fit._setup
    entries = setup.entries(draw_theta(setup.learned, setup.layout, np.random.default_rng(0), 20_000))
    values = {name: np.quantile(entries[name], _PRIOR_LEVELS).tolist() for name in list(entries)[:_MOST_PRIORS]}
    return {"levels": _PRIOR_LEVELS.tolist(), "values": values}


def _curve(name: str, curve: Normals) -> Record:
    mean, sd = curve.moments()
    return {"name": name, "mean": mean.tolist(), "sd": sd.tolist()}


def _curves(fit: Fit, axis: pd.Series) -> Record:
    """On one input: each term of the kernel's sum, centred, with its standard deviation, and the rate of growth."""
    axis = axis.drop_duplicates().sort_values()
    axis = axis.iloc[:: -(-len(axis) // _CURVE_POINTS)]
    terms = [_curve(name, effects.centred(fit._posterior, axis.to_frame(), name)) for name in fit.components]
    growth = growth_record(fit, axis, _GROWTH_DRAWS)
    about = {"in_units_of_y": _in_units_of_y(fit), "centred": True}
    return {"axis": axis_record(axis), "terms": terms, "growth": growth, **about}


def _effects(fit: Fit) -> Record:
    """On several inputs: each column's importance, and each term along the columns that it reads."""
    setup, importance = fit._setup, fit.importance().sort_values(ascending=False, kind="stable")
    reads = {name: effects.columns_of(setup, name) for name in dict.fromkeys([*fit.components, "mean"])}
    # A column whose every value is different, such as a sequence, has no order or groups to draw along.
    columns = [name for name in importance.index if kind_of(fit.x[name]) != "text" or not fit.x[name].is_unique]
    terms = []
    for column, name in [(column, name) for column in columns for name in reads if column in reads[name]][
        :_MOST_EFFECTS
    ]:
        values, is_levels = effects.values_along(setup, column, name)
        axis = {"name": column, "levels": list(map(label, values))} if is_levels else axis_record(values)
        terms.append({"axis": axis, **_curve(name, effects.effect(fit._posterior, values, name, centre=True))})
    return {"importance": importance.to_dict(), "terms": terms, "in_units_of_y": _in_units_of_y(fit)}


def _units(fit: Fit) -> Record:
    """For each hyperparameter whose unit is plain: that unit, or the column whose unit it shares."""

    def of_column(column: str) -> Record:
        return {"column": column} if kind_of(fit.x[column]) == "number" else {"unit": f"{fit.model.time_unit}s"}

    of_y = {"column": str(fit.y.name)} if _in_units_of_y(fit) else {"unit": "latent scale"}
    units = {"noise": of_y, "mean": of_y}
    for part in with_names(fit.model.kernel)._walk():
        if isinstance(part, Level):
            units[f"{part.name}.amplitude"] = of_y
            length = f"{part.name}.{'lengthscale' if part._period is None else 'period'}"
            units |= {f"{length}[{column}]": of_column(column) for column in fit.x}
            if getattr(part, "sphere", False):
                units[length] = {"unit": "km"}
            elif fit.x.shape[1] == 1:
                units[length] = of_column(fit.x.columns[0])
    return {name: unit for name, unit in units.items() if name.partition("[")[0] in fit.hyperparameters}
