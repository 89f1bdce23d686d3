"""Decoding what was stored, by this version of batchguard or by another."""

from functools import cache
from typing import Any, TypeVar

import msgspec
import structlog
from prometheus_client import Counter

from batchguard_events.base import SCHEMA_VERSION
from batchguard_events.errors import BatchguardError
from batchguard_runtime.layout import JOBS, Stream

E = TypeVar("E")
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
UNREADABLE = Counter(
    "batchguard_unreadable_messages", "Events passed over as undecodable.", ["stream"]
)
log = structlog.get_logger()


class NewerFormatError(BatchguardError):
    """Written by a newer batchguard. It is left as it is, for one that can read it."""


class Versioned(msgspec.Struct):
    version: int = 0


class Tagged(msgspec.Struct):
    """What an event has in any version. Without it, a message is junk and not a newer event."""

    type: str


@cache
def decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def refuse_newer(data: bytes, known: int, what: str) -> None:
    version = decoder(Versioned).decode(data).version
    if version > known:
        raise NewerFormatError(
            f"{what} has format {version}, and this batchguard reads up to {known}: upgrade it"
        )


def events_in(stream: Stream[E], data: bytes, sequence: int) -> list[E]:
    """The events of one message. Those that cannot be read are counted, logged and left out."""
    decode = decoder(stream.event)
    try:
        events = decode.decode_lines(data)
        if all(event.version <= SCHEMA_VERSION for event in events):
            return events
    except UNDECODABLE:
        pass
    events, causes = [], []
    for line in data.splitlines() if stream is JOBS else [data]:
        try:
            decoder(Tagged).decode(line)
            refuse_newer(line, SCHEMA_VERSION, f"message {sequence} of {stream.name}")
            events.append(decode.decode(line))
        except UNDECODABLE as error:
            causes.append(str(error))
    if causes:
        UNREADABLE.labels(stream.kind).inc(len(causes))
        log.warning("unreadable message", stream=stream.name, sequence=sequence, cause=causes[0])
    return events
