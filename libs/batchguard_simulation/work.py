"""What users submit, and how each job turns out."""

import math
import random

from batchguard_simulation.model import CANCELLED, HOUR, Batch, Fault, Site


def background(site: Site, hours: int, rng: random.Random) -> list[Batch]:
    """Everyday work: a few heavy users, several programs each, some broken batches."""
    weights = [1 / (rank + 1) for rank in range(site.users)]
    programs = [
        [
            (
                rng.choice(["reco", "sim", "fit", "align", "md", "STDIN", "run.sh", "pilot"]),
                site.runtime * math.exp(rng.gauss(0, 1.0)),
                rng.choice([0, 0.01, 0.02, 0.05, 0.15]),
            )
            for _ in range(rng.randint(1, 3))
        ]
        for _ in range(site.users)
    ]
    capacity = sum(site.slots)
    batches: list[Batch] = []
    clock = -2.0 * site.runtime
    while clock < hours * HOUR:
        (user,) = rng.choices(range(site.users), weights)
        name, runtime, fail_rate = rng.choice(programs[user])
        count = min(int(math.exp(rng.gauss(2.3, 1.5))) + 1, capacity // 2)
        batch = Batch(f"user{user:02d}", name, count, runtime, rng.uniform(0.1, 0.9), fail_rate)
        batch.submitted = max(0, int(clock))
        if rng.random() < site.wide_share:
            batch.width, batch.count = rng.randint(2, 8), max(1, count // 4)
        if rng.random() < site.broken_share:
            batch.fail_rate, batch.fail_after = 1, rng.choice([2, 5, 20, 90, 600])
        else:
            clock += rng.expovariate(1) * batch.count * batch.width * runtime / capacity / site.load
        batches.append(batch)
    return batches


def outcome(
    batch: Batch, nodes: list[int], now: int, faults: list[Fault], rng: random.Random
) -> tuple[int, int, int | None]:
    """Run time, exit status, and the node to blame if there is one."""
    runtime, status = batch.runtime * math.exp(rng.gauss(0, batch.spread)), 0
    if rng.random() < batch.fail_rate:
        status = rng.choice([1, 1, 1, 2, 127, 139])
        if batch.fail_after is None:
            runtime *= rng.random() ** 3
        else:
            runtime = batch.fail_after * rng.uniform(0.5, 1.5)
    elif rng.random() < 0.01:
        runtime, status = runtime * rng.random(), CANCELLED
    if batch.cancel_at is not None and now + runtime > batch.cancel_at:
        runtime, status = batch.cancel_at - now, CANCELLED
    for fault in faults:
        hit = fault.nodes.intersection(nodes)
        if hit and fault.start <= now < fault.end and rng.random() < fault.share:
            after = rng.randint(*fault.after)
            if fault.hangs or after < runtime:
                return after, fault.status, min(hit) if fault.nodes_to_blame else None
    return max(1, int(runtime)), status, None
