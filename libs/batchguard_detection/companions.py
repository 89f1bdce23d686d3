"""Which node of a multi-node job its death counts against."""

from batchguard_detection.memory import Node
from batchguard_detection.runs import Run
from batchguard_detection.symptoms import CLEAN, Gauge, Moment
from batchguard_detection.witnesses import Elsewhere

LEAD = 2  # victims by which a node must stand clear of another that shared its jobs
CLEAN_RUN = 3  # victims that one good run makes up for


def own_victims(victims: list[Run], elsewhere: Elsewhere) -> list[Run]:
    """The accused node's victims that no other node of theirs explains as well."""
    if all(len(run.nodes) == 1 for run in victims):
        return victims
    nodes, symptom, moment = elsewhere.memory.nodes, victims[0].fate, elsewhere.moment
    streak = _streak(nodes[elsewhere.accused], symptom, moment)
    clear = {elsewhere.accused: True, **dict.fromkeys(elsewhere.convicted, False)}

    def is_clear_of(name: str) -> bool:
        if name not in clear:
            node = nodes[name]
            clear[name] = (
                symptom not in node.tallies or _streak(node, symptom, moment) + LEAD <= streak
            )
        return clear[name]

    return [run for run in victims if all(map(is_clear_of, run.nodes))]


def _streak(node: Node, symptom: int, moment: Moment) -> int:
    victims = [run for run in node.runs if run.fate == symptom]
    if not victims:
        return 0
    readings = Gauge.of(victims[-4:]).read(node.runs, moment, here=True)
    streak = 0
    for _, standing in sorted((run.start, standing) for run, standing in readings):
        streak = max(0, streak + (-CLEAN_RUN if standing == CLEAN else 1))
    return streak
