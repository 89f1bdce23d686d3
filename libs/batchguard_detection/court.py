"""Hearings, verdicts and appeals."""

from batchguard_detection import chronic, tallies, wording
from batchguard_detection.clock import LULL
from batchguard_detection.hearing import Hearing
from batchguard_detection.incidents import Incident
from batchguard_detection.proof import Finding, Standard
from batchguard_detection.runs import DIED, Run
from batchguard_detection.settings import Settings
from batchguard_detection.snapshot import Knowledge
from batchguard_detection.symptoms import Moment
from batchguard_detection.witnesses import Elsewhere
from batchguard_events.notices import Notice
from batchguard_events.verdicts import NodeVerdict

Conclusion = NodeVerdict | Notice

NEVER = 2**62
APPEAL_EVERY = 30  # seconds
PATIENCE = 3600


class Court:
    def __init__(self, cluster: str, settings: Settings, known: Knowledge) -> None:
        self.cluster = cluster
        self.settings = settings
        self.known = known
        self.memory = known.memory
        self.convicted = {
            name for name, each in known.incidents.items() if each.verdict.state == "black-hole"
        }
        self.next_sitting = min(known.hearings.values(), default=NEVER)
        self.conclusions: list[Conclusion] = []

    def hear(self, name: str, symptom: int, moment: Moment) -> Finding | None:
        node = self.memory.nodes[name]
        peers = len(self.memory.nodes) - len(self.convicted) - 1
        standard = Standard(self.settings, peers, self.known.clock.pace, node.on_probation)
        finding = Hearing(node, self._elsewhere(name, moment), standard).best(symptom)
        self.known.hearings.pop((name, symptom), None)
        if finding:
            self._rule(name, symptom, finding, moment)
        else:
            tallies.heard(node, symptom, moment.now, in_vain=False)
        return finding

    def _rule(self, name: str, symptom: int, finding: Finding, moment: Moment) -> None:
        case, now = finding.case, moment.now
        if finding.proven or (finding.is_suspicious(now) and name not in self.known.incidents):
            self._accuse(name, finding, now)
        if finding.proven:
            return
        pause = case.gauge.horizon // 8 + 1
        quiet = now - case.victims[-1].end
        if not tallies.heard(self.memory.nodes[name], symptom, now, finding.is_hopeless):
            # Among long jobs, a hole takes hundreds for each that starts elsewhere.
            if finding.lacks_only_witnesses and quiet < LULL:
                self.book(name, symptom, now + max(pause, APPEAL_EVERY))
            return
        if case.awaited:
            self.book(name, symptom, max(min(case.awaited), now + pause))
        elif self.memory.late_starts and quiet < PATIENCE:
            self.book(name, symptom, now + max(pause, quiet // 2))  # witnesses may yet be told of

    def sit(self, moment: Moment) -> None:
        """Hold the hearings and appeals that are due."""
        hearings = self.known.hearings
        for name, symptom in [key for key, time in hearings.items() if time <= moment.now]:
            del hearings[name, symptom]
            if name not in self.convicted:
                self.hear(name, symptom, moment)
            elif symptom == self.known.incidents[name].gauge.symptom:
                self._appeal(name, moment)
        self.next_sitting = min(hearings.values(), default=NEVER)

    def follow(self, name: str, run: Run, moment: Moment) -> None:
        """A run has ended on a node that has an incident."""
        incident = self.known.incidents[name]
        is_victim = incident.follow(run, moment)
        if incident.has_recovered():
            self._clear(incident.verdict, "it has been running jobs normally again", moment.now)
        elif is_victim and name in self.convicted and incident.is_due(moment.now):
            self.conclusions.append(incident.reissue(moment.now))

    def look_for_outbreak(self, run: Run, moment: Moment, is_common: bool) -> None:
        """A run has died. `is_common` if its workload has just been found to die on most nodes."""
        outbreaks = self.known.outbreaks
        if outbreaks.is_burst(run, self.known.finished):
            self._announce(
                outbreaks.look_at_cluster(self.cluster, run, self._elsewhere("", moment))
            )
        if is_common:
            self._announce(
                outbreaks.look_at_workload(self.cluster, run, self._elsewhere("", moment))
            )

    def sample(self, name: str, run: Run, now: int) -> None:
        """Add a run to the node's record over days."""
        workload = self.memory.workloads.get(run.work)
        if not workload or name in self.known.incidents:
            return
        record = self.known.records.get(name)
        if record is None:
            record = self.known.records[name] = chronic.Record(now, now)
        record.add(run, workload, now)
        if record.verdict:
            if record.score < chronic.CLEARED:
                self._clear(record.verdict, "it no longer fails more than its peers", now)
        elif run.fate >= DIED and record.is_suspect:
            record.verdict = wording.suspicion(self.cluster, name, record, self.memory.users(), now)
            self.conclusions.append(record.verdict)

    def release(self, name: str, at: int, probation: bool = False) -> None:
        self.known.incidents.pop(name, None)
        self.known.records.pop(name, None)
        self.convicted.discard(name)
        if node := self.memory.nodes.get(name):
            node.released, node.on_probation = at, probation
            node.tallies.clear()

    def _accuse(self, name: str, finding: Finding, now: int) -> None:
        case, known = finding.case, self.known
        verdict = wording.accusation(
            self.cluster, name, case, finding.proven, self.memory.users(), now
        )
        for earlier in known.records.pop(name, None), known.incidents.get(name):
            if earlier and earlier.verdict:
                verdict.incident = earlier.verdict.incident
        known.incidents[name] = Incident.of(verdict, case, now)
        self.conclusions.append(verdict)
        if finding.proven:
            self.convicted.add(name)
            self.book(name, case.gauge.symptom, now + APPEAL_EVERY)

    def _appeal(self, name: str, moment: Moment) -> None:
        incident, outbreaks, now = self.known.incidents[name], self.known.outbreaks, moment.now
        cluster_fails = outbreaks.cluster_fails(now)
        if incident.is_exonerated(self._elsewhere(name, moment), cluster_fails):
            self._clear(incident.verdict, "the same work now fails on the other nodes too", now)
            if not cluster_fails:
                work, nodes = incident.submissions[-1].work, len(incident.witnesses) + 1
                self._announce(
                    outbreaks.broken(
                        self.cluster, work, nodes, now, "The earlier verdict is withdrawn"
                    )
                )
        elif incident.can_appeal(now):
            pause = max(APPEAL_EVERY, incident.gauge.horizon // 8, (now - incident.since) // 4)
            self.book(name, incident.gauge.symptom, now + pause)

    def _clear(self, verdict: NodeVerdict, why: str, now: int) -> None:
        self.conclusions.append(wording.acquittal(verdict, why, now))
        self.release(verdict.node, now)

    def _announce(self, notice: Notice | None) -> None:
        if notice:
            self.conclusions.append(notice)

    def book(self, name: str, symptom: int, time: int) -> None:
        if time >= self.known.clock.now - LULL:  # else it would be held now, on old news
            self.known.hearings[name, symptom] = time
            self.next_sitting = min(self.next_sitting, time)

    def _elsewhere(self, accused: str, moment: Moment) -> Elsewhere:
        return Elsewhere(self.memory, moment, accused, self.convicted)
