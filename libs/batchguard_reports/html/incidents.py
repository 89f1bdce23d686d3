"""Each fault's story, and what it went on to cost after the verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from batchguard_events.actions import NodeAction
from batchguard_events.jobs import Job
from batchguard_events.verdicts import NodeVerdict
from batchguard_reports.html.heatmap import FAILURES

MAX_INCIDENTS = 2000
MAX_STEPS = 8
RECOVERED = 20  # sound jobs, net of harmed ones, after which a node is taken to be mended


@dataclass
class Toll:
    """The jobs that a node was given after its verdict, and harmed.

    No log says when a node was mended. The count stops where harmed jobs led sound ones by the
    most, so that the everyday failures of the weeks after are not put down to the fault.
    """

    verdict: NodeVerdict
    until: float = inf
    jobs: int = 0
    core_seconds: int = 0
    first_sound: float = inf  # when a job first did well there again
    _since_peak: tuple[int, int] = (0, 0)
    _below_peak: float = 0

    def __post_init__(self) -> None:
        self._from = self.verdict.at.timestamp()
        victims = (s.end - s.start for s in self.verdict.evidence.samples if s.harmed and s.end)
        self._quick = max([30.0, *(2 * life.total_seconds() for life in victims)])

    def count(self, job: Job) -> bool:
        """Whether the job is one that a drain would have saved."""
        start = job.time if job.start is None else job.start
        if self._below_peak >= RECOVERED or not self._from < start <= self.until:
            return False
        kind, life = self.verdict.kind, max(0, job.time - start)
        if not self._harmed(job, life):
            if job.outcome == "ok":
                self._below_peak += 0.3 if kind == "flaky" else 1
                self.first_sound = min(self.first_sound, job.time)
            return False
        jobs, seconds = self._since_peak[0] + 1, self._since_peak[1] + life * job.cores
        self._since_peak = jobs, seconds
        self._below_peak = max(0, self._below_peak - 1)
        if not self._below_peak:
            self.jobs += jobs
            self.core_seconds += seconds
            self._since_peak = 0, 0
        return True

    def _harmed(self, job: Job, life: int) -> bool:
        if self.verdict.kind == "silent" and job.outcome == "ok":
            return life <= self._quick
        return job.outcome in FAILURES


@dataclass
class Incident:
    verdict: NodeVerdict  # the first of the gravest state
    toll: Toll | None = None
    cleared: float | None = None
    released: bool = False
    steps: list[NodeVerdict | NodeAction] = field(default_factory=list)

    @property
    def state(self) -> str:
        if self.cleared is None:
            return "released" if self.released else self.verdict.state
        return "recovered" if self.toll and self.toll.first_sound <= self.cleared else "cleared"

    @property
    def cost(self) -> Toll | None:
        """A node that was cleared before it had recovered was never at fault."""
        return None if self.state == "cleared" else self.toll

    @property
    def rank(self) -> tuple[int, int, float]:
        gravity = ("black-hole", "released", "recovered", "suspect", "cleared").index(self.state)
        return gravity, -(self.toll.jobs if self.toll else 0), self.verdict.at.timestamp()

    def step(self, event: NodeVerdict | NodeAction, ends: bool) -> None:
        if not self.steps or self.steps[-1].reason != event.reason:
            self.steps = sorted([*self.steps, event], key=lambda step: step.at)[-MAX_STEPS:]
        if ends and self.toll:
            self.toll.until = min(self.toll.until, event.at.timestamp())


class Incidents:
    def __init__(self) -> None:
        self._by_id: dict[str, Incident] = {}
        self._tolls: dict[str, list[Toll]] = {}
        self._batch: list[Job] = []
        self.left_out = 0

    def ranked(self) -> list[Incident]:
        return sorted(self._by_id.values(), key=lambda incident: incident.rank)

    def add(self, finished: list[Job]) -> None:
        self._batch = finished
        charge(self._tolls, finished)

    def note(self, events: Iterable[NodeVerdict | NodeAction]) -> None:
        opened: dict[str, list[Toll]] = {}
        for event in events:
            if isinstance(event, NodeAction):
                if incident := self._by_id.get(event.incident):
                    released = (event.action, event.result) == ("release", "done")
                    if event.result == "done":
                        incident.released = released
                    incident.step(event, ends=released)
            elif toll := self._judge(event):
                opened.setdefault(event.node, []).append(toll)
        charge(opened, self._batch)  # the batch that led to a verdict goes on past it
        for node, tolls in opened.items():
            self._tolls.setdefault(node, []).extend(tolls)
        if len(self._by_id) > MAX_INCIDENTS:
            self._forget_least()

    def _judge(self, verdict: NodeVerdict) -> Toll | None:
        incident = self._by_id.setdefault(verdict.incident, Incident(verdict))
        incident.cleared = verdict.at.timestamp() if verdict.state == "cleared" else None
        if verdict.state == "cleared" and incident.verdict is not verdict:
            incident.step(verdict, ends=True)
        if verdict.state != "black-hole" or incident.toll:
            return None
        incident.verdict, incident.toll = verdict, Toll(verdict)
        return incident.toll

    def _forget_least(self) -> None:
        kept = self.ranked()[: MAX_INCIDENTS * 3 // 4]
        self.left_out += len(self._by_id) - len(kept)
        self._by_id = {incident.verdict.incident: incident for incident in kept}
        self._tolls = {}
        for incident in sorted(kept, key=lambda incident: incident.verdict.at):
            if incident.toll:
                self._tolls.setdefault(incident.verdict.node, []).append(incident.toll)


def charge(tolls: dict[str, list[Toll]], finished: list[Job]) -> None:
    """A job is charged once, though it ran on several bad nodes."""
    watched = tolls.keys()
    for job in finished if tolls else ():
        if not watched.isdisjoint(job.nodes):
            any(toll.count(job) for node in job.nodes for toll in reversed(tolls.get(node, ())))
