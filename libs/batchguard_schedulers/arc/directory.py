"""Where A-REX keeps each job's files, in the flat layout and in those of ARC 6 and 7."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from batchguard_events.text import printable
from batchguard_schedulers.site import SchedulerError

# Beside these lies the job's proxy, a private key. No other name is ever opened.
Part = Literal["local", "failed", "grami", "description", "diag"]

# In the order in which a job moves, so one that moves during a listing is met again.
FOLDERS = ("accepting", "restarting", "processing", "finished")
FLAT = ""

_LARGEST = 4 * 1024 * 1024
_STATUS = re.compile(r"(job\.)?([\w-]+)\.status", re.ASCII)


class JobFiles(Struct):
    id: str
    folder: str
    status: str  # the path of its status file
    stem: str  # what the paths of its other files begin with

    def read(self, part: Part) -> str | None:
        """None if the job has no such file. Raises OSError."""
        try:
            return read_file(self.stem + part)[0]
        except FileNotFoundError:
            return None


def read_file(path: str) -> tuple[str, os.stat_result]:
    """Never through a link and never waiting on a pipe: some of these files are the users'."""
    file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        stat = os.fstat(file)
        if stat.st_size > _LARGEST:
            raise OSError(0, "the file is longer than 4 MiB", path)
        return os.read(file, stat.st_size).decode("utf-8-sig", "replace"), stat
    finally:
        os.close(file)


def is_control_dir(path: Path) -> bool:
    """Whether it holds a job's status file, or the folders of an A-REX that has no jobs."""
    if not path.is_dir():
        return False
    if (path / "finished").is_dir() and (path / "processing").is_dir():
        return True
    try:
        return any(True for folder in (*FOLDERS, FLAT) for _ in jobs_in(path, folder))
    except SchedulerError:
        return False


def require(path: Path) -> None:
    if not is_control_dir(path) and not (path / "gm-heartbeat").exists():
        raise SchedulerError(f"{printable(str(path))} is not an ARC control directory")


def entries(control: Path, folder: str) -> Iterator[os.DirEntry[str]]:
    """A folder that is missing holds nothing; one that cannot be listed is an error."""
    try:
        with os.scandir(control / folder) as listing:
            yield from listing
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        where = printable(str(control / folder))
        raise SchedulerError(f"cannot list {where}: {error.strerror}") from None


def job_of(control: Path, folder: str, entry: os.DirEntry[str]) -> JobFiles | None:
    """The job whose status file this is, if it is one."""
    match = _STATUS.fullmatch(entry.name)
    if not match:
        return None
    prefixed, job = match.groups()
    if prefixed:
        return JobFiles(job, folder, entry.path, f"{control}/job.{job}.")
    steps = "/".join(filter(None, (job[:3], job[3:6], job[6:9], job[9:])))  # ARC 7
    return JobFiles(job, folder, entry.path, f"{control}/jobs/{steps}/") if folder else None


def jobs_in(control: Path, folder: str) -> Iterator[JobFiles]:
    for entry in entries(control, folder):
        if files := job_of(control, folder, entry):
            yield files


def cause_of(error: OSError | ValueError) -> str:
    if isinstance(error, OSError):
        return f"cannot read {error.filename or 'a file'}: {error.strerror}"
    return str(error)
