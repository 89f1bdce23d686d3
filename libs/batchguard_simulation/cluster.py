"""The simulated scheduler.

It is closed-loop: a slot that frees early is refilled at once, so a node that kills jobs
attracts the queue, and so does a slot that runs a user's broken jobs.
"""

import heapq
import random
from collections import Counter, deque

from batchguard_simulation.model import EPOCH, HOUR, OUT_OF_TIME, Batch, Run, Scenario, node_name
from batchguard_simulation.work import background, outcome

STARTS_A_SECOND = 10


class Cluster:
    def __init__(self, scenario: Scenario, rng: random.Random, epoch: int = EPOCH) -> None:
        self.scenario = scenario
        self.rng = rng
        self.epoch = epoch
        self.drained: set[int] = set()
        batches = background(scenario.site, scenario.hours, rng) + scenario.extra
        self._arrivals = deque(sorted(batches, key=lambda batch: batch.submitted))
        self._waiting: list[Batch] = []
        self._free = list(scenario.site.slots)
        self._busy: Counter[str] = Counter()
        self._running: list[tuple[int, int, Batch, list[int]]] = []
        self._started = 0

    def schedule(self, now: int) -> list[Run]:
        """One scheduling pass, `now` seconds in: the jobs it starts, with their fates."""
        site = self.scenario.site
        self._catch_up(now)
        free, busy = self._free, self._busy
        open_nodes = [node for node, slots in enumerate(free) if slots and node not in self.drained]
        started = []
        for _ in range(STARTS_A_SECOND * site.cycle):
            ready = [
                b
                for b in self._waiting
                if b.count and b.running < b.throttle and b.width <= len(open_nodes)
            ]
            if not ready:
                break
            batch = min(ready, key=lambda b: busy[b.user]) if site.fair_share else ready[0]
            if not site.pack:
                open_nodes.sort(key=lambda n: (-free[n] / site.slots[n], self.rng.random()))
            nodes = open_nodes[:1]
            if batch.width > 1:
                nodes += self.rng.sample(open_nodes[1:], batch.width - 1)
            for node in nodes:
                free[node] -= 1
                if not free[node]:
                    open_nodes.remove(node)
            started.append(self._start(batch, nodes, now))
        return started

    def _catch_up(self, now: int) -> None:
        while self._running and self._running[0][0] <= now:
            _, _, batch, nodes = heapq.heappop(self._running)
            batch.running -= 1
            self._busy[batch.user] -= len(nodes)
            for node in nodes:
                self._free[node] += 1
        while self._arrivals and self._arrivals[0].submitted <= now:
            self._waiting.append(self._arrivals.popleft())
        self._waiting = [
            b for b in self._waiting if b.count and (b.cancel_at is None or b.cancel_at > now)
        ]

    def _start(self, batch: Batch, nodes: list[int], now: int) -> Run:
        limit = self.scenario.site.limit
        batch.count -= 1
        batch.running += 1
        self._busy[batch.user] += len(nodes)
        runtime, status, blamed = outcome(batch, nodes, now, self.scenario.faults, self.rng)
        if runtime >= limit:
            runtime, status = limit, OUT_OF_TIME
        self._started += 1
        heapq.heappush(self._running, (now + runtime, self._started, batch, nodes))
        return Run(
            number=self._started + 999,
            user=batch.user,
            name=batch.name,
            queue="batch",
            nodes=tuple(map(node_name, nodes)),
            submitted=self.epoch + batch.submitted,
            start=self.epoch + now,
            end=self.epoch + now + runtime,
            status=status,
            limit=limit,
            killed_by=None if blamed is None else node_name(blamed),
        )


def simulate(scenario: Scenario, rng: random.Random, epoch: int = EPOCH) -> list[Run]:
    """The jobs that finish within the scenario, in order of their end."""
    cluster, horizon = Cluster(scenario, rng, epoch), scenario.hours * HOUR
    passes = map(cluster.schedule, range(0, horizon, scenario.site.cycle))
    runs = (run for started in passes for run in started if run.end < epoch + horizon)
    return sorted(runs, key=lambda run: run.end)
