"""The commands that read logs."""

import os
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path

from batchguard_simulation.formats import arc
from batchguard_simulation.formats.torque import end_line
from batchguard_simulation.model import Run, node_name
from benchmarks import cost
from benchmarks.cost import Table
from benchmarks.work import by_end, killed, steady
from tests.support.services import append

MILLION = 1_000_000
# Fewer of the formats whose records take kilobytes.
JOBS_BY_FORMAT = {
    "torque": 100_000,
    "jobcomp": 100_000,
    "sacct": 100_000,
    "sacct -X": 100_000,
    "gridengine": 100_000,
    "ocs": 50_000,
    "lsf": 100_000,
    "htcondor": 20_000,
    "loadleveler": 20_000,
    "arc": 5_000,
}
BARE_PARSE = """
import sys
for line in open(sys.argv[1]):
    dict(pair.split("=", 1) for pair in line.split(";", 3)[3].split())
"""


def _finish_records(folder: Path, runs: Iterable[Run]) -> Path:
    log = folder / "torque.log"
    log.unlink(missing_ok=True)
    append(log, map(end_line, by_end(runs)))
    return log


def _with_black_hole(count: int) -> list[Run]:
    """One node takes a tenth of the jobs for ten minutes."""
    victims = range(count // 2, count // 2 + 2400, 10)
    return [killed(run, node_name(0)) if run.number in victims else run for run in steady(count)]


def sizes(folder: Path) -> Table:
    """Torque's finish records of 500 nodes, one of which becomes a black hole."""
    yield "JOBS", "SCAN S", "MB", "BARE PARSE S", "SCAN --HTML S", "MB"
    for count in 10_000, 100_000, MILLION:
        log = _finish_records(folder, _with_black_hole(count))
        bare = cost.of_program(sys.executable, "-c", BARE_PARSE, log)
        page = cost.of("scan", "--html", folder / "page.html", log)
        yield count, *cost.of("scan", "--json", log).cells(), round(bare.cpu, 2), *page.cells()


def _written(name: str, runs: list[Run], target: Path) -> int:
    """Returns the number of bytes."""
    if name == "arc":
        target.mkdir()
        arc.write(runs, target)
        return sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
    lines = import_module(f"batchguard_simulation.formats.{name.split()[0]}").log(runs)
    append(target, (line for line in lines if name != "sacct -X" or ".batch|" not in line))
    return target.stat().st_size


def formats(folder: Path) -> Table:
    """The same work in each format. Time a byte is that of `scan`, less its start-up."""
    yield "FORMAT", "JOBS", "BYTES/JOB", "START S", "SCAN S", "MB", "NS/BYTE", "X TORQUE", "JOBS S"
    env = {**os.environ, "TZ": "UTC"}
    per_byte = {}
    for name, count in JOBS_BY_FORMAT.items():
        runs = by_end(_with_black_hole(count))
        small, large = folder / f"{name}.small", folder / name
        _written(name, runs[:10], small)
        size = _written(name, runs, large)
        start, scan = (cost.of("scan", "--json", log, env=env) for log in (small, large))
        listing = cost.of("jobs", "--json", large, env=env)
        each = per_byte[name] = (scan.cpu - start.cpu) / size * 1e9
        yield (
            name, count, size // count, round(start.cpu, 2), *scan.cells(), round(each, 1),
            round(each / per_byte["torque"], 1), round(listing.cpu, 2),
        )  # fmt: skip


def _on_one_node() -> list[Run]:
    """The others go on working."""
    runs = steady(MILLION * 11 // 10, rate=44)
    return [killed(run, node_name(0)) if run.number % 11 else run for run in runs]


def _wide() -> list[Run]:
    runs = steady(200, nodes=20_000, rate=0.01, width=5000)
    return [killed(run) if run.number % 2 else run for run in runs]


STORMS: dict[str, Callable[[], list[Run]]] = {
    "everyday": lambda: steady(MILLION // 4),
    "failures everywhere": lambda: list(map(killed, steady(MILLION, rate=100))),
    "failures on one node": _on_one_node,
    "5,000-node jobs, half failing": _wide,
}


def storms(folder: Path) -> Table:
    """`scan` on Torque's finish records. A job counts once for each of its nodes."""
    yield "LOG", "JOBS X NODES", "SCAN S", "MB", "MICROSECONDS EACH", "X EVERYDAY"
    each = {}
    for name, storm in STORMS.items():
        runs = storm()
        count = sum(len(run.nodes) for run in runs)
        scan = cost.of("scan", "--json", _finish_records(folder, runs))
        each[name] = scan.cpu / count * 1e6
        yield (
            name,
            count,
            *scan.cells(),
            round(each[name], 1),
            round(each[name] / each["everyday"], 1),
        )
