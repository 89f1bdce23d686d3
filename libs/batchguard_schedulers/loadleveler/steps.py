"""A job step in the long listing that `llq -l` and `llsummary -l` share."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import tzinfo
from signal import SIGXCPU

from msgspec import Struct

from batchguard_events.jobs import Job, Outcome
from batchguard_schedulers.loadleveler.values import duration, limit, moment

# What begins a job, a step or llq's closing count, and so ends the block before it.
BORDER = r"\n(?=[^ ])(?=={5,}+ Job |-{5,}+ Step |\d++ job step\(s\) in )"
blocks = re.compile(BORDER).split

_FIELDS = re.compile(
    r"\n *+(Job Step Id|Job Name|Step Name|Owner|Queue Date|Status|Dispatch Time|Start Count"
    r"|Completion (?:Date|Code)|Step Type|Alloc\. Host Count|Allocated Hosts?|Class|Account"
    r"|Unix Group|Wall Clk (?:Hard|Soft) Limit|Step Cpus|Step Total Time|Requirements"
    r"|Node minimum|Num Task Inst) *+:"
    r"(.*+(?:\n {10,}+(?:\+ .*+|[\w.-]++ *+$))*+)",  # further hosts take a line each
    re.MULTILINE,
).findall
_REPEATED = {"Step Total Time", "Requirements", "Node minimum", "Num Task Inst"}
_HOST = re.compile(r"^[ +]*+([\w.-]++)", re.MULTILINE).findall
_NAMES_A_HOST = re.compile(r"\b(?:machine|name) *+==", re.IGNORECASE).search
_MOST_HOSTS = 100_000

# Status -> outcome. That of Completed depends on the completion code.
ENDINGS: dict[str, Outcome] = {
    "Completed": "ok",
    "Removed": "cancelled",
    "Canceled": "cancelled",
    "Cancelled": "cancelled",
    "Not Run": "cancelled",
    "Rejected": "node-failed",
    "Vacated": "requeued",
    "Submission Error": "failed",
    "Terminated": "unknown",
}


class Step(Struct, gc=False):
    fields: defaultdict[str, str]  # a missing one is empty
    repeated: dict[str, list[str]]  # fields of its nodes, tasks and usage reports
    nodes: tuple[str, ...]
    has_master: bool  # a parallel step's launcher is listed as one more task
    doubt: str  # why the block can be read in more than one way

    @property
    def name(self) -> str:
        """Named steps of one job are different programs; unnamed ones are just numbered."""
        job, step = self.fields["Job Name"], self.fields["Step Name"]
        return job if not step or step.isdigit() else f"{job}.{step}"

    @property
    def cores(self) -> int:
        return _count(self.fields["Step Cpus"]) or max(
            1, self._sum("Num Task Inst") - self.has_master, self._sum("Node minimum")
        )

    @property
    def cpu_seconds(self) -> float | None:
        """The total, which no report for one machine or event can exceed. Zero is unmeasured."""
        with suppress(ValueError):
            return max(map(duration, self.repeated.get("Step Total Time", ()))) or None
        return None

    @property
    def pinned(self) -> bool:
        return any(map(_NAMES_A_HOST, self.repeated.get("Requirements", ())))

    def times(self, zone: tzinfo | None) -> tuple[int | None, int | None, int | None]:
        """When it was submitted, dispatched and completed. Raises ValueError."""
        submitted = moment(self.fields["Queue Date"], zone)
        start = moment(self.fields["Dispatch Time"], zone, submitted)
        return submitted, start, moment(self.fields["Completion Date"], zone, start or submitted)

    def _sum(self, field: str) -> int:
        return sum(map(_count, self.repeated.get(field, ())))


def _count(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def parse(block: str) -> Step:
    """Paths and environments may hold line breaks, and so imitate fields: that raises doubt."""
    fields: defaultdict[str, str] = defaultdict(str)
    repeated: dict[str, list[str]] = {}
    hosts: list[str] = []
    doubt = ""
    for field, value in _FIELDS("\n" + block):
        value = value.strip()
        if field in _REPEATED:
            repeated.setdefault(field, []).append(value)
        elif field == "Allocated Hosts":
            hosts += _HOST(value)
        elif fields.setdefault(field, value) != value:
            doubt = f"two different {field} lines"
        elif field == "Allocated Host":
            hosts += _HOST(value)
        elif field == "Step Type" and hosts:
            doubt = "hosts among its paths and environment"
    nodes = tuple(dict.fromkeys(hosts))
    stated = _count(fields["Alloc. Host Count"]) or _MOST_HOSTS
    if len(nodes) > (1 if fields["Step Type"] == "Serial" else min(stated, _MOST_HOSTS)):
        doubt = "too many hosts"
    return Step(fields, repeated, () if doubt else nodes, "Master Task\n" in block, doubt)


def finished(step: Step, zone: tzinfo | None) -> Job | None:
    """The attempt that a step has ended, if it has. Raises ValueError."""
    if step.doubt:
        raise ValueError(f"the step is ambiguous: it has {step.doubt}")
    fields = step.fields
    for field in ("Job Step Id", "Status", "Owner", "Class"):
        if not fields[field]:
            raise ValueError(f"the step has no {field}: it may have been cut off")
    status = fields["Status"]
    if status not in ENDINGS:
        if fields["Completion Date"] and not status.endswith("Pending"):
            raise ValueError(f"unknown status {status[:40]!r}")
        return None
    submitted, start, end = step.times(zone)
    outcome, code = ENDINGS[status], None
    if status == "Rejected":
        start, end = None, end or start
    if end is None:
        if status == "Completed":
            raise ValueError("the step has no Completion Date")
        return None  # it is on its way out, or back into the queue
    if start is not None and end < start:
        raise ValueError("the step ends before it starts")
    if status == "Completed":
        code = _exit_code(fields["Completion Code"])
        outcome = "unknown" if code is None else "failed" if code else "ok"
    if start is not None and outcome != "requeued" and _hit_limit(step, end - start, code):
        outcome = "limit"
    return Job(
        fields["Job Step Id"], fields["Owner"], step.name, fields["Class"], step.nodes, submitted,
        start, end, outcome, code, step.cpu_seconds, step.cores,
        _count(fields["Start Count"]) or 1, step.pinned,
    )  # fmt: skip


def _exit_code(text: str) -> int | None:
    """LoadLeveler keeps the raw status of wait3; this is what a shell would make of it."""
    if not text:
        return None
    if not text.removeprefix("-").isdecimal() or len(text) > 11:
        raise ValueError(f"{text[:40]!r} is not a completion code")
    status = int(text)
    if status < 0:
        return status
    return 128 + (status & 127) if status & 127 else status >> 8 or status


def _hit_limit(step: Step, elapsed: int, code: int | None) -> bool:
    hard = limit(step.fields["Wall Clk Hard Limit"])
    soft = limit(step.fields["Wall Clk Soft Limit"])
    if hard and elapsed >= hard:
        return True
    return code == 128 + SIGXCPU or bool(soft and elapsed >= soft and code != 0)
