"""A whole installation as real processes, and the check that faults have left no trace in it."""

import asyncio
import random
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_events.actions import NodeAction
from batchguard_events.jobs import from_event
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.bus import BrokerError
from batchguard_runtime.connection import connect
from batchguard_runtime.layout import ACTIONS, JOBS, SERVICES, VERDICTS
from batchguard_runtime.sources import source_status
from batchguard_schedulers.hostlist import expand
from batchguard_simulation.formats import torque
from batchguard_simulation.model import Run
from tests.support.broker import stored
from tests.support.reading import read
from tests.support.services import Deployment, FakeTorque, append
from tests.support.smtp import Smtp

PATIENCE = 150  # seconds; only a failing test waits this long
CONFIG = """
[notify]
group_seconds = 0.5
start_up = false
daily_report = false
[notify.routes.ops]
url = "{url}"
"""
CLUSTER = """
[clusters.{name}]
scheduler = "torque"
source = "{name}.log"
drain = true
command_timeout = 10
acting.max_nodes = 20
"""


def node_names(cluster, size):
    return [f"{cluster}{number:04d}" for number in range(size)]


def work(rng, nodes, slots, first, last, holes, first_number=1):
    """Jobs of about a minute that end from `first` to `last`, 2% of which fail by themselves.

    `holes` gives nodes their onsets. Each kills its jobs for 40 s, and then gets no more.
    """
    numbers, runs = count(first_number), []
    for node in nodes:
        onset = holes.get(node, last + 1)
        for _ in range(slots):
            start = first - rng.randrange(50)
            while start < onset + 40:
                length, status = rng.randint(50, 70), int(rng.random() < 0.02)
                if start >= onset:
                    length, status = rng.randint(1, 3), 1
                elif start + length > onset:
                    length = max(30, onset - start)
                if start + length > last:
                    break
                job = f"user{rng.randrange(5)}", "sim", "batch", (node,), first - 100
                runs.append(Run(next(numbers), *job, start, start + length, status, 3600))
                start += length + 1
    return runs


def wait_for(probe, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.2)
    return result


class Site(ExitStack):
    """Only the scheduler is a stand-in. With no broker, it is one `batchguard run`."""

    def __init__(self, folder, broker, clusters, replicas=1):
        """`clusters` gives each name its nodes."""
        super().__init__()
        self.folder, self.broker, self.clusters = folder, broker, clusters
        roles = SERVICES if broker else ["run"]
        self.places = [(role, replica) for role in roles for replica in range(replicas)]
        self.services = {}
        self.written = {name: [] for name in clusters}

    def __enter__(self):
        self.smtp = self.enter_context(Smtp())
        config = CONFIG.format(url=self.smtp.url)
        for name in self.clusters:
            self.log(name).touch()
            config += CLUSTER.format(name=name)
        self.deployment = self.enter_context(Deployment(self.folder, self.broker, config))
        nodes = [node for nodes in self.clusters.values() for node in nodes]
        self.scheduler = FakeTorque(self.deployment, nodes)
        return self

    def start(self, place):
        self.services[place] = self.deployment.start(place[0], env={"TZ": "UTC"})

    def start_all(self):
        for place in self.places:
            self.start(place)
        wait_for(self.healthy)

    def healthy(self):
        return all(service.healthy() for service in self.services.values())

    def replicas(self, role):
        return [service for place, service in self.services.items() if place[0] == role]

    def log(self, cluster):
        return self.folder / f"{cluster}.log"

    def write(self, cluster, lines):
        self.written[cluster] += lines
        append(self.log(cluster), lines)

    def play(self, cluster, runs):
        self.write(cluster, list(torque.log(runs)))

    def ask(self, question):
        """What `await question(bus)` gives, once the broker answers."""

        async def attempt():
            async with connect(self.deployment.config) as bus:
                return [await question(bus)]

        def answer():
            try:
                return asyncio.run(attempt())
            except BrokerError:
                return None

        return wait_for(answer)[0]

    def stored(self, stream, cluster="*"):
        return self.ask(lambda bus: stored(bus, stream, cluster))

    def drained(self):
        return [change[-1] for change in self.scheduler.changes()]

    def alerts(self):
        """How often each node was reported as drained."""
        told = Counter()
        for mail in self.smtp.mails:
            lists = [line[9:] for line in mail.text.splitlines() if line.startswith("Drained: ")]
            if not lists and mail.subject.endswith("(drained)"):
                lists = [mail.subject.split()[2]]
            told.update(node for nodes in lists for node in expand(nodes))
        return told

    def check(self, holes):
        """Every job once, the verdicts of an undisturbed run, one drain and an alert a hole."""
        convicted = set()
        for cluster, lines in self.written.items():
            convicted |= self._check_detection(cluster, read("".join(lines))[0])
        assert convicted == set(holes)
        wait_for(lambda: self.alerts().keys() >= convicted)
        assert sorted(self.drained()) == sorted(holes)
        actions = [each for each in self.stored(ACTIONS) if isinstance(each, NodeAction)]
        assert sorted(each.node for each in actions if each.result == "done") == sorted(holes)
        wait_for(self.healthy)

    def _check_detection(self, cluster, jobs):
        def counted():
            status = self.ask(lambda bus: source_status(bus, cluster))
            return status.jobs if status else 0

        finished = sum(bool(job.outcome) for job in jobs)
        wait_for(lambda: counted() >= finished)
        published = list(map(from_event, self.stored(JOBS, cluster)))
        assert (counted(), len(published)) == (finished, len(jobs))
        assert [(j.id, j.outcome) for j in published] == [(j.id, j.outcome) for j in jobs]
        undisturbed = Detector(cluster, Settings()).observe(jobs)
        verdicts = [each for each in undisturbed if isinstance(each, NodeVerdict)]
        wait_for(lambda: len(self.stored(VERDICTS, cluster)) >= len(verdicts))
        assert self.stored(VERDICTS, cluster) == verdicts
        return {verdict.node for verdict in verdicts if verdict.state == "black-hole"}


class SmallSite(Site):
    """One cluster, whose black holes come one at a time."""

    def __init__(self, folder, broker, replicas=1):
        super().__init__(folder, broker, {"main": node_names("wn", 30)}, replicas)
        self.holes = []
        self._rng = random.Random(1)
        self.skip_to_the_present()

    def skip_to_the_present(self):
        self._logged_to = int(time.time()) - 200

    def episode(self):
        """Log 80 s more of work, in which a node goes bad. Three in a row are in time."""
        nodes = [node for node in self.clusters["main"] if node not in self.holes]
        self.holes.append(hole := self._rng.choice(nodes))
        first, self._logged_to = self._logged_to, self._logged_to + 80
        number = 10_000 * len(self.holes)
        runs = work(self._rng, nodes, 8, first, first + 80, {hole: first + 10}, number)
        self.play("main", runs)
        return hole

    def check(self):
        super().check(self.holes)
