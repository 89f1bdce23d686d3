"""The recent runs of each node and each workload, within bounds."""

from collections import Counter
from itertools import takewhile

from msgspec import Struct

from batchguard_detection.clock import DAY
from batchguard_detection.runs import RUNNING, VOID, WELL, Run, workload_of
from batchguard_detection.symptoms import LATE
from batchguard_events.jobs import Job, Poll

NODE_RUNS = 16  # finished runs kept of a node without symptoms
TROUBLED_NODE_RUNS = 80
NODE_SLOTS = 2048  # more running jobs than this on one node have lost their finish records
LONGEST_RUN = 60 * DAY
FRESH_RUNS = 48  # of a workload; older ones are thinned in proportion to their age
WORKLOAD_RUNS = 40_000  # of all workloads together, and 10 more for each node


class Tally(Struct, array_like=True, gc=False):
    """How far a node's symptoms of one kind outrun what its workloads usually show."""

    total: float = 0.0
    user: str = ""  # whose jobs suffer most
    of_user: float = 0.0
    dismissals: int = 0


class Habit(Struct, array_like=True, gc=False):
    """How often a workload shows one symptom, as last surveyed."""

    rate: float = 0.0
    surveyed: int = 0
    count: int = 0
    surveyed_at_count: int = 0
    node: str = ""  # where it last showed


class Node(Struct, array_like=True):
    running: dict[str, Run] = {}
    finished: list[Run] = []
    trim_at: int = 2 * NODE_RUNS
    tallies: dict[int, Tally] = {}
    released: int = 0  # runs that started before this say nothing
    on_probation: bool = False
    sampled: int = 0  # when a run last went into its record over days

    def trim(self) -> None:
        runs = self.finished
        if len(runs) > TROUBLED_NODE_RUNS:
            # An unbroken streak keeps its beginning, which says since when to ask witnesses.
            streak = len(list(takewhile(lambda run: run.fate == runs[-1].fate, reversed(runs))))
            beginning = runs[-streak:-TROUBLED_NODE_RUNS][:4]
            runs[:-TROUBLED_NODE_RUNS] = beginning
        elif not self.tallies:
            del runs[:-NODE_RUNS]
        self.trim_at = len(runs) + NODE_RUNS

    def has_seen(self, job: Job) -> bool:
        """Whether this attempt has finished here already, or is too late to tell."""
        time = job.time
        for behind, run in enumerate(reversed(self.finished)):
            if run.end < time - LATE:
                break
            if run.id == job.id and (
                run.end == time if job.outcome else run.end >= time >= run.start - 2
            ):
                return True
            if behind >= NODE_RUNS - 1:
                return job.outcome is not None and run.end > time + LATE
        return False


class Workload(Struct, array_like=True):
    runs: list[Run] = []  # in order of arrival
    count: int = 0
    trim_at: int = 2 * FRESH_RUNS
    habits: dict[int, Habit] = {}
    sampled: int = 0
    failure_rate: float = 0.0  # among the sampled runs

    def trim(self) -> None:
        # A node that swallows the queue must not push the witnesses out.
        short: Counter[str] = Counter()
        kept = []
        age = 0
        for run in reversed(self.runs):
            if run.fate > WELL and run.end - run.start <= LATE:
                node = run.nodes[0]
                short[node] = seen = short.get(node, 0) + 1
                if seen > 4:
                    continue
            age += 1
            serial = run.serial
            if age <= FRESH_RUNS or self.count - serial < FRESH_RUNS * (serial & -serial):
                kept.append(run)
        self.runs = kept[::-1]
        self.trim_at = len(kept) + max(FRESH_RUNS, len(kept))


class Memory(Struct):
    nodes: dict[str, Node] = {}
    workloads: dict[str, Workload] = {}
    open: dict[str, Run] = {}  # by id: started, with no finish record yet
    polled: int = 0

    def start(self, job: Job) -> None:
        node = self.nodes.get(job.nodes[0])
        if node and node.finished and node.finished[-1].end >= job.time and node.has_seen(job):
            return
        if earlier := self.open.get(job.id):
            if earlier.start > job.time:
                return
            self._lose(earlier, earlier.start)
        if earlier and earlier.start == job.time and earlier.nodes == job.nodes:
            run = earlier  # announced again
            run.end, run.fate = 0, RUNNING
        else:
            run = self.open[job.id] = self._admit(job)
        for name in run.nodes:
            (self.nodes.get(name) or self._meet(name)).running[run.id] = run

    def finish(self, job: Job) -> Run | None:
        """The run that `job` ends, moved to its nodes' finished runs; None for a repeat."""
        run = self.open.pop(job.id, None)
        if run is None or run.start != job.start or run.nodes != job.nodes:
            run = self._reconcile(job, run)
            if run is None:
                return None
        for name in run.nodes:
            node = self.nodes.get(name) or self._meet(name)
            if node.running.get(run.id) is run:
                del node.running[run.id]
            if len(node.finished) >= node.trim_at:
                node.trim()
            node.finished.append(run)
        return run

    def poll(self, poll: Poll) -> None:
        for job_id in poll.gone:
            if (run := self.open.get(job_id)) and run.polled and run.fate == RUNNING:
                self._lose(run, max(run.start, self.polled))
        self.polled = poll.time

    def users(self) -> int:
        return len({workload.runs[-1].user for workload in self.workloads.values()})

    def sweep(self, now: int) -> None:
        """Forget runs whose finish records never came, and the workloads unused for longest."""
        for node in self.nodes.values():
            if len(node.running) > NODE_SLOTS:
                for run in list(node.running.values())[:-NODE_SLOTS]:
                    self._lose(run, run.start)
        for run in [r for r in self.open.values() if r.fate or r.start < now - LONGEST_RUN]:
            if run.end < now - LATE:
                self._lose(run, run.end or run.start)
                del self.open[run.id]
        room = WORKLOAD_RUNS + 10 * len(self.nodes)
        by_use = sorted(self.workloads.items(), key=lambda item: -item[1].runs[-1].start)
        for name, workload in by_use:
            room -= len(workload.runs) + 2
            if room < 0:
                del self.workloads[name]

    def _reconcile(self, job: Job, started: Run | None) -> Run | None:
        """The run for a finish record that has no start, or does not agree with it."""
        node = self.nodes.get(job.nodes[0])
        repeat = bool(node and node.has_seen(job))
        if started and (
            repeat or started.start > job.time or started.start == job.time != job.start
        ):
            self.open[job.id] = started  # a later attempt
        elif started and started.nodes[0] == job.nodes[0]:
            self._lose(started, started.start)
            started.nodes = job.nodes
            started.start = job.time if job.start is None else job.start
            return started
        elif started:
            self._lose(started, started.start)
        return None if repeat else self._admit(job)

    def _admit(self, job: Job) -> Run:
        work = workload_of(job.user, job.queue, job.name)
        workload = self.workloads.get(work)
        if workload is None:
            workload = self.workloads[work] = Workload()
        elif len(workload.runs) >= workload.trim_at:
            workload.trim()
        workload.count += 1
        start = job.time if job.start is None else job.start
        run = Run(
            job.id, job.user, work, job.nodes, job.submitted or start, start, workload.count,
            job.polled,
        )  # fmt: skip
        workload.runs.append(run)
        return run

    def _meet(self, name: str) -> Node:
        node = self.nodes[name] = Node()
        return node

    def _lose(self, run: Run, last_seen: int) -> None:
        run.end, run.fate = last_seen, VOID
        for name in run.nodes:
            if self.nodes[name].running.get(run.id) is run:
                del self.nodes[name].running[run.id]
