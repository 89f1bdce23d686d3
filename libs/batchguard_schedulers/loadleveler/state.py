"""LoadLeveler's machines, classes and job steps."""

import re
from collections.abc import Collection, Iterator
from datetime import tzinfo

from batchguard_events.jobs import Job
from batchguard_schedulers.loadleveler import machines, steps
from batchguard_schedulers.loadleveler.commands import ask, cut_off, llq
from batchguard_schedulers.loadleveler.values import limit
from batchguard_schedulers.model import Details, JobState, Node, Queue, QueuedJob, distribution
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.site import SchedulerError, Site
from batchguard_schedulers.state import State
from batchguard_schedulers.stream import RecordStream, Rejected

# Status -> our state, and the letter by which ARC's information system knows it.
_STATES: dict[str, tuple[JobState, str]] = {
    "Running": ("running", "R"),
    **dict.fromkeys(["Pending", "Starting", "Checkpointing"], ("running", "O")),
    **dict.fromkeys(["Idle", "Deferred"], ("pending", "Q")),
    **dict.fromkeys(["Rejected", "Vacated"], ("pending", "O")),
    **dict.fromkeys(["User Hold", "System Hold", "User and System Hold"], ("held", "S")),
    **dict.fromkeys(["Preempted", "Preempt Pending", "Resume Pending"], ("suspended", "O")),
    **dict.fromkeys(["Complete Pending", "Reject Pending", "Vacate Pending"], ("finishing", "O")),
    "Remove Pending": ("finishing", "E"),
    **dict.fromkeys(["Completed", "Removed", "Terminated"], ("finished", "E")),
    **dict.fromkeys(["Canceled", "Cancelled"], ("finished", "E")),
    **dict.fromkeys(["Not Run", "Submission Error"], ("finished", "O")),
}
_NOT_CONSIDERED: tuple[JobState, str] = ("held", "O")  # such as Not Queued
_RUNNING = {"R", "CK"}
_ENDED = {"C", "CA", "RM", "NR", "X", "V", "SX", "TX"}
_CLOSING_COUNT = re.compile(r"(\d++) job step\(s\) in \w++, .* held\b.*\s*+")
_MOST_IDS = 2000  # on one command line; past that, every step is listed
_LAST_DAY = 2**31 - 1


def _blocks(listing: str) -> list[str]:
    """The steps of a long listing, which must reach its closing count."""
    if not listing:
        return []
    *blocks, last = steps.blocks(listing)
    blocks = [block for block in blocks if block.startswith("=====")]
    count = _CLOSING_COUNT.fullmatch(last)
    if not count or len(blocks) < int(count[1]):
        raise cut_off("llq")
    return blocks


def _queued(step: steps.Step, zone: tzinfo | None) -> QueuedJob:
    state, letter = _STATES.get(step.fields["Status"], _NOT_CONSIDERED)
    try:
        submitted, start, end = step.times(zone)
    except ValueError as error:
        raise SchedulerError(f"llq: {error}") from None
    waiting = state in ("pending", "held")  # these keep the dispatch time of an earlier attempt
    return QueuedJob(
        id=step.fields["Job Step Id"],
        user=step.fields["Owner"],
        state=state,
        name=step.name,
        group=step.fields["Unix Group"],
        account=step.fields["Account"],
        queues=(step.fields["Class"],) if step.fields["Class"] else (),
        nodes=() if waiting else step.nodes,
        slots=step.cores,
        submitted=submitted,
        start=None if waiting else start,
        wall_limit=limit(step.fields["Wall Clk Hard Limit"]),
        details={
            "status": step.fields["Status"],
            "arc_status": letter,
            "cpu_seconds": step.cpu_seconds,
            "end": end,
            "pinned": step.pinned,
        },
    )


def _short(step_id: str) -> str:
    """A step's id without the domain, which only some listings print."""
    host, *numbers = step_id.split(".")
    return ".".join([host, *numbers[-2:]])


def _total(nodes: list[Node], detail: str) -> int:
    return sum(count for node in nodes if isinstance(count := node.details[detail], int))


