"""The actuator service. Replicas share the verdicts, and agree through each cluster's ledger."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from batchguard_actuator.keeper import Keeper
from batchguard_actuator.post import Post
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.consumers import Delivery, deliveries
from batchguard_runtime.formats import NewerFormatError
from batchguard_runtime.layout import VERDICTS
from batchguard_runtime.service import Context
from batchguard_runtime.store import DamagedError

LIST_SECONDS = 60
MOST_VERDICTS = 200  # of one cluster, in hand at once
LAST_WORK_SECONDS = 5  # after the order to stop; what is cut short is finished from the ledger
log = structlog.get_logger()

Work = Callable[[], Awaitable[None]]


class Tasks:
    """Work that runs side by side. A failure ends only the piece that it happens in."""

    def __init__(self) -> None:
        self._running: dict[str, asyncio.Task[None]] = {}

    def spawn(self, name: str, work: Work) -> None:
        if name not in self._running:
            self._running[name] = asyncio.create_task(self._run(name, work))

    async def _run(self, name: str, work: Work) -> None:
        try:
            await work()
        except Exception:
            log.exception("work failed", work=name)
        finally:
            del self._running[name]

    async def finish(self, seconds: float) -> None:
        if self._running:
            await asyncio.wait(self._running.values(), timeout=seconds)
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)


async def serve(context: Context) -> None:
    tasks = Tasks()
    try:
        async with asyncio.TaskGroup() as group:
            for name, cluster in context.config.clusters.items():
                keeper = Keeper(Post(context.bus, name, cluster), tasks.spawn)
                patrol_seconds = min(1, cluster.acting.watch_seconds)
                group.create_task(_repeat(context, name, keeper.list_nodes, LIST_SECONDS))
                group.create_task(_repeat(context, name, keeper.patrol, patrol_seconds))
                group.create_task(_listen(context, keeper, tasks))
    finally:
        await tasks.finish(LAST_WORK_SECONDS)


async def _repeat(context: Context, cluster: str, work: Work, seconds: float) -> None:
    part = f"{cluster} {work.__name__}"
    while not context.stop.is_set():
        try:
            await context.until_stopped(work())
        except (NewerFormatError, DamagedError) as error:
            context.health.report(part, str(error))
        except Exception as error:
            log.exception("work failed", work=part)
            context.health.report(part, repr(error))
        else:
            context.health.report(part, None)
        await context.sleep(seconds)


async def _listen(context: Context, keeper: Keeper, tasks: Tasks) -> None:
    """Each cluster has its own consumer, so an actuator takes only verdicts that it can act on."""
    name, room = keeper.post.name, asyncio.Semaphore(MOST_VERDICTS)

    async def handle(delivery: Delivery[NodeVerdict]) -> None:
        settle: Work = delivery.retry
        try:
            await keeper.hear(delivery.event)
            settle = delivery.ack
        except (NewerFormatError, DamagedError):
            pass  # the patrol reports it
        finally:
            room.release()
            await settle()

    async for delivery in deliveries(context, VERDICTS, f"actuator-{name}", name):
        tasks.spawn(f"verdict {delivery.sequence} {delivery.attempt}", partial(handle, delivery))
        await context.until_stopped(room.acquire())
