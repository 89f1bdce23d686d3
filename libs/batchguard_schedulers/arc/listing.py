"""Everything that the control directory says of a job, under the names of ARC's info system."""

import pwd
import re
import time
from functools import lru_cache
from math import ceil
from pathlib import Path

from batchguard_schedulers.arc.contents import (
    Diag,
    Local,
    lrms_error,
    options,
    was_cancelled,
    whole,
)
from batchguard_schedulers.arc.directory import JobFiles, Part, cause_of, read_file
from batchguard_schedulers.model import Details, JobState, QueuedJob

UNDEFINED = "UNDEFINED"

# PENDING:X is a job that is through with X and waits for a place in the next state.
_STATES: dict[str, JobState] = {
    "INLRMS": "running",
    "PENDING:INLRMS": "finishing",
    "CANCELING": "finishing",
    "FINISHING": "finishing",
    "PENDING:FINISHING": "finishing",
    "FINISHED": "finished",
    "DELETED": "finished",
}
_SESSION_URL = re.compile(r"JobSessionDir>([^<]+)<")
_LANGUAGES = {"<": "xml", "&": "rsl", "+": "rsl", "|": "rsl", "(": "rsl"}


def listed(control: Path, files: JobFiles, brief: bool) -> QueuedJob | None:
    """None if the job has moved or gone. What cannot be read is named under `unreadable`."""
    unreadable = []

    def read(part: Part) -> str | None:
        try:
            return files.read(part)
        except OSError as error:
            unreadable.append(cause_of(error))
            return ""

    own: Details = {}
    try:
        text, stat = read_file(files.status)
    except FileNotFoundError:
        return None
    except OSError as error:
        unreadable.append(cause_of(error))
        status = UNDEFINED
    else:
        status = text.strip().partition("\n")[0] or UNDEFINED
        own = _of_status_file(status, stat.st_uid, int(stat.st_mtime))
    failed = read("failed")  # before .local, which a clean-up removes first
    text_of_local = read("local")
    if text_of_local is None:
        if not Path(files.status).exists():
            return None
        unreadable.append("the job has no .local file")
    local = Local.of(text_of_local or "")
    details = _of_local(local) | own | {"status": status, "controldir": str(control)}
    if failed is not None:
        details |= _of_failure(failed, status)
    ended = status == UNDEFINED and files.folder == "finished"
    queue = local.values.get("queue")
    job = QueuedJob(
        id=files.id,
        user=local.values.get("subject", ""),
        state="finished" if ended else _STATES.get(status, "pending"),
        name=local.name,
        queues=(queue,) if queue else (),
        submitted=local.submitted,
        details=details,
    )
    if not brief:
        _add_request(job, options(read("grami") or ""), local.values.get("sessiondir", ""))
        if language := _LANGUAGES.get((read("description") or "").lstrip()[:1]):
            details["description"] = language
        _add_usage(job, Diag.of(read("diag") or ""))
    if unreadable:
        details["unreadable"] = unreadable
    return job


def _of_status_file(status: str, owner: int, modified: int) -> Details:
    details: Details = {
        "localowner": _account(owner),
        "statusmodified": modified,
        "statusread": int(time.time()),
    }
    if status == "FINISHED":
        details["completiontime"] = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(modified))
    return details


def _of_local(local: Local) -> Details:
    details: Details = {**local.values, "activityid": local.activities}
    if "queue" in details:
        details["share"] = details.pop("queue")
    if url := _SESSION_URL.search(local.values.get("globalid", "")):
        details["globalid"] = url[1]
    return details


def _of_failure(failed: str, status: str) -> Details:
    details: Details = {"errors": failed[:1024].splitlines()}
    if status == "FINISHED":
        details["status"] = "KILLED" if was_cancelled(failed) else "FAILED"
    if (code := lrms_error(failed)[0]) is not None:
        details["lrmsexitcode"] = code
    return details


def _add_request(job: QueuedJob, asked: dict[str, str], session: str) -> None:
    details = job.details
    for stream in ("stdin", "stdout", "stderr"):
        if path := asked.get(stream):
            inside = session and path.startswith(session.rstrip("/") + "/")
            details[stream] = path[len(session) :].lstrip("/") if inside else path
    for option, name in (
        ("count", "count"),
        ("walltime", "reqwalltime"),
        ("cputime", "reqcputime"),
    ):
        if (number := whole(asked.get(option))) is not None:
            details[name] = number
    if asked.get("starttime"):
        details["starttime"] = asked["starttime"]
    if runtimes := [value for name, value in asked.items() if name.startswith("runtime_")]:
        details["runtimeenvironments"] = runtimes
    job.slots = whole(asked.get("count")) or 1
    job.wall_limit = whole(asked.get("walltime"))


def _add_usage(job: QueuedJob, diag: Diag) -> None:
    job.nodes, job.start = diag.nodes, diag.start
    if diag.nodes:
        job.details["nodenames"] = sorted(diag.nodes)
    used = {
        "WallTime": diag.wall,
        "CpuTime": diag.cpu,
        "UsedMem": diag.kilobytes,
        "exitcode": diag.exit_code,
    }
    job.details.update({name: ceil(value) for name, value in used.items() if value is not None})


@lru_cache(maxsize=4096)
def _account(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
