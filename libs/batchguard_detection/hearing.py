"""The cases that can be made against a node, and whether one of them is enough."""

from bisect import bisect_left
from collections.abc import Iterator
from math import log
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from batchguard_detection import odds
from batchguard_detection.cases import Case, waves, weigh, weigh_launch_failures
from batchguard_detection.clock import DAY
from batchguard_detection.companions import own_victims
from batchguard_detection.memory import Node
from batchguard_detection.runs import DIED, HUNG, IDLE, QUICK, RUNNING, Run
from batchguard_detection.settings import Settings
from batchguard_detection.symptoms import CLEAN, LATE, Gauge
from batchguard_detection.witnesses import Elsewhere

THRESHOLDS = {"low": 12.5, "normal": 9.7, "high": 7.5}
# What is asked on top: successes are weaker signs than failures, and so is a part of the jobs.
EXTRA = {DIED: 0.0, HUNG: 2.0, IDLE: 2.5, QUICK: 2.5}
EXTRA_LATE = 3.0
EXTRA_FLAKY = 3.0
EXTRA_ONE_ACCOUNT = 3.0
CLEAN_RUN_COSTS = {odds.SURE: 2.5, odds.FLAKY: 0.4}  # in victims, when looking for the onset
SUSPECT_VICTIMS = 12
SLOW_PACE = 300  # jobs a day
RELAPSE = 3.0
MOST_SUBMISSIONS = 6  # in one case
FLAKY_VISIBLE_BELOW = 0.25  # of the work's own symptom rate
OLDEST_VICTIM = 7 * DAY


_start = attrgetter("start")


def since_onset(victims: list[Run], clean: list[Run], share: float) -> list[Run]:
    """The victims from the point at which the node has most looked like harming that share."""
    cost = CLEAN_RUN_COSTS[share]
    starts = sorted(map(_start, clean))
    best, onset = 0.0, len(victims)
    for at in reversed(range(len(victims))):
        merit = len(victims) - at - cost * (len(starts) - bisect_left(starts, victims[at].start))
        if merit > best:
            best, onset = merit, at
    return victims[onset:] if best >= 3 else []


