"""Printing verdicts, actions and notices as they happen."""

from collections.abc import Callable
from typing import Any

import click

from batchguard.terminal import json_lines
from batchguard_events.actions import NodeAction, Switch
from batchguard_events.text import printable
from batchguard_events.verdicts import NodeVerdict
from batchguard_reports.sentences import line
from batchguard_runtime.cursor import Cursor
from batchguard_runtime.layout import ACTIONS, NOTICES, VERDICTS, Single, Stream
from batchguard_runtime.service import Context, together

COLOURS = {"black-hole": "red", "suspect": "yellow", "cleared": "green", "failed": "red"}
RESULTS = {
    ("drain", "done"): "drained",
    ("drain", "dry-run"): "would be drained (dry run)",
    ("drain", "refused"): "not drained",
    ("drain", "failed"): "could not be drained",
    ("release", "done"): "released",
    ("release", "dry-run"): "would be released (dry run)",
    ("release", "refused"): "not released",
    ("release", "failed"): "could not be released",
}


def as_text(event: Single) -> None:
    if isinstance(event, NodeAction):
        text = f"{event.node} {RESULTS[event.action, event.result]}: {event.reason}"
        click.secho(printable(text), fg=COLOURS.get(event.result), bold=event.result == "done")
    elif isinstance(event, Switch):
        click.echo(printable(f"{'paused' if event.paused else 'resumed'} by {event.by}"))
    else:
        colour = COLOURS[event.state] if isinstance(event, NodeVerdict) else None
        click.secho(line(event), fg=colour)


class Ticker:
    """For people, unless it is for `json`: they need not be told again of a reissued verdict."""

    def __init__(self, json: bool, tell: Callable[[Single], None] = as_text) -> None:
        self.json = json
        self.tell = tell
        self.latest: dict[tuple[str, str], tuple[str, str]] = {}  # incident and state, by node

    def _show(self, event: Single) -> None:
        if self.json:
            return json_lines([event])
        if isinstance(event, NodeVerdict):
            node, news = (event.cluster, event.node), (event.incident, event.state)
            if self.latest.get(node) == news:
                return None
            self.latest[node] = news
        return self.tell(event)

    async def serve(self, context: Context) -> None:
        streams: list[Stream[Any]] = [VERDICTS, ACTIONS, NOTICES]
        await context.until_stopped(together(*(self._follow(context, each) for each in streams)))

    async def _follow(self, context: Context, stream: Stream[Single]) -> None:
        bus = context.bus
        async with Cursor(bus, stream, "*", await bus.last_sequence(stream)) as cursor:

            async def settled() -> bool:
                return cursor.sequence >= await bus.last_sequence(stream)

            context.settled.append(settled)
            while True:
                for event in await cursor.next(5) or []:
                    if event.cluster in context.config.clusters:
                        self._show(event)
