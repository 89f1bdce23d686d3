"""One replica's turn at one cluster."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

import structlog
from prometheus_client import Counter, Histogram

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_detector.checkpoint import Checkpoint, Release
from batchguard_events.actions import NodeAction
from batchguard_events.jobs import JobEvent, from_event
from batchguard_events.notices import Notice
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.bus import Bus, TooLargeError
from batchguard_runtime.consumers import LAG
from batchguard_runtime.cursor import Cursor
from batchguard_runtime.formats import UNDECODABLE, UNREADABLE
from batchguard_runtime.layout import ACTIONS, JOBS, NOTICES, VERDICTS
from batchguard_runtime.service import together
from batchguard_runtime.store import DamagedError, Expendable, Large

# A snapshot is due when replaying the jobs since the last one would take this many seconds,
# or 20 times what that snapshot took: so it bounds a restart, and costs a twentieth at most.
REPLAY_SECONDS = 1.0
SECONDS_A_MESSAGE = 0.0005
SNAPSHOT_AT_LEAST_EVERY = 600

VERDICTS_GIVEN = Counter("batchguard_verdicts", "Verdicts given.", ["cluster", "state", "kind"])
NOTICES_GIVEN = Counter("batchguard_detector_notices", "Notices given.", ["cluster", "kind"])
OBSERVED = Counter("batchguard_detector_events", "Job events taken in.", ["cluster"])
SNAPSHOTS = Histogram(
    "batchguard_snapshot_seconds",
    "How long detection paused for a snapshot.",
    buckets=(0.01, 0.05, 0.25, 1, 5),
)
log = structlog.get_logger()

T = TypeVar("T")
_THREAD = ThreadPoolExecutor(1)  # more would be no quicker, and each would keep a heap of its own


async def _aside(work: Callable[..., T], *args: object) -> T:
    """In the event loop, a backlog would hold up our lease's beat, and we would be replaced."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *args)


