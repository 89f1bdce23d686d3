"""Score `batchguard scan` beside other rules, on simulated clusters whose faults are known."""

import json
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from itertools import product
from statistics import median

import click

from batchguard_events.text import columns
from batchguard_simulation.cluster import simulate
from batchguard_simulation.formats.torque import timeline
from batchguard_simulation.model import Run
from batchguard_simulation.scenarios import FAULTY, HEALTHY, OTHER_SITES, SITES
from benchmarks.rivals import RULES, Drains

SCENARIOS = FAULTY | HEALTHY
ENOUGH_VICTIMS = 20
NEVER = 2**62


@dataclass
class Tally:
    faulty: int = 0
    false: int = 0
    lost: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, runs: list[Run], drains: Drains) -> "Tally":
        deaths = defaultdict(list)
        for run in runs:
            if run.killed_by:
                deaths[run.killed_by].append(run.end)
        # A node that is drained before it does any harm was not detected: that is luck.
        tally = cls(false=sum(at < min(deaths.get(node, [NEVER])) for node, at in drains.items()))
        for node, ends in deaths.items():
            if len(ends) >= ENOUGH_VICTIMS:
                tally.faulty += 1
                if min(ends) <= drains.get(node, NEVER) < max(ends):
                    tally.lost.append(sum(end <= drains[node] for end in ends))
        return tally

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.faulty + other.faulty, self.false + other.false, self.lost + other.lost)

    def cells(self) -> list[object]:
        lost = sorted(self.lost)
        spread = [median(lost), lost[len(lost) * 9 // 10]] if lost else [None, None]
        return [f"{len(lost)} of {self.faulty}", *spread, self.false]


def scan(lines: Iterable[str]) -> dict[str, Drains]:
    """When each node first reached each state."""
    with tempfile.NamedTemporaryFile("w") as log:
        log.writelines(lines)
        log.flush()
        command = [sys.executable, "-m", "batchguard", "scan", "--json", log.name]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    first: dict[str, Drains] = defaultdict(dict)
    for event in map(json.loads, output.splitlines()):
        if event["type"] == "node-verdict":
            at = int(datetime.fromisoformat(event["at"]).timestamp())
            first[event["state"]].setdefault(event["node"], at)
    return first


def batchguard(runs: list[Run]) -> Drains:
    """A drain that needs hindsight, or is taken back while the fault lasts, counts as never."""
    lines = timeline(runs)
    first = scan(line for _, line in lines)
    drains = first["black-hole"]
    last_kill = {run.killed_by: run.start for run in runs if run.killed_by}
    for node in drains.keys() & last_kill.keys():
        at = drains[node]
        taken_back = at <= first["cleared"].get(node, NEVER) < last_kill[node]
        if taken_back or node not in scan(line for t, line in lines if t <= at)["black-hole"]:
            drains[node] = NEVER
    return drains


def score(scenario: str, site: str, seed: str) -> dict[str, Tally]:
    rng = random.Random(f"{scenario}.{site}.{seed}")
    runs = simulate(SCENARIOS[scenario]((SITES | OTHER_SITES)[site], rng), rng)
    rules = {"batchguard": batchguard, **RULES}
    return {name: Tally.of(runs, rule(runs)) for name, rule in rules.items()}


@click.command(context_settings={"show_default": True})
@click.option("--seeds", default="201,202", help="Each gives a log for every scenario and site.")
@click.option("--only", default=",".join(SCENARIOS), help="Scenarios.")
@click.option("--other-sites", is_flag=True, help="Small, wide and half-empty clusters instead.")
def main(seeds: str, only: str, other_sites: bool) -> None:
    cases = list(product(only.split(","), OTHER_SITES if other_sites else SITES, seeds.split(",")))
    by_rule: dict[str, Tally] = defaultdict(Tally)
    by_scenario: dict[str, Tally] = defaultdict(Tally)
    with ProcessPoolExecutor() as pool:
        for case, tallies in zip(cases, pool.map(score, *zip(*cases, strict=True)), strict=True):
            by_scenario[case[0]] += tallies["batchguard"]
            for rule, tally in tallies.items():
                by_rule[rule] += tally
    headers = ["CAUGHT", "LOST: MEDIAN", "90TH PERCENTILE", "HEALTHY DRAINED"]
    for title, table in ("BATCHGUARD ON", by_scenario), (f"ALL {len(cases)} LOGS", by_rule):
        rows = [[name, *tally.cells()] for name, tally in table.items()]
        print(*columns([title, *headers], rows), "", sep="\n")


if __name__ == "__main__":
    main()
