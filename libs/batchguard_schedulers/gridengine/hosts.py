"""Execution hosts and their queue instances, from `qhost`."""

from xml.etree.ElementTree import Element

from msgspec import Struct

from batchguard_schedulers.gridengine.client import elements, named, output, reading
from batchguard_schedulers.gridengine.units import amount
from batchguard_schedulers.model import Node, NodeState
from batchguard_schedulers.site import Site

# States that keep jobs out until someone acts. Load alarms (a, A) and subordination (S) pass.
_STOPPED = {
    "u": "not responding",
    "E": "in error",
    "c": "ambiguous configuration",
    "d": "disabled",
    "D": "disabled by calendar",
    "s": "suspended",
    "C": "suspended by calendar",
    "o": "orphaned",
}


class Instance(Struct):
    """One queue on one host."""

    queue: str
    slots: int
    used: int
    state: str  # a letter a condition

    @property
    def disabled(self) -> bool:
        return "d" in self.state

    @property
    def open(self) -> bool:
        return _STOPPED.keys().isdisjoint(self.state)


class Host(Struct):
    name: str
    instances: list[Instance]
    values: dict[str, str]
    spare: int | None  # what is left of a limit on the slots of all its queues together

    @property
    def used(self) -> int:
        return sum(instance.used for instance in self.instances)

    @property
    def disabled(self) -> bool:
        return all(instance.disabled for instance in self.instances)

    def capped(self, slots: int) -> int:
        return slots if self.spare is None else min(slots, self.used + self.spare)

    def free(self, instance: Instance) -> int:
        room = 0 if instance.state else max(0, instance.slots - instance.used)
        return room if self.spare is None else min(room, self.spare)

    def node(self) -> Node:
        letters = {letter for instance in self.instances for letter in instance.state}
        opened = [instance for instance in self.instances if instance.open]
        broken = not self.disabled and not letters.isdisjoint("uEc")
        state: NodeState = "up" if opened else "down" if broken else "drained"
        # Where only some queues are stopped, their idle slots are no capacity.
        slots = sum(each.slots if each.open or not opened else each.used for each in self.instances)
        memory = self.values.get("mem_total", "-")
        return Node(
            name=self.name,
            state=state,
            slots=self.capped(slots),
            used=self.used,
            queues=tuple(instance.queue for instance in opened or self.instances),
            memory=None if memory == "-" else int(amount(memory)),
            reason="" if opened else ", ".join(v for k, v in _STOPPED.items() if k in letters),
            details={
                **{key: value for key, value in self.values.items() if value != "-"},
                "states": {each.queue: each.state for each in self.instances if each.state},
            },
        )


def hosts(site: Site, *selection: str) -> list[Host]:
    """The hosts that have a queue."""
    xml = output(site, "qhost", "-q", "-F", "slots", "-xml", *selection)
    with reading("qhost"):
        return [host for host in map(_host, elements(xml, "qhost", "host")) if host.instances]


def _host(element: Element) -> Host:
    instances = []
    for queue in element.findall("queue"):
        values = named(queue, "queuevalue")
        slots, used = int(values["slots"]), int(values["slots_used"])
        instances.append(Instance(queue.attrib["name"], slots, used, values["state_string"]))
    left = element.findtext("resourcevalue[@name='slots'][@dominance='hc']")
    spare = max(0, int(amount(left))) if left else None
    return Host(element.attrib["name"], instances, named(element, "hostvalue"), spare)
