"""Following a log through rotation, truncation and restarts.

One file is read at a time. It is left only when it has nothing more and a later one has
something, because Slurm goes on writing to a file that was moved until it is told to reopen.
"""

import time
from contextlib import closing, suppress
from pathlib import Path

import structlog
from msgspec.structs import replace

from batchguard_events.jobs import Job
from batchguard_ingest.logfile import BROKEN_GZIP, SAMPLE, LogFile, TruncatedError
from batchguard_ingest.progress import Position, Progress
from batchguard_ingest.recognition import is_log
from batchguard_ingest.series import Member, Series
from batchguard_ingest.source import Source
from batchguard_runtime.config import Cluster
from batchguard_schedulers.stream import (
    PIECE,
    Place,
    RecordStream,
    Rejected,
    Rejection,
    UnrecognisedError,
)

LOOK_AROUND_EVERY = 0.2
HEADS_KEPT = 6
log = structlog.get_logger()


def _opened(member: Member) -> LogFile:
    file = LogFile(member.path)
    if file.stat().st_ino != member.inode:
        file.close()
        raise FileNotFoundError(f"{member.path} is being rotated")
    return file


class Follower(Source):
    def __init__(self, cluster: Cluster, progress: Progress, rejected: Rejected) -> None:
        super().__init__(cluster, progress, rejected)
        self.options = cluster.read_options()
        self._remembered = replace(progress.position)  # where the reader's memory stands
        self._series: Series | None = None
        self._open: tuple[LogFile, RecordStream] | None = None
        self._looked = 0.0

    async def read(self, needed: float) -> list[Job]:
        began, position = time.time(), self.progress.position
        try:
            jobs = self._advance(position, needed > self.complete_at)
        except UnrecognisedError:
            self.close()
            raise
        if not self.behind:
            self.complete_at = began
        out, position.published = position.published, max(0, position.published - len(jobs))
        return jobs[out:]

    def close(self) -> None:
        if self._open:
            self._open[0].close()
            self._open, self._remembered = None, replace(self.progress.position)

    def _advance(self, position: Position, thorough: bool) -> list[Job]:
        if not self._open:
            if self.behind or time.monotonic() > self._looked + 2 * LOOK_AROUND_EVERY:
                self.behind = self._find(position)
                self._looked = time.monotonic()
            return []
        file, stream = self._open
        try:
            data = self._piece(file)
        except TruncatedError:
            log.info("the log was truncated", file=str(file.path))
            self.close()
            self.behind = True
            return []
        if data:
            stream.now = time.time if time.time() - self.complete_at < 1 else None
            jobs = stream.feed(data)
            self._note(position, file, stream.place)
            # At the live end, waiting for the next look makes larger batches of a busy log.
            self.behind = len(data) == PIECE or not stream.now or thorough
            return jobs
        if thorough or self.behind or time.monotonic() > self._looked + LOOK_AROUND_EVERY:
            self._looked = time.monotonic()
            if successor := self._successor(position, file.stat().st_ino):
                self.behind = True
                if file.sample(file.offset, 1):  # its last words
                    return []
                return self._switch(position, stream, successor)
        self.behind, self.unread = False, 0
        return []

    def _piece(self, file: LogFile) -> bytes:
        try:
            return file.read()
        except BROKEN_GZIP:
            if self.behind:
                line = self.progress.position.line
                self.rejected(Rejection(str(file.path), line, "the gzip data is cut off or broken"))
            return b""

    def _note(self, position: Position, file: LogFile, place: Place) -> None:
        if position.offset < SAMPLE and (head := file.head(place.offset)):
            earlier = position.heads[:-1] if position.offset else position.heads
            position.heads = (*earlier, head)[-HEADS_KEPT:]
        position.offset, position.line = place.offset, place.line
        position.format, position.skipping = place.format, place.skipping
        position.checksum = file.checksum(place.offset)
        stat = file.stat()
        if file.path.suffix != ".gz" or not position.modified:  # that may be the time of packing
            position.modified = stat.st_mtime
        self.unread = max(0, stat.st_size - file.offset)

    def _find(self, position: Position) -> bool:
        """Open the file that the position is in, wherever it is now, or else the next."""
        source = Path(self.cluster.source)
        if not position.name:
            source.stat()
        self._series = series = Series(source)
        if not position.name:
            if first := series.first(lambda path: is_log(path, self.options)):
                self._begin(position, first)
            return bool(first)
        paths = series.with_inode(position.inode)
        if position.offset:
            paths += [m.path for m in series.onward(position.name)[::-1] if m.name == position.name]
        for path in paths:
            file = LogFile(path)
            if file.continues(position):
                self._resume(position, file)
                return True
            file.close()
        if successor := self._successor(position, None):
            log.info("the file read last is gone: going on", file=str(successor.path))
            position.published = 0
            self._begin(position, successor)
        elif not series.in_folder:
            source.stat()
        return bool(successor)

    def _successor(self, position: Position, inode: int | None) -> Member | None:
        assert self._series
        members = self._series.onward(position.name)
        if any(m.inode == inode and m.live and m.name == position.name for m in members):
            members = [member for member in members if member.name != position.name]
        for member in members:
            if member.inode == inode or not member.size:
                continue
            if member.live:
                return member
            if member.name == position.name and member.modified < position.modified:
                continue
            if member.path.suffix == ".gz" and 0 <= time.time() - member.modified < 2:
                return None  # still being packed
            with closing(_opened(member)) as file:
                if not file.repeats(position):
                    return member
        if inode is not None and not any(members) and not self._series.in_folder:
            self._series.source.stat()  # it is gone, not just quiet
        return None

    def _switch(self, position: Position, stream: RecordStream, successor: Member) -> list[Job]:
        file = _opened(successor)
        self.close()
        if position.offset and successor.name == position.name and file.continues(position):
            self._resume(position, file)  # replaced by a longer copy of itself, as rsync does
            return []
        file.close()
        self._begin(position, successor)
        log.info("following", file=str(successor.path))
        with suppress(UnrecognisedError):
            return stream.close()
        return []

    def _begin(self, position: Position, member: Member) -> None:
        file = _opened(member)
        position.name, position.modified = member.name, member.modified
        position.offset, position.line, position.skipping, position.checksum = 0, 1, False, 0
        self._resume(position, file)

    def _resume(self, position: Position, file: LogFile) -> None:
        """Read again, unpublished, what the reader's saved memory has not seen."""
        known, memory = self._remembered, self.progress.memory
        place = Place(format=position.format, memory=memory)
        if (known.name, known.inode) == (position.name, position.inode) and (
            known.offset <= position.offset
        ):
            place = Place(known.offset, known.line, position.format, memory, known.skipping)
        file.seek(place.offset)
        again = RecordStream(str(file.path), self.options, lambda rejection: None, place)
        with suppress(TruncatedError, *BROKEN_GZIP):
            while (left := position.offset - file.offset) and (data := file.read(min(left, PIECE))):
                again.feed(data)
                file.checksum(file.offset)
        position.inode = file.stat().st_ino
        place = Place(position.offset, position.line, position.format, memory, position.skipping)
        self._open = file, RecordStream(str(file.path), self.options, self.rejected, place)
