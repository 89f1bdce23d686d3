"""Closing a Grid Engine host, by disabling its queue instances.

Grid Engine keeps neither a reason nor an owner. The one sign that an instance was closed by us
is qmod's answer: "changed state", and not "already in the specified state".
"""

import re
from collections.abc import Sequence
from contextlib import suppress

from batchguard_schedulers.control import Control, Gate, one_node
from batchguard_schedulers.gridengine.client import elements, environment, output, reading
from batchguard_schedulers.gridengine.hosts import Host, hosts
from batchguard_schedulers.site import SchedulerError

_CHANGED = re.compile(r'changed state of "([^"]+)" \(disabled\)')
_NUMBER = re.compile(r"\d[\d_]*")  # however int() would take it


class GridEngineControl(Control):
    keeps_reason = False
    commands = ("qhost", "qmod", "qstat")

    def inspect(self, node: str) -> Gate:
        # An instance in error still counts as open: `qmod -cq` would put it back to work.
        return Gate(closed=self._host(node).disabled)

    def drain(self, node: str, reason: str) -> list[str]:
        enabled = self._instances(node, disabled=False)
        changed = self._disable(enabled) if enabled else []
        if not changed:
            raise SchedulerError(f"someone else has disabled the queues of {node}")
        return changed

    def release(self, node: str, parts: Sequence[str]) -> None:
        self._enable([name for name in self._instances(node, disabled=True) if name in parts])

    def confirmed(
        self, node: str, job_ids: Sequence[str], since: int = 0, succeeded: bool | None = None
    ) -> list[str]:
        """Those jobs whose records no request is seen to imitate.

        A line break in a request lets its owner write whole records. qmaster does not remember
        where a job ran, but it does show the requests, also of the last `finished_jobs`.
        """
        imitated = self._in_broken_requests("prs")  # first: a job may finish in between
        with suppress(SchedulerError):  # not every variant keeps finished jobs
            imitated |= self._in_broken_requests("z")
        return [job for job in job_ids if _numbers(job.partition(".")[0]).isdisjoint(imitated)]

    def _in_broken_requests(self, states: str) -> set[int]:
        xml = output(self.site, "qstat", "-u", "*", "-s", states, "-r", "-xml")
        with reading("qstat"):
            jobs = elements(xml, "job_info", "job_list")
            return _numbers(*(text for job in jobs for text in job.itertext() if "\n" in text))

    def _disable(self, instances: list[str]) -> list[str]:
        answer = self.site.run("qmod", "-d", *instances, env=environment(self.site))
        changed = _CHANGED.findall(answer.stdout + answer.stderr)
        if answer.status:
            failure = f"qmod exited with {answer.status}: {answer.complaint}"
            # qmod applies a list in part. Left so, a retry would take those for someone else's.
            try:
                self._enable(changed)
            except SchedulerError:
                failure += f"; {', '.join(changed)} stayed disabled"
            raise SchedulerError(failure)
        return changed

    def _enable(self, instances: list[str]) -> None:
        if instances:
            output(self.site, "qmod", "-e", *instances)

    def _instances(self, node: str, disabled: bool) -> list[str]:
        host = self._host(node)
        return [f"{each.queue}@{host.name}" for each in host.instances if each.disabled == disabled]

    def _host(self, node: str) -> Host:
        found = hosts(self.site, "-h", one_node(node))
        if len(found) != 1:
            raise SchedulerError(f"{node} is not one Grid Engine host with a queue")
        return found[0]


def _numbers(*texts: str) -> set[int]:
    return {int(found.replace("_", "")[-18:]) for text in texts for found in _NUMBER.findall(text)}


CONTROL = GridEngineControl
