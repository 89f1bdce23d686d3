"""What the same work does on other nodes."""

from collections.abc import Iterable, Iterator, Set
from itertools import pairwise
from operator import attrgetter

from msgspec import Struct

from batchguard_detection.memory import Memory
from batchguard_detection.odds import Vote
from batchguard_detection.runs import RUNNING, Run
from batchguard_detection.symptoms import HARMED, Gauge, Moment
from batchguard_events.jobs import LAST_TIME

SAME_BREATH = 10  # seconds between jobs that were surely submitted together
LONGEST_PAUSE = 3600
SAME_CAMPAIGN = 300  # seconds between the submissions of one program under different accounts
MOST_WITNESSES = 32
LATEST = 32  # runs of a node

Reading = tuple[Run, int]


class Submission(Struct, frozen=True):
    """Jobs of one workload and width that were handed in at about the same time."""

    work: str
    width: int  # nodes a job
    first: int
    last: int


def by_submission(victims: Iterable[Run]) -> Iterator[tuple[Submission, list[Run]]]:
    """An array is one submission, and so is a steady trickle: it ends at an unusual pause."""
    by_work: dict[tuple[str, int], list[Run]] = {}
    for run in sorted(victims, key=attrgetter("submitted")):
        by_work.setdefault((run.work, len(run.nodes)), []).append(run)
    for (work, width), runs in by_work.items():
        pauses = [after.submitted - before.submitted for before, after in pairwise(runs)]
        usual = sorted(pauses)[(len(pauses) - 1) // 2] if pauses else 0
        unusual = min(LONGEST_PAUSE, max(SAME_BREATH, 6 * usual))
        cuts = [0, *(at for at, pause in enumerate(pauses, 1) if pause > unusual), len(runs)]
        for begin, end in pairwise(cuts):
            group = runs[begin:end]
            first, last = group[0].submitted, group[-1].submitted
            slack = max(SAME_BREATH, min(LONGEST_PAUSE, 2 * usual if last > first else 0))
            yield Submission(work, width, first - slack, last + slack if last else LAST_TIME), group


def parties(victims: Iterable[Run]) -> dict[str, str]:
    """Each user, and the one who speaks for them.

    A grid's pool accounts, or a class, hand in one program together. It is broken for all alike.
    """
    speaker: dict[str, str] = {}
    latest: dict[str, Run] = {}
    for run in sorted(victims, key=attrgetter("submitted")):
        program = run.work.removeprefix(run.user)
        before, latest[program] = latest.get(program), run
        if before and run.submitted - before.submitted <= SAME_CAMPAIGN:
            speaker.setdefault(run.user, speaker[before.user])
        speaker.setdefault(run.user, run.user)
    return speaker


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


def spread(runs: list[Run], gauge: Gauge, moment: Moment, plenty: int = 10**9) -> tuple[float, int]:
    """The share of nodes on which `runs` show the symptom, and how many nodes that is of.

    Victims end sooner than witnesses come of age, so a node with only young runs counts too,
    until `plenty` of nodes have spoken.
    """
    tally = votes(gauge.read(runs, moment), len(runs))
    if len(tally) < plenty:
        tally = {run.nodes[0]: (0, 1) for run in runs if run.fate == RUNNING} | tally
    harmed = sum(harmed / (harmed + clean) for harmed, clean in tally.values())
    return harmed / (len(tally) or 1), len(tally)


class Elsewhere:
    """The runs on all nodes but the accused and the convicted, the latest first."""

    def __init__(self, memory: Memory, moment: Moment, accused: str, convicted: Set[str]) -> None:
        self.memory = memory
        self.moment = moment
        self.accused = accused
        self.convicted = convicted
        self._avoids_them = {accused, *convicted}.isdisjoint
        self._runs: dict[str, list[Run]] = {}

    def of_workload(self, work: str) -> list[Run]:
        if work not in self._runs:
            workload = self.memory.workloads.get(work)
            runs = reversed(workload.runs if workload else [])
            self._runs[work] = [run for run in runs if self._avoids_them(run.nodes)]
        return self._runs[work]

    def has_started(self, work: str, since: int, until: int) -> bool:
        return any(since <= run.start < until for run in self.of_workload(work))

    def of_submission(self, submission: Submission, since: int) -> list[Run]:
        first, last, width = submission.first, submission.last, submission.width
        runs = self.of_workload(submission.work)
        return [
            run
            for run in runs
            if run.start >= since and first <= run.submitted <= last and len(run.nodes) == width
        ]

    def of_any_work(self, since: int) -> list[Run]:
        """The latest runs of the first nodes that have started any."""
        found: list[Run] = []
        heard = 0
        for node in self.memory.nodes.values():
            if node.runs[-1].start >= since:
                runs = node.runs[-LATEST:]
                found += [r for r in runs if r.start >= since and self._avoids_them(r.nodes)]
                heard += 1
                if heard == MOST_WITNESSES:
                    break
        return found
