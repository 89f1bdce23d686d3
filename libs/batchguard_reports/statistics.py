"""Jobs, errors and run time by node and by user."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from batchguard_events.base import Event, utc
from batchguard_events.jobs import Job, Time
from batchguard_events.text import columns, printable

MANY_JOBS = 2  # times the mean
FEW_JOBS = 1 / 3
MANY_ERRORS = 20  # per cent


class Row(Struct, gc=False):
    name: str = ""
    jobs: int = 0
    errors: int = 0  # attempts that did not end well, cancelled ones included
    cancelled: int = 0
    run_seconds: int = 0
    error_rate: float = 0  # per cent
    remark: str = ""  # why a node stands out, if it does


class Summary(Event, tag="statistics"):
    jobs: int
    first: Time | None
    last: Time | None
    mean_jobs: float  # the three means are over nodes
    mean_error_rate: float
    mean_run_seconds: float
    drained: list[str]
    nodes: list[Row]
    users: list[Row]


class Statistics:
    """A job counts for each of its nodes."""

    def __init__(self) -> None:
        self._nodes: defaultdict[str, Row] = defaultdict(Row)
        self._users: defaultdict[str, Row] = defaultdict(Row)
        self._span: list[int] = []

    def add(self, jobs: Iterable[Job]) -> None:
        nodes, users = self._nodes, self._users
        finished = [job for job in jobs if job.outcome]
        for job in finished:
            seconds = 0 if job.start is None else job.time - job.start
            row = users[job.user]
            row.jobs += 1
            row.run_seconds += seconds
            for name in job.nodes:
                row = nodes[name]
                row.jobs += 1
                row.run_seconds += seconds
            if job.outcome != "ok":
                for row in (users[job.user], *map(nodes.__getitem__, job.nodes)):
                    row.errors += 1
                    row.cancelled += job.outcome == "cancelled"
        if finished:
            times = [*self._span, finished[0].time, finished[-1].time]
            self._span = [min(times), max(times)]

    def summary(self, drained: Iterable[str] = ()) -> Summary:
        nodes, users = _rows(self._nodes), _rows(self._users)
        count = len(nodes) or 1
        mean_jobs = sum(row.jobs for row in nodes) / count
        for row in nodes:
            remarks = {
                "many jobs": row.jobs > MANY_JOBS * mean_jobs,
                "few jobs": row.jobs < FEW_JOBS * mean_jobs,
                "many errors": row.error_rate > MANY_ERRORS,
            }
            row.remark = ", ".join(remark for remark, applies in remarks.items() if applies)
        first, last = map(utc, self._span) if self._span else (None, None)
        return Summary(
            jobs=sum(row.jobs for row in users),
            first=first,
            last=last,
            mean_jobs=round(mean_jobs, 2),
            mean_error_rate=round(sum(row.error_rate for row in nodes) / count, 2),
            mean_run_seconds=sum(row.run_seconds for row in nodes) // count,
            drained=sorted(drained),
            nodes=nodes,
            users=users,
        )


def _rows(by_name: dict[str, Row]) -> list[Row]:
    for name, row in by_name.items():
        row.name, row.error_rate = name, round(100 * row.errors / row.jobs, 2)
    return [by_name[name] for name in sorted(by_name)]


def as_text(summary: Summary, most: int | None = 20, drained_as: str = "Drained nodes") -> str:
    """The summary for people, with the `most` rows of each table that have the most errors."""
    span = ""
    if summary.first and summary.last:
        span = f", {summary.first:%Y-%m-%d %H:%M} to {summary.last:%Y-%m-%d %H:%M} UTC"
    figures = {
        "Jobs": f"{summary.jobs:,}{span}",
        "Nodes with jobs": f"{len(summary.nodes):,}",
        "Mean jobs per node": f"{summary.mean_jobs:.2f}",
        "Mean error rate": f"{summary.mean_error_rate:.2f}%",
        "Mean run time per node": f"{summary.mean_run_seconds:,.0f} s",
        drained_as: _folded(summary.drained),
    }
    lines = [f"{label + ':':<24}{value}" for label, value in figures.items()]
    if unusual := [row for row in summary.nodes if row.remark]:
        lines += ["", "Nodes above twice or below a third of the mean jobs, or above 20% errors:"]
        lines += _table("NODE", unusual, most)
    if summary.users:
        lines += ["", "By user:", *_table("USER", summary.users, most)]
    return "\n".join(lines)


def _folded(nodes: list[str]) -> str:
    if len(nodes) < 2:
        return printable("".join(nodes)) or "none"
    from batchguard_schedulers.hostlist import fold

    return printable(fold(nodes))


def _table(title: str, rows: list[Row], most: int | None) -> list[str]:
    shown = sorted(rows, key=lambda row: (-row.errors, -row.jobs))[:most]
    lines = columns(
        [title, "JOBS", "ERRORS", "ERROR %", "CANCELLED", "RUN TIME (S)", ""],
        [
            (r.name, r.jobs, r.errors, round(r.error_rate, 1), r.cancelled, r.run_seconds, r.remark)
            for r in shown
        ],
    )
    return lines + [f"... and {len(rows) - len(shown):,} more"] * (len(shown) < len(rows))
