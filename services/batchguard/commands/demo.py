"""The real services on a simulated cluster."""

from pathlib import Path
from typing import Annotated

import typer

from batchguard.commands.services import ListenOption
from batchguard.reading import Json


def demo(
    keep_running: Annotated[
        bool, typer.Option("--keep-running", help="Go on, with a new fault every few minutes.")
    ] = False,
    play: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Only play the cluster, for services started with FOLDER/batchguard.toml.",
        ),
    ] = None,
    json: Json = False,
    listen: ListenOption = None,
) -> None:
    """Watch a simulated cluster grow a black hole, and the real services stop it."""
    from batchguard import show

    if play:
        show.cluster_only(play)
    else:
        show.with_services(keep_running, json, listen)
