"""Typed access to a TOML file, with errors that give the place of the fault."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from gpzoo._core.errors import InputError, unknown
from gpzoo._runtime.text import decode

T = TypeVar("T")

_TYPES = {str: "text in quotes", int: "a whole number", bool: "true or false", list: "a list", dict: "a table"}


@dataclass(frozen=True)
class Node:
    """A value in the file, and the path of keys that leads to it."""

    value: Any
    file: str
    text: str
    path: str = ""

    @property
    def place(self) -> str:
        return f"{self.file}{self._line()}, {self.path}" if self.path else self.file

    def _line(self) -> str:
        # tomllib keeps no positions, so a line is named only where the text leaves no doubt.
        patterns = [rf"(?<![\w.-]){re.escape(self.path.rpartition('.')[2])}\s*[=\]]"]
        if isinstance(self.value, str):
            patterns.append(f"[\"']{re.escape(self.value)}[\"']")
        for pattern in patterns:
            lines = [
                number
                for number, line in enumerate(self.text.splitlines(), 1)
                if re.search(pattern, line) and not line.lstrip().startswith("#")
            ]
            if len(lines) == 1:
                return f", line {lines[0]}"
        return ""

    def error(self, message: object) -> InputError:
        return InputError(f"{self.place}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this place in front of an InputError raised within."""
        try:
            yield
        except InputError as error:
            raise self.error(error) from None

    def of(self, kind: type[T]) -> T:
        if type(self.value) is not kind:
            raise self.error(f"expected {_TYPES[kind]}, and found {self.value!r}.")
        return self.value

    def at_least(self, least: int, limit: int | None = None) -> int:
        if self.of(int) < least:
            raise self.error(f"expected {least} or more, and found {self.value}.")
        if limit is not None and self.value > limit:
            raise self.error(f"{self.value:,} is over the limit of {limit:,}. Ask for fewer.")
        return self.of(int)

    def one_of(self, what: str, choices: Collection[str]) -> str:
        if self.of(str) not in choices:
            raise self.error(unknown(what, self.value, choices))
        return self.of(str)

    def table(self, keys: Collection[str]) -> "Node":
        """This node, once it is known to be a table with no other keys than these."""
        for key in self.of(dict):
            if key not in keys:
                raise self[key].error(unknown("key", key, keys))
        return self

    def items(self) -> list["Node"]:
        """The entries of a list. A single value stands for a list of one."""
        if not isinstance(self.value, list):
            return [self]
        return [replace(self, value=item, path=f"{self.path}[{i}]") for i, item in enumerate(self.value)]

    def __contains__(self, key: str) -> bool:
        return key in self.value

    def __getitem__(self, key: str) -> "Node":
        if key not in self.value:
            raise self.error(f'the key "{key}" is missing.')
        return self.get(key, None)

    def get(self, key: str, default: Any) -> "Node":
        return replace(self, value=self.value.get(key, default), path=f"{self.path}.{key}".lstrip("."))


def read(path: Path) -> Node:
    """The root of a TOML file in any of the encodings that a table may have."""
    try:
        text = decode(path.read_bytes())
        return Node(tomllib.loads(text), path.name, text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path.name} is not text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid TOML: {error}.") from None
