"""Where a cluster and its nodes stand, from the ledger and the recent verdicts."""

import time
from datetime import datetime

from msgspec import Struct

from batchguard_actuator.books import Books
from batchguard_actuator.ledger import DAY, Hold, Ledger
from batchguard_actuator.limits import Limits
from batchguard_events.actions import Cause
from batchguard_events.base import Event, utc
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import Cluster
from batchguard_runtime.layout import VERDICTS
from batchguard_runtime.sources import SourceStatus, source_status

RECENT = 7 * DAY


class Entry(Struct):
    node: str
    state: str
    since: datetime
    reason: str
    incident: str
    cause: Cause | None = None
    release_at: datetime | None = None  # on probation


class Status(Event, tag="status", kw_only=True):
    cluster: str
    drain: bool | None  # as the actuator is set; None, like the limit, until one has run
    limit: int | None
    remaining: int | None
    paused: bool
    paused_by: str | None
    paused_until: datetime | None
    source: SourceStatus | None
    source_lag_seconds: float | None  # None if no ingest is running
    drained: list[Entry]  # by batchguard, and read back
    refused: list[Entry]  # every other convicted node
    suspect: list[Entry]


async def status_of(bus: Bus, name: str, cluster: Cluster | None) -> Status:
    since = utc(time.time() - RECENT)
    latest = {verdict.node: verdict async for verdict in bus.history(VERDICTS, name, since)}
    ledger, source, now = await Books(bus, name).read(), await source_status(bus, name), time.time()
    entries = {
        **{node: entry for node, each in latest.items() if (entry := _judged(each, ledger))},
        **{
            node: Entry(
                node, each.result, utc(each.at), each.reason, each.case.incident, each.cause
            )
            for node, each in ledger.decisions.items()
            if each.cause != "released"
        },
    }
    limits = Limits(cluster.acting, dry_run=False) if cluster and cluster.drain else None
    for hold in ledger.holds.values():
        if hold.told != "failed":
            entries[hold.case.node] = _held(hold, limits)
    rows = [entries[node] for node in sorted(entries)]
    terms, pause = ledger.terms, ledger.paused(now)
    return Status(
        cluster=name,
        drain=not terms.dry_run if terms else None,
        limit=terms.limit if terms else None,
        remaining=max(0, terms.limit - len(ledger.taken(terms.dry_run, now))) if terms else None,
        paused=bool(pause),
        paused_by=pause.by if pause else None,
        paused_until=utc(pause.until) if pause and pause.until else None,
        source=source,
        source_lag_seconds=source.lag_seconds if source and not source.stale else None,
        drained=[row for row in rows if row.state == "drained"],
        refused=[row for row in rows if row.state not in ("drained", "suspect")],
        suspect=[row for row in rows if row.state == "suspect"],
    )


def _judged(verdict: NodeVerdict, ledger: Ledger) -> Entry | None:
    at, released = verdict.at.timestamp(), ledger.releases.get(verdict.node)
    if verdict.state == "cleared" or (released and released.at >= at):
        return None
    return Entry(verdict.node, verdict.state, verdict.at, verdict.reason, verdict.incident)


def _held(hold: Hold, limits: Limits | None) -> Entry:
    entry = Entry(hold.case.node, "drained", utc(hold.since), hold.reason, hold.case.incident)
    if hold.phase == "draining":
        entry.state = "draining"
    elif not hold.ours:
        entry.state, entry.cause = "refused", "not-ours"
        entry.reason = "Someone else has closed the node."
    elif hold.wish and hold.wish.trigger == "exoneration":
        entry.reason = "Cleared, and waiting for its release."
    elif limits and hold.marked and (ends := limits.probation_ends(hold)):
        entry.release_at = utc(ends)
    return entry
