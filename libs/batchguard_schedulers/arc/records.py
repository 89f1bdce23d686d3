"""ARC keeps no log of jobs: its records are the files of the A-REX control directory."""

from pathlib import Path

from batchguard_events.jobs import Job
from batchguard_schedulers.reader import Reader
from batchguard_schedulers.stream import Rejected

READERS: list[type[Reader]] = []


def is_control_dir(path: Path) -> bool:
    return (path / "finished").is_dir() and (path / "processing").is_dir()


def finished_jobs(path: Path, rejected: Rejected, since: int = 0) -> list[Job]:
    return []
