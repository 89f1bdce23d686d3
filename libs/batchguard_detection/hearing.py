"""The cases that can be made against a node, and whether one of them is enough."""

from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct

from batchguard_detection import odds
from batchguard_detection.cases import Case, waves, weigh, weigh_launch_failures
from batchguard_detection.memory import DAY, Node
from batchguard_detection.runs import DIED, HUNG, IDLE, QUICK, RUNNING, Run
from batchguard_detection.settings import Settings
from batchguard_detection.symptoms import CLEAN, LATE, Gauge
from batchguard_detection.witnesses import Elsewhere

THRESHOLDS = {"low": 14.0, "normal": 11.0, "high": 8.5}
# What is asked on top: successes are weaker signs than failures, and so is a part of the jobs.
EXTRA = {DIED: 0.0, HUNG: 1.0, IDLE: 2.0, QUICK: 2.0}
EXTRA_LATE = 1.0
EXTRA_FLAKY = 2.0
EXTRA_ONE_ACCOUNT = 3.0
RELAPSE = 3.0
LEAD = 2  # victims by which a node must stand clear of another that shared its jobs
OLDEST_VICTIM = 7 * DAY


class Finding(Struct):
    case: Case
    margin: float  # of the score over what is asked of this case
    margin_unaided: float
    proven: bool


class Hearing:
    def __init__(self, node: Node, elsewhere: Elsewhere, settings: Settings, peers: int) -> None:
        self.node = node
        self.elsewhere = elsewhere
        self.moment = elsewhere.moment
        # Few peers can give only so much evidence, and also few chances to be wrong.
        self.threshold = THRESHOLDS[settings.sensitivity] - max(0, 5 - peers) * 0.7
        self.min_victims = settings.min_victims
        self.min_witnesses = max(1, min(settings.min_witnesses, peers))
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
        now = self.moment.now
        since = max(self.node.released, now - OLDEST_VICTIM)
        runs = [*self.node.finished, *self.node.running.values()]
        runs = [run for run in runs if run.start >= self.node.released]
        victims = [run for run in runs if run.fate == symptom and since <= run.end <= now]
        victims = self._own(sorted(victims, key=attrgetter("start")))
        if len(victims) < self.min_victims:
            return
        views = [victims]
        if symptom == DIED:
            quick = [run for run in victims if run.end - run.start <= LATE]
            views = [quick] if len(quick) == len(victims) else [quick, victims]
        for view in views:
            for onward in self._onsets(view):
                if view is views[0] or Gauge.of(onward).late:
                    yield from self._try(onward, runs, 0)
        user = self.node.tallies[symptom].user if symptom in self.node.tallies else ""
        if any(run.user != user for run in runs):
            runs = [run for run in runs if run.user == user]
            for onward in self._onsets([run for run in victims if run.user == user], 2):
                yield from self._try(onward, runs, EXTRA_ONE_ACCOUNT)

    def _onsets(self, victims: list[Run], more: int = 0) -> Iterator[list[Run]]:
        """All the victims, then ever fewer of the latest."""
        count = len(victims)
        while count >= self.min_victims + more:
            yield victims[-count:]
            count = min(count - 1, count * 3 // 4 + 1)

    def _try(self, victims: list[Run], runs: list[Run], extra: float) -> Iterator[Finding]:
        gauge, onset = Gauge.of(victims), victims[0].start
        if waves(victims, gauge) < (3 if gauge.late else 2):
            return
        runs = [run for run in runs if run.start >= onset]
        extra += EXTRA[gauge.symptom]
        gauges = [gauge]
        if gauge.symptom == DIED and gauge.late:
            extra += EXTRA_LATE
            gauges.append(Gauge.of(victims, at_risk_only=True))
        for gauge in gauges:
            readings = gauge.read(runs, self.moment, here=True)
            clean = [run for run, standing in readings if standing == CLEAN]
            if len(clean) * 3 <= len(victims):
                case = weigh(Case(victims, clean, gauge, odds.SURE), self.elsewhere)
                yield self._judge(case, extra)
                blamed = [run for run in victims if run.node_failed]
                if len(blamed) >= self.min_victims and len({run.user for run in blamed}) > 1:
                    case = Case(blamed, clean, Gauge.of(blamed), odds.SURE)
                    yield self._judge(weigh_launch_failures(case, self.elsewhere), extra)
            if clean and len(clean) <= 3 * len(victims) and len(victims) > self.min_victims:
                if not gauge.late:  # those too young to tell are given the benefit of the doubt
                    clean = list({*clean, *(run for run in runs if run.fate == RUNNING)})
                    clean.sort(key=attrgetter("start", "id"))
                case = weigh(Case(victims, clean, gauge, odds.FLAKY), self.elsewhere)
                yield self._judge(case, extra + EXTRA_FLAKY)

    def _judge(self, case: Case, extra: float) -> Finding:
        asked = self.threshold + extra
        proven = (
            case.score >= asked
            and len(case.witness_nodes) >= self.min_witnesses
            and case.vouched >= self.min_victims - 1
        )
        return Finding(case, case.score - asked, case.score_unaided - asked, proven)

    def _own(self, victims: list[Run]) -> list[Run]:
        """The victims that no other node of a multi-node job explains as well."""
        accused, cleared = self.elsewhere.accused, dict[tuple[str, int], bool]()
        if len(victims) < self.min_victims or all(len(run.nodes) == 1 for run in victims):
            return victims
        streak = self._streak(self.node, victims[0].fate)

        def is_clear_of(name: str, victim: Run) -> bool:
            if name in self.elsewhere.convicted:
                return False
            if (name, victim.fate) not in cleared:
                other = self._streak(self.elsewhere.memory.nodes[name], victim.fate)
                cleared[name, victim.fate] = other + LEAD <= streak
            return cleared[name, victim.fate]

        return [
            run
            for run in victims
            if all(name == accused or is_clear_of(name, run) for name in run.nodes)
        ]

    def _streak(self, node: Node, symptom: int) -> int:
        """A node's victims, less three for each run that has done well there since."""
        victims = [run for run in node.finished if run.fate == symptom]
        if not victims:
            return 0
        runs = [*node.finished, *node.running.values()]
        readings = Gauge.of(victims[-4:]).read(runs, self.moment, here=True)
        streak = 0
        for _, standing in sorted((run.start, standing) for run, standing in readings):
            streak = max(0, streak + (-3 if standing == CLEAN else 1))
        return streak
