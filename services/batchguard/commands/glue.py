"""`batchguard glue`: a BDII plugin."""

import sys
from pathlib import Path

import click

from batchguard import options
from batchguard.commands.cluster import site_of, site_options
from batchguard_reports.glue.config import load
from batchguard_reports.glue.provider import publish
from batchguard_schedulers import state_of


@click.command()
@click.argument("config", type=options.PATH)
@click.argument("host", required=False, expose_value=False)  # wrappers may pass one
@site_options
def glue(config: Path, scheduler: str | None, prefix: str | None, timeout: float) -> None:
    """Print GlueCE and GlueVOView entries for a BDII.

    CONFIG is the provider's file, with ldif_file= and vos=. The default scheduler is gridengine.
    """
    settings = load(config)
    scheduler = scheduler or settings.scheduler or "gridengine"
    site = site_of(scheduler, prefix or settings.command_prefix, timeout)
    sys.stdout.buffer.write(publish(settings, state_of(site)))
