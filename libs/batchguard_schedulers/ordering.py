"""Putting records in order of time, in bounded memory."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from operator import attrgetter

from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import Job

# Events held back for sorting. It is also how far a scan looks ahead for running jobs.
WINDOW = 60_000
STEP = 30_000
BATCH = 2_000
FAR_BEHIND = 86400  # seconds

_time = attrgetter("time")
_identity = attrgetter("id", "time", "outcome", "attempt", "nodes")


def with_starts(jobs: list[Job]) -> list[Job]:
    """`jobs`, after the starts that their finish records imply."""
    starts = [
        Job(job.id, job.user, job.name, job.queue, job.nodes, job.submitted, start, start)
        for job in jobs
        if job.outcome and (start := job.start) is not None
    ]
    return starts + jobs


def in_order(batches: Iterable[list[Job]]) -> Iterator[list[Job]]:
    held: list[Job] = []
    reached = 0
    for jobs in batches:
        held += jobs
        if len(held) >= WINDOW + STEP:
            held.sort(key=_time)
            _refuse_disorder(held, reached)
            # Repeats have the same time, so a cut between two times keeps them together.
            cut = len(held) - WINDOW
            reached = held[cut].time
            cut = bisect_left(held, reached, key=_time) or cut
            yield from _without_repeats(held[:cut])
            del held[:cut]
    held.sort(key=_time)
    _refuse_disorder(held, reached)
    yield from _without_repeats(held)


def _without_repeats(jobs: list[Job]) -> Iterator[list[Job]]:
    begin = 0
    while begin < len(jobs):
        end = begin + BATCH
        while end < len(jobs) and jobs[end].time == jobs[end - 1].time:
            end += 1
        batch = jobs[begin:end]
        ended = [job.id for job in batch if job.outcome]
        if len(set(ended)) < len(ended):
            batch = list(dict(zip(map(_identity, batch), batch, strict=True)).values())
        yield batch
        begin = end


def _refuse_disorder(held: list[Job], reached: int) -> None:
    behind = held[: bisect_left(held, reached - FAR_BEHIND, key=_time)]
    if sum(job.outcome is not None for job in behind) > STEP // 4:
        raise BatchguardError(
            "the log is too far out of order to replay: give it oldest first"
            " (condor_history -forwards), or give its parts as separate files"
        )
