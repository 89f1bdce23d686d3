"""The `batchguard` command."""

import sys
from importlib import import_module

import click

from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable

# Command -> the module in `commands` that defines it, by section of the help.
SECTIONS = {
    "Logs": {"scan": "scan", "jobs": "jobs"},
    "Services": {
        "run": "run",
        "demo": "demo",
        "ingest": "services",
        "detector": "services",
        "actuator": "services",
        "notifier": "services",
    },
    "Operating": {
        "status": "status",
        "explain": "explain",
        "release": "release",
        "pause": "pause",
        "resume": "pause",
        "report": "report",
        "check": "check",
    },
    "Cluster state": {"cluster": "cluster", "glue": "glue", "qsched": "qsched"},
}
MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class OnDemand(click.Group):
    """Imports only the command that is run: the others would slow every start."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n, _command(n).get_short_help_str(100)) for n in names])


def _command(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"batchguard.commands.{MODULES[name]}"), name)
    return command


@click.group(cls=OnDemand, context_settings={"max_content_width": 100, "show_default": True})
@click.version_option(package_name="batchguard", message="%(prog)s %(version)s")
def batchguard() -> None:
    """Finds the worker nodes that kill batch jobs, drains them and says why."""


def main() -> None:
    try:
        batchguard(prog_name="batchguard")
    except BatchguardError as error:
        sys.exit(f"batchguard: {printable(str(error))}")
