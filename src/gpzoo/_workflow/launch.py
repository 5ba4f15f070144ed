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
from gpzoo._workflow.study.workers import Workers

if TYPE_CHECKING:
    from gpzoo._workflow.runner import Study


def run(
    name_or_toml: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Study:
    """Run the zoo's experiment of that name, or the one in a TOML file, and write its results and report to `out`.

    Cells that `out` already holds are reused. The rest run here, in `jobs` local processes, or on the Dask cluster
    whose scheduler has that address. `out` defaults to gpzoo-results/<name> under the current folder.
    """
    if type(jobs) is not int or jobs < 1:
        raise InputError(f"jobs is {jobs!r}. Give the number of processes: 1 or more.")
    if scheduler is not None and jobs != 1:
        raise InputError("Give jobs or a scheduler, not both: a cluster's workers set how many cells run at once.")
    config = read_config(name_or_toml)
    store = Store(Path("gpzoo-results", config.name) if out is None else Path(out))
    with closing(Workers(jobs)) as workers:
        needed = jobs > 1 and store.manifest.get("status") != "finished"  # A finished study may have no work for them.
        if needed:
            workers.start_early()  # Beside the parent's imports.
        if dedicated.is_set():
            import_for_good("gpzoo._workflow.runner")
            from gpzoo._runtime.cache import keep_compiled

            keep_compiled()
        from gpzoo._workflow.runner import carry_out

        if needed:
            workers.start_early()  # Beside the planning.
        return carry_out(config, store, workers, scheduler, progress)
