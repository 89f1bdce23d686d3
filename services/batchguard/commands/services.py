"""One service a process."""

from typing import Annotated

import typer

from batchguard_runtime.config import ConfigOption
from batchguard_runtime.config.broker import Service

ListenOption = Annotated[
    str | None,
    typer.Option(
        envvar="BATCHGUARD_LISTEN",
        metavar="[HOST:]PORT",
        help="Where to serve /metrics and /health.",
    ),
]


def _start(service: Service, config: ConfigOption, listen: ListenOption) -> None:
    from batchguard import launch

    launch.one(service, config, listen)


def ingest(config: ConfigOption = None, listen: ListenOption = None) -> None:
    """Follow each cluster's source and publish its jobs."""
    _start("ingest", config, listen)


def detector(config: ConfigOption = None, listen: ListenOption = None) -> None:
    """Turn jobs into verdicts."""
    _start("detector", config, listen)


def actuator(config: ConfigOption = None, listen: ListenOption = None) -> None:
    """Drain and release nodes, within the limits."""
    _start("actuator", config, listen)


def notifier(config: ConfigOption = None, listen: ListenOption = None) -> None:
    """Send alerts and the daily report."""
    _start("notifier", config, listen)
