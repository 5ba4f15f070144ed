"""The exception and the warning that gpzoo raises, and helpers for their wording."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Bad input: the message names the thing, the cause and the way out."""


class FitWarning(UserWarning):
    """A fit or a prediction that should not be taken on trust."""


def listing(items: Sequence[object], most: int = 8) -> str:
    """The first few items, and a count of the rest."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def unknown(what: str, given: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one."""
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(given), names, n=1)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    return InputError(f'Unknown {what} "{given}".{hint} The choices are: {listing(names, 30) or "none"}.')
