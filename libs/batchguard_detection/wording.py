"""A case, put as a verdict that reads like a colleague's note."""

from operator import attrgetter

from msgspec.structs import replace

from batchguard_detection import odds
from batchguard_detection.cases import Case
from batchguard_detection.chronic import Record
from batchguard_detection.runs import DIED, HUNG, IDLE, QUICK, RUNNING, Run
from batchguard_detection.symptoms import LATE
from batchguard_events.base import utc
from batchguard_events.text import printable
from batchguard_events.verdicts import Evidence, Kind, NodeVerdict, Sample, State

SAMPLES = 12  # of each sort


def accusation(
    cluster: str, node: str, case: Case, proven: bool, cluster_users: int, now: int
) -> NodeVerdict:
    evidence = _evidence(node, case, cluster_users, now)
    state: State = "black-hole" if proven else "suspect"
    reason = _sentence(node, case, evidence, proven)
    return NodeVerdict(
        cluster, node, state, _kind(case), utc(now), reason, f"{node}@{now}", evidence
    )


def suspicion(cluster: str, node: str, record: Record, cluster_users: int, now: int) -> NodeVerdict:
    evidence = Evidence(
        onset=utc(record.since),
        victims=round(record.failures),
        jobs=round(record.jobs),
        users=sorted({user for _, user in record.latest}),
        witnesses=0,
        witness_nodes=[],
        job_ids=[job_id for job_id, _ in record.latest],
        score=round(record.score, 1),
        cluster_users=cluster_users,
    )
    reason = (
        f"{printable(node)} fails more than its peers: {evidence.victims} of {evidence.jobs} jobs"
        f" sampled since {evidence.onset:%Y-%m-%d}, where the same work across the cluster"
        f" would lose {record.expected:.0f}."
    )
    return NodeVerdict(
        cluster, node, "suspect", "flaky", utc(now), reason, f"{node}@{now}", evidence
    )


def acquittal(verdict: NodeVerdict, why: str, now: int) -> NodeVerdict:
    reason = f"{printable(verdict.node)} is cleared: {why}."
    return replace(verdict, state="cleared", at=utc(now), reason=reason)


def _kind(case: Case) -> Kind:
    symptom = case.gauge.symptom
    if symptom == HUNG:
        return "hang"
    if symptom != DIED:
        return "silent"
    if case.share == odds.FLAKY:
        return "flaky"
    durations = sorted(run.end - run.start for run in case.victims)
    return "slow" if durations[len(durations) // 2] > LATE else "fast"


def _evidence(node: str, case: Case, cluster_users: int, now: int) -> Evidence:
    def sample(run: Run, where: str, harmed: bool) -> Sample:
        end = None if run.fate == RUNNING or run.end > now else utc(run.end)
        return Sample(run.id, where, run.user, utc(run.start), end, harmed)

    witnesses = list({run.nodes[0]: run for run in case.witnesses}.values())
    witnesses.sort(key=attrgetter("start", "id"))
    return Evidence(
        onset=utc(case.victims[0].start),
        victims=len(case.victims),
        jobs=len(case.victims) + len(case.clean),
        users=sorted({run.user for run in case.victims}),
        witnesses=len(witnesses),
        witness_nodes=case.witness_nodes[:SAMPLES],
        job_ids=[run.id for run in case.victims[-SAMPLES:]],
        score=round(case.score if witnesses else case.score_unaided, 1),
        cluster_users=cluster_users,
        samples=[
            *(sample(run, node, True) for run in case.victims[-2 * SAMPLES :]),
            *(sample(run, node, False) for run in case.clean[-SAMPLES:]),
            *(sample(run, run.nodes[0], False) for run in witnesses[:SAMPLES]),
        ],
    )


def _sentence(node: str, case: Case, evidence: Evidence, proven: bool) -> str:
    users, gauge = evidence.users, case.gauge
    whose = printable(users[0]) if len(users) == 1 else f"{len(users)} users"
    jobs = f"{evidence.victims} of {evidence.jobs} jobs from {whose}"
    longest = span(max(1, gauge.longest))
    blamed = all(run.node_failed for run in case.victims)
    harm = {
        DIED: f"it failed {jobs} within {longest} each",
        QUICK: f"{jobs} ended there within {longest} each, reporting success",
        IDLE: f"{jobs} ended there reporting success, having used almost no CPU time",
        HUNG: f"{jobs} ran into their limit there",
    }[gauge.symptom]
    if blamed:
        harm = f"the scheduler could not run {jobs} there"
    if not proven:
        proof = "Too little of the same work has run elsewhere to tell."
    else:
        subject = "Jobs are" if blamed else "The same work is"
        proof = f"{subject} running normally on {counted(evidence.witnesses, 'other node')}."
    charge = "is a black hole" if proven else "may be a black hole"
    onset = f"{evidence.onset:%Y-%m-%d %H:%M:%S} UTC"
    return f"{printable(node)} {charge}: {harm}, since {onset}. {proof}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def span(seconds: int) -> str:
    if seconds < 120:
        return f"{seconds} s"
    return f"{-(-seconds // 60)} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
