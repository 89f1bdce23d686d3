"""Sources that are asked for finished jobs: `sacct`, ARC, and HTCondor's file for each job."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from batchguard_events.jobs import Job, Observation
from batchguard_ingest.progress import Progress, attempt_key
from batchguard_ingest.source import Source
from batchguard_runtime.config import Cluster
from batchguard_schedulers import state_of
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import PIECE, RecordStream, Rejected, Rejection, UnrecognisedError

FIRST_LOOK_BACK = 3600
OVERLAP = 300  # records reach a database late, so each question covers the last ones again
STEADY = 60  # after an outage, the time that a scheduler gets to store what it had held back


class Polled(Source):
    def __init__(self, cluster: Cluster, progress: Progress, rejected: Rejected) -> None:
        super().__init__(cluster, progress, rejected)
        self.behind = False
        self._finished: Callable[[int, Rejected], list[Job]]
        if cluster.polled:
            self._finished = state_of(cluster.site()).finished
            self._every = min(5, cluster.poll_seconds)
        else:
            self._finished = JobFiles(Path(cluster.source), cluster.read_options()).finished
            self._every = 0.5
        self._due = 0.0
        self._steady_at: float | None = None
        self._rejections: set[tuple[str, str]] = set()

    def recall(self, published: list[Observation]) -> None:
        ends = (job for job in published if isinstance(job, Job) and job.outcome)
        self.progress.seen.update({attempt_key(job): job.time for job in ends})

    async def read(self, needed: float) -> list[Job]:
        began, progress, position = time.time(), self.progress, self.progress.position
        if time.monotonic() < self._due and needed <= self.complete_at:
            return []
        since = position.since = position.since or int(began) - FIRST_LOOK_BACK
        steady_at, self._steady_at = self._steady_at or began + STEADY, None
        rejections: list[Rejection] = []
        jobs = await asyncio.to_thread(self._finished, since, rejections.append)
        self._steady_at, self.complete_at = steady_at, began
        self._due = time.monotonic() + max(self._every, 10 * (time.time() - began))

        known, self._rejections = self._rejections, {(r.source, r.cause) for r in rejections}
        for rejection in rejections:
            if (rejection.source, rejection.cause) not in known:
                self.rejected(rejection)
        found = {attempt_key(job): job for job in jobs}
        new = [job for key, job in found.items() if key not in progress.seen]
        progress.seen = {key: end for key, end in progress.seen.items() if end >= since}
        progress.seen.update({key: job.time for key, job in found.items()})
        position.published = 0
        if began >= steady_at and began - OVERLAP > since + STEADY:
            position.since = int(began) - OVERLAP
        return sorted(new, key=lambda job: job.time)


def has_job_files(cluster: Cluster) -> bool:
    folder = Path(cluster.source)
    logs = any((folder / name).exists() for name in ("history", "epoch_history"))
    return cluster.scheduler == "htcondor" and folder.is_dir() and not logs


class JobFiles:
    """A folder with a small file for each job, which others may remove at any time."""

    def __init__(self, folder: Path, options: ReadOptions) -> None:
        self.folder = folder
        self.options = options
        self._read: dict[str, tuple[tuple[float, int], list[Job]]] = {}

    def finished(self, since: int, rejected: Rejected) -> list[Job]:
        before, self._read = self._read, {}
        with os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    stat = entry.stat()
                    if entry.name.startswith(".") or stat.st_mtime < since or not entry.is_file():
                        continue
                    version, known = (stat.st_mtime, stat.st_size), before.get(entry.name)
                    if known and known[0] == version:
                        self._read[entry.name] = known
                    elif not 0 <= time.time() - stat.st_mtime < 0.2:  # or it may be half written
                        self._read[entry.name] = version, self._jobs_in(Path(entry), rejected)
        # A file gains a record with each attempt; the earlier ones were reported in their time.
        return [
            job
            for _, jobs in self._read.values()
            for job in jobs
            if job.time >= since or job is jobs[-1]
        ]

    def _jobs_in(self, path: Path, rejected: Rejected) -> list[Job]:
        stream, jobs = RecordStream(str(path), self.options, rejected), []
        try:
            with path.open("rb") as file:
                while piece := file.read(PIECE):
                    jobs += stream.feed(piece)
            jobs += stream.close()
        except UnrecognisedError:
            rejected(Rejection(str(path), 1, "not a job record"))
        return jobs
