"""The options of reading a table, which settle what a file does not tell."""

import dataclasses
import difflib
import zoneinfo
from collections.abc import Iterable, Mapping
from typing import Any

from gpzoo._core.errors import InputError, unknown

DATE_ORDERS = ("dmy", "mdy", "ymd")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "whitespace": " "}


@dataclasses.dataclass(frozen=True)
class Options:
    """What the user has settled; the rest is found from the file. `read_table` describes each."""

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    timezone: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: int | None = None
    names: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    time: str | None = None
    fill_missing: bool | None = None
    ignore_case: bool = False

    def __post_init__(self) -> None:
        if self.header is not None and (type(self.header) is not int or self.header < 1):
            raise InputError(f"header is the line that names the columns, counted from 1, not {self.header!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f'decimal is "." or ",", not "{self.decimal}".')
        if self.date_order not in (None, *DATE_ORDERS):
            raise unknown("date order", self.date_order, DATE_ORDERS)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f'The separator is one character, "tab" or "space", not {self.separator!r}.')
        if self.timezone is not None and self.timezone not in zoneinfo.available_timezones():
            nearest = difflib.get_close_matches(self.timezone, zoneinfo.available_timezones(), n=1)
            hint = f'Did you mean "{nearest[0]}"?' if nearest else "Give a name such as Europe/Paris or UTC."
            raise InputError(f'Unknown time zone "{self.timezone}". {hint}')


def as_options(given: Mapping[str, object]) -> Options:
    """Return a user's keywords as options. One value stands for a list of it, and a number for its text."""
    defaults = dataclasses.asdict(Options())
    values: dict[str, Any] = {}
    for name, value in given.items():
        if name not in defaults:
            raise unknown("option for reading a table", name, defaults)
        if value is None:
            continue
        if defaults[name] == ():
            items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            value = tuple(str(item).strip() for item in items)
        elif name in ("fill_missing", "ignore_case"):
            if not isinstance(value, bool):
                raise InputError(f"{name} is true or false, not {value!r}.")
        elif defaults[name] is None and name != "header":
            value = _SEPARATORS.get(str(value), str(value)) if name == "separator" else str(value)
        values[name] = value
    return Options(**values)
