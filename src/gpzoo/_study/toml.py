"""A TOML file checked against pydantic models, with errors that give the line of the fault."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from gpzoo._core.errors import InputError, unknown
from gpzoo._runtime.text import decode

_T = TypeVar("_T")

Keys: TypeAlias = tuple[str | int, ...]
"""The keys and positions that lead from the top of the file to a value."""
Many: TypeAlias = Annotated[list[_T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
"""A list, for which a single value may stand."""

_MESSAGES = {
    "string_type": "expected text in quotes, and found {input!r}.",
    "int_type": "expected a whole number, and found {input!r}.",
    "float_type": "expected a number, and found {input!r}.",
    "bool_type": "expected true or false, and found {input!r}.",
    "dict_type": "expected a table, and found {input!r}.",
    "model_type": "expected a table, and found {input!r}.",
    "greater_than_equal": "expected {ge} or more, and found {input}.",
    "less_than_equal": "{input:,} is over the limit of {le:,}. Ask for fewer.",
    "too_short": "the list is empty.",
    "missing": 'the key "{key}" is missing.',
    "value_error": "{error}",
}


class Fault(InputError):
    """What a validator of a table raises to blame the value under one of its keys."""

    def __init__(self, message: object, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


def one_of(what: str, value: object, choices: Collection[str], *keys: str) -> None:
    """In a validator, refuse a value that is none of the choices, and name the nearest."""
    if value not in list(choices):
        raise Fault(unknown(what, value, choices), *keys)


@dataclass(frozen=True)
class Document:
    """A TOML file, with its text and the value that it holds."""

    path: Path
    text: str
    value: dict[str, object]

    def error(self, keys: Keys, message: object) -> InputError:
        """Return the error for a fault at these keys, which opens with its place in the file."""
        keys, value = _follow(self.value, keys)
        line = self._line(keys, value) if keys else None
        written = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
        place = filter(None, [self.path.name, line and f"line {line}", written])
        return InputError(f"{', '.join(map(str, place))}: {message}")

    def _line(self, keys: Keys, value: object) -> int | None:
        # tomllib keeps no positions. The line is the one on which misspelling a word of the entry changes the entry.
        word = next(key for key in reversed(keys) if isinstance(key, str))
        if isinstance(keys[-1], int) and isinstance(value, str | dict) and value:
            word = value if isinstance(value, str) else next(iter(value))
        for match in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", self.text):
            before, after = self.text[: match.end()], self.text[match.end() :]
            with suppress(tomllib.TOMLDecodeError, IndexError):
                if _follow(tomllib.loads(f"{before}_{after}"), keys) != (keys, value):
                    return before.count("\n") + 1
        return None


def _follow(value: object, keys: Keys) -> tuple[Keys, object]:
    """Return those of the keys that the file spells out, and the value there. A default or a short form has none."""
    written = []
    for key in keys:
        if (isinstance(value, list) and isinstance(key, int)) or (isinstance(value, dict) and key in value):
            value = value[key]  # type: ignore[index]
            written.append(key)
    return tuple(written), value


def read(path: Path) -> Document:
    """Read a TOML file in any of the encodings that a table may have."""
    try:
        text = decode(path.read_bytes())
        return Document(path, text, tomllib.loads(text))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{path.name} is not text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid TOML: {error}.") from None


class Section(BaseModel):
    """A table of the file. It keeps its place, so that a fault which shows only with the data is blamed on it too."""

    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)
    _document: Document
    _keys: Keys

    @classmethod
    def from_document(cls, document: Document) -> Self:
        """Check the whole file against this model, or raise an `InputError` for the first fault."""
        try:
            root = cls.model_validate(document.value)
        except ValidationError as errors:
            first = errors.errors()[0]
            facts = {"input": first["input"], "key": first["loc"] and first["loc"][-1], **first.get("ctx", {})}
            message = _MESSAGES[first["type"]].format(**facts) if first["type"] in _MESSAGES else first["msg"]
            raise document.error((*first["loc"], *getattr(facts.get("error"), "keys", ())), message) from None
        root._place(document, ())
        return root

    @classmethod
    def allowed(cls) -> list[str]:
        """Return the keys that the table may have."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_keys(cls, table: object) -> object:
        if isinstance(table, dict) and cls.model_config["extra"] == "forbid":
            for key in table:
                one_of("key", key, cls.allowed(), key)
        return table

    def _place(self, document: Document, keys: Keys) -> None:
        self._document, self._keys = document, keys
        for name, value in self:
            parts = {(name, i): part for i, part in enumerate(value)} if isinstance(value, list) else {(name,): value}
            for below, part in parts.items():
                if isinstance(part, Section):
                    part._place(document, (*keys, *below))

    def error(self, message: object) -> InputError:
        """Return an error that opens with this table's place in the file."""
        return self._document.error(self._keys, message)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this table's place in front of an `InputError` raised within."""
        try:
            yield
        except InputError as error:
            raise self.error(error) from None

    def locate(self, written: str) -> Path:
        """Return a path that is written in the file. It is relative to the file, and may hold ~ and $VARIABLE."""
        folder = self._document.path.resolve().parent
        if (folder / written).exists():
            return folder / written
        expanded = os.path.expandvars(os.path.expanduser(written))
        if unset := re.match(r"\$\{?(\w+)", expanded):
            raise InputError(f"The environment variable {unset[1]} is not set, so {written} cannot be found.")
        return folder / expanded


def named(value: object) -> object:
    """Spell out a bare name, which is short for { name = ... }."""
    return {"name": value} if isinstance(value, str) else value
