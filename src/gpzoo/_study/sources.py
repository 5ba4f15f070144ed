"""A config's data sets: read from the zoo or a file, or simulated, and then subsampled and cut into folds."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import AliasChoices, BeforeValidator, Field, field_validator, model_validator

from gpzoo import zoo
from gpzoo._core.errors import InputError, unknown
from gpzoo._data.frames import reader_choices
from gpzoo._fit.calibration import simulate
from gpzoo._runtime.threads import blas_threads
from gpzoo._study.copies import Copies, counted_once
from gpzoo._study.data import Data
from gpzoo._study.entrants import MachineEntry, Method, Methods, ModelEntry, load_model
from gpzoo._study.folds import Fold, latest_first, shuffled
from gpzoo._study.splits import Count, KFold, Split, split_from
from gpzoo._study.store import Record
from gpzoo._study.toml import Fault, Many, Section, named, one_of
from gpzoo._tables import load_xy, read_table

# Each use of the seed has its own stream, so that changing one leaves the others as they were.
_SUBSAMPLE, _FOLDS, _LIMIT, _SIMULATE, FITS = range(5)
_MOST_SIMULATED_VALUES = 100_000_000
_MOST_SIMULATED_ROWS = 20_000
"""Drawing a function from the prior factorises a matrix with this many rows and columns, which takes 3.2 GB."""


class Design(Section):
    """The keys that the top of a config gives to every data set, and that a data set may replace."""

    models: Many[Annotated[ModelEntry, BeforeValidator(named)]] = Field(
        default_factory=lambda: [ModelEntry.model_validate({"name": "auto"})], min_length=1
    )
    methods: Methods = Field(
        default_factory=lambda: [Method.model_validate({"hyper": one}) for one in ("ml2", "bayes")]
    )
    baselines: Many[MachineEntry] = Field(default_factory=list)
    standard_baselines: bool = True
    split: Annotated[Split, BeforeValidator(split_from)] = Field(default_factory=lambda: KFold.model_validate({}))


class _Size(Section):
    """A point of a learning curve: its training rows, and its folds if it takes only the first so many."""

    rows: int = Field(ge=2)
    folds: Count | None = None

    @classmethod
    def spelled_out(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"rows": value}


class DataEntry(Design):
    """An entry of a config's `datasets`. Each subclass has one place that its `source` is looked up in."""

    origin: ClassVar[str]
    is_simulated: ClassVar[bool] = False
    source: str
    name: str = ""
    rows: Annotated[int, Field(ge=3)] | None = None
    train_rows: Many[Annotated[_Size, BeforeValidator(_Size.spelled_out)]] = Field(default_factory=list)
    standardize: bool = False
    units: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _name_after_source(self) -> Self:
        self.name = self.name or Path(self.source).stem
        return self

    @property
    def sizes(self) -> dict[int, int | None]:
        """The training rows of a learning curve in rising order, each with its folds if it does not take them all."""
        return {size.rows: size.folds for size in sorted(self.train_rows, key=lambda size: size.rows)}

    def load(self, seed: int) -> list[Data]:
        """Return the data set with its folds, or one for each of its `train_rows`."""
        data = self._with_folds(seed)
        data.about["units"] = {**data.about.get("units", {}), **self.units}
        with self.blamed():
            return [_limited(data, rows, folds, seed) for rows, folds in self.sizes.items()] or [data]

    def _with_folds(self, seed: int) -> Data:
        raise NotImplementedError


class _Table(DataEntry):
    """Rows that are read, and then split."""

    x: Annotated[Many[str], Field(min_length=1)] | None = None
    distinct: bool = False

    def _read(self, columns: list[str] | None) -> tuple[pd.DataFrame, pd.Series, Record]:
        """Return these columns or else all, y, and what the manifest says of their source."""
        raise NotImplementedError

    def _with_folds(self, seed: int) -> Data:
        with self.blamed():
            x, y, about = self._read(self.x and list(dict.fromkeys([*self.x, *self.split.columns()])))
            for column in self.units:
                one_of("column in units", column, [*x, y.name])
        data = Data(self.name, x.reset_index(drop=True), y.reset_index(drop=True), [], about, choices=reader_choices(x))
        about["rows_available"] = len(y)
        with self.split.blamed():
            return self._split(data, seed)

    def _split(self, data: Data, seed: int) -> Data:
        split = self.split
        deciding = split.deciding(data)
        # A row whose time or group was filled in could be trained on together with the rows that it is held out from.
        if deciding is not None and deciding.hasnans:
            data.note(f'Rows without "{deciding.name}" are dropped: {deciding.isna().sum():,} of them.')
            data = data.with_rows(deciding.notna().to_numpy())
        if self.distinct:
            data = data.with_rows(~pd.concat([data.x, data.y], axis=1).duplicated().to_numpy())
        hidden = split.hidden(data, self.x)
        repeats = pd.Series(1, data.y.index)
        if split.is_random:  # Copies go before the rows are dealt, so that every distinct row is held out.
            copies = Copies(replace(data, x=data.x.drop(columns=hidden)), self.models)
            kept, counts = np.unique(copies.originals(np.arange(len(data.y))), return_counts=True)
            data.about["copies"] = len(data.y) - len(kept)
            repeats.iloc[kept] = counts
            data = data.with_rows(kept)
        if self.rows is not None:
            order = split.subsample_order(data, np.random.default_rng([seed, _SUBSAMPLE]))
            data = data.with_rows(np.sort(order[: self.rows]))
        data = split.applied_to(data, np.random.default_rng([seed, _FOLDS]))
        data = replace(data, x=data.x.drop(columns=hidden))
        return counted_once(data, repeats.loc[data.y.index].to_numpy(), self.models)


