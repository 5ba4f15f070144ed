"""The bundled models, data sets and experiments, by name."""

# Listing reads only docstrings and TOML, so that `gpzoo list` waits for neither JAX nor pandas.
from __future__ import annotations

import ast
import os
import tomllib
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpzoo._core.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

    from gpzoo._fit.gp import GP

__all__ = ["Dataset", "dataset", "datasets", "experiments", "model", "models"]

# For each folder: what an entry is called in messages, and where the entries are.
_FOLDERS = {
    "models": ("model", "*.py"),
    "datasets": ("data set", "*/dataset.toml"),
    "experiments": ("experiment", "*.toml"),
}


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table and its provenance. `units` has an entry for each column whose unit is known."""

    name: str
    x: pd.DataFrame = field(repr=False)
    y: pd.Series = field(repr=False)
    title: str
    source: str
    credit: str
    licence: str
    units: dict[str, str]
    notes: str = ""


def models() -> dict[str, str]:
    """The name and a one-line description of each model."""
    docstrings = {name: ast.get_docstring(ast.parse(path.read_bytes())) for name, path in _entries("models").items()}
    return {name: (text or "").partition("\n")[0].removesuffix(".") for name, text in docstrings.items()}


def datasets() -> dict[str, str]:
    """The name and title of each data set."""
    return {name: _toml(folder / "dataset.toml")["title"] for name, folder in _entries("datasets").items()}


def experiments() -> dict[str, str]:
    """The name and title of each experiment."""
    return {name: _toml(path).get("title", "") for name, path in _entries("experiments").items()}


def model(name: str) -> GP:
    """The bundled model of that name."""
    return _model_in_file(_path("models", name))


def dataset(name: str) -> Dataset:
    """The bundled data set of that name."""
    import pandas as pd

    folder = _path("datasets", name)
    about = _toml(folder / "dataset.toml")
    x, y = about.pop("x"), about.pop("y")
    dates = ["date"] if "date" in x else []
    table = pd.read_csv(folder / "data.csv", keep_default_na=False, parse_dates=dates)
    return Dataset(name=name, x=table[x], y=table[y], **about)


def _toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def _entries(folder: str) -> dict[str, Path]:
    package = Path(__file__).resolve().parent
    # A wheel carries the folders inside the package; a checkout has them at its top.
    root = package / "_zoo" if (package / "_zoo").is_dir() else package.parents[1]
    found = sorted((root / folder).glob(_FOLDERS[folder][1]))
    return {path.stem: path for path in (file.parent if folder == "datasets" else file for file in found)}


def _path(folder: str, name: str) -> Path:
    """The file of a model or an experiment, or the folder of a data set."""
    entries = _entries(folder)
    if name not in entries:
        raise unknown(_FOLDERS[folder][0], name, entries)
    return entries[name]


def _load_model(name_or_path: str | os.PathLike[str]) -> GP:
    """A bundled model, or the `model` that a user's Python file defines."""
    given = os.fspath(name_or_path)
    return _model_in_file(Path(given)) if given.lower().endswith(".py") else model(given)


def _model_in_file(path: Path) -> GP:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from error
    return _evaluate(source, str(path))


def _evaluate(source: str | bytes, filename: str) -> GP:
    """Run the text of a model file, and return its `model`."""
    from gpzoo._fit.gp import GP

    namespace: dict[str, Any] = {"__name__": "gpzoo_model", "__file__": filename}
    try:
        # Without `dont_inherit`, this module's `from __future__` import would apply to the user's file.
        exec(compile(source, filename, "exec", dont_inherit=True), namespace)
    except SyntaxError as error:
        raise InputError(f"{filename}, line {error.lineno}: {error.msg}.") from error
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == filename]
        place = f"{filename}, line {lines[-1]}" if lines else filename
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{place}: {cause}") from error
    found = namespace.get("model")
    if not isinstance(found, GP):
        raise InputError(f"{filename} defines no model. End it with a line such as: model = gz.GP(kernel, likelihood)")
    return found
