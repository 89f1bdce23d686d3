"""What kind of log a source is, before anything is published."""

import gzip
import os
import sys
import threading
import time
from contextlib import closing, suppress
from io import BufferedIOBase, BufferedReader, FileIO
from pathlib import Path

import structlog

from batchguard_events.errors import BatchguardError
from batchguard_ingest.logfile import BROKEN_GZIP, LogFile
from batchguard_ingest.series import Series
from batchguard_schedulers.arc.records import is_control_dir
from batchguard_schedulers.logs import GZIP
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import LONGEST_RECORD, PIECE, RecordStream, UnrecognisedError

log = structlog.get_logger()


def format_of(path: Path, options: ReadOptions) -> str | None:
    """None if it has no whole line yet. Raises UnrecognisedError if it is no job log."""
    stream = RecordStream(str(path), options, lambda rejection: None)
    with closing(LogFile(path)) as file:
        for at in range(0, LONGEST_RECORD, PIECE):
            piece = file.sample(at, PIECE)
            if not at and len(piece) < PIECE and b"\n" not in piece and b"\0" not in piece:
                return None
            stream.feed(piece)
            if stream.place.format or len(piece) < PIECE:
                break
    if not stream.place.format:
        stream.close()
    return stream.place.format


def is_log(path: Path, options: ReadOptions) -> bool:
    with suppress(UnrecognisedError):
        return bool(format_of(path, options))
    return False


def format_at(path: Path, options: ReadOptions) -> str | None:
    """Of a file or a folder; None while it is empty. Raises BatchguardError if it will not do."""
    try:
        if not path.is_dir():
            if path.exists() and not path.is_file():
                raise BatchguardError(f"{path} is not a file: pipe it to `-` instead")
            return format_of(path, options)
        if is_control_dir(path):
            return "arc"
        if first := Series(path).first(lambda file: is_log(file, options)):
            return format_of(first.path, options)
        if any(file.is_file() and file.stat().st_size for file in path.glob("[!.]*")):
            raise UnrecognisedError(f"{path}: holds no job log that batchguard recognises")
        return None
    except OSError as error:
        raise BatchguardError(f"cannot read {error.filename or path}: {error.strerror}") from None


def await_format(source: str, options: ReadOptions, patient: bool) -> str:
    """If `patient`, an empty source is watched until it has a record."""
    if source == "-":
        found = _format_of_input(options)
    else:
        while not (found := format_at(Path(source), options)) and patient:
            time.sleep(0.2)
    if not found:
        raise BatchguardError(f"{'standard input' if source == '-' else source}: no job records")
    return found


def _format_of_input(options: ReadOptions) -> str | None:
    raw = BufferedReader(FileIO(os.dup(0)))
    file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP) else raw
    stream, head = RecordStream("standard input", options, lambda rejection: None), b""
    with suppress(*BROKEN_GZIP):
        while not stream.place.format and (piece := file.read1(PIECE)):
            head += piece
            stream.feed(piece)
    if not stream.place.format:
        stream.close()
    _put_back(head, file)
    return stream.place.format


def _put_back(head: bytes, rest: BufferedIOBase) -> None:
    """Make standard input a pipe that gives `head` and then the rest."""
    reading, writing = os.pipe()
    os.dup2(reading, 0)
    sys.stdin = os.fdopen(reading)  # the old object remembers whether it could seek

    def pump(piece: bytes) -> None:
        with os.fdopen(writing, "wb") as pipe:
            try:
                while piece:
                    pipe.write(piece)
                    pipe.flush()
                    piece = rest.read1(PIECE)
            except BROKEN_GZIP:
                log.warning("the gzip data on standard input is cut off or broken")

    threading.Thread(target=pump, args=[head], daemon=True).start()
