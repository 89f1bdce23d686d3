"""The probes of `batchguard check`. None changes a node."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from batchguard_actuator.inventory import Inventory
from batchguard_actuator.limits import Limits
from batchguard_actuator.wording import count, span
from batchguard_events.base import Event
from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import Job
from batchguard_ingest.watch import AHEAD, BEHIND
from batchguard_runtime.config import Cluster
from batchguard_runtime.sources import SourceStatus
from batchguard_schedulers import state_of
from batchguard_schedulers.custom import SiteControl, SiteState
from batchguard_schedulers.hostlist import fold
from batchguard_schedulers.site import SchedulerError
from batchguard_schedulers.stream import HEAD, PIECE, RecordStream, Rejection, UnrecognisedError

Result = Literal["ok", "warning", "failed"]
Finding = tuple[str, Result, str]  # what was checked, how it went, and the detail
FILES_TRIED = 20
ZONE_ADVICE = "set `timezone`, or mend the clock"


class Check(Event, tag="check"):
    cluster: str | None
    check: str
    result: Result
    detail: str


def source(cluster: Cluster, reported: SourceStatus | None) -> Iterator[Finding]:
    """As a running ingest sees it, which may be on another machine, and as it looks from here."""
    if reported and reported.stale:
        yield "ingest", "warning", f"no report for {span(time.time() - reported.updated)}"
    elif reported:
        yield "ingest", "ok", f"{count(reported.jobs, 'job')} read, {reported.rejected} rejected"
        for notice in reported.notices:
            yield "ingest", "warning" if notice.kind == "silent-source" else "failed", notice.reason
        if reported.poll_error:
            yield "ingest", "warning", f"running jobs cannot be listed: {reported.poll_error}"
        if cluster.path and not os.path.lexists(cluster.path):
            return
    try:
        if cluster.polled:
            jobs = state_of(cluster.site()).finished(int(time.time()) - 3600, lambda each: None)
            yield "source", "ok", f"{count(len(jobs), 'job')} finished in the last hour"
            yield _clock(jobs, None)
        elif cluster.path:
            yield from _log(cluster, cluster.path)
        else:
            yield "source", "ok", "standard input, which cannot be checked"
    except BatchguardError as error:
        yield "source", "failed", str(error)
    except OSError as error:
        yield "source", "failed", f"cannot read {error.filename}: {error.strerror}"


def _log(cluster: Cluster, path: Path) -> Iterator[Finding]:
    files = [path]
    if path.is_dir():
        files = [each for each in path.iterdir() if each.is_file() and each.stat().st_size]
        files.sort(key=lambda each: each.stat().st_mtime, reverse=True)
    elif path.exists() and not path.is_file():
        yield "source", "ok", f"{path} is a stream, which cannot be checked"
        return
    tried = files[:FILES_TRIED]
    for file in tried:
        try:
            yield from _file(cluster, file)
            return
        except UnrecognisedError:
            if file is tried[-1]:
                raise
    yield "source", "warning", f"{path} holds no log yet"


def _file(cluster: Cluster, path: Path) -> Iterator[Finding]:
    """The head gives the format, and the tail the present state of things."""
    rejections: list[Rejection] = []
    stream = RecordStream(str(path), cluster.read_options(), rejections.append)
    stat = path.stat()
    with path.open("rb") as file:
        data = file.read(HEAD + PIECE)
        if data.startswith(b"\x1f\x8b"):
            yield "source", "warning", f"{path} is compressed, so nothing is being added to it"
            return
        if len(data) < stat.st_size:
            stream.feed(data[: data.rfind(b"\n", 0, HEAD) + 1])
            file.seek(-PIECE, os.SEEK_END)
            data = file.read(PIECE).partition(b"\n")[2]
    last_line = data.rfind(b"\n", 0, -1) + 1
    jobs = stream.feed(data[:last_line])
    last = stream.feed(data[last_line:]) + stream.close()
    jobs += last
    if jobs:
        yield "source", "ok", f"{path} is in the {stream.place.format} format"
        yield _clock(jobs, stat.st_mtime if last else None)
    elif rejections:
        yield "source", "failed", f"no record of {path} can be read: {rejections[-1].cause}"
    else:
        yield "source", "warning", f"{path} holds no job yet"


def _clock(jobs: list[Job], written: float | None) -> Finding:
    """`written` is when the last of the jobs was, if that is known."""
    if not jobs:
        return "clock", "warning", "there is no record to go by"
    newest, now = max(job.time for job in jobs[-20:]), time.time()
    if newest - now > AHEAD:
        return "clock", "failed", f"the last record is {span(newest - now)} ahead: {ZONE_ADVICE}"
    if written and written - newest > BEHIND:
        behind = f"the last record was {span(written - newest)} old when it was written"
        return "clock", "failed", f"{behind}: unless this is a copy, {ZONE_ADVICE}"
    return "clock", "ok", f"the last record is {span(max(0, now - newest))} old"


def scheduler(cluster: Cluster) -> Iterator[Finding]:
    site, acting = cluster.acting_site(), cluster.acting
    control = SiteControl(site, acting.commands)
    try:
        if site.scheduler == "arc" and not acting.commands.nodes:
            raise SchedulerError("ARC has no nodes: name the scheduler behind it as `batch_system`")
        inventory = Inventory(SiteState(site, acting.commands).nodes(), time.time())
        if not inventory.nodes:
            raise SchedulerError("the scheduler lists no nodes")
        node = next(iter(inventory.nodes))
        gate = control.inspect(node)
        # Behind a prefix they may be on another machine, or on another user's PATH.
        programs = [] if cluster.command_prefix else control.programs()
        if missing := [name for name in programs if not shutil.which(name)]:
            raise SchedulerError(f"cannot find {', '.join(missing)}")
    except SchedulerError as error:
        yield "scheduler", "failed" if cluster.drain else "warning", str(error)
        return
    size, state = len(inventory.nodes), "closed" if gate.closed else "open"
    yield "scheduler", "ok", f"{count(size, 'node')} listed; {node} reads as {state}"
    most = Limits(acting, dry_run=False).most(size)
    mode = "can be drained" if cluster.drain else "would be drained; `drain` is false"
    yield "limit", "ok" if most else "warning", f"at most {count(most, 'node')} {mode}"
    if unknown := [name for name in acting.protected_nodes if not inventory.matching(name)]:
        yield "protected", "warning", f"the scheduler does not list {fold(unknown)}"
