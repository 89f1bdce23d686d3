"""Failures that are no node's fault: a broken workload, or the whole cluster."""

from msgspec import Struct

from batchguard_detection.incidents import ALMOST_EVERYWHERE
from batchguard_detection.runs import Run
from batchguard_detection.symptoms import CLEAN, HARMED, Gauge
from batchguard_detection.witnesses import Elsewhere, harmed_share, votes
from batchguard_events.base import utc
from batchguard_events.notices import Notice
from batchguard_events.text import printable

LOOK_EVERY = 8  # failures of a workload
FAILURES = 12  # in a row, to call it broken
NODES = 3
ALONE = 48  # failures after which it is called broken though no other work shows the cluster sound
CLUSTER_CALM = 1800  # seconds without such failures that end an outbreak
WORKLOAD_CALM = 12 * 3600


class Outbreaks(Struct):
    """When each outbreak that has been announced was last seen to go on."""

    workloads: dict[str, int] = {}
    cluster: int = 0

    def cluster_fails(self, now: int) -> bool:
        return 0 <= now - self.cluster < CLUSTER_CALM

    def look(self, cluster: str, run: Run, elsewhere: Elsewhere) -> Notice | None:
        """A notice, if `run` died in an outbreak that has not been announced."""
        now = elsewhere.moment.now
        gauge = Gauge(run.fate, 0, 2 * (run.end - run.start) + 5)
        readings = elsewhere.of_workload(run.work, gauge)
        streak = next((at for at, each in enumerate(readings) if each[1] == CLEAN), len(readings))
        streak = max(streak, FAILURES)
        tally = votes(readings[:streak])
        enough = len(readings) >= FAILURES - 4 and len(tally) >= min(
            NODES, len(elsewhere.memory.nodes)
        )
        if not enough or harmed_share(tally) < ALMOST_EVERYWHERE:
            return None
        since = min(each.start for each, standing in readings[:streak] if standing == HARMED)
        others = [r for r in elsewhere.of_any_work(since, gauge) if r[0].user != run.user]
        users = {each.user for each, standing in others if standing == HARMED}
        if len(users) >= 2 and harmed_share(votes(others)) >= ALMOST_EVERYWHERE:
            known, self.cluster = self.cluster_fails(now), now
            reason = (
                f"Jobs of {len(users) + 1} users are failing on nearly every node that starts"
                " them. The fault is cluster-wide, so no node is blamed."
            )
            return None if known else Notice(cluster, "cluster-failure", utc(now), reason)
        sound = any(standing == CLEAN for _, standing in others)
        failures = elsewhere.memory.workloads[run.work].habits[run.fate].count
        if self.cluster_fails(now) or not (sound or (failures >= ALONE and not others)):
            return None
        return self.broken(cluster, run.work, len(tally), now)

    def broken(self, cluster: str, work: str, nodes: int, now: int) -> Notice | None:
        self.workloads = {w: at for w, at in self.workloads.items() if now - at < WORKLOAD_CALM}
        known, self.workloads[work] = work in self.workloads, now
        reason = (
            f"The workload {printable(work)} is failing wherever it runs (seen on {nodes} nodes)."
            " The fault is the work's, so no node is blamed."
        )
        return None if known else Notice(cluster, "broken-workload", utc(now), reason, work)
