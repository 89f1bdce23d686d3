"""`batchguard pause` and `resume`. They write to the ledger, so they need no actuator."""

from collections.abc import Callable
from pathlib import Path

import click

from batchguard import options
from batchguard.operating import operate, operator
from batchguard.terminal import json_lines
from batchguard_actuator.books import Books
from batchguard_actuator.ledger import Ledger, Pause
from batchguard_actuator.wording import moment
from batchguard_events.actions import Switch
from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import load
from batchguard_runtime.config.acting import duration

with_reason = click.option(
    "--reason", default="", show_default=False, help="Why, for the audit trail."
)


@click.command()
@click.option("--for", "length", metavar="DURATION", help="Resume by itself after, say, 30m or 2h.")
@with_reason
@options.operating
def pause(
    length: str | None, reason: str, config: Path | None, cluster: str | None, json: bool
) -> None:
    """Stop all drains and automatic releases. Detection and alerts go on."""
    try:
        seconds = None if length is None else duration(length)
    except ValueError as error:
        raise BatchguardError(f"--for: {error}") from None

    def change(ledger: Ledger, now: float) -> Switch:
        by, until = operator(), now + seconds if seconds else None
        said = f"Acting is paused by {by} until {moment(until) if until else 'it is resumed'}"
        return ledger.switch(Pause(by, now, until), by, _sentence(said, reason), now)

    _switch(change, config, cluster, json)


@click.command()
@with_reason
@options.operating
def resume(reason: str, config: Path | None, cluster: str | None, json: bool) -> None:
    """End a pause."""

    def change(ledger: Ledger, now: float) -> Switch | None:
        if not ledger.pause:
            return None
        by = operator()
        return ledger.switch(None, by, _sentence(f"Acting is resumed by {by}", reason), now)

    _switch(change, config, cluster, json)


def _sentence(said: str, reason: str) -> str:
    return f"{said}: {printable(reason)[:300]}" if reason else f"{said}."


def _switch(
    change: Callable[[Ledger, float], Switch | None],
    config: Path | None,
    cluster: str | None,
    json: bool,
) -> None:
    async def work(bus: Bus, names: list[str]) -> None:
        for name in names:
            event = await Books(bus, name).record(change)
            if not json:
                print(f"{name}: {event.reason if event else 'Acting was not paused.'}")
            elif event:
                json_lines([event])

    operate(load(config), cluster, work)