class LoadLevelerState(State):
    commands = ("llq", "llstatus", "llclass", "llsummary")

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._started: dict[str, Job] = {}  # by line of the brief listing

    def nodes(self) -> list[Node]:
        nodes = machines.nodes(ask(self.site, "llstatus", "-l"))
        # The long listing has no end mark, but the short one counts the machines.
        total = re.search(r"^Total Machines +(\d+) ", ask(self.site, "llstatus"), re.MULTILINE)
        if not total or len(nodes) < int(total[1]):
            raise cut_off("llstatus")
        return nodes

    def queues(self) -> list[Queue]:
        return machines.queues(ask(self.site, "llclass", "-l"), self.nodes())

    def jobs(self) -> list[QueuedJob]:
        blocks = _blocks(llq(self.site, "-l", "-x"))
        return [_queued(steps.parse(block), self.site.zone) for block in blocks]

    def details(self) -> Details:
        """The version, and CPUs counted both as whole machines and as consumable resources."""
        version = re.match(r"\s*+\S++\s++(\d\S*+)", ask(self.site, "llstatus", "-v"))
        if not version:
            raise cut_off("llstatus -v")
        alive = [node for node in self.nodes() if node.state != "down"]
        consumable = [node for node in alive if node.details["consumable_cpus"]]
        return {
            "version": version[1],
            "has_total_cputime_limit": False,
            "machines": len(alive),
            "running_tasks": _total(alive, "running_tasks"),
            "machine_distribution": distribution(1 for _ in alive),
            "consumable_cpus": _total(alive, "consumable_cpus"),
            "consumed_cpus": _total(alive, "consumed_cpus"),
            "consumable_distribution": distribution(node.slots for node in consumable),
        }

    def running(self) -> list[Job]:
        """Only steps that are new since the last call need the costly long listing."""
        lines = self._brief(_RUNNING)
        started = {line: self._started[line] for line in lines.values() if line in self._started}
        new = [step_id for step_id, line in lines.items() if line not in started]
        by_short_id = {_short(step_id): lines[step_id] for step_id in new}
        for step in map(steps.parse, self._long(new)):
            line = by_short_id.pop(_short(step.fields["Job Step Id"]), None)
            if line and (job := _queued(step, self.site.zone)).state == "running" and job.start:
                started[line] = Job(
                    job.id, job.user, job.name, step.fields["Class"], job.nodes, job.submitted,
                    job.start, job.start, pinned=step.pinned, polled=True,
                )  # fmt: skip
        self._started = started
        return list(started.values())

    def finished(self, since: int, rejected: Rejected) -> list[Job]:
        """From llq and from the history, which takes a job only when its last step has ended."""
        queued = "\n".join(self._long(self._brief(_ENDED)))
        history = ask(self.site, "llsummary", "-l", "-e", str(since), "to", str(_LAST_DAY))
        jobs = [*self._read("llq", queued, rejected), *self._read("llsummary", history, rejected)]
        attempts = {(_short(job.id), job.time): job for job in jobs if job.time >= since}
        return sorted(attempts.values(), key=lambda job: job.time)

    def _read(self, source: str, text: str, rejected: Rejected) -> Iterator[Job]:
        options = ReadOptions(format="loadleveler", zone=self.site.zone)
        stream = RecordStream(source, options, rejected)
        yield from stream.feed(text.encode())
        yield from stream.close()

    def _brief(self, statuses: Collection[str]) -> dict[str, str]:
        """By id, a line for each such step that differs from one attempt to the next."""
        lines = {}
        for line in llq(self.site, "-r", "%id", "%st", "%dd", "%h").splitlines(keepends=True):
            fields = line.split("!")
            if line.strip() and (len(fields) != 4 or not line.endswith("\n")):
                raise cut_off("llq")
            if line.strip() and fields[1] in statuses:
                lines[fields[0]] = line
        return lines

    def _long(self, ids: Collection[str]) -> list[str]:
        named = ids if len(ids) <= _MOST_IDS else ()
        return _blocks(llq(self.site, "-l", *named)) if ids else []


STATE = LoadLevelerState
