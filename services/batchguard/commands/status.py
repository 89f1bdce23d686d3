"""`batchguard status`."""

import time
from pathlib import Path

import click

from batchguard import options
from batchguard.operating import local, operate
from batchguard.operating.standing import Entry, Status, status_of
from batchguard.terminal import json_lines, table
from batchguard_actuator.wording import count, span
from batchguard_events.text import printable
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import load
from batchguard_runtime.sources import SourceStatus


@click.command()
@options.operating
def status(config: Path | None, cluster: str | None, json: bool) -> None:
    """Show the nodes that are drained, refused or suspect, any pause, and the source's lag."""
    settings = load(config)

    async def work(bus: Bus, names: list[str]) -> list[Status]:
        return [await status_of(bus, name, settings.clusters.get(name)) for name in names]

    found = operate(settings, cluster, work)
    if json:
        json_lines(found)
        return
    for index, each in enumerate(found):
        if index:
            print()
        _show(each)


def _show(status: Status) -> None:
    click.secho(f"{status.cluster}: {_mode(status)}", bold=True)
    if status.paused:
        until = local(status.paused_until) if status.paused_until else "`batchguard resume`"
        click.secho(printable(f"Paused by {status.paused_by} until {until}."), fg="yellow")
    print(f"Source: {_source(status.source)}.")
    for notice in status.source.notices if status.source else []:
        click.secho(printable(notice.reason), fg="yellow")
    if entries := status.drained + status.refused + status.suspect:
        print()
        table(["NODE", "STATE", "SINCE", "REASON"], map(_row, entries))
    else:
        print("No node is drained or suspect.")


def _mode(status: Status) -> str:
    if status.limit is None:
        return "no actuator has run yet"
    mode = "draining" if status.drain else "observing only"
    return f"{mode}, with {status.remaining} of {count(status.limit, 'drain')} left"


def _source(source: SourceStatus | None) -> str:
    now = time.time()
    if not source:
        return "no ingest has run yet"
    if source.stale:
        return f"ingest has not reported for {span(now - source.updated)}"
    last = f"last record read {span(now - source.last_read)} ago" if source.last_read else ""
    return (
        f"lag {span(source.lag_seconds)}, {last or 'no record yet'},"
        f" {count(source.jobs, 'job')}, {source.rejected} rejected"
    )


def _row(entry: Entry) -> list[str]:
    state = f"{entry.state} ({entry.cause})" if entry.cause else entry.state
    if entry.release_at:
        state += f" until {local(entry.release_at)}"
    return [entry.node, state, local(entry.since), entry.reason]
