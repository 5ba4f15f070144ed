"""What a config enters in a study: models, the methods that fit them, and kernel machines as baselines."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self, TypeAlias, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from gpzoo import kernels, machines, zoo
from gpzoo._core.errors import InputError, unknown
from gpzoo._fit.gp import GP
from gpzoo._fit.settings import check_settings
from gpzoo._inference.solvers import APPROXIMATIONS
from gpzoo._study.store import Record
from gpzoo._study.toml import Fault, Many, Section, named, one_of
from gpzoo.machines._base import Supervised

_T = TypeVar("_T")
_MACHINES = ("KernelRidge", "KernelPerceptron", "NearestNeighbors", "NearestCentroid")


class Method(Section):
    """Settings of `gz.fit`, which checks their values, and a name to tell them by."""

    name: str | None = None
    latent: str | None = None
    hyper: str = "bayes"
    solver: object = "auto"
    sampler: str | None = None
    chains: int | None = None
    draws: int | None = None
    warmup: int | None = None
    restarts: int | None = None
    target_accept: float | None = None
    init: dict[str, object] | None = None
    mend: bool | None = None
    _written: list[str]

    @model_validator(mode="wrap")
    @classmethod
    def _keep_order(cls, table: Record, validate: Callable[[Record], Self]) -> Self:
        method = validate(table)
        method._written = [key for key in table if key != "name"]
        return method

    @field_validator("solver")
    @classmethod
    def _check_solver(cls, solver: object) -> object:
        if isinstance(solver, dict) and len(solver) == 1:
            (name,) = solver
            one_of("key", name, APPROXIMATIONS, name)
        elif not isinstance(solver, str):
            raise Fault('expected a name such as "dense", or one size, as in { inducing = M } or { vecchia = M }.')
        return solver

    @property
    def settings(self) -> Record:
        """The settings as the config gives them, in its order."""
        return {key: getattr(self, key) for key in ("hyper", "solver", *self._written)}

    def settings_for(self, model: GP, model_name: str, rows: int) -> Record:
        """Return the arguments of `fit` for this model, with the latent method resolved for so many rows."""
        settings = {"mend": True, **self.settings}
        try:
            if isinstance(self.solver, dict):
                ((name, size),) = self.solver.items()
                settings["solver"] = APPROXIMATIONS[name](size)
            return {**settings, "latent": check_settings(model, rows, **settings)}
        except InputError as error:
            raise self.error(f'{error} (With the model "{model_name}".)') from None


Methods: TypeAlias = Annotated[Many[Method], Field(min_length=1)]


class ModelEntry(Section):
    """A model from the zoo or from a file, or "auto" for the default model of each fold's training rows."""

    name: str | None = None
    path: str | None = None
    transform: str | None = None
    methods: Methods | None = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.path is None and self.name is None:
            raise Fault('a model needs a "name" from the zoo, or the "path" of a .py file.')
        if not _is_file(self.source):
            if self.path is not None:
                raise Fault("a model's path names a .py file.", "path")
            one_of("model", self.name, ["auto", *zoo.models()], "name")
        if self.transform is not None:
            one_of("transform", self.transform, ["log", "none"], "transform")
        return self

    @property
    def source(self) -> str:
        return self.path or self.name or ""

    @property
    def label(self) -> str:
        """The model's name in the results."""
        if self.path and self.name:
            return self.name
        return Path(self.source).stem + (f" ({self.transform})" if self.transform else "")

    @property
    def is_default(self) -> bool:
        return self.source == "auto"

    @cached_property
    def model(self) -> GP:
        """The model that is named, unless it `is_default`."""
        return on_scale(load_model(self.source, self), self.transform)


def _is_file(source: str) -> bool:
    return source.lower().endswith(".py")


def load_model(source: str, section: Section) -> GP:
    """Return the model that a table of the config names, by its name in the zoo or its file."""
    return zoo.model(section.locate(source) if _is_file(source) else source)


def on_scale(model: GP, transform: str | None) -> GP:
    """Return the model on the scale that was asked for, "log" or "none", or as it is if none was."""
    return dataclasses.replace(model, transform="log" if transform == "log" else None) if transform else model


def filling(model: GP, fills: bool) -> GP:
    """Return the model, which also fills missing inputs if the reader was asked to keep them."""
    return dataclasses.replace(model, fill_missing=True) if fills else model


class _KernelEntry(Section):
    """A kernel's name. Any other keys are its arguments."""

    model_config = ConfigDict(extra="allow")
    name: str


class MachineEntry(Section):
    """A kernel machine. Any other keys are its settings."""

    model_config = ConfigDict(extra="allow")
    name: str | None = None
    machine: str
    kernel: Annotated[_KernelEntry, BeforeValidator(named)]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        one_of("machine", self.machine, _MACHINES, "machine")
        choices = [name for name in kernels.__all__ if name != "Kernel" and name[0].isupper()]
        one_of("kernel", self.kernel.name, choices, "kernel", "name")
        return self

    @property
    def label(self) -> str:
        """The machine's name in the results."""
        return self.name or self.machine

    def build(self) -> Supervised:
        """Return a new machine that has not been fitted."""
        kernel = _call(getattr(kernels, self.kernel.name), self.kernel.model_extra or {})
        machine: Supervised = _call(getattr(machines, self.machine), {"kernel": kernel, **(self.model_extra or {})})
        return machine


def _call(cls: type[_T], arguments: Record) -> _T:
    known = [field.name for field in dataclasses.fields(cls) if field.init]  # type: ignore[arg-type]
    for key in arguments:
        if key not in known:
            raise unknown(f"setting of {cls.__name__}", key, known)
    try:
        return cls(**arguments)
    except TypeError as error:
        raise InputError(f"{error}.") from None
