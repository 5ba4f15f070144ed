"""`gpzoo run` and `gpzoo report`."""

import os
from argparse import Namespace

import gpzoo as gz
from gpzoo._cli.output import say


def run_command(arguments: Namespace) -> int:
    return run_study(arguments.experiment, arguments)


def run_study(experiment: str | os.PathLike[str], arguments: Namespace) -> int:
    say(f"Running {experiment}. If it is stopped, the same command goes on from the fits that are finished.")
    study = gz.run(experiment, arguments.out, arguments.jobs, arguments.scheduler, progress=True)
    print(f"{study.finding}\n\nReport: {study.out / 'report.html'}")
    for failure in study.failed:
        say(f"Failed: {failure}")
    return 1 if study.failed else 0


def report_command(arguments: Namespace) -> int:
    print(f"Report: {gz.report(arguments.folder)}")
    return 0
