"""LoadLeveler's history, as `llsummary -l` prints it."""

import time
from collections.abc import Iterable, Iterator

from batchguard_simulation.formats.torque import duration
from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run

_SCHEDD = "ce01.example.org"
_LIMITS = [
    (f"{resource} {kind} Limit", "undefined")
    for resource in ("Ckpt", "Cpu", "Data", "Core", "File", "Stack", "Rss", "Step Cpu")
    for kind in ("Hard", "Soft")
]
_USAGE = [
    (f"{process} {counter}", 0)
    for process in ("Starter", "Step")
    for counter in ("maxrss", "ixrss", "idrss", "isrss", "minflt", "majflt", "nswap", "inblock")
]


def date(epoch: int) -> str:
    return time.asctime(time.gmtime(epoch))


def lines(*fields: tuple[str, object]) -> str:
    return "".join(f"{field:>19}: {value}\n" for field, value in fields)


def _ending(run: Run) -> tuple[str, int]:
    """The step's status, and its completion code as wait3 gives it."""
    if run.status < 0:
        return "Rejected", 0
    if run.status in (CANCELLED, OUT_OF_TIME):
        return "Removed", 9
    return "Completed", run.status << 8


def record(run: Run) -> str:
    job = f"{_SCHEDD}.{run.number}"
    status, code = _ending(run)
    used = f"  0+{duration(run.end - run.start)}.000000"
    heading = lines(
        ("Job Id", job),
        ("Job Name", run.name),
        ("Structure Version", 10),
        ("Owner", run.user),
        ("Unix Group", "users"),
        ("Submitting Host", "login.example.org"),
        ("Number of Steps", 1),
    )
    step = lines(
        ("Job Step Id", f"{job}.0"),
        ("Step Name", 0),
        ("Queue Date", date(run.submitted)),
        ("Dependency", ""),
        ("Status", status),
        ("Dispatch Time", date(run.start)),
        ("Start Time", date(run.start)),
        ("Completion Date", date(run.end)),
        ("Completion Code", code),
        ("Start Count", 1),
        ("User Priority", 50),
        ("Cmd", f"/home/{run.user}/job.sh"),
        ("Env", ""),
        ("In", "/dev/null"),
        ("Out", f"{run.number}.out"),
        ("Err", f"{run.number}.err"),
        ("Initial Working Dir", f"/home/{run.user}"),
        ("Requirements", '(Arch == "x86_64") && (OpSys == "Linux2")'),
        ("Step Type", "General Parallel" if len(run.nodes) > 1 else "Serial"),
        ("Alloc. Host Count", len(run.nodes)),
        ("Allocated Host", f"\n{'':21}".join(run.nodes)),
        ("Node Usage", "shared"),
        ("LoadLeveler Group", "No_Group"),
        ("Class", run.queue),
        *_LIMITS,
        ("Wall Clk Hard Limit", f"{duration(run.limit)} ({run.limit} seconds)"),
        ("Wall Clk Soft Limit", "undefined"),
        ("Account", ""),
        ("Step Cpus", len(run.nodes)),
        ("Step User Time", used),
        ("Step Total Time", used),
        *_USAGE,
    )
    return (
        f"{'=' * 18} Job {_SCHEDD} {run.number} {'=' * 18}\n{heading}"
        f"{'-' * 18} Step {_SCHEDD} {run.number}.0 {'-' * 18}\n{step}"
    )


def log(runs: Iterable[Run]) -> Iterator[str]:
    return map(record, sorted(runs, key=lambda run: run.end))
