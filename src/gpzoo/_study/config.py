"""The config of a study: what may be written at its top, and the defaults."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from gpzoo import zoo
from gpzoo._core.errors import InputError, unknown
from gpzoo._study import toml
from gpzoo._study.sources import DataEntry, Design, data_entry_from
from gpzoo._study.store import Record
from gpzoo._study.toml import Many, Section

FORMAT = 1


class Config(Design):
    """A whole config. Each of its data sets has its own `Design`, with the keys that it left out filled in."""

    format: int
    title: str = ""
    description: str = ""
    seed: int = Field(default=0, ge=0)
    fit_all: bool = True
    score_draws: int = Field(default=500, ge=1, le=1_000_000)
    advice: bool = False
    datasets: Many[Annotated[DataEntry, BeforeValidator(data_entry_from)]] = Field(min_length=1)

    @property
    def path(self) -> Path:
        return self._document.path

    def resolved(self) -> Record:
        """Return the config as the manifest keeps it, with every default filled in."""
        top = self.model_dump(include={"title", "description", "seed", "fit_all", "score_draws", "advice"})
        return {"name": self.path.stem, **top, "datasets": [_resolved(entry) for entry in self.datasets]}


def read_config(name_or_toml: str | os.PathLike[str]) -> Config:
    """Read and check a config. Its data and its models' files are not read yet."""
    path = _find(name_or_toml)
    document = toml.read(path)
    version = document.value.get("format")
    if type(version) is int and version > FORMAT:
        raise document.error(("format",), f"this gpzoo reads format {FORMAT}, not {version}. Upgrade gpzoo.")
    if type(version) is not int or version != FORMAT:
        raise document.error(("format",), f'a config starts with the line "format = {FORMAT}".')
    config = Config.from_document(document)
    config.title = config.title or path.stem
    _refuse_twins("data set", [(entry.name, entry) for entry in config.datasets])
    for entry in config.datasets:
        for key in Design.model_fields.keys() - entry.model_fields_set:
            setattr(entry, key, getattr(config, key))
        _refuse_twins("model or baseline", [(one.label, one) for one in entry.models + entry.baselines])
    return config


def _find(name_or_toml: str | os.PathLike[str]) -> Path:
    path = Path(name_or_toml)
    if path.suffix.lower() == ".toml" or (path.is_file() and str(path) not in zoo.experiments()):
        return path
    if str(path) not in zoo.experiments():
        raise InputError(f"{unknown('experiment', path, zoo.experiments())} Or give the path of a .toml file.")
    return zoo._experiment(str(path))


def _refuse_twins(what: str, entries: Iterable[tuple[str, Section]]) -> None:
    seen = set()
    for name, entry in entries:
        if name in seen:
            raise entry.error(f'a second {what} is called "{name}". Remove one, or give it another name.')
        seen.add(name)


def _resolved(entry: DataEntry) -> Record:
    split = entry.split.model_dump()
    if entry.split.counts_rows:
        split = {"listing": split}
    unused = dict.fromkeys(["folds", "horizon", "step", "season", "column", "time", "test_rows", "listing"])
    models = [
        {
            "name": model.label,
            "source": model.source,
            "transform": model.transform,
            "methods": [
                {"name": method.name, "settings": method.settings} for method in model.methods or entry.methods
            ],
        }
        for model in entry.models
    ]
    machines = [
        {"name": one.label, "machine": one.machine, "kernel": one.kernel.model_dump(), "settings": one.model_extra}
        for one in entry.baselines
    ]
    return {
        **{"name": entry.name, "origin": entry.origin, "x": None, "y": None, "options": {}, "inputs": None},
        "distinct": False,
        **entry.model_dump(exclude={"models", "methods", "baselines", "split", "train_rows"}),
        "train_rows": list(entry.sizes),
        "fewer_folds": {rows: folds for rows, folds in entry.sizes.items() if folds},
        "split": {"kind": entry.split.kind, **unused, **split},
        "models": models,
        "baselines": machines,
    }
