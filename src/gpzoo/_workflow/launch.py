"""`gz.run`: what can be done before JAX is imported, which is to read the config and start the workers."""

from __future__ import annotations

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from gpzoo._core.errors import InputError
from gpzoo._runtime.process import dedicated, import_for_good
from gpzoo._workflow.study.config import read_config
from gpzoo._workflow.study.store import Store
from gpzoo._workflow.study.workers import SHARE_THE_GPU, Workers

if TYPE_CHECKING:
    from gpzoo._workflow.runner import Study

_MOST_JOBS = 1024


def run(
    name_or_toml: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Study:
    """Run a study that compares models and methods on held-out rows, and write its results and report.

    Every method is fitted to the training rows of every fold and scored on that fold's held-out rows. Fits that the
    folder already holds are reused, so the same call resumes a study that was stopped. A fit that fails is recorded,
    and the rest go on.

    Args:
        name_or_toml: The name of a bundled experiment (see `gz.zoo.experiments()`), or the path of a TOML config.
        out: The folder for the results. The default is gpzoo-results/<name> under the current folder.
        jobs: The number of local processes that share the fits, from 1 (the default, this process) to 1,024.
        scheduler: The address of a Dask scheduler, to run the fits on its cluster. The default is to use none.
        progress: Whether to show progress on standard error: a bar on a terminal, and elsewhere a line every half
            minute. The default is not to.

    Returns:
        A `Study`, with the `finding` in words, the `metrics` as a table, the `fits` to all the rows, the folder
        `out`, the fits that `failed` and the number `computed`.

    Raises:
        InputError: Before any fit, if the config is at fault, or `out` holds another program's file under a name
            that the study needs, or another run or report is writing there.
        OSError: If a file cannot be written, as on a full disk. The finished fits are kept.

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
        >>> study = gz.run(config, out=scratch.name)
        >>> study.computed, study.failed
        (2, [])
        >>> study.metrics.query("metric == 'rmse'")["fold"].tolist()
        [1, 2]
        >>> scratch.cleanup()
    """
    if type(jobs) is not int or not 1 <= jobs <= _MOST_JOBS:
        raise InputError(f"jobs is {jobs!r}. Give the number of processes, from 1 to {_MOST_JOBS:,}.")
    if scheduler is not None and jobs != 1:
        raise InputError("Give jobs or a scheduler, not both: a cluster's workers set how many cells run at once.")
    config = read_config(name_or_toml)
    store = Store(Path("gpzoo-results", config.name) if out is None else Path(out))
    with closing(Workers(jobs)) as workers:
        needed = jobs > 1 and store.manifest.get("status") != "finished"  # A finished study may have no work for them.
        if needed:
            workers.start_early()  # Beside the parent's imports.
        if dedicated.is_set():
            if jobs > 1:
                os.environ.setdefault(*SHARE_THE_GPU)
            import_for_good("gpzoo._workflow.runner")
            from gpzoo._runtime.cache import keep_compiled

            keep_compiled()
        from gpzoo._workflow.runner import carry_out

        if needed:
            workers.start_early()  # Beside the planning.
        return carry_out(config, store, workers, scheduler, progress)
