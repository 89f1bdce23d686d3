"""The course of the demo, and what it prints."""

import asyncio
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from batchguard import launch, ticker
from batchguard.playground import NODES, WORK, Playground
from batchguard_events.errors import BatchguardError
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.config import load
from batchguard_runtime.layout import Single
from batchguard_runtime.process import Process, start_logging
from batchguard_runtime.service import Context, until

CALM = 3  # seconds before a node breaks
PATIENCE = 45
AFTERMATH = 6
UNTIL_REPAIR = 90
UNTIL_NEXT = 60


class Show:
    def __init__(self, cluster: Playground, quiet: bool = False) -> None:
        self.cluster = cluster
        self.quiet = quiet
        self.broken = ""
        self._began = time.time()

    def say(self, text: str = "", bold: bool = False) -> None:
        if not self.quiet:
            click.secho(text, bold=bold)

    def tell(self, event: Single) -> None:
        self.say()
        ticker.as_text(event)
        if not isinstance(event, NodeVerdict):  # which an action follows
            self.say()

    async def play(self, seconds: int, drawn: bool = True) -> None:
        for _ in range(seconds):
            await asyncio.sleep(1.01 - time.time() % 1)
            self.cluster.catch_up()
            if drawn:
                self.say(self._picture())

    def _picture(self) -> str:
        cluster, marks = self.cluster, dict.fromkeys(self.cluster.names, click.style("o", "green"))
        if self.broken:
            marks[self.broken] = click.style("X", "red", bold=True)
        marks |= dict.fromkeys(cluster.closed(), click.style("-", "blue", bold=True))
        return (
            f"{time.time() - self._began:4.0f} s  {' '.join(marks.values())}"
            f"  {cluster.finished:4} jobs ended {cluster.lost.total():3} killed"
        )

    async def incident(self, node: str) -> bool:
        """Whether the node was drained in time."""
        cluster, before = self.cluster, self.cluster.lost[node]
        await self.play(CALM)
        self.say(f"\n{node} breaks. Its slots free up fastest, so it is fed the queue.\n", True)
        cluster.break_node(node)
        self.broken, began = node, time.time()
        while node not in cluster.closed():
            if time.time() - began > PATIENCE:
                return False
            await self.play(1)
        took = time.time() - began
        await self.play(AFTERMATH)
        self.say(
            f"\nDrained within {took:.0f} s, at a cost of {cluster.lost[node] - before} jobs."
            f" Left open, it would have killed {cluster.losses_if_left_open(600)} more"
            " in the next ten minutes.",
            bold=True,
        )
        return True

    async def run(self, forever: bool) -> None:
        names = self.cluster.names
        self.say(f"A simulated cluster: {NODES} nodes, {len(WORK)} users and a full queue.", True)
        self.say("Each mark is a node: o works, X kills jobs, - is drained.\n")
        for node in cycle(names[6:] + names[:6]):
            drained = await self.incident(node)
            if not forever:
                if not drained:
                    raise BatchguardError(f"{node} was not drained within {PATIENCE} s")
                self.say("Try your own cluster's history: batchguard scan LOG")
                return
            await self.play(UNTIL_REPAIR, drawn=False)
            self.say(f"\nAn administrator mends {node} and reopens it.\n")
            self.cluster.repair_all()
            self.broken = ""
            await self.play(UNTIL_NEXT, drawn=False)


def with_services(forever: bool, json: bool, listen: str | None) -> None:
    start_logging("warning")
    with TemporaryDirectory(prefix="batchguard-demo-") as folder:
        show = Show(Playground(Path(folder)), quiet=json)
        config = launch.listening(load(show.cluster.config), listen)

        async def perform(context: Context) -> None:
            if forever:
                show.say(f"In another terminal: batchguard status -c {show.cluster.config}\n")
            await context.until_stopped(show.run(forever))
            context.stop.set()

        printer = ticker.Ticker(json, show.tell)
        asyncio.run(launch.everything(config, [printer.serve, perform]))


def cluster_only(folder: Path) -> None:
    async def main() -> None:
        show = Show(Playground(folder))
        show.cluster.repair_all()
        show.say(f"Start the services with --config {show.cluster.config}\n")
        await until(Process(load(None)).stop, show.run(forever=True))

    try:
        asyncio.run(main())
    except OSError as error:
        raise BatchguardError(f"cannot write in {folder}: {error.strerror}") from None
