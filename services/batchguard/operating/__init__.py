"""What the commands for a running system share."""

import asyncio
import getpass
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from batchguard_actuator.inventory import same_host
from batchguard_events.actions import NodeAction
from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import Config
from batchguard_runtime.connection import connect
from batchguard_runtime.layout import ACTIONS, VERDICTS, bucket_stream, key_subject

T = TypeVar("T")


def operate(
    config: Config, cluster: str | None, work: Callable[[Bus, list[str]], Awaitable[T]]
) -> T:
    """Run `work` with the broker and the names of the clusters meant."""

    async def connected() -> T:
        async with connect(config) as bus:
            names = list(config.clusters) or await _clusters_on(bus)
            if cluster and cluster not in names:
                raise BatchguardError(f"unknown cluster {cluster!r}: use {', '.join(names)}")
            return await work(bus, [cluster] if cluster else names)

    return asyncio.run(connected())


async def _clusters_on(bus: Bus) -> list[str]:
    """`batchguard run LOG` has a cluster that is in no config."""
    ledgers = key_subject("actuator", "ledger.*")
    info = await bus.retry(
        "list the clusters", lambda: bus.js.stream_info(bucket_stream("actuator"), ledgers)
    )
    if not info.state.subjects:
        raise BatchguardError("the config names no cluster, and no actuator has run on the broker")
    return sorted(subject.rpartition(".")[2] for subject in info.state.subjects)


async def history_of(bus: Bus, cluster: str, node: str) -> list[NodeVerdict | NodeAction]:
    """The verdicts and actions on a node, under its long or its short name, oldest first."""
    steps: list[NodeVerdict | NodeAction] = [
        verdict async for verdict in bus.history(VERDICTS, cluster) if same_host(verdict.node, node)
    ]
    async for event in bus.history(ACTIONS, cluster):
        if isinstance(event, NodeAction) and same_host(event.node, node):
            steps.append(event)
    return sorted(steps, key=lambda step: step.at)


def operator() -> str:
    """Who is asking, for the audit trail."""
    user = f"uid {os.getuid()}"
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    return printable(f"{user}@{socket.gethostname()}")[:100]


def local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"
