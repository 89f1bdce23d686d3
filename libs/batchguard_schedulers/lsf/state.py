"""The present state of LSF."""

import json
import re
import time
from datetime import UTC, datetime

from batchguard_events.jobs import Job
from batchguard_schedulers.clock import seconds
from batchguard_schedulers.lsf.hosts import hosts
from batchguard_schedulers.lsf.names import allocation, identity
from batchguard_schedulers.model import Details, JobState, Node, QueuedJob
from batchguard_schedulers.site import SchedulerError
from batchguard_schedulers.state import State

_FIELDS = (
    "jobid jobindex user user_group proj_name stat queue job_name exec_host min_req_proc"
    " submit_time start_time runtimelimit"
)
_PLAIN = {"TZ": "UTC", "LC_ALL": "C", "LSB_DISPLAY_YEAR": "Y"}  # the year brings the seconds
_NO_JOBS = re.compile(r"No (?:\w+ )?job found")
_TIME = re.compile(r"(\w{3} +\d+ \d\d:\d\d)(?::(\d\d))?(?: (\d{4}))?")
_VERSION = re.compile(r"\d+(?:\.\d+)+")
_JOB_STATES: dict[str, JobState] = {
    "PEND": "pending",
    "WAIT": "pending",  # for its turn in a chunk
    "PROV": "pending",  # for its host to wake
    "FWD_PEND": "pending",
    "PSUSP": "held",
    "RUN": "running",
    "USUSP": "suspended",
    "SSUSP": "suspended",
    "UNKWN": "finishing",  # its host is lost, so it is not known to be alive
    "ZOMBI": "finishing",
    "DONE": "finished",
    "EXIT": "finished",
}


class LsfState(State):
    commands = ("bhosts", "bjobs", "bqueues", "bmgroup", "lsid")

    def nodes(self) -> list[Node]:
        nodes = hosts(self.site)
        groups = self._groups()
        queues = self._records("bqueues", "-o", "queue_name hosts")
        names = {node.name for node in nodes}
        members = {
            queue.get("QUEUE_NAME", ""): _members(queue.get("HOSTS", ""), groups, names)
            for queue in queues
        }
        for node in nodes:
            node.queues = tuple(queue for queue in members if node.name in members[queue])
        return nodes

    def jobs(self) -> list[QueuedJob]:
        return self._jobs()

    def running(self) -> list[Job]:
        now = time.time()
        return [
            Job(
                job.id, job.user, job.name, job.queues[0], job.nodes, job.submitted, job.start,
                job.start, cores=job.slots, polled=True,
            )
            for job in self._jobs("-r")
            if job.state == "running" and job.start is not None and job.start <= now
        ]  # fmt: skip

    def details(self) -> Details:
        version = _VERSION.search(self.site.output("lsid"))
        return {"version": version[0] if version else ""}

    def _jobs(self, *only: str) -> list[QueuedJob]:
        records = self._records("bjobs", "-u", "all", "-X", *only, "-o", _FIELDS)
        now = datetime.now(UTC)
        try:
            return [_job(record, now) for record in records]
        except (KeyError, ValueError) as error:
            raise SchedulerError(f"cannot read the output of bjobs: {error!r}") from None

    def _records(self, *argv: str) -> list[dict[str, str]]:
        answer = self.site.run(*argv, "-json", env=_PLAIN)
        if _NO_JOBS.fullmatch(answer.complaint):
            return []
        if answer.status:
            raise SchedulerError(f"{argv[0]} exited with {answer.status}: {answer.complaint}")
        try:
            return list(json.loads(answer.stdout, strict=False)["RECORDS"])
        except (ValueError, KeyError, TypeError) as error:
            raise SchedulerError(f"cannot read the output of {argv[0]}: {error}") from None

    def _groups(self) -> dict[str, list[str]]:
        answer = self.site.run("bmgroup", "-r", "-w")
        if answer.status and "group" not in answer.complaint.replace("bmgroup", "").lower():
            raise SchedulerError(f"bmgroup exited with {answer.status}: {answer.complaint}")
        rows = [line.split() for line in answer.stdout.splitlines()[1:]]
        return {row[0]: row[1:] for row in rows if row}


def _members(listed: str, groups: dict[str, list[str]], everyone: set[str]) -> set[str]:
    """The hosts in a queue's `rack1/ wn09+2 others ~wn10`."""
    members: set[str] = set()
    excluded: set[str] = set()
    for word in listed.split() or ["all"]:
        name = re.split("[+/!]", word.lstrip("~"))[0]
        named = set(groups.get(name, [name]))
        if named & {"all", "others", "-"}:
            named = everyone
        (excluded if word.startswith("~") else members).update(named)
    return members - excluded


def _job(record: dict[str, str], now: datetime) -> QueuedJob:
    state = _JOB_STATES[record["STAT"]]
    job_id, name = identity(record["JOBID"], record.get("JOBINDEX") or "0", record["JOB_NAME"])
    waiting = state in ("pending", "held")  # its start time is then an estimate
    nodes, slots = allocation([] if waiting else record["EXEC_HOST"].split(":"))
    return QueuedJob(
        id=job_id,
        user=record["USER"],
        state=state,
        name=name,
        group=record.get("USER_GROUP", ""),
        account=record.get("PROJ_NAME", ""),
        queues=(record["QUEUE"],),
        nodes=nodes,
        slots=slots or int(record.get("MIN_REQ_PROC") or 1),
        submitted=_time(record["SUBMIT_TIME"], now, second=0),
        # The latest it can have been, so that a job never seems to have survived longer.
        start=None if waiting else _time(record["START_TIME"], now, second=59),
        wall_limit=_limit(record.get("RUNTIMELIMIT", "")),
    )


def _time(text: str, now: datetime, second: int) -> int | None:
    """`Dec 28 19:56:03 2025`, or `Dec 28 19:56` where LSB_DISPLAY_YEAR did not get through."""
    if not (match := _TIME.match(text)):
        return None
    year = match[3] or now.year - (_month(match[1]) > now.month)
    wall = datetime.strptime(f"{year} {match[1]} +0000", "%Y %b %d %H:%M %z")
    return int(wall.timestamp()) + int(match[2] or second)


def _month(date: str) -> int:
    return time.strptime(date[:3], "%b").tm_mon


def _limit(text: str) -> int | None:
    """`90.0/host` in minutes, or `01:30:00` with LSB_HMS_TIME_FORMAT."""
    limit = text.partition("/")[0].strip("- ")
    if not limit:
        return None
    return seconds(limit) if ":" in limit else round(float(limit) * 60)


STATE = LsfState
