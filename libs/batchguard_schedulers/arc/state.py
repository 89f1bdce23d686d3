"""The jobs of one or more A-REX control directories."""

from contextlib import suppress
from pathlib import Path

from batchguard_events.jobs import Job
from batchguard_schedulers.arc.attempts import running
from batchguard_schedulers.arc.directory import FLAT, FOLDERS, jobs_in, require
from batchguard_schedulers.arc.listing import UNDEFINED, listed
from batchguard_schedulers.arc.records import FinishedJobs
from batchguard_schedulers.model import QueuedJob
from batchguard_schedulers.site import SchedulerError, Site
from batchguard_schedulers.state import State
from batchguard_schedulers.stream import Rejected


class ArcState(State):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        if not site.control_dirs:
            raise SchedulerError("ARC needs a control directory, such as /var/spool/arc/jobstatus")
        self._finished = {control: FinishedJobs(control) for control in site.control_dirs}

    def jobs(self, brief: bool = False) -> list[QueuedJob]:
        """By ARC's ids. `brief` leaves out what .grami, .description and .diag say."""
        return [job for control in self._finished for job in _jobs(control, brief)]

    def finished(self, since: int, rejected: Rejected) -> list[Job]:
        jobs = [job for each in self._finished.values() for job in each.since(since, rejected)]
        return sorted(jobs, key=lambda job: job.time)

    def running(self) -> list[Job]:
        jobs = []
        for control in self._finished:
            require(control)
            for files in jobs_in(
                control, "processing" if (control / "processing").is_dir() else FLAT
            ):
                with suppress(OSError, ValueError):  # a job that cannot be seen is no witness
                    if job := running(files):
                        jobs.append(job)
        return jobs


def _jobs(control: Path, brief: bool) -> list[QueuedJob]:
    require(control)
    found = {
        files.id: job
        for folder in (FLAT, *FOLDERS)
        for files in jobs_in(control, folder)
        if (job := listed(control, files, brief))
    }
    jobs = sorted(found.values(), key=lambda job: (job.submitted or 0, job.id))
    if jobs and all(job.details["status"] == UNDEFINED for job in jobs):
        causes = jobs[0].details.get("unreadable")
        if isinstance(causes, list):
            raise SchedulerError(f"no job can be read ({causes[0]})")
    return jobs


STATE = ArcState
