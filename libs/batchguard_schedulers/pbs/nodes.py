"""Hosts, from Torque's nodes or PBS Pro's vnodes, and the queues that they serve."""

import re
from collections import defaultdict

from batchguard_schedulers.model import Node, NodeState
from batchguard_schedulers.pbs.hosts import slot_count
from batchguard_schedulers.pbs.queries import Attributes, Listing
from batchguard_schedulers.site import SchedulerError

_DOWN = {"down", "state-unknown", "stale", "unresolvable"}
_OFFLINE = {"offline", "offline_by_mom", "maintenance"}
_TAKEN = {"job-exclusive", "resv-exclusive", "reserve", "busy"}
_BUSY_SLOTS = re.compile(r"(?:^|, *+)(\d[\d,-]*+)/")  # Torque: `0-3,7/12.server,4/13.server`
_PHYSICAL_MEMORY = re.compile(r"physmem=(\w+)")
_SIZE = re.compile(r"(\d+)([kmgtp]?)([bw]?)")


def hosts(vnodes: Listing, queues: Listing) -> list[Node]:
    parts = defaultdict(list)
    for name, vnode in vnodes.items():
        if "state" not in vnode:
            raise SchedulerError(f"pbsnodes gave no state for {name}")
        parts[vnode.get("resources_available.host", name)].append(vnode)
    dedicated = {vnode["queue"] for vnode in vnodes.values() if "queue" in vnode}
    needs = {
        name: _needs(name, queue, name in dedicated)
        for name, queue in queues.items()
        if not queue.get("queue_type", "").lower().startswith("r")  # routing queues run nothing
    }
    return [_host(name, its_parts, needs) for name, its_parts in parts.items()]


def _host(name: str, parts: list[Attributes], needs: dict[str, list[tuple[str, str]]]) -> Node:
    states = {state for part in parts for state in _states(part)}
    # One closed vnode closes the host: opening a host opens every vnode, whoever closed it.
    state: NodeState = "down" if states & _DOWN else "drained" if states & _OFFLINE else "up"
    notes = (part.get("note") or part.get("comment") for part in parts)
    return Node(
        name=name,
        state=state,
        slots=sum(map(_slots, parts)),
        used=sum(map(_used, parts)),
        queues=tuple(queue for queue in needs if any(_meets(part, needs[queue]) for part in parts)),
        memory=sum(map(_memory, parts)) or None,
        reason=" / ".join(dict.fromkeys(filter(None, notes))),
        details={"state": ",".join(sorted(states))},
    )


def _needs(name: str, queue: Attributes, dedicated: bool) -> list[tuple[str, str]]:
    """The attributes of a node that serves this queue, each with a value that it must list."""
    needs = [("queue", name if dedicated else "")]
    for key, value in queue.items():
        if key == "resources_default.neednodes":
            needs += [("properties", word) for word in value.split(":") if word[:1].isalpha()]
        elif key.startswith("default_chunk.") and value[:1].isalpha() and value != "False":
            needs.append((key.replace("default_chunk", "resources_available"), value))
    return [(key, value) for key, value in needs if "=" not in value]


def _meets(vnode: Attributes, needs: list[tuple[str, str]]) -> bool:
    return all(value in vnode.get(key, "").split(",") for key, value in needs)


def _states(vnode: Attributes) -> set[str]:
    return {state.strip() for state in vnode["state"].lower().split(",")}


def _slots(vnode: Attributes) -> int:
    return count(vnode.get("np") or vnode.get("resources_available.ncpus")) or 0


def _used(vnode: Attributes) -> int:
    if _states(vnode) & _TAKEN:
        return _slots(vnode)
    if "np" in vnode:
        return sum(map(slot_count, _BUSY_SLOTS.findall(vnode.get("jobs", ""))))
    return count(vnode.get("resources_assigned.ncpus")) or 0


def _memory(vnode: Attributes) -> int:
    physical = _PHYSICAL_MEMORY.search(vnode.get("status", ""))
    size = physical[1] if physical else vnode.get("resources_available.mem", "")
    if not (match := _SIZE.fullmatch(size.lower())):
        return 0
    return int(match[1]) * (8 if match[3] == "w" else 1) << 10 * " kmgtp".index(match[2] or " ")


def count(text: str | None) -> int | None:
    """None if unset, or if a vnode only points to another's resource."""
    return int(text) if text and text.removeprefix("-").isdecimal() else None
