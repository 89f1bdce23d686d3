"""Jobs lost to a black hole on real schedulers, with and without batchguard.

python -m tests.testbeds.measure_loops [--runs N] [CASE...]
"""

import argparse
import os
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.gridengine import running_gridengine
from tests.support.htcondor import running_pool
from tests.support.loop import JOBS, Flood, guarding, stop_black_hole
from tests.support.slurm import USERS, slurm_cluster
from tests.support.testbed import until


def slurm(runs):
    for _ in range(runs):
        with slurm_cluster() as cluster:
            yield cluster


def gridengine(runs, flush=15):
    with running_gridengine() as cluster:
        for _ in range(runs):
            cluster.flush_every(1)
            cluster.forget()
            cluster.flush_every(flush)
            time.sleep(random.uniform(0, flush))
            yield cluster


def htcondor(runs):
    with running_pool() as pool:
        for _ in range(runs):
            pool.forget()
            yield pool


# The clusters, batchguard's settings, and how the jobs are submitted.
CASES = {
    "slurm": (slurm, {}, {}),
    "slurm-one-user": (slurm, {}, {"users": USERS[:1]}),
    "slurm-users": (slurm, {}, {"users": USERS}),
    "sacct": (slurm, {"source": "sacct"}, {}),
    "gridengine": (gridengine, {}, {}),
    "gridengine-flush-2": (lambda runs: gridengine(runs, flush=2), {}, {}),
    "htcondor": (htcondor, {}, {}),
}


def unguarded(testbed, how):
    flood = Flood(testbed, **how)
    until(lambda: len(flood.lost) + len(flood.done) == JOBS, 300)
    return flood


def guarded(testbed, settings, how):
    with (
        TemporaryDirectory() as folder,
        guarding(testbed, Path(folder), drain=True, **settings) as guard,
    ):
        time.sleep(random.uniform(2, 7))  # a fault begins at any point between two polls
        return stop_black_hole(testbed, guard, **how)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=5, help="with batchguard")
    parser.add_argument("--unguarded", type=int, default=1, help="runs without it")
    given = parser.parse_args()
    for name in given.cases or CASES:
        testbeds, settings, how = CASES[name]
        for run, testbed in enumerate(testbeds(given.runs + given.unguarded)):
            on = run < given.runs
            lost = (guarded(testbed, settings, how) if on else unguarded(testbed, how)).lost.times()
            print(
                f"{name} {'with' if on else 'without'} batchguard: lost {len(lost)} of {JOBS}"
                f" in {lost[-1] - lost[0]:.1f} s, load {os.getloadavg()[0]:.1f}"
            )


if __name__ == "__main__":
    main()
