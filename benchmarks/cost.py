"""What one run of a command costs."""

import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tests.support.command import BATCHGUARD

Table = Iterator[Sequence[object]]  # the headers, then the rows

# A child's peak memory starts from its parent's, so a small process stands in between.
_METER = """
import os, resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.perf_counter() - began, used.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    cpu: float
    elapsed: float
    megabytes: float

    def cells(self) -> tuple[float, int]:
        return round(self.cpu, 2), round(self.megabytes)


def of_program(*argv: object, env: Mapping[str, str] | None = None) -> Cost:
    """The best of up to five runs: as many as start within two seconds."""
    meter = [sys.executable, "-c", _METER, *map(str, argv)]
    costs: list[Cost] = []
    while len(costs) < 5 and sum(cost.elapsed for cost in costs) < 2:
        done = subprocess.run(meter, capture_output=True, text=True, env=env, check=False)
        if done.returncode or done.stderr:  # a rejected record is quicker than one that is read
            raise SystemExit(f"{argv}: {done.stderr}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return min(costs)


def of(*args: object, env: Mapping[str, str] | None = None) -> Cost:
    return of_program(*BATCHGUARD, *args, env=env)
