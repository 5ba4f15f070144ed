"""A fit as one netCDF file: ArviZ's groups, and a group `gpzoo` with the model, the training data and the record.

The root's attributes are `gpzoo_format` and `gpzoo_checksum`, a SHA-256 of every array. The `gpzoo` group has `record`,
UTF-8 JSON as bytes; a `column_<i>` for each numeric or date column of x (text, y and the index are in the record); the
sites that iterations start from; any inducing points; the `order` of Vecchia's solver; and its or local experts'
`column_weights`.

Format 2 adds all that the fit decided from its rows (`TrainingChoices`) to the record, and its time zones' offsets.
Format 1 holds the priors alone, and the rest is worked out from the rows as it was then. Format 2 may also hold the
sites of each distinct draw, which saves Laplace or EP from running again for a prediction. Format 3 adds the model's
`keep_copies` and the sites of Softmax's EP, and has no `log_prior` and no statistics that the sampler did not compute.

A fit that averages over whether to take logs holds the fit to log y as the group `log_scale`, laid out as a fit.
The file of an average has the groups `fit_0`, `fit_1` and so on, each laid out as a fit, and their `names` in `gpzoo`.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpyro.distributions import Distribution

from gpzoo import means
from gpzoo._core.checks import Check
from gpzoo._core.errors import InputError
from gpzoo._core.parameters import in_64_bits
from gpzoo._core.version import VERSION
from gpzoo._core.wording import Option
from gpzoo._data.inputs import kind_of
from gpzoo._data.time import TimeReading, utc_offsets
from gpzoo._fit.description import HoldsCode, describe, holds_code, rebuild, same_model
from gpzoo._fit.gp import GP
from gpzoo._fit.record import Record
from gpzoo._fit.zones import find_zone, format_1_zone, zone_name
from gpzoo._inference.latent.base import Sites
from gpzoo._inference.setup import Setup, set_up
from gpzoo._inference.solvers.base import IGNORED
from gpzoo._interop.arviz_data import from_stored
from gpzoo._model.choices import TrainingChoices
from gpzoo._model.training import training_set
from gpzoo._posterior.draws import Posterior
from gpzoo._posterior.experts import LocalPosterior
from gpzoo._runtime.files import atomic

FORMAT = 3


def _checksum(tree: xr.DataTree) -> str:
    digest = hashlib.sha256()
    for group in sorted(node.relative_to(tree) for node in tree.descendants):
        for name, variable in sorted(tree[group].to_dataset().data_vars.items(), key=lambda item: str(item[0])):
            digest.update(f"{group}/{name}{variable.shape}".encode())
            digest.update(np.ascontiguousarray(variable.values, "<f8").tobytes())
    return digest.hexdigest()


def _pack(column: pd.Series) -> tuple[dict[str, Any], Any]:
    """A column's description, and its numbers if it has any."""
    kind = kind_of(column)
    if kind == "number":
        return {"kind": kind}, column.to_numpy(float)
    if kind == "text":
        return {"kind": kind, "values": [None if pd.isna(v) else describe(v) for v in column.tolist()]}, None
    zone = column.dt.tz if kind == "date" else None
    times = (column if zone is None else column.dt.tz_convert(None)).to_numpy()
    about = {"kind": kind, "dtype": str(times.dtype), "zone": zone and zone_name(zone)}
    return about | ({"offsets": _total_offset(column)} if zone else {}), times.view(np.int64)


def _total_offset(dates: pd.Series) -> float:
    """A number that differs if the zone's rules for these dates do, as on a machine whose own zone is another."""
    return float(np.nansum(utc_offsets(dates)))


def _unpack(about: dict[str, Any], numbers: Any, path: Path) -> pd.Series:
    if about["kind"] == "text":
        return pd.Series(about["values"], dtype=object).infer_objects()
    if about["kind"] == "number":
        return pd.Series(numbers.values)
    times = pd.Series(numbers.values.astype(np.int64).view(about["dtype"]))
    if not about["zone"]:
        return times
    instants = times.dt.tz_localize("UTC")
    if "offsets" not in about:
        return instants.dt.tz_convert(format_1_zone(about["zone"], instants))
    zone = find_zone(about["zone"])
    if zone is None or _total_offset(instants.dt.tz_convert(zone)) != about["offsets"]:
        raise InputError(
            f'{path} has times in the zone "{about["zone"]}", which this machine lacks or gives other offsets. Update '
            'the tzdata package, or fit again with a named zone such as "Europe/Paris".'
        )
    return instants.dt.tz_convert(zone)


def _pack_choices(choices: TrainingChoices) -> dict[str, Any]:
    return {
        "priors": describe(choices.priors),
        "scales": describe(choices.scales),
        "classes": describe(choices.classes),
        "readings": {name: dataclasses.asdict(reading) for name, reading in choices.readings.items()},
        "choices": choices.choices,
    }


