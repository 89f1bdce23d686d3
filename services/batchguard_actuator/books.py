"""A cluster's ledger on the broker, and the events that wait in it."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from batchguard_actuator.ledger import Ledger
from batchguard_events.actions import NodeAction, Switch
from batchguard_runtime.bus import Bus
from batchguard_runtime.store import Stored

R = TypeVar("R")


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
        self._writing = asyncio.Lock()  # spares our own tasks the conflicts
        self._publishing = asyncio.Lock()

    async def read(self) -> Ledger:
        return (await self._stored.get())[0] or Ledger(self.cluster)

    async def write(self, change: Callable[[Ledger, float], R]) -> R:
        """Apply `change(ledger, now)` by compare-and-set. It may run several times."""
        async with self._writing:
            return await self._stored.update(
                lambda ledger: change(ledger, time.time()), lambda: Ledger(self.cluster)
            )

    async def record(self, change: Callable[[Ledger, float], R]) -> R:
        """`write`, then publish the events."""
        result = await self.write(change)
        await self.publish()
        return result

    async def publish(self) -> None:
        """An event leaves the ledger after the broker has it, which stores each id once."""
        async with self._publishing:
            sent = set()
            for event in (await self.read()).outbox:
                await self.bus.publish(event)
                sent.add(event.id)
                self._published(event)

            def forget(ledger: Ledger, now: float) -> None:
                ledger.outbox = [event for event in ledger.outbox if event.id not in sent]

            if sent:
                await self.write(forget)
