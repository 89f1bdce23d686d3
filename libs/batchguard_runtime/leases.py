"""Work that one replica does at a time.

    await share(context, "detector", config.clusters, watch)    # until the service stops

`watch(name)` runs for each name that this replica holds, and is cancelled when the name passes to
another or the service stops. Names are spread evenly over the replicas that ask for them. Those
of a dead or frozen replica pass on within 12 s, by the others' own stopwatches, so clocks need
not agree. A replica that wakes may act once before it learns that it was replaced: whatever must
not happen twice still needs compare-and-set. Work that raises is logged and started again.
"""

import asyncio
import os
import socket
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import structlog
from msgspec import Struct

from batchguard_events.errors import BatchguardError
from batchguard_runtime.bus import ConflictError
from batchguard_runtime.config.broker import Service
from batchguard_runtime.service import Context, cancel
from batchguard_runtime.store import Expendable

BEAT = 1.5
EXPIRY = 7.0
log = structlog.get_logger()


class Replica(Struct):
    machine: str
    pid: int
    wants: list[str]
    beats: int = 0


class Table(Struct):
    replicas: dict[str, Replica] = {}
    holders: dict[str, str] = {}

    def remove(self, replica: str) -> None:
        self.replicas.pop(replica, None)
        self.holders = {name: who for name, who in self.holders.items() if who != replica}

    def held_by(self, replica: str) -> list[str]:
        return [name for name, who in self.holders.items() if who == replica]

    def balance(self, me: str) -> None:
        """Take what is free, and hand on what another replica has more room for."""
        for name in self.replicas[me].wants:
            if self.holders.setdefault(name, me) == me:
                able = [who for who, replica in self.replicas.items() if name in replica.wants]
                idlest = min(able, key=lambda who: len(self.held_by(who)))
                if len(self.held_by(me)) > len(self.held_by(idlest)) + 1:
                    self.holders[name] = idlest


class Member:
    def __init__(self, wants: Iterable[str]) -> None:
        self.id = uuid4().hex
        self.replica = Replica(_machine(), os.getpid(), list(wants))
        self.dropped = False  # from the table: others took us for dead, or the broker lost it
        self._heard: dict[str, tuple[int, float]] = {}
        self._stopwatch, self._looked = 0.0, time.monotonic()

    def beat(self, table: Table) -> list[str]:
        # While we could not look, as when the broker was away, the others may not have been heard.
        looked, self._looked = self._looked, time.monotonic()
        self._stopwatch += min(self._looked - looked, 2 * BEAT)
        now, heard = self._stopwatch, {}
        self.dropped |= self.id not in table.replicas
        for who, other in list(table.replicas.items()):
            beats, since = self._heard.get(who, (-1, now))
            heard[who] = (other.beats, since if beats == other.beats else now)
            if now - heard[who][1] > EXPIRY or self._has_exited(other):
                table.remove(who)
        self._heard = heard
        self.replica.beats += 1
        table.replicas[self.id] = self.replica
        table.balance(self.id)
        return table.held_by(self.id)

    def _has_exited(self, other: Replica) -> bool:
        """So that a restart need not wait for its own old lease."""
        if other.machine == self.replica.machine:
            try:
                os.kill(other.pid, 0)
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False


def _machine() -> str:
    """The same for processes that see the same process ids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.readlink() if namespace.is_symlink() else ''}"


async def share(
    context: Context,
    owner: Service,
    names: Iterable[str],
    work: Callable[[str], Awaitable[object]],
    key: str = "leases",
) -> None:
    stored, member = Expendable(context.bus, owner, key, Table), Member(names)
    tasks: dict[str, asyncio.Task[None]] = {}

    async def keep_only(held: list[str]) -> None:
        await cancel(*[tasks.pop(name) for name in list(tasks) if name not in held])

    async def beat() -> None:
        while True:
            held = await stored.update(member.beat, Table)
            await keep_only([] if member.dropped else held)  # what the work knew may be untrue
            member.dropped = False
            for name in held:
                if name not in tasks:
                    log.info("took over", name=name)
                    tasks[name] = asyncio.create_task(_persist(context, owner, name, work))
            await asyncio.sleep(BEAT)

    try:
        await context.until_stopped(beat())
    finally:
        await keep_only([])
        with suppress(TimeoutError, BatchguardError):
            await asyncio.wait_for(stored.update(lambda table: table.remove(member.id), Table), 1)


async def _persist(
    context: Context, owner: str, name: str, work: Callable[[str], Awaitable[object]]
) -> None:
    part = f"{owner} {name}"
    while True:
        mended = asyncio.get_running_loop().call_later(5, context.health.report, part, None)
        try:
            await work(name)
            return
        except ConflictError:
            log.info("another replica wrote first", name=name)
        except Exception as error:
            if context.once:
                context.fail(error)
                return
            if not isinstance(error, BatchguardError):
                log.exception("starting again", name=name)
            context.health.report(part, str(error) or repr(error))
        finally:
            mended.cancel()
        await asyncio.sleep(2 * BEAT)  # by then we know whether it is still ours
