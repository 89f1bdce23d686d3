"""One service a process."""

from pathlib import Path

import click

from batchguard import options
from batchguard_runtime.config.broker import Service


def _command(service: Service, summary: str) -> click.Command:
    @click.command(service, help=summary)
    @options.config
    @options.listen
    def serve(config: Path | None, listen: str | None) -> None:
        from batchguard import launch

        launch.one(service, config, listen)

    return serve


ingest = _command("ingest", "Follow each cluster's source and publish its jobs.")
detector = _command("detector", "Turn jobs into verdicts.")
actuator = _command("actuator", "Drain and release nodes, within the limits.")
notifier = _command("notifier", "Send alerts and the daily report.")
