"""Job events in, verdicts and notices out."""

from collections.abc import Iterable

from msgspec.structs import replace

from batchguard_detection import chronic, snapshot, tallies, wording
from batchguard_detection.hearing import Finding, Hearing
from batchguard_detection.incidents import Incident
from batchguard_detection.memory import DAY, Node
from batchguard_detection.outbreaks import LOOK_EVERY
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
HOPELESS = -11.0  # a margin from which no witness will bring a case back
SUSPECT_VICTIMS = 12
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
        if run.fate == DIED and habit.rate > 0.5 and not habit.count % LOOK_EVERY:
            notice = self.known.outbreaks.look(self.cluster, run, self._elsewhere("", moment))
            self._out += [notice] if notice else []
        for name in run.nodes:
            if tallies.charge(self.memory.nodes[name], run, habit.rate):
                self._hear(name, run.fate, moment, run.end)

    def _hear(self, name: str, symptom: int, moment: Moment, last_victim: int) -> None:
        node = self.memory.nodes[name]
        peers = len(self.memory.nodes) - len(self._convicted) - 1
        finding = Hearing(node, self._elsewhere(name, moment), self.settings, peers).best(symptom)
        self.known.hearings.pop((name, symptom), None)
        if finding is None:
            return
        if finding.proven:
            return self._accuse(name, finding, moment.now)
        if finding.margin_unaided < HOPELESS:
            if tally := node.tallies.get(symptom):
                tally.total = tally.of_user = 0
            return
        case = finding.case
        if (
            finding.margin_unaided >= 0
            and not case.sufferers
            and not case.witnesses
            and len(case.victims) >= SUSPECT_VICTIMS
            and len({run.user for run in case.victims}) > 1
            and name not in self.known.incidents
        ):
            self._accuse(name, finding, moment.now)
        # Witnesses that are too young to count will be old enough soon.
        horizon = case.gauge.horizon
        if moment.now <= max(run.end for run in case.victims) + horizon + STEP:
            self._book(name, symptom, moment.now + max(1, horizon // 8))

    def _book(self, name: str, symptom: int, time: int) -> None:
        self.known.hearings[name, symptom] = time
        self._due = min(self._due, time)

    def _rehear(self) -> None:
        moment, hearings = self._moment(), self.known.hearings
        for name, symptom in [key for key, time in hearings.items() if time <= moment.now]:
            del hearings[name, symptom]
            if name not in self._convicted:
                self._hear(name, symptom, moment, 0)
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
