"""An lsb.acct file of LSF 10."""

from collections.abc import Iterable, Iterator

from batchguard_simulation.model import CANCELLED, Run

DONE, EXIT = 64, 32
TERM_RUNLIMIT, TERM_OWNER, TERM_PRE_EXEC_FAIL = 5, 14, 28


def _ending(run: Run) -> tuple[int, int, int]:
    """The job's state, its wait status and the reason why LSF ended it."""
    if run.status < 0:
        return EXIT, 0, TERM_PRE_EXEC_FAIL
    if run.end - run.start >= run.limit:
        return EXIT, 140 << 8, TERM_RUNLIMIT
    if run.status == CANCELLED:
        return EXIT, 130 << 8, TERM_OWNER
    return EXIT if run.status else DONE, run.status << 8, 0


def finish_line(run: Run) -> str:
    state, status, reason = _ending(run)
    slots, used = len(run.nodes), run.end - run.start
    hosts = " ".join([str(slots), *(f'"{node}"' for node in run.nodes)])
    name, home = run.name.replace('"', '""'), f"/home/{run.user}"
    return (
        f'"JOB_FINISH" "10.1" {run.end} {run.number} 1501 33554450 {slots} {run.submitted} 0 0 '
        f'{run.start} "{run.user}" "{run.queue}" "" "" "" "login.example.org" "{home}" "" '
        f'"%J.out" "" "{run.submitted}.{run.number}" 0 {hosts} {state} 100.0 "{name}" "./run.sh" '
        f'{used:.6f} 0.000000 598580 0 -1 0 0 2714 0 0 64 16 -1 0 0 0 41 7 -1 "" "default" '
        f'{status} {slots} "" "" 0 598580 784920 "" "" "" "" 0 "" {reason} "" -1 "/{run.user}" '
        f'"" "" "" -1 "" "" 1040 "" {run.start} "" "" 0 0 {run.limit} 0 412000 '
        f'"select[type == local] order[r15s:pg] " "" -1 "" -1 0 "" 0 0 "" {used} "{home}" 0 "" '
        f"0.000000 0.00 0.00 0.00 0.00 {hosts} -1 0 0 0\n"
    )


def log(runs: Iterable[Run]) -> Iterator[str]:
    return map(finish_line, sorted(runs, key=lambda run: run.end))
