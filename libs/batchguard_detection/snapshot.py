"""All that a detector knows, and its stored form."""

from collections import defaultdict
from itertools import count

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from batchguard_detection.chronic import Record
from batchguard_detection.clock import Clock
from batchguard_detection.incidents import Incident
from batchguard_detection.memory import Memory, Node, Workload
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


class _Version(Struct):
    format: int


class _Stored(_Version):
    """Many lists hold the same run. Each is stored once, and the lists as its numbers."""

    knowledge: Knowledge  # with its lists of runs empty
    runs: list[Run]
    attempts: list[int]
    lists: list[list[int]]  # in the order of _holders


def dump(known: Knowledge) -> bytes:
    memory = known.memory
    numbered: dict[Run, int] = defaultdict(count().__next__)
    number = numbered.__getitem__
    emptied = replace(
        memory,
        nodes={name: replace(node, runs=[]) for name, node in memory.nodes.items()},
        workloads={name: replace(work, runs=[]) for name, work in memory.workloads.items()},
        attempts={},
    )
    attempts = list(map(number, memory.attempts.values()))
    lists = [list(map(number, holder.runs)) for holder in _holders(memory)]
    stored = _Stored(FORMAT, replace(known, memory=emptied), list(numbered), attempts, lists)
    return msgspec.msgpack.encode(stored)


def load(data: bytes) -> Knowledge:
    version = msgspec.msgpack.decode(data, type=_Version).format
    if version > FORMAT:
        raise BatchguardError(
            f"the detector's snapshot has format {version}, and this version reads"
            f" up to {FORMAT}: upgrade batchguard"
        )
    stored = msgspec.msgpack.decode(data, type=_Stored)
    memory, run = stored.knowledge.memory, stored.runs.__getitem__
    memory.attempts = {each.id: each for each in map(run, stored.attempts)}
    for holder, numbers in zip(_holders(memory), stored.lists, strict=True):
        holder.runs = list(map(run, numbers))
    return stored.knowledge


def _holders(memory: Memory) -> list[Node | Workload]:
    return [*memory.nodes.values(), *memory.workloads.values()]
