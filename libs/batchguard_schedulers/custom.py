"""Site-defined commands. Each takes the place of the scheduler's own; the rest stay."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import get_args

from msgspec import Struct

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.control import Control, Gate, one_node
from batchguard_schedulers.model import Node, NodeState, Reservation
from batchguard_schedulers.site import SchedulerError, Site
from batchguard_schedulers.state import State

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_STATES: dict[str, NodeState] = {state: state for state in get_args(NodeState)}


class Commands(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """Argument lists, in which `{node}` and `{reason}` are filled in. No shell sees them."""

    nodes: tuple[str, ...] = ()  # prints `NAME up|drained|down [QUEUE,...]`, a line a node
    inspect: tuple[str, ...] = ()  # prints `open`, or `closed [REASON]`
    drain: tuple[str, ...] = ()
    release: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            template = getattr(self, name)
            needed = set() if name == "nodes" or not template else {"node"}
            allowed = needed | ({"reason"} if name == "drain" else set())
            if unknown := _placeholders(template) - allowed:
                raise ValueError(f"the `{name}` command cannot use {{{min(unknown)}}}")
            if needed - _placeholders(template):
                raise ValueError(f"the `{name}` command must name its {{node}}")
            if _placeholders(template[:1]):
                raise ValueError(f"the `{name}` command must be a list of words, the program first")


def _placeholders(template: Sequence[str]) -> set[str]:
    return {name for word in template for name in _PLACEHOLDER.findall(word)}


def read_nodes(text: str) -> list[Node]:
    nodes = []
    for line in filter(str.strip, text.splitlines()):
        name, *rest = line.replace(",", " ").split() or [""]
        if not rest or rest[0].lower() not in _STATES:
            raise SchedulerError(f"the nodes command printed {line[:80]!r}, not NAME STATE QUEUES")
        state = _STATES[rest[0].lower()]
        nodes.append(Node(name=name, state=state, slots=1, queues=tuple(rest[1:])))
    return nodes


def read_gate(text: str) -> Gate:
    word, *reason = text.split() or [""]
    if word.lower() not in ("open", "closed"):
        raise SchedulerError(f"the inspect command printed {text[:80]!r}, not open or closed")
    return Gate(word.lower() == "closed", " ".join(reason))


class SiteControl(Control):
    def __init__(self, site: Site, templates: Commands) -> None:
        super().__init__(site)
        self.templates = templates

    @cached_property
    def builtin(self) -> Control:
        return control_of(self.site)

    @property
    def shows_reason(self) -> bool:
        """Whether the reason given to `drain` should come back from `inspect`."""
        inspect, drain = self.templates.inspect, self.templates.drain
        written = "reason" in _placeholders(drain) if drain else self.builtin.keeps_reason
        return written and (bool(inspect) or self.builtin.keeps_reason)

    def programs(self) -> list[str]:
        """What inspecting, draining and releasing run."""
        own = self.templates.inspect, self.templates.drain, self.templates.release
        names = [template[0] for template in own if template]
        return list(dict.fromkeys(names if all(own) else [*names, *self.builtin.commands]))

    def inspect(self, node: str) -> Gate:
        if not self.templates.inspect:
            return self.builtin.inspect(one_node(node))
        return read_gate(self._run(self.templates.inspect, node))

    def drain(self, node: str, reason: str) -> list[str]:
        if not self.templates.drain:
            return self.builtin.drain(one_node(node), reason)
        self._run(self.templates.drain, node, reason)
        return []

    def release(self, node: str, parts: Sequence[str]) -> None:
        if self.templates.release:
            self._run(self.templates.release, node)
        else:
            self.builtin.release(one_node(node), parts)

    def confirmed(
        self, node: str, job_ids: Sequence[str], since: int = 0, succeeded: bool | None = None
    ) -> list[str]:
        return self.builtin.confirmed(one_node(node), job_ids, since, succeeded)

    def _run(self, template: Sequence[str], node: str, reason: str = "") -> str:
        values = {"node": one_node(node), "reason": reason}
        return self.site.output(
            *(_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in template)
        )


class SiteState(State):
    """What acting needs to know of a cluster."""

    def __init__(self, site: Site, templates: Commands) -> None:
        super().__init__(site)
        self.templates = templates

    def nodes(self) -> list[Node]:
        if not self.templates.nodes:
            return state_of(self.site).nodes()
        return read_nodes(self.site.output(*self.templates.nodes))

    def reservations(self) -> list[Reservation]:
        return state_of(self.site).reservations()
