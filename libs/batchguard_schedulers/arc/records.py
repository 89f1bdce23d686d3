"""ARC keeps no log that names nodes: its records are the files of the A-REX control directory."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from batchguard_events.jobs import Job
from batchguard_schedulers.arc.attempts import finished
from batchguard_schedulers.arc.directory import (
    FLAT,
    JobFiles,
    cause_of,
    entries,
    is_control_dir,
    job_of,
    jobs_in,
    require,
)
from batchguard_schedulers.reader import Reader
from batchguard_schedulers.site import SchedulerError
from batchguard_schedulers.stream import Rejected, Rejection

__all__ = ["READERS", "FinishedJobs", "finished_jobs", "is_control_dir"]

READERS: list[type[Reader]] = []


def finished_jobs(path: Path, rejected: Rejected, since: int = 0) -> list[Job]:
    """The jobs that A-REX finished with at or after `since`, in the order of their ending."""
    return FinishedJobs(path).since(since, rejected)


class FinishedJobs:
    """One control directory. Asked again, it looks only at what is new or recent."""

    def __init__(self, control: Path) -> None:
        self.control = control
        self._changed: float | None = None  # the folder's time, when it was last listed
        self._listed: dict[tuple[str, int], tuple[float, JobFiles]] = {}

    def since(self, since: int, rejected: Rejected) -> list[Job]:
        """Goes by the status file: ARC learns of an end late, and then uploads the output."""
        require(self.control)
        jobs, denied = [], None
        for files in self._recent(since):
            try:
                if job := finished(files, since):
                    jobs.append(job)
            except (OSError, ValueError) as error:
                if os.path.lexists(files.status):  # or it was cleaned away just now
                    rejected(Rejection(files.status, 1, cause_of(error)))
                    denied = error if isinstance(error, PermissionError) else denied
        if denied and not jobs:
            raise SchedulerError(f"{cause_of(denied)}: run as the user that A-REX runs as")
        return sorted(jobs, key=lambda job: (job.time, job.id))

    def _recent(self, since: int) -> Iterator[JobFiles]:
        folder = self.control / "finished"
        if folder.is_dir():
            self._refresh(folder.stat().st_mtime)
            yield from (files for changed, files in self._listed.values() if changed >= since)
        else:
            yield from (files for files in jobs_in(self.control, FLAT) if _modified(files) >= since)

    def _refresh(self, changed: float) -> None:
        """A status file in `finished` changes only by being replaced, so one look is enough."""
        if changed == self._changed:
            return
        settled = time.time() - changed > 2  # or the next change may bear the same time
        known, listed = self._listed, {}
        for entry in entries(self.control, "finished"):
            key = entry.name, entry.inode()
            if key in known:
                listed[key] = known[key]
            elif files := job_of(self.control, "finished", entry):
                listed[key] = _modified(files), files
        self._listed, self._changed = listed, changed if settled else None


def _modified(files: JobFiles) -> float:
    with suppress(OSError):
        return os.lstat(files.status).st_mtime
    return time.time()  # reading it will tell what is wrong
