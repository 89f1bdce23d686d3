"""All four services in one process."""

import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from msgspec.structs import replace

from batchguard import options
from batchguard.reading import read_options
from batchguard_events.errors import BatchguardError
from batchguard_runtime.config import Cluster, Config, load
from batchguard_schedulers import SCHEDULERS, readers
from batchguard_schedulers.reader import ReadOptions


@click.command()
@click.argument("log", required=False, type=click.Path(readable=False))
@options.config
@click.option("--once", is_flag=True, help="Stop at the end of the log.")
@options.json
@options.records
@options.listen
def run(
    log: str | None,
    config: Path | None,
    once: bool,
    json: bool,
    format_name: str | None,
    columns: str,
    timezone: str | None,
    listen: str | None,
) -> None:
    """Run all four services, and print what they find and do.

    LOG is a job log, its folder, or - for standard input.
    """
    import asyncio

    from batchguard import launch, ticker
    from batchguard_runtime.connection import named_urls
    from batchguard_runtime.process import start_logging

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # an empty log may keep us waiting
    given = {"source": log, "format": format_name, "columns": columns, "timezone": timezone}
    settings = launch.listening(load(config), listen)
    try:
        settings = _with(settings, {key: value for key, value in given.items() if value}, once)
    except ValueError as error:
        raise BatchguardError(str(error)) from None
    start_logging("info" if config and not once else "warning")
    printer = ticker.Ticker(json)
    with TemporaryDirectory(prefix="batchguard-") as scratch:
        # What a drain leaves must be kept. A look at a log should leave nothing behind.
        drains = any(cluster.drain for cluster in settings.clusters.values())
        store = None if drains or (config and not once) else Path(scratch)
        if store and once and not named_urls(settings.broker):
            keep_all = replace(settings.broker.retention, jobs_gigabytes=1e5)
            broker = replace(settings.broker, retention=keep_all)
            settings = replace(settings, state_dir=store, broker=broker)
        asyncio.run(launch.everything(settings, [printer.serve], once, store))
    if once and not json and not printer.latest:
        print("No new verdicts." if drains else "No black holes.")


def _with(config: Config, given: dict[str, str], once: bool) -> Config:
    """The config, with what the command line says of its one cluster."""
    if len(config.clusters) > 1 and given:
        raise BatchguardError("the config has several clusters: give their sources there")
    clusters = {name: replace(cluster, **given) for name, cluster in config.clusters.items()}
    if not clusters:
        if "source" not in given:
            raise BatchguardError("give a job log to follow, or a config with --config")
        how = read_options(given.get("format"), given.get("columns", ""), given.get("timezone"))
        cluster = Cluster(scheduler=_scheduler(given["source"], how, once), source=given["source"])
        clusters = {"main": replace(cluster, **given)}
    return replace(config, clusters=clusters)


def _scheduler(source: str, how: ReadOptions, once: bool) -> str:
    from batchguard_ingest.recognition import await_format

    found = how.format or await_format(source, how, patient=not once)
    if found in SCHEDULERS:
        return found
    for scheduler in SCHEDULERS:
        if any(reader.name == found for reader in readers(scheduler)):
            return scheduler
    raise BatchguardError(f"unknown format {found!r}: use {', '.join(SCHEDULERS)}")
