"""Dates, limits and durations as LoadLeveler's commands print them."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from batchguard_events.jobs import LAST_TIME
from batchguard_schedulers.clock import MONTHS, epoch, seconds

# Only names that mean one offset everywhere. CST, IST and the like follow the cluster's zone.
_OFFSETS = {
    "UTC": 0, "GMT": 0, "CUT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9,
    "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}  # fmt: skip
_ZONES = {name: timezone(timedelta(hours=hours)) for name, hours in _OFFSETS.items()}
_LIMIT = re.compile(r"\((\d{1,12}) seconds")


def moment(date: str, zone: tzinfo | None, after: int | None = None) -> int | None:
    """Epoch seconds of a date, if there is one. Raises ValueError.

    Reads `Thu Sep  8 00:09:02 [EDT] 2016` and `Thu 08 Sep 2016 12:09:02 [AM] EDT`. In the hour
    that repeats, it is the first such time that is not before `after`.
    """
    if not date:
        return None
    start, _, rest = date.rpartition(":")
    try:
        early, late = _minute(start + rest[2:], zone)
        second = int(rest[:2])
    except (ValueError, KeyError, OverflowError):
        raise ValueError(f"{date[:40]!r} is not a date (run the command with LC_ALL=C)") from None
    time = second + (late if after and early + second < after else early)
    if not 0 <= time <= LAST_TIME:
        raise ValueError(f"{date[:40]!r} is out of range")
    return time


@lru_cache(4096)
def _minute(date: str, zone: tzinfo | None) -> tuple[int, int]:
    """Both readings of a date without its seconds. They differ in the hour that repeats."""
    _, first, second, *rest = date.split()
    if first.isdigit():
        day, month, (year, clock, *words) = first, second, rest
    else:
        month, day, (clock, *words, year) = first, second, rest
    hour, minute = map(int, clock.split(":"))
    if words and words[0] in ("AM", "PM"):
        hour = hour % 12 + (12 if words[0] == "PM" else 0)
    named = _ZONES.get(words[-1]) if words else None
    wall = datetime(int(year), MONTHS[month.lower()], int(day), hour, minute, tzinfo=named)
    return epoch(wall, zone), epoch(wall, zone, near=LAST_TIME)


@lru_cache(1024)
def limit(text: str) -> int | None:
    """Seconds in `01:00:10 (3610 seconds)`, the hard limit if there are two; None if undefined."""
    found = None if text.startswith(("undefined", "unlimited")) else _LIMIT.search(text)
    return int(found[1]) if found else None


def duration(text: str) -> float:
    """Seconds in `[days+]hours:minutes:seconds[.fraction]`. Raises ValueError."""
    days, _, clock = text.rpartition("+")
    if len(text) > 32 or "-" in text:
        raise ValueError(f"{text[:40]!r} is not a duration")
    return int(days or 0) * 86400 + seconds(clock) + float("0." + clock.partition(".")[2])
