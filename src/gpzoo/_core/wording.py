"""Pieces of messages: lists, counts, a user's own text, and the options that a message advises."""

import ast
import dataclasses
import json
import re
import unicodedata
from collections.abc import Callable, Sequence

_OPTION = re.compile(r"`(\w+)=([^`\n]*)`")


class Code(str):
    """An option's value that is shown as it stands, such as `gz.Vecchia(30)`, or N for any number."""


@dataclasses.dataclass(frozen=True)
class Option:
    """An option that a message advises, with the value to give it, if there is one in particular.

    In a message it reads as a Python keyword between backticks. Messages are saved with fits and sent between
    processes as text, so that form is also how the option is stored, and `reworded` finds it again.
    """

    name: str
    value: object = Code("")

    def __str__(self) -> str:
        return f"`{self.name}={_literal(self.value)}`"


def _literal(value: object) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("`", r"\u0060")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return str(value)


def _option(match: re.Match[str]) -> Option:
    try:
        return Option(match[1], ast.literal_eval(match[2]))
    except (SyntaxError, ValueError):
        return Option(match[1], Code(match[2]))


def options_in(message: str) -> list[Option]:
    """Return the options that a message advises."""
    return [_option(match) for match in _OPTION.finditer(message)]


def reworded(message: str, spell: Callable[[Option], str]) -> str:
    """Return the message with each of its options as `spell` words it."""
    return _OPTION.sub(lambda match: spell(_option(match)), message)


def listing(items: Sequence[object], most: int = 8) -> str:
    """Return the first few items, and a count of the rest."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def quoted(text: str) -> str:
    """Return a user's text for a message: short, and with no control characters to upset a terminal."""
    shown = "".join(character if character.isprintable() else " " for character in text[:60])
    return f'"{shown}…"' if len(text) > 60 else f'"{shown}"'


def counted(count: int, noun: str) -> str:
    """Return the count and its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def fold(label: str) -> str:
    """Return a label without its letter case, stray spaces and final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def fold_name(name: str) -> str:
    """Return the same for a column's name, in which "unit_price" is also "Unit price"."""
    return re.sub(r"[ _]+", " ", fold(name))
