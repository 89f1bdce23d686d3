"""Draining Slurm nodes, and checking that a node's victims are real."""

import re
from collections.abc import Sequence

from batchguard_schedulers.control import Control, Gate, one_node
from batchguard_schedulers.site import SchedulerError
from batchguard_schedulers.slurm import resources
from batchguard_schedulers.slurm.attempts import NO_NODES, ending, hosts
from batchguard_schedulers.slurm.commands import sacct, squeue
from batchguard_schedulers.slurm.times import Times

# Ids come from records that may be forged, and go into a command.
_JOB_ID = re.compile(r"[1-9]\d{0,8}(?:_\d{1,7}|\+\d{1,3})?", re.ASCII)


class SlurmControl(Control):
    commands = ("scontrol", "squeue")

    def inspect(self, node: str) -> Gate:
        output = self.site.output("scontrol", "--all", "show", "node", one_node(node))
        found = resources.nodes_in(output)
        if [each.name for each in found] != [node]:  # an alias, or the name of a set of nodes
            raise SchedulerError(f"{node!r} is not the name of one Slurm node")
        return Gate(resources.is_closed(found[0]), found[0].reason)

    def drain(self, node: str, reason: str) -> list[str]:
        gate = self.inspect(node)
        if not gate.closed:
            self._update(node, "state=drain", f"reason={reason}")
        elif gate.reason != reason:  # Slurm would overwrite it without a word
            raise SchedulerError(f"{node} is closed already")
        return []

    def release(self, node: str, parts: Sequence[str]) -> None:
        if self.inspect(node).closed:
            self._update(node, "state=undrain")  # `resume` would also revive a node set down

    def _update(self, node: str, *settings: str) -> None:
        self.site.output("scontrol", "update", f"nodename={node}", *settings)

    def confirmed(
        self, node: str, job_ids: Sequence[str], since: int = 0, succeeded: bool | None = None
    ) -> list[str]:
        """Those jobs that ended on `node` without having chosen it."""
        asked = [job_id for job_id in dict.fromkeys(job_ids) if _JOB_ID.fullmatch(job_id)]
        if not asked:
            return []
        times = Times(self.site.zone)

        def fits(state: str, nodes: str, end: str, derived: str = "") -> bool:
            if node not in hosts(nodes) or max(times.readings(end), default=0) < since:
                return False
            if state == "COMPLETING":  # it has ended; squeue does not say how until the epilog has
                return True
            outcome = ending(state, "", derived)[0]
            if succeeded is None:
                return outcome is not None
            return outcome in (("ok",) if succeeded else ("failed", "node-failed", "limit"))

        real: set[str] = set()
        aimed: set[str] = set()
        with resources.reading("squeue or sacct"):
            known = self._in_controller(asked)
            members = self._members() if any(row[-1] not in NO_NODES for row in known) else {}
            for job_id, raw_id, state, nodes, end, queue, wanted, excluded in known:
                if wanted not in NO_NODES or _leaves_few(excluded, queue, members):
                    aimed.update((job_id, raw_id))
                elif fits(state, nodes, end):
                    real.update((job_id, raw_id))
            rest = [job_id for job_id in asked if job_id not in real and job_id not in aimed]
            for job_id, raw_id, *facts in self._in_accounting(rest, needed=not real):
                if fits(*facts):
                    real.update((job_id, raw_id))
        return [job_id for job_id in asked if job_id in real and job_id not in aimed]

    def _in_controller(self, job_ids: Sequence[str]) -> list[list[str]]:
        """It keeps ended jobs for MinJobAge. Requested hosts are checked against its own names."""
        jobs = ",".join(job_id.partition("+")[0] for job_id in job_ids)
        try:
            return squeue(self.site, "iATNePnx", "--array", "--states=all", f"--jobs={jobs}")
        except SchedulerError as error:
            if "Invalid job id" in str(error):  # only when asked for a single one
                return []
            raise

    def _in_accounting(self, job_ids: Sequence[str], needed: bool) -> list[list[str]]:
        """Older jobs, and attempts that were requeued."""
        if not job_ids:
            return []
        fields = "JobID", "JobIDRaw", "State", "NodeList", "End", "DerivedExitCode"
        window = "--starttime=now-7days", "--endtime=now"
        try:
            return sacct(self.site, fields, "--allocations", *window, f"--jobs={','.join(job_ids)}")
        except SchedulerError as error:
            if needed and "storage is disabled" not in str(error):
                raise
            return []

    def _members(self) -> dict[str, set[str]]:
        members: dict[str, set[str]] = {}
        for node in resources.nodes_in(self.site.output("scontrol", "--all", "show", "node")):
            for queue in node.queues:
                members.setdefault(queue, set()).add(node.name)
        return members


def _leaves_few(excluded: str, queue: str, members: dict[str, set[str]]) -> bool:
    """Excluding most of a partition chooses a host as surely as naming it."""
    own = members.get(queue, set())
    return 2 * len(own.intersection(hosts(excluded))) > len(own)


CONTROL = SlurmControl
