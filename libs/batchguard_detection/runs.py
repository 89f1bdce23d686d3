"""A job attempt as detection sees it."""

import re
from functools import lru_cache
from typing import Final

from msgspec import Struct

from batchguard_events.jobs import Job

# How a run ended. The last four are the symptoms; those up to IDLE are successes.
RUNNING: Final = 0
VOID: Final = 1  # cancelled, requeued or lost from sight: its end says nothing
WELL: Final = 2
QUICK: Final = 3  # succeeded within moments
IDLE: Final = 4  # succeeded after minutes, having done almost no work
DIED: Final = 5
HUNG: Final = 6  # ran into its limit

MOMENTS = 120  # seconds
IDLE_SHARE = 0.02
BUSY_SHARE = 0.2
WIDEST = 512  # the death of a job on more nodes than this says nothing about any one of them

_NUMBERING = re.compile(r"[0-9a-fA-F-]{8,}|\d+")


class Run(Struct, array_like=True, gc=False, eq=False):
    id: str
    user: str
    work: str  # the workload
    nodes: tuple[str, ...]
    submitted: int  # 0 if the record does not say
    start: int
    serial: int  # its place among the workload's runs
    polled: bool
    end: int = 0
    fate: int = RUNNING
    reported: bool = False  # its finish record has come
    busy: bool = False  # it is known to have used the CPU
    node_failed: bool = False  # the scheduler itself blames the node


@lru_cache(maxsize=4096)
def workload_of(user: str, queue: str, name: str) -> str:
    """User, queue and job name, with the name's numbers and hashes folded."""
    return f"{user}/{queue}/{_NUMBERING.sub('#', name[:200])}"


def conclude(run: Run, job: Job) -> int:
    """Record how `job` ended in its run, and return that fate."""
    end = run.end = job.time
    lasted, outcome = end - run.start, job.outcome
    run.reported = True
    fate: int
    if outcome == "ok":
        cpu = job.cpu_seconds
        run.busy = busy = cpu is not None and cpu > lasted * BUSY_SHARE
        if lasted <= MOMENTS:
            fate = QUICK
        elif busy or cpu is None or cpu >= lasted * IDLE_SHARE:
            run.fate = WELL
            return WELL
        else:
            fate = IDLE
    elif outcome == "failed" or outcome == "node-failed":
        fate = DIED
        run.node_failed = outcome == "node-failed"
    else:
        fate = HUNG if outcome == "limit" else VOID
    if job.pinned or lasted < 0 or len(run.nodes) > WIDEST:
        fate = VOID
    run.fate = fate
    return fate
