"""The recent runs of each node and each workload, within bounds."""

from collections import Counter
from itertools import takewhile
from operator import attrgetter

from msgspec import Struct

from batchguard_detection.clock import DAY
from batchguard_detection.runs import RUNNING, VOID, WELL, Run, workload_of
from batchguard_detection.symptoms import LATE
from batchguard_events.jobs import Job, Poll

NODE_RUNS = 12  # finished runs kept of a node without symptoms
TROUBLED_NODE_RUNS = 64
NODE_SLOTS = 2048  # more running jobs than this on one node have lost their finish records
LONGEST_RUN = 60 * DAY
FRESH_RUNS = 48  # of a workload; older ones are thinned in proportion to their age
WORKLOAD_RUNS = 40_000  # of all workloads together, and 10 more for each node
REPEATS = 2048  # finished runs remembered, at least, to know their records if they come again

_start, _end = attrgetter("start"), attrgetter("end")


class Tally(Struct, array_like=True, gc=False):
    """How far a node's symptoms of one kind outrun what its workloads usually show."""

    bar: float  # for the next hearing
    total: float = 0.0
    user: str = ""  # whose jobs suffer most
    of_user: float = 0.0
    rate: float = 0.0  # of the workload that showed it last
    hearings: int = 0
    heard: int = 0  # when


class Habit(Struct, array_like=True, gc=False):
    """How often a workload shows one symptom, as last surveyed."""

    rate: float = 0.0
    surveyed: int = 0
    count: int = 0
    surveyed_at_count: int = 0
    node: str = ""  # where it last showed


class Node(Struct, array_like=True):
    runs: list[Run] = []  # in order of arrival
    trim_at: int = 2 * NODE_RUNS
    tallies: dict[int, Tally] = {}
    released: int = 0  # runs that started before this say nothing
    on_probation: bool = False
    sampled: int = 0  # when a run last went into its record over days

    def trim(self) -> None:
        """Keep what is running, and the latest of the rest."""
        runs = self.runs
        if not self.tallies:
            runs[:-NODE_RUNS] = [run for run in runs[:-NODE_RUNS] if not run.fate][-NODE_SLOTS:]
        elif len(runs) > TROUBLED_NODE_RUNS:
            keep = TROUBLED_NODE_RUNS
            ended = sorted([run for run in runs if run.fate], key=_end)
            # An unbroken streak keeps its beginning, which says since when to ask witnesses.
            streak = list(takewhile(lambda run: run.fate == ended[-1].fate, reversed(ended)))
            running = [run for run in runs if not run.fate][-NODE_SLOTS:]
            runs[:] = sorted(streak[keep:][-4:] + ended[-keep:] + running, key=_start)
        self.trim_at = len(runs) * 3 // 2 + NODE_RUNS


class Workload(Struct, array_like=True):
    runs: list[Run] = []  # in order of arrival
    count: int = 0
    trim_at: int = 2 * FRESH_RUNS
    habits: dict[int, Habit] = {}
    sampled: int = 0
    failure_rate: float = 0.0  # among the sampled runs

    def trim(self) -> None:
        runs, count = self.runs, self.count
        # A node that swallows the queue must not push the witnesses out.
        short = [run for run in runs if run.fate > WELL and run.end - run.start <= LATE]
        if len(short) > FRESH_RUNS // 2:
            total = Counter([run.nodes[0] for run in runs])
            by_node: dict[str, list[Run]] = {}
            for run in short:
                by_node.setdefault(run.nodes[0], []).append(run)
            floods = [own for name, own in by_node.items() if len(own) > 0.8 * total[name]]
            surplus = {run for flood in floods for run in flood[:-4]}
            runs = [run for run in runs if run not in surplus]
        older = runs[:-FRESH_RUNS]
        self.runs = [r for r in older if count - r.serial < FRESH_RUNS * (r.serial & -r.serial)]
        self.runs += runs[-FRESH_RUNS:]
        self.trim_at = count + 2 * FRESH_RUNS


