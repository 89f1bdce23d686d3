"""`run --once`: a source read to its end as `scan` reads it, so the verdicts are the same."""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path

import structlog

from batchguard_events.jobs import Job
from batchguard_ingest.journal import Journal
from batchguard_ingest.polled import FIRST_LOOK_BACK
from batchguard_ingest.watch import Watch
from batchguard_runtime.config import Cluster
from batchguard_runtime.service import Context
from batchguard_schedulers import state_of
from batchguard_schedulers.logs import replay
from batchguard_schedulers.stream import Rejected

log = structlog.get_logger()


def _pieces(cluster: Cluster, rejected: Rejected) -> Iterator[list[Job]]:
    if cluster.polled and cluster.scheduler != "arc":
        jobs = state_of(cluster.site()).finished(int(time.time()) - FIRST_LOOK_BACK, rejected)
        yield sorted(jobs, key=lambda job: job.time)
    else:
        paths = cluster.site().control_dirs if cluster.polled else [Path(cluster.source)]
        yield from replay(paths, cluster.read_options(), rejected)


async def read_once(context: Context, name: str) -> None:
    cluster = context.config.clusters[name]
    journal, watch = Journal(context.bus, name), Watch(context.bus, name, cluster)
    await journal.load()
    await watch.load()
    async for _ in journal.unsaved():
        pass
    position = journal.progress.position
    # On a broker that is kept, an earlier run may have published the start of this log.
    done = (watch.status.last_record or 0) if position.source == watch.source else 0
    if done:
        log.info("passing over what an earlier run has read", source=watch.source)
    if position.source != watch.source:
        position.source, position.name, position.since = watch.source, "", 0
    pieces = _pieces(cluster, watch.rejected)
    while (jobs := await asyncio.to_thread(next, pieces, None)) is not None:
        jobs = [job for job in jobs if job.time > done] if done else jobs
        watch.read(jobs, position, fresh=False)
        await journal.publish(jobs)
    await journal.save(now=True)
    await watch.report(position, 0, 0, "")
