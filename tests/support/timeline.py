"""Clusters written down as timelines, for tests of detection."""

import random
from itertools import count

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_events.jobs import Job
from batchguard_events.verdicts import NodeVerdict
from batchguard_schedulers.ordering import with_starts
from batchguard_simulation.cluster import simulate
from batchguard_simulation.formats import torque
from tests.support.reading import read

T0 = 1_800_000_000


class Timeline:
    def __init__(self):
        self.finished = []
        self._ids = count(1)

    def job(self, nodes, at, lasts, outcome="ok", user="ada", name="sim", submitted=0, **more):
        nodes = tuple(nodes.split("+"))
        start, job_id = T0 + at, str(next(self._ids))
        job = Job(job_id, user, name, "q", nodes, T0 + submitted, start, start + lasts, outcome)
        for field, value in more.items():
            setattr(job, field, value)
        self.finished.append(job)
        return job

    def stream(self, node, at, jobs, lasts, outcome="ok", pause=1, **how):
        """One slot that runs job after job."""
        for number in range(jobs):
            self.job(node, at + number * (lasts + pause), lasts, outcome, **how)

    def peers(self, nodes, at, lasts, every=7, rounds=1, **how):
        """A job on each of n1 to n`nodes` in turn."""
        for number in range(nodes * rounds):
            self.job(f"n{number % nodes + 1}", at + number * every, lasts, **how)

    def events(self):
        return sorted(with_starts(self.finished), key=lambda job: job.time)

    def conclusions(self, **settings):
        return conclusions(self.events(), **settings)


def conclusions(events, **settings):
    return Detector("test", Settings(**settings)).observe(events)


def in_state(found, state="black-hole"):
    """The first verdict of that state on each node."""
    verdicts = [each for each in found if isinstance(each, NodeVerdict) and each.state == state]
    return {verdict.node: verdict for verdict in reversed(verdicts)}


def simulated(build, site, seed):
    """The runs of a scenario, and the events that its Torque log gives."""
    rng = random.Random(seed)
    runs = simulate(build(site, rng), rng)
    return runs, read("".join(torque.log(runs)))[0]
