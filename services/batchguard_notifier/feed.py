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
    heads: dict[Stream[Any], RawStreamMsg] = {}
    while True:
        for stream in STREAMS:
            if stream not in heads:
                after = positions.get(stream.kind, 0)
                if head := await bus.message(stream.name, stream.subject(), after):
                    heads[stream] = head
        if not heads:
            return
        stream = min(heads, key=lambda each: stored_at(heads[each]))
        head = heads.pop(stream)
        events = events_in(stream, head.data or b"", head.seq or 0)
        positions[stream.kind] = head.seq or 0
        for event in events:
            yield event, stored_at(head)


def stored_at(message: RawStreamMsg) -> float:
    return message.time.timestamp() if message.time else 0
