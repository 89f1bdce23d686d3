"""The pool's nodes, and the jobs of the schedd whose history is read."""

from collections import defaultdict
from collections.abc import Iterator

from batchguard_events.jobs import Job
from batchguard_schedulers.htcondor.classads import Ad, ad_of, integer, pattern_for, string
from batchguard_schedulers.htcondor.jobads import IDENTITY, RUNNING, identified
from batchguard_schedulers.htcondor.slots import QUERY, Slot, gate, read_slots
from batchguard_schedulers.model import Details, JobState, Node, QueuedJob
from batchguard_schedulers.site import SchedulerError
from batchguard_schedulers.state import State

_LISTED = (*IDENTITY, "AllowedJobDuration", "AllowedExecuteDuration", "HoldReason", "GlobalJobId")
_ATTRIBUTES = pattern_for(_LISTED)
_STATES: dict[int | None, JobState] = {
    1: "pending", 2: "running", 3: "finishing", 4: "finished", 5: "held", 6: "finishing",
    7: "suspended",
}  # fmt: skip
_ON_A_NODE = (2, 6, 7)


class HTCondorState(State):
    commands = ("condor_status", "condor_q", "condor_version")

    def nodes(self) -> list[Node]:
        machines = defaultdict(list)
        for slot in read_slots(self.site.output("condor_status", *QUERY)):
            machines[slot.machine].append(slot)
        if not machines:  # as after a restart of the collector, until the nodes report again
            raise SchedulerError("the collector knows no execute node")
        return [_node(name, slots) for name, slots in sorted(machines.items())]

    def jobs(self) -> list[QueuedJob]:
        return [_queued(ad, job) for ad, job in self._queue(_LISTED)]

    def running(self) -> list[Job]:
        listed = self._queue(IDENTITY, "-constraint", f"JobStatus == {RUNNING}")
        jobs = [job for _, job in listed if job.nodes and job.start is not None]
        for job in jobs:
            job.polled = True
        return jobs

    def details(self) -> Details:
        words = self.site.output("condor_version").split()
        if len(words) < 2 or words[0] != "$CondorVersion:":
            raise SchedulerError("cannot read the output of condor_version")
        return {"version": words[1]}

    def _queue(self, names: tuple[str, ...], *only: str) -> Iterator[tuple[Ad, Job]]:
        command = ("condor_q", "-allusers", *only, "-long", "-attributes", ",".join(names))
        return _read_queue(self.site.output(*command))


def _read_queue(text: str) -> Iterator[tuple[Ad, Job]]:
    *bodies, rest = text.split("\n\n")
    if rest.strip():
        raise SchedulerError(f"the output of condor_q is cut off at {rest[-100:]!r}")
    for body in filter(str.strip, bodies):
        ad = ad_of(_ATTRIBUTES.findall("\n" + body))
        on_a_node = integer(ad.get("jobstatus")) in _ON_A_NODE
        try:
            job = identified(ad, ad.get("remotehost"))
        except ValueError:  # an owner's nonsense in one job must not hide the queue
            ad = {
                name: ad[name] for name in ad.keys() & {"clusterid", "procid", "owner", "jobstatus"}
            }
            try:
                job = identified(ad, None)
            except ValueError as error:
                raise SchedulerError(f"cannot read the output of condor_q: {error}") from None
        if not on_a_node:
            job.nodes, job.start = (), None
        yield ad, job


def _queued(ad: Ad, job: Job) -> QueuedJob:
    get = ad.get
    details = {"global_id": string(get("globaljobid")), "hold_reason": string(get("holdreason"))}
    return QueuedJob(
        id=job.id,
        user=job.user,
        state=_STATES.get(integer(get("jobstatus")), "pending"),
        name=job.name,
        account=job.queue,
        queues=(job.queue,) if job.queue else (),
        nodes=job.nodes,
        slots=job.cores,
        submitted=job.submitted,
        start=job.start,
        wall_limit=integer(get("allowedjobduration")) or integer(get("allowedexecuteduration")),
        details={name: value for name, value in details.items() if value},
    )


def _node(name: str, slots: list[Slot]) -> Node:
    way_in = gate(slots)
    offline = all(slot.offline for slot in slots)
    return Node(
        name=name,
        state="down" if offline else "drained" if way_in.closed else "up",
        slots=sum(slot.cpus for slot in slots),
        used=sum(slot.cpus for slot in slots if slot.state in ("Claimed", "Matched", "Preempting")),
        memory=sum(slot.megabytes for slot in slots) * 2**20,
        reason=way_in.reason,
    )


STATE = HTCondorState