def _unpack_choices(saved: dict[str, Any], model: GP, x: pd.DataFrame) -> TrainingChoices:
    priors = {}
    for name, prior in saved["priors"]["dict"].items():
        with contextlib.suppress(HoldsCode):  # A prior that a file cannot hold comes with the model that is passed.
            priors[name] = in_64_bits(rebuild(prior))
    if "scales" not in saved:
        # In format 1 a scalar prior gave the columns of a linear mean one slope, and no cycle followed the local clock.
        if isinstance(model.mean, means.Linear) and isinstance(model.mean.slope, Distribution):
            priors.setdefault("mean.slope", in_64_bits(model.mean.slope))
        dates = {str(name): column for name, column in x.items() if kind_of(column) == "date" and column.notna().any()}
        readings = {name: dataclasses.replace(TimeReading.of(column), offset=None) for name, column in dates.items()}
        return TrainingChoices(priors, readings=readings)
    readings = {name: TimeReading(**reading) for name, reading in saved["readings"].items()}
    classes = () if holds_code(saved["classes"]) else tuple(saved["classes"])
    return TrainingChoices(priors, tuple(saved["scales"]), classes, readings, saved.get("choices", {}))


def with_own_group(posterior: Posterior, record: Record, tree: xr.DataTree) -> xr.DataTree:
    """A fit's ArviZ data, with all else that is needed to restore it."""
    setup = posterior.setup
    arrays = {
        "site_mean": setup.in_row_order(posterior.start.mean),
        "site_variance": setup.in_row_order(posterior.start.variance),
    }
    arrays |= setup.plan.solver.saved()
    if posterior.kept_sites is not None:
        distinct = posterior.distinct(np.arange(len(posterior)))[0]
        kept = (setup.in_row_order(np.moveaxis(part[distinct], 0, -1)) for part in posterior.kept_sites)
        arrays |= dict(zip(("draws_site_mean", "draws_site_variance"), kept, strict=True))
    index, columns = setup.frame.index, []
    labels = pd.Series(index.map(str) if index.nlevels > 1 or isinstance(index, pd.PeriodIndex) else index)
    for i, (name, column) in enumerate([*setup.frame.items(), (setup.series.name, setup.series), (index.name, labels)]):
        about, numbers = _pack(column)
        columns.append({"name": name and str(name), **about})
        if numbers is not None:
            arrays[f"column_{i}"] = numbers
    saved = {
        "version": VERSION,
        "model": describe(setup.model),
        **_pack_choices(setup.choices()),
        "latent": setup.latent,
        "hyper": setup.hyper,
        "solver": describe(setup.asked) if setup.is_approximate else setup.plan.solver.name,
        "diagonal_jitter": float(setup.problem.jitter),
        "columns": columns,
        "first_draw": _first_draw(posterior) if holds_code(describe(setup.model)) else None,
        "record": dataclasses.asdict(record),
    }
    arrays["record"] = np.frombuffer(json.dumps(saved).encode(), np.uint8)
    tree["gpzoo"] = xr.Dataset({n: ([f"{n}_{axis}" for axis in range(a.ndim)], a) for n, a in arrays.items()})
    return tree


def save_several(trees: dict[str, xr.DataTree], path: str | os.PathLike[str]) -> None:
    """Write fits by name as one file."""
    names = xr.Dataset({"names": ("names_0", np.frombuffer(json.dumps(list(trees)).encode(), np.uint8))})
    write(xr.DataTree.from_dict({"gpzoo": names} | {f"fit_{i}": tree for i, tree in enumerate(trees.values())}), path)


def members(tree: xr.DataTree) -> dict[str, Any] | None:
    """The fits in the file of an average, by name, or None if the file holds one fit."""
    if "fit_0" not in tree.children:
        return None
    names = json.loads(tree["gpzoo"].to_dataset()["names"].values.tobytes())
    return {name: tree[f"fit_{i}"] for i, name in enumerate(names)}


