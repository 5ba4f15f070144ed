"""How gpzoo tells the user what it made of their data."""

import warnings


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
