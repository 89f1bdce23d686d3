"""Publishing events and reading them back.

    await bus.publish(verdict)                      # or a notice: the event's id is the message id
    await bus.publish(action, id="...")             # the same id within a day is stored once
    async for verdict in bus.history(VERDICTS, "main", since=yesterday): ...

For a service every call waits out an outage of the broker. For an operator's command it raises
BrokerError after a few seconds.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from hashlib import sha256
from typing import TypeVar
from uuid import uuid4

import msgspec
import nats.errors
import structlog
from nats.aio.client import Client
from nats.js.api import RawStreamMsg
from nats.js.errors import APIError, NotFoundError

from batchguard_events.errors import BatchguardError
from batchguard_runtime.cursor import TRANSIENT, Cursor
from batchguard_runtime.layout import Single, Stream, stream_of, subject_of

T = TypeVar("T")
WRONG_LAST_SEQUENCE = (10071, 10164)
NO_MESSAGE = 10037
LARGEST_MESSAGE = 1000 * 1024  # nearer to 1 MiB, the server closes the connection
log = structlog.get_logger()


class BrokerError(BatchguardError):
    """The broker cannot be reached, or refuses."""


class TooLargeError(BrokerError):
    """No retry can help."""


class ConflictError(Exception):
    """Someone else wrote first."""


class Bus:
    def __init__(self, client: Client, patience: float | None = None) -> None:
        self.client = client
        self.js = client.jetstream(timeout=3)
        self.patience = patience  # seconds; None never gives up
        self._failing: set[object] = set()

    @property
    def working(self) -> bool:
        return self.client.is_connected and not self._failing

    async def retry(self, what: str, call: Callable[[], Awaitable[T]]) -> T:
        """The result of a call to the broker that is safe to repeat."""
        began, pause, token = time.monotonic(), 0.05, object()
        try:
            while True:
                if self.client.is_closed:  # the client does not come back from a protocol error
                    raise BrokerError(f"the broker closed the connection: {self.client.last_error}")
                try:
                    if not self.client.is_connected:  # or calls would pile up in its buffer
                        raise nats.errors.ConnectionReconnectingError
                    return await call()
                except TRANSIENT as error:
                    cause = str(error) or "no answer"
                waited = time.monotonic() - began
                if self.patience is not None and waited > self.patience:
                    raise BrokerError(f"the broker cannot {what}: {cause}")
                if waited > 2 and token not in self._failing:
                    self._failing.add(token)
                    log.warning("waiting for the broker", to=what, cause=cause)
                await asyncio.sleep(pause := min(pause * 2, 0.5))
        finally:
            self._failing.discard(token)

    async def publish(self, event: Single, id: str | None = None) -> int:
        """Store one event. Returns its sequence number."""
        id = id or event.id or uuid4().hex
        # Ids hold users' text, which a header must not.
        digest = sha256(f"{event.cluster}/{id}".encode()).hexdigest()
        return await self.send(subject_of(event), msgspec.json.encode(event), id=digest)

    async def send(
        self,
        subject: str,
        data: bytes,
        headers: dict[str, str] | None = None,
        id: str | None = None,
        after: int | None = None,
    ) -> int:
        """Store one message; given `after`, only if that is the last on its subject (0: none)."""
        if len(data) > LARGEST_MESSAGE:
            raise TooLargeError(f"{len(data)} bytes are too many for one message on {subject}")
        id = id or uuid4().hex
        headers = {**(headers or {}), "Nats-Msg-Id": id}
        if after is not None:
            headers["Nats-Expected-Last-Subject-Sequence"] = str(after)

        async def attempt() -> int:
            try:
                return (await self.js.publish(subject, data, headers=headers)).seq
            except APIError as error:
                if error.err_code not in WRONG_LAST_SEQUENCE:
                    raise
            # A write conflicts with its own retry, if only the acknowledgement was lost.
            first = await self.message(stream_of(subject), subject, after)
            if first and first.seq and (first.headers or {}).get("Nats-Msg-Id") == id:
                return first.seq
            raise ConflictError(subject)

        return await self.retry(f"store {subject}", attempt)

    async def message(
        self, stream: str, subject: str, after: int | None = None
    ) -> RawStreamMsg | None:
        """The first message on `subject` past the sequence `after`, or else the last of all."""

        async def attempt() -> RawStreamMsg | None:
            try:
                if after is None:
                    return await self.js.get_msg(stream, subject=subject)
                return await self.js.get_msg(stream, after + 1, subject, next=True)
            except NotFoundError as error:
                if error.err_code == NO_MESSAGE:
                    return None
                raise

        return await self.retry(f"read {subject}", attempt)

    async def last_sequence(self, stream: Stream[T], cluster: str = "*") -> int:
        last = await self.message(stream.name, stream.subject(cluster))
        return last.seq or 0 if last else 0

    async def history(
        self, stream: Stream[T], cluster: str = "*", since: datetime | None = None, after: int = 0
    ) -> AsyncIterator[T]:
        """The events stored so far, oldest first. `since` is the time of storing."""
        async for batch in self.batches(stream, cluster, since, after):
            for event in batch:
                yield event

    async def batches(
        self, stream: Stream[T], cluster: str = "*", since: datetime | None = None, after: int = 0
    ) -> AsyncIterator[list[T]]:
        """`history`, a message at a time: quicker for jobs."""
        async with Cursor(self, stream, cluster, after, since) as cursor:
            end = await self.last_sequence(stream, cluster)
            while cursor.sequence < end and not await cursor.at_end():
                if (events := await cursor.next()) is not None:
                    yield events
