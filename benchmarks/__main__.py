"""Time every feature through the command that users call."""

import tempfile
from pathlib import Path

import click

from batchguard_events.text import columns
from benchmarks import live, logs, state

PARTS = {
    "sizes": logs.sizes,
    "formats": logs.formats,
    "storms": logs.storms,
    "throughput": live.throughput,
    "latency": live.latency,
    "state": state.commands,
}


@click.command(help=f"{__doc__} Runs every part unless some are named.")
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    for name in parts or PARTS:
        click.secho(f"{name}: {PARTS[name].__doc__}", bold=True)
        with tempfile.TemporaryDirectory(prefix="batchguard-bench-") as folder:
            headers, *rows = PARTS[name](Path(folder))
        click.echo("\n".join(columns(headers, rows)) + "\n")


if __name__ == "__main__":
    main()
