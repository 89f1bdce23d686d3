"""Cheap running counts that say when a node is worth a hearing."""

from batchguard_detection.memory import Habit, Node, Tally, Workload
from batchguard_detection.runs import Run
from batchguard_detection.symptoms import Gauge, Moment
from batchguard_detection.witnesses import spread

WORTH_A_HEARING = 2.0
CREDIT = 0.3  # what a run without the symptom takes off,
FADE = 0.02  # the same for another user's run, off the one user's count
NEARBY = 600  # seconds between the submissions of runs that a survey compares
SURVEY_RUNS = 96
PLENTY = 10  # of nodes
FIRST_SURVEY = 8  # symptoms
SURVEY_EVERY = 32
STALE = 60
USUAL = 0.8


def habit_of(workload: Workload, run: Run, moment: Moment) -> Habit:
    """How usual the run's symptom is for its workload, surveyed afresh now and then."""
    habit = workload.habits.get(run.fate)
    if habit is None:
        habit = workload.habits[run.fate] = Habit()
    habit.count += 1
    again = habit.node == run.nodes[0]
    habit.node = run.nodes[0]
    stale = again and habit.rate > 0.3 and abs(moment.now - habit.surveyed) > STALE
    unseen = habit.count - habit.surveyed_at_count
    if stale or unseen >= (SURVEY_EVERY if habit.surveyed else FIRST_SURVEY):
        _survey(workload, habit, run, moment)
    return habit


def is_usual(workload: Workload, habit: Habit, run: Run, moment: Moment) -> bool:
    """Whether the symptom shows on so many other nodes that a hearing would be wasted."""
    if habit.rate < USUAL and habit.count - habit.surveyed_at_count >= 3:
        _survey(workload, habit, run, moment)
    return habit.rate >= USUAL


def _survey(workload: Workload, habit: Habit, run: Run, moment: Moment) -> None:
    first, last, here = run.submitted - NEARBY, run.submitted + NEARBY, run.nodes[0]
    runs = [r for r in workload.runs if first <= r.submitted <= last and r.nodes[0] != here]
    share, nodes = spread(runs[-SURVEY_RUNS:], Gauge.of([run]), moment, PLENTY)
    # A few voices cannot make a symptom usual: they may all be faulty.
    habit.rate = share * nodes / (nodes + 0.5)
    habit.surveyed, habit.surveyed_at_count = moment.now, habit.count


def charge(node: Node, run: Run, rate: float) -> bool:
    """Count a symptom against a node. True if it now deserves a hearing."""
    tally = node.tallies.get(run.fate)
    if tally is None:
        tally = node.tallies[run.fate] = Tally()
    surprise = (1 - rate) ** 2
    tally.total += surprise
    if tally.user == run.user:
        tally.of_user += surprise
    elif tally.of_user <= 1:
        tally.user, tally.of_user = run.user, surprise
    return tally.total > WORTH_A_HEARING or tally.of_user > 2 * WORTH_A_HEARING


def dismiss(node: Node, symptom: int) -> None:
    """Each hearing that comes to nothing makes the next wait for more symptoms."""
    if tally := node.tallies.get(symptom):
        tally.total = tally.of_user = WORTH_A_HEARING - 2 ** min(tally.dismissals, 4)
        tally.dismissals += 1


def credit(node: Node, run: Run) -> None:
    """Count a success for a node that has tallies."""
    for symptom, tally in list(node.tallies.items()):
        if symptom != run.fate:
            tally.total = min(tally.total, 4 * WORTH_A_HEARING) - CREDIT
            tally.of_user -= CREDIT if run.user == tally.user else FADE
            if tally.total <= 0 and tally.of_user <= 0.75:
                del node.tallies[symptom]
            elif tally.total < 0 and not tally.dismissals:
                tally.total = 0.0
