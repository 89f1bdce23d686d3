"""What becomes of an accused node: its verdicts, and the grounds for clearing it."""

from msgspec import Struct
from msgspec.structs import replace

from batchguard_detection.cases import Case
from batchguard_detection.runs import RUNNING, VOID, Run
from batchguard_detection.symptoms import CLEAN, HARMED, Gauge, Moment
from batchguard_detection.witnesses import Elsewhere, Submission
from batchguard_detection.wording import counted
from batchguard_events.base import utc
from batchguard_events.verdicts import NodeVerdict

REISSUE = 300  # seconds; less than a verdict takes to go stale
APPEAL = 1800  # seconds, beyond the victims' horizon, in which the witnesses can still fail
ALMOST_EVERYWHERE = 0.85
STILL_FAILING = 600  # seconds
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

    def follow(self, run: Run, moment: Moment) -> bool:
        """Take note of a run that has ended on the node. True if it is another victim."""
        users = self.verdict.evidence.users
        standings = [standing for _, standing in self.gauge.read([run], moment)]
        if run.fate == self.gauge.symptom and CLEAN not in standings:
            self.last_victim = max(self.last_victim, run.start)
            self.new_victims = [*self.new_victims[-9:], run.id]
            self.more_victims += 1
            self.clean_streak = 0
            return True
        if CLEAN in standings and run.start > max(self.last_victim, self.since + SETTLING):
            at_risk = run.end - run.start > self.gauge.longest or self.verdict.kind == "hang"
            self.clean_streak += at_risk and (len(users) > 1 or run.user in users)
        return False

    def is_due(self, now: int) -> bool:
        """Whether the node still gets new jobs and harms them, so that it bears repeating."""
        return now - self.at >= REISSUE and self.last_victim > self.at + 60

    def reissue(self, now: int) -> NodeVerdict:
        evidence = replace(self.verdict.evidence, job_ids=self.new_victims)
        self.verdict = replace(self.verdict, at=utc(now), evidence=evidence)
        self.at, self.new_victims = now, []
        more = f"It has harmed {counted(self.more_victims, 'more job')} since."
        return replace(self.verdict, reason=f"{self.verdict.reason} {more}")

    def has_recovered(self) -> bool:
        return self.clean_streak >= RECOVERY

    def can_appeal(self, now: int) -> bool:
        return now <= self.since + APPEAL + 2 * self.gauge.horizon

    def is_exonerated(self, elsewhere: Elsewhere, cluster_fails: bool) -> bool:
        """Whether the witnesses now fail too, and the work does well almost nowhere."""
        onset = int(self.verdict.evidence.onset.timestamp())
        gauge = self.gauge.on_appeal()
        runs = [
            run
            for submission in self.submissions
            for run in (
                elsewhere.of_workload(submission.work)
                if cluster_fails
                else elsewhere.of_submission(submission, onset)
            )
        ]
        # A run that has only just started says nothing, unless it is all that its node has.
        moment, grown = elsewhere.moment, elsewhere.moment.now - self.gauge.horizon
        runs = [run for run in dict.fromkeys(runs) if run.start >= onset and run.fate != VOID]
        runs.sort(key=lambda run: (run.fate != RUNNING or run.start < grown, run.start))
        harmed = {
            run
            for run, standing in gauge.read(runs, moment)
            if standing == HARMED and run.fate == gauge.symptom
        }
        latest: dict[str, list[bool]] = {}
        for run in runs:
            latest.setdefault(run.nodes[0], []).append(run in harmed)
        failing = {
            node
            for node, fates in latest.items()
            if fates[-1] and sum(fates[-4:]) * 2 >= len(fates[-4:])
        }
        return (
            len(failing) >= max(2, ALMOST_EVERYWHERE * len(latest))
            and len(failing.intersection(self.witnesses)) >= min(2, len(self.witnesses))
            and max(run.end for run in harmed) > grown - STILL_FAILING
        )