class Session:
    def __init__(self, bus: Bus, cluster: str, settings: Settings) -> None:
        self.bus = bus
        self.cluster = cluster
        self.settings = settings
        self.detector = Detector(cluster, settings)
        self.checkpoint = Checkpoint()
        self.sequence = 0  # of the last jobs message that is fully dealt with
        self._stored = Expendable(bus, "detector", f"checkpoint.{cluster}", Checkpoint)
        self._snapshots = Large(bus, "detector", f"snapshot.{cluster}")
        self._revision = 0
        self._turn = asyncio.Lock()
        self._replayed = asyncio.Event()  # as far as earlier replicas had got
        self._to_replay = deque[Release]()
        self._published = {VERDICTS.name: 0, NOTICES.name: 0}
        self._replay_seconds = 0.0
        self._replay_limit = REPLAY_SECONDS
        self._snapshot_due = asyncio.Event()

    async def run(self) -> None:
        await self._take_over()
        await together(self._follow_jobs(), self._follow_actions(), self._keep_snapshots())

    async def _take_over(self) -> None:
        found, self._revision = await self._stored.get()
        self.checkpoint = checkpoint = found or Checkpoint()
        try:
            if checkpoint.snapshot:
                data = await self._snapshots.read(checkpoint.snapshot)
                self.detector = await _aside(Detector.restore, self.cluster, self.settings, data)
                self.sequence = checkpoint.snapshot_at
        except (DamagedError, *UNDECODABLE) as error:
            log.error("replaying all stored jobs", cause=str(error))
        if max(self.sequence, checkpoint.concluded) > await self._end_of(JOBS.name):
            log.warning("the stream of jobs has been set back: reading it from its start")
            self.sequence = checkpoint.snapshot_at = checkpoint.concluded = 0
            checkpoint.releases = []
        if checkpoint.actions > await self._end_of(ACTIONS.name):
            checkpoint.actions = 0
        if checkpoint.verdicts > await self._end_of(VERDICTS.name):
            checkpoint.verdicts = 0
        if checkpoint.notices > await self._end_of(NOTICES.name):
            checkpoint.notices = 0
        checkpoint.takeovers += 1
        await self._write()
        self._published = {VERDICTS.name: checkpoint.verdicts, NOTICES.name: checkpoint.notices}
        self._to_replay = deque(checkpoint.releases)
        self._replay_releases(self.sequence)

    async def _end_of(self, stream: str) -> int:
        info = await self.bus.retry(f"read {stream}", lambda: self.bus.js.stream_info(stream))
        return int(info.state.last_seq)

    async def _write(self) -> None:
        self._revision = await self._stored.put(self.checkpoint, self._revision)

    def _replay_releases(self, through: int) -> None:
        while self._to_replay and self._to_replay[0].after <= through:
            release = self._to_replay.popleft()
            self.detector.release(release.node, release.at, release.probation)
        if not self._to_replay and through >= self.checkpoint.concluded:
            self._replayed.set()

    async def _follow_jobs(self) -> None:
        lag = LAG.labels(JOBS.kind, f"detector-{self.cluster}")
        try:
            async with Cursor(self.bus, JOBS, self.cluster, self.sequence) as cursor:
                began: float | None = time.monotonic()
                while True:
                    if began and await cursor.at_end():
                        log.info("caught up", seconds=round(time.monotonic() - began, 1))
                        began = None
                    events = await cursor.next()
                    lag.set(cursor.pending)
                    if events is not None:
                        async with self._turn:
                            await self._take(events, cursor.sequence)
                    elif not self._replayed.is_set() and await cursor.at_end():
                        self._replay_releases(await self._end_of(JOBS.name))  # the rest expired
        finally:
            LAG.remove(JOBS.kind, f"detector-{self.cluster}")

    async def _take(self, events: list[JobEvent], sequence: int) -> None:
        began = time.perf_counter()
        self._replay_releases(sequence - 1)
        try:
            conclusions = await _aside(self.detector.observe, map(from_event, events))
        except Exception:  # it would fail again on every replay, and block all that follows
            log.exception("passing over a batch of jobs", sequence=sequence)
            UNREADABLE.labels(JOBS.kind).inc()
            conclusions = []
        OBSERVED.labels(self.cluster).inc(len(events))
        self._replay_seconds += 2 * (time.perf_counter() - began) + SECONDS_A_MESSAGE
        if conclusions and sequence >= self.checkpoint.concluded:
            await self._conclude(conclusions, sequence)
        self.sequence = sequence
        self._replay_releases(sequence)
        if self._replay_seconds > self._replay_limit:
            self._snapshot_due.set()

    async def _conclude(self, conclusions: list[NodeVerdict | Notice], sequence: int) -> None:
        checkpoint, published = self.checkpoint, self._published
        if sequence == checkpoint.concluded:
            verdicts = self.bus.history(VERDICTS, self.cluster, after=checkpoint.verdicts)
            notices = self.bus.history(NOTICES, self.cluster, after=checkpoint.notices)
            out = {each.id async for each in verdicts} | {each.id async for each in notices}
            conclusions = [each for each in conclusions if each.id not in out]
        else:
            checkpoint.concluded = sequence
            checkpoint.verdicts = published[VERDICTS.name]
            checkpoint.notices = published[NOTICES.name]
        await self._write()
        for each in conclusions:
            try:
                stored_at = await self.bus.publish(each)
            except TooLargeError as error:
                log.error(str(error))
                continue
            if isinstance(each, NodeVerdict):
                published[VERDICTS.name] = stored_at
                VERDICTS_GIVEN.labels(self.cluster, each.state, each.kind).inc()
                log.info("verdict", node=each.node, state=each.state, kind=each.kind)
            else:
                published[NOTICES.name] = stored_at
                NOTICES_GIVEN.labels(self.cluster, each.kind).inc()

    async def _follow_actions(self) -> None:
        await self._replayed.wait()
        async with Cursor(self.bus, ACTIONS, self.cluster, self.checkpoint.actions) as cursor:
            while True:
                for event in await cursor.next(5) or []:
                    if isinstance(event, NodeAction) and (event.action, event.result) == (
                        "release",
                        "done",
                    ):
                        async with self._turn:
                            await self._release(event, cursor.sequence)

    async def _release(self, action: NodeAction, sequence: int) -> None:
        at, probation = int(action.at.timestamp()), action.trigger == "probation"
        self.checkpoint.releases.append(Release(self.sequence, action.node, at, probation))
        self.checkpoint.actions = sequence
        await self._write()
        self.detector.release(action.node, at, probation)
        log.info("evidence voided by a release", node=action.node)
        if len(self.checkpoint.releases) > 1000:
            self._snapshot_due.set()

    async def _keep_snapshots(self) -> None:
        await self._replayed.wait()
        checkpoint = self.checkpoint
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(SNAPSHOT_AT_LEAST_EVERY):
                    await self._snapshot_due.wait()
            async with self._turn:
                self._snapshot_due.clear()
                if not self._replay_seconds and not checkpoint.releases:
                    continue
                began = time.perf_counter()
                data = await _aside(self.detector.snapshot)
                SNAPSHOTS.observe(took := time.perf_counter() - began)
                self._replay_seconds, self._replay_limit = 0, max(REPLAY_SECONDS, 20 * took)
                sequence, included = self.sequence, len(checkpoint.releases)
            parts = await self._snapshots.write(data)  # detection goes on meanwhile
            async with self._turn:
                checkpoint.snapshot, checkpoint.snapshot_at = parts, sequence
                del checkpoint.releases[:included]
                await self._write()
            await self._snapshots.drop_before(parts)
