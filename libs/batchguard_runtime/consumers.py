"""Durable consumers. Replicas that use one name share its messages, each delivered at least once.

    await consume(context, VERDICTS, "actuator", handle)    # until the service stops

`handle(event)` is awaited for one event at a time, and the message is acknowledged when it
returns. If it raises, the message comes again 5 s later, behind newer ones. To hold several
messages at once (to group them, say), iterate and settle each yourself:

    async for delivery in deliveries(context, ACTIONS, "notifier"):
        ...
        await delivery.ack()        # or delivery.retry(seconds)

A held message stays ours for as long as this process lives, and goes to a replica 10 s after.
An undecodable message is counted, logged and passed over. One in a newer schema is left for a
newer batchguard, and fails /health. `run --once` waits until every message is acknowledged.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

import structlog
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
log = structlog.get_logger()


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

    async def fetch() -> list[Msg]:
        with suppress(*TRANSIENT):
            return await pull.fetch(1, 5)
        await asyncio.sleep(0 if bus.client.is_connected else 0.1)
        await settled()
        return []

    try:
        while not context.stop.is_set():
            for message in await context.until_stopped(fetch()) or []:
                lag.set(message.metadata.num_pending)
                if events := await _opened(context, stream, message):
                    yield Delivery(events[0], message)
    finally:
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


async def consume(
    context: Context,
    stream: Stream[E],
    name: str,
    handle: Callable[[E], Awaitable[object]],
    cluster: str = "*",
) -> None:
    async for delivery in deliveries(context, stream, name, cluster):
        try:
            await handle(delivery.event)
        except Exception:
            log.exception("will try again", stream=stream.name, sequence=delivery.sequence)
            await delivery.retry()
        else:
            await delivery.ack()
