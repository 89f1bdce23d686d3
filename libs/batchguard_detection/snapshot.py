"""All that a detector knows, and its stored form."""

from typing import Any

import msgspec
from msgspec import Struct

from batchguard_detection.chronic import Record
from batchguard_detection.clock import Clock
from batchguard_detection.incidents import Incident
from batchguard_detection.memory import Memory
from batchguard_detection.outbreaks import Outbreaks
from batchguard_detection.runs import Run
from batchguard_events.errors import BatchguardError

FORMAT = 1


class Knowledge(Struct):
    memory: Memory = msgspec.field(default_factory=Memory)
    incidents: dict[str, Incident] = {}
    records: dict[str, Record] = {}
    outbreaks: Outbreaks = msgspec.field(default_factory=Outbreaks)
    hearings: dict[tuple[str, int], int] = {}  # when to look again at a node's symptom
    clock: Clock = msgspec.field(default_factory=Clock)
    finished: int = 0


class _Stored(Struct):
    format: int
    knowledge: msgspec.Raw


def dump(known: Knowledge) -> bytes:
    encode = msgspec.msgpack.encode
    return encode(_Stored(FORMAT, msgspec.Raw(encode(known))))


def load(data: bytes) -> Knowledge:
    stored = msgspec.msgpack.decode(data, type=_Stored)
    if stored.format > FORMAT:
        raise BatchguardError(
            f"the detector's snapshot has format {stored.format}, and this version reads"
            f" up to {FORMAT}: upgrade batchguard"
        )
    known = msgspec.msgpack.decode(stored.knowledge, type=Knowledge)
    _rejoin(known.memory)
    return known


def _rejoin(memory: Memory) -> None:
    """A run is stored once for each list that holds it. Make the copies one object again."""
    runs: dict[tuple[Any, ...], Run] = {}

    def one(run: Run) -> Run:
        return runs.setdefault((run.id, run.serial, run.start, run.end, run.nodes[0]), run)

    memory.attempts = {job_id: one(run) for job_id, run in memory.attempts.items()}
    for node in memory.nodes.values():
        node.runs = list(map(one, node.runs))
    for workload in memory.workloads.values():
        workload.runs = list(map(one, workload.runs))
