"""What every kind of source provides."""

from abc import ABC, abstractmethod

from batchguard_events.jobs import Job, Observation
from batchguard_ingest.progress import Progress
from batchguard_runtime.config import Cluster
from batchguard_schedulers.stream import Rejected


class Source(ABC):
    """Reading moves `progress.position`, which counts once the jobs are published."""

    def __init__(self, cluster: Cluster, progress: Progress, rejected: Rejected) -> None:
        self.cluster = cluster
        self.progress = progress
        self.rejected = rejected
        self.complete_at = 0.0  # the source held nothing more at this time of ours
        self.behind = True  # more can be read at once
        self.unread = 0  # bytes

    @abstractmethod
    async def read(self, needed: float) -> list[Job]:
        """What is new, if anything. The caller would like `complete_at` to reach `needed`."""

    def recall(self, published: list[Observation]) -> None:  # noqa: B027 (most need not)
        """Told, before the first read, of each batch published since the progress was saved."""

    def close(self) -> None:  # noqa: B027
        pass
