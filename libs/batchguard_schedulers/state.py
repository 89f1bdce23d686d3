"""What can be asked of a scheduler."""

from typing import ClassVar

from batchguard_events.jobs import Job
from batchguard_schedulers.model import Details, Node, Queue, QueuedJob, Reservation
from batchguard_schedulers.site import SchedulerError, Site
from batchguard_schedulers.stream import Rejected


class UnsupportedError(SchedulerError):
    """This scheduler has no such thing, or batchguard does not ask it."""


class State:
    """Each query runs a fixed number of commands, and raises SchedulerError rather than
    answer in part: an unreachable scheduler is never an empty cluster."""

    commands: ClassVar[tuple[str, ...]] = ()  # the programs it runs

    def __init__(self, site: Site) -> None:
        self.site = site

    def nodes(self) -> list[Node]:
        raise UnsupportedError(f"nodes cannot be listed for {self.site.scheduler}")

    def queues(self) -> list[Queue]:
        raise UnsupportedError(f"queues cannot be listed for {self.site.scheduler}")

    def jobs(self) -> list[QueuedJob]:
        raise UnsupportedError(f"jobs cannot be listed for {self.site.scheduler}")

    def reservations(self) -> list[Reservation]:
        return []

    def details(self) -> Details:
        """Facts of the whole cluster, such as `version`."""
        return {}

    def finished(self, since: int, rejected: Rejected) -> list[Job]:
        """Attempts that ended at or after `since`, for a cluster that has no log to follow."""
        raise UnsupportedError(f"{self.site.scheduler} cannot be polled: give its log as source")

    def running(self) -> list[Job]:
        """Running jobs as polled starts, with the id, user, name, queue and node names that
        their finish records will have. Overridden where one cheaper query does."""
        return [
            Job(
                job.id, job.user, job.name, "".join(job.queues[:1]), job.nodes, job.submitted,
                job.start, job.start, polled=True,
            )
            for job in self.jobs()
            if job.state == "running" and job.start is not None
        ]  # fmt: skip
