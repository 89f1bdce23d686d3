"""Open Cluster Scheduler's accounting file, in JSON lines."""

from collections.abc import Iterable, Iterator

import msgspec

from batchguard_simulation.formats.gridengine import Entry, entries
from batchguard_simulation.model import CANCELLED, Run

_COUNTERS = (
    "maxrss", "ixrss", "ismrss", "idrss", "isrss", "minflt", "majflt", "nswap", "inblock",
    "oublock", "msgsnd", "msgrcv", "nsignals", "nvcsw", "nivcsw",
)  # fmt: skip
_RUSAGE = {f"ru_{name}": 0 for name in _COUNTERS}


def _line(entry: Entry) -> str:
    run = entry.run
    submitted, start, end = (time * 1_000_000 for time in entry.times)
    wall, cpu = (end - start) // 1_000_000, float(entry.cpu)
    record = {
        "job_number": run.number,
        "task_number": 0,
        "start_time": start,
        "end_time": end,
        "owner": run.user,
        "group": "users",
        "account": "sge",
        "qname": run.queue,
        "hostname": entry.host,
        "department": "defaultdepartment",
        "slots": len(run.nodes),
        "job_name": run.name,
        "priority": 0,
        "submission_time": submitted,
        "submit_cmd_line": f"qsub -N {run.name} job.sh",
        "pe_taskid": entry.task,
        "category": f"-scope global -hard {entry.category}",
        "failed": entry.failed,
        "exit_status": entry.status,
        **({"deleted_by": f"{run.user}@login"} if run.status == CANCELLED else {}),
        "usage": {
            "rusage": {"ru_wallclock": wall, "ru_utime": cpu, "ru_stime": 0.0, **_RUSAGE},
            "eusage": {"wallclock": float(wall), "cpu": cpu, "mem": 3.377, "maxvmem": 8.03e8},
        },
    }
    return msgspec.json.encode(record).decode() + "\n"


def log(runs: Iterable[Run]) -> Iterator[str]:
    return map(_line, entries(runs))
