"""The present state of Torque or PBS Pro."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeVar

from batchguard_schedulers.clock import seconds
from batchguard_schedulers.model import (
    Access,
    Details,
    JobState,
    Node,
    Queue,
    QueuedJob,
    Reservation,
)
from batchguard_schedulers.pbs import queries
from batchguard_schedulers.pbs.hosts import allocation
from batchguard_schedulers.pbs.nodes import count, hosts
from batchguard_schedulers.pbs.queries import Attributes, Listing
from batchguard_schedulers.site import SchedulerError
from batchguard_schedulers.state import State

T = TypeVar("T")

_JOB_STATES: dict[str, JobState] = {
    "Q": "pending",
    "T": "pending",  # in transit
    "H": "held",
    "W": "held",  # until the time that its user gave
    "R": "running",
    "B": "running",  # an array that has begun
    "S": "suspended",
    "U": "suspended",  # while the workstation's owner uses it
    "E": "finishing",
    "C": "finished",
    "F": "finished",
    "X": "finished",  # a task of an array
    "M": "finished",  # moved to another server
}
_TASK = re.compile(r"\[\d+\]")
_PER_NODE = re.compile(r":ppn=(\d+)")
_RESERVED_HOST = re.compile(r"[(+]([\w.-]+)")  # `(a:ncpus=1)+(b[0]:ncpus=1+b[1]:ncpus=1)`


class PbsState(State):
    commands = ("pbsnodes", "qstat")

    def nodes(self) -> list[Node]:
        return self._nodes(queries.queues(self.site))

    def queues(self) -> list[Queue]:
        queues, server = queries.queues(self.site), queries.server(self.site)
        nodes = self._nodes(queues)
        defaults = {key: value for key, value in server.items() if key.startswith("resources_")}
        return _each(queues, lambda name, queue: _queue(name, defaults | queue, nodes))

    def jobs(self) -> list[QueuedJob]:
        listing = queries.jobs(self.site)
        expanded = {_TASK.sub("[]", job_id) for job_id in listing if _TASK.search(job_id)}
        entries: dict[tuple[str, str], QueuedJob] = {}
        for job in _each(listing, _job):
            if job.id in expanded:
                continue
            if job.state in ("pending", "held"):
                job.id = _TASK.sub("[]", job.id)
            if (first := entries.setdefault((job.id, job.state), job)) is not job:
                first.tasks += 1
        return list(entries.values())

    def reservations(self) -> list[Reservation]:
        return _each(queries.reservations(self.site), _reservation)

    def details(self) -> Details:
        server = queries.server(self.site)
        return {"version": server.get("pbs_version", ""), "server": server["name"]}

    def _nodes(self, queues: Listing) -> list[Node]:
        if nodes := hosts(queries.vnodes(self.site), queues):
            return nodes
        raise SchedulerError("pbsnodes listed no node")


def _each(listing: Listing, build: Callable[[str, Attributes], T]) -> list[T]:
    try:
        return [build(name, attributes) for name, attributes in listing.items()]
    except (KeyError, ValueError) as error:
        raise SchedulerError(f"cannot read what the server answered: {error!r}") from None


def _queue(name: str, queue: Attributes, nodes: list[Node]) -> Queue:
    targets = {name, *queue.get("route_destinations", "").split(",")}
    serving = [node for node in nodes if not targets.isdisjoint(node.queues)]
    return Queue(
        name=name,
        accepting=queue.get("enabled") == "True",
        starting=queue.get("started") == "True" and any(node.state == "up" for node in serving),
        slots=sum(node.slots for node in serving),
        free=sum(node.free for node in serving),
        max_wall=_duration(queue.get("resources_max.walltime")),
        default_wall=_duration(queue.get("resources_default.walltime")),
        max_cpu=_duration(queue.get("resources_max.cput")),
        default_cpu=_duration(queue.get("resources_default.cput")),
        max_running=_limit(queue, "max_running", "max_run", "o:PBS_ALL"),
        max_jobs=_limit(queue, "max_queuable", "max_queued", "o:PBS_ALL"),
        max_running_per_user=_limit(queue, "max_user_run", "max_run", "u:PBS_GENERIC"),
        priority=count(queue.get("Priority")),
        users=_access(queue, "user"),
        groups=_access(queue, "group"),
        details={"type": queue.get("queue_type", "")},
    )


def _access(queue: Attributes, kind: str) -> Access:
    """From `+ada@host,-bob`. A bare `+` admits everyone else."""
    enabled = [each for each in ("user", "group") if queue.get(f"acl_{each}_enable") == "True"]
    if kind not in enabled or (len(enabled) == 2 and queue.get("acl_logic_or") == "True"):
        return Access()  # where either list will do, neither shuts anyone out
    entries = [
        entry.strip().partition("@")[0] for entry in queue.get(f"acl_{kind}s", "").split(",")
    ]
    allowed = [entry.lstrip("+") for entry in entries if not entry.startswith("-")]
    barred = [entry[1:] for entry in entries if entry.startswith("-") and entry != "-"]
    return Access(tuple(allowed) if all(allowed) else (), tuple(barred))


def _limit(queue: Attributes, plain: str, by_entity: str, entity: str) -> int | None:
    """A number, or PBS Pro's `[o:PBS_ALL=100],[u:PBS_GENERIC=10]`."""
    match = re.search(rf"\[{entity} *= *(\d+)\]", queue.get(by_entity, ""))
    return count(match[1] if match else queue.get(plain))


def _job(job_id: str, job: Attributes) -> QueuedJob:
    state = _JOB_STATES[job["job_state"]]
    waiting = state in ("pending", "held")  # it may still show the hosts of an earlier attempt
    nodes, cores = allocation("" if waiting else job.get("exec_host", ""))
    return QueuedJob(
        id=job_id,
        user=job.get("euser") or job.get("Job_Owner", "").partition("@")[0],
        state=state,
        name=job.get("Job_Name", ""),
        group=job.get("egroup", ""),
        account=job.get("Account_Name", ""),
        queues=(job["queue"],),
        nodes=nodes,
        slots=cores or _cores_requested(job),
        submitted=_time(job.get("ctime")),
        start=None if waiting else _time(job.get("start_time") or job.get("stime")),
        wall_limit=_duration(job.get("Resource_List.walltime")),
    )


def _cores_requested(job: Attributes) -> int:
    cores = count(job.get("Resource_List.procs")) or 0
    for part in filter(None, job.get("Resource_List.nodes", "").split("+")):
        per_node = _PER_NODE.search(part)
        cores += (count(part.partition(":")[0]) or 1) * (int(per_node[1]) if per_node else 1)
    return max(1, cores, count(job.get("Resource_List.ncpus")) or 0)


def _reservation(name: str, reservation: Attributes) -> Reservation:
    return Reservation(
        id=name,
        start=_time(reservation["reserve_start"]) or 0,
        end=_time(reservation.get("reserve_end")),
        nodes=tuple(dict.fromkeys(_RESERVED_HOST.findall(reservation.get("resv_nodes", "")))),
        user=reservation.get("Reserve_Owner", "").partition("@")[0],
        details={"state": reservation.get("reserve_state", "")},
    )


def _duration(text: str | None) -> int | None:
    return seconds(text) if text else None


def _time(text: str | None) -> int | None:
    if not text or text.isdecimal():
        return count(text)
    return int(datetime.strptime(text, "%a %b %d %H:%M:%S %Y").replace(tzinfo=UTC).timestamp())


STATE = PbsState
