"""Times and durations as schedulers write them."""

from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from batchguard_events.errors import BatchguardError

MONTHS = {
    "jan": 1, "feb": 2, "mar": 3, "apr": 4, "may": 5, "jun": 6,
    "jul": 7, "aug": 8, "sep": 9, "oct": 10, "nov": 11, "dec": 12,
}  # fmt: skip


def zone_named(name: str | None) -> tzinfo | None:
    """The zone of that name; None is the machine's own."""
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise BatchguardError(f"unknown time zone {name!r}: use one like Europe/Zurich") from None


def epoch(wall: datetime, zone: tzinfo | None, near: int | None = None) -> int:
    """Epoch seconds of a wall-clock time. In the hour that repeats, the one closer to `near`."""
    if wall.tzinfo is None:
        wall = wall.replace(tzinfo=zone)
    first = int(wall.timestamp())
    if near is None:
        return first
    second = int(wall.replace(fold=1).timestamp())
    return min(first, second, key=lambda time: abs(time - near))


def seconds(duration: str) -> int:
    """Seconds in `[[hours:]minutes:]seconds`. Raises ValueError."""
    total = 0
    for part in duration.partition(".")[0].split(":", 2):
        total = total * 60 + int(part)
    return total
