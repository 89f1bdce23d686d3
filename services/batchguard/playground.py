"""A simulated cluster in real time. It writes a Torque log, and obeys the drains it is given."""

import copy
import heapq
import json
import random
import time
from collections import Counter
from pathlib import Path

from batchguard_simulation.cluster import Cluster
from batchguard_simulation.formats.torque import end_line, start_line
from batchguard_simulation.model import Batch, Fault, Run, Scenario, Site, node_name

NODES = 16
HISTORY = 300  # seconds of ordinary work before the show begins
FOREVER = 10**9
WORK = {"user01": "reco", "user02": "align", "user03": "sim"}

# A closed node is a file that holds the reason. $0 is the folder, $1 the node.
COMMANDS = {
    "nodes": [
        'while read n; do [ -e "$0/closed/$n" ] && s=drained || s=up; echo "$n $s batch";'
        ' done < "$0/nodes"'
    ],
    "inspect": [
        '[ -e "$0/closed/$1" ] && echo closed "$(cat "$0/closed/$1")" || echo open',
        "{node}",
    ],
    "drain": ['echo "$2" > "$0/closed/$1"', "{node}", "{reason}"],
    "release": ['rm "$0/closed/$1"', "{node}"],
}


class Playground:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.config = self.folder / "batchguard.toml"
        self.names = [node_name(index) for index in range(NODES)]
        self.finished = 0
        self.lost = Counter[str]()  # jobs that each faulty node has killed
        self.now = 0
        site = Site(slots=(4,) * NODES, users=1, load=0.001, runtime=30, cycle=1, broken_share=0)
        work = [Batch(user, name, FOREVER, 40, 0.3, fail_rate=0.005) for user, name in WORK.items()]
        self._scenario = Scenario(site, hours=0, extra=work)
        self._cluster = Cluster(self._scenario, random.Random(1), int(time.time()) - HISTORY)
        self._ending: list[tuple[int, Run]] = []
        self._first_number = self._cluster.epoch * 100  # so that a restart repeats no job id
        self._set_up()
        if any((self.folder / "accounting").iterdir()):
            self._cluster.epoch += HISTORY
        self.catch_up()
        self.finished = 0

    def _set_up(self) -> None:
        for name in ("accounting", "closed"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "nodes").write_text("".join(f"{name}\n" for name in self.names))
        commands = ""
        for name, (script, *words) in COMMANDS.items():
            argv = ["sh", "-c", script, str(self.folder), *words]
            commands += f"{name} = {json.dumps(argv, ensure_ascii=False)}\n"
        self.config.write_text(
            'state_dir = "state"\n\n[clusters.demo]\nscheduler = "torque"\nsource = "accounting"\n'
            f'timezone = "UTC"\ndrain = true\n\n[clusters.demo.acting.commands]\n{commands}'
        )

    def closed(self) -> set[str]:
        return {path.name for path in (self.folder / "closed").iterdir()}

    def break_node(self, name: str) -> None:
        nodes = frozenset([self.names.index(name)])
        self._scenario.faults.append(Fault(nodes, self.now, FOREVER, after=(1, 2)))

    def repair_all(self) -> None:
        """As an administrator would: mend the nodes, and reopen them in the scheduler."""
        self._scenario.faults.clear()
        for name in self.closed():
            (self.folder / "closed" / name).unlink(missing_ok=True)

    def catch_up(self) -> None:
        """Play the seconds that have passed."""
        cluster, closed = self._cluster, self.closed()
        cluster.drained = {index for index, name in enumerate(self.names) if name in closed}
        while (clock := cluster.epoch + self.now) <= time.time():
            lines = []
            while self._ending and self._ending[0][0] <= clock:
                run = heapq.heappop(self._ending)[1]
                lines.append(end_line(run))
                self.finished += 1
                self.lost.update(filter(None, [run.killed_by]))
            for run in cluster.schedule(self.now):
                run = run._replace(number=run.number + self._first_number)
                heapq.heappush(self._ending, (run.end, run))
                lines.append(start_line(run))
            with self._log(clock).open("a") as log:
                log.writelines(lines)
            self._log(clock - 2 * 86400).unlink(missing_ok=True)
            self.now += 1

    def losses_if_left_open(self, seconds: int) -> int:
        twin = copy.deepcopy(self._cluster)
        twin.drained = set()
        passes = map(twin.schedule, range(self.now, self.now + seconds))
        return sum(bool(run.killed_by) for started in passes for run in started)

    def _log(self, clock: int) -> Path:
        return self.folder / "accounting" / time.strftime("%Y%m%d", time.gmtime(clock))
