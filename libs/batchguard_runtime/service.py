"""What a service is given.

A service package has `async def serve(context: Context) -> None` in `service.py`. It returns soon
after `context.stop` is set (SIGTERM, SIGINT, or the end of `run --once`), and is cancelled 10 s
later if it has not. Raise BatchguardError to end the process with one line. All four may share
one event loop, so run anything that blocks with `asyncio.to_thread`. Log with
`structlog.get_logger()`; metrics in prometheus_client's default registry are served.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import structlog

from batchguard_runtime.bus import Bus
from batchguard_runtime.config import Config

T = TypeVar("T")
log = structlog.get_logger()


async def together(*works: Awaitable[object]) -> None:
    """Run them until all have ended. If one raises, the rest are cancelled."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel(*tasks)


async def until(event: asyncio.Event, work: Awaitable[T]) -> T | None:
    """The result of `work`, or None if the event is set first, which cancels it."""
    task, happened = asyncio.ensure_future(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, happened], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(task, happened)
    return None if task.cancelled() else task.result()


async def cancel(*tasks: asyncio.Future[Any]) -> None:
    """Returns when all have ended, even if the caller is cancelled meanwhile."""
    interruption = None
    while running := [task for task in tasks if task.cancel()]:
        try:
            # Again if need be: a timeout that fires at the same moment can swallow a cancellation.
            await asyncio.wait(running, timeout=1)
        except asyncio.CancelledError as error:
            interruption = error
    if interruption:
        raise interruption


class Health:
    """/health answers 503 while any part has a problem."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}

    def report(self, part: str, problem: str | None) -> None:
        """None says that the part is well. Only a change is logged."""
        if problem is None:
            if self.problems.pop(part, None):
                log.info("recovered", part=part)
        elif self.problems.get(part) != problem:
            self.problems[part] = problem
            log.error(problem, part=part)


@dataclass
class Context:
    config: Config
    bus: Bus
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    health: Health = field(default_factory=Health)
    # Set on SIGUSR1; whoever waits for it clears it.
    report_asked: asyncio.Event = field(default_factory=asyncio.Event)
    # `run --once`: the sources are read to their end, and then everything stops.
    once: bool = False
    # `run --once` stops when all of these say that no work is left. Consumers add their own;
    # add one for work that outlasts the acknowledgement of its message.
    settled: list[Callable[[], Awaitable[bool]]] = field(default_factory=list)
    failure: Exception | None = None

    def fail(self, error: Exception) -> None:
        """End the process with this error, from any task."""
        self.failure = self.failure or error
        self.stop.set()

    async def until_stopped(self, work: Awaitable[T]) -> T | None:
        """The result of `work`, or None if the service is told to stop first, which cancels it."""
        return await until(self.stop, work)

    async def sleep(self, seconds: float) -> bool:
        """False if the service is told to stop: `while await context.sleep(60): ...`."""
        await self.until_stopped(asyncio.sleep(seconds))
        return not self.stop.is_set()
