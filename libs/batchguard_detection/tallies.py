"""Cheap running counts that say when a node is worth a hearing."""

from batchguard_detection.cases import WAVE
from batchguard_detection.memory import Habit, Node, Tally, Workload
from batchguard_detection.runs import MOMENTS, QUICK, Run
from batchguard_detection.symptoms import LATE, Gauge, Moment
from batchguard_detection.witnesses import spread

WORTH_A_HEARING = 2.0  # unusual symptoms
HIGHEST_BAR = 256.0
FREE_HEARINGS = 24  # at different times, before each counts as a dismissal
CREDIT = 0.3  # what a success takes off where the symptom is rare
FADE = 0.02  # what another user's success takes off the one user's count

NEARBY = 600  # seconds between the submissions of runs that a survey compares
SURVEY_RUNS = 64
PLENTY = 10  # of nodes
FIRST_SURVEY = 8  # symptoms
SURVEY_EVERY = 64
STALE = 60  # seconds
USUAL = 0.8
# Work that takes a minute is always quick, and can still be seen to end at once.
AT_ONCE = -QUICK  # as a key among the habits
AT_ONCE_SECONDS = 10


def habit_of(workload: Workload, run: Run, moment: Moment) -> Habit:
    """How usual the run's symptom is for its workload, surveyed afresh now and then."""
    sign = _sign(run)
    habit = workload.habits.get(sign) or workload.habits.setdefault(sign, Habit())
    habit.count += 1
    again, habit.node = habit.node == run.nodes[0], run.nodes[0]
    unseen = habit.count - habit.surveyed_at_count
    if unseen >= (SURVEY_EVERY if habit.surveyed else FIRST_SURVEY) or (
        again and habit.rate > 0.3 and abs(moment.now - habit.surveyed) > STALE
    ):
        _survey(workload, habit, run, moment)
    return habit


def _sign(run: Run) -> int:
    return AT_ONCE if run.fate == QUICK and run.end - run.start <= AT_ONCE_SECONDS else run.fate


def is_just_short(habit: Habit, run: Run) -> bool:
    """Whether the run is an ordinary success of work that takes a minute or two."""
    return habit.rate >= USUAL and _sign(run) == QUICK


def is_usual(workload: Workload, habit: Habit, run: Run, moment: Moment) -> bool:
    """Whether the symptom shows on so many other nodes that a hearing would be wasted."""
    if habit.rate < USUAL and habit.count - habit.surveyed_at_count >= 3:
        _survey(workload, habit, run, moment)
    return habit.rate >= USUAL


def _survey(workload: Workload, habit: Habit, run: Run, moment: Moment) -> None:
    first, last, here = run.submitted - NEARBY, run.submitted + NEARBY, run.nodes[0]
    latest = workload.runs[-3 * SURVEY_RUNS :]
    runs = [r for r in latest if first <= r.submitted <= last and r.nodes[0] != here]
    brief = MOMENTS if _sign(run) == QUICK else 2 * AT_ONCE_SECONDS
    gauge = Gauge(QUICK, 0, brief, brief) if run.fate == QUICK else Gauge.of([run])
    share, nodes = spread(runs[-SURVEY_RUNS:], gauge, moment, PLENTY)
    # A few voices cannot make a symptom usual: they may all be faulty.
    habit.rate = share * nodes / (nodes + 0.5)
    habit.surveyed, habit.surveyed_at_count = moment.now, habit.count


def charge(node: Node, run: Run, rate: float) -> bool:
    """Count a symptom against a node. True if it now deserves a hearing."""
    tally = node.tallies.get(run.fate)
    if tally is None:
        tally = node.tallies[run.fate] = Tally(WORTH_A_HEARING)
    surprise = (1 - rate) ** 2
    tally.total += surprise
    tally.rate = rate
    if tally.user == run.user:
        tally.of_user += surprise
    elif tally.of_user <= 1:
        tally.user, tally.of_user = run.user, surprise
    return tally.total > tally.bar or tally.of_user > 2 * tally.bar


def earliest_hearing(node: Node, run: Run) -> int:
    """Late victims come in waves, and the rest of a wave adds little to its first few."""
    tally = node.tallies[run.fate]
    if run.end - run.start > LATE and tally.hearings > 2:
        return max(run.end, tally.heard + WAVE)
    return run.end


def heard(node: Node, symptom: int, now: int, in_vain: bool) -> bool:
    """Each hearing that comes to nothing makes the next wait for more symptoms. True if the
    case is still open."""
    tally = node.tallies.get(symptom)
    if tally is None:
        return False
    tally.hearings += now != tally.heard
    tally.heard = now
    if not in_vain and tally.hearings <= FREE_HEARINGS:
        return True
    tally.total = tally.of_user = WORTH_A_HEARING / 2
    tally.bar = min(HIGHEST_BAR, tally.bar * 1.5)
    return False


def credit(node: Node, run: Run, shown: int) -> None:
    """Count a success for a node that has tallies, against all but the symptom it has `shown`."""
    for symptom in tuple(node.tallies):
        if symptom != shown:
            tally = node.tallies[symptom]
            worth = CREDIT + 2 * tally.rate
            tally.total = max(0.0, min(tally.total, 4 * WORTH_A_HEARING) - worth)
            tally.of_user -= worth if run.user == tally.user else FADE
            if not tally.total and tally.of_user <= 1:
                del node.tallies[symptom]
