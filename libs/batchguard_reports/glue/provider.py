"""The attributes of GlueCE and GlueVOView entries."""

from collections import defaultdict
from collections.abc import Iterator

from batchguard_reports.cluster.load import Load, placed
from batchguard_reports.glue.config import GlueConfig
from batchguard_reports.glue.entries import Entry, as_ldif, static_entries
from batchguard_reports.glue.vos import Membership
from batchguard_schedulers.model import Queue
from batchguard_schedulers.state import State

Attributes = dict[str, object]

UNLIMITED = 999_999_999  # to a broker, a limit of 0 would rule out every job
NEVER = 99_999_999  # seconds
ASSUMED_WALL = 2 * 86_400  # seconds that a job may take where nothing limits it


def publish(config: GlueConfig, state: State) -> bytes:
    """The whole LDIF, or an error."""
    entries = static_entries(config.ldif_file, config.vos)
    return as_ldif(_records(entries, Membership(config, state.site.scheduler), state))


def _records(
    entries: list[Entry], members: Membership, state: State
) -> Iterator[tuple[str, Attributes]]:
    queues = {queue.name: queue for queue in state.queues()}
    shut = {name: members.shut_out(queue) for name, queue in queues.items()}
    loads: defaultdict[tuple[str, str | None], Load] = defaultdict(Load)  # VO None is everyone
    jobs = state.jobs()
    for job, names in placed(jobs, list(queues.values())):
        vo = members.of(job)
        for name in names:
            if job.state == "running" or vo not in shut.get(name, ()):
                loads[name, None].add(job)
                if vo:
                    loads[name, vo].add(job)
    down = {node.name for node in state.nodes() if node.state == "down"}
    working = {  # a dead node's jobs stay listed as running
        name
        for job in jobs
        if job.state == "running" and down.isdisjoint(job.nodes)
        for name in job.queues
    }
    system: Attributes = {
        "GlueCEInfoLRMSType": state.site.scheduler.replace("gridengine", "SGE"),
        "GlueCEInfoLRMSVersion": state.details().get("version", ""),
    }
    for entry in entries:
        name = entry.queue(queues)
        queue = queues.get(name) or Queue(name=name, accepting=False, starting=False)
        whole = loads[name, None]
        status = _status(queue, whole, name in working)
        is_open = status == "Production" and entry.vo not in shut[name]
        free = _free(queue, whole) if is_open else 0
        worst = _worst_wait(queue, whole, free) if is_open else NEVER
        attributes = _state(loads[name, entry.vo], free, worst)
        if entry.vo is None:
            attributes |= system | _policy(queue)
            attributes |= {"GlueCEStateStatus": status, "GlueCEStateFreeCPUs": free}
        yield entry.dn, dict(sorted(attributes.items()))


def _status(queue: Queue, load: Load, working: bool) -> str:
    if queue.accepting and queue.starting:
        return "Production"
    return "Draining" if working or (load.waiting and queue.starting) else "Closed"


def _free(queue: Queue, load: Load) -> int:
    if queue.max_running is None:
        return queue.free
    return max(0, min(queue.free, queue.max_running - load.running))


def _worst_wait(queue: Queue, load: Load, free: int) -> int:
    """Seconds until a new job starts, if every job before it uses all the time it may."""
    if free:
        return 0
    width = queue.slots if queue.max_running is None else min(queue.slots, queue.max_running)
    if not width:
        return NEVER
    # With no job of its own, a full queue still waits for those of another on its nodes.
    ahead = max(1, load.running + load.waiting)
    return min(NEVER, ahead * (queue.max_wall or ASSUMED_WALL) // width)


def _state(load: Load, free: int, worst: int) -> Attributes:
    return {
        "GlueCEStateRunningJobs": load.running,
        "GlueCEStateWaitingJobs": load.waiting,
        "GlueCEStateTotalJobs": load.running + load.waiting,
        "GlueCEStateFreeJobSlots": free,
        "GlueCEStateWorstResponseTime": worst,
        "GlueCEStateEstimatedResponseTime": worst // 2,
    }


def _policy(queue: Queue) -> Attributes:
    running = queue.slots if queue.max_running is None else queue.max_running
    return {
        "GlueCEInfoTotalCPUs": queue.slots,
        "GlueCEPolicyAssignedJobSlots": queue.slots,
        "GlueCEPolicyMaxRunningJobs": running,
        "GlueCEPolicyMaxTotalJobs": UNLIMITED if queue.max_jobs is None else queue.max_jobs,
        "GlueCEPolicyMaxWallClockTime": _minutes(queue.max_wall),
        "GlueCEPolicyMaxCPUTime": _minutes(queue.max_cpu),
    }


def _minutes(limit: int | None) -> int:
    return UNLIMITED if limit is None else min(UNLIMITED, max(1, limit // 60))
