"""What `batchguard cluster` shows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from batchguard_reports.cluster.load import Load, load_of, placed
from batchguard_schedulers.model import Details, Queue, QueuedJob, distribution
from batchguard_schedulers.state import State, UnsupportedError

T = TypeVar("T")


class User(Struct):
    name: str
    load: Load
    free_slots: int | None  # the most that they could fill now, in any one queue
    queue_length: int | None  # everyone's waiting jobs, in the queues open to them


def if_supported(query: Callable[[], list[T]]) -> list[T] | None:
    try:
        return query()
    except UnsupportedError:
        return None


def summary(state: State, jobs: list[QueuedJob]) -> Details:
    """Leaves out what this scheduler cannot be asked."""
    facts: Details = {"scheduler": state.site.scheduler}
    if (nodes := if_supported(state.nodes)) is not None:
        states = Counter(node.state for node in nodes)
        facts |= {
            "nodes": len(nodes),
            "nodes_up": states["up"],
            "nodes_drained": states["drained"],
            "nodes_down": states["down"],
            "slots": sum(node.slots for node in nodes),
            "used_slots": sum(node.used for node in nodes),
            "free_slots": sum(node.free for node in nodes),
            "cpu_distribution": distribution(node.slots for node in nodes if node.state != "down"),
        }
    if (queues := if_supported(state.queues)) is not None:
        facts["queues"] = len(queues)
    facts["jobs"] = sum(job.tasks for job in jobs)
    facts |= asdict(load_of(jobs))
    facts["users"] = len({job.user for job in jobs})
    return facts | {"details": state.details()}


def queue_loads(queues: list[Queue], jobs: list[QueuedJob]) -> list[tuple[Queue, Load]]:
    loads: defaultdict[str, Load] = defaultdict(Load)
    for job, names in placed(jobs, queues):
        for name in names:
            loads[name].add(job)
    return [(queue, loads[queue.name]) for queue in queues]


def users(queues: list[Queue] | None, jobs: list[QueuedJob], named: Collection[str]) -> list[User]:
    """Those named, whether or not they have jobs; else all who have."""
    loads: defaultdict[str, Load] = defaultdict(Load)
    running: Counter[tuple[str, str]] = Counter()
    waiting: Counter[tuple[str, ...]] = Counter()  # by the queues in which they wait
    for job, names in placed(jobs, queues or []):
        loads[job.user].add(job)
        if job.state == "running":
            running[job.user, "".join(names)] += job.tasks
        elif job.state == "pending":
            waiting[names] += job.tasks

    def user(name: str) -> User:
        if queues is None:
            return User(name, loads[name], None, None)
        usable = {queue.name: queue for queue in queues if queue.users.admits(name)}
        free = (_free(queue, running[name, queue.name]) for queue in usable.values())
        ahead = (count for names, count in waiting.items() if not usable.keys().isdisjoint(names))
        return User(name, loads[name], max(free, default=0), sum(ahead))

    return [user(name) for name in dict.fromkeys(named or sorted(loads))]


def _free(queue: Queue, running: int) -> int:
    if not (queue.accepting and queue.starting):
        return 0
    most = queue.max_running_per_user
    return queue.free if most is None else max(0, min(queue.free, most - running))
