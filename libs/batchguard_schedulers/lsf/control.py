"""Closing and opening a host with badmin."""

from collections.abc import Sequence

from batchguard_schedulers.control import Control, Gate, one_node
from batchguard_schedulers.lsf.hosts import hosts
from batchguard_schedulers.site import SchedulerError


class LsfControl(Control):
    commands = ("badmin", "bhosts")

    def inspect(self, node: str) -> Gate:
        found = hosts(self.site, one_node(node))
        if [host.name for host in found] != [node]:
            raise SchedulerError(f"bhosts does not know {node} as one host")
        return Gate(found[0].state != "up", found[0].reason)

    def drain(self, node: str, reason: str) -> list[str]:
        self._badmin("hclose", reason, node)
        return []

    def release(self, node: str, parts: Sequence[str]) -> None:
        self._badmin("hopen", "released by batchguard", node)

    def _badmin(self, action: str, comment: str, node: str) -> None:
        self.inspect(node)  # badmin would take a host group's name just as well
        self.site.output("badmin", action, "-C", comment, node)


CONTROL = LsfControl
