"""The report of a study: one HTML file and its exports, from saved results. It never fits anything."""

import os
from pathlib import Path

from gpzoo._report import tables
from gpzoo._study.results import Results, existing_store

REPORT_FILES = (
    "report.html",
    "summary.md",
    "headline.png",
    tables.FOLDS,
    *(f"tables/{table}.{extension}" for table in tables.NAMES for extension in tables.FORMATS),
)


def report(folder: str | os.PathLike[str]) -> Path:
    """Draw a study's report again from its saved results, without fitting anything.

    It writes report.html, summary.md, headline.png and tables/ into the folder. An unfinished study is reported as
    far as it got.

    Args:
        folder: The folder to which `gz.run` wrote its results.

    Returns:
        The path of report.html, one file that works offline.

    Raises:
        InputError: If the folder holds no results, or a run or another report is writing to it.
        OSError: If a file cannot be written.

    Example:
        >>> import pathlib, tempfile
        >>> import gpzoo as gz
        >>> scratch = tempfile.TemporaryDirectory()
        >>> config = pathlib.Path(scratch.name, "nile.toml")
        >>> _ = config.write_text('''
        ... format = 1
        ... fit_all = false
        ... datasets = [{ name = "nile", rows = 24 }]
        ... models = ["rough_series"]
        ... methods = [{ hyper = "ml2", restarts = 1 }]
        ... split = { kind = "forward", folds = 2, horizon = 1 }
        ... ''')
        >>> gz.report(gz.run(config, out=scratch.name).out).name
        'report.html'
        >>> scratch.cleanup()
    """
    with existing_store(Path(folder)).locked():
        write_report(Results(Path(folder)))
    return Path(folder, "report.html")


def write_report(results: Results) -> None:
    """Write the report's files into a folder whose lock the caller holds."""
    from gpzoo._report.page import render  # A study's first cell must not wait for Matplotlib.

    results.store.claim(REPORT_FILES)
    for name, content in render(results).items():
        results.store.write(name, content)
