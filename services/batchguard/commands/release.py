"""`batchguard release`. An actuator does the work: it has the rights on the scheduler."""

import time
from pathlib import Path
from uuid import uuid4

import click

from batchguard import options
from batchguard.operating import history_of, operate, operator
from batchguard.terminal import json_lines
from batchguard_actuator.books import Books
from batchguard_actuator.inventory import same_host
from batchguard_actuator.ledger import Case, Ledger, Request, Wish
from batchguard_events.actions import NodeAction
from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import load
from batchguard_runtime.cursor import Cursor
from batchguard_runtime.layout import ACTIONS

TAKEN_WITHIN = 10  # or no actuator is running
DONE_WITHIN = 180


@click.command()
@click.argument("node")
@options.operating
def release(node: str, config: Path | None, cluster: str | None, json: bool) -> None:
    """Put a node back in service, and void the evidence against it."""

    async def work(bus: Bus, names: list[str]) -> NodeAction:
        found = [(name, case) for name in names for case in await _cases(Books(bus, name), node)]
        if not found:
            raise BatchguardError(f"there is no drain or verdict on a node named {node}")
        if len(found) > 1:
            choices = " or ".join(f"{case.node} (--cluster {name})" for name, case in found)
            raise BatchguardError(f"{node} could be {choices}")
        return await _ask(Books(bus, found[0][0]), found[0][1])

    action = operate(load(config), cluster, work)
    if json:
        json_lines([action])
    if action.result != "done":
        raise BatchguardError(f"{action.node} was not released. {action.reason}")
    if not json:
        print(printable(f"{action.node}: {action.reason}"))


async def _cases(books: Books, node: str) -> list[Case]:
    holds = (await books.read()).holds.values()
    cases = {
        hold.host: hold.case
        for hold in holds
        if same_host(hold.host, node) or same_host(hold.case.node, node)
    }
    if not cases:
        steps = await history_of(books.bus, books.cluster, node)
        cases = {each.node: Case(each.node, each.incident, 0) for each in steps}
    return [cases[node]] if node in cases else list(cases.values())


async def _ask(books: Books, case: Case) -> NodeAction:
    wish, began = Wish("operator", operator(), uuid4().hex), time.monotonic()

    def ask(ledger: Ledger, now: float) -> None:
        ledger.requests[wish.id] = Request(case, wish, now + DONE_WITHIN)

    def withdraw(ledger: Ledger, now: float) -> bool:
        return ledger.requests.pop(wish.id, None) is not None

    after = await books.bus.last_sequence(ACTIONS, books.cluster)
    await books.write(ask)
    async with Cursor(books.bus, ACTIONS, books.cluster, after) as cursor:
        while (waited := time.monotonic() - began) < DONE_WITHIN:
            if waited > TAKEN_WITHIN and await books.write(withdraw):
                raise BatchguardError(f"no actuator is running for cluster {books.cluster}")
            for event in await cursor.next(1) or []:
                if isinstance(event, NodeAction) and event.id == wish.id:
                    return event
    raise BatchguardError(f"the actuator is still at work: see `batchguard explain {case.node}`")
