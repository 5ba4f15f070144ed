"""`gpzoo run` and `gpzoo report`."""

import os
from argparse import Namespace

from gpzoo._cli._output import say
from gpzoo._study.launch import launch


def run_command(arguments: Namespace) -> int:
    return run_study(arguments.experiment, arguments)


def run_study(experiment: str | os.PathLike[str], arguments: Namespace) -> int:
    say(f"Running {experiment}. If it is stopped, the same command goes on from the fits that are finished.")
    study = launch(experiment, arguments.out, arguments.jobs, arguments.scheduler, progress=True, own_process=True)
    print(f"{study.finding}\n\nReport: {study.out / 'report.html'}")
    for failure in study.failed:
        say(f"Failed: {failure}")
    return 1 if study.failed else 0


def report_command(arguments: Namespace) -> int:
    from gpzoo._report import write_report

    print(f"Report: {write_report(arguments.folder)}")
    return 0
