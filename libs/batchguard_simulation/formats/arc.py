"""An A-REX control directory in the layout of ARC 6, in front of Slurm."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run

_NOTICED_AFTER = 20  # A-REX learns of an end at its next scan of the batch system
_KEPT = 7 * 86400


def _stamp(at: int) -> str:
    return time.strftime("%Y%m%d%H%M%SZ", time.gmtime(at))


def _failure(status: int) -> str:
    if status == CANCELLED:
        return "Job is canceled by external request\n"
    if status == OUT_OF_TIME:
        return "LRMS error: (271) Job timeout\n"
    return "LRMS error: (1) Node fail\n" if status < 0 else f"LRMS error: ({status}) Job failed\n"


def _files(run: Run, job: str) -> dict[str, str]:
    session, wall = f"/var/spool/arc/sessiondir/{job}", run.end - run.start
    name = run.name.replace("\n", "").replace("\\", "\\\\")
    hosts = "".join(f"nodename={node}\n" for node in run.nodes)
    exited = run.status >= 0 and run.status not in (CANCELLED, OUT_OF_TIME)
    files = {
        "local": f"""\
globalid={job}
headnode=https://ce.example.org:443/arex
globalurl=https://ce.example.org:443/arex/{job}
interface=org.nordugrid.arcrest
lrms=SLURM
queue={run.queue}
localid={run.number}
args=run.sh
subject={run.user}
starttime={_stamp(run.submitted)}
lifetime={_KEPT}
jobname={name}
cleanuptime={_stamp(run.end + _NOTICED_AFTER + _KEPT)}
clientname=192.0.2.7:43180
sessiondir={session}
diskspace=0
transfershare=_default
priority=50
""",
        "grami": f"""\
joboption_directory='{session}'
joboption_arg_0='run.sh'
joboption_stdin='/dev/null'
joboption_stdout='{session}/out'
joboption_stderr='{session}/err'
joboption_cputime=
joboption_walltime={run.limit}
joboption_count={len(run.nodes)}
joboption_queue='{run.queue}'
joboption_jobid={run.number}
""",
        "description": '&(executable="run.sh")(stdout="out")(stderr="err")\n',
        "diag": f"""\
runtimeenvironments=
{hosts}Processors={len(run.nodes)}
WallTime={wall}.00s
KernelTime=0.00s
UserTime={wall}.00s
AverageTotalMemory=598580kB
LRMSStartTime={_stamp(run.start)}
LRMSEndTime={_stamp(run.end)}
"""
        + (f"exitcode={run.status}\n" if exited else ""),
    }
    return files | {"failed": _failure(run.status)} if run.status else files


def write(runs: Iterable[Run], folder: Path) -> None:
    for name in ("accepting", "processing", "finished", "restarting"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for run in runs:
        job = f"{run.number:012d}"
        for part, text in _files(run, job).items():
            (folder / f"job.{job}.{part}").write_text(text, encoding="utf-8")
        status = folder / "finished" / f"job.{job}.status"
        status.write_text("FINISHED")
        os.utime(status, (run.end + _NOTICED_AFTER,) * 2)
