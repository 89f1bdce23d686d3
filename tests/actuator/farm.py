"""A small fake scheduler behind site-defined commands, and verdicts to act on."""

import json
import time
from pathlib import Path

from batchguard_events.base import utc
from batchguard_events.verdicts import Evidence, NodeVerdict

SCRIPT = Path(__file__).with_name("scheduler.sh")


class Farm:
    def __init__(self, folder, nodes=30):
        """`nodes` is a number, or maps each name to its queues."""
        self.folder = folder
        for part in "closed", "faults", "waiting":
            (folder / part).mkdir(parents=True)
        if isinstance(nodes, int):
            nodes = {f"wn{number:02}": "batch" for number in range(1, nodes + 1)}
        (folder / "nodes").write_text("".join(f"{name} {on}\n" for name, on in nodes.items()))
        (folder / "calls").touch()

    def cluster(self, keeps_reason=True, acting=(), **settings):
        script = ["sh", str(SCRIPT), str(self.folder)]
        commands = {
            "nodes": [*script, "nodes"],
            "inspect": [*script, "inspect", "{node}"],
            "drain": [*script, "drain", "{node}", *["{reason}"] * keeps_reason],
            "release": [*script, "release", "{node}"],
        }
        acting = {"commands": commands, "watch_seconds": 0.1, "attempts": 2, **dict(acting)}
        return {"scheduler": "torque", "source": "-", "drain": True, "acting": acting, **settings}

    @property
    def closed(self):
        return {path.name: path.read_text() for path in (self.folder / "closed").iterdir()}

    def calls(self, verb):
        lines = (line.partition(" ") for line in (self.folder / "calls").read_text().splitlines())
        return [node for called, _, node in lines if called == verb]

    def close(self, node, reason):
        (self.folder / "by-hand").write_text(reason)
        (self.folder / "by-hand").rename(self.folder / "closed" / node)

    def open(self, node):
        (self.folder / "closed" / node).unlink()

    def fault(self, name):
        (self.folder / "faults" / name).touch()

    def mend(self):
        for path in (self.folder / "faults").iterdir():
            path.unlink()

    def waiting(self, name):
        return (self.folder / "waiting" / name).exists()


def verdict(node, state="black-hole", age=0, incident=None, cluster="main", **evidence):
    at = time.time() - age
    evidence = {
        "onset": utc(at - 0.001),
        "victims": 7,
        "jobs": 7,
        "users": ["ada", "bo"],
        "witnesses": 6,
        "witness_nodes": ["wn20", "wn21"],
        "job_ids": [str(id) for id in range(101, 108)],
        "score": 12.5,
        "cluster_users": 5,
        **evidence,
    }
    reason = f"{node} is {state}: it failed 7 of 7 jobs."
    incident = incident or f"{node}-1"
    return NodeVerdict(
        cluster, node, state, "fast", utc(at), reason, incident, Evidence(**evidence)
    )


def write_config(path, broker, clusters):
    def inline(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {inline(each)}" for key, each in value.items()) + "}"
        return json.dumps(value)

    table = {
        "state_dir": str(path.parent / "state"),
        "broker": {"url": broker.url} if broker else {},
        "metrics": {"port": 0},
        "clusters": clusters,
    }
    path.write_text("".join(f"{key} = {inline(value)}\n" for key, value in table.items()))
    return path
