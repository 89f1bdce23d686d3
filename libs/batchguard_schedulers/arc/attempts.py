"""A job's files as an attempt on a node."""

import re

from batchguard_events.jobs import LAST_TIME, Job, Outcome
from batchguard_schedulers.arc.contents import (
    Diag,
    Local,
    lrms_error,
    moment,
    options,
    was_cancelled,
    whole,
)
from batchguard_schedulers.arc.directory import JobFiles, read_file
from batchguard_schedulers.hostlist import MOST_NAMES

# How the messages of ARC's batch system back ends begin.
_MESSAGES: list[tuple[re.Pattern[str], Outcome]] = [
    (re.compile(r"job killed: |Job timeout|Job exceeded time limit|=>> PBS: job killed"), "limit"),
    (re.compile(r"Job was cancelled"), "cancelled"),
    (re.compile(r"Node fail"), "node-failed"),
    (re.compile(r"SGE error 2[45]:"), "requeued"),
    (re.compile(r"Job missing from|Job was lost"), "unknown"),
]


def finished(files: JobFiles, since: int) -> Job | None:
    """None unless A-REX has finished with the job. Raises OSError and ValueError."""
    text, stat = read_file(files.status)
    status = text.strip()
    if not status:
        raise ValueError("the status file is empty")
    if status not in ("FINISHED", "DELETED"):
        return None
    failed, usage, grami = files.read("failed"), files.read("diag"), files.read("grami")
    local = _local(files)  # last: a clean-up removes it first, so the others were not half gone
    closed = _closed(local)
    if status == "DELETED" and (usage is None or closed is None or closed < since):
        return None  # its status file dates from the deletion
    diag, asked = Diag.of(usage or ""), options(grami or "")
    job = _identified(files, local, diag, asked)
    job.time = closed = closed or int(stat.st_mtime)
    if not 0 <= closed <= LAST_TIME:
        raise ValueError("the status file's time is out of range")
    if diag.nodes:
        job.start, job.time = _span(diag, job.submitted, closed)
    job.cpu_seconds, job.exit_code = diag.cpu, diag.exit_code
    job.outcome = "ok"
    if failed is not None:
        code, message = lrms_error(failed)
        if not job.exit_code and code and code > 0:
            job.exit_code = code
        limit = whole(asked.get("walltime"))
        out_of_time = bool(limit and diag.wall and diag.wall >= limit)
        job.outcome = "cancelled" if was_cancelled(failed) else _fate(message, out_of_time)
    return job


def running(files: JobFiles) -> Job | None:
    """The job, if it is seen at work on a node. Raises OSError and ValueError.

    INLRMS covers waiting, running and having just ended. Only the `.diag` beside the session
    directory tells them apart: it gains the node at the start, and the usage at the end.
    """
    if read_file(files.status)[0].strip() != "INLRMS":
        return None
    local = _local(files)
    if "sessiondir" not in local.values:
        return None
    text, stat = read_file(local.values["sessiondir"] + ".diag")
    diag = Diag.of(text)
    if not diag.nodes or diag.wall is not None or diag.exit_code is not None:
        return None
    job = _identified(files, local, diag, options(files.read("grami") or ""))
    job.start = job.time = min(max(int(stat.st_mtime), job.submitted or 0), LAST_TIME)
    job.polled = True
    return job


def _local(files: JobFiles) -> Local:
    text = files.read("local")
    if not text:
        raise ValueError("the job has no .local file")
    return Local.of(text)


def _identified(files: JobFiles, local: Local, diag: Diag, asked: dict[str, str]) -> Job:
    get = local.values.get
    cores = whole(asked.get("count"))
    if len(diag.nodes) > min(cores or MOST_NAMES, MOST_NAMES):
        raise ValueError(".diag names more nodes than the job had cores")
    number = get("localid") or files.id
    if get("lrms") == "condor" and get("localid"):  # ARC writes cluster.host
        number = number.partition(".")[0] + ".0"
    return Job(
        number, get("subject", ""), local.name, get("queue", ""), diag.nodes, local.submitted,
        None, 0, cores=cores or 1,
    )  # fmt: skip


def _closed(local: Local) -> int | None:
    """When A-REX finished with the job. Unlike a file's time, this survives copying."""
    cleanup, kept = moment(local.values.get("cleanuptime")), whole(local.values.get("lifetime"))
    if cleanup is None or kept is None or cleanup - kept < (local.submitted or 0):
        return None
    return cleanup - kept


def _span(diag: Diag, submitted: int | None, closed: int) -> tuple[int, int]:
    """Start and end. The node's own times count only if they lie within A-REX's."""
    earliest = min(submitted or 0, closed)
    if diag.start and diag.end and earliest <= diag.start <= diag.end <= closed:
        return diag.start, diag.end
    if diag.wall is not None:
        return max(earliest, closed - round(diag.wall)), closed
    return earliest or closed, closed  # at its longest, so that it never passes for a quick failure


def _fate(message: str, out_of_time: bool) -> Outcome:
    if out_of_time:
        return "limit"
    return next((outcome for start, outcome in _MESSAGES if start.match(message)), "failed")
