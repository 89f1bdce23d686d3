"""Draining a machine's startd with llctl. LoadLeveler keeps no reason for it."""

import time
from collections.abc import Sequence

from batchguard_schedulers.control import Control, Gate, one_node
from batchguard_schedulers.loadleveler import machines
from batchguard_schedulers.loadleveler.commands import ask
from batchguard_schedulers.model import Node
from batchguard_schedulers.site import SchedulerError

_WAITS = (0.25, 0.5, 1, 2, 4)


class LoadLevelerControl(Control):
    keeps_reason = False
    commands = ("llstatus", "llctl")

    def inspect(self, node: str) -> Gate:
        return Gate(closed=self._machine(node).state != "up")

    def drain(self, node: str, reason: str) -> list[str]:
        """Where someone has drained some classes, only the others are ours to drain and resume."""
        machine = self._machine(node)
        if machine.state != "up":
            raise SchedulerError(f"{node} is already closed")
        classes = machines.open_classes(machine) if machine.details["drained_classes"] else []
        self._order(node, "drain", classes)
        return classes

    def release(self, node: str, parts: Sequence[str]) -> None:
        self._order(node, "resume", parts)

    def _order(self, node: str, verb: str, classes: Sequence[str]) -> None:
        ask(self.site, "llctl", "-h", one_node(node), verb, "startd", *classes)
        # llctl only sends the order; llstatus shows it once the startd has reported back.
        for wait in _WAITS:
            if self.inspect(node).closed == (verb == "drain"):
                return
            time.sleep(wait)

    def _machine(self, node: str) -> Node:
        listed = machines.nodes(ask(self.site, "llstatus", "-l", one_node(node)))
        for machine in listed:
            if node in (machine.name, machine.name.partition(".")[0]):
                return machine
        raise SchedulerError(f"llstatus does not list {node}")


CONTROL = LoadLevelerControl
