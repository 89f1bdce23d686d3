"""Son of Grid Engine's accounting file."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run

HEADER = "# Version: 8.1.9\n# \n# DO NOT MODIFY THIS FILE MANUALLY!\n# \n"


class Entry(NamedTuple):
    """What one record says of a run, or of one of its parallel tasks."""

    run: Run
    host: str
    task: str
    times: tuple[int, int, int]  # submitted, start and end; zeros if it never started
    failed: int
    status: int
    cpu: int
    category: str

    @property
    def environment(self) -> str:
        return "mpi" if len(self.run.nodes) > 1 else "NONE"


def entries(runs: Iterable[Run]) -> Iterator[Entry]:
    """A job on several nodes is tightly integrated: a record a task, then the job's own."""
    for run in sorted(runs, key=lambda run: run.end):
        master, *others = run.nodes
        category = f"-q {run.queue} -l h_rt={run.limit},h_vmem=2000M"
        if others:
            category += f" -pe mpi {len(run.nodes)}"
        if run.status < 0:
            yield Entry(run, master, "NONE", (0, 0, 0), 1, 0, 0, category)
            continue
        codes = {CANCELLED: (100, 137), OUT_OF_TIME: (37, 137)}.get(run.status, (0, run.status))
        times = (run.submitted, run.start, run.end)
        for host in others:
            yield Entry(run, host, f"1.{host}", times, *codes, 0, category)
        yield Entry(run, master, "NONE", times, *codes, run.end - run.start, category)


def _line(entry: Entry) -> str:
    run, (submitted, start, end) = entry.run, entry.times
    return (
        f"{run.queue}:{entry.host}:users:{run.user}:{run.name}:{run.number}:sge:0:"
        f"{submitted}:{start}:{end}:{entry.failed}:{entry.status}:{end - start}:"
        f"{entry.cpu:.6f}:0.481203:598580.000000:0:0:0:0:236317:145:0:483672.000000:20488:0:0:0:"
        f"151429:47022:NONE:defaultdepartment:{entry.environment}:{len(run.nodes)}:0:"
        f"{entry.cpu:.6f}:430.743820:0.339940:{entry.category}:0.000000:{entry.task}:"
        "803758080.000000:0:0\n"
    )


def log(runs: Iterable[Run]) -> Iterator[str]:
    yield HEADER
    yield from map(_line, entries(runs))
