"""Compare this checkout with another commit, on the predictions and the warm CPU times of the small fits in fits.py.

Each side takes two or three minutes of one core. Its results are saved, and used again until fits.py changes, unless
the side has uncommitted changes. Saved times mean something only on the machine that took them.

The exit status is 1 if a fit fails or its predictions differ. A slower fit is a result, not an error.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

import commits
import fits
import numpy as np
import pandas as pd
from harness import ONE_THREAD

ROUNDING = 1e-4
"""How far a point estimate's predictions may move, in predictive sds. An optimiser magnifies rounding errors."""
MOST_ERRORS = 5
"""How far a sampled fit's may move, in Monte Carlo errors. With so few seeds, the error is itself uncertain."""


class Result(TypedDict):
    """What `fits.measure` returns. Each statistic of `predictions` has a row for each seed."""

    sampled: bool
    trusted: int
    seconds: float
    predictions: dict[str, list[list[float]]]


def results(commit: str | None, names: list[str], saved: Path, afresh: bool) -> dict[str, Result]:
    """Return these fits' results under a commit, running those that are not saved. A fit that failed is left out."""
    version_of_fits = hashlib.sha256(Path(fits.__file__).read_bytes()).hexdigest()[:7]
    folder = saved / f"fits-{version_of_fits}" / commits.name(commit)
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: folder / f"{name}.json" for name in names}
    if afresh or folder.name.endswith(commits.EDITED):
        for file in files.values():
            file.unlink(missing_ok=True)
    if missing := [name for name, file in files.items() if not file.exists()]:
        variables = os.environ | ONE_THREAD | {"PYTHONPATH": commits.python_path(commit), "JAX_PLATFORMS": "cpu"}
        subprocess.run([sys.executable, fits.__file__, folder, *missing], env=variables, check=False)
    return {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}


def difference(ours: Result, theirs: Result) -> tuple[float, float]:
    """Return the largest difference between two sides' predictions, in predictive sds and in Monte Carlo errors.

    Point estimates are compared seed by seed, and have no Monte Carlo error. Sampled fits are compared by their
    averages over the seeds. The standard error of that difference comes from the spread between the seeds, and each
    statistic takes the greatest over the points, since a few seeds often make one point's far too small.
    """
    # Each array has the axes (statistic, seed, point).
    first, second = (np.array([side["predictions"][name] for name in ours["predictions"]]) for side in (ours, theirs))
    sd = np.mean(theirs["predictions"]["sd"], axis=0)
    if not ours["sampled"]:
        return np.max(np.abs(first - second) / sd), np.nan
    gaps = np.max(np.abs(first.mean(axis=1) - second.mean(axis=1)) / sd, axis=1)
    variances = (first.var(axis=1, ddof=1) + second.var(axis=1, ddof=1)) / first.shape[1]
    errors = np.max(np.sqrt(variances) / sd, axis=1)
    # A quantile of counts can be the same under every seed.
    return gaps.max(), np.max(gaps / np.maximum(errors, ROUNDING / MOST_ERRORS))


def row(ours: Result | None, theirs: Result | None) -> dict[str, object]:
    """Return one fit's line of the table. A prediction that is not a number never agrees."""
    if ours is None or theirs is None:
        return {"verdict": "FAILED here" if ours is None else "FAILED there"}
    in_sds, in_errors = difference(ours, theirs)
    agree = in_errors <= MOST_ERRORS if ours["sampled"] else in_sds <= ROUNDING
    return {
        "verdict": "agree" if agree else "DIFFER",
        "in sds": in_sds,
        "in MC errors": in_errors,
        "trusted here/there": f"{ours['trusted']}/{theirs['trusted']}",
        "CPU s here": ours["seconds"],
        "CPU s there": theirs["seconds"],
        "ratio": ours["seconds"] / theirs["seconds"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit", help="the commit to compare with, as git names it")
    parser.add_argument("names", nargs="*", metavar="FIT", help="the fits to run (default: all)")
    parser.add_argument("--afresh", action="store_true", help="run both sides again, even where results are saved")
    parser.add_argument(
        "--saved",
        type=Path,
        default=commits.ROOT / "gpzoo-results" / "compare",
        metavar="FOLDER",
        help="where to keep each side's results (default: gpzoo-results/compare)",
    )
    options = parser.parse_args()
    every = list(fits.problems())
    if unknown := [name for name in options.names if name not in every]:
        parser.error(f"no fit is called {', '.join(unknown)}. The fits are {', '.join(every)}")
    names = options.names or every

    theirs = results(options.commit, names, options.saved, options.afresh)
    ours = results(None, names, options.saved, options.afresh)
    table = pd.DataFrame([row(ours.get(name), theirs.get(name)) for name in names], names)
    print(f"Here is {commits.name(None)} and there is {commits.name(options.commit)}, with {fits.SEEDS} seeds each.")
    print(table.to_string(na_rep="", float_format="{:.3g}".format))
    if "ratio" in table:
        print(f"The geometric mean of the ratios of CPU time is {np.exp(np.log(table['ratio']).mean()):.2f}.")
    return 0 if (table["verdict"] == "agree").all() else 1


if __name__ == "__main__":
    sys.exit(main())
