"""The default model: one function from a description of the columns to a `GP`."""

from collections.abc import Sequence

import pandas as pd

from gpzoo._defaults import terms
from gpzoo._defaults.columns import Roles, without_other_inputs
from gpzoo._defaults.likelihood import Target
from gpzoo._defaults.suggestion import Suggestion
from gpzoo._defaults.time import sizes_of, time_terms
from gpzoo._defaults.timeline import Timeline
from gpzoo._fit.gp import GP
from gpzoo._model.model_file import model_file
from gpzoo.kernels import Sum
from gpzoo.likelihoods import Gaussian


def default_model(
    x: pd.DataFrame,
    target: Target,
    roles: Roles,
    line: Timeline | None,
    remarks: Sequence[str] = (),
    mean: float | None = None,
    fill_missing: bool = False,
    further: Sequence[terms.Term] = (),
) -> Suggestion:
    """Build a term for each part that the columns play, and return their sum with its reasons and its source.

    Args:
        x: The inputs, from which the terms take their sizes.
        target: What y is.
        roles: What each column of x is.
        line: The time with its seasons, if there is a time. It may cover only the last rows of x.
        remarks: Reasons for choices that belong to no term.
        mean: As in `GP`.
        fill_missing: As in `GP`.
        further: Terms to add as they are.
    """
    likelihood, y = target.likelihood, target.working
    found: list[terms.Term] = []
    if line:
        sizes = sizes_of(line, without_other_inputs(x, roles, line.name, y)[-len(line.time) :], likelihood)
        found += time_terms(line, sizes)
        if likelihood._outcome.real and line.has_each_time_once:
            likelihood = Gaussian(terms.roughly(0.5 * sizes.change, 0.7))
    found += terms.place_terms(roles)
    found += (terms.table_terms if roles.tabular else terms.lone_terms)(x, roles, target.is_linked)
    found += terms.interaction_terms(roles)
    found += terms.sequence_terms(roles)
    found += terms.holiday_terms(roles.holidays, y)
    found += terms.known_input_terms(x, roles, y)
    found += further

    kernels, reasons = zip(*found, strict=True)
    unit = line.unit if line and line.unit else "year"
    model = GP(Sum(kernels) if len(kernels) > 1 else kernels[0], likelihood, mean, unit, target.transform, fill_missing)
    title = "The model that gpzoo chose. Edit it, and pass it back as the model."
    source = model_file(model, title, reasons, [target.reason, *remarks])
    return Suggestion(model, source, (target.reason, *reasons, *remarks))
