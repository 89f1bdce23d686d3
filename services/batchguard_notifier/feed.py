"""Verdicts, notices and actions as one sequence, in the order in which they were stored."""

from collections.abc import AsyncGenerator
from typing import Any

from nats.js.api import RawStreamMsg

from batchguard_notifier.desk import Finding
from batchguard_runtime.bus import Bus
from batchguard_runtime.formats import events_in
from batchguard_runtime.layout import ACTIONS, NOTICES, VERDICTS, Stream

# Actions are asked for first: the verdict behind any that is there will be there too.
STREAMS: tuple[Stream[Any], ...] = (ACTIONS, NOTICES, VERDICTS)


async def findings(
    bus: Bus, positions: dict[str, int]
) -> AsyncGenerator[tuple[Finding, float], None]:
    """What is stored past `positions`, which follow along, each with the time of its storing."""
    ends = {stream: await _end(bus, stream, positions) for stream in STREAMS}
    heads: dict[Stream[Any], RawStreamMsg] = {}
    while True:
        for stream in STREAMS:
            after = positions.get(stream.kind, 0)
            if stream not in heads and after < ends[stream]:
                head = await bus.message(stream.name, stream.subject(), after)
                heads |= {stream: head} if head else {}
        if not heads:
            return
        stream = min(heads, key=lambda each: stored_at(heads[each]))
        head = heads.pop(stream)
        events = events_in(stream, head.data or b"", head.seq or 0)
        positions[stream.kind], positions[f"{stream.kind} time"] = head.seq or 0, _micros(head)
        for event in events:
            yield event, stored_at(head)


async def _end(bus: Bus, stream: Stream[Any], positions: dict[str, int]) -> int:
    """A stream that was deleted or restored uses its numbers again: then we go by the times."""
    last = await bus.message(stream.name, stream.subject())
    if not last or not last.seq:
        return 0
    heard = positions.get(f"{stream.kind} time", 0)
    if last.seq <= positions.get(stream.kind, 0) and _micros(last) > heard:
        after = 0
        while (old := await bus.message(stream.name, stream.subject(), after)) and (
            _micros(old) <= heard
        ):
            after = old.seq or 0
        positions[stream.kind] = after
    return last.seq


def stored_at(message: RawStreamMsg) -> float:
    return message.time.timestamp() if message.time else 0


def _micros(message: RawStreamMsg) -> int:
    return round(stored_at(message) * 1e6)