def write(tree: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write to `path`, which afterwards holds either all of the tree or what it held before."""
    path = Path(path)
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(
            f"Cannot save to {path}: " + ("it is a folder." if path.is_dir() else "its folder does not exist.")
        )
    tree.attrs = {"gpzoo_format": FORMAT, "gpzoo_checksum": _checksum(tree)}
    # Built in memory: HDF5 reports a full disk badly, and Python's own write does not.
    # Under a Dask client xarray would ask the cluster for a lock on it.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else contextlib.nullcontext():
        content = tree.to_netcdf(engine="h5netcdf")
    try:
        with atomic(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:  # It would name the scratch file, which the user has never heard of.
        raise OSError(error.errno, error.strerror, str(path)) from None


def _first_draw(posterior: Posterior) -> float:
    """A number that depends on every function in the model, to tell whether the same ones are passed to `load`."""
    return float(posterior.inspect([0], lambda found: found.leave_one_out)[0, : posterior.setup.n].sum())


def read(path: str | os.PathLike[str]) -> xr.DataTree:
    """The contents of a file that gpzoo wrote, checked against their checksum."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a fit saved with fit.save or `gpzoo fit`.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            tree = opened.load()
        version = int(tree.attrs.get("gpzoo_format", 0))
        intact = version > FORMAT or _checksum(tree) == tree.attrs.get("gpzoo_checksum")
    except Exception as error:  # HDF5 fails in many ways, and each means the same to the user.
        raise InputError(f"{path} is damaged, or is not a netCDF file ({error}). Restore it, or fit again.") from None
    if not version:
        raise InputError(f"{path} is a netCDF file, but not a fit saved by gpzoo.")
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, from a newer gpzoo; this one reads up to {FORMAT}. Upgrade it.")
    if not intact:
        raise InputError(f"{path} is damaged: its contents do not match their checksum. Restore it, or fit again.")
    return tree


def restore(tree: xr.DataTree, model: GP | None, path: str | os.PathLike[str]) -> tuple[Posterior, Record, xr.DataTree]:
    """The parts of the `Fit` that was stored as this tree."""
    try:
        return _restore(tree, model, Path(path))
    except (KeyError, TypeError, IndexError, AttributeError, RecursionError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged: its record cannot be understood ({error!r}).") from None


def _sites(own: xr.Dataset, name: str, setup: Setup) -> Sites:
    """Stored sites, in the solver's order of the rows."""
    mean, variance = (own[f"{name}_{part}"].values[setup.plan.rows] for part in Sites._fields)
    mean[~setup.problem.rows.real], variance[~setup.problem.rows.real] = 0.0, IGNORED
    return Sites(mean, variance)


def _restore(tree: xr.DataTree, model: GP | None, path: Path) -> tuple[Posterior, Record, xr.DataTree]:
    own = tree["gpzoo"].to_dataset()
    saved = json.loads(own["record"].values.tobytes())
    if model is None:
        try:
            model = rebuild(saved["model"])
        except HoldsCode as code:
            raise InputError(
                f"{path} was fitted with your own {code}, which a file does not store. Pass the model "
                f"too, with {Option('model')}."
            ) from None
    elif not same_model(saved["model"], describe(model)):
        raise InputError(
            f"The model passed is not the one that {path} was fitted with: its parts or its numbers differ."
        )
    *inputs, y, labels = (
        _unpack(c, own.get(f"column_{i}"), path).rename(c["name"]) for i, c in enumerate(saved["columns"])
    )
    index = pd.Index(labels)
    x = pd.concat(inputs, axis=1).set_axis(index)
    training = training_set(model, x, y.set_axis(index), _unpack_choices(saved, model, x), as_given=True)
    arrays = {str(name): variable.values for name, variable in own.data_vars.items()}
    setup = set_up(
        training, saved["latent"], saved["hyper"], rebuild(saved["solver"]), saved["diagonal_jitter"], arrays
    )

    variables = tree["posterior"].to_dataset().data_vars
    draws = {str(name): one.values.reshape(-1, *one.shape[2:]) for name, one in variables.items()}
    count = max((len(values) for values in draws.values()), default=1)
    theta = setup.from_named(draws, (count,))
    functions = Sites(draws["f"], np.ravel(tree["sample_stats/jitter"])) if setup.samples_function else None
    sites, regions = _sites(own, "site", setup), setup.plan.solver.in_parts()
    posterior = LocalPosterior(setup, regions, theta, sites) if regions else Posterior(setup, theta, sites, functions)
    if "draws_site_mean" in own:
        places = posterior.distinct(np.arange(count))[1]
        posterior.kept_sites = Sites(*(np.moveaxis(part, -1, 0)[places] for part in _sites(own, "draws_site", setup)))
    if saved["first_draw"] is not None and not np.isclose(
        _first_draw(posterior), saved["first_draw"], rtol=1e-4, atol=1e-4
    ):
        raise InputError(
            f"The model passed is not the one that {path} was fitted with: its functions give other values."
        )
    record: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in saved["record"].items()}
    record["checks"] = tuple(Check(**check) for check in record["checks"])
    if count > 1 and record.get("sampler") is None:  # Format 1 does not name the sampler.
        record["sampler"] = "joint" if setup.samples_function else "nuts"
        record["sampler_reason"] = "it was the only one when this fit was saved"
    return posterior, Record(**record), from_stored(tree)
