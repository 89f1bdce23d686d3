"""Complete logs, however they are given, as one stream of jobs in order of time."""

import gzip
import heapq
import sys
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from io import BufferedIOBase, BufferedReader
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import Job
from batchguard_schedulers.ordering import in_order, with_starts
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import (
    PIECE,
    Place,
    RecordStream,
    Rejected,
    Rejection,
    UnrecognisedError,
)

Progress = Callable[[int], object]  # told of each further number of bytes read from disk
GZIP = b"\x1f\x8b"


def read_logs(
    paths: Sequence[Path], options: ReadOptions, rejected: Rejected, progress: Progress = int
) -> Iterator[list[Job]]:
    """The jobs of files, folders, gzip files and `-`, in order of time and without repeats."""
    return in_order(_Logs(options, rejected, progress, derive_starts=False).merged(paths))


def replay(
    paths: Sequence[Path], options: ReadOptions, rejected: Rejected, progress: Progress = int
) -> Iterator[list[Job]]:
    """The same, with the starts that a live source would have polled if the log has none."""
    return in_order(_Logs(options, rejected, progress, derive_starts=True).merged(paths))


def files_of(paths: Iterable[Path]) -> dict[Path, bool]:
    """Each file or ARC control directory once, and whether it was asked for by name."""
    found: dict[Path, tuple[Path, bool]] = {}

    def add(path: Path, named: bool) -> None:
        if path.resolve() in found:
            return
        found[path.resolve()] = path, named
        if path.is_dir() and not _is_arc(path):
            for entry in sorted(path.iterdir()):
                if not entry.name.startswith(".") and entry.suffix != ".proxy":
                    add(entry, False)

    try:
        for path in paths:
            add(path, True)
    except OSError as error:
        raise BatchguardError(f"{error.filename}: {error.strerror}") from None
    return {
        path: named
        for path, named in found.values()
        if (_is_arc(path) if path.is_dir() else named or path.is_file())
    }


def _is_arc(folder: Path) -> bool:
    from batchguard_schedulers.arc.records import is_control_dir

    return is_control_dir(folder)


class _Logs:
    def __init__(
        self, options: ReadOptions, rejected: Rejected, progress: Progress, derive_starts: bool
    ) -> None:
        self.options = options
        self.rejected = rejected
        self.progress = progress
        self.derive_starts = derive_starts
        self.unfinished: dict[str, Any] = {}  # the starts that yesterday's file left open

    def merged(self, paths: Sequence[Path]) -> Iterator[list[Job]]:
        """Always read on in the file that is furthest behind. A file opens when its time comes."""
        files = files_of(paths)
        heap = [
            (self._first_time(path) if len(files) > 1 else 0, number, self._batches(path, named))
            for number, (path, named) in enumerate(files.items())
        ]
        heapq.heapify(heap)
        empty = True
        while heap:
            _, number, batches = heapq.heappop(heap)
            if jobs := next(batches, None):
                empty = False
                heapq.heappush(heap, (_time_of(jobs[-3:]), number, batches))
                yield jobs
        if empty:
            more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
            raise BatchguardError(f"{paths[0]}{more}: no job records")

    def _first_time(self, path: Path) -> int:
        if not path.is_file():  # a pipe can be read only once
            return 0
        glance = _Logs(self.options, lambda _: None, int, derive_starts=False)
        with closing(glance._batches(path, named=False)) as batches:
            return _time_of(next(batches, [])[:3])

    def _batches(self, path: Path, named: bool) -> Generator[list[Job], None, None]:
        """A file's jobs. One that was not `named` is passed over if it is no log."""
        first: list[Rejection] = []

        def rejected(rejection: Rejection) -> None:
            first[:] = first or [rejection]
            self.rejected(rejection)

        readable = has_starts = False
        try:
            for jobs in self._read(path, rejected):
                if jobs:
                    readable = True
                    has_starts = has_starts or not all(map(attrgetter("outcome"), jobs))
                    yield with_starts(jobs) if self.derive_starts and not has_starts else jobs
        except UnrecognisedError as error:
            if named:
                raise
            self.rejected(Rejection(str(path), 1, str(error).removeprefix(f"{path}: ")))
        except OSError as error:
            raise BatchguardError(f"{path}: {error.strerror or error}") from None
        if named and first and not readable:
            raise BatchguardError(f"no record can be read: {first[0]}")

    def _read(self, path: Path, rejected: Rejected) -> Iterator[list[Job]]:
        if path.is_dir():
            from batchguard_schedulers.arc.records import finished_jobs

            yield finished_jobs(path, rejected)
            return
        source = "standard input" if str(path) == "-" else str(path)
        stream = RecordStream(
            source, self.options, rejected, Place(memory=deepcopy(self.unfinished))
        )
        try:
            for piece in self._pieces(path):
                yield stream.feed(piece)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            rejected(Rejection(source, stream.place.line, "the gzip data is cut off or damaged"))
            return
        jobs = stream.close()
        has_starts = bool(stream.reader and stream.reader.has_starts)
        self.unfinished = stream.place.memory if has_starts else {}
        yield jobs

    def _pieces(self, path: Path) -> Iterator[bytes]:
        with ExitStack() as opened:
            stdin = cast(BufferedReader, sys.stdin.buffer)
            raw = stdin if str(path) == "-" else opened.enter_context(path.open("rb"))
            file: BufferedIOBase = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == GZIP else raw
            done = 0
            while piece := file.read1(PIECE):
                if raw.seekable():
                    self.progress(raw.tell() - done)
                    done = raw.tell()
                yield piece


def _time_of(jobs: list[Job]) -> int:
    """The middle time of a few jobs, which one absurd record cannot move."""
    return sorted(job.time for job in jobs)[(len(jobs) - 1) // 2] if jobs else 0
