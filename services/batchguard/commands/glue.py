"""`batchguard glue`: a BDII plugin."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from batchguard.commands.cluster import PrefixOption, SchedulerOption, TimeoutOption, site_of
from batchguard_reports.glue.config import load
from batchguard_reports.glue.provider import publish
from batchguard_schedulers import state_of


def glue(
    config: Annotated[Path, typer.Argument(help="The provider's file, with ldif_file= and vos=.")],
    host: Annotated[str | None, typer.Argument(hidden=True)] = None,  # wrappers may pass one
    scheduler: SchedulerOption = None,
    prefix: PrefixOption = None,
    timeout: TimeoutOption = 120,
) -> None:
    """Print GlueCE and GlueVOView entries for a BDII. The default scheduler is gridengine."""
    settings = load(config)
    scheduler = scheduler or settings.scheduler or "gridengine"
    site = site_of(scheduler, prefix or settings.command_prefix, timeout)
    sys.stdout.buffer.write(publish(settings, state_of(site)))
