"""The exception and the warnings that gpzoo raises."""

import difflib
import warnings
from collections.abc import Iterable

from gpzoo._core.wording import listing, options_in


class InputError(ValueError):
    """Bad input: the message names the thing, the cause and the way out."""

    @property
    def remedies(self) -> list[tuple[str, object]]:
        """The options that the message advises, as pairs of a keyword and a value, such as ("decimal", ",")."""
        return [(option.name, option.value) for option in options_in(str(self))]


class FitWarning(UserWarning):
    """A fit or a prediction that should not be taken on trust."""


class InputNote(UserWarning):
    """The category of the warnings that say how gpzoo took your input.

    A note reports a decision, such as rows that were dropped or a time zone that was assumed, and names the option
    that reverses it. The `gpzoo` command prints notes as plain messages.

    Example:
        >>> import warnings
        >>> import gpzoo as gz
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("ignore", gz.InputNote)  # Files are read quietly within this block.
    """


def tell(*notes: str) -> None:
    """Give each note as a warning that points at the caller of the public function which calls this one."""
    for note in notes:
        warnings.warn(note, InputNote, stacklevel=3)


def unknown(what: str, given: object, choices: Iterable[object]) -> InputError:
    """Return the error for a name that is not among `choices`, with the nearest one."""
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(given), names, n=1)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    return InputError(f'Unknown {what} "{given}".{hint} The choices are: {listing(names, 30) or "none"}.')
