"""Durable consumers. Replicas that use one name share its messages, each delivered at least once.

    async for delivery in deliveries(context, VERDICTS, "actuator"):    # until the service stops
        ...
        await delivery.ack()        # or delivery.retry(seconds)

A held message stays ours for as long as this process lives, and goes to a replica 10 s after.
An undecodable message is counted, logged and passed over. One in a newer schema is left for a
newer batchguard, and fails /health. `run --once` waits until every message is acknowledged.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Generic, TypeVar

from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, ConsumerInfo
from nats.js.errors import NotFoundError
from prometheus_client import Gauge

from batchguard_runtime.cursor import TRANSIENT
from batchguard_runtime.formats import NewerFormatError, events_in
from batchguard_runtime.layout import Stream
from batchguard_runtime.service import Context

E = TypeVar("E")
ACK_WAIT = 10
LAG = Gauge("batchguard_consumer_lag_messages", "Messages not yet handled.", ["stream", "consumer"])


class Delivery(Generic[E]):
    def __init__(self, event: E, message: Msg) -> None:
        self.event = event
        self.sequence = message.metadata.sequence.stream
        self.stored = message.metadata.timestamp
        self.attempt = message.metadata.num_delivered
        self._message = message
        self._holding = asyncio.create_task(self._hold())

    async def ack(self) -> None:
        self._holding.cancel()
        with suppress(*TRANSIENT):  # then it comes again
            await self._message.ack()

    async def retry(self, seconds: float = 5) -> None:
        self._holding.cancel()
        with suppress(*TRANSIENT):
            await self._message.nak(seconds)

    async def _hold(self) -> None:
        while True:
            await asyncio.sleep(ACK_WAIT / 3)
            with suppress(*TRANSIENT):
                await self._message.in_progress()


async def deliveries(
    context: Context, stream: Stream[E], name: str, cluster: str = "*"
) -> AsyncIterator[Delivery[E]]:
    """Ends when the service is told to stop. A new name starts at the oldest stored message."""
    bus, lag = context.bus, LAG.labels(stream.kind, name)
    config = ConsumerConfig(
        name=name,
        durable_name=name,
        filter_subject=stream.subject(cluster),
        ack_policy=AckPolicy.EXPLICIT,
        ack_wait=ACK_WAIT,
        max_ack_pending=25_000,
    )

    async def declare() -> ConsumerInfo:
        try:
            info: ConsumerInfo = await bus.js.consumer_info(stream.name, name)
        except NotFoundError:
            info = await bus.js.add_consumer(stream.name, config)
        return info

    async def settled() -> bool:
        info = await bus.retry(f"deliver {stream.name} to {name}", declare)
        lag.set(behind := (info.num_pending or 0) + (info.num_ack_pending or 0))
        return not behind

    context.settled.append(settled)
    await context.until_stopped(settled())
    pull = await bus.js.pull_subscribe_bind(name, stream.name)

    async def fetch(pending: int) -> list[Msg]:
        with suppress(*TRANSIENT):
            return await pull.fetch(stream.to_fetch(pending), 5)
        await asyncio.sleep(0 if bus.client.is_connected else 0.1)
        await settled()
        return []

    held, pending = deque[Delivery[E]](), 0
    try:
        while not context.stop.is_set():
            if held:
                yield held.popleft()
                continue
            messages, pending = await context.until_stopped(fetch(pending)) or [], 0
            for message in messages:
                lag.set(pending := message.metadata.num_pending)
                if events := await _opened(context, stream, message):
                    held.append(Delivery(events[0], message))
    finally:
        for delivery in held:
            await delivery.retry(0)
        with suppress(*TRANSIENT):
            await pull.unsubscribe()


async def _opened(context: Context, stream: Stream[E], message: Msg) -> list[E]:
    with suppress(*TRANSIENT):
        try:
            if events := events_in(stream, message.data, message.metadata.sequence.stream):
                return events
            await message.ack()
        except NewerFormatError as error:
            context.health.report(stream.kind, str(error))
            await message.nak(60)
    return []
