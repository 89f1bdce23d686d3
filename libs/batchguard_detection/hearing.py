"""The cases that can be made against a node."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, filterfalse
from operator import attrgetter

from msgspec.structs import replace

from batchguard_detection import odds
from batchguard_detection.cases import SAME_PASS, Case, waves, weigh, weigh_launch_failures
from batchguard_detection.clock import DAY
from batchguard_detection.companions import own_victims
from batchguard_detection.memory import Node
from batchguard_detection.proof import Finding, Standard
from batchguard_detection.runs import DIED, QUICK, RUNNING, Run
from batchguard_detection.symptoms import CLEAN, LATE, Gauge
from batchguard_detection.witnesses import Elsewhere

CLEAN_RUN_COSTS = {odds.SURE: 2.5, odds.FLAKY: 0.4}  # in victims, when looking for the onset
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


def most_telling(victims: list[Run], elsewhere: Elsewhere) -> list[Run]:
    """The victims of a few submissions: more would add to a case's cost, hardly to its strength.

    Best are those that have also started elsewhere, long enough ago to tell, and then the latest.
    """
    by_key: dict[tuple[str, int], list[Run]] = {}
    for run in victims:
        by_key.setdefault((run.work, run.submitted // 3600), []).append(run)
    if len(by_key) <= MOST_SUBMISSIONS:
        return victims
    ripe = elsewhere.moment.now - Gauge.of(victims).horizon

    def merit(runs: list[Run]) -> tuple[bool, int]:
        first = runs[0]
        if first.start >= ripe:
            return False, -first.start
        return elsewhere.has_started(first.work, first.start - SAME_PASS, ripe), runs[-1].start

    best = sorted(by_key.values(), key=merit)[-MOST_SUBMISSIONS:]
    return sorted(chain.from_iterable(best), key=_start)


class Hearing:
    def __init__(self, node: Node, elsewhere: Elsewhere, standard: Standard) -> None:
        self.node = node
        self.elsewhere = elsewhere
        self.moment = elsewhere.moment
        self.standard = standard
        self.min_victims = standard.min_victims
        self._weighed: set[tuple[Run, int, int, float, Gauge]] = set()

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
        views = [(victims, runs, False)]
        if symptom == DIED and len(quick) < len(victims):
            views.insert(0, (quick, runs, False))
        user = node.tallies[symptom].user if symptom in node.tallies else ""
        if any(run.user != user for run in runs):
            own = [[run for run in each if run.user == user] for each in (victims, runs)]
            views.append((own[0], own[1], True))
        for view in views:
            if len(view[0]) >= self.min_victims:
                yield from self._cases(*view)

    def _cases(self, victims: list[Run], runs: list[Run], one_account: bool) -> Iterator[Finding]:
        gauge = Gauge.of(victims[-2 * self.min_victims :])
        for at_risk_only in (False, True) if gauge.symptom == DIED and gauge.late else (False,):
            clean = self._clean(runs, replace(gauge, at_risk_only=at_risk_only))
            if gauge.symptom == QUICK:  # the node's ordinary short jobs are not among them
                victims = list(filterfalse(set(clean).__contains__, victims))
            onward = since_onset(victims, clean, odds.SURE)
            last_good = max(map(_start, clean), default=0)
            unbroken = [run for run in onward if run.start > last_good]
            for streak in onward, unbroken:
                for case in self._case(streak, runs, at_risk_only, odds.SURE):
                    yield self.standard.judge(weigh(case, self.elsewhere), one_account)
                    yield from self._launch_failures(case)
            tally = self.node.tallies.get(gauge.symptom)
            if tally and tally.rate > FLAKY_VISIBLE_BELOW:
                continue
            longer = since_onset(victims, clean, odds.FLAKY)
            if len(longer) > max(len(onward), self.min_victims + 1):
                for case in self._case(longer, runs, at_risk_only, odds.FLAKY):
                    yield self.standard.judge(weigh(case, self.elsewhere), one_account)

    def _launch_failures(self, case: Case) -> Iterator[Finding]:
        blamed = [run for run in case.victims if run.node_failed]
        if len(blamed) >= self.min_victims and len({run.user for run in blamed}) > 1:
            case = Case(blamed, case.clean, Gauge.of(blamed), odds.SURE)
            yield self.standard.judge(weigh_launch_failures(case, self.elsewhere), False)

    def _case(
        self, victims: list[Run], runs: list[Run], at_risk_only: bool, share: float
    ) -> Iterator[Case]:
        if len(victims) < self.min_victims:
            return
        own = own_victims(victims, self.elsewhere)
        victims = most_telling(own, self.elsewhere)
        if len(victims) < self.min_victims:
            return
        gauge, onset = Gauge.of(victims, at_risk_only), victims[0].start
        one_user = len({run.user for run in victims}) == 1
        if len(waves(own, gauge)) < (3 if gauge.late and one_user else 2):
            return
        runs = [run for run in runs if run.start >= onset]
        clean = self._clean(runs, gauge)
        if share == odds.FLAKY and not gauge.late:
            # Those too young to tell are given the benefit of the doubt.
            told = set(clean)
            clean += [run for run in runs if run.fate == RUNNING and run not in told]
        key = victims[0], len(victims), len(clean), share, gauge
        if key not in self._weighed:
            self._weighed.add(key)
            yield Case(victims, clean, gauge, share)

    def _clean(self, runs: list[Run], gauge: Gauge) -> list[Run]:
        readings = gauge.read(runs, self.moment, here=True)
        return [run for run, standing in readings if standing == CLEAN]
