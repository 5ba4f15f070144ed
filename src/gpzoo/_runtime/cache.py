"""Compiled code on disk."""

import os
from pathlib import Path

import jax
import platformdirs


def keep_compiled(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled code on disk, so that a later process starts warm.

    This turns on JAX's persistent cache for the whole process, unless it is on already. The `gpzoo` command does so.

    Args:
        folder: Where to keep the code. By default it is `GPZOO_CACHE_DIR`, or else `gpzoo` in the user's cache folder.
            "off" leaves the cache off.

    Example:
        >>> keep_compiled("off")
    """
    folder = folder or os.environ.get("GPZOO_CACHE_DIR")
    if folder == "off" or jax.config.values["jax_compilation_cache_dir"]:
        return
    path = Path(folder or platformdirs.user_cache_path("gpzoo", appauthor=False))
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # The cache only saves time.
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
