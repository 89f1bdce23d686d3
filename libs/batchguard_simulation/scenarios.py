"""The situations that a detector must get right, each on several shapes of cluster."""

import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from batchguard_simulation.model import HOUR, Batch, Fault, Scenario, Site

SITES = {
    "grid": Site(slots=(8,) * 100, users=12, load=1.15, runtime=2 * HOUR),
    "campus": Site(slots=(16,) * 30 + (64,) * 10, users=40, load=0.8, runtime=HOUR, pack=False),
    "fifo": Site(slots=(32,) * 24, users=6, load=1.1, runtime=HOUR, fair_share=False, cycle=5),
}
OTHER_SITES = {
    "tiny": Site(slots=(4,) * 4, users=1, load=1.2, runtime=600),
    "small": Site(slots=(16,) * 6, users=3, load=1.1, runtime=1200),
    "htc": Site(slots=(4,) * 60, users=20, load=1.0, runtime=600, cycle=20, broken_share=0.08),
    "fat": Site(slots=(128,) * 12, users=25, load=0.9, runtime=3 * HOUR, pack=False, cycle=30),
    "lazy": Site(slots=(24,) * 50, users=30, load=0.5, runtime=HOUR, cycle=15),
    "mpi": Site(slots=(1,) * 300, users=15, load=1.1, runtime=HOUR, wide_share=0.5, cycle=30),
}
HOURS = 18
ONSET = 12 * HOUR

Builder = Callable[[Site, random.Random], Scenario]


def faulty(count: int, after: tuple[int, int], hours: int = 2, **how: Any) -> Builder:
    def build(site: Site, rng: random.Random) -> Scenario:
        nodes = frozenset(rng.sample(range(len(site.slots)), count))
        return Scenario(site, HOURS, [Fault(nodes, ONSET, ONSET + hours * HOUR, after, **how)])

    return build


def on_site(builder: Builder, **changes: Any) -> Builder:
    return lambda site, rng: builder(replace(site, **changes), rng)


def submitted(count: int, runtime: int, **how: Any) -> Builder:
    def build(site: Site, rng: random.Random) -> Scenario:
        user = f"user{rng.randrange(site.users):02d}"
        name = rng.choice(["sweep", "STDIN", "run.sh"])
        return Scenario(
            site, HOURS, extra=[Batch(user, name, count, runtime, submitted=ONSET, **how)]
        )

    return build


def outage(site: Site, rng: random.Random) -> Scenario:
    everywhere = frozenset(range(len(site.slots)))
    fault = Fault(everywhere, ONSET, ONSET + 1200, (2, 20), nodes_to_blame=False)
    return Scenario(site, HOURS, [fault])


FAULTY: dict[str, Builder] = {
    "fast": faulty(1, (1, 15)),
    "launch-failure": faulty(1, (0, 1), status=-1),
    "silent": faulty(1, (1, 15), status=0),
    "three-nodes": faulty(3, (1, 15)),
    "one-user": on_site(faulty(1, (1, 15)), users=1),
    "wide-jobs": on_site(faulty(1, (5, 30)), wide_share=0.7),
    "slow": faulty(1, (600, 1800), hours=6, status=137),
    "hang": on_site(faulty(1, (5400, 5400), hours=6, hangs=True), limit=5400, runtime=1800),
    "flaky": faulty(1, (5, 120), hours=6, share=0.5),
}
HEALTHY: dict[str, Builder] = {
    "everyday": lambda site, rng: Scenario(site, 2 * HOURS),
    "short-jobs": submitted(3000, 8, fail_rate=0),
    "broken-jobs": submitted(3000, HOUR, fail_rate=1, fail_after=4),
    "broken-few": submitted(60, HOUR, fail_rate=1, fail_after=4),
    "broken-throttled": submitted(400, HOUR, fail_rate=1, fail_after=4, throttle=2),
    "broken-packed": on_site(submitted(300, HOUR, fail_rate=1, fail_after=4), load=0.3, pack=True),
    "mass-cancel": submitted(2000, 4 * HOUR, cancel_at=ONSET + 1800),
    "outage": outage,
}
