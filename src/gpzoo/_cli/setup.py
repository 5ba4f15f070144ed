"""What `fit` and `compare` share: the data, the model, and a rough idea of the cost."""

import dataclasses
from argparse import Namespace
from pathlib import Path

import pandas as pd

from gpzoo import zoo
from gpzoo._cli.arguments import reading_options
from gpzoo._cli.output import say, write_editable
from gpzoo._core.errors import listing
from gpzoo._fit.gp import GP
from gpzoo._inference.setup import Setup, resolve_latent
from gpzoo._inference.solvers import HilbertSpace, Inducing
from gpzoo._workflow.default_model import suggest
from gpzoo._workflow.tables import load_xy
from gpzoo._workflow.tables.options import counted, quoted

_GRADIENTS = {"bayes": 15_000, "ml2": 400}
_LATENT_COST = {"exact": 1, "laplace": 3, "ep": 10, "mcmc": 3}


def read_data(arguments: Namespace) -> tuple[pd.DataFrame, pd.Series]:
    x, y, notes = load_xy(arguments.file, arguments.y, arguments.x, **reading_options(arguments))
    for note in notes:
        say(note)
    say(f"Read {counted(len(y), 'row')}: {quoted(arguments.y)} against {listing([quoted(name) for name in x])}.")
    return x, y


def is_chosen(arguments: Namespace) -> bool:
    return arguments.model in (None, "auto")


def choose_model(arguments: Namespace, x: pd.DataFrame, y: pd.Series, file: Path) -> GP:
    """The model that was asked for, or else one chosen from the data, explained, and written to `file`."""
    if not is_chosen(arguments):
        model = zoo._load_model(arguments.model)
        return dataclasses.replace(model, transform=arguments.transform) if arguments.transform else model
    suggestion = suggest(x, y, arguments.transform)
    say("\n".join(["The model, chosen from the data:", *(f"  {reason}" for reason in suggestion.reasons)]))
    say(f"To change it, edit {write_editable(file, suggestion.source)} and pass it with --model.")
    return suggestion.model


def solver_of(arguments: Namespace) -> str | Inducing | HilbertSpace:
    if isinstance(arguments.solver, str):
        return arguments.solver
    ((name, size),) = arguments.solver.items()
    return Inducing(size) if name == "inducing" else HilbertSpace(size)


def minutes_needed(model: GP, x: pd.DataFrame, y: pd.Series, arguments: Namespace) -> dict[str, float]:
    """The time of one fit by "bayes" and by "ml2", to within a factor of three or so."""
    solver = solver_of(arguments)
    latent = resolve_latent(model, arguments.latent, solver)
    setup = Setup(model, x, y, latent, "bayes").solved_by(solver)
    n, plan = setup.n, setup.plan
    if plan.solver.name == "dense":
        seconds = 0.035 * (n / 1000) ** (2.2 if n < 1000 else 2.8)
    elif plan.solver.name == "grid":
        seconds = 2e-9 * n**2
    elif plan.solver.name == "state_space":
        seconds = 3e-6 * n
    else:
        features = plan.memory / (48 * n)
        seconds = 3e-10 * n * features**2
    seconds *= _LATENT_COST[latent] * max(1, len(setup.classes) - 1)
    return {hyper: seconds * count / 60 for hyper, count in _GRADIENTS.items()}
