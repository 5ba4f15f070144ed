"""The cases, in the order in which they run.

A contestant is a plain function that returns a dict. It imports its own libraries, because the peers' environments
hold no gpzoo and because an unused import would count towards its memory.
"""

from harness import Case

from cases import (
    case_studies,
    co2,
    dense,
    first_result,
    forecasts,
    full_bayes,
    grid,
    large,
    maps,
    noise_and_outputs,
    optima,
    panels,
    reuse,
    rivals,
    sampler,
    state_space,
    strings,
    study,
    tables,
)

_GROUPS = (
    first_result,
    co2,
    full_bayes,
    dense,
    grid,
    state_space,
    large,
    maps,
    strings,
    optima,
    reuse,
    study,
    sampler,
    rivals,
    forecasts,
    panels,
    noise_and_outputs,
    case_studies,
    tables,
)

CASES = {name: value for group in _GROUPS for name, value in vars(group).items() if isinstance(value, Case)}
