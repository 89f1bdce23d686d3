"""Acting on one cluster: its verdicts, its operators' requests and its drained nodes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

import structlog

from batchguard_actuator import limits, metrics
from batchguard_actuator.admission import Admission, case_of
from batchguard_actuator.claims import LapsedError
from batchguard_actuator.ledger import Ledger, Release, Request, Terms, Wish
from batchguard_actuator.post import Post
from batchguard_actuator.tending import Tending, due
from batchguard_events.verdicts import NodeVerdict
from batchguard_schedulers.site import SchedulerError

TURN_SECONDS = 0.5  # the longest that a verdict waits for an earlier one to be decided
BACKLOG_TICK = 0.25  # stale verdicts wait for the next one, and so share their ledger writes
LOOKS = 8  # drained nodes read in one round; the node list shows the release of any other
log = structlog.get_logger()

Spawn = Callable[[str, Callable[[], Awaitable[None]]], None]


class Keeper:
    def __init__(self, post: Post, spawn: Spawn) -> None:
        """`spawn(name, work)` starts work, unless some of that name is running."""
        self.post = post
        self._spawn = spawn
        self._last_turn = asyncio.Event()
        self._last_turn.set()
        self._nodes: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._looked: dict[str, float] = {}
        self._next_round = 0.0

    async def hear(self, verdict: NodeVerdict) -> None:
        async with self._nodes.setdefault(verdict.node, asyncio.Lock()):
            if verdict.state == "cleared":
                await self.post.books.write(partial(_clear, verdict))
                await self._tend(verdict.node)
            elif verdict.state == "black-hole":
                turn = await self._turn(verdict)
                try:
                    await self._convict(verdict, turn.set)
                finally:
                    turn.set()

    async def _turn(self, verdict: NodeVerdict) -> asyncio.Event:
        """The limit's places go to the earliest verdicts. A stale one competes for none."""
        turn, now = asyncio.Event(), time.time()
        if limits.staleness(verdict.at.timestamp(), now):
            await asyncio.sleep(-now % BACKLOG_TICK)
        else:
            before, self._last_turn = self._last_turn, turn
            asyncio.get_running_loop().call_later(TURN_SECONDS, turn.set)
            await before.wait()
        return turn

    async def _convict(self, verdict: NodeVerdict, decided: Callable[[], None]) -> None:
        books, case = self.post.books, case_of(verdict)
        while True:
            ledger = await books.read()
            if hold := ledger.hold_of(case.node):
                if hold.ours and hold.case.incident == case.incident:
                    return None
                await self._tend(case.node)  # it may have been reopened unnoticed
                ledger = await books.read()
            with suppress(LapsedError):
                return await Admission(self.post, verdict, decided).run(ledger)

    async def _tend(self, node: str) -> None:
        if hold := (await self.post.books.read()).hold_of(node):
            with suppress(LapsedError):  # the next round starts afresh
                await Tending(self.post, hold).run()

    async def list_nodes(self) -> None:
        """Keeps the list warm, so that no drain waits for it."""
        post, inventory = self.post, None
        try:
            inventory = await post.scheduler.list_nodes()
        except SchedulerError as error:
            say = log.debug if post.dry_run else log.warning
            say("nodes not listed", cluster=post.name, cause=str(error))
        metrics.SCHEDULER_UP.labels(post.name).set(bool(inventory))

        def note(ledger: Ledger, now: float) -> None:
            ledger.terms = Terms(post.dry_run, self._limit())
            for each in ledger.decisions.values():
                node = inventory.nodes.get(each.host) if inventory and each.stands else None
                if node and node.state == "drained" and node.name not in ledger.holds:
                    ledger.watch(node.name, each.case, now)

        await post.books.write(note)

    def _limit(self) -> int:
        inventory = self.post.scheduler.inventory
        return self.post.limits.most(len(inventory.nodes) if inventory else None)

    async def patrol(self) -> None:
        post = self.post
        ledger, now = await post.books.write(_expire), time.time()
        if ledger.outbox:
            await post.books.publish()
        for request in ledger.requests.values():
            self._spawn(f"{post.name} {request.wish.id}", partial(self._grant, request))
        for host in self._to_look_at(ledger, now):
            self._looked[host] = now
            self._spawn(f"{post.name} {host}", partial(self._tend, host))
        remaining = self._limit() - len(ledger.taken(post.dry_run, now))
        drained = sum(hold.phase in ("drained", "releasing") for hold in ledger.holds.values())
        metrics.DRAINED.labels(post.name).set(drained)
        metrics.REMAINING.labels(post.name).set(max(0, remaining))
        metrics.PAUSED.labels(post.name).set(bool(ledger.paused(now)))

    def _to_look_at(self, ledger: Ledger, now: float) -> set[str]:
        post, inventory = self.post, self.post.scheduler.inventory
        looked = self._looked = {host: self._looked.get(host, 0) for host in ledger.holds}
        hosts = {host for host, hold in ledger.holds.items() if due(post, hold, ledger, now)}
        if now >= self._next_round:
            self._next_round = now + post.scheduler.acting.watch_seconds
            hosts.update(sorted(looked, key=looked.__getitem__)[:LOOKS])
            for host, hold in ledger.holds.items():
                node = inventory and inventory.at > looked[host] and inventory.nodes.get(host)
                if hold.claim or (node and node.state == "up"):
                    hosts.add(host)
        return hosts

    async def _grant(self, request: Request) -> None:
        """A release is handed to the node's hold. Without one, only evidence is left to void."""
        scheduler, case, wish = self.post.scheduler, request.case, request.wish
        hosts = scheduler.inventory.matching(case.node) if scheduler.inventory else []
        host = hosts[0] if len(hosts) == 1 else case.node

        def grant(ledger: Ledger, now: float) -> None:
            if not ledger.requests.pop(wish.id, None):
                return
            node = scheduler.inventory and scheduler.inventory.nodes.get(host)
            hold = ledger.hold_of(case.node) or ledger.holds.get(host)
            if not hold and node and node.state == "drained":
                ledger.watch(host, case, now)
                hold = ledger.holds[host]
            if hold and hold.wish and hold.wish.id:
                reason = f"{hold.wish.by} has already asked for its release."
                ledger.answer(case, wish, "refused", reason, now)
            elif hold:
                hold.wish = wish
            else:
                ledger.void(case.node, Release(now, case.incident))
                reason = f"{wish.by} voided the evidence. batchguard had not drained the node."
                ledger.answer(case, wish, "done", reason, now)

        await self.post.books.record(grant)
        self._spawn(f"{self.post.name} {host}", partial(self._tend, host))


def _expire(ledger: Ledger, now: float) -> Ledger:
    ledger.expire(now)
    return ledger


def _clear(verdict: NodeVerdict, ledger: Ledger, now: float) -> None:
    node, at = verdict.node, verdict.at.timestamp()
    hold, decision = ledger.hold_of(node), ledger.decisions.get(node)
    if hold and hold.ours and hold.case.incident == verdict.incident and at >= hold.case.at:
        hold.wish = hold.wish or Wish("exoneration")
    if decision and decision.case.incident == verdict.incident:
        del ledger.decisions[node]
    last = ledger.last_release(node)
    if not limits.staleness(at, now) and not (last and last.at >= at):
        # The conviction may still be on its way, through another replica.
        ledger.void(node, Release(at, offences=last.offences if last else 0))
