"""`batchguard check`."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import click
from nats.js.errors import NotFoundError

from batchguard import options
from batchguard.operating import checks
from batchguard.operating.checks import Check, Finding
from batchguard.terminal import json_lines
from batchguard_actuator.books import Books
from batchguard_actuator.wording import count
from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable
from batchguard_runtime.bus import BrokerError
from batchguard_runtime.config import Config, load
from batchguard_runtime.connection import connect, named_urls
from batchguard_runtime.layout import bucket_stream
from batchguard_runtime.private import find_private, server_program
from batchguard_runtime.sources import SourceStatus, source_status

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@options.config
@click.option("--notify/--no-notify", default=True, help="Send a test notification.")
@options.json
def check(config: Path | None, notify: bool, json: bool) -> None:
    """Try the config, sources, broker, scheduler commands and notifications. Changes no node."""
    failures = 0
    for each in _checks(load(config), config, notify):
        failures += each.result == "failed"
        if json:
            json_lines([each])
        else:
            what = f"{each.cluster}: {each.check}" if each.cluster else each.check
            result = click.style(f"{each.result:7}", fg=COLOURS[each.result])
            click.echo(f"{result}  {what:20}  {printable(each.detail)}")
    if failures:
        raise BatchguardError(f"{count(failures, 'check')} failed")


def _checks(config: Config, path: Path | None, notify: bool) -> Iterator[Check]:
    if not config.clusters:
        yield Check(None, "config", "failed", "no [clusters.NAME] table: give --config FILE")
    else:
        yield Check(None, "config", "ok", f"{path}: {count(len(config.clusters), 'cluster')}")
    reports: dict[str, SourceStatus | None] = {}
    try:
        yield Check(None, *asyncio.run(_broker(config, reports)))
    except BatchguardError as error:
        yield Check(None, "broker", "failed", str(error))
    for name, cluster in config.clusters.items():
        yield from (Check(name, *each) for each in checks.source(cluster, reports.get(name)))
        yield from (Check(name, *each) for each in checks.scheduler(cluster))
    if not config.notify.routes:
        yield Check(None, "notification", "warning", "no route under [notify]: nobody is told")
    elif notify:
        from batchguard_notifier.probe import send_test

        for route, problem in send_test(config):
            detail = f"{route}: {problem or 'test sent'}"
            yield Check(None, "notification", "failed" if problem else "ok", detail)


async def _broker(config: Config, reports: dict[str, SourceStatus | None]) -> Finding:
    """Also fills `reports` with what each cluster's ingest says."""
    if not named_urls(config.broker):
        try:
            find_private(config.state_dir)
        except BrokerError:
            return "broker", "ok", f"`batchguard run` will start {server_program()}"
    async with connect(config) as bus:
        version = bus.client.connected_server_version
        server = f"nats-server {version.major}.{version.minor}.{version.patch}"

        async def is_set_up() -> bool:
            try:
                return bool(await bus.js.stream_info(bucket_stream("actuator")))
            except NotFoundError:
                return False

        if not await bus.retry("show its streams (is JetStream on?)", is_set_up):
            return "broker", "ok", f"{server}; no service has used it yet"
        for name in config.clusters:
            await Books(bus, name).read()
            reports[name] = await source_status(bus, name)
    return "broker", "ok", server
