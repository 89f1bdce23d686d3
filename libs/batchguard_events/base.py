"""What every event has in common."""

from datetime import UTC, datetime

from msgspec import Struct

SCHEMA_VERSION = 1


class Event(Struct, tag_field="type", kw_only=True, gc=False):
    version: int = SCHEMA_VERSION


def utc(epoch: float) -> datetime:
    return datetime.fromtimestamp(epoch, UTC)
