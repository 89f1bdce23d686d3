"""The four services as separate processes, with a nats-server, on a cluster of 20,000 nodes."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from statistics import median, quantiles

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.layout import SERVICES
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import RecordStream
from batchguard_simulation.formats import torque
from batchguard_simulation.model import node_name
from benchmarks import cost
from benchmarks.cost import Table
from benchmarks.scripts import install_script
from benchmarks.work import by_end, killed, steady
from tests.support.broker import Broker
from tests.support.services import Deployment, append

NODES = 20_000
BACKLOG = 500_000  # jobs
RATE = 1000  # jobs a second
HISTORY, WATCHED, IDLE = 240, 180, 15  # seconds
HOLES_A_SECOND = 2
REFILL = 1203  # jobs; uneven, so that the holes do not all take from the same batch
WRITES_A_SECOND = 100
PATIENCE = 120

CONFIG = """
[clusters.main]
scheduler = "torque"
source = "torque.log"
timezone = "UTC"
drain = true
[clusters.main.acting.commands]
nodes = ["list-nodes"]
inspect = ["inspect-node", "{node}"]
drain = ["drain-node", "{node}", "{reason}"]
release = ["release-node", "{node}"]
"""
SCRIPTS = {
    "list-nodes": "cat nodes",
    "inspect-node": '[ -e "$1.closed" ] && read -r gate <"$1.closed"; echo "${gate:-open}"',
    "drain-node": 'date +%s.%N >"$1.began"; echo "closed $2" >"$1.closed"',
    "release-node": 'rm "$1.closed"',
}


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("the services are stuck")
        time.sleep(0.1)


class Pipeline:
    def __init__(self, site: Deployment, broker: Broker) -> None:
        self.log = site.folder / "torque.log"
        self.log.touch()
        self.bin = site.bin
        (site.bin / "nodes").write_text("".join(f"{node_name(n)} up batch\n" for n in range(NODES)))
        for name, text in SCRIPTS.items():
            install_script(site.bin / name, text)
        self.env = {**site.env, "PATH": f"{site.bin}:{os.defpath}"}
        self.config = site.file
        self.services = {name: site.start(name, env=self.env) for name in SERVICES}
        self.processes = {name: service.process for name, service in self.services.items()}
        self.processes["nats-server"] = broker.process
        _wait(lambda: all(service.healthy() for service in self.services.values()))

    def wait_for(self, events: int) -> None:
        detector = self.services["detector"]
        _wait(lambda: detector.metric("batchguard_detector_events_total") >= events)

    def cpu(self) -> dict[str, float]:
        """Seconds so far, with those of the commands that each has run."""
        seconds = {}
        for name, process in self.processes.items():
            ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:17]
            seconds[name] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return seconds

    def cpu_since(self, before: dict[str, float]) -> dict[str, float]:
        return {name: seconds - before[name] for name, seconds in self.cpu().items()}

    def peak_megabytes(self, name: str) -> int:
        status = Path(f"/proc/{self.processes[name].pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) // 1024


@contextmanager
def _pipeline(folder: Path) -> Iterator[Pipeline]:
    with Broker(folder / "nats") as broker, Deployment(folder, broker, CONFIG) as site:
        yield Pipeline(site, broker)


def throughput(folder: Path) -> Table:
    """A backlog, from its arrival until the detector has taken it all in."""
    yield "RECORDS", "JOBS A SECOND", "INGEST S", "DETECTOR S", "NATS S", "DETECTOR MB"
    runs = by_end(steady(BACKLOG, NODES, rate=150))
    logs = {"finish": map(torque.end_line, runs), "start and finish": torque.log(runs)}
    for records_a_job, (name, lines) in enumerate(logs.items(), 1):
        append(backlog := folder / "backlog", lines)
        with _pipeline(folder / name) as pipeline:
            before, began = pipeline.cpu(), time.monotonic()
            backlog.replace(pipeline.log)
            pipeline.wait_for(records_a_job * BACKLOG)
            rate, cpu = BACKLOG / (time.monotonic() - began), pipeline.cpu_since(before)
            busy = (round(cpu[each], 1) for each in ("ingest", "detector", "nats-server"))
            yield name, int(round(rate, -2)), *busy, pipeline.peak_megabytes("detector")


def _writes() -> tuple[str, list[str]]:
    """The log so far, and what is added to it at each tick.

    Holes open at a steady pace. For 20 seconds, each takes three jobs about once a second.
    """
    now = int(time.time())
    runs = steady((HISTORY + WATCHED) * RATE, NODES, RATE, seconds=200, epoch=now - HISTORY)
    onsets = {}
    for hole in range(HOLES_A_SECOND * WATCHED):
        onset = (HISTORY - 8) * RATE + hole * RATE // HOLES_A_SECOND
        onsets[node_name(hole)] = onset
        for first in range(onset, onset + 20 * RATE, REFILL):
            taken = slice(first, first + 3)
            runs[taken] = [killed(run, node_name(hole)) for run in runs[taken]]
    runs = [killed(run) if run.number > onsets.get(run.nodes[0], inf) else run for run in runs]
    by_second = defaultdict(list)
    for at, line in torque.timeline(runs):
        by_second[max(at - now, -1)].append(line)
    return "".join(by_second[-1]), [
        "".join(by_second[second][tick::WRITES_A_SECOND])
        for second in range(WATCHED)
        for tick in range(WRITES_A_SECOND)
    ]


def _deciding(history: str, writes: list[str]) -> dict[str, int]:
    """The write that convicts each node. Detection is deterministic, so a replay finds it."""
    stream = RecordStream("log", ReadOptions(format="torque"), print)
    detector, found = Detector("main", Settings()), {}
    for tick, text in enumerate([history, *writes], -1):
        for each in detector.observe(stream.feed(text.encode())):
            if isinstance(each, NodeVerdict) and each.state == "black-hole":
                found.setdefault(each.node, tick)
    return {node: tick for node, tick in found.items() if tick >= 0}


def _play(writes: list[str], log: Path) -> list[float]:
    """Returns when each was written."""
    began, written = time.time(), []
    for tick, text in enumerate(writes):
        time.sleep(max(0, began + tick / WRITES_A_SECOND - time.time()))
        written.append(time.time())
        append(log, [text])
    return written


def _idle(pipeline: Pipeline) -> float:
    before = pipeline.cpu()
    time.sleep(IDLE)
    cpu = pipeline.cpu_since(before)
    return round(100 * sum(cpu[name] for name in SERVICES) / IDLE, 1)


def latency(folder: Path) -> Table:
    """From the deciding line to the drain command, at 1,000 jobs a second; then the tools."""
    yield "MEASURE", "VALUE"
    history, writes = _writes()
    deciding = _deciding(history, writes)
    with _pipeline(folder) as pipeline:
        yield "idle, the four services, % of a core", _idle(pipeline)
        append(pipeline.log, [history])
        pipeline.wait_for(history.count("\n"))
        time.sleep(3)  # for the drains of the history
        written = _play(writes, pipeline.log)
        marks = {pipeline.bin / f"{node}.began": written[tick] for node, tick in deciding.items()}
        _wait(lambda: all(mark.with_suffix(".closed").exists() for mark in marks))
        delays = [1000 * (float(mark.read_text()) - at) for mark, at in marks.items()]
        yield "holes planted", HOLES_A_SECOND * WATCHED
        yield "drains timed", len(delays)
        yield "median, ms", round(median(delays))
        yield "99th percentile, ms", round(quantiles(delays, n=100, method="inclusive")[-1])
        yield "longest, ms", round(max(delays))
        detector = pipeline.services["detector"]
        pauses, paused = (
            detector.metric(f"batchguard_snapshot_seconds_{part}") for part in ("count", "sum")
        )
        yield "mean pause for a snapshot, ms", round(1000 * paused / max(1, pauses))
        for command in ("status",), ("explain", min(deciding)):
            took = cost.of(*command, "--config", pipeline.config, env=pipeline.env).elapsed
            yield f"{command[0]}, elapsed ms", round(1000 * took)
