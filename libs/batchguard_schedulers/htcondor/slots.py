"""Slots as `condor_status` shows them, and whether the node they make up takes jobs."""

from collections.abc import Sequence

from msgspec import Struct

from batchguard_schedulers.control import Gate
from batchguard_schedulers.htcondor.classads import real, string, true
from batchguard_schedulers.site import SchedulerError

MARKER = "NodeClosedReason"

# Values evaluated, quoted and separated by tabs, in the order of Slot's fields. A daemon that
# stops a slot writes a literal `false` over its Requirements; on a full slot they only
# evaluate to that.
QUERY = (
    "-af:tV", "Machine", "State", "Cpus", "Memory", "DynamicSlot", "Start", "unparse(Requirements)",
    "Draining", "Offline", "DrainReason", MARKER,
)  # fmt: skip


class Slot(Struct):
    machine: str
    state: str
    cpus: int  # of a partitionable slot, those not handed out
    megabytes: int
    dynamic: bool
    refuses: bool  # START is false, whatever the job
    stopped: bool  # draining, shutting down or preempting
    draining: bool
    offline: bool
    drain_reason: str
    marker: str


def read_slots(text: str) -> list[Slot]:
    if text and not text.endswith("\n"):
        raise SchedulerError("the output of condor_status is cut off")
    return [_slot(line) for line in text.split("\n") if line.strip()]


def _slot(line: str) -> Slot:
    values = [value.strip() for value in line.split("\t")]
    if len(values) != len(QUERY) - 1 or not string(values[0]):
        raise SchedulerError(f"cannot read the output of condor_status: {line[:100]!r}")
    machine, state, cpus, memory, dynamic, start, needs, draining, offline, why, marker = values
    return Slot(
        string(machine), string(state), int(real(cpus) or 0), int(real(memory) or 0),
        true(dynamic), start == "false", string(needs) == "false", true(draining), true(offline),
        string(why), string(marker),
    )  # fmt: skip


def gate(slots: Sequence[Slot]) -> Gate:
    """Closed if no slot can take a job. Dynamic slots only follow the one they were cut from."""
    slots = [slot for slot in slots if not slot.dynamic] or slots
    if not all(slot.refuses or slot.stopped or slot.draining or slot.offline for slot in slots):
        return Gate(closed=False)
    first = slots[0]
    if first.marker:
        return Gate(True, first.marker)
    if first.offline:
        return Gate(True, "offline")
    if first.draining:
        return Gate(True, first.drain_reason or "condor_drain")
    return Gate(True, "START is false" if first.refuses else "the startd is stopping its slots")
