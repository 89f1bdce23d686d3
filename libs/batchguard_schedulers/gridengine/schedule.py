"""The scheduler's own plan: what it reserved for waiting jobs in its last pass."""

import os
import re
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from batchguard_schedulers.gridengine.client import elements, fields, named, output, reading
from batchguard_schedulers.site import SchedulerError, Site

_NEW_PASS = b"::::::::\n"
LONGEST_PASS = 256 * 1024 * 1024
_RESERVING = re.compile(
    r"(\d{1,20}):(\d{1,20}):RESERVING:(\d{1,11}):(\d{1,11}):(\w):([^:]+):([^:]+):(\d{1,20}\.?\d*)"
)

Amounts = dict[str, dict[str, float]]  # object -> resource -> amount


class Booking(Struct):
    """What is reserved for one task."""

    job: int
    task: int
    start: int
    end: int
    levels: dict[str, Amounts]  # P parallel environments, Q queue instances, H hosts, G global

    @property
    def id(self) -> str:
        return f"{self.job}.{self.task}"

    def total(self, level: str, resource: str) -> float:
        return sum(held.get(resource, 0) for held in self.levels.get(level, {}).values())


class Schedule(Struct):
    path: Path
    written: float
    bookings: list[Booking]  # by job and task


class Occupancy(Struct):
    owners: dict[int, str]  # of every job in the system
    spare: dict[str, dict[str, str]]  # queue instance -> what it has left of h_vmem and slots


def schedule_files() -> list[Path]:
    """Where the plan may be, best first. The default root is Debian's, whose clients need none."""
    root = os.environ.get("SGE_ROOT") or "/var/lib/gridengine"
    common = Path(root, os.environ.get("SGE_CELL") or "default", "common")
    return [common / "schedule.last", common / "schedule"]


def read_schedule() -> Schedule | None:
    """None if the scheduler's monitoring is off, or has not yet recorded a whole pass."""
    for path in schedule_files():
        try:
            with path.open("rb") as file:
                data = file.read() if path.suffix == ".last" else _last_pass(file)
                written = os.fstat(file.fileno()).st_mtime
        except OSError:
            continue
        if data is not None:
            return Schedule(path, written, bookings(data.decode("utf-8-sig", "replace")))
    return None


def _last_pass(file: BinaryIO) -> bytes | None:
    """What lies between the last two markers, read from the end: the file grows to gigabytes."""
    size = file.seek(0, os.SEEK_END)
    reach = 64 * 1024
    while reach <= LONGEST_PASS:
        file.seek(max(0, size - reach))
        parts = file.read(reach).rsplit(_NEW_PASS, 2)
        if len(parts) == 3:
            return parts[1]
        if reach >= size:
            return None
        reach *= 4
    raise SchedulerError(f"{file.name} has no whole scheduling pass in its last 256 MiB")


def bookings(text: str) -> list[Booking]:
    found: dict[tuple[int, int], Booking] = {}
    for line in text.splitlines():
        if ":RESERVING:" not in line:
            continue
        match = _RESERVING.fullmatch(line.strip())
        if not match:
            raise SchedulerError(f"cannot read this line of the schedule: {line[:100]!r}")
        job, task, start, length, level, holder, resource, held = match.groups()
        key = (int(job), int(task))
        if key not in found:
            found[key] = Booking(*key, int(start), int(start) + int(length), {})
        found[key].levels.setdefault(level, {}).setdefault(holder, {})[resource] = float(held)
    return [found[key] for key in sorted(found)]


def occupancy(site: Site) -> Occupancy:
    xml = output(site, "qstat", "-F", "h_vmem,slots", "-f", "-u", "*", "-s", "prs", "-xml")
    now = Occupancy({}, {})
    with reading("qstat"):
        for element in elements(xml, "job_info", "job_list", "Queue-List"):
            values = fields(element)
            if element.tag == "job_list":
                now.owners[int(values["JB_job_number"])] = values["JB_owner"]
            else:
                now.spare[values["name"]] = named(element, "resource")
    return now
