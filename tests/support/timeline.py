"""Clusters written down as timelines, for tests of detection."""

import random
from functools import cache
from itertools import count

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_events.jobs import Job
from batchguard_events.verdicts import NodeVerdict
from batchguard_schedulers.ordering import with_starts
from batchguard_simulation.cluster import simulate
from batchguard_simulation.model import HOUR, Batch, Fault, Scenario, Site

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


HOLE = "wn0004.example.org"


@cache
def runs_with_a_hole(wide_share=0.0):
    """Three hours of a small cluster: a user's broken batch after one, a black hole after two."""
    site = Site(slots=(8,) * 16, users=5, load=1.2, runtime=900, wide_share=wide_share)
    broken = Batch("user01", "sweep", 60, HOUR, fail_rate=1, fail_after=4, submitted=HOUR)
    hole = Fault(frozenset({3}), 2 * HOUR, 2 * HOUR + 900, (1, 15))
    return simulate(Scenario(site, 3, [hole], [broken]), random.Random("properties"))
