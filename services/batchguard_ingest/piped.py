"""Standard input. It cannot be read again, so there is no position to resume from."""

import asyncio
import os
import threading
import time
from functools import cache
from queue import Queue

from batchguard_events.jobs import Job
from batchguard_ingest.progress import Progress
from batchguard_ingest.source import Source
from batchguard_runtime.config import Cluster
from batchguard_schedulers.stream import PIECE, RecordStream, Rejected


@cache
def _pieces() -> Queue[bytes]:
    """Filled by a thread that is left behind at exit: a read of a pipe cannot be cancelled."""
    pieces = Queue[bytes](16)

    def pump() -> None:
        try:
            while piece := os.read(0, PIECE):
                pieces.put(piece)
        finally:
            pieces.put(b"")

    threading.Thread(target=pump, daemon=True).start()
    return pieces


class Piped(Source):
    def __init__(self, cluster: Cluster, progress: Progress, rejected: Rejected) -> None:
        super().__init__(cluster, progress, rejected)
        self._stream = RecordStream("standard input", cluster.read_options(), rejected)
        self._pieces = _pieces()
        self._began = time.monotonic()

    async def read(self, needed: float) -> list[Job]:
        position, stream = self.progress.position, self._stream
        position.published = 0
        if self.behind and self._pieces.empty():
            await asyncio.sleep(0.005)  # the writer may have been waiting for room
        if self._pieces.empty():
            self.behind, self.complete_at = False, time.time()
            return []
        stream.now = time.time if time.time() - self.complete_at < 1 else None
        piece = self._pieces.get()
        jobs = stream.feed(piece) if piece else stream.close()
        position.format = stream.place.format
        # What comes at once, or in bulk, is a backlog, whose times say nothing of its clock.
        self.behind = len(piece) > 16384 or time.monotonic() < self._began + 5
        return jobs
