"""Closing a node through its START expression, since `condor_drain` evicts running jobs."""

import re
import time
from collections.abc import Callable, Sequence

from batchguard_schedulers.control import Control, Gate, one_node
from batchguard_schedulers.htcondor.slots import MARKER, QUERY, Slot, gate, read_slots
from batchguard_schedulers.site import SchedulerError

_SETUP = "see docs/schedulers/htcondor.md"
_CLOCK_SKEW = 300  # the node dates its own history
_JOB_ID = re.compile(r"([0-9]{1,12})\.[0-9]{1,12}")
_NOT_PLAIN = re.compile(r"[^\w .,:()/-]", re.ASCII)  # quotes and $(macros) mean something there


class HTCondorControl(Control):
    commands = ("condor_status", "condor_config_val", "condor_reconfig", "condor_history")
    patience = 10.0  # seconds that a startd gets to take up its new configuration

    def inspect(self, node: str) -> Gate:
        try:
            return gate(self._slots(node))
        except SchedulerError:
            if self._switched_off(node):
                return Gate(True, "the startd is off")
            raise

    def drain(self, node: str, reason: str) -> list[str]:
        reason = _NOT_PLAIN.sub(" ", reason).strip() or "batchguard"
        self._configure(node, "-set", f'{MARKER} = "{reason}"')
        if not self._soon(node, lambda slots: gate(slots) == Gate(True, reason)):
            self._configure(node, "-unset", MARKER)
            raise SchedulerError(
                f"{node} still takes jobs: its START and STARTD_ATTRS must use {MARKER}; {_SETUP}"
            )
        return []

    def release(self, node: str, parts: Sequence[str]) -> None:
        """Takes only the marker away: a drain, a shutdown or a START policy stays as it is."""
        self._configure(node, "-unset", MARKER)
        if not self._soon(node, lambda slots: not any(slot.marker for slot in slots)):
            raise SchedulerError(f"{node} still has {MARKER} set")

    def confirmed(
        self, node: str, job_ids: Sequence[str], since: int = 0, succeeded: bool | None = None
    ) -> list[str]:
        """A job's owner can edit the host in the schedd's records, but not the node's own.

        How a job ended is not compared: its owner decides that anyway.
        """
        clusters = sorted({int(match[1]) for match in map(_JOB_ID.fullmatch, job_ids) if match})
        if not clusters:
            return []
        among = " || ".join(f"ClusterId == {cluster}" for cluster in clusters)
        listed = self.site.output(
            "condor_history", "-startd", "-name", one_node(node),
            "-constraint", f"({among}) && CompletionDate >= {max(0, since - _CLOCK_SKEW)}",
            "-af", "ClusterId", "ProcId",
        )  # fmt: skip
        ran = {".".join(line.split()) for line in listed.splitlines()}
        return [job for job in job_ids if job in ran]

    def _slots(self, node: str) -> list[Slot]:
        """From the startd itself: the collector can be minutes behind."""
        slots = read_slots(self.site.output("condor_status", "-direct", one_node(node), *QUERY))
        if not slots:
            raise SchedulerError(f"condor_status shows no slot on {node}")
        return slots

    def _switched_off(self, node: str) -> bool:
        """After `condor_off` the collector knows the node's master, and no slot."""
        there = ("-constraint", f'Machine == "{one_node(node)}"', "-af", "Machine")
        master = self.site.output("condor_status", "-master", *there)
        return bool(master.strip()) and not self.site.output("condor_status", *there).strip()

    def _configure(self, node: str, *change: str) -> None:
        answer = self.site.run("condor_config_val", "-name", one_node(node), "-startd", *change)
        if answer.status:
            raise SchedulerError(
                f"cannot change {MARKER} on {node}, which takes ADMINISTRATOR rights,"
                f" ENABLE_PERSISTENT_CONFIG and SETTABLE_ATTRS_ADMINISTRATOR ({_SETUP}):"
                f" {answer.complaint}"
            )
        self.site.output("condor_reconfig", "-name", node, "-daemon", "startd")

    def _soon(self, node: str, holds: Callable[[list[Slot]], bool]) -> bool:
        """`condor_reconfig` returns before the startd has acted."""
        deadline = time.monotonic() + self.patience
        while not holds(self._slots(node)):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.2)
        return True


CONTROL = HTCondorControl
