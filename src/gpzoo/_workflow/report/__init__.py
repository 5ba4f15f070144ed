"""The report of a study: one HTML file and its exports, from saved results. It never fits anything."""

import os
from pathlib import Path

from gpzoo._workflow.report import tables
from gpzoo._workflow.study.results import Results

REPORT_FILES = (
    "report.html",
    "summary.md",
    "headline.png",
    *(f"tables/{table}.{extension}" for table in tables.NAMES for extension in tables.FORMATS),
)


def report(folder: str | os.PathLike[str]) -> Path:
    """Draw the report of the results in `folder`, and return the path of its HTML file."""
    from gpzoo._workflow.report.page import render  # A study's first cell must not wait for Matplotlib.

    results = Results(Path(folder))
    results.store.claim(REPORT_FILES)
    for name, content in render(results).items():
        results.store.write(name, content)
    return Path(folder, "report.html")
