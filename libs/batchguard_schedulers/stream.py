"""Bytes to jobs: what a scan and a followed log have in common."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import Job
from batchguard_events.text import printable
from batchguard_schedulers import SCHEDULERS, readers
from batchguard_schedulers.reader import Reader, ReadOptions

PIECE = 256 * 1024  # a good size to feed: large enough to be quick, small enough to stay in cache
LONGEST_RECORD = 4 * 1024 * 1024
HEAD = 64 * 1024


class UnrecognisedError(BatchguardError):
    """The input is in no format that batchguard reads."""


class Rejection(Struct):
    source: str
    line: int
    cause: str

    def __str__(self) -> str:
        return printable(f"{self.source}:{self.line}: {self.cause}")


Rejected = Callable[[Rejection], None]


class Place(Struct):
    """How far a stream has been read: enough to go on from there in another process."""

    offset: int = 0  # of the first byte that is not yet part of a job or a rejection
    line: int = 1
    format: str | None = None
    memory: dict[str, Any] = {}
    skipping: bool = False  # inside a line that was refused for its length


def candidates(options: ReadOptions) -> list[type[Reader]]:
    """The readers that `options.format` names: one format, or all of a scheduler's."""
    if options.format in SCHEDULERS:
        return list(readers(options.format))
    if named := [reader for reader in readers() if reader.name == options.format]:
        return named
    known = ", ".join(reader.name for reader in readers())
    raise BatchguardError(f"unknown format {options.format!r}: use {known}")


class RecordStream:
    """Feed it a log's bytes from `place.offset` on, in pieces of any size up to a few MiB."""

    def __init__(
        self, source: str, options: ReadOptions, rejected: Rejected, place: Place | None = None
    ) -> None:
        self.source = source
        self.options = options
        self.rejected = rejected
        self.place = place or Place()
        self.reader: Reader | None = None
        self.now: Callable[[], float] | None = None  # a follower sets it once it has caught up
        self._waiting = b""

    def feed(self, data: bytes) -> list[Job]:
        """The jobs of the records that `data` completes."""
        self._waiting += data
        if self.place.skipping:
            self._skip_line()
        reader = self.reader or self._choose(self._waiting.rpartition(b"\n")[0])
        jobs = self._read(reader, reader.whole(self._waiting)) if reader else []
        if len(self._waiting) > LONGEST_RECORD:
            if not reader:
                raise self._unrecognised()
            self._reject(0, "the record is longer than 4 MiB")
            self._skip_line()
            self._consume(self._waiting.rfind(b"\n") + 1)
        return jobs

    def close(self) -> list[Job]:
        """The jobs of what is left, now that no more will come."""
        reader = self.reader or self._choose(self._waiting)
        if reader:
            return self._read(reader, len(self._waiting)) + reader.flush()
        if _text(self._waiting).strip():
            raise self._unrecognised()
        return []

    def _choose(self, lines: bytes) -> Reader | None:
        options, place = self.options, self.place
        if place.format:
            chosen = next((each for each in readers() if each.name == place.format), None)
        else:
            chosen = self._recognise(lines)
        if chosen:
            place.format = chosen.name
            self.reader = chosen(options, place.memory)
        return self.reader

    def _recognise(self, lines: bytes) -> type[Reader] | None:
        options = self.options
        named = candidates(options) if options.format else None
        if named and len(named) == 1:
            return named[0]
        start = 0
        while start < len(lines):  # past the head only if that was all junk
            end = lines.find(b"\n", start + HEAD) + 1 or len(lines)
            head = _text(lines[start:end])
            for reader in named or readers(options.scheduler):
                if reader.recognises(head, options):
                    return reader
            start = end
        return None

    def _read(self, reader: Reader, size: int) -> list[Job]:
        if not size:
            return []
        reader.now = self.now
        try:
            jobs = reader.read(_text(self._waiting[:size]), self._reject)
        except UnrecognisedError as error:
            raise UnrecognisedError(f"{printable(self.source)}: {error}") from None
        self._consume(size)
        return jobs

    def _skip_line(self) -> None:
        end = self._waiting.find(b"\n") + 1
        self.place.skipping = not end
        self._consume(end or len(self._waiting))

    def _consume(self, size: int) -> None:
        self.place.offset += size
        self.place.line += self._waiting.count(b"\n", 0, size)
        self._waiting = self._waiting[size:]

    def _reject(self, line: int, cause: str) -> None:
        self.rejected(Rejection(self.source, self.place.line + line, cause))

    def _unrecognised(self) -> UnrecognisedError:
        return UnrecognisedError(
            f"{printable(self.source)}: not a job log that batchguard recognises"
        )


def _text(data: bytes) -> str:
    text = data.decode("utf-8-sig", "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    return text if text.endswith("\n") else text + "\n"
