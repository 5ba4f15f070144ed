"""`gpzoo compare`: write the config of a study on the user's file, and run it."""

from argparse import Namespace

import gpzoo as gz
from gpzoo._cli.arguments import fit_settings, reading_options
from gpzoo._cli.output import say
from gpzoo._cli.run import run_study

_DESIGN = ("model", "transform", "split", "group", "folds", "horizon", "season", "standard_baselines", "rows")


def compare_command(arguments: Namespace) -> int:
    design = {name: getattr(arguments, name) for name in _DESIGN} | fit_settings(arguments)
    config = gz.plan_comparison(
        arguments.file, arguments.y, arguments.out, arguments.x, options=reading_options(arguments), **design
    )
    say(f"To repeat or change this study: gpzoo run {config} --out {arguments.out}")
    return run_study(config, arguments)
