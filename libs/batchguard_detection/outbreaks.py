"""Failures that are no node's fault: a broken workload, or the whole cluster."""

from msgspec import Struct

from batchguard_detection.incidents import ALMOST_EVERYWHERE
from batchguard_detection.runs import DIED, Run
from batchguard_detection.symptoms import CLEAN, HARMED, Gauge
from batchguard_detection.witnesses import Elsewhere, spread
from batchguard_events.base import utc
from batchguard_events.notices import Notice
from batchguard_events.text import printable

FAILURES = 8  # to call it broken
RECENT = 3600
NODES = 3
LOOK_AGAIN = 120  # seconds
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
        moment, now = elsewhere.moment, elsewhere.moment.now
        if (
            now - self.workloads.get(run.work, -WORKLOAD_CALM) < LOOK_AGAIN
            or now - self.cluster < LOOK_AGAIN
        ):
            return None
        lasted = run.end - run.start
        gauge = Gauge(DIED, 0, lasted, 4 * lasted + 12)
        recent = now - RECENT - gauge.horizon
        runs = [each for each in elsewhere.of_workload(run.work) if each.start >= recent]
        deaths = [each.start for each in runs if each.fate == DIED]
        if len(deaths) < FAILURES:
            return None
        since = sorted(deaths)[-FAILURES * 4 :][0]
        share, nodes = spread([each for each in runs if each.start >= since], gauge, moment)
        if share < ALMOST_EVERYWHERE or nodes < min(NODES, len(elsewhere.memory.nodes)):
            return None
        others = [each for each in elsewhere.of_any_work(since) if each.user != run.user]
        readings = list(gauge.read(others, moment))
        users = {each.user for each, standing in readings if standing == HARMED}
        if len(users) >= 2 and spread(others, gauge, moment)[0] >= ALMOST_EVERYWHERE:
            known, self.cluster = self.cluster_fails(now), now
            reason = (
                f"Jobs of {len(users) + 1} users are failing on nearly every node that starts"
                " them. The fault is cluster-wide, so no node is blamed."
            )
            return None if known else Notice(cluster, "cluster-failure", utc(now), reason)
        sound = any(standing == CLEAN for _, standing in readings)
        failures = elsewhere.memory.workloads[run.work].habits[run.fate].count
        if self.cluster_fails(now) or not (sound or (failures >= ALONE and not others)):
            return None
        return self.broken(cluster, run.work, nodes, now)

    def broken(self, cluster: str, work: str, nodes: int, now: int) -> Notice | None:
        self.workloads = {w: at for w, at in self.workloads.items() if now - at < WORKLOAD_CALM}
        known, self.workloads[work] = work in self.workloads, now
        reason = (
            f"The workload {printable(work)} is failing wherever it runs (seen on {nodes} nodes)."
            " The fault is the work's, so no node is blamed."
        )
        return None if known else Notice(cluster, "broken-workload", utc(now), reason, work)
