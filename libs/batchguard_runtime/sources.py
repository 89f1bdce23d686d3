"""How each cluster's source is doing, as ingest last reported: for `status` and `check`."""

import time

from msgspec import Struct

from batchguard_events.notices import Notice
from batchguard_runtime.bus import Bus
from batchguard_runtime.store import Expendable, Stored

REPORT_EVERY = 5


class SourceStatus(Struct, kw_only=True):
    """Times are epoch seconds."""

    source: str
    format: str | None = None
    updated: float = 0  # when ingest wrote this
    last_record: int | None = None  # the time in the latest record
    last_read: float | None = None  # when that was read
    lag_seconds: float = 0  # how far reading is behind the end of the source; 0 when caught up
    unread_bytes: int = 0
    jobs: int = 0  # finished attempts read
    rejected: int = 0
    last_rejection: str = ""
    clock_skew: float | None = None  # the source's clock minus ours, if they disagree
    poll_error: str = ""  # why running jobs cannot be listed
    notices: list[Notice] = []  # raised and not resolved: silent, unreadable, clock

    @property
    def stale(self) -> bool:
        """No ingest has reported lately."""
        return time.time() - self.updated > 6 * REPORT_EVERY


def stored_status(bus: Bus, cluster: str) -> Stored[SourceStatus]:
    return Expendable(bus, "ingest", f"status.{cluster}", SourceStatus)


async def source_status(bus: Bus, cluster: str) -> SourceStatus | None:
    """None if no ingest has ever run for the cluster."""
    return (await stored_status(bus, cluster).get())[0]