class Memory(Struct):
    nodes: dict[str, Node] = {}
    workloads: dict[str, Workload] = {}
    attempts: dict[str, Run] = {}  # the latest of each job that runs or has just run, by id
    ended: list[str] = []  # ids, in the order of their finish records
    polled: int = 0
    late_starts: bool = False  # the source tells of starts only by polling, or at the end

    def start(self, job: Job, start: int) -> Run | None:
        """The run of an attempt that began at `start`, unless it is known or superseded."""
        job_id, user, nodes = job.id, job.user, job.nodes
        if job_id in self.attempts and not job.outcome and self._is_old_news(job):
            return None
        work = workload_of(user, job.queue, job.name)
        workload = self.workloads.get(work) or self.workloads.setdefault(work, Workload())
        serial = workload.count = workload.count + 1
        run = Run(job_id, user, work, nodes, job.submitted or 0, start, serial, job.polled)
        self.attempts[job_id] = run
        workload.runs.append(run)
        if serial >= workload.trim_at:
            workload.trim()
        for name in nodes:
            node = self.nodes.get(name) or self.nodes.setdefault(name, Node())
            node.runs.append(run)
            if len(node.runs) > node.trim_at:
                node.trim()
        return run

    def reconcile(self, job: Job, known: Run | None) -> Run | None:
        """The run for a finish record that does not simply end `known`; None for a repeat."""
        start = job.time if job.start is None else job.start
        self.late_starts |= known is None and job.start is not None
        if known is None:
            return self.start(job, start)
        node = self.nodes.get(job.nodes[0])
        for run in (known, *(node.runs if node and known.start >= job.time else ())):
            if run.reported and run.id == job.id and run.end == job.time and run.nodes == job.nodes:
                return None
        is_later = known.start > job.time or known.start == job.time != start
        if not is_later and not known.reported:
            if known.nodes == job.nodes:  # a poll and the log may disagree on the second
                known.start = start
                return known
            known.end, known.fate = known.start, VOID
        run = self.start(job, start)
        if is_later:
            self.attempts[job.id] = known
        return run

    def forget_ended(self) -> None:
        attempts = self.attempts
        for job_id in self.ended[:-REPEATS]:
            if job_id in attempts and attempts[job_id].fate:
                del attempts[job_id]
        del self.ended[:-REPEATS]

    def poll(self, poll: Poll) -> None:
        self.late_starts = True
        for job_id in poll.gone:
            if (run := self.attempts.get(job_id)) and run.polled and run.fate == RUNNING:
                run.end, run.fate = max(run.start, self.polled), VOID
        self.polled = poll.time

    def users(self) -> int:
        return len({workload.runs[-1].user for workload in self.workloads.values()})

    def sweep(self, now: int) -> None:
        """Forget the attempts whose ends were never told, and workloads long unused."""
        unreported = [run for run in self.attempts.values() if not run.reported]
        surplus = len(unreported) - NODE_SLOTS * len(self.nodes)
        for number, run in enumerate(unreported):
            if not run.fate and (number < surplus or run.start < now - LONGEST_RUN):
                run.end, run.fate = run.start, VOID
            if run.fate and run.end < now - LATE:
                del self.attempts[run.id]
        room = WORKLOAD_RUNS + 10 * len(self.nodes)
        by_use = sorted(self.workloads.items(), key=lambda item: -item[1].runs[-1].start)
        for name, workload in by_use:
            room -= len(workload.runs) + 2
            if room < 0:
                del self.workloads[name]

    def _is_old_news(self, job: Job) -> bool:
        """Whether a start is of the attempt known under its id, or older. Else it ends that one."""
        known = self.attempts[job.id]
        if job.time < known.start or (known.reported and job.time < known.end):
            return True
        if job.time == known.start and job.nodes == known.nodes:
            if not known.reported:
                known.end, known.fate = 0, RUNNING  # a poll missed it, and the next did not
            return True
        if not known.reported:
            known.end, known.fate = known.start, VOID
        return False
