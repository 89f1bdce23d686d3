"""One open log file, known by its content: names move, and inode numbers are used again."""

import gzip
import os
import zlib
from pathlib import Path

from batchguard_ingest.progress import Position
from batchguard_schedulers.logs import GZIP
from batchguard_schedulers.stream import PIECE

SAMPLE = 1024
BROKEN_GZIP = (EOFError, zlib.error, gzip.BadGzipFile)


class TruncatedError(Exception):
    """What was read of the file is no longer there."""


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._raw = path.open("rb", buffering=0)
        self._gzip = gzip.GzipFile(fileobj=self._raw) if self._at(0, 2) == GZIP else None
        self.offset = 0
        self._recent = b""  # the bytes before the offset

    def stat(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def close(self) -> None:
        self._raw.close()

    def read(self, size: int = PIECE) -> bytes:
        """Raises TruncatedError, or one of BROKEN_GZIP."""
        if self._gzip:
            data = self._gzip.read1(size)
        else:
            known = self._recent[-SAMPLE:]
            data = self._at(self.offset - len(known), len(known) + size)
            if not data.startswith(known):
                raise TruncatedError
            data = data[len(known) :]
        self.offset += len(data)
        self._recent += data
        return data

    def seek(self, offset: int) -> bool:
        """False if the file is shorter."""
        start = max(0, offset - SAMPLE)
        self.offset, self._recent = offset, self.sample(start, offset - start)
        return len(self._recent) == offset - start

    def sample(self, start: int, size: int) -> bytes:
        if not self._gzip:
            return self._at(start, size)
        try:
            self._gzip.seek(start)
            return self._gzip.read(size)
        except BROKEN_GZIP:
            return b""

    def checksum(self, offset: int) -> int:
        """Of the bytes before `offset`, which only ever moves forward."""
        ahead = self.offset - offset
        self._recent = self._recent[-(ahead + SAMPLE) :]
        return zlib.crc32(self._recent[: len(self._recent) - ahead])

    def head(self, offset: int) -> tuple[int, int] | None:
        """What tells this file from others, while the bytes that `checksum` keeps hold it."""
        if offset and self.offset == len(self._recent):
            return min(offset, SAMPLE), zlib.crc32(self._recent[: min(offset, SAMPLE)])
        return None

    def continues(self, position: Position) -> bool:
        """Whether it holds what had been read at `position`. If so, it now stands there."""
        return self.seek(position.offset) and self.checksum(position.offset) == position.checksum

    def repeats(self, position: Position) -> bool:
        """Whether it is a file that was read lately, or a copy of one."""
        head = self.sample(0, SAMPLE)
        return any(
            # A few bytes may be a heading that every file has.
            zlib.crc32(head[:size]) == checksum and (size > SAMPLE // 2 or size == len(head))
            for size, checksum in position.heads
        )

    def _at(self, start: int, size: int) -> bytes:
        return os.pread(self._raw.fileno(), size, start)
