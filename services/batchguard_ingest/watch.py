"""How a source is doing: its status, its metrics, and the notices when it is not well."""

import time
from collections import Counter as Tally
from typing import get_args

import structlog
from prometheus_client import Counter, Gauge

from batchguard_events.base import utc
from batchguard_events.jobs import Job, Outcome
from batchguard_events.notices import Notice, NoticeKind
from batchguard_events.text import printable
from batchguard_ingest.progress import Position
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import Cluster
from batchguard_runtime.sources import SourceStatus, stored_status
from batchguard_schedulers.stream import Rejection

AHEAD = 60  # seconds by which a fresh record's time may differ from ours
BEHIND = 300
SKEWED_RECORDS = 3  # one absurd time is no clock
REJECTED_IN_A_ROW = 50
UNREADABLE_AFTER = 10  # a file is briefly missing while it is rotated
LOGGED_AT_ONCE = 100

JOBS = Counter("batchguard_jobs", "Finished attempts read.", ["cluster", "outcome"])
REJECTED = Counter("batchguard_rejected_records", "Records that cannot be read.", ["cluster"])
LAG = Gauge("batchguard_source_lag_seconds", "Time since the source was read out.", ["cluster"])
UNREAD = Gauge("batchguard_source_unread_bytes", "Left in the file being read.", ["cluster"])
LAST = Gauge("batchguard_last_record_timestamp_seconds", "The latest record's time.", ["cluster"])
TROUBLE = Gauge("batchguard_source_problem", "1 while the notice stands.", ["cluster", "kind"])
log = structlog.get_logger()


class Watch:
    def __init__(self, bus: Bus, name: str, cluster: Cluster) -> None:
        self.bus = bus
        self.name = name
        self.cluster = cluster
        self.source = cluster.source or ", ".join(map(str, cluster.control_dirs))
        self.status = SourceStatus(source=self.source)
        self.failure = ""  # why the last read failed
        self._failing_since = self._began = time.time()
        self._stored = stored_status(bus, name)
        self._revision = 0
        self._skewed = self._in_a_row = self._logged = self._uncounted = 0
        self._rejected = REJECTED.labels(name)
        self._jobs = {outcome: JOBS.labels(name, outcome) for outcome in get_args(Outcome)}

    async def load(self) -> None:
        status, self._revision = await self._stored.get()
        if status and status.source == self.source:
            self.status = status
        elif status:
            self.status.notices = status.notices

    def close(self) -> None:
        """Another replica may take the cluster over: our last readings must not stay."""
        for gauge in LAG, UNREAD, LAST:
            gauge.remove(self.name)
        for kind in get_args(NoticeKind):
            TROUBLE.remove(self.name, kind)

    def rejected(self, rejection: Rejection) -> None:
        self._rejected.inc()
        self._uncounted += 1
        self._in_a_row += 1
        self._logged += 1
        self.status.last_rejection = str(rejection)
        if self._logged <= LOGGED_AT_ONCE:
            log.warning("rejected", record=str(rejection))

    def failed(self, cause: str) -> None:
        if not self.failure:
            self._failing_since = time.time()
        self.failure = cause

    def read(self, jobs: list[Job], position: Position, fresh: bool) -> None:
        """`fresh`: these records were written a moment ago."""
        self.failure = ""
        position.rejected, self._uncounted = position.rejected + self._uncounted, 0
        if not jobs:
            return
        for outcome, count in Tally([job.outcome for job in jobs]).items():
            if outcome:
                self._jobs[outcome].inc(count)
                position.jobs += count
        status, now = self.status, time.time()
        status.last_record, status.last_read, self._in_a_row = jobs[-1].time, now, 0
        for job in jobs[-SKEWED_RECORDS:]:
            skew = job.time - now
            if -BEHIND <= skew <= AHEAD:
                self._skewed, status.clock_skew = 0, None
            elif fresh or skew > 0:
                self._skewed += 1
                if self._skewed >= SKEWED_RECORDS:
                    status.clock_skew = skew

    async def report(self, position: Position, lag: float, unread: int, poll_error: str) -> None:
        status, now = self.status, time.time()
        status.updated, status.format, status.poll_error = now, position.format, poll_error
        status.jobs, status.rejected = position.jobs, position.rejected
        status.lag_seconds, status.unread_bytes = round(lag, 1), unread
        LAG.labels(self.name).set(lag)
        UNREAD.labels(self.name).set(unread)
        if status.last_record:
            LAST.labels(self.name).set(status.last_record)
        if self._logged > LOGGED_AT_ONCE:
            log.warning("more were rejected", count=self._logged - LOGGED_AT_ONCE)
        self._logged = 0
        self._revision = await self._stored.put(status, self._revision)  # fails if we were replaced
        for kind, (trouble, mended) in self._conditions(now).items():
            TROUBLE.labels(self.name, kind).set(bool(trouble))
            raised = next((notice for notice in status.notices if notice.kind == kind), None)
            if trouble and not raised:
                await self._tell(Notice(self.name, kind, utc(now), trouble, self.source))
            elif raised and not trouble and mended:
                await self._tell(Notice(self.name, kind, utc(now), mended, raised.about, True))

    async def _tell(self, notice: Notice) -> None:
        await self.bus.publish(notice)
        others = [each for each in self.status.notices if each.kind != notice.kind]
        self.status.notices = others if notice.resolved else [*others, notice]
        self._revision = await self._stored.put(self.status, self._revision)

    def _conditions(self, now: float) -> dict[NoticeKind, tuple[str, str]]:
        """For each, what is wrong; or what to say if it has ended, once that is known."""
        status, source = self.status, printable(self.source)
        unreadable = silent = skewed = ""
        if self.failure and now - self._failing_since > UNREADABLE_AFTER:
            unreadable = f"{source} cannot be read: {self.failure}."
        elif self._in_a_row >= REJECTED_IN_A_ROW:
            unreadable = f"No record of {source} can be read. The last: {status.last_rejection}."
        quiet = (now - (status.last_read or self._began)) / 60
        if 0 < self.cluster.silent_after_minutes < quiet:
            silent = f"{source} has had no new record for {quiet:.0f} minutes."
        if skew := status.clock_skew:
            skewed = (
                f"New records in {source} are {abs(skew) / 60:.0f} minutes"
                f" {'ahead of' if skew > 0 else 'behind'} our clock, so verdicts may drain nothing."
                " Check both clocks and the cluster's `timezone`."
            )
        return {
            "unreadable-source": (
                unreadable,
                "" if self.failure else f"{source} is readable again.",
            ),
            "silent-source": (silent, f"{source} has new records." if status.last_read else ""),
            "clock-skew": (skewed, f"The times in {source} agree with our clock again."),
        }
