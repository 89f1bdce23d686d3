"""Cheap running counts that say when a node is worth a hearing."""

from batchguard_detection.memory import Habit, Node, Tally, Workload
from batchguard_detection.runs import Run
from batchguard_detection.symptoms import Gauge, Moment
from batchguard_detection.witnesses import harmed_share, votes

WORTH_A_HEARING = 2.0
CREDIT = 0.3  # what a run without the symptom takes off, beyond the workload's rate
FADE = 0.02  # the same for another user's run, off the one user's count
SURVEY_NODES = 12
SURVEY_EVERY = 32  # symptoms
STALE = 60


def habit_of(workload: Workload, run: Run, moment: Moment) -> Habit:
    """How usual the run's symptom is for its workload, surveyed afresh now and then."""
    habit = workload.habits.get(run.fate)
    if habit is None:
        habit = workload.habits[run.fate] = Habit()
    habit.count += 1
    again = habit.node == run.nodes[0]
    habit.node = run.nodes[0]
    if habit.count % SURVEY_EVERY == 8 or (
        again and habit.rate > 0.3 and abs(moment.now - habit.surveyed) > STALE
    ):
        readings = Gauge.of([run]).read(reversed(workload.runs), moment)
        tally = votes(readings, SURVEY_NODES)
        tally.pop(habit.node, None)
        # A few voices cannot make a symptom usual: they may all be faulty.
        habit.rate = harmed_share(tally) * len(tally) / (len(tally) + 1)
        habit.surveyed = moment.now
    return habit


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


def credit(node: Node, run: Run) -> None:
    """Count a run that ended well for a node that has tallies."""
    for symptom, tally in list(node.tallies.items()):
        tally.total = max(0, min(tally.total, 4 * WORTH_A_HEARING) - CREDIT)
        tally.of_user -= CREDIT if run.user == tally.user else FADE
        if not tally.total and tally.of_user <= 0.75:
            del node.tallies[symptom]
