"""Marking a node offline with pbsnodes."""

from collections.abc import Sequence

from batchguard_schedulers.control import Control, Gate, one_node
from batchguard_schedulers.pbs import queries
from batchguard_schedulers.pbs.nodes import hosts
from batchguard_schedulers.site import SchedulerError

_LONGEST_COMMENT = 79  # PBS Pro drops the rest


class PbsControl(Control):
    commands = ("pbsnodes",)

    def inspect(self, node: str) -> Gate:
        found = hosts(queries.vnodes(self.site, one_node(node)), {})
        if [host.name for host in found] != [node]:
            raise SchedulerError(f"pbsnodes does not know {node} as one host")
        return Gate(found[0].state != "up", found[0].reason)

    def drain(self, node: str, reason: str) -> list[str]:
        """Returns the note that the node had, if any, for `release` to put back."""
        gate = self.inspect(node)
        if not queries.is_torque(self.site):
            reason = reason[:_LONGEST_COMMENT].rstrip()
        self._mark("-o", reason, node)
        return [gate.reason] if gate.reason and not gate.closed else []

    def release(self, node: str, parts: Sequence[str]) -> None:
        # Each family's other flag also changes `down`: Torque's -r sets it, PBS Pro's -c clears it.
        self._mark("-c" if queries.is_torque(self.site) else "-r", "".join(parts), node)

    def _mark(self, flag: str, note: str, node: str) -> None:
        note_flag = "-N" if queries.is_torque(self.site) else "-C"
        answer = self.site.run("pbsnodes", flag, note_flag, note, one_node(node))
        if answer.status or "Error " in answer.stderr:  # Torque can refuse, and exit with 0
            raise SchedulerError(f"pbsnodes {flag} failed: {answer.complaint}")


CONTROL = PbsControl
