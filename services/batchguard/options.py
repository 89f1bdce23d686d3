"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

# Whoever opens a path reports what is wrong with it, in one line.
PATH = click.Path(path_type=Path, readable=False)

json = click.option("--json", is_flag=True, help="Print JSON, one object a line.")
html = click.option("--html", type=PATH, metavar="FILE", help="Also write a report page.")
config = click.option(
    "--config", "-c", type=PATH, envvar="BATCHGUARD_CONFIG", help="The TOML config file."
)
cluster = click.option("--cluster", metavar="NAME", help="Only this cluster.")
listen = click.option(
    "--listen",
    envvar="BATCHGUARD_LISTEN",
    metavar="[HOST:]PORT",
    help="Where to serve /metrics and /health.",
)
logs = click.argument("logs", nargs=-1, required=True, type=PATH, metavar="LOG...")
timezone = click.option(
    "--timezone", metavar="ZONE", help="Of times written without one.  [default: local]"
)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


operating = together(config, cluster, json)
records = together(
    click.option(
        "--format", "format_name", help="A record format or scheduler.  [default: by content]"
    ),
    click.option(
        "--columns", default="", show_default=False, help="Those of sacct output without a header."
    ),
    timezone,
)