def latest_submissions(victims: list[Run]) -> list[Run]:
    """Older ones would add to the cost of a case, and hardly to its strength."""
    seen = set()
    for at in reversed(range(len(victims))):
        seen.add((victims[at].work, victims[at].submitted // 3600))
        if len(seen) > MOST_SUBMISSIONS:
            return victims[at + 1 :]
    return victims


class Finding(Struct):
    case: Case
    margin: float  # of the score over what is asked of this case
    margin_unaided: float
    proven: bool

    @property
    def is_hopeless(self) -> bool:
        """Whether the work is to blame as far as can be seen, with no witness to wait for."""
        case = self.case
        heard = len(case.witness_nodes) + len(case.awaited)
        return self.margin_unaided < -4 and (case.sufferers > heard or self.margin_unaided < -9)

    @property
    def blames_the_work(self) -> bool:
        return self.case.sufferers >= max(8, 4 * len(self.case.witness_nodes))

    def is_suspicious(self, now: int) -> bool:
        """Strong evidence, for which witnesses have had their time to come and have not."""
        case = self.case
        return (
            self.margin_unaided >= 0
            and not (case.sufferers or case.witnesses or case.awaited)
            and len(case.victims) >= SUSPECT_VICTIMS
            and len({run.user for run in case.victims}) > 1
            and now - case.victims[0].start > case.gauge.horizon + 30
        )


class Hearing:
    def __init__(
        self, node: Node, elsewhere: Elsewhere, settings: Settings, peers: int, pace: float
    ) -> None:
        self.node = node
        self.elsewhere = elsewhere
        self.moment = elsewhere.moment
        # Few peers can give only so much evidence, and also few chances to be wrong.
        self.threshold = THRESHOLDS[settings.sensitivity] - max(0, 6 - peers) * 0.6
        self.min_victims = settings.min_victims
        self.min_witnesses = max(1, min(settings.min_witnesses, peers))
        self.peers = peers
        # The more jobs a cluster runs, the longer the runs of bad luck that it sees.
        self.luck = log(max(1, pace / SLOW_PACE))
        self._weighed: set[tuple[Run, int, int, float]] = set()
        if node.on_probation:
            self.threshold -= RELAPSE
            self.min_victims = max(2, self.min_victims - 1)

    def best(self, symptom: int) -> Finding | None:
        """The first case that is proven, else the strongest."""
        best = None
        for finding in self._findings(symptom):
            if finding.proven:
                return finding
            if not best or finding.margin_unaided > best.margin_unaided:
                best = finding
        return best

    def _findings(self, symptom: int) -> Iterator[Finding]:
        node, now = self.node, self.moment.now
        since = max(node.released, now - OLDEST_VICTIM)
        victims = [
            run
            for run in node.runs
            if run.fate == symptom and run.start >= node.released and since <= run.end <= now
        ]
        if len(victims) < self.min_victims:
            return
        victims.sort(key=_start)
        runs = [run for run in node.runs if victims[0].start <= run.start <= now]
        quick = [run for run in victims if run.end - run.start <= LATE]
        extra = EXTRA[symptom]
        views = [(victims, runs, extra)]
        if symptom == DIED and len(quick) < len(victims):
            views.insert(0, (quick, runs, extra))
        user = node.tallies[symptom].user if symptom in node.tallies else ""
        if any(run.user != user for run in runs):
            own = [[run for run in each if run.user == user] for each in (victims, runs)]
            views.append((own[0], own[1], extra + EXTRA_ONE_ACCOUNT))
        for view in views:
            if len(view[0]) >= self.min_victims:
                yield from self._cases(*view)

    def _cases(self, victims: list[Run], runs: list[Run], extra: float) -> Iterator[Finding]:
        gauge = Gauge.of(victims[-2 * self.min_victims :])
        for at_risk_only in (False, True) if gauge.symptom == DIED and gauge.late else (False,):
            clean = self._clean(runs, replace(gauge, at_risk_only=at_risk_only))
            onward = since_onset(victims, clean, odds.SURE)
            if len(onward) >= self.min_victims:
                for case in self._case(onward, runs, at_risk_only, odds.SURE):
                    yield self._judge(weigh(case, self.elsewhere), extra)
                    blamed = [run for run in case.victims if run.node_failed]
                    if len(blamed) >= self.min_victims and len({run.user for run in blamed}) > 1:
                        case = Case(blamed, case.clean, Gauge.of(blamed), odds.SURE)
                        yield self._judge(weigh_launch_failures(case, self.elsewhere), extra)
            tally = self.node.tallies.get(gauge.symptom)
            if tally and tally.rate > FLAKY_VISIBLE_BELOW:
                continue
            longer = since_onset(victims, clean, odds.FLAKY)
            if len(longer) > max(len(onward), self.min_victims + 1):
                for case in self._case(longer, runs, at_risk_only, odds.FLAKY):
                    yield self._judge(weigh(case, self.elsewhere), extra + EXTRA_FLAKY)

    def _case(
        self, victims: list[Run], runs: list[Run], at_risk_only: bool, share: float
    ) -> Iterator[Case]:
        victims = own_victims(latest_submissions(victims), self.elsewhere)
        if len(victims) < self.min_victims:
            return
        gauge, onset = Gauge.of(victims, at_risk_only), victims[0].start
        if len(waves(victims, gauge)) >= (
            3 if gauge.late and len({run.user for run in victims}) == 1 else 2
        ):
            runs = [run for run in runs if run.start >= onset]
            clean = self._clean(runs, gauge)
            if share == odds.FLAKY and not gauge.late:
                # Those too young to tell are given the benefit of the doubt.
                told = set(clean)
                clean += [run for run in runs if run.fate == RUNNING and run not in told]
            key = victims[0], len(victims), len(clean), share
            if at_risk_only or key not in self._weighed:
                self._weighed.add(key)
                yield Case(victims, clean, gauge, share)

    def _clean(self, runs: list[Run], gauge: Gauge) -> list[Run]:
        readings = gauge.read(runs, self.moment, here=True)
        return [run for run, standing in readings if standing == CLEAN]

    def _judge(self, case: Case, extra: float) -> Finding:
        asked = self.threshold + extra
        if case.gauge.symptom == DIED and case.gauge.late:
            asked += EXTRA_LATE * (1 if case.share == odds.SURE else 2)
        witnesses, users = len(case.witness_nodes), len({run.user for run in case.victims})
        # One odd job of a broken submission must not pass for proof, nor must the witnesses of
        # a chance failure speak for a broken submission that followed it.
        enough_witnesses = witnesses >= max(self.min_witnesses, min(self.peers, 3 - users))
        witnessed = case.vouched >= self.min_victims - 1 or (users > 2 and witnesses > 1)
        proven = (
            enough_witnesses
            and witnessed
            and case.score >= asked
            and case.against_chance >= asked + self.luck
        )
        return Finding(case, case.score - asked, case.score_unaided - asked, proven)
