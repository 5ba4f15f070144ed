"""The results folder. Every file is written whole or not at all, and only over gpzoo's own files."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gpzoo._core.errors import InputError
from gpzoo._core.wording import listing
from gpzoo._runtime.files import atomic

FORMAT = 1
MANIFEST = "manifest.json"
_LOCK = ".gpzoo.lock"
_KIND = "gpzoo results"
# A cell is named by the hash of all that went into it, so no other program's file bears such a name.
_CELL = re.compile(r"cells/[0-9a-f]{32}\.json")
_PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial")

Record = dict[str, Any]


class Store:
    """A folder whose manifest lists the files that are gpzoo's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give a folder for the results.")
        self.manifest: Record = self._read_manifest()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other run and report out of the folder, or refuse if one is at work there.

        The operating system holds the lock for the process, so a killed run leaves no stale one.
        """
        lock = FileLock(self.folder / _LOCK)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another gpzoo run or report is writing to {self.folder}. Wait for it to end, or use another folder."
            ) from None
        except OSError as error:
            error.add_note(f"Nothing can be written to {self.folder}. Use another folder.")
            raise
        with held:
            self.manifest = self._read_manifest()  # The lock's last holder may have changed it.
            yield

    def _read_manifest(self) -> Record:
        path = self.folder / MANIFEST
        if not path.exists():
            return {}
        manifest = _read_json(path)
        if manifest is None or manifest.get("kind") != _KIND or not isinstance(manifest.get("format"), int):
            raise InputError(f"{path} is damaged, or was not written by gpzoo. Use another folder for the results.")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{self.folder} holds results in format {manifest['format']}, and this gpzoo reads {FORMAT}. "
                "Upgrade gpzoo."
            )
        return manifest

    def vacant(self, names: Iterable[str]) -> list[str]:
        """Those of the names that are not ours yet. Refuses if another's file has one of them."""
        new = sorted(set(names) - set(self.manifest.get("files", [])))
        if taken := [name for name in new if (self.folder / name).exists() or (self.folder / name).is_symlink()]:
            raise InputError(
                f"{self.folder} already holds {listing(taken)}, which gpzoo did not write and will not overwrite. "
                "Move that away, or use another folder for the results."
            )
        return new

    def claim(self, names: Iterable[str], **manifest: Any) -> None:
        """Record the files that are about to be written, or refuse if one of those names is taken."""
        if (new := self.vacant(names)) or manifest:
            owned = set(self.manifest.get("files", []))
            self.manifest = {"kind": _KIND, "format": FORMAT, **self.manifest, **manifest}
            self.manifest["files"] = sorted(owned.union(new))
            self.write(MANIFEST, json.dumps(self.manifest, indent=1, ensure_ascii=False, default=str) + "\n")

    def _owns(self, name: str) -> bool:
        return name == MANIFEST or bool(_CELL.fullmatch(name)) or name in self.manifest["files"]

    def write(self, name: str, content: str | bytes) -> Path:
        assert self._owns(name), name
        path = self.folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as scratch:
                scratch.write_bytes(content.encode() if isinstance(content, str) else content)
        except OSError as error:
            error.add_note("Mend that and give the same command again: the finished cells are kept.")
            raise
        return path

    def clear(self, names: Iterable[str]) -> None:
        """Remove these files of ours, and the scratch files that a killed run left."""
        for name in filter(self._owns, names):
            (self.folder / name).unlink(missing_ok=True)
        for path in [*self.folder.glob(".*.partial"), *self.folder.glob("*/.*.partial")]:
            match = _PARTIAL.fullmatch(path.name)
            if match and self._owns(path.with_name(match[1]).relative_to(self.folder).as_posix()):
                path.unlink(missing_ok=True)

    def put(self, key: str, record: Record, fit: bytes | None = None) -> None:
        # The fit goes first: a record is the mark of a finished cell.
        if fit is not None:
            self.write(record["fit"], fit)
            record = {**record, "fit_sha256": hashlib.sha256(fit).hexdigest()}
        self.write(f"cells/{key}.json", json.dumps({**record, "key": key}, separators=(",", ":")))

    def get(self, key: str) -> Record | None:
        """The record with this key, unless it is absent or damaged."""
        record = _read_json(self.folder / f"cells/{key}.json")
        return record if record is not None and record.get("key") == key else None

    def fit_path(self, record: Record) -> Path | None:
        """The file of a record's fit, if it is still the one that was written."""
        if "fit" not in record or not (path := self.folder / record["fit"]).is_file():
            return None
        return path if hashlib.sha256(path.read_bytes()).hexdigest() == record["fit_sha256"] else None

    def is_done(self, key: str) -> bool:
        record = self.get(key)
        return record is not None and "error" not in record and ("fit" not in record or bool(self.fit_path(record)))


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True, default=str).encode()).hexdigest()[:32]


def _read_json(path: Path) -> Record | None:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return found if isinstance(found, dict) else None
