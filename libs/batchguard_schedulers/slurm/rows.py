"""From the rows of `sacct`, in a file or polled, to job attempts."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from batchguard_events.jobs import Job
from batchguard_schedulers.hostlist import expand
from batchguard_schedulers.slurm.attempts import Attempts, exit_code
from batchguard_schedulers.slurm.times import duration

_ID = re.compile(r"\d+(?:\+\d+|_\d+|_\[[\d,:%.-]+\]?)?", re.ASCII).fullmatch
_STEP = re.compile(r"(\d+(?:[+_]\d+)?)\.(\w[\w+]*)", re.ASCII).fullmatch
_NODELIST_OPTION = re.compile(r" (?:-w ?|--nodelist[= ])['\"]?([\w.,\[\]-]+)")
_CLEAN_UP = (128 + 9, 128 + 15)  # how Slurm ends the steps that a script leaves behind
_MOST_TASKS = 1001


def attempts_in(row: Sequence[str], attempts: Attempts, earlier: Sequence[Job]) -> Sequence[Job]:
    """The attempts in a row of the WANTED columns. A step has none, but can fail its job, which
    is the last of the `earlier` ones.

    Raises ValueError.
    """
    job_id = row[0]
    if not job_id.isdecimal():
        if job_id.endswith((".batch", ".extern")):  # the job's own row tells all about these
            return ()
        if step := _STEP(job_id):
            if step[2][0].isdigit() and earlier and earlier[-1].id == step[1]:
                _apply_step(earlier[-1], row[3].upper(), exit_code(row[12]))
            return ()
        if not _ID(job_id):
            raise ValueError(f"{job_id[:40]!r} is not a job id")
    job = attempts.job(*row[:14])
    if not job:
        return ()
    if row[14]:  # exactly zero is what sacct shows with -X, or when accounting gathers nothing
        job.cpu_seconds = duration(row[14]) or None
    if row[15]:
        job.pinned = _chose_host(row[15], job.nodes)
    if job.nodes and "[" in job_id:
        return [replace(job, id=task) for task in expand(job_id, _MOST_TASKS)]
    return (job,)


def _apply_step(job: Job, state: str, code: int | None) -> None:
    crashed = state.startswith("CANCELLED") and code and code not in _CLEAN_UP
    if job.outcome == "ok" and (crashed or state in ("FAILED", "OUT_OF_MEMORY", "NODE_FAIL")):
        job.outcome, job.exit_code = "failed", code or None


def _chose_host(request: str, nodes: Sequence[str]) -> bool:
    """`request` is a command line or a host list; in sacct's own ReqNodes it is only a count."""
    if " " in request:
        option = _NODELIST_OPTION.search(request)
        request = option[1] if option else ""
    try:
        return not set(nodes).isdisjoint(expand(request, max(1000, len(nodes))))
    except ValueError:
        return False
