"""What becomes of an accused node: its verdicts, and the grounds for clearing it."""

from msgspec import Struct

from batchguard_detection.cases import Case
from batchguard_detection.runs import Run
from batchguard_detection.symptoms import CLEAN, HARMED, Gauge, Moment
from batchguard_detection.witnesses import Elsewhere, Submission, harmed_share, votes
from batchguard_events.verdicts import NodeVerdict

REISSUE = 300  # seconds; less than a verdict takes to go stale
APPEAL = 1800  # seconds, beyond the victims' horizon, in which the witnesses can still fail
ALMOST_EVERYWHERE = 0.85
RECOVERY = 16  # jobs in a row that do well
SETTLING = 600  # jobs may still start this long after a verdict, before the drain takes hold


class Incident(Struct):
    verdict: NodeVerdict  # the latest
    since: int  # when it reached its present state
    at: int  # when its verdict was last issued
    gauge: Gauge
    submissions: list[Submission]
    witnesses: list[str]
    last_victim: int
    new_victims: list[str] = []  # the latest ids since the verdict was last issued
    more_victims: int = 0  # since it reached its present state
    clean_streak: int = 0

    @classmethod
    def of(cls, verdict: NodeVerdict, case: Case, now: int) -> "Incident":
        latest = case.victims[-1].start
        return cls(verdict, now, now, case.gauge, case.submissions, case.witness_nodes, latest)

    def follow(self, run: Run, moment: Moment) -> None:
        """Take note of a run that has ended on the node."""
        users = self.verdict.evidence.users
        for _, standing in self.gauge.read([run], moment):
            if standing == HARMED and run.fate == self.gauge.symptom:
                self.last_victim = max(self.last_victim, run.start)
                self.new_victims = [*self.new_victims[-9:], run.id]
                self.more_victims += 1
                self.clean_streak = 0
            elif standing == CLEAN and run.start > max(self.last_victim, self.since + SETTLING):
                at_risk = run.end - run.start > self.gauge.longest or self.verdict.kind == "hang"
                self.clean_streak += at_risk and (len(users) > 1 or run.user in users)

    def is_due(self, now: int) -> bool:
        """Whether the node still gets new jobs and harms them, so that it bears repeating."""
        return now - self.at >= REISSUE and self.last_victim > self.at + 60

    def has_recovered(self) -> bool:
        return self.clean_streak >= RECOVERY

    def can_appeal(self, now: int) -> bool:
        return now <= self.since + APPEAL + 2 * self.gauge.horizon

    def is_exonerated(self, elsewhere: Elsewhere, cluster_fails: bool) -> bool:
        """Whether the witnesses now fail too, and the work does well almost nowhere."""
        onset = int(self.verdict.evidence.onset.timestamp())
        # The witnesses may just have been slower to fail.
        gauge = Gauge(self.gauge.symptom, self.gauge.shortest, 4 * self.gauge.longest + 60)
        latest: dict[str, tuple[Run, int]] = {}
        for submission in self.submissions:
            workload = elsewhere.memory.workloads.get(submission.work)
            runs = [
                run
                for run in (workload.runs if workload else [])
                if run.start >= onset
                and (cluster_fails or submission.first <= run.submitted <= submission.last)
                and elsewhere.is_impartial(run)
            ]
            harmed = {r for r, standing in gauge.read(runs, elsewhere.moment) if standing == HARMED}
            for run in runs:
                standing = HARMED if run in harmed and run.fate == gauge.symptom else CLEAN
                if run.start >= latest.get(run.nodes[0], (run,))[0].start:
                    latest[run.nodes[0]] = run, standing
        turned = [name for name in self.witnesses if name in latest and latest[name][1] == HARMED]
        everywhere = harmed_share(votes(latest.values(), len(latest))) >= ALMOST_EVERYWHERE
        return everywhere and len(turned) >= min(2, len(self.witnesses))
