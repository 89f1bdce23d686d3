"""One cluster's scheduler, asked without ever blocking the event loop or another cluster."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

import stamina
import structlog
from msgspec.structs import replace

from batchguard_actuator.inventory import Inventory, same_host
from batchguard_actuator.wording import moment
from batchguard_events.text import printable
from batchguard_runtime.config import Cluster
from batchguard_schedulers.control import Gate
from batchguard_schedulers.custom import SiteControl, SiteState
from batchguard_schedulers.site import Runner, SchedulerError

T = TypeVar("T")
MOST_COMMANDS = 64  # at once
MOST_RESERVATIONS = 20  # named in one action
READ_BACK_PAUSES = (0, 0.2, 1)
log = structlog.get_logger()


class Scheduler:
    def __init__(self, cluster: Cluster) -> None:
        self.site = cluster.acting_site()
        self.acting = cluster.acting
        # A dry run has nothing to lose by a failure, and may have no scheduler at all.
        self._attempts = cluster.acting.attempts if cluster.drain else 1
        self.control = self.control_through(self.site.runner)
        self.state = SiteState(self.site, cluster.acting.commands)
        self.inventory: Inventory | None = None  # the latest
        self._listing: asyncio.Task[Inventory] | None = None
        self._slots = asyncio.Semaphore(MOST_COMMANDS)

    def control_through(self, runner: Runner) -> SiteControl:
        return SiteControl(replace(self.site, runner=runner), self.acting.commands)

    async def call(self, ask: Callable[..., T], *args: object) -> T:
        """In a thread of its own: hanging commands would fill a shared pool, and delay exit."""
        result: Future[T] = Future()

        def run() -> None:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(ask(*args))
                except Exception as error:
                    result.set_exception(error)

        async with self._slots:
            Thread(target=run, daemon=True).start()
            return await asyncio.wrap_future(result)

    def attempts(self) -> AsyncIterator[stamina.Attempt]:
        return aiter(
            stamina.retry_context(
                SchedulerError, self._attempts, timeout=None, wait_initial=0.3, wait_jitter=0.1
            )
        )

    async def insist(self, ask: Callable[[], Awaitable[T]]) -> T:
        async for attempt in self.attempts():
            with attempt:
                result = await ask()
        return result

    async def inspect(self, host: str) -> Gate:
        return await self.call(self.control.inspect, host)

    async def read_back(self, host: str, closed: bool) -> Gate:
        """The node's state, after a moment's grace if it is not yet as wanted."""
        for pause in READ_BACK_PAUSES:
            await asyncio.sleep(pause)
            if (gate := await self.inspect(host)).closed == closed:
                break
        return gate

    async def list_nodes(self) -> Inventory:
        """Callers at the same time share one listing."""
        if not self._listing or self._listing.done():
            self._listing = asyncio.create_task(self.call(self._list))
            self._listing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._listing)

    def _list(self) -> Inventory:
        began = time.time()
        if not (nodes := self.state.nodes()):
            raise SchedulerError("the scheduler lists no nodes")
        self.inventory = Inventory(nodes, began)
        return self.inventory

    async def reservations(self, host: str) -> list[str]:
        """Empty if they cannot be listed."""
        try:
            found = await self.call(self.state.reservations)
        except Exception as error:  # whatever it is, the drain must not hear of it
            log.info("reservations not listed", cause=str(error))
            return []
        return [
            printable(f"{each.id}{each.user and f' of {each.user}'}")[:80]
            + f" from {moment(each.start)}"
            for each in found
            if any(same_host(node, host) for node in each.nodes)
        ][:MOST_RESERVATIONS]
