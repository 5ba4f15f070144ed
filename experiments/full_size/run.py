"""Run pieces of the full-size studies: python experiments/full_size/run.py [STUDY[:DATASET] ...]

A piece is one data set of one study. By default every piece that results/full_size lacks is run. Each resumes in
gpzoo-results/full_size, and once it has ended its table of folds, its comparisons and its summary go to
results/full_size. If it is interrupted, its finished fits go there instead, so that a commit carries them to another
machine. GPZOO_REFERENCE_DATA names the folder with the data that gpzoo may not redistribute.
"""

import argparse
import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pandas as pd
import tomli_w

import gpzoo as gz

HERE = Path(__file__).resolve().parent
RESULTS = HERE.parents[1] / "results" / "full_size"
SCRATCH = HERE.parents[1] / "gpzoo-results" / "full_size"


def pieces() -> dict[Path, dict[str, object]]:
    """Return a config for each piece, which works from any folder, by the piece's folder within the results."""
    found = {}
    for path in sorted(HERE.glob("*.toml")):
        config = tomllib.loads(path.read_text(encoding="utf-8"))
        for model in config.get("models", []):
            if isinstance(model, dict):
                model["path"] = str(HERE / model["path"])
        for entry in config["datasets"]:
            name = entry.get("name") or Path(entry["path"]).stem
            found[Path(path.stem, name)] = config | {"datasets": [entry]}
    return found


def write_config(piece: Path, config: dict[str, object]) -> Path:
    """Write a piece's config beside the folder that it runs into."""
    path = (SCRATCH / piece).with_suffix(".toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomli_w.dumps(config), encoding="utf-8")
    return path


def keep(source: Path, target: Path) -> None:
    """Copy what is worth committing from a results folder."""
    shutil.rmtree(target / "cells", ignore_errors=True)
    target.mkdir(parents=True, exist_ok=True)
    for name in ("summary.md", "headline.png"):
        shutil.copyfile(source / name, target / name)
    for name in ("folds.csv", "comparisons.csv"):
        pd.read_csv(source / "tables" / name).to_csv(target / name, index=False, float_format="%.5g")


def carry(source: Path, target: Path) -> None:
    """Copy the records of finished fits. The other records hold the data themselves, and are quick to make again."""
    for path in source.glob("cells/*.json"):
        if "solver" in json.loads(path.read_bytes()):
            (target / "cells").mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / "cells" / path.name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STUDY[:DATASET]")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--list", action="store_true", help="say which pieces are done, and run nothing")
    arguments = parser.parse_args()
    every = pieces()
    missing = [piece for piece in every if not (RESULTS / piece / "folds.csv").exists()]
    if arguments.list:
        print(*(f"{':'.join(piece.parts):24}{'to run' if piece in missing else 'done'}" for piece in every), sep="\n")
        return 0
    asked = {name: [p for p in every if name in (p.parts[0], ":".join(p.parts))] for name in arguments.names}
    if unknown := [name for name, found in asked.items() if not found]:
        parser.error(f"no piece is called {', '.join(unknown)}. --list names them.")
    os.environ["GPZOO_THREADS"] = str(arguments.jobs)  # One thread for each fit, so that each can tell its CPU time.
    gz.dedicate_process()
    status = 0
    for piece in [piece for found in asked.values() for piece in found] or missing:
        carry(RESULTS / piece, SCRATCH / piece)
        config = write_config(piece, every[piece])
        try:
            study = gz.run(config, out=SCRATCH / piece, jobs=arguments.jobs, progress=True)
        except KeyboardInterrupt:
            carry(SCRATCH / piece, RESULTS / piece)
            return 130
        print(f"{':'.join(piece.parts)}: {study.finding}", *study.failed, "", sep="\n", flush=True)
        status |= bool(study.failed)
        keep(study.out, RESULTS / piece)
    return status


if __name__ == "__main__":
    sys.exit(main())
