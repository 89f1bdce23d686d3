"""Slurm's jobcomp/filetxt log."""

import time
from collections.abc import Iterable, Iterator

from batchguard_schedulers.hostlist import fold
from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run


def stamp(at: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))


def ending(run: Run) -> tuple[str, str]:
    """The state and the exit code."""
    if run.status < 0:
        return "NODE_FAIL", "0:0"
    if run.status in (CANCELLED, OUT_OF_TIME):
        return "CANCELLED" if run.status == CANCELLED else "TIMEOUT", "0:0"
    return "FAILED" if run.status else "COMPLETED", f"{run.status}:0"


def minutes(run: Run) -> int:
    return -(-run.limit // 60)


def tres(run: Run) -> str:
    count = len(run.nodes)
    return f"cpu={count},mem={2000 * count}M,node={count},billing={count}"


def log(runs: Iterable[Run]) -> Iterator[str]:
    for run in sorted(runs, key=lambda run: run.end):
        state, code = ending(run)
        yield (
            f"JobId={run.number} UserId={run.user}(1000) GroupId=users(100) Name={run.name} "
            f"JobState={state} Partition={run.queue} TimeLimit={minutes(run)} "
            f"StartTime={stamp(run.start)} EndTime={stamp(run.end)} NodeList={fold(run.nodes)} "
            f"NodeCnt={len(run.nodes)} ProcCnt={len(run.nodes)} WorkDir=/home/{run.user}/work "
            f"ReservationName= Tres={tres(run)} Account=physics QOS=normal WcKey= Cluster=main "
            f"SubmitTime={stamp(run.submitted)} EligibleTime={stamp(run.submitted)} "
            f"DerivedExitCode=0:0 ExitCode={code} \n"
        )
