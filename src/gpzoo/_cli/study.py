"""`gpzoo list`, `run`, `compare` and `report`: the commands for the zoo's experiments and a user's own studies."""

import os
from typing import Any

import gpzoo as gz
from gpzoo._cli.arguments import take_reading
from gpzoo._cli.console import Console


def list_zoo(console: Console) -> None:
    sections = {"Models": gz.zoo.models(), "Data sets": gz.zoo.datasets(), "Experiments": gz.zoo.experiments()}
    width = max(len(name) for entries in sections.values() for name in entries)
    blocks = [
        "\n".join([heading, *(f"  {name:{width}}  {description}" for name, description in entries.items())])
        for heading, entries in sections.items()
    ]
    console.show("\n\n".join(blocks))


def run(
    console: Console,
    experiment: str | os.PathLike[str],
    out: str | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> int:
    """Run a study, and return the exit status."""
    console.say(f"Running {experiment}. If it is stopped, the same command goes on from the fits that are finished.")
    study = gz.run(experiment, out, jobs, scheduler, progress=True)
    console.show(f"{study.finding}\n\nReport: {study.out / 'report.html'}")
    for failure in study.failed:
        console.say(f"Failed: {failure}")
    return 1 if study.failed else 0


def compare(console: Console, file: str, out: str, jobs: int = 1, scheduler: str | None = None, **design: Any) -> int:
    """Write the config of a study on the user's file, run it, and return the exit status."""
    reading = take_reading(design)
    config = gz.plan_comparison(file, out=out, options=reading, **design)
    console.say(f"To repeat or change this study: gpzoo run {config} --out {out}")
    return run(console, config, out, jobs, scheduler)


def report(console: Console, folder: str) -> None:
    console.show(f"Report: {gz.report(folder)}")
