"""A time zone as its kind and a few plain values, and back, so that it keeps its rules."""

import datetime as dt
import re
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd
from dateutil import tz

_ZONE_NAME = re.compile(r"[\w+-]+(/[\w+-]+)*")


def _database_name(zone: tz.tzfile) -> str:
    """The name, such as Europe/London, since another machine may keep the file elsewhere."""
    path = Path(zone._filename)
    if path.is_absolute() and "zoneinfo" not in path.parts:
        path = path.resolve()  # the machine's own zone is a link into the database
    return path.as_posix().rpartition("zoneinfo/")[2]


def _dateutil_zone(name: str) -> dt.tzinfo:
    zone = tz.gettz(name) if _ZONE_NAME.fullmatch(name) else None  # gettz would open any path
    if zone is None:
        raise ValueError(f"there is no time zone {name!r}")
    return zone


_BUILDERS: dict[str, Any] = {
    "fixed": dt.timezone,
    "zoneinfo": ZoneInfo,
    "dateutil": _dateutil_zone,
    "dateutil_utc": tz.tzutc,
    "dateutil_offset": tz.tzoffset,
    "dateutil_local": tz.tzlocal,
    "pandas": lambda name: pd.DatetimeTZDtype(tz=name).tz,
}


def split_zone(zone: dt.tzinfo) -> list[Any]:
    offset, name = zone.utcoffset(None), zone.tzname(None)
    if isinstance(zone, ZoneInfo) and zone.key:
        return ["zoneinfo", zone.key]
    if isinstance(zone, tz.tzfile) and _ZONE_NAME.fullmatch(_database_name(zone)):
        return ["dateutil", _database_name(zone)]
    if isinstance(zone, tz.tzutc):
        return ["dateutil_utc"]
    if isinstance(zone, tz.tzoffset):
        return ["dateutil_offset", name, offset]
    if isinstance(zone, tz.tzlocal):
        return ["dateutil_local"]
    if pytz_name := getattr(zone, "zone", None):
        return ["pandas", pytz_name]
    if offset is None:
        raise TypeError(f"the time zone {zone!r} has no name, so it cannot be saved; use ZoneInfo")
    has_own_name = name not in (None, dt.timezone(offset).tzname(None))
    return ["fixed", offset, name] if has_own_name else ["fixed", offset]


def join_zone(kind: str, *parts: Any) -> dt.tzinfo:
    zone: dt.tzinfo = _BUILDERS[kind](*parts)
    return zone
