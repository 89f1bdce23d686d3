"""What ingest must remember of a source."""

from typing import Any

from msgspec import Struct, field

from batchguard_events.jobs import Job, Observation


class Position(Struct, kw_only=True, omit_defaults=True):
    """How far the source has been read. Small: every batch of jobs carries it."""

    version: int
    source: str = ""
    jobs: int = 0
    rejected: int = 0
    format: str | None = None
    since: int = 0  # a polled or replayed source has been read up to this time
    # A log:
    name: str = ""  # of the file when it was being written
    inode: int = 0
    modified: float = 0
    offset: int = 0
    line: int = 1
    skipping: bool = False
    checksum: int = 0  # of the bytes just before the offset
    heads: tuple[tuple[int, int], ...] = ()  # size and checksum of the latest files' first bytes
    published: int = 0  # jobs past the offset that are out already, when a read is several batches


VERSION = 1


def attempt_key(job: Job) -> str:
    return f"{job.id} {job.start} {job.time}"


class Progress(Struct, kw_only=True):
    """Too large for every batch. It is saved now and then, and the later batches add the rest."""

    sequence: int = 0  # of the last batch that it accounts for
    position: Position = field(default_factory=lambda: Position(version=VERSION))
    memory: dict[str, Any] = {}  # the reader's
    seen: dict[str, int] = {}  # attempts that a poll for finished jobs may give again, to their end
    running: dict[str, int] = {}  # ids announced as polled starts, to their start
    ended: dict[str, int] = {}  # ids that finished lately, to their end
    polled: int = 0  # the time of the last Poll

    def track(self, observations: list[Observation], since: float) -> None:
        """Keep `running` as the detector has it. Ends before `since` cannot race with a poll."""
        running, ended = self.running, self.ended
        for seen in observations:
            if not isinstance(seen, Job):
                self.polled = seen.time
                for job_id in seen.gone:
                    running.pop(job_id, None)
            elif seen.outcome is None:
                running[seen.id] = seen.time
            else:
                if running.get(seen.id, seen.time) <= seen.time:
                    running.pop(seen.id, None)
                if seen.time >= since:
                    ended[seen.id] = seen.time
