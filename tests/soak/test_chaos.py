"""100,000 jobs on two clusters, with two replicas of each service, under every fault at once."""

import gzip
import random
import shutil
import time
from functools import partial

import pytest

from batchguard_runtime.layout import JOBS, SERVICES, VERDICTS, bucket_stream
from batchguard_simulation.formats import torque
from tests.soak.site import Site, node_names, wait_for, work
from tests.support.broker import Broker, BrokerCluster

pytestmark = [pytest.mark.soak, pytest.mark.timeout(600)]

SECONDS = 110  # of faults
BEHIND = 200  # how old the first record is; the log catches up with the clock as it is written
KILLS, ROTATIONS, FROZEN_FOR = 56, 8, 14
CLUSTERS = {name: node_names(name, 300) for name in ("east", "west")}


class Chaos:
    """A timeline of (seconds from the start, what happens)."""

    def __init__(self, site, seed):
        self.site, self.rng = site, random.Random(seed)
        self.timeline, self.holes = [], []
        self.frozen = set()
        self.kills = 0

    def at(self, seconds, action, *args):
        self.timeline.append((seconds, partial(action, *args)))

    def plan(self):
        rng, span = self.rng, BEHIND + SECONDS
        first = int(time.time()) - BEHIND
        for cluster, nodes in CLUSTERS.items():
            holes = {node: first + 50 + 40 * n for n, node in enumerate(rng.sample(nodes, 5))}
            self.holes += holes
            runs = work(rng, nodes, 36, first, first + span, holes)
            assert len(runs) >= 50_000
            pieces = {}
            for logged, line in torque.timeline(runs):
                pieces.setdefault(max(0, logged - first), []).append(line)
            for second, lines in pieces.items():
                self.at(second / span * SECONDS, self.site.write, cluster, lines)
            for _ in range(ROTATIONS):
                self.at(rng.uniform(0, SECONDS), self.rotate, cluster)
        for _ in range(KILLS):
            self.at(rng.uniform(0, SECONDS), self.kill)
        for n, role in enumerate(rng.sample(SERVICES, 4)):
            place, when = (role, rng.randrange(2)), 10 + 22 * n
            self.at(when, self.freeze, place)
            self.at(when + FROZEN_FOR, self.wake, place)
        for second in range(SECONDS):
            self.at(second, self.supervise)

    def run(self):
        self.plan()
        began = time.monotonic()
        for seconds, action in sorted(self.timeline, key=lambda entry: entry[0]):
            time.sleep(max(0, began + seconds - time.monotonic()))
            action()
        assert self.kills >= 50
        self.site.check(self.holes)
        # A repeat needs a kill between a mail and the note that it was sent.
        assert self.site.alerts().total() <= 2 * len(self.holes)

    def kill(self):
        """Of those that have been up for a while, if any: killing one as it loads shows little."""
        places = [place for place in self.site.places if place not in self.frozen]
        working = [place for place in places if self.site.services[place].stderr.stat().st_size]
        place = self.rng.choice(working or places)
        self.site.services[place].kill()
        self.site.start(place)
        self.kills += 1

    def supervise(self):
        """As systemd would. The only reason to exit is to have started without a broker."""
        for place, service in self.site.services.items():
            if service.process.poll() is not None:
                assert "cannot reach the broker" in service.stderr.read_text()
                self.site.start(place)

    def freeze(self, place):
        self.frozen.add(place)
        self.site.services[place].freeze()

    def wake(self, place):
        self.frozen.remove(place)
        self.site.services[place].wake()

    def rotate(self, cluster):
        """As logrotate does with `delaycompress`."""
        log = self.site.log(cluster)
        older = [log.with_name(f"{log.name}.{n}.gz") for n in range(ROTATIONS + 2)]
        for n in range(ROTATIONS, 1, -1):
            if older[n].exists():
                older[n].rename(older[n + 1])
        if (latest := log.with_name(f"{log.name}.1")).exists():
            older[2].write_bytes(gzip.compress(latest.read_bytes(), 1))
            shutil.copystat(latest, older[2])
            latest.unlink()
        log.rename(latest)
        log.touch()


def test_one_broker_that_is_killed_too(tmp_path):
    with Broker(tmp_path / "broker") as broker, Site(tmp_path, broker, CLUSTERS, 2) as site:
        site.start_all()
        chaos = Chaos(site, seed=1)
        for when in range(8, SECONDS - 10, 15):
            chaos.at(when, broker.kill)
            chaos.at(when + chaos.rng.uniform(0.01, 3), broker.start)
        chaos.run()


def test_three_brokers_that_lose_their_leaders(tmp_path):
    with BrokerCluster(tmp_path) as brokers, Site(tmp_path, brokers, CLUSTERS, 2) as site:
        site.start_all()
        chaos, dead = Chaos(site, seed=2), []

        def kill_leader(stream):
            async def leader(bus):
                info = await bus.retry("name a leader", lambda: bus.js.stream_info(stream))
                return info.cluster.leader

            dead.append(brokers.servers[wait_for(lambda: site.ask(leader))])
            dead[-1].kill()

        streams = JOBS.name, bucket_stream("actuator"), VERDICTS.name, bucket_stream("detector")
        for n, stream in enumerate(streams):
            chaos.at(8 + 25 * n, kill_leader, stream)
            chaos.at(20 + 25 * n, lambda: dead.pop().start())
        chaos.run()
