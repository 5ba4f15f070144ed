"""Compiled code on disk."""

import os
from pathlib import Path

import jax


def keep_compiled(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled code on disk, so that a later process starts warm.

    This turns on JAX's persistent cache for the whole process, unless it is on already. The folder defaults to
    `GPZOO_CACHE_DIR` ("off" disables the cache), and then to `gpzoo` in the user's cache folder.
    """
    folder = folder or os.environ.get("GPZOO_CACHE_DIR")
    if folder == "off" or jax.config.values["jax_compilation_cache_dir"]:
        return
    path = Path(folder or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpzoo")
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # The cache only saves time.
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
