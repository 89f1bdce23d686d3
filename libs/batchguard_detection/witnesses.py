"""What the same work does on other nodes."""

from collections.abc import Container, Iterable, Iterator
from itertools import pairwise
from operator import attrgetter

from msgspec import Struct

from batchguard_detection.memory import Memory
from batchguard_detection.odds import Vote
from batchguard_detection.runs import IDLE, Run
from batchguard_detection.symptoms import HARMED, Gauge, Moment

SAME_BREATH = 10  # seconds between jobs that were surely submitted together
LONGEST_PAUSE = 3600
MOST_WITNESSES = 32

Reading = tuple[Run, int]


class Submission(Struct, frozen=True):
    """Jobs of one workload that were handed in at about the same time."""

    work: str
    first: int
    last: int


def by_submission(victims: Iterable[Run]) -> Iterator[tuple[Submission, list[Run]]]:
    """An array is one submission, and so is a steady trickle: it ends at an unusual pause."""
    by_work: dict[str, list[Run]] = {}
    for run in sorted(victims, key=attrgetter("submitted")):
        by_work.setdefault(run.work, []).append(run)
    for work, runs in by_work.items():
        pauses = [after.submitted - before.submitted for before, after in pairwise(runs)]
        usual = sorted(pauses)[(len(pauses) - 1) // 2] if pauses else 0
        unusual = min(LONGEST_PAUSE, max(SAME_BREATH, 6 * usual))
        cuts = [0, *(at for at, pause in enumerate(pauses, 1) if pause > unusual), len(runs)]
        for begin, end in pairwise(cuts):
            group = runs[begin:end]
            first, last = group[0].submitted, group[-1].submitted
            slack = max(SAME_BREATH, min(LONGEST_PAUSE, 2 * usual if last > first else 0))
            yield Submission(work, first - slack, last + slack), group


def votes(readings: Iterable[Reading], most: int = MOST_WITNESSES) -> dict[str, Vote]:
    """Harmed and clean runs by node, for the first `most` nodes. A wide job votes once."""
    tally: dict[str, Vote] = {}
    for run, standing in readings:
        node = run.nodes[0]
        if node in tally:
            harmed, clean = tally[node]
            tally[node] = (harmed + 1, clean) if standing == HARMED else (harmed, clean + 1)
        elif len(tally) < most:
            tally[node] = (1, 0) if standing == HARMED else (0, 1)
        else:
            break
    return tally


def harmed_share(tally: dict[str, Vote]) -> float:
    return sum(harmed / (harmed + clean) for harmed, clean in tally.values()) / (len(tally) or 1)


class Elsewhere:
    """The runs on all nodes but the accused and the convicted, the latest first."""

    def __init__(
        self, memory: Memory, moment: Moment, accused: str, convicted: Container[str]
    ) -> None:
        self.memory = memory
        self.moment = moment
        self.accused = accused
        self.convicted = convicted
        self._readings: dict[tuple[str, Gauge], list[Reading]] = {}

    def of_workload(self, work: str, gauge: Gauge) -> list[Reading]:
        if (work, gauge) not in self._readings:
            workload = self.memory.workloads.get(work)
            runs = workload.runs if workload else []
            if gauge.symptom == IDLE and not any(run.busy for run in runs):
                runs = []  # work that is not known to compute cannot be seen to idle
            self._readings[work, gauge] = self._read(reversed(runs), gauge)
        return self._readings[work, gauge]

    def of_submission(self, submission: Submission, gauge: Gauge) -> list[Reading]:
        first, last = submission.first, submission.last
        readings = self.of_workload(submission.work, gauge)
        return [each for each in readings if first <= each[0].submitted <= last]

    def of_any_work(self, since: int, gauge: Gauge) -> list[Reading]:
        readings: list[Reading] = []
        heard = 0
        for node in self.memory.nodes.values():
            runs = [run for run in node.finished[-4:] if run.start >= since]
            for run in reversed(node.running.values()):
                if run.start < since or len(runs) >= 8:
                    break
                runs.append(run)
            if runs and (more := self._read(runs, gauge)):
                readings += more
                heard += 1
                if heard == MOST_WITNESSES:
                    break
        return readings

    def _read(self, runs: Iterable[Run], gauge: Gauge) -> list[Reading]:
        return [each for each in gauge.read(runs, self.moment) if self.is_impartial(each[0])]

    def is_impartial(self, run: Run) -> bool:
        nodes = run.nodes
        if len(nodes) == 1:
            return nodes[0] != self.accused and nodes[0] not in self.convicted
        return self.accused not in nodes and not any(map(self.convicted.__contains__, nodes))
