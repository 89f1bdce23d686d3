"""Running services as a process: logs, signals, endpoints and a clean stop."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress

import structlog
from prometheus_client import Gauge
from structlog.contextvars import bound_contextvars

from batchguard_events.errors import BatchguardError
from batchguard_runtime.config import Config
from batchguard_runtime.config.broker import Role
from batchguard_runtime.connection import connect
from batchguard_runtime.endpoints import endpoints
from batchguard_runtime.service import Context, until

Serve = Callable[[Context], Awaitable[None]]
GRACE = 10
HEALTHY = Gauge("batchguard_healthy", "1 while /health finds no problem.")
CONNECTED = Gauge("batchguard_broker_connected", "1 while the broker answers.")
log = structlog.get_logger()


class Logbook:
    """Standard error. A line that cannot be written, as on a full disk, must not stop the work."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            os.write(2, f"{line}\n".encode(errors="backslashreplace"))

    debug = info = warning = error = critical = exception = write


def start_logging(level: str = "info") -> None:
    """To standard error: JSON lines, or text for a terminal. Both escape users' text."""
    level = os.environ.get("BATCHGUARD_LOG_LEVEL", level).upper()
    if level not in (levels := logging.getLevelNamesMapping()):
        raise BatchguardError("BATCHGUARD_LOG_LEVEL must be debug, info, warning or error")
    processors = structlog.processors
    as_text = processors.KeyValueRenderer(key_order=["timestamp", "level", "event"])
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            processors.add_log_level,
            processors.TimeStamper(fmt="iso"),
            processors.format_exc_info,
            as_text if sys.stderr.isatty() else processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(levels[level]),
        logger_factory=lambda *names: Logbook(),
    )


class Process:
    """Make it inside the event loop, before anything that a signal should not kill."""

    def __init__(self, config: Config, once: bool = False) -> None:
        self.config = config
        self.once = once
        self.stop = asyncio.Event()
        self.contexts: list[Context] = []
        self._report_asked = asyncio.Event()
        gc.set_threshold(10_000)  # a batch of jobs is many objects, and holds no cycles
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self.stop.set)
        loop.add_signal_handler(signal.SIGINT, self.stop.set)
        loop.add_signal_handler(signal.SIGUSR1, self._report_asked.set)

    def problems(self) -> dict[str, str]:
        found = {} if self.connected() else {"broker": "the broker is not answering"}
        for context in self.contexts:
            found |= context.health.problems
        return found

    def connected(self) -> bool:
        return bool(self.contexts) and all(context.bus.working for context in self.contexts)

    async def run(
        self, name: str, services: Sequence[tuple[Role, Serve]], first: Serve | None
    ) -> None:
        """Until a signal, an error, or with `once` the end of the work. List them downstream.

        `first` is awaited before any starts, so that its error is the only line.
        """
        async with AsyncExitStack() as stack:
            await until(self.stop, self._connect(stack, [role for role, _ in services]))
            if not self.contexts:
                return
            if first:
                await until(self.stop, first(self.contexts[0]))
            tasks = [
                asyncio.create_task(self._serve(role, serve, context))
                for (role, serve), context in zip(services, self.contexts, strict=True)
            ]
            try:
                # A mistake that shows at once should be the only line.
                if await self.contexts[0].sleep(0.1):
                    await self._attend(name, stack)
            finally:
                self.stop.set()
                _, late = await asyncio.wait(tasks, timeout=GRACE)
                for task in late:
                    task.cancel()
                await asyncio.wait(tasks, timeout=2)
        for context in self.contexts:
            if context.failure:
                raise context.failure
        log.info("stopped")

    async def _connect(self, stack: AsyncExitStack, roles: list[Role]) -> None:
        buses = {}
        for role in sorted(set(roles)):  # the actuator first: it may be the one to set streams up
            buses[role] = await stack.enter_async_context(connect(self.config, role))
        self.contexts = [
            Context(
                self.config, buses[role], self.stop, report_asked=self._report_asked, once=self.once
            )
            for role in roles
        ]

    async def _serve(self, role: Role, serve: Serve, context: Context) -> None:
        try:
            with bound_contextvars(service=role):
                await serve(context)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            context.fail(error)

    async def _attend(self, name: str, stack: AsyncExitStack) -> None:
        if self.once:
            await self.contexts[0].until_stopped(self._settle())
        else:
            HEALTHY.set_function(lambda: not self.problems())
            CONNECTED.set_function(self.connected)
            await stack.enter_async_context(endpoints(self.config.metrics, name, self.problems))
            await self.stop.wait()

    async def _settle(self) -> None:
        calm = 0
        while calm < 2:  # a service can make work for one that was asked before it
            await asyncio.sleep(0.05)
            calm += 1
            for settled in [each for context in self.contexts for each in context.settled]:
                if not await settled():
                    calm = 0
                    break
