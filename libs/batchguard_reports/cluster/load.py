"""Counts of jobs. Each task of an array is a job."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from batchguard_schedulers.model import Queue, QueuedJob


class Load(Struct):
    running: int = 0
    waiting: int = 0  # could start, given a slot
    held: int = 0
    suspended: int = 0
    running_slots: int = 0
    waiting_slots: int = 0

    def add(self, job: QueuedJob) -> None:
        if job.state == "running":
            self.running += job.tasks
            self.running_slots += job.tasks * job.slots
        elif job.state == "pending":
            self.waiting += job.tasks
            self.waiting_slots += job.tasks * job.slots
        elif job.state == "held":
            self.held += job.tasks
        elif job.state == "suspended":
            self.suspended += job.tasks


def load_of(jobs: Iterable[QueuedJob]) -> Load:
    load = Load()
    for job in jobs:
        load.add(job)
    return load


def _takes(queue: Queue, job: QueuedJob) -> bool:
    """Group lists are left out: a job shows only one of its user's groups."""
    return queue.users.admits(job.user) and queue.accounts.admits(job.account)


def placed(
    jobs: Iterable[QueuedJob], queues: list[Queue]
) -> Iterator[tuple[QueuedJob, tuple[str, ...]]]:
    """Each job with the names of the queues it loads: its own, or all that could start it."""
    by_name = {queue.name: queue for queue in queues}
    known: dict[tuple[object, ...], tuple[str, ...]] = {}
    for job in jobs:
        if job.state not in ("pending", "held"):
            yield job, job.queues[:1]
            continue
        request = job.queues, job.user, job.account
        if request not in known:
            known[request] = tuple(
                name
                for name in job.queues or by_name
                if name in by_name and _takes(by_name[name], job)
            )
        yield job, known[request]
