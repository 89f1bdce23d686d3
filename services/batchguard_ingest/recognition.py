"""What kind of log a source is, before anything is published."""

import os
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from batchguard_events.errors import BatchguardError
from batchguard_ingest.logfile import LogFile
from batchguard_ingest.series import Series
from batchguard_schedulers.arc.records import is_control_dir
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import LONGEST_RECORD, PIECE, RecordStream, UnrecognisedError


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
    stream, head = RecordStream("standard input", options, lambda rejection: None), b""
    while not stream.place.format and (piece := os.read(0, PIECE)):
        head += piece
        stream.feed(piece)
    if not stream.place.format:
        stream.close()
    _put_back(head)
    return stream.place.format


def _put_back(head: bytes) -> None:
    """Make standard input a pipe that gives `head` and then the rest."""
    rest, (reading, writing) = os.dup(0), os.pipe()
    os.dup2(reading, 0)

    def pump(piece: bytes) -> None:
        with os.fdopen(writing, "wb") as pipe:
            while piece:
                pipe.write(piece)
                pipe.flush()
                piece = os.read(rest, PIECE)

    threading.Thread(target=pump, args=[head], daemon=True).start()
