"""One cluster's source, from reading to publishing."""

import asyncio
import time

from msgspec.structs import replace

from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import Observation
from batchguard_ingest.follower import Follower
from batchguard_ingest.journal import Journal
from batchguard_ingest.piped import Piped
from batchguard_ingest.polled import Polled, has_job_files
from batchguard_ingest.progress import VERSION, Position
from batchguard_ingest.source import Source
from batchguard_ingest.starts import Starts
from batchguard_ingest.watch import UNREADABLE_AFTER, Watch
from batchguard_runtime.service import Context, together
from batchguard_runtime.sources import REPORT_EVERY
from batchguard_schedulers import readers
from batchguard_schedulers.stream import Rejection, UnrecognisedError

IDLE = 0.05
FRESH = 60


async def follow(context: Context, name: str) -> None:
    cluster = context.config.clusters[name]
    journal, watch = Journal(context.bus, name), Watch(context.bus, name, cluster)
    await journal.load()
    await watch.load()
    kind: type[Source] = Piped if cluster.source == "-" else Follower
    if cluster.polled or has_job_files(cluster):
        kind = Polled
    progress = journal.progress
    source = kind(cluster, progress, watch.rejected)
    has_starts = any(reader.has_starts for reader in readers(cluster.scheduler))
    starts = None if has_starts else Starts(name, cluster, progress)
    async for published in journal.unsaved():
        source.recall(published)
        if starts:
            starts.saw(published)
    if progress.position.source != watch.source:
        progress.position = Position(version=VERSION, source=watch.source)
        progress.memory = {}
    feed = Feed(context, journal, watch, source, starts)
    try:
        await together(
            feed.keep_reading(), feed.keep_reporting(), *([starts.keep_polling()] if starts else [])
        )
    finally:
        watch.close()
        source.close()


class Feed:
    def __init__(
        self,
        context: Context,
        journal: Journal,
        watch: Watch,
        source: Source,
        starts: Starts | None,
    ) -> None:
        self.context = context
        self.journal = journal
        self.watch = watch
        self.source = source
        self.starts = starts
        self._began = time.time()

    async def keep_reading(self) -> None:
        source, position = self.source, self.journal.progress.position
        while True:
            before, fresh = replace(position), time.time() - source.complete_at < FRESH
            try:
                jobs = await source.read(self.starts.answered if self.starts else 0)
            except (OSError, BatchguardError) as error:
                if isinstance(error, UnrecognisedError) and isinstance(source, Piped):
                    self.context.fail(error)
                self.watch.failed(getattr(error, "strerror", None) or str(error))
                await asyncio.sleep(UNREADABLE_AFTER / 2 if isinstance(source, Polled) else 0.5)
                continue
            self.watch.read(jobs, position, fresh and not source.behind)
            await self._publish(list(jobs), before)
            if self.starts:
                await self._publish(self.starts.news(source.complete_at))
            await self.journal.save(now=before.inode != position.inode)
            await asyncio.sleep(0 if source.behind else IDLE)

    async def _publish(
        self, observations: list[Observation], before: Position | None = None
    ) -> None:
        if observations:
            if self.starts:
                self.starts.saw(observations)
            for job in await self.journal.publish(observations, before):
                cause = f"job {job.id[:80]} is too large for a message"
                self.watch.rejected(
                    Rejection(self.watch.source, self.journal.progress.position.line, cause)
                )

    async def keep_reporting(self) -> None:
        source, watch = self.source, self.watch
        await asyncio.sleep(0.2)  # most sources have been read by then
        while True:
            lag = time.time() - (source.complete_at or self._began)
            if not source.behind and not watch.failure and lag < FRESH:
                lag = 0
            poll_error = self.starts.error if self.starts else ""
            await watch.report(self.journal.progress.position, lag, source.unread, poll_error)
            problems = [n.reason for n in watch.status.notices if n.kind == "unreadable-source"]
            self.context.health.report(f"source {watch.name}", "".join(problems) or None)
            await asyncio.sleep(REPORT_EVERY)
