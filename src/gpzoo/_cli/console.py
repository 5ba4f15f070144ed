"""What a command prints, with the options that the library's messages advise spelled as that command's flags."""

import re
import shlex
import sys
from argparse import Action
from collections.abc import Sequence
from dataclasses import dataclass

from gpzoo import InputNote
from gpzoo._core.wording import Code, Option, reworded

_REPEATED = ("missing", "keep")  # Their values may hold commas, so each takes a flag of its own.


@dataclass(frozen=True)
class Console:
    """Standard output for results, and standard error for all else.

    Attributes:
        flags: The parser's flags. The `dest` of each is the Python keyword that it stands for.
    """

    flags: Sequence[Action] = ()

    def show(self, result: str) -> None:
        print(reworded(result, self.spell), flush=True)

    def say(self, message: str) -> None:
        print(reworded(message, self.spell), file=sys.stderr, flush=True)

    def warn(self, message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        """Print a warning without Python's file name and line, and a note as a plain message."""
        self.say(str(message) if issubclass(category, InputNote) else f"Warning: {message}")

    def spell(self, option: Option) -> str:
        """Return the option as a user would type it, or as Python's keyword if no flag can give it that value."""
        actions = [flag for flag in self.flags if flag.dest == option.name]
        if not actions:
            return str(option)
        action = next((flag for flag in actions if flag.const is option.value), actions[0])
        flag = action.option_strings[0]
        value = option.value
        if isinstance(value, Code):
            typed = _from_code(value)
            return str(option) if typed is None else f"{flag} {typed}".rstrip()
        if action.nargs == 0:
            return flag if value == action.const else str(option)
        given = value if isinstance(value, list | tuple) else [] if value is None else [value]
        items = ["none" if item is None else str(item) for item in given]
        words = items if option.name in _REPEATED else [",".join(items) or "none"]
        if (action.choices and words[0] not in action.choices) or not "".join(words).isprintable():
            return str(option)
        # argparse would take a value that starts with a dash for another flag.
        return " ".join(f"{flag}{'=' if word.startswith('-') else ' '}{_for_shell(word)}" for word in words)


def _from_code(code: str) -> str | None:
    """Return a placeholder such as N as it is, `gz.HilbertSpace(m)` as hilbert_space:m, and None for other Python."""
    if call := re.fullmatch(r"gz\.(\w+)\((\w+)\)", code):
        return f"{re.sub('(?<=[a-z])(?=[A-Z])', '_', call[1]).lower()}:{call[2]}"
    return code if re.fullmatch(r"[\w.]*", code) else None


def _for_shell(word: str) -> str:
    """Quote all but plain words and numbers. Double quotes serve in every shell, unless it would expand the text."""
    if re.fullmatch(r"[\w.,:/+-]*\w", word):
        return word
    return shlex.quote(word) if re.search(r'["$`\\!]', word) else f'"{word}"'
