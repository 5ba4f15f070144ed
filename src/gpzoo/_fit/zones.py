"""Time zones as text in a fit's file, and back."""

import datetime as dt
import os
import re
import warnings

import pandas as pd

from gpzoo._core.errors import FitWarning

_ZONE_FILE = re.compile(r"tzfile\('(?:.*zoneinfo[^/]*/)?(.*)'\)")
"""How a dateutil zone prints. The part of its path after the zone database's folder is its name."""


def zone_name(zone: dt.tzinfo) -> str:
    """Text from which `find_zone` gets this zone back, on any machine."""
    name, offset = str(zone), zone.utcoffset(None)
    if name == "tzfile('/etc/localtime')":
        name = f"tzfile({os.path.realpath('/etc/localtime')!r})"
    if isinstance(zone, dt.timezone) and offset is not None and name != str(dt.timezone(offset)):
        return f"tzoffset({name!r}, {offset.total_seconds():.0f})"
    return _ZONE_FILE.sub(r"dateutil/\1", name)


def find_zone(name: str) -> dt.tzinfo | None:
    """The zone that this text stands for, or None. It is a name, or what a zone of dateutil or pytz prints as."""
    if fixed := re.fullmatch(r"tzoffset\((?:None|['\"](.*)['\"]), (-?\d+)\)", name):
        offset = dt.timedelta(seconds=int(fixed[2]))
        return dt.timezone(offset, fixed[1]) if fixed[1] else dt.timezone(offset)
    if fixed := re.fullmatch(r"pytz.FixedOffset\((-?\d+)\)", name):
        return dt.timezone(dt.timedelta(minutes=int(fixed[1])))
    name = "dateutil/UTC" if name == "tzutc()" else _ZONE_FILE.sub(r"dateutil/\1", name)
    try:
        zone: dt.tzinfo | None = pd.Timestamp(0, tz=name).tzinfo
    except (KeyError, ValueError, OSError):
        return None
    return zone


def format_1_zone(name: str, instants: pd.Series) -> dt.tzinfo:
    """The zone of a column in format 1, which stored a named fixed offset, such as "IST", by its name alone.

    The offset mattered to such a fit only if its dates were local midnights, and then their time in UTC reveals it.
    """
    zone, times = find_zone(name), (instants - instants.dt.normalize()).dropna().unique()
    midnights = None
    if len(times) == 1:
        furthest = pd.Timedelta(hours=14)  # No zone is further ahead of UTC.
        midnights = dt.timezone(furthest - (times[0] + furthest) % pd.Timedelta(days=1), name)
    if zone is not None:
        # "CET" names a fixed offset as well as a zone whose clocks change.
        clock = instants.dt.tz_convert(zone).dt.tz_localize(None)
        is_fixed = name.isupper() and 0 < (clock == clock.dt.normalize()).mean() < 1
        return midnights if midnights and is_fixed else zone
    zone = midnights or dt.UTC
    warnings.warn(
        f'The file names the time zone "{name}" without its offset, so its times are given in '
        f"{dt.timezone(zone.utcoffset(None))}. Give a zone with the times that you predict at.",
        FitWarning,
        stacklevel=2,
    )
    return zone
