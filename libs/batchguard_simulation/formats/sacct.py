"""The output of Slurm's `sacct -P`, with a batch step under each job."""

from collections.abc import Iterable, Iterator

from batchguard_schedulers.hostlist import fold
from batchguard_simulation.formats.jobcomp import ending, minutes, stamp, tres
from batchguard_simulation.formats.torque import duration
from batchguard_simulation.model import Run

HEADER = (
    "JobID|User|Group|Partition|Timelimit|Submit|State|ExitCode|Account|Start|End|Elapsed|"
    "TotalCPU|AllocCPUS|AllocTRES|MaxRSS|NodeList|JobName\n"
)


def log(runs: Iterable[Run]) -> Iterator[str]:
    yield HEADER
    for run in sorted(runs, key=lambda run: run.end):
        state, code = ending(run)
        used = duration(run.end - run.start)
        shared = (
            f"{state}|{code}|physics|{stamp(run.start)}|{stamp(run.end)}|{used}|{used}|"
            f"{len(run.nodes)}|{tres(run)}"
        )
        yield (
            f"{run.number}|{run.user}|users|{run.queue}|{duration(60 * minutes(run))}|"
            f"{stamp(run.submitted)}|{shared}||{fold(run.nodes)}|{run.name}\n"
        )
        yield f"{run.number}.batch|||||{stamp(run.start)}|{shared}|598580K|{run.nodes[0]}|batch\n"
