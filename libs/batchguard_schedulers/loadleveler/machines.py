"""Machines in the output of `llstatus -l`, and classes in that of `llclass -l`."""

import re
from collections import Counter
from collections.abc import Iterable

from batchguard_schedulers.loadleveler.commands import cut_off
from batchguard_schedulers.loadleveler.values import limit
from batchguard_schedulers.model import Access, Node, NodeState, Queue

_STATES: dict[str, NodeState] = {
    **dict.fromkeys(["Idle", "Running", "Run", "Busy"], "up"),
    **dict.fromkeys(["Drain", "Drained", "Draining", "Drning", "Flush", "Suspend"], "drained"),
}
# Free and total, as counts or as lists of CPU numbers. A `*` or `+` may follow the name.
_CONSUMABLE = re.compile(r"ConsumableCpus[*+]*+(?:\((\d++), *(\d++)\)|<([\d -]*+)> *<([\d -]*+)>)")
_UNITS = {"kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40}


def _stanzas(text: str, separator: str) -> list[dict[str, str]]:
    """The `key = value` or `key: value` lines of a listing, from each Name to the next."""
    stanzas: list[dict[str, str]] = []
    for line in text.splitlines():
        key, found, value = line.partition(separator)
        if key.strip() == "Name":
            stanzas.append({})
        if found and stanzas:
            stanzas[-1].setdefault(key.strip(), value.strip())
    return stanzas


def _number(text: str | None) -> int | None:
    """None for LoadLeveler's -1, which is no limit."""
    return int(text) if text and text.isdecimal() else None


def _names(text: str) -> tuple[str, ...]:
    """The words of a list, without the count that may follow each: `small(4) large(2)`."""
    return tuple(dict.fromkeys(word.partition("(")[0] for word in text.split()))


def _cpus(numbers: str) -> int:
    ranges = re.findall(r"(\d++)(?:-(\d++))?", numbers)
    return sum(int(last or first) - int(first) + 1 for first, last in ranges)


def _consumable(text: str) -> tuple[int, int] | None:
    """Consumable CPUs in use, and in all."""
    if not (found := _CONSUMABLE.search(text)):
        return None
    free, total = map(int, found.group(1, 2)) if found[1] else map(_cpus, found.group(3, 4))
    return total - free, total


def _memory(text: str) -> int | None:
    found = re.fullmatch(r"(\d++(?:\.\d++)?) *([kmgt]b)?", text)
    return int(float(found[1]) * _UNITS[found[2] or "mb"]) if found else None


def _node(machine: dict[str, str]) -> Node:
    if not machine.get("State"):
        raise cut_off("llstatus")
    classes = _names(machine.get("ConfiguredClasses", ""))
    closed = _names(f"{machine.get('DrainingClasses', '')} {machine.get('DrainedClasses', '')}")
    state = "down" if machine.get("StartdAvail") == "0" else _STATES.get(machine["State"], "down")
    if state == "up" and classes and set(classes) <= set(closed):
        state = "drained"
    tasks = _number(machine.get("Running Tasks") or machine.get("Running")) or 0
    cpus = _number(machine.get("Cpus")) or 0
    starters = _number(machine.get("Max_Starters"))
    consumable = _consumable(machine.get("ConsumableResources", ""))
    consumed, slots = consumable or (0, cpus if starters is None else starters)
    return Node(
        name=machine["Name"],
        state=state,
        slots=slots,
        used=slots if machine["State"] == "Busy" else min(slots, max(consumed, tasks)),
        queues=classes,
        memory=_memory(machine.get("Memory", "")),
        details={
            "startd": machine["State"],
            "cpus": cpus,
            "running_tasks": tasks,
            "consumable_cpus": consumable and slots,
            "consumed_cpus": consumable and consumed,
            "drained_classes": closed,
        },
    )


def nodes(text: str) -> list[Node]:
    if not (machines := _stanzas(text, "=")):
        raise cut_off("llstatus")
    return [_node(machine) for machine in machines]


def open_classes(node: Node) -> list[str]:
    closed = node.details["drained_classes"]
    assert isinstance(closed, tuple)
    return [name for name in node.queues if node.state == "up" and name not in closed]


def _queue(fields: dict[str, str], room: Counter[str]) -> Queue:
    name = fields["Name"]
    free, slots = _number(fields.get("Free_slots")), _number(fields.get("Maximum_slots"))
    if free is None or slots is None:
        raise cut_off("llclass")
    running = _number(fields.get("Maxjobs"))
    running = slots if running is None else running
    per_user = re.search(r"\bmaxjobs\((\d++)\)", fields.get("User default", ""))
    default = fields.get("Default_wall_clock_limit") or fields.get("Def_wall_clock_limit", "")
    return Queue(
        name=name,
        starting=name in room,
        slots=slots,
        free=min(free, room[name]),
        max_wall=limit(fields.get("Wall_clock_limit", "")),
        default_wall=limit(default),
        max_cpu=limit(fields.get("Job_cpu_limit", "")) or limit(fields.get("Cpu_limit", "")),
        max_running=running,
        max_running_per_user=int(per_user[1]) if per_user else running,
        priority=_number(fields.get("Priority")),
        users=Access(
            _names(fields.get("Include_Users", "")), _names(fields.get("Exclude_Users", ""))
        ),
        details={"free_slots": free, "comment": fields.get("Class_comment", "")},
    )


def queues(text: str, machines: Iterable[Node]) -> list[Queue]:
    """A class has no more free slots than the machines that are open to it."""
    room: Counter[str] = Counter()
    for node in machines:
        room.update(dict.fromkeys(open_classes(node), node.free))
    # With its last line unfinished, a listing that ends in a number may have lost digits.
    if not (classes := _stanzas(text, ":")) or text[-1].isdigit():
        raise cut_off("llclass")
    return [_queue(fields, room) for fields in classes]
