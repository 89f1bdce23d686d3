"""The real services on a simulated cluster."""

from pathlib import Path

import click

from batchguard import options


@click.command()
@click.option("--keep-running", is_flag=True, help="Go on, with a new fault every few minutes.")
@click.option(
    "--play",
    type=options.PATH,
    metavar="FOLDER",
    help="Only play the cluster, for services started with FOLDER/batchguard.toml.",
)
@options.json
@options.listen
def demo(keep_running: bool, play: Path | None, json: bool, listen: str | None) -> None:
    """Watch a simulated cluster grow a black hole, and the real services stop it."""
    from batchguard import show

    if play:
        show.cluster_only(play)
    else:
        show.with_services(keep_running, json, listen)
