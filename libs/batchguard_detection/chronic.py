"""Nodes that fail more than their peers over days, on the same work."""

from math import log

from msgspec import Struct

from batchguard_detection.clock import DAY
from batchguard_detection.memory import Workload
from batchguard_detection.runs import DIED, Run
from batchguard_events.verdicts import NodeVerdict

SPACING = 1200  # seconds between the runs sampled on a node, so that a burst counts once
HALF_LIFE = 7 * DAY
MEMORY = 200  # samples over which a workload's failure rate is averaged
FAILURES = 10
RATIO = 2.5
SUSPECT = 14.0  # log odds
CLEARED = 4.0


class Record(Struct, array_like=True):
    """A node's sampled failures, beside those that its workloads would have had anywhere."""

    since: int
    sampled: int
    jobs: float = 0.0
    failures: float = 0.0
    expected: float = 0.0
    latest: list[tuple[str, str]] = []  # the id and user of the last few that failed
    verdict: NodeVerdict | None = None

    def add(self, run: Run, workload: Workload, now: int) -> None:
        failed = run.fate >= DIED
        workload.sampled += 1
        workload.failure_rate += (failed - workload.failure_rate) / min(workload.sampled, MEMORY)
        keep = 0.5 ** (abs(now - self.sampled) / HALF_LIFE)
        self.jobs = self.jobs * keep + 1
        self.failures = self.failures * keep + failed
        self.expected = self.expected * keep + workload.failure_rate
        self.sampled = now
        if failed:
            self.latest = [*self.latest[-5:], (run.id, run.user)]

    @property
    def score(self) -> float:
        failures, expected = self.failures, self.expected + 1
        return (
            failures * log(failures / expected) - failures + expected if failures > expected else 0
        )

    @property
    def is_suspect(self) -> bool:
        return (
            self.failures >= max(FAILURES, RATIO * self.expected)
            and self.sampled - self.since >= DAY
            and self.score >= SUSPECT
        )
