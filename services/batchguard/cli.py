"""The `batchguard` command."""

import sys
from importlib import import_module

import typer

from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable

# Command -> the module in `commands` that has a function of its name, by panel of the help.
COMMANDS = {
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


def show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"batchguard {version('batchguard')}")
        raise typer.Exit


def overview(
    version: bool = typer.Option(
        False, "--version", callback=show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Finds the worker nodes that kill batch jobs, drains them and says why."""


def application(wanted: str) -> typer.Typer:
    """Only the wanted command is imported, if there is one of that name: the rest cost time."""
    app = typer.Typer(callback=overview, no_args_is_help=True, pretty_exceptions_enable=False)
    known = any(wanted in commands for commands in COMMANDS.values())
    for panel, commands in COMMANDS.items():
        for name, module_name in commands.items():
            if name == wanted or not known:
                module = import_module(f"batchguard.commands.{module_name}")
                settings = getattr(module, "SETTINGS", {})
                app.command(name, rich_help_panel=panel, **settings)(getattr(module, name))
    return app


def main() -> None:
    try:
        application("".join(sys.argv[1:2]))()
    except BatchguardError as error:
        sys.exit(f"batchguard: {printable(str(error))}")
