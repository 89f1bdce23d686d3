"""Starting services: one, or all four."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType

from msgspec.structs import replace

from batchguard_events.errors import BatchguardError
from batchguard_runtime.config import Config, Metrics, load
from batchguard_runtime.config.broker import Role, Service
from batchguard_runtime.connection import named_urls
from batchguard_runtime.layout import SERVICES
from batchguard_runtime.private import private_broker
from batchguard_runtime.process import Process, Serve, start_logging


def listening(config: Config, listen: str | None) -> Config:
    if not listen:
        return config
    host, _, port = listen.rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise BatchguardError(f"cannot listen on {listen!r}: give a port, or HOST:PORT")
    metrics = Metrics(host=host.strip("[]") or config.metrics.host, port=int(port))
    return replace(config, metrics=metrics)


def _module(service: Service) -> ModuleType:
    return import_module(f"batchguard_{service}.service")


def one(service: Service, path: Path | None, listen: str | None) -> None:
    config = listening(load(path), listen)
    if not config.clusters:
        raise BatchguardError(
            f"{service} needs a config with a [clusters.NAME] table: use --config"
        )

    async def main() -> None:
        process, module = Process(config), _module(service)
        await process.run(service, [(service, module.serve)], getattr(module, "prepare", None))

    start_logging()
    asyncio.run(main())


async def everything(
    config: Config, extra: Sequence[Serve], once: bool = False, store: Path | None = None
) -> None:
    """All four, and `extra` beside them, on a private broker unless the config names one."""
    process = Process(config, once)
    async with AsyncExitStack() as stack:
        if not named_urls(config.broker):
            await stack.enter_async_context(
                private_broker(config.state_dir, store, process.connected)
            )
        services: list[tuple[Role, Serve]] = [(each, _module(each).serve) for each in SERVICES]
        # They read what the notifier reads, and need no more rights than it has.
        services += [("notifier", serve) for serve in extra]
        await process.run("run", services, None if once else _module("ingest").prepare)
