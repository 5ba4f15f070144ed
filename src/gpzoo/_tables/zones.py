"""The time zone of a column of times. A text file has at most offsets from UTC, which do not name a zone."""

import datetime
import zoneinfo
from collections.abc import Sequence

import pandas as pd

from gpzoo._core.wording import Option, counted
from gpzoo._data.frames import holds_dates
from gpzoo._data.time import count_doubtful, localised
from gpzoo._tables.table import Table

# Many zones share their clocks. These are tried first, so that a message says Europe/Berlin and not Africa/Ceuta.
_FAMILIAR = (
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Anchorage", "Halifax")),
    *(f"Europe/{city}" for city in ("London", "Berlin", "Helsinki")),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


def with_offsets(table: Table, name: str, instants: pd.DatetimeIndex, offsets: Sequence[str]) -> pd.DatetimeIndex:
    """Put UTC times back on the clock that the file shows, given each one's offset as it was written."""
    instants = instants.tz_localize("UTC")
    if table.options.timezone:
        return instants.tz_convert(table.options.timezone)
    shifts = {offset: pd.Timestamp(f"2000-01-01T00:00{offset}").utcoffset() for offset in set(offsets)}
    clock = instants.tz_localize(None) + pd.to_timedelta([shifts[offset] for offset in offsets])

    def matches(zone: str | datetime.tzinfo) -> bool:
        parts = (slice(None, None, len(clock) // 20 + 1), slice(None))  # A thin sample rules out most zones quickly.
        return all((instants[part].tz_convert(zone).tz_localize(None) == clock[part]).all() for part in parts)

    trained, option = table.training_dates(name), Option("timezone")
    if trained is not None and trained.dt.tz is not None and matches(trained.dt.tz):
        return instants.tz_convert(trained.dt.tz)
    if len(set(shifts.values())) == 1:
        fixed = datetime.timezone(shifts[offsets[0]])
        table.note(f'kept the times in column "{name}" in {fixed}. To follow a local clock, give its {option}.')
        return instants.tz_convert(fixed)
    if zone := next(filter(matches, (*_FAMILIAR, *sorted(zoneinfo.available_timezones() - {"localtime"}))), None):
        table.note(f'the offsets in column "{name}" are those of {zone}. For another zone, give {option}.')
        return instants.tz_convert(zone)
    if trained is not None and trained.dt.tz is None:  # UTC would let a row's meaning depend on the other rows.
        table.note(f'column "{name}" had no time zone in training, so its times are read as the clock shows them.')
        return clock
    table.note(f'no one zone has the offsets in column "{name}", so its times are in UTC. Choose one with {option}.')
    return instants


def in_given_zone(table: Table, name: str, column: pd.Series) -> pd.Series:
    """Return the column in the zone that the user gave, if it holds times."""
    zone = table.options.timezone
    if zone is None or not holds_dates(column):
        return column
    if column.dt.tz is not None:
        return column.dt.tz_convert(zone)
    if doubtful := count_doubtful(column, zone):
        table.note(
            f'the clocks skip or repeat the time in {counted(doubtful, "row")} of column "{name}". A skipped time is '
            "moved to the change of the clocks, and a repeated one is taken as the first. Write offsets to settle it."
        )
    return localised(column, zone)
