"""Slurm's times and durations."""

import re
from datetime import datetime, tzinfo

from batchguard_events.jobs import LAST_TIME
from batchguard_schedulers.clock import MONTHS, epoch, seconds

NO_TIME = frozenset(("", "Unknown", "unknown", "None", "none", "N/A", "NONE", "UNKNOWN", "0"))

INTO_HOUR = {f":{m:02d}:{s:02d}": 60 * m + s for m in range(60) for s in range(60)}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[T ](\d\d?)(:\d\d:\d\d.*)")
_DOTTED = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4}),? (\d\d?)(:\d\d:\d\d)")  # always day first
_NAMED_MONTH = re.compile(
    r"(?:(\d\d?)[ -]([a-z]{3,9})[ -]|([a-z]{3,9}) (\d\d?),? )(\d{4}),? (\d\d?)(:\d\d:\d\d)", re.I
)
_DURATION = re.compile(r"(?:(\d{1,6})-)?((?:\d{1,9}:){0,2}\d{1,12})([.,]\d{1,9})?", re.ASCII)


def duration(text: str) -> float | None:
    """Seconds in `[days-][hours:]minutes:seconds[.fraction]`; None for UNLIMITED and the like."""
    if text[-6:] in INTO_HOUR and len(text) == 8 and text[:2].isdecimal():
        return int(text[:2]) * 3600 + INTO_HOUR[text[2:]]
    if not (match := _DURATION.fullmatch(text)):
        return None
    days, clock, fraction = match.groups()
    return int(days or 0) * 86400 + seconds(clock) + (float("." + fraction[1:]) if fraction else 0)


def time_limit(text: str) -> int | None:
    """Seconds in a limit, which as a bare number is in minutes."""
    length = duration(text)
    return None if length is None else int(length) * (60 if text.isdigit() else 1)


def in_epoch(text: str) -> int | None:
    return int(text) if len(text) == 10 and text.isdecimal() else None


class Times:
    """Reads epoch seconds, and wall-clock times in one zone."""

    def __init__(self, zone: tzinfo | None) -> None:
        self.zone = zone
        self.hours: dict[str, int] = {}  # `2027-01-31T14` to its start, unless the clocks change

    def readings(self, text: str) -> tuple[int, ...]:
        """No time, one, or in the hour that repeats two, in order. Raises ValueError."""
        if text in NO_TIME:
            return ()
        if text[:13] in self.hours and text[13:] in INTO_HOUR:
            return (self.hours[text[:13]] + INTO_HOUR[text[13:]],)
        try:
            found = (int(text),) if text.isdecimal() else self._wall_clock(text)
        except (ValueError, KeyError, OverflowError, OSError):
            raise ValueError(
                f"{text[:40]!r} is not a time like 2027-01-31T14:42:54, nor epoch seconds"
            ) from None
        if found[0] < 0 or found[-1] > LAST_TIME:
            raise ValueError(f"the time {text[:40]!r} is out of range")
        return found

    def _wall_clock(self, text: str) -> tuple[int, ...]:
        if match := _YEAR_FIRST.fullmatch(text):
            parts = match.groups()
        elif match := _DOTTED.fullmatch(text):
            parts = match.group(3, 2, 1, 4, 5)
        elif match := _NAMED_MONTH.fullmatch(text):
            month = MONTHS[(match[2] or match[3])[:3].lower()]
            parts = match[5], month, match[1] or match[4], match[6], match[7]
        else:
            raise ValueError
        wall = datetime.fromisoformat("{}-{:0>2}-{:0>2}T{:0>2}{}".format(*parts))
        found = self._both(wall)
        if (into := INTO_HOUR.get(text[13:])) is not None:
            hour = found[0] - into
            edges = wall.replace(minute=0, second=0), wall.replace(minute=59, second=59)
            steady = [self._both(edge) for edge in edges] == [(hour,), (hour + 3599,)]
            if steady and 0 < hour < LAST_TIME - 3600:
                if len(self.hours) > 20_000:
                    self.hours.clear()
                self.hours[text[:13]] = hour
        return found

    def _both(self, wall: datetime) -> tuple[int, ...]:
        return tuple(sorted({epoch(wall, self.zone, near) for near in (0, LAST_TIME)}))
