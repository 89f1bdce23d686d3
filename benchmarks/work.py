"""Jobs at a steady rate. The simulator's scheduler is too slow for 20,000 nodes."""

import random
from collections.abc import Iterable
from operator import attrgetter

from batchguard_simulation.model import EPOCH, HOUR, Run, node_name

USERS = 60
PROGRAMS = ("reco", "sim", "fit")
BATCH = 200  # jobs that a user submits together
FAILING = 0.03


def steady(
    count: int,
    nodes: int = 500,
    rate: float = 4,
    seconds: int = 900,
    width: int = 1,
    epoch: int = EPOCH,
) -> list[Run]:
    """`rate` starts a second, of jobs that typically take `seconds` on `width` nodes."""
    rng = random.Random(count)
    names = [node_name(index) for index in range(nodes)]
    runs = []
    for number in range(count):
        start = epoch + int(number / rate)
        if not number % BATCH:
            work = f"user{rng.randrange(USERS):02d}", rng.choice(PROGRAMS), "batch"
            submitted = start - 60
        failed = rng.random() < FAILING
        length = seconds * rng.lognormvariate(0, 0.5) * (rng.random() ** 3 if failed else 1)
        first = rng.randrange(nodes - width + 1)
        hosts, end = tuple(names[first : first + width]), start + 1 + int(length)
        runs.append(Run(number + 1, *work, hosts, submitted, start, end, int(failed), 96 * HOUR))
    return runs


def killed(run: Run, node: str | None = None) -> Run:
    """The same job failing within seconds, on `node` if one is given."""
    nodes = (node,) if node else run.nodes
    return run._replace(nodes=nodes, end=run.start + 1 + run.number % 3, status=1)


def by_end(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=attrgetter("end"))
