"""`batchguard report`."""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click

from batchguard import options
from batchguard.operating import operate
from batchguard.terminal import json_lines, save
from batchguard_events.base import utc
from batchguard_events.errors import BatchguardError
from batchguard_notifier.report import Report, as_text, gather
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import load
from batchguard_runtime.config.acting import duration


@click.command()
@options.operating
@click.option("--since", default="24h", help="A time ago, such as 12h or 7d, or a date.")
@options.html
def report(
    config: Path | None, cluster: str | None, json: bool, since: str, html: Path | None
) -> None:
    """Show the statistics of a period, and the nodes that are drained or suspect."""
    start, page = _start(since), None

    async def work(bus: Bus, names: list[str]) -> list[Report]:
        nonlocal page
        if html:
            from batchguard_reports.html import Page

            if len(names) > 1:
                raise BatchguardError(f"--html needs --cluster: one of {', '.join(names)}")
            page = Page(names[0])
        return [await gather(bus, name, start, page) for name in names]

    reports = operate(load(config), cluster, work)
    if json:
        json_lines(reports)
    else:
        print("\n\n".join(map(as_text, reports)))
    if html and page:
        save(html, page.render(reports[0].statistics))


def _start(since: str) -> datetime:
    """A time without a zone is local."""
    now = time.time()
    with suppress(ValueError):
        return utc(max(0, now - duration(since)))
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(since.strip()).timestamp()) > now:
            raise BatchguardError(f"--since {since} is in the future")
        return utc(max(0, moment))
    raise BatchguardError(f"--since {since!r} is not like 12h, 7d, 2026-05-28 or 2026-05-28T14:00")
