"""Nodes, partitions and reservations, as `scontrol show` prints them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from batchguard_schedulers.model import Access, Node, NodeState, Queue, Reservation
from batchguard_schedulers.site import SchedulerError
from batchguard_schedulers.slurm.attempts import hosts
from batchguard_schedulers.slurm.times import Times, time_limit

QOS_FIELDS = "Name,GrpJobs,GrpSubmit,MaxJobsPU,MaxWall"
_CLOSED = frozenset(
    ("DOWN", "DRAIN", "DRAINED", "DRAINING", "FAIL", "FAILING", "FUTURE", "INVALID_REG",
     "REBOOT_ISSUED")
)  # fmt: skip
_DEAD = frozenset(("DOWN", "FUTURE", "NOT_RESPONDING", "UNKNOWN", "ERROR"))
_PAIR = re.compile(r"(?<!\S)(\w+)=(\S*)")
_REASON = re.compile(r"^   Reason=(.*?)(?: \[[^\[\]@]*@[^\[\]]*\])?$((?:\n {4,}.*)*)", re.MULTILINE)


@contextmanager
def reading(command: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise SchedulerError(f"the output of {command} lacks {error}") from None
    except ValueError as error:
        raise SchedulerError(f"cannot read the output of {command}: {error}") from None


def _entries(output: str, key: str) -> Iterator[tuple[dict[str, str], str]]:
    """Each entry's pairs and text. The first of a key wins: administrators' free text is last."""
    if output and not output.endswith("\n"):
        raise ValueError("it is cut off")
    for entry in re.split(f"^(?={key}=)", output, flags=re.MULTILINE)[1:]:
        yield dict(reversed(_PAIR.findall(entry))), entry


def _listed(text: str) -> tuple[str, ...]:
    return () if text in ("", "(null)") else tuple(text.split(","))


def _flags(state: str) -> set[str]:
    return set(re.findall("[A-Z_]+", state.replace("*", "+NOT_RESPONDING")))


def is_closed(node: Node) -> bool:
    """Someone has drained it or set it down; a node that is only silent or reserved is open."""
    return not _CLOSED.isdisjoint(_flags(str(node.details["state"])))


def nodes_in(output: str) -> list[Node]:
    nodes = []
    with reading("scontrol show node"):
        for pairs, text in _entries(output, "NodeName"):
            flags = _flags(pairs["State"])
            state: NodeState = "up"
            if flags & _DEAD:
                state = "down"
            elif flags & _CLOSED or flags & {"MAINT", "MAINTENANCE"}:
                state = "drained"
            reason = _REASON.search(text)
            features = _listed(pairs.get("ActiveFeatures", ""))
            node = Node(
                name=pairs["NodeName"],
                state=state,
                slots=int(pairs.get("CPUEfctv") or pairs["CPUTot"]),
                used=int(pairs["CPUAlloc"]),
                queues=_listed(pairs.get("Partitions", "")),
                memory=int(pairs["RealMemory"]) * 2**20,
                reason=re.sub(r"\n +", " ", reason[1] + reason[2]) if reason else "",
                details={"state": pairs["State"], "features": features},
            )
            nodes.append(node)
        if not nodes:
            raise ValueError("it lists no node")
    return nodes


def queues_in(output: str, nodes: Sequence[Node]) -> list[Queue]:
    """A node counts in each of its partitions, so their slots add up to more than the cluster's."""
    members: dict[str, list[Node]] = {}
    for node in nodes:
        for name in node.queues:
            members.setdefault(name, []).append(node)
    queues = []
    with reading("scontrol show partition"):
        for pairs, _ in _entries(output, "PartitionName"):
            own, state = members.get(pairs["PartitionName"], []), pairs["State"]
            max_wall = time_limit(pairs["MaxTime"])
            queue = Queue(
                name=pairs["PartitionName"],
                accepting=state in ("UP", "DOWN"),
                starting=state in ("UP", "DRAIN") and any(node.state == "up" for node in own),
                slots=sum(node.slots for node in own),
                free=sum(node.free for node in own),
                max_wall=max_wall,
                default_wall=time_limit(pairs["DefaultTime"]) or max_wall,
                priority=int(pairs["PriorityTier"]),
                groups=_access(pairs, "Groups"),
                accounts=_access(pairs, "Accounts"),
                details={
                    "state": state,
                    "default": pairs["Default"] == "YES",
                    "qos": None if pairs["QoS"] == "N/A" else pairs["QoS"],
                },
            )
            queues.append(queue)
        if not queues:
            raise ValueError("it lists no partition")
    return queues


def _access(pairs: dict[str, str], whom: str) -> Access:
    """Slurm ignores a Deny list where there is an Allow list."""
    allowed = pairs.get(f"Allow{whom}", "ALL")
    if allowed.upper() != "ALL":
        return Access(allowed=_listed(allowed))
    return Access(barred=_listed(pairs.get(f"Deny{whom}", "")))


def apply_qos(queues: Sequence[Queue], output: str) -> None:
    """Add the limits of each partition's QOS, given as rows of QOS_FIELDS."""
    with reading("sacctmgr show qos"):
        table = {name: limits for name, *limits in (line.split("|") for line in output.split())}
        for queue in queues:
            if qos := queue.details["qos"]:
                *counts, wall = table[str(qos).lower()]
                queue.max_running, queue.max_jobs, queue.max_running_per_user = (
                    int(count) if count else None for count in counts
                )
                if longest := time_limit(wall):
                    queue.max_wall = min(longest, queue.max_wall or longest)
                    queue.default_wall = min(longest, queue.default_wall or longest)


def reservations_in(output: str, times: Times) -> list[Reservation]:
    with reading("scontrol show reservation"):
        return [
            Reservation(
                id=pairs["ReservationName"],
                start=min(times.readings(pairs["StartTime"])),
                end=max(times.readings(pairs["EndTime"]), default=None),
                nodes=hosts(pairs["Nodes"]),
                user=",".join(_listed(pairs["Users"])),
                details={
                    "accounts": _listed(pairs["Accounts"]),
                    "flags": _listed(pairs["Flags"]),
                    "state": pairs["State"],
                },
            )
            for pairs, _ in _entries(output, "ReservationName")
        ]
