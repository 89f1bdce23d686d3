"""A cluster's present state, the same for every scheduler.

Times are epoch seconds, durations seconds and memory bytes. None is "unknown" or "no limit".
`details` holds what only one scheduler knows.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

NodeState = Literal["up", "drained", "down"]
JobState = Literal["pending", "held", "running", "suspended", "finishing", "finished"]
Details = dict[str, object]


class Node(Struct, kw_only=True):
    name: str
    state: NodeState
    slots: int
    used: int = 0
    queues: tuple[str, ...] = ()
    memory: int | None = None
    reason: str = ""
    details: Details = {}

    @property
    def free(self) -> int:
        return max(0, self.slots - self.used) if self.state == "up" else 0


def distribution(slots: Iterable[int]) -> str:
    """How many nodes there are of each size, in ARC's spelling: `8cpu:12 32cpu:4`."""
    return " ".join(f"{size}cpu:{count}" for size, count in sorted(Counter(slots).items()) if size)


class Access(Struct, frozen=True):
    """Who may use a queue."""

    allowed: tuple[str, ...] = ()  # empty is everyone
    barred: tuple[str, ...] = ()

    def admits(self, name: str) -> bool:
        return name not in self.barred and (not self.allowed or name in self.allowed)


class Queue(Struct, kw_only=True):
    name: str
    accepting: bool = True  # jobs can be submitted
    starting: bool = True  # jobs can start: it is not stopped, and has a live node
    slots: int = 0  # on all its nodes
    free: int = 0  # on nodes that are up
    max_wall: int | None = None
    default_wall: int | None = None
    max_cpu: int | None = None
    default_cpu: int | None = None
    max_running: int | None = None
    max_jobs: int | None = None  # running and waiting
    max_running_per_user: int | None = None
    priority: int | None = None
    users: Access = Access()
    groups: Access = Access()  # Unix groups
    accounts: Access = Access()  # Grid Engine's projects
    details: Details = {}


class QueuedJob(Struct, kw_only=True):
    id: str  # as the finish record will spell it
    user: str
    state: JobState
    name: str = ""
    group: str = ""
    account: str = ""
    queues: tuple[str, ...] = ()  # the one it runs in, or all it may run in
    nodes: tuple[str, ...] = ()
    slots: int = 1  # for each task
    tasks: int = 1  # a waiting array is one entry
    submitted: int | None = None
    start: int | None = None
    wall_limit: int | None = None
    details: Details = {}


class Reservation(Struct, kw_only=True):
    """Nodes set aside, for a waiting job or under a name."""

    id: str
    start: int
    end: int | None
    nodes: tuple[str, ...]
    user: str = ""
    details: Details = {}
