"""`gz.run`: what can be done before JAX is imported, which is to start the workers."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from gpzoo._runtime.process import dedicated, load_module
from gpzoo._study.store import Store
from gpzoo._tasks import open_pool

if TYPE_CHECKING:
    from gpzoo._runner.study import Study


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
    store = Store(Path("gpzoo-results", Path(name_or_toml).stem) if out is None else Path(out))
    with open_pool(jobs, scheduler, preload="gpzoo._study.cells") as pool:
        may_have_work = store.manifest.get("status") != "finished"
        if may_have_work:
            pool.start_early()  # Beside the parent's imports.
        if dedicated.is_set():
            load_module("gpzoo._runner.study")
            from gpzoo._runtime.cache import keep_compiled

            keep_compiled()
        from gpzoo._runner.study import carry_out

        if may_have_work:
            pool.start_early()  # Beside the planning.
        return carry_out(name_or_toml, store, pool, progress)
