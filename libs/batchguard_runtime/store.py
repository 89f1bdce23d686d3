"""Values with a format version and compare-and-set, in the bucket of the service that owns them.

    ledger = Stored(bus, "actuator", f"ledger.{cluster}", Ledger)    # any type msgspec encodes
    value, revision = await ledger.get()        # (None, 0) if there is none
    revision = await ledger.put(value, revision)  # ConflictError if someone wrote meanwhile
    result = await ledger.update(change, Ledger)  # change(value) edits in place; rerun on conflict

A value holds at most 1,000 KiB. One in a newer format raises NewerFormatError and stays as it is.
One that is damaged raises DamagedError, unless it is an `Expendable`.
"""

import asyncio
import zlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from uuid import uuid4

import msgspec
import structlog
from msgspec import Raw, Struct

from batchguard_events.errors import BatchguardError
from batchguard_runtime.bus import Bus, ConflictError
from batchguard_runtime.config.broker import Service
from batchguard_runtime.formats import UNDECODABLE, decoder, refuse_newer
from batchguard_runtime.layout import bucket_stream, key_subject

T = TypeVar("T")
R = TypeVar("R")
PART = 512 * 1024
log = structlog.get_logger()


class DamagedError(BatchguardError):
    """A stored value cannot be read."""


class Envelope(Struct):
    version: int
    value: Raw


class Stored(Generic[T]):
    def __init__(self, bus: Bus, owner: Service, key: str, kind: type[T], version: int = 1) -> None:
        self.bus = bus
        self.stream = bucket_stream(owner)
        self.subject = key_subject(owner, key)
        self.kind: Any = kind
        self.version = version

    async def get(self) -> tuple[T | None, int]:
        message = await self.bus.message(self.stream, self.subject)
        if not message or not message.data:  # no data: deleted with the NATS tools
            return None, message.seq or 0 if message else 0
        try:
            refuse_newer(message.data, self.version, self.subject)
            envelope = decoder(Envelope).decode(message.data)
            return decoder(self.kind).decode(envelope.value), message.seq or 0
        except UNDECODABLE as error:
            self._damaged(f"{self.subject} cannot be read: {error}")
            return None, message.seq or 0

    def _damaged(self, complaint: str) -> None:
        raise DamagedError(complaint) from None

    async def put(self, value: T, revision: int) -> int:
        data = msgspec.json.encode(Envelope(self.version, Raw(msgspec.json.encode(value))))
        return await self.bus.send(self.subject, data, after=revision)

    async def update(self, change: Callable[[T], R], default: Callable[[], T]) -> R:
        """Returns what `change` returned the time it held. Writes nothing if nothing changed."""
        while True:
            stored, revision = await self.get()
            value = default() if stored is None else stored
            before = msgspec.json.encode(value)
            result = change(value)
            try:
                if msgspec.json.encode(value) != before:
                    await self.put(value, revision)
            except ConflictError:
                continue
            return result


class Expendable(Stored[T]):
    """A value that can be rebuilt. Damaged, it reads as missing, so that it stops nothing."""

    def _damaged(self, complaint: str) -> None:
        log.error("starting afresh", cause=complaint)


class Parts(Struct):
    """Where a large value lies. Keep it in a `Stored` value."""

    token: str
    count: int
    first_sequence: int


class Large:
    """Bytes of any size, compressed and cut up. Writing never touches what was written before."""

    def __init__(self, bus: Bus, owner: Service, key: str) -> None:
        self.bus = bus
        self.stream = bucket_stream(owner)
        self.subject = key_subject(owner, key)

    async def write(self, data: bytes) -> Parts:
        packed, token = await asyncio.to_thread(zlib.compress, data, 1), uuid4().hex
        sequences = [
            await self.bus.send(f"{self.subject}.{token}.{index}", packed[at : at + PART])
            for index, at in enumerate(range(0, len(packed), PART))
        ]
        return Parts(token, len(sequences), sequences[0])

    async def read(self, parts: Parts) -> bytes:
        subjects = (f"{self.subject}.{parts.token}.{index}" for index in range(parts.count))
        found = [await self.bus.message(self.stream, subject) for subject in subjects]
        try:
            return zlib.decompress(b"".join(part.data or b"" for part in found if part))
        except zlib.error:
            raise DamagedError(f"parts of {self.subject} are missing") from None

    async def drop_before(self, parts: Parts) -> None:
        if parts.first_sequence == 1:  # nothing is before it, and the server would purge all
            return
        await self.bus.retry(
            f"tidy {self.subject}",
            lambda: self.bus.js.purge_stream(
                self.stream, seq=parts.first_sequence, subject=f"{self.subject}.>"
            ),
        )
