"""Whose jobs a queue takes."""

from batchguard_schedulers.model import Access, Queue, QueuedJob


def listed(queue: Queue, allowed: str, barred: str) -> Access:
    """The access lists among a queue's details. One that varies by host binds nobody."""

    def names(key: str) -> tuple[str, ...]:
        text = str(queue.details.get(key, ""))
        return () if "[" in text else tuple(text.replace(",", " ").split())

    return Access(names(allowed), names(barred))


def accounts(queue: Queue) -> Access:
    """Grid Engine calls them projects."""
    return listed(queue, "projects", "xprojects") if queue.accounts == Access() else queue.accounts


def takes(queue: Queue, job: QueuedJob) -> bool:
    """Group lists are left out: a job shows only one of its user's groups."""
    return queue.users.admits(job.user) and accounts(queue).admits(job.account)
