"""Reading one cluster's part of a stream in order, from any point, with no gap or repeat."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Generic, Self, TypeVar
from uuid import uuid4

import nats.errors
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy

from batchguard_events.errors import BatchguardError
from batchguard_runtime.formats import events_in
from batchguard_runtime.layout import Stream

if TYPE_CHECKING:
    from batchguard_runtime.bus import Bus

E = TypeVar("E")
TRANSIENT = (nats.errors.Error, TimeoutError, OSError)


class Cursor(Generic[E]):
    """The position is ours. The broker's consumer is thrown away at the first doubt."""

    def __init__(
        self,
        bus: Bus,
        stream: Stream[E],
        cluster: str,
        after: int = 0,
        since: datetime | None = None,
    ) -> None:
        self.bus = bus
        self.stream = stream
        self.cluster = cluster
        self.sequence = after  # of the last message read
        self.pending = 0  # messages that were waiting behind it
        self._since = since
        self._pull: JetStreamContext.PullSubscription | None = None
        self._name = ""
        self._delivered = 0
        self._fetched = deque[Msg]()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._close()

    async def at_end(self) -> bool:
        await self._open()
        return not self.pending

    async def next(self, wait: float = 2) -> list[E] | None:
        """The events of the next message, or None if none came in time."""
        pull = await self._open()
        if not self._fetched:
            with suppress(*TRANSIENT):
                self._fetched += await pull.fetch(self.stream.to_fetch(self.pending), wait)
        if not self._fetched:
            if not await self._in_step(pull):
                await self._close()
            return None
        message = self._fetched.popleft()
        place = message.metadata
        if place.sequence.consumer != self._delivered + 1 or place.sequence.stream <= self.sequence:
            await self._close()
            return None
        events = events_in(self.stream, message.data, place.sequence.stream)
        self._delivered += 1
        self.sequence, self.pending = place.sequence.stream, place.num_pending
        return events

    async def _in_step(self, pull: JetStreamContext.PullSubscription) -> bool:
        with suppress(*TRANSIENT):
            if self.bus.client.is_connected:
                info = await pull.consumer_info()
                self.pending = info.num_pending or 0
                return bool(info.delivered and info.delivered.consumer_seq == self._delivered)
        return False

    async def _open(self) -> JetStreamContext.PullSubscription:
        if not self._pull:
            self._pull = await self.bus.retry(f"read {self.stream.name}", self._subscribe)
        return self._pull

    async def _subscribe(self) -> JetStreamContext.PullSubscription:
        if self.sequence > (await self.bus.js.stream_info(self.stream.name)).state.last_seq:
            raise BatchguardError(f"the broker has lost messages of {self.stream.name}")
        self._name = f"cursor-{uuid4().hex}"
        config = ConsumerConfig(
            name=self._name,
            filter_subject=self.stream.subject(self.cluster),
            ack_policy=AckPolicy.NONE,
            inactive_threshold=60,
            mem_storage=True,
            num_replicas=1,
        )
        if self._since and not self.sequence:
            config.deliver_policy, config.opt_start_time = DeliverPolicy.BY_START_TIME, self._since
        else:
            config.deliver_policy = DeliverPolicy.BY_START_SEQUENCE
            config.opt_start_seq = self.sequence + 1
        info = await self.bus.js.add_consumer(self.stream.name, config)
        self._delivered, self.pending = 0, info.num_pending or 0
        return await self.bus.js.pull_subscribe_bind(self._name, self.stream.name)

    async def _close(self) -> None:
        pull, self._pull = self._pull, None
        self._fetched.clear()
        if pull:
            with suppress(*TRANSIENT):  # the broker drops an idle one by itself
                await pull.unsubscribe()
                await self.bus.client.publish(
                    f"$JS.API.CONSUMER.DELETE.{self.stream.name}.{self._name}",
                    reply=self.bus.client.new_inbox(),
                )
