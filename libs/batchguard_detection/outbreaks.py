"""Failures that are no node's fault: a broken workload, or the whole cluster."""

from msgspec import Struct

from batchguard_detection.incidents import ALMOST_EVERYWHERE
from batchguard_detection.runs import DIED, Run
from batchguard_detection.symptoms import CLEAN, Gauge
from batchguard_detection.witnesses import Elsewhere, spread
from batchguard_events.base import utc
from batchguard_events.notices import Notice
from batchguard_events.text import printable

FAILURES = 8  # to call a workload broken
ALONE = 48  # the same, when no other work shows that the cluster is sound
BURST = 12  # failures among twice as many finished jobs, to look at the whole cluster
NODES = 3
USERS = 3
RECENT = 3600
LOOK_AGAIN = 20  # seconds
CLUSTER_CALM = 1800  # seconds without such failures that end an outbreak
WORKLOAD_CALM = 12 * 3600


class Outbreaks(Struct):
    # When each outbreak that has been announced was last seen to go on.
    workloads: dict[str, int] = {}
    cluster: int = 0
    alone: dict[str, int] = {}  # users whose work failed while nothing else started
    looked: int = 0  # at the whole cluster
    # The cluster's latest failures: how many jobs had finished by each.
    burst: list[int] = []
    users: dict[str, int] = {}  # the start of each one's last failure, the latest last

    def cluster_fails(self, now: int) -> bool:
        return 0 <= now - self.cluster < CLUSTER_CALM

    def is_burst(self, run: Run, finished: int) -> bool:
        """Count a failure. True, now and then, while most jobs that end are failing."""
        self.users.pop(run.user, None)
        self.users[run.user] = run.start
        if len(self.users) > USERS:
            del self.users[next(iter(self.users))]
        if len(self.burst) == BURST:
            del self.burst[: BURST // 2]
        self.burst.append(finished)
        return len(self.burst) == BURST and finished - self.burst[0] < 2 * BURST

    def look_at_cluster(self, cluster: str, run: Run, elsewhere: Elsewhere) -> Notice | None:
        """A notice, if several users' jobs have begun to fail wherever they start."""
        now, since = elsewhere.moment.now, min(self.users.values())
        if len(self.users) < USERS or now - since > RECENT or 0 <= now - self.looked < LOOK_AGAIN:
            return None
        self.looked = now
        runs = elsewhere.of_any_work(min(since, run.start - _gauge(run).horizon))
        if not _nodes_failing(runs, run, elsewhere):
            return None
        # By user too, so that one user's flood of broken jobs does not speak for everyone.
        by_user: dict[str, list[Run]] = {}
        for each in runs:
            by_user.setdefault(each.user, []).append(each)
        failing = sum(_nodes_failing(own, run, elsewhere, 1) > 0 for own in by_user.values())
        if failing < max(USERS, ALMOST_EVERYWHERE * len(by_user) - 1):
            return None
        return self._cluster_failure(cluster, now)

    def look_at_workload(self, cluster: str, run: Run, elsewhere: Elsewhere) -> Notice | None:
        """A notice, if the run's workload has begun to fail wherever it starts."""
        now = elsewhere.moment.now
        if (
            self.cluster_fails(now + CLUSTER_CALM // 2)
            or now - self.workloads.get(run.work, 0) < RECENT
        ):
            return None
        runs = [each for each in elsewhere.of_workload(run.work) if each.start > run.start - RECENT]
        deaths = sorted(each.start for each in runs if each.fate == DIED)[-4 * FAILURES :]
        if len(deaths) < FAILURES:
            return None
        nodes = _nodes_failing([each for each in runs if each.start >= deaths[0]], run, elsewhere)
        if not nodes:
            return None
        meanwhile = elsewhere.of_any_work(deaths[-FAILURES])
        others = [each for each in meanwhile if each.work != run.work]
        if any(standing == CLEAN for _, standing in _gauge(run).read(others, elsewhere.moment)):
            self.alone = {}
            return self.broken(cluster, run.work, nodes, now, "Other work runs normally")
        if others or elsewhere.memory.workloads[run.work].habits[DIED].count < ALONE:
            return None
        # A queue that is served in order shows an outage one user at a time.
        self.alone = {u: at for u, at in self.alone.items() if now - at < CLUSTER_CALM}
        self.alone[run.user] = now
        if len(self.alone) >= USERS or self.cluster_fails(now):
            return self._cluster_failure(cluster, now)
        return self.broken(cluster, run.work, nodes, now, "Nothing else has started meanwhile")

    def _cluster_failure(self, cluster: str, now: int) -> Notice | None:
        known, self.cluster = self.cluster_fails(now), now
        reason = (
            "The jobs of several users are failing on nearly every node that starts them."
            " The fault is cluster-wide, so no node is blamed."
        )
        return None if known else Notice(cluster, "cluster-failure", utc(now), reason)

    def broken(self, cluster: str, work: str, nodes: int, now: int, besides: str) -> Notice | None:
        self.workloads = {w: at for w, at in self.workloads.items() if now - at < WORKLOAD_CALM}
        known, self.workloads[work] = work in self.workloads, now
        reason = (
            f"The workload {printable(work)} is failing wherever it runs (seen on {nodes} nodes)."
            f" {besides}, and no node is blamed."
        )
        return None if known else Notice(cluster, "broken-workload", utc(now), reason, work)


def _gauge(run: Run) -> Gauge:
    lasted = run.end - run.start
    return Gauge(DIED, 0, lasted, 4 * lasted + 20)


def _nodes_failing(runs: list[Run], like: Run, elsewhere: Elsewhere, least: int = NODES) -> int:
    """On how many nodes `runs` are failing, if that is almost everywhere; else 0."""
    share, nodes = spread(runs, _gauge(like), elsewhere.moment)
    enough = nodes >= min(least, len(elsewhere.memory.nodes))
    return nodes if enough and share >= ALMOST_EVERYWHERE else 0