class ZooData(_Table):
    """A data set of the zoo, named by `zoo`, or else by `name`."""

    origin = "zoo"
    source: str = Field(alias="zoo", validation_alias=AliasChoices("zoo", "name"))

    @field_validator("source")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if "." in name:
            raise Fault(f'write a file as {{ path = "{name}", y = "COLUMN" }}.')
        one_of("data set", name, zoo.datasets())
        return name

    def _read(self, columns: list[str] | None) -> tuple[pd.DataFrame, pd.Series, Record]:
        found = zoo.dataset(self.source)
        for column in columns or []:
            if column not in found.x:
                raise unknown("column", column, found.x)
        about = {key: getattr(found, key) for key in ("title", "source", "credit", "licence", "units")}
        return found.x[columns or list(found.x)], found.y, about


class FileData(_Table):
    """A user's file, with the options of `read_xy`."""

    origin = "path"
    source: str = Field(alias="path")
    y: str
    options: Record = Field(default_factory=dict)

    def _read(self, columns: list[str] | None) -> tuple[pd.DataFrame, pd.Series, Record]:
        path = self.locate(self.source)
        x, y, notes = load_xy(path, self.y, columns, **self.options)
        if self.split.counts_rows:
            with warnings.catch_warnings(action="ignore"):
                dropped = len(read_table(path, **self.options)) - len(y)
            if dropped:
                raise InputError(
                    f"{dropped} incomplete rows of {self.source} were dropped, so it is not clear which rows the file "
                    "of splits counts. Complete or remove them, and number the rest."
                )
        return x, y, {"source": self.source, "notes": list(notes)}


class SimulatedData(DataEntry):
    """Each fold is a data set of its own: new inputs, hyperparameters, function and noise, all from a model's prior."""

    origin = "simulate"
    is_simulated = True
    source: str = Field(alias="simulate")
    rows: int = Field(ge=3, le=_MOST_SIMULATED_ROWS)
    inputs: int = Field(default=1, ge=1, le=1_000)

    def _with_folds(self, seed: int) -> Data:
        if not isinstance(self.split, KFold) or not self.sizes:
            raise self.error('simulated data needs "train_rows", and a "kfold" split whose folds count the data sets.')
        rows, train = self.rows, max(self.sizes)
        if train >= rows:
            raise self.error(f"rows = {rows} leaves no row to test beside {train} training rows. Raise it.")
        values = self.split.folds * rows * self.inputs
        if values > _MOST_SIMULATED_VALUES:
            raise self.error(
                f"folds × rows × inputs is {values:,}, over the limit of {_MOST_SIMULATED_VALUES:,}. Lower one of them."
            )
        xs, ys, folds = [], [], []
        # Threaded BLAS can round differently, which would change the data's hash and compute every cell again.
        with self.blamed(), blas_threads(1):
            model = load_model(self.source, self)
            for j in range(self.split.folds):
                rng = np.random.default_rng([seed, _SIMULATE, j])
                x = pd.DataFrame(
                    rng.uniform(size=(rows, self.inputs)), columns=[f"x{i + 1}" for i in range(self.inputs)]
                )
                xs.append(x)
                ys.append(pd.Series(simulate(model, x, int(rng.integers(2**31))), name="y"))
                folds.append(Fold(j * rows + np.arange(train), j * rows + np.arange(train, rows)))
        about = {"source": f"drawn from the prior of {self.source}"}
        return Data(self.name, pd.concat(xs, ignore_index=True), pd.concat(ys, ignore_index=True), folds, about)


def data_entry_from(value: object) -> DataEntry:
    """Check an entry of `datasets` against the source that its keys name."""
    table = named(value)
    if isinstance(table, dict):
        for entry in (FileData, SimulatedData):
            if entry.origin in table:
                return entry.model_validate(table)
        for key in table:  # A mistyped "path" is not among the zoo's keys.
            one_of("key", key, dict.fromkeys([*ZooData.allowed(), *FileData.allowed(), *SimulatedData.allowed()]), key)
        if "zoo" not in table and "name" not in table:
            raise Fault('a data set needs a "name" from the zoo, a "path", or a model to "simulate".')
    return ZooData.model_validate(table)


def _limited(data: Data, rows: int, most_folds: int | None, seed: int) -> Data:
    """Return the same test rows with fewer training rows: the latest for a forecast, else a nested random choice."""
    folds = []
    for j, fold in enumerate(data.folds[:most_folds]):
        if rows > len(fold.train):
            raise InputError(f"train_rows asks for {rows} rows, and fold {j + 1} has only {len(fold.train)}.")
        if data.time is not None and data.forecast:
            order = latest_first(data.time.iloc[fold.train])
        else:
            order = shuffled(data.y.iloc[fold.train], np.random.default_rng([seed, _LIMIT, j]))
        kept = np.sort(order[:rows])
        folds.append(Fold(fold.train[kept], fold.test, None if fold.repeats is None else fold.repeats[kept]))
    series = data.series and data.series[:most_folds]
    return replace(data, name=f"{data.name} (n={rows})", folds=folds, train_rows=rows, series=series, whole=None)
