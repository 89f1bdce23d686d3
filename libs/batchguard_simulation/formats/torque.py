"""A Torque accounting log."""

import time
from collections.abc import Iterable, Iterator

from batchguard_simulation.model import Run


def duration(seconds: int) -> str:
    return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"


def _line(kind: str, at: int, run: Run, rest: str = "") -> str:
    stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(at))
    hosts = "+".join(f"{node}/0" for node in run.nodes)
    return (
        f"{stamp};{kind};{run.number}.ce01.example.org;user={run.user} group=users "
        f"jobname={run.name} queue={run.queue} ctime={run.submitted} qtime={run.submitted} "
        f"etime={run.submitted} start={run.start} owner={run.user}@login.example.org "
        f"exec_host={hosts} Resource_List.mem=2000mb Resource_List.nodect={len(run.nodes)} "
        f"Resource_List.nodes={len(run.nodes)} Resource_List.walltime={duration(run.limit)}{rest}\n"
    )


def start_line(run: Run) -> str:
    return _line("S", run.start, run)


def end_line(run: Run) -> str:
    used = duration(run.end - run.start)
    rest = (
        f" session={run.start % 32768} end={run.end} Exit_status={run.status} "
        f"resources_used.cput={used} resources_used.mem=598580kb "
        f"resources_used.vmem=784920kb resources_used.walltime={used}"
    )
    return _line("E", run.end, run, rest)


def timeline(runs: Iterable[Run]) -> list[tuple[int, str]]:
    """Start and end lines with their times, as the server would write them."""
    lines = []
    for run in runs:
        lines += [(run.start, start_line(run)), (run.end, end_line(run))]
    return sorted(lines, key=lambda entry: entry[0])


def log(runs: Iterable[Run]) -> Iterator[str]:
    return (line for _, line in timeline(runs))
