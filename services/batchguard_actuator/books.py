"""A cluster's ledger on the broker, and the events that wait in it.

Callers at the same time share one trip to the broker, so a storm of verdicts costs few.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from batchguard_actuator.ledger import Ledger
from batchguard_events.actions import NodeAction, Switch
from batchguard_runtime.bus import Bus
from batchguard_runtime.store import Stored

R = TypeVar("R")
Batch = dict[asyncio.Future[Any], Callable[[Ledger, float], Any]]


class SpoiledError(Exception):
    """One change of a batch has raised, perhaps half made. The others start again."""


class Books:
    def __init__(
        self,
        bus: Bus,
        cluster: str,
        published: Callable[[NodeAction | Switch], object] = lambda event: None,
    ) -> None:
        self.bus = bus
        self.cluster = cluster
        self._published = published
        self._stored = Stored(bus, "actuator", f"ledger.{cluster}", Ledger)
        self._waiting: Batch = {}
        self._writing = asyncio.Lock()
        self._publishing = asyncio.Lock()
        self._asked = self._served = 0  # calls of `publish`

    async def read(self) -> Ledger:
        return await self.write(lambda ledger, now: ledger)

    async def write(self, change: Callable[[Ledger, float], R]) -> R:
        """Apply `change(ledger, now)` by compare-and-set. It may run again, even on its result."""
        result: asyncio.Future[R] = asyncio.Future()
        self._waiting[result] = change
        try:
            async with self._writing:
                while not result.done():
                    with suppress(SpoiledError):
                        await self._write_waiting()
        finally:
            del self._waiting[result]
        return result.result()

    async def _write_waiting(self) -> None:
        batch = {result: change for result, change in self._waiting.items() if not result.done()}
        values = await self._stored.update(partial(_apply, batch), lambda: Ledger(self.cluster))
        for result, value in zip(batch, values, strict=True):
            result.set_result(value)

    async def record(self, change: Callable[[Ledger, float], R]) -> R:
        """`write`, then publish the events."""
        result = await self.write(change)
        await self.publish()
        return result

    async def publish(self) -> None:
        """An event leaves the ledger after the broker has it, which stores each id once."""
        mine = self._asked = self._asked + 1
        async with self._publishing:
            if self._served >= mine:
                return
            asked, sent = self._asked, set()
            for event in (await self.read()).outbox:
                await self.bus.publish(event)
                sent.add(event.id)
                self._published(event)

            def forget(ledger: Ledger, now: float) -> None:
                ledger.outbox = [event for event in ledger.outbox if event.id not in sent]

            if sent:
                await self.write(forget)
            self._served = asked


def _apply(batch: Batch, ledger: Ledger) -> list[Any]:
    values = []
    for result, change in batch.items():
        try:
            values.append(change(ledger, time.time()))
        except Exception as error:
            result.set_exception(error)
            raise SpoiledError from None
    return values
