"""Job events in, verdicts and notices out."""

from collections.abc import Iterable

from batchguard_detection import chronic, snapshot, tallies
from batchguard_detection.court import Conclusion, Court
from batchguard_detection.memory import REPEATS
from batchguard_detection.runs import DIED, VOID, WELL, Run, conclude
from batchguard_detection.settings import Settings
from batchguard_detection.snapshot import Knowledge
from batchguard_detection.symptoms import Moment
from batchguard_events.jobs import Observation, Poll

__all__ = ["Conclusion", "Detector"]

SWEEP_EVERY = 16 * REPEATS  # finished jobs
SWEPT_NODES = 2500  # a sweep of more takes so much longer, and comes so much less often
MOST_ACCUSED = 8  # nodes of one job


class Detector:
    """Deterministic, on log time: the same events give the same conclusions, however batched."""

    def __init__(self, cluster: str, settings: Settings, known: Knowledge | None = None) -> None:
        self._settings = settings
        self._known = known or Knowledge()
        self._memory = self._known.memory
        self._clock = self._known.clock
        self._court = Court(cluster, settings, self._known)

    @classmethod
    def restore(cls, cluster: str, settings: Settings, data: bytes) -> "Detector":
        return cls(cluster, settings, snapshot.load(data))

    def snapshot(self) -> bytes:
        return snapshot.dump(self._known)

    def observe(self, observations: Iterable[Observation]) -> list[Conclusion]:
        users, queues = self._settings.ignore_users, self._settings.ignore_queues
        known, memory, clock, court = self._known, self._memory, self._clock, self._court
        attempts, nodes, incidents = memory.attempts, memory.nodes, known.incidents
        # In one piece, as every job passes through here.
        for seen in observations:
            if isinstance(seen, Poll):
                memory.poll(seen)  # it leaves the clock alone: the log may be far behind it
            elif not seen.nodes or (
                (users or queues) and (seen.user in users or seen.queue in queues)
            ):
                continue
            elif not seen.outcome:
                memory.start(seen, seen.time)
                continue  # only ends move the clock, as starts may be told late
            else:
                run = attempts.get(seen.id)
                if not run or run.reported or run.start != seen.start or run.nodes != seen.nodes:
                    run = memory.reconcile(seen, run)
                    if not run:
                        continue
                fate = conclude(run, seen)
                if fate > WELL and not self._is_symptom(run):
                    fate = WELL
                for name in run.nodes if fate != VOID else ():
                    node = nodes[name]
                    if node.tallies and fate < DIED:
                        tallies.credit(node, run, fate)
                    if name in incidents:
                        court.follow(name, run, self._moment(run))
                    elif not 0 <= clock.now - node.sampled < chronic.SPACING:
                        node.sampled = clock.now
                        court.sample(name, run, clock.now)
                known.finished += 1
                memory.ended.append(run.id)
                if not known.finished % REPEATS:
                    self._tidy()
                if seen.time != clock.previous or seen.time != clock.now:
                    clock.advance(seen.time)
            if seen.time >= court.next_sitting:
                court.sit(Moment(clock.believed(seen.time), memory.polled))
        conclusions, court.conclusions = court.conclusions, []
        return conclusions

    def release(self, node: str, at: int, probation: bool = False) -> None:
        """Someone has put the node back in service: what it did before `at` no longer counts."""
        self._court.release(node, at, probation)

    def _tidy(self) -> None:
        self._memory.forget_ended()
        self._clock.count(REPEATS)
        if not self._known.finished % (SWEEP_EVERY * (1 + len(self._memory.nodes) // SWEPT_NODES)):
            self._memory.sweep(self._clock.now)

    def _is_symptom(self, run: Run) -> bool:
        """Count an odd end against the run's nodes, unless it is not odd after all."""
        court, workload = self._court, self._memory.workloads.get(run.work)
        if workload is None or not court.convicted.isdisjoint(run.nodes):
            return True
        moment = self._moment(run)
        habit = tallies.habit_of(workload, run, moment)
        if tallies.is_just_short(habit, run):
            return False
        nodes = self._memory.nodes
        due = [name for name in run.nodes if tallies.charge(nodes[name], run, habit.rate)]
        if len(due) > MOST_ACCUSED:  # only a node that stands clear of the rest can be convicted
            due = sorted(due, key=lambda name: -nodes[name].tallies[run.fate].total)[:1]
        for name in due:
            if tallies.is_usual(workload, habit, run, moment):
                tallies.heard(nodes[name], run.fate, moment.now, in_vain=True)
            elif (time := tallies.earliest_hearing(nodes[name], run)) > moment.now:
                court.book(name, run.fate, time)
            elif (finding := court.hear(name, run.fate, moment)) and finding.blames_the_work:
                habit.rate, habit.surveyed_at_count = tallies.USUAL, habit.count
        if run.fate == DIED:
            just_surveyed = habit.surveyed_at_count == habit.count
            court.look_for_outbreak(run, moment, just_surveyed and habit.rate > 0.5)
        return True

    def _moment(self, run: Run) -> Moment:
        return Moment(self._clock.at_end_of(run), self._memory.polled)
