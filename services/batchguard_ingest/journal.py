"""Publishing jobs exactly once.

A batch and the read position after it are one message, so neither is stored without the other.
Each message names the one before it, so a second ingest on the same source cannot add its own.
"""

import time
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Iterator, Sequence

import msgspec
import structlog
from msgspec.structs import replace
from nats.js.api import RawStreamMsg

from batchguard_events.jobs import Job, Observation, from_event, to_event
from batchguard_ingest.progress import VERSION, Position, Progress
from batchguard_runtime.bus import Bus, ConflictError
from batchguard_runtime.formats import UNDECODABLE, events_in, refuse_newer
from batchguard_runtime.layout import JOBS
from batchguard_runtime.store import DamagedError, Expendable, Large, Parts

HEADER = "Batchguard-Position"
BATCH_EVENTS = 1000
BATCH_BYTES = 512 * 1024
LARGEST_EVENT = 990 * 1024
SAVE_EVERY = 10

_encode_lines = msgspec.json.Encoder().encode_lines
log = structlog.get_logger()


def batches(observations: Sequence[Observation]) -> Iterator[tuple[Sequence[Observation], bytes]]:
    for at in range(0, len(observations), BATCH_EVENTS):
        yield from _fitted(observations[at : at + BATCH_EVENTS])


def _fitted(batch: Sequence[Observation]) -> Iterator[tuple[Sequence[Observation], bytes]]:
    data = _encode_lines(map(to_event, batch))
    if len(data) <= BATCH_BYTES or len(batch) == 1:
        yield batch, data
    else:
        yield from _fitted(batch[: len(batch) // 2])
        yield from _fitted(batch[len(batch) // 2 :])


class Journal:
    def __init__(self, bus: Bus, cluster: str) -> None:
        self.bus = bus
        self.subject = JOBS.subject(cluster)
        self.progress = Progress()
        self._pointer = Expendable(bus, "ingest", f"progress.{cluster}", Parts, VERSION)
        self._saved = Large(bus, "ingest", f"progress.{cluster}")
        self._revision = 0
        self._saved_state: object = None
        self._saved_at = 0.0

    async def load(self) -> None:
        """The progress as last saved. `unsaved` brings it up to date."""
        parts, self._revision = await self._pointer.get()
        try:
            if parts:
                self.progress = msgspec.json.decode(await self._saved.read(parts), type=Progress)
        except (DamagedError, *UNDECODABLE) as error:
            log.error("going by the stored jobs alone", cause=str(error))

    async def unsaved(self) -> AsyncIterator[list[Observation]]:
        progress = self.progress
        while message := await self._following():
            progress.sequence = message.seq or 0
            if position := _position_in(message):
                progress.position = position
                events = events_in(JOBS, message.data or b"", progress.sequence)
                yield list(map(from_event, events))

    async def publish(
        self, observations: Sequence[Observation], before: Position | None = None
    ) -> list[Job]:
        """Store what was read since `before`, if anything was read for them.

        Returns the jobs that no message can hold.
        """
        after, sent, too_large = self.progress.position, 0, list[Job]()
        for batch, data in batches(observations):
            sent += len(batch)
            if len(data) > LARGEST_EVENT:
                too_large += [job for job in batch if isinstance(job, Job)]
            elif before and sent < len(observations):
                ends = sum(
                    isinstance(each, Job) and bool(each.outcome) for each in observations[:sent]
                )
                part = replace(before, published=before.published + sent, jobs=before.jobs + ends)
                await self._send(data, part)
            else:
                await self._send(data, after)
        return too_large

    async def save(self, now: bool = False) -> None:
        """The position must outlive the messages that carry it."""
        state = self.progress.sequence, replace(self.progress.position)
        if state != self._saved_state and (now or time.monotonic() > self._saved_at + SAVE_EVERY):
            parts = await self._saved.write(msgspec.json.encode(self.progress))
            self._revision = await self._pointer.put(parts, self._revision)
            await self._saved.drop_before(parts)
            self._saved_state, self._saved_at = state, time.monotonic()

    async def _following(self) -> RawStreamMsg | None:
        return await self.bus.message(JOBS.name, self.subject, self.progress.sequence)

    async def _send(self, data: bytes, position: Position) -> None:
        progress = self.progress
        headers = {HEADER: b64encode(msgspec.json.encode(position)).decode()}
        while True:
            try:
                progress.sequence = await self.bus.send(
                    self.subject, data, headers, after=progress.sequence
                )
                return
            except ConflictError:
                other = await self._following()
                if other and _position_in(other):
                    raise
                # No other ingest: a stray message came, or our last one has expired.
                other = other or await self.bus.message(JOBS.name, self.subject)
                if other and (other.seq or 0) > progress.sequence and _position_in(other):
                    raise
                progress.sequence = other.seq or 0 if other else 0


def _position_in(message: RawStreamMsg) -> Position | None:
    try:
        data = b64decode((message.headers or {}).get(HEADER, ""))
        refuse_newer(data, VERSION, f"the read position in message {message.seq} of {JOBS.name}")
        return msgspec.json.decode(data, type=Position)
    except (*UNDECODABLE, ValueError):
        return None
