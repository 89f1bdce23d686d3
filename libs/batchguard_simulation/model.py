"""A simulated cluster, its work and its faults."""

from dataclasses import dataclass, field
from typing import NamedTuple

EPOCH = 1_780_000_000
HOUR = 3600
CANCELLED = 271
OUT_OF_TIME = 143


@dataclass(frozen=True)
class Site:
    """The shape of a cluster and of its work."""

    slots: tuple[int, ...]  # per node
    users: int
    load: float  # offered work over capacity
    runtime: int  # median seconds of a typical program
    fair_share: bool = True
    pack: bool = True  # fill the first free node, else the emptiest
    cycle: int = 10  # seconds between scheduling passes
    broken_share: float = 0.03  # batches whose jobs all fail by their own fault
    wide_share: float = 0.0  # batches of jobs that span several nodes
    limit: int = 96 * HOUR  # wall time at which any job is killed


@dataclass
class Batch:
    """Jobs that one user submits together."""

    user: str
    name: str
    count: int
    runtime: float
    spread: float = 0.5
    fail_rate: float = 0.02
    fail_after: float | None = None  # seconds; None fails anywhere in the run
    width: int = 1
    throttle: int = 10**9
    cancel_at: int | None = None
    submitted: int = 0
    running: int = 0


@dataclass(frozen=True)
class Fault:
    """What some nodes do, for a while, to the jobs that start on them."""

    nodes: frozenset[int]
    start: int
    end: int
    after: tuple[int, int]  # seconds into the job
    status: int = 1
    share: float = 1.0
    nodes_to_blame: bool = True
    hangs: bool = False  # the job lasts `after` even if it would have ended sooner


@dataclass
class Scenario:
    site: Site
    hours: int
    faults: list[Fault] = field(default_factory=list)
    extra: list[Batch] = field(default_factory=list)


class Run(NamedTuple):
    """One job as it really went."""

    number: int
    user: str
    name: str
    queue: str
    nodes: tuple[str, ...]
    submitted: int
    start: int
    end: int
    status: int  # as Torque gives it: CANCELLED, OUT_OF_TIME, or negative if the launch failed
    limit: int  # requested wall time, in seconds
    killed_by: str | None = None  # the faulty node; never written to a log


def node_name(index: int) -> str:
    return f"wn{index + 1:04d}.example.org"
