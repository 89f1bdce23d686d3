"""Job events in, verdicts and notices out."""

from collections.abc import Iterable

from msgspec.structs import replace

from batchguard_detection import chronic, snapshot, tallies, wording
from batchguard_detection.hearing import Finding, Hearing
from batchguard_detection.incidents import Incident
from batchguard_detection.memory import DAY, Node
from batchguard_detection.runs import DIED, VOID, WELL, Run, conclude
from batchguard_detection.settings import Settings
from batchguard_detection.snapshot import Knowledge
from batchguard_detection.symptoms import Moment
from batchguard_detection.witnesses import Elsewhere
from batchguard_events.base import utc
from batchguard_events.jobs import Job, Observation
from batchguard_events.notices import Notice
from batchguard_events.text import printable
from batchguard_events.verdicts import Evidence, NodeVerdict, State

Conclusion = NodeVerdict | Notice

NEVER = 2**62
STEP = 60  # seconds that one record can move the clock without a second one agreeing
SWEEP_EVERY = 32_768  # finished jobs
APPEAL_EVERY = 30


class Detector:
    """Deterministic, on log time: the same events give the same conclusions, however batched."""

    def __init__(self, cluster: str, settings: Settings, known: Knowledge | None = None) -> None:
        self.cluster = cluster
        self.settings = settings
        self.known = known or Knowledge()
        self.memory = self.known.memory
        self._convicted = {
            name for name, each in self.known.incidents.items() if each.verdict.state != "suspect"
        }
        self._due = min(self.known.hearings.values(), default=NEVER)
        self._out: list[Conclusion] = []

    @classmethod
    def restore(cls, cluster: str, settings: Settings, data: bytes) -> "Detector":
        return cls(cluster, settings, snapshot.load(data))

    def snapshot(self) -> bytes:
        return snapshot.dump(self.known)

    def observe(self, observations: Iterable[Observation]) -> list[Conclusion]:
        users, queues = self.settings.ignore_users, self.settings.ignore_queues
        start, finish = self.memory.start, self._finish
        for seen in observations:
            if type(seen) is not Job:
                self.memory.poll(seen)
                self._tick(seen.time)
            elif (users or queues) and (seen.user in users or seen.queue in queues):
                continue
            elif seen.outcome:
                finish(seen)
            elif seen.nodes:
                start(seen)
        out, self._out = self._out, []
        return out

    def release(self, node: str, at: int, probation: bool = False) -> None:
        """Someone has put the node back in service: what it did before `at` no longer counts."""
        self.known.incidents.pop(node, None)
        self.known.records.pop(node, None)
        self._convicted.discard(node)
        if record := self.memory.nodes.get(node):
            record.released, record.on_probation = at, probation
            record.tallies.clear()

    def _finish(self, job: Job) -> None:
        run = self.memory.finish(job)
        if run is None:
            return
        fate = conclude(run, job)
        known, nodes = self.known, self.memory.nodes
        if fate == WELL:
            for name in run.nodes:
                if (node := nodes[name]).tallies:
                    tallies.credit(node, run)
                if name in known.incidents:
                    self._follow(name, run)
        elif fate != VOID:
            self._symptom(run)
        self._tick(job.time)
        known.finished += 1
        if not known.finished % SWEEP_EVERY:
            self.memory.sweep(known.clock)

    def _tick(self, time: int) -> None:
        """Move the clock. It takes two records to move it far, so one absurd time does no harm."""
        known = self.known
        previous, known.previous = known.previous, time
        if time > known.clock:
            known.clock = (
                time if time - known.clock <= STEP else max(known.clock, min(time, previous))
            )
        elif known.clock - time > DAY and abs(time - previous) < DAY:
            known.clock = time
        if known.clock >= self._due:
            self._rehear()

    def _moment(self, run: Run | None = None) -> Moment:
        """The present. A run that started by the clock's time may say how long it has been."""
        now = self.known.clock
        if run and now < run.end < now + 7 * DAY and run.start <= now + 10 * STEP:
            now = run.end
        return Moment(now, self.memory.polled)

    def _elsewhere(self, accused: str, moment: Moment) -> Elsewhere:
        return Elsewhere(self.memory, moment, accused, self._convicted)

    def _symptom(self, run: Run) -> None:
        convicted = self._convicted.intersection(run.nodes) if self._convicted else ()
        for name in run.nodes:
            if name in self.known.incidents:
                self._follow(name, run)
        workload = self.memory.workloads.get(run.work)
        if convicted or workload is None:
            return
        moment = self._moment(run)
        habit = tallies.habit_of(workload, run, moment)
        for name in run.nodes:
            node = self.memory.nodes[name]
            if not tallies.charge(node, run, habit.rate):
                continue
            if habit.survey_at - habit.count <= tallies.SURVEY_EVERY - 3:
                tallies.survey(workload, habit, run, moment)
            if habit.rate < tallies.USUAL:
                self._hear(name, run.fate, moment)
            else:
                tallies.dismiss(node, run.fate)
        if (
            run.fate == DIED
            and habit.rate > 0.5
            and habit.survey_at - habit.count == tallies.SURVEY_EVERY
        ):
            notice = self.known.outbreaks.look(self.cluster, run, self._elsewhere("", moment))
            self._out += [notice] if notice else []

    def _hear(self, name: str, symptom: int, moment: Moment) -> None:
        node = self.memory.nodes[name]
        peers = len(self.memory.nodes) - len(self._convicted) - 1
        finding = Hearing(node, self._elsewhere(name, moment), self.settings, peers).best(symptom)
        self.known.hearings.pop((name, symptom), None)
        if finding is None:
            return
        if finding.proven:
            return self._accuse(name, finding, moment.now)
        case, now = finding.case, moment.now
        if finding.is_hopeless:
            return tallies.dismiss(node, symptom)
        if finding.is_suspicious(now) and name not in self.known.incidents:
            self._accuse(name, finding, now)
        horizon = case.gauge.horizon
        if case.awaited:
            self._book(name, symptom, max(min(case.awaited) + horizon + 1, now + horizon // 8 + 1))
        elif moment.polled and now <= case.victims[-1].end + horizon + STEP:
            self._book(name, symptom, now + horizon // 8 + 1)  # the next poll may show witnesses

    def _book(self, name: str, symptom: int, time: int) -> None:
        self.known.hearings[name, symptom] = time
        self._due = min(self._due, time)

    def _rehear(self) -> None:
        moment, hearings = self._moment(), self.known.hearings
        for name, symptom in [key for key, time in hearings.items() if time <= moment.now]:
            del hearings[name, symptom]
            if name not in self._convicted:
                self._hear(name, symptom, moment)
            elif symptom == self.known.incidents[name].gauge.symptom:
                self._appeal(name, moment)
        self._due = min(hearings.values(), default=NEVER)

    def _accuse(self, name: str, finding: Finding, now: int) -> None:
        case, earlier = finding.case, self.known.incidents.get(name)
        users = {workload.runs[-1].user for workload in self.memory.workloads.values()}
        evidence = wording.evidence_of(name, case, len(users), now)
        verdict = NodeVerdict(
            cluster=self.cluster,
            node=name,
            state="black-hole" if finding.proven else "suspect",
            kind=wording.kind_of(case),
            at=utc(now),
            reason=wording.accusation(name, case, evidence, finding.proven),
            incident=earlier.verdict.incident if earlier else f"{name}@{now}",
            evidence=evidence,
        )
        self.known.incidents[name] = Incident.of(verdict, case, now)
        self._out.append(verdict)
        if finding.proven:
            self._convicted.add(name)
            self._book(name, case.gauge.symptom, now + APPEAL_EVERY)

    def _follow(self, name: str, run: Run) -> None:
        incident, moment = self.known.incidents[name], self._moment(run)
        incident.follow(run, moment)
        if incident.has_recovered():
            self._clear(name, "it has been running jobs normally again", moment.now)
        elif name in self._convicted and incident.is_due(moment.now):
            verdict = incident.verdict
            evidence = replace(verdict.evidence, job_ids=incident.new_victims)
            incident.verdict = replace(verdict, at=utc(moment.now), evidence=evidence)
            incident.at, incident.new_victims = moment.now, []
            more = f" It has harmed {wording.counted(incident.more_victims, 'more job')} since."
            self._out.append(replace(incident.verdict, reason=verdict.reason + more))

    def _appeal(self, name: str, moment: Moment) -> None:
        incident, outbreaks, now = self.known.incidents[name], self.known.outbreaks, moment.now
        if incident.is_exonerated(self._elsewhere(name, moment), outbreaks.cluster_fails(now)):
            self._clear(name, "the same work now fails on the other nodes too", now)
            if not outbreaks.cluster_fails(now):
                work = incident.submissions[0].work
                notice = outbreaks.broken(self.cluster, work, len(incident.witnesses) + 1, now)
                self._out += [notice] if notice else []
        elif incident.can_appeal(now):
            wait = max(APPEAL_EVERY, incident.gauge.horizon // 8)
            self._book(name, incident.gauge.symptom, now + wait)

    def _clear(self, name: str, why: str, now: int) -> None:
        verdict = self.known.incidents[name].verdict
        reason = f"{printable(name)} is cleared: {why}."
        self._out.append(replace(verdict, state="cleared", at=utc(now), reason=reason))
        self.release(name, now)
