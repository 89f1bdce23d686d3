"""Nodes that fail more than their peers over days, on the same work."""

from math import log

from msgspec import Struct

from batchguard_detection.memory import DAY

SPACING = 600  # seconds between the runs sampled on a node, so that a burst counts once
HALF_LIFE = 7 * DAY
MEMORY = 200  # samples over which a workload's failure rate is averaged
FAILURES = 10
RATIO = 2.5
THRESHOLD = 14.0  # log odds


class Record(Struct, array_like=True, gc=False):
    """A node's sampled failures beside what its workloads would have had anywhere."""

    jobs: float = 0
    failures: float = 0
    expected: float = 0
    since: int = 0
    sampled: int = 0

    def add(self, failed: bool, rate: float, now: int) -> None:
        keep = 0.5 ** (abs(now - self.sampled) / HALF_LIFE)
        self.jobs = self.jobs * keep + 1
        self.failures = self.failures * keep + failed
        self.expected = self.expected * keep + rate
        self.since = self.since or now
        self.sampled = now

    @property
    def score(self) -> float:
        failures, expected = self.failures, self.expected + 1
        if failures < max(FAILURES, RATIO * expected) or self.sampled - self.since < DAY:
            return 0
        return failures * log(failures / expected) - failures + expected
